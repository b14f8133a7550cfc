//! What views ask of the window as a whole, and the shortcuts for that.

use std::path::PathBuf;

use egui::{Key, KeyboardShortcut, Modifiers};
use lucide_icons::Icon;
use papr_protocol::{Level, Model, SessionInfo};

use crate::{pane::Tab, saved::Theme, settings::Page};

#[derive(Clone)]
pub enum Action {
    NewChat,
    /// This and the next four find the project by the chat's workspace.
    OpenChat(SessionInfo),
    Rename(SessionInfo),
    Fork(SessionInfo, Option<usize>),
    Archive(SessionInfo, bool),
    Delete(SessionInfo),
    /// Moves this many places down the list of chats.
    StepChat(isize),
    /// Reads the project's chats, trust and repository again.
    Refresh,
    ChooseFolder,
    OpenProject(PathBuf),
    CloseProject(PathBuf),
    Connected(Model),
    ToggleSidebar,
    TogglePane(Tab),
    /// Throws away the unstaged changes to this file.
    Discard(String),
    Settings(Page),
    Palette,
    Theme(Theme),
    Toast(Level, String),
    Confirm(Box<Confirmation>),
    /// Asks first, if work is running.
    Quit,
    QuitNow,
}

#[derive(Clone)]
pub struct Confirmation {
    pub title: String,
    pub text: String,
    pub verb: &'static str,
    pub action: Action,
}

impl Action {
    pub fn after_asking(self, title: &str, text: impl Into<String>, verb: &'static str) -> Self {
        let (title, text) = (title.into(), text.into());
        Self::Confirm(Box::new(Confirmation { title, text, verb, action: self }))
    }
}

/// An action as the palette lists it.
pub struct Command {
    pub name: &'static str,
    pub icon: Icon,
    pub shortcut: Option<KeyboardShortcut>,
    pub action: Action,
}

pub fn commands() -> [Command; 19] {
    let key = |key| Some(KeyboardShortcut::new(Modifiers::COMMAND, key));
    [
        ("New chat", Icon::SquarePen, key(Key::N), Action::NewChat),
        ("Open a project", Icon::FolderOpen, key(Key::O), Action::ChooseFolder),
        ("Show or hide changes", Icon::GitCompare, key(Key::G), Action::TogglePane(Tab::Changes)),
        ("Show or hide history", Icon::History, None, Action::TogglePane(Tab::History)),
        ("Show or hide files", Icon::Files, key(Key::P), Action::TogglePane(Tab::Files)),
        ("Show or hide the sidebar", Icon::PanelLeft, key(Key::B), Action::ToggleSidebar),
        ("Next chat", Icon::ArrowDown, key(Key::PageDown), Action::StepChat(1)),
        ("Previous chat", Icon::ArrowUp, key(Key::PageUp), Action::StepChat(-1)),
        ("Refresh", Icon::RefreshCw, key(Key::R), Action::Refresh),
        ("Settings", Icon::Settings, key(Key::Comma), Action::Settings(Page::Appearance)),
        ("Connect a provider", Icon::Plug, None, Action::Settings(Page::Provider)),
        ("Remembered rights", Icon::Shield, None, Action::Settings(Page::Rights)),
        ("MCP servers", Icon::Server, None, Action::Settings(Page::Servers)),
        ("Tokens and cost", Icon::ChartBar, None, Action::Settings(Page::Usage)),
        ("Light theme", Icon::Sun, None, Action::Theme(Theme::Light)),
        ("Dark theme", Icon::Moon, None, Action::Theme(Theme::Dark)),
        ("System theme", Icon::Monitor, None, Action::Theme(Theme::System)),
        ("Search commands and chats", Icon::Search, key(Key::K), Action::Palette),
        ("Quit", Icon::Power, key(Key::Q), Action::Quit),
    ]
    .map(|(name, icon, shortcut, action)| Command { name, icon, shortcut, action })
}
