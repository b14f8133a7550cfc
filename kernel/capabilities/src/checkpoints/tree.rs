//! What a snapshot knows of a path, and how two snapshots differ.
//!
//! A folder's listing is a blob, since a git tree has no room for full modes, empty folders or what was left out.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Read},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use papr_protocol::{Error, Result};
use serde::{Deserialize, Serialize};

use super::objects::{Id, Objects};

/// The largest file that is saved.
pub const FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Version {
    #[default]
    Absent,
    File {
        id: Id,
        mode: u32,
    },
    Link {
        id: Id,
    },
    Folder {
        mode: u32,
    },
    /// A file that is too large, unreadable or special.
    Unsaved {
        size: u64,
        modified: i64,
    },
    /// A folder that was not entered.
    Skipped,
}

impl Version {
    pub fn id(self) -> Option<Id> {
        match self {
            Self::File { id, .. } | Self::Link { id } => Some(id),
            _ => None,
        }
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Folder { .. } | Self::Skipped)
    }

    /// What is at `path`, which `found` describes. `save` gets a file's bytes or a link's target.
    pub fn read(
        path: &Path,
        found: &fs::Metadata,
        save: impl FnOnce(Vec<u8>) -> io::Result<Id>,
    ) -> io::Result<Self> {
        let mode = found.mode() & 0o7777;
        if found.is_dir() {
            return Ok(Self::Folder { mode });
        }
        if found.is_symlink() {
            if let Ok(target) = fs::read_link(path) {
                return Ok(Self::Link { id: save(target.into_os_string().into_vec())? });
            }
        } else if let Some(bytes) = read_file(path, found) {
            return Ok(Self::File { id: save(bytes)?, mode });
        }
        Ok(Self::Unsaved {
            size: found.len(),
            modified: nanoseconds(found.mtime(), found.mtime_nsec()),
        })
    }
}

pub fn nanoseconds(seconds: i64, fraction: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(fraction)
}

/// None unless it is still the same regular file, and not too large.
pub fn read_file(path: &Path, found: &fs::Metadata) -> Option<Vec<u8>> {
    if !found.is_file() || found.len() > FILE_BYTES {
        return None;
    }
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    if file.metadata().ok()?.ino() != found.ino() {
        return None;
    }
    let mut bytes = Vec::with_capacity(found.len() as usize + 1);
    file.take(FILE_BYTES + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= FILE_BYTES).then_some(bytes)
}

/// Whether a file's time is before `moment` for sure, given that its clock goes in ticks.
pub fn is_before(time: i64, moment: i64) -> bool {
    time < moment - if time % 10_000_000 == 0 { 2_100_000_000 } else { 25_000_000 }
}

/// What a file keeps when it is moved.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    inode: u64,
    /// None for a file with other names, which outlives this one.
    born: Option<i64>,
}

impl Origin {
    pub fn of(found: &fs::Metadata) -> Self {
        let born = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let born = born.map(|time| time.as_nanos() as i64).filter(|time| *time > 0);
        let born = born.unwrap_or_else(|| nanoseconds(found.mtime(), found.mtime_nsec()));
        Self { inode: found.ino(), born: (found.nlink() == 1).then_some(born) }
    }
}

/// One line of a folder's listing.
#[derive(Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Node {
    pub version: Version,
    pub ignored: bool,
    /// Of a folder that was entered.
    pub listing: Option<Id>,
    /// Of a file or link that was saved.
    pub origin: Option<Origin>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// Relative where it is in the workspace. Not a `PathBuf`, which serde wants to be UTF-8.
    pub path: OsString,
    pub before: Version,
    pub after: Version,
    pub by_command: bool,
    pub ignored: bool,
    /// `after` is older than the command, and came from a place that is not saved.
    #[serde(skip)]
    pub moved_in: bool,
}

impl Change {
    pub fn new(path: &Path, before: Version, after: Version) -> Self {
        Self {
            path: path.into(),
            before,
            after,
            by_command: false,
            ignored: false,
            moved_in: false,
        }
    }
}

pub fn listing(objects: &Objects, id: Id) -> Result<Vec<(Vec<u8>, Node)>> {
    postcard::from_bytes(&objects.get(id)?).map_err(Error::failed)
}

/// The changes from one snapshot to another. The first was taken at `began`.
pub fn diff(objects: &Objects, before: Id, after: Id, began: i64) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    let (mut saved, mut older) = (HashSet::new(), Vec::new());
    let mut folders = vec![(PathBuf::new(), [Some(before), Some(after)])];
    while let Some((folder, sides)) = folders.pop() {
        if sides[0] == sides[1] {
            continue;
        }
        let mut pairs = BTreeMap::<_, [Node; 2]>::new();
        for (side, id) in sides.into_iter().enumerate() {
            for (name, node) in id.map(|id| listing(objects, id)).transpose()?.unwrap_or_default() {
                pairs.entry(name).or_default()[side] = node;
            }
        }
        for (name, [old, new]) in pairs {
            // When the ignore rules change, a folder that one side did not enter was neither filled nor emptied.
            let unseen = [old, new].iter().any(|node| node.version == Version::Skipped);
            if old == new || unseen && old.version.is_folder() && new.version.is_folder() {
                continue;
            }
            let path = folder.join(OsStr::from_bytes(&name));
            saved.extend(old.origin.map(|origin| origin.inode));
            if old.version != new.version {
                if let Some(Origin { inode, born: Some(born) }) = new.origin
                    && is_before(born, began)
                {
                    older.push((changes.len(), inode));
                }
                changes.push(Change {
                    path: path.clone().into(),
                    before: old.version,
                    after: new.version,
                    by_command: true,
                    ignored: if old.version == Version::Absent { new.ignored } else { old.ignored },
                    moved_in: false,
                });
            }
            folders.push((path, [old.listing, new.listing]));
        }
    }
    for (at, inode) in older {
        changes[at].moved_in = !saved.contains(&inode);
    }
    Ok(changes)
}
