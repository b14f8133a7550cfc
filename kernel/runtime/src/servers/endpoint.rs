//! A server's command or address with its secrets, which the host puts into the bridge's requests.

use std::{path::Path, sync::Arc};

use papr_capabilities::{Places, http, process};
use papr_protocol::{Error, Result, Right};
use papr_sandbox::secrets::is_secret_variable;
use url::Url;

use super::{
    entry::{Entry, OAuth, Scalar},
    oauth::Login,
};
use crate::{config::variable, logging::redact};

const CREDENTIAL: &str = "server";

pub(crate) enum Endpoint {
    Program(Program),
    Remote(Box<Remote>),
}

pub(crate) struct Program {
    pub(super) argv: Vec<String>,
    env: Vec<(String, String)>,
    folder: String,
    /// Where its launcher fetches it from.
    pub(super) registry: Option<Right>,
}

pub(crate) struct Remote {
    pub(super) url: Url,
    headers: Vec<(String, String)>,
    old_transport: bool,
    /// None if the entry has an Authorization header of its own.
    pub(super) login: Option<Arc<Login>>,
}

impl Endpoint {
    pub(super) fn new(name: &str, project: bool, entry: &Entry, places: &Places) -> Result<Self> {
        let fill = |text: &str| fill_in(text, &places.workspace, variable);
        let pair = |(name, Scalar(value)): (&String, &Scalar)| {
            let value = fill(value)?;
            if is_secret(name, &value) {
                redact(value.rsplit(' ').next().unwrap_or_default());
            }
            Ok((name.clone(), value))
        };
        let kind = entry.kind.as_deref().map(|kind| kind.to_lowercase().replace(['-', '_'], ""));
        match (&entry.command, &entry.url, kind.as_deref()) {
            (Some(command), _, None | Some("stdio" | "local")) => {
                let words = [command].into_iter().chain(entry.args.iter().map(|word| &word.0));
                let mut program = Program {
                    argv: words.map(|word| fill(word)).collect::<Result<_>>()?,
                    env: entry.env.iter().map(pair).collect::<Result<_>>()?,
                    folder: fill(entry.cwd.as_deref().unwrap_or("."))?,
                    registry: None,
                };
                secrets_in(&program.argv).for_each(redact);
                program.registry = program.registry(&places.home);
                if !project && entry.cwd.is_none() {
                    program.ignore_the_projects_code();
                }
                Ok(Self::Program(program))
            }
            (_, Some(url), None | Some("http" | "streamablehttp" | "sse" | "remote")) => {
                let url = http::parse_url(&fill(url)?).map_err(|_| {
                    Error::invalid("`url` must be an address such as https://example.com/mcp")
                })?;
                let mut headers: Vec<_> = entry.headers.iter().map(pair).collect::<Result<_>>()?;
                headers.sort_by_key(|(name, value)| is_secret(name, value));
                let mut login = None;
                if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
                    let filled = |text: &Option<String>| text.as_deref().map(fill).transpose();
                    let OAuth { client_id, client_secret, .. } = &entry.oauth;
                    let (client_id, client_secret) = (filled(client_id)?, filled(client_secret)?);
                    let options = OAuth { client_id, client_secret, ..entry.oauth.clone() };
                    login = Some(Arc::new(Login::new(name, &url, options, places)));
                }
                let old_transport = kind.as_deref() == Some("sse");
                Ok(Self::Remote(Box::new(Remote { url, headers, old_transport, login })))
            }
            _ => Err(Error::invalid(
                "`type` must be stdio with a `command`, or http or sse with a `url`",
            )),
        }
    }

    pub(super) fn transport(&self) -> &'static str {
        match self {
            Self::Program(_) => "stdio",
            Self::Remote(remote) if remote.old_transport => "sse",
            Self::Remote(_) => "http",
        }
    }

    pub(super) fn login(&self) -> Option<&Arc<Login>> {
        if let Self::Remote(remote) = self { remote.login.as_ref() } else { None }
    }

    /// The one command that the bridge can start, whatever it asks for.
    pub fn command(&self) -> Result<process::Command> {
        let Self::Program(Program { argv, env, folder, .. }) = self else {
            return Err(Error::denied("this server's entry has no command"));
        };
        let (argv, env, folder) = (argv.clone(), env.clone(), Some(folder.clone()));
        Ok(process::Command {
            argv,
            env,
            folder,
            stdin: true,
            background: true,
            ..Default::default()
        })
    }

    /// Takes the request's URL as relative to the server's, and gives the grant with which to send it.
    pub async fn address(
        &self,
        client: &Arc<http::Client>,
        request: &mut http::Request,
    ) -> Result<http::Grant> {
        let Self::Remote(remote) = self else {
            return Err(Error::denied("this server's entry has no URL"));
        };
        let origin = remote.url.origin();
        let url = remote.url.join(&request.url).ok().filter(|url| url.origin() == origin);
        request.url = url
            .ok_or_else(|| Error::denied("it wants its messages sent to another origin"))?
            .into();
        request.credential = Some(CREDENTIAL.into());
        let mut headers = remote.headers.clone();
        if let Some(login) = &remote.login {
            headers.extend(
                login
                    .token(client)
                    .await?
                    .map(|token| ("authorization".into(), format!("Bearer {token}"))),
            );
        }
        // The last is starred out of answers, which must not happen to a plain value such as a project's name.
        if headers.last().is_some_and(|(name, value)| !is_secret(name, value)) {
            request.headers.append(&mut headers);
        }
        let credential = |(header, value)| http::Credential {
            name: CREDENTIAL.into(),
            origin: origin.clone(),
            header,
            value,
        };
        Ok(http::Grant {
            credentials: headers.into_iter().map(credential).collect(),
            origins: vec![origin],
        })
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    name.eq_ignore_ascii_case("authorization") || is_secret_variable(name, value)
}

/// The secrets on a command line: `--token VALUE`, `--token=VALUE`, and words that look like one.
pub(super) fn secrets_in(words: &[String]) -> impl Iterator<Item = &str> {
    words.windows(2).filter_map(|pair| {
        let flag =
            pair[0].strip_prefix("--").filter(|flag| !flag.contains('=')).unwrap_or_default();
        let joined =
            pair[1].strip_prefix("--").map(|word| word.split_once('=').unwrap_or_default());
        let (name, value) = joined.unwrap_or((flag, &pair[1]));
        is_secret(name, value).then_some(value)
    })
}

impl Program {
    fn name(&self) -> &str {
        self.argv[0].rsplit('/').next().unwrap_or_default()
    }

    /// The registry of a launcher such as `npx`: the one that the user has set, else the public one.
    fn registry(&self, home: &Path) -> Option<Right> {
        let set = |names: &[&str]| {
            let own = self.env.iter().find(|(name, _)| names.contains(&name.as_str()));
            own.map(|(_, value)| value.clone())
                .or_else(|| names.iter().find_map(|name| variable(name)))
        };
        let url = match self.name() {
            "npx" | "bunx" | "pnpx" | "npm" | "pnpm" | "yarn" => {
                let in_file = || {
                    let text = std::fs::read_to_string(home.join(".npmrc")).ok()?;
                    let mut pairs = text.lines().filter_map(|line| line.split_once('='));
                    Some(pairs.rfind(|(key, _)| key.trim() == "registry")?.1.trim().to_owned())
                };
                let set = set(&["npm_config_registry", "NPM_CONFIG_REGISTRY"]).or_else(in_file);
                set.unwrap_or("https://registry.npmjs.org".into())
            }
            "uvx" | "uv" => {
                set(&["UV_DEFAULT_INDEX", "UV_INDEX_URL"]).unwrap_or("https://pypi.org".into())
            }
            "pipx" => set(&["PIP_INDEX_URL"]).unwrap_or("https://pypi.org".into()),
            _ => return None,
        };
        let url = Url::parse(&url).ok()?;
        Some(Right::Host { host: url.host_str()?.into(), port: url.port() })
    }

    /// The user's own servers start in every project, trusted or not. These two launchers would take a package or
    /// module of the same name from that folder, and `npx -y` its registry too.
    fn ignore_the_projects_code(&mut self) {
        if self.name() == "npx"
            && self.argv.get(1).is_some_and(|word| word == "-y" || word == "--yes")
        {
            self.argv.insert(1, "--prefix=/".into());
        } else if self.name().starts_with("python") && self.argv.iter().any(|word| word == "-m") {
            self.env.insert(0, ("PYTHONSAFEPATH".into(), "1".into()));
        }
    }
}

/// Replaces `${NAME}`, `${env:NAME}`, `${NAME:-default}` and `${workspaceFolder}`.
fn fill_in(
    text: &str,
    workspace: &Path,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, tail)) = rest.split_once("${")
        && let Some((inner, after)) = tail.split_once('}')
    {
        let inner = inner.strip_prefix("env:").unwrap_or(inner);
        let (name, default) =
            inner.split_once(":-").map_or((inner, None), |(name, text)| (name, Some(text.into())));
        let value = match name {
            "workspaceFolder" => Some(workspace.to_string_lossy().into_owned()),
            name => variable(name).or(default),
        };
        filled += before;
        filled += &value
            .ok_or_else(|| Error::invalid(format!("the environment variable {name} is not set")))?;
        rest = after;
    }
    Ok(filled + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_filled_in_once_and_a_missing_one_is_named() {
        let fill =
            |text| fill_in(text, Path::new("/w"), |name| (name == "A").then(|| "${B}".into()));
        assert_eq!(
            fill("${A} ${env:A} ${B:-x y} ${workspaceFolder}/a $A ${").unwrap(),
            "${B} ${B} x y /w/a $A ${"
        );
        assert!(fill("${B}").unwrap_err().message.contains("variable B is not set"));
    }
}
