//! Styled lines, measured in terminal cells. All that reaches the screen is a `Line`, and so is harmless.

use std::{fmt::Write, ops::Range};

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::words::printable;

const TAB: &str = "    ";

/// Only the terminal's own palette is used, so it suits light and dark themes.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Style {
    /// The SGR code, or 0.
    color: u8,
    /// A bit for each SGR attribute's code.
    attributes: u16,
}

const fn attribute(code: u8) -> Style {
    Style { color: 0, attributes: 1 << code }
}

const fn color(color: u8) -> Style {
    Style { color, attributes: 0 }
}

pub const PLAIN: Style = color(0);
pub const BOLD: Style = attribute(1);
pub const DIM: Style = attribute(2);
pub const ITALIC: Style = attribute(3);
pub const UNDERLINED: Style = attribute(4);
pub const STRUCK: Style = attribute(9);
pub const RED: Style = color(31);
pub const GREEN: Style = color(32);
pub const YELLOW: Style = color(33);
pub const BLUE: Style = color(34);
pub const MAGENTA: Style = color(35);
pub const CYAN: Style = color(36);

impl std::ops::BitOr for Style {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        let color = if other.color == 0 { self.color } else { other.color };
        Self { color, attributes: self.attributes | other.attributes }
    }
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Line(Vec<(Style, String)>);

impl Line {
    pub fn new(style: Style, text: impl AsRef<str>) -> Self {
        Self::default().and(style, text)
    }

    /// A line for each of the text's.
    pub fn each(style: Style, text: &str) -> Vec<Self> {
        text.lines().map(|line| Self::new(style, line)).collect()
    }

    pub fn and(mut self, style: Style, text: impl AsRef<str>) -> Self {
        self.push(style, text.as_ref());
        self
    }

    pub fn push(&mut self, style: Style, text: &str) {
        let mut text = printable(text);
        if text.contains(['\t', '\n']) {
            text = text.replace('\t', TAB).replace('\n', "␊").into();
        }
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some((last, held)) if *last == style => held.push_str(&text),
            _ => self.0.push((style, text.into_owned())),
        }
    }

    pub fn join(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|(_, text)| text.as_str()).collect()
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    pub fn pad(self, width: usize) -> Self {
        let missing = width.saturating_sub(self.width());
        self.and(PLAIN, " ".repeat(missing))
    }

    /// Ends in `…` if it is wider.
    pub fn cut(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let (text, mut used) = (self.text(), 0);
        let over = text.grapheme_indices(true).find(|(_, grapheme)| {
            used += grapheme.width();
            used >= width
        });
        self.slice(0..over.map_or(0, |(at, _)| at)).and(DIM, "…")
    }

    /// Breaks it between words.
    pub fn wrap(&self, width: usize) -> Vec<Self> {
        let text = self.text();
        let trimmed = |row: Range<usize>| row.start..row.start + text[row].trim_end().len();
        rows(&text, width, true).into_iter().map(|row| self.slice(trimmed(row))).collect()
    }

    /// Breaks it at the margin, as a terminal does.
    pub fn fold(&self, width: usize) -> Vec<Self> {
        rows(&self.text(), width, false).into_iter().map(|row| self.slice(row)).collect()
    }

    fn slice(&self, range: Range<usize>) -> Self {
        let mut next = 0;
        let parts = self.0.iter().filter_map(|(style, text)| {
            let start = next;
            next += text.len();
            let (from, to) = (range.start.max(start), range.end.min(next));
            (from < to).then(|| (*style, text[from - start..to - start].to_owned()))
        });
        Self(parts.collect())
    }

    pub fn encode(&self, colors: bool, out: &mut String) {
        for (style, text) in &self.0 {
            let color = (colors && style.color != 0).then_some(style.color);
            if color.is_none() && style.attributes == 0 {
                *out += text;
                continue;
            }
            *out += "\x1b[0";
            for code in (1..10).filter(|code| style.attributes & 1 << code != 0).chain(color) {
                _ = write!(out, ";{code}");
            }
            _ = write!(out, "m{text}\x1b[m");
        }
    }
}

/// The lines wrapped, with `mark` before the first row and as much space before the others.
pub fn hang(mark: Line, lines: impl IntoIterator<Item = Line>, width: usize) -> Vec<Line> {
    let (indent, mut mark) = (mark.width(), Some(mark));
    let rows = lines.into_iter().flat_map(|line| line.wrap(width.saturating_sub(indent)));
    rows.map(|row| mark.take().unwrap_or_else(|| Line::default().pad(indent)).join(row)).collect()
}

/// How wide a text is once it is shown.
pub fn cells(text: &str) -> usize {
    printable(text).width() + text.matches('\t').count() * (TAB.len() - 1)
}

/// The rows that one line of text takes. Between words, spaces may hang past the margin.
pub fn rows(text: &str, width: usize, between_words: bool) -> Vec<Range<usize>> {
    let (mut rows, mut start, mut used) = (Vec::new(), 0, 0);
    // Where the row may end, and how wide it is up to there.
    let mut chance = None;
    let surely_fits = text.len() <= width && !text.contains('\t');
    for (at, grapheme) in text.grapheme_indices(true).take_while(|_| !surely_fits) {
        let cells = if matches!(grapheme.as_bytes(), [b' '..=b'~']) { 1 } else { cells(grapheme) };
        if between_words && grapheme == " " {
            used += 1;
            chance = Some((at + 1, used));
            continue;
        }
        if between_words && cells > 1 && at > start {
            chance = Some((at, used));
        }
        while used + cells > width && at > start {
            let (end, taken) = chance.take().unwrap_or((at, used));
            rows.push(start..end);
            (start, used) = (end, used - taken);
        }
        used += cells;
    }
    rows.push(start..text.len());
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_keeps_every_character_and_stays_within_the_width() {
        let pieces =
            ["a", "word", " ", "  ", "汉字", "👩‍👩‍👧", "e\u{301}", "\t", "\x1b[2J", "\r", "\n"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let line = (0..random.usize(..40)).fold(Line::default(), |line, _| {
                line.and([PLAIN, RED][random.usize(..2)], pieces[random.usize(..pieces.len())])
            });
            let width = random.usize(2..30);
            assert!(!line.text().contains(char::is_control));
            assert!(line.clone().cut(width).width() <= width);
            for rows in [line.wrap(width), line.fold(width)] {
                assert!(rows.iter().all(|row| row.width() <= width), "{rows:?} in {width}");
                let all: String = rows.iter().map(Line::text).collect();
                assert_eq!(all.replace(' ', ""), line.text().replace(' ', ""));
            }
        }
    }
}
