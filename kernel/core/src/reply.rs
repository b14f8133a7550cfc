//! Getting one reply from a model: feeding its provider what is new, trying again, and counting the cost.

use std::{sync::Arc, time::Duration};

use papr_protocol::{
    Block, Error, Failure, FailureKind, Item, Model, Part, Reply, Result, Round, Setup, Stop,
    UserMessage, tokens,
};

use crate::{Caller, Conversation, Session, window::for_provider};

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A service that wants a longer wait is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const LEAST_OUTPUT_TOKENS: u64 = 256;

/// The provider's side of the epoch in force.
pub(crate) struct Talk {
    conversation: Box<dyn Conversation>,
    epoch: u64,
    model: Model,
    /// How many of the window's entries it has had.
    fed: usize,
}

impl Session {
    /// The named model, else the session's, with the session's own settings applied.
    pub(crate) async fn resolve_model(&self, name: Option<&str>) -> Result<Model> {
        let settings = self.settings();
        let mut model = self.shared.plugins.model(name.or(settings.model.as_deref())).await?;
        model.effort = settings.effort.or(model.effort);
        model.temperature = settings.temperature.or(model.temperature);
        self.state.lock().model = (model.name(), model.context_tokens);
        Ok(model)
    }

    /// Sends the window, and gives the reply without logging it.
    pub(crate) async fn request(self: &Arc<Self>, model: &Model) -> Result<Reply, Failure> {
        // Taken out, so that a cancel drops it in mid-request.
        let talk = self.talk.lock().take();
        let (mut talk, items) = self.catch_up(talk, model)?;
        let (prompt_tokens, estimate) = {
            let window = &self.state.lock().window;
            (window.tokens(), window.estimate())
        };
        let free = model.context_tokens.saturating_sub(prompt_tokens).max(LEAST_OUTPUT_TOKENS);
        let caller = Caller { streams: true, ..Caller::new(self) };
        let mut reply =
            caller.persist(&mut *talk.conversation, items, model.output_tokens.min(free)).await?;
        *self.talk.lock() = Some(talk);
        if (1000..estimate * 2 / 5).contains(&reply.usage.input) {
            self.warn_once(format!(
                "{} counted far fewer tokens than it was sent, so it is probably cutting the conversation. Raise the \
                 server's context length, or set context_tokens for this model to the real one.",
                model.name()
            ));
        }
        self.account(&mut reply, model, prompt_tokens);
        let seq = self.state.lock().seq + 1;
        let calls = reply
            .blocks
            .iter_mut()
            .filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None });
        for (index, call) in calls.enumerate() {
            // The random part keeps ids apart in a fork, whose entries are numbered anew.
            call.id = format!("c{seq}_{index}_{}", crate::random_id(4));
        }
        Ok(reply)
    }

    /// The talk for the epoch in force, with the items that it has not had.
    fn catch_up(&self, talk: Option<Talk>, model: &Model) -> Result<(Talk, Vec<String>), Failure> {
        let state = self.state.lock();
        let (seq, epoch) = state
            .window
            .epoch()
            .ok_or_else(|| Failure::new(FailureKind::Fatal, "there is no epoch"))?;
        let talk = talk.filter(|talk| talk.epoch == seq && talk.model == *model);
        let (mut items, mut carried) = (Vec::new(), 0);
        for entry in &state.window.entries[talk.as_ref().map_or(0, |talk| talk.fed)..] {
            if let Some(item) = for_provider(
                &entry.item,
                model,
                model.images && entry.seq > state.images_refused_before,
            ) {
                items.push(
                    serde_json::to_string(&item)
                        .map_err(|error| Failure::new(FailureKind::Fatal, error))?,
                );
                carried += usize::from(entry.seq < seq);
            }
        }
        let conversation = talk.map(|talk| talk.conversation).unwrap_or_else(|| {
            let (model, system, tools) = (model.clone(), epoch.system.clone(), epoch.tools.clone());
            self.shared.plugins.converse(Setup {
                model,
                system,
                tools,
                cache_key: self.id.to_string(),
                carried,
            })
        });
        Ok((
            Talk {
                conversation,
                epoch: seq,
                model: model.clone(),
                fed: state.window.entries.len(),
            },
            items,
        ))
    }

    fn account(&self, reply: &mut Reply, model: &Model, prompt_tokens: u64) {
        if reply.usage.input == 0 {
            let output = Item::Assistant(reply.clone()).tokens();
            (reply.usage.input, reply.usage.output, reply.usage.estimated) =
                (prompt_tokens, output, true);
        }
        reply.model = model.name();
        // What the service says that it charged beats a list price.
        if reply.usage.cost <= 0.0 {
            reply.usage.cost = model.price.of(&reply.usage);
        }
        self.spend(reply.usage);
    }
}

impl Caller {
    /// One request with no tools and no history.
    pub async fn complete(
        &self,
        model: Model,
        system: String,
        prompt: String,
        limit: Option<u64>,
    ) -> Result<Reply> {
        let session = &self.session;
        let prompt_tokens = tokens(&system) + tokens(&prompt);
        let free = model
            .context_tokens
            .checked_sub(prompt_tokens + LEAST_OUTPUT_TOKENS)
            .ok_or_else(|| {
                Error::too_large(format!(
                    "about {prompt_tokens} tokens do not fit the window of {}",
                    model.name()
                ))
            })?;
        let limit =
            limit.unwrap_or(u64::MAX).min(model.output_tokens).min(free + LEAST_OUTPUT_TOKENS);
        let item = Item::User(UserMessage { content: vec![Part::text(prompt)], typed: None });
        let setup = Setup {
            model: model.clone(),
            system,
            tools: Vec::new(),
            cache_key: session.id.to_string(),
            carried: 0,
        };
        let mut conversation = session.shared.plugins.converse(setup);
        let reply =
            self.persist(&mut *conversation, vec![serde_json::to_string(&item)?], limit).await;
        let mut reply = reply.map_err(|failure| match failure.kind {
            FailureKind::Overflow => Error::too_large(failure.message),
            _ => Error::failed(failure.message),
        })?;
        session.account(&mut reply, &model, prompt_tokens);
        Ok(reply)
    }

    /// Tries again after a failure that may pass, waiting longer each time.
    async fn persist(
        &self,
        conversation: &mut dyn Conversation,
        mut items: Vec<String>,
        output_tokens: u64,
    ) -> Result<Reply, Failure> {
        let policy = &self.session.shared.policy;
        let (mut attempt, mut backoff) = (1, policy.retry_delay);
        loop {
            let mut failure = match conversation
                .reply(self, std::mem::take(&mut items), Round { output_tokens })
                .await
            {
                Err(failure) if failure.kind == FailureKind::Transient => failure,
                // Some servers call a reply complete that they cut, and even close its call's JSON.
                Ok(reply) if reply.stop == Stop::Done && reply.usage.output == output_tokens => {
                    return Ok(Reply { stop: Stop::Length, ..reply });
                }
                done => return done,
            };
            tracing::warn!("attempt {attempt}: {}", failure.message);
            let wait = failure
                .retry_after_ms
                .map_or(backoff.mul_f64(0.75 + fastrand::f64() / 2.0), Duration::from_millis);
            if wait > LONGEST_WAIT {
                failure.message +=
                    &format!(" (it asks for a wait of {} s; try again then)", wait.as_secs());
                return Err(failure);
            }
            if attempt > policy.retries {
                failure.message += &format!(" (tried {attempt} times)");
                return Err(failure);
            }
            if self.streams {
                self.session.drop_draft();
            }
            self.progress(format!(
                "{}. Trying again in {:.1} s.",
                failure.message.trim_end_matches('.'),
                wait.as_secs_f32()
            ));
            tokio::time::sleep(wait).await;
            (attempt, backoff) = (attempt + 1, LONGEST_BACKOFF.min(backoff * 2));
        }
    }
}
