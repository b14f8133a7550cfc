//! MCP servers. Each entry acts as the manifest of its own instance of the bridge. docs/mcp.md is the manual.

mod calls;
mod endpoint;
mod entry;
mod file;
mod oauth;
mod requests;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

pub(crate) use endpoint::Endpoint;
use entry::{Entry, PermissionMode};
use globset::GlobSet;
use papr_capabilities::{Places, process};
use papr_protocol::{Description, Error, Result, Right, request};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    catalog::Catalog,
    config::Config,
    manifest::{Limits, Manifest},
    plugin::Plugin,
    trust::Trust,
};

/// The plugin whose code each server's instance runs.
const BRIDGE: &str = "mcp";

#[derive(Default)]
pub(crate) struct Servers {
    /// Every entry, in use or not.
    listed: Vec<request::Server>,
    in_use: Vec<Arc<Server>>,
}

pub(crate) struct Server {
    name: String,
    prefix: String,
    endpoint: Arc<Endpoint>,
    plugin: Arc<Plugin>,
    /// For sessions that change no files, if `plugin`'s process could.
    reader: Option<Arc<Plugin>>,
    entry: Entry,
    allowed: GlobSet,
    denied: GlobSet,
    timeout: Duration,
    /// Its effects stay inside the sandbox and the workspace.
    contained: bool,
    /// What it last said of each of its tools.
    hints: Mutex<HashMap<String, calls::Hints>>,
    /// The tool that was last looked up by name, and when.
    recent: Mutex<Option<(std::time::Instant, Arc<papr_protocol::ToolSpec>)>>,
    /// Calls that got no answer, and may have taken effect.
    unsettled: Mutex<HashSet<blake3::Hash>>,
    login: Mutex<Option<oauth::Pending>>,
}

impl Servers {
    /// Reads the entries, and starts nothing. Whatever is wrong with one becomes a warning.
    pub fn load(
        places: &Places,
        trust: &Trust,
        config: &Config,
        given: &serde_json::Map<String, serde_json::Value>,
        catalog: &mut Catalog,
    ) -> Self {
        let mut servers = Self::default();
        let bridge = catalog.plugins.iter_mut().find(|plugin| *plugin.name == *BRIDGE);
        let Some(bridge) = bridge.and_then(Arc::get_mut) else { return servers };
        let given = given.iter().map(|(name, entry)| file::Written {
            name: file::plain_name(name),
            entry: entry.clone(),
            project: false,
            trusted: true,
        });
        for written in given.chain(file::read_both(places, trust, &mut catalog.warnings)) {
            let (mut listed, name) = (written.summary(), written.name.clone());
            let taken = servers.in_use.iter().any(|other| other.name == name);
            let server = Entry::parse(&written.entry).and_then(|entry| {
                listed.permission_mode = entry.permission_mode.to_string();
                listed.off = match () {
                    () if !entry.is_enabled() => Some("its entry is switched off".into()),
                    () if !written.trusted => Some("the project is not trusted".into()),
                    () if taken => return Err(Error::conflict("an earlier one has that name")),
                    () => {
                        let warn =
                            |key| format!("The MCP server `{name}` has the unknown key `{key}`.");
                        catalog.warnings.extend(entry.unknown_keys().map(warn));
                        return Server::new(&name, written.project, entry, bridge, places, config)
                            .map(Some);
                    }
                };
                Ok(None)
            });
            match server {
                Ok(server) => {
                    listed.rights.extend(server.iter().flat_map(|server| server.rights()));
                    servers.in_use.extend(server.map(Arc::new));
                }
                Err(error) => {
                    catalog.warnings.push(format!("The MCP server `{name}` is left out: {error}"));
                    listed.off = Some(error.message);
                }
            }
            servers.listed.push(listed);
        }
        let named = |server: &Arc<Server>| json!({"name": server.name, "description": server.entry.description});
        bridge.settings.insert("servers".into(), servers.in_use.iter().map(named).collect());
        servers
    }

    pub fn with_tool(&self, name: &str) -> Option<&Arc<Server>> {
        self.in_use.iter().find(|server| name.starts_with(&server.prefix))
    }

    pub fn plugins(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.in_use.iter().flat_map(|server| server.reader.iter().chain([&server.plugin]))
    }
}

impl Server {
    fn new(
        name: &str,
        project: bool,
        entry: Entry,
        bridge: &Plugin,
        places: &Places,
        config: &Config,
    ) -> Result<Self> {
        if project && entry.allow.contains(&Right::Unconfined) {
            return Err(Error::invalid("a project cannot turn the sandbox off"));
        }
        let endpoint = Arc::new(Endpoint::new(name, project, &entry, places)?);
        let prefix = format!("mcp__{name}__");
        let mut grant = process::Grant::default();
        if let Endpoint::Program(program) = &*endpoint {
            let own = entry
                .allow
                .iter()
                .map(|right| crate::config::absolute(right, places, &places.workspace));
            let waived = config.allow.iter().filter(|right| **right == Right::Unconfined).cloned();
            grant.rights = own.chain(program.registry.clone()).chain(waived).collect();
            grant.programs = program.argv[..1].to_vec();
            grant.write = entry.permission_mode != PermissionMode::ReadOnly;
            grant.written_by_user = true;
        }
        let is_open = |right: &Right| matches!(right, Right::Network | Right::Unconfined);
        let fenced = entry.command.is_some() && !grant.rights.iter().any(is_open);
        let instance = |process| {
            let manifest = Manifest {
                name: format!("{BRIDGE}:{name}"),
                service: true,
                tool_prefix: Some(prefix.clone()),
                // The entry's own limit applies.
                limits: Limits { seconds: 0, ..bridge.manifest.limits.clone() },
                process,
                ..Manifest::default()
            };
            let identity = format!("{}-{name}", bridge.identity);
            let mut plugin =
                Plugin::new(identity, manifest, Description::default(), bridge.code.clone(), None);
            plugin.settings = bridge.settings.clone();
            plugin.settings.extend([
                ("prefix".into(), json!(prefix)),
                ("transport".into(), json!(endpoint.transport())),
                ("fenced".into(), json!(fenced)),
                ("timeout_seconds".into(), json!(entry.timeout_seconds)),
            ]);
            plugin.endpoint = Some(endpoint.clone());
            Arc::new(plugin)
        };
        let stays_inside = |right: &Right| matches!(right, Right::Read(_) | Right::Env(_));
        Ok(Self {
            name: name.into(),
            contained: entry.command.is_some()
                && entry.allow.iter().all(stays_inside)
                && !grant.rights.contains(&Right::Unconfined),
            reader: grant.write.then(|| instance(process::Grant { write: false, ..grant.clone() })),
            plugin: instance(grant),
            allowed: entry.allowed_tools.compile()?,
            denied: entry.denied_tools.compile()?,
            timeout: Duration::from_secs(entry.timeout_seconds),
            prefix,
            endpoint,
            entry,
            hints: Mutex::default(),
            recent: Mutex::default(),
            unsettled: Mutex::default(),
            login: Mutex::default(),
        })
    }

    fn rights(&self) -> Vec<Right> {
        self.plugin.manifest.process.rights.clone()
    }
}
