//! The slash commands that need a terminal. All others go to the kernel as prompts.

use papr_protocol::{
    CommandSpec, Entry, Result, Status,
    request::{
        CallMethod, CloseSession, CreateSession, ListCommands, ListSessions, OpenSession,
        Transcript,
    },
};
use papr_runtime::Kernel;

use super::{Action, Flow, connect, rewind, settings};
use crate::{completion::Source, dialog::Choice, text::*, words};

/// Each command's names, of which the first is listed, its arguments and what it does.
const COMMANDS: [(&[&str], &str, &str); 13] = [
    (&["checkpoints", "rewind", "rollback"], "[number]", "Rewind files and conversation"),
    (&["clear", "new"], "", "Start a new session"),
    (&["connect"], "[provider]", "Choose a provider and enter its key"),
    (&["exit", "quit"], "", "Leave"),
    (&["help"], "", "List the commands and keys"),
    (&["mode"], "[name]", "Switch between agent, plan and ask"),
    (&["models", "model"], "[name]", "Choose the model"),
    (&["redo"], "", "Take back the last rewind"),
    (&["rights"], "", "See or revoke what you have allowed"),
    (&["session", "sessions", "resume"], "[id]", "Go on with an earlier session"),
    (&["trust"], "", "Trust this project's files, or stop"),
    (&["undo"], "[number]", "Rewind to before the last message"),
    (&["variants", "effort"], "[level]", "Choose how hard the model thinks"),
];

const KEYS: [(&str, &str); 10] = [
    ("Enter", "Send; during a turn, steer it"),
    ("Tab", "Complete; during a turn, queue the message"),
    ("Shift+Enter, Ctrl+J", "New line"),
    ("Esc", "Interrupt"),
    ("Shift+Tab", "Next mode"),
    ("↑ ↓, Ctrl+R", "Browse or search earlier prompts"),
    ("Ctrl+O", "Unfold output, reasoning and sub-agents"),
    ("Ctrl+G", "Accept the plan"),
    ("Ctrl+L, Ctrl+Z", "Clear the screen; suspend"),
    ("Ctrl+D, Ctrl+C twice", "Leave"),
];

pub struct Command {
    name: &'static str,
    argument: Option<String>,
}

impl Command {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().strip_prefix('/')?;
        let (typed, argument) = text.split_once(char::is_whitespace).unzip();
        let (names, ..) =
            COMMANDS.iter().find(|(names, ..)| names.contains(&typed.unwrap_or(text)))?;
        // With flags, these are the plugin's commands of the same names, which ask nothing.
        if matches!(names[0], "undo" | "redo") && text.contains(" --") {
            return None;
        }
        Some(Self { name: names[0], argument: argument.map(|argument| argument.trim().into()) })
    }

    pub async fn run(self, flow: Flow) -> Result<()> {
        match self.name {
            "undo" if self.argument.is_none() => rewind::rewind(&flow, None, false).await,
            "checkpoints" | "undo" => rewind::checkpoints(&flow, self.argument).await,
            "clear" => clear(&flow).await,
            "connect" => connect::connect(&flow, self.argument).await.map(drop),
            "help" => help(&flow).await,
            "mode" => settings::mode(flow, self.argument).await,
            "models" => connect::models(&flow, self.argument).await,
            "redo" => rewind::rewind(&flow, None, true).await,
            "rights" => settings::rights(&flow).await,
            "session" => resume(&flow, self.argument).await,
            "trust" => settings::trust(&flow).await,
            "variants" => settings::effort(&flow, self.argument).await,
            _ => {
                flow.act(Action::Leave);
                Ok(())
            }
        }
    }
}

pub fn own_commands() -> Vec<CommandSpec> {
    let spec = |(names, usage, description): (&[&str], &str, &str)| CommandSpec {
        name: names[0].into(),
        usage: usage.into(),
        description: description.into(),
    };
    COMMANDS.map(spec).into()
}

async fn all_commands(flow: &Flow) -> Result<Vec<CommandSpec>> {
    let mut commands = flow.kernel.call(ListCommands { session: Some(flow.session()) }).await?;
    commands.retain(|command| Command::parse(&format!("/{}", command.name)).is_none());
    commands.extend(own_commands());
    commands.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(commands)
}

/// Gets what completion offers.
pub async fn fetch(flow: Flow, source: Source) -> Result<()> {
    flow.act(match source {
        Source::Commands => Action::Commands(all_commands(&flow).await?),
        Source::Paths => {
            let (plugin, method, params) = ("files".into(), "paths".into(), serde_json::json!({}));
            let paths =
                flow.kernel.call(CallMethod { session: None, plugin, method, params }).await;
            // Without that plugin, `@` is only a character.
            Action::Paths(
                paths.ok().and_then(|paths| serde_json::from_value(paths).ok()).unwrap_or_default(),
            )
        }
    });
    Ok(())
}

async fn help(flow: &Flow) -> Result<()> {
    let row =
        |name: &str, text: &str| Line::new(CYAN, format!("  {name} ")).pad(26).and(PLAIN, text);
    let mut lines = vec![Line::new(BOLD, "Commands")];
    for CommandSpec { name, usage, description } in all_commands(flow).await? {
        lines.push(row(&format!("/{name} {usage}"), &description));
    }
    lines.extend([Line::default(), Line::new(BOLD, "Keys")]);
    lines.extend(KEYS.map(|(keys, text)| row(keys, text)));
    flow.act(Action::Show(lines));
    Ok(())
}

/// Searches the prompts, which come oldest first.
pub async fn recall(flow: Flow, mut prompts: Vec<String>) -> Result<()> {
    prompts.reverse();
    let choices = prompts.iter().map(|prompt| Choice::new(words::one_line(prompt), ""));
    if let Some(at) = flow.pick("Earlier prompts", choices, None).await {
        flow.act(Action::Offer(prompts.swap_remove(at)));
    }
    Ok(())
}

/// What the session held when this status was taken.
pub async fn transcript(kernel: &Kernel, status: &Status) -> Result<Vec<Entry>> {
    // A session is stored, and has a title, from its first message on.
    if status.session.title.is_empty() {
        return Ok(Vec::new());
    }
    let mut entries = kernel.call(Transcript { session: status.session.id.clone() }).await?;
    entries.retain(|entry| entry.seq <= status.seq);
    Ok(entries)
}

async fn clear(flow: &Flow) -> Result<()> {
    flow.require_idle()?;
    let settings = flow.status.session.settings.clone();
    switch(flow, flow.kernel.call(CreateSession { settings: Some(settings) }).await?).await
}

async fn resume(flow: &Flow, mut id: Option<String>) -> Result<()> {
    flow.require_idle()?;
    if id.is_none() {
        let mut sessions = flow.kernel.call(ListSessions { archived: false, search: None }).await?;
        sessions.retain(|session| session.id != flow.status.session.id);
        if sessions.is_empty() {
            flow.say("There is no other session in this workspace.");
            return Ok(());
        }
        let choices =
            sessions.iter().map(|session| Choice::new(&session.title, words::ago(session.updated)));
        let Some(at) = flow.pick("Sessions", choices, None).await else { return Ok(()) };
        id = Some(sessions.swap_remove(at).id);
    }
    switch(flow, flow.kernel.call(OpenSession { session: id }).await?).await
}

async fn switch(flow: &Flow, status: Status) -> Result<()> {
    if status.session.id == flow.status.session.id {
        return Ok(());
    }
    let entries = transcript(&flow.kernel, &status).await?;
    flow.act(Action::Switch(Box::new(status), entries));
    flow.kernel.call(CloseSession { session: flow.session() }).await
}
