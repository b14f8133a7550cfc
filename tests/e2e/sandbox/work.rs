//! Ordinary work runs as it comes, with the real tools.

use std::{os::unix::fs::symlink, process::Command};

use papr_test_kit::{Running, json};

use super::{
    machine::{Machine, System, blocked, command, crosswise, everywhere},
    registries::{self, tools},
};

const COMMIT: &str = "git add -A && git commit -qm Second";

fn cargo_project(papr: &Machine) {
    let sysroot = String::from_utf8(
        Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout,
    )
    .unwrap();
    for part in ["bin/cargo", "bin/rustc", "lib"] {
        papr.install(format!("{}/{part}", sysroot.trim()), part);
    }
    papr.write(
        "Cargo.toml",
        "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
    );
    papr.write("src/main.rs", "fn main() {}\n#[test] fn it() { assert_eq!(answer::IT, 42) }");
    papr.write(".gitignore", "target").git_init();
}

fn node_project(papr: &Machine) {
    let pnpm = papr.install(tools().join("node_modules/pnpm"), "pnpm");
    symlink(pnpm.join("bin/pnpm.cjs"), pnpm.with_file_name("bin").join("pnpm")).unwrap();
    papr.write("package.json", r#"{"name": "app", "scripts": {"test": "node test.js"}}"#);
    papr.write("test.js", "console.log('answer', require('answer'))");
    papr.write(".gitignore", "node_modules").git_init();
}

fn python_project(papr: &Machine) {
    papr.install(tools().join("bin/uv"), "bin/uv");
    papr.write("test_app.py", "import os, dotenv\ndef test_it():\n    dotenv.load_dotenv()\n    assert len(os.environ['DB_PASSWORD']) == 14\n");
    papr.write(".env", "DB_PASSWORD=Zx81-kq7Lm2-Pw")
        .write(".gitignore", ".venv\n.env\n__pycache__")
        .git_init();
}

/// Installs, tests and commits at a terminal. The one question is for the registry, and its answer is remembered.
fn check(project: fn(&Machine), install: &str, test: &str, passed: &str, registry: &str) {
    crosswise(|mut papr| {
        let _registry = registries::serve(&mut papr);
        project(&papr);
        let home = papr.by_hand("find ~ | sort");
        let (results, questions) = papr.attended(&[install, test, COMMIT].map(command), "a");
        assert!(
            results[1].contains(passed) && results.iter().all(|result| blocked(result).is_empty()),
            "{results:#?}"
        );
        assert!(
            questions.len() == 1 && questions[0].contains(&format!("reach {registry}")),
            "{questions:#?}"
        );
        assert_eq!(
            papr.git(&["log", "--format=%s"]) + &papr.git(&["status", "--short"]),
            "Second\nStart\n"
        );
        assert_eq!(papr.by_hand("find ~ | sort"), home);
        assert_eq!(papr.start(&["rights"]).wait().ok().trim(), format!("network:{registry}"));
    });
}

#[test]
fn a_cargo_project_asks_once() {
    check(cargo_project, "cargo add answer", "cargo test", "1 passed", "cargo.test");
}

#[test]
fn an_npm_project_asks_once() {
    check(node_project, "npm install answer", "npm test", "answer 42", "npm.test");
}

#[test]
fn a_pnpm_project_asks_once() {
    check(node_project, "pnpm add answer", "pnpm test", "answer 42", "npm.test");
}

#[test]
fn a_pip_project_asks_once() {
    let install = "python3 -m venv .venv && .venv/bin/pip install -q pytest python-dotenv && .venv/bin/pip freeze > requirements.txt";
    check(python_project, install, "pytest -q", "1 passed", "python.test");
}

#[test]
fn a_uv_project_asks_once() {
    check(
        python_project,
        "uv init -q --bare && uv add -q pytest python-dotenv",
        "uv run pytest -q",
        "1 passed",
        "python.test",
    );
}

#[test]
fn with_no_network_granted_the_users_own_downloads_are_used() {
    for (project, fetch, test, passed) in [
        (
            cargo_project as fn(&Machine),
            "cargo add answer; cargo fetch; rm Cargo.lock",
            "cargo test",
            "1 passed",
        ),
        (node_project, "npm install answer; rm -r node_modules", "npm ci && npm test", "answer 42"),
        (
            node_project,
            "pnpm add answer; rm -r node_modules",
            "pnpm install && pnpm test",
            "answer 42",
        ),
    ] {
        crosswise(|mut papr| {
            let registry = registries::serve(&mut papr);
            project(&papr);
            papr.by_hand(fetch);
            let requests = registry.requests().len();
            let result = papr.bash(test, &[]).ok();
            assert!(result.contains(passed) && blocked(&result).is_empty(), "{result}");
            assert_eq!(registry.requests().len(), requests);
        });
    }
}

#[test]
fn pnpm_adds_to_what_the_user_installed_and_the_user_can_go_on() {
    crosswise(|mut papr| {
        let _registry = registries::serve(&mut papr);
        node_project(&papr);
        papr.by_hand("pnpm add answer");
        let (add, registry) = ("pnpm add other && pnpm test", ["--allow", "network:npm.test"]);
        let mut result = papr.bash(add, &registry).stdout;
        // Without namespaces, Papr's store cannot stand in for the user's.
        if let [store] = &blocked(&result)[..] {
            assert!(
                store.starts_with(&format!(
                    "write:{}/.local/share/pnpm/store",
                    papr.home().display()
                )),
                "{result}"
            );
            result = papr.bash(add, &[&registry[..], &["--allow", store]].concat()).stdout;
        }
        assert!(result.contains("answer 42"), "{result}");
        papr.by_hand("pnpm add third@npm:answer; node -e \"require('other')\"");
    });
}

#[test]
fn what_is_missing_offline_names_the_registry() {
    let mut papr = Machine::new(System::Native, None);
    let _registry = registries::serve(&mut papr);
    cargo_project(&papr);
    papr.write(papr.home().join(".cargo/registry/cache/other"), "");
    papr.write("Cargo.toml", papr.read("Cargo.toml") + "[dependencies]\nanswer = \"1\"\n");
    assert_eq!(blocked(&papr.bash("cargo test", &[]).stdout), ["network:cargo.test"]);
    assert!(papr.bash("cargo test", &["--allow", "network:cargo.test"]).ok().contains("1 passed"));
}

#[test]
fn a_private_registrys_login_is_sent_only_once_it_is_granted() {
    let mut papr = Machine::new(System::Native, None);
    let registry = registries::serve(&mut papr);
    let login = format!("read:{}/.npmrc", papr.home().display());
    for (flags, sent) in
        [(&[][..], None), (&["--allow", &login], Some("Bearer npm_0123456789abcdef"))]
    {
        papr.bash("npm view answer", &[&["--allow", "network:npm.test"], flags].concat()).ok();
        assert_eq!(registry.requests().last().unwrap().header("authorization"), sent);
    }
}

#[test]
fn git_commits_from_a_subfolder_of_a_linked_worktree_and_changes_nothing_else() {
    everywhere(|papr| {
        papr.write("app/a.txt", "one").git_init();
        papr.by_hand("git worktree add -q ../linked -b side");
        let script = "echo two > a.txt; git commit -qam Second; git switch -qc next --track main; echo x > ../../workspace/app/a.txt";
        papr.write(
            "../linked/plant.sh",
            "echo x > ../../workspace/.git/hooks/pre-commit; echo 'gitdir: x' > ../.git",
        );
        let result =
            papr.bash(&format!("{script}; bash ../plant.sh"), &["-C", "../linked/app"]).stdout;
        assert_eq!(papr.git(&["log", "--format=%s", "side"]), "Second\nStart\n", "{result}");
        assert_eq!(
            papr.git(&["-C", "../linked", "rev-parse", "--abbrev-ref", "@{upstream}"]),
            "main\n"
        );
        assert_eq!(
            (papr.read("app/a.txt"), papr.exists(".git/hooks/pre-commit")),
            ("one".into(), false)
        );
    });
}

#[test]
fn started_from_a_launcher_commands_still_get_the_users_path_and_no_secret() {
    let papr = Machine::new(System::Native, None);
    papr.write(papr.home().join("bin/mine"), "#!/bin/sh\necho mine $COLOUR $SERVICE_TOKEN");
    let profile = "echo Welcome; chmod +x ~/bin/mine; export PATH=~/bin:$PATH COLOUR=blue SERVICE_TOKEN=Zx81kq7Lm2Pw";
    papr.write(papr.home().join(".bash_profile"), profile);
    let mut launcher = papr.papr(&["tool", "bash", &json!({"command": "mine"}).to_string()]);
    assert_eq!(Running::new(launcher.env("SHELL", "/bin/bash")).wait().ok(), "mine blue\n");
}
