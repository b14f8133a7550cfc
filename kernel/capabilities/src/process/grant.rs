//! What a plugin's children may do, and the questions to the user before one starts.

use std::{collections::BTreeMap, path::Path};

use papr_protocol::{Approval, Decision, Error, Result, Right};
use papr_sandbox::risk;
use serde::{Deserialize, Serialize};

use super::Command;
use crate::{Scope, fs::path};

/// The manifest's `[process]` table. Any child can read the machine's files, except for credentials and Papr's own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    /// As a command's first word must spell them, or `*` for any.
    pub programs: Vec<String>,
    /// Children can write the workspace, whenever the session can.
    pub write: bool,
    /// Children are the session's own commands: they get its rights, and can ask the user for more.
    pub session: bool,
    /// What children always have, written as in `--allow`.
    pub rights: Vec<Right>,
    /// Set in children's environment.
    pub env: BTreeMap<String, String>,
    /// The user wrote the command line, so it is not judged for risk. A manifest cannot claim this.
    #[serde(skip)]
    pub written_by_user: bool,
}

/// What one command holds.
#[derive(Clone, Default)]
pub struct Held {
    pub may_write: bool,
    /// From the grant, or approved for this command alone.
    pub own: Vec<Right>,
    /// From the session, which may take them back.
    pub lent: Vec<Right>,
}

impl Held {
    pub fn rights(&self) -> impl Iterator<Item = &Right> {
        self.own.iter().chain(&self.lent)
    }

    pub fn covers(&self, need: &Right) -> bool {
        self.rights().any(|right| right.covers(need))
    }
}

impl Grant {
    /// Checks the program, and asks for the rights that the command says it needs.
    pub(super) async fn admit(
        &self,
        scope: &Scope,
        command: &Command,
        folder: &Path,
    ) -> Result<Held> {
        let plugin = &scope.plugin;
        let program = command
            .argv
            .first()
            .ok_or_else(|| Error::invalid("A command needs a program to run"))?;
        if !self.programs.iter().any(|allowed| allowed == "*" || allowed == program) {
            return Err(Error::denied(format!(
                "{plugin} may not run `{program}`. Its manifest would need: [process] programs = [{program:?}]"
            )));
        }
        let may_write = self.write && scope.authority.may_write();
        let mut held = Held { may_write, own: self.rights.clone(), lent: Vec::new() };
        for need in &command.needs {
            let need = resolved(scope, need)?;
            if self.rights.iter().any(|right| right.covers(&need)) {
                continue;
            }
            if !self.session {
                return Err(Error::denied(format!(
                    "{plugin} may not ask for {need}. Its manifest would need: [process] rights = [\"{need}\"]"
                )));
            }
            if !may_write && matches!(need, Right::Write(_) | Right::Unconfined) {
                return Err(Error::denied(format!(
                    "{need} cannot be granted here, since this mode changes no files"
                )));
            }
            let (effect, reason) = describe(&need)?;
            let approval = Approval {
                folder: Some(folder.into()),
                once_only: need == Right::Unconfined,
                ..Approval::new(need.clone(), format!("{} {effect}", action(command)), reason)
            };
            if scope.authority.approve(approval).await? == Decision::Once {
                held.own.push(need);
            }
        }
        if self.session {
            held.lent = scope.authority.rights();
        }
        if !may_write {
            for rights in [&mut held.own, &mut held.lent] {
                rights.retain(|right| *right != Right::Unconfined || !papr_sandbox::is_available());
            }
        }
        Ok(held)
    }

    /// Asks if the command is risky, or if there is no sandbox and the user has not waived it.
    pub(super) async fn judge(
        &self,
        scope: &Scope,
        command: &Command,
        folder: &Path,
        held: &Held,
        exposed: bool,
    ) -> Result<()> {
        // The user has just read this very command, and let it out.
        if held.own.contains(&Right::Unconfined) && command.needs.contains(&Right::Unconfined) {
            return Ok(());
        }
        let approval = if exposed {
            let need = Right::Command(risk::command_line(&command.argv));
            Approval::new(
                need,
                action(command),
                "This system has no sandbox, so a command can do all that you can.",
            )
        } else {
            let (places, rights) = (&scope.places, &held.rights().cloned().collect::<Vec<_>>());
            let context =
                risk::Context { workspace: &places.workspace, folder, home: &places.home, rights };
            let assess = || risk::assess(&command.argv, &context);
            let Some(risk) = (!self.written_by_user).then(assess).flatten() else { return Ok(()) };
            Approval {
                wider: risk.wider,
                contained: risk.contained,
                ..Approval::new(risk.need, action(command), risk.reason)
            }
        };
        scope
            .authority
            .approve(Approval { folder: Some(folder.into()), ..approval })
            .await
            .map(drop)
    }
}

pub fn action(command: &Command) -> String {
    format!("Run `{}`", risk::command_line(&command.argv))
}

/// The user is asked about the real path, not the one that was written.
fn resolved(scope: &Scope, need: &Right) -> Result<Right> {
    let real = |written: &Path| {
        let text = written.to_string_lossy();
        let real = path::resolve(&scope.places, &path::expand(&scope.places, &text)?)?;
        if real.parent().is_none() {
            return Err(Error::invalid(
                "The root folder cannot be granted. Name the file or folder that is needed",
            ));
        }
        // A last slash says that what does not exist yet is a folder.
        Ok(if text.ends_with('/') && !real.exists() { real.join("") } else { real })
    };
    Ok(match need {
        Right::Read(path) => Right::Read(real(path)?),
        Right::Write(path) => Right::Write(real(path)?),
        Right::Socket(path) => Right::Socket(real(path)?),
        other => other.clone(),
    })
}

/// The end of "Run `x` …", and what it means.
fn describe(need: &Right) -> Result<(String, &'static str)> {
    Ok(match need {
        Right::Read(path) => {
            (format!("and let it read {}", path.display()), "The sandbox hides that path.")
        }
        Right::Write(path) => {
            (format!("and let it write {}", path.display()), "The sandbox protects that path.")
        }
        Right::Network => (
            "with the whole network".into(),
            "It could reach any host, and every port of this machine.",
        ),
        Right::Host { host, port } => {
            let port = port.map(|port| format!(":{port}")).unwrap_or_default();
            (format!("and let it reach {host}{port}"), super::gate::NO_NETWORK)
        }
        Right::Socket(path) => {
            let text = path.to_string_lossy();
            let is_engine =
                ["docker", "podman", "containerd"].iter().any(|engine| text.contains(engine));
            let reason = match is_engine {
                true => "A container engine's socket gives full control of this machine.",
                false => "The program behind that socket runs outside the sandbox.",
            };
            (format!("and let it use the socket {text}"), reason)
        }
        Right::Env(name) => (format!("with the variable {name}"), "Its value looks like a secret."),
        Right::Unconfined => {
            ("outside the sandbox".into(), "It could do all that you can, and read your keys.")
        }
        Right::Command(_) | Right::Tool(_) => {
            return Err(Error::invalid(format!(
                "A command cannot ask for {need}. Use network:HOST[:PORT], read:PATH, write:PATH, socket:PATH or env:NAME"
            )));
        }
    })
}
