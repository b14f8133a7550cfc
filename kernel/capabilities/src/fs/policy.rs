//! A manifest's `[fs]` table, and the judgement of a real path against it and the session.

use std::{
    fmt,
    path::{Component, Path, PathBuf},
};

use papr_protocol::{Approval, Error, Result, Right};
use papr_sandbox::secrets::is_secret_file;
use serde::{Deserialize, Serialize};

use super::{
    guarded,
    path::{expand, resolve, shown},
};
use crate::{Places, Scope};

/// The manifest's `[fs]` table. Writing includes reading.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    pub read: Vec<Root>,
    pub write: Vec<Root>,
}

/// A file, or a folder and all below it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Root {
    /// `$session`: the workspace, and whatever the session's rights or the user's approval add.
    Session,
    /// `$workspace` or `$workspace/path`.
    Workspace(PathBuf),
    /// `~/path`, `$config/path` or an absolute path. With `/*` at the end, also where the links in that folder lead.
    Fixed(String),
}

impl TryFrom<String> for Root {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let (first, rest) = text.split_once('/').unwrap_or((&text, ""));
        let plain = Path::new(rest).components().all(|part| matches!(part, Component::Normal(_)));
        match first {
            "$session" if rest.is_empty() => Ok(Self::Session),
            "$workspace" if plain => Ok(Self::Workspace(rest.into())),
            "~" | "$config" | "" if plain && !text.is_empty() => Ok(Self::Fixed(text)),
            _ => Err(Error::invalid(format!(
                "`{text}` is not a root. Use $session, $workspace, $workspace/PATH, ~/PATH, $config/PATH or an \
                 absolute path, with no `..` in it"
            ))),
        }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Session => f.write_str("$session"),
            Self::Workspace(path) if path.as_os_str().is_empty() => f.write_str("$workspace"),
            Self::Workspace(path) => write!(f, "$workspace/{}", path.display()),
            Self::Fixed(path) => f.write_str(path),
        }
    }
}

impl From<Root> for String {
    fn from(root: Root) -> Self {
        root.to_string()
    }
}

impl Root {
    /// None for `$session`, which names no path. The user's links are followed here, but never a repository's.
    pub fn path(&self, places: &Places) -> Option<PathBuf> {
        match self {
            Self::Session => None,
            Self::Workspace(path) => Some(places.workspace.join(path)),
            Self::Fixed(path) => {
                let path = path.strip_suffix("/*").unwrap_or(path);
                resolve(places, &expand(places, path).ok()?).ok()
            }
        }
    }

    /// Where the entries of a `folder/*` root lead.
    fn links(&self, places: &Places) -> Vec<PathBuf> {
        let listed = matches!(self, Self::Fixed(path) if path.ends_with("/*"));
        let entries = listed.then(|| self.path(places)?.read_dir().ok()).flatten();
        let entries = entries.into_iter().flatten().flatten();
        entries.filter_map(|entry| resolve(places, &entry.path()).ok()).collect()
    }
}

/// What a call wants with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Names, kinds and sizes.
    Look,
    Read,
    /// `blind`: the caller has not shown that it knows what it would replace.
    Write {
        blind: bool,
    },
}

/// Resolves a plugin's path, and passes it if [`check`] does.
pub async fn admit(scope: &Scope, grant: &Grant, path: &str, access: Access) -> Result<PathBuf> {
    let real = resolve(&scope.places, &expand(&scope.places, path)?)?;
    check(scope, grant, &real, access).await?;
    Ok(real)
}

/// Passes, asks the user or refuses.
pub async fn check(scope: &Scope, grant: &Grant, real: &Path, access: Access) -> Result<()> {
    let places = &scope.places;
    let writing = matches!(access, Access::Write { .. });
    let refuse = |why: String| Err(Error::denied(why).about(shown(places, real)));
    let roots = || grant.write.iter().chain(grant.read.iter().filter(|_| !writing));
    let session = roots().any(|root| *root == Root::Session);
    let mut named: Vec<PathBuf> = roots()
        .filter_map(|root| root.path(places))
        .filter(|root| real.starts_with(root))
        .collect();
    if named.is_empty() {
        let linked = roots().flat_map(|root| root.links(places));
        named.extend(linked.filter(|root| real.starts_with(root)));
    }
    let inside = real.starts_with(&places.workspace);
    let needs_line = || {
        let root = match real.strip_prefix(&places.workspace) {
            Ok(path) => Root::Workspace(path.into()),
            Err(_) => Root::Fixed(real.display().to_string()),
        };
        let key = if writing { "write" } else { "read" };
        format!(
            "The plugin `{}` would need `{key} = [\"{root}\"]` under [fs] in its manifest",
            scope.plugin
        )
    };

    if writing && !scope.authority.may_write() {
        return refuse("nothing can be written in ask or plan mode, or by a read-only tool. Use `--mode agent`".into());
    }
    if !session && named.is_empty() {
        return refuse(format!("it is outside the plugin's grant. {}", needs_line()));
    }
    let unnamed = |guard: &Path| !named.iter().any(|root| root.starts_with(guard));
    for (guard, what) in guarded::closed(places).iter() {
        if guarded::closes(places, guard, real) && unnamed(guard) {
            return refuse(format!("tools cannot reach {what}. {}", needs_line()));
        }
    }
    if writing {
        let guards = guarded::write_guards(places, real);
        if let Some((_, what)) = guards.iter().find(|(guard, _)| unnamed(guard)) {
            return refuse(format!("it is {what}. {}", needs_line()));
        }
    }

    let secret = matches!(access, Access::Read | Access::Write { blind: true })
        && is_secret_file(real)
        && unnamed(real)
        && real.is_file();
    if secret && !session {
        return refuse(format!("it may hold secrets. {}", needs_line()));
    }
    if secret || !inside && named.is_empty() {
        // A tool that writes reads the file first. One question covers both.
        let prepares_write = access == Access::Read
            && !secret
            && scope.authority.may_write()
            && grant.write.contains(&Root::Session)
            && !scope.authority.rights().iter().any(|held| held.covers(&Right::Read(real.into())));
        return ask(scope, real, writing || prepares_write, secret).await;
    }
    Ok(())
}

async fn ask(scope: &Scope, real: &Path, writing: bool, secret: bool) -> Result<()> {
    let right = if writing { Right::Write } else { Right::Read };
    let action =
        format!("{} {}", if writing { "Write" } else { "Read" }, shown(&scope.places, real));
    let reason = if secret { "It may hold secrets" } else { "It is outside the workspace" };
    let mut approval = Approval::new(right(real.into()), action, reason);
    if secret {
        // A right to a folder is not a right to the secrets in it.
        approval.once_only =
            scope.authority.rights().iter().any(|held| held.covers(&approval.need));
    } else if let Some(folder) =
        real.parent().filter(|folder| !scope.places.home.starts_with(folder))
        && !real.is_dir()
    {
        approval.wider.push(right(folder.into()));
    }
    scope.authority.approve(approval).await.map(drop).map_err(|error| {
        if writing || !real.starts_with("/tmp") || real.exists() {
            return error;
        }
        let hint = "The sandbox's /tmp is not this one: if a command made the file, read it with a command";
        Error { message: format!("{error}. {hint}"), ..error }
    })
}
