//! Going back to a checkpoint, after a preview.

use papr_protocol::{
    Checkpoint, Error, FileAction, Level, Result, RewindOptions, RewindScope, Rewound,
    request::{ListCheckpoints, Rewind, Transcript},
};

use super::{Action, Flow};
use crate::{
    dialog::{Choice, Dialog, Kind},
    text::*,
    words,
};

pub async fn checkpoints(flow: &Flow, number: Option<String>) -> Result<()> {
    flow.require_idle()?;
    if let Some(number) = number {
        let bad = |_| {
            Error::invalid(format!(
                "`{number}` is not a message's number. /checkpoints lists them."
            ))
        };
        return rewind(flow, Some(number.parse().map_err(bad)?), false).await;
    }
    let mut checkpoints = match flow.status.session.title.is_empty() {
        true => Vec::new(),
        false => flow.kernel.call(ListCheckpoints { session: flow.session() }).await?,
    };
    if checkpoints.is_empty() {
        flow.say("There is no message to go back to.");
        return Ok(());
    }
    checkpoints.reverse();
    let choice = |checkpoint: &Checkpoint| {
        let label = format!("{}. {}", checkpoint.number, words::one_line(&checkpoint.prompt));
        let files = words::counted(checkpoint.files.len(), "file");
        Choice::new(label, format!("{files} · {}", words::ago(checkpoint.time)))
    };
    match flow.pick("Go back to before…", checkpoints.iter().map(choice), None).await {
        Some(at) => rewind(flow, Some(checkpoints[at].number), false).await,
        None => Ok(()),
    }
}

pub async fn rewind(flow: &Flow, to: Option<usize>, undo: bool) -> Result<()> {
    flow.require_idle()?;
    let base = RewindOptions { to, undo, ..RewindOptions::default() };
    let preview =
        call(flow, "Comparing the files…", RewindOptions { dry_run: true, ..base.clone() }).await?;
    let mut options = Vec::new();
    if preview.blocked {
        options.push((
            Choice::keyed('p', "Go on, and leave those files as they are"),
            RewindOptions { partial: true, ..base.clone() },
        ));
        let conflicts = preview.files.iter().filter(|file| file.action == FileAction::Conflict);
        let overwrite: Vec<_> = conflicts.map(|file| file.path.clone()).collect();
        if !overwrite.is_empty() {
            let choice = Choice::keyed('o', "Go on, and overwrite the files in conflict");
            options.push((choice, RewindOptions { overwrite, partial: true, ..base.clone() }));
        }
    } else {
        options.push((Choice::keyed('y', "Yes"), base.clone()));
    }
    if !undo && (preview.blocked || !preview.files.is_empty()) {
        let only = |scope| RewindOptions { scope, ..base.clone() };
        options.extend(
            (!preview.blocked)
                .then(|| (Choice::keyed('f', "Only the files"), only(RewindScope::Files))),
        );
        options
            .push((Choice::keyed('c', "Only the conversation"), only(RewindScope::Conversation)));
    }
    let choices =
        options.iter().map(|(choice, _)| choice.clone()).chain([Choice::keyed('n', "No")]);
    let title =
        if preview.blocked { "Some files cannot be put back as they were" } else { "Rewind?" };
    let dialog = Dialog {
        body: Line::each(PLAIN, &preview.to_string()),
        ..Dialog::new(Kind::Keys, title, choices)
    };
    let Some((_, options)) = flow.choose(dialog).await.and_then(|at| options.into_iter().nth(at))
    else {
        return Ok(());
    };
    let done = call(flow, "Rewinding…", options).await?;
    if !done.applied {
        flow.act(Action::Say(
            Level::Warning,
            format!("Nothing was done, as files have changed since.\n{done}"),
        ));
        return Ok(());
    }
    flow.say(if undo { done.to_string() } else { format!("{done}\n/redo takes this back.") });
    if done.messages_removed > 0 && !undo {
        flow.act(Action::Offer(done.prompt));
    }

    Ok(())
}

/// Fetches the conversation as a rewind has left it.
pub async fn reload(flow: Flow) -> Result<()> {
    flow.act(Action::Rewound(flow.kernel.call(Transcript { session: flow.session() }).await?));
    Ok(())
}

async fn call(flow: &Flow, title: &str, options: RewindOptions) -> Result<Rewound> {
    let request = flow.kernel.call(Rewind { session: flow.session(), options });
    flow.during(Kind::Working, title, request)
        .await
        .unwrap_or_else(|| Err(Error::failed("the chat has ended")))
}
