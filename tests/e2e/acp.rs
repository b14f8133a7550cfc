//! `papr acp`, driven by the protocol's official TypeScript SDK.

use papr_test_kit::{Model, Running, Turn, Value, json};

use crate::{papr, source, tools};

fn of_kind<'a>(seen: &'a Value, kind: &str) -> Vec<&'a Value> {
    seen["updates"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|update| update["sessionUpdate"] == kind)
        .collect()
}

fn text_of(seen: &Value, kind: &str) -> String {
    of_kind(seen, kind).iter().map(|update| update["content"]["text"].as_str().unwrap()).collect()
}

#[test]
fn an_editor_runs_a_turn_with_a_diff_and_an_approval_cancels_one_and_loads_the_session() {
    let calls = Turn::call("edit", json!({"path": "a.txt", "search": "-- two", "replace": "++ 2"}))
        .and_call("bash", json!({"command": "rm -r old"}))
        .and_call(
            "todo",
            json!({"tasks": [{"id": "tidy", "title": "Tidy up", "status": "completed"}]}),
        )
        .and_call("mcp__given__read_text_file", json!({"path": "a.txt"}))
        .reasoning("Hm.");
    let model = Model::new([
        calls,
        Turn::deltas(["Tidied", "."]),
        Turn::text("Stalling").then_stall(),
        Turn::error(400, "No good"),
    ]);
    let papr = papr().with(&model);
    papr.write("a.txt", "one\n-- two\nthree\n").write("old/file.txt", "old");
    let arguments = [
        source("tests/acp/editor.mjs"),
        tools("node_modules/@agentclientprotocol/sdk/dist/v1/stable/acp.js"),
        env!("CARGO_BIN_EXE_papr").into(),
        tools("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"),
    ];
    let seen = Running::new(papr.program("node").args(arguments)).wait().json();
    let (first, second) = (&seen["first"], &seen["second"]);

    assert_eq!(first["stops"], json!([{"stopReason": "end_turn"}, {"stopReason": "cancelled"}]));
    assert!(first["failure"].as_str().unwrap().contains("No good") && first["exit"] == 0);
    assert!(
        model.request(0).user_texts().concat().contains("as in file:///notes.md")
            && model.request(0).prompt().contains("unsaved text")
    );
    assert!(model.request(1).last_result().contains("++ 2"), "{}", model.request(1).last_result());
    assert!(model.request(2).system().contains("Plan mode"));
    let asked = &first["permissions"][0]["toolCall"];
    assert_eq!(
        (&asked["title"], &asked["toolCallId"]),
        (&json!("Run `rm -r old`"), &of_kind(first, "tool_call")[1]["toolCallId"])
    );
    assert!(!papr.exists("old"));
    assert!(of_kind(first, "available_commands_update")[0].to_string().contains("compact"));

    assert_eq!(
        (&first["modes"]["currentModeId"], &second["modes"]["currentModeId"]),
        (&json!("agent"), &json!("plan"))
    );
    assert_eq!(second["sessions"].as_array().unwrap().len(), 1);
    assert!(text_of(second, "user_message_chunk").ends_with("Now planFail"));
    for seen in [first, second] {
        assert_eq!(
            [text_of(seen, "agent_thought_chunk"), text_of(seen, "agent_message_chunk")],
            ["Hm.", "Tidied.Stalling"]
        );
        let diff = json!({"type": "diff", "path": papr.path("a.txt"), "oldText": "one\n-- two\nthree\n", "newText": "one\n++ 2\nthree\n"});
        assert_eq!(of_kind(seen, "tool_call_update")[0]["content"], json!([diff]));
        assert_eq!(of_kind(seen, "plan")[0]["entries"][0]["content"], "Tidy up");
    }
}
