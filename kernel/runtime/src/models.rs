//! Chooses the provider, the model and the key, from the presets and the user's settings.

use std::sync::Arc;

use papr_capabilities::{Places, http};
use papr_protocol::{Error, Model, Result, request};
use serde_json::{Map, Value, json};
use url::Origin;

use crate::{
    config::variable,
    manifest::Preset,
    plugin::Plugin,
    runtime::{Loaded, Runtime},
};

/// The preset for a server of which we know only the address.
const ANY_SERVER: &str = "openai";
const MODEL_KEYS: [&str; 8] = [
    "context_tokens",
    "output_tokens",
    "temperature",
    "top_p",
    "effort",
    "images",
    "price",
    "options",
];

const NOTHING_SET_UP: &str = "No model is set up yet. Do one of these:
  papr connect                 choose a provider and enter its key
  papr connect ollama          use a local server (also llamacpp, vllm)
  export DEEPSEEK_API_KEY=…    or OPENAI_API_KEY, or ANTHROPIC_API_KEY";

/// A model service, with the user's settings applied.
#[derive(Clone)]
pub(crate) struct Provider {
    pub name: String,
    pub plugin: Arc<Plugin>,
    /// The preset's name in the plugin's manifest.
    preset: String,
    own: Preset,
    pub base_url: String,
    pub key: Option<String>,
}

impl Provider {
    fn layers(&self) -> [&Preset; 2] {
        [&self.plugin.manifest.presets[&self.preset], &self.own]
    }

    fn choice(&self, of: fn(&Preset) -> &Option<String>) -> Option<String> {
        self.layers().into_iter().rev().find_map(|layer| of(layer).clone())
    }

    pub fn origin(&self) -> Result<Origin> {
        if self.base_url.is_empty() {
            return Err(Error::invalid(format!(
                "`{0}` has no address. Run `papr connect {0} --base-url URL`",
                self.name
            )));
        }
        Ok(http::parse_url(&self.base_url)
            .map_err(|error| error.about(format!("the address of `{}`", self.name)))?
            .origin())
    }

    /// The preset's variable for the key, which is only ever for the preset's own service.
    fn vendor_variable(&self) -> Option<&str> {
        let preset = self.layers()[0];
        let own_origin = http::parse_url(preset.base_url.as_deref()?).ok()?.origin();
        preset.key_env.as_deref().filter(|_| self.origin().is_ok_and(|origin| origin == own_origin))
    }

    pub fn owner(&self) -> String {
        self.plugin.owner(&self.name)
    }

    pub fn find_key(&mut self, places: &Places) -> Result<()> {
        let from_environment =
            self.own.key_env.as_deref().or(self.vendor_variable()).and_then(variable);
        self.key = match (from_environment, self.origin()) {
            (None, Ok(origin)) => crate::keys::get(places, &self.owner(), &origin)?,
            (key, _) => key,
        };
        Ok(())
    }

    pub fn require_key(&self) -> Result<()> {
        match self.vendor_variable() {
            Some(variable) if self.key.is_none() => Err(Error::invalid(format!(
                "`{0}` needs a key. Run `papr connect {0}`, or set {variable}.",
                self.name
            ))),
            _ => self.origin().map(drop),
        }
    }

    /// Another server behind a vendor's wire format does not have that vendor's models.
    fn has_preset_models(&self) -> bool {
        self.vendor_variable().is_some() || self.preset != self.plugin.manifest.name
    }

    pub fn default_model(&self) -> Option<String> {
        let preset = || self.layers()[0].model.clone().filter(|_| self.has_preset_models());
        self.own.model.clone().or_else(preset)
    }

    /// The models that the preset and the user name.
    pub fn known(&self) -> Vec<String> {
        let mut ids: Vec<_> = self.default_model().into_iter().collect();
        let layers = self.layers().into_iter().skip(usize::from(!self.has_preset_models()));
        for id in layers.flat_map(|layer| layer.models.keys()) {
            if !id.ends_with('*') && !ids.contains(id) {
                ids.push(id.clone());
            }
        }
        ids
    }

    pub fn model(&self, id: &str) -> Result<Model> {
        let mut fields = Map::new();
        let unknown = json!({"context_tokens": 128_000, "output_tokens": 16_000, "images": true});
        merge(&mut fields, unknown.as_object().into_iter().flatten());
        for layer in self.layers() {
            merge(&mut fields, &layer.defaults);
            let matches =
                |name: &&String| name.strip_suffix('*').is_some_and(|start| id.starts_with(start));
            let family = layer.models.keys().filter(matches).max_by_key(|name| name.len());
            for name in family.map(String::as_str).into_iter().chain([id]) {
                merge(
                    &mut fields,
                    layer.models.get(name).and_then(Value::as_object).into_iter().flatten(),
                );
            }
        }
        let about = format!("the settings of {}/{id}", self.name);
        if let Some(key) = fields.keys().find(|key| !MODEL_KEYS.contains(&key.as_str())) {
            return Err(Error::invalid(format!(
                "{about}: `{key}` is not one of {}",
                MODEL_KEYS.join(", ")
            )));
        }
        let model: Model = serde_json::from_value(fields.into())
            .map_err(|error| Error::invalid(error).about(about))?;
        Ok(Model {
            provider: self.name.clone(),
            id: id.into(),
            base_url: self.base_url.clone(),
            ..model
        })
    }
}

fn merge<'a>(
    into: &mut Map<String, Value>,
    from: impl IntoIterator<Item = (&'a String, &'a Value)>,
) {
    for (key, value) in from {
        match (into.get_mut(key), value) {
            (Some(Value::Object(held)), Value::Object(more)) => merge(held, more),
            _ => drop(into.insert(key.clone(), value.clone())),
        }
    }
}

impl Loaded {
    fn presets(&self) -> impl Iterator<Item = (&Arc<Plugin>, &String, &Preset)> {
        let plugins = self.catalog.plugins.iter();
        plugins.flat_map(|plugin| {
            plugin.manifest.presets.iter().map(move |(name, preset)| (plugin, name, preset))
        })
    }

    pub fn provider_names(&self) -> Vec<&str> {
        let mut presets: Vec<_> = self
            .presets()
            .map(|(_, name, preset)| (preset.auto.unwrap_or(u32::MAX), name))
            .collect();
        presets.sort();
        let own = self
            .config
            .providers
            .keys()
            .filter(|name| presets.iter().all(|(_, preset)| preset != name));
        presets.iter().map(|(_, name)| *name).chain(own).map(String::as_str).collect()
    }

    fn current_provider(&self) -> Option<&str> {
        let (config, environment) = (&self.config, &self.config.environment);
        let keyed = self
            .presets()
            .filter(|(_, _, preset)| preset.key_env.as_deref().and_then(variable).is_some());
        let automatic = || {
            keyed
                .filter_map(|(_, name, preset)| Some((preset.auto?, name.as_str())))
                .min()
                .map(|(_, name)| name)
        };
        match config.provider.as_deref() {
            None if environment.base_url.is_some() => Some(ANY_SERVER),
            // A key of unknown origin is sent nowhere.
            None if environment.key.is_some() => None,
            chosen => chosen.or_else(automatic),
        }
    }

    /// Without its key.
    pub fn provider_as(&self, name: &str, own: Preset) -> Result<Provider> {
        let wanted = own.preset.as_deref().unwrap_or(name);
        let found = self.presets().find(|(_, preset, _)| *preset == wanted);
        let generic = || {
            self.presets().find(|(_, preset, _)| {
                *preset == ANY_SERVER && own.base_url.is_some() && own.preset.is_none()
            })
        };
        let (plugin, preset, _) = found.or_else(generic).ok_or_else(|| {
            Error::invalid(format!(
                "`{wanted}` is not a provider. They are: {}.",
                self.provider_names().join(", ")
            ))
        })?;
        let mut provider = Provider {
            name: name.into(),
            plugin: plugin.clone(),
            preset: preset.clone(),
            own,
            base_url: String::new(),
            key: None,
        };
        provider.base_url = provider
            .choice(|layer| &layer.base_url)
            .unwrap_or_default()
            .trim_end_matches('/')
            .into();
        Ok(provider)
    }

    /// With no name, the current one.
    pub fn provider(&self, places: &Places, name: Option<&str>) -> Result<Provider> {
        let (current, environment) = (self.current_provider(), &self.config.environment);
        let name = name.or(current).ok_or_else(|| match environment.key {
            Some(_) => Error::invalid("PAPR_API_KEY is set, but not whose key it is. Set PAPR_PROVIDER too, or PAPR_BASE_URL."),
            None => Error::invalid(NOTHING_SET_UP),
        })?;
        let mut provider =
            self.provider_as(name, self.config.providers.get(name).cloned().unwrap_or_default())?;
        if current == Some(name) {
            if let Some(url) = &environment.base_url {
                provider.base_url = url.trim_end_matches('/').into();
            }
            provider.key = environment.key.clone();
        }
        if provider.key.is_none() {
            provider.find_key(places)?;
        }
        Ok(provider)
    }

    /// The provider and id in a model's name. An id may itself hold a slash, as `openai/gpt-oss` does on a router, so
    /// where the current provider may have such ids, another provider is named as `provider::id`.
    fn split<'a>(&self, name: &'a str) -> (Option<&'a str>, &'a str) {
        let (current, verbatim) =
            (self.current_provider(), self.config.environment.base_url.is_some());
        let own = current.and_then(|name| self.config.providers.get(name));
        let mut presets = self.presets();
        let current_has_slashes = verbatim
            || own.is_some_and(|own| own.base_url.is_some() || own.preset.is_some())
            || presets.any(|(_, name, preset)| {
                Some(name.as_str()) == current
                    && preset.model.as_ref().is_none_or(|model| model.contains('/'))
            });
        let is_provider = |start: &str| {
            // What the environment names at its own address is that server's id, whatever it looks like.
            (current == Some(start) && !(verbatim && self.config.model.as_deref() == Some(name)))
                || !current_has_slashes && self.provider_names().contains(&start)
        };
        match (name.split_once("::"), name.split_once('/')) {
            (Some((provider, id)), _) => (Some(provider), id),
            (_, Some((start, id))) if is_provider(start) => (Some(start), id),
            _ => (None, name),
        }
    }
}

impl Runtime {
    /// Resolves a name as in `Settings::model`.
    pub async fn resolve_model(self: &Arc<Self>, name: Option<&str>) -> Result<Model> {
        let loaded = self.loaded();
        let (config, primary) = (&loaded.config, loaded.config.model.clone());
        if let Some(model) = loaded.resolved.lock().get(&name.map(str::to_owned)) {
            return Ok(model.clone());
        }
        let chosen = match name {
            None | Some("primary") => primary,
            Some("fast") => config
                .fast_model
                .clone()
                .or_else(|| {
                    let provider = loaded.provider(&self.places, None).ok()?;
                    let preset =
                        provider.default_model().and(provider.choice(|layer| &layer.fast_model));
                    provider
                        .own
                        .fast_model
                        .or(preset.filter(|_| config.environment.base_url.is_none()))
                })
                .or(primary),
            Some(name) => Some(name.to_owned()),
        };
        let (provider, id) = chosen.as_deref().map(|name| loaded.split(name)).unzip();
        let provider = loaded.provider(&self.places, provider.flatten())?;
        provider.require_key()?;
        let id = match id.map(str::to_owned).or_else(|| provider.default_model()) {
            Some(id) => id,
            None => provider.first_listed(self).await?,
        };
        let mut model = provider.model(&id)?;
        model.effort = config.effort.or(model.effort);
        model.context_tokens = config.environment.context_tokens.unwrap_or(model.context_tokens);
        loaded.resolved.lock().insert(name.map(str::to_owned), model.clone());
        Ok(model)
    }

    pub fn list_providers(&self) -> Result<Vec<request::Provider>> {
        let loaded = self.loaded();
        let describe = |name: &str| {
            let provider = loaded.provider(&self.places, Some(name))?;
            Ok(request::Provider {
                name: name.into(),
                title: provider
                    .own
                    .title
                    .clone()
                    .or_else(|| {
                        provider.layers()[0].title.clone().filter(|_| provider.preset == name)
                    })
                    .unwrap_or_else(|| name.into()),
                needs_key: provider.vendor_variable().is_some(),
                has_key: provider.key.is_some(),
                current: loaded.current_provider() == Some(name),
                base_url: provider.base_url,
            })
        };
        loaded.provider_names().into_iter().map(describe).collect()
    }

    pub async fn list_models(
        self: &Arc<Self>,
        provider: Option<&str>,
        remote: bool,
    ) -> Result<Vec<Model>> {
        let provider = self.loaded().provider(&self.places, provider)?;
        let mut ids = provider.known();
        if remote {
            provider.require_key()?;
            let listed = provider.listed(self).await?;
            ids.extend(listed.into_iter().filter(|id| !provider.known().contains(id)));
        }
        ids.iter().map(|id| provider.model(id)).collect()
    }
}

impl Provider {
    pub async fn first_listed(&self, runtime: &Arc<Runtime>) -> Result<String> {
        let advice =
            format!("No model is chosen for `{}`. Name one with --model or PAPR_MODEL", self.name);
        match self.listed(runtime).await {
            Ok(ids) => ids
                .into_iter()
                .next()
                .ok_or_else(|| Error::invalid(format!("{advice}: the server lists none."))),
            Err(error) => Err(Error::invalid(format!(
                "{advice}: the server's list could not be had ({error})."
            ))),
        }
    }
}
