//! Checkpoints and `papr rewind`, with the real file tools and shell.

use papr_test_kit::{Gate, Model, Papr, Turn, json, wait_until};

use crate::papr;

fn edit(search: &str, replace: &str) -> Turn {
    Turn::call("edit", json!({"path": "a.txt", "search": search, "replace": replace}))
}

fn create(path: &str) -> Turn {
    Turn::call("write", json!({"path": path, "content": "new\n"}))
}

const START: &str = "one\r\ntwo\r\nthree\r\nfour\r\nfive";

/// Two turns have run. The model answers any later one.
fn after_two_turns() -> (Papr, Model) {
    let done = || Turn::text("Done.");
    let script = [
        edit("one", "ONE"),
        done(),
        edit("five", "FIVE"),
        create("sub/b.txt"),
        done(),
        done(),
        done(),
    ];
    let model = Model::new(script);
    let papr = papr().with(&model);
    papr.write("a.txt", START);
    papr.run(&["run", "First change"]).ok();
    papr.run(&["run", "--continue", "Second change"]).ok();
    (papr, model)
}

fn next_request(papr: &Papr, model: &Model) -> String {
    papr.run(&["run", "--continue", "And now?"]).ok();
    model.last_request().json()["messages"].to_string()
}

#[test]
fn it_previews_and_changes_nothing_until_it_is_confirmed() {
    let (papr, _model) = after_two_turns();
    let preview = "Rewind to before message 2: Second change\n  restore       a.txt\n  delete        sub/\n  \
                   delete        sub/b.txt\n  set aside     1 message and its replies\n";
    assert_eq!(papr.run(&["rewind", "--dry-run"]).ok(), preview);
    let unconfirmed = papr.run(&["rewind"]).failed(2);
    assert!(unconfirmed.starts_with(preview) && unconfirmed.contains("--yes"), "{unconfirmed}");
    assert!(papr.exists("sub/b.txt"));
    assert!(papr.run(&["rewind", "--to", "3", "--yes"]).failed(2).contains("messages 1 to 2"));
    let listed = papr.run(&["rewind", "--list", "--json"]).json();
    assert_eq!(
        [&listed[0]["files"], &listed[1]["files"]],
        [&json!(["a.txt"]), &json!(["a.txt", "sub/b.txt"])]
    );
}

#[test]
fn files_and_conversation_go_back_and_an_undo_returns_both() {
    let (papr, model) = after_two_turns();
    papr.run(&["rewind", "--yes"]).ok();
    assert_eq!(papr.read("a.txt"), START.replace("one", "ONE"));
    assert!(!papr.exists("sub"));
    let sent = next_request(&papr, &model);
    assert!(sent.contains("First change") && !sent.contains("Second change"), "{sent}");

    let undone = papr.run(&["rewind", "--undo", "--yes", "--json"]).json();
    assert_eq!([&undone["messages_restored"], &undone["messages_removed"]], [1, 1]);
    assert_eq!(papr.read("sub/b.txt"), "new\n");
    assert!(next_request(&papr, &model).contains("Second change"));
    assert!(papr.run(&["rewind", "--undo", "--yes"]).failed(1).contains("no rewind to undo"));

    papr.run(&["rewind", "--to", "1", "--yes"]).ok();
    assert_eq!(papr.read("a.txt"), START);
}

#[test]
fn files_or_conversation_can_go_back_alone() {
    let (papr, model) = after_two_turns();
    papr.run(&["rewind", "--conversation", "--yes"]).ok();
    assert!(papr.exists("sub/b.txt"));
    papr.run(&["rewind", "--files", "--yes"]).ok();
    assert_eq!(papr.read("a.txt"), START);
    let sent = next_request(&papr, &model);
    assert!(sent.contains("First change") && !sent.contains("Second change"), "{sent}");
    assert!(sent.contains("The user changed files"), "{sent}");
}

#[test]
fn the_users_edit_is_merged_and_a_conflict_stops_the_rewind() {
    let (papr, _model) = after_two_turns();
    papr.write("a.txt", papr.read("a.txt").replace("three", "mine")).write("sub/b.txt", "mine\n");
    let stopped = papr.run(&["rewind", "--to", "1", "--yes"]).failed(1);
    assert!(stopped.contains("conflict      sub/b.txt (new, and changed since)"), "{stopped}");
    assert!(papr.read("a.txt").starts_with("ONE"));

    papr.run(&["rewind", "--to", "1", "--yes", "--partial"]).ok();
    assert_eq!(
        [papr.read("a.txt"), papr.read("sub/b.txt")],
        [START.replace("three", "mine"), "mine\n".into()]
    );
}

#[test]
fn undo_and_redo_are_commands_too() {
    let (papr, model) = after_two_turns();
    let command = |text| papr.run(&["run", "--continue", text]);
    assert!(command("/checkpoints").ok().contains("2. Second change (a.txt, sub/b.txt)"));
    assert!(command("/undo 1").ok().starts_with("Rewound to before message 1: First change"));
    assert_eq!(papr.read("a.txt"), START);
    assert!(command("/undo").failed(1).contains("no message to go back to"));
    command("/redo").ok();
    assert!(papr.exists("sub/b.txt"));
    assert!(next_request(&papr, &model).contains("Second change"));
}

#[test]
fn a_turn_that_was_killed_can_be_rewound() {
    let model = Model::new([edit("one", "ONE"), Turn::text("Never.").after(&Gate::new())]);
    let papr = papr().with(&model);
    papr.write("a.txt", START);
    let running = papr.spawn(&["run", "Change it"]);
    model.wait_for_requests(2);
    running.signal("KILL");
    running.wait();
    papr.run(&["rewind", "--yes"]).ok();
    assert_eq!(papr.read("a.txt"), START);
}

#[test]
fn a_turn_that_changes_nothing_makes_no_store() {
    let same = Turn::call("write", json!({"path": "a.txt", "content": "new\n"}));
    let model =
        Model::new([Turn::call("read", json!({"path": "a.txt"})), same, Turn::text("Done.")]);
    let papr = papr().with(&model);
    papr.write("a.txt", "new\n");
    papr.run(&["run", "Look"]).ok();
    assert!(!store(&papr).exists());
    assert!(papr.run(&["rewind", "--yes"]).ok().contains("no file changes"));
}

#[test]
fn without_its_checkpoints_a_rewind_is_refused() {
    let (papr, _model) = after_two_turns();
    let original = papr.run(&["sessions", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    let fork = papr.run(&["sessions", "fork"]).ok();
    assert!(
        papr.run(&["rewind", "--yes", "--session", fork.trim()])
            .failed(1)
            .contains("no checkpoint")
    );
    std::fs::remove_dir_all(store(&papr)).unwrap();
    assert!(
        papr.run(&["rewind", "--yes", "--session", &original]).failed(1).contains("no checkpoint")
    );
    assert!(papr.exists("sub/b.txt"));
}

fn store(papr: &Papr) -> std::path::PathBuf {
    papr.papr_home().join("data/checkpoints")
}

fn bash(command: &str) -> Turn {
    Turn::call("bash", json!({"command": command}))
}

#[test]
fn what_the_shell_did_goes_back_and_what_the_user_did_during_the_turn_stays() {
    let gate = Gate::new();
    let first = "sed -i.bak s/one/ONE/ ../a.txt; mv run.sh moved; ln -s moved link; chmod 600 moved; echo x > ../.env";
    let model =
        Model::new([bash(first), bash("printf ! >> ../a.txt").after(&gate), Turn::text("Done.")]);
    let papr = papr().with(&model);
    papr.write("a.txt", START)
        .write("sub/run.sh", "echo")
        .write(".gitignore", ".env")
        .write(".env", "A=1")
        .git_init();
    let gitdir =
        || papr_test_kit::Running::new(papr.program("ls").args(["-lR", ".git"])).wait().ok();
    let before = gitdir();
    let running = papr.spawn(&["-C", "sub", "run", "--yes", "Go"]);
    model.wait_for_requests(2);
    papr.write("a.txt", papr.read("a.txt").replace("three", "mine")).write("notes", "mine");
    gate.open();
    running.wait().ok();
    assert_eq!(papr.read("sub/link"), "echo");

    // Git's own variables must steer nothing.
    let papr = papr.env("GIT_DIR", "/nowhere").env("GIT_OBJECT_DIRECTORY", "/nowhere");
    papr.run(&["-C", "sub", "rewind", "--yes"]).ok();
    let papr = papr.without_env("GIT_DIR").without_env("GIT_OBJECT_DIRECTORY");
    assert_eq!(
        papr_test_kit::Running::new(papr.program("ls").args(["-lR", ".git"])).wait().ok(),
        before
    );
    assert_eq!(
        [papr.read("a.txt"), papr.read(".env")],
        [START.replace("three", "mine"), "A=1".into()]
    );
    assert_eq!(papr.git(&["status", "--short"]), " M a.txt\n?? notes\n");
}

/// The signal comes while a command runs, which has changed `a.txt`. Then the user writes `notes`.
fn stopped_in_a_command(signal: &str) -> Papr {
    let model = Model::new([bash("echo agent > a.txt; sleep 60")]);
    let papr = papr().with(&model);
    papr.write("a.txt", START);
    let running = papr.spawn(&["run", "--yes", "Go"]);
    wait_until(|| papr.read("a.txt") == "agent\n");
    running.signal(signal);
    running.wait();
    papr.write("notes", "mine");
    papr
}

#[test]
fn a_cancelled_command_is_rewound_like_any_other() {
    let papr = stopped_in_a_command("INT");
    papr.run(&["rewind", "--yes"]).ok();
    assert_eq!([papr.read("a.txt"), papr.read("notes")], [START, "mine"]);
}

#[test]
fn after_a_kill_in_a_command_the_user_chooses_what_goes_back() {
    let papr = stopped_in_a_command("KILL");
    let refused = papr.run(&["rewind", "--yes"]).failed(1);
    assert!(
        refused.contains("a.txt (changed during or after a command that was cut off)"),
        "{refused}"
    );
    papr.run(&["rewind", "--yes", "--partial", "--overwrite", "a.txt"]).ok();
    assert_eq!([papr.read("a.txt"), papr.read("notes")], [START, "mine"]);
}

#[test]
fn the_users_edit_while_a_server_runs_is_not_taken_for_the_servers() {
    let gate = Gate::new();
    let server = Turn::call("bash", json!({"command": "sleep 60", "background": true}));
    let model = Model::new([server, bash("echo agent > a.txt").after(&gate), Turn::text("Done.")]);
    let papr = papr().with(&model);
    papr.write("a.txt", START);
    let running = papr.spawn(&["run", "--yes", "Go"]);
    model.wait_for_requests(2);
    papr.write("notes", "mine");
    gate.open();
    running.wait().ok();
    assert!(papr.run(&["rewind", "--yes"]).ok().contains("keep          notes"));
    assert_eq!([papr.read("a.txt"), papr.read("notes")], [START, "mine"]);
}

#[test]
fn in_the_home_folder_it_says_that_commands_have_no_checkpoints() {
    let model = Model::new([bash("echo agent > a.txt"), Turn::text("Done.")]);
    let papr = papr().with(&model);
    let home = papr.workspace();
    let papr = papr.env("HOME", home);
    let run = papr.run(&["run", "--yes", "Go"]);
    assert!(
        run.stderr.contains("Checkpoints for commands are off, because the workspace is the home"),
        "{run}"
    );
    assert!(papr.run(&["rewind", "--yes"]).failed(1).contains("unknown"));
}

#[test]
fn the_store_prunes_itself_at_its_quota() {
    let fill = || [bash("head -c 400000 /dev/urandom > data"), Turn::text("Done.")];
    let model = Model::new((0..5).flat_map(|_| fill()));
    let papr = papr().with(&model).config("checkpoint_quota_mb = 1");
    papr.write("data", "first").run(&["run", "--yes", "Go"]).ok();
    (0..3).for_each(|_| drop(papr.run(&["run", "--yes", "--continue", "Go"]).ok()));
    let before = papr.read_bytes("data");
    papr.run(&["run", "--yes", "--continue", "Go"]).ok();
    assert!(papr.run(&["rewind", "--yes", "--to", "1"]).failed(1).contains("pruned"));
    papr.run(&["rewind", "--yes"]).ok();
    assert!(papr.read_bytes("data") == before);
}
