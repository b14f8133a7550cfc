//! Reading the database, and the few changes that do not go through a session's writer.

use std::ops::ControlFlow;

use papr_protocol::{Entry, Item, Result, Right, SessionInfo};
use rusqlite::{OptionalExtension, Row, params, types::Type};
use serde::de::DeserializeOwned;

use super::Store;

const SESSIONS: &str = "SELECT id, workspace, parent, title, created, updated, pinned, archived, settings, usage FROM sessions";

impl Store {
    /// Newest first, without children.
    pub fn sessions(&self, archived: bool, limit: Option<u32>) -> Result<Vec<SessionInfo>> {
        let sql = format!(
            "{SESSIONS} WHERE workspace = ? AND parent IS NULL AND archived = ? ORDER BY updated DESC LIMIT ?"
        );
        let limit = limit.map_or(-1, i64::from);
        self.query(|db| {
            db.prepare(&sql)?.query_map(params![self.workspace, archived, limit], info)?.collect()
        })
    }

    /// At most two, which is enough to tell a unique start of an id from an ambiguous one.
    pub fn sessions_starting_with(&self, start: &str) -> Result<Vec<SessionInfo>> {
        let sql = format!("{SESSIONS} WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2");
        self.query(|db| db.prepare(&sql)?.query_map([start], info)?.collect())
    }

    pub fn label(
        &self,
        session: &str,
        title: Option<&str>,
        pinned: Option<bool>,
        archived: Option<bool>,
    ) -> Result<()> {
        let sql = "UPDATE sessions SET title = coalesce(?, title), pinned = coalesce(?, pinned),
                   archived = coalesce(?, archived) WHERE id = ?";
        self.query(|db| db.execute(sql, params![title, pinned, archived, session]).map(drop))
    }

    /// With all of its children.
    pub fn delete(&self, session: &str) -> Result<()> {
        self.query(|db| {
            db.pragma_update(None, "secure_delete", "ON")?;
            let transaction = db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            for (table, column) in [("entries", "session"), ("drafts", "session"), ("outputs", "session"), ("sessions", "id")] {
                let sql = format!(
                    "WITH RECURSIVE family(id) AS (VALUES (?) UNION SELECT s.id FROM sessions s JOIN family ON s.parent = family.id)
                     DELETE FROM {table} WHERE {column} IN family"
                );
                transaction.execute(&sql, [session])?;
            }
            transaction.commit()
        })
    }

    pub fn last_seq(&self, session: &str) -> Result<u64> {
        let sql = "SELECT coalesce(max(seq), 0) FROM entries WHERE session = ?";
        self.query(|db| db.query_row(sql, [session], |row| number(row, 0)))
    }

    /// The log as it was written, rewound entries included.
    pub fn entries(&self, session: &str, after: u64, up_to: u64) -> Result<Vec<Entry>> {
        let sql = "SELECT seq, time, item FROM entries WHERE session = ? AND seq > ? AND seq <= ? ORDER BY seq";
        self.query(|db| {
            db.prepare(sql)?
                .query_map(params![session, after as i64, up_to as i64], entry)?
                .collect()
        })
    }

    /// Visits the conversation as it stands, from its end back, skipping what was rewound. No kinds: all.
    pub fn walk_back(
        &self,
        session: &str,
        kinds: &[&str],
        mut visit: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<()> {
        let sql = "SELECT seq, time, item FROM entries WHERE session = ?1
                   AND (?2 = '' OR kind = 'rewind' OR instr(?2, kind)) ORDER BY seq DESC";
        self.query(|db| {
            let mut statement = db.prepare_cached(sql)?;
            let mut rows = statement.query(params![session, kinds.join(" ")])?;
            let mut newest_kept = u64::MAX;
            while let Some(row) = rows.next()? {
                if number(row, 0)? > newest_kept {
                    continue;
                }
                match entry(row)? {
                    Entry { item: Item::Rewind { to }, .. } => newest_kept = to,
                    entry => {
                        if visit(entry).is_break() {
                            break;
                        }
                    }
                }
            }
            Ok(())
        })
    }

    /// The conversation as it stands, after the entry `after`.
    pub fn transcript(&self, session: &str, after: u64, kinds: &[&str]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.walk_back(session, kinds, |entry| {
            if entry.seq <= after {
                return ControlFlow::Break(());
            }
            entries.push(entry);
            ControlFlow::Continue(())
        })?;
        entries.reverse();
        Ok(entries)
    }

    /// Each piece, and whether it is reasoning.
    pub fn draft(&self, session: &str) -> Result<Vec<(bool, String)>> {
        let sql = "SELECT reasoning, text FROM drafts WHERE session = ? ORDER BY rowid";
        self.query(|db| db.prepare(sql)?.query_map([session], |row| row.try_into())?.collect())
    }

    pub fn output(&self, id: &str) -> Result<Option<String>> {
        let sql = "SELECT text FROM outputs WHERE id = ? AND workspace = ?";
        self.query(|db| db.query_row(sql, [id, &self.workspace], |row| row.get(0)).optional())
    }

    /// Read anew each time, so that a right revoked by another program is gone here too.
    pub fn rights(&self) -> Result<Vec<Right>> {
        let mut connection = self.connection.lock();
        if connection.is_none() && !self.path.exists() {
            return Ok(Vec::new());
        }
        let texts: Vec<String> = self.on(&mut connection, |db| {
            let mut statement =
                db.prepare_cached(r#"SELECT "right" FROM rights WHERE workspace = ?"#)?;
            statement.query_map([&self.workspace], |row| row.get(0))?.collect()
        })?;
        texts.iter().map(|text| text.parse()).collect()
    }

    /// Whether that changed anything.
    pub fn set_right(&self, right: &Right, held: bool) -> Result<bool> {
        let sql = match held {
            true => "INSERT OR IGNORE INTO rights VALUES (?, ?)",
            false => r#"DELETE FROM rights WHERE workspace = ? AND "right" = ?"#,
        };
        self.query(|db| Ok(db.execute(sql, params![self.workspace, right.to_string()])? > 0))
    }
}

fn number(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(|number: i64| number as u64)
}

fn parse<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
    })
}

fn entry(row: &Row) -> rusqlite::Result<Entry> {
    Ok(Entry { seq: number(row, 0)?, time: number(row, 1)?, item: parse(row, 2)? })
}

fn info(row: &Row) -> rusqlite::Result<SessionInfo> {
    Ok(SessionInfo {
        id: row.get(0)?,
        workspace: row.get(1)?,
        parent: row.get(2)?,
        title: row.get(3)?,
        created: number(row, 4)?,
        updated: number(row, 5)?,
        pinned: row.get(6)?,
        archived: row.get(7)?,
        settings: parse(row, 8)?,
        usage: parse(row, 9)?,
    })
}
