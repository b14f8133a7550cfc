//! Confines child processes, and judges what a command risks.
//!
//! A [`Sandbox`] is a helper process that forks a supervisor for each command. The supervisor confines the command
//! by its [`Policy`], and ends it when Papr lets go.

mod client;
pub mod folders;
mod git_config;
mod guard;
mod helper;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
mod policy;
mod protection;
pub mod risk;
mod seatbelt;
pub mod secrets;
mod supervisor;
mod tree;
mod wire;

pub use client::{Isolation, Orders, Reports, Sandbox};
pub use helper::helper_main;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(not(target_os = "linux"))]
use macos as platform;
pub use policy::{Access, Command, Endpoint, Guard, Policy};
pub use protection::{Protection, is_available, protection};
pub use wire::{Order, Report};
