//! Speaking to a model service.
//!
//! A provider writes the conversation into a [`History`], and has a [`Service`] send it and feed the answer's events
//! to a [`Decoder`]. What is left to the plugin is the shape of its format's JSON.

mod calls;
mod envelope;
mod events;
mod failure;
mod history;
mod service;
mod text;

use std::{any::Any, cell::RefCell};

use papr_protocol::{Failure, FailureKind, Item, Model, Reply, Result, Round, Setup};

pub use self::{
    calls::{CallIds, ToolNames, arguments_of, schema_of, valid_arguments},
    envelope::Envelope,
    events::Events,
    failure::stream_error,
    history::History,
    service::{Decoder, Flow, Live, Service, parse},
    text::Text,
};
use crate::exports::json;

/// One conversation with a model. It lives for one epoch, so it can encode each item once and keep the bytes in a
/// [`History`].
pub trait Provider: Sized + 'static {
    fn new(setup: Setup) -> Result<Self>;

    /// Takes the conversation's next user message, reply or tool result. A reply that [`Self::reply`] gave comes
    /// back here with its calls' ids filled in; one of another model comes without reasoning and `wire` data.
    fn push(&mut self, item: Item) -> Result<()>;

    /// Sends one request, and streams the answer through [`ui::delta`](crate::ui::delta). After a failure it may
    /// be called again, with or without further items.
    fn reply(&mut self, round: Round) -> Result<Reply, Failure>;

    /// The ids of the models that the service lists.
    fn models(model: &Model) -> Result<Vec<String>>;
}

type ReplyExport = fn(Option<String>, Vec<String>, &str) -> Result<String, Failure>;

pub(crate) struct ProviderExport {
    pub reply: ReplyExport,
    pub models: fn(&str) -> Result<Vec<String>>,
}

impl ProviderExport {
    pub fn of<P: Provider>() -> Self {
        Self { reply: reply::<P>, models: |model| P::models(&serde_json::from_str(model)?) }
    }
}

thread_local! {
    static CONVERSATION: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

fn reply<P: Provider>(
    setup: Option<String>,
    items: Vec<String>,
    round: &str,
) -> Result<String, Failure> {
    fn fatal(error: impl std::fmt::Display) -> Failure {
        Failure::new(FailureKind::Fatal, error)
    }
    CONVERSATION.with_borrow_mut(|held| {
        if let Some(setup) = setup {
            *held = Some(Box::new(
                P::new(serde_json::from_str(&setup).map_err(fatal)?).map_err(fatal)?,
            ));
        }
        let conversation = held.as_mut().and_then(|held| held.downcast_mut::<P>());
        let conversation = conversation.ok_or_else(|| fatal("the provider was never set up"))?;
        for item in items {
            conversation.push(serde_json::from_str(&item).map_err(fatal)?).map_err(fatal)?;
        }
        Ok(json(&conversation.reply(serde_json::from_str(round).map_err(fatal)?)?))
    })
}
