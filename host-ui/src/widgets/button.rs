//! Buttons, and a group of them of which one is chosen.

use egui::{Color32, Response, Role, Sense, Stroke, StrokeKind, Ui, WidgetInfo, pos2, vec2};
use lucide_icons::Icon;

use super::{ICON, line, paint_icon};
use crate::theme::{self, colors};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Primary,
    Danger,
    Outlined,
    Quiet,
}

#[must_use]
pub struct Button<'a> {
    name: &'a str,
    kind: Kind,
    icon: Option<Icon>,
    shows_name: bool,
    opens_menu: bool,
    chosen: bool,
    enabled: bool,
    most: f32,
}

impl<'a> Button<'a> {
    pub fn new(name: &'a str) -> Self {
        Self {
            name,
            kind: Kind::Outlined,
            icon: None,
            shows_name: true,
            opens_menu: false,
            chosen: false,
            enabled: true,
            most: 320.0,
        }
    }

    /// The name becomes its tooltip.
    pub fn icon(icon: Icon, name: &'a str) -> Self {
        Self { shows_name: false, ..Self::new(name).with(icon).quiet() }
    }

    pub fn menu(name: &'a str) -> Self {
        Self { opens_menu: true, ..Self::new(name).quiet() }
    }

    pub fn primary(self) -> Self {
        Self { kind: Kind::Primary, ..self }
    }

    pub fn danger(self) -> Self {
        Self { kind: Kind::Danger, ..self }
    }

    pub fn quiet(self) -> Self {
        Self { kind: Kind::Quiet, ..self }
    }

    pub fn with(self, icon: Icon) -> Self {
        Self { icon: Some(icon), ..self }
    }

    pub fn chosen(self, chosen: bool) -> Self {
        Self { chosen, ..self }
    }

    pub fn enabled(self, enabled: bool) -> Self {
        Self { enabled, ..self }
    }

    /// The widest that it gets.
    pub fn within(self, most: f32) -> Self {
        Self { most, ..self }
    }

    pub fn clicked(self, ui: &mut Ui) -> bool {
        self.show(ui).clicked()
    }

    pub fn show(self, ui: &mut Ui) -> Response {
        let (colors, is_filled) = (colors(ui), matches!(self.kind, Kind::Primary | Kind::Danger));
        let padding = if self.kind == Kind::Quiet { 8.0 } else { 12.0 };
        let before = padding + if self.icon.is_some() { ICON + 6.0 } else { 0.0 };
        let after = padding + if self.opens_menu { 14.0 } else { 0.0 };
        let font = if is_filled { theme::strong(theme::TEXT) } else { theme::regular(theme::TEXT) };
        let room = self.most - before - after;
        let name = self.shows_name.then(|| line(ui, self.name, font, Color32::PLACEHOLDER, room));
        let width = name.as_ref().map_or(theme::CONTROL, |name| before + name.size().x + after);
        let sense = if self.enabled { Sense::click() } else { Sense::hover() };
        let (rect, response) = ui.allocate_exact_size(vec2(width.ceil(), theme::CONTROL), sense);
        response.widget_info(|| WidgetInfo::labeled(Role::Button, self.enabled, self.name));

        let is_lit = self.enabled && response.hovered();
        let (fill, ink) = match self.kind {
            Kind::Quiet if !self.enabled => {
                (Color32::TRANSPARENT, colors.faint.gamma_multiply(0.6))
            }
            _ if !self.enabled => (colors.chosen, colors.faint),
            Kind::Primary => (colors.accent, colors.on_accent),
            Kind::Danger => (colors.red, colors.on_accent),
            _ if self.chosen => (colors.chosen, colors.text),
            Kind::Outlined => (colors.raised, colors.text),
            Kind::Quiet => (Color32::TRANSPARENT, if is_lit { colors.text } else { colors.soft }),
        };
        let painter = ui.painter();
        painter.rect_filled(rect, theme::RADIUS, fill);
        if is_lit {
            painter.rect_filled(
                rect,
                theme::RADIUS,
                if is_filled { colors.chosen } else { colors.hover },
            );
        }
        if response.has_focus() {
            painter.rect_stroke(
                rect.expand(1.0),
                theme::RADIUS,
                Stroke::new(1.5, colors.accent),
                StrokeKind::Outside,
            );
        }
        if self.kind == Kind::Outlined && self.enabled {
            painter.rect_stroke(
                rect,
                theme::RADIUS,
                Stroke::new(1.0, colors.strong_line),
                StrokeKind::Inside,
            );
        }
        let middle = rect.center().y;
        if let Some(icon) = self.icon {
            let x =
                if self.shows_name { rect.left() + padding + ICON / 2.0 } else { rect.center().x };
            paint_icon(ui, pos2(x, middle), icon, ICON, ink);
        }
        if self.opens_menu {
            paint_icon(
                ui,
                pos2(rect.right() - padding - 4.0, middle),
                Icon::ChevronDown,
                12.0,
                colors.faint,
            );
        }
        match name {
            Some(name) => {
                painter.galley(pos2(rect.left() + before, middle - name.size().y / 2.0), name, ink);
                response
            }
            None => response.on_hover_text(self.name),
        }
    }
}

/// Tells whether the choice changed.
pub fn segments<T: Copy + PartialEq>(ui: &mut Ui, value: &mut T, choices: &[(T, &str)]) -> bool {
    let before = *value;
    ui.horizontal(|ui| {
        ui.spacing_mut().item_spacing.x = 2.0;
        for (choice, name) in choices {
            if Button::new(name).quiet().chosen(value == choice).clicked(ui) {
                *value = *choice;
            }
        }
    });
    before != *value
}
