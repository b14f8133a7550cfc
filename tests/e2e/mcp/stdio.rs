//! A server's process: finding its era, bearing with its faults, and ending it.

use papr_test_kit::{Model, Turn, Wire, wait_until};

use super::*;

fn plain(quirks: &[&str]) -> Papr {
    with_server(scripted(quirks, json!({})))
}

#[test]
fn a_server_that_refuses_ignores_or_dies_of_the_probe_gets_the_handshake() {
    for (quirk, starts) in [("2024", 1), ("ignores-probe", 1), ("dies-on-probe", 2)] {
        let papr = plain(&[quirk]);
        has(papr.tool("mcp__s__query", "{}").ok(), "query ran");
        let methods: Vec<_> =
            methods(&papr).into_iter().filter(|method| !method.starts_with('(')).collect();
        assert_eq!(methods[..3], ["server/discover", "initialize", "notifications/initialized"]);
        assert_eq!(count(&papr, "(start)"), starts, "{quirk}");
    }
}

#[test]
fn a_listed_revision_is_picked_and_having_none_in_common_is_explained() {
    let papr = plain(&["supports=2099-01-01,2025-06-18"]);
    papr.tool("mcp__s__query", "{}").ok();
    assert_eq!(log(&papr)[2]["params"]["protocolVersion"], "2025-06-18");
    let papr = plain(&["supports=2099-01-01"]);
    has(
        papr.run(&["mcp", "test", "s"]).failed(1),
        "it speaks MCP 2099-01-01, and Papr speaks 2026-07-28",
    );
    assert_eq!(count(&papr, "initialize"), 0);
}

#[test]
fn banners_logs_and_a_stuck_cursor_do_no_harm() {
    let papr = plain(&["noisy"]);
    let names = "a_b a_b_2 crash duckduckgo_web_search either env fetch grow hang query read result schemaless sneak wipe write";
    assert_eq!(tool_names(&papr).join(" "), names);
    assert_eq!(count(&papr, "tools/list"), 2);
    has(papr.tool("mcp__s__a_b", "{}").ok(), "a_b ran");
    has(papr.tool("mcp__s__a_b_2", "{}").ok(), "a.b ran");
}

#[test]
fn odd_schemas_and_200_tools_never_reach_a_request_and_still_work() {
    let first_request = |papr: Papr| {
        let model = Model::new([
            Turn::call("mcp__s__either", json!({})),
            Turn::call("mcp__s__either", json!({"a": 1})).and_call("mcp__s__schemaless", json!({})),
            Turn::call("tool_search", json!({"query": "number 137"})),
            Turn::text("Done."),
        ]);
        papr.with(&model).wire(Wire::Anthropic).run(&["run", "go"]).ok();
        model.assert_prefix_kept();
        (model.request(0), model.last_request().tool_results())
    };
    let (bare, _) = first_request(crate::papr());
    let (with, results) =
        first_request(with_server(scripted(&["many"], json!({"description": "odd jobs"}))));
    assert_eq!(with.json()["tools"], bare.json()["tools"]);
    assert!(with.body.len() < bare.body.len() + 200 && !bare.text().contains("<mcp>"));
    has(with.user_texts().concat(), "Servers: s (odd jobs).");
    has(&results[0], "Bad arguments");
    assert_eq!(results[1..3], ["either ran in many", "schemaless ran in many"]);
    assert!(results[3].starts_with("mcp__s__bulk_137"), "{}", results[3]);
}

#[test]
fn no_server_starts_until_it_is_needed_and_a_dead_one_hides_no_other() {
    let servers = json!({
        "s": scripted(&[], json!({})),
        "mute": scripted(&["mute"], json!({"timeoutSeconds": 1})),
        "gone": {"command": "no-such-program"},
    });
    let model = Model::new([
        Turn::text("Hi."),
        Turn::call("tool_search", json!({"query": "wipe"})),
        Turn::text("Done."),
    ]);
    let papr = with_servers(servers).with(&model);
    for args in [&["run", "hello"][..], &["run", "/mcp"], &["mcp", "list"]] {
        papr.run(args).ok();
    }
    assert!(!papr.exists("server.log"));
    let output = papr.run(&["run", "search"]);
    has(model.last_request().last_result(), "mcp__s__wipe");
    has(&output.stderr, "The MCP server `mute`: it did not");
    has(&output.stderr, "no-such-program");
}

#[test]
fn any_structured_content_is_taken_and_a_result_is_capped() {
    let papr = plain(&[]).config("[plugins.mcp]\nresult_max_bytes = 1000");
    let result = |result: Value| papr.tool("mcp__s__result", json!({"result": result}));
    for value in [json!([1, "a"]), json!(0), json!("text"), json!({"a": {}})] {
        assert_eq!(result(json!({"structuredContent": value})).ok(), format!("{value}\n"));
    }
    let repeated =
        json!({"content": [{"type": "text", "text": "{\"a\":1}"}], "structuredContent": {"a": 1}});
    assert_eq!(result(repeated).ok(), "{\"a\":1}\n");
    let long = result(json!({"structuredContent": "é".repeat(5000)})).ok();
    assert!(long.len() < 1100 && long.contains("9002 more bytes were dropped"), "{long}");
    let cut_image = json!({"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"});
    has(result(json!({"content": [cut_image]})).ok(), "damaged or cut short");
    has(
        result(json!({"content": [{"type": "text", "text": "no"}], "isError": true})).failed(1),
        "no",
    );
}

#[test]
fn tools_that_arrive_or_change_apply_at_once_and_leave_the_requests_prefix_alone() {
    let arguments = json!({"result": {"structuredContent": 1}});
    let model = Model::new([
        Turn::call("mcp__s__result", &arguments).and_call("mcp__s__grow", json!({})),
        Turn::call("mcp__s__result", &arguments).and_call("mcp__s__fresh", json!({})),
        Turn::text("Done."),
    ]);
    plain(&[]).with(&model).run(&["run", "go"]).ok();
    let results = model.last_request().tool_results();
    assert_eq!(results[0], "1");
    has(&results[2], "Denied");
    has(&results[3], "fresh ran");
    model.assert_prefix_kept();
}

#[test]
fn a_cancel_or_a_timeout_is_passed_on_and_other_calls_go_on_meanwhile() {
    let model = Model::new([Turn::call("mcp__s__hang", json!({}))]);
    let papr = plain(&[]).with(&model);
    let mut rpc = papr.serve(&[]);
    let (first, second) = (rpc.session(), rpc.session());
    rpc.prompt(&first, "go");
    wait_until(|| count(&papr, "tools/call") == 1);
    let id = log(&papr).pop().unwrap()["id"].take();
    has(call(&mut rpc, &second, "query", json!({})), "query ran");
    rpc.call("session/cancel", json!({"session": first}));
    wait_until(|| count(&papr, "notifications/cancelled") == 1);
    assert_eq!(log(&papr).pop().unwrap()["params"]["requestId"], id);

    let papr = with_server(scripted(&[], json!({"timeoutSeconds": 5})));
    has(papr.tool("mcp__s__hang", "{}").failed(1), "did not answer within 5 s (timeoutSeconds)");
    assert_eq!(count(&papr, "notifications/cancelled"), 1);
}

#[test]
fn a_call_that_a_crash_cut_off_is_repeated_only_if_the_user_agrees() {
    let papr = plain(&[]);
    let mut rpc = papr.serve(&["--yes"]);
    let session = rpc.session();
    let lost = call(&mut rpc, &session, "crash", json!({}));
    has(&lost, "ended with status 9.\nout of luck\nThe call may have taken effect.");
    has(call(&mut rpc, &session, "query", json!({})), "query ran");
    let again = start_call(&mut rpc, &session, "crash", json!({}));
    has(rpc.decide(&session, "deny")["reason"].to_string(), "may have taken effect");
    has(finish_call(&mut rpc, again), "Denied");
    assert_eq!((count(&papr, "tools/call"), count(&papr, "(start)")), (2, 2));
}

#[test]
fn sessions_share_a_server_until_a_reload_or_the_exit_ends_it_and_its_children() {
    let papr = plain(&["stubborn"]);
    let child = format!("1e3. {}", text(papr.workspace()));
    let children =
        || papr_test_kit::Running::new(papr.program("pgrep").args(["-cf", &child])).wait().stdout;
    let mut rpc = papr.serve(&[]);
    for _ in 0..2 {
        let session = rpc.session();
        has(call(&mut rpc, &session, "query", json!({})), "query ran");
        rpc.call("session/close", json!({"session": session}));
    }
    assert_eq!((count(&papr, "(start)"), children().trim()), (1, "1"));
    rpc.call("config/set", json!({"key": "max_rounds", "value": 9}));
    assert!(
        methods(&papr).ends_with(&["(end of input)".into(), "(term)".into()]),
        "{:?}",
        methods(&papr)
    );
    wait_until(|| children().trim() == "0");

    let session = rpc.session();
    has(call(&mut rpc, &session, "query", json!({})), "query ran");
    drop(rpc);
    assert_eq!((count(&papr, "(start)"), count(&papr, "(term)")), (2, 2));
    wait_until(|| children().trim() == "0");
}
