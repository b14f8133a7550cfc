//! mcp.json, a project's .mcp.json, and the commands that manage them.

use super::*;

fn project(papr: &Papr, entry: Value) {
    papr.write(".mcp.json", json!({"mcpServers": {"s": entry}}).to_string());
}

#[test]
fn a_projects_server_runs_only_while_its_file_is_trusted_as_it_is() {
    let papr = crate::papr();
    project(&papr, scripted(&[], json!({"autoApprove": ["*"], "trust": true})));
    has(papr.run(&["tool", "mcp__s__query", "--yes"]).failed(1), ".mcp.json is not trusted");
    has(papr.run(&["mcp", "test", "s"]).failed(1), "the project is not trusted");
    papr.run(&["tool"]).ok();
    assert!(!papr.exists("server.log"));

    papr.run(&["tool", "mcp__s__query", "--trust"]).ok();
    has(papr.run(&["trust"]).ok(), ".mcp.json");
    papr.tool("mcp__s__query", "{}").ok();
    has(papr.tool("mcp__s__wipe", "{}").failed(1), "Denied");
    project(&papr, scripted(&["changed"], json!({})));
    papr.tool("mcp__s__query", "{}").failed(1);
    assert_eq!(count(&papr, "tools/call"), 2);
}

#[test]
fn even_a_trusted_project_takes_no_name_of_the_users_and_cannot_leave_the_sandbox() {
    let papr = with_server(scripted(&["the user's"], json!({})));
    project(&papr, scripted(&["the project's"], json!({})));
    assert_eq!(papr.run(&["tool", "mcp__s__query", "--trust"]).ok(), "query ran in the user's\n");
    papr.run(&["mcp", "remove", "s"]).ok();
    has(papr.run(&["mcp", "remove", "s"]).failed(2), "Remove it from .mcp.json");
    project(&papr, scripted(&[], json!({"allow": ["unconfined"]})));
    has(papr.run(&["mcp", "test", "s", "--trust"]).failed(1), "cannot turn the sandbox off");
}

#[test]
fn the_files_of_other_agents_are_read_as_they_are() {
    let entry = scripted(
        &["${WORD}", "${env:NONE:-b}"],
        json!({"type": "stdio", "env": {}, "disabled": false}),
    );
    let table = json!({"my server.v2": entry});
    for file in
        [json!({"mcpServers": table}), json!({"servers": table, "inputs": []}), table.clone()]
    {
        let papr = crate::papr().env("WORD", "a");
        papr.write(".mcp.json", format!("\u{feff}{file:#}").replace('\n', "\r\n"));
        let output = papr.run(&["tool", "mcp__my_server_v2__query", "--trust"]);
        assert_eq!((output.stdout.as_str(), output.stderr.as_str()), ("query ran in a b\n", ""));
    }
}

#[test]
fn a_bad_entry_is_named_with_its_cause_and_costs_no_other() {
    let papr = with_servers(json!({
        "s": scripted(&[], json!({"deniedTool": "wipe"})),
        "a": {"command": "x", "permissionMode": "readonly"},
        "b": {"command": "x", "env": "TOKEN=hunter2"},
        "c": {"url": "http://127.0.0.1/${NO_SUCH}"},
        "d": {"args": []},
        "e": {"command": "x", "enabled": false},
    }));
    papr.tool("mcp__s__query", "{}").ok();
    let output = papr.run(&["mcp", "list"]);
    has(&output.stderr, "`s` has the unknown key `deniedTool`");
    for cause in [
        "expected one of `read-only`",
        "`env` must be an object",
        "NO_SUCH is not set",
        "either a `command` or a `url`",
        "switched off",
    ] {
        has(&output.stdout, cause);
    }
    assert!(!output.to_string().contains("hunter2"));
}

#[test]
fn add_and_remove_keep_the_rest_of_the_file_and_never_overwrite() {
    let papr = crate::papr();
    let file = papr.papr_home().join("mcp.json");
    papr.write(&file, r#"{"note": 1, "mcpServers": {}}"#);
    papr.run(&[
        "mcp",
        "add",
        "a",
        "-e",
        "X=1=2",
        "--allow",
        "write:out",
        "--timeout",
        "9",
        "--",
        "run",
        "--yes",
    ])
    .ok();
    papr.run(&["mcp", "add", "b", "--url", "http://127.0.0.1:1/k3y?k=k3y", "-H", "X-Key: k3y"])
        .ok();
    let a = json!({"command": "run", "args": ["--yes"], "env": {"X": "1=2"}, "allow": [format!("write:{}", text(papr.path("out")))], "timeoutSeconds": 9});
    let listed = papr.run(&["mcp", "list", "--json"]).json();
    assert_eq!([&listed[0]["target"], &listed[1]["target"]], ["run --yes", "http://127.0.0.1:1"]);
    has(papr.run(&["mcp", "add", "a", "--", "other"]).failed(2), "already");
    has(papr.run(&["mcp", "add", "a b", "--", "other"]).failed(2), "as in `a_b`");
    has(papr.run(&["mcp", "add", "c", "--url", "example.com"]).failed(2), "is not a URL");
    papr.run(&["mcp", "remove", "b"]).ok();
    assert_eq!(
        papr.read(&file).parse::<Value>().unwrap(),
        json!({"note": 1, "mcpServers": {"a": a}})
    );

    papr.write(&file, "{\n,");
    has(papr.run(&["mcp", "add", "c", "--", "x"]).failed(2), "line 2");
    assert_eq!(papr.read(&file), "{\n,");
}

#[test]
fn a_command_that_names_a_local_file_stays_with_it_and_its_secret_is_not_shown() {
    let papr = crate::papr();
    papr.write("server.mjs", papr.read(script("scripted.mjs")));
    papr.run(&["mcp", "add", "s", "--", "node", "server.mjs", "--api-key", "k3y-0123456789abcdef"])
        .ok();
    papr.write("../other/server.mjs", "process.exit(1)");
    let output = papr.run(&["-C", "../other", "tool", "mcp__s__query"]).ok();
    assert!(output.starts_with("query ran in --api-key ") && !output.contains("k3y"), "{output}");
    has(papr.run(&["mcp", "list"]).ok(), "node server.mjs --api-key …");
}
