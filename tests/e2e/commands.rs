//! Slash commands, built in and custom.

use papr_test_kit::{Model, Turn, json};

use crate::{
    instructions::{answering, as_saved},
    papr,
};

/// The last request's last message.
fn prompt(model: &Model) -> String {
    model.last_request().user_texts().pop().unwrap()
}

#[test]
fn help_lists_every_command_at_no_cost() {
    let (papr, model) = answering();
    papr.write(
        ".CodePapr/commands/git/sync.md",
        "---\ndescription: Pull: then push\nargument-hint: [a] [b]\n---\nSync",
    );
    papr.write(".CodePapr/commands/broken.md", "---\ndescription: x\n");
    let output = papr.run(&["run", "/help"]);
    let has = |usage: &str, what: &str| {
        output.ok().lines().any(|line| line.starts_with(usage) && line.ends_with(what))
    };
    assert!(
        has("/git:sync [a] [b] ", "Pull: then push")
            && has("/review [what] ", "faults")
            && has("/compact", "")
    );
    assert_eq!(
        output.stderr.matches("broken.md: its front matter never ends").count(),
        1,
        "{output}"
    );
    assert_eq!(papr.run(&["run", "/commands"]).ok(), output.stdout);
    assert!(papr.run(&["run", "/nope"]).failed(1).contains("There is no command /nope"));
    assert!(model.requests().is_empty());
}

#[test]
fn built_in_prompts_take_the_argument_and_choose_their_model() {
    let (papr, model) = answering();
    let papr = papr.env("PAPR_FAST_MODEL", "quick");
    for (names, id) in [
        ("review fix test explain diagnose refactor doc new optimize build", Model::ID),
        ("search lint clean commit summary", "quick"),
    ] {
        for name in names.split(' ') {
            papr.run(&["run", &format!("/{name} src/a.rs")]).ok();
            assert!(prompt(&model).ends_with(".\n\nsrc/a.rs"), "{}", prompt(&model));
            assert_eq!(model.last_request().model(), id);
        }
    }
    papr.run(&["run", "-c", "thanks"]).ok();
    assert_eq!(model.last_request().model(), Model::ID);
}

#[test]
fn a_template_is_filled_in_once_however_it_was_saved() {
    let (papr, model) = answering();
    let template =
        "---\nmodel: other\n---\n$1|$2|$3|$9|\\$1|$100 me@x.io @sam\nSee @$1. All: $ARGUMENTS\n";
    papr.write("a.md", "```\n$1 !`date`\n```\n").write("b.md", "Unwanted");
    for bytes in as_saved(template) {
        papr.write(".CodePapr/commands/look.md", bytes);
        papr.run(&["run", "/look a.md \"@b.md $2\" don't"]).ok();
        let expected = "a.md|@b.md $2|don't||$1|$100 me@x.io @sam\nSee a.md. All: a.md \"@b.md $2\" don't\n\n\
            a.md:\n````\n```\n$1 !`date`\n```\n````";
        assert_eq!(
            (prompt(&model), model.last_request().model()),
            (expected.into(), "other".into())
        );
    }
}

#[test]
fn a_template_attaches_no_secret_and_nothing_from_outside() {
    let (papr, model) = answering();
    papr.write(".env", "A=PRIVATE").write(papr.root().join("x.txt"), "PRIVATE");
    papr.write(".CodePapr/commands/look.md", "@.env @../x.txt @gone.txt");
    let output = papr.run(&["run", "/look"]);
    assert_eq!(prompt(&model), "@.env @../x.txt @gone.txt");
    assert_eq!(output.stderr.matches("is not attached").count(), 3, "{output}");
}

#[test]
fn a_projects_shell_command_waits_for_trust_and_again_once_it_changes() {
    let (papr, model) = answering();
    let path = ".CodePapr/commands/status.md";
    papr.write(path, "Now: !`touch ran; echo clean`");
    assert!(papr.run(&["run", "/status"]).failed(1).contains("papr trust"));
    assert!(!papr.exists("ran") && model.requests().is_empty());
    papr.run(&["trust", "--yes"]).ok();
    papr.run(&["run", "/status"]).ok();
    assert_eq!(prompt(&model), "Now: clean");
    papr.write(path, "Now: !`echo changed`").run(&["run", "/status"]).failed(1);
}

#[test]
fn arguments_reach_the_users_own_shell_command_as_text() {
    let (papr, model) = answering();
    papr.write(papr.papr_home().join("commands/say.md"), "!`echo \"$1\"` / !`echo $ARGUMENTS`");
    papr.run(&["run", "/say \"it's $(touch ran)\"; touch ran"]).ok();
    assert_eq!(prompt(&model), "it's $(touch ran) / \"it's $(touch ran)\"; touch ran");
    assert!(!papr.exists("ran"));
}

#[test]
fn a_file_can_replace_a_built_in_prompt_but_no_other_command() {
    let (papr, model) = answering();
    papr.write(".CodePapr/commands/review.md", "Ours")
        .write(".CodePapr/commands/usage.md", "Ours too");
    papr.write(papr.papr_home().join("commands/review.md"), "Mine");
    papr.run(&["run", "/review"]).ok();
    let output = papr.run(&["run", "/usage"]);
    assert!(
        output.ok().contains("Cache hits") && output.stderr.contains("/usage belongs to"),
        "{output}"
    );
    assert_eq!((prompt(&model), model.requests().len()), ("Ours".into(), 1));
}

#[test]
fn a_command_hands_its_prompt_to_the_agent_that_it_names() {
    let (papr, model) = answering();
    papr.write(".CodePapr/commands/check.md", "---\nagent: critic\n---\nCheck $1")
        .write("AGENTS.md", "Use tabs.");
    assert!(papr.run(&["run", "/check a"]).failed(1).contains("There is no agent `critic`"));
    for tools in [" Read, grep", " [read, grep]", "\n  read: true\n  grep: true\n  bash: false"] {
        papr.write(
            ".CodePapr/agents/critic.md",
            format!("---\nmodel: other\ntools:{tools}\n---\nYou find fault."),
        );
        assert_eq!(papr.run(&["run", "/check a"]).ok(), "Done.\n");
        let request = model.last_request();
        assert!(
            request.system().starts_with("You find fault.")
                && request.system().contains("Use tabs.")
        );
        assert_eq!((prompt(&model), request.model()), ("Check a".into(), "other".into()));
        assert_eq!(request.tool_names(), ["grep", "read"]);
    }
}

#[test]
fn init_writes_instructions_but_replaces_them_only_if_told_to() {
    let write = Turn::call("write", json!({"path": "AGENTS.md", "content": "Use make."}));
    let model = Model::new([write, Turn::text("Wrote it."), Turn::text("Fine as it is.")]);
    let papr = papr().with(&model);
    papr.run(&["run", "/init"]).ok();
    assert!(prompt(&model).starts_with("Write AGENTS.md"));
    assert!(papr.run(&["run", "/init"]).failed(1).contains("/init -f"));
    papr.run(&["run", "/init -f"]).ok();
    assert!(model.last_request().system().contains("Use make."));
}

#[test]
fn usage_and_context_show_what_was_spent_and_what_fills_the_window() {
    let read = Turn::call("read", json!({"path": "a.txt"})).usage(4000, 100);
    let model = Model::new([read, Turn::text("Done.").usage_cached(16_000, 100, 4000)]);
    let papr = papr().with(&model).config(crate::sessions::PRICED);
    papr.write("a.txt", "a line of some length\n".repeat(1500)).run(&["run", "go"]).ok();
    let words = |command| {
        papr.run(&["run", "-c", command]).ok().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let usage = words("/usage");
    let spent =
        "Input 20,000 tokens Cache hits 4,000 (20%) Cache writes 0 Output 200 tokens Cost $1.84";
    assert!(usage.contains(spent), "{usage}");
    let context = words("/context");
    assert!(context.contains("of 128,000 tokens (12%) Results of read"), "{context}");
}
