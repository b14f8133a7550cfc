//! Secrets stay out of commands' environments, tool results and the log. Every secret here is made up.

use papr_test_kit::{Model, Papr, Turn, json};

use crate::papr;

const SECRET: &str = "Zx81-made-up-value";
const MASK: &str = "[papr-masked:API_TOKEN]";

fn project() -> Papr {
    let papr = papr();
    papr.write(".env", format!("PORT=3000\nAPI_TOKEN={SECRET}\n"));
    papr
}

#[test]
fn a_command_sees_no_secret_variable_unless_it_is_passed_on() {
    let papr = papr()
        .env("OPENAI_API_KEY", "made-up-1")
        .env("DEPLOY_TOKEN", "made-up-2")
        .env("COLOUR", "teal");
    let arguments = r#"{"command": "printenv"}"#;
    let seen = papr.tool("bash", arguments).ok();
    assert!(
        seen.contains("COLOUR=teal") && !seen.contains("API_KEY") && !seen.contains("DEPLOY_TOKEN")
    );
    let arguments = r#"{"command": "echo ${#DEPLOY_TOKEN} ${#OPENAI_API_KEY} $DEPLOY_TOKEN"}"#;
    let seen = papr.run(&["tool", "--allow", "env:DEPLOY_TOKEN", "bash", arguments]).ok();
    assert_eq!(seen, "9 0 [papr-masked:DEPLOY_TOKEN]\n");
}

#[test]
fn a_program_can_load_dotenv_but_what_it_prints_is_masked() {
    let command = ". ./.env; echo $PORT ${#API_TOKEN} $API_TOKEN";
    assert_eq!(
        project().tool("bash", json!({"command": command})).ok(),
        format!("3000 18 {MASK}\n")
    );
}

#[test]
fn printing_dotenv_asks_and_is_masked_even_then() {
    let (papr, arguments) = (project(), r#"{"command": "cat .env"}"#);
    assert!(papr.tool("bash", arguments).failed(1).contains("a file of secrets"));
    assert_eq!(
        papr.run(&["tool", "--yes", "bash", arguments]).ok(),
        format!("PORT=3000\nAPI_TOKEN={MASK}\n")
    );
}

#[test]
fn a_dotenv_in_a_subfolder_is_masked_too() {
    let papr = papr();
    papr.write("apps/web/.env.local", format!("API_TOKEN={SECRET}\n"))
        .write("apps/web/copy.txt", SECRET);
    assert!(!papr.tool("bash", json!({"command": "grep -r Zx81 ."})).ok().contains(SECRET));
    let right = format!("read:{}", papr.path("apps/web/.env.local").display());
    for path in ["apps/web/.env.local", "apps/web/copy.txt"] {
        let result =
            papr.run(&["tool", "--allow", &right, "read", &json!({"path": path}).to_string()]).ok();
        assert!(result.contains(MASK), "{result}");
    }
}

#[test]
fn no_request_event_or_log_holds_a_secret_that_tools_came_across() {
    let split = ". ./.env; printf %s ${API_TOKEN:0:8}; sleep 0.2; echo ${API_TOKEN:8}";
    let model = Model::new([
        Turn::call("bash", json!({"command": split})),
        Turn::call("read", json!({"path": "copy.txt"})),
        Turn::call("grep", json!({"query": "token"})),
        Turn::call("edit", json!({"path": "copy.txt", "search": "token", "replace": "key"})),
        Turn::text("Done."),
    ]);
    let papr = project().with(&model);
    papr.write("copy.txt", format!("token {SECRET} and {}\n", Papr::KEY));
    let events = papr.run(&["run", "--json", "Go."]).ok();
    let log = papr.run(&["sessions", "show", "--json"]).ok();
    assert!(model.last_request().tool_results()[..3].iter().all(|result| result.contains(MASK)));
    for text in [model.last_request().text(), events, log] {
        assert!(
            text.contains(MASK) && !text.contains(&SECRET[..8]) && !text.contains(Papr::KEY),
            "{text}"
        );
    }
    assert_eq!(papr.read("copy.txt"), format!("key {SECRET} and {}\n", Papr::KEY));
}

#[test]
fn a_mask_is_never_written_into_a_file() {
    let papr = project();
    papr.write("a.txt", "token");
    for (tool, arguments) in [
        ("write", json!({"path": "b.txt", "content": MASK})),
        ("edit", json!({"path": "a.txt", "search": "token", "replace": MASK})),
        ("bash", json!({"command": format!("echo '{MASK}' > b.txt")})),
    ] {
        assert!(papr.tool(tool, arguments).failed(1).contains("mask"), "{tool}");
    }
    assert!(papr.read("a.txt") == "token" && !papr.exists("b.txt"));
}

#[test]
fn keys_and_tokens_that_a_tool_comes_across_are_masked() {
    let (papr, random) = (papr(), "MadeUp42".repeat(8));
    papr.git_init();
    let key = format!("-----BEGIN PRIVATE KEY-----\n{random}\n-----END PRIVATE KEY-----\n");
    papr.write("staged.txt", key.replace("42", "43")).git(&["add", "staged.txt"]);
    papr.write("certs/server.key", key)
        .write(".pgpass", "db:5432:app:me:MadeUp-password\n")
        .write(".npmrc", "//example.com/:_authToken=MadeUp-login\n")
        .write(
            papr.home().join(".bashrc"),
            format!("export A=sk-proj-{}\n", random.replace("42", "44")),
        );
    for (tool, arguments) in [
        ("bash", json!({"command": "grep -rI . . --exclude-dir=.git"})),
        ("bash", json!({"command": "git diff --cached"})),
        ("bash", json!({"command": "cat ~/.bashrc"})),
        ("read", json!({"path": ".npmrc"})),
    ] {
        let seen = papr.tool(tool, arguments).ok();
        assert!(seen.contains("[papr-masked:") && !seen.contains("MadeUp"), "{seen}");
    }
}
