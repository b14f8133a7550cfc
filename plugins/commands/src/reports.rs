//! The commands that only tell the user something: /help, /usage and /context.

use std::collections::BTreeMap;

use papr::{
    prelude::*,
    protocol::{CommandSpec, Entry, Item, Status, tokens},
    serde_json,
    session::{self, SessionCall},
};

pub fn help(_: &str) -> Result<CommandOutput> {
    let commands: Vec<CommandSpec> = session::call(&SessionCall::Commands)?;
    let row = |spec: CommandSpec| (format!("/{} {}", spec.name, spec.usage), spec.description);
    Ok(table(commands.into_iter().map(row).collect()))
}

pub fn usage(_: &str) -> Result<CommandOutput> {
    let status = session::status()?;
    let usage = status.session.usage;
    let about = if usage.estimated { "about " } else { "" };
    let cost = match usage.cost {
        cost if cost == 0.0 && usage.input > 0 => "none, or this model's price is not set".into(),
        cost => format!("${cost:.*}", if cost < 0.1 { 4 } else { 2 }),
    };
    let rows = [
        ("Model", if status.model.is_empty() { "none yet".into() } else { status.model.clone() }),
        ("Input", format!("{about}{} tokens", number(usage.input))),
        (
            "Cache hits",
            format!("{} ({}%)", number(usage.cache_read), percent(usage.cache_read, usage.input)),
        ),
        ("Cache writes", number(usage.cache_write)),
        ("Output", format!("{about}{} tokens", number(usage.output))),
        ("Cost", cost),
        ("Window", filled(&status)),
    ];
    Ok(table(rows.map(|(name, value)| (name.into(), value)).into()))
}

pub fn context(_: &str) -> Result<CommandOutput> {
    let status = session::status()?;
    let mut parts = BTreeMap::<String, u64>::new();
    let mut add = |name: &str, tokens| *parts.entry(name.into()).or_default() += tokens;
    for Entry { item, .. } in session::call::<Vec<Entry>>(&SessionCall::Window)? {
        match &item {
            Item::Epoch(epoch) => {
                add("System prompt and instructions", tokens(&epoch.system));
                add("Tool definitions", tokens(&serde_json::to_string(&epoch.tools)?));
            }
            Item::Compaction(_) => add("Summary", item.tokens()),
            Item::User(_) => add("Your messages", item.tokens()),
            Item::Assistant(_) => add("Replies", item.tokens()),
            Item::ToolResult(result) => add(&format!("Results of {}", result.name), item.tokens()),
            _ => add("Added context", item.tokens()),
        }
    }
    if parts.is_empty() {
        return Ok(CommandOutput::text("Nothing has been sent to the model yet."));
    }
    // The parts are estimates, and the whole may be the provider's own count.
    let estimate = parts.values().sum::<u64>().max(1);
    let mut parts: Vec<_> = parts.into_iter().collect();
    parts.sort_by_key(|(_, tokens)| std::cmp::Reverse(*tokens));
    let row = |(name, tokens): (String, u64)| {
        let scaled = number(tokens * status.context_tokens / estimate);
        (format!("  {name}"), format!("{scaled:>7}  {:>3}%", percent(tokens, estimate)))
    };
    let whole = ("Window".into(), filled(&status));
    Ok(table([whole].into_iter().chain(parts.into_iter().map(row)).collect()))
}

fn filled(Status { context_tokens: used, window_tokens: window, .. }: &Status) -> String {
    format!("{} of {} tokens ({}%)", number(*used), number(*window), percent(*used, *window))
}

fn percent(part: u64, whole: u64) -> u64 {
    part * 100 / whole.max(1)
}

fn number(value: u64) -> String {
    if value < 1000 {
        value.to_string()
    } else {
        format!("{},{:03}", number(value / 1000), value % 1000)
    }
}

fn table(rows: Vec<(String, String)>) -> CommandOutput {
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(32);
    let lines: Vec<_> =
        rows.iter().map(|(name, value)| format!("{name:width$}  {value}")).collect();
    CommandOutput::text(lines.join("\n"))
}
