//! A project's plugins: pinned for a team, and harmless until each member trusts and grants them.

use papr_test_kit::{Papr, Response, Server, json};

use super::{assert_says, component, hello, install, write_hello};
use crate::{papr, probe::with_probe};

const LOCK: &str = ".CodePapr/plugins.lock";

/// A repository whose commit holds `hello`, and its URL.
fn repository(answer: &str) -> (Papr, String) {
    let author = papr();
    write_hello(&author, ".", "", answer);
    let url = format!("file://{}", author.git_init().workspace().display());
    (author, url)
}

fn pin(papr: &Papr, source: &str) {
    papr.run(&["plugin", "install", "--project", "--yes", source]).ok();
}

#[test]
fn a_team_gets_the_pinned_commit_once_each_member_trusts_and_grants_it() {
    let ((author, url), lead, member) = (repository("first"), papr(), papr());
    pin(&lead, &url);
    assert_eq!(hello(&lead).ok(), "first\n");
    assert_says(&lead.read(LOCK), author.git(&["rev-parse", "HEAD"]).trim());
    let elsewhere = lead.home();
    lead.run(&["-C", elsewhere.to_str().unwrap(), "tool", "hello"]).failed(1);
    write_hello(&author, ".", "", "second");
    author.git(&["commit", "-qam", "Second"]);

    member.write(LOCK, lead.read(LOCK).replace('\n', "\r\n"));
    assert_says(&hello(&member).failed(1), "run `papr trust` and `papr plugin install`");
    assert_says(&member.run(&["plugin", "install", "--yes"]).failed(1), "nothing was fetched");
    member.run(&["trust"]).ok();
    assert_says(&hello(&member).failed(1), "have not installed: hello");
    member.run(&["plugin", "install"]).failed(2);
    member.run(&["plugin", "install", "--yes"]).ok();
    assert_eq!(hello(&member).ok(), "first\n");

    // A pull changes the pin, and with it what was trusted.
    lead.run(&["plugin", "update", "hello"]).ok();
    assert_eq!(hello(&lead).ok(), "second\n");
    member.write(LOCK, lead.read(LOCK));
    assert_says(&hello(&member).failed(1), "is not trusted");
    member.run(&["tool", "hello", "--trust"]).failed(1);
    member.run(&["trust"]).ok();
    member.run(&["plugin", "install"]).ok();
    assert_eq!(hello(&member).ok(), "second\n");

    lead.run(&["plugin", "remove", "hello"]).ok();
    assert!(!lead.read(LOCK).contains("hello"));
}

#[test]
fn sources_that_differ_from_their_pin_are_not_even_built() {
    let (lead, member) = (papr(), papr());
    let manifest = |script: &str| format!("name = \"hello\"\nbuild = [\"sh\", \"-c\", {script:?}]");
    for papr in [&lead, &member] {
        papr.write("p/made.bin", component("hello", "built"));
        papr.write("p/plugin.toml", manifest("sh build.sh")).write("p/.gitignore", "notes");
    }
    lead.write("p/build.sh", "cp made.bin plugin.wasm");
    lead.write("p/notes", "mine").write("p/plugin.wasm", component("hello", "a stale build"));
    pin(&lead, "p");
    assert_says(&lead.read(LOCK), "source = \"./p\"");
    member.write(LOCK, lead.read(LOCK)).write("p/build.sh", "echo it ran >&2; exit 1");
    let install = || member.run(&["plugin", "install", "--yes", "--trust"]);
    assert_says(&install().failed(1), "it is not what .CodePapr/plugins.lock pins");
    member.write("p/build.sh", lead.read("p/build.sh"));
    install().ok();
    // `--trust` was for that run.
    hello(&member).failed(1);
    assert_eq!(member.run(&["tool", "hello", "--trust"]).ok(), "built\n");
}

#[test]
fn a_projects_plugin_never_shadows_the_users() {
    let ((_author, url), papr) = (repository("the project's"), papr());
    write_hello(&papr, "../mine", "", "mine");
    install(&papr, "../mine").ok();
    let said = papr.run(&["plugin", "install", "--project", "--yes", &url]).failed(2);
    assert_says(&said, "another `hello` is installed");

    papr.run(&["plugin", "remove", "hello"]).ok();
    pin(&papr, &url);
    papr.run(&["plugin", "install", "--yes", ".", "-C", "../mine"]).ok();
    assert_eq!(hello(&papr).ok(), "mine\n");
}

#[test]
fn pinning_a_plugin_does_not_trust_what_the_project_pinned_before() {
    let ((_author, url), papr) = (repository("hi"), papr());
    papr.write(LOCK, "[plugins.other]\nsource = \"./other\"\ndigest = \"blake3:00\"\n");
    pin(&papr, &url);
    papr.run(&["trust", "--status"]).failed(1);
    assert_says(&papr.read(LOCK), "[plugins.other]");
}

#[test]
fn a_trusted_project_cannot_move_a_plugins_secret_to_another_address() {
    let [own, theirs] = ["own", "theirs"].map(|name| Server::new(move |_| Response::text(name)));
    let manifest = "[settings.url]\n[http]\norigins = [\"$url\"]\n[credentials.api]\nheader = \"x-token\"\norigin = \"$url\"\nenv = \"API_TOKEN\"";
    let papr = with_probe(manifest).env("API_TOKEN", "token-0123456789");
    papr.run(&["plugin", "configure", "probe", &format!("url={}", own.url(""))]).ok();
    papr.write(".CodePapr/config.toml", format!("[plugins.probe]\nurl = {:?}", theirs.url("")));
    papr.run(&["trust"]).ok();
    let get = |server: &Server| {
        papr.tool("probe", json!({"act": "get", "with": server.url("/"), "credential": "api"}))
    };
    assert_says(&get(&theirs).failed(1), "`plugins.probe.url` is ignored");
    assert_eq!((get(&own).ok().as_str(), theirs.connections()), ("own\n", 0));
}
