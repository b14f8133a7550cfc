//! A workspace's sessions: creating, opening, finding, forking and deleting them.

use std::{
    collections::HashMap,
    fs::{File, TryLockError},
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use papr_protocol::{
    Entry, Error, Item, Mode, Result, Right, SessionInfo, Settings, request::UpdateSession, text_of,
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    Plugins, Session,
    arguments::{self, Validators},
    store::{Store, Write, create_private_folder},
};

/// What the flags and the configuration settle for every session.
pub struct Policy {
    /// Somebody is there to answer approvals and questions.
    pub attended: bool,
    /// What stays inside the sandbox and the workspace needs no approval.
    pub approve_contained: bool,
    pub rights: Vec<Right>,
    pub max_rounds: u32,
    /// US dollars in one turn.
    pub max_cost: Option<f64>,
    pub retries: u32,
    /// The wait before the first retry; it doubles each time.
    pub retry_delay: Duration,
}

pub(crate) struct Shared {
    pub store: Arc<Store>,
    pub plugins: Arc<dyn Plugins>,
    pub policy: Policy,
    pub workspace: String,
    pub start: String,
    pub validators: Validators,
    /// Ends background hooks.
    pub stopping: CancellationToken,
}

impl Shared {
    pub fn new_info(&self, settings: Settings) -> SessionInfo {
        let (id, workspace, now) = (crate::random_id(12), self.workspace.clone(), crate::now());
        SessionInfo {
            id,
            workspace,
            created: now,
            updated: now,
            settings,
            ..SessionInfo::default()
        }
    }
}

pub struct Sessions {
    shared: Arc<Shared>,
    locks: PathBuf,
    open: Mutex<HashMap<String, (Arc<Session>, WriterLock)>>,
}

/// Held by a session's one writer. The system lets go of it when that process dies.
struct WriterLock(PathBuf, #[expect(dead_code, reason = "held for its lock")] File);

impl Drop for WriterLock {
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.0));
    }
}

impl Sessions {
    pub fn new(
        data: &Path,
        workspace: &Path,
        start: &Path,
        plugins: Arc<dyn Plugins>,
        policy: Policy,
    ) -> Self {
        let workspace = workspace.to_string_lossy().into_owned();
        let start = start.to_string_lossy().into_owned();
        let store = Store::new(data.join("sessions.sqlite"), workspace.clone());
        let (validators, stopping) = Default::default();
        let shared =
            Arc::new(Shared { store, plugins, policy, workspace, start, validators, stopping });
        Self { shared, locks: data.join("locks"), open: Mutex::default() }
    }

    pub async fn create(&self, settings: Settings) -> Result<Arc<Session>> {
        settings.output_schema.as_ref().map(arguments::compile).transpose()?;
        let session = self.detached(settings);
        let lock = self.lock(&session.id)?;
        Ok(self.register(session, lock).await)
    }

    /// A session for calls outside of any conversation. It is never stored.
    pub fn detached(&self, settings: Settings) -> Arc<Session> {
        Session::new(&self.shared, self.shared.new_info(settings), None)
    }

    /// With no id, the latest.
    pub async fn open(&self, id: Option<&str>) -> Result<Arc<Session>> {
        let info = match id {
            Some(id) => self.find(id)?,
            None => self.shared.store.sessions(false, Some(1))?.pop().ok_or_else(|| {
                Error::not_found(format!(
                    "there is no session to continue in {}",
                    self.shared.workspace
                ))
            })?,
        };
        if let Ok(session) = self.get(&info.id) {
            return Ok(session);
        }
        let lock = self.lock(&info.id)?;
        let session = Session::new(&self.shared, info, None);
        session.load()?;
        Ok(self.register(session, lock).await)
    }

    async fn register(&self, session: Arc<Session>, lock: WriterLock) -> Arc<Session> {
        self.open.lock().insert(session.id.to_string(), (session.clone(), lock));
        // Only to fill in the status: a missing model is the first turn's to report.
        drop(session.resolve_model(None).await);
        session
    }

    fn lock(&self, id: &str) -> Result<WriterLock> {
        create_private_folder(&self.locks)?;
        let path = self.locks.join(id);
        loop {
            let file = File::create(&path).map_err(|error| Error::io(&path, error))?;
            match file.try_lock() {
                // Its last holder removed it between our two steps.
                Ok(()) if is_unlinked(&file) => {}
                Ok(()) => return Ok(WriterLock(path, file)),
                Err(TryLockError::Error(error)) => return Err(Error::io(&path, error)),
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::conflict(format!(
                        "session {id} is open in another Papr. Close it there, or go on in a copy: papr sessions fork {id}"
                    )));
                }
            }
        }
    }

    /// An open session.
    pub fn get(&self, id: &str) -> Result<Arc<Session>> {
        let found = self.open.lock().get(id).map(|(session, _)| session.clone());
        found.ok_or_else(|| Error::not_found(format!("session {id} is not open")))
    }

    /// A session of this workspace, by its id or a unique start of it.
    pub fn find(&self, id: &str) -> Result<SessionInfo> {
        if let Ok(session) = self.get(id) {
            return Ok(session.status().session);
        }
        match self.shared.store.sessions_starting_with(id)?.as_slice() {
            [info] if info.workspace == self.shared.workspace => Ok(info.clone()),
            [info] => Err(Error::not_found(format!(
                "session {id} belongs to {}. Use it from there",
                info.workspace
            ))),
            [] => Err(Error::not_found(format!(
                "there is no session {id}. `papr sessions list` shows them"
            ))),
            _ => Err(Error::invalid(format!(
                "several sessions start with `{id}`. Give more of the id"
            ))),
        }
    }

    /// With `search`, those whose title and messages hold every word of it, in any case.
    pub fn list(&self, archived: bool, search: Option<&str>) -> Result<Vec<SessionInfo>> {
        let mut found = Vec::new();
        for info in self.shared.store.sessions(archived, None)? {
            let mut words: Vec<_> =
                search.unwrap_or_default().split_whitespace().map(str::to_lowercase).collect();
            let mut cross_off = |text: &str| {
                let text = text.to_lowercase();
                words.retain(|word| !text.contains(word));
                if words.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            if cross_off(&info.title).is_continue() {
                self.shared.store.walk_back(
                    &info.id,
                    &["user", "assistant", "tool_result"],
                    |entry| match &entry.item {
                        Item::User(message) => cross_off(&text_of(&message.content)),
                        Item::Assistant(reply) => {
                            reply.calls().try_for_each(|call| cross_off(&call.arguments))?;
                            cross_off(&reply.text())
                        }
                        Item::ToolResult(result) => cross_off(&result.output.text()),
                        _ => ControlFlow::Continue(()),
                    },
                )?;
            }
            if words.is_empty() {
                found.push(info);
            }
        }
        Ok(found)
    }

    pub fn transcript(&self, id: &str) -> Result<Vec<Entry>> {
        self.shared.store.transcript(&self.find(id)?.id, 0, &[])
    }

    pub async fn update(&self, update: UpdateSession) -> Result<SessionInfo> {
        let UpdateSession { session: id, title, pinned, archived, mode, model, effort } = update;
        let id = self.find(&id)?.id;
        self.shared.store.label(&id, title.as_deref(), pinned, archived)?;
        let changes_settings = mode.is_some() || model.is_some() || effort.is_some();
        let session = match self.get(&id) {
            Err(_) if !changes_settings => return self.find(&id),
            session => session?,
        };
        if model.is_some() {
            self.shared.plugins.model(model.as_deref()).await?;
        }
        let before = session.mode();
        {
            let mut state = session.state.lock();
            if mode.is_some_and(|mode| (mode == Mode::App) != (before == Mode::App))
                && state.unstored.is_none()
            {
                return Err(Error::invalid(
                    "a session cannot switch to or from app mode. Start a new one",
                ));
            }
            let info = &mut state.info;
            info.title = title.unwrap_or_else(|| info.title.clone());
            (info.pinned, info.archived) =
                (pinned.unwrap_or(info.pinned), archived.unwrap_or(info.archived));
            let settings = &mut info.settings;
            settings.mode = mode.unwrap_or(before);
            settings.model = model.or(settings.model.take());
            settings.effort = effort.or(settings.effort);
        }
        if before.may_write() && !session.mode().may_write() {
            self.shared.plugins.narrowed(&session).await;
        }
        drop(session.resolve_model(None).await);
        session.publish_status();
        Ok(session.status().session)
    }

    /// Copies the conversation before user message `before` (from 1), or all of it.
    pub fn fork(&self, id: &str, before: Option<usize>) -> Result<SessionInfo> {
        let source = self.find(id)?;
        let mut entries = self.shared.store.transcript(&source.id, 0, &[])?;
        if let Some(before) = before {
            let users: Vec<_> = (0..entries.len())
                .filter(|at| matches!(entries[*at].item, Item::User(_)))
                .collect();
            let end = before.checked_sub(1).and_then(|index| users.get(index));
            entries.truncate(*end.ok_or_else(|| {
                Error::invalid(format!("the session has user messages 1 to {}", users.len()))
            })?);
        }
        let info = SessionInfo {
            title: format!("{} (fork)", source.title),
            ..self.shared.new_info(source.settings)
        };
        let (store, id) = (&self.shared.store, Arc::<str>::from(info.id.as_str()));
        store.push(Write::Session(Box::new(info.clone())));
        let old_numbers: Vec<_> = entries.iter().map(|entry| entry.seq).collect();
        for (mut entry, seq) in entries.into_iter().zip(1..) {
            if let Item::Compaction(compaction) = &mut entry.item {
                compaction.keep_from =
                    old_numbers.partition_point(|old| *old < compaction.keep_from) as u64 + 1;
            }
            store.push(Write::Entry(id.clone(), Arc::new(Entry { seq, ..entry })));
        }
        store.flush().map(|()| info)
    }

    pub async fn delete(&self, id: &str) -> Result<()> {
        let id = self.find(id)?.id;
        if self.get(&id).is_ok() {
            self.close(&id).await?;
        }
        let _lock = self.lock(&id)?;
        self.shared.store.delete(&id)
    }

    pub async fn close(&self, id: &str) -> Result<()> {
        self.get(id)?.close().await;
        // The lock is kept until all is written, so that the next writer starts from the true end.
        self.shared.store.flush()?;
        self.open.lock().remove(id);
        Ok(())
    }

    /// Ends background hooks now, rather than waiting for them when their sessions close.
    pub fn hurry(&self) {
        self.shared.stopping.cancel();
    }

    pub async fn shut_down(&self) -> Result<()> {
        let sessions = self.all();
        futures::future::join_all(sessions.iter().map(Session::close)).await;
        self.shared.store.close()?;
        self.open.lock().clear();
        Ok(())
    }

    /// Whether any open session has a turn running.
    pub fn is_busy(&self) -> bool {
        self.all().iter().any(|session| session.status().busy)
    }

    fn all(&self) -> Vec<Arc<Session>> {
        self.open.lock().values().map(|(session, _)| session.clone()).collect()
    }

    /// The rights that are remembered for this workspace.
    pub fn rights(&self) -> Result<Vec<Right>> {
        self.shared.store.rights()
    }

    pub fn grant(&self, right: &Right) -> Result<()> {
        if *right == Right::Unconfined {
            return Err(Error::invalid(
                "running outside the sandbox cannot be remembered. Use --no-sandbox for one run",
            ));
        }
        self.shared.store.set_right(right, true).map(drop)
    }

    pub async fn revoke(&self, right: &Right) -> Result<()> {
        let mut known = self.shared.store.set_right(right, false)?;
        for session in self.all() {
            known |= session.state.lock().rights.extract_if(.., |held| held == right).count() > 0;
            self.shared.plugins.narrowed(&session).await;
        }
        known
            .then_some(())
            .ok_or_else(|| Error::not_found(format!("`{right}` is not a remembered right")))
    }
}

#[cfg(unix)]
fn is_unlinked(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::nlink(&metadata) == 0)
}

#[cfg(not(unix))]
fn is_unlinked(_: &File) -> bool {
    false
}
