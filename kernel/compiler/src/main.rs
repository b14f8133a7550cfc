//! Compiles the bundled plugins, and prints the Rust expression that embeds them.
//!
//! Usage: papr-compiler TARGET CACHE [MANIFEST COMPONENT]...

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};
use papr_compiler::{compile, digest, engine_for, fingerprint};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [target, cache, plugins @ ..] = arguments.as_slice() else {
        bail!("usage: papr-compiler TARGET CACHE [MANIFEST COMPONENT]...");
    };
    let cache = Path::new(cache).join(fingerprint(&engine_for(Some(target))?));
    fs::create_dir_all(&cache)?;
    println!("&[");
    for [manifest, component] in plugins.as_chunks().0 {
        let entry = embed(manifest, component, target, &cache).with_context(|| manifest.clone())?;
        println!("{entry},");
    }
    println!("]");
    Ok(())
}

fn embed(manifest: &str, component: &str, target: &str, cache: &Path) -> Result<String> {
    let manifest = toml::from_str::<serde_json::Value>(&fs::read_to_string(manifest)?)?.to_string();
    let wasm = fs::read(component).with_context(|| component.to_owned())?;
    let digest = digest(&wasm);
    let (code, description) =
        (cache.join(format!("{digest}.cwasm")), cache.join(format!("{digest}.json")));
    if !description.exists() {
        let compiled = compile(&wasm, Some(target))?;
        fs::write(&code, compiled.code)?;
        fs::write(&description, compiled.description)?;
    }
    Ok(format!(
        "Bundled {{ manifest: {manifest:?}, description: include_str!({description:?}), digest: {digest:?}, code: &Page(*include_bytes!({code:?})).0 }}"
    ))
}
