//! Builds tests/plugins/probe, and gives it to a test with a manifest of the test's own.

use std::{
    os::unix::fs::symlink,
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
    let papr = papr();
    std::fs::create_dir_all(&built.1).unwrap();
    std::fs::create_dir(papr.papr_home().join("cache")).unwrap();
    symlink(&built.1, papr.papr_home().join("cache/code")).unwrap();
    write(&papr, &papr.path("probe"), "", &built.0);
    papr.run(&["plugin", "build", "probe"]).ok();
    built
});

fn write(papr: &Papr, folder: &Path, manifest: &str, component: &Path) {
    let mut manifest = format!("name = \"probe\"\n{manifest}\n");
    // It must declare all that it imports, if only as granting nothing.
    if !manifest.contains("storage =") {
        manifest.insert_str(0, "storage = false\n");
    }
    for table in ["[fs]\n", "[git]\n", "[http]\n", "[process]\n"] {
        if !manifest.contains(table) {
            manifest += table;
        }
    }
    papr.write(folder.join("plugin.toml"), manifest);
    papr.write(folder.join("plugin.wasm"), std::fs::read(component).unwrap());
}

/// Makes a folder from which the probe installs, with these lines in its manifest.
pub fn write_probe(papr: &Papr, folder: impl AsRef<Path>, manifest: &str) {
    let (component, code) = &*BUILT;
    write(papr, folder.as_ref(), manifest, component);
    // Links to files, since removing a plugin deletes its code.
    for engine in code.read_dir().unwrap().flatten() {
        let own = papr.papr_home().join("cache/code").join(engine.file_name());
        std::fs::create_dir_all(&own).unwrap();
        for file in engine.path().read_dir().unwrap().flatten() {
            symlink(file.path(), own.join(file.file_name())).ok();
        }
    }
}

/// A `papr` that has the probe installed, with these lines in its manifest.
pub fn with_probe(manifest: &str) -> Papr {
    let papr = papr();
    write_probe(&papr, "../probe", manifest);
    papr.run(&["plugin", "install", "--yes", "../probe"]).ok();
    papr
}

pub fn act(act: &str, with: impl ToString) -> Value {
    json!({"act": act, "with": with.to_string()})
}

pub fn probe(papr: &Papr, what: &str, with: impl ToString) -> Output {
    papr.tool("probe", act(what, with))
}
