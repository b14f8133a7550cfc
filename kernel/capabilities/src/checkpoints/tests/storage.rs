//! The store keeps to its limits, survives crashes, and never passes off a missing object as a missing file.

use FileAction::*;

use super::*;

/// Enough for a pack, and for the index to be stored.
const MANY: &str = "mkdir a b; for i in $(seq 150); do seq $i > a/$i; seq $i 9000 > b/$i; done";

fn packs(desk: &Desk) -> Vec<PathBuf> {
    let mut files = children(&desk.checkpoints.folder.join("objects/pack"));
    files.retain(|file| file.extension().is_some_and(|end| end == "pack"));
    files
}

#[test]
fn packs_are_what_git_expects_and_restore_exactly() {
    let desk = Desk::new(&format!("{MANY}; head -c 300000 /dev/urandom > a/0; : > b/0"));
    let before = desk.picture();
    desk.command("rm -r a b");
    assert!(!packs(&desk).is_empty());
    for pack in packs(&desk) {
        desk.user(&format!("git verify-pack '{}'", pack.display()));
    }
    assert!(desk.reopened("one").rewind(1).applied);
    assert_eq!(desk.picture(), before);
}

#[test]
fn another_process_stores_nothing_anew_and_still_sees_a_change() {
    let desk = Desk::new(&format!("{MANY}; sleep 0.05"));
    desk.command("true");
    let (first, other) = (packs(&desk), desk.reopened("two"));
    other.command("echo changed > a/7");
    assert_eq!(packs(&desk), first);
    assert_eq!(actions(&other.rewind(1)), [(Restore, "a/7")]);
}

#[test]
fn what_a_crash_tore_is_swept_and_saved_again() {
    let mut desk = Desk::new(&format!("{MANY}; sleep 0.05"));
    let before = desk.picture();
    desk.command("true");
    let leftover = packs(&desk)[0].with_file_name("tmp_pack_x");
    fs::write(&leftover, "half").unwrap();
    packs(&desk).iter().for_each(|pack| fs::write(pack, "PACK").unwrap());
    let journal = desk.checkpoints.journal("one");
    let lines = fs::read(&journal).unwrap();
    fs::write(&journal, [&lines[..], &lines[..20]].concat()).unwrap();

    desk.turn.seq = 2;
    let desk = desk.reopened("one");
    desk.command("rm -r a b");
    assert!(!leftover.exists());
    assert!(desk.rewind(2).applied);
    assert_eq!(desk.picture(), before);
}

#[test]
fn pruning_keeps_the_newest_turns_and_a_rewind_past_them_is_refused() {
    let mut desk =
        Desk::with("echo first > f", Limits { quota: 400 << 10, ..Limits::default() }, |_| {});
    let other = desk.reopened("two");
    other.command("true");
    for seq in 1..=30 {
        desk.turn.seq = seq;
        desk.edit("f", &format!("{seq:03}\n").repeat(5000));
        desk.command(&format!("echo {seq} > g"));
        if desk.checkpoints.over_quota() {
            desk.checkpoints.prune().unwrap();
        }
    }
    let folders = children(&desk.checkpoints.folder.join("objects"));
    let size: u64 = folders
        .iter()
        .flat_map(|folder| children(folder))
        .map(|file| file.metadata().unwrap().len())
        .sum();
    assert!(size <= 400 << 10, "{size}");

    let before = desk.picture();
    let refused = desk.rewind(1);
    assert!(
        refused.blocked
            && actions(&refused).contains(&(Unrestorable, "f"))
            && !refused.gaps.is_empty()
    );
    assert_eq!(desk.picture(), before);
    assert!(desk.rewind(29).applied);
    assert_eq!(desk.read("g"), "28\n");

    other.command("rm f g");
    assert_eq!(actions(&other.rewind(1)), [(Restore, "f"), (Restore, "g")]);
}

#[test]
fn pruning_a_pack_keeps_what_is_still_needed() {
    let mut desk = Desk::with(MANY, Limits { quota: 1 << 20, ..Limits::default() }, |_| {});
    desk.command("rm -r b a/1*");
    desk.turn.seq = 2;
    let before = desk.picture();
    desk.command("rm -r a; head -c 600000 /dev/urandom > big");
    desk.checkpoints.prune().unwrap();
    assert!(desk.rewind(1).blocked);
    assert!(desk.rewind(2).applied);
    assert_eq!(desk.picture(), before);
}

#[test]
fn a_workspace_past_a_limit_says_so_and_still_has_checkpoints_for_edits() {
    let small = |entries, tree_bytes| Limits { entries, tree_bytes, ..Limits::default() };
    let setup = "echo old > a; touch b c d e";
    for (desk, why) in [
        (Desk::with(setup, small(3, 1 << 20), |_| {}), "over 3 files"),
        (Desk::with(setup, small(100, 2), |_| {}), "MB"),
        (
            Desk::with(setup, Limits::default(), |places| places.home = places.workspace.clone()),
            "home folder",
        ),
    ] {
        let begun = desk.checkpoints.begin(&desk.turn, false).unwrap();
        assert!(begun.off.unwrap().contains(why));
        desk.checkpoints.end(begun.command, 1).unwrap();
        desk.edit("a", "new");
        let refused = desk.rewind(1);
        assert!(refused.blocked && refused.gaps[0].contains(why));
        desk.rewind_with(1, partial());
        assert_eq!(desk.read("a"), "old\n");
    }
}

#[test]
fn a_file_too_large_to_save_is_neither_deleted_nor_claimed_restored() {
    let desk = Desk::new("dd if=/dev/null of=huge bs=1 seek=70000000; mkfifo pipe");
    desk.command("mv huge moved");
    assert_eq!(actions(&desk.rewind_with(1, partial())), [(Keep, "moved"), (Unrestorable, "huge")]);
    assert!(desk.path("moved").exists());
}

#[test]
fn a_store_goes_only_when_its_workspace_is_gone_and_it_is_long_unused() {
    let desk = Desk::new("");
    let beside = |name: &str, old: bool, gone: bool| {
        let workspace = desk.path(name);
        fs::create_dir(&workspace).unwrap();
        let places =
            Places { workspace: workspace.clone(), ..Places::clone(&desk.checkpoints.places) };
        let other = Checkpoints::new(places.into(), Limits::default());
        other.begin(&desk.turn, false).unwrap();
        if old {
            fs::File::open(other.folder.join("lock"))
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH)
                .unwrap();
        }
        if gone {
            fs::remove_dir(workspace).unwrap();
        }
        other.folder
    };
    let stores =
        [beside("old", true, false), beside("gone", false, true), beside("both", true, true)];
    desk.edit("a", "new");
    assert_eq!(stores.map(|store| store.exists()), [true, true, false]);
}

#[test]
fn a_store_inside_the_workspace_is_left_out() {
    let desk = Desk::with("echo old > a", Limits::default(), |places| {
        places.data = places.workspace.join("data")
    });
    desk.command("echo new > a");
    assert_eq!(actions(&desk.rewind(1)), [(Restore, "a")]);
}

#[test]
fn sessions_that_work_at_once_each_get_their_own_files_back() {
    let desk = Desk::new("printf old | tee a b > c");
    std::thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            let desk = desk.reopened(name);
            scope.spawn(move || (0..50).for_each(|round| desk.edit(name, &round.to_string())));
        }
    });
    for name in ["a", "b", "c"] {
        assert_eq!(actions(&desk.reopened(name).rewind(1)), [(Restore, name)]);
        assert_eq!(desk.read(name), "old");
    }
}
