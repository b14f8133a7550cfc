//! `papr serve`, and through it what only an attended host can do: approvals, queues, steering, many sessions.

use papr_test_kit::{Gate, Model, Turn, json};

use crate::papr;

#[test]
fn an_approval_holds_once_for_the_session_or_always_and_can_be_revoked() {
    let papr = papr();
    let file = papr.root().join("notes/a.txt");
    papr.write(&file, "outside");
    let need = format!("read:{}", file.display());
    let mut rpc = papr.serve(&[]);
    let read =
        |session: &str| json!({"session": session, "name": "read", "arguments": {"path": file}});
    let session = rpc.session();
    for (decision, expected) in
        [("deny", "the user said no"), ("once", "outside"), ("session", "outside")]
    {
        let call = rpc.start("tools/call", read(&session));
        let approval = rpc.decide(&session, decision);
        assert_eq!((&approval["need"], &approval["callers"]), (&json!(need), &json!(["files"])));
        assert!(rpc.finish(call).unwrap().to_string().contains(expected));
    }
    assert!(rpc.call("tools/call", read(&session)).to_string().contains("outside"));
    assert_eq!(
        rpc.call("rights/list", json!({"session": session})),
        json!([{"right": need, "span": "session"}])
    );

    let other = rpc.session();
    let call = rpc.start("tools/call", read(&other));
    let id = rpc.event(&other, "approval")["id"].take();
    let answer =
        |right: &str| json!({"session": other, "id": id, "decision": "always", "right": right});
    assert!(rpc.try_call("approval/answer", answer("read:/")).is_err());
    let folder = format!("read:{}", file.parent().unwrap().display());
    rpc.call("approval/answer", answer(&folder));
    rpc.finish(call).unwrap();

    assert_eq!(papr.run(&["rights"]).ok(), format!("{folder}\n"));
    papr.tool("read", json!({"path": file})).ok();
    papr.run(&["rights", "revoke", &folder]).ok();
    assert_eq!(papr.tool("read", json!({"path": file})).code, 1);
    rpc.start("tools/call", read(&other));
    assert_eq!(rpc.decide(&other, "deny")["need"], need);
}

#[test]
fn the_model_asks_a_question_and_gets_the_answer_or_word_that_nobody_is_there() {
    let ask = || {
        Turn::call(
            "question",
            json!({"question": "Which?", "options": [{"label": "this"}, {"label": "that"}]}),
        )
    };
    let model = Model::new([ask(), Turn::text("Good."), ask(), Turn::text("Fine.")]);
    let papr = papr().with(&model);
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    rpc.prompt(&session, "go");
    let asked = rpc.event(&session, "question");
    assert_eq!(asked["question"]["options"][1]["label"], "that");
    rpc.call(
        "question/answer",
        json!({"session": session, "id": asked["id"], "answers": ["that"]}),
    );
    rpc.item(&session, "turn_end");
    assert_eq!(model.request(1).last_result(), "The user answered: that");
    papr.run(&["run", "go"]).ok();
    assert!(model.request(3).last_result().starts_with("Nobody is there"));
}

#[test]
fn a_queued_prompt_waits_for_its_turn_and_a_steering_one_joins_the_next_round() {
    let gate = Gate::new();
    let model = Model::new([
        Turn::call("list", json!({})).after(&gate),
        Turn::text("Steered."),
        Turn::text("Second."),
    ]);
    let papr = papr().with(&model);
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    rpc.prompt(&session, "first");
    model.wait_for_requests(1);
    rpc.prompt(&session, "second");
    rpc.call("session/prompt", json!({"session": session, "content": [{"type": "text", "text": "turn left"}], "steer": true}));
    assert_eq!(
        rpc.call("session/status", json!({"session": session}))["queued"],
        json!(["second", "turn left"])
    );
    gate.open();
    assert_eq!(
        [0, 1].map(|_| rpc.item(&session, "turn_end")["answer"].take()),
        ["Steered.", "Second."]
    );
    assert_eq!(
        [1, 2].map(|n| model.request(n).user_texts().pop().unwrap()),
        ["turn left", "second"]
    );
    model.assert_prefix_kept();
}

#[test]
fn a_cancel_hangs_up_on_the_model_and_gives_the_queue_back() {
    let model = Model::new([Turn::text("Thinking").then_stall()]);
    let papr = papr().with(&model);
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    rpc.prompt(&session, "first");
    rpc.prompt(&session, "second");
    assert_eq!(rpc.event(&session, "delta")["text"], "Thinking");
    assert_eq!(rpc.call("session/cancel", json!({"session": session})), json!(["second"]));
    assert_eq!(rpc.item(&session, "assistant")["stop"], "interrupted");
    assert_eq!(rpc.item(&session, "turn_end")["outcome"], "cancelled");
    papr_test_kit::wait_until(|| model.server().cut_short() == 1);
}

#[test]
fn many_sessions_run_at_once() {
    // No reply comes until every session has sent its request.
    let gate = Gate::new();
    let held = gate.clone();
    let model = Model::from_fn(move |request| Turn::text(request.prompt()).after(&held));
    let papr = papr().with(&model);
    let mut rpc = papr.serve(&[]);
    let sessions: Vec<_> = (10..30).map(|number| (rpc.session(), number.to_string())).collect();
    sessions.iter().for_each(|(session, prompt)| rpc.prompt(session, prompt));
    model.wait_for_requests(sessions.len());
    gate.open();
    for (session, prompt) in &sessions {
        assert_eq!(rpc.item(session, "turn_end")["answer"], *prompt);
    }
}

#[test]
fn a_late_subscriber_gets_the_log_from_any_number_and_then_the_present() {
    let model = Model::new([Turn::text("One."), Turn::deltas(["Tw", "o"]).then_stall()]);
    let papr = papr().with(&model);
    papr.run(&["run", "first"]).ok();
    let mut rpc = papr.serve(&[]);
    let status = rpc.call("session/open", json!({}));
    let (session, seq) =
        (status["session"]["id"].as_str().unwrap(), status["seq"].as_u64().unwrap());
    assert!(papr.run(&["run", "--continue", "too"]).failed(1).contains("open in another Papr"));
    rpc.prompt(session, "second");
    papr_test_kit::wait_until(|| {
        rpc.call("session/subscribe", json!({"session": session, "after": seq - 1}));
        rpc.take(|message| {
            ["draft", "status"].contains(&message["params"]["event"]["type"].as_str().unwrap_or(""))
        })["params"]["event"]["text"]
            == "Two"
    });
    let first = rpc.event(session, "entry");
    assert_eq!((&first["seq"], &first["item"]["answer"]), (&json!(seq), &json!("One.")));
}

#[test]
fn bad_messages_get_the_standard_errors_and_the_server_goes_on() {
    let papr = papr();
    let mut rpc = papr.serve(&[]);
    for (line, code) in [("{not json", -32700), ("{\"params\": 1}", -32600)] {
        rpc.send_line(line);
        assert_eq!(rpc.take(|message| message["id"].is_null())["error"]["code"], code);
    }
    assert_eq!(rpc.try_call("no/such", json!({})).unwrap_err()["code"], -32601);
    assert_eq!(rpc.try_call("session/prompt", json!({"session": 1})).unwrap_err()["code"], -32602);
    assert_eq!(
        rpc.try_call("session/status", json!({"session": "x"})).unwrap_err()["data"]["kind"],
        "not_found"
    );
    assert_eq!(rpc.call("session/list", json!({})), json!([]));
}

#[test]
fn every_event_of_a_turn_fits_the_generated_schema() {
    let model = Model::new([Turn::call("list", json!({})).reasoning("Hm."), Turn::text("Done.")]);
    let papr = papr().with(&model);
    let mut schema = papr.run(&["serve", "--schema"]).json();
    schema["$ref"] = schema["notifications"]["event"]["params"]["$ref"].clone();
    let validator = jsonschema::validator_for(&schema).unwrap();
    assert!(!validator.is_valid(&json!({"session": "x", "seq": 1, "event": {"type": "other"}})));
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    rpc.prompt(&session, "go");
    loop {
        let params = rpc.take(|message| message["method"] == "event")["params"].take();
        validator.validate(&params).unwrap();
        if params["event"]["item"]["type"] == "turn_end" {
            break;
        }
    }
}

#[test]
fn the_example_client_runs_a_turn() {
    let model = Model::new([
        Turn::call("read", json!({"path": "../outside.txt"})),
        Turn::text("I could not."),
    ]);
    let papr = papr().with(&model);
    papr.write("../outside.txt", "private");
    let arguments = [&crate::source("sdk/examples/client.py"), "go", env!("CARGO_BIN_EXE_papr")];
    let output = papr_test_kit::Running::new(papr.program("python3").args(arguments)).wait();
    assert!(
        output.ok() == "I could not.\n" && output.stderr.starts_with("denying: "),
        "{}",
        output.stderr
    );
}
