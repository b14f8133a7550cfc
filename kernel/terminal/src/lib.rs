//! The terminal chat, and the wording that it shares with the headless commands.

pub mod attach;
pub mod words;
