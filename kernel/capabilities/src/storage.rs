//! A plugin's own keys and values, in a SQLite file that no other plugin can open.

use std::{path::Path, time::Duration};

use papr_protocol::{Error, Result};
use rusqlite::{Connection, OptionalExtension};

const MAX_VALUE_BYTES: usize = 16 << 20;
/// 256 MB, in pages of 4 KB.
const MAX_PAGES: i64 = 65_536;

pub struct Storage(Connection);

fn failure(error: rusqlite::Error) -> Error {
    Error::failed(error).about("the plugin's storage")
}

impl Storage {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let db = Connection::open(path)?;
            db.busy_timeout(Duration::from_secs(10))?;
            db.pragma_update(None, "max_page_count", MAX_PAGES)?;
            db.execute_batch(
                "CREATE TABLE IF NOT EXISTS kept (shelf TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (shelf, key))",
            )?;
            Ok(Self(db))
        };
        open().map_err(failure)
    }

    pub fn get(&self, shelf: &str, key: &str) -> Result<Option<String>> {
        let sql = "SELECT value FROM kept WHERE shelf = ? AND key = ?";
        self.0.query_row(sql, [shelf, key], |row| row.get(0)).optional().map_err(failure)
    }

    /// None deletes the key.
    pub fn set(&self, shelf: &str, key: &str, value: Option<&str>) -> Result<()> {
        let done = match value {
            Some(value) if key.len() + value.len() > MAX_VALUE_BYTES => {
                return Err(Error::too_large("a stored value may have 16 MB at most"));
            }
            Some(value) => {
                self.0.execute("REPLACE INTO kept VALUES (?, ?, ?)", [shelf, key, value])
            }
            None => self.0.execute("DELETE FROM kept WHERE shelf = ? AND key = ?", [shelf, key]),
        };
        done.map(drop).map_err(failure)
    }
}
