//! Papr's desktop. It holds no agent logic: it sends the kernel requests, and draws its events.

mod action;
mod app;
mod chat;
mod connect;
mod dialog;
mod diff;
mod folders;
mod highlight;
mod link;
mod markdown;
mod palette;
mod pane;
mod project;
mod saved;
mod settings;
mod sidebar;
mod theme;
mod toasts;
mod widgets;
mod window;

pub use app::App;
pub use saved::Start;
pub use theme::install as install_theme;
