//! Shortens a conversation that fills the window: recent entries stay, and a digest stands for the rest.

mod digest;
mod history;
mod render;
mod summary;
mod text;

use std::hash::{DefaultHasher, Hash, Hasher};

use papr::{
    prelude::*,
    protocol::{Compaction, Entry, Item, Level, Todo},
    session::{self, SessionCall},
};

use digest::Digest;

/// The note from which the next compaction goes on, so that nothing is a summary of a summary unless it must be.
const DIGEST: &str = "digest";
/// The share of the budget, in percent, for entries that stay as they are.
const KEPT_SHARE: u64 = 40;
/// A summary's tokens. A short conversation is not worth a model's call, and a large window not a long summary.
const LEAST_ROOM: u64 = 1500;
const MOST_ROOM: u64 = 24_000;

#[derive(Deserialize)]
struct Settings {
    model: String,
}

fn hook(event: Hook) -> Result<HookReply> {
    let Hook::Compact { budget, request, last_try } = event else {
        return Ok(HookReply::default());
    };
    let request = request.unwrap_or_default();
    let (count, focus) =
        request.parse().map_or((None, request.as_str()), |count| (Some(count), ""));

    let mut entries: Vec<Entry> = session::call(&SessionCall::Window)?;
    let mut digest = carried(&entries)?;
    entries.retain(|entry| !matches!(entry.item, Item::Epoch(_) | Item::Compaction(_)));
    let (folded, kept) = entries.split_at(first_kept(&entries, budget, count));
    let keep_from = kept.first().map_or(u64::MAX, |entry| entry.seq);
    let mut reply = HookReply::default();
    if folded.is_empty() && !digest.is_carried() {
        // The kernel refuses this one, and says why.
        reply.compaction = Some(Compaction { summary: String::new(), keep_from });
        return Ok(reply);
    }
    digest.fold(folded);
    digest.holds_request = !kept.iter().any(|entry| matches!(entry.item, Item::User(_)));
    digest.ends_unread =
        kept.is_empty() && matches!(folded.last(), Some(Entry { item: Item::ToolResult(_), .. }));

    let window = session::status()?.window_tokens;
    let left = budget.saturating_sub(kept.iter().map(|entry| entry.item.tokens()).sum());
    let room = left.max(budget / 2).clamp(LEAST_ROOM.min(window / 10), MOST_ROOM) as usize * 3;
    let story_room = digest.story_room(room);
    let Settings { model } = papr::host::settings()?;
    if !model.is_empty() && (digest.story().len() > story_room || !focus.is_empty()) {
        match summary::write(&model, &digest, folded, focus, story_room / 2, window) {
            Ok(notes) => digest.replace_work(notes),
            Err(error) if !last_try => return Err(error.about("the conversation stays as it is")),
            Err(error) => session::notice(
                Level::Warning,
                format!("The oldest details are left out, since {error}."),
            )?,
        }
    }
    digest.shrink(story_room);

    let summary = digest.render(room);
    // Without the note, the next compaction goes on from the summary's text.
    if let Err(error) = session::note(DIGEST, &(fingerprint(&summary), &digest)) {
        papr::host::log(&error.message);
    }
    reply.compaction = Some(Compaction { summary, keep_from });
    Ok(reply)
}

/// What the summary in the window stands for, with the latest task list.
fn carried(window: &[Entry]) -> Result<Digest> {
    let (mut digest, mut after) = (Digest::default(), 0);
    for entry in window {
        let Item::Compaction(Compaction { summary, .. }) = &entry.item else { continue };
        match session::last_note::<(u64, Digest)>(DIGEST) {
            Ok(Some((of, noted))) if of == fingerprint(summary) => {
                (digest, after) = (noted, entry.seq)
            }
            _ => digest.notes.clone_from(summary),
        }
    }
    for entry in session::transcript(after, usize::MAX, &["note"])? {
        if let Item::Note { kind, data, .. } = entry.item
            && kind == "todo"
        {
            digest.tasks = papr::serde_json::from_value::<Vec<Todo>>(data).unwrap_or_default();
        }
    }
    Ok(digest)
}

fn fingerprint(summary: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    summary.hash(&mut hasher);
    hasher.finish()
}

/// Where the entries that stay begin: at a message, so that no call is parted from its result.
fn first_kept(entries: &[Entry], budget: u64, count: Option<usize>) -> usize {
    let (mut first, mut tokens, mut messages) = (entries.len(), 0, 0);
    for (at, entry) in entries.iter().enumerate().rev() {
        tokens += entry.item.tokens();
        let limit = match &entry.item {
            // The model has yet to see the latest message and what follows it.
            Item::User(_) if messages == 0 => u64::MAX,
            Item::Assistant(reply) if messages == 0 && reply.calls().next().is_some() => budget,
            Item::User(_) | Item::Assistant(_) => budget * KEPT_SHARE / 100,
            _ => continue,
        };
        if count.map_or(tokens > limit, |count| messages >= count) {
            break;
        }
        (first, messages) = (at, messages + 1);
    }
    first
}

fn command(request: &str) -> Result<CommandOutput> {
    let (before, after): (u64, u64) =
        session::call(&SessionCall::Compact { request: request.into() })?;
    Ok(CommandOutput::text(format!("Compacted from about {before} to {after} tokens.")))
}

papr::export!(
    Plugin::new()
        .hook(hook)
        .tool(Tool::new("history", history::search).read_only().deferred())
        .command(
            "compact",
            "[N | focus]",
            "Shorten the conversation, keeping N messages or a focus",
            command
        )
);
