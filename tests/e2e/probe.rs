//! Builds tests/plugins/probe, and gives it to a test with a manifest of the test's own.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use papr_test_kit::{Output, Papr, Value, json};

use crate::papr;

/// The component, and a folder in which `papr` has compiled it already.
static BUILT: LazyLock<(PathBuf, PathBuf)> = LazyLock::new(|| {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    // Beside the bundled plugins and in the same way, so that only the probe is left to build.
    let folder =
        option_env!("PAPR_BUNDLE_DIR").map_or(scratch.with_file_name("bundle"), PathBuf::from);
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--quiet",
        "--profile=guest",
        "--target=wasm32-wasip2",
        "--package=papr-plugin-*",
    ]);
    assert!(
        cargo
            .env("CARGO_TARGET_DIR", &folder)
            .env("RUSTFLAGS", "-Ctarget-feature=+simd128")
            .status()
            .unwrap()
            .success()
    );
    let built = (folder.join("wasm32-wasip2/guest/papr_plugin_probe.wasm"), scratch.join("code"));
    std::fs::create_dir_all(&built.1).unwrap();
    install(papr(), "", &built).run(&["tool"]).ok();
    built
});

fn install(papr: Papr, manifest: &str, (component, code): &(PathBuf, PathBuf)) -> Papr {
    let home = papr.papr_home();
    papr.write(home.join("plugins/probe/plugin.toml"), format!("name = \"probe\"\n{manifest}"));
    papr.write(home.join("plugins/probe/plugin.wasm"), std::fs::read(component).unwrap());
    std::fs::create_dir_all(home.join("cache")).unwrap();
    std::os::unix::fs::symlink(code, home.join("cache/code")).unwrap();
    papr
}

/// A `papr` that has the probe, with these lines in its manifest.
pub fn with_probe(manifest: &str) -> Papr {
    install(papr(), manifest, &BUILT)
}

pub fn act(act: &str, with: impl ToString) -> Value {
    json!({"act": act, "with": with.to_string()})
}

pub fn probe(papr: &Papr, what: &str, with: impl ToString) -> Output {
    papr.tool("probe", act(what, with))
}
