//! Tells when a repository must be changed by the `git` program, in the sandbox, and not by libgit2.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use git2::IndexEntryExtendedFlag;

use super::{Git, Outcome, text};

impl Git {
    pub fn needs_program(&self) -> Outcome<Option<String>> {
        let (repository, workspace) = (&self.repository, &self.places.workspace);
        let config = repository.config()?.snapshot()?;
        let mut names = Vec::new();
        config.entries(None)?.for_each(|entry| names.push(text(entry.name_bytes())))?;
        let has = |start: &str| names.iter().any(|name| name.starts_with(start));
        let hooks = config.get_path("core.hookspath").map(|path| workspace.join(path));
        let hooks = children(&hooks.unwrap_or_else(|_| repository.commondir().join("hooks")));
        let attributes =
            [workspace.join(".gitattributes"), repository.commondir().join("info/attributes")];
        let attributes = attributes.iter().filter(|file| file.is_file()).flat_map(fs::read);
        let attributes = text(&attributes.flatten().collect::<Vec<_>>());
        let unusual = IndexEntryExtendedFlag::INTENT_TO_ADD | IndexEntryExtendedFlag::SKIP_WORKTREE;
        let steers_git = |name: String| {
            ["GIT_CONFIG", "GIT_AUTHOR", "GIT_COMMITTER"]
                .iter()
                .any(|start| name.starts_with(start))
        };

        Ok(Some(if has("hook.") || hooks.iter().any(|hook| is_hook(hook)) {
            "it has hooks".into()
        } else if has("filter.")
            || attributes.contains("filter=")
            || attributes.contains("working-tree-encoding")
        {
            "it has filters".into()
        } else if config.get_bool("commit.gpgsign").unwrap_or(false) {
            "it signs its commits".into()
        } else if let Some(operation) = self.operation() {
            format!("a {operation} is under way")
        } else if has("includeif.hasconfig")
            || std::env::vars_os().any(|(name, _)| steers_git(text(name.as_encoded_bytes())))
        {
            "it has settings that only git reads".into()
        } else if repository.index()?.iter().any(|entry| entry.flags_extended & unusual.bits() != 0)
        {
            "its index is sparse, or has files that are only announced".into()
        } else if workspace.join(".gitmodules").exists() {
            "it has submodules".into()
        } else if !self.gitdir_is_its_own() {
            "its gitdir is elsewhere, or has links in it".into()
        } else {
            return Ok(None);
        }))
    }

    /// libgit2 follows links and pointers, so a crafted gitdir could have it write to any file of the user's.
    fn gitdir_is_its_own(&self) -> bool {
        let (own, common) = (self.repository.path(), self.repository.commondir());
        let dot_git = self.places.workspace.join(".git");
        let points_back = || {
            let pointer = fs::read_to_string(own.join("gitdir")).unwrap_or_default();
            own.join(pointer.trim()).canonicalize().is_ok_and(|target| target == dot_git)
        };
        let is_worktree = || own.parent() == Some(&common.join("worktrees")) && points_back();
        (own == dot_git && common == dot_git || is_worktree())
            && !dot_git.is_symlink()
            && !has_link(own, 1)
            && !has_link(common, 1)
            && !has_link(&common.join("objects"), 1)
            && [own, common].iter().all(|gitdir| {
                ["refs", "logs", "reftable", "info"]
                    .iter()
                    .all(|part| !has_link(&gitdir.join(part), u32::MAX))
            })
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn is_hook(path: &Path) -> bool {
    path.extension().is_none()
        && path
            .metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

fn has_link(folder: &Path, depth: u32) -> bool {
    depth > 0
        && children(folder).iter().any(|child| child.is_symlink() || has_link(child, depth - 1))
}
