//! When turns run: one at a time in a session, with a queue, steering, cancel, and child sessions.

use std::sync::Arc;

use papr_protocol::{
    Error, Hook, Item, Outcome, Part, Result, Settings, TurnEnd, Usage, UserMessage, text_of,
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    Caller, Session,
    calls::MAX_DEPTH,
    turn::{Halt, Turn, slash_command},
};

const MAX_QUEUED: usize = 100;
const CANCELLED: &str = "The user stopped this call. It may have partly taken effect.";

pub(crate) struct Queued {
    content: Vec<Part>,
    steer: bool,
    schema: Option<Value>,
}

impl Queued {
    pub fn text(&self) -> String {
        text_of(&self.content)
    }
}

impl Session {
    /// Starts a turn, or queues one. With `steer`, a running turn takes the message at its next round.
    pub fn prompt(
        self: &Arc<Self>,
        content: Vec<Part>,
        steer: bool,
        schema: Option<Value>,
    ) -> Result<()> {
        schema.as_ref().map(crate::arguments::compile).transpose()?;
        let text = text_of(&content);
        if text.trim().is_empty() && content.iter().all(|part| matches!(part, Part::Text { .. })) {
            return Err(Error::invalid("the prompt is empty"));
        }
        let mut state = self.state.lock();
        if state.closed {
            return Err(Error::conflict("the session is closed"));
        }
        if state.queue.len() >= MAX_QUEUED {
            return Err(Error::too_large(format!("{MAX_QUEUED} prompts are queued already")));
        }
        state.queue.push_back(Queued {
            content,
            steer: steer && slash_command(&text).is_none(),
            schema,
        });
        drop(state);
        self.start_next();
        self.publish_status();
        Ok(())
    }

    fn start_next(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let Some(Queued { content, schema, .. }) =
            state.turn.is_none().then(|| state.queue.pop_front()).flatten()
        else {
            return;
        };
        state.turn_schema = schema;
        let cancel = state.turn.insert(CancellationToken::new()).clone();
        let session = self.clone();
        self.spawn(async move {
            let prompt = text_of(&content);
            let (end, tools) = session.run_turn(content, &cancel).await;
            session.start_next();
            session.publish_status();
            let names: Vec<_> = tools.iter().map(String::as_str).collect();
            if end.command.is_none() && session.shared.plugins.wants("idle", &names) {
                let hook = Hook::Idle {
                    prompt,
                    answer: end.answer,
                    outcome: end.outcome,
                    mode: session.mode(),
                    tools,
                };
                session
                    .shared
                    .stopping
                    .run_until_cancelled(Caller::new(&session).hook(&hook))
                    .await;
                session.publish_status();
            }
        });
    }

    fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        let tasks = self.tasks.clone();
        tasks.send_modify(|count| *count += 1);
        tokio::spawn(async move {
            work.await;
            tasks.send_modify(|count| *count -= 1);
        });
    }

    /// Runs a turn to its `turn_end` entry, and gives that with the names of the tools that were called.
    async fn run_turn(
        self: &Arc<Self>,
        content: Vec<Part>,
        cancel: &CancellationToken,
    ) -> (TurnEnd, Vec<String>) {
        let mut turn = Turn::new(self);
        let work = std::panic::AssertUnwindSafe(Box::pin(turn.run(content)));
        let Halt(mut outcome, mut message) =
            match cancel.run_until_cancelled(futures::FutureExt::catch_unwind(work)).await {
                Some(Ok(Ok(()))) => Halt(Outcome::Done, String::new()),
                Some(Ok(Err(halt))) => halt,
                Some(Err(_)) => Halt(
                    Outcome::Failed,
                    "Papr hit a bug of its own. The session is intact.".into(),
                ),
                None => Halt(Outcome::Cancelled, "Interrupted.".into()),
            };
        self.close_loose_ends(CANCELLED);
        self.shared.plugins.turn_ended(self).await;
        if let Err(error) = self.shared.store.flush() {
            (outcome, message) =
                (Outcome::Failed, format!("The session could not be saved: {error}."));
        }
        let mut state = self.state.lock();
        let (usage, denials) =
            (std::mem::take::<Usage>(&mut state.turn_usage), std::mem::take(&mut state.denials));
        let tools = std::mem::take(&mut state.turn_tools);
        drop(state);
        let end = TurnEnd {
            outcome,
            message,
            answer: turn.answer,
            command: turn.command,
            usage,
            denials,
        };
        self.state.lock().turn_seq = 0;
        self.append(Item::TurnEnd(end.clone()));
        self.state.lock().turn = None;
        (end, tools)
    }

    /// Logs the messages that steer the running turn, and tells whether there were any.
    pub(crate) fn take_steering(&self) -> bool {
        let mut state = self.state.lock();
        let (steering, rest) = state.queue.drain(..).partition(|queued| queued.steer);
        state.queue = rest;
        drop(state);
        let any = !steering.is_empty();
        for Queued { content, .. } in steering {
            self.append(Item::User(UserMessage { content, typed: None }));
        }
        any
    }

    /// Stops the running turn, and gives back the prompts that were queued.
    pub fn cancel(&self) -> Vec<String> {
        let mut state = self.state.lock();
        state.turn.iter().for_each(CancellationToken::cancel);
        state.queue.drain(..).map(|queued| queued.text()).collect()
    }

    /// Cancels, waits for background hooks, and stops whatever the session started.
    pub async fn close(self: &Arc<Self>) {
        self.state.lock().closed = true;
        self.cancel();
        drop(self.tasks.subscribe().wait_for(|count| *count == 0).await);
        self.talk.lock().take();
        self.shared.plugins.closed(self).await;
    }
}

impl Caller {
    /// Runs one turn in a new session that has no more rights than this caller. Dropping the future cancels it.
    pub async fn delegate(
        &self,
        title: String,
        prompt: String,
        mut settings: Settings,
    ) -> Result<TurnEnd> {
        if self.chain.len() >= MAX_DEPTH {
            return Err(Error::too_large(format!(
                "sessions are nested more than {MAX_DEPTH} plugins deep"
            )));
        }
        let own = self.session.settings();
        if !self.may_write() && settings.mode.may_write() {
            settings.mode = papr_protocol::Mode::Ask;
        }
        settings.model = settings.model.or(own.model);
        let mut info = self.session.shared.new_info(settings);
        (info.title, info.parent) = (title, Some(self.session.id.to_string()));
        let child = Session::new(&self.session.shared, info, Some(self.clone()));
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let (done, result) = tokio::sync::oneshot::channel();
        // A task of its own, so that a cancelled child still closes its log and its processes.
        self.session.spawn(async move {
            let (end, _) = child.run_turn(vec![Part::text(prompt)], &cancel).await;
            child.publish_status();
            child.close().await;
            drop(done.send(end));
        });
        result.await.map_err(|_| Error::failed("the child session stopped without an answer"))
    }
}
