//! Checks a manifest and its component against each other, and against this Papr.

use std::{collections::HashSet, path::Path};

use papr_authoring::{COMPONENT, MANIFEST, check_name};
use papr_capabilities::{Places, http};
use papr_compiler::{API, digest};
use papr_protocol::{Description, Error, Result};
use serde_json::{Value, value::to_raw_value};
use wasmtime::component::{Component, types::ComponentItem};

use super::index::{self, Record};
use crate::{
    config::parse_toml,
    engine::{self, failure},
    manifest::Manifest,
    places::write_private,
};

const MAX_MANIFEST_BYTES: usize = 256 << 10;
const MAX_DESCRIPTION_BYTES: usize = 1 << 20;

/// The interfaces that need a grant, each with the manifest's keys that declare it, and a line to add.
const GRANTED: [(&str, &[&str], &str); 5] = [
    ("fs", &["fs"], "[fs] read = [\"$workspace\"]"),
    ("process", &["process"], "[process] programs = [\"NAME\"]"),
    ("http", &["http", "presets"], "[http] origins = [\"https://HOST\"]"),
    ("git", &["git"], "[git] read = true"),
    ("storage", &["storage"], "storage = true"),
];

/// A plugin.toml that has passed.
pub(super) struct Declared {
    pub manifest: Manifest,
    /// Only the keys that it has.
    pub written: Value,
}

impl Declared {
    pub fn read(folder: &Path) -> Result<(Self, Vec<u8>)> {
        let bytes = crate::trust::read_project_file(folder, MANIFEST)?.ok_or_else(|| {
            Error::invalid(format!(
                "there is no {MANIFEST} in it. Name a plugin's folder, or make one with `papr plugin new NAME`"
            ))
        })?;
        Ok((Self::parse(&bytes)?, bytes))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_MANIFEST_BYTES {
            return Err(Error::too_large(format!("{MANIFEST} is over 256 KB")));
        }
        let path = Path::new(MANIFEST);
        let manifest = parse_toml(path, bytes)?;
        check_manifest(&manifest).map_err(|error| error.about(MANIFEST))?;
        Ok(Self { manifest, written: parse_toml(path, bytes)? })
    }

    /// The part of a record that follows from the two files. It compiles, and so blocks.
    pub fn with(&self, places: &Places, wasm: &[u8]) -> Result<Record> {
        let component = digest(wasm);
        let description = self
            .check_component(&index::code_cache(places), &component, wasm)
            .map_err(|error| Error::invalid(error).about(COMPONENT))?;
        let offered = description.tools.iter().filter(|tool| !tool.deferred);
        Ok(Record {
            name: self.manifest.name.clone(),
            component,
            offered_bytes: serde_json::to_vec(&offered.collect::<Vec<_>>())?.len(),
            manifest: to_raw_value(&self.written)?,
            description: to_raw_value(&description)?,
            ..Record::default()
        })
    }

    fn check_component(&self, cache: &Path, digest: &str, wasm: &[u8]) -> Result<Description> {
        // An engine of its own, since `describe` counts on being the only one to tick it.
        let linker = engine::new_linker()?;
        let component = engine::compiled(linker.engine(), cache, digest, || Ok(wasm.to_vec()))
            .map_err(|error| {
                Error::invalid(format!(
                    "it is corrupt, or not a WebAssembly component ({}). Download it again, or build it with `papr plugin build`",
                    error.message.lines().next().unwrap_or_default()
                ))
            })?;
        self.check_imports(&component)?;
        linker.instantiate_pre(&component).map_err(|error| {
            Error::invalid(format!(
                "it imports what Papr does not give ({error:#}). Use only papr:plugin@{API} and the basics of WASI 0.2"
            ))
        })?;
        let text = papr_compiler::describe(linker.engine(), &component).map_err(failure)?;
        if text.len() > MAX_DESCRIPTION_BYTES {
            return Err(Error::too_large("its `describe` gives over 1 MB"));
        }
        let description = serde_json::from_str(&text)
            .map_err(|error| Error::invalid(error).about("what its `describe` gives"))?;
        check_description(&description)?;
        let manifest = &self.manifest;
        let has_tools = !description.tools.is_empty() || manifest.tool_prefix.is_some();
        let has_commands = !description.commands.is_empty() || manifest.discover_commands;
        for (needed, interface, function) in [
            (manifest.service, "service", "run"),
            (has_tools && !manifest.service, "tools", "call"),
            (!description.methods.is_empty() && !manifest.service, "methods", "call"),
            (has_commands, "commands", "run"),
            (!manifest.hooks.is_empty(), "hooks", "handle"),
            (!manifest.presets.is_empty(), "provider", "reply"),
        ] {
            if needed && let Err(error) = papr_compiler::export(&component, interface, function) {
                return Err(Error::invalid(format!(
                    "{error}, which its manifest or `describe` promises. Export that, or take the promise out"
                )));
            }
        }
        Ok(description)
    }

    fn check_imports(&self, component: &Component) -> Result<()> {
        let (engine, shape) = (component.engine(), component.component_type());
        let own = |name: &str| {
            let (interface, version) = name.strip_prefix("papr:plugin/")?.split_once('@')?;
            Some((interface.to_owned(), version.to_owned()))
        };
        let names = shape.imports(engine).chain(shape.exports(engine));
        let mut versions = names.filter_map(|(name, _)| own(name));
        if let Some((_, version)) = versions.find(|(_, version)| version != API) {
            return Err(Error::invalid(format!(
                "it was built for version {version} of the plugin API, and this Papr has {API}. Build it again with `papr plugin build`, or get a release of it for {API}"
            )));
        }
        for (name, import) in shape.imports(engine) {
            let (Some((interface, _)), ComponentItem::ComponentInstance(items)) =
                (own(name), import.ty)
            else {
                continue;
            };
            let mut items = items.exports(engine);
            let calls = items.any(|(_, item)| matches!(item.ty, ComponentItem::ComponentFunc(_)));
            if let Some((_, keys, line)) = GRANTED.iter().find(|(known, ..)| *known == interface)
                && calls
                && keys.iter().all(|key| self.written.get(key).is_none())
            {
                return Err(Error::invalid(format!(
                    "it imports `{interface}`, which {MANIFEST} does not declare. Add what it needs, such as: {line}"
                )));
            }
        }
        Ok(())
    }
}

/// Keeps the component for as long as a record names it, so that it can be compiled again.
pub(super) fn keep(places: &Places, record: &Record, wasm: &[u8]) -> Result<()> {
    write_private(&index::component(places, &record.component), wasm)
}

/// What every model service takes as a tool's name.
fn is_word(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
}

fn check_word(what: &str, text: &str) -> Result<()> {
    match text {
        _ if !is_word(text) => Err(Error::invalid(format!(
            "{text:?} cannot be {what}. Use up to 64 letters, digits, _ and -"
        ))),
        _ if text.starts_with("mcp__") => Err(Error::invalid(format!(
            "{text:?} cannot be {what}: `mcp__` starts the tools of MCP servers. Choose another"
        ))),
        _ => Ok(()),
    }
}

fn check_manifest(manifest: &Manifest) -> Result<()> {
    check_name(&manifest.name).map_err(|error| error.about("name"))?;
    if !manifest.version.chars().all(|c| c.is_ascii_alphanumeric() || ".+-".contains(c)) {
        return Err(Error::invalid("`version` must be one such as \"1.2.0\""));
    }
    let keys = manifest.settings.keys().chain(manifest.credentials.keys());
    for key in keys.chain(manifest.presets.keys()) {
        check_word("the name of a setting, credential or preset", key)?;
    }
    manifest.tool_prefix.iter().try_for_each(|prefix| check_word("a `tool_prefix`", prefix))?;
    let filters = manifest.hooks.values().filter_map(|filter| filter.setting.as_deref());
    let mut named = manifest.address_settings().chain(filters);
    if let Some(name) = named.find(|name| !manifest.settings.contains_key(*name)) {
        return Err(Error::invalid(format!("there is no setting `{name}`. Add [settings.{name}]")));
    }
    let defaults = manifest
        .address_settings()
        .filter_map(|name| manifest.settings[name].default.as_ref()?.as_str());
    let presets = manifest.presets.values().filter_map(|preset| preset.base_url.as_deref());
    let fixed = manifest.http.origins.iter().filter(|origin| !origin.starts_with('$'));
    for url in
        fixed.map(String::as_str).chain(defaults.chain(presets).filter(|url| !url.is_empty()))
    {
        http::parse_url(url)?;
    }
    for (name, credential) in &manifest.credentials {
        let problem = match &credential.origin {
            _ if !is_word(&credential.header) => "needs a `header`, such as \"authorization\"",
            Some(origin) if !manifest.http.origins.contains(origin) => {
                "has an `origin` that [http] origins does not list. Add it there"
            }
            None if name != "key" => "needs an `origin`, which is one of [http] origins",
            _ => continue,
        };
        return Err(Error::invalid(format!("[credentials.{name}] {problem}")));
    }
    Ok(())
}

fn check_description(description: &Description) -> Result<()> {
    let mut seen = HashSet::new();
    for tool in &description.tools {
        check_word("a tool's name", &tool.name)?;
        let problem = match () {
            () if !seen.insert(&tool.name) => "is there twice. Rename one",
            // A model service would refuse every request that offers it.
            () if tool.parameters["type"] != "object" => {
                "needs an object for its arguments. Give it a struct with named fields"
            }
            () => continue,
        };
        return Err(Error::invalid(format!("its tool `{}` {problem}", tool.name)));
    }
    description
        .commands
        .iter()
        .try_for_each(|command| check_word("a command's name", &command.name))
}
