//! A plugin's plugin.toml: what it is, what it hooks into, and everything that it may do.

use std::collections::BTreeMap;

use papr_capabilities::{fs, process};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// Lower-case letters, digits and hyphens.
    pub name: String,
    pub version: String,
    pub description: String,
    /// The command that writes plugin.wasm, for a plugin that cargo does not build.
    pub build: Vec<String>,
    /// One long-lived instance takes its tool and method calls.
    pub service: bool,
    /// It has tools that are known only at run time, all named with this start.
    pub tool_prefix: Option<String>,
    /// It has commands that are known only at run time.
    pub discover_commands: bool,
    /// Its tool that takes `id` and `start_line`, and reads back a result that was cut.
    pub output_reader: Option<String>,
    /// Files and folders of a project from which it would run something, and which therefore need the user's trust.
    pub project_files: Vec<String>,
    pub settings: BTreeMap<String, Setting>,
    pub limits: Limits,
    pub hooks: BTreeMap<HookName, HookFilter>,
    pub fs: fs::Grant,
    pub process: process::Grant,
    pub git: papr_capabilities::git::Grant,
    pub http: Http,
    pub credentials: BTreeMap<String, Credential>,
    pub sessions: Sessions,
    pub storage: bool,
    /// The services that its provider can talk to. It may reach the origin of whichever the user chooses.
    pub presets: BTreeMap<String, Preset>,
}

impl Manifest {
    /// The settings that say where it may connect.
    pub fn address_settings(&self) -> impl Iterator<Item = &str> {
        self.http.origins.iter().filter_map(|origin| origin.strip_prefix('$'))
    }
}

/// A value that the user sets under `[plugins.NAME]` in config.toml.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setting {
    pub description: String,
    pub default: Option<Value>,
    /// An environment variable that overrides it.
    pub env: Option<String>,
}

impl Setting {
    /// What text from a command line or a variable stands for: itself, unless the default is of another kind.
    pub fn parse(&self, text: String) -> Value {
        match &self.default {
            None | Some(Value::String(_)) => Value::String(text),
            Some(_) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub memory_mb: usize,
    /// How long it may compute in one call; for a service or provider, between two waits.
    pub cpu_seconds: u64,
    /// How long a call may take, not counting while the user is asked. 0: no limit.
    pub seconds: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_mb: 256, cpu_seconds: 10, seconds: 600 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookName {
    Context,
    Touch,
    BeforeTool,
    AfterTool,
    Compact,
    TurnEnd,
    Idle,
}

/// A hook runs only when all that is given here holds, so that an idle plugin is never loaded.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookFilter {
    /// The event is about one of these tools, or the turn called one. A name may end in `*`.
    pub tools: Vec<String>,
    /// One of these exists. Paths are as for `fs`. In `context` and `touch`, `**/NAME` is a file in a folder that
    /// the event names, or in one above it within the workspace.
    pub files: Vec<String>,
    /// This setting is true, or is not empty.
    pub setting: Option<String>,
    /// `before_tool` may change the call's arguments.
    pub amend: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    /// Each a scheme, host and port, such as `https://api.example.com`, or `$NAME` for the URL in that setting.
    pub origins: Vec<String>,
}

/// A secret that the host attaches to the plugin's requests.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Credential {
    pub description: String,
    pub header: String,
    /// Goes before the secret, such as `Bearer `.
    pub prefix: String,
    /// The only origin that gets it, written as in `[http]`. A provider's `key` has none: it goes to the chosen service.
    pub origin: Option<String>,
    /// An environment variable that holds it.
    pub env: Option<String>,
}

/// See `SessionCall`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sessions {
    pub log: bool,
    /// A name may end in `*`.
    pub tools: Vec<String>,
    pub commands: bool,
    pub model: bool,
    pub compact: bool,
    pub children: bool,
    pub rewind: bool,
}

/// A model service. The user's `[providers.NAME]` has the same keys.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    /// In the user's configuration: the preset that a provider of their own builds on.
    pub preset: Option<String>,
    pub title: Option<String>,
    pub base_url: Option<String>,
    /// The environment variable with its key. A preset without one needs no key.
    pub key_env: Option<String>,
    /// With no provider chosen, those whose key is set are tried in this order.
    pub auto: Option<u32>,
    pub model: Option<String>,
    pub fast_model: Option<String>,
    /// Fields of `Model`, for all of its models and for each. A name that ends in `*` matches by its start.
    pub defaults: Map<String, Value>,
    pub models: Map<String, Value>,
}
