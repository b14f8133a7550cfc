//! Walks a folder on all cores, past what is ignored or closed.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use ignore::{
    WalkBuilder, WalkState,
    overrides::{Override, OverrideBuilder},
};
use papr_protocol::{Error, Result};
use parking_lot::Mutex;

use super::{
    Entry, Grant, Kind, Listing, Tree, guarded, off_thread,
    path::shown,
    policy::{Access, admit},
    read::look,
};
use crate::Scope;

/// With a glob, folders are left out.
pub async fn walk(scope: &Scope, grant: &Grant, tree: Tree) -> Result<Listing> {
    let walker = Walker::new(scope, admit(scope, grant, &tree.root, Access::Look).await?, &tree)?;
    let places = scope.places.clone();
    off_thread(move |abandoned| {
        let first = Mutex::new((BTreeMap::new(), 0));
        walker.run(abandoned, || {
            |path: &Path, kind| {
                if kind != Kind::Folder || tree.glob.is_none() {
                    let (entries, more) = &mut *first.lock();
                    entries.insert(path.to_owned(), kind);
                    if entries.len() > tree.limit as usize {
                        entries.pop_last();
                        *more += 1;
                    }
                }
                WalkState::Continue
            }
        });
        let (entries, more) = first.into_inner();
        let entries =
            entries.into_iter().map(|(path, kind)| Entry { path: shown(&places, &path), kind });
        Ok(Listing { entries: entries.collect(), more })
    })
    .await
}

pub struct Walker {
    pub root: PathBuf,
    pub kind: Kind,
    builder: WalkBuilder,
    glob: Override,
    closed: Vec<PathBuf>,
}

impl Walker {
    pub fn new(scope: &Scope, root: PathBuf, tree: &Tree) -> Result<Self> {
        let (kind, _) =
            look(&root).map_err(|error| Error::io(shown(&scope.places, &root), error))?;
        let folder = root.parent().filter(|_| kind != Kind::Folder).unwrap_or(&root);
        let mut glob = OverrideBuilder::new(folder);
        glob.case_insensitive(!tree.case_sensitive).map_err(Error::invalid)?;
        if let Some(pattern) = &tree.glob {
            glob.add(pattern).map_err(Error::invalid)?;
        }
        // Outside a repository nothing says how far up the ignore files apply, so only the workspace's and those
        // below the root do.
        let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        let workspace = &scope.places.workspace;
        let mut builder = WalkBuilder::new(&root);
        builder
            .standard_filters(!tree.ignored)
            .hidden(false)
            .require_git(in_repository)
            .parents(in_repository && !tree.ignored)
            .current_dir(workspace)
            .max_depth(tree.max_depth.map(|depth| depth as usize));
        if !in_repository && !tree.ignored && root.starts_with(workspace) {
            builder.add_ignore(workspace.join(".gitignore"));
        }
        let closed = guarded::closed(&scope.places);
        let below = closed
            .iter()
            .map(|(path, _)| path)
            .filter(|path| path.starts_with(&root) && **path != root);
        let (glob, closed) = (glob.build().map_err(Error::invalid)?, below.cloned().collect());
        Ok(Self { root, kind, builder, glob, closed })
    }

    /// Calls one visitor per thread, with every folder below the root and every other entry that fits the glob.
    /// Links are not followed, and what cannot be read is passed over.
    pub fn run<'a, V>(&'a self, abandoned: &'a AtomicBool, mut visitor: impl FnMut() -> V)
    where
        V: FnMut(&Path, Kind) -> WalkState + Send + 'a,
    {
        if self.kind != Kind::Folder {
            visitor()(&self.root, self.kind);
            return;
        }
        self.builder.build_parallel().run(|| {
            let mut visit = visitor();
            Box::new(move |entry| {
                if abandoned.load(Ordering::Relaxed) {
                    return WalkState::Quit;
                }
                let Some(entry) = entry.ok().filter(|entry| entry.depth() > 0) else {
                    return WalkState::Continue;
                };
                let (path, kind) =
                    (entry.path(), entry.file_type().map_or(Kind::Other, Kind::from));
                if entry.file_name() == ".git"
                    || self.closed.iter().any(|closed| closed.as_os_str() == path.as_os_str())
                    || self.glob.matched(path, kind == Kind::Folder).is_ignore()
                {
                    return WalkState::Skip;
                }
                visit(path, kind)
            })
        });
    }
}
