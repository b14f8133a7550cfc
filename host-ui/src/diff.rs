//! Lines of a diff, a file or a command's output, of which only the visible ones are laid out.

use std::collections::HashMap;

use egui::{
    Align2, Color32, FontId, Rect, Role, ScrollArea, Sense, Stroke, Ui, UiBuilder, WidgetInfo,
    pos2, text::LayoutJob, text_selection::LabelSelectionState, vec2,
};

use crate::{
    highlight::{self, Language},
    theme::{self, CODE_LINE, colors},
};

#[derive(Clone, Copy, PartialEq, Debug)]
enum Kind {
    Same,
    Added,
    Removed,
    /// Where a hunk starts, or a remark such as that a file is binary.
    Note,
    File,
}

struct Line {
    kind: Kind,
    text: String,
    /// In the old file and the new; 0 where it is not in that one.
    numbers: [u32; 2],
    /// An index into `paths`.
    file: usize,
}

#[derive(Default)]
pub struct Listing {
    lines: Vec<Line>,
    /// The rows of the side-by-side view.
    pairs: Vec<[Option<usize>; 2]>,
    paths: Vec<String>,
    columns: usize,
    last_number: u32,
    pub added: usize,
    pub removed: usize,
    languages: HashMap<usize, Language>,
    coloured: HashMap<usize, highlight::Line>,
    /// A click on a line's number picks that line.
    pub can_pick: bool,
    picked: Option<usize>,
}

impl Listing {
    pub fn diff(diff: &str) -> Self {
        let mut all = Self { paths: vec![String::new()], ..Self::default() };
        // For each side, the next line's number and how many are left in the hunk.
        let (mut sides, mut is_named) = ([(0_u32, 0_u32); 2], false);
        for text in diff.lines() {
            if sides.iter().any(|side| side.1 > 0) && !text.starts_with('\\') {
                let (sign, rest) = text.split_at_checked(1).unwrap_or((" ", text));
                let (kind, within) = match sign {
                    "-" => (Kind::Removed, [true, false]),
                    "+" => (Kind::Added, [false, true]),
                    _ => (Kind::Same, [true, true]),
                };
                let mut numbers = [0; 2];
                for at in (0..2).filter(|at| within[*at]) {
                    numbers[at] = sides[at].0;
                    sides[at] = (sides[at].0.saturating_add(1), sides[at].1.saturating_sub(1));
                }
                all.push(kind, rest, numbers);
            } else if let Some(paths) = text.strip_prefix("diff --git ") {
                all.start_file(paths.rsplit_once(" b/").map_or(paths, |(_, path)| path));
                is_named = true;
            } else if let Some(path) = text.strip_prefix("+++ ") {
                if !std::mem::take(&mut is_named) {
                    all.start_file(path.strip_prefix("b/").unwrap_or(path));
                }
            } else if let Some(hunk) = hunk(text) {
                sides = hunk;
                if all.lines.last().is_some_and(|line| line.kind != Kind::File) {
                    all.push(Kind::Note, text, [0; 2]);
                }
            } else if !["--- ", "index ", "new file mode", "deleted file mode", "similarity "]
                .iter()
                .any(|start| text.starts_with(start))
            {
                all.push(Kind::Note, text.trim_start_matches("\\ "), [0; 2]);
            }
        }
        if all.paths.len() == 2 {
            all.lines.retain(|line| line.kind != Kind::File);
        }
        all.pair_up();
        all
    }

    pub fn file(path: &str, text: &str, is_new: bool) -> Self {
        let mut all = Self { paths: vec![path.into()], ..Self::default() };
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            all.push(if is_new { Kind::Added } else { Kind::Same }, line, [0, number]);
        }
        all
    }

    pub fn output(text: &str) -> Self {
        let mut all = Self { paths: vec![String::new()], ..Self::default() };
        // A progress bar redraws its line after a carriage return.
        for line in text.trim_end().lines() {
            all.push(Kind::Same, line.trim_end().rsplit('\r').next().unwrap_or_default(), [0; 2]);
        }
        all
    }

    /// The line that was picked, as the start of a comment on it.
    pub fn take_quote(&mut self) -> Option<String> {
        let line = &self.lines[self.picked.take()?];
        let (which, number) = if line.kind == Kind::Removed {
            ("removed line", line.numbers[0])
        } else {
            ("line", line.numbers[1])
        };
        Some(format!("In {}, {which} {number}:\n> {}\n", self.paths[line.file], line.text.trim()))
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    fn start_file(&mut self, path: &str) {
        self.paths.push(path.trim_end().into());
        self.push(Kind::File, path, [0; 2]);
    }

    fn push(&mut self, kind: Kind, text: &str, numbers: [u32; 2]) {
        let text = highlight::shown(text);
        self.columns =
            self.columns.max(text.chars().map(|c| if c < '\u{1100}' { 1 } else { 2 }).sum());
        self.last_number = self.last_number.max(numbers[0]).max(numbers[1]);
        self.added += usize::from(kind == Kind::Added);
        self.removed += usize::from(kind == Kind::Removed);
        self.lines.push(Line { kind, text, numbers, file: self.paths.len() - 1 });
    }

    /// Puts each run of added lines beside the removed ones before it.
    fn pair_up(&mut self) {
        let mut unmatched = 0;
        for (index, line) in self.lines.iter().enumerate() {
            match line.kind {
                Kind::Removed => self.pairs.push([Some(index), None]),
                Kind::Added => {
                    match self.pairs.get_mut(unmatched) {
                        Some(pair) => pair[1] = Some(index),
                        None => self.pairs.push([None, Some(index)]),
                    }
                    unmatched += 1;
                }
                _ => {
                    self.pairs.push([Some(index); 2]);
                    unmatched = self.pairs.len();
                }
            }
        }
    }

    pub fn show(&mut self, ui: &mut Ui, area: ScrollArea, side_by_side: bool) {
        let is_split = side_by_side && !self.pairs.is_empty();
        let count = if is_split { self.pairs.len() } else { self.lines.len() };
        let advance = ui.fonts_mut(|fonts| fonts.glyph_width(&theme::code(), '0'));
        let gutter = self
            .last_number
            .checked_ilog10()
            .map_or(12.0, |digits| (digits.max(1) + 1) as f32 * advance + 30.0);
        area.show_viewport(ui, |ui, viewport| {
            let (origin, width) = (ui.max_rect().min, viewport.width());
            let half = if is_split { (width / 2.0).floor() } else { width };
            let beyond = (self.columns as f32 * advance + gutter + 12.0 - half).max(0.0);
            ui.set_min_size(vec2(width + beyond, count as f32 * CODE_LINE));
            let first = (viewport.top() / CODE_LINE) as usize;
            for row in first..((viewport.bottom() / CODE_LINE) as usize + 1).min(count) {
                let corner = origin + vec2(viewport.left(), row as f32 * CODE_LINE);
                let whole = Rect::from_min_size(corner, vec2(width, CODE_LINE));
                let mut draw = |listing: &mut Self, index, rect, side| {
                    listing.line(ui, index, rect, side, gutter, viewport.left());
                };
                match if is_split { self.pairs[row] } else { [Some(row); 2] } {
                    [Some(index), _]
                        if !is_split
                            || matches!(self.lines[index].kind, Kind::Note | Kind::File) =>
                    {
                        draw(
                            self,
                            Some(index),
                            whole,
                            usize::from(self.lines[index].kind != Kind::Removed),
                        );
                    }
                    [old, new] => {
                        let (left, right) = whole.split_left_right_at_x(corner.x + half);
                        draw(self, old, left, 0);
                        draw(self, new, right, 1);
                        ui.painter().vline(
                            right.left(),
                            whole.y_range(),
                            Stroke::new(1.0, colors(ui).line),
                        );
                    }
                }
            }
        });
    }

    fn line(
        &mut self,
        ui: &mut Ui,
        index: Option<usize>,
        rect: Rect,
        side: usize,
        gutter: f32,
        scrolled: f32,
    ) {
        let (colors, painter) = (colors(ui), ui.painter());
        let Some(index) = index else {
            painter.rect_filled(rect, 0, colors.hover.gamma_multiply(0.5));
            return;
        };
        let (line, id) = (&self.lines[index], ui.unique_id().with((index, side)));
        let (ground, sign, ink) = match line.kind {
            Kind::Same => (Color32::TRANSPARENT, "", colors.faint),
            Kind::Added => (theme::wash(colors.green), "+", colors.green),
            Kind::Removed => (theme::wash(colors.red), "−", colors.red),
            Kind::Note => (colors.hover, "", colors.faint),
            Kind::File => (colors.chosen, "", colors.text),
        };
        painter.rect_filled(rect, 0, ground);
        let (mut job, mut room, small) = (LayoutJob::default(), rect, FontId::monospace(11.0));
        if matches!(line.kind, Kind::Note | Kind::File) {
            let font = if line.kind == Kind::File { theme::strong(theme::SMALL) } else { small };
            job = LayoutJob::simple_singleline(line.text.clone(), font, ink);
            room.min.x += 12.0;
        } else {
            room.min.x += gutter;
            if line.numbers[side] > 0 {
                let margin = rect.with_max_x(room.left());
                let pick =
                    self.can_pick.then(|| ui.interact(margin, id.with("pick"), Sense::CLICK));
                if let Some(pick) = pick {
                    pick.widget_info(|| {
                        WidgetInfo::labeled(
                            Role::Button,
                            true,
                            format!("Comment on line {}", line.numbers[side]),
                        )
                    });
                    if pick.hovered() {
                        painter.rect_filled(margin, 3, colors.accent.gamma_multiply(0.3));
                    }
                    self.picked = pick
                        .on_hover_text("Comment on this line in the chat")
                        .clicked()
                        .then_some(index)
                        .or(self.picked);
                }
                painter.text(
                    room.left_center() - vec2(20.0, 0.0),
                    Align2::RIGHT_CENTER,
                    line.numbers[side],
                    small.clone(),
                    ink,
                );
                painter.text(
                    room.left_center() - vec2(10.0, 0.0),
                    Align2::CENTER_CENTER,
                    sign,
                    small,
                    ink,
                );
            }
            let tokens = self.coloured.entry(index).or_insert_with(|| {
                let language = self
                    .languages
                    .entry(line.file)
                    .or_insert_with(|| Language::new(&self.paths[line.file]));
                language.restart();
                language.next_line(&line.text)
            });
            tokens
                .iter()
                .for_each(|(text, ink)| highlight::append(&mut job, text, *ink, colors, None));
        }
        let galley = painter.layout_job(job);
        let position = pos2(room.left() - scrolled, room.center().y - galley.size().y / 2.0);

        let mut clipped = ui.new_child(UiBuilder::new().scope_id(id).max_rect(room));
        clipped.shrink_clip_rect(room);
        let response = clipped.interact(room, id.with("text"), Sense::CLICK | Sense::DRAG);
        response
            .widget_info(|| WidgetInfo::labeled(Role::Label, true, format!("{sign}{}", line.text)));
        LabelSelectionState::label_text_selection(
            &clipped,
            &response,
            position,
            galley,
            colors.text,
            Stroke::NONE,
        );
    }
}

fn hunk(header: &str) -> Option<[(u32, u32); 2]> {
    let side = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        start.parse().ok().zip(count.parse().ok())
    };
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    Some([side(old)?, side(new)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_look_like_headers_stay_lines_and_are_paired() {
        let listing = Listing::diff(
            "--- a/a.sql\n+++ b/a.sql\n@@ -1,3 +1,4 @@\n--- old\n+++ new\n+more\n same\n-x\n+y\n",
        );
        let side = |index: Option<usize>| index.map_or("", |index| &listing.lines[index].text);
        let rows: Vec<_> = listing.pairs.iter().map(|pair| pair.map(side)).collect();
        assert_eq!(rows, [["-- old", "++ new"], ["", "more"], ["same", "same"], ["x", "y"]]);
        assert_eq!((listing.added, listing.removed, listing.lines[3].numbers), (3, 2, [2, 3]));
    }
}
