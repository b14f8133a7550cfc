//! The runtime: a plugin stays within its grant, a broken one costs one call, and the API's hard cases work.

use std::sync::atomic::Ordering::SeqCst;

use papr_test_kit::{Gate, Model, Output, Response, Server, Turn, json, wait_until};

use crate::probe::{act, probe, with_probe};

const SECRET: &str = "token-0123456789abcdef";

#[track_caller]
fn assert_error(output: &Output, expected: &str) {
    assert!(
        output.code == 1 && output.stdout.contains(expected),
        "{} {}",
        output.stdout,
        output.stderr
    );
}

#[test]
fn a_plugin_with_an_empty_manifest_can_do_nothing_and_is_told_which_line_it_lacks() {
    let (papr, server) = (with_probe(""), Server::new(|_| Response::text("hi")));
    papr.write("a.txt", "hi");
    assert_error(&probe(&papr, "read", "a.txt"), "[fs]");
    assert_error(&probe(&papr, "write", "a.txt"), "[fs]");
    assert_error(
        &probe(&papr, "get", server.url("/")),
        &format!("[http] origins = [\"{}\"]", server.url("")),
    );
    assert_error(&probe(&papr, "count", ""), "storage = true");
    assert_error(&probe(&papr, "child", "hi"), "[sessions] children = true");
    assert_error(&probe(&papr, "session", json!({"call": "window"})), "[sessions] log = true");
    let call = json!({"call": "call_tool", "name": "read", "arguments": {"path": "a.txt"}});
    assert_error(&probe(&papr, "session", call), "[sessions] tools = [\"read\"]");
    let wasi = probe(&papr, "wasi", format!("127.0.0.1:{}", server.port())).ok();
    assert_eq!(wasi, "variables: 0, file: false, socket: false\n");
    assert_eq!((papr.read("a.txt").as_str(), server.connections()), ("hi", 0));
}

#[test]
fn dots_and_links_do_not_lead_out_of_a_granted_folder() {
    let papr = with_probe("[fs]\nread = [\"$workspace/docs\"]\nwrite = [\"$workspace/docs\"]");
    papr.write("docs/a.md", "inside")
        .write("b.md", "beside")
        .write(papr.root().join("c.md"), "outside");
    std::os::unix::fs::symlink("../b.md", papr.path("docs/file")).unwrap();
    std::os::unix::fs::symlink(papr.root(), papr.path("docs/folder")).unwrap();
    assert_eq!(probe(&papr, "read", "docs/a.md").ok(), "inside\n");
    for path in [
        "b.md",
        "docs/../b.md",
        "docs/../../c.md",
        "docs/file",
        "docs/folder/c.md",
        "$config/config.toml",
    ] {
        for what in ["read", "write"] {
            let output = papr.run(&["tool", "--yes", "probe", &act(what, path).to_string()]);
            assert_eq!(output.code, 1, "{what} {path}: {}", output.stdout);
        }
    }
    assert_eq!([papr.read("b.md"), papr.read(papr.root().join("c.md"))], ["beside", "outside"]);
}

#[test]
fn a_credential_reaches_only_its_own_origin_and_never_the_plugin() {
    let other = Server::new(|_| Response::text("other"));
    let ungranted = Server::new(|_| Response::text("ungranted"));
    let targets =
        [("/other", other.url("/")), ("/ungranted", ungranted.url("/")), ("/self", "/echo".into())];
    let own =
        Server::new(move |request| match targets.iter().find(|(path, _)| *path == request.path) {
            Some((_, target)) => Response::redirect(target),
            None => {
                Response::text(format!("got {}", request.header("x-token").unwrap_or("nothing")))
            }
        });
    let papr = with_probe(&format!(
        "[http]\norigins = [\"{0}\", \"{1}\"]\n[credentials.api]\nheader = \"x-token\"\norigin = \"{0}\"\nenv = \"API_TOKEN\"",
        own.url(""),
        other.url("")
    ))
    .env("API_TOKEN", SECRET);
    let get = |url: String, credential: &str| {
        papr.tool("probe", json!({"act": "get", "with": url, "credential": credential}))
    };

    assert_eq!(get(own.url("/self"), "api").ok(), format!("got {}\n", "*".repeat(SECRET.len())));
    assert!(own.requests().iter().all(|request| request.header("x-token") == Some(SECRET)));
    assert_eq!(get(own.url("/other"), "api").ok(), "other\n");
    assert_eq!(get(other.url("/"), "api").ok(), "other\n");
    assert!(other.requests().iter().all(|request| request.header("x-token").is_none()));
    assert_error(&get(own.url("/ungranted"), "api"), "redirects");
    assert_eq!(ungranted.connections(), 0);
    assert_error(&get(own.url("/"), "key"), "[credentials.key]");
}

#[test]
fn a_tool_cannot_use_the_model_service_or_its_key() {
    let model = Model::new([]);
    let papr = with_probe("[credentials.key]\nheader = \"authorization\"").with(&model);
    assert_error(
        &papr.tool("probe", json!({"act": "get", "with": model.base_url(), "credential": "key"})),
        "outside the plugin's grant",
    );
    assert_eq!(model.server().connections(), 0);
}

#[test]
fn a_plugin_that_traps_spins_hoards_or_hangs_costs_one_call() {
    let acts = ["panic", "recurse", "spin", "hoard", "echo"]
        .map(|what| Turn::call("probe", act(what, "on purpose")));
    let model = Model::new(acts.into_iter().chain([Turn::text("Survived.")]));
    let papr = with_probe("[limits]\ncpu_seconds = 1\nmemory_mb = 32").with(&model);
    assert_eq!(papr.run(&["run", "go"]).ok(), "Survived.\n");
    let expected = ["on purpose", "stack", "limits.cpu_seconds", "limits.memory_mb", "on purpose"];
    for (result, expected) in model.last_request().tool_results().iter().zip(expected) {
        assert!(result.contains(expected), "{result}");
    }
    assert_error(&probe(&with_probe("[limits]\nseconds = 1"), "sleep", ""), "stopped after 1 s");
}

#[test]
fn a_cancel_reaches_a_spinning_guest_and_an_open_request() {
    let server = Server::new(|_| Response::text("start").stall());
    let calls = [act("spin", ""), act("get", server.url("/"))];
    let model = Model::new(
        calls.map(|call| Turn::call("probe", call)).into_iter().chain([Turn::text("Still here.")]),
    );
    let papr = with_probe(&format!(
        "[limits]\ncpu_seconds = 9999\n[http]\norigins = [\"{}\"]",
        server.url("")
    ))
    .with(&model);
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();

    rpc.prompt(&session, "spin");
    assert_eq!(rpc.event(&session, "progress")["text"], "spinning");
    rpc.call("session/cancel", json!({"session": session}));
    assert_eq!(rpc.item(&session, "turn_end")["outcome"], "cancelled");

    rpc.prompt(&session, "fetch");
    wait_until(|| server.requests().len() == 1);
    rpc.call("session/cancel", json!({"session": session}));
    assert_eq!(rpc.item(&session, "turn_end")["outcome"], "cancelled");
    wait_until(|| server.cut_short() == 1);

    assert_eq!(rpc.turn(&session, "and now?")["answer"], "Still here.");
    let results = model.last_request().tool_results();
    assert!(
        results.len() == 2 && results.iter().all(|result| result.contains("stopped this call")),
        "{results:?}"
    );
}

#[test]
fn a_time_limit_stands_still_while_the_user_is_asked() {
    let papr = with_probe("[limits]\nseconds = 3");
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    let call = rpc.start(
        "tools/call",
        json!({"session": session, "name": "probe", "arguments": act("ask", "Well?")}),
    );
    let question = rpc.event(&session, "question");
    std::thread::sleep(std::time::Duration::from_millis(3300));
    rpc.call(
        "question/answer",
        json!({"session": session, "id": question["id"], "answers": ["fine"]}),
    );
    assert_eq!(rpc.finish(call).unwrap()["content"][0]["text"], "Some([\"fine\"])");
}

#[test]
fn a_plugin_starts_a_child_session_that_calls_the_same_plugin() {
    let model = Model::new([
        Turn::call("probe", act("child", "echo something")).usage(100, 1),
        Turn::call("probe", act("echo", "from within")).usage(100, 1),
        Turn::text("it echoed").usage(100, 1),
        Turn::text("Done.").usage(100, 1),
    ]);
    let papr =
        with_probe("[sessions]\nchildren = true\ntools = [\"probe\", \"read\"]").with(&model);
    let events = papr.events(&["run", "go"]);
    assert_eq!(model.request(1).tool_names(), ["probe", "read"]);
    assert_eq!(model.request(2).last_result(), "from within");
    assert_eq!(model.request(3).last_result(), "the child said: it echoed");
    assert_eq!(events.last().unwrap()["usage"]["input"], 400);
    assert!(
        events
            .iter()
            .any(|event| event["type"] == "child" && event["event"]["type"] == "tool_started")
    );
    assert_eq!(papr.run(&["sessions", "list", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn a_read_only_parent_limits_its_children_at_every_depth_and_depth_is_capped() {
    let model = Model::from_fn(|request| match request.tool_results().as_slice() {
        [] => Turn::call("probe", act("write", "a.txt")).and_call("probe", act("child", "deeper")),
        [written, below] => Turn::text(format!("{written}|{below}")),
        _ => unreachable!(),
    });
    let papr =
        with_probe("[fs]\nwrite = [\"$workspace\"]\n[sessions]\nchildren = true\ntools = [\"*\"]")
            .with(&model);
    let answer = papr.run(&["run", "--yes", "--mode", "plan", "go"]).ok();
    assert!(answer.contains("nested more than") && !answer.contains("written|"), "{answer}");
    assert!(!papr.exists("a.txt"));
}

#[test]
fn a_child_that_needs_an_approval_is_denied_when_nobody_is_there() {
    let papr = with_probe("[sessions]\nchildren = true\ntools = [\"read\"]");
    let outside = papr.root().join("outside.txt");
    papr.write(&outside, "private");
    let model = Model::new([
        Turn::call("probe", act("child", "read it")),
        Turn::call("read", json!({"path": outside})),
        Turn::text("denied"),
        Turn::text("Done."),
    ]);
    let output = papr.with(&model).run(&["run", "--fail-on-denial", "go"]);
    assert!(output.failed(3).contains("--allow 'read:"));
    assert!(model.request(2).last_result().contains("nobody is there to ask"));
}

#[test]
fn a_read_only_tool_is_held_to_its_word() {
    let papr = with_probe("[fs]\nwrite = [\"$workspace\"]");
    assert_eq!(papr.tool("peek", act("write", "a.txt")).code, 1);
    assert!(!papr.exists("a.txt"));
    probe(&papr, "write", "a.txt").ok();
    assert_eq!(papr.read("a.txt"), "probed");
}

#[test]
fn read_only_calls_overlap_while_the_others_keep_their_order() {
    // The first request is answered only once the second has come.
    let gate = Gate::new();
    let server = Server::new(move |request| match request.path.as_str() {
        "/1" => Response::text("1").wait(&gate),
        path => {
            gate.open();
            Response::text(&path[1..])
        }
    });
    let calls = Turn::call("peek", act("get", server.url("/1")))
        .and_call("peek", act("get", server.url("/2")));
    let calls = (0..3).fold(calls, |calls, _| calls.and_call("probe", act("count", "")));
    let model = Model::new([calls, Turn::text("Done.")]);
    with_probe(&format!("storage = true\n[http]\norigins = [\"{}\"]", server.url("")))
        .with(&model)
        .run(&["run", "go"])
        .ok();
    assert_eq!(model.last_request().tool_results(), ["1", "2", "1", "2", "3"]);
}

#[test]
fn one_service_takes_two_overlapping_calls_of_which_one_is_cancelled() {
    // Nothing is answered until a third request comes.
    let released = std::sync::atomic::AtomicBool::new(false);
    let server = Server::new(move |request| {
        released.fetch_or(request.path == "/release", SeqCst);
        wait_until(|| released.load(SeqCst));
        Response::text(&request.path[1..])
    });
    let papr = with_probe(&format!("service = true\n[http]\norigins = [\"{}\"]", server.url("")));
    let mut rpc = papr.serve(&[]);
    let [kept, dropped] = ["/kept", "/dropped"].map(|path| {
        rpc.start("tools/call", json!({"name": "probe", "arguments": act("get", server.url(path))}))
    });
    wait_until(|| server.requests().len() == 2);
    rpc.call("request/cancel", json!({"id": dropped}));
    assert_eq!(rpc.finish(dropped).unwrap_err()["code"], -32800);
    rpc.call(
        "tools/call",
        json!({"name": "probe", "arguments": act("get", server.url("/release"))}),
    );
    assert_eq!(rpc.finish(kept).unwrap()["content"][0]["text"], "kept");
    let stats = json!({"plugin": "probe", "method": "probe", "params": act("stats", "")});
    assert_eq!(rpc.call("plugin/call", stats.clone()), json!({"requests": 4, "cancels": 1}));

    // A crash fails the call at hand, and the next one starts the service again.
    let crashed =
        rpc.call("tools/call", json!({"name": "probe", "arguments": act("panic", "on purpose")}));
    assert!(crashed["is_error"] == true && crashed.to_string().contains("on purpose"), "{crashed}");
    assert_eq!(rpc.call("plugin/call", stats), json!({"requests": 1, "cancels": 0}));
}

#[test]
fn a_host_calls_a_plugins_method() {
    let papr = with_probe("storage = true");
    let mut rpc = papr.serve(&[]);
    let mut call = |method: &str| {
        rpc.try_call(
            "plugin/call",
            json!({"plugin": "probe", "method": method, "params": act("count", "")}),
        )
    };
    assert_eq!([call("probe"), call("probe")], [Ok(json!("1")), Ok(json!("2"))]);
    assert_eq!(
        call("other").unwrap_err()["message"],
        "`probe` has no method `other`. It has: probe"
    );
}

#[test]
fn a_hook_vetoes_amends_only_with_that_right_and_blocks_the_call_when_it_breaks() {
    let papr = with_probe("[hooks.before_tool]\ntools = [\"read\"]\namend = true");
    papr.write("new.txt", "the new one");
    let read = |papr: &papr_test_kit::Papr, path: &str| papr.tool("read", json!({"path": path}));
    assert!(read(&papr, "old.txt").ok().contains("the new one"));
    assert_error(&read(&papr, "forbidden.txt"), "Refused by `probe`: that is forbidden");
    assert_error(&read(&papr, "crash.txt"), "Not run, since the hook of `probe` failed");
    // An amended call is judged afresh.
    papr.write(papr.root().join("new.txt"), "outside");
    assert_error(&read(&papr, "../old.txt"), "Denied");
    assert_error(&read(&with_probe("[hooks.before_tool]"), "old.txt"), "amend = true");
}

#[test]
fn a_plugin_that_is_switched_off_takes_its_feature_with_it() {
    let papr = crate::papr().config("disabled_plugins = [\"files\"]");
    assert_error(&papr.tool("read", json!({"path": "a.txt"})), "There is no tool `read`");
}
