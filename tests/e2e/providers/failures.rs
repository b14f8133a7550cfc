//! Services that fail, over every wire format.

use papr_test_kit::{Model, Response, Turn, Wire, json, wait_until};

use super::{configured, overridden, read, start};

fn write() -> Turn {
    Turn::call("write", json!({"path": "new.txt", "content": "x"}))
}

#[test]
fn a_passing_error_is_tried_again_with_the_same_bytes() {
    for wire in Wire::ALL {
        let statuses = [408, 409, 429, 500, 503, 529];
        let mut script = statuses.map(|status| Turn::error(status, "busy")).to_vec();
        script.push(Turn::error(400, "odd").header("x-should-retry", "true"));
        script.push(Turn::error(429, "slow").header("retry-after", "0.01"));
        let (papr, model) = start(wire, script.into_iter().chain([Turn::text("Hi.")]));
        let papr = papr.config("retries = 8\nretry_delay_ms = 1");
        assert_eq!(papr.run(&["run", "Go."]).ok(), "Hi.\n");
        assert!(model.requests().iter().all(|request| request.body == model.request(0).body));
    }
}

#[test]
fn an_error_that_will_not_pass_is_shown_at_once() {
    let spent = json!({"error": {"message": "Add credit.", "code": "insufficient_quota"}});
    let page = Response::html("<html>\n<h1>Welcome</h1>");
    for (turn, said) in [
        (Turn::error(401, "Bad key."), "HTTP 401: Bad key.\nCheck the key"),
        (Turn::status(404, ""), "base URL"),
        (Turn::status(429, spent.to_string()), "Add credit."),
        (Turn::error(500, "Never.").header("x-should-retry", "false"), "Never."),
        (Turn::error(429, "Later.").header("retry-after", "3600"), "3600 s"),
        (Turn::status(400, r#"[{"error":{"message":"In a list."}}]"#), "HTTP 400: In a list."),
        (page.into(), "not an event stream: <html> <h1>Welcome</h1>"),
    ] {
        let (papr, model) = start(Wire::Chat, [turn]);
        let output = papr.run(&["run", "Go."]).failed(1);
        assert!(output.contains(said), "{output}");
        assert_eq!(model.requests().len(), 1);
    }
}

#[test]
fn attempts_run_out_and_the_session_goes_on_afterwards() {
    for wire in Wire::ALL {
        let down = || Turn::error(500, "The database is down.");
        let (papr, model) = start(wire, [down(), down(), down(), Turn::text("Back.")]);
        assert!(papr.run(&["run", "First."]).failed(1).contains("The database is down."));
        assert_eq!(model.requests().len(), 3);
        assert_eq!(papr.run(&["run", "--continue", "Again."]).ok(), "Back.\n");
        assert!(model.request(3).user_texts().contains(&"First.".into()));
    }
}

#[test]
fn a_stream_that_just_ends_is_never_a_reply() {
    for wire in Wire::ALL {
        let half = || Turn::text("Half");
        let script = [half().then_eof(), write().then_cut(), Turn::text("Whole.")];
        let (papr, model) = start(wire, script);
        assert_eq!(papr.run(&["run", "--yes", "Go."]).ok(), "Whole.\n");
        assert!(!papr.exists("new.txt"));
        assert_eq!(model.request(2).body, model.request(0).body);

        let (papr, _model) = start(wire, [Turn::raw(""), half().then_cut(), half().then_eof()]);
        let output = papr.run(&["run", "Go."]);
        assert!(output.failed(1).contains("before the reply was complete"), "{output}");
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn an_error_after_http_200_is_tried_again_and_runs_no_call() {
    for (wire, finish, error) in [
        (Wire::Chat, "\"tool_calls\"}", json!({"error": {"code": 502, "message": "Gone."}})),
        (
            Wire::Anthropic,
            "message_delta",
            json!({"type": "error", "error": {"type": "overloaded_error"}}),
        ),
        (
            Wire::Responses,
            "response.completed",
            json!({"type": "error", "code": "server_error", "message": "Gone."}),
        ),
        (
            Wire::Responses,
            "response.completed",
            json!({"type": "response.failed", "response": {"error": {"code": "server_error"}}}),
        ),
    ] {
        let stream = write().encoded(wire);
        let at = stream[..stream.find(finish).unwrap()].rfind("\n\n").unwrap();
        let stream = format!("{}\n\ndata: {error}{}", &stream[..at], &stream[at..]);
        let (papr, _model) = start(wire, [Turn::raw(stream), Turn::text("Fine.")]);
        assert_eq!(papr.run(&["run", "--yes", "Go."]).ok(), "Fine.\n");
        assert!(!papr.exists("new.txt"));
    }
}

#[test]
fn a_silent_server_is_given_up_and_asked_again() {
    let (papr, _model) = start(Wire::Chat, [Turn::text("Ha").then_stall(), Turn::text("Whole.")]);
    let papr = overridden(papr, "openai", Model::ID, "options = { idle_seconds = 1 }");
    assert_eq!(papr.run(&["run", "Go."]).ok(), "Whole.\n");
}

#[test]
fn the_fallback_model_takes_over_from_one_that_is_down() {
    for wire in Wire::ALL {
        let model =
            Model::from_fn(|request| match (&*request.model(), request.tool_results().len()) {
                ("spare", 0) => read("a.txt"),
                ("spare", _) => Turn::text("Spare here."),
                _ => Turn::error(503, "Down."),
            });
        let papr = configured(crate::papr().with(&model).wire(wire), "fallback_model = \"spare\"");
        let output = papr.run(&["run", "Go."]);
        assert_eq!(output.ok(), "Spare here.\n");
        assert!(output.stderr.contains("Down.") && output.stderr.contains("/spare"), "{output}");
        let asked: Vec<_> = model.requests().iter().map(|request| request.model()).collect();
        assert_eq!(asked, [Model::ID, Model::ID, Model::ID, "spare", "spare"]);
    }
}

#[test]
fn a_full_window_is_compacted_and_the_request_sent_again() {
    let stopped = |wire, usual| {
        Turn::raw(
            Turn::text("Ha").encoded(wire).replace(usual, "\"model_context_window_exceeded\""),
        )
    };
    for (wire, overflow) in [
        (Wire::Chat, Turn::status(413, "")),
        (Wire::Chat, stopped(Wire::Chat, "\"stop\"")),
        (Wire::Responses, Turn::error(400, "Your input exceeds the context window of this model.")),
        (Wire::Anthropic, Turn::error(400, "prompt is too long: 9 tokens > 8 maximum")),
        (Wire::Anthropic, stopped(Wire::Anthropic, "\"end_turn\"")),
    ] {
        let model = Model::from_fn(move |request| match request.text() {
            _ if request.tool_names().is_empty() => Turn::text("NO_CHANGE"),
            text if !text.contains("Second.") => Turn::text("bulky ".repeat(20_000)),
            text if text.len() > 100_000 => overflow.clone(),
            _ => Turn::text("It fits."),
        });
        let papr = crate::papr().with(&model).wire(wire);
        papr.run(&["run", "First."]).ok();
        assert_eq!(papr.run(&["run", "--continue", "Second."]).ok(), "It fits.\n");
        assert!(model.last_request().text().contains("User: First."));
    }
}

#[test]
fn a_refused_image_is_replaced_and_the_turn_goes_on() {
    for wire in Wire::ALL {
        let script = [Turn::error(400, "Could not process image"), Turn::text("Blind.")];
        let (papr, model) = start(wire, script);
        assert_eq!(papr.run(&["run", "--image", "dot.png", "Look."]).ok(), "Blind.\n");
        assert_eq!([0, 1].map(|index| model.request(index).images().len()), [1, 0]);
    }
}

#[test]
fn a_reply_cut_at_the_limit_is_no_success() {
    for wire in Wire::ALL {
        let (papr, _model) = start(wire, [Turn::text("And the").at_limit()]);
        assert!(papr.run(&["run", "Go."]).failed(3).contains("output limit"));
    }
}

#[test]
fn a_reply_that_used_every_token_counts_as_cut_whatever_its_label() {
    for wire in Wire::ALL {
        let (papr, model) = start(wire, [write().usage(900, 40), Turn::text("Done.")]);
        let papr = overridden(papr, wire.provider(), Model::ID, "output_tokens = 40");
        papr.run(&["run", "--yes", "Go."]).ok();
        assert!(!papr.exists("new.txt"));
        assert!(model.request(1).last_result().contains("output limit"));
    }
}

#[test]
fn a_refusal_is_shown_and_runs_no_call() {
    for (wire, turn, usual, refusal) in [
        (Wire::Chat, write(), "\"tool_calls\"}", "\"content_filter\"}"),
        (Wire::Responses, write().at_limit(), "max_output_tokens", "content_filter"),
        (Wire::Anthropic, write(), "\"tool_use\"}", "\"refusal\"}"),
    ] {
        let (papr, _model) = start(wire, [Turn::raw(turn.encoded(wire).replace(usual, refusal))]);
        assert!(papr.run(&["run", "--yes", "Go."]).failed(1).contains("refused"));
        assert!(!papr.exists("new.txt"));
    }
}

#[test]
fn an_interrupt_hangs_up_and_leaves_a_history_that_can_be_sent() {
    for wire in Wire::ALL {
        let script = [Turn::text("So far").reasoning("Unsigned").then_stall(), Turn::text("On.")];
        let (papr, model) = start(wire, script);
        let running = papr.spawn(&["run", "--json", "Go."]);
        wait_until(|| running.stdout().contains("So far"));
        running.signal("INT");
        running.wait().failed(130);
        wait_until(|| model.server().cut_short() == 1);
        assert_eq!(papr.run(&["run", "--continue", "More."]).ok(), "On.\n");
        assert_eq!(model.request(1).assistant_texts(), ["So far"]);
        assert!(!model.request(1).text().contains("Unsigned"));
    }
}

#[test]
fn calls_that_a_crash_left_open_each_get_one_result() {
    for wire in Wire::ALL {
        let slow = Turn::call("bash", json!({"command": "touch started; sleep 60"}));
        let script = [slow.and_call("read", json!({"path": "a.txt"})), Turn::text("On.")];
        let (papr, model) = start(wire, script);
        let running = papr.spawn(&["run", "--yes", "Go."]);
        wait_until(|| papr.exists("started"));
        drop(running);
        assert_eq!(papr.run(&["run", "--continue", "More."]).ok(), "On.\n");
        let (request, body) = (model.request(1), model.request(1).text());
        assert_eq!(request.tool_results().len(), 2);
        assert!(body.rfind("call_1").unwrap() < body.rfind("More.").unwrap());
    }
}
