//! The bridge to MCP servers.
//!
//! The host runs this component as a service for each server, and itself fills in the command, the address and every
//! secret. The plugin under its own name only tells the model which servers there are, and has the `/mcp` command.

mod bridge;
mod content;
mod elicit;
mod handshake;
mod headers;
mod http;
mod link;
mod stdio;
mod tasks;
mod tools;

use papr::{prelude::*, protocol::Context};

const DESCRIPTION_CHARS: usize = 80;

#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    servers: Vec<Server>,
}

#[derive(Deserialize)]
struct Server {
    name: String,
    description: String,
}

fn servers() -> Result<String> {
    let named = |Server { name, description }: Server| match description.lines().next() {
        Some(line) => {
            format!("{name} ({})", line.chars().take(DESCRIPTION_CHARS).collect::<String>())
        }
        None => name,
    };
    let servers = papr::host::settings::<Settings>()?.servers;
    Ok(servers.into_iter().map(named).collect::<Vec<_>>().join(", "))
}

fn hook(_: Hook) -> Result<HookReply> {
    let text = format!(
        "<mcp>Servers: {}. Find their tools, named mcp__SERVER__TOOL, with tool_search.</mcp>",
        servers()?
    );
    let context = vec![Context { key: "servers".into(), text, ..Context::default() }];
    Ok(HookReply { context, ..HookReply::default() })
}

/// One command for all prompts, so that listing the commands starts no server.
fn command(text: &str) -> Result<CommandOutput> {
    let (server, rest) = first_word(text);
    if server.is_empty() {
        return Ok(CommandOutput::text(match servers()?.as_str() {
            "" => "No MCP server is in use. `papr mcp add` adds one.".into(),
            names => format!("MCP servers: {names}\n/mcp SERVER lists a server's prompts."),
        }));
    }
    let (name, rest) = first_word(rest);
    let arguments = match name {
        "" => json!({}),
        name => json!({"name": name, "arguments": named_arguments(rest)?}),
    };
    let output = papr::session::call_tool(&format!("mcp__{server}__prompts"), arguments)?;
    match output.text() {
        text if output.is_error => Err(Error::failed(text)),
        text if name.is_empty() => Ok(CommandOutput::text(text)),
        text => Ok(CommandOutput::prompt(text)),
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""))
}

/// `city=New York state=NY`: a value runs until the next `NAME=`, or is in double quotes.
fn named_arguments(text: &str) -> Result<Value> {
    let (mut pairs, mut quoted) = (Vec::<(&str, String)>::new(), false);
    let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    for word in text.split_inclusive(char::is_whitespace) {
        match (word.split_once('=').filter(|(name, _)| !quoted && is_name(name)), pairs.last_mut())
        {
            (Some((name, value)), _) => pairs.push((name, value.into())),
            (None, Some((_, value))) => value.push_str(word),
            (None, None) if word.trim().is_empty() => {}
            (None, None) => {
                return Err(Error::invalid("Write a prompt's arguments as NAME=VALUE."));
            }
        }
        quoted ^= word.matches('"').count() % 2 == 1;
    }
    let bare = |value: &str| {
        Value::from(
            value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value),
        )
    };
    Ok(pairs.into_iter().map(|(name, value)| (name, bare(value.trim()))).collect())
}

papr::export!(Plugin::new().hook(hook).service(bridge::run).command(
    "mcp",
    "[SERVER [PROMPT [NAME=VALUE…]]]",
    "List MCP servers or a server's prompts, or send one of those",
    command
));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompts_arguments_may_hold_spaces_and_signs() {
        assert_eq!(
            named_arguments(r#" city=New York code="a b=1" url=/x?y=1"#).unwrap(),
            json!({"city": "New York", "code": "a b=1", "url": "/x?y=1"})
        );
        assert!(named_arguments("Paris").is_err());
    }
}
