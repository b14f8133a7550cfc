//! The workspace's git repository.

use papr_capabilities::git;
use papr_protocol::Error;

use super::{Answer, wit};
use crate::guest::Guest;

impl wit::git::Host for Guest {
    async fn call(&mut self, request: String) -> Answer<String> {
        let call = serde_json::from_str(&request).map_err(Error::from)?;
        let effect = self.effect(|| format!("git {request}"));
        Ok(effect.end(git::call(&self.scope(), self.plugin.manifest.git, call).await)?.to_string())
    }
}
