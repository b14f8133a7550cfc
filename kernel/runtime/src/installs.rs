//! Plugins that the user installs: where they come from, what they may do, and what is kept of them.
//!
//! Only the index grants anything, and it lies where no tool or sandboxed command can write. docs/plugins.md is the manual.

pub(crate) mod effects;
mod fetch;
pub(crate) mod index;
mod package;
mod pins;
mod rebuilt;
mod requests;
mod rights;
mod sandboxed;
mod settings;
mod trial;

use std::{collections::HashMap, path::PathBuf};

use index::Record;
use papr_capabilities::Places;
use papr_protocol::Result;
use parking_lot::Mutex;
use pins::Pins;
pub use rebuilt::{Built, build, pack};
pub use trial::{Verdict, test};

use crate::{
    catalog::Catalog,
    config::Config,
    manifest::Manifest,
    plugin::{Code, Plugin, Source},
    trust::Trust,
};

pub(crate) const PINS_FILE: &str = ".CodePapr/plugins.lock";

/// How much of each request installed plugins' tools may take. The model finds the rest by searching.
const OFFERED_BYTES: usize = 6000;

/// What has been fetched, and waits for the user's word.
pub(crate) type Offers = Mutex<HashMap<String, fetch::Fetched>>;

/// What a catalog knows of the installed plugins, beside those that it has in use.
#[derive(Default)]
pub(crate) struct Installed {
    /// The index's, from before it was read.
    stamp: Option<String>,
    /// Why each identity that is not in use is not.
    off: HashMap<String, String>,
    /// The folders in this workspace that plugins came from, each with the last stamp seen on its component.
    watched: Vec<(PathBuf, Mutex<Option<String>>)>,
}

/// Adds the user's plugins and then the project's. It reads the index and the lock file, and nothing of any plugin's.
pub(crate) fn load(catalog: &mut Catalog, places: &Places, trust: &Trust, config: &Config) {
    catalog.installed.stamp = index::stamp(&index::file(places));
    let mut records = index::here(places).unwrap_or_else(|error| {
        catalog.warnings.push(format!("Installed plugins are left out. {error}"));
        Vec::new()
    });
    records.sort_by_key(|record| record.project.is_some());
    let pins = Pins::read(places, trust).unwrap_or_else(|error| {
        catalog.warnings.push(format!("The project's plugins are left out. {error}"));
        Pins::default()
    });
    catalog.warnings.extend(pins.warning(&records));
    let mut room = OFFERED_BYTES;
    for record in records {
        let off = match pins.objection(&record) {
            Some(objection) => Some(objection.into()),
            None => match record.plugin(places, config, &mut room) {
                Ok(plugin) => catalog.add(plugin, config),
                Err(error) => {
                    let why = format!("{error}. Run `papr plugin update {}`", record.name);
                    catalog.leave_out(&record.name, why)
                }
            },
        };
        let folder = PathBuf::from(record.source);
        match off {
            Some(why) => drop(catalog.installed.off.insert(record.identity, why)),
            None if record.follows && folder.starts_with(&places.workspace) => {
                catalog.installed.watched.push((folder, record.stamp.into()));
            }
            None => {}
        }
    }
}

impl Record {
    fn manifest(&self) -> Result<Manifest> {
        Ok(serde_json::from_str(self.manifest.get())?)
    }

    /// Its tools are offered in requests if all of them fit in the room that is left.
    fn plugin(&self, places: &Places, config: &Config, room: &mut usize) -> Result<Plugin> {
        let mut description: papr_protocol::Description =
            serde_json::from_str(self.description.get())?;
        match room.checked_sub(self.offered_bytes) {
            Some(left) => *room = left,
            None => description.tools.iter_mut().for_each(|tool| tool.deferred = true),
        }
        let code = Code::new(Source::Installed {
            component: index::component(places, &self.component),
            cache: index::code_cache(places),
            digest: self.component.clone(),
        });
        let manifest = self.manifest()?;
        let values = config.settings_of(&manifest);
        let plugin =
            Plugin::new(self.identity.clone(), manifest, description, code, values.as_deref());
        Ok(Plugin { keeps_effects: true, ..plugin })
    }
}
