//! Whole sessions in real projects: find a bug, mend it and test again, inside the sandbox.

use papr_test_kit::{Model, Papr, Turn, Wire, json};

use crate::papr;

/// The model's part is scripted; what it learns from each step is real, and is checked.
fn mend(project: impl Fn(&Papr), test: &str, file: &str, [failure, success]: [&str; 2]) {
    for wire in Wire::ALL {
        let run_tests = || {
            Turn::call(
                "bash",
                json!({"command": format!("grep Seccomp: /proc/self/status; {test}"), "timeout": 600}),
            )
        };
        let model = Model::new([
            run_tests(),
            Turn::call("grep", json!({"query": "average"})).and_call("read", json!({"path": file})),
            Turn::call("edit", json!({"path": file, "search": " + 1)", "replace": ")"})),
            run_tests(),
            Turn::text("The count was one too high."),
        ]);
        let papr = crate::with_toolchains(papr()).with(&model).wire(wire);
        project(&papr);
        papr.git_init();
        assert_eq!(
            papr.run(&["run", "--fail-on-denial", "fix the failing test"]).ok(),
            "The count was one too high.\n"
        );
        let results = model.last_request().tool_results();
        for (result, expected) in results.iter().zip([failure, file, " + 1)", "@@", success]) {
            assert!(result.contains(expected), "{expected}: {result}");
        }
        assert!(results[4].contains("Seccomp:\t2"), "{}", results[4]);
        assert_eq!(papr.git(&["diff", "--numstat"]), format!("1\t1\t{file}\n"));
        model.assert_prefix_kept();
    }
}

#[test]
fn a_session_mends_a_cargo_project_over_each_wire() {
    let project = |papr: &Papr| {
        papr.write("Cargo.toml", "[package]\nname = \"stats\"\nedition = \"2024\"\n")
            .write(".gitignore", "target\n");
        papr.write(
            "src/lib.rs",
            "pub fn average(all: &[usize]) -> usize {\n    all.iter().sum::<usize>() / (all.len() + 1)\n}\n\n\
             #[test]\nfn of_three() {\n    assert_eq!(average(&[2, 4, 6]), 4);\n}\n",
        );
    };
    mend(project, "cargo test --lib", "src/lib.rs", ["0 passed; 1 failed", "1 passed; 0 failed"]);
}

#[test]
fn a_session_mends_an_npm_project_over_each_wire() {
    let project = |papr: &Papr| {
        papr.write("package.json", r#"{"type": "module", "scripts": {"test": "node --test"}}"#);
        papr.write(
            "stats.js",
            "export const average = (all) => all.reduce((a, b) => a + b) / (all.length + 1);\n",
        );
        papr.write(
            "stats.test.js",
            "import assert from 'node:assert';\nimport test from 'node:test';\nimport { average } from './stats.js';\n\n\
             test('of three', () => assert.equal(average([2, 4, 6]), 4));\n",
        );
    };
    mend(project, "npm test", "stats.js", [" fail 1", " fail 0"]);
}
