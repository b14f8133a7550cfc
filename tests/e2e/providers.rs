//! One checklist, run against every wire format. What is particular to a format is in its own module.

mod anthropic;
mod chat;
mod failures;
mod network;
mod responses;

use papr_test_kit::{Gate, Model, Papr, Turn, Value, Wire, json, wait_until};

/// One transparent pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";

/// A workspace with two files and an image, a model with this script, and next to no wait between attempts.
fn start(wire: Wire, script: impl IntoIterator<Item = Turn>) -> (Papr, Model) {
    let model = Model::new(script);
    let papr = configured(crate::papr().with(&model).wire(wire), "");
    let png = base64::Engine::decode(&base64::engine::general_purpose::STANDARD, PNG);
    papr.write("a.txt", "alpha\n").write("b.txt", "beta\n").write("dot.png", png.expect("base64"));
    (papr, model)
}

/// The same, under a preset's name and one of its models.
fn preset(name: &str, id: &str, script: impl IntoIterator<Item = Turn>) -> (Papr, Model) {
    let (papr, model) = start(Wire::Chat, script);
    (papr.env("PAPR_PROVIDER", name).env("PAPR_MODEL", id), model)
}

fn configured(papr: Papr, toml: &str) -> Papr {
    papr.config(&format!("retries = 2\nretry_delay_ms = 1\n{toml}"))
}

/// The user's own values for a model.
fn overridden(papr: Papr, provider: &str, id: &str, toml: &str) -> Papr {
    configured(papr, &format!("[providers.{provider}.models.\"{id}\"]\n{toml}"))
}

fn read(path: &str) -> Turn {
    Turn::call("read", json!({"path": path}))
}

/// Runs a turn that must succeed, and gives the replies that it logged.
#[track_caller]
fn replies(papr: &Papr) -> Vec<Value> {
    let items = papr.events(&["run", "Go."]).into_iter().map(|event| event["item"].clone());
    items.filter(|item| item["type"] == "assistant").collect()
}

/// Input, output, cache reads and cache writes.
fn counts(reply: &Value) -> [u64; 4] {
    let count = |key| reply["usage"][key].as_u64().expect("a count");
    ["input", "output", "cache_read", "cache_write"].map(count)
}

/// The values under this key anywhere in the JSON, in order.
fn all(value: &Value, key: &str) -> Vec<Value> {
    let inner: Vec<_> = match value {
        Value::Array(list) => list.iter().collect(),
        Value::Object(fields) => fields.values().collect(),
        _ => Vec::new(),
    };
    value
        .get(key)
        .cloned()
        .into_iter()
        .chain(inner.into_iter().flat_map(|it| all(it, key)))
        .collect()
}

fn output_limit(body: &Value) -> u64 {
    body["max_tokens"].as_u64().or(body["max_output_tokens"].as_u64()).expect("an output limit")
}

#[test]
fn a_request_is_compact_and_carries_the_key_the_prompt_and_sorted_tools() {
    for wire in Wire::ALL {
        let (papr, model) = start(wire, [Turn::deltas(["Hé", "llo ", "😀\n\"x\""])]);
        assert_eq!(papr.run(&["run", "Greet me."]).ok(), "Héllo 😀\n\"x\"\n");
        let request = model.request(0);
        assert_eq!((request.wire(), request.model()), (wire, Model::ID.into()));
        assert_eq!(request.text(), request.json().to_string());
        let keys = [request.header("authorization"), request.header("x-api-key")];
        match wire {
            Wire::Anthropic => assert_eq!(keys, [None, Some(Papr::KEY)]),
            _ => assert_eq!(keys, [Some(&*format!("Bearer {}", Papr::KEY)), None]),
        }
        assert!(request.user_texts().contains(&"Greet me.".into()));
        assert!(!request.system().is_empty());
        assert!(request.tool_names().contains(&"read".into()) && request.tool_names().is_sorted());
    }
}

#[test]
fn a_server_that_needs_no_key_gets_none_and_its_first_model_is_used() {
    let (papr, model) = preset("llamacpp", "", [Turn::text("Hi.")]);
    let papr = papr.without_env("PAPR_API_KEY").without_env("PAPR_MODEL");
    assert_eq!(papr.run(&["run", "Go."]).ok(), "Hi.\n");
    assert_eq!(model.request(0).header("authorization"), None);
    assert_eq!(model.request(0).model(), Model::ID);
}

#[test]
fn text_and_reasoning_are_shown_before_the_reply_ends() {
    for wire in Wire::ALL {
        let gate = Gate::new();
        let (papr, _model) = start(wire, [Turn::text("Early.").reasoning("Hmm.").then_wait(&gate)]);
        let running = papr.spawn(&["run", "--json", "Go."]);
        wait_until(|| running.stdout().contains("Early."));
        gate.open();
        let events = running.wait().events();
        let deltas = events.iter().filter(|event| event["type"] == "delta");
        let deltas: Vec<_> = deltas.map(|it| json!([it["reasoning"], it["text"]])).collect();
        assert_eq!(deltas, [json!([true, "Hmm."]), json!([false, "Early."])]);
    }
}

#[test]
fn parallel_calls_are_answered_in_order_and_each_request_extends_the_last() {
    for wire in Wire::ALL {
        let both = read("a.txt").and_call("read", json!({"path": "b.txt"})).reasoning("Look.");
        let script = [both, read("a.txt"), Turn::text("One."), Turn::text("Two.")];
        let (papr, model) = start(wire, script);
        assert_eq!(papr.run(&["run", "Go."]).ok(), "One.\n");
        assert_eq!(model.server().connections(), 1);
        let results = model.request(1).tool_results();
        assert!(results[0].contains("alpha") && results[1].contains("beta"), "{results:?}");

        assert_eq!(papr.run(&["run", "--continue", "More."]).ok(), "Two.\n");
        assert_eq!(model.request(3).assistant_texts().last().unwrap(), "One.");
        assert!(model.request(3).text().contains("Look."), "the reasoning was not sent back");
        model.assert_prefix_kept();
    }
}

#[test]
fn odd_framing_that_comes_a_few_bytes_at_a_time_reads_the_same() {
    for wire in Wire::ALL {
        let stream = Turn::deltas(["é", "😀"]).encoded(wire);
        let stream = stream.replace("data: {", ": busy\ndata:{\ndata:").replace('\n', "\r\n");
        let stream = format!("\u{feff}event: ping\ndata: {{\"type\":\"ping\"}}\n\n{stream}");
        let (papr, _model) = start(wire, [Turn::split(stream.trim_end().as_bytes().chunks(3))]);
        assert_eq!(papr.run(&["run", "Go."]).ok(), "é😀\n");
    }
}

#[test]
fn thousands_of_deltas_of_any_text_add_up_to_the_reply() {
    let words = ["word ", "\"", "\\", "\n", "é😀", "", "\"},\"x\":\"", "<think>", "end."];
    let deltas: Vec<_> =
        (0..3000usize).map(|at| words[at * (at + 1) / 2 % 16 % words.len()]).collect();
    for wire in Wire::ALL {
        let (papr, _model) = start(wire, [Turn::deltas(deltas.clone()).reasoning("Hm.")]);
        assert_eq!(replies(&papr)[0]["blocks"][1]["text"], deltas.concat());
    }
}

#[test]
fn half_a_surrogate_pair_does_not_fail_the_reply() {
    for wire in Wire::ALL {
        let stream = Turn::text("a HALF b").encoded(wire).replace("HALF", r"\ud83d");
        let (papr, _model) = start(wire, [Turn::raw(stream)]);
        assert_eq!(papr.run(&["run", "Go."]).ok().replace('\u{fffd}', ""), "a  b\n");
    }
}

#[test]
fn usage_counts_the_cache_once_and_is_priced_or_else_estimated() {
    for wire in Wire::ALL {
        let script = [read("a.txt").usage_cached(5000, 100, 4000), Turn::text("Done.")];
        let (papr, _model) = start(wire, script);
        let price = "price = { input = 100.0, output = 1000.0, cache_read = 10.0 }";
        let replies = replies(&overridden(papr, wire.provider(), Model::ID, price));
        assert_eq!(counts(&replies[0]), [5000, 100, 4000, 0]);
        assert_eq!(replies[0]["usage"]["cost"], 0.24);
        assert_eq!(replies[1]["usage"]["estimated"], true);
        assert!(counts(&replies[1])[0] > 5000);
    }
}

#[test]
fn images_from_the_user_and_from_tools_reach_the_model() {
    for wire in Wire::ALL {
        let both = read("dot.png").and_call("read", json!({"path": "a.txt"}));
        let (papr, model) = start(wire, [both, Turn::text("A dot.")]);
        papr.run(&["run", "--image", "dot.png", "Look."]).ok();
        let url = format!("data:image/png;base64,{PNG}");
        assert_eq!(model.request(0).images(), [url.as_str()]);
        assert_eq!(model.request(1).images(), [url.as_str(); 2]);
        model.assert_prefix_kept();
        if wire == Wire::Chat {
            let roles = all(&model.request(1).messages().into(), "role");
            assert_eq!(roles[roles.len() - 4..], ["assistant", "tool", "tool", "user"]);
        }
    }
}

#[test]
fn the_users_sampling_limit_and_extras_are_sent() {
    for wire in Wire::ALL {
        let (papr, model) = start(wire, [Turn::text("Hi.")]);
        let values = "temperature = 0.25\ntop_p = 0.5\noutput_tokens = 777\n\
            options = { body = { seed = 7 }, headers = { x-team = \"red\" } }";
        overridden(papr, wire.provider(), Model::ID, values).run(&["run", "Go."]).ok();
        let body = model.request(0).json();
        assert_eq!(
            json!([body["temperature"], body["top_p"], body["seed"]]),
            json!([0.25, 0.5, 7])
        );
        assert_eq!(output_limit(&body), 777);
        assert_eq!(model.request(0).header("x-team"), Some("red"));
    }
}

#[test]
fn a_misspelt_option_is_named_and_nothing_is_sent() {
    for wire in Wire::ALL {
        let (papr, model) = start(wire, []);
        let papr = overridden(papr, wire.provider(), Model::ID, "options = { cahce = true }");
        assert!(papr.run(&["run", "Go."]).failed(1).contains("unknown field `cahce`"));
        assert!(model.requests().is_empty());
    }
}

#[test]
fn the_output_limit_is_clamped_to_the_free_window() {
    for wire in Wire::ALL {
        let (papr, model) = start(wire, [read("a.txt").usage(9000, 10), Turn::text("Hi.")]);
        papr.env("PAPR_CONTEXT_TOKENS", "16000").run(&["run", "Go."]).ok();
        let limit = output_limit(&model.request(1).json());
        assert!((6000..7000).contains(&limit), "{limit}");
    }
}

#[test]
fn effort_is_sent_in_each_services_own_words() {
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    for (provider, id, effort, expected) in [
        ("openai", "any", "high", json!({"reasoning_effort": "high"})),
        ("openai", "any", "off", json!({"reasoning_effort": "none"})),
        ("deepseek", "deepseek-v4-pro", "max", json!({"reasoning_effort": "max"})),
        ("deepseek", "deepseek-v4-pro", "off", json!({"thinking": {"type": "disabled"}})),
        ("gemini", "gemini-3.8-flash", "max", json!({"reasoning_effort": "high"})),
        ("responses", "any", "low", json!({"reasoning": {"effort": "low"}})),
        (
            "responses",
            "gpt-6.2-sol",
            "off",
            json!({"reasoning": {"effort": "low", "summary": "auto"}}),
        ),
        ("anthropic", "any", "off", json!({"thinking": {"type": "disabled"}})),
        (
            "anthropic",
            "any",
            "max",
            json!({"thinking": {"type": "enabled", "budget_tokens": 8192}}),
        ),
        (
            "anthropic",
            "claude-haiku-4-5",
            "low",
            json!({"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ),
        (
            "anthropic",
            "claude-opus-4-6",
            "max",
            json!({"thinking": adaptive, "output_config": {"effort": "max"}}),
        ),
    ] {
        let (papr, model) = preset(provider, id, [Turn::text("Hi.")]);
        overridden(papr, provider, id, &format!("effort = \"{effort}\"")).run(&["run", "Go."]).ok();
        let mut body = model.request(0).json();
        let keys = ["reasoning_effort", "reasoning", "thinking", "output_config"];
        body.as_object_mut().unwrap().retain(|key, _| keys.contains(&key.as_str()));
        assert_eq!(body, expected, "{provider}/{id} at {effort}");
    }
}

#[test]
fn every_preset_completes_a_round_of_tools_with_its_default_model() {
    let names = "deepseek openai responses anthropic gemini openrouter glm kimi qwen minimax ollama llamacpp vllm";
    for name in names.split(' ') {
        let (papr, model) = preset(name, "", [read("a.txt"), Turn::text("Done.")]);
        assert_eq!(papr.without_env("PAPR_MODEL").run(&["run", "Go."]).ok(), "Done.\n", "{name}");
        assert!(model.request(1).last_result().contains("alpha"), "{name}");
        model.assert_prefix_kept();
    }
}

#[test]
fn blank_arguments_are_an_empty_object() {
    for wire in Wire::ALL {
        let (papr, model) = start(wire, [Turn::call("list", ""), Turn::text("Done.")]);
        papr.run(&["run", "Go."]).ok();
        assert!(model.request(1).last_result().contains("a.txt"));
    }
}

#[test]
fn cut_arguments_never_run_and_never_spoil_the_history() {
    let cut = r#"{"path": "new.txt", "content": "ha"#;
    for wire in Wire::ALL {
        let script = [
            Turn::call("write", cut),
            Turn::call("write", format!("{cut}\"}}")).at_limit(),
            Turn::text("Done."),
        ];
        let (papr, model) = start(wire, script);
        papr.run(&["run", "--yes", "Go."]).ok();
        assert!(!papr.exists("new.txt"));
        let results = model.request(2).tool_results();
        assert!(results[0].contains("JSON") && results[1].contains("output limit"), "{results:?}");
        let history = model.request(1).messages().into();
        match wire {
            Wire::Anthropic => assert_eq!(all(&history, "input"), [json!({})]),
            _ => assert_eq!(all(&history, "arguments"), ["{}"]),
        }
    }
}

#[test]
fn a_name_that_no_service_takes_goes_back_in_a_form_that_they_do() {
    for wire in Wire::ALL {
        let (papr, model) = start(wire, [Turn::call("no such.tool", "{}"), Turn::text("Done.")]);
        papr.run(&["run", "Go."]).ok();
        let names = all(&model.request(1).messages().into(), "name");
        assert!(names[0].as_str().unwrap().starts_with("no_such_tool_"), "{names:?}");
    }
}

#[test]
fn a_session_moves_between_formats_without_foreign_reasoning() {
    for (from, to) in Wire::ALL.into_iter().zip(Wire::ALL.into_iter().cycle().skip(1)) {
        let script = [read("a.txt").reasoning("Private."), Turn::text("One."), Turn::text("Two.")];
        let (papr, model) = start(from, script);
        papr.run(&["run", "Go."]).ok();
        assert_eq!(papr.wire(to).run(&["run", "--continue", "More."]).ok(), "Two.\n");
        let request = model.request(2);
        assert_eq!(request.wire(), to);
        assert!(request.last_result().contains("alpha") && !request.text().contains("Private."));
    }
}

#[test]
fn a_server_that_silently_cuts_the_prompt_is_noticed() {
    let (papr, _model) = preset("ollama", "any", [Turn::text("Hi.").usage(4096, 2)]);
    let output = papr.run(&["run", &"many words ".repeat(4000)]);
    assert_eq!(output.ok(), "Hi.\n");
    assert!(output.stderr.contains("probably cutting the conversation"), "{output}");
}
