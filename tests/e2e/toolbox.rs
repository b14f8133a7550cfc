//! Finding and calling deferred tools, and reading back a long result.

use papr_test_kit::{Model, Turn, json};

use crate::papr;

#[test]
fn a_deferred_tool_is_found_and_called_without_changing_the_tool_list() {
    let model = Model::from_fn(|request| {
        let results = request.tool_results();
        let id = || results[0].split("\"id\": \"").nth(1).unwrap().split('"').next().unwrap();
        match results.len() {
            0 => Turn::call("bash", json!({"command": "seq 100000"})),
            1 => Turn::call("tool_search", json!({"query": "read the cut result"})),
            2 => {
                let arguments = json!({"id": id(), "start_line": 50_000, "end_line": 50_001});
                Turn::call("tool_call", json!({"name": "read_output", "arguments": arguments}))
            }
            3 => Turn::call("read_output", json!({"id": id(), "pattern": "^4{5}$"})),
            _ => Turn::text("Done."),
        }
    });
    papr().with(&model).run(&["run", "Go."]).ok();
    let results = model.last_request().tool_results();
    assert!(!results[0].contains("\n50000\n"));
    assert!(results[1].starts_with("read_output: ") && results[1].contains("start_line"));
    assert_eq!(results[2..], ["50000: 50000\n50001: 50001\n", "44444: 44444\n"]);
    assert!(!model.last_request().tool_names().contains(&"read_output".into()));
    model.assert_prefix_kept();
}

#[test]
fn a_search_that_finds_nothing_lists_what_there_is() {
    let result = papr().tool("tool_search", json!({"query": "zzzz"})).ok();
    assert!(result.starts_with("Nothing matches.") && result.contains("\nread_output"));
}

#[test]
fn calling_through_the_toolbox_is_checked_like_a_direct_call() {
    let papr = papr();
    papr.write("docs/a.txt", "a");
    let call = |name, arguments| {
        papr.tool("tool_call", json!({"name": name, "arguments": arguments})).failed(1)
    };
    assert!(call("nope", json!({})).contains("no tool `nope`"));
    assert!(call("read_output", json!({})).contains("id"));
    assert!(call("bash", json!({"command": "rm -r docs"})).contains("Denied"));
    let write =
        json!({"name": "write", "arguments": {"path": "b.txt", "content": "b"}}).to_string();
    papr.run(&["tool", "--mode", "ask", "tool_call", &write]).failed(1);
    assert!(papr.exists("docs/a.txt") && !papr.exists("b.txt"));
}
