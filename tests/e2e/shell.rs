//! The `bash` tool, and what asks before it runs.

use papr_test_kit::{Model, Papr, Turn, Value, json, wait_until};

use crate::papr;

fn bash(papr: &Papr, command: &str) -> papr_test_kit::Output {
    papr.tool("bash", json!({"command": command}))
}

/// Makes these calls in one session, and gives their results.
fn session(calls: &[Value]) -> Vec<String> {
    let turns = calls.iter().map(|arguments| Turn::call("bash", arguments));
    let model = Model::new(turns.chain([Turn::text("Done.")]));
    papr().with(&model).run(&["run", "Go."]).ok();
    model.last_request().tool_results()
}

#[test]
fn both_streams_come_in_order_and_a_failure_gives_its_code() {
    let papr = papr();
    assert_eq!(bash(&papr, "echo one; echo two >&2; echo three").ok(), "one\ntwo\nthree\n");
    assert_eq!(bash(&papr, "true").ok().trim(), "[No output]");
    assert!(bash(&papr, "printf oops; exit 7").failed(1).contains("oops\n[Exit code 7]"));
}

#[test]
fn a_command_runs_in_its_workdir_and_a_missing_one_is_named() {
    let papr = papr();
    papr.write("web/page.txt", "hello\n");
    assert_eq!(
        papr.tool("bash", json!({"command": "cat page.txt", "workdir": "web"})).ok(),
        "hello\n"
    );
    assert!(
        papr.tool("bash", json!({"command": "true", "workdir": "gone"})).failed(1).contains("gone")
    );
}

#[test]
fn a_call_with_nothing_to_do_says_what_is_missing() {
    let papr = papr();
    assert!(papr.tool("bash", "{}").failed(1).contains("`command`"));
    assert!(
        papr.tool("bash", json!({"action": "logs", "job": 99})).failed(1).contains("no job 99")
    );
}

#[test]
fn it_returns_when_the_shell_exits_though_a_child_holds_the_pipe() {
    let papr = papr();
    for command in [
        "sleep 600 & echo ok",
        "setsid sleep 600 & echo ok",
        "(while echo >&2; do sleep 0.01; done) & echo ok",
    ] {
        assert_eq!(bash(&papr, command).ok().trim(), "ok", "{command}");
    }
}

#[test]
fn nothing_waits_for_input_a_pager_or_an_editor() {
    let papr = papr();
    papr.write("a.txt", "a").git_init();
    let command = "cat; read line; git --paginate log --oneline | wc -l; git commit -q --amend; echo $GIT_TERMINAL_PROMPT";
    assert_eq!(bash(&papr, command).ok().split_whitespace().collect::<Vec<_>>(), ["1", "0"]);
}

#[test]
fn a_timeout_keeps_the_output_so_far() {
    let arguments = json!({"command": "echo started; trap '' TERM; sleep 600", "timeout": 2});
    assert!(
        papr()
            .tool("bash", arguments)
            .failed(1)
            .contains("started\n[Timed out after 2 s. Raise `timeout`")
    );
}

#[test]
fn endless_output_is_cut_to_its_ends() {
    let results = session(&[json!({"command": "echo first; yes | head -c 40000000; echo last"})]);
    assert!(results[0].starts_with("first\ny\n") && results[0].ends_with("y\nlast\n"));
    assert!(results[0].len() < 60_000);
}

#[test]
fn output_is_shown_while_the_command_runs() {
    let command = "echo early-$((1 + 1)); until [ -e go ]; do sleep 0.02; done";
    let model = Model::new([Turn::call("bash", json!({"command": command})), Turn::text("Done.")]);
    let papr = papr().with(&model);
    let running = papr.spawn(&["run", "--json", "Go."]);
    wait_until(|| running.stdout().contains("early-2"));
    papr.write("go", "");
    running.wait().ok();
}

#[test]
fn a_job_outlives_its_call_and_can_be_listed_read_and_stopped() {
    let job = "until [ -e go ]; do sleep 0.02; done; echo later; touch said; sleep 600";
    let results = session(&[
        json!({"command": job, "background": true}),
        json!({"command": "touch go; until [ -e said ]; do sleep 0.02; done"}),
        json!({"action": "list"}),
        json!({"action": "logs"}),
        json!({"action": "stop"}),
        json!({"action": "list"}),
    ]);
    let id = results[0].strip_prefix("[Started job ").unwrap().trim_end_matches(']');
    assert_eq!(results[2], format!("Job {id} (running): {job}"));
    assert_eq!(results[3], format!("later\n[Job {id} is running]"));
    assert!(results[4].ends_with(&format!("[Stopped job {id}]")));
    assert!(!results[5].contains("running"));
}

#[test]
fn reading_a_log_can_wait_for_the_job_to_end() {
    let results = session(&[
        json!({"command": "until [ -e go ]; do sleep 0.02; done; sleep 0.3; echo built; exit 3", "background": true}),
        json!({"command": "touch go"}),
        json!({"action": "logs", "timeout": 80}),
    ]);
    assert!(
        results[2].starts_with("built\n[Job ") && results[2].ends_with("ended with exit code 3]")
    );
}

#[test]
fn a_job_that_floods_gives_a_bounded_log() {
    let results = session(&[
        json!({"command": "yes", "background": true}),
        json!({"action": "logs"}),
        json!({"action": "stop_all"}),
    ]);
    assert!(results[1].len() < 60_000 && results[1].ends_with("is running]"));
    assert_eq!(results[2], "Jobs stopped: 1.");
}

#[test]
fn a_blocked_write_names_the_right_and_asking_for_it_works() {
    let papr = papr();
    let folder = papr.home().join("notes");
    papr.write(folder.join("old.txt"), "");
    let command = format!("touch {}/new.txt", folder.display());
    let result = bash(&papr, &command).failed(1);
    assert!(result.contains(&format!("\"allow\": [\"write:{}", folder.display())), "{result}");

    let right = format!("write:{}", folder.display());
    let again = json!({"command": command, "allow": [right]}).to_string();
    assert!(papr.run(&["tool", "--yes", "bash", &again]).failed(1).contains("Denied"));
    assert!(!papr.exists(folder.join("new.txt")));
    papr.run(&["tool", "--allow", &right, "bash", &again]).ok();
    assert!(papr.exists(folder.join("new.txt")));
}

#[test]
fn yes_gives_neither_the_network_nor_a_way_out_of_the_sandbox() {
    let papr = papr();
    for option in ["network", "unconfined"] {
        let arguments = json!({"command": "touch ran", option: true}).to_string();
        assert!(papr.run(&["tool", "--yes", "bash", &arguments]).failed(1).contains("Denied"));
        assert!(!papr.exists("ran"));
    }
}

#[test]
fn a_destructive_command_asks_however_it_is_joined_and_none_of_it_runs() {
    let papr = papr();
    papr.write("docs/a.txt", "a");
    for rest in [
        "; rm -r docs",
        "&& X=1 /bin/rm -r docs",
        "$(rm -r docs)",
        "\nsh -c 'env rm -r docs'",
        "; echo 'open",
    ] {
        let result = bash(&papr, &format!("touch ran {rest}")).failed(1);
        assert!(result.contains("Denied") && result.contains("--yes"), "{result}");
        assert!(papr.exists("docs/a.txt") && !papr.exists("ran"));
    }
    papr.run(&["tool", "--yes", "bash", r#"{"command": "rm -r docs"}"#]).ok();
    assert!(!papr.exists("docs"));
}

#[test]
fn an_allowed_command_covers_neither_its_neighbours_nor_its_redirections() {
    let papr = papr();
    papr.write("a/x", "")
        .write("b/x", "")
        .write(".gitignore", "notes.txt")
        .write("notes.txt", "mine");
    let run = |command: &str| {
        papr.run(&[
            "tool",
            "--allow",
            "command:rm -r a",
            "bash",
            &json!({"command": command}).to_string(),
        ])
    };
    run("rm -r a && rm -r b").failed(1);
    assert!(run("rm -r a > notes.txt").failed(1).contains("no checkpoint holds"));
    run("rm -r a && echo gone").ok();
    assert!(!papr.exists("a") && papr.exists("b/x") && papr.read("notes.txt") == "mine");
}
