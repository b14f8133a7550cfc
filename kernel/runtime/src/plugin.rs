//! One plugin: its manifest, its settings, and its code, which is loaded when it is first called.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use papr_capabilities::{Places, http, storage::Storage};
use papr_protocol::{CommandSpec, Description, Error, Result, ToolSpec};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use url::Origin;
use wasmtime::component::InstancePre;

use crate::{config::variable, guest::Guest, manifest::Manifest, service::Service};

pub(crate) struct Plugin {
    pub name: Arc<str>,
    /// What its data and credentials are filed under. One that replaces it has another, and inherits nothing.
    pub identity: String,
    pub manifest: Manifest,
    pub settings: Map<String, Value>,
    pub tools: Vec<Arc<ToolSpec>>,
    pub commands: Vec<CommandSpec>,
    pub methods: Vec<String>,
    pub code: Arc<Code>,
    /// What it asks of the host is logged, for `papr plugin inspect`.
    pub keeps_effects: bool,
    pub storage: Mutex<Option<Storage>>,
    pub service: Mutex<Option<Service>>,
    /// For a server's instance: the one command or address that it can reach.
    pub endpoint: Option<Arc<crate::servers::Endpoint>>,
}

/// Shared by all instances of a generic component.
pub(crate) struct Code {
    pub source: Source,
    pub linked: OnceLock<Result<InstancePre<Guest>>>,
}

pub(crate) enum Source {
    Embedded(&'static [u8]),
    /// The component, and the cache for its machine code. No sandbox can write either.
    Installed {
        component: PathBuf,
        cache: PathBuf,
        digest: String,
    },
}

impl Code {
    pub fn new(source: Source) -> Arc<Self> {
        Arc::new(Self { source, linked: OnceLock::new() })
    }
}

impl Plugin {
    /// `values` are the user's settings for it.
    pub fn new(
        identity: String,
        manifest: Manifest,
        description: Description,
        code: Arc<Code>,
        values: Option<&Map<String, Value>>,
    ) -> Self {
        let settings = manifest.settings.iter().filter_map(|(name, setting)| {
            let from_environment =
                setting.env.as_deref().and_then(variable).map(|text| setting.parse(text));
            let value = from_environment
                .or_else(|| values?.get(name).cloned())
                .or_else(|| setting.default.clone());
            Some((name.clone(), value?))
        });
        Self {
            name: manifest.name.as_str().into(),
            identity,
            settings: settings.collect(),
            manifest,
            tools: description.tools.into_iter().map(Arc::new).collect(),
            commands: description.commands,
            methods: description.methods,
            code,
            keeps_effects: false,
            storage: Mutex::default(),
            service: Mutex::default(),
            endpoint: None,
        }
    }

    /// A denial that names the line which would allow it.
    pub fn require(&self, granted: bool, line: &str) -> Result<()> {
        let denial = || {
            Error::denied(format!(
                "`{}` may not do that. Its manifest would need: {line}",
                self.name
            ))
        };
        granted.then_some(()).ok_or_else(denial)
    }

    /// An origin as the manifest writes it. None for a setting that has no value.
    pub fn origin(&self, written: &str) -> Result<Option<Origin>> {
        let url = match written.strip_prefix('$') {
            Some(setting) => {
                self.settings.get(setting).and_then(Value::as_str).filter(|url| !url.is_empty())
            }
            None => Some(written),
        };
        url.map(|url| Ok(http::parse_url(url)?.origin())).transpose()
    }

    /// The name under which one of its credentials is stored.
    pub fn owner(&self, credential: &str) -> String {
        format!("{}/{credential}", self.identity)
    }

    /// Its origins, with the named credential if the user has given one.
    pub fn http_grant(&self, places: &Places, credential: Option<&str>) -> Result<http::Grant> {
        let mut grant = http::Grant::default();
        for written in &self.manifest.http.origins {
            grant.origins.extend(self.origin(written)?);
        }
        let Some(name) = credential else { return Ok(grant) };
        self.require(
            self.manifest.credentials.contains_key(name),
            &format!("[credentials.{name}]"),
        )?;
        let declared = &self.manifest.credentials[name];
        if let Some(origin) =
            declared.origin.as_deref().map(|origin| self.origin(origin)).transpose()?.flatten()
        {
            let secret = match declared.env.as_deref().and_then(variable) {
                None => crate::keys::get(places, &self.owner(name), &origin)?,
                secret => secret,
            };
            grant
                .credentials
                .extend(secret.and_then(|secret| self.credential(name, origin, &secret)));
        }
        Ok(grant)
    }

    /// The secret as the manifest says to send it.
    pub fn credential(&self, name: &str, origin: Origin, secret: &str) -> Option<http::Credential> {
        crate::logging::redact(secret);
        let declared = self.manifest.credentials.get(name)?;
        let (header, value) = (declared.header.clone(), format!("{}{secret}", declared.prefix));
        Some(http::Credential { name: name.into(), origin, header, value })
    }
}
