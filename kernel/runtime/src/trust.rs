//! Which of a project's files the user trusts to run things or widen grants, kept by their content.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
};

use papr_capabilities::Places;
use papr_compiler::digest;
use papr_protocol::{Error, Result, request};

use crate::places::{read_optional, write_private};

const MAX_FILES: usize = 2000;
const MAX_FILE_BYTES: u64 = 200 << 20;

pub(crate) struct Trust {
    workspace: PathBuf,
    file: PathBuf,
    /// `--trust`: for this run, whatever the files hold.
    everything: bool,
}

/// None if there is no such file. A link cannot make it read what is outside the project, or wait on a device.
pub(crate) fn read_project_file(workspace: &Path, relative: &str) -> Result<Option<Vec<u8>>> {
    let Ok(path) = workspace.join(relative).canonicalize() else { return Ok(None) };
    if !path.starts_with(workspace) || !path.is_file() {
        return Err(Error::denied(format!("{relative} is not a plain file within the project")));
    }
    let mut bytes = Vec::new();
    let read = std::fs::File::open(&path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::io(relative, error))? as u64 > MAX_FILE_BYTES {
        return Err(Error::too_large(format!("{relative} is over 200 MB")));
    }
    Ok(Some(bytes))
}

impl Trust {
    pub fn new(places: &Places, everything: bool) -> Self {
        let name = digest(places.workspace.as_os_str().as_encoded_bytes());
        Self {
            workspace: places.workspace.clone(),
            file: places.data.join("trust").join(&name[..32]),
            everything,
        }
    }

    /// Each trusted file's hash. A record that cannot be read trusts nothing.
    fn record(&self) -> BTreeMap<String, String> {
        let bytes = read_optional(&self.file).ok().flatten();
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    /// Takes the content that will be used, so that the file cannot change between the check and the use.
    pub fn covers(&self, relative: &str, content: &[u8]) -> bool {
        self.everything || self.remembers(relative, content)
    }

    /// The same, whatever this run's flags say.
    pub fn remembers(&self, relative: &str, content: &[u8]) -> bool {
        self.record().get(relative) == Some(&digest(content))
    }

    /// Trusts one file, which the user's own command has written.
    pub fn add(&self, relative: &str, content: &[u8]) -> Result<()> {
        let mut record = self.record();
        record.insert(relative.into(), digest(content));
        write_private(&self.file, &serde_json::to_vec_pretty(&record)?)
    }

    /// `roots` are the files and folders that need trust.
    pub fn status(&self, roots: &[String]) -> Result<request::Trust> {
        let (present, record) = (self.present(roots)?, self.record());
        let trusted =
            self.everything || present.iter().all(|(path, hash)| record.get(path) == Some(hash));
        Ok(request::Trust { trusted, files: present.into_keys().collect() })
    }

    pub fn set(&self, roots: &[String], trusted: bool) -> Result<()> {
        let record = if trusted { self.present(roots)? } else { BTreeMap::new() };
        write_private(&self.file, &serde_json::to_vec_pretty(&record)?)
    }

    fn present(&self, roots: &[String]) -> Result<BTreeMap<String, String>> {
        let (mut found, mut left) = (BTreeMap::new(), roots.to_vec());
        while let Some(relative) = left.pop() {
            let path = self.workspace.join(&relative);
            if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                for entry in path.read_dir().map_err(|error| Error::io(&relative, error))? {
                    let name = entry?.file_name().to_string_lossy().into_owned();
                    // A plugin's build folder is not part of it.
                    left.extend(
                        (name != "target" && name != ".git").then(|| format!("{relative}/{name}")),
                    );
                }
            } else if let Some(bytes) = read_project_file(&self.workspace, &relative)? {
                found.insert(relative, digest(&bytes));
            }
            if found.len() + left.len() > MAX_FILES {
                return Err(Error::too_large(format!(
                    "the project has over {MAX_FILES} files that need trust"
                )));
            }
        }
        Ok(found)
    }
}
