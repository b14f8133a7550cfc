//! Runs the shell commands of hooks.toml on a turn's events. One that fails objects, and its output is the reason.

mod paths;

use std::{cell::LazyCell, time::Duration};

use papr::{fs, prelude::*, process::Command, protocol::lists_tool, session};

const USER_FILE: &str = "$config/hooks.toml";
const PROJECT_FILE: &str = ".CodePapr/hooks.toml";
const REASON_BYTES: usize = 8000;
/// How often in a row the model is sent back to work before the turn ends as not met.
const MAX_OBJECTIONS: u32 = 5;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Hooks {
    before_tool: Vec<Rule>,
    after_tool: Vec<Rule>,
    turn_end: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    command: String,
    /// Empty: every tool, and every turn.
    #[serde(default)]
    tools: Vec<String>,
    /// In seconds.
    timeout: Option<u64>,
}

fn hook(event: Hook) -> Result<HookReply> {
    let mut reply = HookReply::default();
    let mut reasons = Vec::new();
    let files = LazyCell::new(|| paths::named(&event));
    for path in [USER_FILE, PROJECT_FILE] {
        let hooks = load(path, &mut reply.warnings)?;
        let (rules, tools) = match &event {
            Hook::BeforeTool { name, .. } => (hooks.before_tool, std::slice::from_ref(name)),
            Hook::AfterTool { name, .. } => (hooks.after_tool, std::slice::from_ref(name)),
            Hook::TurnEnd { tools, .. } => (hooks.turn_end, &tools[..]),
            _ => return Ok(reply),
        };
        let applies = |rule: &&Rule| {
            rule.tools.is_empty() || tools.iter().any(|tool| lists_tool(&rule.tools, tool))
        };
        for rule in rules.iter().filter(applies) {
            if files.is_empty() {
                reasons.extend(objection(rule, &event, None)?);
            }
            for file in files.iter() {
                reasons.extend(objection(rule, &event, Some(file.as_str()))?);
            }
        }
    }
    reasons.dedup();
    let reason = (!reasons.is_empty()).then(|| reasons.join("\n"));
    match event {
        Hook::BeforeTool { .. } => reply.veto = reason,
        Hook::AfterTool { .. } => {
            reply.append = reason.map(|reason| format!("The user's hook objects: {reason}"))
        }
        _ => send_back(reason, &mut reply)?,
    }
    Ok(reply)
}

fn load(path: &str, warnings: &mut Vec<String>) -> Result<Hooks> {
    let Some(file) = fs::optional(fs::read(path))? else { return Ok(Hooks::default()) };
    if path == PROJECT_FILE && !papr::host::trusted(path, &file.bytes) {
        warnings.push(format!("The hooks in {path} do not run, since it is not trusted. Read it, then run `papr trust`."));
        return Ok(Hooks::default());
    }
    toml::from_str(&file.text())
        .map_err(|error| Error::invalid(error.to_string().trim_end()).about(file.path))
}

fn objection(rule: &Rule, event: &Hook, file: Option<&str>) -> Result<Option<String>> {
    let input = papr::serde_json::to_value(event)?;
    let mut command = Command::new(["bash", "-c", &rule.command]);
    (command.folder, command.merge_output) = (Some(".".into()), true);
    // In variables, so that what the model wrote never becomes part of the command.
    let variables = [("PAPR_TOOL", input["name"].as_str()), ("PAPR_PATH", file)];
    command.env.extend(
        variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))),
    );
    let timeout = Duration::from_secs(rule.timeout.unwrap_or(60));
    let finished = command
        .output(&format!("{input}\n"), timeout)
        .map_err(|error| error.about(format!("`{}`", rule.command)))?;
    let output = finished.stdout.trim();
    Ok(match &output[output.ceil_char_boundary(output.len().saturating_sub(REASON_BYTES))..] {
        _ if finished.code == 0 => None,
        "" => Some(format!("`{}` exited with {}", rule.command, finished.code)),
        reason => Some(reason.into()),
    })
}

fn send_back(reason: Option<String>, reply: &mut HookReply) -> Result<()> {
    let before: u32 = session::last_note("objections")?.unwrap_or(0);
    let now = match reason {
        Some(reason) if before < MAX_OBJECTIONS => {
            reply.continue_with =
                Some(format!("The user's hook objects to ending here. Mend this first:\n{reason}"));
            before + 1
        }
        Some(reason) => {
            reply.limit = Some(format!(
                "A turn_end hook still objects after {MAX_OBJECTIONS} tries: {reason}"
            ));
            0
        }
        None => 0,
    };
    if now == before { Ok(()) } else { session::note("objections", &now) }
}

papr::export!(Plugin::new().hook(hook));
