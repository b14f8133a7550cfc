//! Small Cargo, npm and Python registries. They answer as the user's proxy, so they can have any name.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use papr_test_kit::{Response, Server, json};

use super::machine::Machine;

/// Where `./x` puts what only the tests need.
pub fn tools() -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_papr")).ancestors().nth(2).unwrap().join("tools")
}

/// A gzipped tar of these files, and its SHA-256 and SHA-1.
fn archive(folder: &str, files: &[(&str, &str)]) -> (Vec<u8>, String, String) {
    let temp = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = temp.path().join(folder).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let script = format!("tar czf a.tgz {folder}; sha256sum a.tgz; sha1sum a.tgz");
    let sums =
        Command::new("sh").args(["-ec", &script]).current_dir(&temp).output().unwrap().stdout;
    let sums: Vec<_> = str::from_utf8(&sums).unwrap().split_whitespace().collect();
    (fs::read(temp.path().join("a.tgz")).unwrap(), sums[0].into(), sums[2].into())
}

fn npm_listing(name: &str, shasum: &str) -> Response {
    let dist =
        json!({"tarball": format!("http://npm.test/{name}/-/{name}-1.0.0.tgz"), "shasum": shasum});
    let versions = json!({"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}});
    Response::json(&json!({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}))
}

/// Serves the crate `answer` at cargo.test, the packages `answer` and `other` at npm.test, and pytest and python-dotenv at
/// python.test; and sets the user up to use them.
pub fn serve(papr: &mut Machine) -> Server {
    let manifest = "[package]\nname = \"answer\"\nversion = \"1.0.0\"\nedition = \"2021\"\n";
    let (krate, checksum, _) = archive(
        "answer-1.0.0",
        &[("Cargo.toml", manifest), ("src/lib.rs", "pub const IT: u8 = 42;")],
    );
    let package = [
        ("package.json", r#"{"name": "answer", "version": "1.0.0"}"#),
        ("index.js", "module.exports = 42"),
    ];
    let (tarball, _, shasum) = archive("package", &package);
    let (second, _, second_sum) = archive(
        "package",
        &[("package.json", r#"{"name": "other", "version": "1.0.0"}"#), ("index.js", "")],
    );
    let wheels = tools().join("wheels");
    let server = Server::new(move |request| match request.path.trim_start_matches("http://") {
        "cargo.test/config.json" => Response::json(&json!({"dl": "http://cargo.test/dl"})),
        "cargo.test/an/sw/answer" => Response::json(
            &json!({"name": "answer", "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}}),
        ),
        "cargo.test/dl/answer/1.0.0/download" => Response::text(krate.clone()),
        "npm.test/answer" => npm_listing("answer", &shasum),
        "npm.test/other" => npm_listing("other", &second_sum),
        "npm.test/other/-/other-1.0.0.tgz" => Response::text(second.clone()),
        "npm.test/answer/-/answer-1.0.0.tgz" => {
            Response::ok("application/octet-stream", tarball.clone())
        }
        path if path.starts_with("python.test/simple/") => {
            let start = format!("{}-", path.split('/').nth(2).unwrap().replace('-', "_"));
            let names = fs::read_dir(&wheels)
                .unwrap()
                .map(|entry| entry.unwrap().file_name().into_string().unwrap());
            let own = names.filter(|name| name.to_lowercase().starts_with(&start));
            Response::html(
                own.map(|name| format!("<a href=\"/files/{name}\">{name}</a>")).collect::<String>(),
            )
        }
        path => match path
            .strip_prefix("python.test/files/")
            .and_then(|name| fs::read(wheels.join(name)).ok())
        {
            Some(wheel) => Response::ok("application/octet-stream", wheel),
            None => Response::status(404),
        },
    });
    for name in ["http_proxy", "https_proxy"] {
        papr.set(name, server.url(""));
    }
    papr.set("PIP_INDEX_URL", "http://python.test/simple");
    papr.set("PIP_TRUSTED_HOST", "python.test");
    papr.set("UV_DEFAULT_INDEX", "http://python.test/simple");
    papr.write(
        papr.home().join(".npmrc"),
        "registry=http://npm.test/\n//npm.test/:_authToken=npm_0123456789abcdef\n",
    );
    papr.write(
        papr.home().join(".cargo/config.toml"),
        "[source.crates-io]\nreplace-with = \"own\"\n[source.own]\nregistry = \"sparse+http://cargo.test/\"\n",
    );
    server
}
