//! `papr sessions`, and sessions that meet bad luck.

use papr_test_kit::{Gate, Model, Papr, Turn, Value, Wire, json, wait_until};

use crate::{instructions::answering, papr};

pub const PRICED: &str = "[providers.openai.models.test-model]\nprice = { input = 100.0, output = 1000.0, cache_read = 10.0 }";

fn list(papr: &Papr, arguments: &[&str], field: &str) -> Vec<String> {
    let found = papr.run(&[&["sessions"], arguments, &["--json"]].concat()).json();
    found
        .as_array()
        .unwrap()
        .iter()
        .map(|session| session[field].as_str().unwrap().into())
        .collect()
}

fn latest(papr: &Papr) -> String {
    list(papr, &["list"], "id").remove(0)
}

#[test]
fn a_session_is_titled_by_its_first_prompt_and_can_be_renamed_pinned_archived_and_deleted() {
    let (papr, _model) = answering();
    papr.run(&["run", &format!("\n{}\nmore", "é".repeat(70))]).ok();
    let id = latest(&papr);
    papr.run(&["run", "/review a.rs"]).ok();
    papr.run(&["run", "/help"]).ok();
    assert_eq!(list(&papr, &["list"], "title"), ["/review a.rs".into(), "é".repeat(60) + "…"]);

    papr.run(&["sessions", "rename", &id[..6], "Accents"]).ok();
    papr.run(&["sessions", "pin", &id]).ok();
    papr.run(&["run", "--session", &id, "again"]).ok();
    assert!(papr.run(&["sessions"]).ok().lines().next().unwrap().ends_with("Accents (pinned)"));
    papr.run(&["sessions", "archive", &id]).ok();
    assert_eq!(list(&papr, &["list"], "title"), ["/review a.rs"]);
    assert_eq!(list(&papr, &["list", "--archived"], "title"), ["Accents"]);
    papr.run(&["sessions", "unarchive", &id]).ok();

    assert!(papr.run(&["sessions", "delete", &id]).failed(2).contains("--yes"));
    papr.run(&["sessions", "delete", &id, "--yes"]).ok();
    assert_eq!(list(&papr, &["list"], "title"), ["/review a.rs"]);
    assert!(papr.run(&["run", "--session", &id, "go"]).failed(1).contains("there is no session"));
}

#[test]
fn search_and_export_reach_the_whole_conversation_even_after_a_compaction() {
    let read = Turn::call("read", json!({"path": "a.md"}));
    let model = Model::new([read, Turn::text("It is 100% Greek."), Turn::text("Hello.")]);
    let papr = papr().with(&model).config("[plugins.memory]\nmodel = \"\"");
    papr.write("a.md", "```\nΩmega\n```\n".repeat(200)).run(&["run", "Look"]).ok();
    papr.run(&["run", "-c", "/compact"]).ok();
    let id = latest(&papr);
    papr.run(&["run", "Other"]).ok();
    for (words, titles) in [("ωMEGA greek", &["Look"][..]), ("%", &["Look"]), ("greek hello", &[])]
    {
        assert_eq!(list(&papr, &["search", words], "title"), titles);
    }
    let markdown = papr.run(&["sessions", "export", &id]).ok();
    for part in
        ["# Look\n", "## 1. You\n\nLook", "Result of **read**\n\n````text\n", "It is 100% Greek."]
    {
        assert!(markdown.contains(part), "{part}\n{markdown}");
    }
    let whole = papr.run(&["sessions", "export", &id, "--json"]).json();
    let kinds: Vec<_> =
        whole["entries"].as_array().unwrap().iter().map(|entry| &entry["item"]["type"]).collect();
    assert!(
        whole["id"] == id
            && ["user", "tool_result", "compaction"]
                .iter()
                .all(|kind| kinds.contains(&&json!(kind)))
    );
}

#[test]
fn a_fork_goes_its_own_way_from_any_message_and_keeps_a_compaction() {
    let (papr, model) = answering();
    let papr = papr.config("[plugins.memory]\nmodel = \"\"");
    papr.run(&["run", &format!("One. {}", "Padding. ".repeat(2000))]).ok();
    for prompt in ["Two.", "/compact", "Three."] {
        papr.run(&["run", "-c", prompt]).ok();
    }
    let (id, last) = (latest(&papr), model.last_request());
    let go_on = |fork: &[&str]| {
        let copy = papr.run(&[&["sessions", "fork", &id], fork].concat()).ok();
        papr.run(&["run", "--session", copy.trim(), "Aside."]).ok();
        model.last_request()
    };
    assert!(go_on(&[]).extends(&last));
    let early = go_on(&["--before", "2"]);
    assert!(early.extends(&model.request(0)) && !early.text().contains("Two."));
    assert!(!papr.run(&["sessions", "show", &id]).ok().contains("Aside."));
    assert!(papr.run(&["sessions", "fork", &id, "--before", "9"]).failed(2).contains("1 to 3"));
}

#[test]
fn a_session_that_is_open_cannot_be_opened_or_deleted_again_but_can_be_forked() {
    let gate = Gate::new();
    let model = Model::new([Turn::text("One."), Turn::text("Two.").after(&gate)]);
    let papr = papr().with(&model);
    papr.run(&["run", "first"]).ok();
    let id = latest(&papr);
    let running = papr.spawn(&["run", "-c", "second"]);
    model.wait_for_requests(2);
    for arguments in [&["run", "-c", "third"][..], &["sessions", "delete", &id, "--yes"]] {
        assert!(papr.run(arguments).failed(1).contains("open in another Papr"));
    }
    papr.run(&["sessions", "rename", &id, "Renamed"]).ok();
    papr.run(&["sessions", "fork", &id]).ok();
    gate.open();
    assert_eq!(running.wait().ok(), "Two.\n");
    assert_eq!(list(&papr, &["list"], "title"), ["Renamed", "Renamed (fork)"]);
}

#[test]
fn a_torn_log_loads_up_to_the_tear_warns_and_is_not_rewritten() {
    let model = Model::new([
        Turn::text("One."),
        Turn::text("Half a thou").then_stall(),
        Turn::text("Three."),
    ]);
    let papr = papr().with(&model);
    papr.run(&["run", "first"]).ok();
    let entries = || {
        papr.run(&["sessions", "export", "--json"]).json()["entries"].as_array().unwrap().clone()
    };
    let running = papr.spawn(&["run", "-c", "second"]);
    let wal = papr.papr_home().join("data/sessions.sqlite-wal");
    let holds = |text: &str| {
        std::fs::read(&wal).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    wait_until(|| holds("Half a thou"));
    let before: Vec<Value> = entries();
    running.signal("KILL");
    running.wait();
    // A write that the power cut in two: a frame's header, and part of its page.
    let mut bytes = std::fs::read(&wal).unwrap();
    bytes.extend_from_within(32..2000);
    std::fs::write(&wal, bytes).unwrap();

    let output = papr.run(&["run", "-c", "third"]);
    assert!(
        output.ok() == "Three.\n" && output.stderr.contains("last turn did not finish"),
        "{output}"
    );
    assert_eq!(model.last_request().assistant_texts(), ["One.", "Half a thou"]);
    assert!(entries().starts_with(&before));
}

#[test]
fn half_a_surrogate_pair_in_a_call_does_not_poison_the_session() {
    for wire in Wire::ALL {
        let call = Turn::call("write", r#"{"path": "a.txt", "content": "\ud83d"}"#);
        let model = Model::new([call, Turn::text("One."), Turn::text("Two.")]);
        let papr = papr().with(&model).wire(wire);
        papr.run(&["run", "go"]).ok();
        assert_eq!(papr.run(&["run", "-c", "again"]).ok(), "Two.\n");
        assert!(!papr.exists("a.txt") && !model.last_request().text().contains("ud83d"));
    }
}

#[test]
fn a_corrupt_image_never_enters_a_session() {
    let (papr, model) = answering();
    papr.write("a.png", b"\x89PNG\r\n\x1a\n\0\0");
    assert!(papr.run(&["run", "--image", "a.png", "look"]).failed(2).contains("a.png"));
    assert!(model.requests().is_empty() && list(&papr, &["list"], "id").is_empty());
}

#[test]
fn a_spending_limit_stops_a_turn_which_can_then_go_on() {
    let model = Model::from_fn(|_| Turn::call("list", json!({})).usage(3000, 100));
    let papr = papr().with(&model).config(PRICED);
    let output = papr.run(&["run", "--max-cost", "1", "go"]);
    assert!(output.failed(3).contains("has cost $1.20, and the limit is $1.00"), "{output}");
    assert_eq!(model.requests().len(), 3);
    papr.run(&["run", "-c", "--max-cost", "0.5", "go on"]).failed(3);
    assert_eq!(model.requests().len(), 5);
    model.assert_prefix_kept();
}

#[test]
fn a_spending_limit_on_a_model_with_no_price_draws_a_warning() {
    let (papr, model) = answering();
    let output = papr.run(&["run", "--max-cost", "1", "go"]);
    assert!(output.stderr.contains("has no price") && model.requests().len() == 1, "{output}");
}
