//! Builds a reply from Messages events.

use papr::{
    prelude::*,
    protocol::{Block, Failure, FailureKind, Reply, Stop, ToolCall, Usage},
    provider::{Decoder, Envelope, Flow, Live, Text, parse, stream_error},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    index: Option<u64>,
    content_block: Option<Box<Piece<'a>>>,
    delta: Option<Piece<'a>>,
    message: Option<Box<Value>>,
    usage: Option<Box<Value>>,
    error: Option<Box<Value>>,
}

/// A block's start, more of a block, or the message's end: their fields overlap.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Piece<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    text: Text<'a>,
    thinking: Text<'a>,
    partial_json: Text<'a>,
    signature: Text<'a>,
    data: Text<'a>,
    id: Text<'a>,
    name: Text<'a>,
    input: Option<Box<Value>>,
    stop_reason: Text<'a>,
}

#[derive(Default)]
pub struct Draft {
    blocks: Vec<Open>,
    /// Here `input` leaves out the cached part, as the service does.
    usage: Usage,
    stop: Option<Stop>,
    /// For deltas to the block at that place in `blocks`.
    envelope: Envelope<usize>,
}

struct Open {
    index: Option<u64>,
    kind: Kind,
    /// The text, the thinking or the arguments.
    text: String,
    signature: String,
}

enum Kind {
    Text,
    Thinking,
    Redacted,
    /// Its arguments are those that came with its start, which count only if none follow.
    Call(ToolCall),
    Unknown,
}

impl<'a> Piece<'a> {
    fn content(&self) -> &Text<'a> {
        let others = [&self.thinking, &self.partial_json];
        others.into_iter().find(|text| !text.is_empty()).unwrap_or(&self.text)
    }
}

impl Open {
    fn add(&mut self, text: &str, live: &mut Live) {
        self.text += text;
        match self.kind {
            Kind::Text => live.text(text),
            Kind::Thinking => live.reasoning(text),
            _ => {}
        }
    }
}

impl Decoder for Draft {
    fn event(&mut self, data: &str, live: &mut Live) -> Result<Flow, Failure> {
        if let Some((text, at)) = self.envelope.open(data) {
            self.blocks[at].add(&text, live);
            return Ok(Flow::More);
        }
        if data == "[DONE]" {
            return Ok(Flow::End);
        }
        let event: Event = parse(data)?;
        if event.error.is_some() || &*event.kind == "error" {
            return Err(stream_error(&parse(data)?));
        }
        let piece = event.delta.unwrap_or_default();
        match &*event.kind {
            "content_block_delta" => {
                let at = self.add(event.index, &piece, live);
                if piece.signature.is_empty() {
                    self.envelope.learn(data, piece.content(), at);
                }
            }
            "content_block_start" => {
                let piece = event.content_block.unwrap_or_default();
                self.open(event.index, &piece);
                self.add(event.index, &piece, live);
            }
            "message_start" => self.count(&event.message.unwrap_or_default()["usage"]),
            "message_delta" => {
                self.count(&event.usage.unwrap_or_default());
                if !piece.stop_reason.is_empty() {
                    self.stop = Some(stop(&piece.stop_reason)?);
                }
            }
            "message_stop" => {
                self.stop.get_or_insert(Stop::Done);
                return Ok(Flow::End);
            }
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(self, _: &mut Live) -> Option<Reply> {
        let (stop, mut usage) = (self.stop?, self.usage);
        usage.input += usage.cache_read + usage.cache_write;
        let block = |Open { kind, text, signature, .. }| match kind {
            Kind::Text => (!text.is_empty()).then(|| Block::text(text)),
            // Thinking that was cut before its signature cannot be sent back.
            Kind::Thinking if signature.is_empty() && stop != Stop::Done => {
                Some(Block::Reasoning { text, wire: Value::Null })
            }
            Kind::Thinking => {
                Some(Block::Reasoning { text, wire: json!({"signature": signature}) })
            }
            Kind::Redacted => Some(Block::Reasoning { text, wire: json!({"data": signature}) }),
            Kind::Call(call) if text.is_empty() => Some(Block::Call(call)),
            Kind::Call(call) => Some(Block::Call(ToolCall { arguments: text, ..call })),
            Kind::Unknown => None,
        };
        let blocks = self.blocks.into_iter().filter_map(block).collect();
        Some(Reply { blocks, stop, usage, ..Reply::default() })
    }
}

impl Draft {
    fn open(&mut self, index: Option<u64>, piece: &Piece) {
        // A server may give the new block an index that it has used before.
        self.envelope = Envelope::default();
        let kind = match &*piece.kind {
            "text" | "text_delta" => Kind::Text,
            "thinking" | "thinking_delta" => Kind::Thinking,
            "redacted_thinking" => Kind::Redacted,
            "tool_use" => Kind::Call(ToolCall {
                wire_id: piece.id.to_string(),
                name: piece.name.to_string(),
                arguments: piece.input.as_deref().map(Value::to_string).unwrap_or_default(),
                ..ToolCall::default()
            }),
            _ => Kind::Unknown,
        };
        self.blocks.push(Open { index, kind, text: String::new(), signature: String::new() });
    }

    /// Gives the block's place.
    fn add(&mut self, index: Option<u64>, piece: &Piece, live: &mut Live) -> usize {
        let at = self.blocks.iter().rposition(|block| block.index == index).unwrap_or_else(|| {
            self.open(index, piece);
            self.blocks.len() - 1
        });
        self.blocks[at].add(piece.content(), live);
        self.blocks[at].signature.extend([&*piece.signature, &piece.data]);
        at
    }

    /// Counts are totals so far, so a later one replaces an earlier one.
    fn count(&mut self, usage: &Value) {
        let Usage { input, output, cache_read, cache_write, .. } = &mut self.usage;
        for (key, count) in [
            ("input_tokens", input),
            ("output_tokens", output),
            ("cache_read_input_tokens", cache_read),
            ("cache_creation_input_tokens", cache_write),
        ] {
            *count = usage[key].as_u64().filter(|new| *new > 0).unwrap_or(*count);
        }
    }
}

fn stop(reason: &str) -> Result<Stop, Failure> {
    match reason {
        "max_tokens" => Ok(Stop::Length),
        "pause_turn" => Ok(Stop::Paused),
        "refusal" => Ok(Stop::Refused),
        "model_context_window_exceeded" => {
            Err(Failure::new(FailureKind::Overflow, "the reply ran into the end of the window"))
        }
        _ => Ok(Stop::Done),
    }
}
