//! Lists the files of the SDK and the templates, for the crate to embed.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

const EMBEDDED: [&str; 6] =
    ["Cargo.toml", "Cargo.lock", "kernel/protocol", "sdk/rust", "sdk/templates", "wit"];

fn main() -> Result<(), Box<dyn Error>> {
    let package = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let root = package.ancestors().nth(2).ok_or("no workspace root")?;
    let mut left = EMBEDDED.map(String::from).to_vec();
    for name in &left {
        println!("cargo::rerun-if-changed={}", root.join(name).display());
    }
    let mut list = String::new();
    while let Some(name) = left.pop() {
        let path = root.join(&name);
        if path.is_file() {
            writeln!(list, "({name:?}, include_str!({path:?})),")?;
            continue;
        }
        for entry in fs::read_dir(path)? {
            left.push(format!("{name}/{}", entry?.file_name().to_string_lossy()));
        }
        left.retain(|name| !name.ends_with("/target") && !name.ends_with("/.DS_Store"));
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("files.rs"), format!("&[{list}]"))?)
}
