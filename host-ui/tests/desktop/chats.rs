//! Several chats, and what outlives the window.

use egui::{Key, ViewportCommand, ViewportId};
use papr_test_kit::{Gate, Model, Turn};

use crate::desk::*;

fn echo() -> Model {
    Model::from_fn(|request| Turn::text(format!("Heard {}", request.prompt())))
}

crate::tests! {
    fn two_chats_run_at_once_and_quitting_asks() {
        let gate = Gate::new();
        let held = gate.clone();
        let model = Model::from_fn(move |request| match request.user_texts().iter().any(|text| text.contains("Slow task")) {
            true => Turn::text("Slow answer").after(&held),
            false => Turn::text("Quick answer"),
        });
        let mut desk = Desk::with(&model);
        desk.send("Slow task");
        desk.sees("Slow task (working)");
        desk.command(Key::N);
        desk.sees("What shall we do");
        desk.turn("Quick task", "Quick answer");

        let window = desk.0.input_mut().viewports.entry(ViewportId::ROOT).or_default();
        window.events.push(egui::ViewportEvent::Close);
        desk.0.step();
        assert!(desk.0.output().viewport_output[&ViewportId::ROOT].commands.contains(&ViewportCommand::CancelClose));
        desk.sees("Quit while work is running?");
        desk.click("Cancel");

        gate.open();
        desk.sees("Slow task (finished)");
        assert!(!desk.shows("Slow answer"));
        desk.click("Slow task (finished)");
        desk.sees("Slow answer");
        assert!(!desk.shows("Quick answer"));
    }

    fn a_chat_is_renamed_forked_archived_found_and_deleted() {
        let model = echo();
        let mut desk = Desk::with(&model);
        desk.turn("Walrus", "Heard");
        desk.click("Options for Walrus");
        desk.click("Rename");
        desk.fill("Title", "Animals");
        desk.press(Key::Enter);
        desk.click("Options for Animals");
        desk.click("Fork");
        desk.click("Options for Animals (fork)");
        desk.click("Delete");
        desk.click("Delete the chat");
        desk.loses("(fork)");
        desk.click("Options for Animals");
        desk.click("Archive");
        desk.sees("Archived");
        assert!(desk.shows("No chats yet"));
        desk.command(Key::K);
        desk.types("walrus");
        desk.click("Animals");
        desk.sees("Heard");
        desk.click("Options for Animals");
        desk.click("Pin");
        desk.click("Options for Animals");
        desk.sees("Unpin");
        assert!(!desk.shows("(fork)"));
    }

    fn a_draft_and_the_layout_survive_a_crash() {
        let model = echo();
        let mut desk = Desk::with(&model);
        desk.command(Key::B);
        desk.fill("Message", "Half a thought");
        desk.until("the draft on disk", |_| read(papr_home().join("data/desktop.json")).contains("Half a thought"));
        // Nothing that runs at a proper end gets to run.
        std::mem::forget(desk);
        let mut desk = Desk::open(None);
        desk.until("the draft", |desk| desk.draft() == "Half a thought");
        assert!(desk.shows("Show the sidebar"));
    }

    fn the_last_chat_opens_again_and_only_its_end_is_laid_out() {
        let long = |turn: usize| (0..100).map(|line| format!("Turn {turn} line {line}.\n\n")).collect::<String>();
        let model = Model::new((0..3).map(|turn| Turn::text(long(turn))));
        let mut desk = Desk::with(&model);
        (0..3).for_each(|turn| desk.turn(&format!("Prompt {turn}"), &format!("Turn {turn} line 99.")));
        drop(desk);
        let mut desk = Desk::open(None);
        desk.sees("Turn 2 line 99.");
        assert!(!desk.shows("Turn 2 line 10.") && !desk.shows("Turn 0"));
        desk.click("Go to a message");
        desk.click("Prompt 1");
        desk.sees("Turn 1 line 0.");
        desk.click("Go to the end");
        desk.sees("Turn 2 line 99.");
        desk.until("rest", |desk| !desk.0.ctx.has_requested_repaint());
    }

    fn a_deleted_project_folder_shows_in_place() {
        let folder = workspace().join("gone");
        std::fs::create_dir(&folder).unwrap();
        let mut desk = Desk::open(Some(folder.clone()));
        desk.sees("Connect a model");
        std::fs::remove_dir(&folder).unwrap();
        desk.command(Key::R);
        desk.sees("This project cannot be opened");
        desk.click("Remove from the list");
        desk.sees("Welcome to Papr");
    }

    fn an_mcp_server_is_added_and_removed() {
        let model = echo();
        let mut desk = Desk::with(&model);
        desk.command(Key::K);
        desk.types("mcp");
        desk.press(Key::Enter);
        desk.fill("Name", "notes");
        desk.fill("Address or command", "cat 'two words'");
        desk.click("Add");
        desk.sees("Added notes.");
        assert!(read(papr_home().join("mcp.json")).contains("\"two words\""));
        desk.click("Remove notes");
        desk.click("Remove");
        desk.sees("No servers yet");
    }
}
