//! The terminal chat's set-up, approvals, questions and pickers.

use papr_test_kit::{Gate, Model, Turn, json};

use super::pty::*;
use crate::papr;

/// The hint of a dialog that has the keyboard.
const READY: &str = "Esc to decline";

#[test]
fn a_first_run_connects_with_a_hidden_key_and_then_sends_the_prompt() {
    let model = Model::from_fn(|request| match request.header("authorization") {
        Some("Bearer right-key") => Turn::text("Hello there."),
        _ => Turn::error(401, "that key is unknown"),
    });
    let papr = papr();
    let terminal = Terminal::open(&papr, &["say hello"]);
    terminal
        .wait_for("Connect a model provider")
        .press("custom")
        .wait_for("Filter: custom\n› custom");
    terminal.press(ENTER).wait_for("Address for custom").send(&model.base_url());
    terminal.wait_for("Key for custom").press("wrong-key").wait_for("› •••••••••\n").press(ENTER);
    terminal.wait_for("Model for custom").press(ENTER).wait_for("unknown");
    // All at once: the key must not land in the editor between two dialogs.
    terminal.press("\r\x1b[200~right-key\n\x1b[201~\r\r");
    terminal.wait_for("custom/test-model").wait_for_end("› say hello\n\nHello there.");
    assert!(!terminal.bytes().contains("-key"));
    assert_eq!(papr.run(&["config", "get", "providers.custom.model"]).ok(), "test-model\n");
    assert_eq!(papr.run(&["run", "again"]).ok(), "Hello there.\n");
}

#[test]
fn an_approval_shows_the_real_action_and_takes_one_key() {
    let read = |name| Turn::call("read", json!({"path": format!("../outside/{name}")}));
    let remove = Turn::call("bash", json!({"command": "rm -rf src"}));
    let model = Model::new([remove, read("a"), read("b"), read("c"), Turn::text("Finished.")]);
    let papr = papr().with(&model);
    papr.write("src/main.rs", "");
    for name in ["a", "b", "c"] {
        papr.write(format!("../outside/{name}"), format!("text of {name}"));
    }
    let terminal = Terminal::chat(&papr, &["go"]);
    let folder = format!("Folder: {}", papr.workspace().display());
    for (action, fact, key) in [
        ("Run `rm -rf src`", folder.as_str(), "y"),
        ("outside/a", "Asked by: files", "n"),
        ("outside/b", "outside the workspace", "w"),
    ] {
        terminal.wait(action, |text| {
            let dialog = text.split_once("Allow this?").map_or("", |(_, dialog)| dialog);
            [action, fact, READY].iter().all(|part| dialog.contains(part))
        });
        terminal.press(key);
    }
    terminal.wait_for_end("Finished.");
    assert!(!papr.exists("src"));
    let told = ["a", "b", "c"]
        .map(|name| model.last_request().text().contains(&format!("text of {name}")));
    assert_eq!(told, [false, true, true]);

    terminal.send("/rights").wait_for("this session").press(ENTER).wait_for("Revoked read:");
    terminal.send("/rights").wait_for("No right is remembered");
}

#[test]
fn keys_meant_for_a_message_do_not_answer_an_approval() {
    let (papr, gate) = (papr(), Gate::new());
    papr.write("src/main.rs", "");
    let remove = Turn::call("bash", json!({"command": "rm -rf src"}));
    let model = Model::new([remove.after(&gate), Turn::text("Finished.")]);
    let papr = papr.with(&model);
    let terminal = Terminal::chat(&papr, &["remove it"]);
    terminal.press("and s").wait_for("› and s");
    gate.open();
    terminal.wait_for("Tab to answer").press("ay yes always").wait_for("› and say yes always");
    terminal.press("\t").wait_for(READY).press(ESC).wait_for_end("Finished.");
    assert!(papr.exists("src/main.rs"));
    assert!(terminal.text().contains("› and say yes always"));
}

#[test]
fn questions_show_a_tall_diff_whole_and_take_keys_or_text() {
    let diff: String = (0..40).map(|number| format!("+added {number}\n")).collect();
    let options = json!([{"label": "Merge"}, {"label": "Discard"}, {"label": "Keep"}]);
    let ask = |text: &str, multiple| {
        Turn::call("question", json!({"question": text, "options": options, "multiple": multiple}))
    };
    let model = Model::new([
        ask(&format!("Review:\n```diff\n{diff}```"), false),
        ask("Which ones?", true),
        ask("Anything else?", false),
        Turn::text("Thanks."),
    ]);
    let papr = papr().with(&model);
    let terminal = Terminal::chat(&papr, &["ask me"]);
    terminal.wait_for(READY).wait_for(&diff.replace('+', "  +")).press("2");
    assert!(terminal.bytes().contains("\x1b[0;32m+added 0"));
    terminal.wait_for("Space ticks").press("13\r");
    terminal
        .wait_for("\nAnything else?")
        .wait_for("Press a key")
        .send("omy own")
        .wait_for("Thanks.");
    let answers =
        ["Discard", "Merge; Keep", "my own"].map(|answer| format!("The user answered: {answer}"));
    assert_eq!(model.last_request().tool_results(), answers);
}

#[test]
fn shift_tab_enters_plan_mode_and_one_key_accepts_the_plan() {
    let model = Model::new([
        Turn::text("1. Write the file"),
        Turn::call("write", json!({"path": "a.txt", "content": "planned"})),
        Turn::text("Carried out."),
    ]);
    let papr = papr().with(&model);
    let terminal = Terminal::chat(&papr, &[]);
    terminal.press(SHIFT_TAB).wait_for("\nplan · ").send("plan it").wait_for("Ctrl+G accepts");
    terminal.press("\x07").wait_for_end("Carried out.").wait_for("\nagent · ");
    assert_eq!(papr.read("a.txt"), "planned");
}

#[test]
fn a_rewind_is_previewed_and_then_restores_the_file_and_the_prompt() {
    let model = Model::new([
        Turn::call("edit", json!({"path": "a.txt", "search": "old", "replace": "new"})),
        Turn::text("Changed."),
    ]);
    let papr = papr().with(&model);
    papr.write("a.txt", "old\n");
    let terminal = Terminal::chat(&papr, &["change it"]);
    terminal.wait_for_end("Changed.").send("/checkpoints").wait_for("1. change it  1 file");
    terminal.press(ENTER).wait_for("restore       a.txt").wait_for(READY);
    assert_eq!(papr.read("a.txt"), "new\n");
    terminal.press("y").wait_for("Rewound to before message 1").wait_for("─\n› change it\n─");
    assert_eq!(papr.read("a.txt"), "old\n");
    terminal.send("\x15/redo").wait_for(READY).press("y").wait_for("Undid the last rewind");
    assert_eq!(papr.read("a.txt"), "new\n");
}

#[test]
fn pickers_change_the_session_the_model_and_the_effort() {
    let model = Model::new([
        Turn::text("About apples."),
        Turn::text("About pears."),
        Turn::text("More apples."),
    ]);
    let papr = papr().with(&model);
    let terminal = Terminal::chat(&papr, &["apples"]);
    terminal.wait_for_end("About apples.").send("/clear");
    terminal.wait("a new session", |text| text.matches("Papr 0").count() == 2);
    terminal.send("pears").wait_for_end("About pears.");
    assert!(!model.request(1).text().contains("apples"));

    terminal.send("/session").wait_for("› apples  just now").press(ENTER);
    terminal.wait("the replay", |text| text.matches("About apples.").count() == 2);
    terminal.send("/models").wait_for("test-model").wait_for("Filter:").press(ESC);
    terminal.send("/models other").wait_for("Papr now uses openai/other");
    terminal.send("/variants").wait_for("Filter:").send("high").wait_for("openai/other high");
    terminal.send("more").wait_for("More apples.");
    let request = model.request(2);
    assert_eq!(
        (request.model(), request.assistant_texts()),
        ("other".into(), vec!["About apples.".into()])
    );
    assert_eq!(request.json()["reasoning_effort"], "high");
}

#[test]
fn an_untrusted_project_is_trusted_only_by_its_own_key() {
    let model = Model::new([]);
    let papr = papr().with(&model);
    papr.write(".CodePapr/config.toml", "max_rounds = 7\n");
    let terminal = Terminal::open(&papr, &[]);
    terminal
        .wait_for("  .CodePapr/config.toml")
        .wait_for(READY)
        .press(ENTER)
        .wait_for("Ask anything");
    papr.run(&["trust", "--status"]).failed(1);
    terminal.send("/trust").wait_for(READY).press("y").wait_for("are trusted");
    papr.run(&["trust", "--status"]).ok();
}
