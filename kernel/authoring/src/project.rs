//! A plugin's folder: made from a template, and read back as its sources.

use std::{
    fs,
    path::{Path, PathBuf},
};

use papr_protocol::{Error, Result};

use crate::{COMPONENT, Files, MAX_BYTES, Recipe, embedded};

pub const TEMPLATES: [&str; 5] = ["tool", "provider", "hook", "sub-agent", "javascript"];

const MAX_FILES: usize = 5000;
/// What tools keep in a project.
const NOT_SOURCES: [&str; 6] = [".CodePapr", ".git", ".papr", "target", "node_modules", COMPONENT];

pub fn check_name(name: &str) -> Result<()> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if name.len() <= 40
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(plain)
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name:?} is not a plugin's name. Use a lower-case letter, then up to 39 of those, digits and hyphens"
    )))
}

/// Makes the project `parent/name`.
pub fn create(parent: &Path, name: &str, template: &str) -> Result<PathBuf> {
    check_name(name)?;
    let own = format!("sdk/templates/{template}/");
    let is_rust = embedded(&own).any(|(path, _)| path == "src/lib.rs");
    let shared = embedded("sdk/templates/rust/").filter(|_| is_rust);
    let named = |(path, text): (&str, &str)| {
        let text = text.replace("my-plugin", name).replace("my_plugin", &name.replace('-', "_"));
        (path.to_owned(), text.into_bytes())
    };
    let files: Files = shared.chain(embedded(&own)).map(named).collect();
    let folder = parent.join(name);
    fs::create_dir(&folder).map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => {
            Error::invalid(format!("{} exists already. Choose another name", folder.display()))
        }
        _ => Error::io(&folder, error),
    })?;
    write_files(&folder, &files)?;
    // So that an editor finds the SDK before the first build.
    if is_rust {
        Recipe::Cargo.prepare(&folder)?;
    }
    Ok(folder)
}

/// A file that is already right is left alone, since cargo would take it for changed.
pub fn write_files(folder: &Path, files: &Files) -> Result<()> {
    for (name, bytes) in files {
        let path = folder.join(name);
        if fs::read(&path).ok().as_ref() != Some(bytes) {
            fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| fs::write(&path, bytes))
                .map_err(|error| Error::io(&path, error))?;
        }
    }
    Ok(())
}

/// All that the folder's own .gitignore files leave in, so that every checkout gives the same.
pub fn read_sources(folder: &Path) -> Result<Files> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).git_ignore(true).require_git(false);
    walk.filter_entry(|entry| NOT_SOURCES.iter().all(|name| entry.file_name() != *name));
    let (mut files, mut size) = (Files::new(), 0);
    for entry in walk.build() {
        let entry = entry.map_err(Error::failed)?;
        let path = entry.path();
        let name = path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
        let metadata = entry.metadata().map_err(Error::failed)?;
        if metadata.is_dir() {
            continue;
        }
        if !metadata.is_file() {
            return Err(Error::invalid(format!(
                "{name} is a link or a special file. Put a plain file there, or list it in .gitignore"
            )));
        }
        size += metadata.len();
        if size > MAX_BYTES || files.len() == MAX_FILES {
            return Err(Error::too_large(format!(
                "its sources are over {MAX_FILES} files or 200 MB. List what the build does not need in .gitignore"
            )));
        }
        files.insert(name, fs::read(path).map_err(|error| Error::io(path, error))?);
    }
    Ok(files)
}
