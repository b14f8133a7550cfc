//! Installing: what is refused, what is granted to whom, and what a running Papr takes on.

mod project;

use papr_test_kit::{Model, Output, Papr, Response, Server, Turn, Value, json};

use crate::{
    papr,
    probe::{act, probe, write_probe},
};

/// A component with one tool, which always gives this answer. Unlike a real one, it compiles at once.
fn text_of(tool: &Value, answer: &str) -> String {
    let description = json!({"tools": [tool]}).to_string();
    let output = json!({"content": [{"type": "text", "text": answer}]}).to_string();
    format!(
        r#"(component
          (;imports;)
          (core module $m
            (memory (export "memory") 1)
            (data (i32.const 100) {output:?})
            (data (i32.const 1000) {description:?})
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 60000))
            (func (export "describe") (result i32)
              (i32.store (i32.const 0) (i32.const 1000)) (i32.store (i32.const 4) (i32.const {})) (i32.const 0))
            (func (export "call") (param i32 i32 i32 i32) (result i32)
              (i32.store (i32.const 12) (i32.const 100)) (i32.store (i32.const 16) (i32.const {})) (i32.const 8)))
          (core instance $i (instantiate $m))
          (alias core export $i "memory" (core memory $memory))
          (alias core export $i "realloc" (core func $realloc))
          (type $k (enum "denied" "not-found" "conflict" "invalid" "too-large" "timeout" "failed"))
          (export $kind "error-kind" (type $k))
          (type $e (record (field "kind" $kind) (field "message" string)))
          (export $error "error" (type $e))
          (func $describe (result string) (canon lift (core func $i "describe") (memory $memory)))
          (func $call (param "name" string) (param "arguments" string) (result (result string (error $error)))
            (canon lift (core func $i "call") (memory $memory) (realloc $realloc)))
          (instance $about (export "describe" (func $describe)))
          (instance $tools (export "call" (func $call)))
          (export "papr:plugin/about@0.1.0" (instance $about))
          (export "papr:plugin/tools@0.1.0" (instance $tools)))"#,
        description.len(),
        output.len()
    )
}

fn tool(name: &str) -> Value {
    json!({"name": name, "description": "Answers.", "parameters": {"type": "object"}})
}

fn component(name: &str, answer: &str) -> Vec<u8> {
    wat::parse_str(text_of(&tool(name), answer)).unwrap()
}

/// The plugin `hello`, whose tool has the same name.
fn write_hello(papr: &Papr, folder: &str, manifest: &str, answer: &str) {
    papr.write(format!("{folder}/plugin.toml"), format!("name = \"hello\"\n{manifest}"));
    papr.write(format!("{folder}/plugin.wasm"), component("hello", answer));
}

fn install(papr: &Papr, source: &str) -> Output {
    papr.run(&["plugin", "install", "--yes", source])
}

fn hello(papr: &Papr) -> Output {
    papr.tool("hello", "{}")
}

#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

#[test]
fn a_bad_plugin_is_refused_with_the_cause_and_the_fix() {
    let good = text_of(&tool("hello"), "hi");
    let changed = |from: &str, to: &str| wat::parse_str(good.replace(from, to)).unwrap();
    let importing = |name: &str| {
        changed("(;imports;)", &format!("(import {name:?} (instance (export \"call\" (func))))"))
    };
    let whole = component("hello", "hi");
    let no_object = json!({"name": "hello", "parameters": {"type": "string"}});
    let cases = [
        ("", whole[..whole.len() / 2].to_vec(), "corrupt", "papr plugin build"),
        ("", wat::parse_str("(module)").unwrap(), "not a WebAssembly component", "build it"),
        ("", changed("@0.1.0", "@0.2.0"), "version 0.2.0 of the plugin API", "Build it again"),
        ("", importing("papr:plugin/git@0.1.0"), "imports `git`", "[git] read = true"),
        ("", importing("wasi:http/handler@0.2.0"), "wasi:http/handler", "Use only papr:plugin"),
        ("", component("two words", "hi"), "cannot be a tool's name", "Use up to 64"),
        ("", component("read", "hi"), "belongs to the plugin `files`", "disabled_plugins"),
        ("", wat::parse_str(text_of(&no_object, "hi")).unwrap(), "needs an object", "struct"),
        ("[fs]\nreed = []", whole.clone(), "unknown field `reed`", "`read`"),
        ("[hooks.idle]", whole.clone(), "does not export `handle`", "Export that"),
        ("[http]\norigins = [\"a.example\"]", whole.clone(), "is not a URL", "https://"),
        ("[http]\norigins = [\"$url\"]", whole.clone(), "no setting `url`", "[settings.url]"),
    ];
    let papr = papr();
    for (manifest, wasm, cause, fix) in cases {
        write_hello(&papr, "bad", manifest, "hi");
        let said = install(papr.write("bad/plugin.wasm", wasm), "bad").failed(2);
        assert_says(&said, cause);
        assert_says(&said, fix);
    }
    for (name, cause) in [("../up", "not a plugin's name"), ("files", "one of Papr's own")] {
        papr.write("bad/plugin.toml", format!("name = {name:?}"));
        assert_says(&install(&papr, "bad").failed(2), cause);
    }
    assert_says(&install(papr.write("a.tar.gz", "text"), "a.tar.gz").failed(2), "papr plugin pack");
    let listed = papr.run(&["plugin", "list", "--json"]).json();
    assert!(listed.as_array().unwrap().iter().all(|plugin| plugin["scope"] == "bundled"));
}

#[test]
fn nothing_is_installed_until_the_user_has_seen_the_rights_and_agreed() {
    let papr = papr();
    write_hello(&papr, "p", "", "hi");
    let manifest = "\u{feff}name = \"hello\"\r\n[sessions]\r\nlog = true\r\n[http]\r\norigins = [\"https://a.example\"]\r\n[settings.who]\r\nenv = \"USER\"\r\n";
    papr.write("p/plugin.toml", manifest);
    let said = papr.run(&["plugin", "install", "p"]).failed(2);
    assert_says(&said, "It can:\n  - send your conversation to https://a.example\n");
    assert_says(&said, "  - read the environment variable USER\n");
    hello(&papr).failed(1);
    install(&papr, "p").ok();
    assert_eq!(hello(&papr).ok(), "hi\n");
}

#[test]
fn an_update_keeps_data_and_secrets_while_a_replacement_inherits_nothing() {
    let server =
        Server::new(|request| Response::text(request.header("x-token").is_some().to_string()));
    let manifest = "storage = true\n[settings.url]\n[http]\norigins = [\"$url\"]\n[credentials.api]\nheader = \"x-token\"\norigin = \"$url\"";
    let (papr, url) = (papr(), format!("url={}", server.url("")));
    let get =
        || papr.tool("probe", json!({"act": "get", "with": server.url("/"), "credential": "api"}));
    write_probe(&papr, "first", manifest);
    install(&papr, "first").ok();
    let configure = ["plugin", "configure", "probe", "--credential", "api", &url];
    assert_says(&papr.run_with_input(&configure[..5], "secret-1\n").failed(2), "url=URL");
    assert_says(&papr.run_with_input(&configure, "secret-1\n").ok(), "api: saved");
    assert_eq!([probe(&papr, "count", "").ok(), get().ok()], ["1\n", "true\n"]);

    write_probe(&papr, "first", &format!("version = \"2.0\"\n{manifest}"));
    assert_says(&papr.run(&["plugin", "update"]).failed(0), "Updated `probe`");
    write_probe(&papr, "first", &format!("{manifest}\n[sessions]\nmodel = true"));
    let said = papr.run(&["plugin", "update", "probe"]).failed(2);
    assert_says(&said, "it can also:\n  - ask your model, at your cost\npapr: ");
    papr.run(&["plugin", "update", "probe", "--yes"]).ok();
    assert_eq!([probe(&papr, "count", "").ok(), get().ok()], ["2\n", "true\n"]);

    write_probe(&papr, "second", manifest);
    assert_says(&install(&papr, "second").failed(0), "It replaces the `probe` from");
    assert_says(&get().failed(1), "outside the plugin's grant");
    papr.run(&["plugin", "configure", "probe", &url]).ok();
    assert_eq!([probe(&papr, "count", "").ok(), get().ok()], ["1\n", "false\n"]);
    assert!(!papr.read(papr.papr_home().join("keys.json")).contains("secret-1"));

    papr.run(&["plugin", "remove", "probe"]).ok();
    let left = papr.papr_home().join("data/plugins").read_dir().unwrap();
    assert!(left.flatten().all(|file| file.file_name().to_string_lossy().starts_with("index.")));
}

#[test]
fn configure_refuses_what_the_manifest_does_not_declare() {
    let papr = papr();
    let manifest = "[settings.depth]\ndefault = 2\n[settings.url]\n[http]\norigins = [\"$url\"]\n[credentials.api]\nheader = \"x\"\norigin = \"$url\"";
    write_hello(&papr, "p", manifest, "hi");
    install(&papr, "p").ok();
    let configure = |pair: &str| papr.run(&["plugin", "configure", "hello", pair]);
    assert_says(&configure("deep=3").failed(2), "It has: depth, url");
    assert_says(&configure("depth=many").failed(2), "such as 2");
    assert_says(&configure("url=tracker").failed(2), "is not a URL");
    assert_says(&configure("api=secret").failed(2), "--credential api");
    assert_says(&configure("depth=3").ok(), "depth: 3");
    assert_says(&configure("depth=").ok(), "depth: 2");
}

#[test]
fn inspect_lists_what_a_plugin_did_and_was_refused() {
    let papr = crate::probe::with_probe("[fs]\nread = [\"$workspace\"]");
    papr.write("a.txt", "hi");
    probe(&papr, "read", "a.txt").ok();
    probe(&papr, "write", "a.txt").failed(1);
    papr.tool("read", json!({"path": "a.txt"})).ok();
    let effects = |name: &str| -> Vec<String> {
        let found = papr.run(&["plugin", "inspect", name, "--json"]).json();
        let lines = found["effects"].as_array().unwrap().iter();
        lines.map(|line| line.as_str().unwrap().split_once(' ').unwrap().1.into()).collect()
    };
    assert_eq!(effects("probe"), ["read a.txt", "write a.txt (denied)"]);
    assert!(effects("files").is_empty());
}

#[test]
fn a_running_papr_takes_on_a_new_plugin_and_its_rebuild_but_not_a_changed_manifest() {
    let model = Model::from_fn(|request| {
        match request.tool_results().len()
            < request.assistant_texts().iter().filter(|text| *text == "Done.").count() + 1
        {
            true => Turn::call("hello", json!({})),
            false => Turn::text("Done."),
        }
    });
    let papr = papr().with(&model);
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    write_hello(&papr, "p", "", "first");
    install(&papr, "p").ok();
    let mut turn = || {
        rpc.turn(&session, "go");
        model.last_request().last_result()
    };
    assert_eq!(turn(), "first");
    write_hello(&papr, "p", "", "the second");
    assert_eq!(turn(), "the second");
    papr.write("p/plugin.wasm", "half a build");
    assert_eq!(turn(), "the second");
    papr.write("p/plugin.wasm", component("another", "hi"));
    assert_eq!(turn(), "the second");
    write_hello(&papr, "p", "[fs]\nread = [\"~/\"]", "wider");
    assert_eq!(turn(), "the second");
    assert_says(&papr.run(&["plugin", "build", "p"]).failed(0), "papr plugin update hello");
    assert_eq!(turn(), "the second");
    papr.run(&["plugin", "update", "hello", "--yes"]).ok();
    assert_eq!(turn(), "wider");
    for why in ["corrupt", "new tools", "manifest has changed"] {
        assert_says(rpc.item(&session, "notice")["text"].as_str().unwrap(), why);
    }
}

#[test]
fn only_the_users_own_build_changes_the_code_of_a_plugin_that_has_more_than_the_agent() {
    let (papr, manifest) = (papr(), "[http]\norigins = [\"https://a.example\"]");
    write_hello(&papr, "p", manifest, "the user's");
    install(&papr, "p").ok();
    write_hello(&papr, "p", manifest, "rebuilt");
    let build =
        format!("PAPR_HOME={:?} {:?} plugin build p", papr.papr_home(), env!("CARGO_BIN_EXE_papr"));
    assert_says(&papr.tool("bash", json!({"command": build})).ok(), "Built p/plugin.wasm");
    assert_eq!(hello(&papr).ok(), "the user's\n");
    papr.run(&["plugin", "build", "p"]).ok();
    assert_eq!(hello(&papr).ok(), "rebuilt\n");
}

#[test]
fn a_source_is_built_on_a_copy_with_no_network_and_no_way_to_the_users_keys() {
    let (papr, server) = (papr(), Server::new(|_| Response::text("hi")));
    let keys = papr.papr_home().join("keys.json");
    papr.write(&keys, "{}").write("p/made.bin", component("hello", "built"));
    let script = format!(
        "touch {:?}; git ls-remote {}; cat {keys:?} || cp made.bin plugin.wasm",
        papr.path("p/touched"),
        server.url("/")
    );
    let with_build = |script: &str| {
        papr.write(
            "p/plugin.toml",
            format!("name = \"hello\"\nbuild = [\"sh\", \"-c\", {script:?}]"),
        );
        install(&papr, "p")
    };
    assert_says(&with_build("echo no compiler >&2; exit 3").failed(1), "no compiler");
    assert_says(&with_build(&format!("ln -s {keys:?} plugin.wasm")).failed(1), "not a plain file");
    with_build(&script).ok();
    assert_eq!(hello(&papr).ok(), "built\n");
    assert!(!papr.exists("p/touched") && !papr.exists("p/plugin.wasm"));
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_plugin_outlives_its_source_and_its_machine_code() {
    let papr = papr();
    write_hello(&papr, "p", "version = \"1.0\"", "packed");
    assert_eq!(papr.run(&["plugin", "pack", "p"]).ok(), "hello-1.0.tar.gz\n");
    install(&papr, "hello-1.0.tar.gz").ok();
    std::fs::remove_file(papr.path("hello-1.0.tar.gz")).unwrap();
    // What another version of Papr leaves.
    let code = papr.papr_home().join("cache/code");
    let engine = code.read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::rename(&engine, code.join("0000")).unwrap();
    assert_eq!(hello(&papr).ok(), "packed\n");
    assert_eq!(engine.read_dir().unwrap().count(), 1);
}

#[test]
fn installed_tools_take_a_bounded_part_of_a_request_and_the_rest_are_found() {
    let model = Model::new([
        Turn::call("tool_call", json!({"name": "big_3", "arguments": {}})),
        Turn::text("Done."),
    ]);
    let papr = papr().with(&model);
    for number in 0..4 {
        let mut big = tool(&format!("big_{number}"));
        big["description"] = "Wordy. ".repeat(400).into();
        papr.write("p/plugin.toml", format!("name = \"big-{number}\""));
        papr.write("p/plugin.wasm", wat::parse_str(text_of(&big, "found")).unwrap());
        papr.run(&["plugin", "pack", "p", "-o", "p.tar.gz"]).ok();
        install(&papr, "p.tar.gz").ok();
    }
    papr.run(&["run", "go"]).ok();
    let offered = model.request(0).tool_names().into_iter().filter(|name| name.starts_with("big"));
    assert_eq!(offered.collect::<Vec<_>>(), ["big_0", "big_1"]);
    assert_eq!(model.request(1).last_result(), "found");
}

#[test]
fn a_host_installs_an_offer_as_it_was_shown() {
    let papr = papr();
    write_probe(&papr, "../p", "");
    let mut rpc = papr.serve(&[]);
    let offer = rpc.call("plugins/offer", json!({"source": "../p"}));
    assert_eq!([&offer["kind"], &offer["new_rights"]], [&json!("new"), &json!([])]);
    write_probe(&papr, "../p", "storage = true");
    rpc.call("plugins/install", json!({"offer": offer["id"]}));
    let counted = rpc.call("tools/call", json!({"name": "probe", "arguments": act("count", "")}));
    assert_says(&counted.to_string(), "storage = true");
}
