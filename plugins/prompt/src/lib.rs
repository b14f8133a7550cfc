//! The system prompt: how to work, what the mode allows, where things are, and the user's guidance.

use papr::{
    prelude::*,
    protocol::{Context, Section},
};

#[derive(Deserialize)]
struct Settings {
    guidance: String,
    file: String,
}

fn hook(event: Hook) -> Result<HookReply> {
    let Hook::Context { workspace, start, mode, .. } = event else {
        return Ok(HookReply::default());
    };
    let settings: Settings = papr::host::settings()?;
    let mut reply = HookReply::default();
    let mut add = |order, text: &str| {
        reply.system.extend((!text.is_empty()).then(|| Section { order, text: text.into() }))
    };

    let own = (!settings.file.is_empty())
        .then(|| papr::fs::read_text(&format!("$config/prompts/{}", settings.file)));
    add(0, own.as_ref().and_then(|own| own.as_deref().ok()).unwrap_or(include_str!("base.md")));
    add(
        10,
        match mode {
            Mode::Ask => include_str!("ask.md"),
            Mode::Plan => include_str!("plan.md"),
            Mode::Agent | Mode::App => "",
        },
    );
    let mut place = format!("# Workspace\n{workspace}\nPaths in tools are relative to it.");
    if start != workspace {
        place += &format!(" The user started you in {start}, and commands run there.");
    }
    add(20, &place);
    if !settings.guidance.trim().is_empty() {
        add(30, &format!("# The user's guidance\n{}", settings.guidance));
    }

    if let Some(Err(error)) = own {
        reply.warnings.push(format!(
            "The built-in prompt is in use, since plugins.prompt.file cannot be read: {error}"
        ));
    }
    // Not in the system prompt, where it would miss the cache at midnight.
    let date = format!("<date>{}</date>", papr::host::today());
    reply.context.push(Context { key: "date".into(), text: date, ..Context::default() });
    Ok(reply)
}

papr::export!(Plugin::new().hook(hook));
