//! An author's builds, and how a running Papr takes them on.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use papr_authoring::{COMPONENT, Recipe, archive};
use papr_capabilities::Places;
use papr_protocol::{Description, Error, Result};

use super::{
    fetch::{digest_of_built, read_component},
    index::{self, Record},
    package::{Declared, keep},
    rights::Rights,
};
use crate::runtime::Runtime;

/// A plugin's folder, whose plugin.wasm has passed every check that installing makes.
pub struct Built {
    pub name: String,
    pub folder: PathBuf,
    /// If it is installed from this folder: whether this build has taken that one's place, or why not.
    pub reloaded: Option<Result<()>>,
    pub(super) declared: Declared,
    pub(super) record: Record,
    pub(super) wasm: Vec<u8>,
    manifest: Vec<u8>,
}

/// Builds the plugin in a folder with the caller's own rights. It needs no kernel, and works in a sandbox.
pub fn build(places: &Places, folder: &Path) -> Result<Built> {
    let build = || {
        let folder = places.start.join(folder).canonicalize().map_err(Error::invalid)?;
        if let Some(recipe) = Recipe::of(&folder, &Declared::read(&folder)?.0.manifest.build) {
            recipe.run(&folder)?;
        }
        Built::read(places, &folder)
    };
    let mut built = build().map_err(|error| error.about(folder.display()))?;
    // A sandboxed command cannot read the index, let alone write it.
    if index::all(places).is_ok_and(|records| records.iter().any(|old| built.is_source_of(old))) {
        built.reloaded = Some(built.take_on(places, true));
    }
    Ok(built)
}

/// The archive's usual name, and its bytes.
pub fn pack(built: &Built) -> Result<(String, Vec<u8>)> {
    let stem = format!("{}-{}", built.name, built.declared.manifest.version);
    Ok((
        format!("{}.tar.gz", stem.trim_end_matches('-')),
        archive::pack(&built.manifest, &built.wasm)?,
    ))
}

impl Built {
    /// Whether its manifest takes a setting or a secret from this environment variable.
    pub fn reads_variable(&self, name: &str) -> bool {
        let manifest = &self.declared.manifest;
        let settings = manifest.settings.values().map(|setting| &setting.env);
        let credentials = manifest.credentials.values().map(|credential| &credential.env);
        let keys = manifest.presets.values().map(|preset| &preset.key_env);
        settings.chain(credentials).chain(keys).flatten().any(|own| own == name)
    }

    fn read(places: &Places, folder: &Path) -> Result<Self> {
        let stamp = index::stamp(&folder.join(COMPONENT));
        let ((declared, manifest), wasm) = (Declared::read(folder)?, read_component(folder)?);
        let digest = digest_of_built(&manifest, &wasm);
        let record = Record { digest, stamp, ..declared.with(places, &wasm)? };
        let (name, folder) = (record.name.clone(), folder.to_owned());
        Ok(Self { name, folder, reloaded: None, declared, record, wasm, manifest })
    }

    fn is_source_of(&self, record: &Record) -> bool {
        record.follows && Path::new(&record.source) == self.folder
    }

    /// Puts the new code under the grant that the old had. Unless the user asks, the builder may be the agent.
    fn take_on(&self, places: &Places, by_user: bool) -> Result<()> {
        index::change(places, |records| {
            for old in records.iter_mut().filter(|old| self.is_source_of(old)) {
                let why = match () {
                    () if old.manifest.get() != self.record.manifest.get() => {
                        "its manifest has changed"
                    }
                    () if !by_user
                        && old.component != self.record.component
                        && Rights::of(&self.declared.manifest).beyond_agent =>
                    {
                        "it has rights that the agent has not"
                    }
                    // With another plugin's name for one, it could push that plugin out.
                    () if !by_user && !names(&self.record)?.is_subset(&names(old)?) => {
                        "it has new tools or commands"
                    }
                    () => {
                        keep(places, &self.record, &self.wasm)?;
                        let (identity, source) = (old.identity.clone(), old.source.clone());
                        *old = Record { identity, source, follows: true, ..self.record.clone() };
                        continue;
                    }
                };
                return Err(Error::denied(format!(
                    "{why}. To use the new build, run `papr plugin update {}`",
                    old.name
                )));
            }
            Ok(())
        })
    }
}

fn names(record: &Record) -> Result<HashSet<String>> {
    let Description { tools, commands, .. } = serde_json::from_str(record.description.get())?;
    let commands = commands.into_iter().map(|command| format!("/{}", command.name));
    Ok(tools.into_iter().map(|tool| tool.name).chain(commands).collect())
}

impl Runtime {
    pub(crate) fn plugins_have_changed(&self) -> bool {
        let installed = &self.loaded().catalog.installed;
        let mut watched = installed.watched.iter();
        index::stamp(&index::file(&self.places)) != installed.stamp
            || watched.any(|(folder, seen)| index::stamp(&folder.join(COMPONENT)) != *seen.lock())
    }

    /// Takes on what has been installed, removed or rebuilt since the plugins were read. Gives warnings.
    pub(crate) async fn refresh_plugins(self: &Arc<Self>) -> Vec<String> {
        let (loaded, mut warnings) = (self.loaded(), Vec::new());
        let installed = &loaded.catalog.installed;
        for (folder, seen) in &installed.watched {
            let stamp = index::stamp(&folder.join(COMPONENT));
            if stamp.is_none() || std::mem::replace(&mut *seen.lock(), stamp.clone()) == stamp {
                continue;
            }
            let (places, own) = (self.places.clone(), folder.clone());
            let take = move || Built::read(&places, &own)?.take_on(&places, false);
            let taken = tokio::task::spawn_blocking(take).await.map_err(Error::failed);
            if let Err(error) = taken.flatten() {
                let folder = folder.display();
                warnings.push(format!("The plugin from {folder} stays as it was: {error}."));
            }
        }
        if index::stamp(&index::file(&self.places)) != installed.stamp {
            match self.reload().await {
                Ok(()) => warnings.extend(self.loaded().catalog.warnings.iter().cloned()),
                Err(error) => warnings.push(format!("The plugins were not read again: {error}")),
            }
        }
        warnings
    }
}
