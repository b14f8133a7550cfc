//! The text being typed, with the usual editing keys.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

use crate::{screen::Frame, text::*, words::counted};

/// A longer paste is shown as a label.
const PASTE_LINES: usize = 8;
const PASTE_BYTES: usize = 1000;
/// The mark before the text, and a cell for the cursor after it.
const MARGINS: usize = 3;

#[derive(Default, Clone)]
pub struct Editor {
    shown: String,
    cursor: usize,
    /// Each label, with the text that it stands for.
    pastes: Vec<(String, String)>,
    killed: String,
}

impl Editor {
    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    /// With each paste in place of its label.
    pub fn text(&self) -> String {
        let labels = self.pastes.iter().flat_map(|(label, text)| {
            self.shown.match_indices(label).map(move |(at, label)| (at, label.len(), text))
        });
        let mut labels: Vec<_> = labels.collect();
        labels.sort();
        let mut whole = self.shown.clone();
        for (at, length, text) in labels.into_iter().rev() {
            whole.replace_range(at..at + length, text);
        }
        whole
    }

    pub fn take(&mut self) -> String {
        std::mem::take(self).text()
    }

    pub fn set(&mut self, text: &str) {
        self.take();
        match text.len() > PASTE_BYTES * 10 {
            true => self.paste(text),
            false => self.insert(&text.replace("\r\n", "\n")),
        }
    }

    pub fn before_cursor(&self) -> &str {
        &self.shown[..self.cursor]
    }

    pub fn insert(&mut self, text: &str) {
        self.replace(self.cursor, text);
    }

    /// Replaces what lies between `from` and the cursor.
    pub fn replace(&mut self, from: usize, text: &str) {
        self.shown.replace_range(from..self.cursor, text);
        self.cursor = from + text.len();
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals send a pasted line's end as a carriage return.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.lines().count();
        if lines <= PASTE_LINES && text.len() <= PASTE_BYTES {
            return self.insert(&text);
        }
        let label = format!("[Paste {}: {}]", self.pastes.len() + 1, counted(lines, "line"));
        self.insert(&label);
        self.pastes.push((label, text));
    }

    pub fn press(&mut self, key: KeyEvent) {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let alt = key.modifiers.contains(KeyModifiers::ALT);
        let (before, after) = self.shown.split_at(self.cursor);
        // A label is one piece, so that it cannot be half deleted and its text lost.
        let labels = || self.pastes.iter().map(|(label, _)| label.as_str());
        let label_before = labels().find(|label| before.ends_with(label));
        let label_after = labels().find(|label| after.starts_with(label));
        let back = label_before.or_else(|| before.graphemes(true).next_back());
        let ahead = label_after.or_else(|| after.graphemes(true).next());
        let (left, right) =
            (self.cursor - back.map_or(0, str::len), self.cursor + ahead.map_or(0, str::len));
        let (in_word, between) = (char::is_alphanumeric, |c: char| !c.is_alphanumeric());
        let word_left = self
            .outside_labels(before.trim_end_matches(between).trim_end_matches(in_word).len())
            .start;
        let word_right =
            self.shown.len() - after.trim_start_matches(between).trim_start_matches(in_word).len();
        let word_right = self.outside_labels(word_right).end;
        let home = before.rfind('\n').map_or(0, |end| end + 1);
        let end = self.cursor + after.find('\n').unwrap_or(after.len());
        match (key.code, control, alt) {
            (KeyCode::Left, false, false) | (KeyCode::Char('b'), true, false) => self.cursor = left,
            (KeyCode::Right, false, false) | (KeyCode::Char('f'), true, false) => {
                self.cursor = right
            }
            (KeyCode::Left, ..) | (KeyCode::Char('b'), false, true) => self.cursor = word_left,
            (KeyCode::Right, ..) | (KeyCode::Char('f'), false, true) => self.cursor = word_right,
            (KeyCode::Home, ..) | (KeyCode::Char('a'), true, false) => self.cursor = home,
            (KeyCode::End, ..) | (KeyCode::Char('e'), true, false) => self.cursor = end,
            (KeyCode::Backspace, false, false) | (KeyCode::Char('h'), true, false) => {
                self.replace(left, "");
            }
            (KeyCode::Delete, ..) | (KeyCode::Char('d'), true, false) => {
                self.shown.drain(self.cursor..right);
            }
            (KeyCode::Backspace, ..) | (KeyCode::Char('w'), true, false) => {
                self.kill(word_left..self.cursor)
            }
            (KeyCode::Char('d'), false, true) => self.kill(self.cursor..word_right),
            (KeyCode::Char('u'), true, false) => self.kill(home.min(left)..self.cursor),
            (KeyCode::Char('k'), true, false) => self.kill(self.cursor..end.max(right)),
            (KeyCode::Char('y'), true, false) => self.insert(&self.killed.clone()),
            // AltGr arrives as Ctrl and Alt together.
            (KeyCode::Char(c), ..) if control == alt => self.insert(c.encode_utf8(&mut [0; 4])),
            _ => {}
        }
    }

    /// The label that `at` lies within, or else the empty range there.
    fn outside_labels(&self, at: usize) -> Range<usize> {
        let labels = self.pastes.iter().flat_map(|(label, _)| self.shown.match_indices(label));
        let mut labels = labels.map(|(start, label)| start..start + label.len());
        labels.find(|label| label.start < at && at < label.end).unwrap_or(at..at)
    }

    fn kill(&mut self, range: Range<usize>) {
        self.cursor = range.start;
        self.killed = self.shown.drain(range).collect();
    }

    /// The rows, and the one that has the cursor.
    fn rows(&self, width: usize) -> (Vec<Range<usize>>, usize) {
        let (mut all, mut start) = (Vec::new(), 0);
        for line in self.shown.split('\n') {
            let rows = rows(line, width.saturating_sub(MARGINS), true);
            all.extend(rows.into_iter().map(|row| start + row.start..start + row.end));
            start += line.len() + 1;
        }
        let current = all.iter().rposition(|row| row.start <= self.cursor).unwrap_or(0);
        (all, current)
    }

    /// Moves a row up or down. False if there is none.
    pub fn change_row(&mut self, step: isize, width: usize) -> bool {
        let (rows, current) = self.rows(width);
        let Some(row) = current.checked_add_signed(step).and_then(|at| rows.get(at)) else {
            return false;
        };
        let (column, mut used) = (cells(&self.shown[rows[current].start..self.cursor]), 0);
        let text = &self.shown[row.clone()];
        // A wrapped row's end is the next one's start.
        let wrapped = rows.iter().any(|next| next.start == row.end && next != row);
        let found = text.grapheme_indices(true).find(|(at, grapheme)| {
            used += cells(grapheme);
            used > column || wrapped && at + grapheme.len() == text.len()
        });
        self.cursor = self.outside_labels(found.map_or(row.end, |(at, _)| row.start + at)).start;
        true
    }

    /// At most `height` rows, around the cursor.
    pub fn view(&self, width: usize, height: usize, placeholder: &str) -> Frame {
        let (rows, current) = self.rows(width);
        let first = (current + 1).saturating_sub(height);
        let column = 2 + cells(&self.shown[rows[current].start..self.cursor]);
        let line = |(index, row): (usize, Range<usize>)| {
            let mark = Line::new(CYAN | BOLD, if index == 0 { "› " } else { "  " });
            let hint = if self.is_empty() { placeholder } else { "" };
            mark.and(PLAIN, self.shown[row].trim_end_matches(' ')).and(DIM, hint).cut(width)
        };
        let rows = rows.into_iter().enumerate().skip(first).take(height).map(line).collect();
        Frame { rows, cursor: Some((current - first, column)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_keys_break_a_paste_apart_or_move_the_cursor_out_of_view() {
        use KeyCode::*;
        let codes =
            [Left, Right, Home, End, Backspace, Delete, Char('w'), Char('u'), Char('k'), Char('y')];
        let modifiers = [KeyModifiers::NONE, KeyModifiers::CONTROL, KeyModifiers::ALT];
        let pastes = ["汉字 ", "👩‍👩‍👧", "a\r\nb", "\t", "some words ", &"pasted\n".repeat(20)];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..100 {
            let mut editor = Editor::default();
            for _ in 0..60 {
                match random.usize(..4) {
                    0 => editor.paste(pastes[random.usize(..pastes.len())]),
                    1 => _ = editor.change_row(if random.bool() { 1 } else { -1 }, 14),
                    _ => editor.press(KeyEvent::new(
                        codes[random.usize(..10)],
                        modifiers[random.usize(..3)],
                    )),
                }
                let view = editor.view(14, 3, "");
                assert!(view.cursor.unwrap().0 < view.rows.len());
                assert!(!editor.text().contains(['[', ']']), "{}", editor.shown);
            }
        }
    }
}
