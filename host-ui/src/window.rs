//! Divides the window into the sidebar, the chat and the pane, as far as its width allows.

use egui::{CentralPanel, Frame, Margin, Panel, ScrollArea, Ui};
use lucide_icons::Icon;
use papr_protocol::Level;

use crate::{
    action::Action,
    app::App,
    folders::Folders,
    pane::Tab,
    project,
    settings::Page,
    theme::{self, colors},
    widgets::{self, Button},
};

/// Below these widths, the sidebar and then the pane take the chat's place.
const NARROW: f32 = 720.0;
const CHAT_AND_PANE: f32 = 760.0;
const LEAST_CHAT: f32 = 400.0;

/// The strip at the top of a column.
pub fn bar(ui: &mut Ui, name: &str, right: impl FnOnce(&mut Ui), left: impl FnOnce(&mut Ui)) {
    let panel = Panel::top(name)
        .frame(Frame::new().inner_margin(8))
        .exact_size(theme::BAR)
        .resizable(false);
    panel.show(ui, |ui| widgets::ends(ui, right, |ui, ()| left(ui)));
}

impl App {
    pub fn show(&mut self, ui: &mut Ui) {
        let (ctx, colors) = (ui.ctx().clone(), colors(ui));
        self.take_shortcuts(&ctx);
        self.is_narrow = ui.available_width() < NARROW;
        self.layout.zoom = ctx.zoom_factor();
        self.layout.window = (ctx.content_rect().size() * self.layout.zoom).round().into();
        let (page, sunken) = (Frame::new().fill(colors.page), Frame::new().fill(colors.sunken));
        if self.project().is_none() {
            CentralPanel::no_frame().frame(page).show(ui, |ui| self.welcome(ui));
        } else if self.is_narrow && self.sidebar_covers {
            CentralPanel::no_frame().frame(sunken).show(ui, |ui| self.sidebar(ui));
        } else {
            if self.layout.sidebar && !self.is_narrow {
                let panel =
                    Panel::left("sidebar").frame(sunken).default_size(self.layout.sidebar_width);
                self.layout.sidebar_width = panel
                    .size_range(200.0..=320.0)
                    .show(ui, |ui| self.sidebar(ui))
                    .response
                    .rect
                    .width();
            }
            let (room, has_pane) = (
                ui.available_width(),
                self.layout.pane.is_some()
                    && self
                        .project()
                        .is_some_and(|project| project.open.is_some() && project.error.is_none()),
            );
            self.open().into_iter().for_each(|open| open.pane.is_shown = has_pane);
            if has_pane && room >= CHAT_AND_PANE {
                let panel = Panel::right("pane").frame(page).default_size(self.layout.pane_width);
                self.layout.pane_width = panel
                    .size_range(340.0..=room - LEAST_CHAT)
                    .show(ui, |ui| self.pane(ui, false))
                    .response
                    .rect
                    .width();
            }
            CentralPanel::no_frame().frame(page).show(ui, |ui| {
                match has_pane && room < CHAT_AND_PANE {
                    true => self.pane(ui, true),
                    false => self.centre(ui),
                }
            });
        }
        self.show_dialog(ui);
        self.toasts.show(ui);
        // What was typed in this frame is saved now, since there may be no next one.
        self.follow(&ctx);
    }

    fn welcome(&mut self, ui: &mut Ui) {
        let room = ui.available_height();
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            ui.add_space(((room - 480.0) * 0.4).max(20.0));
            widgets::column(ui, 520.0, |ui| {
                widgets::text(ui, "Welcome to Papr", theme::strong(theme::TITLE), colors(ui).text);
                widgets::note(ui, "Choose the folder of a project. Papr changes nothing outside it without asking.");
                ui.add_space(8.0);
                let folders = self.welcome.get_or_insert_with(|| Folders::new(&self.worker, &self.home));
                if let Some(folder) = folders.show(ui, &self.worker) {
                    self.worker.act(Action::OpenProject(folder));
                }
            });
        });
    }

    fn pane(&mut self, ui: &mut Ui, is_alone: bool) {
        let project =
            self.projects.iter_mut().find(|project| project.folder == self.layout.project);
        let Some(open) = project.and_then(|project| project.open.as_mut()) else { return };
        if let Some(text) = open.pane.show(ui, &open.link, &mut open.bench, &mut self.layout) {
            open.chat().into_iter().for_each(|chat| chat.composer.insert(&text));
            // A pane that covers the chat makes way for it.
            if is_alone {
                self.layout.pane = None;
            }
        }
    }

    fn centre(&mut self, ui: &mut Ui) {
        self.header(ui);
        let worker = self.worker.clone();
        let Some(project) = self.project() else { return };
        if let Some(error) = &project.error {
            let ways = [
                ("Try again", Action::Refresh),
                ("Remove from the list", Action::CloseProject(project.folder.clone())),
            ];
            return trouble(ui, "This project cannot be opened", &error.message, ways)
                .into_iter()
                .for_each(|action| worker.act(action));
        }
        let Some(open) = &mut project.open else { return };
        if open.trust.value().is_some_and(|trust| !trust.trusted) {
            widgets::padded(ui, Margin { bottom: 0, ..Margin::same(8) }, |ui| {
                widgets::banner_with(
                    ui,
                    Level::Info,
                    "This project has files that can run programs. They are ignored until you trust them.",
                    |ui| {
                        if Button::new("Review them").clicked(ui) {
                            worker.act(Action::Settings(Page::Rights));
                        }
                    },
                );
            });
        }
        let Some(chat) = open.chat() else { return };
        if let Some(error) = &chat.error {
            let workspace = project.folder.to_string_lossy().into();
            let again = Action::OpenChat(papr_protocol::SessionInfo {
                id: chat.id.clone(),
                workspace,
                ..Default::default()
            });
            let ways = [("Try again", again), ("Start a new chat", Action::NewChat)];
            return trouble(ui, "This chat cannot be opened", &error.message, ways)
                .into_iter()
                .for_each(|action| worker.act(action));
        }
        chat.show(ui, &project.name);
    }

    fn header(&mut self, ui: &mut Ui) {
        let (worker, pane, has_sidebar) =
            (self.worker.clone(), self.layout.pane, self.layout.sidebar && !self.is_narrow);
        let Some(project) = self.project() else { return };
        let (mut title, mut place, mut changed) = ("New chat".to_owned(), project.name.clone(), 0);
        let has_tools = project.open.is_some() && project.error.is_none() && pane.is_none();
        if let Some(open) = &mut project.open {
            if let Some(status) =
                open.chat().filter(|chat| !chat.id.is_empty()).and_then(|chat| chat.status.as_ref())
            {
                title = project::title(&status.session).into();
            }
            if let Some(status) = open.pane.changes.status.value() {
                place += &format!(" · {}", status.branch.as_deref().unwrap_or("detached"));
                changed = status.files.len();
            }
        }
        let tools = |ui: &mut Ui| {
            if has_tools {
                let count = format!("{changed} changed");
                let changes = if changed == 0 {
                    Button::icon(Icon::GitCompare, "Changes")
                } else {
                    Button::new(&count).quiet().with(Icon::GitCompare)
                };
                for (button, tab) in
                    [(Button::icon(Icon::Files, "Files"), Tab::Files), (changes, Tab::Changes)]
                {
                    if button.clicked(ui) {
                        worker.act(Action::TogglePane(tab));
                    }
                }
            }
        };
        bar(ui, "header", tools, |ui| {
            if !has_sidebar && Button::icon(Icon::PanelLeft, "Show the sidebar").clicked(ui) {
                worker.act(Action::ToggleSidebar);
            }
            ui.add_space(if has_sidebar { 10.0 } else { 2.0 });
            widgets::short(ui, title, theme::strong(theme::TEXT), colors(ui).text);
            if ui.available_width() > 80.0 {
                ui.add_space(6.0);
                widgets::caption(ui, place);
            }
        });
    }
}

/// A failure in place of a view, with the ways forward. Gives the one that was chosen.
fn trouble(ui: &mut Ui, title: &str, cause: &str, ways: [(&str, Action); 2]) -> Option<Action> {
    widgets::empty(ui, Icon::TriangleAlert, title, &papr_terminal::words::sentence(cause));
    ui.add_space(8.0);
    let mut chosen = None;
    widgets::column(ui, 260.0, |ui| {
        ui.horizontal(|ui| {
            for (name, action) in ways {
                chosen = Button::new(name).clicked(ui).then_some(action).or(chosen.take());
            }
        });
    });
    chosen
}
