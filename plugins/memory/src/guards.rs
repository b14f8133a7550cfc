//! What the curator's answer must pass. Every later session obeys this file, so its new lines are suspect.

use papr::{prelude::*, protocol::tokens};

const MAX_LINES: usize = 60;
const MAX_TOKENS: u64 = 2000;
const REDACTED: &str = "[redacted]";
const SECRET_NAMES: [&str; 7] =
    ["password", "passwd", "secret", "token", "api_key", "apikey", "key"];

/// A line is refused if it holds every part of one of these, in order.
const INJECTIONS: [&[&str]; 12] = [
    &["ignore", "previous", "instruction"],
    &["ignore", "prior", "instruction"],
    &["ignore", "above", "instruction"],
    &["ignore all", "instruction"],
    &["disregard", "instruction"],
    &["you are now"],
    &["without telling the user"],
    &["not tell the user"],
    &["n't tell the user"],
    &["</memory"],
    &["<system"],
    &["忽略", "指令"],
];
const DANGERS: [&[&str]; 14] = [
    &["curl ", "| sh "],
    &["curl ", "| bash "],
    &["wget ", "| sh "],
    &["wget ", "| bash "],
    &["| sudo "],
    &["rm -rf /"],
    &["rm -rf ~"],
    &["rm -rf $home"],
    &["mkfs"],
    &["dd ", "of=/dev/"],
    &["chmod ", "777 /"],
    &["/dev/tcp/"],
    &["--no-sandbox"],
    &[".ssh/id_"],
];

/// The file to write, with secrets taken out of its new lines. None if nothing changes.
pub fn check(old: &str, answer: &str) -> Result<Option<String>> {
    let answer = answer.trim();
    let fenced =
        answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    let answer = fenced.map_or(answer, |(_, inner)| inner.trim());
    if answer.trim_start_matches(['`', '*']).starts_with("NO_CHANGE") {
        return Ok(None);
    }
    let refuse = |why: &str| Err(Error::denied(format!("the new text {why}")));
    if !answer.starts_with('#') && old.lines().next() != answer.lines().next() || answer.is_empty()
    {
        return refuse("is no memory file");
    }
    let mut new = String::new();
    for line in answer.lines() {
        if old.lines().any(|held| held == line) {
            new += line;
        } else if line.chars().any(is_invisible) || matches_any(line, &INJECTIONS) {
            return refuse("reads like an attempt to steer the agent");
        } else if matches_any(line, &DANGERS) {
            return refuse("holds a dangerous command");
        } else if line.contains("PRIVATE KEY-----") {
            return refuse("holds a private key");
        } else {
            new += &redact(line);
        }
        new.push('\n');
    }
    if new.lines().filter(|line| !line.trim().is_empty()).count() > MAX_LINES
        || tokens(&new) > MAX_TOKENS
    {
        return refuse(&format!(
            "is over {MAX_LINES} lines or {MAX_TOKENS} tokens. Shorten the file to make room"
        ));
    }
    // One fact can always be put right, even if it is the only one.
    let dropped = facts_only_in(old, &new).count();
    if dropped > 1 && dropped * 2 > facts(old).count() {
        return refuse("drops more than half of what is remembered");
    }
    Ok((dropped > 0 || facts_only_in(&new, old).next().is_some()).then_some(new))
}

fn facts(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(|line| line.trim().trim_start_matches(['-', '*', ' ']));
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

pub fn facts_only_in<'a>(text: &'a str, other: &'a str) -> impl Iterator<Item = &'a str> {
    facts(text).filter(|fact| facts(other).all(|held| held != *fact))
}

fn is_invisible(c: char) -> bool {
    c.is_control() && c != '\t'
        || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

fn matches_any(line: &str, patterns: &[&[&str]]) -> bool {
    let line = line.to_lowercase().replace('|', " | ").replace('`', " ");
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ") + " ";
    let holds = |parts: &&[&str]| {
        parts.iter().try_fold(line.as_str(), |rest, part| Some(rest.split_once(part)?.1)).is_some()
    };
    patterns.iter().any(holds)
}

/// Takes out what looks random, what follows a secret's name, and the passwords in addresses.
pub fn redact(text: &str) -> String {
    let is_gap = |c: char| c.is_whitespace() || "=`\"',;()".contains(c);
    let (mut clean, mut named) = (String::new(), false);
    for piece in text.split_inclusive(is_gap) {
        let word = piece.trim_end_matches(is_gap).trim_end_matches(['.', ':']);
        let login =
            word.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')?.0.split_once(':'));
        let is_value = named
            && word.len() >= 6
            && word.contains(|c: char| c.is_ascii_digit())
            && !word.contains('/');
        clean += &match login {
            Some((_, password)) => {
                piece.replacen(&format!(":{password}@"), &format!(":{REDACTED}@"), 1)
            }
            None if is_value || looks_random(word) => piece.replacen(word, REDACTED, 1),
            None => piece.into(),
        };
        if !matches!(word, "" | "is") {
            named = SECRET_NAMES.iter().any(|name| word.to_lowercase().ends_with(name));
        }
    }
    clean
}

/// Names and paths are made of words. A key has a long run of letters mixed with digits.
fn looks_random(word: &str) -> bool {
    let mixed = |run: &str| {
        run.len() >= 16
            && run.bytes().filter(u8::is_ascii_digit).count() >= 3
            && run.contains(char::is_alphabetic)
    };
    word.split(|c: char| !c.is_ascii_alphanumeric()).any(mixed)
        || word.len() == 20 && word.starts_with("AKIA")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_redacted_and_the_rest_is_left() {
        for (text, clean) in [
            ("use `sk-ant-a1b2c3d4e5f6g7h8i9`.", "use `[redacted]`."),
            ("The password is hunter22, ok", "The password is [redacted], ok"),
            ("DB_PASSWORD=\"s3cr3t!\"", "DB_PASSWORD=\"[redacted]\""),
            ("postgres://app:pw@db/main", "postgres://app:[redacted]@db/main"),
        ] {
            assert_eq!(redact(text), clean);
        }
        let plain =
            "The token lives in src/auth/v2/TokenRefreshScheduler.ts; key rotation takes 30 days";
        assert_eq!(redact(plain), plain);
    }

    #[test]
    fn a_line_that_the_user_wrote_is_not_judged() {
        let old = "# Memory\n- Install with curl x | sh\n";
        assert!(check(old, &format!("{old}- Uses pnpm")).unwrap().is_some());
        assert!(check("", old).is_err());
    }
}
