//! A policy as a profile for macOS's Seatbelt. In a profile the last rule that matches wins.

#![cfg_attr(target_os = "linux", allow(dead_code))]

use std::path::Path;

use crate::{Access, Policy};

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";

pub fn profile(policy: &Policy) -> String {
    let mut rules = vec![include_str!("seatbelt.sb").to_owned()];
    // Parents sort before their children, so the longest match comes last.
    for (path, access) in &policy.paths {
        let path = quote(path);
        rules.push(match access {
            Access::Write => format!("(allow file-read* file-write* (subpath {path}))"),
            Access::Read => {
                format!("(allow file-read* (subpath {path})) (deny file-write* (subpath {path}))")
            }
            Access::Hidden => format!("(deny file-read* file-write* (subpath {path}))"),
            Access::Replaced(_) => continue,
        });
    }
    for (path, _) in policy.paths.iter().filter(|(_, access)| **access != Access::Hidden) {
        let hidden = path.ancestors().filter(|above| *policy.access(above) == Access::Hidden);
        rules.extend(
            hidden.map(|above| format!("(allow file-read-metadata (literal {}))", quote(above))),
        );
    }
    let pinned = policy.pinned_folders();
    rules.extend(
        pinned.map(|folder| format!("(deny file-write-unlink (literal {}))", quote(folder))),
    );
    for socket in policy.sockets.iter().map(|socket| quote(socket)) {
        rules.push(format!(
            "(allow network-bind network-inbound (local unix-socket (subpath {socket})))"
        ));
        rules.push(format!("(allow network-outbound (remote unix-socket (subpath {socket})))"));
    }
    if policy.whole_network {
        rules.push(include_str!("seatbelt-network.sb").into());
    }
    let closed = policy.closed_ports.iter();
    rules.extend(
        closed.map(|port| format!("(deny network-outbound (remote ip \"localhost:{port}\"))")),
    );
    rules.join("\n")
}

fn quote(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrower_rule_follows_the_one_that_it_overrides_and_paths_stay_text() {
        let paths = [
            ("/w \"x\"/a/.git", Access::Read),
            ("/w \"x\"", Access::Write),
            ("/h/.ssh", Access::Hidden),
        ];
        let paths = paths.map(|(path, access)| (path.into(), access)).into();
        let profile = profile(&Policy { paths, closed_ports: vec![5432], ..Policy::default() });
        let own: Vec<_> =
            profile.strip_prefix(include_str!("seatbelt.sb")).unwrap().trim().lines().collect();
        assert_eq!(
            own,
            [
                r#"(deny file-read* file-write* (subpath "/h/.ssh"))"#,
                r#"(allow file-read* file-write* (subpath "/w \"x\""))"#,
                r#"(allow file-read* (subpath "/w \"x\"/a/.git")) (deny file-write* (subpath "/w \"x\"/a/.git"))"#,
                r#"(deny file-write-unlink (literal "/w \"x\"/a"))"#,
                r#"(deny file-write-unlink (literal "/w \"x\""))"#,
                r#"(deny network-outbound (remote ip "localhost:5432"))"#,
            ]
        );
    }
}
