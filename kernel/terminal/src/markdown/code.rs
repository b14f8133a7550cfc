//! Colours a block of code, line by line. A language's rules are compiled when it is first shown.

use synoptic::{Highlighter, TokOpt};

use crate::text::*;

/// A longer line is data rather than code, and slow to match.
const LINE_BYTES: usize = 500;

pub enum Code {
    Plain,
    Diff,
    /// With the number of lines that it has seen.
    Language(Box<Highlighter>, usize),
}

impl Code {
    /// `info` is what follows the opening fence.
    pub fn new(info: &str) -> Self {
        let name = info.trim().split([' ', ',', ':']).next().unwrap_or_default().to_lowercase();
        let extension = match name.as_str() {
            "diff" | "patch" => return Self::Diff,
            "rust" => "rs",
            "python" | "python3" => "py",
            "javascript" | "jsx" | "mjs" => "js",
            "typescript" => "ts",
            "shell" | "zsh" => "sh",
            "golang" => "go",
            "csharp" | "c#" => "cs",
            "kotlin" => "kt",
            "haskell" => "hs",
            "jsonc" | "jsonl" => "json",
            other => other,
        };
        let rules = synoptic::from_extension(extension, 4);
        let known = rules.filter(|rules| !rules.atom_def.is_empty());
        known.map_or(Self::Plain, |rules| Self::Language(Box::new(rules), 0))
    }

    /// The next line, indented. It is not wrapped, so that it stays one line when it is copied.
    pub fn line(&mut self, text: &str) -> Line {
        let indent = Line::new(PLAIN, "  ");
        match self {
            Self::Language(rules, seen) if text.len() <= LINE_BYTES => {
                let text = Line::new(PLAIN, text).text();
                rules.append(&text);
                *seen += 1;
                rules.line(*seen - 1, &text).into_iter().fold(indent, |line, token| match token {
                    TokOpt::Some(text, kind) => line.and(style(&kind), text),
                    TokOpt::None(text) => line.and(PLAIN, text),
                })
            }
            Self::Diff => {
                let starts =
                    [("+++ ", BOLD), ("--- ", BOLD), ("@@", CYAN), ("+", GREEN), ("-", RED)];
                let found = starts.into_iter().find(|(start, _)| text.starts_with(start));
                indent.and(found.map_or(PLAIN, |(_, style)| style), text)
            }
            _ => indent.and(PLAIN, text),
        }
    }
}

fn style(kind: &str) -> Style {
    match kind {
        "comment" => DIM,
        "string" | "character" => GREEN,
        "keyword" | "tag" | "heading" => MAGENTA,
        "digit" | "boolean" => YELLOW,
        "function" | "macro" | "key" => BLUE,
        "struct" | "type" | "attribute" | "table" | "header" => CYAN,
        _ => PLAIN,
    }
}
