//! `papr sessions`.

use papr_protocol::{
    Block, Entry, Error, Item, Outcome, Result, SessionInfo,
    request::{DeleteSession, ForkSession, ListSessions, Transcript, UpdateSession},
};
use papr_runtime::Kernel;
use papr_terminal::words::{self, fenced, one_line};

use crate::{Exit, console, flags::Flags};

#[derive(clap::Subcommand)]
pub enum Action {
    /// List them, newest first
    List {
        /// List the archived ones
        #[arg(long)]
        archived: bool,
    },
    /// List those whose title or conversation holds every word
    Search {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Show a conversation, by default the latest
    Show {
        id: Option<String>,
    },
    /// Print a whole conversation, with reasoning and tool results, as Markdown or with --json
    Export {
        id: Option<String>,
    },
    /// Copy a session, and print the copy's id
    Fork {
        id: Option<String>,
        /// Copy only what came before this user message, counting from 1
        #[arg(long, value_name = "N")]
        before: Option<usize>,
    },
    /// Give a session a title
    Rename {
        id: String,
        title: String,
    },
    /// Mark a session, so that pickers show it first
    Pin {
        id: String,
    },
    Unpin {
        id: String,
    },
    /// Leave a session out of the list
    Archive {
        id: String,
    },
    Unarchive {
        id: String,
    },
    /// Delete a session for good
    Delete {
        id: String,
    },
}

impl Default for Action {
    fn default() -> Self {
        Self::List { archived: false }
    }
}

pub async fn sessions(kernel: &Kernel, action: Action, flags: &Flags) -> Result<Exit> {
    let of = UpdateSession::of;
    let update = match action {
        Action::List { archived } => {
            return list(kernel.call(ListSessions { archived, search: None }).await?, flags);
        }
        Action::Search { words } => {
            let mut found = Vec::new();
            for archived in [false, true] {
                found.extend(
                    kernel.call(ListSessions { archived, search: Some(words.join(" ")) }).await?,
                );
            }
            return list(found, flags);
        }
        Action::Show { id } => return print(kernel, id, flags, outline).await,
        Action::Export { id } => return print(kernel, id, flags, markdown).await,
        Action::Fork { id, before } => {
            let copy = kernel
                .call(ForkSession { session: find(kernel, id, flags).await?.id, before })
                .await?;
            return if flags.json { console::print_json(&copy) } else { console::print(copy.id) };
        }
        Action::Delete { id } => {
            let info = find(kernel, Some(id), flags).await?;
            console::confirm(
                &format!("Delete the session \"{}\" for good?", info.title),
                flags.yes,
            )
            .await?;
            return kernel.call(DeleteSession { session: info.id }).await.map(|()| Exit::Done);
        }
        Action::Rename { id, title } => UpdateSession { title: Some(title), ..of(id) },
        Action::Pin { id } => UpdateSession { pinned: Some(true), ..of(id) },
        Action::Unpin { id } => UpdateSession { pinned: Some(false), ..of(id) },
        Action::Archive { id } => UpdateSession { archived: Some(true), ..of(id) },
        Action::Unarchive { id } => UpdateSession { archived: Some(false), ..of(id) },
    };
    let info = kernel.call(update).await?;
    if flags.json { console::print_json(&info) } else { list(vec![info], flags) }
}

/// The named session, else the latest.
pub async fn find(kernel: &Kernel, id: Option<String>, flags: &Flags) -> Result<SessionInfo> {
    match id.or(flags.session.clone()) {
        Some(id) => kernel.call(UpdateSession::of(id)).await,
        None => {
            let latest = kernel
                .call(ListSessions { archived: false, search: None })
                .await?
                .into_iter()
                .next();
            latest.ok_or_else(|| Error::not_found("this workspace has no session yet"))
        }
    }
}

pub fn when(milliseconds: u64) -> String {
    let time = jiff::Timestamp::from_millisecond(milliseconds as i64).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}

fn list(sessions: Vec<SessionInfo>, flags: &Flags) -> Result<Exit> {
    if flags.json {
        return console::print_json(&sessions);
    }
    let row = |info: SessionInfo| {
        let marks = [(info.pinned, " (pinned)"), (info.archived, " (archived)")]
            .map(|(is, mark)| if is { mark } else { "" });
        [info.id, when(info.updated), one_line(&info.title) + &marks.concat()]
    };
    console::print_table(sessions.into_iter().map(row), "No sessions.")
}

async fn print(
    kernel: &Kernel,
    id: Option<String>,
    flags: &Flags,
    write: fn(&Item, usize) -> String,
) -> Result<Exit> {
    #[derive(serde::Serialize)]
    struct Whole {
        #[serde(flatten)]
        info: SessionInfo,
        entries: Vec<Entry>,
    }

    let info = find(kernel, id, flags).await?;
    let entries = kernel.call(Transcript { session: info.id.clone() }).await?;
    if flags.json {
        return console::print_json(&Whole { info, entries });
    }
    let mut text = format!(
        "# {}\n\nSession {} · {} · {}\n",
        info.title,
        info.id,
        when(info.created),
        words::usage(&info.usage)
    );
    let mut prompts = 0;
    for entry in &entries {
        prompts += usize::from(matches!(entry.item, Item::User(_)));
        text += &write(&entry.item, prompts);
    }
    console::print(text)
}

/// The messages whole, and each call as a line.
fn outline(item: &Item, prompt: usize) -> String {
    match item {
        Item::User(message) => format!("\n## {prompt}. You\n\n{}\n\n## Papr\n\n", message.shown()),
        Item::Assistant(reply) => {
            let calls = reply
                .calls()
                .map(|call| format!("• {} {}\n", call.name, words::subject(&call.arguments)));
            Some(reply.text())
                .filter(|text| !text.is_empty())
                .map(|text| text + "\n")
                .into_iter()
                .chain(calls)
                .collect()
        }
        Item::ToolResult(result) if result.output.is_error => {
            format!("  ✗ {}\n", one_line(&result.output.text()))
        }
        Item::Compaction(_) => "\n*The conversation was compacted here.*\n\n".into(),
        Item::TurnEnd(end) if end.outcome != Outcome::Done => format!("\n*{}*\n", end.message),
        _ => String::new(),
    }
}

fn markdown(item: &Item, prompt: usize) -> String {
    match item {
        Item::Assistant(reply) => {
            let block = |block: &Block| match block {
                Block::Text { text, .. } => format!("{text}\n\n"),
                Block::Reasoning { text, .. } => {
                    text.lines().map(|line| format!("> {line}\n")).collect::<String>() + "\n"
                }
                Block::Call(call) => {
                    format!("**{}**\n\n{}", call.name, fenced("json", &call.arguments))
                }
            };
            reply.blocks.iter().map(block).collect()
        }
        Item::ToolResult(result) => {
            let what = if result.output.is_error { "Error" } else { "Result" };
            format!("{what} of **{}**\n\n{}", result.name, fenced("text", &result.output.text()))
        }
        other => outline(other, prompt),
    }
}
