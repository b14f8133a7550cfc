//! Tells the agent settings that git has checked out from those that a command wrote by itself.

use std::{
    fs,
    io::{self, Read},
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use git2::{Oid, Repository, Tree};

use crate::fs::path;

/// What git takes files from: the commit that it is on, and one that it stopped in the middle of applying.
const SOURCES: [&str; 4] = ["HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD"];

/// The workspace's repository, as it was before a command.
#[derive(Clone)]
pub struct Committed {
    workspace: PathBuf,
    head: Option<Oid>,
    stash: Option<Oid>,
}

impl Committed {
    pub fn new(workspace: &Path) -> Self {
        let repository = Repository::open(workspace).ok();
        let [head, stash] =
            ["HEAD", "refs/stash"].map(|name| repository.as_ref()?.refname_to_id(name).ok());
        Self { workspace: workspace.into(), head, stash }
    }

    /// Those of the changed paths that are now as git has them.
    pub fn among(&self, mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
        let Ok(repository) = Repository::open(&self.workspace) else { return Vec::new() };
        let tree = |id: Oid| repository.find_commit(id).and_then(|commit| commit.tree()).ok();
        let sources = SOURCES.iter().filter_map(|name| repository.refname_to_id(name).ok());
        let sources: Vec<_> = sources.filter_map(tree).collect();
        let (before, stash) = (self.head.and_then(tree), self.stash.and_then(tree));
        paths.retain(|real| {
            let Ok(name) = real.strip_prefix(&self.workspace) else { return false };
            let blob = |tree: &Tree| repository.find_blob(tree.get_path(name).ok()?.id()).ok();
            if real.symlink_metadata().ok().is_none_or(|found| found.is_dir()) {
                // Git removes only what it had.
                return before.as_ref().and_then(blob).is_some()
                    && sources.iter().any(|tree| blob(tree).is_none());
            }
            let mut blobs = sources.iter().chain(&stash).filter_map(blob);
            blobs.any(|blob| holds(real, blob.content()).unwrap_or(false))
        });
        paths
    }
}

/// Git may have changed the line ends.
fn holds(real: &Path, blob: &[u8]) -> io::Result<bool> {
    if let Ok(target) = fs::read_link(real) {
        return Ok(target.into_os_string().into_vec() == blob);
    }
    let mut bytes = Vec::new();
    path::open(real, path::READ)?.take(blob.len() as u64 * 2 + 1).read_to_end(&mut bytes)?;
    let kept = |byte: &&u8| **byte != b'\r';
    Ok(bytes.iter().filter(kept).eq(blob.iter().filter(kept)))
}
