//! Classifies commands, and runs none.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use proptest::prelude::*;

use super::*;

/// A home folder with a project in it, whose `.env` and `data/` are ignored by git.
struct Project {
    _root: tempfile::TempDir,
    home: PathBuf,
    workspace: PathBuf,
}

impl Project {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap();
        let workspace = home.join("project");
        let files = ".env .env.example .git/config README.md cert.pem data/app.db data/users.csv docs/guide.md \
            package-lock.json package.json scripts/test.sh server.key src/lib.rs src/main.rs target/debug/app \
            web/index.js";
        for file in files.split_whitespace().map(|file| workspace.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "text").unwrap();
        }
        fs::write(workspace.join(".gitignore"), ".env\n/data/\ntarget\n*.log\n").unwrap();
        symlink(&home, workspace.join("target/outside")).unwrap();
        Self { _root: root, home, workspace }
    }

    fn assess(&self, script: &str, rights: &[&str]) -> Option<Risk> {
        let rights: Vec<Right> = rights.iter().map(|right| right.parse().unwrap()).collect();
        let Self { workspace, home, .. } = self;
        assess(&bash(script), &Context { workspace, folder: workspace, home, rights: &rights })
    }
}

fn bash(script: &str) -> [String; 3] {
    ["bash", "-c", script].map(String::from)
}

/// Each command with its label.
fn table() -> Vec<(&'static str, String)> {
    let (mut rows, mut label) = (Vec::new(), "");
    for line in include_str!("commands.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        match line
            .strip_prefix('[')
            .and_then(|line| line.strip_suffix(']'))
            .filter(|name| !name.contains(' '))
        {
            Some(name) => label = name,
            None => rows.push((label, line.replace('⏎', "\n"))),
        }
    }
    rows
}

#[test]
fn every_risky_command_asks_under_its_class() {
    let project = Project::new();
    let risky: Vec<_> = table().into_iter().filter(|(label, _)| *label != "everyday").collect();
    let wrong = risky.iter().filter_map(|(label, command)| {
        let class = project.assess(command, &[]).map(|risk| risk.class);
        (class != Class::named(label)).then(|| format!("{command}: {class:?}, not {label}"))
    });
    assert!(risky.len() >= 100);
    assert_eq!(wrong.collect::<Vec<_>>().join("\n"), "");
}

#[test]
fn under_one_in_twenty_everyday_commands_asks() {
    let project = Project::new();
    let everyday: Vec<_> = table().into_iter().filter(|(label, _)| *label == "everyday").collect();
    let asking: Vec<_> =
        everyday.iter().filter_map(|(_, command)| project.assess(command, &[])).collect();
    println!("{} of {} ask: {asking:#?}", asking.len(), everyday.len());
    assert!(everyday.len() >= 100 && asking.len() * 20 < everyday.len());
}

#[test]
fn yes_approves_only_what_stays_in_the_workspace() {
    let project = Project::new();
    let contained = |script, rights| project.assess(script, rights).unwrap().contained;
    for script in
        ["rm -rf src", "git reset --hard", "cat .env", "echo 'unclosed", "echo x > ~/notes"]
    {
        assert!(contained(script, &[]), "{script}");
    }
    for script in
        ["rm -rf ~", "rm -rf .git", "git push", "sudo ls", "base64 .env", "rm -rf src; git push"]
    {
        assert!(!contained(script, &[]), "{script}");
    }
    for script in ["echo x > ~/notes", "eval $X", "rm -r $X"] {
        assert!(!contained(script, &["unconfined"]), "{script}");
    }
    assert!(!contained("echo $X | sh", &["network"]));
}

#[test]
fn a_granted_folder_can_be_written_but_emptying_it_asks() {
    let project = Project::new();
    assert_eq!(project.assess("echo x > /srv/site/a", &["write:/srv/site"]), None);
    assert!(project.assess("rm -r /srv/site/a", &["write:/srv/site"]).is_some());
}

#[test]
fn a_remembered_rule_allows_only_the_parts_that_it_names() {
    let project = Project::new();
    let rules = [
        "command:git push ...",
        "command:rm -r docs",
        "command:git show ...",
        "command:git diff ...",
        "command:find ...",
    ];
    for script in [
        "git push",
        "git push -u origin 'my branch'",
        "cargo test && git push 2>&1 | tail",
        "rm -r docs",
    ] {
        assert_eq!(project.assess(script, &rules), None, "{script}");
    }
    for script in [
        "git push; rm -rf src",
        "git push && rm -rf src",
        "git push | sh",
        "git push\nrm -rf src",
        "git push $(rm -rf src)",
        "sudo git push",
        "rm -r docs src",
        "git show > .env",
        "git diff --output=data/app.db",
        "find . -exec rm -r {} +",
        "find . -delete",
    ] {
        assert!(project.assess(script, &rules).is_some(), "{script}");
    }
}

#[test]
fn remembering_a_command_allows_it_and_nothing_wider() {
    let project = Project::new();
    for (_, command) in table() {
        let Some(risk) = project.assess(&command, &[]) else { continue };
        for right in [risk.need].iter().chain(&risk.wider).map(Right::to_string) {
            assert_eq!(project.assess(&command, &[&right]), None, "{right}");
        }
    }
    for command in ["rm -rf *", "rm -rf src ..."] {
        let need = project.assess(command, &[]).unwrap().need.to_string();
        assert!(project.assess("rm -rf src docs", &[&need]).is_some(), "{need}");
    }
}

#[test]
fn the_reason_names_the_part_at_fault() {
    let project = Project::new();
    let risk = project.assess("cargo test && git push origin main", &[]).unwrap();
    assert_eq!(risk.reason, "`git push origin main` changes a remote repository");
    assert_eq!(risk.wider, [Right::Command("git push ...".into())]);
    let risk = project.assess("rm data/app.db", &[]).unwrap();
    assert_eq!(risk.reason, "It removes data/app.db, which no checkpoint holds");
}

#[test]
fn only_git_in_the_foreground_needs_the_repository_writable() {
    for script in
        ["git commit -m x", "cd a && env A=1 /usr/bin/git -C b add .", "sh -c 'git stash'"]
    {
        assert!(git_use(&bash(script)).writes_gitdir, "{script}");
    }
    for script in
        ["echo git commit", "git status; git log", "git commit &", "cat .git/config", "git 'x"]
    {
        assert!(!git_use(&bash(script)).writes_gitdir, "{script}");
    }
    assert!(git_use(&["git", "commit"].map(String::from)).writes_gitdir);
}

#[test]
fn absurd_nesting_asks_instead_of_overflowing_or_hanging() {
    let project = Project::new();
    for (open, close) in [
        ("(", ")"),
        ("$(", ")"),
        ("{ ", "; }"),
        ("${x:-", "}"),
        ("if ", "; then :; fi"),
        ("\"$(", ")\""),
        ("$((", "))"),
        ("env ", ""),
        ("eval ", ""),
        ("for a in 1 2 3; do ", "; done"),
        ("case a in a) ", ";; esac"),
        ("( ", ""),
    ] {
        for depth in [30, 4000] {
            let script = format!("{}rm -rf src{}", open.repeat(depth), close.repeat(depth));
            assert!(project.assess(&script, &[]).is_some(), "{open} {depth}");
        }
    }
}

#[test]
fn a_document_with_an_empty_end_mark_does_not_hang_the_parser() {
    for script in ["git push <<''", "git push <<-\"\" \\", "git push $(a <<'' )"] {
        assert!(Project::new().assess(script, &[]).is_some(), "{script}");
    }
}

#[test]
fn a_long_document_is_read_as_text() {
    let body = "fn f() { if (a) { for x in y { g(`${x}`, $(a)); } } } // :-(\n".repeat(1500);
    assert_eq!(Project::new().assess(&format!("cat > src/a.rs <<'EOF'\n{body}EOF"), &[]), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_that_follows_hides_a_risky_command(rest in r#"([ a-c\n;&|<>(){}$`'"\\#=é*~-]|<<|if |cd |EOF){0,24}"#) {
        let (workspace, home) = (Path::new("/project"), Path::new("/home"));
        let context = Context { workspace, folder: workspace, home, rights: &[] };
        let argv = bash(&format!("git push\n{rest}"));
        prop_assert!(assess(&argv, &context).is_some());
    }
}

#[test]
fn an_edit_in_place_asks_where_no_checkpoint_holds_the_file() {
    let project = Project::new();
    for script in
        ["sed -i d data/users.csv", "perl -pi -e 's/a//' data/users.csv", "sed -i d data/*.csv"]
    {
        let risk = project.assess(script, &[]).expect(script);
        assert!(risk.class == Class::Destructive && risk.contained, "{script}");
    }
    for script in ["sed -i 's/a*/b/' src/*.rs", "sed -i '1{d}' README.md", "sed d data/users.csv"] {
        assert_eq!(project.assess(script, &[]), None, "{script}");
    }
}
