//! Rights, and the questions that the kernel and plugins put to the user.

use std::{fmt, path::PathBuf, str::FromStr};

use crate::{Error, wire};

/// Something that a session may be allowed beyond its defaults. Written as in `--allow`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String", into = "String")]
pub enum Right {
    /// A file, or a folder and all below it.
    Read(PathBuf),
    /// The same for writing, which includes reading.
    Write(PathBuf),
    /// The host's whole network.
    Network,
    /// One host, on one port or on all. `*.example.com` covers its subdomains.
    Host { host: String, port: Option<u16> },
    /// A Unix socket of the host.
    Socket(PathBuf),
    /// An environment variable that looks secret, passed on to commands all the same.
    Env(String),
    /// A shell command that would otherwise ask.
    Command(String),
    /// A tool that asks before each call.
    Tool(String),
    /// Running commands outside the sandbox.
    Unconfined,
}

impl Right {
    /// Whether holding this right gives `need` too.
    pub fn covers(&self, need: &Self) -> bool {
        match (self, need) {
            (Self::Read(held), Self::Read(path))
            | (Self::Write(held), Self::Read(path) | Self::Write(path)) => path.starts_with(held),
            (Self::Network, Self::Host { .. }) => true,
            (Self::Host { host: held, port: held_port }, Self::Host { host, port }) => {
                let subdomain = held
                    .strip_prefix('*')
                    .is_some_and(|end| end.starts_with('.') && host.ends_with(end));
                (held == host || subdomain) && (held_port.is_none() || held_port == port)
            }
            _ => self == need,
        }
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(path) => write!(f, "read:{}", path.display()),
            Self::Write(path) => write!(f, "write:{}", path.display()),
            Self::Network => f.write_str("network"),
            Self::Host { host, port: None } => write!(f, "network:{host}"),
            Self::Host { host, port: Some(port) } => write!(f, "network:{host}:{port}"),
            Self::Socket(path) => write!(f, "socket:{}", path.display()),
            Self::Env(name) => write!(f, "env:{name}"),
            Self::Command(command) => write!(f, "command:{command}"),
            Self::Tool(name) => write!(f, "tool:{name}"),
            Self::Unconfined => f.write_str("unconfined"),
        }
    }
}

impl FromStr for Right {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bad = || {
            Error::invalid(format!(
                "`{text}` is not a right. Use network, network:HOST[:PORT], read:PATH, write:PATH, socket:PATH, \
                 env:NAME, command:COMMAND or tool:NAME"
            ))
        };
        Ok(match text.split_once(':') {
            None if text == "network" => Self::Network,
            None if text == "unconfined" => Self::Unconfined,
            None | Some((_, "")) => return Err(bad()),
            Some(("read", path)) => Self::Read(path.into()),
            Some(("write", path)) => Self::Write(path.into()),
            Some(("socket", path)) => Self::Socket(path.into()),
            Some(("env", name)) => Self::Env(name.into()),
            Some(("command", command)) => Self::Command(command.into()),
            Some(("tool", name)) => Self::Tool(name.into()),
            Some(("network", address)) => {
                // An IPv6 address keeps its brackets, as in a URL.
                let (host, port) =
                    match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
                        Some((host, port)) => (host, Some(port.parse().map_err(|_| bad())?)),
                        None => (address, None),
                    };
                if host.is_empty() || host.contains(['/', ' ']) {
                    return Err(bad());
                }
                Self::Host { host: host.to_ascii_lowercase(), port }
            }
            Some(_) => return Err(bad()),
        })
    }
}

impl TryFrom<String> for Right {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Right> for String {
    fn from(right: Right) -> Self {
        right.to_string()
    }
}

wire! {
    /// A real effect that waits for the user. Only the kernel writes these, never a plugin or the model.
    pub struct Approval {
        /// The narrowest right that allows the effect.
        pub need: Right,
        /// Wider rights that the user may grant instead, such as the file's folder.
        #[serde(default)]
        pub wider: Vec<Right>,
        /// The effect in plain words, such as "Run `rm -r build`".
        pub action: String,
        /// Why it asks.
        pub reason: String,
        /// The folder in which a command runs.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub folder: Option<PathBuf>,
        /// It stays inside the sandbox and the workspace, so `--yes` approves it.
        #[serde(default)]
        pub contained: bool,
        /// It cannot be remembered, and asks every time.
        #[serde(default)]
        pub once_only: bool,
        /// The plugins through which the call came, outermost first.
        #[serde(default)]
        pub callers: Vec<String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Decision {
        Deny,
        Once,
        /// Until this session is closed.
        Session,
        /// In this workspace, until revoked.
        Always,
    }

    /// An approval that was not given.
    pub struct Denial {
        pub action: String,
        pub reason: String,
        pub need: Right,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct Question {
        pub question: String,
        /// A short label for the topic.
        pub header: String,
        /// With none, the answer is free text.
        pub options: Vec<Choice>,
        pub multiple: bool,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct Choice {
        pub label: String,
        pub description: String,
    }
}

impl Approval {
    pub fn new(need: Right, action: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            need,
            wider: Vec::new(),
            action: action.into(),
            reason: reason.into(),
            folder: None,
            contained: false,
            once_only: false,
            callers: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(held: &str, need: &str) -> bool {
        held.parse::<Right>().unwrap().covers(&need.parse().unwrap())
    }

    #[test]
    fn a_right_covers_only_what_lies_within_it() {
        assert!(covers("read:/a", "read:/a/b"));
        assert!(covers("write:/a", "read:/a/b"));
        assert!(covers("network", "network:example.com:443"));
        assert!(covers("network:Example.com", "network:example.com:443"));
        assert!(covers("network:*.example.com", "network:a.example.com:443"));
        assert!(!covers("read:/a", "read:/ab"));
        assert!(!covers("read:/a", "write:/a"));
        assert!(!covers("network:example.com:80", "network:example.com:443"));
        assert!(!covers("network:*.example.com", "network:badexample.com"));
        assert!(!covers("network:example.com", "network"));
        assert!(!covers("command:rm a", "command:rm a b"));
    }

    #[test]
    fn a_right_reads_back_as_written() {
        for text in
            ["network", "network:[::1]", "network:[::1]:80", "network:a.b:1", "read:/a:b", "env:X"]
        {
            assert_eq!(text.parse::<Right>().unwrap().to_string(), text);
        }
        for text in ["", "read:", "network:a:b", "network:https://a.b", "exec:x"] {
            assert!(text.parse::<Right>().is_err(), "{text}");
        }
    }
}
