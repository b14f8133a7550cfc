//! The curator of .CodePapr/MEMORY.md. It sees what the user said and the final answers, and never a tool's output.

mod cues;
mod guards;

use std::time::Duration;

use papr::{
    fs::{self, Expected},
    prelude::*,
    protocol::{Item, Level, Outcome, Reply, Stop},
    session::{self, SessionCall},
};

const FILE: &str = ".CodePapr/MEMORY.md";
/// The note with the time of the last message that the curator has seen.
const SEEN: &str = "seen";
const PATIENCE: Duration = Duration::from_secs(20);
const MESSAGE_BYTES: usize = 4000;
const MATERIAL_BYTES: usize = 24_000;

#[derive(Deserialize)]
struct Settings {
    model: String,
}

fn hook(event: Hook) -> Result<HookReply> {
    let wanted = match &event {
        Hook::Idle { prompt, answer, outcome, .. } => {
            *outcome == Outcome::Done && cues::calls_for_memory(prompt, answer)
        }
        _ => true,
    };
    if wanted {
        let session = session::status()?.session;
        // A sub-agent's prompt is not the user's word.
        if session.settings.mode.may_write()
            && session.parent.is_none()
            && let Err(error) = curate()
        {
            session::notice(Level::Warning, format!("{FILE} stays as it is: {error}."))?;
        }
    }
    Ok(HookReply::default())
}

/// The messages that the curator has not seen, newest last; none until one of them is a finished answer.
fn material() -> Result<Option<(String, u64)>> {
    let seen: u64 = session::last_note(SEEN)?.unwrap_or(0);
    let (mut messages, mut finished) = (Vec::new(), None);
    for entry in session::transcript(0, usize::MAX, &["user", "turn_end"])? {
        let (who, text) = match entry.item {
            _ if entry.time <= seen => continue,
            // What a command expanded to may hold files and programs' output.
            Item::User(message) => ("user", message.shown()),
            Item::TurnEnd(end) if end.command.is_none() && end.outcome == Outcome::Done => {
                finished = Some(entry.time);
                ("agent", end.answer)
            }
            _ => continue,
        };
        messages.push(format!("<{who}>\n{}\n</{who}>\n", guards::redact(&ends(&text))));
    }
    let mut size = 0;
    let fitting = messages.iter().rev().take_while(|message| {
        size += message.len();
        size <= MATERIAL_BYTES
    });
    let first = messages.len() - fitting.count();
    Ok(finished.map(|time| (messages[first..].concat(), time)))
}

fn ends(text: &str) -> String {
    if text.len() <= MESSAGE_BYTES {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(MESSAGE_BYTES / 2)];
    format!("{head}\n[…]\n{}", &text[text.ceil_char_boundary(text.len() - MESSAGE_BYTES / 2)..])
}

fn curate() -> Result<()> {
    let Some((conversation, time)) = material()? else { return Ok(()) };
    // Even if this fails, so that a long turn does not try again at each compaction.
    session::note(SEEN, &time)?;
    let file = fs::optional(fs::read(FILE))?;
    let old = file.as_ref().map(fs::Contents::text).unwrap_or_default();
    if old.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Error::invalid("it is not UTF-8. Save it as that"));
    }
    let answer = ask(format!("<file>\n{old}\n</file>\n\n{conversation}"))?;
    let Some(new) = guards::check(&old, &answer)? else { return Ok(()) };

    let crlf = file.as_ref().is_some_and(|file| file.bytes.windows(2).any(|pair| pair == b"\r\n"));
    let expected = file.and_then(|file| file.hash).map_or(Expected::Absent, Expected::Hash);
    fs::write(FILE, if crlf { new.replace('\n', "\r\n") } else { new.clone() }, expected)?;
    let removed = guards::facts_only_in(&old, &new).map(|fact| format!("\n  Forgot: {fact}"));
    let added = guards::facts_only_in(&new, &old).map(|fact| format!("\n  Noted: {fact}"));
    session::notice(
        Level::Info,
        format!("Updated {FILE}{}", added.chain(removed).collect::<String>()),
    )
}

fn ask(prompt: String) -> Result<String> {
    let Settings { model } = papr::host::settings()?;
    let (model, system) = (Some(model), include_str!("curator.md").into());
    let work = session::start(&SessionCall::Complete {
        model,
        system,
        prompt,
        output_tokens: Some(8000),
    })?;
    papr::host::wait(&[work], Some(PATIENCE))
        .ok_or_else(|| Error::timeout(format!("the model took over {} s", PATIENCE.as_secs())))?;
    let reply: Reply = session::finish(work)?;
    match reply.stop {
        Stop::Done => Ok(reply.text()),
        _ => Err(Error::failed("the model's answer was cut short")),
    }
}

/// /memory
fn show(_: &str) -> Result<CommandOutput> {
    let text = fs::optional(fs::read_text(FILE))?.filter(|text| !text.trim().is_empty());
    Ok(CommandOutput::text(text.unwrap_or_else(|| {
        format!("Nothing is remembered yet. Start a message with \"Remember\", or write {FILE} yourself.")
    })))
}

papr::export!(Plugin::new().hook(hook).command(
    "memory",
    "",
    "Show what is remembered of this project",
    show
));
