//! One field that finds a command by its name, or a chat by anything that was said in it.

use egui::{Frame, Key, Margin, Modifiers, ScrollArea, TextEdit, Ui};
use lucide_icons::Icon;
use papr_protocol::{SessionInfo, request::ListSessions};
use papr_terminal::words;

use crate::{
    action::{self, Action},
    link::{Fetched, Link},
    project,
    theme::{self, colors},
    widgets::{self, Row},
};

const ROWS: usize = 12;

#[derive(Default)]
pub struct Palette {
    query: String,
    /// What the latest search was for.
    searched: Option<String>,
    chats: Fetched<Vec<SessionInfo>>,
    selected: usize,
    top: usize,
}

impl Palette {
    pub fn show(&mut self, ui: &mut Ui, link: Option<&Link>) -> Option<Action> {
        let is_entered = widgets::take_key(ui, Modifiers::NONE, Key::Enter);
        let edit = TextEdit::singleline(&mut self.query)
            .hint_text(egui::RichText::new("Search commands and chats").size(theme::PROSE));
        let edit = edit
            .font(theme::regular(theme::PROSE))
            .frame(Frame::new().inner_margin(Margin::symmetric(8, 6)));
        let id = ui.make_persistent_id("query");
        // Before it is added, so that it gets the keys that come with the first frame.
        if !ui.memory(|memory| memory.has_focus(id)) {
            ui.memory_mut(|memory| memory.request_focus(id));
        }
        let field = ui
            .add(edit.id(id).desired_width(f32::INFINITY))
            .accessible_name("Search commands and chats");

        if field.changed() {
            self.selected = 0;
        }
        let mut commands = Vec::from(action::commands());
        commands.retain(|command| !matches!(command.action, Action::Palette));
        let typed = self.query.to_lowercase();
        commands.retain(|command| {
            typed.split_whitespace().all(|word| command.name.to_lowercase().contains(word))
        });
        self.chats.poll();
        // A search reads every transcript, so only one runs at a time.
        if let Some(link) =
            link.filter(|_| self.searched.as_ref() != Some(&self.query) && !self.chats.is_running())
        {
            self.searched = Some(self.query.clone());
            let search = self.searched.clone();
            self.chats.renew(link.task(async move |link| {
                let list =
                    |archived| link.kernel.call(ListSessions { archived, search: search.clone() });
                Ok([list(false).await?, list(true).await?].concat())
            }));
        }
        let is_searching = self.chats.is_running();
        let chats = self.chats.value().map_or(&[][..], |chats| chats);
        let count = commands.len() + chats.len();
        let has_moved = widgets::step_with_arrows(ui, &mut self.selected, count);
        let mut chosen = (is_entered && (self.selected < commands.len() || !is_searching))
            .then_some(self.selected);

        widgets::rule(ui);
        if count == 0 {
            Row::new(if is_searching { "Searching…" } else { "Nothing matches" })
                .color(colors(ui).faint)
                .show(ui);
            return None;
        }
        let mut area = ScrollArea::vertical().max_height(ROWS as f32 * theme::CONTROL);
        if has_moved || field.changed() {
            self.top = self.top.clamp(self.selected.saturating_sub(ROWS - 1), self.selected);
            area = area.vertical_scroll_offset(self.top as f32 * theme::CONTROL);
        }
        widgets::list(ui, area, count, |ui, index| {
            let (name, icon, end) = match commands.get(index) {
                Some(command) => (
                    command.name,
                    command.icon,
                    command.shortcut.map(|keys| widgets::keys(ui, keys)).unwrap_or_default(),
                ),
                None => match &chats[index - commands.len()] {
                    chat if chat.archived => {
                        (project::title(chat), Icon::Archive, "Archived".into())
                    }
                    chat => (project::title(chat), Icon::MessageSquare, words::ago(chat.updated)),
                },
            };
            if Row::new(name).icon(icon).end(&end).chosen(index == self.selected).clicked(ui) {
                chosen = Some(index);
            }
        });
        Some(match commands.get(chosen?) {
            Some(command) => command.action.clone(),
            None => match chats.get(chosen? - commands.len())?.clone() {
                chat if chat.archived => Action::Archive(chat, false),
                chat => Action::OpenChat(chat),
            },
        })
    }
}
