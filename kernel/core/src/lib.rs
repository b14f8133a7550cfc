//! Sessions, the turn loop, approvals and the log.
//!
//! This crate knows no tool, provider or engine: it reaches all of them through [`Plugins`].

mod approvals;
mod arguments;
mod calls;
mod clock;
mod context;
mod events;
mod plugins;
mod reply;
mod scheduler;
mod session;
mod sessions;
mod store;
mod turn;
mod window;

pub use clock::Clock;
pub use events::Subscription;
pub use plugins::{Caller, Conversation, Plugins};
pub use session::Session;
pub use sessions::{Policy, Sessions};

/// Milliseconds since 1970.
fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

fn random_id(length: usize) -> String {
    const LETTERS: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
    (0..length).map(|_| char::from(LETTERS[fastrand::usize(..LETTERS.len())])).collect()
}
