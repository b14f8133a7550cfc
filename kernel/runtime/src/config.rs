//! Settings, from the weakest to the strongest: the user's config.toml, the project's, the environment, and flags.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use papr_capabilities::Places;
use papr_protocol::{Effort, Error, Mode, Result, Right};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, Key};

use crate::{
    manifest::{Manifest, Preset},
    places::{expand, read_optional, write_private},
    trust::Trust,
};

pub const PROJECT_FILE: &str = ".CodePapr/config.toml";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub fast_model: Option<String>,
    pub fallback_model: Option<String>,
    pub effort: Option<Effort>,
    pub mode: Option<Mode>,
    pub max_rounds: Option<u32>,
    pub max_cost: Option<f64>,
    pub retries: Option<u32>,
    pub retry_delay_ms: Option<u64>,
    pub checkpoint_quota_mb: Option<u32>,
    pub allow: Vec<Right>,
    pub disabled_plugins: Vec<String>,
    pub providers: BTreeMap<String, Preset>,
    pub plugins: BTreeMap<String, Map<String, Value>>,
    /// `plugins` as the user has it, where a project's settings have been laid over that.
    #[serde(skip)]
    users_plugins: Option<BTreeMap<String, Map<String, Value>>>,
    #[serde(skip)]
    pub environment: Environment,
    /// What was ignored, and why.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// What the environment says of the current provider.
#[derive(Debug, Clone, Default)]
pub(crate) struct Environment {
    pub base_url: Option<String>,
    pub key: Option<String>,
    pub context_tokens: Option<u64>,
}

/// What a host's flags say.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub mode: Option<Mode>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub max_rounds: Option<u32>,
    pub max_cost: Option<f64>,
    /// A relative path is taken from where Papr was started.
    pub allow: Vec<Right>,
    /// MCP servers that an editor names, with entries as in mcp.json.
    pub servers: Map<String, Value>,
}

/// A project can never choose where keys and conversations are sent.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Project {
    mode: Option<Mode>,
    max_rounds: Option<u32>,
    max_cost: Option<f64>,
    effort: Option<Effort>,
    allow: Vec<Right>,
    plugins: BTreeMap<String, Map<String, Value>>,
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

pub(crate) fn parse_toml<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    toml::from_str(&text(bytes))
        .map_err(|error| Error::invalid(error.to_string().trim_end()).about(path.display()))
}

fn user_file(places: &Places) -> PathBuf {
    places.config.join("config.toml")
}

impl Config {
    pub fn load(places: &Places, trust: &Trust, flags: &Overrides) -> Result<Self> {
        let path = user_file(places);
        let mut config: Self = read_optional(&path)?
            .map(|bytes| parse_toml(&path, &bytes))
            .transpose()?
            .unwrap_or_default();
        if let Err(error) = config.add_project(places, trust) {
            config.warnings.push(format!("The project's settings are ignored. {error}"));
        }
        config.add_environment()?;
        config.mode = flags.mode.or(config.mode);
        config.model = flags.model.clone().or(config.model);
        config.effort = flags.effort.or(config.effort);
        config.max_rounds = flags.max_rounds.or(config.max_rounds);
        config.max_cost = flags.max_cost.or(config.max_cost);
        let saved = config.allow.iter().map(|right| absolute(right, places, &places.workspace));
        config.allow = saved
            .chain(flags.allow.iter().map(|right| absolute(right, places, &places.start)))
            .collect();
        Ok(config)
    }

    fn add_project(&mut self, places: &Places, trust: &Trust) -> Result<()> {
        let Some(bytes) = crate::trust::read_project_file(&places.workspace, PROJECT_FILE)? else {
            return Ok(());
        };
        let project: Project = parse_toml(Path::new(PROJECT_FILE), &bytes)?;
        // Any project may tighten.
        self.mode = project.mode.filter(|mode| !mode.may_write()).or(self.mode);
        self.max_rounds =
            project.max_rounds.map(|rounds| rounds.min(self.max_rounds())).or(self.max_rounds);
        self.max_cost =
            project.max_cost.map(|cost| cost.min(self.max_cost.unwrap_or(cost))).or(self.max_cost);
        if project.allow.contains(&Right::Unconfined) {
            return Err(Error::invalid(format!(
                "{PROJECT_FILE}: a project cannot turn the sandbox off"
            )));
        }
        if trust.covers(PROJECT_FILE, &bytes) {
            self.effort = project.effort.or(self.effort);
            self.allow.extend(project.allow);
            self.users_plugins = Some(self.plugins.clone());
            for (plugin, settings) in project.plugins {
                self.plugins.entry(plugin).or_default().extend(settings);
            }
        } else if project.effort.is_some()
            || !project.allow.is_empty()
            || !project.plugins.is_empty()
        {
            self.warnings.push(format!("{PROJECT_FILE} is not trusted, so only its limits apply. Read it, then run `papr trust`."));
        }
        Ok(())
    }

    fn add_environment(&mut self) -> Result<()> {
        let context_tokens = variable("PAPR_CONTEXT_TOKENS").map(|text| {
            let tokens = text.parse().ok().filter(|tokens| *tokens >= 1000);
            tokens.ok_or_else(|| {
                Error::invalid(format!(
                    "PAPR_CONTEXT_TOKENS is `{text}`, not a whole number from 1000 up"
                ))
            })
        });
        let (base_url, key) = (variable("PAPR_BASE_URL"), variable("PAPR_API_KEY"));
        self.environment =
            Environment { base_url, key, context_tokens: context_tokens.transpose()? };
        if let Some(provider) = variable("PAPR_PROVIDER") {
            // The saved models are the saved provider's.
            if self.provider.as_ref().is_some_and(|saved| *saved != provider) {
                (self.model, self.fast_model) = (None, None);
            }
            self.provider = Some(provider);
        }
        self.model = variable("PAPR_MODEL").or(self.model.take());
        self.fast_model = variable("PAPR_FAST_MODEL").or(self.fast_model.take());
        Ok(())
    }

    /// A plugin's settings. The addresses among them are the user's alone, since its secrets go there.
    pub fn settings_of(&self, manifest: &Manifest) -> Option<Cow<'_, Map<String, Value>>> {
        let mut values = Cow::Borrowed(self.plugins.get(&manifest.name)?);
        if let Some(users) = &self.users_plugins {
            for key in manifest.address_settings() {
                match users.get(&manifest.name).and_then(|own| own.get(key)) {
                    Some(own) => values.to_mut().insert(key.into(), own.clone()),
                    None => values.to_mut().remove(key),
                };
            }
        }
        Some(values)
    }

    pub fn max_rounds(&self) -> u32 {
        self.max_rounds.unwrap_or(500)
    }
}

/// Rights are checked against resolved paths, so they must hold resolved paths.
pub(crate) fn absolute(right: &Right, places: &Places, base: &Path) -> Right {
    let resolve = |path: &Path| {
        let path = match path.to_str().filter(|path| path.starts_with("~/")) {
            Some(path) => expand(places, path),
            None => base.join(path),
        };
        let real = crate::places::resolved(&path);
        // A last slash says that what does not exist yet is a folder.
        if path.to_string_lossy().ends_with('/') && !real.exists() { real.join("") } else { real }
    };
    match right {
        Right::Read(path) => Right::Read(resolve(path)),
        Right::Write(path) => Right::Write(resolve(path)),
        Right::Socket(path) => Right::Socket(resolve(path)),
        other => other.clone(),
    }
}

fn keys(dotted: &str) -> Result<Vec<Key>> {
    Key::parse(dotted).map_err(|_| {
        Error::invalid(format!(
            "`{dotted}` is not a key such as `model` or `plugins.prompt.guidance`"
        ))
    })
}

/// The value in the user's file, or null.
pub(crate) fn get(places: &Places, key: Option<&str>) -> Result<Value> {
    let path = user_file(places);
    let all: Value = parse_toml(&path, &read_optional(&path)?.unwrap_or_default())?;
    let keys = key.map(keys).transpose()?.unwrap_or_default();
    Ok(keys.iter().fold(&all, |value, key| &value[key.get()]).clone())
}

/// Changes the user's file, keeping its comments and layout. Null removes a key. `check` can refuse the result.
pub(crate) fn set(
    places: &Places,
    changes: &[(String, Value)],
    check: impl Fn(&Config) -> Result<()>,
) -> Result<()> {
    let path = user_file(places);
    let bytes = read_optional(&path)?.unwrap_or_default();
    let mut document: DocumentMut =
        text(&bytes).parse().map_err(|error| Error::invalid(error).about(path.display()))?;
    for (dotted, value) in changes {
        let mut keys = keys(dotted)?;
        let Some(last) = keys.pop() else { continue };
        let mut table = document.as_table_mut() as &mut dyn toml_edit::TableLike;
        for key in &keys {
            let mut inner = toml_edit::Table::new();
            inner.set_implicit(true);
            let found = table.entry(key).or_insert(Item::Table(inner)).as_table_like_mut();
            table = found.ok_or_else(|| {
                Error::invalid(format!("`{key}` is not a table, so it has no `{last}`"))
            })?;
        }
        if value.is_null() {
            table.remove(&last);
            continue;
        }
        let mut value: toml_edit::Value = toml::Value::try_from(value)
            .map_err(Error::invalid)?
            .to_string()
            .parse()
            .map_err(Error::invalid)?;
        let slot = table.entry(&last).or_insert(Item::None);
        if let Some(old) = slot.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *slot = Item::Value(value);
    }
    let text = document.to_string();
    check(
        &toml::from_str(&text)
            .map_err(|error| Error::invalid(error.message()).about("nothing was saved"))?,
    )?;
    write_private(&path, text.as_bytes())
}
