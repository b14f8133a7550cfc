//! From the first run to a turn's end: connecting, prompting, approving, answering and going back.

use egui::Key;
use papr_test_kit::{Model, Turn, json};

use crate::desk::*;

#[derive(Debug)]
struct Dropped(std::path::PathBuf);

impl egui::DroppedFile for Dropped {
    fn path(&self) -> &std::path::Path {
        &self.0
    }

    fn bytes(&self) -> Result<Vec<u8>, String> {
        std::fs::read(&self.0).map_err(|error| error.to_string())
    }
}

crate::tests! {
    fn a_first_run_picks_a_folder_connects_and_prompts() {
        let reply = "A **table**:\n\n| a | b |\n|---|---|\n| left | right |\n\n```rust\nfn main() {}\n```";
        let model = Model::new([Turn::error(401, "wrong key"), Turn::text("Hi"), Turn::text(reply).reasoning("Let me think").usage_cached(2000, 50, 500)]);
        let mut desk = Desk::open(None);
        desk.click("Open this folder");
        desk.sees("holds all of your files");
        desk.fill("Folder", workspace().to_str().unwrap());
        desk.click("Open this folder");
        desk.click("Other server");
        desk.fill("Address", &model.base_url());
        desk.fill("API key", "sk-first-0123456789");
        desk.click("Test and connect");
        desk.sees("wrong key");
        assert_eq!(read(papr_home().join("config.toml")), "");
        desk.fill("API key", "sk-second-0123456789");
        desk.click("Test and connect");
        desk.turn("Show me", "fn main() {}");
        assert!(desk.shows("A table:") && desk.shows("right") && desk.shows("Thought Let me think"));
        assert_eq!(model.last_request().header("authorization"), Some("Bearer sk-second-0123456789"));
        desk.click("Settings");
        desk.click("Usage");
        desk.sees("2.0k in (25% cached), 50 out");
    }

    fn a_risky_command_waits_for_approval_which_can_be_remembered_and_revoked() {
        write("notes/a.txt", "a");
        let remove = || Turn::call("bash", json!({"command": "rm -rf notes"}));
        let model = Model::new([remove(), Turn::text("Left alone"), remove(), Turn::text("Removed")]);
        let mut desk = Desk::with(&model);
        desk.send("Clean up");
        desk.sees("Allow this?");
        assert!(desk.shows("Run `rm -rf notes`") && desk.shows(workspace().to_str().unwrap()));
        desk.press(Key::Enter);
        desk.click("Deny");
        desk.sees("Left alone");
        assert_eq!(read("notes/a.txt"), "a");
        desk.send("Please do");
        desk.click("Allow and remember");
        desk.click("Always in this project");
        desk.sees("Removed");
        assert!(!workspace().join("notes").exists());
        desk.click("Settings");
        desk.click("Rights");
        desk.sees("command:rm -rf notes");
        desk.click("Revoke");
        desk.loses("command:rm -rf notes");
    }

    fn a_question_is_answered_and_the_todo_list_is_shown() {
        let model = Model::new([
            Turn::call("todo", json!({"tasks": [{"id": "1", "title": "Pick a colour"}, {"id": "2", "title": "Paint"}]})),
            Turn::call("question", json!({"question": "Which colour?", "options": [{"label": "Red"}, {"label": "Blue"}]})),
            Turn::text("Noted").then_stall(),
        ]);
        let mut desk = Desk::with(&model);
        desk.send("Paint it");
        desk.click("Blue");
        desk.click("Answer");
        desk.sees("Noted");
        assert_eq!(model.request(2).last_result(), "The user answered: Blue");
        desk.sees("To do");
    }

    fn a_reset_is_previewed_applied_and_undone() {
        let model = Model::new([Turn::call("write", json!({"path": "a.txt", "content": "new\n"})), Turn::text("Written")]);
        let mut desk = Desk::with(&model);
        desk.turn("Write a file", "Written");
        assert!(desk.shows("+new"), "{:?}", desk.texts());
        desk.click("Reset to here");
        desk.sees("Sets aside 1 message");
        assert_eq!(read("a.txt"), "new\n");
        desk.click("Reset");
        desk.loses("Written");
        desk.until("the prompt", |desk| desk.draft() == "Write a file");
        assert!(!workspace().join("a.txt").exists());
        desk.click("Undo the reset");
        desk.click("Undo");
        desk.sees("Written");
        desk.loses("Undo the reset");
        assert_eq!(read("a.txt"), "new\n");
    }

    fn stopping_gives_the_queue_back() {
        let model = Model::new([Turn::text("Streaming").then_stall()]);
        let mut desk = Desk::with(&model);
        desk.send("First");
        desk.sees("Streaming");
        desk.send("Second");
        desk.until("the queue", |desk| desk.draft().is_empty() && desk.shows("Second"));
        desk.click("Stop");
        desk.sees("Stopped.");
        desk.until("the queued prompt", |desk| desk.draft() == "Second");
        assert_eq!(model.requests().len(), 1);
    }

    fn a_provider_error_shows_in_place_and_can_be_tried_again() {
        let model = Model::new([Turn::error(400, "out of credit"), Turn::text("Back again")]);
        let mut desk = Desk::with(&model);
        desk.turn("Hello", "out of credit");
        desk.click("Try again");
        desk.sees("Back again");
        assert!(model.request(1).user_texts().iter().any(|text| text.contains("Hello")));
    }

    fn commands_and_paths_are_completed_and_images_attached() {
        write("docs/read me.md", "text");
        image::RgbImage::new(2, 2).save("shot.png").unwrap();
        let model = Model::new([Turn::text("Seen")]);
        let mut desk = Desk::with(&model);
        desk.fill("Message", "/expla");
        desk.sees("/explain");
        desk.press(Key::Tab);
        assert_eq!(desk.draft(), "/explain ");
        desk.fill("Message", "Look at @readme");
        desk.sees("docs/read me.md");
        desk.press(Key::Enter);
        assert_eq!(desk.draft(), "Look at @\"docs/read me.md\" ");
        desk.0.input_mut().dropped_files.push(std::sync::Arc::new(Dropped(workspace().join("shot.png"))));
        desk.sees("shot.png");
        desk.0.event(egui::Event::PasteImage(egui::ColorImage::example().into()));
        desk.sees("Pasted image");
        desk.click("Send");
        desk.sees("2 images");
    }

    fn a_plan_is_carried_out_in_agent_mode() {
        let model = Model::new([Turn::text("The plan"), Turn::text("All done")]);
        let mut desk = Desk::with(&model);
        desk.click("Agent");
        desk.click("Plan Looks around and proposes a plan");
        desk.turn("Plan it", "The plan");
        desk.click("Carry it out");
        desk.sees("All done");
        let can_write = |request| model.request(request).tool_names().contains(&"write".into());
        assert_eq!([can_write(0), can_write(1)], [false, true]);
    }
}
