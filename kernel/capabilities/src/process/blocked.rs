//! Reads a command's complaints to learn which paths the sandbox refused it, since the kernel does not say.
//!
//! What it finds is only offered to the user. Output can lie, so a path counts only if the policy does refuse it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use papr_protocol::Right;
use papr_sandbox::{Access, Policy};

use super::packages::Offline;
use crate::{
    Places,
    fs::{guarded, path},
};

const READ_ONLY: [&str; 2] = ["ead-only file system", "EROFS"];
const REFUSED: [&str; 4] = ["ermission denied", "EACCES", "peration not permitted", "esource busy"];
const MISSING: [&str; 2] = ["o such file", "ENOENT"];
const NO_NAMES: [&str; 5] = [
    "ailure in name resolution",
    "EAI_AGAIN",
    "ould not resolve host",
    "ould not translate host name",
    "UnknownHostException",
];

/// The most lines of complaint that are looked into.
const MOST_LINES: usize = 40;

pub struct Detective {
    places: Arc<Places>,
    folder: PathBuf,
    policy: Policy,
    offline: Vec<Offline>,
}

impl Detective {
    pub fn new(places: &Arc<Places>, spec: &papr_sandbox::Command, offline: Vec<Offline>) -> Self {
        Self {
            places: places.clone(),
            folder: spec.folder.clone(),
            policy: spec.policy.clone(),
            offline,
        }
    }

    /// The rights that would have prevented the errors in this output.
    pub fn read(&self, output: &str, failed: bool) -> Vec<Right> {
        let says =
            |text: &str, phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let stopped = self.offline.iter().filter(|(complaints, _)| {
            says(output, complaints) && (failed || output.contains("rror"))
        });
        let mut rights: Vec<_> = stopped.map(|(_, registry)| registry.need()).collect();
        if !self.policy.whole_network && failed && says(output, &NO_NAMES) {
            rights.push(Right::Network);
        }
        let lines: Vec<&str> = output.lines().collect();
        let complains = |at: &usize| {
            [&READ_ONLY[..], &REFUSED, &MISSING].iter().any(|phrases| says(lines[*at], phrases))
        };
        for at in (0..lines.len()).filter(complains).take(MOST_LINES) {
            // Rust programs name the path a few lines before the cause.
            let named = lines[at.saturating_sub(3)..=at]
                .iter()
                .rev()
                .map(|line| paths(line))
                .find(|paths| !paths.is_empty());
            let (is_write, is_missing) = (says(lines[at], &READ_ONLY), says(lines[at], &MISSING));
            let is_folder = lines[at].contains("mkdir") || lines[at].contains("create directory");
            let mut reals = named
                .into_iter()
                .flatten()
                .filter_map(|path| path::resolve(&self.places, &self.folder.join(path)).ok());
            rights.extend(
                reals.find_map(|real| self.right_for(&real, is_write, is_missing, is_folder)),
            );
        }
        rights
    }

    fn right_for(
        &self,
        real: &Path,
        is_write: bool,
        is_missing: bool,
        is_folder: bool,
    ) -> Option<Right> {
        let places = &self.places;
        let own = [&places.config, &places.data, &places.cache];
        if own.iter().any(|own| guarded::closes(places, own, real))
            || real.starts_with("/proc")
            || real.starts_with("/dev") && !real.exists()
            || real.parent().is_none()
        {
            return None;
        }
        match self.policy.access(real) {
            Access::Hidden | Access::Replaced(_) if !is_write => {
                real.exists().then(|| Right::Read(real.into()))
            }
            Access::Read | Access::Hidden if !is_missing => {
                let nearest = real.ancestors().find(|above| above.exists())?;
                // If the user could not write it either, no right would help.
                rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).ok()?;
                if real.starts_with(&places.workspace)
                    && *self.policy.access(&places.workspace) != Access::Write
                {
                    return None;
                }
                // A new worktree or clone needs its folder, and not only the `.git` in it.
                let guard = guarded::write_guards(places, real).pop();
                if let Some((guarded, _)) =
                    guard.filter(|(path, _)| path.exists() || path.starts_with(&places.workspace))
                {
                    let setting = ["hooks", "config"]
                        .map(|name| guarded.join(name))
                        .into_iter()
                        .find(|path| real.starts_with(path));
                    return Some(Right::Write(setting.unwrap_or(guarded)));
                }
                // pnpm names one file, and needs its whole store.
                if let Some(store) = nearest.ancestors().find(|above| above.ends_with("pnpm/store"))
                {
                    return Some(Right::Write(store.into()));
                }
                let too_wide = [&places.home, &places.workspace, &std::env::temp_dir()]
                    .iter()
                    .any(|path| path.starts_with(nearest))
                    || nearest.parent() == Some(&places.home)
                        && nearest != real
                        && nearest.file_name()?.as_encoded_bytes().starts_with(b".");
                let Some(next) =
                    real.strip_prefix(nearest).ok()?.iter().next().filter(|_| too_wide)
                else {
                    return Some(Right::Write(nearest.into()));
                };
                let next = nearest.join(next);
                Some(Right::Write(if is_folder || next != real { next.join("") } else { next }))
            }
            _ => None,
        }
    }
}

/// The paths that a line may name, last first: what is quoted, and what stands between colons or spaces.
fn paths(line: &str) -> Vec<&str> {
    let quoted =
        line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2).filter(|text| !text.is_empty());
    // The first field is the program that complains.
    let fields = line.split(": ").skip(1).filter(|field| {
        field.starts_with(['/', '.']) || field.contains('/') && !field.contains(' ')
    });
    let words = line
        .split(": ")
        .skip(1)
        .flat_map(str::split_whitespace)
        .filter(|word| word.starts_with('/'));
    let mut paths: Vec<_> = words.chain(fields).chain(quoted).collect();
    paths.reverse();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_is_found_in_each_languages_complaint() {
        for (line, path) in [
            ("/bin/bash: line 1: /a b/c: Read-only file system", "/a b/c"),
            ("bash: line 1: .git/hooks/x: Read-only file system", ".git/hooks/x"),
            ("mkdir: cannot create directory ‘/a/b’: Read-only file system", "/a/b"),
            ("cp: cannot copy 'a' to '../b': Read-only file system", "../b"),
            ("OSError: [Errno 30] Read-only file system: '/a/b'", "/a/b"),
            ("Error: EROFS: read-only file system, open '/a/b'", "/a/b"),
            ("go: open /a/b: read-only file system", "/a/b"),
            ("error: failed to create directory `/a/b`", "/a/b"),
        ] {
            assert_eq!(paths(line).first(), Some(&path), "{line}");
        }
    }
}
