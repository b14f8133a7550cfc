//! The project's lock file, which names each of its plugins by source and digest. It grants nothing.

use std::{collections::BTreeMap, path::Path};

use papr_capabilities::Places;
use papr_protocol::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{PINS_FILE, index::Record};
use crate::{
    config::parse_toml,
    places::resolved,
    trust::{Trust, read_project_file},
};

const HEADING: &str = "# Written by `papr plugin install --project`. Commit it; `papr plugin install` installs what it pins.\n\n";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Pins {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub plugins: BTreeMap<String, Pin>,
    /// The user trusts the file as it is, or there is none.
    #[serde(skip)]
    pub trusted: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Pin {
    /// A path from the workspace, or a git URL.
    pub source: String,
    pub commit: Option<String>,
    pub digest: String,
}

impl Pins {
    pub fn read(places: &Places, trust: &Trust) -> Result<Self> {
        let Some(bytes) = read_project_file(&places.workspace, PINS_FILE)? else {
            return Ok(Self { trusted: true, ..Self::default() });
        };
        let pins: Self = parse_toml(Path::new(PINS_FILE), &bytes)?;
        Ok(Self { trusted: pins.plugins.is_empty() || trust.covers(PINS_FILE, &bytes), ..pins })
    }

    /// Gives whether that changed anything.
    pub fn pin(&mut self, places: &Places, record: &Record) -> bool {
        let relative = Path::new(&record.source).strip_prefix(&places.workspace);
        let source = relative.map_or(record.source.clone(), |path| format!("./{}", path.display()));
        let pin = Pin { source, commit: record.commit.clone(), digest: record.digest.clone() };
        self.plugins.insert(record.name.clone(), pin.clone()) != Some(pin)
    }

    /// The user's own change to a file that they trusted leaves it trusted.
    pub fn save(&self, places: &Places, trust: &Trust) -> Result<()> {
        let text = format!("{HEADING}{}", toml::to_string(self).map_err(Error::failed)?);
        let path = resolved(&places.workspace.join(PINS_FILE));
        if !path.starts_with(&places.workspace) || path.is_symlink() {
            return Err(Error::denied(format!("{PINS_FILE} leads out of the project")));
        }
        let was_trusted = read_project_file(&places.workspace, PINS_FILE)?.is_none_or(|old| {
            old.trim_ascii() == HEADING.trim().as_bytes() || trust.remembers(PINS_FILE, &old)
        });
        let files = [(PINS_FILE.to_owned(), text.clone().into_bytes())].into();
        papr_authoring::write_files(&places.workspace, &files)?;
        if was_trusted { trust.add(PINS_FILE, text.as_bytes()) } else { Ok(()) }
    }

    pub fn holds(&self, record: &Record) -> bool {
        record.project.is_some()
            && self.plugins.get(&record.name).is_some_and(|pin| pin.digest == record.digest)
    }

    /// The names of those that are not installed as they are pinned.
    pub fn missing(&self, records: &[Record]) -> Vec<&str> {
        let is_there =
            |name: &str| records.iter().any(|record| record.name == name && self.holds(record));
        self.plugins.keys().map(String::as_str).filter(|name| !is_there(name)).collect()
    }

    /// Why a granted plugin may not load.
    pub fn objection(&self, record: &Record) -> Option<&'static str> {
        match () {
            () if record.project.is_none() => None,
            () if !self.plugins.contains_key(&record.name) => Some("the project pins it no more"),
            () if !self.trusted => Some("the project is not trusted"),
            () if !self.holds(record) => Some("the project pins another version"),
            () => None,
        }
    }

    pub fn warning(&self, records: &[Record]) -> Option<String> {
        let missing = self.missing(records).join(", ");
        let install = if missing.is_empty() { "" } else { " and `papr plugin install`" };
        match () {
            () if !self.trusted && !self.plugins.is_empty() => Some(format!(
                "{PINS_FILE} is not trusted, so its plugins are left out. Read it, then run `papr trust`{install}."
            )),
            () if missing.is_empty() => None,
            () => Some(format!(
                "The project pins plugins that you have not installed: {missing}. Run `papr plugin install`."
            )),
        }
    }
}
