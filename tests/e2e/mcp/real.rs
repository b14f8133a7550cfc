//! The official servers, SDK and conformance suite, and the real launchers.

use std::collections::HashMap;

use papr_test_kit::{Model, Response, Running, Server, Turn, wait_until};

use super::*;

/// Starts a Node program that listens, and gives its origin.
fn listening(papr: &Papr, args: &[&str]) -> (Running, String) {
    let server =
        Running::new(papr.program("node").args(["--import", &script("loopback.mjs")]).args(args));
    let port =
        || server.stdout().lines().find_map(|line| line.strip_prefix("port ").map(String::from));
    wait_until(|| port().is_some());
    let origin = format!("http://127.0.0.1:{}", port().unwrap());
    (server, origin)
}

fn everything() -> String {
    tools("node_modules/.bin/mcp-server-everything")
}

#[test]
fn server_everything_works_in_a_turn_on_all_three_transports() {
    let host = crate::papr();
    let (_http, http) = listening(&host, &[&everything(), "streamableHttp"]);
    let (_sse, sse) = listening(&host, &[&everything(), "sse"]);
    for target in
        [["--", &everything()], ["--url", &format!("{http}/mcp")], ["--url", &format!("{sse}/sse")]]
    {
        let through_toolbox = json!({"name": "mcp__s__get-sum", "arguments": {"a": 2, "b": 3}});
        let model = Model::new([
            Turn::call("tool_search", json!({"query": "sum of numbers"})),
            Turn::call("tool_call", through_toolbox)
                .and_call("mcp__s__echo", json!({"message": "é\n😀"}))
                .and_call("mcp__s__resources", json!({"uri": "demo://resource/dynamic/text/7"}))
                .and_call(
                    "mcp__s__trigger-long-running-operation",
                    json!({"duration": 0.1, "steps": 2}),
                )
                .and_call("mcp__s__get-tiny-image", json!({})),
            Turn::text("Done."),
        ]);
        let papr = crate::papr().with(&model);
        papr.run(&[&["mcp", "add", "s"], &target[..]].concat()).ok();
        let events = papr.events(&["run", "/mcp s args-prompt city=New York"]);
        let request = model.last_request();
        has(request.user_texts().concat(), "What's weather in New York?");
        let results = request.tool_results();
        has(&results[0], "mcp__s__get-sum");
        assert_eq!(results[1..3], ["The sum of 2 and 3 is 5.", "Echo: é\n😀"]);
        has(&results[3], "Resource 7: This is a plaintext resource");
        assert!(
            events.iter().any(|event| event["type"] == "progress" && event["text"] == "1 of 2\n")
        );
        assert!(request.images()[0].starts_with("data:image/png;base64,iVBOR"));
        model.assert_prefix_kept();
    }
}

#[test]
fn server_filesystem_reads_and_writes_the_workspace_and_a_rewind_undoes_that() {
    let model = Model::new([
        Turn::call("mcp__s__read_text_file", json!({"path": "a.txt"})),
        Turn::call("mcp__s__write_file", json!({"path": "a.txt", "content": "two"})),
        Turn::text("Done."),
    ]);
    let papr = crate::papr().with(&model);
    papr.write("a.txt", "one");
    papr.run(&["mcp", "add", "s", "--", &tools("node_modules/.bin/mcp-server-filesystem"), "."])
        .ok();
    papr.run(&["run", "--yes", "change it"]).ok();
    assert_eq!(
        (model.request(1).last_result().as_str(), papr.read("a.txt").as_str()),
        ("one", "two")
    );
    papr.run(&["rewind", "--yes"]).ok();
    assert_eq!(papr.read("a.txt"), "one");
}

#[test]
fn a_servers_question_reaches_the_user_and_is_cancelled_when_nobody_is_there() {
    let papr = with_server(json!({"command": everything()}));
    has(papr.tool("mcp__s__trigger-elicitation-request", "{}").ok(), r#""action": "cancel""#);
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    let id = start_call(&mut rpc, &session, "trigger-elicitation-request", json!({}));
    has(answer(&mut rpc, &session, "Decline"), "An MCP server asks: ");
    has(finish_call(&mut rpc, id), r#""action": "decline""#);
}

#[test]
fn a_server_of_the_newest_revision_only_works_and_gets_the_input_that_it_requires() {
    let (host, modern, folder) = (crate::papr(), script("modern.mjs"), tools(""));
    let (_server, url) = listening(&host, &[&modern, &folder, "http"]);
    for entry in
        [json!({"command": "node", "args": [modern, folder, "stdio"]}), json!({"url": url})]
    {
        let papr = with_server(entry);
        let mut rpc = papr.serve(&[]);
        let session = rpc.session();
        assert_eq!(call(&mut rpc, &session, "echo", json!({"message": "é "})), "Echo: é ");
        let id = start_call(&mut rpc, &session, "book", json!({}));
        has(answer(&mut rpc, &session, "Accept"), "How many seats?");
        answer(&mut rpc, &session, "0");
        has(answer(&mut rpc, &session, "4"), "does not fit");
        assert_eq!(finish_call(&mut rpc, id), r#"{"action":"accept","content":{"count":4}}"#);
    }
}

#[test]
fn a_question_whose_turn_is_cancelled_does_not_hold_the_server_up() {
    let model = Model::new([Turn::call("mcp__s__book", json!({}))]);
    let papr =
        with_server(json!({"command": "node", "args": [script("modern.mjs"), tools(""), "stdio"]}))
            .with(&model);
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    rpc.prompt(&session, "book");
    rpc.event(&session, "question");
    rpc.call("session/cancel", json!({"session": session}));
    rpc.event(&session, "settled");
    assert_eq!(call(&mut rpc, &session, "echo", json!({"message": "hi"})), "Echo: hi");
}

#[test]
fn the_conformance_suites_client_scenarios_pass_but_for_the_extensions() {
    const EXTENSIONS: [&str; 4] = ["client-credentials", "enterprise", "dpop", "wif-"];
    let papr = crate::papr();
    let client = format!("node '{}' '{}'", script("conformance.mjs"), env!("CARGO_BIN_EXE_papr"));
    let old =
        ["auth/2025-03-26-oauth-metadata-backcompat", "auth/2025-03-26-oauth-endpoint-fallback"];
    let revisions = ["2025-11-25", "2026-07-28"].map(|revision| ["--requirements", revision]);
    for choice in revisions.into_iter().chain(old.map(|scenario| ["--scenario", scenario])) {
        let mut suite = papr.program("node");
        suite.args([
            "--import",
            &script("suite.mjs"),
            &tools("node_modules/.bin/conformance"),
            "client",
        ]);
        suite.args(["--command", &client, "--timeout", "80000", "-o", "results"]).args(choice);
        Running::new(&mut suite).wait();
    }
    let folders = ["results", "results/auth"]
        .into_iter()
        .flat_map(|folder| papr.path(folder).read_dir().unwrap());
    let mut passed = 0;
    for folder in
        folders.map(|entry| text(entry.unwrap().path())).filter(|folder| !folder.ends_with("auth"))
    {
        if EXTENSIONS.iter().any(|name| folder.contains(name)) {
            continue;
        }
        let checks: Value = papr.read(format!("{folder}/checks.json")).parse().unwrap();
        for check in checks.as_array().unwrap() {
            // How late it reconnects depends on how busy the machine is.
            let is_late =
                check["id"] == "client-sse-retry-timing" && check["details"]["tooEarly"] == false;
            let is_bad = check["status"] == "FAILURE" || check["status"] == "WARNING";
            assert!(
                !is_bad || is_late,
                "{folder}: {check:#}\n{}",
                papr.read(format!("{folder}/stderr.txt"))
            );
        }
        passed += 1;
    }
    assert_eq!(passed, 54);
}

/// An npm registry in which each of these names is the scripted server.
fn npm_registry(papr: &Papr, names: &[&str]) -> Server {
    let mut files = HashMap::new();
    for name in names {
        let manifest =
            json!({"name": name, "version": "1.0.0", "bin": {"scripted": "scripted.mjs"}});
        papr.write("../pack/package/package.json", manifest.to_string());
        papr.write("../pack/package/scripted.mjs", papr.read(script("scripted.mjs")));
        Running::new(papr.program("tar").args([
            "-czf",
            "../pack/a.tgz",
            "-C",
            "../pack",
            "package",
        ]))
        .wait()
        .ok();
        files.insert(format!("/{name}"), (manifest, papr.read_bytes("../pack/a.tgz")));
    }
    Server::new(move |request| {
        let path = request.path.replace("%2f", "/");
        let Some((manifest, archive)) = files.get(path.trim_end_matches("/a.tgz")) else {
            return Response::status(404);
        };
        if path.ends_with(".tgz") {
            return Response::ok("application/octet-stream", archive.clone());
        }
        let mut version = manifest.clone();
        version["dist"]["tarball"] =
            format!("http://{}{path}/a.tgz", request.header("host").unwrap()).into();
        Response::json(
            &json!({"name": manifest["name"], "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}),
        )
    })
}

#[test]
fn npx_fetches_a_server_with_the_default_grant_and_takes_nothing_from_the_project() {
    let papr = crate::papr();
    let (registry, projects) =
        (npm_registry(&papr, &["some-server"]), Server::new(|_| Response::status(404)));
    papr.write(papr.home().join(".npmrc"), format!("registry={}\n", registry.url("/")));
    papr.write(".npmrc", format!("registry={}\n", projects.url("/"))).write("package.json", "{}");
    papr.write(
        "node_modules/some-server/package.json",
        r#"{"name": "some-server", "version": "1.0.0", "bin": {"scripted": "x.js"}}"#,
    );
    has(
        papr.run(&["mcp", "add", "s", "--", "npx", "-y", "some-server", "here"]).ok(),
        "network:127.0.0.1:",
    );
    assert_eq!(papr.tool("mcp__s__query", "{}").ok(), "query ran in here\n");
    assert!(
        papr.exists("server.log")
            && projects.requests().is_empty()
            && !papr.home().join(".npm").exists()
    );
}

#[test]
fn the_npm_presets_offer_only_their_reading_tools() {
    let papr = crate::papr();
    let registry =
        npm_registry(&papr, &["duckduckgo-mcp-server", "@modelcontextprotocol/server-postgres"]);
    let papr = papr.env("npm_config_registry", registry.url("/"));
    papr.run(&["mcp", "add", "s", "--preset", "duckduckgo"]).ok();
    assert_eq!(tool_names(&papr), ["duckduckgo_web_search"]);
    has(papr.run(&["mcp", "add", "db", "--preset", "postgres"]).failed(2), "name the database");
    papr.run(&[
        "mcp",
        "add",
        "db",
        "--preset",
        "postgres",
        "--",
        "postgresql://me:hunter2@localhost/db",
    ])
    .ok();
    has(papr.run(&["tool", "mcp__db__query", "--mode", "ask"]).ok(), "query ran in [papr-masked");
    assert!(!papr.run(&["mcp", "list"]).ok().contains("hunter2"));
}

#[test]
fn uvx_fetches_the_sqlite_presets_server_with_the_default_grant() {
    let papr = crate::papr();
    let launcher = format!(
        "import os, sys\ndef main(): os.execvp('node', ['node', {:?}, *sys.argv[1:]])\n",
        script("scripted.mjs")
    );
    let info = "mcp_server_sqlite-1.0.dist-info";
    papr.write("launcher.py", launcher)
        .write(
            format!("{info}/METADATA"),
            "Metadata-Version: 2.1\nName: mcp-server-sqlite\nVersion: 1.0\n",
        )
        .write(
            format!("{info}/WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        .write(
            format!("{info}/entry_points.txt"),
            "[console_scripts]\nmcp-server-sqlite = launcher:main\n",
        )
        .write(format!("{info}/RECORD"), "");
    Running::new(papr.program("python3").args([
        "-m",
        "zipfile",
        "-c",
        "a.zip",
        "launcher.py",
        info,
    ]))
    .wait()
    .ok();
    let wheel = papr.read_bytes("a.zip");
    let index = Server::new(move |request| match request.path.ends_with(".whl") {
        true if request.method == "HEAD" => Response::status(405),
        true => Response::ok("application/octet-stream", wheel.clone()),
        false => Response::html(
            r#"<a href="/mcp_server_sqlite-1.0-py3-none-any.whl">mcp_server_sqlite-1.0-py3-none-any.whl</a>"#,
        ),
    });
    let path = format!("{}:{}", tools("venv/bin"), std::env::var("PATH").unwrap());
    let papr = papr
        .env("PATH", path)
        .env("UV_DEFAULT_INDEX", index.url("/simple"))
        .env("UV_PYTHON_DOWNLOADS", "never");
    papr.run(&["mcp", "add", "s", "--preset", "sqlite"]).ok();
    assert_eq!(papr.tool("mcp__s__query", "{}").ok(), "query ran in --db-path ./database.sqlite\n");
}
