//! Calls the shell parser within bounds: it recurses and backtracks, so deep nesting would overflow or hang it.

use std::panic::catch_unwind;

use brush_parser::{
    ParserOptions, Token,
    ast::Program,
    parse_tokens, uncached_tokenize_str,
    word::{self, WordPieceWithSource},
};

use crate::secrets::listed;

const LONGEST_SCRIPT: usize = 256 << 10;
const DEEPEST: usize = 10;

pub fn program(text: &str) -> Option<Program> {
    // Documents count here too, and need not be balanced.
    if text.len() > LONGEST_SCRIPT || substitution_depth(text) > 20 * DEEPEST {
        return None;
    }
    let options = ParserOptions::default();
    let parse = || {
        // The tokenizer never returns if the input ends on the line of a `<<''`.
        let tokens =
            uncached_tokenize_str(&format!("{text}\n\n"), &options.tokenizer_options()).ok()?;
        (block_depth(&tokens) <= DEEPEST).then(|| parse_tokens(&tokens, &options).ok())?
    };
    catch_unwind(parse).ok()?
}

/// The pieces of a word, or of a here-document, in which quotes are plain text.
pub fn pieces(text: &str, is_document: bool) -> Option<Vec<WordPieceWithSource>> {
    let parse = if is_document { word::parse_heredoc } else { word::parse };
    let parse = || parse(text, &ParserOptions::default()).ok();
    (substitution_depth(text) <= DEEPEST).then(|| catch_unwind(parse).ok()?)?
}

/// How deeply brackets nest within `$(…)` and `${…}`.
fn substitution_depth(text: &str) -> usize {
    let (mut depth, mut deepest, mut last) = (0usize, 0, 0);
    for byte in text.bytes() {
        match byte {
            b'(' | b'{' | b'[' if depth > 0 || last == b'$' => depth += 1,
            b')' | b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        (deepest, last) = (deepest.max(depth), byte);
    }
    deepest
}

fn block_depth(tokens: &[Token]) -> usize {
    let (mut parentheses, mut blocks, mut deepest) = (0usize, 0usize, 0);
    for token in tokens.iter().map(Token::to_str) {
        match token {
            "(" => parentheses += 1,
            ")" => parentheses = parentheses.saturating_sub(1),
            _ if listed("{ if do case", token) => blocks += 1,
            _ if listed("} fi done esac", token) => blocks = blocks.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(parentheses + blocks);
    }
    deepest
}
