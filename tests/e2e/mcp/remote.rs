//! Servers at a URL: headers, sessions, origins and lost streams.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use papr_test_kit::{Model, Request, Response, Server, Turn, wait_until};

use super::*;

/// Answers as a server of the newest revision does, but for `tools/call`.
pub fn modern(request: &Request, call: impl FnOnce() -> Response) -> Response {
    match request.json()["method"].as_str().unwrap() {
        "server/discover" => result(
            request,
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
        ),
        "tools/list" => result(
            request,
            json!({"tools": [{"name": "look", "annotations": {"readOnlyHint": true}}, {"name": "send"}]}),
        ),
        _ => call(),
    }
}

pub fn result(request: &Request, result: Value) -> Response {
    Response::json(&json!({"jsonrpc": "2.0", "id": request.json()["id"], "result": result}))
}

pub fn says(request: &Request, text: &str) -> Response {
    result(request, json!({"content": [{"type": "text", "text": text}]}))
}

fn calls(server: &Server) -> usize {
    server.requests().iter().filter(|request| request.text().contains("tools/call")).count()
}

fn stream() -> Response {
    Response::ok("text/event-stream", ": working\n\n")
}

#[test]
fn the_newest_revision_has_no_handshake_and_headers_are_sent_but_never_shown() {
    let server =
        Server::new(|request| modern(request, || says(request, &format!("{:?}", request.headers))));
    let headers = json!({"Authorization": "Bearer ${TOKEN}", "X-Api-Key": "second-secret-0123456789", "X-Team": "the-platform-team"});
    let papr = with_server(json!({"url": server.url("/mcp?v=1"), "headers": headers}))
        .env("TOKEN", "first-secret-0123456789");
    let shown = papr.tool("mcp__s__look", "{}").ok();
    assert!(shown.contains("the-platform-team") && !shown.contains("secret-0123456789"), "{shown}");
    let requests = server.requests();
    let methods: Vec<_> =
        requests.iter().map(|request| request.header("mcp-method").unwrap()).collect();
    assert_eq!(methods, ["server/discover", "tools/list", "tools/call"]);
    let last = &requests[2];
    let sent = ["authorization", "x-api-key", "mcp-name", "mcp-protocol-version"]
        .map(|name| last.header(name).unwrap());
    assert_eq!(
        sent,
        ["Bearer first-secret-0123456789", "second-secret-0123456789", "look", "2026-07-28"]
    );
    assert_eq!((last.path.as_str(), last.header("mcp-session-id")), ("/mcp?v=1", None));
    assert_eq!(
        last.json()["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"],
        "2026-07-28"
    );
}

#[test]
fn the_newest_revisions_changes_come_through_a_subscription() {
    let changed = papr_test_kit::Gate::new();
    let gate = changed.clone();
    let server = Server::new(move |request| match request.header("mcp-method").unwrap() {
        "server/discover" => result(
            request,
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {"listChanged": true}}}),
        ),
        "subscriptions/listen" => stream()
            .wait(&gate)
            .body("data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n")
            .stall(),
        _ => modern(request, || says(request, "seen")),
    });
    let papr = with_server(json!({"url": server.url("/")}));
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    let mut listings_after_a_call = || {
        assert_eq!(call(&mut rpc, &session, "look", json!({})), "seen");
        server
            .requests()
            .iter()
            .filter(|request| request.header("mcp-method") == Some("tools/list"))
            .count()
    };
    assert_eq!([listings_after_a_call(), listings_after_a_call()], [1, 1]);
    changed.open();
    wait_until(|| listings_after_a_call() == 2);
}

#[test]
fn a_forgotten_session_is_opened_anew_and_the_last_is_ended() {
    let sessions = AtomicUsize::new(0);
    let server = Server::new(move |request| {
        match (request.method.as_str(), request.header("mcp-session-id")) {
            ("POST", None) if request.json()["method"] == "initialize" => result(
                request,
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}),
            )
            .header("mcp-session-id", &sessions.fetch_add(1, SeqCst).to_string()),
            ("POST", None) => Response::status(400),
            ("POST", Some(_)) if request.json()["id"].is_null() => Response::status(202),
            ("POST", Some("0")) => modern(request, || Response::status(404)),
            ("POST", Some(_)) => modern(request, || says(request, "seen")),
            _ => Response::status(405),
        }
    });
    assert_eq!(
        with_server(json!({"url": server.url("/")})).tool("mcp__s__look", "{}").ok(),
        "seen\n"
    );
    let last = server.requests().pop().unwrap();
    assert_eq!((last.method.as_str(), last.header("mcp-session-id")), ("DELETE", Some("1")));
}

#[test]
fn a_call_whose_stream_is_lost_is_not_sent_again_unasked() {
    let server = Server::new(|request| modern(request, || stream().cut()));
    let model = Model::new([
        Turn::call("mcp__s__send", json!({})),
        Turn::call("mcp__s__send", json!({})),
        Turn::text("Done."),
    ]);
    let papr = with_server(json!({"url": server.url("/")})).with(&model);
    papr.run(&["run", "go", "--yes", "--allow", "tool:mcp__s__send"]).ok();
    let results = model.last_request().tool_results();
    has(&results[0], "The call may have taken effect.");
    has(&results[1], "Denied");
    assert_eq!(calls(&server), 1);
}

#[test]
fn a_cancel_hangs_up() {
    let server = Server::new(|request| modern(request, || stream().stall()));
    let model = Model::new([Turn::call("mcp__s__look", json!({}))]);
    let papr = with_server(json!({"url": server.url("/")})).with(&model);
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    rpc.prompt(&session, "go");
    wait_until(|| calls(&server) == 1);
    rpc.call("session/cancel", json!({"session": session}));
    wait_until(|| server.cut_short() == 1);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_server_cannot_send_the_bridge_to_another_origin() {
    let other = Server::new(|_| Response::status(202));
    let url = other.url("/");
    let server = Server::new(move |request| match request.path.as_str() {
        "/sse" => stream().body(format!("event: endpoint\ndata: {url}\n\n")).stall(),
        _ => Response::redirect(&url),
    });
    let papr = with_servers(
        json!({"a": {"type": "sse", "url": server.url("/sse")}, "b": {"url": server.url("/mcp")}}),
    );
    has(papr.run(&["mcp", "test", "a"]).failed(1), "another origin");
    has(papr.run(&["mcp", "test", "b"]).failed(1), "redirects");
    assert!(other.requests().is_empty());
}

#[test]
fn what_is_no_mcp_server_is_reported_with_its_status() {
    let server = Server::new(|request| match request.path.as_str() {
        "/page" => Response::html("<h1>Hello</h1>"),
        "/locked" => Response::status(401),
        _ => Response::status(404).body("Not here"),
    });
    for (path, cause) in [
        ("/page", "HTTP 200 with no JSON-RPC answer"),
        ("/locked", "refuses the Authorization header"),
        ("/x", "HTTP 404 Not here"),
    ] {
        let papr = with_server(json!({"url": server.url(path), "headers": {"authorization": "x"}}));
        has(papr.run(&["mcp", "test", "s"]).failed(1), cause);
    }
}

#[test]
fn a_lost_probe_or_listing_is_sent_again() {
    let requests = AtomicUsize::new(0);
    let server = Server::new(move |request| match requests.fetch_add(1, SeqCst) {
        0 | 2 => stream().cut(),
        _ => modern(request, || says(request, "seen")),
    });
    assert_eq!(
        with_server(json!({"url": server.url("/")})).tool("mcp__s__look", "{}").ok(),
        "seen\n"
    );
}
