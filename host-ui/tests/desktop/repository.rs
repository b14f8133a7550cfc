//! The pane: changes, history and files.

use egui::Key;
use papr_test_kit::{Model, Turn, json};

use crate::desk::*;

fn repository() {
    git(&["init", "-q", "-b", "main"]);
    git(&["config", "user.name", "Test"]);
    git(&["config", "user.email", "test@example.com"]);
    git(&["add", "-A"]);
    git(&["commit", "-q", "-m", "Start"]);
}

crate::tests! {
    fn the_agents_change_is_reviewed_staged_and_committed() {
        write("a.txt", "one\n");
        repository();
        write("a.txt", "two\n");
        let model = Model::new([Turn::call("write", json!({"path": "b.txt", "content": "fresh\n"})), Turn::text("Written")]);
        let mut desk = Desk::with(&model);
        desk.turn("Write it", "Written");
        desk.click("2 changed");
        desk.sees("−one");
        desk.click("Comment on line 1");
        assert_eq!(desk.draft(), "In a.txt, line 1:\n> two\n");
        desk.click("Side by side");
        desk.sees("+two");
        desk.click("Stage all");
        desk.click("Unstage b.txt");
        desk.sees("1 file staged");
        desk.fill("Commit message", "Count on");
        desk.click("Commit");
        desk.sees("Committed.");
        assert_eq!(git(&["show", "--format=%s", "--name-only"]), "Count on\n\na.txt\n");
        assert_eq!(git(&["status", "--short"]), "?? b.txt\n");
        desk.loses("+two");
        desk.click("History");
        desk.click("Count on");
        desk.sees("+two");
    }

    fn a_discard_asks_and_takes_a_name_literally() {
        for name in ["[ab].txt", "a.txt"] {
            write(name, "old\n");
        }
        repository();
        for name in ["[ab].txt", "a.txt"] {
            write(name, "new\n");
        }
        let mut desk = Desk::with(&Model::new([]));
        desk.command(Key::G);
        desk.click("Discard the changes to [ab].txt");
        desk.sees("Discard these changes?");
        assert_eq!(read("[ab].txt"), "new\n");
        desk.click("Discard");
        desk.sees("refs/papr/backup/");
        assert_eq!([read("[ab].txt"), read("a.txt")], ["old\n", "new\n"]);
        desk.click("main");
        desk.fill("Branch", "topic");
        desk.click("Create topic");
        desk.until("the branch", |_| git(&["branch", "--show-current"]) == "topic\n");
    }

    fn a_huge_diff_lays_out_only_what_is_visible() {
        let lines = |word: &str| (0..25_000).map(|line| format!("{word} {line}\n")).collect::<String>();
        write("big.txt", &lines("old"));
        repository();
        write("big.txt", &lines("new"));
        let mut desk = Desk::with(&Model::new([]));
        desk.command(Key::G);
        desk.sees("−old 0");
        assert!(desk.shows("+25000") && desk.texts().len() < 150, "{:?}", desk.texts());
    }

    fn a_file_is_found_read_and_mentioned() {
        write("src/deep/main.rs", "\u{feff}fn main() {}\r\n");
        let mut desk = Desk::with(&Model::new([]));
        desk.click("Files");
        desk.click("src");
        desk.sees("deep");
        assert!(!desk.shows("main.rs"));
        desk.fill("Find a file", "main");
        desk.click("main.rs src/deep");
        desk.until("the file", |desk| desk.texts().contains(&"fn main() {}".into()));
        desk.click("Mention it in the chat");
        assert_eq!(desk.draft(), "@src/deep/main.rs ");
    }
}
