//! Decides which hosts and sockets one command may reach, and keeps a list of those that it was refused.

use std::{
    fmt,
    net::IpAddr,
    path::{Path, PathBuf},
};

use papr_protocol::{Approval, Decision, Right};
use parking_lot::Mutex;

use super::{
    Command, Grant,
    grant::{Held, action},
};
use crate::Scope;

pub const NO_NETWORK: &str = "Commands reach only the hosts that you allow.";

/// The hosts of one registry. A right to the first covers the rest.
const REGISTRIES: [&[&str]; 6] = [
    &["crates.io", "index.crates.io", "static.crates.io"],
    &["registry.npmjs.org", "registry.yarnpkg.com"],
    &["pypi.org", "files.pythonhosted.org"],
    &["proxy.golang.org", "sum.golang.org"],
    &["rubygems.org", "index.rubygems.org"],
    &["repo.maven.apache.org", "repo1.maven.org"],
];

const LOOPBACK_NAMES: [&str; 5] = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]"];

/// The most refusals that are kept, and so the most questions that one command can put.
const MOST_BLOCKED: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    /// As in a URL.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: &str, port: u16) -> Self {
        Self { host: if LOOPBACK_NAMES.contains(&host) { "localhost" } else { host }.into(), port }
    }

    pub fn of_ip(ip: IpAddr, port: u16) -> Self {
        Self::new(&if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() }, port)
    }

    pub fn of_url(url: &str) -> Option<Self> {
        let url = url::Url::parse(url).ok()?;
        // A star would make the right that it asks for a wildcard.
        let host = url.host_str().filter(|host| !host.contains('*'))?;
        Some(Self::new(host.trim_end_matches('.'), url.port_or_known_default()?))
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host.trim_matches(['[', ']']).parse().ok()
    }

    /// The narrowest right worth asking for.
    pub fn need(&self) -> Right {
        let is_web =
            matches!(self.port, 80 | 443) && self.host != "localhost" && self.ip().is_none();
        match self.registry().filter(|_| is_web) {
            Some(hosts) => Right::Host { host: hosts[0].into(), port: None },
            None => Right::Host { host: self.host.clone(), port: (!is_web).then_some(self.port) },
        }
    }

    pub fn is_covered_by(&self, right: &Right) -> bool {
        let own = [self.host.as_str()];
        let names = if self.host == "localhost" {
            &LOOPBACK_NAMES[..]
        } else {
            self.registry().unwrap_or(&own)
        };
        names
            .iter()
            .any(|host| right.covers(&Right::Host { host: (*host).into(), port: Some(self.port) }))
    }

    fn registry(&self) -> Option<&'static [&'static str]> {
        REGISTRIES.into_iter().find(|hosts| hosts.contains(&self.host.as_str()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub struct Gate {
    scope: Scope,
    is_sessions: bool,
    /// "Run `x`" and its folder, if the command may put questions. A job does not: nobody may be watching.
    asking: Option<(String, PathBuf)>,
    /// One question at a time, since one answer often settles the next.
    turn: tokio::sync::Mutex<()>,
    held: Mutex<Held>,
    blocked: Mutex<Vec<Right>>,
}

impl Gate {
    pub fn new(scope: &Scope, grant: &Grant, command: &Command, folder: &Path, held: Held) -> Self {
        Self {
            scope: scope.clone(),
            is_sessions: grant.session,
            asking: (grant.session && !command.background)
                .then(|| (action(command), folder.into())),
            turn: tokio::sync::Mutex::default(),
            held: held.into(),
            blocked: Mutex::default(),
        }
    }

    pub fn is_sessions(&self) -> bool {
        self.is_sessions
    }

    /// Whether a right covers the address, counting those that the session has gained since the command began.
    pub fn holds(&self, address: &Address) -> bool {
        let mut held = self.held.lock();
        if held.rights().any(|right| address.is_covered_by(right)) {
            return true;
        }
        let now = if self.is_sessions { self.scope.authority.rights() } else { Vec::new() };
        now.into_iter()
            .find(|right| address.is_covered_by(right))
            .map(|right| held.lent.push(right))
            .is_some()
    }

    /// Asks the user if need be.
    pub async fn allows(&self, address: &Address) -> bool {
        if self.holds(address) {
            return true;
        }
        let _turn = self.turn.lock().await;
        if self.holds(address) {
            return true;
        }
        let need = address.need();
        let is_new = {
            let blocked = self.blocked.lock();
            !blocked.contains(&need) && blocked.len() < MOST_BLOCKED
        };
        if let Some((action, folder)) = self.asking.as_ref().filter(|_| is_new) {
            let target = match (address.registry(), &need) {
                (Some(hosts), Right::Host { port: None, .. }) => hosts.join(", "),
                (_, Right::Host { host, port: None }) => host.clone(),
                _ => address.to_string(),
            };
            let approval = Approval::new(
                need.clone(),
                format!("{action} and let it reach {target}"),
                NO_NETWORK,
            );
            if let Ok(decision) = self
                .scope
                .authority
                .approve(Approval { folder: Some(folder.clone()), ..approval })
                .await
            {
                let held = &mut *self.held.lock();
                if decision == Decision::Once { &mut held.own } else { &mut held.lent }.push(need);
                return true;
            }
        }
        self.block(need);
        false
    }

    pub fn block(&self, need: Right) {
        let mut blocked = self.blocked.lock();
        if !blocked.contains(&need) && blocked.len() < MOST_BLOCKED {
            blocked.push(need);
        }
    }

    pub fn blocked(&self) -> Vec<Right> {
        self.blocked.lock().clone()
    }

    /// Whether the command holds something that the session no longer does.
    pub fn exceeds(&self, may_write: bool, rights: &[Right]) -> bool {
        let held = self.held.lock();
        let mut in_use =
            held.lent.iter().filter(|right| !matches!(right, Right::Command(_) | Right::Tool(_)));
        held.may_write && !may_write
            || in_use.any(|lent| !rights.iter().any(|right| right.covers(lent)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn need(url: &str) -> String {
        Address::of_url(url).unwrap().need().to_string()
    }

    fn covers(right: &str, url: &str) -> bool {
        Address::of_url(url).unwrap().is_covered_by(&right.parse().unwrap())
    }

    #[test]
    fn one_right_covers_a_registrys_hosts_and_no_others() {
        assert_eq!(need("https://static.crates.io/x"), "network:crates.io");
        assert_eq!(need("https://files.pythonhosted.org"), "network:pypi.org");
        assert!(covers("network:crates.io", "https://index.crates.io"));
        assert!(!covers("network:crates.io", "https://other.crates.io"));
        assert!(!covers("network:crates.io", "https://pypi.org"));
    }

    #[test]
    fn a_port_of_this_machine_is_granted_singly_under_any_of_its_names() {
        assert_eq!(need("http://127.0.0.1/"), "network:localhost:80");
        assert_eq!(need("http://[::1]:5432"), "network:localhost:5432");
        assert_eq!(need("https://Example.com.:8443"), "network:example.com:8443");
        assert!(covers("network:127.0.0.1:5432", "http://localhost:5432"));
        assert!(!covers("network:localhost:5432", "http://localhost:5433"));
        assert_eq!(Address::of_url("https://*.example.com"), None);
    }
}
