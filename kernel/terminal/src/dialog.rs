//! Something that takes the editor's place until it is answered: a list, a few choices, or a line of text.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nucleo_matcher::{
    Config, Matcher, Utf32Str,
    pattern::{AtomKind, CaseMatching, Normalization, Pattern},
};

use crate::{editor::Editor, markdown, screen::Frame, text::*};

const LIST_ROWS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Typing narrows it.
    List,
    /// Each choice has a key.
    Keys,
    /// The same, but keys tick choices, and Enter answers.
    Several,
    Text,
    Secret,
    /// There is nothing to answer, but Esc gives up.
    Waiting,
    /// Not even that.
    Working,
}

#[derive(Clone, Default)]
pub struct Choice {
    pub key: Option<char>,
    pub label: String,
    pub note: String,
    ticked: bool,
}

impl Choice {
    pub fn new(label: impl Into<String>, note: impl Into<String>) -> Self {
        Self { label: label.into(), note: note.into(), ..Self::default() }
    }

    pub fn keyed(key: char, label: impl Into<String>) -> Self {
        Self { key: Some(key), ..Self::new(label, "") }
    }

    /// A row of a list whose labels take `column` cells.
    pub fn row(&self, selected: bool, column: usize, width: usize) -> Line {
        let style = if selected { CYAN | BOLD } else { PLAIN };
        let label = Line::new(style, &self.label).cut(column).pad(column);
        let line = Line::new(style, if selected { "› " } else { "  " }).join(label);
        line.and(DIM, format!("  {}", self.note).trim_end()).cut(width)
    }
}

pub enum Answer {
    Chosen(Vec<usize>),
    Typed(String),
    Dismissed,
}

#[derive(Clone)]
pub struct Dialog {
    pub kind: Kind,
    pub title: String,
    pub markdown: String,
    /// Shown as it is.
    pub body: Vec<Line>,
    pub choices: Vec<Choice>,
    /// Counts among the choices that match.
    pub selected: usize,
    pub field: Editor,
    /// The user did not ask for it, so keys that were meant for the editor must not answer it.
    pub unexpected: bool,
}

impl Dialog {
    pub fn new(
        kind: Kind,
        title: impl Into<String>,
        choices: impl IntoIterator<Item = Choice>,
    ) -> Self {
        Self {
            kind,
            title: title.into(),
            markdown: String::new(),
            body: Vec::new(),
            choices: choices.into_iter().collect(),
            selected: 0,
            field: Editor::default(),
            unexpected: false,
        }
    }

    pub fn has_field(&self) -> bool {
        matches!(self.kind, Kind::List | Kind::Text | Kind::Secret)
    }

    fn matching(&self) -> Vec<usize> {
        best(&self.field.text(), self.choices.iter().map(|choice| choice.label.as_str()))
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Answer> {
        let matching = self.matching();
        let (count, current) = (matching.len().max(1), matching.get(self.selected).copied());
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let plain = !control && !key.modifiers.contains(KeyModifiers::ALT);
        match (key.code, self.kind) {
            (_, Kind::Working) => {}
            (KeyCode::Esc, _) => return Some(Answer::Dismissed),
            (KeyCode::Char('c'), _) if control => return Some(Answer::Dismissed),
            (KeyCode::Up, _) => self.selected = (self.selected + count - 1) % count,
            (KeyCode::Down, _) | (KeyCode::Tab, Kind::List) => {
                self.selected = (self.selected + 1) % count
            }
            (KeyCode::PageUp, _) => self.selected = self.selected.saturating_sub(LIST_ROWS),
            (KeyCode::PageDown, _) => self.selected = (self.selected + LIST_ROWS).min(count - 1),
            (KeyCode::Enter, Kind::Text | Kind::Secret) => {
                return Some(Answer::Typed(self.field.text().trim().into()));
            }
            (KeyCode::Enter, _) => {
                let ticked = |at: &usize| self.choices[*at].ticked;
                let ticked: Vec<_> = matching.into_iter().filter(ticked).collect();
                return Some(Answer::Chosen(if ticked.is_empty() {
                    vec![current?]
                } else {
                    ticked
                }));
            }
            (KeyCode::Char(' '), Kind::Several) => self.choices[current?].ticked ^= true,
            (KeyCode::Char(c), Kind::Keys | Kind::Several) if plain => {
                let key = Some(c.to_ascii_lowercase());
                self.selected = self.choices.iter().position(|choice| choice.key == key)?;
                if self.kind == Kind::Keys {
                    return Some(Answer::Chosen(vec![self.selected]));
                }
                self.choices[self.selected].ticked ^= true;
            }
            _ if self.has_field() => {
                self.field.press(key);
                self.selected = 0;
            }
            _ => {}
        }
        None
    }

    pub fn paste(&mut self, text: &str) {
        self.field.paste(text.trim());
        self.selected = 0;
    }

    pub fn text(&self, width: usize) -> Vec<Line> {
        let lines = markdown::render(&self.markdown, width).into_iter();
        lines.chain(self.body.iter().flat_map(|line| line.wrap(width))).collect()
    }

    /// What the user answers with, in at most `height` rows.
    pub fn controls(&self, focused: bool, width: usize, height: usize) -> Frame {
        let mut frame = match self.kind {
            Kind::Text => self.field.view(width, height.min(5), ""),
            Kind::Secret => {
                let mut dots = Editor::default();
                dots.insert(&"•".repeat(self.field.text().chars().count().min(width / 2)));
                dots.view(width, 1, "")
            }
            Kind::List => {
                let (label, typed) = ("Filter: ", self.field.before_cursor());
                let row = Line::new(DIM, label).and(PLAIN, self.field.text()).cut(width);
                Frame { rows: vec![row], cursor: Some((0, label.len() + cells(typed))) }
            }
            _ => Frame::default(),
        };
        let room = height.saturating_sub(frame.rows.len()).max(1);
        if self.kind == Kind::List {
            let matching: Vec<_> =
                self.matching().into_iter().map(|at| &self.choices[at]).collect();
            frame.rows.extend(list(&matching, self.selected, width, room.min(LIST_ROWS + 1)));
            return frame;
        }
        let (mut rows, mut selected_end) = (Vec::new(), 0);
        for (at, choice) in self.choices.iter().enumerate() {
            let selected = focused && at == self.selected;
            let style = if selected {
                CYAN | BOLD
            } else if focused {
                PLAIN
            } else {
                DIM
            };
            let tick = match (self.kind, choice.ticked) {
                (Kind::Several, true) => "[x] ",
                (Kind::Several, false) => "[ ] ",
                _ => "",
            };
            let (pointer, key) = (if selected { '›' } else { ' ' }, choice.key.unwrap_or(' '));
            let mark = Line::new(style | BOLD, format!("{pointer} {key}  ")).and(style, tick);
            let text =
                Line::new(style, &choice.label).and(DIM, format!("  {}", choice.note).trim_end());
            rows.extend(hang(mark, [text], width));
            selected_end = if selected { rows.len() } else { selected_end };
        }
        frame.rows.extend(rows.into_iter().skip(selected_end.saturating_sub(room)).take(room));
        frame
    }

    pub fn hint(&self) -> &'static str {
        match self.kind {
            Kind::List => "↑↓ to move · Enter to choose · Esc to cancel",
            Kind::Keys => "Press a key, or ↑↓ and Enter · Esc to decline",
            Kind::Several => "A key or Space ticks · Enter to answer · Esc to decline",
            Kind::Text | Kind::Secret => "Enter to go on · Esc to cancel",
            Kind::Waiting => "Esc to cancel",
            Kind::Working => "",
        }
    }
}

/// The part of a list that holds the selected choice.
pub fn list(choices: &[&Choice], selected: usize, width: usize, height: usize) -> Vec<Line> {
    let widest = |part: fn(&Choice) -> &str| {
        choices.iter().map(|choice| cells(part(choice))).max().unwrap_or(0)
    };
    let beside_notes = width.saturating_sub(4 + widest(|choice| &choice.note)).max(width / 3);
    let column = widest(|choice| &choice.label).min(beside_notes);
    let count = if choices.len() > height { height.saturating_sub(1).max(1) } else { height };
    let shown = choices.iter().enumerate().skip((selected + 1).saturating_sub(count)).take(count);
    let mut rows: Vec<_> =
        shown.map(|(at, choice)| choice.row(at == selected, column, width)).collect();
    if choices.is_empty() {
        rows.push(Line::new(DIM, "  Nothing matches"));
    } else if choices.len() > count {
        rows.push(Line::new(DIM, format!("  {} of {}", selected + 1, choices.len())));
    }
    rows
}

/// The places of the texts that hold the query's letters in order, best first.
pub fn best<'a>(query: &str, texts: impl Iterator<Item = &'a str>) -> Vec<usize> {
    if query.is_empty() {
        return (0..texts.count()).collect();
    }
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let scored = texts.enumerate().filter_map(|(at, text)| {
        let score = pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher)?;
        Some((std::cmp::Reverse(score), text.len(), at))
    });
    let mut scored: Vec<_> = scored.collect();
    scored.sort_unstable();
    scored.into_iter().map(|(.., at)| at).collect()
}
