//! `papr run`: one turn, without a chat.

use std::path::PathBuf;

use papr_protocol::{
    Error, Event, Item, Outcome, Part, Result, Status, TurnEnd,
    request::{AcceptPlan, Cancel, Prompt, UpdateSession},
};
use papr_runtime::{Kernel, Subscription};

use crate::{Exit, console, flags::Flags, report::Report};

#[derive(clap::Args, Default)]
pub struct Run {
    /// `-` or a pipe reads it from standard input; a /command works too
    pub prompt: Option<String>,
    /// Make the final answer JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<PathBuf>,
    /// Exit with 3 if an approval was denied
    #[arg(long)]
    pub fail_on_denial: bool,
    /// In place of a prompt: switch the latest session from plan to agent mode, and carry out its plan
    #[arg(long, conflicts_with = "prompt")]
    pub accept_plan: bool,
}

pub async fn run(kernel: &Kernel, run: Run, flags: &Flags) -> Result<Exit> {
    if !flags.no_sandbox && !papr_sandbox::is_available() && !console::is_attended() {
        return Err(Error::invalid(
            "this system has no sandbox for commands (see `papr doctor`). To run them unconfined, add --no-sandbox",
        ));
    }
    let content = if run.accept_plan {
        Vec::new()
    } else {
        crate::prompt::gather(run.prompt.clone(), &flags.image).await?
    };
    let status = match run.accept_plan && flags.session.is_none() {
        true => kernel.call(papr_protocol::request::OpenSession { session: None }).await?,
        false => flags.open_session(kernel).await?,
    };
    turn(kernel, status, content, &run, flags).await
}

/// Runs one turn in an open session, and reports it.
pub async fn turn(
    kernel: &Kernel,
    status: Status,
    content: Vec<Part>,
    run: &Run,
    flags: &Flags,
) -> Result<Exit> {
    let session = status.session.id;
    if status.model.is_empty() && !papr_protocol::text_of(&content).starts_with('/') {
        // Fails with the reason why there is no model.
        kernel
            .call(UpdateSession {
                model: Some(status.session.settings.model.unwrap_or("primary".into())),
                ..UpdateSession::of(&session)
            })
            .await?;
    }
    let output_schema = match &run.output_schema {
        Some(path) => {
            let bytes =
                std::fs::read(path).map_err(|error| Error::invalid(error).about(path.display()))?;
            let schema = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0);
            Some(schema.map_err(|error| Error::invalid(error).about(path.display()))?)
        }
        None => None,
    };
    let mut events = kernel.subscribe(&session, status.seq)?;
    match run.accept_plan {
        true => kernel.call(AcceptPlan { session: session.clone() }).await?,
        false => {
            kernel
                .call(Prompt { session: session.clone(), content, steer: false, output_schema })
                .await?
        }
    }

    let mut report = Report::new(kernel, &session, flags.json);
    let following = follow(&mut events, &mut report);
    let end = tokio::select! {
        end = following => end?,
        () = console::interrupted() => {
            kernel.hurry();
            kernel.call(Cancel { session }).await?;
            follow(&mut events, &mut report).await?
        }
    };
    report.finish(&end)?;
    Ok(match end.outcome {
        Outcome::Done if run.fail_on_denial && !end.denials.is_empty() => Exit::Limit,
        Outcome::Done => Exit::Done,
        Outcome::Failed => Exit::Failed,
        Outcome::Limit => Exit::Limit,
        Outcome::Cancelled => Exit::Interrupted,
    })
}

async fn follow(events: &mut Subscription, report: &mut Report<'_>) -> Result<TurnEnd> {
    loop {
        let event = events.next().await?;
        if let Event::Entry(entry) = &event
            && let Item::TurnEnd(end) = &entry.item
        {
            return Ok(end.clone());
        }
        report.show(&event).await?;
    }
}
