//! Expands a script's words as far as their values can be known without running it.

use std::borrow::Cow;

use brush_parser::word::{self, Parameter, ParameterExpr, SpecialParameter, TildeExpr, WordPiece};

use super::{
    parse,
    script::Reader,
    step::{Opaque, UNKNOWN},
};
use crate::secrets::listed;

/// Stands for the id of a process that the script itself started.
pub const OWN_JOB: &str = "%1";
/// By custom, these name the program that they are named after.
const TOOL_VARIABLES: &str = "CARGO CC CXX GO MAKE NODE PYTHON RUSTC";
/// Past this, a value counts as unknown, so that a variable that doubles cannot fill the memory.
const LONGEST_VALUE: usize = 4096;

pub fn quote(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_alphanumeric() || "_-+=/.,:@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

impl Reader<'_> {
    /// The arguments that a word becomes. Patterns and braces stay as they are.
    pub(super) fn fields(&mut self, raw: &str) -> Vec<String> {
        let text = self.expand(raw);
        if raw.contains('$') && !raw.contains(['"', '\'']) {
            text.split_ascii_whitespace().map(String::from).collect()
        } else {
            vec![text]
        }
    }

    /// A word's value. The commands that it substitutes become steps.
    pub(super) fn expand(&mut self, raw: &str) -> String {
        if !raw.contains(['$', '`', '\\', '"', '\'', '~']) {
            return raw.into();
        }
        let pieces = parse::pieces(raw, false);
        self.join(raw, pieces.as_deref())
    }

    pub(super) fn expand_document(&mut self, raw: &str) -> String {
        if !raw.contains(['$', '`']) {
            return raw.into();
        }
        let pieces = parse::pieces(raw, true);
        self.join(raw, pieces.as_deref())
    }

    fn join(&mut self, raw: &str, pieces: Option<&[word::WordPieceWithSource]>) -> String {
        let Some(pieces) = pieces else {
            self.opaque(Opaque::Syntax);
            return UNKNOWN.into();
        };
        let mut text = String::new();
        for piece in pieces {
            let source = raw.get(piece.start_index..piece.end_index).unwrap_or(raw);
            text += &match &piece.piece {
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => text.clone(),
                WordPiece::AnsiCQuotedText(text) if !text.contains('\\') => text.clone(),
                WordPiece::EscapeSequence(text) => text.get(1..).unwrap_or_default().into(),
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => self.join(raw, Some(inner)),
                WordPiece::TildeExpansion(TildeExpr::Home) => self.variable("HOME"),
                WordPiece::CommandSubstitution(script)
                | WordPiece::BackquotedCommandSubstitution(script) => self.substitute(script),
                WordPiece::ArithmeticExpression(expression) => {
                    self.expand_document(&expression.value);
                    "0".into()
                }
                WordPiece::ParameterExpansion(expression) => self.parameter(expression, source),
                _ => UNKNOWN.into(),
            };
        }
        text
    }

    fn parameter(&mut self, expression: &ParameterExpr, source: &str) -> String {
        let ParameterExpr::Parameter { parameter, indirect: false } = expression else {
            // A default or a pattern may itself substitute a command.
            self.expand_document(source.get(1..).unwrap_or_default());
            return match expression {
                ParameterExpr::UseDefaultValues { parameter: Parameter::Named(name), .. }
                    if listed(TOOL_VARIABLES, name) =>
                {
                    self.variable(name)
                }
                _ => UNKNOWN.into(),
            };
        };
        match parameter {
            Parameter::Named(name) => self.variable(name),
            Parameter::Positional(number) => self.variable(&number.to_string()),
            Parameter::Special(SpecialParameter::LastBackgroundProcessId) => OWN_JOB.into(),
            Parameter::Special(SpecialParameter::ProcessId) => "$$".into(),
            Parameter::NamedWithIndex { index, .. } => {
                self.expand_document(index);
                UNKNOWN.into()
            }
            _ => UNKNOWN.into(),
        }
    }

    fn variable(&self, name: &str) -> String {
        match (self.shell.variables.get(name), name, &self.shell.folders[..]) {
            (Some(value), ..) if value.len() <= LONGEST_VALUE => value.clone(),
            (None, "HOME", _) => self.home.to_string_lossy().into(),
            (None, "PWD", [folder]) => folder.to_string_lossy().into(),
            (None, "TMPDIR", _) => "/tmp".into(),
            (None, ..) if listed(TOOL_VARIABLES, name) => name.to_lowercase(),
            _ => UNKNOWN.into(),
        }
    }

    /// Reads `$(script)`, and gives its output where that is plain from its text.
    fn substitute(&mut self, script: &str) -> String {
        let first = self.steps.len();
        self.subshell(|reader| reader.script(script));
        let [step] = &self.steps[first..] else { return UNKNOWN.into() };
        match (step.program(), step.operands().next()) {
            ("mktemp", _) => "/tmp/tmp.XXXXXX".into(),
            ("pwd", None) => self.variable("PWD"),
            ("jobs", None) => OWN_JOB.into(),
            ("cat", Some(file)) if file.ends_with(".pid") => OWN_JOB.into(),
            ("which" | "command", Some(program)) => program.into(),
            _ => UNKNOWN.into(),
        }
    }
}
