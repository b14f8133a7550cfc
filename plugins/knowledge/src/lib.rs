//! Gives the model the project's instructions, skills and memory.

mod instructions;
mod skill_tool;
mod skills;
mod source;

use papr::{
    prelude::*,
    protocol::{Context, Section},
    session,
};

use instructions::Instructions;
use source::{Owner, Source};

const MEMORY: &str = ".CodePapr/MEMORY.md";

/// The most of the window, in percent, that each may take.
const STANDING_SHARE: u64 = 40;
const NESTED_SHARE: u64 = 15;
const SKILLS_SHARE: u64 = 5;
const MEMORY_SHARE: u64 = 10;

fn hook(event: Hook) -> Result<HookReply> {
    let window = session::status()?.window_tokens;
    let bytes = |share| usize::try_from(window * 3 * share / 100).unwrap_or(usize::MAX);
    let mut reply = HookReply::default();
    let mut instructions = Instructions::default();
    let folders = match event {
        Hook::Context { workspace, start, folders, tools, .. } => {
            let start = start.strip_prefix(&workspace).unwrap_or_default().trim_start_matches('/');
            note_start(start)?;
            let standing = instructions.standing(start, bytes(STANDING_SHARE));
            reply.system.extend(standing.map(|text| Section { order: 40, text }));
            if tools.iter().any(|tool| tool == "skill") {
                let list = skills::listing(bytes(SKILLS_SHARE), &mut reply.warnings)?;
                reply.system.extend(list.map(|text| Section { order: 50, text }));
            }
            reply.context.extend(memory(bytes(MEMORY_SHARE), &mut reply.warnings));
            folders
        }
        Hook::Touch { folders } => {
            // Only so that these are not given twice.
            let start: Option<String> = session::last_note(START)?;
            instructions.standing(&start.unwrap_or_default(), bytes(STANDING_SHARE));
            folders
        }
        _ => return Ok(reply),
    };
    reply.context.extend(instructions.nested(&folders, bytes(NESTED_SHARE)));
    reply.warnings.extend(instructions.warnings);
    Ok(reply)
}

/// The note that tells `touch` in which folder of the workspace Papr was started.
const START: &str = "start";

fn note_start(start: &str) -> Result<()> {
    let noted: Option<String> = session::last_note(START)?;
    if noted.unwrap_or_default() == start { Ok(()) } else { session::note(START, &start) }
}

/// Not in the system prompt, where each change to it would miss the cache.
fn memory(limit: usize, warnings: &mut Vec<String>) -> Option<Context> {
    let mut source = Source::read_or_warn(MEMORY, Owner::Project, warnings)?;
    source.cut(limit, warnings);
    let text = format!(
        "<memory>\nNotes from earlier sessions, in place of any above. They may be out of date. You cannot edit them: \
         to propose a lasting fact, end your answer with a line that starts \"Memory candidate:\".\n\n{}\n</memory>",
        source.text
    );
    Some(Context { key: "memory".into(), text, ..Context::default() })
}

papr::export!(
    Plugin::new()
        .hook(hook)
        .tool(Tool::new("skill", skill_tool::load).read_only())
        .command("skill", "NAME [task]", "Use a skill", skill_tool::invoke)
        .command("skills", "[on|off NAME]", "List the skills, or switch one", skill_tool::command)
        .method("skills", skill_tool::list)
        .method("switch_skill", skill_tool::switch)
);
