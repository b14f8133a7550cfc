//! The one dialog that lies over the window.

use egui::{TextEdit, Ui};
use papr_protocol::{SessionInfo, request::UpdateSession};

use crate::{
    action::{Action, Confirmation},
    app::{self, App},
    folders::Folders,
    palette::Palette,
    settings::Settings,
    widgets::{self, Button},
};

pub enum Dialog {
    Confirm(Box<Confirmation>),
    /// With whether its field has been given the keyboard.
    Rename(Box<SessionInfo>, bool),
    Folders(Folders),
    Palette(Palette),
    Settings(Box<Settings>),
}

impl Dialog {
    pub fn rename(session: SessionInfo) -> Self {
        Self::Rename(Box::new(session), false)
    }
}

impl App {
    pub(crate) fn show_dialog(&mut self, ui: &Ui) {
        let Some(mut dialog) = self.dialog.take() else { return };
        let (worker, theme, mut is_done) = (self.worker.clone(), self.layout.theme, false);
        let is_dismissed = match &mut dialog {
            Dialog::Confirm(confirmation) => widgets::modal(ui, "confirm", 420.0, 20, |ui| {
                widgets::heading(ui, &confirmation.title);
                widgets::note(ui, &confirmation.text);
                widgets::buttons(ui, |ui| {
                    if Button::new(confirmation.verb).danger().clicked(ui) {
                        worker.act(confirmation.action.clone());
                        is_done = true;
                    }
                    is_done |= Button::new("Cancel").clicked(ui);
                });
            }),
            Dialog::Rename(session, has_focus) => widgets::modal(ui, "rename", 420.0, 20, |ui| {
                widgets::heading(ui, "Rename the chat");
                let field = widgets::field(ui, "Title", TextEdit::singleline(&mut session.title));
                if !ui.is_sizing_pass() && !std::mem::replace(has_focus, true) {
                    widgets::select_all(&field, &session.title);
                }
                widgets::buttons(ui, |ui| {
                    let title =
                        Some(session.title.trim().to_owned()).filter(|title| !title.is_empty());
                    let is_sent =
                        Button::new("Save").primary().enabled(title.is_some()).clicked(ui)
                            || widgets::entered(&field);
                    if let Some(open) = app::owner(&mut self.projects, session)
                        .filter(|_| is_sent && title.is_some())
                    {
                        crate::sidebar::update(
                            open,
                            UpdateSession { title, ..UpdateSession::of(&session.id) },
                        );
                        is_done = true;
                    }
                    is_done |= Button::new("Cancel").clicked(ui);
                });
            }),
            Dialog::Folders(folders) => widgets::modal(ui, "folders", 560.0, 20, |ui| {
                widgets::heading(ui, "Open a project");
                if let Some(folder) = folders.show(ui, &worker) {
                    worker.act(Action::OpenProject(folder));
                    is_done = true;
                }
            }),
            Dialog::Palette(palette) => widgets::modal(ui, "palette", 580.0, 8, |ui| {
                if let Some(action) = palette.show(ui, self.open().map(|open| &open.link)) {
                    worker.act(action);
                    is_done = true;
                }
            }),
            Dialog::Settings(settings) => widgets::modal(ui, "settings", 620.0, 20, |ui| {
                is_done = settings.show(ui, &worker, theme, self.open())
            }),
        };
        if is_done || is_dismissed {
            self.open()
                .and_then(|open| open.chat())
                .into_iter()
                .for_each(|chat| chat.composer.wants_focus = true);
            ui.ctx().request_repaint();
        } else {
            self.dialog = Some(dialog);
        }
    }
}
