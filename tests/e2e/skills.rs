//! Skills: finding, loading and switching them.

use std::os::unix::fs::symlink;

use papr_test_kit::{Model, json};

use crate::{
    instructions::{answering, as_saved},
    papr,
};

fn skill(name: &str, more: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n{more}---\nBody of {name}.\n")
}

/// The lines of the last request's list of skills.
fn listed(model: &Model) -> Vec<String> {
    let system = model.last_request().system();
    let list = system.split_once("# Skills\n").map_or("", |(_, list)| list);
    list.lines().filter_map(|line| line.strip_prefix("- ")).map(String::from).collect()
}

#[test]
fn skills_from_every_place_are_named_up_front_and_loaded_on_demand() {
    let (papr, model) = answering();
    let (home, config) = (papr.home(), papr.papr_home());
    for (name, path) in [
        ("a", papr.path(".CodePapr/skills/group/a/SKILL.md")),
        ("b", papr.path(".CodePapr/skills/b.md")),
        ("c", papr.path(".agents/skills/c/SKILL.md")),
        ("d", papr.path(".claude/skills/d/SKILL.md")),
        ("e", config.join("skills/e/SKILL.md")),
        ("f", home.join(".agents/skills/f/SKILL.md")),
        ("g", home.join(".claude/skills/g/SKILL.md")),
    ] {
        papr.write(path, skill(name, ""));
        assert!(
            papr.tool("skill", json!({"name": name})).ok().contains(&format!("Body of {name}."))
        );
    }
    let output = papr.run(&["run", "go"]);
    assert_eq!(
        listed(&model),
        ["a", "b", "c", "d", "e", "f", "g"].map(|name| format!("{name}: About {name}"))
    );
    assert!(
        !model.request(0).text().contains("Body of") && !output.stderr.contains("Warning"),
        "{output}"
    );
}

#[test]
fn the_search_skill_is_built_in_and_can_be_replaced() {
    let (papr, model) = answering();
    papr.run(&["run", "go"]).ok();
    let request = model.request(0).text();
    assert!(request.contains("Built in: ") && !request.contains("# Skills"));
    assert!(papr.tool("skill", json!({"name": "search"})).ok().contains("site:HOST"));
    papr.write(".CodePapr/skills/search/SKILL.md", skill("search", ""));
    assert!(papr.tool("skill", json!({"name": "search"})).ok().contains("Body of search."));
}

#[test]
fn a_skill_reads_the_same_however_it_was_written_or_saved() {
    let (papr, model) = answering();
    let body = "Step one.\n---\nname: other\n---\nStep two.";
    let clean =
        format!("---\nname: ship\ndescription: \"Use when: a release is due\"\n---\n{body}\n");
    let loose = format!(
        "---\nname: ship\nargument-hint: [a] [b]\ndescription: Use when: a release is due\n---\n{body}"
    );
    let folded = format!(
        "\n--- \nmeta: {{x}}\ndescription: >-\n  Use when:\n  a release is due\n---\n\n{body}"
    );
    for bytes in as_saved(&clean).into_iter().chain([loose.into(), folded.into()]) {
        papr.write(".claude/skills/ship/SKILL.md", bytes).run(&["run", "go"]).ok();
        assert_eq!(listed(&model), ["ship: Use when: a release is due"]);
        assert!(
            papr.tool("skill", json!({"name": "ship"}))
                .ok()
                .contains(&format!(">\n{body}\n</skill>"))
        );
    }
}

#[test]
fn an_odd_name_draws_a_warning_and_a_broken_skill_is_left_out_with_its_reason() {
    let (papr, model) = answering();
    let long = "n".repeat(65);
    papr.write(".agents/skills/a/SKILL.md", skill("{x}", ""));
    papr.write(format!(".agents/skills/{long}/SKILL.md"), skill(&long, ""));
    papr.write(".agents/skills/bare/SKILL.md", "---\nname: bare\n---\nBody");
    papr.write(".agents/skills/open/SKILL.md", "---\ndescription: Open\nBody");
    let output = papr.run(&["run", "go"]);
    assert_eq!(listed(&model), [format!("{long}: About {long}"), "{x}: About {x}".into()]);
    for warning in [
        "a/SKILL.md: its name is not that of its folder",
        "its name is over 64",
        "bare/SKILL.md: it has no `description:`",
        "open/SKILL.md: its front matter never ends",
    ] {
        assert!(output.stderr.contains(warning), "{warning}\n{output}");
    }
}

#[test]
fn the_projects_skill_wins_over_the_users_with_a_warning() {
    let (papr, model) = answering();
    papr.write(".claude/skills/a/SKILL.md", skill("a", ""));
    papr.write(papr.home().join(".agents/skills/a/SKILL.md"), "---\ndescription: Mine\n---\n");
    let output = papr.run(&["run", "go"]);
    assert_eq!(listed(&model), ["a: About a"]);
    assert!(output.stderr.contains(".claude/skills/a/SKILL.md is also named `a`"), "{output}");
}

#[test]
fn linked_folders_load_once_but_a_projects_link_cannot_leave_it() {
    let (papr, model) = answering();
    let (outside, own) = (papr.root().join("dotfiles"), papr.home().join(".claude/skills"));
    papr.write(outside.join("mine/SKILL.md"), skill("mine", ""))
        .write(outside.join("mine/ref.md"), "Ref.");
    papr.write(outside.join("theirs/SKILL.md"), skill("theirs", ""))
        .write(own.join("README.md"), "Hi");
    papr.write(".agents/skills/a/SKILL.md", skill("a", "")).write(".claude/skills/README.md", "Hi");
    symlink(outside.join("mine"), own.join("mine")).unwrap();
    symlink("../../.agents/skills/a", papr.path(".claude/skills/a")).unwrap();
    symlink(".", papr.path(".agents/skills/loop")).unwrap();
    symlink(outside.join("theirs"), papr.path(".agents/skills/theirs")).unwrap();
    let output = papr.run(&["run", "go"]);
    assert_eq!(listed(&model), ["a: About a", "mine: About mine"]);
    assert!(output.stderr.contains("theirs leads outside"), "{output}");
    assert_eq!(output.stderr.matches("Warning").count(), 1, "{output}");
    assert_eq!(papr.tool("skill", json!({"name": "mine", "file": "ref.md"})).ok(), "Ref.\n");
}

#[test]
fn a_skills_files_can_be_read_but_not_changed() {
    let papr = papr();
    let path = ".CodePapr/skills/a/SKILL.md";
    papr.write(path, skill("a", ""))
        .write(".CodePapr/skills/a/references/api.md", "The API.")
        .write("x.md", "X");
    assert!(papr.tool("skill", json!({"name": "a"})).ok().ends_with("reads: references/api.md\n"));
    assert_eq!(
        papr.tool("skill", json!({"name": "a", "file": "references/api.md"})).ok(),
        "The API.\n"
    );
    assert!(
        papr.tool("skill", json!({"name": "a", "file": "../../../x.md"}))
            .failed(1)
            .contains("has no file")
    );
    let edit = json!({"path": path, "search": "Body", "replace": "Text"});
    assert!(papr.tool("edit", edit).failed(1).contains("only the user may change"));
    assert_eq!(papr.read(path), skill("a", ""));
}

#[test]
fn a_skill_can_be_switched_off_or_kept_for_the_user() {
    let (papr, model) = answering();
    let papr = papr.config("[plugins.knowledge]\ndisabled_skills = [\"c\"]");
    for (name, more) in [("a", ""), ("b", "disable-model-invocation: true\n"), ("c", "")] {
        papr.write(format!(".claude/skills/{name}/SKILL.md"), skill(name, more));
    }
    papr.run(&["run", "/skills off a"]).ok();
    assert!(papr.run(&["run", "/skills"]).ok().contains("- a (.claude/skills/a/SKILL.md, off)"));
    for (name, why) in
        [("a", "switched off"), ("b", "Only the user"), ("c", "switched off"), ("z", "no skill")]
    {
        assert!(papr.tool("skill", json!({"name": name})).failed(1).contains(why));
    }
    papr.run(&["run", "/skill b ship it"]).ok();
    assert!(listed(&model).is_empty());
    let prompt = model.last_request().user_texts().concat();
    assert!(prompt.contains("Body of b.") && prompt.contains("ship it"), "{prompt}");

    papr.run(&["run", "/skills on a"]).ok();
    papr.run(&["run", "go"]).ok();
    assert_eq!(listed(&model), ["a: About a"]);
}
