//! Draws each kind of row in a conversation.

use egui::{Align, Layout, Margin, ScrollArea, Ui, UiBuilder, vec2};
use lucide_icons::Icon;
use papr_protocol::Level;
use papr_terminal::words;

use super::transcript::Row;
use crate::{
    theme::{self, colors},
    widgets::{self, Button},
};

/// A longer prompt is folded.
const PROMPT_LINES: usize = 12;
const PROMPT_BYTES: usize = 1500;
/// Text lines up with the icons of the cards around it.
const INSET: Margin = Margin::symmetric(8, 6);

pub enum Wish {
    Rewind(usize),
    Fork(usize),
    Retry,
    Settings,
}

pub struct Setting {
    pub is_busy: bool,
    pub is_asking: bool,
    pub is_last: bool,
}

impl Row {
    pub fn show(&mut self, ui: &mut Ui, setting: &Setting) -> Option<Wish> {
        let (colors, mut wish) = (colors(ui), None);
        match self {
            Self::Prompt { text, images, number, is_open } => {
                wish = prompt(ui, text, *images, *number, is_open, setting.is_busy)
            }
            Self::Reply { text, is_final } => {
                widgets::padded(ui, INSET, |ui| text.show(ui, colors.text));
                if *is_final {
                    widgets::copy_button(ui, "Copy the reply", || text.text().into());
                }
            }
            Self::Reasoning { text, is_open } => {
                let is_live = setting.is_last && setting.is_busy;
                let mut lines = text.text().trim().lines();
                let gist = if is_live { lines.next_back() } else { lines.next() };
                let gist = words::one_line(gist.filter(|_| !*is_open).unwrap_or_default())
                    .replace("**", "");
                let row = widgets::Row::new(if is_live { "Thinking" } else { "Thought" });
                *is_open ^= row
                    .tinted(Icon::Brain, colors.faint)
                    .color(colors.soft)
                    .detail(&gist)
                    .clicked(ui);
                if *is_open {
                    widgets::padded(ui, Margin { left: 32, ..INSET }, |ui| {
                        text.show(ui, colors.faint)
                    });
                }
            }
            Self::Call(call) => call.show(ui, setting.is_asking),
            Self::Command(command, answer) => {
                ui.add_space(10.0);
                widgets::Row::new(command).icon(Icon::SquareSlash).strong().show(ui);
                if !answer.is_empty() {
                    widgets::wide(
                        ui,
                        widgets::well(ui).inner_margin(Margin::symmetric(0, 8)),
                        |ui| {
                            let area =
                                ScrollArea::both().max_height(420.0).min_scrolled_height(420.0);
                            answer.show(ui, area.auto_shrink([false, true]), false);
                        },
                    );
                }
            }
            Self::Notice(Level::Info, text) => widgets::padded(ui, INSET, |ui| {
                ui.horizontal_top(|ui| {
                    widgets::icon(ui, Icon::Info, colors.faint);
                    widgets::verbatim(ui, text, theme::regular(theme::TEXT), colors.faint);
                });
            }),
            Self::Notice(level, text) => {
                widgets::padded(ui, Margin::symmetric(0, 6), |ui| widgets::banner(ui, *level, text))
            }
            Self::Failure(level, text) => widgets::padded(ui, Margin::symmetric(0, 6), |ui| {
                widgets::banner_with(ui, *level, text, |ui| {
                    if setting.is_last && !setting.is_busy {
                        ui.add_space(8.0);
                        ui.horizontal(|ui| {
                            if Button::new(if *level == Level::Error {
                                "Try again"
                            } else {
                                "Go on"
                            })
                            .clicked(ui)
                            {
                                wish = Some(Wish::Retry);
                            }
                            if *level == Level::Error
                                && Button::new("Provider settings").quiet().clicked(ui)
                            {
                                wish = Some(Wish::Settings);
                            }
                        });
                    }
                });
            }),
        }
        wish
    }
}

fn prompt(
    ui: &mut Ui,
    text: &str,
    images: usize,
    number: usize,
    is_open: &mut bool,
    is_busy: bool,
) -> Option<Wish> {
    let (colors, mut wish) = (colors(ui), None);
    let fold = text.split_inclusive('\n').take(PROMPT_LINES).map(str::len).sum::<usize>();
    let fold = text.floor_char_boundary(fold.min(PROMPT_BYTES));
    ui.add_space(14.0);
    let frame = widgets::card(ui).fill(colors.hover).inner_margin(Margin {
        left: 14,
        right: 14,
        top: 11,
        bottom: 9,
    });
    let top = ui.cursor().right_top();
    widgets::wide(ui, frame, |ui| {
        ui.spacing_mut().item_spacing.y = 4.0;
        let shown = if *is_open { text } else { &text[..fold] };
        widgets::verbatim(ui, shown.trim_end(), theme::regular(theme::PROSE), colors.text);
        if fold < text.trim_end().len() {
            *is_open ^= Button::new(if *is_open { "Show less" } else { "Show all" }).clicked(ui);
        }
        if images > 0 {
            ui.horizontal(|ui| {
                widgets::icon(ui, Icon::Image, colors.faint);
                widgets::caption(ui, words::counted(images, "image"));
            });
        }
    });

    // The buttons are always there for the keyboard and screen readers, and appear for the pointer.
    let place = egui::Rect::from_min_size(
        top - vec2(3.0 * theme::CONTROL + 10.0, 14.0),
        vec2(3.0 * theme::CONTROL, theme::CONTROL),
    );
    let focus = ui.memory(|memory| memory.focused()).and_then(|id| ui.ctx().read_response(id));
    let is_shown =
        ui.ui_contains_pointer() || focus.is_some_and(|focus| place.contains(focus.rect.center()));
    let bar = &mut ui
        .new_child(UiBuilder::new().max_rect(place).layout(Layout::left_to_right(Align::Center)));
    bar.spacing_mut().item_spacing.x = 0.0;
    bar.set_opacity(if is_shown { 1.0 } else { 0.0 });
    bar.painter().rect(
        place,
        theme::RADIUS,
        colors.raised,
        bar.visuals().window_stroke,
        egui::StrokeKind::Inside,
    );
    widgets::copy_button(bar, "Copy the message", || text.into());
    if Button::icon(Icon::GitFork, "Fork from here").clicked(bar) {
        wish = Some(Wish::Fork(number));
    }
    if Button::icon(Icon::RotateCcw, "Reset to here").enabled(!is_busy).clicked(bar) {
        wish = Some(Wish::Rewind(number));
    }
    ui.add_space(10.0);
    wish
}
