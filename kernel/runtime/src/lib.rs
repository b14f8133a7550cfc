//! Runs plugins within their grants, and assembles a kernel: the hosts' one entry point.

mod catalog;
mod checkpoints;
mod config;
mod engine;
mod guest;
mod hooks;
mod imports;
pub mod installs;
mod kernel;
mod keys;
mod logging;
pub mod manifest;
mod masking;
mod models;
mod places;
mod plugin;
mod provider;
mod runtime;
mod scope;
mod servers;
mod service;
mod trust;

pub use config::Overrides;
pub use kernel::{Kernel, Options};
pub use papr_capabilities::Places;
pub use papr_compiler::Bundled;
pub use papr_core::Subscription;
pub use places::find_places;
