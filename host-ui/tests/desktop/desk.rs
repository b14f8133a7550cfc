//! The window under test, and the project that it has open: the current folder.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use egui::{Key, Modifiers, Role};
use egui_kittest::{
    Harness, Node,
    kittest::{NodeT, Queryable},
};
use papr_desktop::{App, Start};
use papr_test_kit::Model;

/// Less than the kit's, so that a test that is stuck still says what the window shows.
const PATIENCE: Duration = Duration::from_secs(45);

pub struct Desk(pub Harness<'static, Option<App>>);

pub fn workspace() -> PathBuf {
    std::env::current_dir().unwrap()
}

pub fn papr_home() -> PathBuf {
    std::env::var_os("PAPR_HOME").unwrap().into()
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

pub fn write(path: impl AsRef<Path>, text: &str) {
    std::fs::create_dir_all(workspace().join(&path).parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

pub fn git(arguments: &[&str]) -> String {
    let output = Command::new("git").args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn words(node: &Node) -> String {
    let node = node.accesskit_node();
    node.label().or_else(|| node.value()).unwrap_or_default()
}

impl Desk {
    pub fn open(folder: Option<PathBuf>) -> Self {
        let mut start = Some(Start::read(folder).unwrap());
        let frame = move |ui: &mut egui::Ui, app: &mut Option<App>| {
            let app = app.get_or_insert_with(|| App::new(ui.ctx(), start.take().unwrap()).unwrap());
            app.follow(ui.ctx());
            app.show(ui);
        };
        let builder = Harness::builder().with_size([1280.0, 800.0]).with_step_dt(0.05);
        Self(builder.with_context_setup(papr_desktop::install_theme).build_ui_state(frame, None))
    }

    /// On the workspace, with a new chat that talks to this model.
    pub fn with(model: &Model) -> Self {
        let (address, id) = (model.base_url(), Model::ID);
        let config = format!(
            "provider = 'custom'\nretries = 0\n[providers.custom]\nbase_url = '{address}'\nmodel = '{id}'\n"
        );
        write(papr_home().join("config.toml"), &config);
        let mut desk = Self::open(Some(workspace()));
        desk.sees("What shall we do");
        desk
    }

    /// Everything that a screen reader would find.
    pub fn texts(&self) -> Vec<String> {
        let nodes = self.0.query_all_by(|node| node.role() != Role::TextRun);
        nodes.map(|node| words(&node)).filter(|text| !text.is_empty()).collect()
    }

    pub fn shows(&self, text: &str) -> bool {
        self.texts().iter().any(|shown| shown.contains(text))
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, mut is_ready: impl FnMut(&Self) -> bool) {
        let start = Instant::now();
        self.0.step();
        while !is_ready(self) {
            assert!(
                start.elapsed() < PATIENCE,
                "waited for {what}, but the window has {:#?}",
                self.texts()
            );
            std::thread::sleep(Duration::from_millis(10));
            self.0.step();
        }
        // What has just appeared finds its place.
        self.0.run_steps(3);
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) {
        self.until(text, |desk| desk.shows(text));
    }

    #[track_caller]
    pub fn loses(&mut self, text: &str) {
        self.until(&format!("the end of {text}"), |desk| !desk.shows(text));
    }

    /// The last one with this name that can be used.
    fn control<'a>(&'a self, name: &'a str) -> Option<Node<'a>> {
        self.0
            .query_all_by(move |node| {
                let is_control = matches!(
                    node.role(),
                    Role::Button | Role::TextInput | Role::MultilineTextInput | Role::PasswordInput
                );
                is_control && !node.is_disabled() && node.label().as_deref() == Some(name)
            })
            .last()
    }

    #[track_caller]
    pub fn click(&mut self, name: &str) {
        self.until(name, |desk| desk.control(name).is_some());
        self.control(name).unwrap().click();
        self.0.run_steps(2);
    }

    #[track_caller]
    pub fn fill(&mut self, name: &str, text: &str) {
        self.click(name);
        self.command(Key::A);
        self.types(text);
    }

    pub fn types(&mut self, text: &str) {
        self.0.event(egui::Event::Text(text.into()));
        self.0.step();
    }

    pub fn press(&mut self, key: Key) {
        self.0.key_press(key);
        self.0.run_steps(2);
    }

    pub fn command(&mut self, key: Key) {
        self.0.key_press_modifiers(Modifiers::COMMAND, key);
        self.0.run_steps(2);
    }

    #[track_caller]
    pub fn send(&mut self, prompt: &str) {
        self.fill("Message", prompt);
        self.press(Key::Enter);
    }

    /// Sends a prompt, and waits for the end of the turn that gives this answer.
    #[track_caller]
    pub fn turn(&mut self, prompt: &str, answer: &str) {
        self.send(prompt);
        self.sees(answer);
        self.until("the turn's end", |desk| desk.control("Stop").is_none());
    }

    pub fn draft(&self) -> String {
        self.control("Message").and_then(|field| field.value()).unwrap_or_default()
    }
}
