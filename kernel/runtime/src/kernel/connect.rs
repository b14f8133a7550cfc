//! Saves a provider and its key, after trying them if asked to.

use papr_core::Conversation;
use papr_protocol::{
    Error, Item, Model, Part, Result, Round, Setup, UserMessage, request::Connect,
};
use serde_json::Value;
use toml_edit::Key;

use super::Kernel;
use crate::{keys, models::Provider, provider::Talk};

impl Kernel {
    pub(super) async fn connect(&self, request: Connect) -> Result<Model> {
        let Connect { provider: name, key, base_url, model, check } = request;
        let loaded = self.runtime.loaded();
        let mut own = loaded.config.providers.get(&name).cloned().unwrap_or_default();
        own.base_url = base_url.clone().or(own.base_url);
        let mut provider = loaded.provider_as(&name, own)?;
        let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        match &key {
            Some(key) => provider.key = Some(key.clone()),
            None => provider.find_key(self.places())?,
        }
        provider.require_key()?;
        let id = match model.clone().or_else(|| provider.default_model()) {
            Some(id) => id,
            None => provider.first_listed(&self.runtime).await?,
        };
        let chosen = provider.model(&id)?;
        if check {
            self.try_out(&provider, &chosen)
                .await
                .map_err(|error| error.about("Nothing was saved"))?;
        }
        if key.is_some() {
            keys::set(self.places(), &provider.owner(), &provider.origin()?, key.as_deref())?;
        }
        let table = format!("providers.{}", Key::new(&name));
        let mut changes =
            vec![("provider".into(), name.as_str().into()), ("model".into(), Value::Null)];
        if loaded.config.provider.as_ref() != Some(&name) {
            changes.push(("fast_model".into(), Value::Null));
        }
        changes.extend(base_url.map(|url| (format!("{table}.base_url"), url.into())));
        changes.extend(model.map(|id| (format!("{table}.model"), id.into())));
        self.configure(&changes).await.map(|()| chosen)
    }

    async fn try_out(&self, provider: &Provider, model: &Model) -> Result<()> {
        let model = Model { effort: None, ..model.clone() };
        let setup = Setup {
            model,
            system: "Answer in one word.".into(),
            tools: Vec::new(),
            cache_key: "check".into(),
            carried: 0,
        };
        let hello = Item::User(UserMessage { content: vec![Part::text("Hello")], typed: None });
        let mut talk = Talk::new(&self.runtime, Ok(provider.clone()), setup);
        let (caller, items) = (self.runtime.detached()?, vec![serde_json::to_string(&hello)?]);
        let reply = talk.reply(&caller, items, Round { output_tokens: 32 }).await;
        reply.map(drop).map_err(|failure| Error::failed(failure.message))
    }
}
