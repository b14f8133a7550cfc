//! The protocol's requests about servers.

use std::sync::Arc;

use papr_protocol::{
    Error, Result, ToolSpec,
    request::{self, AddServer},
};
use serde_json::{Map, Value};

use super::{BRIDGE, Server, entry::Entry, file};
use crate::runtime::Runtime;

impl Runtime {
    pub fn list_servers(&self) -> Result<Vec<request::Server>> {
        let loaded = self.loaded();
        loaded.catalog.named(BRIDGE)?;
        Ok(loaded.servers.listed.clone())
    }

    fn listed_server(&self, name: &str) -> Result<request::Server> {
        let found =
            self.list_servers()?.into_iter().find(|server| server.name == file::plain_name(name));
        found.ok_or_else(|| {
            Error::invalid(format!("there is no MCP server `{name}`. `papr mcp list` shows them"))
        })
    }

    fn server(&self, name: &str) -> Result<Arc<Server>> {
        let listed = self.listed_server(name)?;
        let found =
            self.loaded().servers.in_use.iter().find(|server| server.name == listed.name).cloned();
        found.ok_or_else(|| {
            Error::failed(format!("`{name}` is not in use: {}", listed.off.unwrap_or_default()))
        })
    }

    pub async fn add_server(
        self: &Arc<Self>,
        AddServer { name, preset, entry }: AddServer,
    ) -> Result<request::Server> {
        self.list_servers()?;
        let plain = file::plain_name(&name);
        if plain != name {
            return Err(Error::invalid(format!(
                "`{name}` cannot be part of a tool's name. Use letters, digits, - and single _, as in `{plain}`"
            )));
        }
        let entry = match preset {
            Some(preset) => over_preset(&preset, entry)?,
            None => entry,
        };
        let parsed = Entry::parse(&entry)?;
        if let Some(key) = parsed.unknown_keys().next() {
            return Err(Error::invalid(format!("an entry has no key `{key}`")));
        }
        parsed.allowed_tools.compile().and(parsed.denied_tools.compile())?;
        if let Some(url) = parsed.url.filter(|url| !url.contains("${")) {
            papr_capabilities::http::parse_url(&url)?;
        }
        file::change(&self.places, |entries| {
            if entries.keys().any(|other| file::plain_name(other) == name) {
                return Err(Error::invalid(format!(
                    "there is a server `{name}` already. Remove it first, or choose another name"
                )));
            }
            entries.insert(name.clone(), entry);
            Ok(())
        })?;
        self.reload().await?;
        self.listed_server(&name)
    }

    pub async fn remove_server(self: &Arc<Self>, name: &str) -> Result<()> {
        let listed = self.listed_server(name)?;
        if listed.project {
            return Err(Error::invalid(format!(
                "`{name}` is the project's. Remove it from .mcp.json"
            )));
        }
        file::change(&self.places, |entries| {
            entries.retain(|other, _| file::plain_name(other) != listed.name);
            Ok(())
        })?;
        if let Some(login) =
            self.server(name).ok().and_then(|server| server.endpoint.login().cloned())
        {
            login.forget()?;
        }
        self.reload().await
    }

    pub async fn test_server(self: &Arc<Self>, name: &str) -> Result<Vec<Arc<ToolSpec>>> {
        let (server, caller) = (self.server(name)?, self.detached()?);
        server.tools(self, &caller, &server.prefix).await
    }

    pub async fn start_login(self: &Arc<Self>, name: &str) -> Result<String> {
        let server = self.server(name)?;
        let login = server.endpoint.login().ok_or_else(|| {
            Error::invalid(format!(
                "`{name}` has no login: that is for a server with a URL and no Authorization header"
            ))
        })?;
        // Frees the port of an attempt that was given up.
        server.login.lock().take();
        // Its refusal says where to log in, and for what.
        drop(self.test_server(name).await);
        let (url, pending) = login.start(&self.http).await.map_err(|error| server.about(error))?;
        *server.login.lock() = Some(pending);
        Ok(url)
    }

    pub async fn await_login(&self, name: &str) -> Result<()> {
        let server = self.server(name)?;
        let pending = server.login.lock().take();
        let pending = pending
            .ok_or_else(|| Error::conflict(format!("no login to `{name}` has been started")))?;
        pending.await.map_err(Error::failed)?.map_err(|error| server.about(error))
    }
}

/// The entry's keys replace the preset's, but its `args` follow them.
fn over_preset(name: &str, entry: Value) -> Result<Value> {
    let mut presets: Map<String, Value> = serde_json::from_str(include_str!("presets.json"))?;
    let known = presets.keys().cloned().collect::<Vec<_>>().join(", ");
    let mut preset = presets.remove(name).ok_or_else(|| {
        Error::invalid(format!("there is no preset `{name}`. There are: {known}"))
    })?;
    if name == "postgres" && entry["args"][0].is_null() {
        return Err(Error::invalid(
            "name the database, as in: papr mcp add db --preset postgres -- postgresql://localhost/mydb",
        ));
    }
    for (key, value) in entry.as_object().into_iter().flatten() {
        match (&mut preset[key], value) {
            (Value::Array(args), Value::Array(more)) if key == "args" => {
                args.extend_from_slice(more)
            }
            (slot, value) => *slot = value.clone(),
        }
    }
    Ok(preset)
}
