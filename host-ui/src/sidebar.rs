//! The list of projects and their chats.

use egui::{Frame, Margin, Panel, Popup, Response, ScrollArea, Ui};
use lucide_icons::Icon;
use papr_protocol::{SessionInfo, request::UpdateSession};

use crate::{
    action::{self, Action},
    app::App,
    link::Worker,
    project::{self, Open, Project},
    settings::Page,
    theme::{self, colors},
    widgets::{self, Button, Row},
};

impl App {
    pub(crate) fn sidebar(&mut self, ui: &mut Ui) {
        let worker = &self.worker;
        let hide = |ui: &mut Ui| {
            if Button::icon(Icon::PanelLeft, "Hide the sidebar").clicked(ui) {
                worker.act(Action::ToggleSidebar);
            }
        };
        crate::window::bar(ui, "brand", hide, |ui| {
            ui.add_space(8.0);
            widgets::short(ui, "Papr", theme::strong(theme::HEADING), colors(ui).text);
        });
        Panel::bottom("foot").frame(Frame::new().inner_margin(8)).resizable(false).show(ui, |ui| {
            ui.spacing_mut().item_spacing.y = 0.0;
            command(ui, worker, "Open a project", Icon::FolderOpen, Action::ChooseFolder);
            command(ui, worker, "Settings", Icon::Settings, Action::Settings(Page::Appearance));
        });
        widgets::padded(ui, Margin { bottom: 0, ..Margin::same(8) }, |ui| {
            ui.spacing_mut().item_spacing.y = 0.0;
            command(ui, worker, "New chat", Icon::SquarePen, Action::NewChat);
            command(ui, worker, "Search", Icon::Search, Action::Palette);
            ui.add_space(12.0);
            // Each project has a row of its own, and one for each chat or to say that it has none.
            let rows = |project: &Project| {
                1 + project
                    .open
                    .as_ref()
                    .filter(|_| !project.is_folded)
                    .map_or(0, |open| open.sessions.len().max(1))
            };
            let counts: Vec<_> = self.projects.iter().map(rows).collect();
            widgets::list(
                ui,
                ScrollArea::vertical().auto_shrink(false),
                counts.iter().sum(),
                |ui, mut index| {
                    for (project, count) in self.projects.iter_mut().zip(&counts) {
                        let is_in_front = project.folder == self.layout.project;
                        match (index, &project.open) {
                            _ if index >= *count => {
                                index -= count;
                                continue;
                            }
                            (0, _) | (_, None) => project_row(ui, worker, project, is_in_front),
                            (_, Some(open)) => match open.sessions.get(index - 1) {
                                Some(session) => chat_row(ui, open, session, is_in_front),
                                None => widgets::ends(
                                    ui,
                                    |_| {},
                                    |ui, ()| {
                                        ui.add_space(32.0);
                                        widgets::caption(ui, "No chats yet");
                                    },
                                ),
                            },
                        }
                        break;
                    }
                },
            );
        });
    }
}

fn command(ui: &mut Ui, worker: &Worker, name: &str, icon: Icon, action: Action) {
    let shortcut = action::commands()
        .into_iter()
        .find(|command| command.name.starts_with(name))
        .and_then(|command| command.shortcut);
    let keys = shortcut.map(|keys| widgets::keys(ui, keys)).unwrap_or_default();
    if Row::new(name).icon(icon).end(&keys).clicked(ui) {
        worker.act(action);
    }
}

/// A row with a menu, which a right click opens too. Its button shows only where it is wanted.
fn with_menu(
    ui: &mut Ui,
    row: Row,
    name: &str,
    is_chosen: bool,
    mut menu: impl FnMut(&mut Ui),
) -> Response {
    let place = egui::Rect::from_min_size(
        ui.cursor().min,
        egui::vec2(ui.available_width(), theme::CONTROL),
    );
    let is_wanted = is_chosen || ui.rect_contains_pointer(place);
    let response = row.chosen(is_chosen).show_with(ui, 1, |ui| {
        let id = ui.next_auto_id();
        let is_used = ui.memory(|memory| memory.has_focus(id))
            || Popup::is_id_open(ui.ctx(), id.with("menu"));
        ui.set_opacity(if is_wanted || is_used { 1.0 } else { 0.0 });
        let button = Button::icon(Icon::Ellipsis, &format!("Options for {name}")).show(ui);
        widgets::menu(Popup::menu(&button).id(id.with("menu")), 190.0, &mut menu);
    });
    widgets::menu(Popup::context_menu(&response), 190.0, menu);
    response
}

fn project_row(ui: &mut Ui, worker: &Worker, project: &mut Project, is_in_front: bool) {
    let (colors, folder) = (colors(ui), &project.folder);
    let is_unfolded = project.open.is_some() && !project.is_folded;
    let row =
        Row::new(&project.name).strong().color(if is_in_front { colors.text } else { colors.soft });
    let row = match &project.open {
        _ if project.error.is_some() => row.tinted(Icon::TriangleAlert, colors.amber),
        _ if is_unfolded => row.tinted(Icon::ChevronDown, colors.faint),
        Some(open) if open.chats.iter().any(|chat| chat.is_asking()) => {
            row.dot(colors.amber, "(waiting for you)")
        }
        _ if project.busy() > 0 => row.dot(colors.green, "(working)"),
        _ => row.tinted(Icon::ChevronRight, colors.faint),
    };
    let response = with_menu(ui, row, &project.name, false, |ui| {
        if Row::new("New chat here").icon(Icon::SquarePen).clicked(ui) {
            worker.act(Action::OpenProject(folder.clone()));
            worker.act(Action::NewChat);
        }
        if Row::new("Remove from the list").icon(Icon::X).clicked(ui) {
            let close = Action::CloseProject(folder.clone());
            worker.act(match project.busy() {
                0 => close,
                _ => close.after_asking(
                    "Stop this project's work?",
                    "Its files and chats are kept.",
                    "Stop and remove",
                ),
            });
        }
    });
    if response.on_hover_text(folder.display().to_string()).clicked() {
        match is_in_front && is_unfolded {
            true => project.is_folded = true,
            false => worker.act(Action::OpenProject(folder.clone())),
        }
    }
}

fn chat_row(ui: &mut Ui, open: &Open, session: &SessionInfo, is_in_front: bool) {
    let (colors, title, link) = (colors(ui), project::title(session), &open.link);
    let (chat, is_chosen) = (
        open.chats.iter().find(|chat| chat.id == session.id),
        is_in_front && open.current == session.id,
    );
    let row = Row::new(title).color(if is_chosen { colors.text } else { colors.soft });
    let row = match chat {
        Some(chat) if chat.is_asking() => row.dot(colors.amber, "(waiting for you)"),
        Some(chat) if chat.is_busy() => row.dot(colors.green, "(working)"),
        Some(chat) if chat.is_unread => row.dot(colors.accent, "(finished)"),
        _ if session.pinned => row.tinted(Icon::Pin, colors.faint),
        _ => row.checked(false),
    };
    let menu = |ui: &mut Ui| {
        let session = || session.clone();
        if Row::new("Rename").icon(Icon::Pencil).clicked(ui) {
            link.act(Action::Rename(session()));
        }
        if Row::new(if session().pinned { "Unpin" } else { "Pin" }).icon(Icon::Pin).clicked(ui) {
            update(
                open,
                UpdateSession {
                    pinned: Some(!session().pinned),
                    ..UpdateSession::of(session().id)
                },
            );
        }
        if Row::new("Fork").icon(Icon::GitFork).clicked(ui) {
            link.act(Action::Fork(session(), None));
        }
        if Row::new("Archive").icon(Icon::Archive).clicked(ui) {
            let archive = Action::Archive(session(), true);
            link.act(match chat.is_some_and(|chat| chat.is_busy()) {
                true => archive.after_asking(
                    "Stop this chat?",
                    "It is still at work, and archiving stops that.",
                    "Stop and archive",
                ),
                false => archive,
            });
        }
        if Row::new("Delete").icon(Icon::Trash2).color(colors.red).clicked(ui) {
            let text = format!(
                "“{title}” and its checkpoints are gone for good. The project's files stay as they are."
            );
            link.act(Action::Delete(session()).after_asking(
                "Delete this chat?",
                text,
                "Delete the chat",
            ));
        }
    };
    if with_menu(ui, row, title, is_chosen, menu).clicked() {
        link.act(Action::OpenChat(session.clone()));
    }
}

pub fn update(open: &Open, update: UpdateSession) {
    open.link.run(async |link| link.kernel.call(update).await.map(|_| link.act(Action::Refresh)));
}
