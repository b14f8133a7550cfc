//! Draws Markdown's blocks.

use egui::{
    Align, Align2, Color32, CursorIcon, FontId, Label, Layout, Margin, OpenUrl, Rect, ScrollArea,
    Sense, Stroke, TextFormat, Ui, UiBuilder, pos2, text::LayoutJob, vec2,
};
use pulldown_cmark::Alignment;

use super::{Block, Code, Content, Markdown, Spans};
use crate::{
    highlight::{self, Ink, Language},
    theme::{self, colors},
    widgets,
};

const INDENT: f32 = 24.0;
const QUOTE: f32 = 14.0;
/// Colouring a long block is spread over frames.
const LINES_A_FRAME: usize = 60;
const CELL: egui::Vec2 = vec2(12.0, 6.0);

impl Markdown {
    pub fn show(&mut self, ui: &mut Ui, color: Color32) {
        self.read();
        ui.vertical(|ui| {
            ui.spacing_mut().item_spacing.y = 0.0;
            let (width, mut in_list) = (ui.available_width(), false);
            for (index, block) in self.blocks.iter_mut().enumerate() {
                ui.add_space(match block.content {
                    _ if index == 0 => 0.0,
                    Content::Heading(..) => 16.0,
                    Content::Text(_) if in_list && block.lists > 0 => 3.0,
                    _ => 10.0,
                });
                in_list = block.lists > 0;
                let top = ui.cursor().min;
                let is_hidden = |size: &egui::Vec2| {
                    size.x == width && !ui.is_rect_visible(Rect::from_min_size(top, *size))
                };
                let size = block
                    .size
                    .filter(is_hidden)
                    .unwrap_or_else(|| vec2(width, block.show(ui, index, color)));
                block.size = Some(size);
                ui.allocate_space(size);
            }
        });
    }
}

impl Block {
    /// Gives its height.
    fn show(&mut self, parent: &mut Ui, index: usize, color: Color32) -> f32 {
        let (colors, whole) = (colors(parent), parent.available_rect_before_wrap());
        let indent =
            (self.quotes as f32 * QUOTE + self.lists as f32 * INDENT).min(whole.width() / 2.0);
        let room =
            Rect::from_min_max(whole.min + vec2(indent, 0.0), pos2(whole.right(), f32::INFINITY));
        let ui = &mut parent
            .new_child(UiBuilder::new().scope_id(parent.scope_id().with(index)).max_rect(room));
        let color = if self.quotes > 0 { colors.soft } else { color };
        match &mut self.content {
            Content::Text(spans) => text(ui, spans, theme::regular(theme::PROSE), color),
            Content::Heading(level, spans) => {
                let size = [19.0, theme::HEADING].get(*level - 1).copied().unwrap_or(theme::PROSE);
                text(ui, spans, theme::strong(size), color);
            }
            Content::Code(code) => code.show(ui),
            Content::Table(alignments, rows) => table(ui, alignments, rows, color),
            Content::Rule => widgets::rule(ui),
        }
        let height = ui.min_rect().height();
        if let Some(marker) = &self.marker {
            let galley = ui.painter().layout_job(job(
                ui,
                &vec![(marker.clone(), Default::default())],
                theme::regular(theme::PROSE),
                colors.faint,
            ));
            let place = Align2::RIGHT_TOP.anchor_size(room.min - vec2(8.0, 0.0), galley.size());
            ui.painter().galley(place.min, galley, colors.faint);
        }
        if self.quotes > 0 {
            ui.painter().rect_filled(
                Rect::from_min_size(whole.min, vec2(3.0, height)),
                2,
                colors.strong_line,
            );
        }
        height
    }
}

fn job(ui: &Ui, spans: &Spans, font: FontId, color: Color32) -> LayoutJob {
    let (colors, mut job) = (colors(ui), LayoutJob::default());
    for (text, style) in spans {
        let color = if style.link.is_some() { colors.accent } else { color };
        let mut format = TextFormat::simple(font.clone(), color);
        format.line_height = Some(theme::PROSE_LINE.max(font.size * 1.4));
        if style.code {
            format.font_id = FontId::monospace(font.size - 1.0);
            format.background = colors.chosen;
            format.background_corner_radius = 4.into();
            format.background_margin = Margin::symmetric(2, 0);
        } else if style.strong {
            (format.font_id, format.italics) = (theme::strong(font.size), style.italic);
        } else if style.italic {
            format.font_id = theme::italic(font.size);
        }
        if style.struck {
            format.strikethrough = Stroke::new(1.0, color);
        }
        job.append(text, 0.0, format);
    }
    job
}

fn text(ui: &mut Ui, spans: &Spans, font: FontId, color: Color32) {
    let mut job = job(ui, spans, font, color);
    job.wrap.max_width = ui.available_width();
    let galley = ui.painter().layout_job(job);
    let response = ui.add(Label::new(galley.clone()).selectable(true).sense(Sense::CLICK));
    let Some(pointer) = response.hover_pos() else { return };
    let at = galley.cursor_from_pos(pointer - response.rect.min).index.0;
    let mut end = 0;
    let span = spans.iter().find(|(text, _)| {
        end += text.chars().count();
        at < end
    });
    if let Some(address) = span.and_then(|(_, style)| style.link.as_ref()) {
        ui.ctx().set_cursor_icon(CursorIcon::PointingHand);
        if response.on_hover_text_at_pointer(address).clicked() {
            ui.ctx().open_url(OpenUrl::new_tab(address));
        }
    }
}

impl Code {
    fn show(&mut self, ui: &mut Ui) {
        let colors = colors(ui);
        let language = self.language.get_or_insert_with(|| Language::new(&self.name));
        // The last line may still grow, unless it has its end.
        let whole =
            self.text[self.coloured..].split_inclusive('\n').filter(|line| line.ends_with('\n'));
        for line in whole.take(LINES_A_FRAME) {
            self.lines.push(language.next_line(line.trim_end_matches(['\r', '\n'])));
            self.coloured += line.len();
            ui.ctx().request_repaint();
        }
        let rest: Vec<_> = self.text[self.coloured..]
            .lines()
            .map(|line| vec![(highlight::shown(line), Ink::Plain)])
            .collect();
        let mut job = LayoutJob::default();
        for (index, line) in self.lines.iter().chain(&rest).enumerate() {
            let start = (index > 0).then_some(("\n", Ink::Plain));
            for (text, ink) in
                start.into_iter().chain(line.iter().map(|(text, ink)| (text.as_str(), *ink)))
            {
                highlight::append(&mut job, text, ink, colors, Some(theme::CODE_LINE));
            }
        }
        let margin = Margin { left: 12, right: 4, top: 2, bottom: 8 };
        widgets::wide(ui, widgets::well(ui).inner_margin(margin), |ui| {
            widgets::ends(
                ui,
                |ui| widgets::copy_button(ui, "Copy the code", || self.text.clone()),
                |ui, ()| {
                    drop(widgets::caption(
                        ui,
                        if self.name.is_empty() { "text" } else { &self.name },
                    ))
                },
            );
            ScrollArea::horizontal()
                .auto_shrink([false, true])
                .show(ui, |ui| ui.add(Label::new(job).extend().selectable(true)));
        });
    }
}

fn table(ui: &mut Ui, alignments: &[Alignment], rows: &[Vec<Spans>], color: Color32) {
    let colors = colors(ui);
    let font =
        |row| if row == 0 { theme::strong(theme::TEXT) } else { theme::regular(theme::TEXT) };
    let mut widths = vec![0.0_f32; alignments.len()];
    for (index, row) in rows.iter().enumerate() {
        for (width, cell) in widths.iter_mut().zip(row) {
            let natural = ui.painter().layout_job(job(ui, cell, font(index), color)).size().x;
            *width = width.max(natural.ceil() + 2.0 * CELL.x + 1.0);
        }
    }
    narrow(&mut widths, ui.available_width() - 2.0);
    ScrollArea::horizontal().show(ui, |ui| {
        widgets::well(ui).fill(Color32::TRANSPARENT).inner_margin(0).show(ui, |ui| {
            for (index, row) in rows.iter().enumerate() {
                let (top, ground) = (ui.cursor().min, ui.painter().add(egui::Shape::Noop));
                let (mut left, mut height) = (top.x, theme::PROSE_LINE);
                for ((cell, width), alignment) in row.iter().zip(&widths).zip(alignments) {
                    let room = Rect::from_min_size(
                        pos2(left, top.y) + CELL + vec2(0.0, 2.0),
                        vec2(width - 2.0 * CELL.x, f32::INFINITY),
                    );
                    let align = match alignment {
                        Alignment::Right => Align::Max,
                        Alignment::Center => Align::Center,
                        _ => Align::Min,
                    };
                    let mut child = ui
                        .new_child(UiBuilder::new().max_rect(room).layout(Layout::top_down(align)));
                    text(&mut child, cell, font(index), color);
                    (left, height) = (left + width, height.max(child.min_rect().height()));
                }
                let (_, rect) = ui.allocate_space(vec2(widths.iter().sum(), height + 2.0 * CELL.y));
                if index == 0 {
                    let corners = egui::CornerRadius { nw: 7, ne: 7, sw: 0, se: 0 };
                    ui.painter()
                        .set(ground, egui::Shape::rect_filled(rect, corners, colors.sunken));
                } else {
                    ui.painter().hline(rect.x_range(), rect.top(), Stroke::new(1.0, colors.line));
                }
            }
        });
    });
}

/// Fits columns into the room by taking from the widest, but leaves each wide enough to read.
fn narrow(widths: &mut [f32], mut room: f32) {
    let mut order: Vec<_> = widths.iter_mut().collect();
    order.sort_by(|a, b| a.total_cmp(b));
    let count = order.len();
    for (index, width) in order.into_iter().enumerate() {
        *width = width.min((room / (count - index) as f32).max(110.0).floor());
        room -= *width;
    }
}
