//! A bounded look through a workspace, nearest the root first.

use std::{
    collections::VecDeque,
    fs::{self, DirEntry},
    path::{Path, PathBuf},
};

use crate::secrets::listed;

/// How many folders a thorough look lists.
pub const MANY: usize = 2000;
/// How many can be listed for every command.
pub const FEW: usize = 50;

const SKIPPED: &str = ".cache .git .next .tox .venv __pycache__ node_modules target vendor venv";

/// Shows `visit` each entry of at most this many folders, with its name.
pub(crate) fn walk(root: &Path, most: usize, mut visit: impl FnMut(&DirEntry, &str)) {
    let mut folders = VecDeque::from([root.to_owned()]);
    for _ in 0..most {
        let Some(folder) = folders.pop_front() else { break };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !listed(SKIPPED, &name) {
                folders.push_back(entry.path());
            } else {
                visit(&entry, &name);
            }
        }
    }
}

/// Each `.git` in the subfolders.
pub fn repositories(root: &Path, most: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    walk(root, most, |entry, name| {
        if name == ".git" {
            found.push(entry.path());
        }
    });
    found.retain(|dot_git| dot_git.parent() != Some(root));
    found
}
