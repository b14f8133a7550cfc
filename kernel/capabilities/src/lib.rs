//! The native services behind the plugin API's imports. They know no plugin, tool or engine.
//!
//! Each takes a [`Scope`]: who is calling, what its manifest grants, and the session that has the last word.

pub mod checkpoints;
pub mod fs;
pub mod git;
pub mod http;
pub mod process;
mod scope;
pub mod storage;

pub use scope::{Authority, FileChange, Places, Scope};
