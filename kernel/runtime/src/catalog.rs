//! Finds the plugins that are switched on, without loading any of their code.

use std::{path::Path, sync::Arc};

use papr_capabilities::Places;
use papr_compiler::{Bundled, digest};
use papr_protocol::{Error, Result, ToolSpec};

use crate::{
    config::{Config, parse_toml},
    engine::Engine,
    manifest::Manifest,
    places::{read_optional, write_private},
    plugin::{Code, Plugin, Source},
};

#[derive(Default)]
pub(crate) struct Catalog {
    pub plugins: Vec<Arc<Plugin>>,
    pub tools: Vec<Arc<ToolSpec>>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

impl Catalog {
    pub fn load(
        bundled: &[Bundled],
        places: &Places,
        config: &Config,
        engine: &Engine,
    ) -> Result<Self> {
        let mut catalog = Self::default();
        for Bundled { manifest, description, code, .. } in bundled {
            let manifest: Manifest = serde_json::from_str(manifest)
                .map_err(|error| Error::from(error).about(manifest))?;
            let (identity, values) =
                (format!("bundled-{}", manifest.name), config.plugins.get(&manifest.name));
            let code = Code::new(Source::Embedded(code));
            catalog.add(
                Plugin::new(identity, manifest, serde_json::from_str(description)?, code, values),
                config,
            );
        }
        let mut folders: Vec<_> = places
            .config
            .join("plugins")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        folders.sort();
        for folder in folders {
            match installed(&folder, places, config, engine) {
                Ok(plugin) => catalog.add(plugin, config),
                Err(error) => catalog
                    .warnings
                    .push(format!("The plugin in {} is left out: {error}", folder.display())),
            }
        }
        Ok(catalog)
    }

    /// No plugin shadows another: the user must switch the first one off.
    fn add(&mut self, plugin: Plugin, config: &Config) {
        let name = &plugin.manifest.name;
        if config.disabled_plugins.contains(name) {
            return;
        }
        let clash = self.plugins.iter().find(|other| {
            other.name == plugin.name
                || other
                    .tools
                    .iter()
                    .any(|held| plugin.tools.iter().any(|tool| tool.name == held.name))
        });
        if let Some(other) = clash {
            return self.warnings.push(format!(
                "The plugin `{name}` is left out: `{0}` already has its name or one of its tools' names. To replace that one, add \"{0}\" to disabled_plugins.",
                other.name
            ));
        }
        for key in config.plugins.get(name).into_iter().flat_map(|values| values.keys()) {
            if !plugin.manifest.settings.contains_key(key) {
                let known: Vec<_> = plugin.manifest.settings.keys().map(String::as_str).collect();
                self.warnings.push(format!(
                    "`plugins.{name}.{key}` is no setting. That plugin has: {}.",
                    known.join(", ")
                ));
            }
        }
        self.tools.extend(plugin.tools.iter().cloned());
        self.plugins.push(Arc::new(plugin));
    }

    pub fn named(&self, name: &str) -> Result<&Arc<Plugin>> {
        let found = self.plugins.iter().find(|plugin| *plugin.name == *name);
        found.ok_or_else(|| Error::not_found(format!("there is no plugin `{name}`")))
    }

    pub fn with_tool(&self, name: &str) -> Result<&Arc<Plugin>> {
        let described =
            self.plugins.iter().find(|plugin| plugin.tools.iter().any(|tool| tool.name == name));
        let by_prefix = |plugin: &&Arc<Plugin>| {
            plugin.manifest.tool_prefix.as_ref().is_some_and(|start| name.starts_with(start))
        };
        let found = described.or_else(|| self.plugins.iter().find(by_prefix));
        found.ok_or_else(|| Error::not_found(format!("there is no tool `{name}`")))
    }

    /// The project's files and folders that need the user's trust.
    pub fn project_files(&self) -> Vec<String> {
        let declared =
            self.plugins.iter().flat_map(|plugin| plugin.manifest.project_files.iter().cloned());
        declared.chain([crate::config::PROJECT_FILE.to_owned()]).collect()
    }
}

/// A folder with plugin.toml and plugin.wasm. Its code is compiled once, and then found by its digest.
fn installed(folder: &Path, places: &Places, config: &Config, engine: &Engine) -> Result<Plugin> {
    let read = |name| std::fs::read(folder.join(name)).map_err(|error| Error::io(name, error));
    let manifest: Manifest = parse_toml(Path::new("plugin.toml"), &read("plugin.toml")?)?;
    let wasm = read("plugin.wasm")?;
    let digest = digest(&wasm);
    let cached = places.cache.join("code").join(engine.fingerprint()?).join(&digest);
    let description = match read_optional(&cached.with_extension("json"))? {
        Some(description) => description,
        None => {
            let compiled = papr_compiler::compile(&wasm, None)
                .map_err(|error| Error::invalid(format!("{error:#}")))?;
            write_private(&cached, &compiled.code)?;
            write_private(&cached.with_extension("json"), compiled.description.as_bytes())?;
            compiled.description.into_bytes()
        }
    };
    let (identity, values) =
        (format!("{}-{}", manifest.name, &digest[..16]), config.plugins.get(&manifest.name));
    Ok(Plugin::new(
        identity,
        manifest,
        serde_json::from_slice(&description)?,
        Code::new(Source::Cached(cached)),
        values,
    ))
}
