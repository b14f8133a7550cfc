//! A row of a list or a menu.

use egui::{
    Align, Color32, FontId, Layout, Rect, Response, Role, Sense, Stroke, StrokeKind, Ui, UiBuilder,
    WidgetInfo, pos2, vec2,
};
use lucide_icons::Icon;

use super::{ICON, line, paint_icon, paint_spinner};
use crate::theme::{self, colors};

enum Mark {
    None,
    Icon(Icon, Option<Color32>),
    Letter(char, Color32),
    Dot(Color32),
    Spinner,
    Blank,
}

#[must_use]
pub struct Row<'a> {
    name: &'a str,
    mark: Mark,
    detail: &'a str,
    detail_font: FontId,
    end: &'a str,
    state: &'a str,
    color: Option<Color32>,
    strong: bool,
    chosen: bool,
    indent: f32,
    /// Kept free at the end, for buttons.
    reserved: f32,
}

impl<'a> Row<'a> {
    pub fn new(name: &'a str) -> Self {
        Self {
            name,
            mark: Mark::None,
            detail: "",
            detail_font: theme::regular(theme::SMALL),
            end: "",
            state: "",
            color: None,
            strong: false,
            chosen: false,
            indent: 0.0,
            reserved: 0.0,
        }
    }

    pub fn icon(self, icon: Icon) -> Self {
        Self { mark: Mark::Icon(icon, None), ..self }
    }

    pub fn tinted(self, icon: Icon, color: Color32) -> Self {
        Self { mark: Mark::Icon(icon, Some(color)), ..self }
    }

    pub fn letter(self, letter: char, color: Color32) -> Self {
        Self { mark: Mark::Letter(letter, color), ..self }
    }

    /// `state` is what the dot means, for a screen reader.
    pub fn dot(self, color: Color32, state: &'a str) -> Self {
        Self { mark: Mark::Dot(color), state, ..self }
    }

    pub fn spinner(self) -> Self {
        Self { mark: Mark::Spinner, ..self }
    }

    pub fn checked(self, checked: bool) -> Self {
        if checked { self.icon(Icon::Check) } else { Self { mark: Mark::Blank, ..self } }
    }

    /// Fainter words after the name.
    pub fn detail(self, detail: &'a str) -> Self {
        Self { detail, ..self }
    }

    pub fn code(self, detail: &'a str) -> Self {
        Self { detail, detail_font: FontId::monospace(theme::SMALL), ..self }
    }

    /// Fainter words at the far end.
    pub fn end(self, end: &'a str) -> Self {
        Self { end, ..self }
    }

    pub fn color(self, color: Color32) -> Self {
        Self { color: Some(color), ..self }
    }

    pub fn strong(self) -> Self {
        Self { strong: true, ..self }
    }

    pub fn chosen(self, chosen: bool) -> Self {
        Self { chosen, ..self }
    }

    pub fn indent(self, levels: usize) -> Self {
        Self { indent: levels as f32 * 14.0, ..self }
    }

    pub fn clicked(self, ui: &mut Ui) -> bool {
        self.show(ui).clicked()
    }

    /// With `count` icon buttons at its end, from the right.
    pub fn show_with(self, ui: &mut Ui, count: u8, buttons: impl FnOnce(&mut Ui)) -> Response {
        let response = Self { reserved: f32::from(count) * theme::CONTROL, ..self }.show(ui);
        let builder =
            UiBuilder::new().max_rect(response.rect).layout(Layout::right_to_left(Align::Center));
        let mut end = ui.new_child(builder);
        end.spacing_mut().item_spacing.x = 0.0;
        buttons(&mut end);
        response
    }

    pub fn show(self, ui: &mut Ui) -> Response {
        let colors = colors(ui);
        let (rect, response) =
            ui.allocate_exact_size(vec2(ui.available_width(), theme::CONTROL), Sense::click());
        response.widget_info(|| {
            let words =
                [self.name, self.detail, self.state].into_iter().filter(|word| !word.is_empty());
            WidgetInfo::labeled(Role::Button, true, words.collect::<Vec<_>>().join(" "))
        });
        if !ui.is_rect_visible(rect) {
            return response;
        }
        let painter = ui.painter();
        if self.chosen || response.contains_pointer() {
            painter.rect_filled(
                rect,
                theme::RADIUS,
                if self.chosen { colors.chosen } else { colors.hover },
            );
        }
        if response.has_focus() {
            painter.rect_stroke(
                rect,
                theme::RADIUS,
                Stroke::new(1.5, colors.accent),
                StrokeKind::Inside,
            );
        }
        let mut room: Rect = rect.shrink2(vec2(8.0, 0.0));
        room.min.x += self.indent;
        room.max.x -= (self.reserved - 4.0).max(0.0);
        let centre = pos2(room.left() + 8.0, rect.center().y);
        match self.mark {
            Mark::None | Mark::Blank => {}
            Mark::Icon(icon, tint) => paint_icon(
                ui,
                centre,
                icon,
                ICON - 1.0,
                tint.or(self.color).unwrap_or(colors.faint),
            ),
            Mark::Letter(letter, color) => {
                painter.text(
                    centre,
                    egui::Align2::CENTER_CENTER,
                    letter,
                    theme::strong(11.0),
                    color,
                );
            }
            Mark::Dot(color) => _ = painter.circle_filled(centre, 3.5, color),
            Mark::Spinner => paint_spinner(ui, centre, colors.accent),
        }
        if !matches!(self.mark, Mark::None) {
            room.min.x += 24.0;
        }
        if !self.end.is_empty() {
            let end =
                line(ui, self.end, theme::regular(theme::SMALL), colors.faint, room.width() * 0.45);
            room.max.x -= end.size().x + 10.0;
            painter.galley(
                pos2(room.right() + 10.0, centre.y - end.size().y / 2.0),
                end,
                colors.faint,
            );
        }
        let font =
            if self.strong { theme::strong(theme::TEXT) } else { theme::regular(theme::TEXT) };
        for (text, font, color) in [
            (self.name, font, self.color.unwrap_or(colors.text)),
            (self.detail, self.detail_font, colors.faint),
        ] {
            if !text.is_empty() && room.width() > 16.0 {
                let galley = line(ui, text, font, color, room.width());
                let position = pos2(room.left(), centre.y - galley.size().y / 2.0);
                room.min.x += galley.size().x + 8.0;
                painter.galley(position, galley, color);
            }
        }
        response
    }
}
