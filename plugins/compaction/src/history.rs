//! The `history` tool, which reaches what compaction folded away.

use papr::{
    prelude::*,
    protocol::{Item, text_of},
    session,
};

use crate::text::line;

const KINDS: [&str; 3] = ["user", "assistant", "tool_result"];
const FOOTER: &str = "Pass a number as `entry` to read it whole.";
const PAGE: usize = 2000;
/// Of more matches than twice this, the first and the last are shown.
const EACH_END: usize = 15;
const EXCERPT_BYTES: usize = 300;

/// Search this conversation's whole history, including what was compacted away, or read one entry of it.
#[derive(Deserialize, JsonSchema)]
pub struct History {
    /// Words that must all occur, in any case.
    #[serde(default)]
    query: String,
    /// The number of an entry to read whole.
    entry: Option<u64>,
}

pub fn search(History { query, entry }: History) -> Result<String> {
    if let Some(number) = entry.filter(|number| *number > 0) {
        let found =
            session::transcript(number - 1, 1, &KINDS)?.pop().filter(|entry| entry.seq == number);
        let found = found.ok_or_else(|| {
            Error::not_found(format!("There is no entry {number}. A query finds the numbers."))
        })?;
        let (who, text) = spoken(&found.item);
        return Ok(format!("[{number}] {who}:\n{text}"));
    }
    let words: Vec<_> = query.split_whitespace().map(str::to_lowercase).collect();
    let first = words.first().ok_or_else(|| Error::invalid("Give a `query`, or an `entry`."))?;
    let (mut matches, mut after) = (Vec::new(), Some(0));
    while let Some(seq) = after {
        let page = session::transcript(seq, PAGE, &KINDS)?;
        after = page.get(PAGE - 1).map(|entry| entry.seq);
        for entry in page.iter().filter(|entry| !is_own(&entry.item)) {
            let (who, text) = spoken(&entry.item);
            let lower = text.to_lowercase();
            if words.iter().all(|word| lower.contains(word)) {
                let from = lower.find(first).unwrap_or(0).saturating_sub(EXCERPT_BYTES / 3);
                let excerpt = &text[text.floor_char_boundary(from)
                    ..text.floor_char_boundary(from + EXCERPT_BYTES)];
                matches.push(format!("[{}] {who}: {}", entry.seq, line(excerpt, EXCERPT_BYTES)));
            }
        }
    }
    if matches.len() > EACH_END * 2 {
        let middle = EACH_END..matches.len() - EACH_END;
        matches
            .splice(middle.clone(), [format!("… {} more. Add a word to narrow it.", middle.len())]);
    }
    Ok(match matches.is_empty() {
        true => "Nothing in this conversation holds all of those words.".into(),
        false => format!("{}\n{FOOTER}", matches.join("\n")),
    })
}

fn spoken(item: &Item) -> (String, String) {
    match item {
        Item::User(message) => ("user".into(), text_of(&message.content)),
        Item::Assistant(reply) => {
            let calls = reply.calls().map(|call| format!("\n{} {}", call.name, call.arguments));
            ("you".into(), reply.text() + &calls.collect::<String>())
        }
        Item::ToolResult(result) => (format!("result of {}", result.name), result.output.text()),
        _ => Default::default(),
    }
}

/// A search would otherwise find itself, and every search before it, also those made through another tool.
fn is_own(item: &Item) -> bool {
    match item {
        Item::Assistant(reply) => reply
            .calls()
            .any(|call| call.name == "history" || call.arguments.contains("\"history\"")),
        Item::ToolResult(result) => result.output.text().ends_with(FOOTER),
        _ => false,
    }
}
