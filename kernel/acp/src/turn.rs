//! One prompt turn: its events go to the editor, and its approvals and questions come back answered.

use agent_client_protocol::v1::schema::*;
use papr_protocol::{
    Approval, Decision, Error, Event, Item, Outcome, Part, Question, Result,
    request::{AnswerApproval, AnswerQuestion, Prompt, Request, SessionStatus},
};
use papr_runtime::Kernel;

use crate::{Connection, updates::Updates};

pub async fn run(
    kernel: &Kernel,
    session: &str,
    content: Vec<Part>,
    connection: &Connection,
) -> Result<StopReason> {
    let status = kernel.call(SessionStatus { session: session.into() }).await?;
    if status.busy {
        return Err(Error::conflict("the session is still working on its last prompt"));
    }
    // A new session's first entries are the warnings about its configuration.
    let mut events =
        kernel.subscribe(session, if status.session.title.is_empty() { 0 } else { status.seq })?;
    kernel
        .call(Prompt { session: session.into(), content, steer: false, output_schema: None })
        .await?;
    let mut updates = Updates::new(connection, session, kernel);
    loop {
        let (title, detail, choices, otherwise) = match events.next().await? {
            Event::Approval { id, approval } => permission(session, id, approval),
            Event::Question { id, question, .. } => choice(session, id, question),
            Event::Entry(ref entry) if let Item::TurnEnd(end) = &entry.item => {
                if entry.seq <= status.seq {
                    continue;
                }
                updates.end(end);
                return match end.outcome {
                    Outcome::Done => Ok(StopReason::EndTurn),
                    Outcome::Limit => Ok(StopReason::MaxTurnRequests),
                    Outcome::Cancelled => Ok(StopReason::Cancelled),
                    Outcome::Failed => Err(Error::failed(&end.message)),
                };
            }
            event => {
                updates.show(&event);
                continue;
            }
        };
        let fields = ToolCallUpdateFields::new().title(title).content(vec![detail.into()]);
        let options = choices.iter().map(|(option, _)| option.clone()).collect();
        let request = RequestPermissionRequest::new(
            session.to_owned(),
            ToolCallUpdate::new(updates.latest_call(), fields),
            options,
        );
        let (kernel, asking) = (kernel.clone(), connection.send_request(request).block_task());
        // Beside the turn, which a cancel may end first.
        tokio::spawn(async move {
            let picked = match asking.await.map(|response| response.outcome) {
                Ok(RequestPermissionOutcome::Selected(selected)) => {
                    choices.into_iter().find(|(option, _)| option.option_id == selected.option_id)
                }
                _ => None,
            };
            drop(kernel.request(picked.map_or(otherwise, |(_, answer)| answer)).await);
        });
    }
}

/// A title, its explanation, each option with its answer, and the answer if none is picked.
type Asking = (String, String, Vec<(PermissionOption, Request)>, Request);

fn permission(session: &str, id: u64, approval: Approval) -> Asking {
    let answer = |decision, right| {
        Request::from(AnswerApproval { session: session.into(), id, decision, right })
    };
    let option = |id: &str, name: &str, kind| PermissionOption::new(id.to_owned(), name, kind);
    let mut choices = vec![(
        option("once", "Allow once", PermissionOptionKind::AllowOnce),
        answer(Decision::Once, None),
    )];
    if !approval.once_only {
        let lasting = |id: &str, name: &str| option(id, name, PermissionOptionKind::AllowAlways);
        choices
            .push((lasting("session", "Allow for this session"), answer(Decision::Session, None)));
        choices.push((
            lasting("always", "Always allow in this project"),
            answer(Decision::Always, None),
        ));
        for right in approval.wider {
            let wider = lasting(&right.to_string(), &format!("Allow {right} for this session"));
            choices.push((wider, answer(Decision::Session, Some(right))));
        }
    }
    choices.push((
        option("deny", "Deny", PermissionOptionKind::RejectOnce),
        answer(Decision::Deny, None),
    ));
    let place =
        approval.folder.map(|folder| format!(", in {}", folder.display())).unwrap_or_default();
    let detail =
        format!("{}\n\nAsked through {}{place}.", approval.reason, approval.callers.join(" → "));
    (approval.action, detail, choices, answer(Decision::Deny, None))
}

/// The protocol's only stable way to ask is a permission request, so a question's options are offered as its choices.
fn choice(session: &str, id: u64, question: Question) -> Asking {
    let answer = |text: &str| {
        Request::from(AnswerQuestion { session: session.into(), id, answers: vec![text.into()] })
    };
    let in_chat = answer("They will answer in the chat, so end your turn with the question.");
    let options = question.options.iter().map(|option| {
        (
            PermissionOption::new(
                option.label.clone(),
                &option.label,
                PermissionOptionKind::AllowOnce,
            ),
            answer(&option.label),
        )
    });
    let other = (
        PermissionOption::new("(chat)", "Answer in the chat", PermissionOptionKind::RejectOnce),
        in_chat.clone(),
    );
    let detail = question
        .options
        .iter()
        .map(|option| format!("- {}: {}\n", option.label, option.description));
    (question.question.clone(), detail.collect(), options.chain([other]).collect(), in_chat)
}
