//! Writes a scripted turn as the server-sent events of each wire format.

use serde_json::{Value, json};

use crate::{
    Turn, Wire,
    turn::{Piece, Usage},
};

/// The events that carry the pieces, and those that finish the reply.
pub(crate) fn encode(turn: &Turn, wire: Wire, calls_before: usize) -> (String, String) {
    let (pieces, finish) = match wire {
        Wire::Chat => chat(turn, calls_before),
        Wire::Responses => responses(turn, calls_before),
        Wire::Anthropic => anthropic(turn, calls_before),
    };
    (pieces.iter().map(event).collect(), finish.iter().map(event).collect())
}

pub(crate) fn event(data: &Value) -> String {
    match (data.as_str(), data["type"].as_str()) {
        (Some(text), _) => format!("data: {text}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {data}\n\n"),
        _ => format!("data: {data}\n\n"),
    }
}

/// Arguments come in two deltas, as they would from a real model.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn stop<'a>(turn: &Turn, at_limit: &'a str, with_calls: &'a str, done: &'a str) -> &'a str {
    let has_calls = turn.pieces.iter().any(|piece| matches!(piece, Piece::Call { .. }));
    match (turn.at_limit, has_calls) {
        (true, _) => at_limit,
        (_, true) => with_calls,
        _ => done,
    }
}

fn chat(turn: &Turn, calls_before: usize) -> (Vec<Value>, Vec<Value>) {
    let chunk = |delta: Value, finish: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
        json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice]})
    };
    let mut deltas = vec![json!({"role": "assistant"})];
    let mut index = 0;
    for piece in &turn.pieces {
        match piece {
            Piece::Reasoning(text) => deltas.push(json!({"reasoning_content": text})),
            Piece::Text(texts) => deltas.extend(texts.iter().map(|text| json!({"content": text}))),
            Piece::Call { name, arguments } => {
                let (id, [first, rest]) = (calls_before + index, halves(arguments));
                let calls = [
                    json!({"index": index, "id": format!("call_{id}"), "type": "function",
                        "function": {"name": name, "arguments": first}}),
                    json!({"index": index, "function": {"arguments": rest}}),
                ];
                deltas.extend(calls.map(|call| json!({"tool_calls": [call]})));
                index += 1;
            }
        }
    }
    let mut finish = vec![chunk(json!({}), Some(stop(turn, "length", "tool_calls", "stop")))];
    finish.extend(turn.usage.map(|Usage { input, output, cached }| {
        json!({"choices": [], "usage": {"prompt_tokens": input, "completion_tokens": output,
            "prompt_tokens_details": {"cached_tokens": cached}}})
    }));
    finish.push(json!("[DONE]"));
    (deltas.into_iter().map(|delta| chunk(delta, None)).collect(), finish)
}

fn responses(turn: &Turn, calls_before: usize) -> (Vec<Value>, Vec<Value>) {
    let mut events =
        vec![json!({"type": "response.created", "response": {"status": "in_progress"}})];
    let (mut output, mut call) = (Vec::new(), calls_before);
    for (index, piece) in turn.pieces.iter().enumerate() {
        let (item, growing, kind, deltas): (_, _, _, Vec<&str>) = match piece {
            Piece::Reasoning(text) => (
                json!({"type": "reasoning", "id": format!("rs_{calls_before}"),
                    "summary": [{"type": "summary_text", "text": text}],
                    "encrypted_content": format!("sealed:{text}")}),
                ("summary", json!([])),
                "reasoning_summary_text",
                vec![text],
            ),
            Piece::Text(texts) => (
                json!({"type": "message", "id": format!("msg_{calls_before}"), "role": "assistant",
                    "content": [{"type": "output_text", "text": texts.concat()}]}),
                ("content", json!([])),
                "output_text",
                texts.iter().map(String::as_str).collect(),
            ),
            Piece::Call { name, arguments } => {
                let item = json!({"type": "function_call", "id": format!("fc_{call}"),
                    "call_id": format!("call_{call}"), "name": name, "arguments": arguments});
                call += 1;
                (
                    item,
                    ("arguments", json!("")),
                    "function_call_arguments",
                    halves(arguments).into(),
                )
            }
        };
        let about = |kind: &str, key: &str, value: &Value| json!({"type": format!("response.{kind}"), "output_index": index, key: value});
        let mut opened = item.clone();
        opened[growing.0] = growing.1;
        events.push(about("output_item.added", "item", &opened));
        let kind = format!("{kind}.delta");
        events.extend(deltas.iter().map(|delta| about(&kind, "delta", &json!(delta))));
        events.push(about("output_item.done", "item", &item));
        output.push(item);
    }
    let usage = turn.usage.map(|Usage { input, output, cached }| {
        json!({"input_tokens": input, "output_tokens": output,
            "input_tokens_details": {"cached_tokens": cached}})
    });
    let status = stop(turn, "incomplete", "completed", "completed");
    let details = turn.at_limit.then(|| json!({"reason": "max_output_tokens"}));
    let response =
        json!({"status": status, "incomplete_details": details, "output": output, "usage": usage});
    (events, vec![json!({"type": format!("response.{status}"), "response": response})])
}

fn anthropic(turn: &Turn, calls_before: usize) -> (Vec<Value>, Vec<Value>) {
    let usage = |produced: fn(u64) -> u64| {
        turn.usage.map(|Usage { input, output, cached }| {
            json!({"input_tokens": input - cached, "cache_read_input_tokens": cached,
                "output_tokens": produced(output)})
        })
    };
    let message = json!({"role": "assistant", "content": [], "usage": usage(|_| 1)});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    let mut call = calls_before;
    for (index, piece) in turn.pieces.iter().enumerate() {
        let (block, deltas) = match piece {
            Piece::Reasoning(text) => (
                json!({"type": "thinking", "thinking": "", "signature": ""}),
                vec![
                    json!({"type": "thinking_delta", "thinking": text}),
                    json!({"type": "signature_delta", "signature": format!("sealed:{text}")}),
                ],
            ),
            Piece::Text(texts) => (
                json!({"type": "text", "text": ""}),
                texts.iter().map(|text| json!({"type": "text_delta", "text": text})).collect(),
            ),
            Piece::Call { name, arguments } => {
                let id = format!("call_{call}");
                call += 1;
                let delta = |json| json!({"type": "input_json_delta", "partial_json": json});
                let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
                (block, halves(arguments).map(delta).into())
            }
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        for delta in deltas {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let delta = json!({"stop_reason": stop(turn, "max_tokens", "tool_use", "end_turn")});
    let finish = json!({"type": "message_delta", "delta": delta, "usage": usage(|all| all)});
    (events, vec![finish, json!({"type": "message_stop"})])
}
