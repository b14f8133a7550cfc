//! The plugins as the core sees them.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
};

use papr_capabilities::{
    Places,
    checkpoints::{Checkpoints, Limits},
    http,
};
use papr_compiler::Bundled;
use papr_core::{Caller, Conversation, Plugins, Session, Sessions};
use papr_protocol::{
    CommandOutput, CommandSpec, Error, Hook, HookReply, Model, Result, Settings, Setup, ToolOutput,
    ToolSpec,
};
use papr_sandbox::secrets::Masker;
use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use crate::{
    catalog::Catalog,
    config::{Config, Overrides},
    engine::Engine,
    imports::wit::inbox::Purpose,
    plugin::Plugin,
    provider::Talk,
    servers::Servers,
    trust::Trust,
};

pub(crate) struct Runtime {
    pub places: Arc<Places>,
    pub trust: Trust,
    pub engine: Engine,
    pub checkpoints: Arc<Checkpoints>,
    pub http: Arc<http::Client>,
    pub processes: crate::imports::process::BySession,
    pub sessions: OnceLock<Weak<Sessions>>,
    pub masker: OnceLock<Masker>,
    pub offers: crate::installs::Offers,
    pub bundled: &'static [Bundled],
    pub flags: Overrides,
    loaded: RwLock<Arc<Loaded>>,
}

/// All that follows from the files on disk, and is replaced whole when they are read again.
pub(crate) struct Loaded {
    pub config: Config,
    pub catalog: Catalog,
    pub servers: Servers,
    pub resolved: Mutex<HashMap<Option<String>, Model>>,
}

impl Loaded {
    fn new(
        bundled: &[Bundled],
        places: &Places,
        trust: &Trust,
        flags: &Overrides,
    ) -> Result<Arc<Self>> {
        let config = Config::load(places, trust, flags)?;
        let mut catalog = Catalog::load(bundled, places, trust, &config)?;
        let servers = Servers::load(places, trust, &config, &flags.servers, &mut catalog);
        Ok(Arc::new(Self { config, catalog, servers, resolved: Mutex::default() }))
    }
}

impl Runtime {
    pub fn new(
        places: Places,
        bundled: &'static [Bundled],
        flags: Overrides,
        trust_all: bool,
    ) -> Result<Arc<Self>> {
        let (trust, engine) = (Trust::new(&places, trust_all), Engine::default());
        let loaded = Loaded::new(bundled, &places, &trust, &flags)?;
        let mut limits = Limits::default();
        limits.quota =
            loaded.config.checkpoint_quota_mb.map_or(limits.quota, |mb| u64::from(mb) << 20);
        let (places, http, sessions) = (Arc::new(places), Arc::default(), OnceLock::new());
        let (checkpoints, loaded) =
            (Checkpoints::new(places.clone(), limits).into(), loaded.into());
        Ok(Arc::new(Self {
            places,
            processes: Default::default(),
            trust,
            engine,
            checkpoints,
            http,
            sessions,
            masker: OnceLock::new(),
            offers: Mutex::default(),
            bundled,
            flags,
            loaded,
        }))
    }

    pub fn loaded(&self) -> Arc<Loaded> {
        self.loaded.read().clone()
    }

    /// Reads the configuration and the plugins again. Running calls finish with the old ones.
    pub async fn reload(self: &Arc<Self>) -> Result<()> {
        let loaded = Loaded::new(self.bundled, &self.places, &self.trust, &self.flags)?;
        let old = std::mem::replace(&mut *self.loaded.write(), loaded);
        stop_services(self, &old).await;
        Ok(())
    }

    pub fn default_settings(&self) -> Settings {
        Settings { mode: self.loaded().config.mode.unwrap_or_default(), ..Settings::default() }
    }

    /// A caller outside of any conversation.
    pub fn detached(&self) -> Result<Caller> {
        self.detached_with(self.default_settings())
    }

    pub fn detached_with(&self, settings: Settings) -> Result<Caller> {
        let sessions = self
            .sessions
            .get()
            .and_then(Weak::upgrade)
            .ok_or_else(|| Error::failed("Papr is shutting down"))?;
        Ok(Caller::new(&sessions.detached(settings)))
    }

    pub async fn call_method(
        self: &Arc<Self>,
        caller: &Caller,
        plugin: &str,
        method: &str,
        params: &Value,
    ) -> Result<Value> {
        let plugin = self.loaded().catalog.named(plugin)?.clone();
        if !plugin.manifest.service && !plugin.methods.iter().any(|known| known == method) {
            let known = plugin.methods.join(", ");
            return Err(Error::not_found(format!(
                "`{}` has no method `{method}`. It has: {known}",
                plugin.name
            )));
        }
        let reply = match plugin.manifest.service {
            true => {
                self.ask_service(&plugin, caller, Purpose::Method, method, params.to_string()).await
            }
            false => {
                self.call(
                    &plugin,
                    caller,
                    ["methods", "call"],
                    (method.to_owned(), params.to_string()),
                )
                .await
            }
        };
        Ok(serde_json::from_str(&reply?)?)
    }

    /// Each command with its plugin. One that a plugin discovers, such as a project's, never hides a described one.
    pub async fn commands(self: &Arc<Self>, caller: &Caller) -> Vec<(Arc<Plugin>, CommandSpec)> {
        let (loaded, mut commands) = (self.loaded(), Vec::new());
        for plugin in &loaded.catalog.plugins {
            commands.extend(plugin.commands.iter().map(|spec| (plugin.clone(), spec.clone())));
        }
        for plugin in
            loaded.catalog.plugins.iter().filter(|plugin| plugin.manifest.discover_commands)
        {
            let found = self.call(plugin, caller, ["commands", "discover"], ()).await;
            match found.and_then(|json| Ok(serde_json::from_str::<Vec<CommandSpec>>(&json)?)) {
                Ok(found) => commands.extend(found.into_iter().map(|spec| (plugin.clone(), spec))),
                Err(error) => caller
                    .session
                    .warn_once(format!("The commands of `{}` are missing: {error}", plugin.name)),
            }
        }
        commands.sort_by(|(_, a), (_, b)| a.name.cmp(&b.name));
        commands.dedup_by(|(loser, hidden), (winner, kept)| {
            if hidden.name == kept.name {
                caller.session.warn_once(format!(
                    "/{} belongs to the plugin `{}`, so the one from `{}` is left out. Give it another name.",
                    kept.name, winner.name, loser.name
                ));
            }
            hidden.name == kept.name
        });
        commands
    }

    async fn discover(
        self: &Arc<Self>,
        plugin: &Arc<Plugin>,
        caller: &Caller,
        prefix: &str,
    ) -> Result<Vec<Arc<ToolSpec>>> {
        let found = match plugin.manifest.service {
            true => {
                self.ask_service(plugin, caller, Purpose::DiscoverTools, "", String::new()).await
            }
            false => self.call(plugin, caller, ["tools", "discover"], ()).await,
        };
        let found = serde_json::from_str::<Vec<ToolSpec>>(&found?)?
            .into_iter()
            .filter(|tool| tool.name.starts_with(prefix));
        Ok(found.map(|tool| Arc::new(ToolSpec { deferred: true, ..tool })).collect())
    }
}

pub(crate) async fn stop_services(runtime: &Arc<Runtime>, loaded: &Loaded) {
    loaded.servers.close(runtime).await;
    for plugin in loaded.catalog.plugins.iter().chain(loaded.servers.plugins()) {
        let home = plugin.service.lock().take().map(|service| service.home.clone());
        if let Some(home) = home {
            home.session.close().await;
        }
    }
}

/// The runtime, for the core.
pub(crate) struct ForCore(pub Arc<Runtime>);

#[async_trait::async_trait]
impl Plugins for ForCore {
    fn tools(&self) -> Vec<Arc<ToolSpec>> {
        self.0.loaded().catalog.tools.clone()
    }

    async fn discover_tools(
        &self,
        caller: &Caller,
        name: Option<&str>,
    ) -> Result<Vec<Arc<ToolSpec>>> {
        let loaded = self.0.loaded();
        let searches = loaded.catalog.plugins.iter().filter_map(|plugin| {
            let prefix = plugin
                .manifest
                .tool_prefix
                .as_ref()
                .filter(|prefix| name.is_none_or(|name| name.starts_with(*prefix)))?;
            Some(async move { (plugin, self.0.discover(plugin, caller, prefix).await) })
        });
        let mut tools = loaded.servers.tools(&self.0, caller, name).await?;
        for (plugin, found) in futures::future::join_all(searches.collect::<Vec<_>>()).await {
            match found {
                Ok(found) => tools.extend(found),
                Err(error) if name.is_some() => return Err(error),
                Err(error) => caller
                    .session
                    .warn_once(format!("The tools of `{}` are missing: {error}", plugin.name)),
            }
        }
        Ok(tools)
    }

    async fn call_tool(
        &self,
        caller: &Caller,
        name: &str,
        arguments: &Value,
    ) -> Result<ToolOutput> {
        if let Some(server) = self.0.loaded().servers.with_tool(name).cloned() {
            return self.0.masked(server.call(&self.0, caller, name, arguments).await);
        }
        let plugin = self.0.loaded().catalog.with_tool(name)?.clone();
        let output = match plugin.manifest.service {
            true => {
                self.0
                    .ask_service(&plugin, caller, Purpose::Tool, name, arguments.to_string())
                    .await
            }
            false => {
                self.0
                    .call(
                        &plugin,
                        caller,
                        ["tools", "call"],
                        (name.to_owned(), arguments.to_string()),
                    )
                    .await
            }
        };
        self.0.masked(output)
    }

    async fn run_command(
        &self,
        caller: &Caller,
        name: &str,
        arguments: &str,
    ) -> Result<CommandOutput> {
        let found = self.0.commands(caller).await.into_iter().find(|(_, spec)| spec.name == name);
        let (plugin, _) = found.ok_or_else(|| {
            Error::not_found(format!("There is no command /{name}. /help lists them."))
        })?;
        let output = self
            .0
            .call(&plugin, caller, ["commands", "run"], (name.to_owned(), arguments.to_owned()))
            .await;
        self.0.masked(output)
    }

    fn output_reader(&self) -> Option<String> {
        self.0
            .loaded()
            .catalog
            .plugins
            .iter()
            .find_map(|plugin| plugin.manifest.output_reader.clone())
    }

    fn wants(&self, event: &str, tools: &[&str]) -> bool {
        !self.0.hooked(event, tools, None).is_empty()
    }

    async fn hook(&self, caller: &Caller, hook: &Hook) -> Vec<(String, Result<HookReply>)> {
        self.0.run_hooks(caller, hook).await
    }

    async fn model(&self, name: Option<&str>) -> Result<Model> {
        self.0.resolve_model(name).await
    }

    async fn fallback_model(&self) -> Option<Model> {
        let name = self.0.loaded().config.fallback_model.clone()?;
        self.0
            .resolve_model(Some(&name))
            .await
            .inspect_err(|error| tracing::warn!("fallback_model: {error}"))
            .ok()
    }

    fn converse(&self, setup: Setup) -> Box<dyn Conversation> {
        let provider = self.0.loaded().provider(&self.0.places, Some(&setup.model.provider));
        Box::new(Talk::new(&self.0, provider, setup))
    }

    async fn narrowed(&self, _session: &Arc<Session>) {
        self.0.processes.narrow().await;
    }

    async fn turn_ended(&self, session: &Arc<Session>) {
        self.0.settle_checkpoints(session, false).await;
    }

    async fn closed(&self, session: &Arc<Session>) {
        self.0.processes.close(session).await;
        self.0.settle_checkpoints(session, true).await;
    }
}
