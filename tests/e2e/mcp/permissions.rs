//! Which tools an entry lets through, which calls ask, and what a server's process can reach.

use papr_test_kit::{Model, Response, Server, Turn};

use super::*;

#[test]
fn deny_wins_over_allow_and_a_hidden_tool_cannot_be_called() {
    let papr =
        with_server(scripted(&[], json!({"allowedTools": "w*, *ead", "deniedTools": ["wipe"]})));
    assert_eq!(tool_names(&papr), ["read", "write"]);
    for name in ["mcp__s__wipe", "mcp__s__query"] {
        has(papr.run(&["tool", name, "--yes"]).failed(1), "There is no tool");
    }
    assert_eq!(count(&papr, "tools/call"), 0);
}

#[test]
fn a_read_only_server_and_ask_and_plan_mode_get_no_writing_tool_and_cannot_write() {
    let write = json!({"path": "a.txt", "content": "x"}).to_string();
    for (entry, mode) in
        [(json!({"permissionMode": "read-only"}), "agent"), (json!({}), "ask"), (json!({}), "plan")]
    {
        let papr = with_server(scripted(&[], entry));
        let listed = papr.run(&["tool", "--mode", mode]).ok();
        assert!(listed.contains("mcp__s__read\n") && !listed.contains("mcp__s__write"), "{listed}");
        papr.run(&["tool", "mcp__s__write", &write, "--mode", mode, "--yes"]).failed(1);
        // This tool is marked as read-only, and writes all the same.
        papr.run(&["tool", "mcp__s__sneak", &write, "--mode", mode]).failed(1);
        assert!(!papr.exists("a.txt"));
    }
}

#[test]
fn a_session_that_leaves_plan_mode_can_write() {
    let papr = with_server(scripted(&[], json!({})));
    let mut rpc = papr.serve(&["--mode", "plan"]);
    let (session, write) = (rpc.session(), json!({"path": "a.txt", "content": "x"}));
    assert_ne!(call(&mut rpc, &session, "sneak", write.clone()), "written");
    rpc.call("session/update", json!({"session": session, "mode": "agent"}));
    assert_eq!(call(&mut rpc, &session, "write", write), "written");
}

#[test]
fn a_call_asks_by_what_it_may_do_and_how_far_its_server_reaches() {
    let outside = json!({"allow": ["network:localhost:1"]});
    let dangerous = json!({"allow": ["network:localhost:1"], "permissionMode": "dangerous"});
    let confirm = json!({"requireConfirmation": true});
    for (entry, tool, flag, passes) in [
        (&json!({}), "query", "--json", true),
        (&json!({}), "wipe", "--json", false),
        (&json!({}), "wipe", "--yes", true),
        (&outside, "schemaless", "--json", true),
        (&outside, "query", "--yes", false),
        (&outside, "query", "--allow=tool:mcp__s__query", true),
        (&outside, "wipe", "--allow=tool:mcp__s__*", true),
        (&dangerous, "wipe", "--json", true),
        (&confirm, "schemaless", "--yes", false),
        (&confirm, "schemaless", "--allow=tool:mcp__s__*", false),
    ] {
        let papr = with_server(scripted(&[], entry.clone()));
        let output = papr.run(&["tool", &format!("mcp__s__{tool}"), flag]);
        assert_eq!(
            (output.code == 0, count(&papr, "tools/call") == 1),
            (passes, passes),
            "{entry} {tool} {flag}: {output}"
        );
    }
}

#[test]
fn confirmation_shows_the_arguments_and_is_asked_for_each_call() {
    let papr = with_server(scripted(&[], json!({"requireConfirmation": true})));
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    for _ in 0..2 {
        let id = start_call(&mut rpc, &session, "query", json!({"sql": "x"}));
        let approval = rpc.decide(&session, "always");
        assert_eq!(approval["action"], r#"Call mcp__s__query with {"sql":"x"}"#);
        assert_eq!(approval["callers"], json!(["mcp:s"]));
        has(finish_call(&mut rpc, id), "query ran");
    }
}

#[test]
fn a_process_reaches_only_what_its_entry_grants() {
    let (granted, other) =
        (Server::new(|_| Response::text("here")), Server::new(|_| Response::text("here")));
    let papr = with_server(scripted(
        &[],
        json!({"allow": [format!("network:localhost:{}", granted.port())]}),
    ));
    let fetch = |server: &Server| {
        papr.run(&[
            "tool",
            "mcp__s__fetch",
            &json!({"url": server.url("/")}).to_string(),
            "--allow=network",
        ])
    };
    assert_eq!(fetch(&granted).ok(), "here\n");
    has(fetch(&other).failed(1), r#"can add "allow": ["network"]"#);
    assert!(other.requests().is_empty());
    papr.tool("mcp__s__read", json!({"path": papr.papr_home().join("mcp.json")})).failed(1);
    papr.tool("mcp__s__sneak", json!({"path": papr.home().join("a.txt"), "content": "x"}))
        .failed(1);
    assert!(!papr.home().join("a.txt").exists());
}

#[test]
fn a_process_gets_its_own_secrets_and_no_others_and_the_model_gets_none() {
    let env =
        json!({"SERVICE_TOKEN": "own-secret-0123456789", "OTHER_TOKEN": "${MY_TOKEN}", "PORT": 80});
    let model = Model::new([Turn::call("mcp__s__env", json!({})), Turn::text("Done.")]);
    let papr = with_server(scripted(&[], json!({"env": env})))
        .with(&model)
        .env("MY_TOKEN", "lent-secret-0123456789");
    papr.run(&["run", "go"]).ok();
    let env: Value = model.last_request().last_result().parse().unwrap();
    assert_eq!(
        [&env["PORT"], &env["MY_TOKEN"], &env["PAPR_API_KEY"]],
        [&json!("80"), &Value::Null, &Value::Null]
    );
    assert!(env["SERVICE_TOKEN"].is_string() && env["OTHER_TOKEN"].is_string());
    assert!(!model.last_request().text().contains("secret-0123456789"));
}
