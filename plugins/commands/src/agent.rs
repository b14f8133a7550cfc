//! Hands a command's prompt to the agent that it names.

use papr::{
    front_matter::Document,
    fs,
    prelude::*,
    protocol::{Outcome, Settings, TurnEnd},
    session::{self, SessionCall},
};

const MAX_ROUNDS: u32 = 50;

pub fn delegate(agent: &str, prompt: String, model: Option<String>) -> Result<CommandOutput> {
    let path = format!(".CodePapr/agents/{agent}.md");
    let text = match fs::optional(fs::read_text(&path))? {
        None => fs::optional(fs::read_text(&format!("$config/agents/{agent}.md")))?,
        found => found,
    };
    let text = text
        .ok_or_else(|| Error::not_found(format!("There is no agent `{agent}`. Write {path}.")))?;
    let document = Document::parse(&text).map_err(|error| error.about(&path))?;
    let tools = match document.value("tools") {
        Some(Value::Object(switches)) => Some(
            switches.iter().filter(|(_, on)| *on == "true").map(|(name, _)| name.clone()).collect(),
        ),
        _ => document.list("tools"),
    };
    let settings = Settings {
        mode: session::status()?.session.settings.mode,
        model: model
            .or(document.text("model").filter(|model| *model != "inherit").map(String::from)),
        system: Some(document.body.into()),
        tools: tools.map(|names| names.iter().map(|name| name.to_lowercase()).collect()),
        max_rounds: Some(MAX_ROUNDS),
        ..Settings::default()
    };
    let end: TurnEnd =
        session::call(&SessionCall::Child { title: agent.into(), prompt, settings })?;
    match end.outcome {
        Outcome::Done => Ok(CommandOutput::text(end.answer)),
        _ => Err(Error::failed(end.message).about(agent)),
    }
}
