//! The composer's menus for the mode, the model and its thinking, and what the chat has spent.

use egui::{Popup, PopupCloseBehavior, RectAlign, Response, ScrollArea, TextEdit, Ui};
use lucide_icons::Icon;
use papr_protocol::{
    Effort, Mode, Model, Status,
    request::{ListModels, UpdateSession},
};
use papr_terminal::words;

use crate::{
    action::Action,
    link::{Fetched, Link},
    settings::Page,
    theme,
    widgets::{self, Button, Row},
};

const MODES: [(Mode, Icon, &str, &str); 3] = [
    (Mode::Agent, Icon::Zap, "Agent", "Changes files and runs commands"),
    (Mode::Plan, Icon::Map, "Plan", "Looks around and proposes a plan"),
    (Mode::Ask, Icon::MessageCircle, "Ask", "Answers, and changes nothing"),
];
const EFFORTS: [Effort; 5] = [Effort::Off, Effort::Low, Effort::Medium, Effort::High, Effort::Max];

#[derive(Default)]
pub struct Menus {
    known: Fetched<Vec<Model>>,
    /// With those that the service lists, which may be slow or fail.
    listed: Fetched<Vec<Model>>,
    filter: String,
}

/// An id may hold a slash, so this form is the one that cannot be misread.
pub fn exact_name(model: &Model) -> String {
    format!("{}::{}", model.provider, model.id)
}

fn above(button: &Response) -> Popup<'static> {
    Popup::menu(button).align(RectAlign::TOP_START)
}

impl Menus {
    pub fn show(&mut self, ui: &mut Ui, link: &Link, status: &Status) {
        let (settings, update) =
            (&status.session.settings, || UpdateSession::of(&status.session.id));
        let is_tight = ui.available_width() < 360.0;
        ui.spacing_mut().item_spacing.x = 0.0;

        let current = MODES.into_iter().find(|(mode, ..)| *mode == settings.mode);
        let (icon, name) =
            current.map_or((Icon::AppWindow, "App"), |(_, icon, name, _)| (icon, name));
        let button = Button::menu(name).with(icon).show(ui);
        widgets::menu(above(&button), 300.0, |ui| {
            for (mode, icon, name, help) in MODES {
                if Row::new(name).icon(icon).detail(help).chosen(mode == settings.mode).clicked(ui)
                {
                    link.send(UpdateSession { mode: Some(mode), ..update() });
                }
            }
        });

        let (provider, id) = status.model.split_once('/').unwrap_or(("", "No model"));
        let room = ui.available_width() - if is_tight { 32.0 } else { 120.0 };
        let button = Button::menu(id).within(room.min(260.0)).show(ui);
        if button.clicked() {
            let list = |remote| {
                link.call(ListModels {
                    provider: Some(provider.to_owned()).filter(|name| !name.is_empty()),
                    remote,
                })
                .into()
            };
            *self = Self { known: list(false), listed: list(true), filter: String::new() };
        }
        let popup = above(&button).close_behavior(PopupCloseBehavior::CloseOnClickOutside);
        widgets::menu(popup, 340.0, |ui| self.models(ui, link, status));

        let name = settings.effort.map_or("Thinking".into(), |effort| format!("{effort:?}"));
        let button = if is_tight {
            Button::icon(Icon::Brain, &name)
        } else {
            Button::menu(&name).with(Icon::Brain)
        }
        .show(ui);
        widgets::menu(above(&button), 190.0, |ui| {
            widgets::padded(ui, egui::Margin::symmetric(8, 5), |ui| {
                widgets::caption(ui, "How hard the model thinks")
            });
            for effort in EFFORTS {
                if Row::new(&format!("{effort:?}"))
                    .checked(settings.effort == Some(effort))
                    .clicked(ui)
                {
                    link.send(UpdateSession { effort: Some(effort), ..update() });
                }
            }
        });
    }

    fn models(&mut self, ui: &mut Ui, link: &Link, status: &Status) {
        let field = widgets::field(
            ui,
            "Find a model",
            TextEdit::singleline(&mut self.filter).hint_text("Find a model"),
        );
        widgets::focus_if_free(&field);
        ui.add_space(6.0);
        if let Some(models) = self.listed.value().or_else(|| widgets::fetched(ui, &mut self.known))
        {
            let found =
                papr_terminal::best(&self.filter, models.iter().map(|model| model.id.as_str()));
            let (mut chosen, height) =
                (found.first().filter(|_| widgets::entered(&field)).copied(), theme::CONTROL * 9.0);
            widgets::list(
                ui,
                ScrollArea::vertical().max_height(height).min_scrolled_height(height),
                found.len(),
                |ui, index| {
                    let model = &models[found[index]];
                    let window = words::count(model.context_tokens).replace(".0", "");
                    if Row::new(&model.id)
                        .checked(model.name() == status.model)
                        .end(&window)
                        .clicked(ui)
                    {
                        chosen = Some(found[index]);
                    }
                },
            );
            if let Some(at) = chosen {
                link.send(UpdateSession {
                    model: Some(exact_name(&models[at])),
                    ..UpdateSession::of(&status.session.id)
                });
                ui.close();
            }
        }
        if Row::new("Use another provider…").icon(Icon::Plug).clicked(ui) {
            link.act(Action::Settings(Page::Provider));
            ui.close();
        }
    }
}

/// Runs leftwards.
pub fn spending(ui: &mut Ui, status: &Status) {
    let usage = &status.session.usage;
    if status.window_tokens == 0 || usage.input == 0 {
        return;
    }
    let share = status.context_tokens as f32 / status.window_tokens as f32;
    let mut text = format!("{:.0}%", share * 100.0);
    if usage.cost > 0.0 {
        text += &format!(" · {}", words::dollars(usage.cost));
    }
    ui.add_space(6.0);
    let text = (ui.available_width() > 400.0).then(|| widgets::caption(ui, text));
    let (used, window) = (words::count(status.context_tokens), words::count(status.window_tokens));
    for part in text.into_iter().chain([widgets::gauge(ui, share)]) {
        part.on_hover_text(format!(
            "Context: {used} of {window} tokens\nSpent: {}",
            words::usage(usage)
        ));
    }
}
