//! MCP servers: real ones, and scripted ones with the faults that real ones have.

mod entries;
mod login;
mod permissions;
mod real;
mod remote;
mod stdio;

use std::path::Path;

use papr_test_kit::{Papr, Rpc, Value, json};

use crate::tools;

fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_str().unwrap().into()
}

fn script(name: &str) -> String {
    crate::source(&format!("tests/mcp/{name}"))
}

/// An entry for tests/mcp/scripted.mjs with these quirks, and these further keys.
fn scripted(quirks: &[&str], mut entry: Value) -> Value {
    entry["command"] = "node".into();
    entry["args"] = json!([&[script("scripted.mjs").as_str()], quirks].concat());
    entry
}

fn with_servers(servers: Value) -> Papr {
    let papr = crate::papr();
    papr.write(papr.papr_home().join("mcp.json"), json!({"mcpServers": servers}).to_string());
    papr
}

/// With one server, named `s`.
fn with_server(entry: Value) -> Papr {
    with_servers(json!({"s": entry}))
}

/// The names of the tools of `s`, without their prefix.
fn tool_names(papr: &Papr) -> Vec<String> {
    let tools = papr.run(&["mcp", "test", "s", "--json"]).json();
    tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().replace("mcp__s__", ""))
        .collect()
}

/// What the scripted server has logged so far.
fn log(papr: &Papr) -> Vec<Value> {
    let text = std::fs::read_to_string(papr.path("server.log")).unwrap_or_default();
    text.lines().filter_map(|line| line.parse().ok()).collect()
}

fn methods(papr: &Papr) -> Vec<String> {
    log(papr).iter().map(|entry| entry["method"].as_str().unwrap().into()).collect()
}

fn count(papr: &Papr, method: &str) -> usize {
    methods(papr).iter().filter(|logged| *logged == method).count()
}

fn start_call(rpc: &mut Rpc, session: &str, tool: &str, arguments: Value) -> u64 {
    rpc.start(
        "tools/call",
        json!({"session": session, "name": format!("mcp__s__{tool}"), "arguments": arguments}),
    )
}

fn finish_call(rpc: &mut Rpc, id: u64) -> String {
    rpc.finish(id).unwrap()["content"][0]["text"].as_str().unwrap().into()
}

/// Calls a tool of `s`, and gives the text of its result or error.
fn call(rpc: &mut Rpc, session: &str, tool: &str, arguments: Value) -> String {
    let id = start_call(rpc, session, tool, arguments);
    finish_call(rpc, id)
}

/// Answers the session's next question, and gives its text.
fn answer(rpc: &mut Rpc, session: &str, answer: &str) -> String {
    let event = rpc.event(session, "question");
    rpc.call(
        "question/answer",
        json!({"session": session, "id": event["id"], "answers": [answer]}),
    );
    event["question"]["question"].as_str().unwrap().into()
}

#[track_caller]
fn has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "`{part}` is not in:\n{}", text.as_ref());
}
