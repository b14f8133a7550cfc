//! Turns a plugin's path into a real one, and opens real ones without following links.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::{Component, Path, PathBuf},
};

use cap_std::fs::Dir;
use papr_protocol::{Error, Result};
use rustix::{
    fs::{CWD, Mode, OFlags, openat},
    io::Errno,
};

use crate::Places;

/// Opening a FIFO or a terminal this way neither blocks nor takes it over.
pub const READ: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

#[cfg(target_os = "linux")]
const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
#[cfg(not(target_os = "linux"))]
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY);

/// Absolute, but with its links and `..` still in it.
pub fn expand(places: &Places, path: &str) -> Result<PathBuf> {
    if path.contains('\0') || path.len() > 4096 {
        return Err(Error::invalid("A path has at most 4,096 bytes, none of them NUL"));
    }
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let rest = rest.trim_start_matches('/');
    Ok(match first {
        "~" => places.home.join(rest),
        "$config" => places.config.join(rest),
        _ => places.workspace.join(path),
    })
}

/// The path with no link, `.` or `..` in it. It need not exist, nor need the target of a link.
pub fn resolve(places: &Places, path: &Path) -> Result<PathBuf> {
    let (mut real, rest) = match path.strip_prefix(&places.workspace) {
        Ok(rest) => (places.workspace.clone(), rest),
        Err(_) => (PathBuf::new(), path),
    };
    follow(&mut real, rest, &mut 40).map_err(|error| Error::io(path, error))?;
    Ok(real)
}

fn follow(real: &mut PathBuf, path: &Path, links_left: &mut u32) -> io::Result<()> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = real.pop(),
            Component::RootDir | Component::Prefix(_) => real.push(part),
            Component::Normal(name) => {
                real.push(name);
                if let Ok(target) = real.read_link() {
                    *links_left = links_left.checked_sub(1).ok_or(Errno::LOOP)?;
                    real.pop();
                    follow(real, &target, links_left)?;
                }
            }
        }
    }
    Ok(())
}

/// A real path as plugins and people see it: relative where it is in the workspace.
pub fn shown(places: &Places, real: &Path) -> String {
    match real.strip_prefix(&places.workspace).unwrap_or(real).to_string_lossy() {
        path if path.is_empty() => ".".into(),
        path => path.into_owned(),
    }
}

pub fn open(real: &Path, flags: OFlags) -> io::Result<File> {
    open_at(CWD, real, flags)
}

pub fn open_folder(real: &Path) -> io::Result<Dir> {
    open(real, FOLDER).map(Dir::from_std_file)
}

pub fn open_subfolder(folder: &Dir, name: &OsStr) -> io::Result<Dir> {
    open_at(folder, name.as_ref(), FOLDER).map(Dir::from_std_file)
}

/// Fails if any part of the path is a link: one was put there after the path was judged.
pub fn open_at(folder: impl AsFd, path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{ResolveFlags, openat2};
        match openat2(&folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            // Older kernels and some containers lack the call.
            Err(Errno::NOSYS | Errno::PERM) => {}
            opened => return Ok(opened?.into()),
        }
    }
    open_stepwise(folder.as_fd(), path, flags)
}

fn open_stepwise(folder: BorrowedFd<'_>, path: &Path, flags: OFlags) -> io::Result<File> {
    let mut opened: Option<OwnedFd> = None;
    let mut parts = path.iter().peekable();
    while let Some(part) = parts.next() {
        let flags = if parts.peek().is_some() { FOLDER | OFlags::CLOEXEC } else { flags };
        let parent = opened.as_ref().map_or(folder, AsFd::as_fd);
        opened = Some(openat(parent, part, flags | OFlags::NOFOLLOW, Mode::empty())?);
    }
    Ok(opened.ok_or(Errno::NOENT)?.into())
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_link_swapped_in_after_resolving_is_not_followed() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        fs::create_dir(root.join("real")).unwrap();
        fs::write(root.join("real/file"), "x").unwrap();
        symlink("real", root.join("folder")).unwrap();
        symlink("file", root.join("real/link")).unwrap();
        for (path, opens) in [("real/file", true), ("folder/file", false), ("real/link", false)] {
            assert_eq!(open(&root.join(path), READ).is_ok(), opens, "{path}");
            assert_eq!(open_stepwise(CWD, &root.join(path), READ).is_ok(), opens, "{path}");
        }
    }
}
