//! Following a session: a replay of its log, the state of the moment, and then each event as it comes.

use std::{collections::VecDeque, sync::Arc};

use papr_protocol::{Event, Result};
use tokio::sync::broadcast::{self, error::RecvError};

use crate::{Caller, Session, store::Write};

pub struct Subscription {
    session: Arc<Session>,
    seq: u64,
    ready: VecDeque<Event>,
    live: broadcast::Receiver<Event>,
}

impl Subscription {
    /// Cancel-safe. A follower that falls behind holds nothing up: it catches up from the log.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            let event = match self.ready.pop_front() {
                Some(event) => event,
                None => match self.live.recv().await {
                    Ok(event) => event,
                    Err(RecvError::Lagged(_) | RecvError::Closed) => {
                        *self = self.session.subscribe(self.seq)?;
                        continue;
                    }
                },
            };
            if let Event::Entry(entry) = &event {
                self.seq = entry.seq;
            }
            return Ok(event);
        }
    }
}

impl Session {
    /// Starts with the entries after `after`.
    pub fn subscribe(self: &Arc<Self>, after: u64) -> Result<Subscription> {
        // Events are sent under this lock, so none falls between the replay and the live ones.
        let state = self.state.lock();
        let entries = match &state.unstored {
            Some(entries) => entries.iter().filter(|entry| entry.seq > after).cloned().collect(),
            None if after >= state.seq => Vec::new(),
            None => self
                .shared
                .store
                .entries(&self.id, after, state.seq)?
                .into_iter()
                .map(Arc::new)
                .collect(),
        };
        let mut ready: VecDeque<_> = entries.into_iter().map(Event::Entry).collect();
        if state.draft != Default::default() {
            ready.push_back(Event::Draft {
                reasoning: state.draft.0.clone(),
                text: state.draft.1.clone(),
            });
        }
        ready.extend(state.running.iter().cloned());
        ready.extend(state.waiting.values().map(|waiting| waiting.event.clone()));
        ready.push_back(Event::Status(Box::new(state.status())));
        Ok(Subscription { session: self.clone(), seq: after, ready, live: self.events.subscribe() })
    }

    pub(crate) fn emit(&self, event: Event) {
        match &self.parent {
            Some(Caller { session: parent, call, .. }) => {
                let (session, title) = (self.id.to_string(), self.label.clone());
                parent.emit(Event::Child {
                    session,
                    title,
                    call: call.clone(),
                    event: Box::new(event),
                });
            }
            None => drop(self.events.send(event)),
        }
    }

    /// Takes back a half-streamed reply, before the request is tried again.
    pub(crate) fn drop_draft(&self) {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.draft) != Default::default() {
            self.shared.store.push(Write::DropDraft(self.id.clone()));
            self.emit(Event::Draft { reasoning: String::new(), text: String::new() });
        }
    }
}

impl Caller {
    pub fn progress(&self, text: String) {
        self.session.emit(Event::Progress { call: self.call.clone(), text });
    }

    pub fn delta(&self, reasoning: bool, text: String) {
        if !self.streams || text.is_empty() {
            return;
        }
        let session = &self.session;
        let mut state = session.state.lock();
        if reasoning { &mut state.draft.0 } else { &mut state.draft.1 }.push_str(&text);
        session.shared.store.push(Write::Draft {
            session: session.id.clone(),
            reasoning,
            text: text.clone(),
        });
        session.emit(Event::Delta { reasoning, text });
    }
}
