//! The part of a request's JSON that only grows, encoded once and kept by the host.

use papr_protocol::Result;
use serde_json::Value;

use crate::http::{Buffer, Part};

/// What closes a message's last block, its list of blocks, and the message.
const CLOSE_MESSAGE: &str = "}]}";

/// The start of a JSON object whose last key so far is the list of messages.
pub struct History {
    settled: Vec<Segment>,
    /// What came after the last [`Self::settle`].
    fresh: String,
    has_messages: bool,
    /// The last message's last block is unclosed, so a cache mark can go there without changing any stored byte.
    open: bool,
    settled_open: bool,
}

struct Segment {
    bytes: Buffer,
    optional: bool,
}

impl History {
    /// `head` is an object of the fields that never change, and `key` names the list of messages.
    pub fn new(mut head: Value, key: &str) -> Self {
        head[key] = Value::Array(Vec::new());
        let mut fresh = head.to_string();
        fresh.truncate(fresh.len() - "]}".len());
        Self { settled: Vec::new(), fresh, has_messages: false, open: false, settled_open: false }
    }

    pub fn push(&mut self, message: &Value) {
        if std::mem::take(&mut self.open) {
            self.fresh += CLOSE_MESSAGE;
        }
        if std::mem::replace(&mut self.has_messages, true) {
            self.fresh.push(',');
        }
        self.fresh += &crate::exports::json(message);
    }

    /// Adds a message whose last key is a list of one or more blocks. While it is the last, it can take a cache
    /// mark, and more blocks.
    pub fn push_open(&mut self, message: &Value) {
        self.push(message);
        self.fresh.truncate(self.fresh.len() - CLOSE_MESSAGE.len());
        self.open = true;
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Adds a block to the open message.
    pub fn extend(&mut self, block: &Value) {
        self.fresh += "},";
        self.fresh += &crate::exports::json(block);
        self.fresh.pop();
    }

    /// Adds a message that [`Self::drop_optional`] can take out again.
    pub fn push_optional(&mut self, message: &Value) -> Result<()> {
        // Taking out the first message would leave a stray comma, and a closing must not leave with this one.
        if self.has_messages && !self.open {
            self.settle()?;
            self.push(message);
            self.store(true)?;
        }
        Ok(())
    }

    /// Whether there were any.
    pub fn drop_optional(&mut self) -> bool {
        let before = self.settled.len();
        self.settled.retain(|segment| !segment.optional);
        self.settled.len() < before
    }

    /// Hands everything so far to the host. Call it before adding a reply: that is where the last request ended.
    pub fn settle(&mut self) -> Result<()> {
        self.settled_open = self.open;
        self.store(false)
    }

    fn store(&mut self, optional: bool) -> Result<()> {
        if self.settled.last().is_none_or(|last| last.optional != optional) {
            self.settled.push(Segment { bytes: Buffer::new(), optional });
        }
        let last = &self.settled[self.settled.len() - 1];
        Ok(last.bytes.append(std::mem::take(&mut self.fresh).as_bytes())?)
    }

    /// The whole body. `mark` goes where the last request ended and where this one ends: a service looks back only
    /// so far from a mark, and many parallel calls would put the last request's end out of reach.
    pub(super) fn body(&self, mark: Option<&Value>, fields: &Value) -> Vec<Part<'_>> {
        let mark = mark.map(|mark| format!(r#","cache_control":{mark}"#)).unwrap_or_default();
        let fields = fields.to_string();
        let tail = [
            if self.settled_open && !self.fresh.is_empty() { &mark } else { "" },
            &self.fresh,
            if self.open { &mark } else { "" },
            if self.open { CLOSE_MESSAGE } else { "" },
            if fields == "{}" { "]" } else { "]," },
            &fields[1..],
        ];
        let settled = self.settled.iter().map(|segment| Part::Buffer(&segment.bytes));
        settled.chain([Part::Bytes(tail.concat().into_bytes())]).collect()
    }
}
