//! Short messages at the top, which go away by themselves.

use egui::{Align2, Area, Id, Order, Ui, vec2};
use lucide_icons::Icon;
use papr_protocol::Level;
use papr_terminal::words;

use crate::{
    theme::{self, colors},
    widgets::{self, Button},
};

const MOST: usize = 4;
/// A failing hook can print pages.
const CHARS: usize = 600;

#[derive(Default)]
pub struct Toasts(Vec<Toast>);

struct Toast {
    level: Level,
    text: String,
    /// Set when it is first shown.
    until: Option<f64>,
}

impl Toasts {
    pub fn add(&mut self, level: Level, text: &str) {
        let text: String = words::sentence(text.trim()).chars().take(CHARS).collect();
        self.0.retain(|toast| toast.text != text);
        self.0.push(Toast { level, text, until: None });
        self.0.drain(..self.0.len().saturating_sub(MOST));
    }

    pub fn show(&mut self, ui: &Ui) {
        if self.0.is_empty() {
            return;
        }
        let now = ui.input(|input| input.time);
        let area = Area::new(Id::unique("toasts")).order(Order::Tooltip);
        area.anchor(Align2::CENTER_TOP, vec2(0.0, theme::BAR + 10.0)).show(ui.ctx(), |ui| {
            ui.set_width(340.0);
            self.0.retain_mut(|toast| toast.show(ui, now));
        });
    }
}

impl Toast {
    /// Tells whether it stays.
    fn show(&mut self, ui: &mut Ui, now: f64) -> bool {
        let until =
            self.until.get_or_insert(now + if self.level == Level::Info { 4.5 } else { 9.0 });
        let frame =
            widgets::card(ui).stroke(ui.visuals().window_stroke).shadow(ui.visuals().popup_shadow);
        widgets::wide(ui, frame, |ui| {
            let corner = ui.cursor().right_top() + vec2(-9.0, 9.0);
            ui.horizontal_top(|ui| {
                let (icon, color) = widgets::tone(ui, self.level);
                widgets::icon(ui, icon, color);
                ui.set_max_width(ui.max_rect().width() - 24.0);
                widgets::verbatim(ui, &self.text, theme::regular(theme::TEXT), colors(ui).text);
            });
            let place = egui::Rect::from_center_size(corner, egui::Vec2::splat(theme::CONTROL));
            if Button::icon(Icon::X, "Dismiss")
                .clicked(&mut ui.new_child(egui::UiBuilder::new().max_rect(place)))
            {
                *until = now;
            } else if ui.ui_contains_pointer() {
                *until = until.max(now + 2.0);
            }
        });
        ui.ctx().request_repaint_after_secs((*until - now).max(0.0) as f32);
        now < *until
    }
}
