//! Files under the roots that the manifest's `[fs]` lists.

use papr_protocol::{Error, ErrorKind, Result};

use crate::wit::fs;
pub use crate::wit::fs::{
    Change, Contents, Entry, Expected, Findings, Hits, Kind, Line, Listing, Metadata, Query, Tree,
};

/// The largest file that is read or written whole.
pub const MAX_BYTES: u64 = 20 << 20;

/// Follows links. None if there is no such file.
pub fn stat(path: &str) -> Result<Option<Metadata>> {
    Ok(fs::stat(path)?)
}

/// Up to `limit` bytes, from `offset`.
pub fn read_part(path: &str, offset: u64, limit: u64) -> Result<Contents> {
    Ok(fs::read(path, offset, limit)?)
}

/// A whole file, of at most [`MAX_BYTES`].
pub fn read(path: &str) -> Result<Contents> {
    let contents = read_part(path, 0, MAX_BYTES)?;
    if contents.size > MAX_BYTES {
        return Err(Error::too_large(format!(
            "{path}: it has {} bytes, over the limit of 20 MB",
            contents.size
        )));
    }
    Ok(contents)
}

/// A whole file as text, for reading only: a byte order mark is obeyed and dropped, and lines end in `\n`.
pub fn read_text(path: &str) -> Result<String> {
    Ok(read(path)?.text())
}

/// Turns "no such file" into none.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Writes one file, if it is as expected.
pub fn write(path: &str, bytes: impl Into<Vec<u8>>, expected: Expected) -> Result<()> {
    write_all(&[Change { path: path.into(), bytes: Some(bytes.into()), expected }])
}

/// Makes all of the changes or none.
pub fn write_all(changes: &[Change]) -> Result<()> {
    Ok(fs::write(changes)?)
}

pub fn walk(tree: &Tree) -> Result<Listing> {
    Ok(fs::walk(tree)?)
}

pub fn search(query: &Query) -> Result<Findings> {
    Ok(fs::search(query)?)
}

impl Contents {
    /// See [`read_text`].
    pub fn text(&self) -> String {
        encoding_rs::UTF_8.decode(&self.bytes).0.replace("\r\n", "\n").replace('\r', "\n")
    }
}

impl Tree {
    /// Up to 1,000 entries below `root` that are not ignored.
    pub fn at(root: impl Into<String>) -> Self {
        Self {
            root: root.into(),
            glob: None,
            case_sensitive: true,
            max_depth: None,
            ignored: false,
            limit: 1000,
        }
    }
}
