//! The `todo` tool.

use papr_test_kit::{Model, Turn, Value, json};

use crate::papr;

fn plan() -> Value {
    json!({"goal": "Ship it", "tasks": [
        {"id": "test", "title": "Test", "depends_on": ["fix"]},
        {"id": "fix", "title": "Fix"},
    ]})
}

fn set(id: &str, status: &str) -> Value {
    json!({"updates": [{"id": id, "status": status}]})
}

/// Makes these calls, and then answers until the turn ends.
fn script(calls: &[Value]) -> Model {
    let turns = calls.iter().map(|arguments| Turn::call("todo", arguments));
    Model::new(turns.chain([Turn::text("One."), Turn::text("Two."), Turn::text("Three.")]))
}

fn results(calls: &[Value]) -> Vec<String> {
    let model = script(calls);
    papr().with(&model).run(&["run", "Go."]).ok();
    model.last_request().tool_results()
}

#[test]
fn completing_a_task_starts_the_next_that_waits_for_nothing() {
    let model = script(&[plan(), set("fix", "completed"), set("test", "completed")]);
    assert_eq!(papr().with(&model).run(&["run", "Go."]).ok(), "One.\n");
    assert_eq!(
        model.last_request().tool_results(),
        [
            "Goal: Ship it\n[pending] test: Test (after fix)\n[running] fix: Fix\n0 of 2 done.",
            "Goal: Ship it\n[running] test: Test\n[completed] fix: Fix\n1 of 2 done.",
            "Goal: Ship it\n[completed] test: Test\n[completed] fix: Fix\n2 of 2 done.",
        ]
    );
}

#[test]
fn a_failed_task_is_open_again_until_its_retries_run_out() {
    let fail = || set("fix", "failed");
    let results = results(&[plan(), fail(), fail(), fail(), fail()]);
    assert!(results[3].contains("[running] fix") && results[3].contains("retry 3 of 3"));
    assert!(results[4].contains("[failed] fix") && results[4].contains("[pending] test"));
}

#[test]
fn a_new_plan_keeps_progress_or_warns_that_it_drops_it() {
    let other = json!({"tasks": [{"id": "docs", "title": "Document"}]});
    let results = results(&[plan(), set("fix", "completed"), plan(), other]);
    assert_eq!(results[2], results[1]);
    assert!(
        results[3].contains("Warning: the new list drops completed work")
            && results[3].ends_with("Fix.")
    );
}

#[test]
fn a_bad_call_names_its_fault_and_changes_nothing() {
    let task = |id: &str, after: &str| json!({"id": id, "title": "T", "depends_on": [after]});
    let results = results(&[
        plan(),
        json!({"updates": [{"id": "fix", "status": "completed"}, {"id": "nope", "status": "completed"}]}),
        json!({"tasks": [task("a", "b"), task("b", "a")]}),
        json!({"tasks": [task("a", "c")]}),
        json!({"tasks": [task("a", "a"), task("a", "a")]}),
        json!({}),
    ]);
    for (result, fault) in
        results[1..].iter().zip(["no task `nope`", "circle", "names `c`", "its own"])
    {
        assert!(result.contains(fault), "{result}");
    }
    assert!(!results[1].contains("[completed]"));
    assert_eq!(results[5], results[0]);
}

#[test]
fn open_tasks_draw_one_reminder_and_then_go_back_to_pending() {
    let model = Model::new([
        Turn::call("todo", plan()),
        Turn::text("One."),
        Turn::text("Two."),
        Turn::text("Hello."),
        Turn::call("todo", "{}"),
        Turn::text("Three."),
        Turn::text("Four."),
    ]);
    let papr = papr().with(&model);
    assert_eq!(papr.run(&["run", "Go."]).ok(), "Two.\n");
    assert!(model.request(2).user_texts().last().unwrap().contains("still open: test, fix"));
    // A turn that leaves the list alone is about something else.
    assert_eq!(papr.run(&["run", "--continue", "Hi."]).ok(), "Hello.\n");
    assert_eq!(papr.run(&["run", "--continue", "Go on."]).ok(), "Four.\n");
    assert!(model.last_request().last_result().contains("[pending] fix"));
}

#[test]
fn a_plan_may_end_with_its_tasks_open() {
    let model = script(&[plan()]);
    assert_eq!(papr().with(&model).run(&["run", "--mode", "plan", "Go."]).ok(), "One.\n");
}
