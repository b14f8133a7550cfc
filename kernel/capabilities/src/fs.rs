//! Files, within a plugin's grant: the native side of `wit/fs.wit`, whose records these mirror.
//!
//! A path is resolved once, judged in that form, and then opened without following any link, so what was judged is
//! what is touched.

pub(crate) mod guarded;
pub(crate) mod path;
mod policy;
mod read;
mod replace;
mod search;
#[cfg(test)]
mod tests;
mod walk;
mod write;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

pub(crate) use guarded::{guarded_among, is_closed};
use papr_protocol::{Error, Result};
pub use policy::{Grant, Root};
pub use read::{read, stat};
pub(crate) use replace::replace_content;
pub use search::search;
pub use walk::walk;
pub use write::write;

/// The largest file that is hashed or replaced, and the most that one read gives.
const MAX_BYTES: u64 = 64 << 20;

/// Work on this many bytes takes less time than handing it to another thread would.
const INLINE_BYTES: u64 = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Link,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub path: String,
    pub kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Metadata {
    pub path: String,
    pub kind: Kind,
    pub size: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Contents {
    pub path: String,
    pub bytes: Vec<u8>,
    pub size: u64,
    pub hash: Option<String>,
    pub seen: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Expected {
    Anything,
    Absent,
    Hash(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub bytes: Option<Vec<u8>>,
    pub expected: Expected,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tree {
    pub root: String,
    pub glob: Option<String>,
    pub case_sensitive: bool,
    pub max_depth: Option<u32>,
    pub ignored: bool,
    pub limit: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listing {
    pub entries: Vec<Entry>,
    pub more: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    pub tree: Tree,
    pub pattern: String,
    pub literal: bool,
    pub case_sensitive: bool,
    pub context_lines: u32,
    pub per_file: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    pub number: u64,
    pub text: String,
    pub matched: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hits {
    pub path: String,
    pub lines: Vec<Line>,
    pub more: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Findings {
    pub files: Vec<Hits>,
    pub cut: bool,
}

impl From<std::fs::FileType> for Kind {
    fn from(kind: std::fs::FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::File,
            _ if kind.is_dir() => Self::Folder,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::Other,
        }
    }
}

/// The name of a file's content in [`Expected::Hash`] and in the log.
pub fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].into()
}

/// Runs `job` on another thread. Its flag is raised once nobody waits for it.
async fn off_thread<T: Send + 'static>(
    job: impl FnOnce(&AtomicBool) -> Result<T> + Send + 'static,
) -> Result<T> {
    struct Raise(Arc<AtomicBool>);

    impl Drop for Raise {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let abandoned = Arc::new(AtomicBool::new(false));
    let _on_drop = Raise(abandoned.clone());
    tokio::task::spawn_blocking(move || job(&abandoned)).await.map_err(Error::failed)?
}

/// Runs a job on `bytes` bytes wherever that is quicker.
async fn by_size<T: Send + 'static>(
    bytes: u64,
    job: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= INLINE_BYTES { job() } else { off_thread(|_| job()).await }
}
