//! A rewind takes back what the agent did, exactly, and nothing else.

use FileAction::*;

use super::*;

const LINES: &str = "printf '1\\n2\\n3\\n4\\n5\\n' > f";

#[test]
fn bytes_modes_links_and_folders_come_back_and_an_undo_reverses_that() {
    let desk = Desk::new(
        "printf 'a\\r\\nb' > crlf; printf '\\0\\377' > binary; echo k > key; chmod 600 key; echo r > fixed; chmod 444 fixed
         echo s > run; chmod 755 run; ln -s run link; ln -s nowhere dangling; mkdir -p empty deep/er; chmod 700 deep
         echo d > deep/er/file; echo t > turns; head -c 200000 /dev/urandom > blocks; : > nothing; echo n > \"$(printf 'a\\nb')\"",
    );
    let before = desk.picture();
    desk.command(
        "echo x > crlf; rm -rf binary key fixed deep dangling blocks nothing a?b; rmdir empty; chmod 644 run; ln -sf crlf link
         echo f > deep; rm turns; mkdir -p turns/into; echo i > turns/into/folder; echo y > fixed",
    );
    desk.edit("made/by/tool", "new");
    let after = desk.picture();

    assert!(desk.rewind(1).applied);
    assert_eq!(desk.picture(), before);
    assert!(desk.undo().applied);
    assert_eq!(desk.picture(), after);
    assert!(desk.rewind(1).applied);
    assert_eq!(desk.picture(), before);
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_comes_back() {
    let desk = Desk::new("echo a > \"$(printf 'caf\\351')\"");
    let before = desk.picture();
    desk.command("rm caf*");
    desk.rewind(1);
    assert_eq!(desk.picture(), before);
}

#[test]
fn what_the_user_does_between_and_after_commands_stays() {
    let desk = Desk::new(LINES);
    desk.command("sed -i.bak s/1/agent/ f; rm f.bak; mkdir made; echo a > made/agents");
    desk.user("sed -i.bak s/3/user/ f; rm f.bak; echo u > made/users");
    desk.edit("f", "agent\n2\nuser\n4\nagent\n");
    desk.user("chmod 600 f; echo u > later");

    assert_eq!(actions(&desk.rewind(1)), [(Delete, "made/agents"), (Merge, "f")]);
    assert_eq!(desk.read("f"), "1\n2\nuser\n4\n5\n");
    assert_eq!(desk.path("f").metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(desk.read("made/users") + &desk.read("later"), "u\nu\n");
}

#[test]
fn a_conflict_stops_everything_until_the_user_settles_it() {
    let desk = Desk::new(&format!("{LINES}; echo old > g"));
    desk.command("echo new > g; echo agent >> f; echo new > made");
    desk.user("printf '1\\n2\\n3\\n4\\n5\\nuser\\n' > f; echo user >> made");
    let before = desk.picture();

    let stopped = desk.rewind(1);
    assert_eq!(actions(&stopped), [(Restore, "g"), (Conflict, "f"), (Conflict, "made")]);
    assert!(stopped.blocked && !stopped.applied);
    assert_eq!(desk.picture(), before);

    desk.rewind_with(1, RewindOptions { partial: true, ..overwrite("f") });
    assert_eq!(
        [desk.read("f"), desk.read("g"), desk.read("made")],
        ["1\n2\n3\n4\n5\n", "old\n", "new\nuser\n"]
    );
    desk.undo();
    assert_eq!(desk.picture(), before);
}

#[test]
fn rewinds_are_undone_latest_first() {
    let mut desk = Desk::new("printf 0 > f");
    for seq in 1..=2 {
        desk.turn.seq = seq;
        desk.edit("f", &seq.to_string());
    }
    let after = |_: Rewound| desk.read("f");
    let seen =
        [after(desk.rewind(2)), after(desk.rewind(1)), after(desk.undo()), after(desk.undo())];
    assert_eq!(seen, ["1", "0", "1", "2"]);
    assert!(desk.checkpoints.undo(&desk.turn, &RewindOptions::default()).is_err());
}

#[test]
fn a_change_of_the_ignore_rules_neither_deletes_nor_loses_files() {
    let desk = Desk::new(
        "mkdir private src; echo p > private/notes; echo s > src/a; echo private > .gitignore",
    );
    let before = desk.picture();
    desk.command("echo src > .gitignore; rm src/a");
    assert_eq!(actions(&desk.rewind(1)), [(Restore, ".gitignore"), (Restore, "src/a")]);
    assert_eq!(desk.picture(), before);
}

#[test]
fn ignored_files_are_restored_where_they_were_saved_and_listed_where_not() {
    let desk = Desk::new(
        "printf '\\357\\273\\277out/\\r\\n.env\\r\\n*.log\\r\\ndata/\\r\\n' > .gitignore; mkdir out data; echo a > out/a; echo d > data/d
         echo KEY=1 > .env; echo 1 > app.log",
    );
    desk.edit("out/a", "edited");
    desk.command("rm -r .env data; mkdir node_modules; echo m > node_modules/m; echo 2 >> app.log");
    desk.user("echo 3 >> app.log");

    assert!(desk.rewind(1).blocked);
    let expected = [
        (Restore, ".env"),
        (Restore, "out/a"),
        (Keep, "app.log"),
        (Keep, "node_modules/"),
        (Unrestorable, "data/"),
    ];
    assert_eq!(actions(&desk.rewind_with(1, partial())), expected);
    assert_eq!(desk.read(".env") + &desk.read("out/a"), "KEY=1\na\n");
}

#[test]
fn a_nested_repository_has_its_files_restored_and_its_gitdir_left_alone() {
    let desk = Desk::new("git init -q .; git init -q inner; echo a > inner/a; git -C inner add a");
    let before = desk.picture();
    desk.command("echo b > inner/a");
    assert_eq!(actions(&desk.rewind(1)), [(Restore, "inner/a")]);
    assert_eq!(desk.picture(), before);
}

#[test]
fn nothing_is_restored_through_a_link() {
    let desk = Desk::new("mkdir d ../outside; echo in > d/f; echo out > ../outside/f");
    desk.command("rm -r d; ln -s ../outside d");
    assert!(desk.rewind(1).applied);
    assert_eq!(desk.read("d/f") + &desk.read("../outside/f"), "in\nout\n");

    desk.command("rm d/f");
    desk.user("rmdir d; ln -s ../outside d");
    assert_eq!(actions(&desk.rewind_with(1, overwrite("."))), [(Conflict, "d/f")]);
    assert_eq!(desk.read("../outside/f"), "out\n");
}

#[test]
fn a_hard_link_survives_an_edit_and_one_that_a_command_made_is_not_written_through() {
    let desk = Desk::new("echo old > a; ln a twin; echo b > b; echo other > other");
    desk.edit("a", "new");
    desk.command("ln -f other b");
    desk.rewind(1);
    assert_eq!(
        [desk.read("twin"), desk.read("b"), desk.read("other")],
        ["old\n", "b\n", "other\n"]
    );
}

#[test]
fn a_rewrite_of_the_same_size_and_time_is_seen() {
    let desk = Desk::new("echo a > f; touch -t 202001010000 f; sleep 0.05");
    desk.command("echo b > f; touch -t 202001010000 f");
    assert_eq!(actions(&desk.rewind(1)), [(Restore, "f")]);
}

#[test]
fn another_sessions_edit_during_a_command_is_not_the_commands() {
    let one = Desk::new("echo old > a; echo old > b; echo old > c");
    let two = one.reopened("two");
    one.during_command(|| {
        one.user("echo one > a");
        two.edit("b", "two");
        two.edit("new/file", "two");
    });
    two.command("echo two > c");
    assert_eq!(actions(&one.rewind(1)), [(Restore, "a")]);
    assert_eq!(
        actions(&two.rewind(1)),
        [(Restore, "b"), (Restore, "c"), (Delete, "new/"), (Delete, "new/file")]
    );
}

#[test]
fn a_change_while_two_sessions_ran_commands_is_a_conflict() {
    let one = Desk::new("echo old > a");
    let two = one.reopened("two");
    one.during_command(|| two.command("echo two > a"));
    assert_eq!(actions(&one.rewind(1)), [(Conflict, "a")]);
}

#[test]
fn commands_and_edits_that_overlap_within_a_session_are_taken_back_once() {
    let desk = Desk::new(LINES);
    let before = desk.picture();
    desk.during_command(|| {
        desk.user("echo 6 >> f");
        desk.edit("f", "edited\n");
        desk.command("echo 7 >> f");
        desk.user("echo 8 >> f");
    });
    assert_eq!(actions(&desk.rewind(1)), [(Restore, "f")]);
    assert_eq!(desk.picture(), before);
}

#[test]
fn what_changes_while_only_a_background_command_runs_stays_unless_asked_for() {
    let desk = Desk::new("echo old > a; echo old > b; echo old > c");
    desk.checkpoints.begin(&desk.turn, true).unwrap();
    desk.edit("a", "agent");
    desk.command("echo agent > b");
    desk.user("echo someone > c");

    assert_eq!(actions(&desk.rewind(1)), [(Restore, "a"), (Restore, "b"), (Keep, "c")]);
    assert_eq!(desk.read("c"), "someone\n");
    desk.undo();
    desk.rewind_with(1, overwrite("c"));
    assert_eq!(desk.read("c"), "old\n");
}

#[test]
fn after_a_crash_in_a_command_its_changes_are_offered_and_not_assumed() {
    let desk = Desk::new("echo old > a; echo old > b");
    let before = desk.picture();
    desk.edit("a", "agent");
    desk.checkpoints.begin(&desk.turn, false).unwrap();
    desk.user("rm b");

    let mut desk = desk.reopened("one");
    assert_eq!(actions(&desk.rewind(1)), [(Restore, "a"), (Conflict, "b")]);
    desk.turn.seq = 2;
    desk.command("echo later > c");
    assert_eq!(actions(&desk.rewind(2)), [(Delete, "c")]);
    assert!(desk.rewind(1).blocked);
    assert!(desk.rewind_with(1, overwrite(".")).applied);
    assert_eq!(desk.picture(), before);
}

#[test]
fn an_edit_that_was_recorded_and_never_written_is_harmless() {
    let desk = Desk::new("echo old > a");
    let change =
        FileChange { path: &desk.path("a"), before: Some(b"old\n"), after: Some(b"never\n") };
    desk.checkpoints.before_edit(&desk.turn, &[change]).unwrap();
    desk.edit("a", "new\n");
    assert_eq!(actions(&desk.rewind(1)), [(Restore, "a")]);
    assert_eq!(desk.read("a"), "old\n");
}

#[test]
fn a_file_moved_in_from_a_place_that_is_not_saved_is_never_lost() {
    let desk = Desk::new(
        "mkdir data d; echo data/ > .gitignore; for f in data/x data/y data/z ../far a d/e old; do echo $f > $f; done; sleep 0.1",
    );
    desk.command("mv data/x data/y ../far .; mv a b; echo more >> b; mv d moved; echo n > new");
    desk.command("mv y y2; echo more >> y2");
    let rewound = desk.rewind(1);
    let kept = rewound.files.iter().filter(|file| file.action == Keep);
    assert!(kept.clone().all(|file| file.reason.contains("only copy")));
    assert_eq!(kept.map(|file| &file.path).collect::<Vec<_>>(), ["far", "x"]);
    assert_eq!(
        ["x", "y", "far", "a", "d/e"].map(|path| desk.read(path)).concat(),
        "data/x\ndata/y\n../far\na\nd/e\n"
    );
    assert!(["b", "moved", "new", "y2"].iter().all(|path| !desk.path(path).exists()));

    desk.command("mv data/z old");
    assert_eq!(actions(&desk.rewind(1)), [(Conflict, "old")]);
    assert_eq!(actions(&desk.rewind_with(1, overwrite("old"))), [(Restore, "old")]);
}

#[test]
fn a_switch_to_a_branch_at_another_commit_blocks_until_it_is_switched_back() {
    let desk = Desk::new(
        "git init -qb main .; git config user.name Test; git config user.email test@example.com
         echo 1 > f; git add f; git commit -qm 1; git switch -qc other; echo 2 > f; git commit -qam 2; git switch -q main",
    );
    desk.command("git switch -q other; echo n > new");
    let rewound = desk.rewind(1);
    assert!(rewound.blocked && desk.read("f") == "2\n");
    assert!(rewound.files[0].reason.contains("was main, and is other now"));
    assert!(!desk.rewind_with(1, RewindOptions { dry_run: true, ..overwrite(".") }).blocked);
    desk.user("git switch -q main");
    assert_eq!(actions(&desk.rewind(1)), [(Delete, "new")]);

    for script in ["git switch -qc twin; echo 3 > f", "echo 4 > f; git commit -qam 4"] {
        desk.command(script);
        assert_eq!(actions(&desk.rewind(1)), [(Restore, "f")], "{script}");
    }
}
