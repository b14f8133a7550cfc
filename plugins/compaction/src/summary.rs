//! Has a model write notes on the work so far, for when the skeleton alone is too large.

use papr::{
    prelude::*,
    protocol::{Entry, Item, Reply, Stop},
    session::{self, SessionCall},
};

use crate::{
    digest::Digest,
    text::{clip, line},
};

const MOST_INPUT_BYTES: usize = 150_000;
const MOST_OUTPUT_TOKENS: u64 = 8000;
const TRIES: u32 = 4;

/// The notes take about `room` bytes at most. `window` is in tokens.
pub fn write(
    model: &str,
    digest: &Digest,
    folded: &[Entry],
    focus: &str,
    room: usize,
    window: u64,
) -> Result<String> {
    let mut system =
        format!("{}Write at most {} words.", include_str!("summary.md"), (room / 8).min(2000));
    if !focus.is_empty() {
        system += &format!(" The user wants the notes to dwell on this: {focus}");
    }
    let (story, steps) = (digest.story() + &digest.request(), steps(folded));
    // Half of the window, which leaves room for the answer. The writer's own may be smaller than the session's.
    let (mut limit, mut tries) = (MOST_INPUT_BYTES.min(window as usize * 3 / 2), 1);
    let reply: Reply = loop {
        let story = clip(&story, limit * 3 / 4);
        let newest = steps.len().saturating_sub(limit.saturating_sub(story.len()));
        let steps = &steps[steps.ceil_char_boundary(newest)..];
        let call = SessionCall::Complete {
            model: Some(model.into()),
            system: system.clone(),
            prompt: format!(
                "<record>{story}\n## The latest calls and their results\n{steps}</record>"
            ),
            output_tokens: Some(MOST_OUTPUT_TOKENS),
        };
        match session::call(&call) {
            Err(error) if error.kind == ErrorKind::TooLarge && tries < TRIES => {
                (limit, tries) = ((story.len() + steps.len()) / 2, tries + 1);
            }
            done => break done.map_err(|error| error.about("no summary could be written"))?,
        }
    };
    match reply.text().trim() {
        "" => Err(Error::failed("the model's summary was empty")),
        _ if reply.stop != Stop::Done => Err(Error::failed("the model's summary was cut short")),
        notes => Ok(clip(notes, room)),
    }
}

fn steps(entries: &[Entry]) -> String {
    let step = |entry: &Entry| match &entry.item {
        Item::Assistant(reply) => reply
            .calls()
            .map(|call| format!("{} {}\n", call.name, line(&call.arguments, 300)))
            .collect(),
        Item::ToolResult(result) => format!("→ {}\n", line(&result.output.text(), 500)),
        _ => String::new(),
    };
    entries.iter().map(step).collect()
}
