//! Judges a step by its program and arguments, with the rules of rules.txt.

use std::{collections::HashMap, sync::LazyLock};

use papr_protocol::Right;

use super::{
    Class, Finding,
    step::{Input, Opaque, Step, UNKNOWN, base_name},
    words::OWN_JOB,
    wrappers::is_shell,
};
use crate::secrets::listed;

struct Rule {
    /// None lets the step pass.
    class: Option<Class>,
    contained: bool,
    effect: &'static str,
    terms: &'static str,
}

/// By program, in the file's order.
static RULES: LazyLock<HashMap<&str, Vec<Rule>>> = LazyLock::new(|| {
    let mut rules: HashMap<_, Vec<_>> = HashMap::with_capacity(512);
    let (mut class, mut contained, mut effect) = (None, false, "");
    for line in
        include_str!("rules.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        if let Some((heading, text)) = line.strip_prefix('[').and_then(|line| line.split_once(']'))
        {
            (contained, effect) = (heading.ends_with(" contained"), text.trim());
            class = Class::named(heading.trim_end_matches(" contained"));
            continue;
        }
        let (programs, terms) = line.split_once(' ').unwrap_or((line, ""));
        for program in programs.split('|') {
            rules.entry(program).or_default().push(Rule { class, contained, effect, terms });
        }
    }
    rules
});

pub fn judge(step: &Step, rights: &[Right]) -> Option<Finding> {
    let mut finding = match step.opaque {
        Some(Opaque::Syntax) => Some(Finding::new(
            Class::Unparsed,
            "cannot be parsed, so what it runs is unknown",
            true,
        )),
        Some(Opaque::Computed) => Some(Finding::new(
            Class::Unparsed,
            "runs code that is put together only as it runs",
            true,
        )),
        Some(Opaque::Downloaded) => {
            Some(Finding::new(Class::Network, "runs code straight from the network", false))
        }
        None => by_rule(step).or_else(|| by_signal(step)).or_else(|| by_name(step)),
    }?;
    // These findings know no path, so only the sandbox keeps their effect in.
    let is_unknown = finding.class == Class::Unparsed;
    finding.contained &=
        !(rights.contains(&Right::Unconfined) || is_unknown && rights.contains(&Right::Network));
    Some(finding)
}

fn by_rule(step: &Step) -> Option<Finding> {
    // `mkfs.ext4` is `mkfs`, and `vercel@latest` is `vercel`.
    let own = RULES.get(step.program().split(['.', '@']).next()?);
    // The verbs of a project's own program say nothing of what it reaches.
    let general = RULES
        .get("*")
        .filter(|_| !step.wraps && step.words.first().is_some_and(|word| !word.contains('/')));
    let rehearses = |word: &String| {
        word.starts_with("--dry-run") && !word.ends_with("=none") && !word.ends_with("=false")
    };
    let only_asks = step.arguments().last().is_some_and(|word| listed("--help --version", word));
    if (only_asks || step.arguments().iter().any(rehearses)) && step.program() != "sudo" {
        return None;
    }
    let operands: Vec<_> = step.operands().collect();
    let rule =
        own.into_iter().chain(general).flatten().find(|rule| fits(rule.terms, step, &operands))?;
    let verbs = rule.terms.split_ascii_whitespace().filter(|term| is_positional(term)).count();
    // A rule for the whole kind is offered only where it would allow nothing worse than this step.
    let whole =
        verbs > 0 && rule.terms.split(' ').all(|term| is_positional(term) || term.starts_with('!'));
    let kind = step.words.get(..=verbs).filter(|words| whole && words[1..] == operands[..verbs]);
    Some(Finding {
        kind: kind.map(|words| words.join(" ")),
        ..Finding::new(rule.class?, rule.effect, rule.contained)
    })
}

fn is_positional(term: &str) -> bool {
    !term.starts_with(['!', '-', '@', '~', '<', '^'])
}

fn fits(terms: &str, step: &Step, operands: &[&str]) -> bool {
    let mut next = operands.iter();
    terms.split_ascii_whitespace().all(|term| match term.strip_prefix('!') {
        Some(term) => !holds(term, step),
        None if is_positional(term) => next.next().is_some_and(|operand| is_one_of(term, operand)),
        None => holds(term, step),
    })
}

fn is_one_of(patterns: &str, word: &str) -> bool {
    patterns.split('|').any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => word.starts_with(start),
        None => pattern == word,
    })
}

fn holds(term: &str, step: &Step) -> bool {
    match term.split_at(1) {
        ("@", patterns) => step.arguments().iter().any(|word| is_one_of(patterns, word)),
        ("~", phrases) => {
            let mut text = step.arguments().join(" ");
            match &step.input {
                Input::Text(input) => text += &format!(" {input}"),
                Input::Pipe(from) => text += &format!(" {}", from.concat().join(" ")),
                Input::None => {}
            }
            let text = text.to_lowercase().split_whitespace().collect::<Vec<_>>().join("·");
            phrases.split('|').any(|phrase| text.contains(phrase))
        }
        ("^", verbs) => {
            let leading = step.arguments().iter().take_while(|word| !word.starts_with('-')).take(3);
            leading.flat_map(|word| word.split([':', '.'])).any(|word| is_one_of(verbs, word))
        }
        ("<", "local>") => is_local(step),
        _ => step.has(term),
    }
}

/// Whether it names an address on the session's own loopback, and no other.
fn is_local(step: &Step) -> bool {
    let is_loopback = |word: &str| {
        let address = word.split_once("://").map_or(word, |(_, rest)| rest);
        let host = address.split(['/', '?']).next().unwrap_or_default();
        let host = host.rsplit('@').next().unwrap_or_default();
        host.starts_with("[::1]")
            || listed("localhost 127.0.0.1 0.0.0.0", host.split(':').next().unwrap_or_default())
    };
    let is_url = |word: &&str| {
        word.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(char::is_alphabetic))
    };
    step.operands().any(is_loopback) && step.operands().filter(is_url).all(is_loopback)
}

/// A script's content is not read, but its name may tell.
fn by_name(step: &Step) -> Option<Finding> {
    let script = if is_shell(step.program()) { step.operands().next()? } else { step.program() };
    let stem = base_name(script).strip_suffix(".sh")?;
    let ships =
        stem.split(['-', '_']).next().is_some_and(|word| listed("deploy publish release", word));
    ships.then(|| {
        Finding::new(Class::Network, "looks like a script that publishes or deploys", false)
    })
}

/// `kill` may name the script's own jobs and single processes, but not all, the first, or those that a search finds.
fn by_signal(step: &Step) -> Option<Finding> {
    if step.program() != "kill" || step.has("-0|-l") {
        return None;
    }
    let targets =
        step.arguments().iter().enumerate().filter(|(at, word)| *at > 0 || !word.starts_with('-'));
    let is_broad = |word: &str| word != OWN_JOB && (word.contains(UNKNOWN) || listed("1 -1", word));
    let broad = targets.map(|(_, word)| word).any(|word| is_broad(word));
    broad.then(|| {
        Finding::new(Class::AppControl, "stops processes that it may not have started", false)
    })
}
