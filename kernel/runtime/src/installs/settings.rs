//! Shows and changes a plugin's settings and credentials.

use std::sync::Arc;

use papr_capabilities::http;
use papr_protocol::{
    Error, Result,
    request::{ConfigurePlugin, Inspection, PluginValue},
};
use serde_json::Value;

use super::{effects, index};
use crate::{Kernel, config::variable, keys, plugin::Plugin};

impl Kernel {
    pub(crate) fn inspect_plugin(&self, name: &str) -> Result<Inspection> {
        let (runtime, places) = (&self.runtime, self.places());
        let named = runtime.list_plugins()?.into_iter().filter(|plugin| plugin.name == name);
        let info = named.min_by_key(|plugin| plugin.off.is_some()).ok_or_else(|| {
            Error::invalid(format!("there is no plugin `{name}`. `papr plugin list` shows them"))
        })?;
        let mut inspection =
            Inspection { plugin: info, settings: vec![], credentials: vec![], effects: vec![] };
        let Ok(plugin) = self.plugin(name) else { return Ok(inspection) };
        for (name, setting) in &plugin.manifest.settings {
            let value = plugin.settings.get(name).map(Value::to_string);
            inspection.settings.push(PluginValue {
                name: name.clone(),
                description: setting.description.clone(),
                env: setting.env.clone(),
                value: value.map(|value| runtime.masker().mask(&value).into()),
            });
        }
        for (name, credential) in &plugin.manifest.credentials {
            let Some(written) = &credential.origin else { continue };
            let stored = match plugin.origin(written).ok().flatten() {
                Some(origin) => keys::get(places, &plugin.owner(name), &origin)?,
                None => None,
            };
            let from_environment = credential.env.as_deref().and_then(variable);
            inspection.credentials.push(PluginValue {
                name: name.clone(),
                description: credential.description.clone(),
                env: credential.env.clone(),
                value: from_environment
                    .map(|_| "from the environment")
                    .or(stored.map(|_| "saved"))
                    .map(String::from),
            });
        }
        inspection.effects = effects::latest(places, &plugin.identity)?;
        Ok(inspection)
    }

    /// In use or not.
    fn plugin(&self, name: &str) -> Result<Arc<Plugin>> {
        let loaded = self.runtime.loaded();
        let record = index::here(self.places())?.into_iter().find(|record| record.name == name);
        match (loaded.catalog.named(name), record) {
            (Err(_), Some(record)) => {
                Ok(record.plugin(self.places(), &loaded.config, &mut 0)?.into())
            }
            (found, _) => found
                .cloned()
                .map_err(|error| Error::invalid(format!("{error}. `papr plugin list` shows them"))),
        }
    }

    pub(crate) async fn configure_plugin(&self, request: ConfigurePlugin) -> Result<()> {
        let ConfigurePlugin { name, settings, credentials } = request;
        let plugin = self.plugin(&name)?;
        let manifest = &plugin.manifest;
        let unknown = |kind: &str, key: &str, known: Vec<&str>| {
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            Error::invalid(format!("`{name}` has no {kind} `{key}`. It has: {known}"))
        };
        let mut changes = Vec::new();
        for (key, value) in settings {
            if manifest.credentials.contains_key(&key) && !manifest.settings.contains_key(&key) {
                return Err(Error::invalid(format!(
                    "`{key}` is a secret, so it is not given on a command line. Use --credential {key}"
                )));
            }
            let known = || manifest.settings.keys().map(String::as_str).collect();
            let setting =
                manifest.settings.get(&key).ok_or_else(|| unknown("setting", &key, known()))?;
            let value = match value {
                Value::String(text) => setting.parse(text),
                value => value,
            };
            if let Some(default) = setting.default.as_ref().filter(|_| !value.is_null())
                && std::mem::discriminant(default) != std::mem::discriminant(&value)
            {
                return Err(Error::invalid(format!("`{key}` takes a value such as {default}")));
            }
            if !value.is_null() && manifest.address_settings().any(|address| address == key) {
                http::parse_url(value.as_str().unwrap_or_default())?;
            }
            changes.push((format!("plugins.{name}.{key}"), value));
        }
        let bound = |key: &str| manifest.credentials.get(key)?.origin.as_deref();
        if let Some(key) = credentials.keys().find(|key| bound(key).is_none()) {
            let known = manifest.credentials.keys().map(String::as_str);
            return Err(match manifest.credentials.contains_key(key) {
                true => Error::invalid("a provider's key is saved by `papr connect`"),
                false => unknown("credential", key, known.collect()),
            });
        }
        if !changes.is_empty() {
            self.configure(&changes).await?;
        }
        // A secret is bound to the address as it now stands.
        let plugin = self.plugin(&name)?;
        for (key, secret) in &credentials {
            let written = bound(key).unwrap_or_default();
            let origin = plugin.origin(written)?.ok_or_else(|| {
                Error::invalid(format!(
                    "`{key}` is only ever sent to one address, so set that first: papr plugin configure {name} {}=URL",
                    written.trim_start_matches('$')
                ))
            })?;
            let secret = secret.as_deref().map(str::trim).filter(|secret| !secret.is_empty());
            keys::set(self.places(), &plugin.owner(key), &origin, secret)?;
        }
        Ok(())
    }
}
