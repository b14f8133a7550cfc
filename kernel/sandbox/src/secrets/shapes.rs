//! Finds the secrets that are known by their form alone: private keys, and the tokens of well-known services.

use std::ops::Range;

use memchr::memmem;

/// How a token begins, and the fewest characters that follow in a real one.
#[rustfmt::skip]
pub const TOKENS: [(&str, usize); 27] = [
    ("AIza", 35), ("AKIA", 16), ("ASIA", 16), ("AGE-SECRET-KEY-", 50), ("SG.", 60), ("dop_v1_", 60),
    ("gho_", 30), ("ghp_", 30), ("ghr_", 30), ("ghs_", 30), ("ghu_", 30), ("github_pat_", 50), ("glpat-", 20),
    ("gsk_", 40), ("hf_", 30), ("hvs.", 24), ("npm_", 30), ("pypi-", 50), ("rk_live_", 24), ("shpat_", 32),
    ("sk-", 32), ("sk_live_", 24), ("sk_test_", 24), ("whsec_", 32), ("xapp-", 40), ("xai-", 40), ("xox", 40),
];
const SHORTEST_TOKEN: usize = 20;

const BEGIN: &str = "-----BEGIN ";
/// Every line of a key but its last is longer.
const SHORTEST_KEY_LINE: usize = 40;
/// How many other lines, such as `Proc-Type: …`, may stand among a key's.
const MOST_OTHER_LINES: usize = 4;
/// More than any key, and the most that a stream holds back.
const LONGEST_KEY: usize = 32 << 10;

/// Where each secret is and what it is, in order and with no overlap.
pub fn find(text: &str) -> Vec<(Range<usize>, &'static str)> {
    let lines = key_lines(text).into_iter().map(|line| (line, "PRIVATE_KEY"));
    let mut found: Vec<_> = lines.chain(tokens(text).map(|token| (token, "TOKEN"))).collect();
    found.sort_by_key(|(place, _)| place.start);
    found.dedup_by(|(next, _), (first, _)| {
        let overlaps = next.start < first.end;
        if overlaps {
            first.end = first.end.max(next.end);
        }
        overlaps
    });
    found
}

/// Where the longest end of `text` begins that more text could make into a secret.
pub fn unfinished(text: &str) -> usize {
    let bytes = text.as_bytes();
    let recent = bytes.len().saturating_sub(LONGEST_KEY);
    let word = bytes.len() - bytes[recent..].iter().rev().take_while(|b| in_token(**b)).count();
    let begins = |at: usize, start: &str| {
        bytes[at..].starts_with(start.as_bytes()) || start.as_bytes().starts_with(&bytes[at..])
    };
    let token = (word..bytes.len())
        .find(|&at| starts_word(bytes, at) && TOKENS.iter().any(|(start, _)| begins(at, start)));
    let header =
        (bytes.len().saturating_sub(BEGIN.len())..bytes.len()).find(|&at| begins(at, BEGIN));
    let key = memmem::rfind(&bytes[recent..], BEGIN.as_bytes()).map(|at| recent + at);
    let key = key.filter(|&at| !read_key(text, at, &mut Vec::new()));
    [token, header, key].into_iter().flatten().min().unwrap_or(text.len())
}

/// The encoded lines of each private key. Headers stay, so code that only mentions one is unchanged.
pub fn key_lines(text: &str) -> Vec<Range<usize>> {
    let mut lines = Vec::new();
    for at in memmem::find_iter(text.as_bytes(), BEGIN) {
        read_key(text, at, &mut lines);
    }
    lines
}

/// Adds the lines of the key whose header is at `start`. False if the text ends before the key has.
fn read_key(text: &str, start: usize, found: &mut Vec<Range<usize>>) -> bool {
    let bytes = text.as_bytes();
    let label = start + BEGIN.len();
    let in_label = |byte: &&u8| byte.is_ascii_uppercase() || **byte == b' ';
    let mut at = label + bytes[label..].iter().take_while(in_label).count();
    if !text[label..at].contains("PRIVATE KEY") {
        return at < bytes.len();
    }
    // A short word is the key's last line if the footer comes next.
    let (mut others, mut has_body, mut last) = (0, false, None);
    while at < bytes.len() {
        let rest = &bytes[at..];
        if rest.starts_with(b"-----END") {
            found.extend(last.filter(|_| has_body));
            return true;
        }
        if others > MOST_OTHER_LINES
            || rest.starts_with(BEGIN.as_bytes())
            || at - start > LONGEST_KEY
        {
            return true;
        }
        let length = rest.iter().take_while(|byte| in_base64(**byte)).count();
        if length == 0 {
            others += usize::from(rest[0] == b'\n');
            // In a string, line ends are escaped.
            at += if matches!(rest, [b'\\', b'n' | b'r', ..]) { 2 } else { 1 };
            continue;
        }
        let is_diff_mark = rest[0] == b'+' && bytes[at - 1] == b'\n';
        let word = at + usize::from(is_diff_mark)..at + length;
        at += length;
        if length >= SHORTEST_KEY_LINE && (has_body || kinds(&text[word.clone()]) == 3) {
            found.push(word);
            (others, has_body, last) = (0, true, None);
        } else if others <= 1 && word.len() % 4 == 0 && !word.is_empty() {
            last = Some(word);
        }
    }
    false
}

fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            // Looking from the far end passes over most of a text unread.
            let window = bytes.get(at..at + SHORTEST_TOKEN)?;
            if let Some(gap) = window.iter().rposition(|byte| !in_token(*byte)) {
                at += gap + 1;
                continue;
            }
            let end = at + bytes[at..].iter().take_while(|byte| in_token(**byte)).count();
            let mut starts = (at..=end - SHORTEST_TOKEN).filter(|&at| starts_word(bytes, at));
            let token = starts.find_map(|at| Some(at..at + token_length(&text[at..end])?));
            at = token.as_ref().map_or(end, |token| token.end);
            if token.is_some() {
                return token;
            }
        }
    })
}

/// The length of the token that this word begins with.
fn token_length(word: &str) -> Option<usize> {
    const LONGEST_TOKEN: usize = 1024;
    let (start, fewest) = TOKENS.iter().find(|(start, _)| word.starts_with(start))?;
    let body = &word[start.len()..word.len().min(LONGEST_TOKEN)];
    let body =
        if start.ends_with('.') { body.trim_end_matches('.') } else { body.split('.').next()? };
    // Names and placeholders are made of short words, or of one kind of character.
    let is_random = kinds(body) == 3
        || body.split(['-', '_', '.']).any(|part| part.len() >= 16 && kinds(part) >= 2);
    let is_amazons = matches!(*start, "AKIA" | "ASIA");
    let fits = if is_amazons { body.len() == *fewest } else { body.len() >= *fewest };
    (fits && (is_random || *start == "AKIA") && !body.contains("EXAMPLE"))
        .then_some(start.len() + body.len())
}

/// How many it has of digits, small letters and capitals.
fn kinds(text: &str) -> usize {
    let kinds = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
    kinds.into_iter().filter(|is| text.as_bytes().iter().any(is)).count()
}

fn starts_word(bytes: &[u8], at: usize) -> bool {
    match bytes[..at] {
        [] | [.., b'\\', b'n' | b't'] => true,
        [.., before] => !before.is_ascii_alphanumeric(),
    }
}

fn in_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

fn in_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}
