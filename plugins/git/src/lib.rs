//! The `git` tool, and the commit after each turn.

mod change;
mod methods;
mod show;

use change::Repository;
use papr::{git, prelude::*, protocol::Level};

/// Use the git repository. Paths are from its root. restore and reset back up first.
#[derive(Deserialize, JsonSchema)]
struct Git {
    action: Action,
    /// commit stages these first; ["."] is all.
    #[serde(default)]
    paths: Vec<String>,
    /// A revision; diff and log also take A..B.
    target: Option<String>,
    /// diff or restore the index, not the files.
    #[serde(default)]
    staged: bool,
    message: Option<String>,
    /// The branch to switch to; none lists them.
    branch: Option<String>,
    #[serde(default)]
    create: bool,
    /// reset the files too.
    #[serde(default)]
    hard: bool,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Status,
    Diff,
    Log,
    Branch,
    Stage,
    Commit,
    Restore,
    Reset,
}

fn git(args: Git) -> Result<ToolOutput> {
    let Git { action, paths, target, staged, message, branch, create, hard, limit } = args;
    let target = target.filter(|target| !target.is_empty());
    // The git program would take such a name for an option.
    if let Some(name) = [&target, &branch].into_iter().flatten().find(|name| name.starts_with('-'))
    {
        return Err(Error::invalid(format!("`{name}` is not a revision or a branch")));
    }
    let text = match (action, branch.filter(|branch| !branch.is_empty())) {
        (Action::Status, _) => show::status(&git::status(&paths)?),
        (Action::Diff, _) => return show::diff(target, staged, paths),
        (Action::Log, _) => show::log(target, paths, limit.unwrap_or(20).clamp(1, 500))?,
        (Action::Branch, None) if create => {
            return Err(Error::invalid("`create` needs the new name in `branch`"));
        }
        (Action::Branch, None) => show::branches()?,
        (Action::Branch, Some(branch)) => Repository::open()?.switch(branch, create, target)?,
        (Action::Stage | Action::Restore, _) if paths.is_empty() => {
            return Err(Error::invalid("Give `paths`; [\".\"] is everything"));
        }
        (Action::Stage, _) => {
            Repository::open()?.stage(&paths)? + &show::status(&git::status(&[])?)
        }
        (Action::Commit, _) => {
            let message = message.filter(|message| !message.trim().is_empty());
            let message = message.ok_or_else(|| Error::invalid("A commit needs a `message`"))?;
            let repository = Repository::open()?;
            let left_out =
                if paths.is_empty() { String::new() } else { repository.stage(&paths)? };
            left_out + &repository.commit(message)?
        }
        (Action::Restore, _) => Repository::open()?.restore(paths, target, staged)?,
        (Action::Reset, _) if !paths.is_empty() => {
            return Err(Error::invalid(
                "reset moves the whole branch. For some paths use restore, with `staged` to unstage",
            ));
        }
        (Action::Reset, _) => Repository::open()?.reset(target.unwrap_or("HEAD".into()), hard)?,
    };
    Ok(text.into())
}

fn commit_turn(hook: Hook) -> Result<HookReply> {
    if let Hook::Idle { prompt, mode, tools, .. } = hook
        && mode.may_write()
        && !tools.is_empty()
    {
        match commit_all(&prompt) {
            Ok(None) => {}
            Ok(Some(text)) => papr::session::notice(Level::Info, text)?,
            Err(error) => papr::session::notice(
                Level::Warning,
                format!("The turn was not committed: {error}"),
            )?,
        }
    }
    Ok(HookReply::default())
}

fn commit_all(prompt: &str) -> Result<Option<String>> {
    let status = git::status(&[])?;
    if status.files.iter().all(change::is_new_secret) {
        return Ok(None);
    }
    if let Some(operation) = status.operation {
        return Err(Error::conflict(format!("a {operation} is under way")));
    }
    let repository = Repository::open()?;
    repository.stage(&[".".into()])?;
    let subject: String =
        prompt.trim().lines().next().unwrap_or_default().chars().take(66).collect();
    repository.commit(format!("papr: {subject}")).map(Some)
}

papr::export!(
    Plugin::new()
        .tool(Tool::new("git", git))
        .hook(commit_turn)
        .method("status", methods::status)
        .method("diff", methods::diff)
        .method("log", methods::log)
        .method("branches", methods::branches)
);
