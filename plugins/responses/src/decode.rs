//! Builds a reply from Responses events. Deltas are shown; the finished items are what counts.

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
    delta: Text<'a>,
    output_index: Option<u64>,
    summary_index: Option<u64>,
    item: Option<Box<Item<'a>>>,
    response: Option<Box<Response<'a>>>,
    error: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response<'a> {
    #[serde(borrow)]
    output: Option<Vec<Item<'a>>>,
    usage: Value,
    error: Value,
    incomplete_details: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    content: Option<Vec<Piece<'a>>>,
    phase: Text<'a>,
    summary: Option<Vec<Piece<'a>>>,
    encrypted_content: Text<'a>,
    call_id: Text<'a>,
    name: Text<'a>,
    arguments: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Piece<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    refusal: Text<'a>,
}

#[derive(Default)]
pub struct Draft {
    /// With their place in the output, since they may finish in another order.
    done: Vec<(Option<u64>, Block)>,
    streamed: String,
    calls_opened: usize,
    refused: bool,
    reply: Option<Reply>,
    /// For deltas of the answer's text.
    envelope: Envelope<()>,
}

impl Decoder for Draft {
    fn event(&mut self, data: &str, live: &mut Live) -> Result<Flow, Failure> {
        if let Some((text, ())) = self.envelope.open(data) {
            self.add(&text, live);
            return Ok(Flow::More);
        }
        if data == "[DONE]" {
            return Ok(Flow::End);
        }
        let event: Event = parse(data)?;
        if event.error.is_some() || &*event.kind == "error" {
            return Err(stream_error(&parse(data)?));
        }
        match event.kind.strip_prefix("response.").unwrap_or_default() {
            "output_text.delta" | "refusal.delta" => {
                self.add(&event.delta, live);
                self.envelope.learn(data, &event.delta, ());
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => live.reasoning(&event.delta),
            "reasoning_summary_part.added" if event.summary_index > Some(0) => {
                live.reasoning("\n\n")
            }
            "output_item.added" => {
                let is_call = event.item.is_some_and(|item| &*item.kind == "function_call");
                self.calls_opened += usize::from(is_call);
            }
            "output_item.done" => {
                let block = event.item.and_then(|item| self.block(&item));
                self.done.extend(block.map(|block| (event.output_index, block)));
            }
            "failed" => {
                let error = event.response.map(|it| it.error).filter(|error| !error.is_null());
                return Err(stream_error(&error.unwrap_or_else(|| "the response failed".into())));
            }
            status @ ("completed" | "incomplete") => {
                self.complete(*event.response.unwrap_or_default(), status == "completed", live)?;
                return Ok(Flow::End);
            }
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(self, _: &mut Live) -> Option<Reply> {
        self.reply
    }
}

impl Draft {
    fn add(&mut self, text: &str, live: &mut Live) {
        self.streamed += text;
        live.text(text);
    }

    fn complete(
        &mut self,
        response: Response,
        whole: bool,
        live: &mut Live,
    ) -> Result<(), Failure> {
        // Servers differ in which of the two lists they fill.
        let listed = response.output.iter().flatten().filter_map(|item| self.block(item));
        let mut blocks: Vec<_> = listed.collect();
        if blocks.len() <= self.done.len() {
            self.done.sort_by_key(|(index, _)| *index);
            blocks = self.done.drain(..).map(|(_, block)| block).collect();
        }
        let stop = match response.incomplete_details["reason"].as_str() {
            _ if self.refused => Stop::Refused,
            Some("content_filter") => Stop::Refused,
            None if whole => Stop::Done,
            _ => Stop::Length,
        };
        let count = |path| response.usage.pointer(path).and_then(Value::as_u64).unwrap_or(0);
        let usage = Usage {
            input: count("/input_tokens"),
            output: count("/output_tokens"),
            cache_read: count("/input_tokens_details/cached_tokens"),
            cache_write: count("/input_tokens_details/cache_write_tokens"),
            ..Usage::default()
        };
        let mut reply = Reply { blocks, stop, usage, ..Reply::default() };
        if stop == Stop::Done && reply.calls().count() < self.calls_opened {
            return Err(Failure::new(FailureKind::Transient, "the service left a call unfinished"));
        }
        if self.streamed.is_empty() {
            live.text(&reply.text());
        } else if !reply.blocks.iter().any(|block| matches!(block, Block::Text { .. })) {
            reply.blocks.push(Block::text(std::mem::take(&mut self.streamed)));
        }
        self.reply = Some(reply);
        Ok(())
    }

    fn block(&mut self, item: &Item) -> Option<Block> {
        let content = item.content.as_deref().unwrap_or_default();
        match &*item.kind {
            "message" => {
                self.refused |= content.iter().any(|piece| !piece.refusal.is_empty());
                let text: String =
                    content.iter().flat_map(|it| [&*it.text, &*it.refusal]).collect();
                let phase = (!item.phase.is_empty()).then(|| json!({"phase": &*item.phase}));
                (!text.is_empty()).then(|| Block::Text { text, wire: phase.unwrap_or_default() })
            }
            "reasoning" => Some(reasoning(item, content)),
            "function_call" => Some(Block::Call(ToolCall {
                wire_id: item.call_id.to_string(),
                name: item.name.to_string(),
                arguments: item.arguments.to_string(),
                ..ToolCall::default()
            })),
            _ => None,
        }
    }
}

/// Its `wire` is the item to send back. With neither a blob nor the full text, there is nothing to send.
fn reasoning(item: &Item, content: &[Piece]) -> Block {
    let summary = item.summary.as_deref().unwrap_or_default();
    let list = |pieces: &[Piece], kind: &str| -> Value {
        pieces.iter().map(|piece| json!({"type": kind, "text": &*piece.text})).collect()
    };
    let mut wire = json!({"type": "reasoning", "summary": list(summary, "summary_text")});
    if !item.encrypted_content.is_empty() {
        wire["encrypted_content"] = (*item.encrypted_content).into();
    } else if !content.is_empty() {
        wire["content"] = list(content, "reasoning_text");
    } else {
        wire = Value::Null;
    }
    let shown = if summary.is_empty() { content } else { summary };
    let text = shown.iter().map(|piece| &*piece.text).collect::<Vec<_>>().join("\n\n");
    Block::Reasoning { text, wire }
}
