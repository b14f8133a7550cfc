//! What a plugin can ask of the workspace's git repository.

use crate::wire;

wire! {
    /// `paths` are files, folders or globs from the workspace's root; none means everything. A `target` is any revision.
    /// The calls from `stage` on need `write`, and are refused where `needs_program` gives a reason.
    #[serde(tag = "call", rename_all = "snake_case")]
    pub enum GitCall {
        /// Gives a `GitStatus`.
        Status { paths: Vec<String> },
        /// Gives a unified diff: of the files (or with `staged`, the index) against `target`, or of a range `A..B`.
        /// With no target, the files against the index, or the index against HEAD. Secret files are only named.
        Diff { target: Option<String>, staged: bool, paths: Vec<String> },
        /// Gives `GitCommit`s, newest first.
        Log { target: Option<String>, paths: Vec<String>, limit: usize },
        /// Gives the names of the local branches.
        Branches,
        /// Gives the untracked files that checking out `target`, or else the index, would destroy.
        InTheWay { target: Option<String>, paths: Vec<String> },
        /// Gives why only the `git` program may change this repository (hooks, filters, signing), or null.
        NeedsProgram,
        /// Leaves out the files named in `except`.
        Stage { paths: Vec<String>, except: Vec<String> },
        /// Commits the index.
        Commit { message: String },
        /// With `create`, the branch starts at `target`, or at HEAD.
        Switch { branch: String, create: bool, target: Option<String> },
        /// Saves HEAD, the index and the tracked files as a commit in the form of a stash, under this new ref.
        Backup { reference: String },
        /// Puts files back as the index or `target` has them; with `staged`, the index as HEAD or `target` has it.
        Restore { paths: Vec<String>, target: Option<String>, staged: bool },
        /// Moves the branch and the index to `target`; with `hard`, the files too.
        Reset { target: String, hard: bool },
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct GitStatus {
        /// Absent when HEAD is detached.
        pub branch: Option<String>,
        /// Absent before the first commit.
        pub head: Option<GitCommit>,
        pub upstream: Option<String>,
        pub ahead: usize,
        pub behind: usize,
        /// What is under way, such as `merge` or `rebase`.
        pub operation: Option<String>,
        pub files: Vec<GitFile>,
    }

    /// `staged` and `unstaged` are the two letters of `git status --short`.
    pub struct GitFile {
        pub path: String,
        pub renamed_from: Option<String>,
        pub staged: char,
        pub unstaged: char,
        /// Its name says that it holds secrets.
        pub secret: bool,
    }

    pub struct GitCommit {
        pub id: String,
        pub author: String,
        /// YYYY-MM-DD, where the author was.
        pub date: String,
        pub subject: String,
    }
}
