//! Carries out a plan on the user's files.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::Path,
};

use papr_protocol::{Error, Result};

use super::{
    objects::{Id, Objects},
    plan::{current, linkless},
    tree::{Change, Version},
};

/// Saves what is about to be replaced, so that the rewind can be undone.
pub fn save_current(workspace: &Path, objects: &Objects, moves: &[Change]) -> Result<()> {
    let mut batch = objects.batch();
    for change in moves {
        if current(&workspace.join(&change.path), |bytes| batch.add(bytes, None))? != change.before
        {
            return Err(changed().about(change.path.display()));
        }
    }
    Ok(batch.flush()?)
}

pub fn apply(workspace: &Path, objects: &Objects, moves: &[Change]) -> Result<()> {
    let each = |change: &Change, act: &dyn Fn(&Path) -> Result<()>| {
        act(&workspace.join(&change.path)).map_err(|error| error.about(change.path.display()))
    };
    // A rename replaces a file or a link in one step. Whatever else is in the way goes first, from the bottom up.
    let cleared = |change: &Change| {
        change.before != Version::Absent
            && (change.after == Version::Absent
                || change.before.is_folder() != change.after.is_folder())
    };
    for change in moves.iter().rev().filter(|change| cleared(change)) {
        each(change, &|real| {
            expect(real, change.before)?;
            Ok(if change.before.is_folder() {
                fs::remove_dir(real)
            } else {
                fs::remove_file(real)
            }?)
        })?;
    }
    for change in moves.iter().filter(|change| change.after != Version::Absent) {
        each(change, &|real| {
            let before = if cleared(change) { Version::Absent } else { change.before };
            expect(real, before)?;
            put(real, objects, &Change { before, ..change.clone() })
        })?;
    }
    // A folder gets its mode last, since that may forbid filling it.
    for change in moves.iter().rev() {
        if let Version::Folder { mode } = change.after {
            each(change, &|real| Ok(fs::set_permissions(real, Permissions::from_mode(mode))?))?;
        }
    }
    Ok(())
}

fn changed() -> Error {
    Error::conflict("something changed it during the rewind")
}

fn expect(real: &Path, version: Version) -> Result<()> {
    if current(real, |bytes| Ok(Id::of(&bytes)))? == version { Ok(()) } else { Err(changed()) }
}

fn put(real: &Path, objects: &Objects, change: &Change) -> Result<()> {
    let folder = real.parent().ok_or_else(changed)?;
    make_folder(folder)?;
    let mut temporary = tempfile::Builder::new();
    temporary.prefix(".papr-").suffix(".tmp");
    match change.after {
        Version::File { id, mode } => {
            let (bytes, mode) = (objects.get(id)?, Permissions::from_mode(mode));
            // A file keeps its owner, attributes and other names, unless a command may have made it a name of another.
            let same_file = linkless(real).filter(|found| {
                found.is_file()
                    && !found.permissions().readonly()
                    && (found.nlink() == 1 || !change.by_command)
            });
            if let (Some(_), Version::File { .. }) = (same_file, change.before) {
                crate::fs::replace_content(real, bytes)?;
                return Ok(File::open(real)?.set_permissions(mode)?);
            }
            let mut file = temporary.tempfile_in(folder)?;
            file.write_all(&bytes)?;
            file.as_file().set_permissions(mode)?;
            file.persist(real).map_err(io::Error::from)?;
        }
        Version::Link { id } => {
            let target = objects.get(id)?;
            let link =
                temporary.make_in(folder, |path| symlink(OsStr::from_bytes(&target), path))?;
            link.persist(real).map_err(io::Error::from)?;
        }
        _ => make_folder(real)?,
    }
    Ok(())
}

/// Never goes through a link, which a command may have pointed anywhere.
fn make_folder(real: &Path) -> Result<()> {
    match (linkless(real), real.parent()) {
        (Some(found), _) if found.is_dir() => Ok(()),
        (None, Some(parent)) => make_folder(parent).and_then(|()| Ok(fs::create_dir(real)?)),
        _ => Err(changed()),
    }
}
