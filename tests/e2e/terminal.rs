//! The terminal chat: what it shows, and its editor.

mod dialogs;
mod pty;

use papr_test_kit::{Gate, Model, Running, Turn, json, wait_until};
use pty::*;
use rustix::process::Signal;

use crate::papr;

#[test]
fn a_long_reply_reaches_the_scrollback_once_and_in_order() {
    let items: Vec<_> = (0..100).map(|number| format!("- item {number}\n")).collect();
    let table =
        "\n| Name | Size |\n|---|--:|\n| **汉字** | 7 |\n\n```rust\nfn main() {}\n```\nThe end";
    let gate = Gate::new();
    let model =
        Model::new(
            [Turn::deltas(items.iter().map(String::as_str).chain([table])).then_wait(&gate)],
        );
    let papr = papr().with(&model);
    let terminal = Terminal::chat(&papr, &["list them"]);
    terminal.wait_for("The end").wait_for("Esc to interrupt");
    gate.open();
    let text = terminal.wait_for_end("The end").text();
    let list = items.concat().replace('-', "•");
    let rest = "Name │ Size\n─────┼─────\n汉字 │    7\n\n  fn main() {}\n\nThe end\n\n────";
    assert!(text.contains(&format!("› list them\n\n{list}\n{rest}")), "{text}");
    assert!(terminal.bytes().contains("\x1b[0;35mfn"));
    assert!(!terminal.bytes().contains("\x1b[?1049h"));
}

#[test]
fn calls_show_their_diff_their_live_output_and_the_todo_list() {
    let model = Model::new([
        Turn::call("todo", json!({"tasks": [{"id": "1", "title": "Change the word"}]})),
        Turn::call("edit", json!({"path": "a.txt", "search": "two", "replace": "three"})),
        Turn::call("bash", json!({"command": "seq 101 120; until [ -e go ]; do sleep 0.05; done"})),
        Turn::text("All done."),
    ]);
    let papr = papr().with(&model);
    papr.write("a.txt", "one\ntwo\n");
    let terminal = Terminal::chat(&papr, &["--yes", "go"]);
    terminal.wait_for("● edit a.txt · +1 -1\n   1   one\n   2 - two\n   2 + three\n");
    terminal.wait_for("│ 119\n  │ 120\n").wait_for("] Change the word");
    papr.write("go", "");
    let text = terminal.wait_for_end("All done.").text();
    assert!(text.contains("… 15 more lines") && !text.contains("│ 101"), "{text}");
    terminal.press("\x0f").wait_for("│ 101\n  │ 102\n");
}

#[test]
fn escape_sequences_from_the_model_a_tool_or_a_paste_are_shown_and_not_obeyed() {
    let model = Model::new([
        Turn::call("bash", json!({"command": r"printf 'out\033]0;title\007\n'"})),
        Turn::text("said\x1b[2J &#27;[3J\n```sh\ncode\x1b[?1049h\n```"),
    ]);
    let papr = papr().with(&model);
    let terminal = Terminal::chat(&papr, &["--yes"]);
    terminal.paste("typed\x1b[5m").wait_for("› typed␛[5m").press(ENTER);
    terminal.wait_for("out␛]0;title␇").wait_for("said␛[2J ␛[3J").wait_for("code␛[?1049h");
    for sequence in ["\x1b]", "\x07", "\x1b[2J", "\x1b[3J", "\x1b[?1049h", "\x1b[5m"] {
        assert!(!terminal.bytes().contains(sequence), "{sequence:?}");
    }
}

#[test]
fn no_color_leaves_out_every_colour() {
    let model = Model::new([Turn::text("`code`\n```rust\nfn main() {}\n```\nDone.")]);
    let papr = papr().with(&model).env("NO_COLOR", "1");
    let terminal = Terminal::chat(&papr, &["hi"]);
    let bytes = terminal.wait_for_end("Done.").bytes();
    let codes =
        bytes.split("\x1b[0;").skip(1).flat_map(|rest| rest.split('m').next().unwrap().split(';'));
    assert_eq!(codes.map(|code| code.parse::<u8>().unwrap()).max(), Some(2));
}

#[test]
fn esc_interrupts_keeps_the_partial_reply_and_gives_back_what_was_queued() {
    let model = Model::new([Turn::text("Half of it").then_stall(), Turn::text("Second answer.")]);
    let papr = papr().with(&model);
    let terminal = Terminal::chat(&papr, &["first"]);
    terminal.wait_for("Half of it").press("second\t").wait_for("↳ second");
    terminal.press(ESC).wait_for_end("Half of it\n\n! Interrupted.").wait_for("─\n› second\n─");
    terminal.press(ENTER).wait_for("Second answer.");
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn enter_steers_a_running_turn_and_tab_queues_the_next() {
    let gate = Gate::new();
    let model = Model::new([
        Turn::call("list", json!({})).after(&gate),
        Turn::text("One."),
        Turn::text("Two."),
    ]);
    let papr = papr().with(&model);
    let terminal = Terminal::chat(&papr, &["start"]);
    model.wait_for_requests(1);
    terminal.press("afterwards\t").send("meanwhile").wait_for("↳ meanwhile");
    gate.open();
    terminal.wait_for("› meanwhile\n\nOne.\n\n› afterwards\n\nTwo.");
    assert!(!model.request(1).text().contains("afterwards"));
}

#[test]
fn a_provider_error_shows_in_place_and_the_prompt_is_kept() {
    let model = Model::new([Turn::error(400, "the service is unwell"), Turn::text("Better now.")]);
    let papr = papr().with(&model);
    let terminal = Terminal::chat(&papr, &[]);
    terminal.send("my long prompt").wait_for_end("the service is unwell");
    terminal.wait_for("─\n› my long prompt\n─").press(ENTER).wait_for("Better now.");
}

#[test]
fn a_paste_is_not_sent_until_enter_and_then_is_sent_whole() {
    let model = Model::new([Turn::text("Got it.")]);
    let papr = papr().with(&model);
    let long: String = (0..3000).map(|number| format!("row {number}\r")).collect();
    let terminal = Terminal::chat(&papr, &[]);
    terminal.paste("one\r\ntwo").press("\\\r").paste(&long).press("\x1b[13;2uend");
    terminal.wait_for("› one\n  two\n  [Paste 1: 3000 lines]\n  end\n");
    assert!(model.requests().is_empty());
    terminal.press(ENTER).wait_for("Got it.");
    let whole = format!("one\ntwo\n{}\nend", long.replace('\r', "\n"));
    assert!(model.request(0).user_texts().iter().any(|text| text.contains(&whole)));
}

#[test]
fn wide_characters_wrap_and_move_the_cursor_by_their_width() {
    let model = Model::new([Turn::text("汉".repeat(45))]);
    let papr = papr().with(&model);
    let terminal = Terminal::chat(&papr, &[]);
    terminal.press("汉字🙂e\u{301}x\x7f\x7f\x1b[D!").wait_for("› 汉字!🙂\n");
    assert_eq!(terminal.screen().cursor_position().1, 7);
    terminal.press(ENTER).wait_for(&format!("\n{}\n{}\n", "汉".repeat(40), "汉".repeat(5)));
}

#[test]
fn a_resize_lays_out_the_live_rows_anew_and_leaves_no_copy_of_them() {
    let model = Model::new([Turn::text("Earlier answer.")]);
    let papr = papr().with(&model);
    let terminal = Terminal::chat(&papr, &["hi"]);
    terminal
        .wait_for_end("Earlier answer.")
        .press(&"word ".repeat(10))
        .press("last")
        .wait_for("last");
    for (columns, rows) in [(40, 24), (100, 30)] {
        terminal.resize(columns, rows);
        let rule = format!("\n{}\n", "─".repeat(columns.into()));
        let text =
            terminal.wait_for(&format!("{rule}› word")).wait_for(&format!("last{rule}")).text();
        let counts = ["Earlier answer.", "word", "agent"].map(|part| text.matches(part).count());
        assert_eq!(counts, [1, 10, 1], "{text}");
    }
    terminal.resize(3, 2);
    terminal.press("\x15/").press(ESC).press("\x15still here");
    terminal.resize(80, 24);
    terminal.wait_for("› still here");
}

#[test]
fn narrowing_tmux_which_folds_its_rows_neither_loses_nor_repeats_any() {
    let model = Model::new([Turn::text("Line\n".repeat(30) + "Earlier answer.")]);
    let papr = papr().with(&model);
    let socket = papr.root().join("tmux");
    let tmux = |args: &[&str]| {
        Running::new(papr.program("tmux").arg("-uS").arg(&socket).args(args)).wait().ok()
    };
    let text = || tmux(&["capture-pane", "-p", "-S", "-"]);
    // The time limit ends tmux too, should the test fail.
    let chat = ["timeout", "--foreground", "300", env!("CARGO_BIN_EXE_papr"), "hi"];
    tmux(&[&["new-session", "-d", "-x", "80", "-y", "24"][..], &chat].concat());
    wait_until(|| text().contains("Earlier answer.") && text().contains("Ask anything"));
    tmux(&["send-keys", &("word ".repeat(20) + "last")]);
    wait_until(|| text().contains("last"));
    tmux(&["resize-window", "-x", "30"]);
    wait_until(|| text().contains(&format!("last\n{}\nagent", "─".repeat(30))));
    let text = text();
    tmux(&["kill-server"]);
    assert!(
        text.contains(&format!("Line\nEarlier answer.\n\n{}\n› word", "─".repeat(30))),
        "{text}"
    );
    assert_eq!(text.matches("word").count(), 20, "{text}");
}

#[test]
fn history_and_the_conversation_come_back_in_the_next_run() {
    let model = Model::new([Turn::text("First answer.")]);
    let papr = papr().with(&model);
    let mut terminal = Terminal::chat(&papr, &[]);
    terminal.send("remember me").wait_for_end("First answer.").press("\x04");
    assert_eq!(terminal.ends_restored(), Some(0));
    assert!(terminal.text().contains("papr --session "));

    let terminal = Terminal::chat(&papr, &["--continue", "--mode", "ask"]);
    terminal.wait_for("› remember me\n\nFirst answer.").wait_for("\nask · ");
    terminal.press("draft").press(UP).wait_for("─\n› remember me\n─");
    terminal.press("\x1b[B").wait_for("─\n› draft\n─");
}

#[test]
fn commands_and_paths_are_completed() {
    let model = Model::new([]);
    let papr = papr().with(&model);
    papr.write("src/parser.rs", "").write("src/lexer.rs", "");
    let terminal = Terminal::chat(&papr, &[]);
    terminal
        .press("see @prs")
        .wait_for("› src/parser.rs")
        .press("\t")
        .wait_for("› see @src/parser.rs\n");
    terminal.press("\x15/hel").wait_for("List the commands").press(ENTER).wait_for("Keys\n  Enter");
    terminal.send("/nonsense").wait_for("✗ ").wait_for("─\n› /nonsense\n─");
    assert!(model.requests().is_empty());
}

#[test]
fn the_terminal_is_restored_after_keys_and_signals_even_in_mid_turn() {
    let model = Model::from_fn(|_| Turn::text("Still going").then_stall());
    let papr = papr().with(&model);
    for keys in ["/exit\r", "\x03\x03"] {
        let mut terminal = Terminal::chat(&papr, &[]);
        terminal.press(keys);
        assert_eq!(terminal.ends_restored(), Some(0));
    }
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let mut terminal = Terminal::chat(&papr, &["go"]);
        terminal.wait_for("Still going").signal(signal);
        assert_eq!(terminal.ends_restored(), Some(130));
        assert!(terminal.text().contains("Still going"));
    }
}

#[test]
fn without_a_terminal_each_line_is_a_turn_of_one_session() {
    let model = Model::new([Turn::text("One."), Turn::text("Two.")]);
    let papr = papr().with(&model);
    assert_eq!(papr.run_with_input(&[], "\u{feff}first\r\n\r\nsecond").ok(), "One.\nTwo.\n");
    assert_eq!(model.request(1).assistant_texts(), ["One."]);
}
