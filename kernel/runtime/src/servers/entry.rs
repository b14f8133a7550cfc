//! A server's entry, in the words of any of the agents that write such files.

use std::{collections::BTreeMap, fmt};

use globset::{Glob, GlobSet};
use papr_protocol::{Error, Result, Right};
use serde::Deserialize;
use serde_json::{Map, Value};

/// Other agents' keys, which grant and forbid nothing here.
const FOREIGN_KEYS: [&str; 9] = [
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "category",
    "name",
    "note",
    "source",
    "timeout",
    "trust",
];

#[derive(Debug, Clone, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Entry {
    #[serde(rename = "type", alias = "transport")]
    pub kind: Option<String>,
    pub description: String,
    pub command: Option<String>,
    pub args: Vec<Scalar>,
    pub env: BTreeMap<String, Scalar>,
    pub cwd: Option<String>,
    pub allow: Vec<Right>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    pub headers: BTreeMap<String, Scalar>,
    pub oauth: OAuth,
    #[serde(alias = "includeTools", alias = "tools")]
    pub allowed_tools: Patterns,
    #[serde(alias = "excludeTools", alias = "disabledTools")]
    pub denied_tools: Patterns,
    pub permission_mode: PermissionMode,
    pub require_confirmation: bool,
    pub timeout_seconds: u64,
    enabled: bool,
    disabled: bool,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Default for Entry {
    fn default() -> Self {
        Self {
            kind: None,
            description: String::new(),
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            allow: Vec::new(),
            url: None,
            headers: BTreeMap::new(),
            oauth: OAuth::default(),
            allowed_tools: Patterns::default(),
            denied_tools: Patterns::default(),
            permission_mode: PermissionMode::default(),
            require_confirmation: false,
            timeout_seconds: 120,
            enabled: true,
            disabled: false,
            rest: Map::new(),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The address of a client ID metadata document.
    pub client_metadata_url: Option<String>,
    pub callback_port: u16,
    pub scope: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum PermissionMode {
    ReadOnly,
    #[default]
    ReadWrite,
    Dangerous,
}

impl fmt::Display for PermissionMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ReadOnly => "read-only",
            Self::ReadWrite => "read-write",
            Self::Dangerous => "dangerous",
        })
    }
}

/// Text, which people also write as a bare number or boolean.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Scalar(pub String);

impl TryFrom<Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("each of args, env and headers holds only text"),
        }
    }
}

/// Tools' names, in which `*` stands for anything: a list, or text with commas.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Patterns(pub Vec<String>);

impl TryFrom<Value> for Patterns {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let Value::String(text) = value else { return serde_json::from_value(value).map(Self) };
        Ok(Self(
            text.split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(String::from)
                .collect(),
        ))
    }
}

impl Patterns {
    pub fn compile(&self) -> Result<GlobSet> {
        let globs: Result<Vec<_>, _> = self.0.iter().map(|pattern| Glob::new(pattern)).collect();
        globs.and_then(GlobSet::new).map_err(Error::invalid)
    }
}

impl Entry {
    pub fn parse(value: &Value) -> Result<Self> {
        let entry = Self::deserialize(value).map_err(|error| {
            // serde's message would quote the value, which may be a secret, and would not name the key.
            let is_bad = |(key, value): &(&String, &Value)| {
                Self::deserialize(&serde_json::json!({ *key: value })).is_err()
            };
            match value.as_object().into_iter().flatten().find(is_bad) {
                Some((key, _)) if key == "args" => Error::invalid("`args` must be a list of text"),
                Some((key, _)) if ["env", "headers", "oauth"].contains(&key.as_str()) => {
                    Error::invalid(format!("`{key}` must be an object of names and values"))
                }
                Some((key, _)) => Error::invalid(error).about(format!("`{key}`")),
                None if value.is_object() => Error::invalid(error),
                None => Error::invalid("its entry must be an object"),
            }
        })?;
        if entry.command.is_some() == entry.url.is_some() {
            return Err(Error::invalid("its entry needs either a `command` or a `url`"));
        }
        if !(1..=3600).contains(&entry.timeout_seconds) {
            return Err(Error::invalid("`timeoutSeconds` must be from 1 to 3600"));
        }
        Ok(entry)
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled && !self.disabled
    }

    pub fn unknown_keys(&self) -> impl Iterator<Item = &String> {
        self.rest.keys().filter(|key| {
            !FOREIGN_KEYS.contains(&key.as_str()) && !key.starts_with(['_', '$', '/'])
        })
    }
}
