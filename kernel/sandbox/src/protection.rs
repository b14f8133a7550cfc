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
            Self::None => "none: it takes seccomp, with either user namespaces or Landlock (Linux 6.2 or later)",
        })
    }
}

/// Learnt by trying, since no setting tells reliably whether namespaces work.
pub(crate) static FOUND: OnceLock<Protection> = OnceLock::new();

/// The protection in force. Unless a command has run, the first call takes a few milliseconds.
pub fn protection() -> Protection {
    let works = |protection: &Protection| {
        client::launch(*protection, Isolation::Private, None).is_ok_and(|(mut helper, socket)| {
            let ready = crate::wire::receive::<Result<(), String>>(&socket);
            drop(socket);
            helper.wait().ok();
            matches!(ready, Ok(Ok(())))
        })
    };
    *FOUND.get_or_init(|| candidates().into_iter().find(works).unwrap_or(Protection::None))
}

/// Whether commands can be confined at all. On most machines this is one system call.
pub fn is_available() -> bool {
    let is_likely = FOUND.get().is_none()
        && candidates()
            .iter()
            .any(|found| matches!(found, Protection::Landlock | Protection::Seatbelt));
    is_likely || protection() != Protection::None
}

/// What is worth trying, best first.
pub(crate) fn candidates() -> Vec<Protection> {
    #[cfg(target_os = "linux")]
    let found = [
        Some(Protection::Namespaces),
        crate::linux::landlock::is_usable().then_some(Protection::Landlock),
    ];
    #[cfg(not(target_os = "linux"))]
    let found =
        [std::path::Path::new(crate::seatbelt::PROGRAM).exists().then_some(Protection::Seatbelt)];
    found.into_iter().flatten().chain([Protection::None]).collect()
}
