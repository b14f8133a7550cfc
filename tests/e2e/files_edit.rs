//! `write`, `edit` and `patch`: the bytes on disk, and what the model is told.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
};

use papr_test_kit::{Model, Output, Papr, Running, Turn, Value, json};

use crate::papr;

fn edit(path: &str, search: &str, replace: &str) -> Value {
    json!({"path": path, "search": search, "replace": replace})
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

fn names(papr: &Papr) -> Vec<String> {
    let entries = fs::read_dir(papr.workspace()).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Reads `a.txt`, has the user save `saved` over it, then makes the calls. Gives their results and the file.
fn after_the_user_saves(
    saved: &'static str,
    calls: Vec<(&'static str, Value)>,
) -> (Vec<String>, String) {
    let papr = papr();
    papr.write("a.txt", "  one\n  two\n");
    let path = papr.path("a.txt");
    let model = Model::from_fn(move |request| match request.tool_results().len() {
        0 => Turn::call("read", json!({"path": "a.txt"})),
        done => {
            if done == 1 {
                fs::write(&path, saved).unwrap();
            }
            calls
                .get(done - 1)
                .map_or(Turn::text("Done."), |(tool, arguments)| Turn::call(tool, arguments))
        }
    });
    let papr = papr.with(&model);
    papr.run(&["run", "Go"]).ok();
    (model.last_request().tool_results()[1..].to_vec(), papr.read("a.txt"))
}

#[test]
fn an_edit_gives_the_model_and_the_host_its_diff() {
    let model = Model::new([Turn::call("edit", edit("a.txt", "two", "2")), Turn::text("Done.")]);
    let papr = papr().with(&model);
    papr.write("a.txt", "one\ntwo\nthree\n");
    let events = papr.events(&["run", "Go"]);
    let hunk = "@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n";
    assert_eq!(papr.read("a.txt"), "one\n2\nthree\n");
    assert_eq!(model.request(1).last_result(), format!("Changed a.txt (+1 -1).\n{hunk}"));
    let details =
        json!({"summary": "a.txt: +1 -1", "diff": format!("--- a/a.txt\n+++ b/a.txt\n{hunk}")});
    assert!(
        events.iter().any(|event| event.to_string().contains(&details.to_string())),
        "{events:?}"
    );
}

#[test]
fn an_edit_keeps_the_encoding_and_every_other_byte() {
    let papr = papr();
    let cases: [(&[u8], &[u8]); 6] = [
        (b"a\r\nb\r\nc", b"a\r\nx\r\ny\r\nc"),
        (b"z\na\nb\r\nc\n", b"z\na\nx\r\ny\r\nc\n"),
        (b"\xEF\xBB\xBFa\r\nb\r\n", b"\xEF\xBB\xBFa\r\nx\r\ny\r\n"),
        (b"\x93\xE9\x94\na\nb\n", b"\x93\xE9\x94\na\nx\ny\n"),
        (b"\x95\x5C\x8E\xA6\r\na\r\nb\r\n", b"\x95\x5C\x8E\xA6\r\na\r\nx\r\ny\r\n"),
        (&utf16("😀\r\na\r\nb\r\n"), &utf16("😀\r\na\r\nx\r\ny\r\n")),
    ];
    for (before, after) in cases {
        papr.write("f", before).tool("edit", edit("f", "a\nb", "a\nx\ny")).ok();
        assert_eq!(papr.read_bytes("f"), after);
    }
}

#[test]
fn what_a_file_that_is_not_unicode_may_not_hold_is_refused() {
    let papr = papr();
    // "表示" in Shift-JIS. Its second byte is that of a backslash.
    let bytes = b"name = \x95\x5C\x8E\xA6\n";
    papr.write("f", bytes);
    for (tool, arguments) in [
        ("edit", edit("f", "name", "név")),
        ("edit", edit("f", "= \u{fffd}", "= ")),
        ("edit", edit("f", "\\", "/")),
        ("write", json!({"path": "f", "content": "name = \u{fffd}\n"})),
    ] {
        assert!(papr.tool(tool, arguments).failed(1).contains("not UTF-8"));
        assert_eq!(papr.read_bytes("f"), bytes);
    }
}

#[test]
fn write_makes_folders_and_keeps_a_files_mark_and_line_endings() {
    let papr = papr();
    let write = |path| papr.tool("write", json!({"path": path, "content": "é\nb\n"})).ok();
    assert_eq!(write("new/deep/f").trim_end(), "Created new/deep/f (2 lines).");
    assert_eq!(papr.read("new/deep/f"), "é\nb\n");
    papr.write("windows", "\u{feff}old\r\n");
    write("windows");
    assert_eq!(papr.read("windows"), "\u{feff}é\r\nb\r\n");
}

#[test]
fn links_and_modes_survive_an_edit() {
    let papr = papr();
    papr.write("script", "a long line\n").write("hard", "a long line\n").write("locked", "long\n");
    fs::set_permissions(papr.path("script"), PermissionsExt::from_mode(0o750)).unwrap();
    fs::set_permissions(papr.path("locked"), PermissionsExt::from_mode(0o444)).unwrap();
    symlink("script", papr.path("soft")).unwrap();
    fs::hard_link(papr.path("hard"), papr.path("twin")).unwrap();
    for path in ["soft", "hard"] {
        papr.tool("edit", edit(path, "long ", "")).ok();
    }
    assert!(papr.path("soft").is_symlink());
    assert_eq!([papr.read("script"), papr.read("twin")], ["a line\n"; 2]);
    assert_eq!(papr.path("script").metadata().unwrap().mode() & 0o777, 0o750);
    assert!(papr.tool("edit", edit("locked", "long", "x")).failed(1).contains("read-only"));
    assert_eq!(names(&papr), ["hard", "locked", "script", "soft", "twin"]);
}

#[test]
fn the_users_change_is_not_overwritten_or_loosely_matched_until_it_is_read() {
    let write = ("write", json!({"path": "a.txt", "content": "mine\n"}));
    let calls = vec![
        write.clone(),
        ("edit", edit("a.txt", "one\ntwo", "1\n2")),
        ("edit", edit("a.txt", "one", "1")),
        write.clone(),
    ];
    let (results, file) = after_the_user_saves("  one\n  two\nuser\n", calls);
    let refused: Vec<_> = results.iter().map(|result| result.contains("Read it again")).collect();
    assert_eq!(refused, [true, true, false, true], "{results:?}");
    assert_eq!(file, "  1\n  two\nuser\n");

    let calls = vec![("read", json!({"path": "a.txt"})), write.clone()];
    assert_eq!(after_the_user_saves("user\n", calls).1, "mine\n");
    assert_eq!(
        after_the_user_saves("  one\n  two\n", vec![write]).1,
        "mine\n",
        "saving the same bytes is harmless"
    );
}

#[test]
fn a_doubtful_search_changes_nothing_and_shows_the_candidates() {
    let papr = papr();
    let text = "fn a() {\n    go(1);\n}\nfn b() {\n    go(1);\n}\n";
    papr.write("f", text);
    let all = |search| json!({"path": "f", "search": search, "replace": "x", "replace_all": true});
    for (arguments, told) in [
        (
            edit("f", "go(1)", "x"),
            "matches 2 places. Add lines round it to pick one. Or set replace_all.\n2\t    go(1);\n5\t",
        ),
        (
            edit("f", "fn b() {\n    stop();\n}", "x"),
            "The closest text is:\n4\tfn b() {\n5\t    go(1);\n6\t}",
        ),
        (
            json!({"path": "f", "search": "go", "replace": "x", "expected_occurrences": 3}),
            "expected 3, but",
        ),
        (all(""), "empty or blank"),
        (all(" \n"), "empty or blank"),
        (edit("sub/f", "a", "b"), "Did you mean f?"),
    ] {
        let error = papr.tool("edit", arguments).failed(1);
        assert!(error.contains(told), "{error}");
        assert_eq!(papr.read("f"), text);
    }
    assert!(papr.tool("edit", all("go(1)")).ok().contains("in 2 places"));
}

#[test]
fn a_match_but_for_indentation_is_reindented_and_reported() {
    let papr = papr();
    papr.write("f.py", "class A:\n\tdef f():\n\t\treturn 1\n");
    let told = papr
        .tool(
            "edit",
            edit("f.py", "def f():\n    return 1", "def f():\n    if x:\n        return 2"),
        )
        .ok();
    assert!(told.contains("inexact"), "{told}");
    assert_eq!(papr.read("f.py"), "class A:\n\tdef f():\n\t\tif x:\n\t\t\treturn 2\n");
}

#[test]
fn a_patch_is_applied_in_order_and_all_or_nothing() {
    let papr = papr();
    papr.write("a", "one\n").write("b", "two\n");
    let mut edits = vec![
        edit("a", "one", "1"),
        edit("./a", "1", "uno"),
        edit("new/c", "", "c\n"),
        edit("b", "six", "6"),
    ];
    let error = papr.tool("patch", json!({"edits": edits})).failed(1);
    assert!(error.contains("No file was changed. Edit 4 of 4 failed: b: "), "{error}");
    assert_eq!((papr.read("a"), names(&papr).len()), ("one\n".into(), 2));
    edits[3] = edit("b", "two", "2");
    papr.tool("patch", json!({"edits": edits})).ok();
    assert_eq!(["a", "b", "new/c"].map(|path| papr.read(path)), ["uno\n", "2\n", "c\n"]);
}

#[test]
fn a_patch_takes_blocks_of_whole_lines() {
    let papr = papr();
    papr.write("a", "max = 1\r\nx = 1\r\ny = 1");
    let block =
        |old: &str, new: &str| format!("<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n");
    let text = format!(
        "a\n```py\n{}{}```\n\nb\n{}",
        block("x = 1\n", "x = 2\n"),
        block("y = 1\n", "y = 2\n"),
        block("", "b\n")
    );
    for (broken, told) in [
        (text.trim_end_matches(">>>>>>> REPLACE\n"), "Block 3 lacks"),
        ("--- a\n+++ b\n", "unified diff"),
    ] {
        assert!(papr.tool("patch", json!({"text": broken})).failed(1).contains(told));
    }
    papr.tool("patch", json!({"text": text})).ok();
    assert_eq!([papr.read("a"), papr.read("b")], ["max = 1\r\nx = 2\r\ny = 2", "b\n"]);
}

#[test]
fn edits_from_several_programs_at_once_all_land() {
    let papr = papr();
    papr.write("f", (0..8).map(|n| format!("old {n}\n")).collect::<String>());
    symlink("f", papr.path("link")).unwrap();
    let start = |n: usize| {
        let arguments = edit(["f", "link"][n % 2], &format!("old {n}"), &format!("new {n}"));
        papr.spawn(&["tool", "edit", &arguments.to_string()])
    };
    for running in (0..8).map(start).collect::<Vec<_>>() {
        running.wait().ok();
    }
    assert_eq!(papr.read("f"), (0..8).map(|n| format!("new {n}\n")).collect::<String>());
}

/// Runs a tool where no file can grow past 4 MB, which to a writer is a full disk.
fn with_little_room(papr: &Papr, tool: &str, arguments: Value) -> Output {
    let program = papr.command(&[]).get_program().to_owned();
    let mut shell = papr.program("bash");
    shell.args(["-c", "trap '' XFSZ; ulimit -f 4096; exec \"$@\"", "-"]).arg(program);
    Running::new(shell.args(["tool", tool, &arguments.to_string()])).wait()
}

#[test]
fn running_out_of_room_leaves_every_file_as_it_was() {
    let papr = papr();
    let text = "seed\n".repeat(100);
    papr.write("a", "one\n").write("big", &text).write("hard", &text);
    fs::hard_link(papr.path("hard"), papr.path("twin")).unwrap();
    for path in ["big", "hard"] {
        let grow = json!({"path": path, "search": "seed", "replace": "x".repeat(50_000), "replace_all": true});
        let error =
            with_little_room(&papr, "patch", json!({"edits": [edit("a", "one", "1"), grow]}))
                .failed(1);
        assert!(
            error.contains(&format!("{path}: File too large"))
                && error.contains("No file was changed"),
            "{error}"
        );
        assert_eq!([papr.read("a"), papr.read(path)], ["one\n", &text]);
        assert_eq!(names(&papr), ["a", "big", "hard", "twin"]);
    }
}

#[test]
fn a_replacement_all_over_a_large_file_is_counted_right() {
    let papr = papr();
    papr.write("f", (0..200_000).map(|n| format!("{n}\n")).collect::<String>());
    let told = papr
        .tool("edit", json!({"path": "f", "search": "7\n", "replace": "x\n", "replace_all": true}))
        .ok();
    assert!(
        told.starts_with("Changed f in 20000 places (+20000 -20000).") && told.len() < 1000,
        "{told}"
    );
}
