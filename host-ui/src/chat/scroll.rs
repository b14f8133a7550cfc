//! Scrolls rows of differing heights, lays out only the visible ones, and follows the end as it grows.

use egui::{Rect, ScrollArea, Ui, UiBuilder, pos2};

use crate::{theme, widgets};

/// For a row that has not been seen yet.
const GUESS: f32 = 60.0;
const MARGIN: f32 = 16.0;

#[derive(Default)]
pub struct Scroll {
    heights: Vec<f32>,
    /// The heights' sum.
    total: f64,
    /// A row near the view and where it starts, so that no frame walks the whole list.
    anchor: (usize, f64),
    /// The user has left the end.
    pub is_away: bool,
    jump: Option<f32>,
}

impl Scroll {
    pub fn first_visible(&self) -> usize {
        self.anchor.0
    }

    pub fn go_to(&mut self, row: usize) {
        let top: f64 = self.heights.iter().take(row).map(|height| f64::from(*height)).sum();
        (self.jump, self.is_away) = (Some(top as f32 + MARGIN + 1.0), true);
    }

    fn resize(&mut self, count: usize) {
        if self.anchor.0 >= count {
            self.anchor = (0, 0.0);
        }
        self.total -= self.heights.iter().skip(count).map(|height| f64::from(*height)).sum::<f64>();
        self.total += count.saturating_sub(self.heights.len()) as f64 * f64::from(GUESS);
        self.heights.resize(count, GUESS);
    }

    /// Moves the anchor to the row that holds this offset.
    fn seek(&mut self, offset: f64) {
        let (row, top) = &mut self.anchor;
        while *row > 0 && *top > offset {
            *row -= 1;
            *top -= f64::from(self.heights[*row]);
        }
        while *row + 1 < self.heights.len() && *top + f64::from(self.heights[*row]) <= offset {
            *top += f64::from(self.heights[*row]);
            *row += 1;
        }
    }

    pub fn show(&mut self, ui: &mut Ui, count: usize, mut row: impl FnMut(&mut Ui, usize)) {
        self.resize(count);
        let room = ui.available_height();
        let end = |total: f64| (total as f32 + 2.0 * MARGIN - room).max(0.0);
        let (before, mut area) =
            (self.total, ScrollArea::vertical().auto_shrink(false).animated(false));
        if let Some(offset) =
            self.jump.take().filter(|_| self.is_away).or((!self.is_away).then(|| end(before)))
        {
            area = area.vertical_scroll_offset(offset);
        }
        // By how much the row that is cut off at the top has grown. The rows below it must not move for that.
        let mut shift = 0.0;
        let is_steered = ui
            .input(|input| input.smooth_scroll_delta().y != 0.0 || input.pointer.any_down())
            && ui.rect_contains_pointer(ui.available_rect_before_wrap());
        let output = area.show_viewport(ui, |ui, viewport| {
            let (origin, column) =
                (ui.max_rect().top() + MARGIN, widgets::column_rect(ui, theme::COLUMN));
            ui.set_height(before as f32 + 2.0 * MARGIN);
            self.seek(f64::from(viewport.top() - MARGIN));
            let (first, mut top) = (self.anchor.0, self.anchor.1 as f32);
            for index in first..count {
                if top + MARGIN > viewport.bottom() + shift {
                    break;
                }
                let rect = Rect::from_min_max(
                    pos2(column.left(), origin + top - shift),
                    pos2(column.right(), f32::INFINITY),
                );
                let mut child = ui
                    .new_child(UiBuilder::new().scope_id(ui.scope_id().with(index)).max_rect(rect));
                child.spacing_mut().item_spacing.y = 0.0;
                row(&mut child, index);
                let height = (child.cursor().top() - rect.top()).max(0.0).round();
                let earlier = std::mem::replace(&mut self.heights[index], height);
                self.total += f64::from(height - earlier);
                if earlier == GUESS && top + MARGIN + 2.0 < viewport.top() {
                    shift += height - earlier;
                }
                top += height;
            }
        });
        let offset = output.state.clamped_offset().y;
        // What the user unfolds stays where it is, rather than being pushed up by its own content.
        let is_unfolding = self.total > before
            && ui.input(|input| input.pointer.any_click())
            && ui.rect_contains_pointer(output.inner_rect);
        let last = output.content_size.y - output.inner_rect.height();
        let is_short = offset < last - 2.0 || is_unfolding && offset < end(self.total) - 2.0;
        self.is_away = is_short && (self.is_away || is_steered || is_unfolding);
        if is_short && !self.is_away {
            ui.ctx().request_repaint();
        }
        if self.total != before {
            self.jump = (shift != 0.0).then_some(offset + shift);
            ui.ctx().request_repaint();
            if shift != 0.0 {
                ui.ctx().request_discard("a row was measured");
            }
        }
    }
}
