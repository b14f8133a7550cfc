//! Changes several files, all or none: judge, lock, compare, pass the barrier, then replace.

use std::{
    fs::{File, Metadata, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use papr_protocol::{Error, ErrorKind, FileUse, Result};
use papr_sandbox::secrets::adds_mask;

use super::{
    Change, Expected, Grant, MAX_BYTES, by_size, hash,
    path::{expand, resolve, shown},
    policy::{Access, check},
    read::{open_regular, read_range},
    replace::{self, Original, Replacement},
};
use crate::{FileChange, Scope};

/// Each file of a write holds up to three descriptors.
const MAX_FILES: usize = 200;

const LOCK_PATIENCE: Duration = Duration::from_secs(10);

pub async fn write(scope: &Scope, grant: &Grant, changes: Vec<Change>) -> Result<()> {
    if changes.len() > MAX_FILES {
        return Err(Error::too_large(format!(
            "At most {MAX_FILES} files can be changed at once. Split the change"
        )));
    }
    let mut admitted = Vec::with_capacity(changes.len());
    for change in changes {
        admitted.push((admit(scope, grant, &change).await?, change));
    }
    // Everybody locks in the same order, so nobody waits in a circle.
    admitted.sort_by(|(a, _), (b, _)| a.cmp(b));
    if let Some([_, (real, _)]) = admitted.windows(2).find(|pair| pair[1].0.starts_with(&pair[0].0))
    {
        return Err(twice().about(shown(&scope.places, real)));
    }

    let mut replacements: Vec<Replacement> = Vec::with_capacity(admitted.len());
    let mut uses = Vec::with_capacity(admitted.len());
    for (real, change) in admitted {
        let path = shown(&scope.places, &real);
        let original = lock(&real, &replacements).await.map_err(|error| error.about(&path))?;
        let size = original.as_ref().map_or(0, |(_, found)| found.len())
            + change.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64);
        let seen = scope.authority.seen(&path);
        let shown = path.clone();
        let compare = move || compare(real, shown, original, change, seen);
        let (replacement, hash) =
            by_size(size, compare).await.map_err(|error| error.about(&path))?;
        uses.push(FileUse {
            path,
            written: replacement.before() != replacement.after.as_deref(),
            hash,
        });
        replacements.push(replacement);
    }

    replacements.retain(|replacement| replacement.before() != replacement.after.as_deref());
    if !replacements.is_empty() {
        let files: Vec<_> = (replacements.iter())
            .map(|file| FileChange {
                path: &file.real,
                before: file.before(),
                after: file.after.as_deref(),
            })
            .collect();
        scope.authority.before_change(&files).await?;
        let size = files.iter().filter_map(|file| file.after).map(|bytes| bytes.len() as u64).sum();
        by_size(size, move || replace::all(replacements)).await?;
    }
    uses.into_iter().for_each(|file| scope.authority.used(file));
    Ok(())
}

async fn admit(scope: &Scope, grant: &Grant, change: &Change) -> Result<PathBuf> {
    let path = expand(&scope.places, &change.path)?;
    let real = match (&change.bytes, path.parent(), path.file_name()) {
        // Deleting a link must not delete its target.
        (None, Some(folder), Some(name)) => resolve(&scope.places, folder)?.join(name),
        _ => resolve(&scope.places, &path)?,
    };
    if change.path.ends_with('/') {
        return Err(Error::invalid("it names a folder, not a file").about(&change.path));
    }
    check(scope, grant, &real, Access::Write { blind: change.expected == Expected::Anything })
        .await?;
    Ok(real)
}

fn twice() -> Error {
    Error::invalid("two of the changes are to this same file. Make them one")
}

/// Opens the file, if there is one, and waits until no other writer has it, in this process or another.
async fn lock(real: &Path, held: &[Replacement]) -> Result<Option<(File, Metadata)>> {
    let started = Instant::now();
    loop {
        let file = match open_regular(real) {
            Err(error) if error.kind == ErrorKind::NotFound => return Ok(None),
            opened => opened?.0,
        };
        // A file system without locks is left with the comparison just before the rename.
        let busy = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let found = file.metadata()?;
        let identity = |found: &Metadata| (found.dev(), found.ino());
        if held
            .iter()
            .flat_map(|other| &other.original)
            .any(|other| identity(&other.found) == identity(&found))
        {
            return Err(twice());
        }
        // With no name left, it was replaced before the lock was ours.
        if !busy && found.nlink() > 0 {
            return Ok(Some((file, found)));
        }
        if started.elapsed() > LOCK_PATIENCE {
            return Err(Error::timeout(
                "another program has it locked. Try again when that is done",
            ));
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// Checks the change against the file as it is. Also gives the hash that the session will then have seen.
fn compare(
    real: PathBuf,
    shown: String,
    locked: Option<(File, Metadata)>,
    change: Change,
    seen: Option<String>,
) -> Result<(Replacement, Option<String>)> {
    let old_size = locked.as_ref().map_or(0, |(_, found)| found.len());
    if old_size.max(change.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64)) > MAX_BYTES {
        return Err(Error::too_large(format!(
            "it is over the limit of {} MB for a change",
            MAX_BYTES >> 20
        )));
    }
    let original = match locked {
        Some((file, found)) => {
            Some(Original { bytes: read_range(&file, 0, MAX_BYTES, old_size)?, file, found })
        }
        None => None,
    };
    let old_hash = original.as_ref().map(|original| hash(&original.bytes));
    match (&change.expected, &old_hash) {
        (Expected::Absent, Some(_)) => return Err(Error::conflict("it already exists")),
        (Expected::Hash(expected), found) if Some(expected) != found.as_ref() => {
            return Err(replace::changed());
        }
        _ => {}
    }
    if let (Some(original), Some(_)) = (&original, &change.bytes)
        && original.found.permissions().readonly()
    {
        return Err(Error::denied(
            "it is read-only. If it is meant to be changed, `chmod u+w` it first",
        ));
    }
    let before = original.as_ref().map_or(&[][..], |original| &original.bytes);
    if change.bytes.as_ref().is_some_and(|after| adds_mask(before, after)) {
        return Err(Error::denied(
            "the new text holds a mask, which only stands for a secret and would destroy it. Edit round that value, or ask the user to put it in",
        ));
    }
    // Changing part of a file does not show the session what somebody else did to the rest.
    let outdated = seen.filter(|seen| old_hash.as_ref().is_some_and(|old| old != seen));
    let seen = change.bytes.as_deref().map(|bytes| outdated.unwrap_or_else(|| hash(bytes)));
    Ok((Replacement { real, shown, original, after: change.bytes }, seen))
}
