//! Changes the repository: through libgit2, or with the user's own `git` where that would skip their hooks, filters
//! or signing.

use std::time::{Duration, SystemTime};

use papr::{
    git::{self, GitCall, GitCommit, GitFile},
    prelude::*,
    process::Command,
};

use crate::show;

/// Hooks may run a test suite.
const PATIENCE: Duration = Duration::from_secs(540);

pub struct Repository {
    /// Why it takes the program.
    program: Option<String>,
}

pub fn is_new_secret(file: &GitFile) -> bool {
    file.secret && file.staged == '?'
}

impl Repository {
    pub fn open() -> Result<Self> {
        Ok(Self { program: git::call(&GitCall::NeedsProgram)? })
    }

    /// Gives a line on what it left out, if it did.
    pub fn stage(&self, paths: &[String]) -> Result<String> {
        let secrets =
            git::status(paths)?.files.into_iter().filter(is_new_secret).map(|file| file.path);
        let except: Vec<_> = secrets.filter(|path| !paths.contains(path)).collect();
        let note = match except.join(", ") {
            names if names.is_empty() => names,
            names => format!("Left out, because they may hold secrets: {names}\n"),
        };
        let excluded: Vec<_> =
            except.iter().map(|path| format!(":(exclude,literal){path}")).collect();
        let arguments = [&words(&["add", "--all", "--"]), paths, &excluded].concat();
        self.apply(&GitCall::Stage { paths: paths.to_vec(), except }, arguments)?;
        Ok(note)
    }

    pub fn commit(&self, message: String) -> Result<String> {
        let arguments = words(&["commit", "--quiet", "--message", &message]);
        let said = self.apply(&GitCall::Commit { message }, arguments)?;
        Ok(format!("{said}Committed. {}", show::status(&git::status(&[])?)))
    }

    pub fn switch(&self, branch: String, create: bool, target: Option<String>) -> Result<String> {
        let mut arguments = words(&["switch", "--quiet", "--no-overwrite-ignore"]);
        arguments.extend(create.then(|| "--create".into()));
        arguments.extend([branch.clone()].into_iter().chain(target.clone().filter(|_| create)));
        let said = self.apply(&GitCall::Switch { branch, create, target }, arguments)?;
        Ok(said + &show::status(&git::status(&[])?))
    }

    pub fn restore(
        &self,
        paths: Vec<String>,
        target: Option<String>,
        staged: bool,
    ) -> Result<String> {
        if !staged {
            refuse_to_destroy_untracked(target.clone(), paths.clone())?;
        }
        let backup = self.back_up()?;
        let mut arguments = words(&["restore"]);
        arguments.extend(staged.then(|| "--staged".into()));
        arguments.extend(target.iter().map(|target| format!("--source={target}")));
        arguments.extend([&words(&["--"]), &paths[..]].concat());
        self.apply(&GitCall::Restore { paths, target, staged }, arguments)?;
        Ok(backup + &show::status(&git::status(&[])?))
    }

    pub fn reset(&self, target: String, hard: bool) -> Result<String> {
        if hard {
            refuse_to_destroy_untracked(Some(target.clone()), Vec::new())?;
        }
        let backup = self.back_up()?;
        let arguments =
            words(&["reset", "--quiet", if hard { "--hard" } else { "--mixed" }, &target, "--"]);
        self.apply(&GitCall::Reset { target, hard }, arguments)?;
        Ok(backup + &show::status(&git::status(&[])?))
    }

    fn back_up(&self) -> Result<String> {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let reference = format!("refs/papr/backup/{time}");
        let head = git::call::<Vec<GitCommit>>(&GitCall::Log {
            target: None,
            paths: Vec::new(),
            limit: 1,
        })?
        .pop();
        let saved = || {
            if self.program.is_none() {
                return git::call(&GitCall::Backup { reference: reference.clone() });
            }
            // With no change to save, it prints nothing.
            let stash = self.run(words(&["stash", "create"]))?.stdout;
            let commit = stash.split_whitespace().next().unwrap_or("HEAD");
            // With zeros as its old value the ref must be new, so this needs no approval.
            self.run(words(&["update-ref", &reference, commit, &"0".repeat(40)])).map(drop)
        };
        saved().map_err(|error| error.about("The backup failed, so nothing was changed"))?;
        let head =
            head.map(|head| format!(" HEAD was {}.", show::commit(&head))).unwrap_or_default();
        Ok(format!(
            "The files as they were: {reference} (restore with that target brings them back).{head}\n"
        ))
    }

    /// Gives what the program and its hooks said.
    fn apply(&self, call: &GitCall, arguments: Vec<String>) -> Result<String> {
        match self.program {
            None => git::call::<()>(call).map(|()| String::new()),
            Some(_) => self.run(arguments).map(|done| done.stdout + &done.stderr),
        }
    }

    fn run(&self, arguments: Vec<String>) -> Result<papr::process::Finished> {
        let (action, why) = (arguments[0].clone(), self.program.as_deref().unwrap_or_default());
        let mut command = Command::new([words(&["git"]), arguments].concat());
        command.folder = Some(".".into());
        let run = |command: Command| {
            command.output("", PATIENCE).map_err(|error| {
                error.about(format!("The repository needs the git program ({why})"))
            })
        };
        let mut done = run(command.clone())?;
        // The sandbox hides signing keys and their agents. The user is asked for just what was refused.
        if action == "commit" && done.code != 0 && !done.blocked.is_empty() {
            command.needs = done.blocked;
            done = run(command).map_err(|error| error.about(done.stderr.trim_end()))?;
        }
        if done.code != 0 {
            return Err(Error::failed(format!(
                "git {action} failed:\n{}{}",
                done.stdout, done.stderr
            )));
        }
        Ok(done)
    }
}

fn refuse_to_destroy_untracked(target: Option<String>, paths: Vec<String>) -> Result<()> {
    match git::call::<Vec<String>>(&GitCall::InTheWay { target, paths })?.join(", ") {
        names if names.is_empty() => Ok(()),
        names => Err(Error::conflict(format!(
            "That would overwrite what git does not track, and so cannot back up: {names}. Move it away first"
        ))),
    }
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).into()).collect()
}
