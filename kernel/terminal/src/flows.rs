//! Exchanges with the user that take several steps. Each is a plain async function that runs beside the chat's loop.

mod asks;
mod commands;
mod connect;
mod rewind;
mod settings;

pub use asks::{answer, approve};
pub use commands::{Command, fetch, own_commands, recall, transcript};
pub use connect::set_up;
use papr_protocol::{CommandSpec, Entry, Error, Level, Result, Status};
use papr_runtime::Kernel;
pub use rewind::reload;
pub use settings::set_mode;
use tokio::sync::{mpsc, oneshot};

use crate::{
    dialog::{Answer, Choice, Dialog, Kind},
    text::Line,
};

/// What a flow asks of the chat.
pub enum Action {
    /// It is taken down when the answer's receiver is dropped.
    Open(Box<Dialog>, oneshot::Sender<Answer>),
    Say(Level, String),
    Show(Vec<Line>),
    /// Puts a prompt in the editor.
    Offer(String),
    Send(String),
    /// Goes on in another session, with this transcript.
    Switch(Box<Status>, Vec<Entry>),
    Rewound(Vec<Entry>),
    Commands(Vec<CommandSpec>),
    Paths(Vec<String>),
    Leave,
}

#[derive(Clone)]
pub struct Flow {
    kernel: Kernel,
    /// As it was when the flow started.
    status: Status,
    actions: mpsc::UnboundedSender<Action>,
}

impl Flow {
    pub fn new(kernel: Kernel, status: Status, actions: mpsc::UnboundedSender<Action>) -> Self {
        Self { kernel, status, actions }
    }

    fn session(&self) -> String {
        self.status.session.id.clone()
    }

    fn act(&self, action: Action) {
        _ = self.actions.send(action);
    }

    fn say(&self, text: impl Into<String>) {
        self.act(Action::Say(Level::Info, text.into()));
    }

    fn require_idle(&self) -> Result<()> {
        match self.status.busy {
            true => Err(Error::conflict("A turn is running. Wait for it, or press Esc first.")),
            false => Ok(()),
        }
    }

    async fn ask(&self, dialog: Dialog) -> Answer {
        let (sender, answer) = oneshot::channel();
        self.act(Action::Open(Box::new(dialog), sender));
        answer.await.unwrap_or(Answer::Dismissed)
    }

    async fn choose(&self, dialog: Dialog) -> Option<usize> {
        match self.ask(dialog).await {
            Answer::Chosen(chosen) => chosen.first().copied(),
            _ => None,
        }
    }

    /// A list that starts on the choice in force.
    async fn pick(
        &self,
        title: &str,
        choices: impl IntoIterator<Item = Choice>,
        current: Option<usize>,
    ) -> Option<usize> {
        let mut dialog = Dialog::new(Kind::List, title, choices);
        if let Some(at) = current {
            let note = &mut dialog.choices[at].note;
            *note = format!("in use · {note}").trim_end_matches([' ', '·']).into();
            dialog.selected = at;
        }
        self.choose(dialog).await
    }

    async fn read(&self, dialog: Dialog) -> Option<String> {
        match self.ask(dialog).await {
            Answer::Typed(text) => Some(text),
            _ => None,
        }
    }

    /// Shows the title for as long as the work takes. None if the user gives up.
    async fn during<T>(&self, kind: Kind, title: &str, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            _ = self.ask(Dialog::new(kind, title, [])) => None,
        }
    }
}

/// What comes before the first message: the project's trust, and a model.
pub async fn welcome(flow: Flow, prompt: Option<String>) -> Result<()> {
    if let Err(error) = settings::offer_trust(&flow).await {
        flow.act(Action::Say(Level::Warning, error.message));
    }
    let ready = if flow.status.model.is_empty() { set_up(flow.clone()).await } else { Ok(true) };
    if let Some(prompt) = prompt.filter(|prompt| !prompt.trim().is_empty()) {
        flow.act(if ready == Ok(true) { Action::Send(prompt) } else { Action::Offer(prompt) });
    }
    ready.map(drop)
}
