//! `tool_search` and `tool_call`, which reach the tools that requests leave out, and `read_output`.

mod rank;
mod read_output;

use papr::{prelude::*, protocol::ToolSpec, serde_json::Map, session};

/// How many matches come with their parameters, and how many more by name.
const IN_FULL: usize = 4;
const IN_BRIEF: usize = 8;
/// A longer catalogue gives names alone.
const MOST_DESCRIBED: usize = 40;

/// Find more tools than those listed, by what they do or by name. No query lists them all.
#[derive(Deserialize, JsonSchema)]
struct Search {
    #[serde(default)]
    query: String,
}

/// Call a tool that tool_search found.
#[derive(Deserialize, JsonSchema)]
struct Call {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

fn search(Search { query }: Search) -> Result<String> {
    let mut tools = session::tools()?;
    tools.retain(|tool| tool.deferred);
    let found = rank::best(&query, &tools);
    if found.is_empty() {
        let lead = if query.trim().is_empty() { "" } else { "Nothing matches. " };
        return Ok(format!("{lead}{}", catalogue(&tools)));
    }
    let (best, rest) = found.split_at(found.len().min(IN_FULL));
    let full = |tool: &&ToolSpec| {
        format!("{}: {}\nParameters: {}", tool.name, tool.description, tool.parameters)
    };
    let mut parts: Vec<_> = best.iter().map(full).collect();
    if !rest.is_empty() {
        let lines: Vec<_> = rest.iter().take(IN_BRIEF).map(|tool| brief(tool)).collect();
        parts.push(format!(
            "Others (search for a name to get its parameters):\n{}",
            lines.join("\n")
        ));
    }
    Ok(parts.join("\n\n"))
}

fn catalogue(tools: &[ToolSpec]) -> String {
    let entry = |tool: &ToolSpec| {
        if tools.len() > MOST_DESCRIBED { tool.name.clone() } else { brief(tool) }
    };
    let lines: Vec<_> = tools.iter().map(entry).collect();
    if lines.is_empty() {
        return "There are no further tools.".into();
    }
    format!("These tools exist (search for a name to get its parameters):\n{}", lines.join("\n"))
}

fn brief(tool: &ToolSpec) -> String {
    let line = tool.description.trim().lines().next().unwrap_or_default();
    let sentence: String = line.split(". ").next().unwrap_or(line).chars().take(120).collect();
    format!("{}: {sentence}", tool.name)
}

fn call(Call { name, arguments }: Call) -> Result<ToolOutput> {
    session::call_tool(&name, arguments.into())
}

papr::export!(
    Plugin::new()
        .tool(Tool::new("tool_search", search).read_only())
        .tool(Tool::new("tool_call", call))
        .tool(Tool::new("read_output", read_output::read).read_only().deferred())
);
