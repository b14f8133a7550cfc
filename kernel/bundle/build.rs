//! Builds every plugin in plugins/ for WebAssembly, and has papr-compiler turn them into machine code.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

const GUEST: &str = "wasm32-wasip2";

fn main() -> Result<(), Box<dyn Error>> {
    let package = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let root = package.ancestors().nth(2).ok_or("no workspace root")?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in [
        "plugins",
        "sdk/rust",
        "wit",
        "kernel/protocol",
        "kernel/compiler",
        "Cargo.toml",
        "Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    println!("cargo::rerun-if-env-changed=PAPR_BUNDLE_DIR");
    // The nested cargo would deadlock in our own target folder. Debug, release and clippy share this one.
    let folder = match env::var_os("PAPR_BUNDLE_DIR") {
        Some(folder) => folder.into(),
        None => out.ancestors().nth(4).ok_or("no target folder")?.join("bundle"),
    };
    fs::create_dir_all(&folder)?;
    let lock = fs::File::create(folder.join("lock"))?;
    lock.lock()?;

    let mut names = Vec::new();
    for entry in fs::read_dir(root.join("plugins"))? {
        let entry = entry?;
        if entry.path().join("plugin.toml").exists() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();

    let mut guests = cargo(root, &folder)?;
    guests
        .args(["build", "--profile", "guest", "--target", GUEST])
        .env("RUSTFLAGS", "-Ctarget-feature=+simd128");
    if !guests
        .args(names.iter().map(|name| format!("--package=papr-plugin-{name}")))
        .status()?
        .success()
    {
        return Err(format!(
            "the plugins did not build. If the target is missing: rustup target add {GUEST}"
        )
        .into());
    }

    let mut compiler = cargo(root, &folder)?;
    compiler.args(["run", "--profile", "compiler", "--package", "papr-compiler", "--"]);
    compiler.arg(env::var("TARGET")?).arg(folder.join("code"));
    for name in &names {
        compiler.arg(root.join("plugins").join(name).join("plugin.toml"));
        compiler.arg(
            folder
                .join(GUEST)
                .join("guest")
                .join(format!("papr_plugin_{}.wasm", name.replace('-', "_"))),
        );
    }
    let output = compiler.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err("the plugins did not compile".into());
    }
    Ok(fs::write(out.join("plugins.rs"), output.stdout)?)
}

/// A cargo that inherits none of this build's flags or wrappers.
fn cargo(root: &Path, target_folder: &Path) -> Result<Command, env::VarError> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(root).env("CARGO_TARGET_DIR", target_folder).arg("--quiet");
    for name in [
        "RUSTFLAGS",
        "CARGO_ENCODED_RUSTFLAGS",
        "CARGO_BUILD_TARGET",
        "RUSTC_WORKSPACE_WRAPPER",
        "CLIPPY_ARGS",
    ] {
        cargo.env_remove(name);
    }
    Ok(cargo)
}
