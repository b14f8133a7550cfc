//! The `paths` method, with which hosts complete a file's name.

use papr::{fs, prelude::*};

const MAX_PATHS: u32 = 100_000;

#[derive(Deserialize)]
pub struct Paths {}

/// The workspace's files and folders that are not ignored. A folder's path ends in `/`.
pub fn paths(_: Paths) -> Result<Vec<String>> {
    let entries = fs::walk(&fs::Tree { limit: MAX_PATHS, ..fs::Tree::at(".") })?.entries;
    let path = |entry: fs::Entry| match entry.kind {
        fs::Kind::Folder => entry.path + "/",
        _ => entry.path,
    };
    Ok(entries.into_iter().map(path).collect())
}
