//! The `todo` tool, and the reminder when a turn ends with tasks open.

mod list;

use list::{List, NewTask, Update};
use papr::{prelude::*, session};

/// Hosts show the latest note of this kind.
const TASKS: &str = "todo";
const GOAL: &str = "todo_goal";
/// Whether the model has been sent back to its open tasks in this turn.
const REMINDED: &str = "todo_reminded";

/// Track work of 3+ steps. `tasks` replaces the list; `updates` changes items, and the next one starts itself.
#[derive(Deserialize, JsonSchema)]
struct Args {
    goal: Option<String>,
    tasks: Option<Vec<NewTask>>,
    #[serde(default)]
    updates: Vec<Update>,
}

#[derive(Deserialize)]
struct Settings {
    max_retries: u32,
}

fn load() -> Result<List> {
    Ok(session::last_note(TASKS)?.unwrap_or_default())
}

fn todo(args: Args) -> Result<ToolOutput> {
    let before = load()?;
    let (mut list, mut remarks) = (before.clone(), Vec::new());
    let mut goal = args.goal;
    // Some models send every parameter, so an empty `tasks` beside updates does not clear the list.
    if let Some(tasks) = args.tasks.filter(|tasks| !tasks.is_empty() || args.updates.is_empty()) {
        remarks.extend(list.replace(tasks)?);
        goal.get_or_insert_default();
    }
    let settings: Settings = papr::host::settings()?;
    for update in args.updates {
        remarks.extend(list.update(update, settings.max_retries)?);
    }
    if list != before {
        list.start_next();
        session::note(TASKS, &list)?;
    }
    let earlier: String = session::last_note(GOAL)?.unwrap_or_default();
    let goal = goal.unwrap_or_else(|| earlier.clone());
    if goal != earlier {
        session::note(GOAL, &goal)?;
    }
    let heading = (!goal.is_empty()).then(|| format!("Goal: {goal}"));
    let lines: Vec<_> = heading.into_iter().chain([list.to_string()]).chain(remarks).collect();
    Ok(ToolOutput::from(lines.join("\n")).with_details(json!({"summary": list.progress()})))
}

fn turn_end(_: Hook) -> Result<HookReply> {
    let mut list = load()?;
    let open = list.open();
    let reminded = session::last_note(REMINDED)?.unwrap_or(false);
    // A plan is meant to end with all its tasks open.
    let remind =
        !reminded && !open.is_empty() && session::status()?.session.settings.mode.may_write();
    if remind != reminded {
        session::note(REMINDED, &remind)?;
    }
    if remind {
        let text = format!(
            "These tasks are still open: {}. Do them, or update the list if they are done. If you cannot go on, say why.",
            open.join(", ")
        );
        return Ok(HookReply { continue_with: Some(text), ..HookReply::default() });
    }
    if list.pause() {
        session::note(TASKS, &list)?;
    }
    Ok(HookReply::default())
}

papr::export!(Plugin::new().tool(Tool::new("todo", todo)).hook(turn_end));
