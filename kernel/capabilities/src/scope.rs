//! What every capability knows of its caller.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use papr_protocol::{Approval, Decision, FileUse, Result, Right};

/// Where things are. All paths are absolute, and the workspace's has no symbolic link in it.
#[derive(Debug, Clone)]
pub struct Places {
    /// The enclosing repository, else the folder in which Papr was started.
    pub workspace: PathBuf,
    /// Where Papr was started: the workspace or a folder in it.
    pub start: PathBuf,
    /// The user's home folder.
    pub home: PathBuf,
    /// Papr's own folders, which tools and commands can neither read nor write. They may not exist yet.
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
}

/// The session on whose behalf a call runs.
#[async_trait::async_trait]
pub trait Authority: Send + Sync {
    /// The session's id.
    fn session(&self) -> &str;

    /// False in ask and plan mode, below a parent in one of those, and in a read-only tool.
    fn may_write(&self) -> bool;

    /// What the flags, the configuration and the user's remembered answers allow now.
    fn rights(&self) -> Vec<Right>;

    /// Passes at once if a right covers the need, or `--yes` does; else asks the user, if there is one.
    /// `Decision::Once` leaves nothing in [`Self::rights`]. A denial is recorded for the turn's end.
    async fn approve(&self, approval: Approval) -> Result<Decision>;

    /// The hash that a file had when this session's tools last read or wrote it.
    fn seen(&self, path: &str) -> Option<String>;

    /// Records that the call read or wrote a file.
    fn used(&self, file: FileUse);

    /// The barrier before anything changes: once it passes, the log holds the call, and the change can be undone.
    async fn before_change(&self, change: Change<'_>) -> Result<()>;
}

/// What is about to happen to the user's files.
pub enum Change<'a> {
    Files(&'a [FileChange<'a>]),
    /// A command that may write anything in the workspace.
    Command,
}

pub struct FileChange<'a> {
    /// Absolute and resolved.
    pub path: &'a Path,
    /// None where there is no file.
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
}

/// One call's view of the world: the plugin, and the session behind it.
#[derive(Clone)]
pub struct Scope {
    pub plugin: Arc<str>,
    pub places: Arc<Places>,
    pub authority: Arc<dyn Authority>,
}
