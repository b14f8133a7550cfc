//! OpenAI Responses.

use papr_test_kit::{Turn, Value, Wire, json};

use super::{all, counts, preset, read, replies, start};

fn done(item: Value) -> Value {
    json!({"type": "response.output_item.done", "item": item})
}

#[test]
fn blobs_and_phases_go_back_and_ids_and_bare_reasoning_do_not() {
    let summary = json!([{"type": "summary_text", "text": "Why."}]);
    let content = json!([{"type": "output_text", "text": "Reading."}]);
    let arguments = r#"{"path":"a.txt"}"#;
    let kept = [
        json!({"type": "reasoning", "summary": summary, "encrypted_content": "blob"}),
        json!({"type": "message", "role": "assistant", "content": content, "phase": "commentary"}),
        json!({"type": "function_call", "call_id": "call_a", "name": "read", "arguments": arguments}),
    ];
    let bare = json!({"type": "reasoning", "summary": summary});
    let items = [bare].into_iter().chain(kept.clone()).map(|mut item| {
        item["id"] = json!("stored_nowhere");
        done(item)
    });
    let details = json!({"cached_tokens": 50, "cache_write_tokens": 30});
    let usage = json!({"input_tokens": 100, "output_tokens": 7, "input_tokens_details": details});
    let end = json!({"type": "response.completed", "response": {"output": [], "usage": usage}});
    let (papr, model) =
        start(Wire::Responses, [Turn::events(items.chain([end])), Turn::text("Done.")]);

    assert_eq!(counts(&replies(&papr)[0]), [100, 7, 50, 30]);
    let (before, input) = (model.request(0).messages().len(), model.request(1).messages());
    assert_eq!(input[before..before + 3], kept);
    assert_eq!(input[before + 3]["call_id"], "call_a");
    let body = model.request(1).json();
    assert_eq!(
        json!([body["store"], body["include"]]),
        json!([false, ["reasoning.encrypted_content"]])
    );
    assert_eq!(body["prompt_cache_key"], model.request(0).json()["prompt_cache_key"]);
}

#[test]
fn a_refused_blob_is_stripped_and_the_request_sent_again() {
    let refusal = Turn::error(400, "The encrypted content gAAA could not be verified.");
    let script = [
        read("a.txt").reasoning("Old."),
        refusal,
        read("b.txt").reasoning("New."),
        Turn::text("Done."),
    ];
    let (papr, model) = start(Wire::Responses, script);
    assert_eq!(papr.run(&["run", "Go."]).ok(), "Done.\n");
    let blobs = [1, 2, 3].map(|index| all(&model.request(index).json(), "encrypted_content"));
    assert_eq!(json!(blobs), json!([["sealed:Old."], [], ["sealed:New."]]));
    assert_eq!(model.request(3).tool_results().len(), 2);
}

#[test]
fn a_summary_that_the_account_may_not_have_is_given_up() {
    let refusal =
        Turn::error(400, "Your organization must be verified to generate reasoning summaries.");
    let (papr, model) = preset("responses", "gpt-6.2-sol", [refusal, Turn::text("Hi.")]);
    assert_eq!(papr.run(&["run", "Go."]).ok(), "Hi.\n");
    let asked = [0, 1].map(|index| model.request(index).json()["reasoning"]["summary"].clone());
    assert_eq!(json!(asked), json!(["auto", null]));
}

#[test]
fn a_server_that_sends_only_deltas_or_only_the_end_is_understood() {
    let end = |output: Value| json!({"type": "response.completed", "response": {"output": output}});
    let delta = json!({"type": "response.output_text.delta", "delta": "Hi."});
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "Hi."}]});
    for events in [vec![delta, end(Value::Null)], vec![end(json!([message]))]] {
        let (papr, _model) = start(Wire::Responses, [Turn::events(events)]);
        assert_eq!(papr.run(&["run", "Go."]).ok(), "Hi.\n");
    }
}
