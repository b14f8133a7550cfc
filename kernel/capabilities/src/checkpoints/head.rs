//! Tells when another branch is checked out than the one on which a checkpoint was taken.

use std::{fs, path::Path};

use git2::{Repository, RepositoryOpenFlags};

use super::tree::read_file;

/// The name of the branch's ref, or a detached commit's id. Opening the repository would slow every edit.
pub fn read(workspace: &Path) -> Option<String> {
    let line = |path: &Path, label: &str| {
        let text = String::from_utf8(read_file(path, &fs::symlink_metadata(path).ok()?)?).ok()?;
        Some(text.trim_start_matches(label).trim().to_owned())
    };
    let gitdir = line(&workspace.join(".git"), "gitdir:").unwrap_or_else(|| ".git".into());
    line(&workspace.join(gitdir).join("HEAD"), "ref:")
}

/// What to tell the user, if HEAD has left `then` for another commit.
pub fn switched(workspace: &Path, then: &str) -> Option<String> {
    let now = read(workspace).filter(|now| now != then)?;
    let repository =
        Repository::open_ext(workspace, RepositoryOpenFlags::NO_SEARCH, [] as [&str; 0]);
    let same_commit = repository.is_ok_and(|repository| {
        let commit = |name| repository.revparse_single(name).ok().map(|found| found.id());
        commit(then) == commit(&now)
    });
    let [then, now] = [then, &now].map(|name| name.trim_start_matches("refs/heads/"));
    (!same_commit).then(|| format!("the branch was {then}, and is {now} now. Switch back first"))
}
