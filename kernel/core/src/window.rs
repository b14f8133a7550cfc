//! The part of the log that the model sees.

use std::{ops::ControlFlow, sync::Arc};

use papr_protocol::{
    Block, Context, Entry, Epoch, Item, Model, Part, Result, Stop, ToolCall, UserMessage, tokens,
};
use serde_json::Value;

use crate::store::Store;

#[derive(Default)]
pub(crate) struct Window {
    /// None until the first request, and again after a compaction.
    pub epoch: Option<Arc<Entry>>,
    /// Any compaction's summary, and then each message in order.
    pub entries: Vec<Arc<Entry>>,
    /// Estimates of the system prompt with the tools, and of the entries.
    pub fixed_tokens: u64,
    pub entry_tokens: u64,
    /// What the provider last counted, less our estimate of the same.
    correction: i64,
}

fn is_message(item: &Item) -> bool {
    matches!(item, Item::User(_) | Item::Assistant(_) | Item::ToolResult(_) | Item::Context(_))
}

impl Window {
    /// Reads back only as far as the latest compaction reaches.
    pub fn load(store: &Store, session: &str) -> Result<Self> {
        let kinds = ["user", "assistant", "tool_result", "context", "epoch", "compaction"];
        let (mut entries, mut keep_from) = (Vec::new(), None);
        store.walk_back(session, &kinds, |entry| {
            if keep_from.is_some_and(|first| entry.seq < first) {
                return ControlFlow::Break(());
            }
            if let Item::Compaction(compaction) = &entry.item {
                keep_from.get_or_insert(compaction.keep_from);
            }
            entries.push(Arc::new(entry));
            ControlFlow::Continue(())
        })?;
        let mut window = Self::default();
        entries.iter().rev().for_each(|entry| window.add(entry));
        Ok(window)
    }

    pub fn add(&mut self, entry: &Arc<Entry>) {
        match &entry.item {
            Item::Epoch(epoch) => {
                let tools = serde_json::to_string(&epoch.tools).unwrap_or_default();
                self.fixed_tokens = tokens(&epoch.system) + tokens(&tools);
                self.epoch = Some(entry.clone());
            }
            Item::Compaction(compaction) => {
                self.entries
                    .retain(|kept| kept.seq >= compaction.keep_from && is_message(&kept.item));
                self.entries.insert(0, entry.clone());
                self.entry_tokens = self.entries.iter().map(|kept| kept.item.tokens()).sum();
                (self.epoch, self.correction) = (None, 0);
            }
            item if is_message(item) => {
                // A count far below ours is of a prompt that the server cut, or is no count at all.
                if let Item::Assistant(reply) = item
                    && reply.usage.input >= self.estimate() / 2
                {
                    self.correction = reply.usage.input as i64 - self.estimate() as i64;
                }
                self.entry_tokens += item.tokens();
                self.entries.push(entry.clone());
            }
            _ => {}
        }
    }

    pub fn estimate(&self) -> u64 {
        self.fixed_tokens + self.entry_tokens
    }

    /// What the next request takes.
    pub fn tokens(&self) -> u64 {
        self.estimate().saturating_add_signed(self.correction)
    }

    pub fn epoch(&self) -> Option<(u64, &Epoch)> {
        match self.epoch.as_deref() {
            Some(Entry { seq, item: Item::Epoch(epoch), .. }) => Some((*seq, epoch)),
            _ => None,
        }
    }

    /// Whether the model sees this as the latest text under its key.
    pub fn holds(&self, context: &Context) -> bool {
        let latest = self.entries.iter().rev().find_map(|entry| match &entry.item {
            Item::Context(held) if held.plugin == context.plugin && held.key == context.key => {
                Some(held)
            }
            _ => None,
        });
        !context.key.is_empty() && latest.is_some_and(|held| held.text == context.text)
    }

    /// The last reply's calls that have no result yet.
    pub fn unanswered(&self) -> Vec<ToolCall> {
        let answered = self
            .entries
            .iter()
            .rev()
            .take_while(|entry| matches!(entry.item, Item::ToolResult(_)))
            .count();
        match self.entries.iter().rev().nth(answered).map(|entry| &entry.item) {
            Some(Item::Assistant(reply)) => reply.calls().skip(answered).cloned().collect(),
            _ => Vec::new(),
        }
    }
}

/// An item as a provider gets it: one of three kinds, with nothing that this model cannot take.
pub(crate) fn for_provider(item: &Item, model: &Model, images: bool) -> Option<Item> {
    let user = |content| Some(Item::User(UserMessage { content, typed: None }));
    let parts = |parts: &[Part]| -> Vec<Part> {
        let part = |part: &Part| match part {
            Part::Image { .. } if !images => {
                Part::text("[An image was here, which this model could not be shown.]")
            }
            other => other.clone(),
        };
        parts.iter().map(part).collect()
    };
    match item {
        Item::User(message) => user(parts(&message.content)),
        Item::Context(context) => user(vec![Part::text(&context.text)]),
        Item::Compaction(compaction) => user(vec![Part::text(&compaction.summary)]),
        Item::ToolResult(result) => Some(Item::ToolResult(papr_protocol::ToolResult {
            call: result.call.clone(),
            name: result.name.clone(),
            output: papr_protocol::ToolOutput {
                content: parts(&result.output.content),
                is_error: result.output.is_error,
                details: Value::Null,
            },
            files: Vec::new(),
        })),
        Item::Assistant(reply) => {
            let mut reply = reply.clone();
            if reply.model != model.name() || reply.stop == Stop::Interrupted {
                reply.blocks.retain_mut(|block| match block {
                    Block::Reasoning { .. } => false,
                    Block::Text { wire, .. } | Block::Call(ToolCall { wire, .. }) => {
                        *wire = Value::Null;
                        true
                    }
                });
            }
            (!reply.blocks.is_empty()).then_some(Item::Assistant(reply))
        }
        _ => None,
    }
}
