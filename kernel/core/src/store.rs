//! The SQLite database of sessions, and the queue through which everything is written to it.
//!
//! Writes wait in memory for a thread that commits them within [`COMMIT_EVERY`], so a round never waits for the
//! disk. [`Store::flush`] commits at once. What cannot be written stays queued, and is tried again.

mod queries;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, Weak},
    thread::Thread,
    time::Duration,
};

use papr_protocol::{Entry, Error, Result, SessionInfo};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, TransactionBehavior, params};
use rusqlite_migration::{M, Migrations};

const COMMIT_EVERY: Duration = Duration::from_millis(100);
const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// The format's versions. One that has been released never changes; a new one is added after it.
const MIGRATIONS: &[M] = &[M::up(include_str!("store/schema-1.sql"))];

pub(crate) enum Write {
    /// Adds the session, or updates what its writer owns.
    Session(Box<SessionInfo>),
    Entry(Arc<str>, Arc<Entry>),
    Draft {
        session: Arc<str>,
        reasoning: bool,
        text: String,
    },
    DropDraft(Arc<str>),
    Output {
        id: String,
        session: Arc<str>,
        text: String,
    },
}

pub(crate) struct Store {
    path: PathBuf,
    workspace: String,
    connection: Mutex<Option<Connection>>,
    queue: Mutex<Vec<Write>>,
    writer: OnceLock<Thread>,
}

impl Store {
    /// Touches no file until it is first used.
    pub fn new(path: PathBuf, workspace: String) -> Arc<Self> {
        Arc::new(Self {
            path,
            workspace,
            connection: Mutex::default(),
            queue: Mutex::default(),
            writer: OnceLock::new(),
        })
    }

    pub fn push(self: &Arc<Self>, write: Write) {
        let mut queue = self.queue.lock();
        match (queue.last_mut(), write) {
            (
                Some(Write::Draft { session, reasoning, text }),
                Write::Draft { session: s, reasoning: r, text: more },
            ) if *session == s && *reasoning == r => {
                text.push_str(&more);
            }
            (_, write) => queue.push(write),
        }
        drop(queue);
        let store = Arc::downgrade(self);
        self.writer
            .get_or_init(|| std::thread::spawn(move || keep_committing(&store)).thread().clone())
            .unpark();
    }

    /// Once this passes, everything pushed so far survives the death of the process.
    pub fn flush(&self) -> Result<()> {
        // The lock comes first: while the writer holds it, an empty queue does not mean a finished commit.
        let mut connection = self.connection.lock();
        let mut writes = std::mem::take(&mut *self.queue.lock());
        if writes.is_empty() {
            return Ok(());
        }
        let result = self.on(&mut connection, |db| self.commit(db, &writes));
        if result.is_err() {
            let mut queue = self.queue.lock();
            writes.append(&mut queue);
            *queue = writes;
        }
        result
    }

    /// Flushes, and folds the write-ahead log into the database, so that the next start need not read it.
    pub fn close(&self) -> Result<()> {
        self.flush()?;
        self.connection.lock().take();
        Ok(())
    }

    /// Runs a query that sees all that was pushed.
    fn query<T>(&self, query: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.flush()?;
        self.on(&mut self.connection.lock(), query)
    }

    fn on<T>(
        &self,
        connection: &mut Option<Connection>,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let db = match connection {
            Some(db) => db,
            None => connection.insert(open(&self.path)?),
        };
        work(db).map_err(|error| explain(&self.path, &error))
    }

    fn commit(&self, db: &mut Connection, writes: &[Write]) -> rusqlite::Result<()> {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let run =
            |sql, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
        for write in writes {
            match write {
                Write::Session(info) => run(
                    "INSERT INTO sessions (id, workspace, parent, title, created, updated, settings, usage)
                     VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                     SET updated = excluded.updated, settings = excluded.settings, usage = excluded.usage",
                    params![
                        info.id,
                        info.workspace,
                        info.parent,
                        info.title,
                        info.created as i64,
                        info.updated as i64,
                        json(&info.settings)?,
                        json(&info.usage)?
                    ],
                ),
                Write::Entry(session, entry) => run(
                    "INSERT INTO entries VALUES (?, ?, ?, ?, ?)",
                    params![session, entry.seq as i64, entry.item.kind(), entry.time as i64, json(&entry.item)?],
                ),
                Write::Draft { session, reasoning, text } => {
                    run("INSERT INTO drafts VALUES (?, ?, ?)", params![session, reasoning, text])
                }
                Write::DropDraft(session) => run("DELETE FROM drafts WHERE session = ?", params![session]),
                Write::Output { id, session, text } => {
                    let now = crate::now();
                    run("DELETE FROM outputs WHERE session = '' AND time < ?", params![(now - DAY_MS) as i64])?;
                    run("INSERT INTO outputs VALUES (?, ?, ?, ?, ?)", params![id, self.workspace, session, now as i64, text])
                }
            }?;
        }
        transaction.commit()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Some(writer) = self.writer.get() {
            writer.unpark();
        }
    }
}

fn keep_committing(store: &Weak<Store>) {
    while let Some(result) = store.upgrade().map(|store| store.flush()) {
        if let Err(error) = result {
            tracing::warn!("{error}");
        }
        std::thread::sleep(COMMIT_EVERY);
        std::thread::park();
    }
}

fn open(path: &Path) -> Result<Connection> {
    if let Some(folder) = path.parent() {
        create_private_folder(folder)?;
    }
    let prepare = || {
        let db = Connection::open(path)?;
        db.busy_timeout(Duration::from_secs(10))?;
        let version: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        db.pragma_update(None, "synchronous", "NORMAL")?;
        Ok((db, version as usize))
    };
    let (mut db, version) = prepare().map_err(|error| explain(path, &error))?;
    if version > MIGRATIONS.len() {
        return Err(Error::failed("it was written by a newer Papr. Upgrade Papr to open it")
            .about(path.display()));
    }
    if version < MIGRATIONS.len() {
        // Two programs may meet a new database at the same moment.
        let lock_path = path.with_extension("lock");
        let lock = std::fs::File::create(&lock_path).and_then(|file| file.lock().map(|()| file));
        let _lock = lock.map_err(|error| Error::io(lock_path, error))?;
        db.pragma_update(None, "journal_mode", "WAL").map_err(|error| explain(path, &error))?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut db).map_err(|error| match error {
            rusqlite_migration::Error::RusqliteError { err, .. } => explain(path, &err),
            other => Error::failed(other).about(path.display()),
        })?;
    }
    Ok(db)
}

/// Transcripts are for their user's eyes only.
pub(crate) fn create_private_folder(folder: &Path) -> Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(|error| Error::io(folder, error))
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let advice = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            ". Free some disk space, then go on with the session"
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            ". Move the file aside to start with no sessions"
        }
        _ => "",
    };
    Error::failed(format!("{}: {error}{advice}", path.display()))
}

fn json(value: &impl serde::Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}
