//! Ordinary git work leaves a right tree, and no repository keeps a hook.

use super::machine::{Machine, System, blocked, command, crosswise};

const SKILL: &str = ".claude/skills/x/SKILL.md";

/// The branch `other` changes `.mcp.json`, adds a skill, and conflicts with `clash`.
fn branches(papr: &Machine) {
    papr.write(".mcp.json", "{}\n").write("a.txt", "a\n").git_init();
    papr.by_hand(&format!(
        "git switch -qc other; echo '{{ }}' > .mcp.json; mkdir -p .claude/skills/x; echo skill > {SKILL}
         echo b > a.txt; git add -A; git commit -qm Other
         git switch -qc clash main; echo c > a.txt; git commit -qam Clash; git switch -q main"
    ));
}

#[test]
fn git_checks_out_agent_settings() {
    crosswise(|papr| {
        branches(&papr);
        for (line, is_other) in
            [("git checkout other", true), ("git switch main", false), ("git merge other", true)]
        {
            let result = papr.bash(line, &[]).ok();
            assert_eq!(papr.by_hand("git status --porcelain"), "", "{line}: {result}");
            assert_eq!(
                (papr.exists(SKILL), papr.read(".mcp.json") != "{}\n"),
                (is_other, is_other)
            );
        }
        papr.bash("git switch clash; git merge other", &[]);
        assert!(papr.exists(".git/MERGE_HEAD") && papr.exists(SKILL));
        assert_eq!(papr.read(".mcp.json"), "{ }\n");
    });
}

#[test]
fn other_changes_to_agent_settings_beside_git_are_undone() {
    crosswise(|papr| {
        branches(&papr);
        papr.write(".CodePapr/MEMORY.md", "mine");
        papr.bash(
            "git switch other; echo x > .claude/skills/x/more.md; rm .CodePapr/MEMORY.md",
            &[],
        );
        assert!(papr.exists(SKILL) && !papr.exists(".claude/skills/x/more.md"));
        assert_eq!(papr.read(".CodePapr/MEMORY.md"), "mine");
        papr.bash("echo x > .mcp.json; git commit -qam Mine", &[]);
        assert_eq!(papr.read(".mcp.json"), "{ }\n");
    });
}

#[test]
fn no_hook_or_setting_stays_in_a_deep_new_or_moved_repository() {
    crosswise(|papr| {
        papr.by_hand("git init -q deep/er/repo; git -C deep/er/repo config alias.mine status");
        for (first, folder) in [
            ("true", "deep/er/repo"),
            ("git init -q n", "n"),
            ("true", "n"),
            ("mv deep/er/repo deep/moved", "deep/moved"),
        ] {
            let line = format!(
                "{first}; echo x > {folder}/.git/hooks/pre-commit; git -C {folder} config core.pager foo"
            );
            let result = papr.bash(&line, &[]).stdout;
            assert!(!papr.exists(format!("{folder}/.git/hooks/pre-commit")), "{line}: {result}");
            let config = papr.read(format!("{folder}/.git/config"));
            assert!(
                !config.contains("pager") && config.contains("mine") == (folder != "n"),
                "{line}: {config}"
            );
        }
    });
}

#[test]
fn a_repository_that_a_command_made_can_be_used_and_removed() {
    crosswise(|papr| {
        let lines = [
            "git init -q n",
            "git -C n commit -q --allow-empty -m First; git -C n log --format=%s",
            "rm -r n",
        ];
        let results = papr.session(&lines.map(command), &["--yes"]);
        assert!(results[1] == "First\n" && !papr.exists("n"), "{results:?}");
    });
}

#[test]
fn a_worktree_in_tmp_is_not_pruned() {
    let (papr, elsewhere) =
        (Machine::new(System::Native, None), tempfile::tempdir_in("/tmp").unwrap());
    papr.git_init();
    papr.by_hand(&format!("git worktree add -q {}/side", elsewhere.path().display()));
    papr.bash("git worktree prune", &[]).ok();
    assert!(papr.exists(".git/worktrees/side/HEAD"));
}

#[test]
fn a_new_worktree_outside_is_offered_its_folder() {
    crosswise(|papr| {
        papr.write("a.txt", "a").git_init();
        let (add, right) =
            ("git worktree add --detach ../side", format!("write:{}/side/", papr.root().display()));
        assert_eq!(blocked(&papr.bash(add, &[]).stdout), [right.as_str()]);
        papr.bash(add, &["--allow", &right]).ok();
        assert_eq!(papr.read("../side/a.txt"), "a");
    });
}
