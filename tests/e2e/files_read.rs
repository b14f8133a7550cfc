//! `read`, `grep`, `glob` and `list`, on ordinary files and awkward ones.

use std::{fs::File, os::unix::fs::symlink};

use papr_test_kit::{Model, Papr, Turn, Value, json};

use crate::papr;

/// One red pixel.
const PNG: &[u8] =
    b"\x89PNG\x0D\x0A\x1A\x0A\0\0\0\x0DIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\x90wS\xDE\0\0\0\x0C\
    IDATx\x9Cc\xF8\xCF\xC0\0\0\x03\x01\x01\0\xC9\xFE\x92\xEF\0\0\0\0IEND\xAEB\x60\x82";

fn told(papr: &Papr, tool: &str, arguments: Value) -> String {
    papr.tool(tool, arguments).ok().trim_end().into()
}

#[test]
fn a_file_reads_and_searches_the_same_however_it_was_saved() {
    let papr = papr();
    let text = "\u{feff}café\r\nend\r\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    for bytes in [
        "café\nend".into(),
        "café\rend\r".into(),
        text.into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] as [Vec<u8>; 5]
    {
        papr.write("f", bytes);
        assert_eq!(told(&papr, "read", json!({"path": "f"})), "1\tcafé\n2\tend");
        assert_eq!(told(&papr, "grep", json!({"query": "^café$"})), "f:1:café");
    }
    papr.write("f", b"caf\xE9\n");
    assert!(
        told(&papr, "read", json!({"path": "f"}))
            .starts_with("1\tcaf\u{fffd}\n[The file is not UTF-8")
    );
}

#[test]
fn following_the_pages_gives_every_line_once() {
    let papr = papr();
    let lines: Vec<_> = (1..=3000).map(|n| format!("{n} {}", "字".repeat(n % 20))).collect();
    papr.write("f", lines.join("\n"));
    let (mut seen, mut start) = (Vec::new(), Some(1));
    while let Some(start_line) = start {
        let page = papr.tool("read", json!({"path": "f", "start_line": start_line})).ok();
        assert!(page.len() < 50_000);
        seen.extend(
            page.lines().filter_map(|line| line.split_once('\t')).map(|(_, text)| text.to_owned()),
        );
        start = page
            .split_once("start_line=")
            .map(|(_, rest)| rest.split('.').next().unwrap().parse::<u32>().unwrap());
    }
    assert_eq!(seen, lines);
    let around = told(&papr, "read", json!({"path": "f", "around_line": 20, "context_lines": 0}));
    assert!(around.starts_with("20\t20 \n[Showing lines 20-20 of 3000."), "{around}");
    assert!(
        papr.tool("read", json!({"path": "f", "start_line": 3001}))
            .failed(1)
            .contains("only 3000 lines")
    );
}

#[test]
fn a_long_line_is_cut_between_characters_and_round_the_match() {
    let papr = papr();
    papr.write("f", format!("a{0}needle{0}\nshort\n", "字".repeat(12_000)));
    let found = told(&papr, "grep", json!({"query": "needle"}));
    assert!(
        found.len() < 400 && found.contains("字needle字") && !found.contains('\u{fffd}'),
        "{found}"
    );
    let page = told(&papr, "read", json!({"path": "f"}));
    assert!(
        page.len() < 2100 && page.ends_with("字… [cut: the line has 72007 bytes]\n2\tshort"),
        "{page}"
    );
    papr.write("many", format!("{}\n", "needle ".repeat(100)).repeat(1000));
    let found = told(
        &papr,
        "grep",
        json!({"query": "needle", "max_results": 1000, "max_matches_per_file": 1000}),
    );
    assert!(found.len() < 50_000 && found.contains("[Stopped after"));
}

#[test]
fn what_is_not_text_is_refused_without_blocking() {
    let papr = papr();
    papr.write("binary", b"needle\0\x01").write("folder/a", "");
    assert!(papr.program("mkfifo").arg("pipe").status().unwrap().success());
    symlink("loop", papr.path("loop")).unwrap();
    for (path, why) in [
        ("binary", "binary"),
        ("pipe", "not a regular file"),
        ("folder", "Use list"),
        ("loop", "symbolic links"),
    ] {
        assert!(papr.tool("read", json!({"path": path})).failed(1).contains(why), "{path}");
        assert!(
            papr.tool("write", json!({"path": path, "content": "x"})).failed(1).contains(why),
            "{path}"
        );
    }
    assert!(told(&papr, "grep", json!({"query": "needle"})).starts_with("No matches."));
}

#[test]
fn a_file_of_five_gigabytes_gives_a_page_or_a_refusal() {
    let papr = papr();
    papr.write("huge", "a line of a log\n".repeat(5000));
    File::options().write(true).open(papr.path("huge")).unwrap().set_len(5 << 30).unwrap();
    assert!(
        told(&papr, "read", json!({"path": "huge"}))
            .ends_with("of over 5000. Continue with start_line=2001.]")
    );
    assert!(
        papr.tool("read", json!({"path": "huge", "start_line": 9000}))
            .failed(1)
            .contains("first 20 MB")
    );
    assert!(
        papr.tool("edit", json!({"path": "huge", "search": "a", "replace": "b"}))
            .failed(1)
            .contains("20 MB")
    );
}

#[test]
fn only_a_sound_image_reaches_the_model() {
    let paths = ["cut.png", "flipped.png", "GIF89a.txt", "good.png"];
    let model = Model::new(
        paths
            .map(|path| Turn::call("read", json!({"path": path})))
            .into_iter()
            .chain([Turn::text("Red.")]),
    );
    let papr = papr().with(&model);
    let mut flipped = PNG.to_vec();
    flipped[45] ^= 1;
    papr.write(paths[0], &PNG[..50])
        .write(paths[1], flipped)
        .write(paths[2], "GIF89a is a format\n")
        .write(paths[3], PNG);
    papr.run(&["run", "Look"]).ok();
    let request = model.last_request();
    for (result, told) in
        request.tool_results().iter().zip(["damaged", "damaged", "1\tGIF89a is", "PNG image, 1×1"])
    {
        assert!(result.contains(told), "{result}");
    }
    assert_eq!(
        request.images(),
        [
            "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
        ]
    );
}

fn project() -> Papr {
    let papr = papr();
    papr.write(".gitignore", "out/\n")
        .write("out/built.rs", "Needle\n")
        .write(".ci/run", "needle\n");
    papr.write("src/b.rs", "one\nNeedle(\nthree\nfour\nfive\nneedle\n")
        .write("src/deep/a.ts", "needle\n")
        .git_init();
    papr.write(".git/note", "needle\n");
    papr
}

#[test]
fn grep_searches_hidden_files_but_not_ignored_ones_or_git() {
    let papr = project();
    for (arguments, expected) in [
        (
            json!({"query": "needle"}),
            ".ci/run:1:needle\nsrc/b.rs:2:Needle(\nsrc/b.rs:6:needle\nsrc/deep/a.ts:1:needle",
        ),
        (
            json!({"query": "Needle", "include_ignored": true}),
            "out/built.rs:1:Needle\nsrc/b.rs:2:Needle(",
        ),
        (json!({"query": "Needle", "glob": "*.rs"}), "src/b.rs:2:Needle("),
        (json!({"query": "needle", "path": "src", "glob": "!*.rs"}), "src/deep/a.ts:1:needle"),
        (json!({"query": "needle", "path": "out"}), "out/built.rs:1:Needle"),
        (
            json!({"query": "needle", "path": "src/b.rs", "context_lines": 1}),
            "src/b.rs-1-one\nsrc/b.rs:2:Needle(\nsrc/b.rs-3-three\n--\nsrc/b.rs-5-five\nsrc/b.rs:6:needle",
        ),
        (
            json!({"query": "needle", "path": "src/b.rs", "max_matches_per_file": 1}),
            "src/b.rs:2:Needle(\n[1 more in src/b.rs. Raise max_matches_per_file to see them.]",
        ),
        (
            json!({"query": "needle("}),
            "[The query is not a valid regex (unclosed group), so it was searched as plain text.]\nsrc/b.rs:2:Needle(",
        ),
    ] {
        assert_eq!(told(&papr, "grep", arguments), expected);
    }
    assert!(
        papr.tool("grep", json!({"query": "a", "path": "absent"}))
            .failed(1)
            .contains("absent: No such file")
    );
    assert!(papr.tool("grep", json!({"query": "a", "glob": "*.{rs"})).failed(1).contains("*.{rs"));
}

#[test]
fn glob_and_list_give_sorted_paths() {
    let papr = project();
    let absolute = format!("{}/src/*.rs", papr.workspace().display());
    for (query, expected) in [
        ("*.{rs,ts}", "src/b.rs\nsrc/deep/a.ts"),
        ("src/*", "src/b.rs"),
        ("./src/**/*.ts", "src/deep/a.ts"),
        (&absolute, "src/b.rs"),
    ] {
        assert_eq!(told(&papr, "glob", json!({"query": query})), expected);
    }
    assert!(
        told(&papr, "glob", json!({"query": "*", "max_results": 1}))
            .starts_with(".ci/run\n[3 more.")
    );
    assert_eq!(
        told(&papr, "list", json!({})),
        ".ci/\n.ci/run\n.gitignore\nsrc/\nsrc/b.rs\nsrc/deep/\n[Ignored: out/]"
    );
    for n in 0..500 {
        papr.write(format!(".ci/{n}"), "");
    }
    assert!(told(&papr, "list", json!({})).starts_with(".ci/\n.gitignore\nsrc/\n[Only to depth 1"));
}

#[test]
fn the_workspaces_gitignore_holds_in_a_subfolder_with_no_repository() {
    let papr = papr();
    papr.write(".gitignore", "/web/built\n*.log\n");
    papr.write("web/built/a", "").write("web/b.log", "").write("web/c", "");
    assert_eq!(told(&papr, "glob", json!({"query": "*", "path": "web"})), "web/c");
}

#[test]
fn grep_says_that_it_skipped_a_binary_file_that_was_named() {
    let papr = papr();
    papr.write("log", b"needle\n\0\n");
    let said = papr.tool("grep", json!({"query": "needle", "path": "log"})).stdout;
    assert!(said.starts_with("log: ") && said.contains("skipped as binary"), "{said}");
    assert!(papr.tool("grep", json!({"query": "needle"})).ok().starts_with("No matches"));
}
