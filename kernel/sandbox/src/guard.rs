//! Puts back the settings and hooks that a command changed where nothing could stop it.
//!
//! A change cannot be told from one that the user made meanwhile, so nothing is deleted: what is taken out is kept
//! beside its place, under a name that no program obeys. This code is not confined, so it follows no link.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, statat, symlinkat};

use crate::{Guard, folders, git_config};

/// The end of the name under which a changed file is kept.
const KEPT_AS: &str = ".papr-undone";

/// What git obeys in a gitdir.
const GIT_SETTINGS: [&str; 4] = ["config", "config.worktree", "commondir", "hooks"];

/// A larger file is set aside if it changes, but cannot be put back.
const LARGEST_COPY: u64 = 1 << 20;

/// How far a file's time may lag the clock.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Clone, PartialEq)]
enum Entry {
    /// A new hard link counts as a change, since the file could be written through it later.
    File {
        bytes: Vec<u8>,
        mode: u32,
        is_linked: bool,
    },
    Link(PathBuf),
    Other {
        inode: u64,
        changed: (i64, i64),
    },
}

type Entries = BTreeMap<PathBuf, Entry>;

#[derive(Clone)]
struct Root {
    path: PathBuf,
    is_gitdir: bool,
    entries: Entries,
    /// If it was a folder.
    inode: Option<u64>,
}

pub struct Snapshot {
    roots: Vec<Root>,
    exempt: Vec<PathBuf>,
    is_watched: bool,
    search: Option<(PathBuf, usize)>,
    taken: SystemTime,
}

impl Snapshot {
    /// A gitdir that a running command can write is taken as that command found it, lest its changes pass as the user's.
    pub fn take<'a>(guard: &Guard, running: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let root = |path: &PathBuf, is_gitdir| {
            let mut earlier =
                running.clone().filter(|other| !other.is_watched).flat_map(|other| &other.roots);
            match earlier.find(|root| is_gitdir && root.path == *path) {
                Some(root) => root.clone(),
                None => Root {
                    path: path.clone(),
                    is_gitdir,
                    entries: scan(path, is_gitdir),
                    inode: folder_inode(path),
                },
            }
        };
        let paths = guard.paths.iter().map(|path| root(path, false));
        let roots = paths.chain(guard.gitdirs.iter().map(|path| root(path, true))).collect();
        Self {
            roots,
            exempt: guard.exempt.clone(),
            is_watched: guard.is_watched(),
            search: guard.search.clone(),
            taken: SystemTime::now() - CLOCK_TICK,
        }
    }

    /// Gives the paths that had changed. `keep` picks the changes outside gitdirs that stay.
    pub fn restore(&self, keep: impl Fn(Vec<PathBuf>) -> Vec<PathBuf>) -> Vec<PathBuf> {
        let mut undone = Vec::new();
        for root in self.roots.iter().chain(&self.new_gitdirs()) {
            if root.is_gitdir && bring_back(root).is_some() {
                undone.push(root.path.clone());
            }
            let now = scan(&root.path, root.is_gitdir);
            if now == root.entries {
                continue;
            }
            let paths = now.keys().chain(root.entries.keys());
            let changed = paths.filter(|path| now.get(*path) != root.entries.get(*path));
            let kept = if root.is_gitdir { Vec::new() } else { keep(changed.cloned().collect()) };
            let kept: BTreeSet<_> = kept.iter().map(PathBuf::as_path).collect();
            let guarded = |path: &Path| {
                !kept.contains(path) && !self.exempt.iter().any(|exempt| path.starts_with(exempt))
            };
            for (path, entry) in now.iter().filter(|(path, _)| guarded(path)) {
                let before = root.entries.get(path);
                if before == Some(entry) {
                    continue;
                }
                let wanted =
                    if root.is_gitdir { tolerated(path, before, entry) } else { before.cloned() };
                if wanted.as_ref() != Some(entry) {
                    undone.push(path.clone());
                    set_aside(root, path)
                        .and_then(|()| wanted.map_or(Ok(()), |old| put(path, &old)))
                        .ok();
                }
            }
            for (path, old) in
                root.entries.iter().filter(|(path, _)| guarded(path) && !now.contains_key(*path))
            {
                // Git removes a worktree's or a submodule's gitdir whole, and then there is nothing to protect.
                let lost_its_gitdir = root.is_gitdir && !owner(root, path).is_dir();
                if !lost_its_gitdir {
                    undone.push(path.clone());
                    if path.is_dir() {
                        set_aside(root, path).ok();
                    }
                    put(path, old).ok();
                }
            }
        }
        undone
    }

    /// The gitdirs that the command made or moved, each with the settings that it began with.
    fn new_gitdirs(&self) -> Vec<Root> {
        let Some((folder, most)) = &self.search else { return Vec::new() };
        let gitdirs = || self.roots.iter().filter(|root| root.is_gitdir);
        let new = |dot_git: PathBuf| {
            let path = gitdir_of(&dot_git).filter(|path| path.starts_with(folder))?;
            if gitdirs().any(|root| path.starts_with(&root.path)) {
                return None;
            }
            let found = path.symlink_metadata().ok()?;
            let inode = Some(found.ino());
            let entries = if found.created().or_else(|_| found.modified()).ok()? >= self.taken {
                Entries::new()
            } else {
                let old = gitdirs().find(|root| root.inode == inode)?;
                let moved = |(file, entry): (&PathBuf, &Entry)| {
                    Some((path.join(file.strip_prefix(&old.path).ok()?), entry.clone()))
                };
                old.entries.iter().filter_map(moved).collect()
            };
            Some(Root { path, is_gitdir: true, entries, inode })
        };
        folders::repositories(folder, *most).into_iter().filter_map(new).collect()
    }
}

/// The real folder that a `.git` is, or names.
fn gitdir_of(dot_git: &Path) -> Option<PathBuf> {
    let named = || {
        let text = String::from_utf8(read(dot_git).ok()?).ok()?;
        Some(dot_git.parent()?.join(text.strip_prefix("gitdir:")?.trim()))
    };
    let path = if dot_git.is_dir() { dot_git.into() } else { named()? };
    path.canonicalize().ok().filter(|path| is_folder(path))
}

/// Returns a gitdir that was moved aside to make way for a link or a file.
fn bring_back(root: &Root) -> Option<()> {
    let inode =
        root.inode.filter(|_| !is_folder(&root.path) && root.path.symlink_metadata().is_ok())?;
    let moved =
        children(root.path.parent()?).find(|sibling| folder_inode(sibling) == Some(inode))?;
    set_aside(root, &root.path).ok()?;
    let (folder, name) = open_parent(&root.path, false).ok()?;
    renameat(&folder, moved.file_name()?, &folder, name).ok()
}

/// What may stay of a changed file in a gitdir.
fn tolerated(path: &Path, before: Option<&Entry>, now: &Entry) -> Option<Entry> {
    let name = path.file_name().unwrap_or_default();
    let in_worktrees = path.ancestors().nth(2).is_some_and(|above| above.ends_with("worktrees"));
    match (before, now) {
        (Some(Entry::File { bytes: old, .. }), Entry::File { bytes, is_linked: false, .. })
            if name == "config" && git_config::differs_harmlessly(old, bytes) =>
        {
            Some(now.clone())
        }
        (None, Entry::File { bytes, mode, .. }) if name == "config" => Some(Entry::File {
            bytes: git_config::for_new_repository(bytes),
            mode: *mode,
            is_linked: false,
        }),
        (None, Entry::File { bytes, is_linked: false, .. })
            if name == "commondir" && in_worktrees && bytes == b"../..\n" =>
        {
            Some(now.clone())
        }
        _ => before.cloned(),
    }
}

/// The folder whose setting or hook this is.
fn owner<'a>(root: &Root, path: &'a Path) -> &'a Path {
    let whole = whole(root, path);
    whole.parent().unwrap_or(whole)
}

/// The guarded file or folder that `path` is, or is in.
fn whole<'a>(root: &Root, path: &'a Path) -> &'a Path {
    let is_whole = |above: &&Path| match root.is_gitdir {
        true => above.starts_with(&root.path) && above.ends_with("hooks"),
        false => *above == root.path,
    };
    path.ancestors().find(is_whole).unwrap_or(path)
}

fn scan(root: &Path, is_gitdir: bool) -> Entries {
    let mut entries = Entries::new();
    // A link in place of the parent folder would redirect the path as surely as one in its own place.
    let root = root.parent().filter(|parent| parent.is_symlink()).unwrap_or(root);
    if is_gitdir {
        scan_gitdir(root, &mut entries);
    } else {
        scan_tree(root, &mut entries);
    }
    entries
}

fn scan_tree(path: &Path, entries: &mut Entries) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    if metadata.is_dir() {
        return children(path).for_each(|child| scan_tree(&child, entries));
    }
    let copy = if metadata.is_symlink() {
        fs::read_link(path).map(Entry::Link).ok()
    } else if metadata.is_file() && metadata.len() <= LARGEST_COPY {
        read(path)
            .map(|bytes| Entry::File {
                bytes,
                mode: metadata.mode() & 0o777,
                is_linked: metadata.nlink() > 1,
            })
            .ok()
    } else {
        None
    };
    let other =
        Entry::Other { inode: metadata.ino(), changed: (metadata.ctime(), metadata.ctime_nsec()) };
    entries.insert(path.into(), copy.unwrap_or(other));
}

fn scan_gitdir(gitdir: &Path, entries: &mut Entries) {
    if !is_folder(gitdir) {
        return scan_tree(gitdir, entries);
    }
    for name in GIT_SETTINGS {
        scan_tree(&gitdir.join(name), entries);
    }
    for name in ["worktrees", "modules"] {
        scan_gitdirs_below(&gitdir.join(name), entries);
    }
}

/// A submodule's name may have slashes, so its gitdir may be at any depth.
fn scan_gitdirs_below(folder: &Path, entries: &mut Entries) {
    if !is_folder(folder) {
        if folder.is_symlink() {
            scan_tree(folder, entries);
        }
        return;
    }
    for child in children(folder) {
        if child.join("HEAD").symlink_metadata().is_ok() {
            scan_gitdir(&child, entries);
        } else {
            scan_gitdirs_below(&child, entries);
        }
    }
}

fn is_folder(path: &Path) -> bool {
    folder_inode(path).is_some()
}

fn folder_inode(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_dir).map(|metadata| metadata.ino())
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> {
    // Git can run a hook in a folder that cannot be listed.
    let listed =
        fs::read_dir(folder).or_else(|_| unlock(folder).and_then(|()| fs::read_dir(folder)));
    let paths = listed.into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_none_or(|extension| extension != "sample"))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (folder, name) = open_parent(path, false)?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut bytes = Vec::new();
    File::from(openat(folder, name, flags, Mode::empty())?)
        .take(LARGEST_COPY)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Gives the owner back the rights to a folder, which a command may have taken to keep its change in place.
fn unlock(folder: &Path) -> io::Result<()> {
    let (parent, name) = open_parent(folder, false)?;
    let mode = statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
    if mode & 0o700 != 0o700 {
        rustix::fs::chmodat(&parent, name, Mode::from_raw_mode(mode | 0o700), AtFlags::empty())?;
    }
    Ok(())
}

fn set_aside(root: &Root, path: &Path) -> io::Result<()> {
    let whole = whole(root, path);
    let below = path.strip_prefix(whole).unwrap_or(path);
    for folder in [whole.parent(), path.parent()].into_iter().flatten() {
        unlock(folder).ok();
    }
    let (folder, name) = open_parent(path, false)?;
    for attempt in 1.. {
        let mut kept = whole.as_os_str().to_owned();
        kept.push(if attempt == 1 { KEPT_AS.into() } else { format!("{KEPT_AS}-{attempt}") });
        let kept = PathBuf::from(kept);
        if kept.symlink_metadata().is_err() {
            let kept: PathBuf = kept.components().chain(below.components()).collect();
            let (to_folder, to_name) = open_parent(&kept, true)?;
            return Ok(renameat(&folder, name, to_folder, to_name)?);
        }
    }
    Ok(())
}

fn put(path: &Path, entry: &Entry) -> io::Result<()> {
    let (folder, name) = open_parent(path, true)?;
    match entry {
        Entry::File { bytes, mode, .. } => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
            file.write_all(bytes)?;
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(*mode))
        }
        Entry::Link(target) => Ok(symlinkat(target, folder, name)?),
        Entry::Other { .. } => Ok(()),
    }
}

/// Opens the folder that holds `path`, through no link.
fn open_parent(path: &Path, create: bool) -> io::Result<(OwnedFd, &OsStr)> {
    #[cfg(target_os = "linux")]
    let purpose = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    let purpose = OFlags::RDONLY;
    let flags = purpose | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let mut folder = rustix::fs::open("/", flags, Mode::empty())?;
    for part in parent.iter().skip(1) {
        if create {
            mkdirat(&folder, part, Mode::from_raw_mode(0o777)).ok();
        }
        folder = openat(&folder, part, flags, Mode::empty())?;
    }
    Ok((folder, name))
}
