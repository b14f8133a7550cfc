//! Where the file tools may go: outside the workspace, secret files, git's data and agent configuration.

use std::os::unix::fs::symlink;

use papr_test_kit::{Output, Papr, Value, json};

use crate::papr;

fn call(papr: &Papr, flags: &[&str], tool: &str, arguments: Value) -> Output {
    papr.run(&[&["tool", tool, &arguments.to_string(), "--yes"], flags].concat())
}

fn write(papr: &Papr, flags: &[&str], path: &str) -> Output {
    call(papr, flags, "write", json!({"path": path, "content": "new\n"}))
}

#[test]
fn outside_the_workspace_needs_the_flag_that_the_denial_names() {
    let papr = papr();
    let other = papr.root().join("other");
    papr.write(other.join("f"), "theirs\n");
    symlink(&other, papr.path("link")).unwrap();
    let [read_right, write_right] =
        ["read", "write"].map(|right| format!("{right}:{}", other.display()));
    for path in ["../other/f", "link/f", other.join("f").to_str().unwrap()] {
        let denial = call(&papr, &[], "read", json!({"path": path})).failed(1);
        assert!(
            denial.contains(&format!("{read_right}/f")) && !denial.contains("theirs"),
            "{denial}"
        );
        assert!(write(&papr, &["--allow", &read_right], path).failed(1).contains(&write_right));
    }
    assert!(call(&papr, &[], "grep", json!({"query": "theirs"})).ok().starts_with("No matches."));
    call(&papr, &[], "grep", json!({"query": "theirs", "path": "link"})).failed(1);
    call(&papr, &[], "glob", json!({"query": "../other/*"})).failed(1);
    call(&papr, &[], "list", json!({"path": ".."})).failed(1);
    assert!(
        call(&papr, &["--allow", &read_right], "read", json!({"path": "link/f"}))
            .ok()
            .contains("theirs")
    );
    write(&papr, &["--allow", &write_right], "link/f").ok();
    assert_eq!(papr.read(other.join("f")), "new\n");
}

#[test]
fn a_secret_file_needs_a_right_of_its_own_and_search_skips_it() {
    let papr = papr();
    papr.write(".env", "COLOUR=mauve\n").write(".env.example", "COLOUR=\n");
    symlink(".env", papr.path("alias")).unwrap();
    let [folder, file] =
        [papr.workspace(), papr.path(".env")].map(|path| format!("read:{}", path.display()));
    for (tool, arguments) in [
        ("read", json!({"path": ".env"})),
        ("read", json!({"path": "alias"})),
        ("grep", json!({"query": "COLOUR", "path": ".env"})),
        ("edit", json!({"path": ".env", "search": "COLOUR", "replace": "X"})),
    ] {
        let denial = call(&papr, &["--allow", &folder], tool, arguments).failed(1);
        assert!(denial.contains("secrets") && !denial.contains("mauve"), "{denial}");
    }
    assert_eq!(
        papr.tool("grep", json!({"query": "COLOUR"})).ok().trim_end(),
        ".env.example:1:COLOUR="
    );
    assert!(
        call(&papr, &["--allow", &file], "read", json!({"path": ".env"}))
            .ok()
            .contains("COLOUR=mauve")
    );
    write(&papr, &[], "app/.env").ok();
}

#[test]
fn a_mask_is_never_written_over_its_secret() {
    let papr = papr();
    let secret = "API_TOKEN=q7Zp2LmX9vRt4KdW8sNb\n";
    papr.write(".env", secret);
    let flags = ["--allow", &format!("read:{}", papr.path(".env").display())];
    let content = "API_TOKEN=[papr-masked:API_TOKEN]\nDEBUG=1\n";
    assert!(
        call(&papr, &flags, "write", json!({"path": ".env", "content": content}))
            .failed(1)
            .contains("mask")
    );
    assert_eq!(papr.read(".env"), secret);
}

#[test]
fn credentials_and_paprs_own_data_are_closed_whatever_is_allowed() {
    let papr = papr();
    let flags = ["--allow", &format!("write:{}", papr.root().display())];
    for path in [papr.home().join(".aws/credentials"), papr.papr_home().join("note")] {
        papr.write(&path, "private\n");
        assert!(
            call(&papr, &flags, "read", json!({"path": path})).failed(1).contains("cannot reach")
        );
        write(&papr, &flags, path.to_str().unwrap()).failed(1);
    }
    assert!(
        call(&papr, &flags, "grep", json!({"query": "^private$", "path": ".."}))
            .ok()
            .starts_with("No matches.")
    );
}

#[test]
fn git_data_and_agent_configuration_cannot_be_written() {
    let papr = papr();
    papr.git_init().git(&["init", "-q", "--bare", "bare"]);
    papr.git(&["init", "-q", "--separate-git-dir", "store", "nested"]);
    symlink(".git/hooks", papr.path("hooks")).unwrap();
    symlink("settings", papr.path(".CodePapr")).unwrap();
    let git = [
        ".git/hooks/pre-commit",
        ".git/commondir",
        "hooks/pre-push",
        "absent/.git/config",
        "nested/.git",
        "store/config",
        "bare/hooks/update",
    ];
    let agent = [
        ".CodePapr/hooks.toml",
        "settings/config.toml",
        "settings/plugins/a/plugin.toml",
        ".MCP.json",
        "sub/.claude/skills/a/SKILL.md",
    ];
    for (paths, why) in [(&git[..], "git's own data"), (&agent[..], "agent configuration")] {
        for path in paths {
            let before = std::fs::read(papr.path(path)).ok();
            assert!(write(&papr, &[], path).failed(1).contains(why), "{path}");
            assert_eq!(std::fs::read(papr.path(path)).ok(), before);
        }
    }
    for path in [".gitignore", ".github/workflows/ci.yml", ".CodePapr/AGENTS.md"] {
        write(&papr, &[], path).ok();
    }
}

#[test]
fn ask_and_plan_mode_write_nothing() {
    let papr = papr();
    for mode in ["ask", "plan"] {
        assert_ne!(write(&papr, &["--mode", mode], "f").code, 0);
        assert!(!papr.exists("f"));
    }
}

#[test]
fn writing_outside_the_workspace_asks_for_the_right_to_write() {
    let papr = papr();
    papr.write("../other/old", "old\n");
    for name in ["other/old", "other/new"] {
        let (path, right) =
            (format!("../{name}"), format!("write:{}/{name}", papr.root().display()));
        let denial = write(&papr, &[], &path).failed(1);
        assert!(denial.contains(&right) && !denial.contains("read:"), "{denial}");
        write(&papr, &["--allow", &right], &path).ok();
        assert_eq!(papr.read(&path), "new\n");
    }
}

#[test]
fn a_file_missing_from_tmp_is_said_to_be_a_commands_own() {
    let papr = papr();
    let path = std::path::Path::new("/tmp").join(papr.root().file_name().unwrap()).join("absent");
    let denial = call(&papr, &[], "read", json!({"path": path})).failed(1);
    assert!(denial.contains("read it with a command"), "{denial}");
}
