//! How a project becomes its component.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use papr_protocol::{Error, Result};
use serde_json::Value;
use toml_edit::{Array, DocumentMut};

use crate::{COMPONENT, Files, embedded, write_files};

const TARGET: &str = "wasm32-wasip2";
/// The crates that a plugin in Rust builds on.
const SDK: [&str; 2] = ["sdk/rust", "kernel/protocol"];

#[derive(Debug, Clone, PartialEq)]
pub enum Recipe {
    Cargo,
    /// The manifest's `build`, which writes plugin.wasm.
    Command(Vec<String>),
}

impl Recipe {
    /// None if the folder has nothing to build.
    pub fn of(folder: &Path, build: &[String]) -> Option<Self> {
        match build {
            [] => folder.join("Cargo.toml").exists().then_some(Self::Cargo),
            argv => Some(Self::Command(argv.to_vec())),
        }
    }

    /// Gives the project this Papr's SDK, or its WIT.
    pub fn prepare(&self, folder: &Path) -> Result<()> {
        let mut files = Files::new();
        let mut copy = |from: &str, to: &str| {
            files.extend(embedded(from).map(|(path, text)| (format!("{to}{path}"), text.into())));
        };
        if *self != Self::Cargo {
            if folder.join("wit").is_dir() {
                copy("wit/", "wit/deps/papr/");
            }
            return write_files(folder, &files);
        }
        for part in SDK.iter().chain(&["wit"]) {
            copy(&format!("{part}/"), &format!(".papr/{part}/"));
        }
        // It starts from the versions that Papr is tested with; cargo drops those that it has no use for.
        if !folder.join("Cargo.lock").exists() {
            copy("Cargo.lock", "Cargo.lock");
        }
        files.insert(".papr/Cargo.toml".into(), sdk_workspace()?.into_bytes());
        write_files(folder, &files)
    }

    pub fn argv(&self) -> Vec<String> {
        let format = "--message-format=json-render-diagnostics";
        match self {
            Self::Cargo => {
                ["cargo", "build", "--release", "--target", TARGET, format].map(String::from).into()
            }
            Self::Command(argv) => argv.clone(),
        }
    }

    /// The command that downloads what the build needs, and runs none of it.
    pub fn fetch(&self) -> Option<Vec<String>> {
        (*self == Self::Cargo)
            .then(|| ["cargo", "fetch", "--target", TARGET].map(String::from).into())
    }

    /// Where a build that printed this has left the component.
    pub fn product(&self, folder: &Path, stdout: &[u8]) -> Result<PathBuf> {
        if *self != Self::Cargo {
            return Ok(folder.join(COMPONENT));
        }
        let component = |line: &[u8]| {
            let message: Value = serde_json::from_slice(line).ok()?;
            let mut names = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
            names.find(|name| name.ends_with(".wasm")).map(PathBuf::from)
        };
        stdout.rsplit(|byte| *byte == b'\n').find_map(component).ok_or_else(|| {
            Error::invalid(
                "cargo made no component. Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]",
            )
        })
    }

    /// The author's own build: with their rights, and its messages on their terminal. Leaves plugin.wasm in the folder.
    pub fn run(&self, folder: &Path) -> Result<()> {
        self.prepare(folder)?;
        let argv = self.argv();
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(folder).stderr(Stdio::inherit());
        if *self != Self::Cargo {
            command.stdout(std::io::stderr());
        }
        let output = command.output().map_err(|error| {
            Error::failed(format!("`{}` does not start ({error}). Install it first", argv[0]))
        })?;
        if !output.status.success() {
            return Err(Error::failed("the build failed"));
        }
        let product = self.product(folder, &output.stdout)?;
        if *self == Self::Cargo {
            // A running Papr must never find half of one.
            let partial = folder.join(".papr").join(COMPONENT);
            fs::copy(&product, &partial)
                .and_then(|_| fs::rename(&partial, folder.join(COMPONENT)))
                .map_err(|error| Error::io(COMPONENT, error))?;
        }
        Ok(())
    }
}

/// Papr's own workspace, from which the SDK inherits its versions, with only the SDK left in it.
fn sdk_workspace() -> Result<String> {
    let text: String = embedded("Cargo.toml").map(|(_, text)| text).collect();
    let mut manifest: DocumentMut = text.parse().map_err(Error::failed)?;
    manifest.retain(|key, _| key == "workspace");
    for key in ["members", "default-members"] {
        manifest["workspace"][key] = toml_edit::value(Array::from_iter(SDK));
    }
    Ok(manifest.to_string())
}
