//! What one command may see and change.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// How a path, and all below it, appears to a command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    Hidden,
    /// This other, writable file or folder stands in its place. It takes namespaces; the rest ignore it.
    Replaced(PathBuf),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Policy {
    /// Real paths that exist. The longest match wins, and what none matches is read-only.
    pub paths: BTreeMap<PathBuf, Access>,
    /// The host's network, with nothing in between.
    pub whole_network: bool,
    /// Root may write the writable paths whoever owns them.
    pub owner_override: bool,
    /// For Seatbelt, which cannot ask as connections are made: the loopback ports that are closed to the command.
    pub closed_ports: Vec<u16>,
    /// Also for Seatbelt: the Unix sockets that it may use, or their folders.
    pub sockets: Vec<PathBuf>,
}

impl Policy {
    pub fn access(&self, path: &Path) -> &Access {
        path.ancestors().find_map(|above| self.paths.get(above)).unwrap_or(&Access::Read)
    }

    /// The folders in a writable tree that lead to something protected. Renaming one would carry the protected
    /// path out from under its rule.
    pub(crate) fn pinned_folders(&self) -> impl Iterator<Item = &Path> {
        let protected = self.paths.iter().filter(|(_, access)| **access != Access::Write);
        protected.flat_map(|(path, _)| {
            path.ancestors().skip(1).take_while(|above| *self.access(above) == Access::Write)
        })
    }
}

/// What the command is able to write, but may not keep: it is put back when the command ends.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Guard {
    /// Files and folders, present or not.
    pub paths: Vec<PathBuf>,
    /// Gitdirs, or `.git` files, present or not. Only their settings and hooks are put back.
    pub gitdirs: Vec<PathBuf>,
    /// What the user has allowed the command to change among those.
    pub exempt: Vec<PathBuf>,
    /// The command runs for long, so a change is more likely the user's. Only one that it is seen to try is undone.
    pub is_job: bool,
    /// A folder, and how many folders in it are searched afterwards for repositories that the command made.
    pub search: Option<(PathBuf, usize)>,
    /// The command checks files out, so Papr is asked which changes to `paths` are git's.
    pub checks_out: bool,
}

impl Guard {
    pub(crate) fn is_watched(&self) -> bool {
        cfg!(target_os = "linux") && self.is_job && !self.gitdirs.is_empty()
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<String>,
    /// Where the program is looked for, written like `PATH`.
    pub search: String,
    pub folder: PathBuf,
    /// The whole environment.
    pub env: BTreeMap<String, String>,
    pub policy: Policy,
    pub guard: Guard,
    /// Whether what it started may run on after it has exited.
    pub leftovers: bool,
}

/// Where a command tries to connect.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Endpoint {
    Tcp(SocketAddr),
    /// The real path of a Unix socket, as the command sees it.
    Socket(PathBuf),
}
