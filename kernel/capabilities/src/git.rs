//! The workspace's git repository, within a plugin's grant: the native side of `wit/git.wit`.
//!
//! libgit2 runs outside the sandbox, and runs nothing of the repository's. Where that would give a wrong result, or
//! the repository could steer a write elsewhere, changes are refused, and left to the `git` program in the sandbox.

mod program;
mod read;
mod write;

use std::{path::Path, sync::Arc};

use git2::{Repository, RepositoryOpenFlags};
use papr_protocol::{Approval, Error, GitCall, Result, Right};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Places, Scope, scope::Ticket};

/// The manifest's `[git]` table. Writing includes reading.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    pub read: bool,
    pub write: bool,
}

pub async fn call(scope: &Scope, grant: Grant, call: GitCall) -> Result<Value> {
    use GitCall::*;
    let writes = matches!(
        call,
        Stage { .. }
            | Commit { .. }
            | Switch { .. }
            | Backup { .. }
            | Restore { .. }
            | Reset { .. }
    );
    if !(grant.write || grant.read && !writes) {
        let (plugin, key) = (&scope.plugin, if writes { "write" } else { "read" });
        return Err(Error::denied(format!(
            "The plugin `{plugin}` would need `{key} = true` under [git] in its manifest"
        )));
    }
    if !writes {
        return with_repository(scope, move |git| git.answer(call)).await;
    }
    if !scope.authority.may_write() {
        return Err(Error::denied(
            "The repository cannot be changed in ask or plan mode, or by a read-only tool. Use `--mode agent`",
        ));
    }
    let planned = call.clone();
    let files = with_repository(scope, move |git| match git.needs_program()? {
        Some(why) => {
            Err(Error::denied(format!("Only the git program may change this repository: {why}"))
                .into())
        }
        None => git.files_changed_by(&planned),
    });
    let files = files.await?;
    for (real, what) in crate::fs::guarded_among(&scope.places, &files) {
        let action = format!(
            "Let git change {}",
            real.strip_prefix(&scope.places.workspace).unwrap_or(&real).display()
        );
        let approval = Approval::new(Right::Write(real), action, format!("It is {what}"));
        scope.authority.approve(Approval { once_only: true, ..approval }).await?;
    }
    if files.is_empty() {
        scope.authority.before_change(&[]).await?;
        return with_repository(scope, move |git| git.answer(call)).await;
    }
    let ticket = Ticket::take(scope, false).await?;
    let answer = with_repository(scope, move |git| git.answer(call)).await;
    ticket.give_back().await;
    answer
}

async fn with_repository<T: Send + 'static>(
    scope: &Scope,
    job: impl FnOnce(&Git) -> Outcome<T> + Send + 'static,
) -> Result<T> {
    let places = scope.places.clone();
    let job = tokio::task::spawn_blocking(move || job(&Git::open(places)?));
    job.await.map_err(Error::failed)?.map_err(|Failure(error)| error)
}

/// Lets `?` take libgit2's errors too.
struct Failure(Error);
type Outcome<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<git2::Error> for Failure {
    fn from(error: git2::Error) -> Self {
        Self(match error.code() {
            git2::ErrorCode::NotFound => Error::not_found(error.message()),
            git2::ErrorCode::UnbornBranch => Error::not_found("The branch has no commit yet"),
            git2::ErrorCode::Locked | git2::ErrorCode::Exists => Error::conflict(error.message()),
            _ => Error::failed(error.message()),
        })
    }
}

struct Git {
    repository: Repository,
    places: Arc<Places>,
}

impl Git {
    fn open(places: Arc<Places>) -> Outcome<Self> {
        let workspace = &places.workspace;
        if !workspace.join(".git").exists() {
            return Err(Error::not_found(
                "The workspace is not a git repository. `git init` would make it one",
            )
            .into());
        }
        let repository =
            Repository::open_ext(workspace, RepositoryOpenFlags::NO_SEARCH, [] as [&str; 0])
                .map_err(|error| {
                    Error::failed(format!("{}. Run git in the shell instead", error.message()))
                })?;
        if repository.workdir().and_then(|folder| folder.canonicalize().ok()).as_ref()
            != Some(workspace)
        {
            return Err(Error::denied(
                "The repository's configuration puts its files outside the workspace",
            )
            .into());
        }
        Ok(Self { repository, places })
    }

    fn answer(&self, call: GitCall) -> Outcome<Value> {
        Ok(match call {
            GitCall::Status { paths } => json!(self.status(&paths)?),
            GitCall::Diff { target, staged, paths } => {
                json!(self.diff(target.as_deref(), staged, &paths)?)
            }
            GitCall::Log { target, paths, limit } => {
                json!(self.log(target.as_deref(), &paths, limit)?)
            }
            GitCall::Branches => json!(self.branches()?),
            GitCall::InTheWay { target, paths } => {
                json!(self.in_the_way(target.as_deref(), &paths)?)
            }
            GitCall::NeedsProgram => json!(self.needs_program()?),
            GitCall::Stage { paths, except } => json!(self.stage(&paths, &except)?),
            GitCall::Commit { message } => json!(self.commit(&message)?),
            GitCall::Switch { branch, create, target } => {
                json!(self.switch(&branch, create, target.as_deref())?)
            }
            GitCall::Backup { reference } => json!(self.back_up(&reference)?),
            GitCall::Restore { paths, target, staged } => {
                json!(self.restore(&paths, target.as_deref(), staged)?)
            }
            GitCall::Reset { target, hard } => json!(self.reset(&target, hard)?),
        })
    }

    /// As libgit2 wants them, which knows neither `.` nor absolute paths. Never empty.
    fn pathspecs(&self, paths: &[String]) -> Outcome<Vec<String>> {
        let pathspec = |path: &String| {
            let relative =
                Path::new(path).strip_prefix(&self.places.workspace).unwrap_or(path.as_ref());
            let parts: Vec<_> = relative
                .iter()
                .filter(|part| *part != ".")
                .map(|part| part.to_string_lossy())
                .collect();
            if path.is_empty() || relative.is_absolute() || parts.iter().any(|part| part == "..") {
                return Err(
                    Error::invalid(format!("`{path}` is not a path in the repository")).into()
                );
            }
            Ok(if parts.is_empty() { "*".into() } else { parts.join("/") })
        };
        if paths.is_empty() { Ok(vec!["*".into()]) } else { paths.iter().map(pathspec).collect() }
    }

    fn diff_options(&self, paths: &[String]) -> Outcome<git2::DiffOptions> {
        let mut options = git2::DiffOptions::new();
        options.include_typechange(true).old_prefix("a")?.new_prefix("b")?;
        self.pathspecs(paths)?.iter().try_for_each(|path| options.pathspec(path).map(drop))?;
        Ok(options)
    }

    fn commit_at(&self, target: &str) -> Outcome<git2::Commit<'_>> {
        Ok(self.repository.revparse_single(target)?.peel_to_commit()?)
    }

    /// None before the first commit.
    fn head(&self) -> Outcome<Option<git2::Commit<'_>>> {
        match self.repository.head() {
            Err(error) if error.code() == git2::ErrorCode::UnbornBranch => Ok(None),
            head => Ok(Some(head?.peel_to_commit()?)),
        }
    }

    fn head_tree(&self) -> Outcome<Option<git2::Tree<'_>>> {
        Ok(self.head()?.map(|head| head.tree()).transpose()?)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
