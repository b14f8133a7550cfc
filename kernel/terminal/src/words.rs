//! How the protocol's values read in a terminal.

use std::{borrow::Cow, path::Path};

use papr_protocol::{Effort, Usage};
use serde_json::Value;

const LINE_CHARS: usize = 100;

/// Text that a terminal shows rather than obeys: control characters become visible symbols.
pub fn printable(text: &str) -> Cow<'_, str> {
    // Direction overrides can make a command read as another.
    let is_unsafe = |c: char| {
        c.is_control() && c != '\n' && c != '\t'
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let symbol = |c: char| match c {
        c if !is_unsafe(c) => c,
        '\0'..' ' => char::from_u32(0x2400 + c as u32).unwrap_or('�'),
        _ => '�',
    };
    text.replace("\r\n", "\n").chars().map(symbol).collect()
}

/// The first line, cut to a readable length.
pub fn one_line(text: &str) -> String {
    let text = text.trim();
    let line: String = text.lines().next().unwrap_or_default().chars().take(LINE_CHARS).collect();
    if line.len() < text.len() { line + "…" } else { line }
}

/// What a call is about, such as its path or command: its leading text arguments.
pub fn subject(arguments: &str) -> String {
    let Ok(Value::Object(fields)) = serde_json::from_str(arguments) else { return String::new() };
    let main = ["action", "name", "command", "query", "url", "path", "question"]
        .into_iter()
        .filter_map(|key| fields.get(key)?.as_str());
    let main: Vec<_> = main.collect();
    one_line(&if main.is_empty() {
        fields.values().find_map(Value::as_str).unwrap_or_default().to_owned()
    } else {
        main.join(" ")
    })
}

/// 950, 12.3k, 1.2M.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        1000..1_000_000 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

pub fn usage(usage: &Usage) -> String {
    let mut text = format!("{}{} in", if usage.estimated { "~" } else { "" }, count(usage.input));
    if usage.cache_read > 0 {
        text += &format!(" ({}% cached)", usage.cache_read * 100 / usage.input.max(1));
    }
    text += &format!(", {} out", count(usage.output));
    if usage.cost > 0.0 {
        text += &format!(", {}", dollars(usage.cost));
    }
    text
}

/// "1 line", "2 lines".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// How long ago a time in milliseconds since 1970 was.
pub fn ago(time: u64) -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    match now.saturating_sub(time / 1000) / 60 {
        0 => "just now".into(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

/// A message with a capital first letter, unless it opens with a name such as a path.
pub fn sentence(message: &str) -> String {
    match message.split_once(' ') {
        Some((word, _))
            if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase()) =>
        {
            message[..1].to_uppercase() + &message[1..]
        }
        _ => message.into(),
    }
}

pub fn dollars(cost: f64) -> String {
    format!("${cost:.*}", if cost < 0.1 { 4 } else { 2 })
}

pub fn effort(effort: Effort) -> String {
    format!("{effort:?}").to_lowercase()
}

/// With `~` for the home folder.
pub fn path(path: &Path, home: &Path) -> String {
    let within = path.strip_prefix(home).map(|rest| Path::new("~").join(rest));
    within.as_deref().unwrap_or(path).components().as_path().display().to_string()
}

/// As Markdown, in a fence longer than any that the text holds.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n\n", text.trim_end())
}
