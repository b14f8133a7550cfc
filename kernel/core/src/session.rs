//! One open session: its state, and appending to its log.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    ops::ControlFlow,
    sync::Arc,
};

use papr_protocol::{
    Block, Denial, Entry, Error, Event, FileUse, Item, Level, Mode, Reply, Result, Right,
    SessionInfo, Settings, Status, Stop, ToolOutput, ToolResult, Usage,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    Caller, Clock, approvals::Waiting, reply::Talk, scheduler::Queued, sessions::Shared,
    store::Write, window::Window,
};

const TITLE_CHARS: usize = 60;

pub struct Session {
    pub(crate) id: Arc<str>,
    /// What hosts call a child session.
    pub(crate) label: String,
    pub(crate) shared: Arc<Shared>,
    /// The call that delegated to this session.
    pub(crate) parent: Option<Caller>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) state: Mutex<State>,
    pub(crate) events: broadcast::Sender<Event>,
    /// How many turns and background hooks are running.
    pub(crate) tasks: watch::Sender<usize>,
    pub(crate) talk: Mutex<Option<Talk>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub info: SessionInfo,
    pub seq: u64,
    /// A session is stored from its first user message on. Until then its entries wait here.
    pub unstored: Option<Vec<Arc<Entry>>>,
    pub window: Window,
    /// `provider/id` and the window of the model last resolved.
    pub model: (String, u64),
    pub images_refused_before: u64,
    seen: HashMap<String, Option<String>>,
    pub folders: BTreeSet<String>,
    pub new_folders: Vec<String>,
    notes: HashMap<(String, String), Value>,
    warned: HashSet<String>,
    /// The reasoning and the text of the reply that is streaming.
    pub draft: (String, String),
    pub running: Vec<Event>,
    pub waiting: BTreeMap<u64, Waiting>,
    pub asked: u64,
    pub rights: Vec<Right>,
    pub queue: VecDeque<Queued>,
    /// Cancels the running turn.
    pub turn: Option<CancellationToken>,
    /// See [`Session::turn_seq`].
    pub turn_seq: u64,
    pub turn_schema: Option<Value>,
    /// The tools that it has called, also through other tools and child sessions.
    pub turn_tools: Vec<String>,
    pub turn_usage: Usage,
    pub denials: Vec<Denial>,
    /// What the user has refused to let it read.
    pub refused_paths: Vec<std::path::PathBuf>,
    pub closed: bool,
    /// The stored log ends within a turn, which the next turn tells the user.
    pub cut_short: bool,
}

impl State {
    pub fn saw(&mut self, file: &FileUse) {
        self.seen.insert(file.path.clone(), file.hash.clone());
        let folder = file.path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        if !self.folders.contains(folder) {
            self.folders.insert(folder.into());
            self.new_folders.push(folder.into());
        }
    }

    pub fn status(&self) -> Status {
        Status {
            session: self.info.clone(),
            seq: self.seq,
            busy: self.turn.is_some(),
            queued: self.queue.iter().map(Queued::text).collect(),
            model: self.model.0.clone(),
            context_tokens: self.window.tokens(),
            window_tokens: self.model.1,
        }
    }

    fn set_window(&mut self, window: Window) {
        (self.seen, self.folders, self.notes) = Default::default();
        for entry in &window.entries {
            if let Item::ToolResult(result) = &entry.item {
                result.files.iter().for_each(|file| self.saw(file));
            }
        }
        self.window = window;
    }
}

impl Session {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        info: SessionInfo,
        parent: Option<Caller>,
    ) -> Arc<Self> {
        Arc::new(Self {
            id: info.id.as_str().into(),
            label: info.title.clone(),
            shared: shared.clone(),
            clock: parent.as_ref().map(|parent| parent.session.clock.clone()).unwrap_or_default(),
            parent,
            state: Mutex::new(State { info, unstored: Some(Vec::new()), ..State::default() }),
            events: broadcast::Sender::new(256),
            tasks: watch::Sender::new(0),
            talk: Mutex::default(),
        })
    }

    /// Reads a stored session, and closes whatever a crash left open.
    pub(crate) fn load(&self) -> Result<()> {
        let store = &self.shared.store;
        let (seq, window, draft) =
            (store.last_seq(&self.id)?, Window::load(store, &self.id)?, store.draft(&self.id)?);
        let mut state = self.state.lock();
        (state.seq, state.unstored) = (seq, None);
        store.walk_back(&self.id, &["user", "turn_end"], |entry| {
            state.cut_short = matches!(entry.item, Item::User(_));
            ControlFlow::Break(())
        })?;
        state.set_window(window);
        for (reasoning, text) in draft {
            if reasoning { &mut state.draft.0 } else { &mut state.draft.1 }.push_str(&text);
        }
        drop(state);
        self.close_loose_ends(
            "Papr stopped before this call finished. It may have taken effect, so check first.",
        );
        Ok(())
    }

    /// Keeps a half-streamed reply, and gives each open call a result, so that the conversation can go on.
    pub(crate) fn close_loose_ends(&self, why: &str) {
        let mut state = self.state.lock();
        let (unanswered, (reasoning, text)) = (state.window.unanswered(), state.draft.clone());
        let model = state.window.epoch().map(|(_, epoch)| epoch.model.clone()).unwrap_or_default();
        state.running.clear();
        drop(state);
        for call in unanswered {
            let output = ToolOutput::error(why);
            self.append(Item::ToolResult(ToolResult {
                call: call.id,
                name: call.name,
                output,
                files: Vec::new(),
            }));
        }
        let reasoning = (!reasoning.is_empty())
            .then_some(Block::Reasoning { text: reasoning, wire: Value::Null });
        let blocks: Vec<_> =
            reasoning.into_iter().chain((!text.is_empty()).then(|| Block::text(text))).collect();
        if !blocks.is_empty() {
            self.append(Item::Assistant(Reply {
                blocks,
                stop: Stop::Interrupted,
                usage: Usage::default(),
                model,
            }));
        }
    }

    pub(crate) fn append(&self, item: Item) -> Arc<Entry> {
        let store = &self.shared.store;
        let mut state = self.state.lock();
        state.seq += 1;
        let entry = Arc::new(Entry { seq: state.seq, time: crate::now(), item });
        state.info.updated = entry.time;
        state.window.add(&entry);
        if let Item::User(message) = &entry.item {
            state.turn_seq = entry.seq;
            if state.info.title.is_empty() {
                state.info.title = title_from(&message.shown());
            }
            store.push(Write::Session(Box::new(state.info.clone())));
            for earlier in state.unstored.take().unwrap_or_default() {
                store.push(Write::Entry(self.id.clone(), earlier));
            }
        }
        match &mut state.unstored {
            Some(unstored) => unstored.push(entry.clone()),
            None => store.push(Write::Entry(self.id.clone(), entry.clone())),
        }
        if matches!(entry.item, Item::Assistant(_)) && state.draft != Default::default() {
            state.draft = Default::default();
            store.push(Write::DropDraft(self.id.clone()));
        }
        self.emit(Event::Entry(entry.clone()));
        entry
    }

    /// Stores the settings and usage, and tells the hosts.
    pub(crate) fn publish_status(&self) {
        let state = self.state.lock();
        if state.unstored.is_none() {
            self.shared.store.push(Write::Session(Box::new(state.info.clone())));
        }
        drop(state);
        self.emit_status();
    }

    pub(crate) fn emit_status(&self) {
        let state = self.state.lock();
        self.emit(Event::Status(Box::new(state.status())));
    }

    /// Counts for this session and all above it.
    pub(crate) fn spend(&self, usage: Usage) {
        for session in self.lineage() {
            let mut state = session.state.lock();
            state.info.usage += usage;
            state.turn_usage += usage;
        }
    }

    /// This session, its parent, and so on.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |session| {
            session.parent.as_ref().map(|parent| &*parent.session)
        })
    }

    /// The session that the user started.
    pub fn root(self: &Arc<Self>) -> &Arc<Self> {
        self.parent.as_ref().map_or(self, |parent| parent.session.root())
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn clock(&self) -> &Arc<Clock> {
        &self.clock
    }

    pub fn status(&self) -> Status {
        self.state.lock().status()
    }

    pub fn mode(&self) -> Mode {
        self.state.lock().info.settings.mode
    }

    /// As they apply to the latest turn.
    pub(crate) fn settings(&self) -> Settings {
        let state = self.state.lock();
        let settings = state.info.settings.clone();
        Settings { output_schema: state.turn_schema.clone().or(settings.output_schema), ..settings }
    }

    /// The entry that holds the running turn's latest user message; 0 between turns.
    pub fn turn_seq(&self) -> u64 {
        self.state.lock().turn_seq
    }

    /// The hash that a file had when the model last read or wrote it.
    pub fn seen(&self, path: &str) -> Option<String> {
        self.state.lock().seen.get(path).cloned().flatten()
    }

    /// The barrier before a change: once it passes, the log holds the call that makes it.
    pub fn before_change(&self) -> Result<()> {
        self.shared.store.flush()
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        self.append(Item::Notice { level, text: text.into() });
    }

    pub fn warn_once(&self, text: String) {
        if self.state.lock().warned.insert(text.clone()) {
            self.notice(Level::Warning, text);
        }
    }

    pub fn note(&self, plugin: &str, kind: &str, data: Value) {
        self.state.lock().notes.insert((plugin.into(), kind.into()), data.clone());
        self.append(Item::Note { plugin: plugin.into(), kind: kind.into(), data });
    }

    /// The data of a plugin's latest note of that kind, or null.
    pub fn last_note(&self, plugin: &str, kind: &str) -> Result<Value> {
        let key = (plugin.to_owned(), kind.to_owned());
        let state = self.state.lock();
        if state.notes.contains_key(&key) || state.unstored.is_some() {
            return Ok(state.notes.get(&key).cloned().unwrap_or_default());
        }
        drop(state);
        let mut found = Value::Null;
        self.shared.store.walk_back(&self.id, &["note"], |entry| match entry.item {
            Item::Note { plugin: p, kind: k, data } if p == plugin && k == kind => {
                found = data;
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        })?;
        Ok(self.state.lock().notes.entry(key).or_insert(found).clone())
    }

    /// The conversation as it stands after the entry `after`. No kinds: all.
    pub fn transcript(&self, after: u64, kinds: &[&str]) -> Result<Vec<Entry>> {
        self.shared.store.transcript(&self.id, after, kinds)
    }

    /// The epoch, any compaction, and then each message that the model sees.
    pub fn window(&self) -> Vec<Arc<Entry>> {
        let state = self.state.lock();
        state.window.epoch.iter().chain(&state.window.entries).cloned().collect()
    }

    /// Goes on from the entry `to`, and gives the entry to pass here in order to undo that.
    pub fn rewind(&self, to: u64) -> Result<u64> {
        if to > self.state.lock().seq {
            return Err(Error::invalid(format!("the session has no entry {to}")));
        }
        let entry = self.append(Item::Rewind { to });
        let window = Window::load(&self.shared.store, &self.id)?;
        self.state.lock().set_window(window);
        self.talk.lock().take();
        self.publish_status();
        Ok(entry.seq - 1)
    }
}

fn title_from(prompt: &str) -> String {
    let line = prompt.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("Untitled");
    match line.char_indices().nth(TITLE_CHARS) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line.to_owned(),
    }
}
