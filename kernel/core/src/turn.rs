//! The turn loop: ask the model, run its calls, and go on until it has finished.

use std::{collections::HashMap, sync::Arc};

use papr_protocol::{
    Entry, Error, FailureKind, Hook, Item, Level, Model, Outcome, Part, Price, Reply, Stop,
    UserMessage, text_of,
};

use crate::{Caller, Session, arguments};

/// How often the very same failure may come, with nothing changed between, before a warning and before the end.
const REPEATS_WARNED: u32 = 3;
const REPEATS_STOPPED: u32 = 5;
const COMPACTION_TRIES: u32 = 3;
const ANSWER_TRIES: u32 = 3;

/// Why a turn ended before the model had finished.
pub(crate) struct Halt(pub Outcome, pub String);

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self(Outcome::Failed, error.message)
    }
}

pub(crate) struct Turn {
    session: Arc<Session>,
    pub answer: String,
    /// The command that answered without the model.
    pub command: Option<String>,
    /// The model that a command chose, and the one that took over after a failure.
    chosen: Option<String>,
    fallback: Option<Model>,
    failures: HashMap<(String, String, String), u32>,
    failed_compactions: u32,
    bad_answers: u32,
    was_silent: bool,
}

impl Turn {
    pub fn new(session: &Arc<Session>) -> Self {
        Self {
            session: session.clone(),
            answer: String::new(),
            command: None,
            chosen: None,
            fallback: None,
            failures: HashMap::new(),
            failed_compactions: 0,
            bad_answers: 0,
            was_silent: false,
        }
    }

    pub async fn run(&mut self, content: Vec<Part>) -> Result<(), Halt> {
        let session = self.session.clone();
        let Some(message) = self.expand(content).await? else { return Ok(()) };
        // The model comes first: with none set up, nothing is logged that a later turn would send.
        let model = session.resolve_model(self.chosen.as_deref()).await?;
        self.warn_of_gaps(&model);
        // Context goes before the prompt, so that the user has the last word.
        session.refresh(&model).await;
        session.append(Item::User(message));

        let rounds = session.settings().max_rounds.unwrap_or(session.shared.policy.max_rounds);
        for _ in 0..rounds {
            self.check_spending()?;
            let reply = self.next_reply().await?;
            self.answer = reply.text();
            let entry = session.append(Item::Assistant(reply));
            let Item::Assistant(reply) = &entry.item else { continue };
            if reply.calls().next().is_some() {
                self.was_silent = false;
                let results = session.run_calls(reply).await;
                if reply.stop == Stop::Refused {
                    return Err(refused());
                }
                self.watch_for_repeats(reply, &results)?;
                session.enter_new_folders().await;
            } else if self.is_finished(reply.stop).await? {
                return Ok(());
            }
            session.take_steering();
            session.emit_status();
        }
        Err(Halt(
            Outcome::Limit,
            format!("Stopped after {rounds} rounds. Prompt again to go on, or raise --max-rounds."),
        ))
    }

    /// Runs a slash command, and gives the message for the model, if there is one.
    async fn expand(&mut self, mut content: Vec<Part>) -> Result<Option<UserMessage>, Halt> {
        let typed = text_of(&content);
        let Some((name, arguments)) =
            slash_command(&typed).filter(|_| self.session.parent.is_none())
        else {
            return Ok(Some(UserMessage { content, typed: None }));
        };
        self.command = Some(typed.clone());
        let output = self
            .session
            .shared
            .plugins
            .run_command(&Caller::new(&self.session), name, arguments)
            .await?;
        let Some(prompt) = output.prompt else {
            self.answer = output.text.unwrap_or_default();
            return Ok(None);
        };
        if let Some(text) = output.text {
            self.session.notice(Level::Info, text);
        }
        (self.command, self.chosen) = (None, output.model);
        content.retain(|part| matches!(part, Part::Image { .. }));
        content.insert(0, Part::text(prompt));
        Ok(Some(UserMessage { content, typed: Some(typed) }))
    }

    /// Gets a reply, mending what can be mended: a full window, a refused image, a model that is down.
    async fn next_reply(&mut self) -> Result<Reply, Halt> {
        let session = self.session.clone();
        let (mut compacted, mut dropped_images) = (false, false);
        loop {
            let model = self.ready_model().await?;
            let failure = match session.request(&model).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let problem = format!("{}: {}", model.name(), failure.message);
            match failure.kind {
                FailureKind::Overflow if !compacted => {
                    compacted = true;
                    session
                        .compact_for(&model, None, true)
                        .await
                        .map_err(|error| error.about(&problem))?;
                }
                FailureKind::Image if !dropped_images => {
                    dropped_images = true;
                    session
                        .notice(Level::Warning, format!("{problem}\nGoing on without the images."));
                    let mut state = session.state.lock();
                    state.images_refused_before = state.seq;
                }
                _ => {
                    let fallback = session.shared.plugins.fallback_model().await;
                    let fallback = fallback.filter(|fallback| fallback.name() != model.name());
                    let fallback =
                        self.fallback.insert(fallback.ok_or_else(|| Error::failed(&problem))?);
                    session.notice(
                        Level::Warning,
                        format!("{problem}\nGoing on with {}.", fallback.name()),
                    );
                }
            }
            session.drop_draft();
        }
    }

    /// The model for this round, with the epoch made for it and room in its window.
    async fn ready_model(&mut self) -> Result<Model, Halt> {
        let session = &self.session;
        let model = match &self.fallback {
            Some(model) => model.clone(),
            None => session.resolve_model(self.chosen.as_deref()).await?,
        };
        let mode = session.mode();
        if session
            .state
            .lock()
            .window
            .epoch()
            .is_none_or(|(_, epoch)| epoch.mode != mode || epoch.model != model.name())
        {
            session.refresh(&model).await;
        }
        let is_over = || session.state.lock().window.tokens() >= model.context_tokens;
        while session.is_nearly_full(&model)
            && (self.failed_compactions < COMPACTION_TRIES || is_over())
        {
            let last_try = is_over() || self.failed_compactions + 1 >= COMPACTION_TRIES;
            let error = match session.compact_for(&model, None, last_try).await {
                Ok(_) if !session.is_nearly_full(&model) => {
                    self.failed_compactions = 0;
                    break;
                }
                Ok(_) => Error::failed("what must be kept fills the window"),
                Err(error) => error,
            };
            self.failed_compactions += 1;
            if !is_over() {
                break;
            }
            if self.failed_compactions >= COMPACTION_TRIES {
                return Err(Halt(
                    Outcome::Limit,
                    format!("The conversation does not fit {}: {error}.", model.name()),
                ));
            }
        }
        Ok(model)
    }

    /// Whether a reply without calls ends the turn.
    async fn is_finished(&mut self, stop: Stop) -> Result<bool, Halt> {
        let session = self.session.clone();
        match stop {
            Stop::Paused => return Ok(false),
            Stop::Length => {
                return Err(Halt(
                    Outcome::Limit,
                    "The reply was cut at the model's output limit.".into(),
                ));
            }
            Stop::Refused => return Err(refused()),
            Stop::Done | Stop::Interrupted => {}
        }
        if session.take_steering() {
            return Ok(false);
        }
        let is_silent = self.answer.trim().is_empty();
        if std::mem::replace(&mut self.was_silent, is_silent) && is_silent {
            return Err(Halt(Outcome::Failed, "The model gave an empty reply twice.".into()));
        }
        if is_silent {
            session.tell("Your reply was empty. Go on with the task, or give your answer.".into());
            return Ok(false);
        }
        let tools = session.state.lock().turn_tools.clone();
        if session
            .shared
            .plugins
            .wants("turn_end", &tools.iter().map(String::as_str).collect::<Vec<_>>())
        {
            let hook = Hook::TurnEnd { answer: self.answer.clone(), tools };
            let replies = Caller::new(&session).hook(&hook).await;
            if let Some(limit) = replies.iter().find_map(|(_, reply)| reply.limit.clone()) {
                return Err(Halt(Outcome::Limit, limit));
            }
            let more: Vec<_> =
                replies.into_iter().filter_map(|(_, reply)| reply.continue_with).collect();
            if !more.is_empty() {
                session.tell(more.join("\n\n"));
                return Ok(false);
            }
        }
        let Some(schema) = session.settings().output_schema else { return Ok(true) };
        match arguments::check_answer(&schema, &self.answer) {
            Ok(json) => self.answer = json,
            Err(problem) => {
                self.answer.clear();
                self.bad_answers += 1;
                if self.bad_answers == ANSWER_TRIES {
                    return Err(problem.about("The answer does not fit the output schema").into());
                }
                session.tell(format!(
                    "That does not fit the schema: {problem}. Answer again, with only the JSON."
                ));
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn watch_for_repeats(&mut self, reply: &Reply, results: &[Arc<Entry>]) -> Result<(), Halt> {
        let known = self.session.shared.plugins.tools();
        let mut worst = (0, "");
        for (call, entry) in reply.calls().zip(results) {
            let Item::ToolResult(result) = &entry.item else { continue };
            if result.output.is_error {
                let count = self
                    .failures
                    .entry((call.name.clone(), call.arguments.clone(), result.output.text()))
                    .or_default();
                *count += 1;
                worst = worst.max((*count, &call.name));
            } else if !known.iter().any(|tool| tool.name == call.name && tool.read_only) {
                // Something may have changed, so trying again is no repeat.
                self.failures.clear();
            }
        }
        let (count, name) = worst;
        if count >= REPEATS_STOPPED {
            return Err(Halt(
                Outcome::Limit,
                format!("Stopped: the same `{name}` call failed the same way {count} times."),
            ));
        }
        if count >= REPEATS_WARNED {
            self.session.tell(format!(
                "That `{name}` call has now failed the same way {count} times. Do something else, or tell the user what blocks you."
            ));
        }
        Ok(())
    }

    fn warn_of_gaps(&self, model: &Model) {
        let session = &self.session;
        if std::mem::take(&mut session.state.lock().cut_short) {
            let text = "This session's last turn did not finish. It goes on from what was saved.";
            session.notice(Level::Warning, text);
        }
        if session.shared.policy.max_cost.is_some() && model.price == Price::default() {
            session.warn_once(format!(
                "{} has no price, so the spending limit cannot stop it. Set its `price` in config.toml.",
                model.name()
            ));
        }
    }

    fn check_spending(&self) -> Result<(), Halt> {
        let spent = self.session.root().state.lock().turn_usage.cost;
        match self.session.shared.policy.max_cost {
            Some(limit) if spent >= limit => Err(Halt(
                Outcome::Limit,
                format!(
                    "Stopped: this turn has cost ${spent:.2}, and the limit is ${limit:.2}. Prompt again to go on, or raise --max-cost."
                ),
            )),
            _ => Ok(()),
        }
    }
}

fn refused() -> Halt {
    Halt(Outcome::Failed, "The model refused to answer.".into())
}

/// The name and the rest of `/name rest`. A path such as `/etc/hosts` is no command.
pub(crate) fn slash_command(text: &str) -> Option<(&str, &str)> {
    let text = text.trim().strip_prefix('/')?;
    let (name, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let is_name =
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
    is_name.then_some((name, arguments.trim_start()))
}
