//! What is remembered of the entries that were folded away, and the order in which it is given up.

use std::collections::{BTreeMap, HashMap};

use papr::{
    prelude::*,
    protocol::{Entry, Item, Part, Todo, ToolCall, ToolResult, text_of},
    serde_json,
};

use crate::text::{clip, gist, line};

const REMARK_BYTES: usize = 300;
const ANSWER_BYTES: usize = 1000;
const LAST_CALLS: usize = 8;
const MOST_FAILURES: usize = 200;
const MOST_FILES: usize = 5000;

#[derive(Default, Serialize, Deserialize)]
pub struct Digest {
    /// What a model wrote of the earlier work.
    pub notes: String,
    pub turns: Vec<Turn>,
    /// The last turn's message is the request in hand, and is nowhere else in the window.
    pub holds_request: bool,
    /// The model never saw the results of the last calls.
    pub ends_unread: bool,
    /// Oldest first, here and below.
    pub changed: Vec<String>,
    pub failures: Vec<Failure>,
    pub last_calls: Vec<String>,
    /// Results that their tools asked to have kept, by name.
    pub kept: Vec<(String, String)>,
    pub tasks: Vec<Todo>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Turn {
    pub asked: String,
    /// How often each tool was called.
    pub calls: BTreeMap<String, u32>,
    /// What the model said on the way, and then its answer.
    pub said: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub command: String,
    pub error: String,
    pub passed_later: bool,
}

impl Digest {
    pub fn is_carried(&self) -> bool {
        !self.turns.is_empty() || !self.notes.is_empty()
    }

    pub fn fold(&mut self, entries: &[Entry]) {
        let mut calls = HashMap::new();
        for entry in entries {
            match &entry.item {
                Item::User(message) => {
                    let mut asked = text_of(&message.content);
                    if message.content.iter().any(|part| matches!(part, Part::Image { .. })) {
                        asked += "\n[An image was attached.]";
                    }
                    self.turns.push(Turn { asked, ..Turn::default() });
                }
                Item::Assistant(reply) => {
                    calls = reply.calls().map(|call| (&call.id, call)).collect();
                    let said = line(
                        &reply.text(),
                        if calls.is_empty() { ANSWER_BYTES } else { REMARK_BYTES },
                    );
                    let turn = self.turn();
                    if !said.is_empty() && turn.said.last() != Some(&said) {
                        turn.said.push(said);
                    }
                }
                Item::ToolResult(result) => {
                    calls
                        .get(&result.call)
                        .into_iter()
                        .for_each(|call| self.add_call(call, result));
                }
                // Plugins add their context again after a compaction.
                _ => {}
            }
        }
        keep_last(&mut self.last_calls, LAST_CALLS);
        keep_last(&mut self.failures, MOST_FAILURES);
        keep_last(&mut self.changed, MOST_FILES);
    }

    fn turn(&mut self) -> &mut Turn {
        if self.turns.is_empty() {
            self.turns.push(Turn::default());
        }
        let last = self.turns.len() - 1;
        &mut self.turns[last]
    }

    fn add_call(&mut self, call: &ToolCall, ToolResult { output, files, .. }: &ToolResult) {
        *self.turn().calls.entry(call.name.clone()).or_default() += 1;
        let outcome = if output.is_error { " (failed)" } else { "" };
        self.last_calls.push(format!("{} {}{outcome}", call.name, line(&call.arguments, 100)));
        for file in files.iter().filter(|file| file.written) {
            self.changed.retain(|path| *path != file.path);
            self.changed.push(file.path.clone());
        }
        if let Some(name) = output.details["keep"].as_str().filter(|_| !output.is_error) {
            self.kept.retain(|(held, _)| held != name);
            self.kept.push((name.into(), output.text()));
        }
        let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let Some(command) = arguments["command"].as_str().map(|command| line(command, 200)) else {
            return;
        };
        let known = self.failures.iter().position(|failure| failure.command == command);
        if output.is_error {
            self.failures.retain(|failure| failure.command != command);
            let text = output.text();
            // The end of a command's output is where it says what went wrong.
            let end = &text[text.ceil_char_boundary(text.len().saturating_sub(160))..];
            self.failures.push(Failure { command, error: line(end, 160), passed_later: false });
        } else if let Some(at) = known {
            self.failures[at].passed_later = true;
        }
    }

    /// The notes now stand for what the model said. They never stand for what the user said.
    pub fn replace_work(&mut self, notes: String) {
        self.notes = notes;
        for turn in &mut self.turns {
            (turn.calls, turn.said) = Default::default();
        }
    }

    /// Gives up what matters least, oldest first, until the story fits. The user's rules go last.
    pub fn shrink(&mut self, room: usize) {
        let mut size = self.story().len();
        let earlier = self.turns.len().saturating_sub(usize::from(self.holds_request));
        let mut pass = |turns: &mut [Turn], trim: &dyn Fn(&mut Turn, usize)| {
            for turn in turns {
                if size > room {
                    let before = turn.render(false).len();
                    trim(turn, size - room);
                    size = (size + turn.render(false).len()).saturating_sub(before);
                }
            }
        };
        let shorten = |opening, limit| {
            move |turn: &mut Turn, _| turn.asked = gist(&turn.asked, opening, limit)
        };
        pass(&mut self.turns[..earlier], &shorten(room / 8, room / 4));
        pass(&mut self.turns, &|turn, excess| {
            let mut freed = 0;
            turn.calls.clear();
            turn.said.retain(|said| {
                freed += said.len();
                freed - said.len() >= excess
            });
        });
        let later = earlier.min(1)..earlier;
        pass(&mut self.turns[later.clone()], &shorten(100, room / 4));
        pass(&mut self.turns[later.clone()], &shorten(0, room / 8));
        pass(&mut self.turns[later], &|turn, _| turn.asked.clear());
        if size > room {
            self.notes = clip(&self.notes, self.notes.len().saturating_sub(size - room));
        }
        self.turns.retain(|turn| !turn.render(false).is_empty());
    }
}

fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}
