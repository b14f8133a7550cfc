//! Slash commands: help, usage, the built-in prompts and the user's own.

mod agent;
mod definitions;
mod reports;
mod template;

use papr::{front_matter::Document, prelude::*};

fn run(name: &str, arguments: &str) -> Result<CommandOutput> {
    let definition = definitions::named(name)?;
    let document = Document::parse(&definition.text)?;
    let prompt = template::expand(document.body, arguments, &|| definition.require_trust())?;
    let model = document.text("model").filter(|model| *model != "inherit").map(String::from);
    match document.text("agent") {
        Some(agent) => agent::delegate(agent, prompt, model),
        None => Ok(CommandOutput { model, ..CommandOutput::prompt(prompt) }),
    }
}

fn init(arguments: &str) -> Result<CommandOutput> {
    let wishes = ["-f", "--force"].iter().find_map(|flag| arguments.strip_prefix(flag));
    if wishes.is_none() && papr::fs::stat("AGENTS.md")?.is_some() {
        return Err(Error::conflict("AGENTS.md exists. `/init -f` rewrites it."));
    }
    let prompt =
        format!("{}\n{}", include_str!("../prompts/init.md"), wishes.unwrap_or(arguments).trim());
    Ok(CommandOutput::prompt(prompt.trim_end()))
}

papr::export!(
    Plugin::new()
        .command("help", "", "List the commands", reports::help)
        .command("commands", "", "The same as /help", reports::help)
        .command("usage", "", "Show this session's tokens, cache hits and cost", reports::usage)
        .command("context", "", "Show what fills the model's window", reports::context)
        .command("init", "[-f]", "Write an AGENTS.md for this project", init)
        .discover_commands(definitions::discover, run)
);
