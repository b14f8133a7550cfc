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

    /// The paths that the user, when asked, has refused to let this session read.
    fn refused_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Passes at once if a right covers the need, or `--yes` does; else asks the user, if there is one.
    /// `Decision::Once` leaves nothing in [`Self::rights`]. A denial is recorded for the turn's end.
    async fn approve(&self, approval: Approval) -> Result<Decision>;

    /// The hash that a file had when this session's tools last read or wrote it.
    fn seen(&self, path: &str) -> Option<String>;

    /// Records that the call read or wrote a file.
    fn used(&self, file: FileUse);

    /// The barrier before files are written: once it passes, the log holds the call, and the change can be undone.
    async fn before_change(&self, files: &[FileChange<'_>]) -> Result<()>;

    /// The same barrier before a command that may write anything in the workspace. Gives a ticket for its end.
    async fn before_command(&self, background: bool) -> Result<u64>;

    /// Follows as soon as the command has ended: what changes until then counts as the command's.
    async fn after_command(&self, ticket: u64);
}

/// A command between its two barriers. Dropping it, as a cancel does, passes the second without waiting.
pub(crate) struct Ticket(Option<(Arc<dyn Authority>, u64)>);

impl Ticket {
    pub async fn take(scope: &Scope, background: bool) -> Result<Self> {
        Ok(Self(Some((scope.authority.clone(), scope.authority.before_command(background).await?))))
    }

    pub async fn give_back(mut self) {
        if let Some((authority, ticket)) = self.0.take() {
            authority.after_command(ticket).await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let (Some((authority, ticket)), Ok(tokio)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            tokio.spawn(async move { authority.after_command(ticket).await });
        }
    }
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
