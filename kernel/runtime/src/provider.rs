//! A conversation with a model, held by one instance of its provider plugin.

use std::sync::Arc;

use papr_capabilities::http;
use papr_core::{Caller, Conversation};
use papr_protocol::{Error, Failure, FailureKind, Model, Reply, Result, Round, Setup};

use crate::{guest::Instance, imports::wit, models::Provider, runtime::Runtime};

pub(crate) struct Talk {
    runtime: Arc<Runtime>,
    provider: Result<Provider>,
    /// Until the first request.
    setup: Option<Setup>,
    instance: Option<Instance>,
}

impl Talk {
    pub fn new(runtime: &Arc<Runtime>, provider: Result<Provider>, setup: Setup) -> Self {
        Self { runtime: runtime.clone(), provider, setup: Some(setup), instance: None }
    }

    async fn request(
        &mut self,
        caller: &Caller,
        items: Vec<String>,
        round: Round,
    ) -> Result<Result<Reply, Failure>> {
        let provider = self.provider.as_ref().map_err(Error::clone)?;
        let instance = match &mut self.instance {
            Some(instance) => instance,
            None => self.instance.insert(provider.instance(&self.runtime, caller)?),
        };
        instance.guest().caller = caller.through(&provider.plugin.name);
        let setup = self.setup.take().as_ref().map(serde_json::to_string).transpose()?;
        let params = (setup, items, serde_json::to_string(&round)?);
        Ok(
            match instance
                .call::<_, (Result<String, String>,)>("provider", "reply", params)
                .await?
                .0
            {
                Ok(reply) => Ok(serde_json::from_str(&reply)?),
                Err(failure) => Err(serde_json::from_str(&failure)?),
            },
        )
    }
}

#[async_trait::async_trait]
impl Conversation for Talk {
    async fn reply(
        &mut self,
        caller: &Caller,
        items: Vec<String>,
        round: Round,
    ) -> Result<Reply, Failure> {
        let reply = self
            .request(caller, items, round)
            .await
            .map_err(|error| Failure::new(FailureKind::Fatal, error))?;
        reply.inspect_err(|failure| tracing::warn!("{:?}: {}", failure.kind, failure.message))
    }
}

impl Provider {
    fn instance(&self, runtime: &Arc<Runtime>, caller: &Caller) -> Result<Instance> {
        let origin = self.origin()?;
        let key =
            self.key.as_ref().and_then(|key| self.plugin.credential("key", origin.clone(), key));
        let mut instance = Instance::new(runtime, &self.plugin, caller)?;
        instance.guest().model_service =
            Some(http::Grant { origins: vec![origin], credentials: key.into_iter().collect() });
        Ok(instance)
    }

    /// The ids of the models that the service lists.
    pub async fn listed(&self, runtime: &Arc<Runtime>) -> Result<Vec<String>> {
        let model = serde_json::to_string::<Model>(&self.model("")?)?;
        let mut instance = self.instance(runtime, &runtime.detached()?)?;
        let (listed,) = instance
            .call::<_, (Result<Vec<String>, wit::types::Error>,)>("provider", "models", (model,))
            .await?;
        Ok(listed?)
    }
}
