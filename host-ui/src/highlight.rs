//! Colours code a line at a time, so that only what is shown is worked on.

use egui::{Color32, TextFormat, text::LayoutJob};
use papr_terminal::words;
use synoptic::TokOpt;

use crate::theme::{self, Colors};

/// A longer line is data rather than code, and slow to match.
const MATCHED_BYTES: usize = 500;
/// A longer one is slow to lay out.
const SHOWN_BYTES: usize = 4000;

#[derive(Clone, Copy)]
pub enum Ink {
    Plain,
    Comment,
    Text,
    Keyword,
    Number,
    Function,
    Type,
    Removed,
}

pub type Line = Vec<(String, Ink)>;

pub enum Language {
    Plain,
    Diff,
    /// With the number of lines that it has seen.
    Known(Box<synoptic::Highlighter>, usize),
}

impl Language {
    /// From a name or a file's path.
    pub fn new(name: &str) -> Self {
        match name.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
            "diff" | "patch" => Self::Diff,
            name => synoptic::from_extension(papr_terminal::extension(name), 4)
                .filter(|rules| !rules.atom_def.is_empty())
                .map_or(Self::Plain, |rules| Self::Known(Box::new(rules), 0)),
        }
    }

    /// Forgets the lines so far, such as the start of a comment.
    pub fn restart(&mut self) {
        if let Self::Known(rules, seen) = self {
            rules.run(&[]);
            *seen = 0;
        }
    }

    pub fn next_line(&mut self, text: &str) -> Line {
        let text = shown(text);
        match self {
            Self::Known(rules, seen) if text.len() <= MATCHED_BYTES => {
                rules.append(&text);
                *seen += 1;
                let token = |token| match token {
                    TokOpt::Some(text, kind) => (text, Ink::of(&kind)),
                    TokOpt::None(text) => (text, Ink::Plain),
                };
                rules.line(*seen - 1, &text).into_iter().map(token).collect()
            }
            Self::Diff if text.starts_with('+') => vec![(text, Ink::Text)],
            Self::Diff if text.starts_with('-') => vec![(text, Ink::Removed)],
            _ => vec![(text, Ink::Plain)],
        }
    }
}

pub fn shown(line: &str) -> String {
    let start = &line[..line.floor_char_boundary(SHOWN_BYTES)];
    words::printable(start).replace('\t', "    ")
        + if start.len() < line.len() { "…" } else { "" }
}

impl Ink {
    fn of(kind: &str) -> Self {
        match kind {
            "comment" => Self::Comment,
            "string" | "character" => Self::Text,
            "keyword" | "tag" | "heading" => Self::Keyword,
            "digit" | "boolean" => Self::Number,
            "function" | "macro" | "key" => Self::Function,
            "struct" | "type" | "attribute" | "table" | "header" => Self::Type,
            _ => Self::Plain,
        }
    }

    fn color(self, colors: &Colors) -> Color32 {
        match self {
            Self::Plain => colors.text,
            Self::Comment => colors.faint,
            Self::Text => colors.green,
            Self::Keyword => colors.purple,
            Self::Number => colors.amber,
            Self::Function => colors.accent,
            Self::Type => colors.teal,
            Self::Removed => colors.red,
        }
    }
}

pub fn append(
    job: &mut LayoutJob,
    text: &str,
    ink: Ink,
    colors: &Colors,
    line_height: Option<f32>,
) {
    job.append(
        text,
        0.0,
        TextFormat { line_height, ..TextFormat::simple(theme::code(), ink.color(colors)) },
    );
}
