//! The conversation as rows, kept up with the session's events.

use papr_protocol::{Block, Event, Item, Level, Outcome, Part, Todo, ToolCall, TurnEnd};

use super::call::Call;
use crate::markdown::Markdown;

#[derive(Default)]
pub struct Transcript {
    pub rows: Vec<Row>,
    /// How many of the last rows belong to the reply that is streaming.
    streaming: usize,
    pub prompts: usize,
    pub todos: Vec<Todo>,
    /// What the session is waiting for.
    pub waiting: String,
    /// The latest prompt, until the model has done something with it.
    pub unanswered: Option<Vec<Part>>,
    /// The last turn was the model's, and ended well.
    pub is_answered: bool,
}

pub enum Row {
    /// `number` counts from 1.
    Prompt {
        text: String,
        images: usize,
        number: usize,
        is_open: bool,
    },
    /// `is_final`: it ends its turn.
    Reply {
        text: Markdown,
        is_final: bool,
    },
    Reasoning {
        text: Markdown,
        is_open: bool,
    },
    Call(Box<Call>),
    /// A slash command and what it printed.
    Command(String, Box<crate::diff::Listing>),
    Notice(Level, String),
    /// A turn that did not finish.
    Failure(Level, String),
}

impl Transcript {
    pub fn follow(&mut self, event: Event) {
        match event {
            Event::Entry(entry) => self.add(&entry.item),
            Event::Delta { reasoning, text } => self.stream(reasoning, &text),
            Event::Draft { reasoning, text } => {
                self.take_draft();
                self.stream(true, &reasoning);
                self.stream(false, &text);
            }
            Event::ToolStarted { call: id, name, arguments } => {
                if self.call(&id).is_none() {
                    self.push(Row::Call(Call::new(ToolCall {
                        id: id.clone(),
                        name,
                        arguments,
                        ..ToolCall::default()
                    })));
                }
                self.call(&id).into_iter().for_each(Call::start);
            }
            Event::Progress { call: None, text } => self.waiting = text,
            Event::Progress { call: Some(id), text } => {
                self.call(&id).into_iter().for_each(|call| call.print(&text))
            }
            Event::Child { session, title, call, event } => {
                // A sub-agent that no call started gets a card of its own.
                let id = call.unwrap_or_else(|| session.clone());
                if id == session && self.call(&id).is_none() && matches!(*event, Event::Entry(_)) {
                    self.push(Row::Call(Call::new(ToolCall {
                        id: id.clone(),
                        name: title.clone(),
                        ..ToolCall::default()
                    })));
                }
                self.call(&id)
                    .into_iter()
                    .for_each(|call| call.follow_child(session.clone(), title.clone(), &event));
            }
            _ => {}
        }
    }

    pub fn add(&mut self, item: &Item) {
        match item {
            Item::User(message) => {
                self.prompts += 1;
                let images = message
                    .content
                    .iter()
                    .filter(|part| matches!(part, Part::Image { .. }))
                    .count();
                self.push(Row::Prompt {
                    text: message.shown(),
                    images,
                    number: self.prompts,
                    is_open: false,
                });
                self.unanswered = Some(
                    message
                        .typed
                        .as_ref()
                        .map_or_else(|| message.content.clone(), |typed| vec![Part::text(typed)]),
                );
                self.is_answered = false;
            }
            Item::Assistant(reply) => {
                let is_open = self
                    .take_draft()
                    .iter()
                    .any(|row| matches!(row, Row::Reasoning { is_open: true, .. }));
                self.waiting.clear();
                for block in &reply.blocks {
                    match block {
                        Block::Call(call) => self.push(Row::Call(Call::new(call.clone()))),
                        Block::Text { text, .. } | Block::Reasoning { text, .. }
                            if text.trim().is_empty() => {}
                        Block::Text { text, .. } => self.push(Row::Reply {
                            text: Markdown::new(text.clone()),
                            is_final: false,
                        }),
                        Block::Reasoning { text, .. } => {
                            self.push(Row::Reasoning { text: Markdown::new(text.clone()), is_open })
                        }
                    }
                }
            }
            Item::ToolResult(result) => {
                self.unanswered = None;
                self.call(&result.call).into_iter().for_each(|call| call.finish(&result.output));
            }
            Item::Notice { level, text } => self.push(Row::Notice(*level, text.clone())),
            Item::Compaction(_) => {
                self.push(Row::Notice(Level::Info, "The conversation was compacted.".into()))
            }
            Item::Note { kind, data, .. } if kind == "todo" => {
                self.todos = serde_json::from_value(data.clone()).unwrap_or_default()
            }
            Item::TurnEnd(end) => self.end_turn(end),
            _ => {}
        }
    }

    fn end_turn(&mut self, end: &TurnEnd) {
        self.streaming = 0;
        self.waiting.clear();
        self.is_answered = end.outcome == Outcome::Done && end.command.is_none();
        if let Some(Row::Reply { is_final, .. }) = self.rows.last_mut() {
            *is_final = true;
        }
        if let Some(command) = &end.command {
            self.unanswered = Some(vec![Part::text(command)]);
            self.push(Row::Command(
                command.clone(),
                Box::new(crate::diff::Listing::output(&end.answer)),
            ));
        }
        match end.outcome {
            Outcome::Done => self.unanswered = None,
            Outcome::Cancelled => self.push(Row::Notice(Level::Info, "Stopped.".into())),
            Outcome::Failed => self.push(Row::Failure(Level::Error, end.message.clone())),
            Outcome::Limit => {
                self.unanswered = None;
                self.push(Row::Failure(Level::Warning, end.message.clone()));
            }
        }
    }

    fn push(&mut self, row: Row) {
        self.rows.insert(self.rows.len() - self.streaming, row);
    }

    fn take_draft(&mut self) -> Vec<Row> {
        self.rows.split_off(self.rows.len() - std::mem::take(&mut self.streaming))
    }

    fn stream(&mut self, reasoning: bool, more: &str) {
        self.waiting.clear();
        match (self.rows.last_mut().filter(|_| self.streaming > 0), reasoning) {
            (Some(Row::Reasoning { text, .. }), true) | (Some(Row::Reply { text, .. }), false) => {
                text.push(more)
            }
            _ if more.is_empty() => {}
            _ => {
                let text = Markdown::new(more.into());
                self.rows.push(if reasoning {
                    Row::Reasoning { text, is_open: false }
                } else {
                    Row::Reply { text, is_final: false }
                });
                self.streaming += 1;
            }
        }
    }

    /// Only the latest prompt's calls can still change.
    fn call(&mut self, id: &str) -> Option<&mut Call> {
        let recent =
            self.rows.iter_mut().rev().take_while(|row| !matches!(row, Row::Prompt { .. }));
        recent
            .filter_map(|row| if let Row::Call(call) = row { Some(&mut **call) } else { None })
            .find(|call| call.id() == id)
    }
}
