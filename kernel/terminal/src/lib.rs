//! The terminal chat, and the wording that it shares with the headless commands and the desktop.

pub mod attach;
mod chat;
mod completion;
mod dialog;
mod editor;
mod flows;
mod history;
mod markdown;
mod screen;
mod text;
mod transcript;
pub mod words;

pub use chat::{End, Start, chat};
pub use dialog::best;
pub use markdown::extension;
