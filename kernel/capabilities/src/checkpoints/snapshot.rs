//! Takes a snapshot of the workspace, reading only the files whose metadata has changed.
//!
//! It looks at everything first, so that a tree past the limits is refused before a byte is copied.

use std::{
    ffi::{CStr, CString, OsStr},
    fs,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use papr_protocol::{Error, Result};
use rayon::prelude::*;
use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::{
    Limits,
    objects::{Batch, Id, Objects},
    tree::{FILE_BYTES, Node, Origin, Version, is_before, nanoseconds, read_file},
};
use crate::Places;

/// Ignored files up to this size are saved all the same: they are often the only copy of a key or a setting.
const IGNORED_FILE_BYTES: u64 = 1 << 20;
/// Skipped unless a .gitignore takes them back, since a plain folder has none to name them.
const GENERATED: [&str; 3] = ["node_modules", "__pycache__", ".venv"];
const WALK_TIME: Duration = Duration::from_secs(20);
const DEPTH: usize = 100;
/// Up to this many entries, waking other threads costs more than it saves.
const FEW: u64 = 256;
const FOLDER: OFlags =
    OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// The workspace as it was last seen. It is only a cache: an old one, or none, gives the same snapshot.
#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    /// The store's, which changes when objects are removed.
    pub generation: u64,
    /// What was read since this was last stored, with each file counted as at least 16 KB.
    #[serde(skip)]
    pub unstored_work: u64,
    entries: u64,
    root: Folder,
}

#[derive(Default, Serialize, Deserialize)]
struct Folder {
    /// None where the metadata cannot vouch for the content.
    stamp: Option<Stamp>,
    /// Sorted by name.
    entries: Vec<Entry>,
    listing: Option<Id>,
    #[serde(skip)]
    changed: bool,
    #[serde(skip)]
    rules: Option<(Option<Stamp>, Gitignore)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    name: CString,
    stamp: Option<Stamp>,
    version: Version,
    ignored: bool,
    origin: Option<Origin>,
    inside: Option<Box<Folder>>,
    /// The metadata with which it waits to be read.
    #[serde(skip)]
    unread: Option<Stamp>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    size: u64,
    mode: u32,
    modified: i64,
    changed: i64,
}

impl From<sys::Stat> for Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn from(stat: sys::Stat) -> Self {
        Self {
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            mode: stat.st_mode as u32,
            modified: nanoseconds(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: nanoseconds(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }
}

impl Stamp {
    fn at(folder: &OwnedFd, name: &CStr) -> Option<Self> {
        sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok().map(Self::from)
    }

    /// None while a write could still follow within the same tick of the file system's clock, and so go unseen.
    fn settled(self, now: i64) -> Option<Self> {
        is_before(self.changed, now).then_some(self)
    }
}

impl Index {
    pub fn new(generation: u64) -> Self {
        Self { generation, ..Self::default() }
    }

    /// Gives the id of the root's listing. After an error the index is of no more use.
    /// With `same_folders`, a folder that was entered last time is entered again, whatever the rules now say.
    pub fn snapshot(
        &mut self,
        places: &Places,
        limits: Limits,
        objects: &Objects,
        same_folders: bool,
    ) -> Result<Id> {
        let workspace = &places.workspace;
        if places.home.starts_with(workspace) {
            return Err(Error::too_large("the workspace is the home folder, or above it"));
        }
        let walk = Walk {
            places,
            limits,
            same_folders,
            parallel: self.entries == 0 || self.entries > FEW,
            now: super::now(),
            started: Instant::now(),
            entries: AtomicU64::new(1),
            bytes: AtomicU64::new(0),
        };
        let root = sys::open(workspace, FOLDER, Mode::empty()).map_err(std::io::Error::from)?;
        let stamp = sys::fstat(&root).map_err(std::io::Error::from)?.into();
        walk.look(&mut self.root, root, stamp, workspace, &[])?;
        self.entries = walk.entries.load(Relaxed);

        let mut unread = Vec::new();
        self.root.gather_unread(workspace, &mut unread);
        let work = unread.iter().flat_map(|(_, entry)| entry.unread);
        let work: u64 = work.map(|stamp| stamp.size.max(16 << 10)).sum();
        self.unstored_work += work;
        let read = |files: &mut [(PathBuf, &mut Entry)]| {
            let mut batch = objects.batch();
            files
                .iter_mut()
                .try_for_each(|(path, entry)| entry.read(path, walk.now, &mut batch))?;
            batch.flush()
        };
        if work > FEW << 14 {
            let share = unread.len().div_ceil(rayon::current_num_threads() * 4).max(64);
            unread.par_chunks_mut(share).try_for_each(read)?;
        } else {
            read(&mut unread)?;
        }

        let mut batch = objects.batch();
        let root = self.root.list(&mut batch)?;
        batch.flush()?;
        Ok(root)
    }
}

struct Walk<'a> {
    places: &'a Places,
    limits: Limits,
    same_folders: bool,
    parallel: bool,
    now: i64,
    started: Instant,
    entries: AtomicU64,
    bytes: AtomicU64,
}

impl Walk<'_> {
    /// Brings the folder's entries up to date, and marks those that must be read.
    fn look(
        &self,
        folder: &mut Folder,
        handle: OwnedFd,
        stamp: Stamp,
        path: &Path,
        rules_above: &[&Gitignore],
    ) -> Result<()> {
        if folder.stamp != Some(stamp) {
            self.read_names(folder, &handle).map_err(|error| match error.kind {
                papr_protocol::ErrorKind::TooLarge => error,
                _ => error.about(path.display()),
            })?;
            (folder.stamp, folder.changed) = (stamp.settled(self.now), true);
        }
        self.count(folder.entries.len() as u64, 0)?;
        self.load_rules(folder, &handle, path);
        let own = folder.rules.as_ref().map(|(_, rules)| rules);
        let rules: Vec<_> = own.into_iter().chain(rules_above.iter().copied()).collect();
        let ignored = |path: &Path, is_folder| {
            let verdict = rules.iter().map(|rules| rules.matched(path, is_folder));
            let verdict = verdict.into_iter().find(|verdict| !verdict.is_none());
            let generated = || is_folder && GENERATED.iter().any(|name| path.ends_with(name));
            verdict.map_or_else(generated, |verdict| verdict.is_ignore())
        };

        let (mut bytes, mut below) = (0, Vec::new());
        for entry in &mut folder.entries {
            let was = (entry.version, entry.ignored);
            let stamp = Stamp::at(&handle, &entry.name);
            match stamp.map(|stamp| (stamp, FileType::from_raw_mode(stamp.mode as _))) {
                Some((stamp, FileType::Directory)) => {
                    let path = entry.path(path);
                    entry.stamp = None;
                    entry.ignored =
                        !(self.same_folders && entry.inside.is_some()) && ignored(&path, true);
                    if !entry.ignored && self.may_enter(&path, entry.inside.is_some()) {
                        folder.changed |= was.1;
                        below.push((entry, stamp, path));
                        continue;
                    }
                    (entry.version, entry.inside) = (Version::Skipped, None);
                }
                Some((stamp, FileType::RegularFile | FileType::Symlink)) => {
                    if entry.stamp != Some(stamp) {
                        (entry.ignored, entry.inside) = (ignored(&entry.path(path), false), None);
                        let limit = if entry.ignored { IGNORED_FILE_BYTES } else { FILE_BYTES };
                        entry.stamp = None;
                        if stamp.size > limit {
                            entry.version =
                                Version::Unsaved { size: stamp.size, modified: stamp.modified };
                        } else {
                            (entry.unread, folder.changed) = (Some(stamp), true);
                        }
                    }
                    bytes += entry.stamp.or(entry.unread).map_or(0, |stamp| stamp.size);
                }
                // Gone by now, or a socket, pipe or device.
                _ => (entry.version, entry.stamp, entry.inside) = (Version::Absent, None, None),
            }
            folder.changed |= was != (entry.version, entry.ignored);
        }
        self.count(0, bytes)?;

        let enter = |(entry, stamp, path): &mut (&mut Entry, Stamp, PathBuf)| -> Result<bool> {
            let was = entry.version;
            match sys::openat(&handle, &*entry.name, FOLDER, Mode::empty()) {
                Ok(handle) => {
                    entry.version = Version::Folder { mode: stamp.mode & 0o7777 };
                    self.look(entry.inside.get_or_insert_default(), handle, *stamp, path, &rules)?;
                }
                Err(_) => (entry.version, entry.inside) = (Version::Skipped, None),
            }
            Ok(was != entry.version || entry.inside.as_ref().is_some_and(|inside| inside.changed))
        };
        folder.changed |= if self.parallel && below.len() > 1 {
            below.par_iter_mut().map(enter).try_reduce(|| false, |a, b| Ok(a | b))?
        } else {
            below.iter_mut().try_fold(false, |a, next| enter(next).map(|b| a | b))?
        };
        Ok(())
    }

    fn may_enter(&self, path: &Path, entered_before: bool) -> bool {
        let Places { workspace, config, data, cache, .. } = self.places;
        entered_before
            || !(path.ends_with(".git")
                || [config, data, cache].iter().any(|own| *own == path)
                || path.iter().count() > workspace.iter().count() + DEPTH
                || path.join("CACHEDIR.TAG").exists())
    }

    fn read_names(&self, folder: &mut Folder, handle: &OwnedFd) -> Result<()> {
        let mut names = Vec::new();
        for entry in sys::Dir::read_from(handle).map_err(std::io::Error::from)? {
            let entry = entry.map_err(std::io::Error::from)?;
            if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
                names.push(entry.file_name().to_owned());
            }
            if names.len() as u64 > self.limits.entries {
                self.count(names.len() as u64, 0)?;
            }
        }
        names.sort_unstable();
        let mut known = std::mem::take(&mut folder.entries).into_iter().peekable();
        let entry = |name: CString| {
            while known.next_if(|entry| entry.name < name).is_some() {}
            known.next_if(|entry| entry.name == name).unwrap_or(Entry { name, ..Entry::default() })
        };
        folder.entries = names.into_iter().map(entry).collect();
        Ok(())
    }

    fn load_rules(&self, folder: &mut Folder, handle: &OwnedFd, path: &Path) {
        let listed = folder.entries.binary_search_by(|entry| (*entry.name).cmp(c".gitignore"));
        let Some(stamp) = listed.ok().and_then(|_| Stamp::at(handle, c".gitignore")) else {
            folder.rules = None;
            return;
        };
        if folder.rules.as_ref().is_some_and(|(known, _)| *known == Some(stamp)) {
            return;
        }
        let file = path.join(".gitignore");
        let bytes = fs::symlink_metadata(&file).ok().and_then(|found| read_file(&file, &found));
        let mut rules = GitignoreBuilder::new(path);
        let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
        for line in text.trim_start_matches('\u{feff}').lines() {
            _ = rules.add_line(None, line);
        }
        folder.rules = rules.build().ok().map(|rules| (stamp.settled(self.now), rules));
    }

    fn count(&self, entries: u64, bytes: u64) -> Result<()> {
        let limits = self.limits;
        let excess = if self.entries.fetch_add(entries, Relaxed) + entries > limits.entries {
            format!("has over {} files", limits.entries)
        } else if self.bytes.fetch_add(bytes, Relaxed) + bytes > limits.tree_bytes {
            format!("holds over {} MB", limits.tree_bytes >> 20)
        } else if self.started.elapsed() > WALK_TIME {
            format!("takes over {} seconds to list", WALK_TIME.as_secs())
        } else {
            return Ok(());
        };
        Err(Error::too_large(format!("the workspace {excess}, not counting ignored folders")))
    }
}

impl Folder {
    fn gather_unread<'a>(&'a mut self, path: &Path, unread: &mut Vec<(PathBuf, &'a mut Entry)>) {
        for entry in &mut self.entries {
            if entry.unread.is_some() {
                unread.push((entry.path(path), entry));
            } else if let Some(inside) = entry.inside.as_mut().filter(|inside| inside.changed) {
                inside.gather_unread(&path.join(OsStr::from_bytes(entry.name.to_bytes())), unread);
            }
        }
    }

    fn list(&mut self, batch: &mut Batch) -> Result<Id> {
        if let (false, Some(listing)) = (std::mem::take(&mut self.changed), self.listing) {
            return Ok(listing);
        }
        let mut nodes = Vec::with_capacity(self.entries.len());
        for entry in self.entries.iter_mut().filter(|entry| entry.version != Version::Absent) {
            let listing = entry.inside.as_mut().map(|inside| inside.list(batch)).transpose()?;
            let origin = entry.version.id().and(entry.origin);
            let node = Node { version: entry.version, ignored: entry.ignored, listing, origin };
            nodes.push((entry.name.to_bytes(), node));
        }
        let bytes = postcard::to_stdvec(&nodes).map_err(Error::failed)?;
        Ok(*self.listing.insert(batch.add(bytes, self.listing)?))
    }
}

impl Entry {
    fn path(&self, folder: &Path) -> PathBuf {
        folder.join(OsStr::from_bytes(self.name.to_bytes()))
    }

    fn read(&mut self, path: &Path, now: i64, batch: &mut Batch) -> std::io::Result<()> {
        let Some(stamp) = self.unread.take() else { return Ok(()) };
        let known = self.version.id();
        self.version = match fs::symlink_metadata(path) {
            Ok(found) if found.ino() == stamp.inode && !found.is_dir() => {
                self.origin = Some(Origin::of(&found));
                Version::read(path, &found, |bytes| batch.add(bytes, known))?
            }
            // Replaced since the walk, perhaps by way of a link that leads out of the workspace.
            _ => Version::Unsaved { size: stamp.size, modified: stamp.modified },
        };
        self.stamp = self.version.id().and(stamp.settled(now));
        Ok(())
    }
}
