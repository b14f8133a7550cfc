//! The house widgets, of which every view is made.

mod button;
mod row;

use std::{sync::Arc, time::Duration};

pub use button::{Button, segments};
use egui::{
    Align, Align2, Color32, FontId, Frame, Galley, Id, Label, Layout, Margin, Popup, Pos2, Rect,
    Response, RichText, Sense, Stroke, TextEdit, Ui, UiBuilder, text::LayoutJob, vec2,
};
use lucide_icons::Icon;
use papr_protocol::Level;
use papr_terminal::words;
pub use row::Row;

use crate::{
    link::Fetched,
    theme::{self, colors},
};

pub const ICON: f32 = 15.0;

pub fn paint_icon(ui: &Ui, centre: Pos2, icon: Icon, size: f32, color: Color32) {
    // The eye puts a line of text a little below its middle.
    let centre = centre + vec2(0.0, 0.5);
    ui.painter().text(centre, Align2::CENTER_CENTER, icon.unicode(), theme::icons(size), color);
}

pub fn icon(ui: &mut Ui, icon: Icon, color: Color32) {
    let (_, rect) = ui.allocate_space(vec2(16.0, 18.0));
    paint_icon(ui, rect.center(), icon, ICON, color);
}

/// One line, which ends in an ellipsis if it is wider than `width`.
pub fn line(ui: &Ui, text: &str, font: FontId, color: Color32, width: f32) -> Arc<Galley> {
    let mut job = LayoutJob::simple_singleline(text.into(), font, color);
    job.wrap = egui::text::TextWrapping::truncate_at_width(width.max(0.0));
    ui.painter().layout_job(job)
}

pub fn text(ui: &mut Ui, text: impl Into<String>, font: FontId, color: Color32) -> Response {
    let height = (font.size * 1.4).round();
    ui.add(Label::new(RichText::new(text).font(font).color(color).line_height(Some(height))).wrap())
}

/// Text that can be selected, with hidden characters made visible.
pub fn verbatim(ui: &mut Ui, text: &str, font: FontId, color: Color32) -> Response {
    let height = (font.size * 1.5).round();
    let text = RichText::new(words::printable(text)).font(font).color(color);
    ui.add(Label::new(text.line_height(Some(height))).wrap().selectable(true))
}

pub fn short(ui: &mut Ui, text: impl Into<String>, font: FontId, color: Color32) -> Response {
    ui.add(Label::new(RichText::new(text).font(font).color(color)).truncate())
}

pub fn heading(ui: &mut Ui, title: &str) {
    text(ui, title, theme::strong(theme::HEADING), colors(ui).text);
}

pub fn note(ui: &mut Ui, note: impl Into<String>) {
    text(ui, note, theme::regular(theme::TEXT), colors(ui).soft);
}

pub fn caption(ui: &mut Ui, caption: impl Into<String>) -> Response {
    short(ui, caption, theme::regular(theme::SMALL), colors(ui).faint)
}

/// It turns in steps, which takes far fewer frames than turning smoothly.
pub fn paint_spinner(ui: &Ui, centre: Pos2, color: Color32) {
    let step = (ui.input(|input| input.time) * 10.0) as u64 % 10;
    let point = |index: u8| {
        let turn = step as f32 / 10.0 + f32::from(index) * 0.06;
        centre + 5.5 * egui::Vec2::angled(turn * std::f32::consts::TAU)
    };
    ui.painter().line((0..=12).map(point).collect(), Stroke::new(1.5, color));
    ui.ctx().request_repaint_after(Duration::from_millis(100));
}

pub fn waiting(ui: &mut Ui, what: &str) {
    ui.horizontal(|ui| {
        let (_, rect) = ui.allocate_space(vec2(16.0, 16.0));
        paint_spinner(ui, rect.center(), colors(ui).accent);
        short(ui, what, theme::regular(theme::TEXT), colors(ui).faint);
    });
}

pub fn card(ui: &Ui) -> Frame {
    let colors = colors(ui);
    let frame = Frame::new().fill(colors.raised).stroke(Stroke::new(1.0, colors.line));
    frame.corner_radius(theme::CARD_RADIUS).inner_margin(12)
}

/// The ground for code and output.
pub fn well(ui: &Ui) -> Frame {
    card(ui).fill(colors(ui).sunken).corner_radius(8).inner_margin(Margin::symmetric(12, 8))
}

/// A frame that takes the whole width.
pub fn wide<R>(ui: &mut Ui, frame: Frame, content: impl FnOnce(&mut Ui) -> R) -> R {
    let content = |ui: &mut Ui| {
        ui.set_width(ui.available_width());
        content(ui)
    };
    frame.show(ui, content).inner
}

pub fn padded<R>(ui: &mut Ui, margin: impl Into<Margin>, content: impl FnOnce(&mut Ui) -> R) -> R {
    wide(ui, Frame::new().inner_margin(margin), content)
}

pub fn tone(ui: &Ui, level: Level) -> (Icon, Color32) {
    match level {
        Level::Info => (Icon::Info, colors(ui).accent),
        Level::Warning => (Icon::TriangleAlert, colors(ui).amber),
        Level::Error => (Icon::CircleAlert, colors(ui).red),
    }
}

/// A message in place, with the ways forward below it.
pub fn banner_with(ui: &mut Ui, level: Level, message: &str, ways: impl FnOnce(&mut Ui)) {
    let (mark, color) = tone(ui, level);
    let frame =
        well(ui).fill(theme::wash(color)).stroke(Stroke::new(1.0, color.gamma_multiply(0.25)));
    wide(ui, frame.inner_margin(10), |ui| {
        ui.horizontal_top(|ui| {
            icon(ui, mark, color);
            ui.vertical(|ui| {
                verbatim(
                    ui,
                    &words::sentence(message),
                    theme::regular(theme::TEXT),
                    colors(ui).text,
                );
                ways(ui);
            });
        });
    });
}

pub fn banner(ui: &mut Ui, level: Level, message: &str) {
    banner_with(ui, level, message, |_| {});
}

/// The value once it has come. Until then, or if it fails, says so in its place.
pub fn fetched<'a, T>(ui: &mut Ui, fetched: &'a mut Fetched<T>) -> Option<&'a mut T> {
    match fetched.result() {
        Some(Ok(value)) => return Some(value),
        Some(Err(error)) => padded(ui, 8, |ui| banner(ui, Level::Error, &error.message)),
        None => padded(ui, 8, |ui| waiting(ui, "Loading…")),
    }
    None
}

/// Says what belongs in a place that is empty, and how to fill it.
pub fn empty(ui: &mut Ui, mark: Icon, title: &str, help: &str) {
    ui.add_space(((ui.available_height() - 150.0) * 0.4).clamp(8.0, 240.0));
    column(ui, 400.0, |ui| {
        ui.vertical_centered(|ui| {
            let (colors, (_, rect)) = (colors(ui), ui.allocate_space(vec2(44.0, 44.0)));
            ui.painter().rect_filled(rect, 12, colors.chosen);
            paint_icon(ui, rect.center(), mark, 20.0, colors.soft);
            ui.add_space(4.0);
            heading(ui, title);
            note(ui, help);
        });
    });
}

/// Where a centred column lies in the room that is left.
pub fn column_rect(ui: &Ui, most: f32) -> Rect {
    let room = ui.available_rect_before_wrap();
    room.shrink2(vec2(((room.width() - most) / 2.0).max(20.0).round(), 0.0))
}

pub fn column<R>(ui: &mut Ui, most: f32, content: impl FnOnce(&mut Ui) -> R) -> R {
    let builder = UiBuilder::new().max_rect(column_rect(ui, most));
    ui.scope_builder(builder.layout(Layout::top_down(Align::Min)), content).inner
}

/// A line with something at each end. `right` comes first and runs leftwards; `left` gets the rest, and its result.
pub fn ends<R>(ui: &mut Ui, right: impl FnOnce(&mut Ui) -> R, left: impl FnOnce(&mut Ui, R)) {
    let size = vec2(ui.available_width(), theme::CONTROL);
    ui.allocate_ui_with_layout(size, Layout::right_to_left(Align::Center), |ui| {
        ui.spacing_mut().item_spacing.x = 4.0;
        let result = right(ui);
        ui.with_layout(Layout::left_to_right(Align::Center), |ui| left(ui, result));
    });
}

/// A dialog's buttons, from the right.
pub fn buttons(ui: &mut Ui, content: impl FnOnce(&mut Ui)) {
    ui.add_space(6.0);
    let size = vec2(ui.available_width(), theme::CONTROL);
    ui.allocate_ui_with_layout(size, Layout::right_to_left(Align::Center), content);
}

pub fn rule(ui: &mut Ui) {
    let (_, rect) = ui.allocate_space(vec2(ui.available_width(), 1.0));
    ui.painter().rect_filled(rect, 0, colors(ui).line);
}

/// `name` is what a screen reader calls it.
pub fn field(ui: &mut Ui, name: &str, edit: TextEdit) -> Response {
    let (id, colors) = (ui.make_persistent_id(name), colors(ui));
    let has_focus = ui.memory(|memory| memory.has_focus(id));
    let stroke = Stroke::new(1.0, if has_focus { colors.accent } else { colors.strong_line });
    let frame = Frame::new().fill(colors.page).stroke(stroke).corner_radius(theme::RADIUS);
    let edit = edit.id(id).frame(frame.inner_margin(Margin::symmetric(9, 7)));
    ui.add(edit.desired_width(f32::INFINITY)).accessible_name(name)
}

pub fn labelled_field(ui: &mut Ui, name: &str, edit: TextEdit) -> Response {
    ui.scope(|ui| {
        ui.spacing_mut().item_spacing.y = 5.0;
        short(ui, name, theme::strong(theme::SMALL), colors(ui).soft);
        field(ui, name, edit)
    })
    .inner
}

pub fn keys(ui: &Ui, shortcut: egui::KeyboardShortcut) -> String {
    ui.ctx().format_shortcut(&shortcut).replace("Comma", ",")
}

pub fn entered(field: &Response) -> bool {
    field.lost_focus() && field.ctx.input(|input| input.key_pressed(egui::Key::Enter))
}

/// Gives a field the keyboard, unless something else has it.
pub fn focus_if_free(field: &Response) {
    if field.ctx.memory(|memory| memory.focused().is_none()) {
        field.request_focus();
    }
}

/// Takes a key press with exactly these modifiers out of the input.
pub fn take_key(ui: &Ui, modifiers: egui::Modifiers, key: egui::Key) -> bool {
    let is_it = |event: &mut egui::Event| {
        matches!(event, egui::Event::Key { key: down, pressed: true, modifiers: held, .. }
            if *down == key && held.matches_exact(modifiers))
    };
    ui.input_mut(|input| input.events.extract_if(.., is_it).count() > 0)
}

/// Moves a list's selection with the arrow keys, and tells whether it moved.
pub fn step_with_arrows(ui: &Ui, selected: &mut usize, count: usize) -> bool {
    let [up, down] = [egui::Key::ArrowUp, egui::Key::ArrowDown]
        .map(|key| take_key(ui, egui::Modifiers::NONE, key));
    *selected =
        (*selected + count + usize::from(down)).saturating_sub(usize::from(up)) % count.max(1);
    up || down
}

pub fn menu(popup: Popup, width: f32, content: impl FnOnce(&mut Ui)) {
    popup.gap(4.0).width(width).show(|ui| {
        ui.set_width(width);
        ui.spacing_mut().item_spacing.y = 0.0;
        content(ui);
    });
}

/// A list of rows of one height, of which only the visible ones are laid out.
pub fn list(
    ui: &mut Ui,
    area: egui::ScrollArea,
    count: usize,
    mut row: impl FnMut(&mut Ui, usize),
) {
    ui.scope(|ui| {
        ui.spacing_mut().item_spacing.y = 0.0;
        area.show_rows(ui, theme::CONTROL, count, |ui, visible| {
            for index in visible {
                ui.scope_builder(UiBuilder::new().scope_id(ui.unique_id().with(index)), |ui| {
                    row(ui, index)
                });
            }
        });
    });
}

/// Tells whether the user dismissed it.
pub fn modal(ui: &Ui, name: &str, width: f32, margin: i8, content: impl FnOnce(&mut Ui)) -> bool {
    let (id, window) = (Id::unique(name), ui.ctx().content_rect());
    let frame = card(ui).stroke(ui.visuals().window_stroke).shadow(ui.visuals().popup_shadow);
    let top = vec2(0.0, (window.height() * 0.13).round());
    let modal = egui::Modal::new(id)
        .area(egui::Modal::default_area(id).anchor(Align2::CENTER_TOP, top))
        .frame(frame.inner_margin(margin).corner_radius(12))
        .backdrop_color(Color32::from_black_alpha(if ui.visuals().dark_mode { 130 } else { 60 }));
    let content = |ui: &mut Ui| {
        ui.set_width(width.min(window.width() - 32.0) - 2.0 * f32::from(margin));
        ui.set_max_height(window.height() * 0.8 - 2.0 * f32::from(margin));
        content(ui);
    };
    modal.show(ui.ctx(), content).should_close()
}

pub fn copy_button(ui: &mut Ui, name: &str, text: impl FnOnce() -> String) {
    let (id, now) = (ui.next_auto_id().with("copied"), ui.input(|input| input.time));
    let is_fresh = ui.data(|data| data.get_temp::<f64>(id)).is_some_and(|time| now - time < 1.0);
    if Button::icon(if is_fresh { Icon::Check } else { Icon::Copy }, name).clicked(ui) {
        ui.ctx().copy_text(text());
        ui.data_mut(|data| data.insert_temp(id, now));
    }
    if is_fresh {
        ui.ctx().request_repaint_after(Duration::from_millis(250));
    }
}

/// How full something is, as a ring.
pub fn gauge(ui: &mut Ui, share: f32) -> Response {
    let (colors, (rect, response)) =
        (colors(ui), ui.allocate_exact_size(vec2(16.0, 16.0), Sense::hover()));
    ui.painter().circle_stroke(rect.center(), 4.5, Stroke::new(2.0, colors.strong_line));
    let point = |index: u8| {
        let turn = share.clamp(0.02, 1.0) * f32::from(index) / 24.0 - 0.25;
        rect.center() + 5.5 * egui::Vec2::angled(turn * std::f32::consts::TAU)
    };
    let color = if share > 0.8 { colors.amber } else { colors.accent };
    ui.painter().line((0..=24).map(point).collect(), Stroke::new(2.0, color));
    response
}

/// Gives a field the keyboard, with its text selected.
pub fn select_all(field: &Response, text: &str) {
    let ends = [0, text.chars().count()].map(egui::text::CCursor::new);
    let mut state = TextEdit::load_state(&field.ctx, field.id).unwrap_or_default();
    state.cursor.set_char_range(Some(egui::text::CCursorRange::two(ends[0], ends[1])));
    state.store(&field.ctx, field.id);
    field.request_focus();
}
