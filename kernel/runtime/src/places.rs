//! Finds the workspace and Papr's own folders, and writes the small files in those.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;
use papr_capabilities::Places;
use papr_protocol::{Error, Result};

pub fn find_places(folder: &Path) -> Result<Places> {
    let start =
        folder.canonicalize().map_err(|error| Error::invalid(error).about(folder.display()))?;
    if !start.is_dir() {
        return Err(Error::invalid(format!("{} is not a folder", folder.display())));
    }
    let base = etcetera::choose_base_strategy()
        .map_err(|error| Error::invalid(format!("{error}. Set HOME")))?;
    let home = resolved(base.home_dir());
    // A home folder that is a repository, as for dotfiles, is not the project of everything below it.
    let enclosing = start
        .ancestors()
        .take_while(|folder| *folder != home)
        .find(|folder| folder.join(".git").exists());
    let [config, data, cache] = match std::env::var_os("PAPR_HOME").filter(|root| !root.is_empty())
    {
        Some(root) => {
            let root = resolved(&std::path::absolute(root)?);
            [root.clone(), root.join("data"), root.join("cache")]
        }
        None => [base.config_dir(), base.data_dir(), base.cache_dir()]
            .map(|folder| resolved(&folder.join("papr"))),
    };
    Ok(Places {
        workspace: enclosing.unwrap_or(&start).to_owned(),
        start,
        home,
        config,
        data,
        cache,
    })
}

/// Without symbolic links, as far as it exists.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(path), _) => path,
        (Err(_), Some((parent, name))) => resolved(parent).join(name),
        (Err(_), None) => path.to_owned(),
    }
}

/// A path as manifests write it.
pub(crate) fn expand(places: &Places, path: &str) -> PathBuf {
    match path.split_once('/') {
        Some(("~", rest)) => places.home.join(rest),
        Some(("$config", rest)) => places.config.join(rest),
        _ => places.workspace.join(path),
    }
}

pub(crate) fn create_private_folder(folder: &Path) -> Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(|error| Error::io(folder, error))
}

/// None if there is no such file.
pub(crate) fn read_optional(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(|error| Error::io(path, error)),
    }
}

/// Replaces a file whole or not at all, with one that only its owner can read. A link to it stays a link.
pub(crate) fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let path = resolved(path);
    let folder = path.parent().unwrap_or(&path);
    create_private_folder(folder)?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(&path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| Error::io(&path, error))
}
