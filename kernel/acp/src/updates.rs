//! The kernel's events as an editor's session updates.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::*;
use papr_protocol::{Block, Event, Item, Outcome, Reply, Todo, TodoStatus, ToolResult, TurnEnd};
use papr_runtime::Kernel;
use papr_terminal::words;
use serde_json::Value;

use crate::Connection;

/// How much of a running call's output the editor is shown. Each update replaces the last.
const LIVE_BYTES: usize = 4000;

pub struct Updates<'a> {
    connection: &'a Connection,
    session: String,
    workspace: PathBuf,
    /// How much of the reply's text and of its reasoning has been sent.
    sent: [usize; 2],
    /// The calls that are running, each with its title and the end of its output.
    running: Vec<(String, String, String)>,
}

impl<'a> Updates<'a> {
    pub fn new(connection: &'a Connection, session: &str, kernel: &Kernel) -> Self {
        let workspace = kernel.places().workspace.clone();
        Self { connection, session: session.into(), workspace, sent: [0; 2], running: Vec::new() }
    }

    pub fn send(&self, update: SessionUpdate) {
        // An editor that has gone ends the connection, and so the turn.
        drop(
            self.connection
                .send_notification(SessionNotification::new(self.session.clone(), update)),
        );
    }

    pub fn latest_call(&self) -> String {
        self.running.last().map_or("papr", |(call, ..)| call).into()
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Delta { reasoning, text } => self.stream(*reasoning, text),
            Event::Draft { reasoning, text } if reasoning.is_empty() && text.is_empty() => {
                self.sent = [0; 2]
            }
            Event::Draft { reasoning, text } => self.catch_up(reasoning, text),
            Event::ToolStarted { call, name, arguments } => self.start(call, name, arguments),
            Event::Progress { call: Some(call), text } => self.progress(call, text),
            Event::Progress { call: None, text } => self.aside(text),
            Event::Child { call: Some(call), event, .. }
                if let Event::ToolStarted { name, arguments, .. } = &**event =>
            {
                self.progress(call, &format!("{name} {}\n", words::subject(arguments)));
            }
            Event::Status(status) if status.window_tokens > 0 => {
                self.send(SessionUpdate::UsageUpdate(UsageUpdate::new(
                    status.context_tokens,
                    status.window_tokens,
                )));
            }
            Event::Entry(entry) => self.item(&entry.item),
            _ => {}
        }
    }

    /// An entry of a session that is being loaded.
    pub fn replay(&mut self, item: &Item) {
        self.item(item);
        match item {
            Item::User(message) => self
                .send(SessionUpdate::UserMessageChunk(ContentChunk::new(message.shown().into()))),
            Item::Assistant(reply) => {
                reply.calls().for_each(|call| self.start(&call.id, &call.name, &call.arguments))
            }
            _ => {}
        }
    }

    pub fn end(&self, end: &TurnEnd) {
        if end.command.is_some() && !end.answer.is_empty() {
            self.say(false, format!("```\n{}\n```", end.answer));
        }
        if end.outcome == Outcome::Limit {
            self.aside(&end.message);
        }
    }

    fn item(&mut self, item: &Item) {
        match item {
            Item::Assistant(reply) => {
                self.catch_up(&reasoning(reply), &reply.text());
                self.sent = [0; 2];
            }
            Item::ToolResult(result) => self.finish(result),
            Item::Notice { text, .. } => self.aside(text),
            Item::Note { kind, data, .. } if kind == "todo" => {
                let todos: Vec<Todo> = serde_json::from_value(data.clone()).unwrap_or_default();
                self.send(SessionUpdate::Plan(Plan::new(
                    todos.into_iter().map(plan_entry).collect(),
                )));
            }
            _ => {}
        }
    }

    fn say(&self, reasoning: bool, text: String) {
        let chunk = ContentChunk::new(text.into());
        self.send(if reasoning {
            SessionUpdate::AgentThoughtChunk(chunk)
        } else {
            SessionUpdate::AgentMessageChunk(chunk)
        });
    }

    fn aside(&self, text: &str) {
        self.say(false, format!("\n\n> {}\n\n", text.replace('\n', "\n> ")));
    }

    fn stream(&mut self, reasoning: bool, text: &str) {
        self.sent[usize::from(reasoning)] += text.len();
        if !text.is_empty() {
            self.say(reasoning, text.into());
        }
    }

    fn catch_up(&mut self, reasoning: &str, text: &str) {
        self.stream(true, reasoning.get(self.sent[1]..).unwrap_or_default());
        self.stream(false, text.get(self.sent[0]..).unwrap_or_default());
    }

    fn start(&mut self, call: &str, name: &str, arguments: &str) {
        let input: Value = serde_json::from_str(arguments).unwrap_or_default();
        let kind = match name {
            "read" | "list" => ToolKind::Read,
            "write" | "edit" | "patch" => ToolKind::Edit,
            "grep" | "glob" => ToolKind::Search,
            "bash" | "script" => ToolKind::Execute,
            _ => ToolKind::Other,
        };
        let title = format!("{name} {}", words::subject(arguments)).trim_end().to_owned();
        let locations =
            input["path"].as_str().map(|path| ToolCallLocation::new(self.workspace.join(path)));
        let started =
            ToolCall::new(call.to_owned(), &title).kind(kind).status(ToolCallStatus::InProgress);
        self.send(SessionUpdate::ToolCall(
            started.locations(Vec::from_iter(locations)).raw_input(input),
        ));
        self.running.push((call.into(), title, String::new()));
    }

    fn progress(&mut self, call: &str, text: &str) {
        let Some((.., output)) = self.running.iter_mut().find(|(running, ..)| running == call)
        else {
            return;
        };
        *output += text;
        output.drain(..output.ceil_char_boundary(output.len().saturating_sub(LIVE_BYTES)));
        let fields = ToolCallUpdateFields::new().content(vec![plain(output)]);
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(call.to_owned(), fields)));
    }

    fn finish(&mut self, ToolResult { call, output, .. }: &ToolResult) {
        // An approval replaced the title while it was asked.
        let title = self
            .running
            .extract_if(.., |(running, ..)| running == call)
            .next()
            .map(|(_, title, _)| title);
        let mut content =
            diffs(output.details["diff"].as_str().unwrap_or_default(), &self.workspace);
        if content.is_empty() {
            content.push(plain(&output.text()));
        }
        let status =
            if output.is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
        let fields = ToolCallUpdateFields::new().title(title).status(status).content(content);
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(call.clone(), fields)));
    }
}

/// Editors read text as Markdown.
fn plain(text: &str) -> ToolCallContent {
    words::fenced("", text).into()
}

fn reasoning(reply: &Reply) -> String {
    reply
        .blocks
        .iter()
        .filter_map(|block| {
            if let Block::Reasoning { text, .. } = block { Some(text.as_str()) } else { None }
        })
        .collect()
}

fn plan_entry(todo: Todo) -> PlanEntry {
    let status = match todo.status {
        TodoStatus::Running => PlanEntryStatus::InProgress,
        TodoStatus::Completed => PlanEntryStatus::Completed,
        TodoStatus::Pending | TodoStatus::Failed => PlanEntryStatus::Pending,
    };
    PlanEntry::new(todo.title, PlanEntryPriority::Medium, status)
}

/// Each hunk of a unified diff, as its old and new text.
fn diffs(unified: &str, workspace: &Path) -> Vec<ToolCallContent> {
    let (mut found, mut path) = (Vec::<Diff>::new(), workspace.to_owned());
    // How many lines of the new text the hunk still has. Only after them is `+++` a file's name.
    let mut left = 0;
    for line in unified.split_inclusive('\n') {
        match (line.split_at_checked(1), found.last_mut()) {
            (Some(("@", header)), _) => {
                let new_range = header.split(' ').nth(2).unwrap_or_default();
                left = new_range.split_once(',').map_or(1, |(_, count)| count.parse().unwrap_or(0));
                found.push(Diff::new(&path, "").old_text(String::new()));
            }
            _ if left == 0
                && let Some(name) = line.strip_prefix("+++ ") =>
            {
                path =
                    workspace.join(name.trim_end().strip_prefix("b/").unwrap_or(name.trim_end()));
            }
            _ if left == 0 && line.starts_with("--- ") => {}
            (Some((sign @ (" " | "-" | "+"), text)), Some(diff)) => {
                if sign != "+" {
                    diff.old_text.get_or_insert_default().push_str(text);
                }
                if sign != "-" {
                    diff.new_text += text;
                    left = usize::saturating_sub(left, 1);
                }
            }
            _ => {}
        }
    }
    found.into_iter().map(ToolCallContent::Diff).collect()
}
