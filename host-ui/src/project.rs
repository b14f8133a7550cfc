//! A project: its kernel, its list of chats, and those of them that are open.

use std::path::{Path, PathBuf};

use papr_protocol::{
    Error, Mode, Model, SessionInfo, Settings,
    request::{ListSessions, SetConfig, Trust, TrustStatus, UpdateSession},
};
use papr_runtime::{Kernel, Options};

use crate::{
    chat::{self, Chat},
    link::{Fetched, Link, Task, Worker, off_thread},
    pane::Pane,
    saved::Saved,
};

pub struct Project {
    pub folder: PathBuf,
    pub name: String,
    /// None until it is first chosen.
    pub open: Option<Open>,
    starting: Task<Kernel>,
    /// The chat to show once it has started.
    first_chat: String,
    /// It could not start, or its folder has gone.
    pub error: Option<Error>,
    checking: Task<()>,
    pub is_folded: bool,
}

pub struct Open {
    pub link: Link,
    /// Pinned ones first, then the newest.
    pub sessions: Vec<SessionInfo>,
    listing: Task<Vec<SessionInfo>>,
    pub chats: Vec<Chat>,
    /// The id of the chat in front.
    pub current: String,
    /// A session that is never stored, for what the user does with no chat, such as a commit.
    pub bench: Chat,
    pub pane: Pane,
    pub trust: Fetched<Trust>,
}

impl Project {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            name: folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy().into(),
            folder,
            open: None,
            starting: Task::default(),
            first_chat: String::new(),
            error: None,
            checking: Task::default(),
            is_folded: false,
        }
    }

    /// Starts its kernel, or if that runs, reads again what may have changed outside.
    pub fn refresh(&mut self, worker: &Worker, first_chat: &str) {
        let folder = self.folder.clone();
        if let Some(open) = &mut self.open {
            self.checking = worker.blocking(move || papr_runtime::find_places(&folder).map(drop));
            open.refresh();
        } else if !self.starting.is_running() {
            self.first_chat = first_chat.into();
            let options = Options {
                folder,
                plugins: papr_bundle::PLUGINS,
                attended: true,
                approve_contained: false,
                trust: false,
                overrides: Default::default(),
            };
            self.starting = worker.task(async || off_thread(|| Kernel::start(options)).await);
        }
    }

    pub fn poll(&mut self, worker: &Worker, saved: &mut Saved, is_in_front: bool) {
        match self.starting.take() {
            Some(Ok(kernel)) => {
                let mut open = Open::new(Link { worker: worker.clone(), kernel });
                open.show_chat(&self.first_chat, saved);
                (self.open, self.error) = (Some(open), None);
            }
            Some(Err(error)) => self.error = Some(error),
            None => {}
        }
        if let Some(result) = self.checking.take() {
            self.error = result.err();
        }
        if let Some(open) = &mut self.open {
            open.poll(saved, is_in_front);
        }
    }

    /// How many of its chats are at work.
    pub fn busy(&self) -> usize {
        let count = |open: &Open| {
            open.chats.iter().filter(|chat| chat.is_busy()).count()
                + usize::from(open.pane.changes.is_busy())
        };
        self.open.as_ref().map_or(0, count)
    }
}

fn draft_key(workspace: &Path, chat: &str) -> String {
    if chat.is_empty() { workspace.display().to_string() } else { chat.into() }
}

pub fn title(session: &SessionInfo) -> &str {
    if session.title.is_empty() { "Untitled" } else { &session.title }
}

impl Open {
    fn new(link: Link) -> Self {
        let mut open = Self {
            bench: Chat::create(&link, Some(Settings { mode: Mode::Agent, ..Settings::default() })),
            link,
            sessions: Vec::new(),
            listing: Task::default(),
            chats: Vec::new(),
            current: String::new(),
            pane: Pane::default(),
            trust: Fetched::default(),
        };
        open.refresh();
        open
    }

    fn refresh(&mut self) {
        self.listing = self.link.call(ListSessions { archived: false, search: None });
        self.trust.renew(self.link.call(TrustStatus {}));
        self.pane.outdate();
    }

    pub fn chat(&mut self) -> Option<&mut Chat> {
        self.chats.iter_mut().find(|chat| chat.id == self.current)
    }

    /// A blank id is the new chat.
    pub fn show_chat(&mut self, id: &str, saved: &Saved) {
        self.current = id.into();
        self.chats.retain(|chat| chat.error.is_none());
        if self.chat().is_none() {
            let mut chat = if id.is_empty() {
                Chat::create(&self.link, None)
            } else {
                Chat::open(&self.link, id)
            };
            chat.composer.offer(saved.draft(&draft_key(&self.link.kernel.places().workspace, id)));
            self.chats.push(chat);
        }
        self.chat().into_iter().for_each(|chat| chat.composer.wants_focus = true);
    }

    /// Takes a chat out of view, as it is archived or deleted.
    pub fn forget(&mut self, id: &str, saved: &Saved) {
        self.chats.retain(|chat| chat.id != id);
        self.sessions.retain(|session| session.id != id);
        if self.current == id {
            self.show_chat("", saved);
        }
    }

    /// Gives the new model to the chat in front, if this project is, and to each chat that has none.
    pub fn adopt(&self, model: &Model, is_in_front: bool) {
        let takes_it = |chat: &&Chat| {
            let has_none = chat.status.as_ref().is_some_and(|status| status.model.is_empty());
            has_none || chat.id.is_empty() || is_in_front && chat.id == self.current
        };
        let sessions: Vec<_> =
            self.chats.iter().filter(takes_it).filter_map(Chat::session).collect();
        let (name, provider) = (chat::exact_name(model), model.provider.clone());
        self.link.run(async move |link| {
            // Each project's kernel reads the configuration again when it sets a key.
            link.kernel.call(SetConfig { key: "provider".into(), value: provider.into() }).await?;
            for session in sessions {
                link.kernel
                    .call(UpdateSession { model: Some(name.clone()), ..UpdateSession::of(session) })
                    .await?;
            }
            Ok(())
        });
    }

    fn poll(&mut self, saved: &mut Saved, is_in_front: bool) {
        let mut is_changed = false;
        match self.listing.take() {
            Some(Ok(sessions)) => (self.sessions, is_changed) = (sessions, true),
            Some(Err(error)) => self.link.worker.report(&error),
            None => {}
        }
        self.bench.poll();
        let workspace = &self.link.kernel.places().workspace;
        for chat in &mut self.chats {
            let (was_new, happened) = (chat.id.is_empty(), chat.poll());
            if was_new && !chat.id.is_empty() {
                saved.keep_draft(&draft_key(workspace, ""), "");
                if self.current.is_empty() {
                    self.current = chat.id.clone();
                }
            }
            saved.keep_draft(&draft_key(workspace, &chat.id), &chat.composer.text);
            chat.is_unread = (chat.is_unread || happened.turn_ended)
                && !(is_in_front && chat.id == self.current);
            if happened.turn_ended || happened.call_ended && self.pane.is_shown {
                self.pane.outdate();
            }
            if happened.turn_ended {
                self.trust.renew(self.link.call(TrustStatus {}));
            }
            if let Some(status) =
                chat.status.as_ref().filter(|_| happened.status && !chat.id.is_empty())
            {
                self.sessions.retain(|session| session.id != chat.id);
                self.sessions
                    .extend(Some(status.session.clone()).filter(|session| !session.archived));
                is_changed = true;
            }
        }
        if is_changed {
            self.sessions
                .sort_by_key(|session| std::cmp::Reverse((session.pinned, session.updated)));
        }
        if is_in_front {
            self.pane.poll(&self.link);
        }
    }
}
