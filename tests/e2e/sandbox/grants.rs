//! A plugin's children get what its manifest grants, and not what the session holds.

use papr_test_kit::{Output, Papr, Response, Server, json};

use crate::probe::{act, with_probe};

fn run(papr: &Papr, argv: &[&str], needs: &[&str], flags: &[&str]) -> Output {
    let arguments = act("run", json!([argv, needs, "input"])).to_string();
    papr.run(&[&["tool", "probe", &arguments], flags].concat())
}

#[test]
fn only_listed_programs_run_and_a_denial_names_the_manifests_line() {
    let papr =
        with_probe("[process]\nprograms = [\"sh\", \"absent\"]\nenv = { COLOUR = \"blue\" }");
    assert_eq!(
        run(&papr, &["sh", "-c", "cat; printf $COLOUR >&2; exit 3"], &[], &[]).ok(),
        "3 out=input err=blue\n"
    );
    assert!(run(&papr, &["./sh"], &[], &[]).failed(1).contains(r#"programs = ["./sh"]"#));
    assert!(run(&papr, &["sh"], &["network"], &[]).failed(1).contains(r#"rights = ["network"]"#));
    assert!(run(&papr, &["absent"], &[], &[]).failed(1).contains("`absent` is not installed"));
    assert!(run(&papr, &["sh", "a\0b"], &[], &[]).failed(1).contains("NUL"));
}

#[test]
fn the_sessions_rights_are_not_lent_to_a_plugins_children() {
    let (own, other) =
        (Server::new(|_| Response::text("own")), Server::new(|_| Response::text("other")));
    let papr = with_probe(&format!(
        "[process]\nprograms = [\"sh\"]\nrights = [\"network:localhost:{}\"]",
        own.port()
    ));
    papr.write(
        "try.sh",
        format!("curl -s {}; curl -s {}; touch made 2>/dev/null", own.url("/"), other.url("/")),
    );
    let seen =
        run(&papr, &["sh", "try.sh"], &[], &["--allow", "network", "--no-sandbox", "--yes"]).ok();
    assert_eq!(
        (seen.as_str(), other.connections(), papr.exists("made")),
        ("1 out=own err=\n", 0, false)
    );
}
