//! `papr run` and the turn loop.

use papr_test_kit::{Model, Turn, Wire, json};

use crate::papr;

#[test]
fn a_turn_reads_edits_and_answers_over_each_wire() {
    for wire in Wire::ALL {
        let model = Model::new([
            Turn::call("read", json!({"path": "a.txt"})),
            Turn::call("edit", json!({"path": "a.txt", "search": "one", "replace": "two"})),
            Turn::text("Changed it."),
        ]);
        let papr = papr().with(&model).wire(wire);
        papr.write("a.txt", "one\n");
        assert_eq!(papr.run(&["run", "change it"]).ok(), "Changed it.\n");
        assert_eq!(papr.read("a.txt"), "two\n");
        model.assert_prefix_kept();
    }
}
