//! End-to-end tests: the real `papr`, with real plugins, against a scripted model.

// Helpers outside of `#[test]` functions fail a test by panicking, too.
#![allow(clippy::unwrap_used)]

mod acp;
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
mod projects;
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
mod terminal;
mod todo;
mod toolbox;

use std::path::Path;

use papr_test_kit::Papr;

fn papr() -> Papr {
    Papr::new(env!("CARGO_BIN_EXE_papr"))
}

/// A file of this repository.
fn source(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
        .canonicalize()
        .unwrap()
        .to_str()
        .unwrap()
        .into()
}

/// A path in the folder where `./x tools` installs what the tests need.
fn tools(path: &str) -> String {
    let path =
        Path::new(env!("CARGO_BIN_EXE_papr")).ancestors().nth(2).unwrap().join("tools").join(path);
    assert!(path.exists(), "{} is missing. Run ./x tools", path.display());
    path.to_str().unwrap().into()
}

/// A test's home folder is empty, so this says where Rust and its downloaded crates are.
fn with_toolchains(papr: Papr) -> Papr {
    [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")].into_iter().fold(
        papr,
        |papr, (name, folder)| {
            papr.env(
                name,
                std::env::var_os(name)
                    .map_or(std::env::home_dir().unwrap().join(folder), Into::into),
            )
        },
    )
}
