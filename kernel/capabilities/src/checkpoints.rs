//! Checkpoints: what the agent changed in a workspace, kept outside it, and the way back.
//!
//! A file tool's change is recorded with its bytes. A command's is the difference between the snapshots on either side
//! of it. Whatever else differs at a rewind is somebody else's work, and stays. Every call here blocks.

mod head;
mod history;
mod journal;
mod objects;
mod plan;
mod restore;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod tree;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use papr_protocol::{Error, ErrorKind, Result, RewindOptions, RewindScope, Rewound};
use parking_lot::Mutex;

pub use self::journal::SetAside;
use self::{
    history::{Attributed, Claim, Doubt, History, Step},
    journal::{Line, Record, Rewind, Snapshot},
    snapshot::Index,
    store::Store,
    tree::{Change, Version, nanoseconds},
};
use crate::{FileChange, Places};

/// How long a workspace that was past a limit is taken to stay so.
const OFF_FOR: Duration = Duration::from_secs(300);
/// The index is stored once it would spare the next process this much reading.
const WORTH_STORING: u64 = 4 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The size at which the store prunes itself.
    pub quota: u64,
    /// The most files and folders, and the most bytes, of which a snapshot is taken.
    pub entries: u64,
    pub tree_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { quota: 4 << 30, entries: 200_000, tree_bytes: 1 << 30 }
    }
}

/// Whose change it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Turn {
    /// The session that the user started.
    pub session: String,
    /// The log entry of the user's message.
    pub seq: u64,
}

/// One workspace's checkpoints. It touches nothing until it is used.
pub struct Checkpoints {
    places: Arc<Places>,
    limits: Limits,
    folder: PathBuf,
    run: u64,
    swept: Once,
    over_quota: AtomicBool,
    /// Held from a snapshot's start until its line is written, so that the journal has them in order.
    seen: Mutex<Seen>,
    running: Mutex<BTreeMap<u64, (Turn, bool)>>,
}

#[derive(Default)]
struct Seen {
    index: Option<Index>,
    off: Option<(Instant, String)>,
}

/// A command that has its first snapshot.
pub struct Begun {
    pub command: u64,
    /// Why there is no snapshot after all.
    pub off: Option<String>,
}

/// Where a rewind goes.
pub struct Target<'a> {
    pub turn: &'a Turn,
    pub set_aside: Option<SetAside>,
    /// The turns in which, by the log, tools wrote files. One that the journal lacks is a gap.
    pub writing_turns: &'a [u64],
}

impl Checkpoints {
    pub fn new(places: Arc<Places>, limits: Limits) -> Self {
        let name = blake3::hash(places.workspace.as_os_str().as_bytes()).to_hex();
        Self {
            folder: places.data.join("checkpoints").join(&name[..16]),
            places,
            limits,
            run: fastrand::u64(..),
            swept: Once::new(),
            over_quota: AtomicBool::new(false),
            seen: Mutex::default(),
            running: Mutex::default(),
        }
    }

    /// Records what a file tool is about to write.
    pub fn before_edit(&self, turn: &Turn, files: &[FileChange]) -> Result<()> {
        let store = self.open()?;
        let mut changes = Vec::with_capacity(files.len());
        let mut add = |path: &Path, before, after| {
            let path = path.strip_prefix(&self.places.workspace).unwrap_or(path);
            changes.push(Change::new(path, before, after));
        };
        for file in files {
            let mode = fs::symlink_metadata(file.path).map_or(0o644, |found| found.mode() & 0o7777);
            let version = |bytes: Option<&[u8]>| match bytes.map(|bytes| store.objects.put(bytes)) {
                Some(id) => {
                    Ok(Version::File { id: id.map_err(|error| self.trouble(error))?, mode })
                }
                None => Ok::<_, Error>(Version::Absent),
            };
            if file.before.is_none() {
                for folder in file.path.ancestors().skip(1).take_while(|above| !above.exists()) {
                    add(folder, Version::Absent, Version::Folder { mode: 0o755 });
                }
            }
            add(file.path, version(file.before)?, version(file.after)?);
        }
        self.append(&store, turn, now(), Record::Edit(changes))
    }

    /// Takes the snapshot before a command. A workspace past the limits gets none, which is no error.
    pub fn begin(&self, turn: &Turn, background: bool) -> Result<Begun> {
        let (store, mut seen) = (self.open()?, self.seen.lock());
        let (command, time) = (fastrand::u64(1..), now());
        let tree = self.snapshot(&store, &mut seen, false).map_err(|error| self.trouble(error))?;
        let off = tree.clone().err();
        self.append(&store, turn, time, Record::Begin { command, background, tree })?;
        self.running.lock().insert(command, (turn.clone(), background));
        Ok(Begun { command, off })
    }

    /// Takes the snapshot after a command, unless it has been taken. `seq` is the session's turn by now, or 0.
    pub fn end(&self, command: u64, seq: u64) -> Result<()> {
        let (store, mut seen) = (self.open()?, self.seen.lock());
        let Some((turn, _)) = self.running.lock().get(&command).cloned() else { return Ok(()) };
        let tree =
            self.snapshot(&store, &mut seen, true).unwrap_or_else(|error| Err(error.message));
        let ended = self.append(
            &store,
            &Turn { seq: seq.max(turn.seq), ..turn },
            now(),
            Record::End { command, tree },
        );
        self.running.lock().remove(&command);
        ended
    }

    /// The session's commands whose end has not been recorded.
    pub fn unended(&self, session: &str, background_too: bool) -> Vec<u64> {
        let running = self.running.lock();
        let own = |(turn, background): &(Turn, bool)| {
            turn.session == session && (background_too || !background)
        };
        running.iter().filter(|(_, command)| own(command)).map(|(id, _)| *id).collect()
    }

    pub fn over_quota(&self) -> bool {
        self.over_quota.load(Ordering::Relaxed)
    }

    pub fn prune(&self) -> Result<()> {
        self.over_quota.store(false, Ordering::Relaxed);
        Store::prune(&self.folder, self.limits.quota)
            .map_err(|error| error.about(self.folder.display()))
    }

    /// Lets go of a deleted session's checkpoints. Their content goes with the next pruning.
    pub fn forget(&self, session: &str) {
        _ = fs::remove_file(self.journal(session));
    }

    /// The files that the agent changed in each turn, and that no rewind has taken back.
    pub fn changed(&self, session: &str) -> Result<BTreeMap<u64, BTreeSet<String>>> {
        let lines = journal::read(&self.journal(session))?;
        let mut turns = BTreeMap::<_, BTreeSet<_>>::new();
        if lines.is_empty() {
            return Ok(turns);
        }
        let (store, history) = (self.open()?, History::of(&lines));
        let found = self.attribute(&store, session, &history, &history.since(0))?;
        for Claim { change, turn, doubt } in found.paths.values().flatten() {
            let is_file = |version: Version| !version.is_folder() && version != Version::Absent;
            if *doubt != Some(Doubt::Background)
                && (is_file(change.before) || is_file(change.after))
            {
                turns.entry(*turn).or_default().insert(change.path.to_string_lossy().into_owned());
            }
        }
        Ok(turns)
    }

    /// Takes back what the agent changed from that turn on. The conversation is the caller's to rewind.
    pub fn rewind(&self, target: &Target, options: &RewindOptions) -> Result<Rewound> {
        let (store, turn) = (self.open()?, target.turn);
        let lines = journal::read(&self.journal(&turn.session))?;
        let history = History::of(&lines);
        let files = options.scope != RewindScope::Conversation;
        let steps = if files { history.since(turn.seq) } else { Vec::new() };
        let mut found = self.attribute(&store, &turn.session, &history, &steps)?;
        let recorded: BTreeSet<_> = lines.iter().map(|line| line.turn).collect();
        if files && target.writing_turns.iter().any(|seq| !recorded.contains(seq)) {
            found.gaps.push(
                "what changed in a turn that has no checkpoint, such as one from before a fork"
                    .into(),
            );
        }
        let rewind = Rewind {
            changes: Vec::new(),
            reverts: steps.iter().map(|step| step.id).collect(),
            undoes: None,
            set_aside: target.set_aside,
        };
        let since = steps.first().map(|step| &lines[step.id]);
        self.revert(&store, turn, since, found, rewind, options)
    }

    /// Takes back the latest rewind. Also gives what the caller must bring back into the conversation.
    pub fn undo(
        &self,
        turn: &Turn,
        options: &RewindOptions,
    ) -> Result<(Rewound, Option<SetAside>)> {
        let lines = journal::read(&self.journal(&turn.session))?;
        let Some((id, undone)) = History::of(&lines).rewinds.pop() else {
            return Err(Error::not_found("This session has no rewind to undo"));
        };
        let claim = |change: &Change| {
            (
                change.path.clone().into(),
                vec![Claim { change: change.clone(), turn: turn.seq, doubt: None }],
            )
        };
        let found =
            Attributed { paths: undone.changes.iter().map(claim).collect(), gaps: Vec::new() };
        let undo =
            Rewind { changes: Vec::new(), reverts: Vec::new(), undoes: Some(id), set_aside: None };
        Ok((
            self.revert(&self.open()?, turn, lines.get(id), found, undo, options)?,
            undone.set_aside,
        ))
    }

    /// `since` is the first line of what is taken back.
    fn revert(
        &self,
        store: &Store,
        turn: &Turn,
        since: Option<&Line>,
        found: Attributed,
        rewind: Rewind,
        options: &RewindOptions,
    ) -> Result<Rewound> {
        let (workspace, objects) = (&self.places.workspace, &store.objects);
        let overwrite: Vec<_> =
            options.overwrite.iter().map(|path| lexical(&workspace.join(path))).collect();
        let switched = since.and_then(|line| head::switched(workspace, line.head.as_ref()?));
        let plan = plan::plan(workspace, objects, &found.paths, &overwrite, switched.as_deref())?;
        let obstacles =
            !found.gaps.is_empty() || plan.files.iter().any(|file| file.action.blocks());
        let blocked = obstacles && !options.partial;
        let applied = !blocked && !options.dry_run;
        if applied {
            restore::save_current(workspace, objects, &plan.moves)?;
            let rewind = Rewind { changes: plan.moves.clone(), ..rewind };
            self.append(store, turn, now(), Record::Rewind(rewind))?;
            restore::apply(workspace, objects, &plan.moves).map_err(|error| Error {
                message: format!("{error}. The rewind stopped part way. Run it again, or undo it"),
                ..error
            })?;
            self.append(store, turn, now(), Record::Rewound)?;
        }
        Ok(Rewound { applied, blocked, files: plan.files, gaps: found.gaps, ..Rewound::default() })
    }

    fn attribute(
        &self,
        store: &Store,
        session: &str,
        history: &History,
        steps: &[&Step],
    ) -> Result<Attributed> {
        let since = steps.iter().map(|step| *step.times.start()).min().unwrap_or(i64::MAX);
        let own = self.journal(session);
        // A file's time is coarser than the clock.
        let recent = |found: fs::Metadata| nanoseconds(found.mtime() + 3, 0) >= since;
        let mut others = store.journals();
        others.retain(|journal| *journal != own && journal.metadata().is_ok_and(recent));
        let others =
            others.iter().map(|journal| journal::read(journal)).collect::<Result<Vec<_>>>()?;
        let others: Vec<_> = others.iter().map(|lines| History::of(lines)).collect();
        let now = || {
            self.snapshot(store, &mut self.seen.lock(), true)
                .unwrap_or_else(|error| Err(error.message))
        };
        Ok(history.attribute(steps, &others, &store.objects, now))
    }

    fn snapshot(&self, store: &Store, seen: &mut Seen, same_folders: bool) -> Result<Snapshot> {
        if let Some((_, why)) = seen.off.as_ref().filter(|(since, _)| since.elapsed() < OFF_FOR) {
            return Ok(Err(why.clone()));
        }
        let index = seen.index.take().filter(|index| index.generation == store.generation());
        let mut index = index.unwrap_or_else(|| store.load_index());
        let tree = match index.snapshot(&self.places, self.limits, &store.objects, same_folders) {
            Err(Error { kind: ErrorKind::TooLarge, message }) => {
                return Ok(Err(seen.off.insert((Instant::now(), message)).1.clone()));
            }
            tree => tree?,
        };
        if index.unstored_work >= WORTH_STORING {
            index.unstored_work = 0;
            store.save_index(&index)?;
        }
        seen.index = Some(index);
        Ok(Ok(tree))
    }

    fn open(&self) -> Result<Store> {
        self.swept.call_once(|| _ = Store::sweep(&self.folder, &self.places.workspace));
        Store::open(&self.folder).map_err(|error| self.trouble(error))
    }

    fn append(&self, store: &Store, turn: &Turn, time: i64, record: Record) -> Result<()> {
        let head = head::read(&self.places.workspace);
        let line = Line { time, run: self.run, turn: turn.seq, head, record };
        journal::append(&self.journal(&turn.session), &line)
            .map_err(|error| self.trouble(error))?;
        self.over_quota.store(store.account() > self.limits.quota, Ordering::Relaxed);
        Ok(())
    }

    fn journal(&self, session: &str) -> PathBuf {
        self.folder.join("sessions").join(session.replace(['/', '.'], "_"))
    }

    fn trouble(&self, cause: impl std::fmt::Display) -> Error {
        let folder = self.folder.display();
        Error::failed(format!(
            "no checkpoint could be saved in {folder}, so nothing was changed: {cause}"
        ))
    }
}

/// Without `..`, and without looking at the disk, where the path may be gone.
fn lexical(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    path.iter().for_each(|part| if part == ".." { _ = plain.pop() } else { plain.push(part) });
    plain
}

/// Nanoseconds since 1970.
fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64)
}
