//! The git tool, on real repositories, checked with the real `git`.

use std::os::unix::fs::{PermissionsExt, symlink};

use papr_test_kit::{Model, Output, Papr, Turn, Value, json};

use crate::papr;

fn repository(papr: Papr) -> Papr {
    papr.write("a.txt", "one\n").write("src/b.txt", "two\n").git_init();
    papr
}

fn call(papr: &Papr, arguments: Value) -> Output {
    papr.run(&["tool", "--yes", "git", &arguments.to_string()])
}

fn script(papr: &Papr, path: &str, body: &str) {
    papr.write(path, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(papr.path(path), PermissionsExt::from_mode(0o755)).unwrap();
}

fn short_status(papr: &Papr) -> String {
    papr.git(&["status", "--short", "--untracked-files"])
}

fn backup_in(result: &str) -> &str {
    result.split_whitespace().find(|word| word.starts_with("refs/papr/backup/")).unwrap()
}

#[test]
fn status_diff_and_log_agree_with_git_and_work_in_ask_mode() {
    let papr = repository(papr());
    papr.write("src/b.txt", "second\n")
        .write("gone", "x\n")
        .write("old", "moved\n")
        .git(&["add", "."]);
    papr.git(&["commit", "-qm", "Second"]);
    papr.git(&["mv", "old", "renamed"]);
    papr.write("a.txt", "changed\n").write("new/file", "x\n");
    std::fs::remove_file(papr.path("gone")).unwrap();
    let ask =
        |arguments: Value| papr.run(&["tool", "--mode", "ask", "git", &arguments.to_string()]);
    let sorted =
        |text: &str| text.lines().map(String::from).collect::<std::collections::BTreeSet<_>>();

    let status = ask(json!({"action": "status"})).ok();
    let (head, files) = status.split_once('\n').unwrap();
    assert!(head.starts_with("On main at ") && head.ends_with(" Second"), "{head}");
    assert_eq!(sorted(files), sorted(&short_status(&papr)));
    assert_eq!(ask(json!({"action": "diff", "paths": ["."]})).ok(), papr.git(&["diff"]));
    assert_eq!(
        ask(json!({"action": "diff", "staged": true})).ok(),
        papr.git(&["diff", "--staged"])
    );
    let range = ask(json!({"action": "diff", "target": "HEAD~1..HEAD", "paths": ["./src/"]})).ok();
    assert_eq!(range, papr.git(&["diff", "HEAD~1..HEAD", "--", "src"]));
    let log = ["log", "--abbrev=9", "--format=%h %as %an: %s"];
    assert_eq!(ask(json!({"action": "log"})).ok(), papr.git(&log));
    assert_eq!(
        ask(json!({"action": "log", "paths": ["a.txt"]})).ok(),
        papr.git(&[&log[..], &["a.txt"]].concat())
    );

    let before = short_status(&papr);
    assert!(ask(json!({"action": "reset", "hard": true})).failed(1).contains("ask or plan mode"));
    assert_eq!(short_status(&papr), before);
}

#[test]
fn it_stages_commits_and_branches_with_no_git_program() {
    let papr = repository(papr());
    papr.write("a.txt", "changed\n")
        .write("c.txt", "new\n")
        .write(".gitignore", "*.log\n")
        .write("x.log", "");
    std::fs::remove_file(papr.path("src/b.txt")).unwrap();
    let call = |arguments: Value| {
        let mut command = papr.command(&["tool", "git", &arguments.to_string()]);
        papr_test_kit::Running::new(command.env("PATH", "/nowhere")).wait()
    };

    assert!(
        call(json!({"action": "commit", "message": "Empty"}))
            .failed(1)
            .contains("Nothing is staged")
    );
    assert!(call(json!({"action": "stage", "paths": ["x.log"]})).failed(1).contains("ignored"));
    call(json!({"action": "branch", "branch": "topic", "create": true})).ok();
    call(json!({"action": "stage", "paths": ["src"]})).ok();
    assert_eq!(papr.git(&["diff", "--staged", "--name-status"]), "D\tsrc/b.txt\n");
    call(json!({"action": "commit", "message": "Change it", "paths": ["."]})).ok();
    assert_eq!(papr.git(&["log", "-1", "--format=%an %D %s"]), "Test HEAD -> topic Change it\n");
    assert_eq!(short_status(&papr), "");
    assert_eq!(call(json!({"action": "branch"})).ok(), "  main\n* topic\n");

    papr.write("a.txt", "unsaved\n");
    assert!(
        call(json!({"action": "branch", "branch": "main"}))
            .failed(1)
            .contains("overwrite changes to a.txt")
    );
    assert_eq!(papr.read("a.txt") + &papr.git(&["branch", "--show-current"]), "unsaved\ntopic\n");
    papr.write("a.txt", "changed\n");
    call(json!({"action": "branch", "branch": "main"})).ok();
    assert_eq!(papr.read("src/b.txt") + &short_status(&papr), "two\n?? x.log\n");
    papr.git(&["fsck", "--strict"]);
}

#[test]
fn the_first_commit_works_and_a_plain_folder_is_named_as_such() {
    let papr = papr();
    assert!(call(&papr, json!({"action": "status"})).failed(1).contains("not a git repository"));
    papr.write("a.txt", "one\n").git(&["init", "-q", "-b", "main"]);
    assert_eq!(
        call(&papr, json!({"action": "status"})).ok(),
        "On main, with no commit yet\n?? a.txt\n"
    );
    let commit = json!({"action": "commit", "message": "First", "paths": ["a.txt"]});
    assert!(call(&papr, commit.clone()).failed(1).contains("user.name"));
    papr.write(papr.home().join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    call(&papr, commit).ok();
    assert_eq!(papr.git(&["log", "--format=%s"]), "First\n");
}

fn check_backups(papr: &Papr) {
    papr.write("a.txt", "staged\n").git(&["add", "a.txt"]);
    papr.write("a.txt", "working\n").write("src/b.txt", "working\n").write("untracked", "mine\n");
    let restored = call(papr, json!({"action": "restore", "paths": ["a.txt"]})).ok();
    assert_eq!(papr.read("a.txt") + &papr.read("src/b.txt"), "staged\nworking\n");
    call(papr, json!({"action": "restore", "paths": ["."], "target": backup_in(&restored)})).ok();
    assert_eq!(papr.read("a.txt"), "working\n");

    let before = short_status(papr);
    assert_eq!(before, "MM a.txt\n M src/b.txt\n?? untracked\n");
    let reset = call(papr, json!({"action": "reset", "hard": true})).ok();
    assert_eq!(short_status(papr), "?? untracked\n");
    papr.git(&["stash", "apply", "--index", backup_in(&reset)]);
    assert_eq!(short_status(papr), before);

    call(papr, json!({"action": "restore", "paths": ["a.txt"], "staged": true})).ok();
    assert_eq!(short_status(papr), before.replace("MM", " M"));
    papr.git(&["rm", "-q", "--cached", "src/b.txt"]);
    let refused = call(papr, json!({"action": "reset", "hard": true})).failed(1);
    assert!(refused.contains("cannot back up: src/b.txt"), "{refused}");
    assert_eq!(papr.read("src/b.txt"), "working\n");
}

#[test]
fn restore_and_reset_back_up_first() {
    check_backups(&repository(papr()));
}

#[test]
fn what_has_taken_a_tracked_paths_place_is_not_destroyed() {
    let papr = repository(papr());
    std::fs::remove_file(papr.path("a.txt")).unwrap();
    std::fs::remove_dir_all(papr.path("src")).unwrap();
    papr.write("a.txt/inside", "mine").write("src", "mine");
    for arguments in
        [json!({"action": "restore", "paths": ["."]}), json!({"action": "reset", "hard": true})]
    {
        assert!(call(&papr, arguments).failed(1).contains("cannot back up: a.txt, src"));
    }
    assert_eq!(papr.read("a.txt/inside") + &papr.read("src"), "minemine");
}

#[test]
fn secrets_are_neither_shown_nor_staged_unasked() {
    let papr = papr();
    papr.write(".env", "NOTE=plain-old-words\n").git_init();
    papr.git(&["mv", ".env", "harmless.txt"]);
    let renamed = call(&papr, json!({"action": "diff", "staged": true})).ok();
    papr.git(&["mv", "harmless.txt", ".env"]);
    papr.write(".env", "NOTE=plain-new-words\n").write("keys/id_rsa", "key").write("a.txt", "a");
    for diff in [renamed, call(&papr, json!({"action": "diff"})).ok()] {
        assert!(diff.contains("may hold secrets") && !diff.contains("plain"), "{diff}");
    }
    assert!(
        call(&papr, json!({"action": "stage", "paths": ["."]}))
            .ok()
            .contains("secrets: keys/id_rsa")
    );
    assert_eq!(short_status(&papr), "M  .env\nA  a.txt\n?? keys/id_rsa\n");
}

#[test]
fn reading_runs_nothing_that_the_repository_configures() {
    let papr = repository(papr());
    script(&papr, "spy", &format!("touch '{}'; cat", papr.path("ran").display()));
    for key in
        ["core.fsmonitor", "diff.spy.textconv", "diff.external", "filter.spy.clean", "core.pager"]
    {
        papr.git(&["config", key, "./spy"]);
    }
    papr.write(".gitattributes", "* diff=spy filter=spy\n").write("a.txt", "two\n");
    assert!(call(&papr, json!({"action": "diff"})).ok().contains("+two"));
    for action in ["status", "log", "branch"] {
        call(&papr, json!({"action": action})).ok();
    }
    assert!(!papr.exists("ran"));
}

#[test]
fn a_crafted_gitdir_cannot_steer_a_write_outside_the_workspace() {
    let papr = repository(papr());
    let outside = papr.home().join("profile");
    papr.write(&outside, "mine\n").write("a.txt", "changed\n");
    std::fs::remove_file(papr.path(".git/logs/HEAD")).unwrap();
    symlink(&outside, papr.path(".git/logs/HEAD")).unwrap();
    call(&papr, json!({"action": "commit", "message": "Text", "paths": ["."]}));
    assert_eq!(papr.read(&outside), "mine\n");

    papr.git(&["config", "core.worktree", papr.home().to_str().unwrap()]);
    assert!(call(&papr, json!({"action": "status"})).failed(1).contains("outside the workspace"));
}

#[test]
fn a_checkout_asks_before_it_changes_agent_configuration() {
    let papr = papr();
    papr.write(".mcp.json", "{}").git_init().write(".mcp.json", "{ }");
    let refused =
        papr.run(&["tool", "--yes", "git", r#"{"action": "reset", "hard": true}"#]).failed(1);
    assert!(refused.contains(".mcp.json"), "{refused}");
    assert_eq!(papr.read(".mcp.json"), "{ }");
}

#[test]
fn a_rewind_takes_back_what_the_git_tool_did_to_files() {
    let model = Model::new([
        Turn::call("git", json!({"action": "reset", "hard": true})),
        Turn::text("Done."),
    ]);
    let papr = repository(papr().with(&model));
    papr.write("a.txt", "my work\n");
    papr.run(&["run", "Clean up"]).ok();
    assert_eq!(papr.read("a.txt"), "one\n");
    papr.run(&["rewind", "--yes"]).ok();
    assert_eq!(papr.read("a.txt"), "my work\n");
}

#[test]
fn each_turn_is_committed_only_when_that_is_set() {
    let write = |path| Turn::call("write", json!({"path": path, "content": "new\n"}));
    let model = Model::new([
        write("c.txt"),
        Turn::text("Done."),
        write("d.txt"),
        Turn::text("Done."),
        Turn::text("Hi."),
    ]);
    let papr = repository(papr().with(&model));
    papr.run(&["run", "Add c"]).ok();
    let papr = papr.config("[plugins.git]\ncommit_each_turn = true");
    papr.write(".env", "A=1\n").run(&["run", "Add d\nand more"]).ok();
    papr.write("a.txt", "mine\n").run(&["run", "Hello"]).ok();
    assert_eq!(papr.git(&["log", "--format=%s"]), "papr: Add d\nStart\n");
    assert_eq!(short_status(&papr), " M a.txt\n?? .env\n");
}

#[test]
fn the_users_hooks_run_in_the_sandbox_and_can_refuse_a_commit() {
    let papr = repository(papr());
    let outside = papr.home().join("escaped");
    script(&papr, ".git/hooks/commit-msg", "echo 'Hooked: yes' >> \"$1\"");
    let check =
        format!("touch '{}' 2>/dev/null; ! git diff --staged | grep TODO", outside.display());
    script(&papr, ".git/hooks/pre-commit", &check);
    let commit = json!({"action": "commit", "message": "Change", "paths": ["."]});
    papr.write("a.txt", "TODO\n").write(".env", "A=1\n");
    assert!(call(&papr, commit.clone()).failed(1).contains("+TODO"));
    papr.write("a.txt", "done\n");
    call(&papr, commit).ok();
    assert_eq!(papr.git(&["log", "-1", "--format=%B"]).trim(), "Change\nHooked: yes");
    assert_eq!(short_status(&papr), "?? .env\n");
    assert!(!outside.exists());
}

#[test]
fn a_filter_applies_to_what_is_staged_and_to_what_is_restored() {
    let papr = repository(papr());
    for key in ["filter.rot.clean", "filter.rot.smudge"] {
        papr.git(&["config", key, "tr a-z n-za-m"]);
    }
    papr.write(".gitattributes", "*.private filter=rot\n").write("a.private", "hello\n");
    call(&papr, json!({"action": "commit", "message": "Add", "paths": ["."]})).ok();
    assert_eq!(papr.git(&["cat-file", "blob", "HEAD:a.private"]), "uryyb\n");
    papr.write("a.private", "other\n");
    let restored = call(&papr, json!({"action": "restore", "paths": ["a.private"]})).ok();
    assert_eq!(papr.read("a.private"), "hello\n");
    assert_eq!(
        papr.git(&["cat-file", "blob", &format!("{}:a.private", backup_in(&restored))]),
        "bgure\n"
    );
}

#[test]
fn the_git_program_backs_up_and_switches_alike() {
    let papr = repository(papr());
    script(&papr, ".git/hooks/post-checkout", "true");
    call(&papr, json!({"action": "branch", "branch": "topic", "create": true})).ok();
    assert_eq!(papr.git(&["branch", "--show-current"]), "topic\n");
    check_backups(&papr);
}

#[test]
fn a_commit_is_signed_once_the_key_is_allowed_and_never_made_unsigned() {
    let papr = repository(papr());
    let key = papr.home().join(".ssh/id_ed25519");
    std::fs::create_dir(key.parent().unwrap()).unwrap();
    let key = key.to_str().unwrap();
    papr_test_kit::Running::new(
        papr.program("ssh-keygen").args(["-qt", "ed25519", "-N", "", "-f", key]),
    )
    .wait()
    .ok();
    for (name, value) in
        [("commit.gpgsign", "true"), ("gpg.format", "ssh"), ("user.signingkey", key)]
    {
        papr.git(&["config", name, value]);
    }
    papr.write("a.txt", "changed\n");
    let commit = json!({"action": "commit", "message": "Signed", "paths": ["."]}).to_string();
    let refused = papr.run(&["tool", "--yes", "git", &commit]).failed(1);
    assert!(refused.contains("--allow") && refused.contains(".ssh"), "{refused}");
    assert_eq!(papr.git(&["log", "--format=%s"]), "Start\n");
    papr.run(&["tool", "--allow", &format!("read:{key}"), "git", &commit]).ok();
    assert!(papr.git(&["cat-file", "commit", "HEAD"]).contains("BEGIN SSH SIGNATURE"));
}

#[test]
fn a_linked_worktree_commits_and_keeps_off_the_other_ones_branch() {
    let papr = repository(papr());
    let linked = papr.root().join("linked");
    papr.git(&["worktree", "add", "-q", "-b", "side", linked.to_str().unwrap()]);
    papr.write(linked.join("a.txt"), "side\n");
    let call = |arguments: Value| {
        papr.run(&["-C", linked.to_str().unwrap(), "tool", "git", &arguments.to_string()])
    };
    call(json!({"action": "commit", "message": "Side", "paths": ["."]})).ok();
    assert_eq!(papr.git(&["show", "side:a.txt"]), "side\n");
    assert!(call(json!({"action": "branch", "branch": "main"})).failed(1).contains("checked out"));
    assert_eq!(papr.read(linked.join("a.txt")), "side\n");
}

#[test]
fn the_backup_needs_no_approval_in_a_repository_with_a_hook() {
    let papr = repository(papr());
    script(&papr, ".git/hooks/pre-commit", "true");
    for arguments in [
        json!({"action": "restore", "paths": ["a.txt"], "staged": true}),
        json!({"action": "reset", "target": "HEAD"}),
    ] {
        papr.write("a.txt", "changed\n").git(&["add", "a.txt"]);
        let said = papr.run(&["tool", "git", &arguments.to_string()]).ok();
        assert_eq!(short_status(&papr), " M a.txt\n");
        assert_eq!(papr.git(&["show", &format!("{}:a.txt", backup_in(&said))]), "changed\n");
    }
}
