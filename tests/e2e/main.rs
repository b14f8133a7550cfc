//! End-to-end tests: the real `papr`, with real plugins, against a scripted model.

// Helpers outside of `#[test]` functions fail a test by panicking, too.
#![allow(clippy::unwrap_used)]

mod authoring;
mod commands;
mod compaction;
mod files_edit;
mod files_policy;
mod files_read;
mod git;
mod hooks;
mod installs;
mod instructions;
mod mcp;
mod memory;
mod plugins;
mod probe;
mod providers;
mod rewind;
mod run;
mod sandbox;
mod script;
mod secrets;
mod serve;
mod sessions;
mod setup;
mod shell;
mod skills;
#[cfg(unix)]
mod terminal;
mod todo;
mod toolbox;

use papr_test_kit::Papr;

fn papr() -> Papr {
    Papr::new(env!("CARGO_BIN_EXE_papr"))
}
