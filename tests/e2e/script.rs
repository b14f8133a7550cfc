//! The `script` tool.

use papr_test_kit::{Output, Papr, json};

use crate::papr;

fn script(papr: &Papr, code: &str) -> Output {
    papr.tool("script", json!({"code": code}))
}

#[test]
fn a_script_loops_over_tools_and_prints_only_what_it_picks() {
    let papr = papr();
    papr.write("a.txt", "keep é\n").write("b.txt", "drop\n").write("c.txt", "keep\n");
    let code = r#"
        const files = tools.glob({query: "*.txt"}).trim().split("\n");
        const kept = [];
        for (const path of files) if ((await tools.read({path})).includes("keep")) kept.push(path);
        console.log("kept", kept, new Set([1]), null);
        tools.write({path: "out.json", content: JSON.stringify(kept)});
        return kept.length;"#;
    assert_eq!(script(&papr, code).ok(), "kept [\"a.txt\",\"c.txt\"] [1] null\n2\n");
    assert_eq!(papr.read("out.json"), "[\"a.txt\",\"c.txt\"]");
}

#[test]
fn a_script_has_no_more_rights_than_its_session() {
    let papr = papr();
    papr.write("../outside.txt", "private");
    let output = script(
        &papr,
        "console.log(typeof fetch, typeof require); tools.read({path: '../outside.txt'})",
    );
    assert!(
        output.code == 1
            && output.stdout.starts_with("undefined undefined\nUncaught Error: read: Denied"),
        "{}",
        output.stdout
    );
    let code = json!({"code": "try { tools.write({path: 'a', content: ''}) } catch (error) { console.log(error.message) }"});
    assert!(
        papr.run(&["tool", "--mode", "plan", "script", &code.to_string()])
            .ok()
            .contains("not available in plan mode")
    );
    assert!(!papr.exists("a"));
}

#[test]
fn a_broken_script_says_why_and_keeps_what_it_printed() {
    let papr = papr();
    let cases = [
        ("let = = 1", "Uncaught SyntaxError"),
        ("console.log('before'); missing()", "before\nUncaught ReferenceError"),
        ("const f = () => f(); f()", "recurs"),
        ("for (;;) console.log('x'.repeat(100000))", "printed over 4 MB"),
    ];
    for (code, expected) in cases {
        let output = script(&papr, code);
        assert!(output.code == 1 && output.stdout.contains(expected), "{code}: {}", output.stdout);
    }
}

#[test]
fn a_turn_end_hook_sees_the_tools_that_a_script_called() {
    use papr_test_kit::{Model, Turn};
    let code = "tools.write({path: 'a.txt', content: ''})";
    let model = Model::new([Turn::call("script", json!({"code": code})), Turn::text("Done.")]);
    let papr = papr().with(&model);
    papr.write(
        papr.papr_home().join("hooks.toml"),
        "[[turn_end]]\ntools = [\"write\"]\ncommand = \"touch checked\"",
    );
    papr.run(&["run", "go"]).ok();
    assert!(papr.exists("checked"));
}
