//! Which protection this machine can give.

use std::{fmt, sync::OnceLock};

use serde::{Deserialize, Serialize};

use crate::{Isolation, client};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protection {
    Namespaces,
    Landlock,
    Seatbelt,
    None,
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespaces => "user namespaces and seccomp, with a private network",
            Self::Landlock => {
                "Landlock and seccomp, since user namespaces are unavailable: commands share the host's \
                 loopback, and changes to git's settings and hooks are undone rather than refused"
            }
            Self::Seatbelt => "Seatbelt",
            Self::None => "none: this system offers neither user namespaces nor Landlock (Linux 6.2 or later)",
        })
    }
}

/// Learnt by trying, since no setting tells reliably whether namespaces work.
pub(crate) static FOUND: OnceLock<Protection> = OnceLock::new();

/// The protection in force. Unless a command has run, the first call takes a few milliseconds.
pub fn protection() -> Protection {
    *FOUND.get_or_init(|| {
        let works = client::launch(Protection::Namespaces, Isolation::Private, None).is_ok_and(
            |(mut helper, socket)| {
                let ready = crate::wire::receive::<Result<(), String>>(&socket);
                drop(socket);
                helper.wait().ok();
                matches!(ready, Ok(Ok(())))
            },
        );
        if works { Protection::Namespaces } else { without_namespaces() }
    })
}

/// Whether commands can be confined at all. On most machines this is one system call.
pub fn is_available() -> bool {
    without_namespaces() != Protection::None || protection() != Protection::None
}

pub(crate) fn without_namespaces() -> Protection {
    #[cfg(target_os = "linux")]
    if crate::linux::landlock::is_usable() {
        return Protection::Landlock;
    }
    if cfg!(target_os = "macos") && std::path::Path::new(crate::seatbelt::PROGRAM).exists() {
        return Protection::Seatbelt;
    }
    Protection::None
}
