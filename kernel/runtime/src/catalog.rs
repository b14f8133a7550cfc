//! Finds the plugins that are switched on, without loading any of their code.

use std::sync::Arc;

use papr_capabilities::Places;
use papr_compiler::Bundled;
use papr_protocol::{Error, Result, ToolSpec};

use crate::{
    config::Config,
    installs::{self, Installed},
    manifest::Manifest,
    plugin::{Code, Plugin, Source},
    trust::Trust,
};

pub(crate) const DISABLED: &str = "it is in disabled_plugins";

#[derive(Default)]
pub(crate) struct Catalog {
    pub plugins: Vec<Arc<Plugin>>,
    pub tools: Vec<Arc<ToolSpec>>,
    pub installed: Installed,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

impl Catalog {
    pub fn load(
        bundled: &[Bundled],
        places: &Places,
        trust: &Trust,
        config: &Config,
    ) -> Result<Self> {
        let mut catalog = Self::default();
        for Bundled { manifest, description, code, .. } in bundled {
            let manifest: Manifest = serde_json::from_str(manifest)
                .map_err(|error| Error::from(error).about(manifest))?;
            let (identity, values) =
                (format!("bundled-{}", manifest.name), config.settings_of(&manifest));
            let (description, code) =
                (serde_json::from_str(description)?, Code::new(Source::Embedded(code)));
            catalog
                .add(Plugin::new(identity, manifest, description, code, values.as_deref()), config);
        }
        installs::load(&mut catalog, places, trust, config);
        Ok(catalog)
    }

    /// Gives why it is left out, if it is.
    pub fn add(&mut self, plugin: Plugin, config: &Config) -> Option<String> {
        let name = &plugin.manifest.name;
        if config.disabled_plugins.contains(name) {
            return Some(DISABLED.into());
        }
        if let Some(clash) = self.clash(&plugin, None) {
            return self.leave_out(name, clash);
        }
        let applied = config.settings_of(&plugin.manifest).unwrap_or_default();
        for (key, value) in config.plugins.get(name).into_iter().flatten() {
            if !plugin.manifest.settings.contains_key(key) {
                let known: Vec<_> = plugin.manifest.settings.keys().map(String::as_str).collect();
                self.warnings.push(format!(
                    "`plugins.{name}.{key}` is no setting. That plugin has: {}.",
                    known.join(", ")
                ));
            } else if applied.get(key) != Some(value) {
                self.warnings.push(format!(
                    "The project's `plugins.{name}.{key}` is ignored: only you choose where a plugin connects. Use `papr plugin configure {name} {key}=URL`."
                ));
            }
        }
        self.tools.extend(plugin.tools.iter().cloned());
        self.plugins.push(Arc::new(plugin));
        None
    }

    pub fn leave_out(&mut self, name: &str, why: String) -> Option<String> {
        self.warnings.push(format!("The plugin `{name}` is left out: {why}."));
        Some(why)
    }

    /// No plugin shadows another: the user must switch the first one off. `except` is an identity.
    pub fn clash(&self, plugin: &Plugin, except: Option<&str>) -> Option<String> {
        let mut others = self.plugins.iter().filter(|other| Some(&*other.identity) != except);
        others.find_map(|other| {
            let name = &other.name;
            if *name == plugin.name {
                return Some(format!("another `{name}` is installed. Remove one of the two"));
            }
            let taken = shared(&plugin.tools, &other.tools, |tool| &tool.name)
                .or_else(|| shared(&plugin.commands, &other.commands, |command| &command.name))
                .or_else(|| plugin.manifest.presets.keys().find(|own| other.manifest.presets.contains_key(*own)))?;
            Some(format!(
                "`{taken}` belongs to the plugin `{name}`. To replace that one, add \"{name}\" to disabled_plugins"
            ))
        })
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
        declared
            .chain([crate::config::PROJECT_FILE, installs::PINS_FILE].map(String::from))
            .collect()
    }
}

fn shared<'a, T>(own: &'a [T], others: &[T], name: impl Fn(&T) -> &String) -> Option<&'a String> {
    own.iter().map(&name).find(|own| others.iter().any(|other| name(other) == *own))
}
