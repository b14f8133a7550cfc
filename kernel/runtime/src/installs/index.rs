//! The one file that says what is installed, and the files that are kept for each plugin.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use papr_capabilities::Places;
use papr_protocol::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::places::{create_private_folder, read_optional, write_private};

/// A plugin as the user granted it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub name: String,
    /// See `Plugin::identity`.
    pub identity: String,
    /// The workspace that it is for. None: all of the user's.
    pub project: Option<PathBuf>,
    /// An absolute path, or a git URL.
    pub source: String,
    pub commit: Option<String>,
    /// Of the files that were taken from the source.
    pub digest: String,
    /// The digest of plugin.wasm.
    pub component: String,
    /// Its source is a folder, whose later builds it takes on.
    pub follows: bool,
    /// That of the folder's plugin.wasm.
    pub stamp: Option<String>,
    /// What its tools add to a request.
    pub offered_bytes: usize,
    pub manifest: Box<RawValue>,
    pub description: Box<RawValue>,
}

pub(crate) fn folder(places: &Places) -> PathBuf {
    places.data.join("plugins")
}

pub(super) fn file(places: &Places) -> PathBuf {
    folder(places).join("index.json")
}

pub(super) fn component(places: &Places, digest: &str) -> PathBuf {
    folder(places).join(format!("{digest}.wasm"))
}

/// Machine code, under its engine's fingerprint and its component's digest.
pub(super) fn code_cache(places: &Places) -> PathBuf {
    places.cache.join("code")
}

/// Changes whenever the file does.
pub(super) fn stamp(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    Some(format!("{}:{}:{}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}

pub(super) fn all(places: &Places) -> Result<Vec<Record>> {
    let path = file(places);
    let records = read_optional(&path)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    let broken = |error| {
        Error::failed(format!("{error}. Delete it, and install the plugins again"))
            .about(path.display())
    };
    Ok(records.map_err(broken)?.unwrap_or_default())
}

/// The user's and this project's, in the order of their installing.
pub(super) fn here(places: &Places) -> Result<Vec<Record>> {
    let mut records = all(places)?;
    records.retain(|record| record.project.as_ref().is_none_or(|own| *own == places.workspace));
    Ok(records)
}

/// Changes the index, while no other Papr does. The data and credentials of a plugin that leaves it go too.
pub(super) fn change<T>(
    places: &Places,
    edit: impl FnOnce(&mut Vec<Record>) -> Result<T>,
) -> Result<T> {
    let folder = folder(places);
    create_private_folder(&folder)?;
    let lock = fs::File::create(folder.join("index.lock"))?;
    lock.lock()?;
    let before = all(places)?;
    let mut records = before.clone();
    let result = edit(&mut records)?;
    write_private(&file(places), &serde_json::to_vec(&records)?)?;
    for old in before {
        if records.iter().all(|record| record.component != old.component) {
            fs::remove_file(component(places, &old.component)).ok();
            for engine in code_cache(places).read_dir().into_iter().flatten().flatten() {
                fs::remove_file(engine.path().join(&old.component)).ok();
            }
        }
        if records.iter().all(|record| record.identity != old.identity) {
            for kind in ["sqlite", "log", "old.log"] {
                fs::remove_file(folder.join(format!("{}.{kind}", old.identity))).ok();
            }
            crate::keys::forget(places, &old.identity)?;
        }
    }
    Ok(result)
}
