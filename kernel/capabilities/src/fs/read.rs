//! Reads one file, or what is known about it.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use papr_protocol::{Error, FileUse, Result};

use super::{
    Contents, Grant, Kind, MAX_BYTES, Metadata, by_size, hash,
    path::{self, shown},
    policy::{Access, admit},
};
use crate::Scope;

pub async fn stat(scope: &Scope, grant: &Grant, path: &str) -> Result<Option<Metadata>> {
    let real = admit(scope, grant, path, Access::Look).await?;
    let path = shown(&scope.places, &real);
    match look(&real) {
        Ok((kind, size)) => Ok(Some(Metadata { path, kind, size })),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::io(path, error)),
    }
}

pub async fn read(
    scope: &Scope,
    grant: &Grant,
    path: &str,
    offset: u64,
    limit: u64,
) -> Result<Contents> {
    let real = admit(scope, grant, path, Access::Read).await?;
    let path = shown(&scope.places, &real);
    let (file, size) = open_regular(&real).map_err(|error| error.about(&path))?;
    let limit = limit.min(MAX_BYTES);
    let (bytes, size, hash) = by_size(size, move || {
        if size > MAX_BYTES {
            return Ok((read_range(&file, offset.min(size), limit, size)?, size, None));
        }
        let mut bytes = read_range(&file, 0, MAX_BYTES, size)?;
        let (size, hash) = (bytes.len() as u64, hash(&bytes));
        bytes.truncate(offset.saturating_add(limit).min(size) as usize);
        bytes.drain(..offset.min(size) as usize);
        Ok((bytes, size, Some(hash)))
    })
    .await
    .map_err(|error| error.about(&path))?;
    let seen = scope.authority.seen(&path);
    // A tool that writes reads for itself: were that counted, an overwrite refused once would pass the second time.
    if !scope.authority.may_write() {
        scope.authority.used(FileUse { path: path.clone(), written: false, hash: hash.clone() });
    }
    Ok(Contents { path, bytes, size, hash, seen })
}

/// Kind and size, without opening the file itself.
pub fn look(real: &Path) -> io::Result<(Kind, u64)> {
    let (Some(folder), Some(name)) = (real.parent(), real.file_name()) else {
        return Ok((Kind::Folder, 0));
    };
    let found = path::open_folder(folder).and_then(|folder| folder.symlink_metadata(name));
    let found = found.map_err(|error| match error.kind() {
        io::ErrorKind::NotADirectory => io::Error::new(io::ErrorKind::NotFound, error),
        _ => error,
    })?;
    let kind = match &found {
        found if found.is_file() => Kind::File,
        found if found.is_dir() => Kind::Folder,
        found if found.is_symlink() => Kind::Link,
        _ => Kind::Other,
    };
    Ok((kind, found.len()))
}

/// Looks first, since merely opening a FIFO or a device has effects.
pub fn open_regular(real: &Path) -> Result<(File, u64)> {
    require_file(look(real)?.0)?;
    let file = path::open(real, path::READ)?;
    let opened = file.metadata()?;
    require_file(opened.file_type().into())?;
    Ok((file, opened.len()))
}

fn require_file(kind: Kind) -> Result<()> {
    let what = match kind {
        Kind::File => return Ok(()),
        Kind::Folder => "a folder",
        Kind::Link => "a symbolic link",
        Kind::Other => "a pipe, socket or device",
    };
    Err(Error::invalid(format!("it is {what}, not a regular file")))
}

/// `size` is the file's, as last seen.
pub fn read_range(mut file: &File, offset: u64, limit: u64, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit.min(size.saturating_sub(offset)) as usize + 1);
    file.seek(SeekFrom::Start(offset))?;
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
