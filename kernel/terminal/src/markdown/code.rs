//! Colours a block of code, line by line. A language's rules are compiled when it is first shown.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use synoptic::{Highlighter, TokOpt};

use crate::text::*;

/// A longer line is data rather than code, and slow to match.
const LINE_BYTES: usize = 500;

/// Rules that are not in use, by language. Their regular expressions are much faster once they have been run.
static SPARE: Mutex<BTreeMap<String, Highlighter>> = Mutex::new(BTreeMap::new());

pub enum Code {
    Plain,
    Diff,
    Language(String, Box<Highlighter>),
}

impl Code {
    /// `info` is what follows the opening fence.
    pub fn new(info: &str) -> Self {
        let name = info.trim().split([' ', ',', ':']).next().unwrap_or_default().to_lowercase();
        let extension = match name.as_str() {
            "diff" | "patch" => return Self::Diff,
            name => extension(name),
        };
        let rules =
            SPARE.lock().remove(extension).or_else(|| synoptic::from_extension(extension, 4));
        let known = rules.filter(|rules| !rules.atom_def.is_empty());
        known.map_or(Self::Plain, |rules| Self::Language(extension.into(), Box::new(rules)))
    }

    /// The next line, indented. It is not wrapped, so that it stays one line when it is copied.
    pub fn line(&mut self, text: &str) -> Line {
        let indent = Line::new(PLAIN, "  ");
        match self {
            Self::Language(_, rules) if text.len() <= LINE_BYTES => {
                let text = Line::new(PLAIN, text).text();
                rules.append(&text);
                rules.line(rules.atoms.len() - 1, &text).into_iter().fold(indent, |line, token| {
                    match token {
                        TokOpt::Some(text, kind) => line.and(style(&kind), text),
                        TokOpt::None(text) => line.and(PLAIN, text),
                    }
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

impl Drop for Code {
    fn drop(&mut self) {
        if let Self::Language(name, rules) = self {
            rules.run(&[]);
            SPARE.lock().insert(
                std::mem::take(name),
                std::mem::replace(rules.as_mut(), Highlighter::new(4)),
            );
        }
    }
}

/// The extension under which a language's rules are kept, from its name in lower case.
pub fn extension(name: &str) -> &str {
    match name {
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
