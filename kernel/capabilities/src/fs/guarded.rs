//! The paths that a grant leaves out unless it names them: credentials, Papr's own folders, and whatever git or an
//! agent would later obey.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::path::{self, resolve};
use crate::Places;

/// A write to one of these gives orders or programs to later sessions.
pub const AGENT_CONFIG: [&str; 9] = [
    ".CodePapr/config.toml",
    ".CodePapr/hooks.toml",
    ".CodePapr/plugins",
    ".CodePapr/plugins.lock",
    ".CodePapr/skills",
    ".CodePapr/MEMORY.md",
    ".mcp.json",
    ".agents/skills",
    ".claude/skills",
];

/// A real path, and what it is in plain words.
pub type Guard = (PathBuf, &'static str);

/// What can be neither read nor written. Resolved once for a workspace, since no tool or command can relink these.
pub fn closed(places: &Arc<Places>) -> Arc<[Guard]> {
    type Known = (Arc<Places>, Arc<[Guard]>);
    static LAST: Mutex<Option<Known>> = Mutex::new(None);
    let mut last = LAST.lock();
    if let Some((_, closed)) = last.as_ref().filter(|(known, _)| Arc::ptr_eq(known, places)) {
        return closed.clone();
    }
    let own =
        [&places.config, &places.data, &places.cache].map(|own| (own.clone(), "Papr's own data"));
    let credentials = papr_sandbox::secrets::credential_paths(&places.home);
    let closed: Arc<[Guard]> = (credentials.into_iter().map(|path| (path, "credentials")))
        .chain(own)
        .chain([("/proc".into(), "the memory and environment of running programs")])
        .map(|(path, what)| (resolve(places, &path).unwrap_or(path), what))
        .collect();
    *last = Some((places.clone(), closed.clone()));
    closed
}

/// Whether `guard` shuts `real` away. A workspace below it, such as a worktree among Papr's data, stays open.
pub fn closes(places: &Places, guard: &Path, real: &Path) -> bool {
    let workspace = &places.workspace;
    real.starts_with(guard) && (guard.starts_with(workspace) || !real.starts_with(workspace))
}

pub fn is_closed(places: &Arc<Places>, real: &Path) -> bool {
    closed(places).iter().any(|(guard, _)| closes(places, guard, real))
}

/// Each guard that writing these files would pass.
pub fn guarded_among(places: &Arc<Places>, files: &[PathBuf]) -> Vec<Guard> {
    let closed = closed(places);
    let guards = files.iter().flat_map(|real| {
        let shut = closed.iter().filter(|(guard, _)| closes(places, guard, real));
        shut.cloned().chain(write_guards(places, real))
    });
    guards.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// The gitdirs and agent settings that `real` is, or is in.
pub fn write_guards(places: &Places, real: &Path) -> Vec<Guard> {
    const GIT: &str = "git's own data, which only git commands may change";
    const AGENT: &str = "agent configuration, which only the user may change";
    let workspace = &places.workspace;
    let mut guards = Vec::new();
    // Folders above the workspace say nothing about what is in it.
    for above in real.ancestors().take_while(|above| *above == real || *above != workspace) {
        if ends_with(above, ".git") || is_gitdir(above) {
            guards.push((above.into(), GIT));
        } else if AGENT_CONFIG.iter().any(|name| ends_with(above, name)) {
            guards.push((above.into(), AGENT));
        }
    }
    // The same files under other names, where the usual ones are links.
    let dot_git = workspace.join(".git");
    let usual = AGENT_CONFIG.iter().map(|name| (workspace.join(name), AGENT));
    for (path, what) in usual.chain([(linked_gitdir(&dot_git).unwrap_or(dot_git), GIT)]) {
        if let Ok(target) = resolve(places, &path)
            && real.starts_with(&target)
            && !workspace.starts_with(&target)
        {
            guards.push((target, what));
        }
    }
    guards
}

/// Ignores case, as some file systems do.
fn ends_with(path: &Path, end: &str) -> bool {
    let mut parts = path.iter().rev();
    end.rsplit('/').all(|name| parts.next().is_some_and(|part| part.eq_ignore_ascii_case(name)))
}

pub fn is_gitdir(folder: &Path) -> bool {
    let has = |name| folder.join(name).exists();
    has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

/// Where `.git` points if it is a file, as in a worktree or submodule.
pub fn linked_gitdir(dot_git: &Path) -> Option<PathBuf> {
    let mut text = String::new();
    path::open(dot_git, path::READ).ok()?.take(4096).read_to_string(&mut text).ok()?;
    Some(dot_git.parent()?.join(text.strip_prefix("gitdir:")?.trim()))
}
