//! Compaction, and the `history` tool.

use std::sync::atomic::{AtomicUsize, Ordering};

use papr_test_kit::{Model, Papr, Request, Turn, Wire, json};

use crate::papr;

const WINDOW: usize = 32_000;

/// The model's rounds come from `work`, by their number, and its summaries from `summarise`.
fn start(
    work: impl Fn(usize) -> Turn + Send + Sync + 'static,
    summarise: impl Fn(&Request) -> Turn + Send + Sync + 'static,
) -> (Papr, Model) {
    let round = AtomicUsize::new(0);
    let model = Model::from_fn(move |request| match is_summary(request) {
        true => summarise(request),
        false => work(round.fetch_add(1, Ordering::SeqCst)),
    });
    let papr = papr().with(&model).env("PAPR_CONTEXT_TOKENS", WINDOW.to_string());
    papr.write("big.txt", "a line of some length\n".repeat(600));
    (papr.config("[plugins.memory]\nmodel = \"\""), model)
}

fn is_summary(request: &Request) -> bool {
    request.text().contains("You write the notes")
}

fn notes(_: &Request) -> Turn {
    Turn::text("NOTES of the work.")
}

fn read(path: &str) -> Turn {
    Turn::call("read", json!({"path": path}))
}

/// A round whose remark goes into the skeleton, and so makes that grow.
fn remark(round: usize) -> Turn {
    Turn::text(format!("Step {round}: {}", "so far so good. ".repeat(16)))
        .and_call("list", json!({}))
}

fn compactions(papr: &Papr) -> usize {
    papr.run(&["sessions", "show"]).ok().matches("was compacted here").count()
}

fn assert_calls_have_results(request: &Request) {
    let mut open = Vec::new();
    for message in request.messages() {
        if message["role"] == "tool" {
            assert_eq!(open.remove(0), message["tool_call_id"]);
            continue;
        }
        assert!(open.is_empty());
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            serde_json::from_str::<serde_json::Value>(
                call["function"]["arguments"].as_str().unwrap(),
            )
            .unwrap();
            open.push(call["id"].clone());
        }
    }
    assert!(open.is_empty());
}

#[test]
fn a_turn_of_a_thousand_rounds_stays_in_a_small_window_and_keeps_its_prefix() {
    let work = |round| match round {
        1000 => Turn::text("All done."),
        _ => Turn::text(format!("Round {round} of the survey."))
            .and_call("read", json!({"path": "a.txt"})),
    };
    let (papr, model) = start(work, notes);
    papr.write("a.txt", "x".repeat(900));
    let prompt = "Survey every file,\n  and keep  this spacing.";
    assert_eq!(papr.run(&["run", "--max-rounds", "2000", prompt]).ok(), "All done.\n");

    let requests = model.requests();
    // No tokenizer gives fewer than three bytes a token for such text.
    assert!(requests.iter().all(|request| request.body.len() < WINDOW * 3 + 10_000));
    let (summaries, rounds): (Vec<_>, Vec<_>) = requests.into_iter().partition(is_summary);
    let epochs: Vec<_> = rounds.windows(2).filter(|pair| !pair[1].extends(&pair[0])).collect();
    assert_eq!((rounds.len(), epochs.len()), (1001, compactions(&papr)));
    assert!(
        !summaries.is_empty() && summaries.len() * 3 < epochs.len(),
        "{} of {}",
        summaries.len(),
        epochs.len()
    );
    for pair in epochs {
        assert!(pair[1].user_texts()[0].contains(prompt));
        assert_calls_have_results(&pair[1]);
    }
}

#[test]
fn ten_compactions_keep_the_rules_the_changes_the_failures_and_the_task_in_hand() {
    let work = |round| match round {
        0 => Turn::call("write", json!({"path": "web/new.js", "content": "1"}))
            .and_call("bash", json!({"command": "echo no such target; exit 3"}))
            .and_call("bash", json!({"command": "test -e later"}))
            .and_call("bash", json!({"command": "touch later"}))
            .and_call("bash", json!({"command": "test -e later"}))
            .and_call("skill", json!({"name": "ship"})),
        1 => Turn::text("The parser is fixed."),
        2 => Turn::call(
            "todo",
            json!({"tasks": [{"id": "a", "title": "Port the lexer"}, {"id": "b", "title": "Port the rest"}]}),
        ),
        3 => Turn::call("todo", json!({"updates": [{"id": "a", "status": "completed"}]})),
        4..50 => read("big.txt"),
        50 => Turn::call("history", json!({"query": "SUCH target"})),
        _ => Turn::text("Done."),
    };
    let (papr, model) = start(work, notes);
    papr.write("AGENTS.md", "Root rule.").write("web/AGENTS.md", "Web rule.");
    papr.write(
        ".agents/skills/ship/SKILL.md",
        "---\ndescription: Ships\n---\nTag before you push.",
    );
    let log = "The log goes on. ".repeat(700);
    papr.run(&["run", &format!("Fix the parser. {log}Do not touch vendor/. {log}")]).ok();
    papr.run(&["run", "-c", "Now port it all to Zig."]).ok();

    assert!(compactions(&papr) >= 10, "{}", compactions(&papr));
    let rounds: Vec<_> = model.requests().into_iter().filter(|sent| !is_summary(sent)).collect();
    let request = &rounds[50];
    let seen = request.system() + &request.user_texts().concat();
    for kept in [
        "Do not touch vendor/.",
        "Now port it all to Zig.",
        "- web/new.js",
        "- echo no such target; exit 3 → no such target [Exit code 3]",
        "- test -e later (passed later)",
        "a. [completed] Port the lexer\nb. [running] Port the rest",
        "Tag before you push.",
        "Root rule.",
        "Web rule.",
        "`history`",
    ] {
        assert_eq!(seen.matches(kept).count(), 1, "{kept}\n{seen}");
    }
    assert!(rounds[51].last_result().contains("result of bash: no such target"));
}

#[test]
fn compact_needs_no_model_for_a_skeleton_and_history_reads_what_it_folded() {
    let work = |round| match round {
        0 | 2 => read("big.txt").reasoning("Hmm."),
        1 | 3 => Turn::text(format!("Answer {round}.")).reasoning("Aha."),
        4 => Turn::call("history", json!({"entry": 3})),
        _ => Turn::text("Done."),
    };
    let (papr, model) = start(work, notes);
    let papr = papr.wire(Wire::Anthropic);
    assert!(papr.run(&["run", "/compact"]).failed(1).contains("already as short"));
    papr.run(&["run", "First question"]).ok();
    papr.run(&["run", "-c", "Second question"]).ok();
    assert!(papr.run(&["run", "-c", "/compact"]).ok().starts_with("Compacted from about"));
    papr.run(&["run", "-c", "Third question"]).ok();

    let request = model.request(4);
    let summary = &request.user_texts()[0];
    assert!(
        summary.contains("User: First question\nYou called: read ×1\nYou: Answer 1."),
        "{summary}"
    );
    assert_eq!(request.assistant_texts(), ["Answer 3."]);
    assert!(model.request(3).text().contains("sealed:") && !request.text().contains("sealed:"));
    assert_eq!(model.request(5).last_result(), "[3] user:\nFirst question");
}

#[test]
fn a_summary_that_is_empty_cut_failed_or_cancelled_leaves_the_history() {
    let work = |round| if round == 0 { read("big.txt") } else { Turn::text("Done.") };
    let (papr, model) = start(work, |request| match request.text() {
        text if text.contains("this: empty") => Turn::text(" "),
        text if text.contains("this: cut") => Turn::text("Half").at_limit(),
        text if text.contains("this: failed") => Turn::error(400, "down"),
        text if text.contains("this: cancelled") => Turn::text("Half").then_stall(),
        _ => notes(request),
    });
    papr.run(&["run", "go"]).ok();
    for (how, why) in [("empty", "was empty"), ("cut", "was cut short"), ("failed", "down")] {
        assert!(papr.run(&["run", "-c", &format!("/compact {how}")]).failed(1).contains(why));
    }
    let running = papr.spawn(&["run", "-c", "/compact cancelled"]);
    model.wait_for_requests(6);
    running.signal("INT");
    running.wait().failed(130);
    papr.run(&["run", "-c", "go on"]).ok();
    assert!(model.last_request().extends(&model.request(1)));

    papr.run(&["run", "-c", "/compact the parser"]).ok();
    papr.run(&["run", "-c", "go on"]).ok();
    assert!(model.last_request().user_texts()[0].contains("NOTES of the work."));
}

#[test]
fn a_long_turn_outlives_a_model_that_cannot_summarise() {
    let work = |round| if round < 250 { remark(round) } else { Turn::text("Done.") };
    let (papr, model) = start(work, |_| Turn::text(""));
    let output = papr.run(&["run", "Keep the API as it is."]);
    assert!(
        output.ok() == "Done.\n" && output.stderr.contains("The oldest details are left out"),
        "{output}"
    );
    assert!(model.last_request().user_texts()[0].contains("Keep the API as it is."));
}

#[test]
fn a_summary_request_that_overflows_is_sent_again_shorter() {
    let work = |round| if round < 250 { remark(round) } else { Turn::text("Done.") };
    let (papr, model) = start(work, |request| match request.body.len() {
        ..10_000 => notes(request),
        _ => Turn::error(400, "prompt is too long"),
    });
    let output = papr.run(&["run", "go"]);
    assert!(output.ok() == "Done.\n" && !output.stderr.contains("Warning"), "{output}");
    assert!(
        model.requests().iter().any(|request| is_summary(request) && request.body.len() > 10_000)
    );
    assert!(model.last_request().user_texts()[0].contains("NOTES of the work."));
}

#[test]
fn results_that_overflow_the_window_at_once_are_dropped_with_their_calls() {
    let many =
        (0..9).fold(read("big.txt"), |turn, _| turn.and_call("read", json!({"path": "big.txt"})));
    let (papr, model) =
        start(move |round| if round == 0 { many.clone() } else { Turn::text("Done.") }, notes);
    papr.run(&["run", "Read it all"]).ok();
    assert_calls_have_results(&model.request(1));
    assert!(model.request(1).user_texts()[0].contains("too large to keep"));
}

#[test]
fn what_cannot_be_made_to_fit_stops_the_turn_with_its_cause_and_not_the_session() {
    let (papr, model) = start(|_| Turn::text("Done."), notes);
    let output = papr.run_with_input(&["run", "-"], "A long paste. ".repeat(10_000));
    assert!(output.failed(3).contains("does not fit"), "{output}");
    assert!(model.requests().is_empty());
    assert_eq!(papr.run(&["run", "-c", "Sorry. Just say done."]).ok(), "Done.\n");

    let output = papr.env("PAPR_CONTEXT_TOKENS", "2000").run(&["run", "go"]);
    assert!(output.failed(3).contains("the instructions and tools alone take"), "{output}");
}

#[test]
fn forty_long_turns_give_a_bounded_summary_that_keeps_every_rule() {
    let answer = |round| Turn::text(format!("Answer {round}. {}", "It went well. ".repeat(200)));
    let (papr, model) = start(answer, notes);
    let mut random = fastrand::Rng::with_seed(1);
    for turn in 0..40 {
        let mut paste = || "é漢🙂 pasted. ".repeat(random.usize(..600));
        papr.run(
            &[
                &["run"],
                &["-c"][..usize::from(turn > 0)],
                &[&format!("Task {turn}. {}Never touch m{turn}. {}", paste(), paste())],
            ]
            .concat(),
        )
        .ok();
    }
    let request = model.last_request();
    let summary = &request.user_texts()[0];
    assert!(summary.starts_with("<summary>") && summary.len() < WINDOW, "{}", summary.len());
    for turn in 0..40 {
        assert!(request.text().contains(&format!("Never touch m{turn}.")), "{turn}\n{summary}");
    }
}
