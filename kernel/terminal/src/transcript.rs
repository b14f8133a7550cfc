//! The conversation as lines: those that are finished, and those that still change.

mod call;
mod diff;
mod panel;

use std::collections::VecDeque;

use papr_protocol::{
    Block, Entry, Event, Item, Level, Outcome, Part, Reply, Todo, ToolCall, ToolOutput, TurnEnd,
};

use self::{call::Call, panel::Panel};
use crate::{markdown::Stream, text::*, words};

/// How many of a resumed session's last entries are shown.
const REPLAYED: usize = 200;
/// How many folded things Ctrl+O can go back through.
const FOLDS: usize = 50;
const PROMPT_LINES: usize = 30;

#[derive(Default)]
pub struct Transcript {
    pub width: usize,
    finished: Vec<Line>,
    /// The last finished thing is a call of one line, which the next may follow closely.
    compact: bool,
    reply: Stream,
    reasoning: String,
    /// The reply's reasoning has had its finished line.
    reasoned: bool,
    calls: Vec<Call>,
    /// Sub-agents that no call started.
    panels: Vec<Panel>,
    folds: VecDeque<Fold>,
    unfolded: bool,
    /// What the session is waiting for.
    pub waiting: String,
    pub todos: Vec<Todo>,
}

enum Fold {
    Call(Box<Call>, ToolOutput),
    Reasoning(String),
    Panel(Panel),
}

impl Transcript {
    /// Forgets the conversation, but not lines that have yet to be shown.
    pub fn reset(&mut self) {
        *self = Self { width: self.width, finished: self.take_finished(), ..Self::default() };
    }

    pub fn replay(&mut self, entries: &[Entry]) {
        let (earlier, shown) = entries.split_at(entries.len().saturating_sub(REPLAYED));
        if !earlier.is_empty() {
            self.notice(
                Level::Info,
                "Earlier messages are left out. `papr sessions show` has all.",
            );
        }
        shown.iter().for_each(|entry| self.entry(&entry.item));
        self.restore_todos(entries);
    }

    pub fn restore_todos(&mut self, entries: &[Entry]) {
        self.todos = entries.iter().rev().find_map(|entry| todos(&entry.item)).unwrap_or_default();
    }

    pub fn follow(&mut self, event: Event) {
        match event {
            Event::Entry(entry) => self.entry(&entry.item),
            Event::Delta { reasoning, text } => {
                self.waiting.clear();
                if reasoning { &mut self.reasoning } else { &mut self.reply.text }.push_str(&text);
            }
            Event::Draft { reasoning, text } => self.redraft(reasoning, text),
            Event::ToolStarted { call: id, name, arguments } => {
                if self.call(&id).is_none() {
                    let call = ToolCall { id: id.clone(), name, arguments, ..ToolCall::default() };
                    self.calls.push(Call::new(call));
                }
                self.call(&id).into_iter().for_each(|call| call.running = true);
            }
            Event::Progress { call: None, text } => self.waiting = text,
            Event::Progress { call: Some(id), text } => {
                self.call(&id).into_iter().for_each(|call| call.print(&text));
            }
            Event::Child { session, title, call, event } => match call {
                Some(id) => {
                    if let Some(call) = self.call(&id) {
                        Panel::route(&mut call.panels, session, title, *event);
                    }
                }
                None => {
                    Panel::route(&mut self.panels, session, title, *event);
                    self.finish_panels(|panel| panel.outcome.is_some());
                }
            },
            _ => {}
        }
    }

    fn call(&mut self, id: &str) -> Option<&mut Call> {
        self.calls.iter_mut().find(|call| call.call.id == id)
    }

    fn entry(&mut self, item: &Item) {
        match item {
            Item::User(message) => {
                let images =
                    message.content.iter().filter(|part| matches!(part, Part::Image { .. }));
                self.prompt(&(message.shown() + &" [image]".repeat(images.count())));
            }
            Item::Assistant(reply) => self.end_reply(reply),
            Item::ToolResult(result) => {
                let call = match self.calls.iter().position(|call| call.call.id == result.call) {
                    Some(at) => self.calls.remove(at),
                    None => {
                        Call::new(ToolCall { name: result.name.clone(), ..ToolCall::default() })
                    }
                };
                let lines = call.folded(&result.output, self.width);
                let compact = lines.len() == 1;
                if self.compact {
                    self.finished.extend(lines)
                } else {
                    self.show(lines)
                }
                self.compact = compact;
                self.keep(Fold::Call(Box::new(call), result.output.clone()));
            }
            Item::Notice { level, text } => self.notice(*level, text),
            Item::Compaction(_) => self.notice(Level::Info, "The conversation was compacted."),
            Item::TurnEnd(end) => self.end_turn(end),
            item if let Some(todos) = todos(item) => self.todos = todos,
            _ => {}
        }
    }

    /// Replaces the reply so far. What has gone to the scrollback cannot be taken back, only marked.
    fn redraft(&mut self, reasoning: String, text: String) {
        if !text.starts_with(&self.reply.text) && std::mem::take(&mut self.reply).has_shown_any() {
            self.notice(Level::Info, "That reply broke off, and starts again.");
        }
        (self.reasoning, self.reply.text) = (reasoning, text);
    }

    fn end_reply(&mut self, reply: &Reply) {
        let reasoning = reply.blocks.iter().filter_map(|block| match block {
            Block::Reasoning { text, .. } => Some(text.as_str()),
            _ => None,
        });
        self.redraft(reasoning.collect(), reply.text());
        self.end_reasoning();
        self.compact &= self.reply.text.trim().is_empty();
        self.keep_unfinished();
        (self.reasoning, self.waiting, self.reasoned) = Default::default();
        self.calls = reply.calls().cloned().map(Call::new).collect();
    }

    /// Finishes the reply that is streaming, as far as it has come.
    pub fn keep_unfinished(&mut self) {
        std::mem::take(&mut self.reply).finish(self.width, &mut self.finished);
    }

    fn end_reasoning(&mut self) {
        if !self.reasoned && !self.reasoning.trim().is_empty() {
            let first = words::one_line(&self.reasoning.replace("**", ""));
            self.show(vec![Line::new(DIM | ITALIC, format!("∴ {first}")).cut(self.width)]);
            self.keep(Fold::Reasoning(self.reasoning.clone()));
            self.reasoned = true;
        }
    }

    fn end_turn(&mut self, end: &TurnEnd) {
        self.finish_panels(|_| true);
        (self.calls, self.waiting) = Default::default();
        if let Some(command) = &end.command {
            self.prompt(command);
            self.show(hang(Line::default(), Line::each(PLAIN, end.answer.trim_end()), self.width));
        }
        let level = if end.outcome == Outcome::Failed { Level::Error } else { Level::Warning };
        self.notice(level, &end.message);
    }

    fn finish_panels(&mut self, is_over: impl Fn(&Panel) -> bool) {
        for panel in self.panels.extract_if(.., |panel| is_over(panel)).collect::<Vec<_>>() {
            self.show(panel.lines(false).into_iter().map(|line| line.cut(self.width)).collect());
            self.keep(Fold::Panel(panel));
        }
    }

    fn keep(&mut self, fold: Fold) {
        self.folds.truncate(FOLDS - 1);
        self.folds.push_front(fold);
    }

    /// Folds or unfolds what is running. With nothing running, shows the last folded thing whole, then the one before.
    pub fn unfold(&mut self) {
        if self.calls.iter().any(|call| call.running) || !self.panels.is_empty() {
            self.unfolded = !self.unfolded;
            return;
        }
        let lines = match self.folds.pop_front() {
            Some(Fold::Call(call, output)) => call.whole(&output, self.width),
            Some(Fold::Panel(panel)) => panel.whole(),
            Some(Fold::Reasoning(text)) => {
                hang(Line::new(DIM, "∴ "), Line::each(DIM | ITALIC, text.trim()), self.width)
            }
            None => Vec::new(),
        };
        self.show(lines);
    }

    pub fn prompt(&mut self, text: &str) {
        let mut lines = hang(Line::new(CYAN | BOLD, "› "), Line::each(BOLD, text), self.width);
        if let extra @ 2.. = lines.len().saturating_sub(PROMPT_LINES) {
            lines.splice(PROMPT_LINES.., [Line::new(DIM, format!("  … {extra} more lines"))]);
        }
        self.show(lines);
    }

    pub fn notice(&mut self, level: Level, text: &str) {
        let (mark, style) = match level {
            Level::Info => ("· ", DIM),
            Level::Warning => ("! ", YELLOW),
            Level::Error => ("✗ ", RED),
        };
        self.show(hang(Line::new(style, mark), Line::each(style, text), self.width));
    }

    /// Adds finished lines, after a blank one.
    pub fn show(&mut self, lines: Vec<Line>) {
        if !lines.is_empty() {
            self.finished.push(Line::default());
            self.finished.extend(lines);
            self.compact = false;
        }
    }

    pub fn take_finished(&mut self) -> Vec<Line> {
        if !self.reply.text.is_empty() {
            self.end_reasoning();
            self.reply.advance(self.width, &mut self.finished);
        }
        std::mem::take(&mut self.finished)
    }

    pub fn live(&self, spinner: &str) -> Vec<Line> {
        let mut lines = self.reply.tail(self.width);
        if self.reply.text.is_empty() && !self.reasoning.trim().is_empty() {
            // The last paragraph, whose rows then keep their places as it grows.
            let latest = self.reasoning.trim_end().rsplit('\n').next().unwrap_or_default();
            let rows = Line::new(DIM | ITALIC, latest).wrap(self.width.saturating_sub(2));
            lines.push(Line::default());
            lines.extend(hang(
                Line::new(DIM, "∴ "),
                rows[rows.len().saturating_sub(3)..].to_vec(),
                self.width,
            ));
        }
        let running = self.calls.iter().filter(|call| call.running);
        let mut work: Vec<_> =
            running.flat_map(|call| call.live(spinner, self.unfolded, self.width)).collect();
        let panels = self.panels.iter().flat_map(|panel| panel.lines(self.unfolded));
        work.extend(panels.map(|line| line.cut(self.width)));
        lines.extend((!work.is_empty() && !self.compact).then(Line::default));
        lines.extend(work);
        lines
    }
}

fn todos(item: &Item) -> Option<Vec<Todo>> {
    match item {
        Item::Note { kind, data, .. } if kind == "todo" => {
            Some(serde_json::from_value(data.clone()).unwrap_or_default())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use papr_protocol::ToolResult;

    use super::*;

    fn started(call: &str, name: &str, arguments: &str) -> Event {
        Event::ToolStarted { call: call.into(), name: name.into(), arguments: arguments.into() }
    }

    fn text(lines: Vec<Line>) -> String {
        lines.iter().map(Line::text).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_sub_agent_is_one_line_under_its_call_until_it_is_unfolded() {
        let mut transcript = Transcript { width: 80, ..Transcript::default() };
        transcript.follow(started("c1", "task", r#"{"prompt": "look"}"#));
        for path in ["a", "b"] {
            let event = Box::new(started(path, "read", &format!(r#"{{"path": "{path}"}}"#)));
            let (session, title, call) = ("s".into(), "explore".into(), Some("c1".into()));
            transcript.follow(Event::Child { session, title, call, event });
        }
        assert_eq!(text(transcript.live("*")), "\n* task look\n  ▸ explore · 2 calls · read b");
        transcript.unfold();
        let steps = "  ▾ explore · 2 calls\n  │ read a\n  │ read b";
        assert_eq!(text(transcript.live("*")), format!("\n* task look\n{steps}"));

        let (call, name, output) = ("c1".into(), "task".into(), "Found".to_owned().into());
        transcript.entry(&Item::ToolResult(ToolResult { call, name, output, files: Vec::new() }));
        assert!(transcript.live("*").is_empty());
        assert!(!text(transcript.take_finished()).contains("read a"));
        transcript.unfold();
        assert!(text(transcript.take_finished()).contains(steps));
    }
}
