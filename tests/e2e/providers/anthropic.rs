//! Anthropic Messages.

use papr_test_kit::{Model, Turn, Value, Wire, json};

use super::{all, counts, overridden, preset, read, replies, start};

fn block(index: usize, block: &Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn stop(reason: &str, usage: Value) -> Value {
    json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage})
}

#[test]
fn thinking_goes_back_as_it_came_even_when_empty_or_redacted() {
    let blocks = [
        json!({"type": "thinking", "thinking": "", "signature": "one"}),
        json!({"type": "redacted_thinking", "data": "blob"}),
        json!({"type": "text", "text": "Reading."}),
        json!({"type": "thinking", "thinking": "Why.", "signature": "two"}),
        json!({"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"path": "a.txt"}}),
    ];
    let events = blocks.iter().enumerate().map(|(index, it)| block(index, it));
    let first = Turn::events(events.chain([stop("tool_use", Value::Null)]));
    let (papr, model) = start(Wire::Anthropic, [first, Turn::text("Done.")]);
    papr.run(&["run", "Go."]).ok();
    assert_eq!(model.request(1).messages()[1], json!({"role": "assistant", "content": blocks}));
    assert_eq!(model.request(1).header("anthropic-version"), Some("2023-06-01"));
}

#[test]
fn marks_sit_at_the_system_prompt_and_the_last_two_tails_however_many_calls_lie_between() {
    let many =
        (1..15).fold(read("a.txt"), |turn, _| turn.and_call("read", json!({"path": "b.txt"})));
    let (papr, model) = start(Wire::Anthropic, [read("a.txt"), many, Turn::text("Done.")]);
    papr.run(&["run", "Go."]).ok();
    let body = model.request(2).json();
    assert_eq!(all(&body, "cache_control").len(), 3);
    for at in ["/system/0", "/messages/2/content/0", "/messages/4/content/14"] {
        assert_eq!(
            body.pointer(at).unwrap()["cache_control"],
            json!({"type": "ephemeral"}),
            "{at}"
        );
    }
    model.assert_prefix_kept();
}

#[test]
fn the_cache_can_be_kept_for_an_hour_or_turned_off() {
    for (cache, marks) in
        [("1h", vec![json!({"type": "ephemeral", "ttl": "1h"}); 2]), ("off", vec![])]
    {
        let (papr, model) = start(Wire::Anthropic, [Turn::text("Hi.")]);
        let option = format!("options = {{ cache = \"{cache}\" }}");
        overridden(papr, "anthropic", Model::ID, &option).run(&["run", "Go."]).ok();
        assert_eq!(all(&model.request(0).json(), "cache_control"), marks);
    }
}

#[test]
fn usage_includes_the_cache_and_later_counts_replace_earlier_ones() {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 200,
        "cache_creation_input_tokens": 30, "output_tokens": 1});
    let events = [
        json!({"type": "message_start", "message": {"usage": usage}}),
        block(0, &json!({"type": "text", "text": "Hi."})),
        json!({"type": "message_delta", "delta": {"stop_reason": null}, "usage": {"output_tokens": 5}}),
        stop("end_turn", json!({"input_tokens": null, "output_tokens": 9})),
    ];
    let (papr, _model) = start(Wire::Anthropic, [Turn::events(events)]);
    assert_eq!(counts(&replies(&papr)[0]), [240, 9, 200, 30]);
}

#[test]
fn odd_and_repeated_ids_are_replaced_by_unique_plain_ones() {
    let with_id = |id| Turn::raw(read("a.txt").encoded(Wire::Anthropic).replace("call_0", id));
    let script = ["read:0", "same", "same"].map(with_id).into_iter().chain([Turn::text("Done.")]);
    let (papr, model) = start(Wire::Anthropic, script);
    papr.run(&["run", "Go."]).ok();
    let history = model.request(3).messages().into();
    let ids = all(&history, "id");
    assert_eq!(all(&history, "tool_use_id"), ids);
    assert!(ids[1] == "same" && ids[2] != ids[1] && ids[2] != ids[0], "{ids:?}");
    assert!(!ids[0].as_str().unwrap().contains(':'));
}

#[test]
fn a_paused_turn_is_continued() {
    let paused = Turn::text("So far.").encoded(Wire::Anthropic).replace("end_turn", "pause_turn");
    let (papr, model) = start(Wire::Anthropic, [Turn::raw(paused), Turn::text("Done.")]);
    assert_eq!(papr.run(&["run", "Go."]).ok(), "Done.\n");
    assert_eq!(model.request(1).messages().last().unwrap()["role"], "assistant");
}

#[test]
fn an_empty_reply_is_left_out_of_the_history() {
    let (papr, model) = start(Wire::Anthropic, [Turn::text("\n"), Turn::text("Hi.")]);
    papr.run(&["run", "Go."]).ok();
    assert_eq!(all(&model.request(1).messages().into(), "role"), ["user"]);
}

#[test]
fn thinking_from_under_another_prefix_is_left_out() {
    let script =
        [Turn::text("One.").reasoning("Old."), read("a.txt").reasoning("New."), Turn::text("Two.")];
    let (papr, model) = start(Wire::Anthropic, script);
    papr.run(&["run", "Go."]).ok();
    papr.run(&["run", "--continue", "--mode", "ask", "More."]).ok();
    assert_eq!(all(&model.request(2).json(), "signature"), ["sealed:New."]);
}

#[test]
fn refused_thinking_is_sent_again_with_leave_to_drop_it_but_only_once() {
    let refusal =
        || Turn::error(400, "Invalid `signature`. The block is bound to a different conversation.");
    let script = [read("a.txt").reasoning("Why."), refusal(), read("b.txt"), refusal()];
    let (papr, model) = preset("anthropic", "claude-opus-5-5", script);
    assert!(papr.run(&["run", "Go."]).failed(1).contains("different conversation"));
    assert_eq!(model.requests().len(), 4);
    assert_eq!(model.request(1).header("anthropic-beta"), None);
    let again = model.request(2);
    assert_eq!(again.header("anthropic-beta"), Some("thinking-binding-controls-2026-08-01"));
    assert_eq!(
        again.json()["thinking"]["block_binding"],
        json!({"prefix_mismatch_behavior": "drop_block"})
    );
}
