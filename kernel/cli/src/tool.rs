//! `papr tool`: one tool call, with no model.

use papr_protocol::{
    Error, Event, Part, Result,
    request::{CallTool, ListTools},
};
use papr_runtime::Kernel;
use papr_terminal::words::one_line;

use crate::{Exit, console, flags::Flags, report::Report};

#[derive(clap::Args)]
pub struct Tool {
    name: Option<String>,
    /// One JSON object; `-` reads it from standard input
    #[arg(default_value = "{}")]
    arguments: String,
}

pub async fn tool(kernel: &Kernel, tool: Tool, flags: &Flags) -> Result<Exit> {
    let status = flags.open_session(kernel).await?;
    let session = Some(status.session.id.clone());
    let mut events = kernel.subscribe(&status.session.id, status.seq)?;
    let mut report = Report::new(kernel, &status.session.id, false);
    // Notices, and approvals where there is somebody to ask.
    let showing = async {
        loop {
            let event = events.next().await?;
            // The result repeats the live output.
            if !matches!(event, Event::Progress { .. }) {
                report.show(&event).await?;
            }
        }
    };
    let work = async {
        match tool.name {
            Some(name) => call(kernel, session, name, tool.arguments, flags.json).await,
            None => list(kernel, session, flags.json).await,
        }
    };
    tokio::select! {
        biased;
        failed = showing => failed,
        exit = async { let exit = work.await; tokio::task::yield_now().await; exit } => exit,
        () = console::interrupted() => Ok(Exit::Interrupted),
    }
}

async fn list(kernel: &Kernel, session: Option<String>, json: bool) -> Result<Exit> {
    let tools = kernel.call(ListTools { session }).await?;
    if json {
        return console::print_json(&tools);
    }
    console::print_table(
        tools.into_iter().map(|tool| [tool.name, one_line(&tool.description)]),
        "There are no tools.",
    )
}

async fn call(
    kernel: &Kernel,
    session: Option<String>,
    name: String,
    arguments: String,
    json: bool,
) -> Result<Exit> {
    let arguments =
        if arguments == "-" { std::io::read_to_string(std::io::stdin())? } else { arguments };
    let arguments = serde_json::from_str(&arguments)
        .map_err(|error| Error::invalid(format!("the arguments are not JSON ({error}). Write them as in: papr tool read '{{\"path\": \"README.md\"}}'")))?;
    let output = kernel.call(CallTool { session, name, arguments }).await?;
    let part = |part: &Part| match part {
        Part::Text { text } => text.clone(),
        Part::Image { media_type, .. } => format!("[{media_type}; --json gives its data]"),
    };
    match json {
        true => console::print_json(&output)?,
        false => console::print(output.content.iter().map(part).collect::<Vec<_>>().join("\n"))?,
    };
    Ok(if output.is_error { Exit::Failed } else { Exit::Done })
}
