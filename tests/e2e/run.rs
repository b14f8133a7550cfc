//! `papr run` and the turn loop.

use papr_test_kit::{Model, Papr, Turn, Value, Wire, json, wait_until};

use crate::papr;

fn read(path: &str) -> Turn {
    Turn::call("read", json!({"path": path}))
}

#[test]
fn a_turn_reads_edits_and_answers_over_each_wire() {
    for wire in Wire::ALL {
        let edit = Turn::text("Editing.")
            .and_call("edit", json!({"path": "a.txt", "search": "one", "replace": "two"}));
        let model = Model::new([read("a.txt"), edit, Turn::text("Changed it.")]);
        let papr = papr().with(&model).wire(wire);
        papr.write("a.txt", "one\n");
        let output = papr.run(&["run", "change it"]);
        assert_eq!(output.ok(), "Changed it.\n");
        assert!(
            output.stderr.starts_with("• read a.txt\nEditing.\n• edit a.txt\nSession "),
            "{}",
            output.stderr
        );
        assert_eq!(papr.read("a.txt"), "two\n");
        model.assert_prefix_kept();
    }
}

#[test]
fn the_prompt_comes_from_the_argument_standard_input_or_both() {
    let model = Model::from_fn(|request| Turn::text(request.prompt()));
    let papr = papr().with(&model);
    assert_eq!(papr.run_with_input(&["run", "-"], "\u{feff}piped\n").ok(), "piped\n");
    assert_eq!(papr.run_with_input(&["run"], "piped").ok(), "piped\n");
    assert_eq!(papr.run_with_input(&["run", "review:"], "a diff\n").ok(), "review:\n\na diff\n");
    assert_eq!(papr.run(&["run", "/etc/hosts is a path"]).ok(), "/etc/hosts is a path\n");
    assert!(papr.run(&["run"]).failed(2).contains("there is no prompt"));
    assert!(papr.run(&["run", "/nonsense"]).failed(1).contains("no command /nonsense"));
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn json_gives_numbered_events_and_ends_with_the_result() {
    let model =
        Model::new([read("../outside.txt"), Turn::deltas(["It is ", "denied."]).usage(50, 5)]);
    let papr = papr().with(&model);
    papr.write("../outside.txt", "private");
    let events = papr.events(&["run", "go"]);
    let numbers: Vec<_> = events
        .iter()
        .filter_map(|event| event["seq"].as_u64().filter(|_| event["type"] == "entry"))
        .collect();
    assert_eq!(numbers, (1..=numbers.len() as u64).collect::<Vec<_>>());
    let deltas = events
        .iter()
        .filter(|event| event["type"] == "delta")
        .filter_map(|event| event["text"].as_str());
    assert_eq!(deltas.collect::<String>(), "It is denied.");
    let last = events.last().unwrap();
    assert_eq!(
        [&last["type"], &last["outcome"], &last["answer"]],
        ["result", "done", "It is denied."]
    );
    assert_eq!(last["denials"][0]["need"], format!("read:{}/outside.txt", papr.root().display()));
    assert_eq!(last["session"], papr.run(&["sessions", "list", "--json"]).json()[0]["id"]);
}

#[test]
fn a_bad_call_goes_back_to_the_model_with_how_to_mend_it() {
    let calls = Turn::call("read", "{\"path\": ")
        .and_call("read", json!({"file": "a.txt"}))
        .and_call("read", json!({"path": "a.txt", "start_line": "one"}))
        .and_call("cat", json!({}))
        .and_call("read", json!({"path": "a.txt", "start_line": null}));
    let model = Model::new([calls, Turn::text("Done.")]);
    let papr = papr().with(&model);
    papr.write("a.txt", "hello");
    papr.run(&["run", "go"]).ok();
    let expected = [
        "not valid JSON",
        "It takes {path: string, start_line?: integer",
        "start_line: \"one\" is not of type \"integer\"",
        "The tools are: ",
        "hello",
    ];
    let results = model.last_request().tool_results();
    assert_eq!(results.len(), expected.len());
    results
        .iter()
        .zip(expected)
        .for_each(|(result, expected)| assert!(result.contains(expected), "{result}"));
}

#[test]
fn a_turn_stops_at_its_round_limit_and_can_be_continued() {
    let model = Model::new([read("a.txt"), read("a.txt"), Turn::text("Finished.")]);
    let papr = papr().with(&model);
    papr.write("a.txt", "hello");
    assert!(
        papr.run(&["run", "--max-rounds", "2", "go"]).failed(3).contains("Stopped after 2 rounds")
    );
    assert_eq!(papr.run(&["run", "--continue", "go on"]).ok(), "Finished.\n");
    model.assert_prefix_kept();
}

#[test]
fn the_same_failure_again_and_again_draws_a_warning_and_then_ends_the_turn() {
    let model = Model::from_fn(|_| read("missing.txt"));
    assert!(
        papr().with(&model).run(&["run", "go"]).failed(3).contains("failed the same way 5 times")
    );
    assert_eq!(model.requests().len(), 5);
    assert!(model.request(3).user_texts().concat().contains("failed the same way 3 times"));
}

#[test]
fn a_failure_is_no_repeat_once_something_has_changed() {
    let rounds = (0..6).map(|n| {
        read("missing.txt").and_call("write", json!({"path": format!("{n}.txt"), "content": "x"}))
    });
    let model = Model::new(rounds.chain([Turn::text("Done.")]));
    assert_eq!(papr().with(&model).run(&["run", "go"]).ok(), "Done.\n");
}

#[test]
fn ask_and_plan_change_nothing_and_an_accepted_plan_is_carried_out() {
    let write = || Turn::call("write", json!({"path": "a.txt", "content": "x"}));
    let model = Model::new([
        write(),
        Turn::text("No."),
        write(),
        Turn::text("The plan."),
        write(),
        Turn::text("Done."),
    ]);
    let papr = papr().with(&model);
    for (mode, request) in [("ask", 1), ("plan", 3)] {
        papr.run(&["run", "--yes", "--mode", mode, "go"]).ok();
        assert!(
            !papr.exists("a.txt") && !model.request(request).tool_names().contains(&"write".into())
        );
        assert!(
            model.request(request).last_result().contains(&format!("not available in {mode} mode"))
        );
    }
    for heading in ["Checklist", "Files", "Verification", "Risks"] {
        assert!(model.request(3).system().contains(&format!("## {heading}")));
    }
    assert_eq!(papr.run(&["run", "--accept-plan"]).ok(), "Done.\n");
    assert!(
        model.request(4).assistant_texts().contains(&"The plan.".into())
            && !model.request(4).system().contains("Plan mode")
    );
    assert_eq!(papr.read("a.txt"), "x");
    assert!(papr.run(&["run", "--accept-plan"]).failed(1).contains("no finished plan"));
}

#[test]
fn users_add_guidance_or_choose_a_prompt_of_their_own() {
    let model = Model::from_fn(|_| Turn::text("Done."));
    let papr = papr().with(&model);
    papr.run(&["config", "set", "plugins.prompt.guidance", "Answer in Latin."]).ok();
    papr.run(&["run", "go"]).ok();
    assert!(
        model.request(0).system().starts_with("You are Papr")
            && model.request(0).system().contains("Answer in Latin.")
    );
    papr.run(&["config", "set", "plugins.prompt.file", "mine.md"]).ok();
    assert!(papr.run(&["run", "go"]).stderr.contains("plugins.prompt.file cannot be read"));
    papr.write(papr.papr_home().join("prompts/mine.md"), "\u{feff}You are a pilot.\r\nFly.\r\n");
    papr.run(&["run", "go"]).ok();
    assert!(model.request(2).system().starts_with("You are a pilot.\nFly.\n\n# Workspace"));
}

#[test]
fn an_answer_is_sent_back_until_it_fits_the_output_schema() {
    let answers = [
        "Three.",
        "{\"count\": \"3\"}",
        "```json\n{\"count\": 3}\n```",
        "Free text.",
        "no",
        "no",
        "no",
    ];
    let model = Model::new(answers.map(Turn::text));
    let papr = papr().with(&model);
    papr.write("schema.json", json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}).to_string());
    assert_eq!(
        papr.run(&["run", "--output-schema", "schema.json", "count"]).ok(),
        "{\"count\": 3}\n"
    );
    assert!(
        model.request(2).user_texts().concat().contains("count: \"3\" is not of type \"integer\"")
    );
    assert_eq!(papr.run(&["run", "--continue", "chat"]).ok(), "Free text.\n");
    let failed = papr.run(&["run", "--output-schema", "schema.json", "count"]);
    assert!(
        failed.failed(1).contains("does not fit the output schema") && failed.stdout.is_empty()
    );
    papr.write("schema.json", "{\"type\": \"number-ish\"}");
    assert!(
        papr.run(&["run", "--output-schema", "schema.json", "count"])
            .failed(2)
            .contains("schema is not valid")
    );
}

#[test]
fn an_interrupt_exits_with_130_and_keeps_what_was_said() {
    let model = Model::new([Turn::text("Half a thou").then_stall(), Turn::text("Done.")]);
    let papr = papr().with(&model);
    let running = papr.spawn(&["run", "--json", "go"]);
    wait_until(|| running.stdout().contains("Half a thou"));
    running.signal("INT");
    assert_eq!(running.wait().code, 130);
    papr.run(&["run", "--continue", "go on"]).ok();
    assert_eq!(model.last_request().assistant_texts(), ["Half a thou"]);
}

fn kill_when(papr: &Papr, text: &str) {
    let running = papr.spawn(&["run", "--json", "go"]);
    wait_until(|| running.stdout().contains(text));
    std::thread::sleep(std::time::Duration::from_secs(2));
    running.signal("KILL");
    running.wait();
}

#[test]
fn after_a_kill_the_session_goes_on_with_the_streamed_text() {
    let model = Model::new([
        read("a.txt"),
        Turn::deltas(["Half a ", "thou"]).then_stall(),
        Turn::text("Done."),
    ]);
    let papr = papr().with(&model);
    papr.write("a.txt", "hello");
    kill_when(&papr, "thou");
    assert_eq!(papr.run(&["run", "--continue", "go on"]).ok(), "Done.\n");
    assert_eq!(model.last_request().assistant_texts().concat(), "Half a thou");
    assert!(model.last_request().extends(&model.request(1)));
}

#[test]
fn after_a_kill_each_open_call_gets_a_result() {
    let model = Model::new([
        Turn::call("probe", crate::probe::act("sleep", "")).and_call("list", json!({})),
        Turn::text("Done."),
    ]);
    let papr = crate::probe::with_probe("").with(&model);
    kill_when(&papr, "tool_started");
    papr.run(&["run", "--continue", "go on"]).ok();
    let results = model.last_request().tool_results();
    assert!(
        results.len() == 2 && results.iter().all(|result| result.contains("Papr stopped before")),
        "{results:?}"
    );
}

#[test]
fn kills_at_random_moments_leave_whole_files_and_a_session_that_goes_on() {
    let model = Model::from_fn(|request| match request.prompt().ends_with("finish") {
        true => Turn::text("Done."),
        false => {
            let line = format!("{}\n", request.tool_results().len() % 10);
            read("a.txt").and_call("write", json!({"path": "a.txt", "content": line.repeat(500)}))
        }
    });
    let papr = papr().with(&model).env("PAPR_CONTEXT_TOKENS", "2000000");
    papr.write("a.txt", "0\n".repeat(500));
    papr.run(&["run", "finish"]).ok();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..12 {
        let running = papr.spawn(&["run", "--continue", "work"]);
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..250)));
        running.signal("KILL");
        running.wait();
        let text = papr.read("a.txt");
        assert_eq!(text, text[..2].repeat(500));
        assert_eq!(papr.run(&["run", "--continue", "finish"]).ok(), "Done.\n");
        let messages = model.last_request().messages();
        let calls = messages
            .iter()
            .filter_map(|message| message["tool_calls"].as_array())
            .flatten()
            .map(|call| &call["id"]);
        let results = messages.iter().filter_map(|message| message.get("tool_call_id"));
        assert_eq!(calls.collect::<Vec<&Value>>(), results.collect::<Vec<_>>());
    }
}

#[test]
fn a_log_that_cannot_be_written_stops_the_turn_before_any_change_and_loses_nothing() {
    let big = Turn::call("write", json!({"path": "a.txt", "content": "changed"}))
        .reasoning("x".repeat(3 << 20));
    let model = Model::new([Turn::text("First."), big, Turn::text("Hm."), Turn::text("Done.")]);
    let papr = papr().with(&model).env("PAPR_CONTEXT_TOKENS", "9000000");
    papr.run(&["run", "first"]).ok();
    // A limit on the size of files stands in for the full disk.
    let script = "trap '' XFSZ; ulimit -f 2048; exec \"$0\" run --continue second";
    let mut limited = papr.program("bash");
    let output =
        papr_test_kit::Running::new(limited.args(["-c", script, env!("CARGO_BIN_EXE_papr")]))
            .wait();
    let said = output.failed(1);
    assert!(said.contains("could not be saved") && said.contains("Free some disk space"), "{said}");
    assert!(!papr.exists("a.txt"));
    papr.run(&["run", "--continue", "third"]).ok();
    assert_eq!(model.last_request().assistant_texts(), ["First."]);
}

#[test]
fn an_empty_reply_is_sent_back_once_and_is_never_a_success() {
    let silent = || Turn::text("").reasoning("Hm.");
    let model = Model::new([silent(), Turn::text("Sorry."), silent(), silent()]);
    let papr = papr().with(&model);
    assert_eq!(papr.run(&["run", "go"]).ok(), "Sorry.\n");
    assert!(model.request(1).prompt().contains("Your reply was empty"));
    assert!(papr.run(&["run", "go"]).failed(1).contains("an empty reply twice"));
}

#[test]
fn what_the_sandbox_blocks_is_listed_as_a_denial() {
    let model = Model::new([
        Turn::call("bash", json!({"command": "touch ~/made"})),
        Turn::text("Blocked."),
    ]);
    let papr = papr().with(&model);
    let said = papr.run(&["run", "--yes", "--fail-on-denial", "go"]).failed(3);
    assert!(said.contains(&format!("--allow 'write:{}/made'", papr.home().display())), "{said}");
}

#[test]
fn a_tool_called_alone_prints_its_output_once() {
    let output = papr().tool("bash", json!({"command": "echo once; sleep 0.2"}));
    assert_eq!((output.ok().as_str(), output.stderr.as_str()), ("once\n", ""));
}
