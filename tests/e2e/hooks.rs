//! Shell hooks.

use papr_test_kit::{Model, Papr, Turn, json};

use crate::papr;

fn with_hooks(papr: Papr, hooks: &str) -> Papr {
    papr.write(papr.papr_home().join("hooks.toml"), hooks);
    papr
}

fn write(papr: &Papr, path: &str) -> papr_test_kit::Output {
    papr.tool("write", json!({"path": path, "content": "text\n"}))
}

#[test]
fn a_hook_vetoes_a_call_with_its_reason() {
    let hooks = "\u{feff}[[before_tool]]\r\ntools = [\"write\"]\r\ncommand = \"! grep -q locked || { echo that file is generated >&2; exit 1; }\"\r\n";
    let papr = with_hooks(papr(), hooks);
    assert_eq!(write(&papr, "locked.txt").stdout, "Refused by `hooks`: that file is generated\n");
    assert!(!papr.exists("locked.txt"));
    write(&papr, "free.txt").ok();
}

#[test]
fn a_hook_after_a_tool_gets_the_path_as_text_and_no_key() {
    let model = Model::new([]);
    let hooks = r#"[[after_tool]]
        command = 'echo "$PAPR_TOOL $PAPR_PATH [$PAPR_API_KEY]"; exit 1'"#;
    let papr = with_hooks(papr().with(&model), hooks);
    assert!(
        write(&papr, "$(touch ran).txt")
            .ok()
            .ends_with("The user's hook objects: write $(touch ran).txt []\n")
    );
    assert!(!papr.exists("ran"));
}

#[test]
fn a_hook_at_the_end_sends_the_model_back_but_not_for_ever() {
    let hooks = "[[turn_end]]\ncommand = \"cat done.txt\"";
    let model = Model::new([
        Turn::text("Early."),
        Turn::call("write", json!({"path": "done.txt", "content": ""})),
        Turn::text("Done."),
    ]);
    assert_eq!(with_hooks(papr().with(&model), hooks).run(&["run", "go"]).ok(), "Done.\n");
    assert!(model.request(1).prompt().contains("done.txt: No such file"));

    let stubborn = Model::from_fn(|_| Turn::text("No."));
    assert!(
        with_hooks(papr().with(&stubborn), hooks)
            .run(&["run", "go"])
            .failed(3)
            .contains("still objects after 5 tries")
    );
}

#[test]
fn a_projects_hooks_run_only_while_they_are_trusted() {
    let papr = papr();
    let hooks = |name: &str| format!("[[before_tool]]\ncommand = \"touch {name}\"");
    papr.write(".CodePapr/hooks.toml", hooks("first"));
    assert!(papr.run(&["tool", "--yes", "list"]).stderr.contains("is not trusted"));
    assert!(!papr.exists("first"));
    papr.run(&["trust"]).ok();
    papr.tool("list", json!({})).ok();
    assert!(papr.exists("first"));
    papr.write(".CodePapr/hooks.toml", hooks("second"));
    papr.tool("list", json!({})).ok();
    assert!(!papr.exists("second"));
}

#[test]
fn a_guard_that_is_broken_or_hangs_lets_nothing_through() {
    for (hooks, expected) in [
        ("[[before_tool]]\ncomand = \"true\"", "line 2"),
        ("[[before_tool]]\ncommand = \"sleep 60\"\ntimeout = 1", "stopped after 1 s"),
    ] {
        let papr = with_hooks(papr(), hooks);
        let output = write(&papr, "a.txt");
        assert!(output.stdout.contains(expected) && !papr.exists("a.txt"), "{}", output.stdout);
    }
}

#[test]
fn a_guard_sees_each_real_path_however_it_is_spelled() {
    let hooks = r#"[[before_tool]]
        command = '[[ $PAPR_PATH != vendor/* ]] || { echo "no $PAPR_PATH"; exit 1; }'"#;
    let papr = with_hooks(papr(), hooks);
    papr.write("vendor/old", "");
    for (link, target) in [("lib", "vendor"), ("dangling", "vendor/new: a")] {
        std::os::unix::fs::symlink(target, papr.path(link)).unwrap();
    }
    let refusal = |real: &str| format!("Refused by `hooks`: no vendor/{real}\n");
    for (path, real) in [
        ("./vendor/old", "old"),
        (papr.path("vendor/c").to_str().unwrap(), "c"),
        ("missing/../lib/deep/d", "deep/d"),
        ("dangling", "new: a"),
    ] {
        assert_eq!(write(&papr, path).stdout, refusal(real));
    }
    let edit = |path| json!({"path": path, "search": "", "replace": "text"});
    let block = |path| format!("{path}\n<<<<<<< SEARCH\n=======\ntext\n>>>>>>> REPLACE\n");
    for patch in [
        json!({"edits": [edit("free"), edit("./vendor/e")]}),
        json!({"text": block("free") + block("`lib/e`").as_str()}),
    ] {
        assert_eq!(papr.tool("patch", patch).stdout, refusal("e"));
    }
    papr.tool("patch", json!({"text": block("vendor/../free")})).ok();
}
