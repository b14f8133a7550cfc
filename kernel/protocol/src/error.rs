//! The one error type that crosses the protocol and the plugin API.

use std::fmt;

use crate::wire;

wire! {
    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum ErrorKind {
        /// A grant or the user said no.
        Denied,
        NotFound,
        /// Something changed underneath, or is in use.
        Conflict,
        /// Bad input or configuration.
        Invalid,
        TooLarge,
        Timeout,
        Failed,
    }

    /// The message names the cause and, where there is one, the next step.
    pub struct Error {
        pub kind: ErrorKind,
        pub message: String,
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! constructors {
    ($($name:ident: $kind:ident),*) => {
        impl Error {$(
            pub fn $name(message: impl fmt::Display) -> Self {
                Self { kind: ErrorKind::$kind, message: message.to_string() }
            }
        )*}
    };
}
constructors!(denied: Denied, not_found: NotFound, conflict: Conflict, invalid: Invalid, too_large: TooLarge, timeout: Timeout, failed: Failed);

impl Error {
    /// Puts what the error is about, such as a path, before the cause.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { kind: self.kind, message: format!("{subject}: {}", self.message) }
    }

    /// An I/O error as "path: cause".
    pub fn io(path: impl AsRef<std::path::Path>, error: std::io::Error) -> Self {
        Self::from(error).about(path.as_ref().display())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound => Self::not_found(error),
            std::io::ErrorKind::TimedOut => Self::timeout(error),
            _ => Self::failed(error),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid(error)
    }
}
