//! The many dialects of Chat Completions.

use papr_test_kit::{Turn, Value, Wire, json};

use super::{all, counts, preset, read, replies, start};

fn chunk(delta: Value, finish: &str) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": finish}], "usage": {}})
}

/// Every chunk has a blank finish reason, and the last says `stop` even after calls.
fn turn(deltas: impl IntoIterator<Item = Value>) -> Turn {
    let chunks = deltas.into_iter().map(|delta| chunk(delta, ""));
    Turn::events(chunks.chain([chunk(json!({"tool_calls": null, "content": null}), "stop")]))
}

fn call(index: Option<u64>, id: &str, name: &str, arguments: &str) -> Value {
    let function = json!({"name": name, "arguments": arguments});
    json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
}

const A: &str = r#"{"path":"a.txt"}"#;
const B: &str = r#"{"path":"b.txt"}"#;

/// The assistant messages of the request that follows this turn.
fn sent_back(provider: &str, id: &str, first: Turn) -> Vec<Value> {
    let (papr, model) = preset(provider, id, [first, Turn::text("Done.")]);
    assert_eq!(papr.run(&["run", "Go."]).ok(), "Done.\n");
    let messages = model.request(1).messages().into_iter();
    messages.filter(|message| message["role"] == "assistant").collect()
}

#[test]
fn two_calls_are_told_apart_however_they_are_numbered() {
    let ((a1, a2), (b1, b2)) = (A.split_at(9), B.split_at(9));
    let [zero, one, two] = [0, 1, 2].map(Some);
    let object =
        |path| json!({"tool_calls": [{"function": {"name": "read", "arguments": {"path": path}}}]});
    for (case, deltas) in [
        (
            "interleaved from 1",
            vec![
                call(one, "x", "read", a1),
                call(two, "y", "read", b1),
                call(one, "", "", a2),
                call(two, "", "", b2),
            ],
        ),
        (
            "no index",
            vec![call(None, "x", "read", a1), call(None, "", "", a2), call(None, "y", "read", B)],
        ),
        (
            "interleaved by id",
            vec![
                call(None, "x", "read", a1),
                call(None, "y", "read", b1),
                call(None, "x", "", a2),
                call(None, "y", "", b2),
            ],
        ),
        (
            "always index 0",
            vec![call(zero, "x", "read", A), call(zero, "y", "read", b1), call(zero, "", "", b2)],
        ),
        (
            "no id",
            vec![call(zero, "", "read", a1), call(zero, "", "read", a2), call(zero, "", "read", B)],
        ),
        (
            "one id",
            vec![call(zero, "x", "read", A), call(one, "x", "read", B), call(one, "x", "read", "")],
        ),
        (
            "a new id in each delta",
            vec![call(zero, "p", "read", a1), call(zero, "q", "", a2), call(one, "r", "read", B)],
        ),
        ("objects as arguments", vec![object("a.txt"), object("b.txt")]),
    ] {
        let (papr, model) = start(Wire::Chat, [turn(deltas), Turn::text("Done.")]);
        papr.run(&["run", "Go."]).ok();
        let history = model.request(1).messages().into();
        assert_eq!(all(&history, "arguments"), [A, B], "{case}");
        let ids = all(&history, "id");
        assert_eq!(all(&history, "tool_call_id"), ids, "{case}");
        assert!(ids[0] != ids[1] && !ids.contains(&json!("")), "{case}: {ids:?}");
    }
}

#[test]
fn kimi_gets_its_own_ids_back_even_when_they_repeat() {
    let again = |arguments| turn([call(Some(0), "functions.read:0", "read", arguments)]);
    let (papr, model) = preset("kimi", "kimi-k2.6", [again(A), again(B), Turn::text("Done.")]);
    papr.run(&["run", "Go."]).ok();
    let history = model.request(2).messages().into();
    assert_eq!(all(&history, "tool_call_id"), ["functions.read:0"; 2]);
    assert!(model.request(2).last_result().contains("beta"));
}

#[test]
fn deepseek_gets_reasoning_with_every_past_reply() {
    let script = [read("a.txt").reasoning("Why."), read("b.txt"), Turn::text("Done.")];
    let (papr, model) = preset("deepseek", "deepseek-v4-pro", script);
    papr.run(&["run", "Go."]).ok();
    assert_eq!(all(&model.request(2).json(), "reasoning_content"), ["Why.", " "]);
}

#[test]
fn glm_is_asked_to_stream_calls_and_keep_its_thinking() {
    let (papr, model) =
        preset("glm", "glm-5.4", [read("a.txt").reasoning(" As is\n"), Turn::text("Done.")]);
    papr.run(&["run", "Go."]).ok();
    let body = model.request(1).json();
    assert_eq!(
        json!([body["tool_stream"], body["thinking"]["clear_thinking"]]),
        json!([true, false])
    );
    assert_eq!(all(&body, "reasoning_content"), [" As is\n"]);
}

#[test]
fn think_tags_stay_out_of_the_answer_and_in_the_history() {
    let thinking = |text| Turn::deltas(["<th", "ink>Hm.</th", "ink>\n\n", text]);
    let first = thinking("Reading.").and_call("read", A);
    let (papr, model) = preset("minimax", "MiniMax-M3", [first, thinking("Done.")]);
    assert_eq!(papr.run(&["run", "Go."]).ok(), "Done.\n");
    assert_eq!(model.request(1).assistant_texts(), ["<think>Hm.</think>\n\nReading."]);

    let (papr, _model) = start(Wire::Chat, [Turn::text("<think> is a tag.")]);
    assert_eq!(papr.run(&["run", "Go."]).ok(), "<think> is a tag.\n");
}

#[test]
fn reasoning_goes_back_under_the_name_that_it_came_by() {
    let first = turn([json!({"reasoning": "Why."}), call(None, "x", "read", A)]);
    let sent = &sent_back("vllm", "any", first)[0];
    assert_eq!((&sent["reasoning"], sent.get("reasoning_content")), (&json!("Why."), None));
}

#[test]
fn reasoning_details_are_merged_by_index_and_sent_back() {
    let piece = |text: &str, signature: &str| {
        let detail =
            json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
        json!({"reasoning": text, "reasoning_details": [detail]})
    };
    let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "blob"});
    let deltas = [
        piece("Be", ""),
        piece("cause.", ""),
        piece("", "sig"),
        json!({"reasoning_details": [sealed]}),
        call(None, "x", "read", A),
    ];
    let whole =
        json!({"type": "reasoning.text", "index": 0, "text": "Because.", "signature": "sig"});
    assert_eq!(
        sent_back("openrouter", "any", turn(deltas))[0]["reasoning_details"],
        json!([whole, sealed])
    );
}

#[test]
fn gemini_gets_each_signature_back_or_is_told_to_skip_the_check() {
    let mut signed = call(None, "x", "read", A);
    signed["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": "sig"}});
    for (first, expected) in [
        (turn([signed, call(None, "y", "read", B)]), "sig"),
        (read("a.txt"), "skip_thought_signature_validator"),
    ] {
        let sent = sent_back("gemini", "gemini-3.8-flash", first).into();
        assert_eq!(all(&sent, "thought_signature"), [expected]);
    }
}

#[test]
fn usage_is_read_after_the_finish_in_every_spelling() {
    for (extra, expected) in [
        (json!({"cached_tokens": 60}), [100, 7, 60, 0]),
        (
            json!({"prompt_cache_hit_tokens": 60, "prompt_tokens_details": {"cached_tokens": 60}}),
            [100, 7, 60, 0],
        ),
        (
            json!({"prompt_tokens_details": {"cached_tokens": null, "cache_write_tokens": 30}}),
            [100, 7, 0, 30],
        ),
        (json!({"prompt_tokens_details": null, "total_tokens": 150}), [100, 50, 0, 0]),
    ] {
        let mut usage = extra;
        (usage["prompt_tokens"], usage["completion_tokens"]) = (json!(100), json!(7));
        let last = json!({"choices": [], "usage": usage});
        let events = [chunk(json!({"content": "Hi."}), "stop"), last, json!({"usage": {}})];
        let (papr, model) = start(Wire::Chat, [Turn::events(events)]);
        assert_eq!(counts(&replies(&papr)[0]), expected);
        assert_eq!(model.request(0).json()["stream_options"], json!({"include_usage": true}));
    }
}

#[test]
fn a_routers_own_account_of_the_cost_is_used() {
    for (provider, cost) in [("openrouter", 0.5), ("openai", 0.0)] {
        let usage = json!({"usage": {"prompt_tokens": 100, "completion_tokens": 7, "cost": 0.5}});
        let events = [chunk(json!({"content": "Hi."}), "stop"), usage];
        let (papr, _model) = preset(provider, "any", [Turn::events(events)]);
        assert_eq!(replies(&papr)[0]["usage"]["cost"], cost);
    }
}

#[test]
fn only_openais_models_get_openais_own_fields() {
    for (id, expected) in [("gpt-6-luna", [false, true, true]), ("any", [true, false, false])] {
        let (papr, model) = preset("openai", id, [Turn::text("One."), Turn::text("Two.")]);
        papr.run(&["run", "Go."]).ok();
        papr.run(&["run", "--continue", "More."]).ok();
        let [first, second] = [0, 1].map(|index| model.request(index).json());
        let keys = ["max_tokens", "max_completion_tokens", "prompt_cache_key"];
        assert_eq!(keys.map(|key| first.get(key).is_some()), expected);
        assert_eq!(first["prompt_cache_key"], second["prompt_cache_key"]);
        let roles = all(&second["messages"], "role");
        assert_eq!(roles[0], "system");
        assert!(roles[1..].iter().all(|role| role == "user" || role == "assistant"));
    }
}

#[test]
fn claude_through_a_router_gets_cache_marks_and_other_models_none() {
    for (id, marks) in [("anthropic/claude-fable-5.2", 3), ("deepseek/deepseek-v4-pro", 0)] {
        let (papr, model) =
            preset("openrouter", id, [read("a.txt"), read("b.txt"), Turn::text("Done.")]);
        papr.run(&["run", "Go."]).ok();
        assert_eq!(model.request(2).model(), id);
        assert_eq!(all(&model.request(2).json(), "cache_control").len(), marks);
        model.assert_prefix_kept();
    }
}
