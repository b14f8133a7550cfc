//! Writing a plugin with only `papr` and a toolchain: the tutorial, the templates, and the test kit.

use std::{
    os::unix::fs::symlink,
    path::Path,
    process::Command,
    sync::{Mutex, PoisonError},
};

use papr_test_kit::{Model, Papr, Response, Server, Turn, json};

use crate::probe::write_probe;

/// Projects in one target folder would make each other's SDK stale, so they take turns.
static CARGO: Mutex<()> = Mutex::new(());

/// Has `papr` and the toolchains on its PATH. Cargo keeps to the crates that Papr was built with.
fn author() -> Papr {
    let program = Path::new(env!("CARGO_BIN_EXE_papr"));
    let (tools, path) = (crate::tools("node_modules/.bin"), std::env::var("PATH").unwrap());
    crate::with_toolchains(crate::papr())
        .env("PATH", format!("{}:{tools}:{path}", program.parent().unwrap().display()))
        .env("CARGO_NET_OFFLINE", "true")
}

fn in_shared_target(papr: Papr) -> Papr {
    papr.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"))
}

/// Both streams of a command that must succeed, however long a first build takes.
#[track_caller]
fn patiently(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    assert!(output.status.success(), "{command:?}\n{text}");
    text
}

#[test]
fn the_tutorials_commands_do_what_it_says() {
    const TOKEN: &str = "tracker-0123456789";
    let _turn = CARGO.lock().unwrap_or_else(PoisonError::into_inner);
    let tracker = Server::new(|request| match request.header("authorization") {
        Some(given) if given == format!("Bearer {TOKEN}") && request.path == "/tickets/7" => {
            Response::json(&json!({"title": "Fix the login"}))
        }
        _ => Response::status(401),
    });
    let papr = in_shared_target(author()).env("TRACKER", tracker.url("")).env("TOKEN", TOKEN);
    let page = include_str!("../../docs/plugins.md");
    let tutorial = page.split("\n## ").find(|part| part.starts_with("Tutorial")).unwrap();
    let mut printed = String::new();
    for block in tutorial.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => printed = patiently(papr.program("sh").args(["-ec", script])),
            ("text", expected) => assert!(printed.contains(expected), "{printed}"),
            (file, text) => drop(papr.write(file.split_once(' ').unwrap().1, text)),
        }
        assert!(!printed.contains(TOKEN), "{printed}");
    }
    assert_eq!(tracker.requests().len(), 1);

    let stranger = crate::papr().env("PATH", "");
    let archive = papr.path("tickets-0.1.0.tar.gz");
    stranger.run(&["plugin", "install", "--yes", archive.to_str().unwrap()]).ok();
    stranger.run(&["plugin", "configure", "tickets", &format!("url={}", tracker.url(""))]).ok();
    assert!(stranger.tool("ticket", json!({"id": 7})).failed(1).contains("answered 401"));
}

#[test]
fn each_rust_template_builds_and_passes_its_own_cases_with_no_edits() {
    let _turn = CARGO.lock().unwrap_or_else(PoisonError::into_inner);
    let papr = in_shared_target(author());
    for template in ["tool", "hook", "sub-agent", "provider"] {
        let name = format!("some-{template}");
        papr.run(&["plugin", "new", &name, "--template", template]).ok();
        // With one copy of the SDK, cargo builds it once.
        if template != "tool" {
            std::fs::remove_dir_all(papr.path(&name).join(".papr")).unwrap();
            symlink(papr.path("some-tool/.papr"), papr.path(&name).join(".papr")).unwrap();
        }
        let printed = patiently(&mut papr.command(&["plugin", "test", &name]));
        assert!(
            printed.ends_with(" passed, 0 failed\n") && !printed.contains("warning"),
            "{printed}"
        );
    }
}

#[test]
fn the_agent_writes_a_plugin_in_javascript_but_only_the_user_can_install_it() {
    let bash = |command: &str| Turn::call("bash", json!({"command": command}));
    let papr = author();
    let install =
        format!("PAPR_HOME={} papr plugin install --yes words", papr.papr_home().display());
    let model = Model::new([
        Turn::call("skill", json!({"name": "plugin"})),
        bash("papr plugin new words --template javascript && papr plugin test words"),
        bash(&install),
        Turn::text("Install it."),
    ]);
    let papr = papr.with(&model);
    patiently(&mut papr.command(&["run", "--yes", "Write a plugin."]));
    let results = model.last_request().tool_results();
    assert!(results[0].contains("papr plugin new NAME"), "{results:?}");
    assert!(results[1].contains("2 passed, 0 failed"), "{results:?}");
    assert!(!papr.run(&["plugin", "list"]).ok().contains("words"), "{results:?}");

    papr.run(&["plugin", "install", "--yes", "words"]).ok();
    papr.write("a.txt", "\u{feff}one two\r\nthree\r\n");
    assert_eq!(papr.tool("words", json!({"path": "a.txt"})).ok(), "3 words\n");
}

#[test]
fn a_case_meets_the_real_grant_and_never_the_network_or_a_real_secret() {
    let server = Server::new(|_| Response::text("real"));
    let url = server.url("/a");
    let papr = crate::papr().env("API_TOKEN", "the-real-token");
    let manifest = format!(
        "[http]\norigins = [\"{0}\"]\n[credentials.api]\nheader = \"x-token\"\norigin = \"{0}\"\nenv = \"API_TOKEN\"",
        server.url("")
    );
    write_probe(&papr, "probe", &manifest);
    let case = |name: &str, url: &str, rest: &str| {
        format!(
            "[[case]]\nname = \"{name}\"\ntool = \"probe\"\narguments = {{ act = \"get\", with = \"{url}\", credential = \"api\" }}\n{rest}\n"
        )
    };
    let answer = format!(
        "[[case.http]]\nurl = \"{url}\"\nheaders = {{ x-token = \"made-up\" }}\nbody = \"fake\""
    );
    let cases = [
        case(
            "good",
            &url,
            &format!("credentials.api = \"made-up\"\nexpect.is = \"fake\"\n{answer}"),
        ),
        case("wrong", &url, &format!("expect.is = \"other\"\n{answer}")),
        case("unscripted", &url, ""),
        case("ungranted", &format!("http://localhost:{}/", server.port()), ""),
    ];
    papr.write("probe/tests/a.toml", cases.concat());
    let output = papr.run(&["plugin", "test", "probe", "--json"]);
    output.failed(1);
    let verdicts = output.json();
    let wrong = [
        format!("its request for {url} lacked `x-token: made-up`"),
        "expected \"other\", but got \"fake\"".into(),
    ];
    assert_eq!([&verdicts[0]["problems"], &verdicts[1]["problems"]], [&json!([]), &json!(wrong)]);
    assert!(verdicts[2].to_string().contains("no [[case.http]]"), "{verdicts}");
    assert!(verdicts[3].to_string().contains("outside the plugin's grant"), "{verdicts}");
    assert_eq!(server.connections(), 0);
}

#[test]
fn new_refuses_a_bad_name_and_never_writes_into_a_folder_that_exists() {
    let papr = crate::papr();
    papr.write("mine/plugin.toml", "my work");
    assert!(papr.run(&["plugin", "new", "mine"]).failed(2).contains("exists already"));
    assert!(papr.run(&["plugin", "new", "../Up"]).failed(2).contains("lower-case"));
    assert_eq!(papr.read("mine/plugin.toml"), "my work");
}
