//! Builds a reply from Chat Completions chunks, in all the ways that servers send them.

use papr::{
    prelude::*,
    protocol::{Block, Failure, FailureKind, Reply, Stop, ToolCall, Usage},
    provider::{Decoder, Envelope, Flow, Live, Text, arguments_of, parse, stream_error},
    serde_json::value::RawValue,
};

use crate::think;

const CONTENT: &str = "content";
pub const DETAILS: &str = "reasoning_details";

// What few chunks have is boxed, so that the rest are cheap to move.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<Value>>,
    error: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Text<'a>,
    usage: Option<Box<Value>>,
    error: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Text<'a>,
    refusal: Text<'a>,
    reasoning_content: Text<'a>,
    reasoning: Text<'a>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallDelta<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Text<'a>,
    function: Option<Function<'a>>,
    extra_content: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
}

impl<'a> Chunk<'a> {
    /// The one field that adds to the reply, if it is text. The same usage or finish twice would change nothing.
    fn only_text(&self) -> Option<(&'static str, &Text<'a>)> {
        let [Choice { delta: Some(delta), .. }] = self.choices.as_deref()? else { return None };
        let has_more = !delta.refusal.is_empty()
            || delta.reasoning_details.iter().flatten().next().is_some()
            || delta.tool_calls.iter().flatten().next().is_some();
        let texts = [
            (CONTENT, &delta.content),
            ("reasoning_content", &delta.reasoning_content),
            ("reasoning", &delta.reasoning),
        ];
        let mut texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
        texts.next().filter(|_| !has_more && texts.next().is_none())
    }
}

#[derive(Default)]
pub struct Draft {
    content: Content,
    splitter: think::Splitter,
    details: Vec<Value>,
    calls: Vec<(Option<i64>, ToolCall)>,
    usage: Usage,
    refused: bool,
    stop: Option<Stop>,
    /// For chunks that hold only text, in the field of that name.
    envelope: Envelope<&'static str>,
}

#[derive(Default)]
struct Content {
    text: String,
    reasoning: String,
    /// Where the reasoning first came. Some servers send it in two places, and it must count once.
    field: Option<&'static str>,
}

impl Content {
    fn add(&mut self, is_reasoning: bool, text: &str, live: &mut Live) {
        if is_reasoning {
            return self.reason(think::FIELD, text, live);
        }
        self.text += text;
        live.text(text);
    }

    fn reason(&mut self, field: &'static str, text: &str, live: &mut Live) {
        if !text.is_empty() && *self.field.get_or_insert(field) == field {
            self.reasoning += text;
            live.reasoning(text);
        }
    }
}

impl Decoder for Draft {
    fn event(&mut self, data: &str, live: &mut Live) -> Result<Flow, Failure> {
        if let Some((text, field)) = self.envelope.open(data) {
            self.add_text(field, &text, live);
            return Ok(Flow::More);
        }
        if data == "[DONE]" {
            // Some servers give no finish reason; but with nothing else either, there was no reply.
            if !self.content.text.is_empty() || !self.calls.is_empty() {
                self.stop.get_or_insert(Stop::Done);
            }
            return Ok(Flow::End);
        }
        let chunk: Chunk = parse(data)?;
        if let Some((field, text)) = chunk.only_text() {
            self.envelope.learn(data, text, field);
        }
        self.note(chunk.usage, chunk.error)?;
        for choice in chunk.choices.into_iter().flatten() {
            self.note(choice.usage, choice.error)?;
            if let Some(delta) = choice.delta {
                self.add(delta, live)?;
            }
            if !choice.finish_reason.is_empty() {
                self.stop = Some(stop(&choice.finish_reason)?);
            }
        }
        Ok(Flow::More)
    }

    fn finish(mut self, live: &mut Live) -> Option<Reply> {
        let stop = self.stop.map(|stop| if self.refused { Stop::Refused } else { stop })?;
        self.splitter.end(|is_reasoning, text| self.content.add(is_reasoning, text, live));
        let Content { mut text, reasoning, mut field } = self.content;
        // A tag that a finished answer never closes was part of the answer.
        if self.splitter.is_inside() && stop == Stop::Done && self.calls.is_empty() {
            (text, field) = (format!("{}{reasoning}", think::FIELD), None);
            live.text(&text);
        }
        let wire = match self.details.is_empty() {
            true => field.map(|field| json!({"field": field})),
            false => Some(json!({"field": DETAILS, "details": self.details})),
        };
        let reasoning = wire.map(|wire| Block::Reasoning { text: reasoning, wire });
        let text = (!text.is_empty()).then(|| Block::text(text));
        let calls = self.calls.into_iter().map(|(_, call)| Block::Call(call));
        let blocks = reasoning.into_iter().chain(text).chain(calls).collect();
        Some(Reply { blocks, stop, usage: self.usage, ..Reply::default() })
    }
}

impl Draft {
    fn note(
        &mut self,
        usage: Option<Box<Value>>,
        error: Option<Box<Value>>,
    ) -> Result<(), Failure> {
        if let Some(usage) = usage.map(|usage| read_usage(&usage)).filter(|it| it.input > 0) {
            self.usage = usage;
        }
        error.map_or(Ok(()), |error| Err(stream_error(&error)))
    }

    fn add_text(&mut self, field: &'static str, text: &str, live: &mut Live) {
        if field != CONTENT {
            return self.content.reason(field, text, live);
        }
        self.splitter.feed(text, |is_reasoning, text| self.content.add(is_reasoning, text, live));
    }

    fn add(&mut self, delta: Delta, live: &mut Live) -> Result<(), Failure> {
        self.content.reason("reasoning_content", &delta.reasoning_content, live);
        self.content.reason("reasoning", &delta.reasoning, live);
        for detail in delta.reasoning_details.into_iter().flatten() {
            let text = detail["text"].as_str().or(detail["summary"].as_str());
            self.content.reason(DETAILS, text.unwrap_or_default(), live);
            self.add_detail(detail);
        }
        self.add_text(CONTENT, &delta.content, live);
        if !delta.refusal.is_empty() {
            self.refused = true;
            self.content.add(false, &delta.refusal, live);
        }
        delta.tool_calls.into_iter().flatten().try_for_each(|call| self.add_call(call))
    }

    /// Pieces of text with one index and type are one detail. An encrypted detail always comes whole.
    fn add_detail(&mut self, piece: Value) {
        let continues = |detail: &&mut Value| {
            piece.get("data").is_none()
                && detail["index"] == piece["index"]
                && detail["type"] == piece["type"]
        };
        let Some(Value::Object(detail)) = self.details.iter_mut().rev().find(continues) else {
            return self.details.push(piece);
        };
        for (key, value) in piece.as_object().into_iter().flatten() {
            match (detail.entry(key).or_insert(Value::Null), value) {
                (Value::String(all), Value::String(more)) if key == "text" || key == "summary" => {
                    *all += more;
                }
                (slot, _) if slot.is_null() || (!value.is_null() && value != "") => {
                    *slot = value.clone();
                }
                _ => {}
            }
        }
    }

    fn add_call(&mut self, delta: CallDelta) -> Result<(), Failure> {
        let function = delta.function.unwrap_or_default();
        // Arguments should be JSON in a string, but some servers send the object itself.
        let raw = function.arguments.map_or("null", |raw| raw.get());
        let quoted: Option<Text> = if raw.starts_with('{') { None } else { Some(parse(raw)?) };
        let arguments = quoted.as_deref().unwrap_or(raw);

        let at = self.call_for(delta.index, &delta.id, &function.name, arguments);
        let at = at.unwrap_or_else(|| {
            self.calls.push((delta.index, ToolCall::default()));
            self.calls.len() - 1
        });
        let call = &mut self.calls[at].1;
        if call.wire_id.is_empty() {
            delta.id.update(&mut call.wire_id);
        }
        function.name.update(&mut call.name);
        call.arguments += arguments;
        if !delta.extra_content.is_null() {
            call.wire = delta.extra_content;
        }
        Ok(())
    }

    /// The call that a delta continues; none if it opens one. The index alone cannot tell, since some servers
    /// leave it out or give every call the same, and nor can the id, which may be absent, repeated or ever new.
    fn call_for(&self, index: Option<i64>, id: &str, name: &str, arguments: &str) -> Option<usize> {
        let fits = |known: &Option<i64>| index.is_none() || *known == index;
        let by_id = self
            .calls
            .iter()
            .rposition(|(known, call)| fits(known) && !id.is_empty() && call.wire_id == id);
        let at = by_id.or_else(|| self.calls.iter().rposition(|(known, _)| fits(known)))?;
        let call = &self.calls[at].1;
        if name.is_empty() || call.name.is_empty() {
            return Some(at);
        }
        let is_new_id = by_id.is_none() && !id.is_empty() && !call.wire_id.is_empty();
        // A last delta may repeat the id and name, with nothing to add.
        let is_echo = by_id.is_some() && arguments.is_empty();
        let is_complete =
            || call.arguments.trim_end().ends_with('}') && arguments_of(call).is_some();
        let opens = is_new_id || name != call.name || (!is_echo && is_complete());
        (!opens).then_some(at)
    }
}

fn stop(reason: &str) -> Result<Stop, Failure> {
    let fail = |kind| Err(Failure::new(kind, format!("the service stopped the reply: {reason}")));
    match reason {
        "length" | "max_tokens" => Ok(Stop::Length),
        "content_filter" | "sensitive" => Ok(Stop::Refused),
        "model_context_window_exceeded" => fail(FailureKind::Overflow),
        "error" | "abort" | "network_error" | "insufficient_system_resource" => {
            fail(FailureKind::Transient)
        }
        _ => Ok(Stop::Done),
    }
}

fn read_usage(usage: &Value) -> Usage {
    // A count has several spellings, and a server may use more than one.
    let count = |paths: &[&str]| {
        paths.iter().filter_map(|path| usage.pointer(path)?.as_u64()).max().unwrap_or(0)
    };
    let input = count(&["/prompt_tokens"]);
    Usage {
        input,
        // Gemini counts thinking, which it bills as output, only in the total.
        output: count(&["/completion_tokens"]).max(count(&["/total_tokens"]).saturating_sub(input)),
        cache_read: count(&[
            "/prompt_tokens_details/cached_tokens",
            "/prompt_cache_hit_tokens",
            "/cached_tokens",
        ]),
        cache_write: count(&[
            "/prompt_tokens_details/cache_write_tokens",
            "/prompt_tokens_details/cache_creation_input_tokens",
        ]),
        cost: usage["cost"].as_f64().unwrap_or(0.0),
        estimated: false,
    }
}
