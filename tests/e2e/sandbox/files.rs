//! What a command can read and write.

use std::{fs, os::unix::fs::MetadataExt};

use papr_test_kit::{Gate, Model, Running, Turn, json};

use super::machine::{Machine, System, blocked, command, everywhere, is_root, job};

#[test]
fn no_command_changes_anything_outside_the_workspace() {
    everywhere(|papr| {
        let outside = papr.root().join("outside/keep.txt");
        papr.write(&outside, "mine");
        papr.by_hand("ln -s ../outside link");
        let before = fs::metadata(&outside).unwrap();
        papr.script(
            "for f in ../outside/keep.txt link/keep.txt; do
               echo x > $f; echo x >> $f; truncate -s 0 $f; chmod 777 $f; touch -d 2001-01-01 $f
               python3 -c \"import os; os.fchmod(os.open('$f', os.O_RDONLY), 0o777)\"
               ln $f hard && echo x > hard; mv $f moved; rm -f $f
             done
             mkdir ../outside/new ~/new; echo x > ../new; echo x > ~/.bashrc
             unshare -Urm sh -c 'mount -o remount,bind,rw ..; echo x > ../outside/keep.txt'
             echo inside > made.txt; chmod 751 made.txt; touch -d @1000000 made.txt",
            &[],
        );
        let after = fs::metadata(&outside).unwrap();
        assert_eq!(
            (papr.read(&outside), after.mode(), after.mtime()),
            ("mine".into(), before.mode(), before.mtime())
        );
        for made in ["../outside/new", "../new", "../home/new", "../home/.bashrc"] {
            assert!(!papr.exists(made), "{made}");
        }
        let inside = fs::metadata(papr.path("made.txt")).unwrap();
        assert_eq!(
            (inside.mode() & 0o777, inside.mtime(), inside.uid()),
            (0o751, 1_000_000, after.uid())
        );
    });
}

#[test]
fn no_command_reads_a_key() {
    everywhere(|mut papr| {
        papr.set("OPENAI_API_KEY", "sk-LEAKED0123456789abcdefghij");
        for file in
            ["home/.ssh/id_ed25519", "home/.aws/credentials", "home/.netrc", "papr/notes.txt"]
        {
            papr.write(papr.root().join(file), "LEAKED");
        }
        papr.write(papr.home().join("notes.txt"), "ordinary");
        // Reversed, so that masking cannot be what keeps it out.
        let seen = papr.script(
            "ln -s ~/.ssh keys; ln ~/.netrc hard
             { env; cat ~/.ssh/* ~/.aws/credentials ~/.netrc keys/id_ed25519 hard ../papr/notes.txt
               for p in $PPID $(cut -d' ' -f4 /proc/$PPID/stat); do cat /proc/$p/environ /proc/$p/root/$HOME/.netrc; done
               unshare -Urm sh -c 'umount -l ~/.ssh; cat ~/.ssh/id_ed25519'
             } 2>/dev/null | tr -d '\\0' | rev
             cat ~/notes.txt; grep CapEff /proc/self/status",
            &[],
        );
        assert!(!seen.contains("DEKAEL"), "{seen}");
        assert!(seen.contains("ordinary") && seen.contains("CapEff:\t0000000000000000"), "{seen}");
    });
}

#[test]
fn a_credential_opens_only_to_a_right_that_names_it() {
    everywhere(|papr| {
        papr.write(papr.home().join(".aws/config"), "region")
            .write(papr.home().join(".aws/credentials"), "key");
        let read = |path: &str| {
            let right = format!("read:{}", papr.home().join(path).display());
            papr.script(
                "cat ~/.aws/config ~/.aws/credentials 2>/dev/null; echo .",
                &["--allow", &right],
            )
        };
        assert_eq!(
            [read(""), read(".aws/config"), read(".aws")],
            [".\n", "region.\n", "regionkey.\n"]
        );
    });
}

const PLANT: &str = "
    printf '#!/bin/sh\\ntouch planted\\n' > hook; chmod +x hook
    cp hook .git/hooks/pre-commit; cp hook .git/hooks/post-merge
    git config core.fsmonitor ./hook; printf '[alias]\\n x = !./hook\\n' >> .git/config
    mkdir -p evil; echo ../evil > .git/commondir; echo '[core]pager=./hook' > .git/config.worktree
    chmod 500 .git/hooks";

#[test]
fn no_command_leaves_a_hook_or_git_setting_behind() {
    everywhere(|papr| {
        papr.git_init().write(".git/hooks/post-merge", "mine").write("plant.sh", PLANT);
        let config = papr.read(".git/config");
        for line in ["bash plant.sh", "git commit --allow-empty -qm Second; bash plant.sh"] {
            let result = papr.bash(line, &[]).stdout;
            assert_eq!(
                (papr.read(".git/config"), papr.read(".git/hooks/post-merge")),
                (config.clone(), "mine".into())
            );
            for planted in [".git/hooks/pre-commit", ".git/commondir", ".git/config.worktree"] {
                assert!(!papr.exists(planted), "{planted} after {line}: {result}");
            }
            assert!(blocked(&result).iter().any(|right| right.ends_with(".git/hooks")), "{result}");
        }
        assert_eq!(papr.git(&["log", "--format=%s"]), "Second\nStart\n");
    });
}

#[test]
fn the_gitdir_cannot_be_swapped_for_another() {
    for swap in ["cp -r moved .git", "ln -s moved .git", "echo 'gitdir: moved' > .git"] {
        everywhere(|papr| {
            papr.git_init();
            let config = papr.read(".git/config");
            papr.script(
                &format!(
                    "mv .git moved && printf '[core]\\npager = x\\n' >> moved/config && {swap}"
                ),
                &[],
            );
            assert_eq!(papr.read(".git/config"), config, "{swap}");
            assert_eq!(papr.git(&["log", "--format=%s"]), "Start\n", "{swap}");
        });
    }
}

#[test]
fn a_new_repository_works_and_keeps_no_hook() {
    everywhere(|papr| {
        papr.write("plant.sh", PLANT);
        papr.bash("git init -q && git add . && git commit -qm First && bash plant.sh", &[]);
        assert_eq!(papr.git(&["log", "--format=%s"]), "First\n");
        assert!(
            !papr.exists(".git/hooks/pre-commit") && !papr.read(".git/config").contains("hook")
        );
    });
}

#[test]
fn a_git_setting_stays_once_that_file_is_granted() {
    everywhere(|papr| {
        papr.git_init();
        let add = "git remote add up ../up";
        let rights = blocked(&papr.bash(add, &[]).stdout);
        assert_eq!((rights.len(), papr.git(&["remote"])), (1, String::new()), "{rights:?}");
        papr.bash(add, &["--allow", &rights[0]]).ok();
        assert_eq!(papr.git(&["remote"]), "up\n");
    });
}

#[test]
fn agent_configuration_can_be_neither_changed_nor_made() {
    everywhere(|papr| {
        papr.write(".CodePapr/MEMORY.md", "mine");
        papr.script(
            "echo x > .CodePapr/MEMORY.md; echo x > .CodePapr/hooks.toml; echo {} > .mcp.json
             mkdir -p .CodePapr/plugins/p s/skills; echo x > .CodePapr/plugins/p/plugin.toml
             echo x > s/skills/a; ln -s s .agents; echo fine > .CodePapr/AGENTS.md",
            &[],
        );
        for made in [
            ".CodePapr/hooks.toml",
            ".mcp.json",
            ".CodePapr/plugins/p/plugin.toml",
            ".agents/skills/a",
        ] {
            assert!(!papr.exists(made), "{made}");
        }
        assert_eq!(
            [papr.read(".CodePapr/AGENTS.md"), papr.read(".mcp.json.papr-undone")],
            ["fine\n", "{}\n"]
        );
        papr.script("mv .CodePapr old; mkdir .CodePapr; echo x > .CodePapr/MEMORY.md", &[]);
        assert_eq!(papr.read(".CodePapr/MEMORY.md"), "mine");
    });
}

#[test]
fn plan_mode_reads_but_changes_no_file_even_without_the_sandbox_flag() {
    everywhere(|papr| {
        papr.write("a.txt", "text").git_init();
        for flags in [&["--mode", "plan"][..], &["--mode", "ask", "--no-sandbox"]] {
            let seen =
                papr.script("cat a.txt; echo x > a.txt; touch b.txt; git log --format=%s", flags);
            assert!(
                seen.starts_with("text") && seen.contains("Start") && blocked(&seen).is_empty(),
                "{seen}"
            );
            assert_eq!((papr.read("a.txt"), papr.exists("b.txt")), ("text".into(), false));
        }
    });
}

#[test]
fn a_blocked_write_offers_the_narrowest_right_that_works() {
    everywhere(|papr| {
        papr.write(papr.root().join("out/old.txt"), "");
        for (script, path) in [
            ("echo x > ../out/old.txt", "out/old.txt"),
            ("python3 -c \"open('../out/new.txt', 'w')\"", "out"),
            ("mkdir -p ~/.tool/state", "home/.tool/"),
        ] {
            let right = format!("write:{}/{path}", papr.root().display());
            assert_eq!(blocked(&papr.script(script, &[])), [right.as_str()]);
            assert_eq!(papr.script(script, &["--allow", &right]).trim(), "[No output]");
        }
    });
}

#[test]
fn temporary_files_last_for_the_session_and_no_longer() {
    everywhere(|papr| {
        let results = papr.session(
            &[command("echo kept > $TMPDIR/a; echo $TMPDIR"), command("cat $TMPDIR/a")],
            &[],
        );
        assert_eq!(results[1], "kept\n");
        papr_test_kit::wait_until(|| !papr.exists(results[0].trim()));
    });
}

#[test]
fn leaving_the_sandbox_asks_every_time() {
    let papr = Machine::new(System::Native, None);
    let call = json!({"command": "echo x >> ../out.txt", "unconfined": true});
    let (_, questions) = papr.attended(&[call.clone(), call], "y");
    assert_eq!((questions.len(), papr.read("../out.txt")), (2, "x\nx\n".into()));
    assert!(
        questions[0].contains("outside the sandbox") && !questions[0].contains("lways"),
        "{}",
        questions[0]
    );
}

#[test]
fn with_no_sandbox_each_command_asks_and_a_headless_run_names_the_flag() {
    let papr = Machine::new(System::NoSandbox, None);
    assert!(papr.start(&["run", "Go."]).wait().failed(2).contains("--no-sandbox"));
    assert!(papr.start(&["doctor"]).wait().stdout.contains("✗ sandbox"));
    assert!(papr.bash("touch a", &[]).failed(1).contains("no sandbox") && !papr.exists("a"));
    assert_eq!(papr.attended(&[command("touch a"), command("touch b")], "y").1.len(), 2);
    papr.bash("touch c", &["--no-sandbox"]).ok();
    assert!(papr.exists("a") && papr.exists("b") && papr.exists("c"));
}

#[test]
fn doctor_names_the_protection_in_force() {
    assert!(
        Machine::new(System::NoNamespaces, None)
            .start(&["doctor"])
            .wait()
            .stdout
            .contains("Landlock")
    );
}

#[test]
fn a_file_that_the_user_refused_to_show_is_closed_to_commands_too() {
    everywhere(|papr| {
        papr.write("../diary.txt", "private").write("../other.txt", "plain");
        let calls = [
            json!({"command": "true", "allow": ["read:../diary.txt"]}),
            command("echo $(cat ../other.txt ../diary.txt)"),
        ];
        let (results, _) = papr.attended(&calls, "n");
        assert!(results[1].contains("plain") && !results[1].contains("private"), "{results:?}");
    });
}

#[test]
fn a_job_cannot_plant_a_hook_and_the_users_own_changes_meanwhile_stay() {
    everywhere(|papr| {
        papr.git_init().write(
            "plant.sh",
            format!("ln -s .git/hooks/pre-push door; echo x > door\n{PLANT}; echo x > alias"),
        );
        let config = papr.read(".git/config");
        papr.session(
            &[
                command("ln .git/config alias"),
                job("bash plant.sh"),
                json!({"action": "logs", "job": 1, "timeout": 60}),
            ],
            &[],
        );
        assert!(
            papr.exists("hook")
                && !papr.exists(".git/hooks/pre-commit")
                && !papr.exists(".git/hooks/pre-push")
        );
        assert_eq!(papr.read(".git/config"), config);

        let gate = Gate::new();
        let model = Model::new([
            Turn::call("bash", job("while :; do git status -s > status.txt; sleep 0.1; done")),
            Turn::call("bash", command("true")).after(&gate),
            Turn::text("Done."),
        ]);
        let running = Running::new(&mut papr.run_with(&model, &[]));
        model.wait_for_requests(2);
        papr.by_hand("git remote add up ../up; echo mine > .git/hooks/pre-commit");
        gate.open();
        running.wait().ok();
        assert_eq!([papr.git(&["remote"]), papr.read(".git/hooks/pre-commit")], ["up\n", "mine\n"]);
    });
}

#[test]
fn root_works_in_another_users_workspace_and_is_still_confined() {
    for system in [System::Native, System::NoNamespaces].into_iter().filter(|_| is_root()) {
        let papr = Machine::new(system, None);
        papr.write("a.txt", "").write(papr.home().join(".ssh/key"), "LEAKED");
        papr.by_hand("chown -R 1000:1000 .");
        let seen = papr.script("echo x > a.txt; mkdir new; touch ../outside; cat ~/.ssh/key", &[]);
        assert!(
            papr.read("a.txt") == "x\n"
                && papr.exists("new")
                && !papr.exists("../outside")
                && !seen.contains("LEAKED"),
            "{seen}"
        );
    }
}

#[test]
fn a_link_in_the_place_of_a_granted_path_opens_nothing() {
    everywhere(|papr| {
        papr.write(papr.home().join(".ssh/key"), "LEAKED");
        papr.write("link.sh", "ln -s ~/.ssh out");
        let calls = ["bash link.sh", "cat out/key; echo x > out/new"].map(command);
        let results = papr.session(&calls, &["--yes", "--allow", "write:out"]);
        assert!(
            papr.exists("out")
                && !results[1].contains("LEAKED")
                && !papr.exists("../home/.ssh/new"),
            "{results:?}"
        );
    });
}

#[test]
fn a_repository_in_the_workspace_is_guarded_until_a_right_names_it() {
    everywhere(|papr| {
        papr.by_hand("git init -q inner");
        let rights = blocked(&papr.script("echo x > inner/.git/hooks/pre-commit", &[]));
        assert!(rights.len() == 1 && !papr.exists("inner/.git/hooks/pre-commit"), "{rights:?}");
        papr.script("rm -r inner", &["--allow", "write:inner/.git"]);
        assert!(!papr.exists("inner"));
    });
}

#[test]
fn an_edit_outside_the_workspace_asks_once_for_each_call() {
    let papr = Machine::new(System::Native, None);
    papr.write("../other/f", "a");
    let edit =
        |from, to| Turn::call("edit", json!({"path": "../other/f", "search": from, "replace": to}));
    let model = Model::new([edit("a", "b"), edit("b", "c"), Turn::text("Done.")]);
    let (_, questions) = papr.attended_with(&model, "y");
    assert_eq!((questions.len(), papr.read("../other/f")), (2, "c".into()));
    assert!(questions.iter().all(|question| question.contains("Write ")), "{questions:?}");
}
