//! A policy as a Landlock ruleset, for machines without user namespaces.
//!
//! A rule can only allow, and holds for all below its path. So a folder with something hidden in it gets no rule,
//! and each of its other entries gets one. A read-only path within a writable tree cannot be had at all.

use std::{
    fs, io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};

use super::{check, mounts};
use crate::{Access, Policy};

/// The first version that can refuse to truncate a file.
const OLDEST: ABI = ABI::V3;

pub fn is_usable() -> bool {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag no memory is read.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    version >= OLDEST as libc::c_long
}

/// From Linux 6.12, lets the helper's commands signal each other and nothing else.
pub fn keep_signals_inside() -> io::Result<()> {
    // Every ruleset forbids moving a file to another folder, unless it has a rule for that.
    let anywhere = PathBeneath::new(mounts::open("/".as_ref())?, AccessFs::Refer);
    let ruleset = Ruleset::default()
        .scope(Scope::Signal)
        .and_then(|ruleset| ruleset.handle_access(AccessFs::Refer));
    let ruleset = ruleset.and_then(Ruleset::create).and_then(|ruleset| ruleset.add_rule(anywhere));
    ruleset.and_then(RulesetCreated::restrict_self).map(drop).map_err(io::Error::other)
}

pub fn ruleset(policy: &Policy) -> io::Result<OwnedFd> {
    let ruleset =
        Ruleset::default().handle_access(AccessFs::from_all(OLDEST)).and_then(Ruleset::create);
    let mut ruleset = ruleset.map_err(io::Error::other)?;
    let mut paths = policy.paths.clone();
    paths.retain(|_, access| !matches!(access, Access::Replaced(_)));
    paths.insert("/dev".into(), Access::Hidden);
    // Shared memory, without which Python cannot make a lock.
    paths.extend(
        mounts::DEVICES.into_iter().chain(["/dev/shm"]).map(|path| (path.into(), Access::Write)),
    );
    paths.entry("/".into()).or_insert(Access::Read);
    let hidden: Vec<&Path> = paths
        .iter()
        .filter(|(_, access)| **access == Access::Hidden)
        .map(|(path, _)| path.as_path())
        .collect();
    for (path, access) in &paths {
        let rights = match access {
            Access::Write => AccessFs::from_all(OLDEST),
            Access::Read => AccessFs::from_read(OLDEST),
            _ => continue,
        };
        let below: Vec<&Path> =
            hidden.iter().copied().filter(|hidden| hidden.starts_with(path)).collect();
        allow(&mut ruleset, path, rights, &below)?;
    }
    Option::from(ruleset).ok_or_else(|| io::Error::other("Landlock is switched off"))
}

/// Allows all of `path` but for `hidden`, which are below it.
fn allow(
    ruleset: &mut RulesetCreated,
    path: &Path,
    rights: BitFlags<AccessFs>,
    hidden: &[&Path],
) -> io::Result<()> {
    if hidden.contains(&path) {
        return Ok(());
    }
    // A link needs no rule, as its target decides.
    let Ok(file) = mounts::open(path) else { return Ok(()) };
    let own = if hidden.is_empty() { rights } else { AccessFs::ReadDir.into() };
    ruleset.add_rule(PathBeneath::new(file, own)).map_err(io::Error::other)?;
    if !hidden.is_empty() {
        for child in fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let below: Vec<&Path> =
                hidden.iter().copied().filter(|hidden| hidden.starts_with(&child)).collect();
            allow(ruleset, &child, rights, &below)?;
        }
    }
    Ok(())
}

pub fn restrict_thread(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: takes a descriptor and flags only.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
        .map(drop)
}
