//! Puts new bytes in the place of old ones, so that a full disk or a kill leaves one or the other.
//!
//! New content is staged beside its file and renamed over it. Waiting for the disk, and freeing the old file's blocks,
//! each take milliseconds, so both are left to a thread that starts on them at once.

use std::{
    ffi::OsStr,
    fs::{File, Metadata},
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt, fchown},
    path::{Path, PathBuf},
    sync::{LazyLock, mpsc},
};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use papr_protocol::{Error, Result};
use rustix::{
    fs::{self as sys, OFlags, RenameFlags, XattrFlags},
    io::Errno,
};

use super::path;

pub struct Replacement {
    pub real: PathBuf,
    pub shown: String,
    pub original: Option<Original>,
    /// None deletes the file.
    pub after: Option<Vec<u8>>,
}

/// A file as it was when it was locked. The lock lasts while this does.
pub struct Original {
    pub file: File,
    pub found: Metadata,
    pub bytes: Vec<u8>,
}

impl Replacement {
    pub fn before(&self) -> Option<&[u8]> {
        self.original.as_ref().map(|original| &original.bytes[..])
    }
}

pub fn changed() -> Error {
    Error::conflict("it has changed since it was read. Read it again")
}

pub fn all(replacements: Vec<Replacement>) -> Result<()> {
    let mut made = Vec::new();
    let written = commit(&replacements, &mut made).inspect_err(|_| {
        for (parent, name) in made.iter().rev() {
            _ = parent.remove_dir(name);
        }
    })?;
    drop(made);
    let originals = replacements.into_iter().filter_map(|replacement| replacement.original);
    let replaced = originals.map(|original| original.file).inspect(|file| _ = file.unlock());
    written.into_iter().chain(replaced).for_each(settle);
    Ok(())
}

/// The folders that a write has made, each with its parent.
type Made<'a> = Vec<(Dir, &'a OsStr)>;

/// Gives the files that hold new bytes.
fn commit<'a>(replacements: &'a [Replacement], made: &mut Made<'a>) -> Result<Vec<File>> {
    let failed = |replacement: &Replacement, error: Error| Error {
        message: format!("{}: {error}. No file was changed", replacement.shown),
        ..error
    };
    let mut staged = Vec::with_capacity(replacements.len());
    for replacement in replacements {
        let step = Staged::new(
            &replacement.real,
            replacement.original.as_ref(),
            replacement.after.as_deref(),
            made,
        );
        staged.push((replacement, step.map_err(|error| failed(replacement, error.into()))?));
    }
    for (replacement, step) in &staged {
        if replacement.original.as_ref().is_some_and(|original| !step.still_holds(original)) {
            return Err(failed(replacement, changed()));
        }
    }
    // Only a write in place can still run out of room, and it is the one that needs none to be undone.
    staged.sort_by_key(|(_, step)| !matches!(step.action, Action::InPlace(_)));
    for index in 0..staged.len() {
        let (replacement, step) = &mut staged[index];
        let replacement = *replacement;
        let Err(error) = step.apply(replacement.before(), replacement.after.as_deref()) else {
            continue;
        };
        for (earlier, step) in staged[..index].iter().rev() {
            if let Err(cause) = step.undo(earlier) {
                let (path, earlier) = (&replacement.shown, &earlier.shown);
                return Err(Error::failed(format!(
                    "{path}: {error}. {earlier} could not be put back ({cause}). `papr rewind` restores it"
                )));
            }
        }
        let error =
            if error.kind() == io::ErrorKind::AlreadyExists { changed() } else { error.into() };
        return Err(failed(replacement, error));
    }
    Ok(staged.into_iter().filter_map(|(_, mut step)| step.take_file()).collect())
}

/// One change, with everything done that does not yet show.
struct Staged<'a> {
    folder: Dir,
    name: &'a OsStr,
    /// Removed on drop.
    temporary: Option<String>,
    action: Action,
}

enum Action {
    Rename(File),
    /// For a file that a rename would part from its other names, its owner or its mount.
    InPlace(File),
    Delete,
}

impl<'a> Staged<'a> {
    fn new(
        real: &'a Path,
        original: Option<&Original>,
        bytes: Option<&[u8]>,
        made: &mut Made<'a>,
    ) -> io::Result<Self> {
        let (folder, name) = real.parent().zip(real.file_name()).ok_or(Errno::ISDIR)?;
        let mut staged = Self {
            folder: make_folder(folder, made)?,
            name,
            temporary: None,
            action: Action::Delete,
        };
        let Some(bytes) = bytes else { return Ok(staged) };
        staged.action = match original {
            None => Action::Rename(staged.write_temporary(bytes, 0o666)?),
            Some(original) => {
                // A rename would get past the file's own permissions.
                sys::accessat(&staged.folder, name, sys::Access::WRITE_OK, sys::AtFlags::empty())?;
                match staged.write_twin(original, bytes)? {
                    Some(twin) => Action::Rename(twin),
                    None => staged.in_place()?,
                }
            }
        };
        Ok(staged)
    }

    fn in_place(&self) -> io::Result<Action> {
        path::open_at(&self.folder, self.name.as_ref(), OFlags::WRONLY | OFlags::NONBLOCK)
            .map(Action::InPlace)
    }

    fn write_temporary(&mut self, bytes: &[u8], mode: u32) -> io::Result<File> {
        let name = format!(".papr-{:016x}.tmp", fastrand::u64(..));
        let mut file = self
            .folder
            .open_with(&name, OpenOptions::new().write(true).create_new(true).mode(mode))?;
        self.temporary = Some(name);
        file.write_all(bytes)?;
        Ok(file.into_std())
    }

    /// A temporary file that is like the original in all but content, if there can be one.
    fn write_twin(&mut self, original: &Original, bytes: &[u8]) -> io::Result<Option<File>> {
        if original.found.nlink() > 1 {
            return Ok(None);
        }
        match self.write_temporary(bytes, 0o600) {
            Ok(twin) => Ok(copy_attributes(original, &twin).is_ok().then_some(twin)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Editors take no lock, and the barrier may have taken a while.
    fn still_holds(&self, original: &Original) -> bool {
        let now = path::open_at(&self.folder, self.name.as_ref(), path::READ);
        let (then, size) = (&original.found, original.found.len());
        now.is_ok_and(|file| {
            file.metadata().is_ok_and(|now| {
                (now.dev(), now.ino(), now.len()) == (then.dev(), then.ino(), size)
            }) && super::read::read_range(&file, 0, size, size)
                .is_ok_and(|bytes| bytes == original.bytes)
        })
    }

    fn apply(&mut self, before: Option<&[u8]>, after: Option<&[u8]>) -> io::Result<()> {
        let (old, new) = (before.unwrap_or_default(), after.unwrap_or_default());
        match (&self.action, &self.temporary) {
            (Action::Rename(_), Some(temporary)) => {
                match self.rename(temporary, before.is_some()) {
                    // The file is a mount of its own, as a container's single shared file is.
                    Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                        self.action = self.in_place()?;
                        self.apply(before, after)
                    }
                    renamed => renamed.map(|()| self.temporary = None),
                }
            }
            (Action::InPlace(file), _) => {
                overwrite(file, old, new).inspect_err(|_| _ = overwrite(file, new, old))
            }
            _ => self.folder.remove_file(self.name),
        }
    }

    fn rename(&self, temporary: &str, replace: bool) -> io::Result<()> {
        if !replace {
            match sys::renameat_with(
                &self.folder,
                temporary,
                &self.folder,
                self.name,
                RenameFlags::NOREPLACE,
            ) {
                // Not every file system has the flag.
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP)
                    if !self.folder.exists(self.name) => {}
                renamed => return Ok(renamed?),
            }
        }
        self.folder.rename(temporary, &self.folder, self.name)
    }

    fn undo(&self, replacement: &Replacement) -> io::Result<()> {
        let after = replacement.after.as_deref();
        match (&self.action, &replacement.original) {
            (_, None) => self.folder.remove_file(self.name),
            (Action::InPlace(file), Some(original)) => {
                overwrite(file, after.unwrap_or_default(), &original.bytes)
            }
            (_, Some(original)) => {
                let mut back = Staged {
                    folder: self.folder.try_clone()?,
                    name: self.name,
                    temporary: None,
                    action: Action::Delete,
                };
                let file = back.write_temporary(&original.bytes, 0o600)?;
                _ = copy_attributes(original, &file);
                back.action = Action::Rename(file);
                back.apply(after, Some(&original.bytes))
            }
        }
    }

    fn take_file(&mut self) -> Option<File> {
        match std::mem::replace(&mut self.action, Action::Delete) {
            Action::Rename(file) | Action::InPlace(file) => Some(file),
            Action::Delete => None,
        }
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            _ = self.folder.remove_file(temporary);
        }
    }
}

fn make_folder<'a>(real: &'a Path, made: &mut Made<'a>) -> io::Result<Dir> {
    match (path::open_folder(real), real.parent().zip(real.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            let parent = make_folder(parent, made)?;
            let created = parent.create_dir(name);
            let folder = path::open_subfolder(&parent, name);
            match created {
                Ok(()) => made.push((parent, name)),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
            folder
        }
        (opened, _) => opened,
    }
}

/// One write, from the first byte that differs. Going back needs no new room, so it works on a full disk.
fn overwrite(file: &File, old: &[u8], new: &[u8]) -> io::Result<()> {
    let same = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    file.write_all_at(&new[same..], same as u64)?;
    file.set_len(new.len() as u64)
}

/// Owner, group, extended attributes (access lists among them) and mode.
fn copy_attributes(original: &Original, twin: &File) -> io::Result<()> {
    let (old, new) = (&original.found, twin.metadata()?);
    if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
        fchown(twin, Some(old.uid()), Some(old.gid()))?;
    }
    let names = attribute_names(&original.file)?;
    for inherited in attribute_names(twin)?.iter().filter(|name| !names.contains(name)) {
        sys::fremovexattr(twin, &inherited[..])?;
    }
    for name in &names {
        let mut value = vec![0; sys::fgetxattr_query(&original.file, &name[..])?];
        let length = sys::fgetxattr(&original.file, &name[..], &mut value[..])?;
        sys::fsetxattr(twin, &name[..], &value[..length], XattrFlags::empty())?;
    }
    twin.set_permissions(old.permissions())
}

fn attribute_names(file: &File) -> io::Result<Vec<Vec<u8>>> {
    let mut list = match sys::flistxattr_query(file) {
        Ok(0) | Err(Errno::NOTSUP) => return Ok(Vec::new()),
        length => vec![0_u8; length?],
    };
    let length = sys::flistxattr(file, &mut list[..])?;
    Ok(list[..length]
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
        .map(Vec::from)
        .collect())
}

/// Has the file flushed and closed without waiting, unless the disk has fallen far behind.
fn settle(file: File) {
    fn flush(file: File) {
        if file.metadata().is_ok_and(|found| found.nlink() > 0)
            && let Err(error) = file.sync_data()
        {
            tracing::warn!("a written file could not be flushed to disk: {error}");
        }
    }

    static QUEUE: LazyLock<mpsc::SyncSender<File>> = LazyLock::new(|| {
        let (queue, files) = mpsc::sync_channel(128);
        _ = std::thread::Builder::new()
            .name("flush".into())
            .spawn(|| files.into_iter().for_each(flush));
        queue
    });
    if let Err(mpsc::TrySendError::Full(file) | mpsc::TrySendError::Disconnected(file)) =
        QUEUE.try_send(file)
    {
        flush(file);
    }
}

/// Replaces a regular file's bytes for the kernel's own ends, with no grant and no barrier.
pub(crate) fn replace_content(real: &Path, bytes: Vec<u8>) -> Result<()> {
    let (file, size) = super::read::open_regular(real)?;
    let old = super::read::read_range(&file, 0, size, size)?;
    let original = Some(Original { found: file.metadata()?, file, bytes: old });
    let shown = real.display().to_string();
    all(vec![Replacement { real: real.into(), shown, original, after: Some(bytes) }])
}
