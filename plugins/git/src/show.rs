//! Words what the repository holds, much as git does.

use papr::{
    git::{self, GitCall, GitCommit, GitFile, GitStatus},
    prelude::*,
};

const MAX_FILES: usize = 200;

pub fn status(status: &GitStatus) -> String {
    let mut text =
        status.branch.as_ref().map_or("Detached".into(), |branch| format!("On {branch}"));
    text += &status
        .head
        .as_ref()
        .map_or(", with no commit yet".into(), |head| format!(" at {}", commit(head)));
    if let Some(upstream) = &status.upstream {
        text += &format!("\n{} ahead of {upstream}, {} behind", status.ahead, status.behind);
    }
    if let Some(operation) = &status.operation {
        text += &format!("\nA {operation} is under way");
    }
    // Untracked files come last, so that a folder full of them cannot crowd out the rest.
    let mut files: Vec<_> = status.files.iter().collect();
    files.sort_by_key(|file| file.staged == '?');
    for GitFile { path, renamed_from, staged, unstaged, .. } in files.iter().take(MAX_FILES) {
        let from = renamed_from.as_ref().map(|from| format!("{from} -> ")).unwrap_or_default();
        text += &format!("\n{staged}{unstaged} {from}{path}");
    }
    match files.len() {
        0 => text + "\nNo changes",
        count if count > MAX_FILES => {
            text + &format!("\n[{} more. Give `paths` to see them.]", count - MAX_FILES)
        }
        _ => text,
    }
}

pub fn diff(target: Option<String>, staged: bool, paths: Vec<String>) -> Result<ToolOutput> {
    let unstaged = target.is_none() && !staged;
    let diff: String = git::call(&GitCall::Diff { target, staged, paths })?;
    Ok(match (diff.is_empty(), unstaged) {
        (true, true) => "No unstaged changes to tracked files".to_owned().into(),
        (true, false) => "No differences".to_owned().into(),
        (false, _) => diff.into(),
    })
}

pub fn log(target: Option<String>, paths: Vec<String>, limit: usize) -> Result<String> {
    let commits: Vec<GitCommit> = git::call(&GitCall::Log { target, paths, limit })?;
    let line =
        |one: &GitCommit| format!("{} {} {}: {}", short(one), one.date, one.author, one.subject);
    Ok(if commits.is_empty() {
        "No commits".into()
    } else {
        commits.iter().map(line).collect::<Vec<_>>().join("\n")
    })
}

pub fn branches() -> Result<String> {
    let (names, current): (Vec<String>, _) =
        (git::call(&GitCall::Branches)?, git::status(&[])?.branch);
    let line = |name: &String| {
        format!("{} {name}", if current.as_ref() == Some(name) { '*' } else { ' ' })
    };
    Ok(if names.is_empty() {
        "No branches yet".into()
    } else {
        names.iter().map(line).collect::<Vec<_>>().join("\n")
    })
}

pub fn commit(commit: &GitCommit) -> String {
    format!("{} {}", short(commit), commit.subject)
}

fn short(commit: &GitCommit) -> &str {
    commit.id.get(..9).unwrap_or(&commit.id)
}
