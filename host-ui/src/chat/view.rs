//! Lays a chat out: the conversation, and below it what waits for the user and the composer.

use egui::{
    Align2, Frame, Margin, Panel, Popup, Rect, RectAlign, ScrollArea, Sense, Ui, UiBuilder, Vec2,
    vec2,
};
use lucide_icons::Icon;
use papr_protocol::{Level, Mode, Part, Status, TodoStatus, request::AcceptPlan};
use papr_terminal::words;

use super::{
    Chat,
    rewind::Rewinding,
    rows::{Setting, Wish},
    transcript,
};
use crate::{
    action::Action,
    connect::ConnectForm,
    settings::Page,
    theme::{self, colors},
    widgets::{self, Button, Row},
};

const STARTERS: [(Icon, &str); 3] = [
    (Icon::Compass, "Explain how this project is laid out"),
    (Icon::FlaskConical, "Run the tests, and fix what fails"),
    (Icon::GitCompare, "Review my uncommitted changes"),
];
/// The most marks in the strip of messages.
const MARKS: usize = 24;

impl Chat {
    pub fn show(&mut self, ui: &mut Ui, project: &str) {
        let Some(status) = self.status.clone() else { return };
        if status.model.is_empty() && self.id.is_empty() {
            return self.first_run(ui);
        }
        ui.push_id(&status.session.id, |ui| {
            let frame = Frame::new().inner_margin(Margin { bottom: 16, top: 2, ..Margin::ZERO });
            let room = ui.available_height();
            Panel::bottom("dock").frame(frame).resizable(false).show_separator_line(false).show(
                ui,
                |ui| {
                    widgets::column(ui, theme::COLUMN, |ui| self.dock(ui, &status, room));
                },
            );
            if self.transcript.rows.is_empty() && !status.busy {
                self.invite(ui, project);
            } else {
                self.conversation(ui, &status);
            }
        });
        if let Some(done) = self.rewinding.as_mut().and_then(|dialog| dialog.show(ui, &self.link)) {
            self.rewinding = None;
            if let Some(done) = done {
                self.can_undo = done.to.is_some();
                self.composer.offer(if self.can_undo && done.messages_removed > 0 {
                    &done.prompt
                } else {
                    ""
                });
            }
        }
    }

    fn first_run(&mut self, ui: &mut Ui) {
        let room = ui.available_height();
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            ui.add_space(((room - 560.0) * 0.4).max(20.0));
            widgets::column(ui, 520.0, |ui| {
                widgets::text(ui, "Connect a model", theme::strong(theme::TITLE), colors(ui).text);
                widgets::note(ui, "Choose a provider, or a server of your own. You can change this later in the settings.");
                ui.add_space(8.0);
                self.connect.get_or_insert_with(|| ConnectForm::new(&self.link)).show(ui, &self.link);
            });
            ui.add_space(20.0);
        });
    }

    fn invite(&mut self, ui: &mut Ui, project: &str) {
        let has_room = ui.available_height() > 320.0;
        let help = "Papr reads the code, edits it and runs commands in a sandbox. You can reset to any message.";
        widgets::empty(ui, Icon::Sparkles, &format!("What shall we do in {project}?"), help);
        ui.add_space(12.0);
        widgets::column(ui, 290.0, |ui| {
            ui.spacing_mut().item_spacing.y = 2.0;
            for (icon, prompt) in STARTERS.into_iter().filter(|_| has_room) {
                if Row::new(prompt).icon(icon).color(colors(ui).soft).clicked(ui) {
                    self.composer.offer(prompt);
                }
            }
        });
    }

    fn conversation(&mut self, ui: &mut Ui, status: &Status) {
        let (area, is_asking, mut wish) = (ui.available_rect_before_wrap(), self.is_asking(), None);
        let (rows, waiting) = (&mut self.transcript.rows, &self.transcript.waiting);
        let count = rows.len();
        let is_calling =
            matches!(rows.last(), Some(transcript::Row::Call(call)) if !call.is_done());
        self.scroll.show(ui, count + 1, |ui, index| match rows.get_mut(index) {
            Some(row) => {
                wish = row
                    .show(
                        ui,
                        &Setting { is_busy: status.busy, is_asking, is_last: index + 1 == count },
                    )
                    .or(wish.take())
            }
            None if status.busy && !is_asking && (!is_calling || !waiting.is_empty()) => {
                widgets::padded(ui, Margin::symmetric(8, 2), |ui| {
                    widgets::waiting(ui, if waiting.is_empty() { "Working…" } else { waiting });
                })
            }
            None => {}
        });
        if self.scroll.is_away {
            let place = Rect::from_center_size(
                area.center_bottom() - vec2(0.0, 26.0),
                Vec2::splat(theme::CONTROL),
            );
            ui.painter().rect(
                place,
                theme::RADIUS,
                colors(ui).raised,
                ui.visuals().window_stroke,
                egui::StrokeKind::Outside,
            );
            self.scroll.is_away = !Button::icon(Icon::ArrowDown, "Go to the end")
                .clicked(&mut ui.new_child(UiBuilder::new().max_rect(place)));
        }
        if self.transcript.prompts > 2 {
            self.strip(ui, area);
        }
        match wish {
            Some(Wish::Rewind(number)) => {
                self.rewinding = Some(Rewinding::new(&self.link, status, Some(number)))
            }
            Some(Wish::Fork(number)) => {
                self.link.act(Action::Fork(status.session.clone(), Some(number)))
            }
            Some(Wish::Settings) => self.link.act(Action::Settings(Page::Provider)),
            Some(Wish::Retry) => {
                let content = self
                    .transcript
                    .unanswered
                    .clone()
                    .unwrap_or_else(|| vec![Part::text("Go on.")]);
                self.link.send(super::composer::prompt(status, content, false));
            }
            None => {}
        }
    }

    /// A mark for each of the user's messages, which opens a list of them.
    fn strip(&mut self, ui: &mut Ui, area: Rect) {
        let (colors, marks) = (colors(ui), self.transcript.prompts.min(MARKS));
        let rect =
            Align2::LEFT_CENTER.anchor_size(area.left_center(), vec2(18.0, marks as f32 * 7.0));
        let response = ui.interact(rect, ui.scope_id().with("strip"), Sense::click());
        response
            .widget_info(|| egui::WidgetInfo::labeled(egui::Role::Button, true, "Go to a message"));
        let rows = &self.transcript.rows;
        let number = |row: &transcript::Row| {
            if let transcript::Row::Prompt { number, .. } = row { Some(*number) } else { None }
        };
        let seen = if self.scroll.is_away { self.scroll.first_visible() + 1 } else { rows.len() };
        let current = rows[..seen.min(rows.len())].iter().rev().find_map(number).unwrap_or(1);
        for mark in 0..marks {
            let is_current = mark == (current - 1) * marks / self.transcript.prompts;
            let color = if is_current {
                colors.accent
            } else if response.hovered() || response.has_focus() {
                colors.faint
            } else {
                colors.strong_line
            };
            ui.painter().rect_filled(
                Rect::from_min_size(rect.min + vec2(5.0, mark as f32 * 7.0 + 2.0), vec2(8.0, 2.0)),
                1,
                color,
            );
        }
        widgets::menu(Popup::menu(&response).align(RectAlign::RIGHT), 320.0, |ui| {
            let prompts: Vec<_> =
                (0..rows.len()).filter(|at| number(&rows[*at]).is_some()).collect();
            widgets::list(
                ui,
                ScrollArea::vertical().max_height(340.0),
                prompts.len(),
                |ui, index| {
                    if let transcript::Row::Prompt { text, number, .. } = &rows[prompts[index]]
                        && Row::new(&words::one_line(text))
                            .end(&number.to_string())
                            .chosen(*number == current)
                            .clicked(ui)
                    {
                        self.scroll.go_to(prompts[index]);
                    }
                },
            );
        });
    }

    fn dock(&mut self, ui: &mut Ui, status: &Status, room: f32) {
        let session = status.session.id.clone();
        if status.model.is_empty() {
            widgets::banner_with(ui, Level::Warning, "This chat has no model to talk to.", |ui| {
                if Button::new("Connect a provider").clicked(ui) {
                    self.link.act(Action::Settings(Page::Provider));
                }
            });
        }
        if self.can_undo
            && !status.busy
            && offer(ui, Icon::RotateCcw, "The reset is done.", Button::new("Undo the reset"))
        {
            self.rewinding = Some(Rewinding::new(&self.link, status, None));
        }
        let has_plan = self.transcript.is_answered
            && !status.busy
            && status.session.settings.mode == Mode::Plan;
        if has_plan
            && offer(ui, Icon::Map, "Happy with the plan?", Button::new("Carry it out").primary())
        {
            self.link.send(AcceptPlan { session });
        }
        if !self.is_asking() {
            self.todos(ui);
        }
        self.show_ask(ui, room);
        self.scroll.is_away &= !self.composer.show(ui, &self.link, status);
    }

    /// The first approval or question that waits.
    pub fn show_ask(&mut self, ui: &mut Ui, room: f32) {
        let (session, count) = (self.session().unwrap_or_default(), self.asks.len());
        if let Some(ask) = self.asks.first_mut() {
            ui.push_id(ask.id, |ui| {
                ask.show(ui, &self.link, session, count, (room - 330.0).clamp(70.0, 300.0))
            });
        }
    }

    fn todos(&mut self, ui: &mut Ui) {
        let (colors, todos) = (colors(ui), &self.transcript.todos);
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        if done == todos.len() {
            return;
        }
        widgets::wide(ui, widgets::card(ui).inner_margin(4), |ui| {
            ui.spacing_mut().item_spacing.y = 0.0;
            let running =
                todos.iter().find(|todo| todo.status == TodoStatus::Running && !self.shows_todos);
            let progress = format!("{done} of {} done", todos.len());
            let row = Row::new("To do")
                .icon(if self.shows_todos { Icon::ChevronDown } else { Icon::ListChecks })
                .strong();
            self.shows_todos ^=
                row.detail(running.map_or("", |todo| &todo.title)).end(&progress).clicked(ui);
            if self.shows_todos {
                let area = ScrollArea::vertical()
                    .id_salt("todos")
                    .max_height(170.0)
                    .min_scrolled_height(170.0);
                widgets::list(ui, area, todos.len(), |ui, index| {
                    let row = Row::new(&todos[index].title);
                    match todos[index].status {
                        TodoStatus::Pending => row.icon(Icon::Circle),
                        TodoStatus::Running => row.tinted(Icon::CircleDot, colors.accent),
                        TodoStatus::Completed => {
                            row.tinted(Icon::CircleCheck, colors.green).color(colors.faint)
                        }
                        TodoStatus::Failed => row.tinted(Icon::CircleX, colors.red),
                    }
                    .show(ui);
                });
            }
        });
    }
}

/// A line with one thing to do. Tells whether that was chosen.
fn offer(ui: &mut Ui, icon: Icon, text: &str, button: Button) -> bool {
    let mut is_chosen = false;
    widgets::wide(
        ui,
        widgets::card(ui).inner_margin(Margin { left: 12, ..Margin::same(6) }),
        |ui| {
            widgets::ends(
                ui,
                |ui| is_chosen = button.clicked(ui),
                |ui, ()| {
                    widgets::icon(ui, icon, colors(ui).faint);
                    ui.add_space(4.0);
                    widgets::short(ui, text, theme::regular(theme::TEXT), colors(ui).soft);
                },
            );
        },
    );
    is_chosen
}
