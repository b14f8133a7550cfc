//! Judges whether a command should ask first. It reads only the command line, so it is a second line of defence:
//! the sandbox is the boundary.

mod files;
mod parse;
mod rules;
mod script;
mod step;
mod words;
mod wrappers;

use std::path::Path;

use papr_protocol::Right;

use step::Step;

/// As the last word of a remembered rule, stands for any further arguments.
const ANY: &str = "...";

pub struct Context<'a> {
    pub workspace: &'a Path,
    /// Where the command starts.
    pub folder: &'a Path,
    pub home: &'a Path,
    /// What the session holds.
    pub rights: &'a [Right],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Destructive,
    Network,
    Privilege,
    AppControl,
    Credential,
    /// What it runs cannot be told from its text.
    Unparsed,
}

impl Class {
    /// By its name in the data files.
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "destructive" => Self::Destructive,
            "network" => Self::Network,
            "privilege" => Self::Privilege,
            "app-control" => Self::AppControl,
            "credential" => Self::Credential,
            "unparsed" => Self::Unparsed,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Risk {
    pub class: Class,
    /// A sentence for the user.
    pub reason: String,
    /// Its effect stays inside the sandbox and the workspace, so `--yes` may approve it.
    pub contained: bool,
    /// The right that allows exactly this command.
    pub need: Right,
    /// Rules that allow it and others like it, such as `command:git push ...`.
    pub wider: Vec<Right>,
}

/// One reason to ask.
struct Finding {
    class: Class,
    /// What the step does, as in "deletes a folder".
    effect: String,
    contained: bool,
    /// The leading words that name the kind of command, if a rule for all of that kind makes sense.
    kind: Option<String>,
}

impl Finding {
    fn new(class: Class, effect: impl Into<String>, contained: bool) -> Self {
        Self { class, effect: effect.into(), contained, kind: None }
    }
}

/// Why a command must ask first, if it must.
pub fn assess(argv: &[String], context: &Context) -> Option<Risk> {
    let mut line = command_line(argv);
    if line.ends_with(ANY) {
        // Remembering it must not make a rule for other commands.
        line.push(';');
    }
    let need = Right::Command(line);
    if context.rights.contains(&need) {
        return None;
    }
    let steps = script::steps(argv, context.folder, context.home);
    let files = files::Judge::new(context, &steps);
    let mut found = Vec::new();
    for step in &steps {
        let allowed = context.rights.iter().any(|right| allows(right, step));
        let own = (!allowed)
            .then(|| rules::judge(step, context.rights).into_iter().chain(files.of_program(step)));
        let findings = own.into_iter().flatten().chain(files.of_any(step));
        found.extend(findings.map(|finding| (step, finding)));
    }
    let (step, worst) = found.iter().min_by_key(|(_, finding)| finding.contained)?;
    let kind = worst.kind.as_ref().filter(|_| found.len() == 1);
    let subject =
        if step.words.join(" ") == command_line(argv) { "It".into() } else { step.shown() };
    Some(Risk {
        class: worst.class,
        reason: format!("{subject} {}", worst.effect),
        contained: worst.contained,
        need,
        wider: kind.map(|kind| Right::Command(format!("{kind} {ANY}"))).into_iter().collect(),
    })
}

/// What the git commands that a command runs in the foreground may do.
#[derive(Debug, Clone, Copy, Default)]
pub struct GitUse {
    pub writes_gitdir: bool,
    pub checks_out: bool,
    pub makes_repository: bool,
}

pub fn git_use(argv: &[String]) -> GitUse {
    use crate::secrets::listed;
    let reading = "blame cat-file describe diff grep log ls-files ls-tree rev-list rev-parse shortlog show status";
    let recording =
        "add apply branch clean clone commit config fetch gc init mv push remote rm tag worktree";
    let mut found = GitUse::default();
    if !argv.iter().any(|word| word.contains("git")) {
        return found;
    }
    let root = Path::new("/");
    for step in script::steps(argv, root, root)
        .iter()
        .filter(|step| step.program() == "git" && !step.background)
    {
        if let Some(verb) = step.operands().next().filter(|verb| !listed(reading, verb)) {
            found.writes_gitdir = true;
            found.checks_out |= !listed(recording, verb);
            found.makes_repository |= listed("clone init", verb);
        }
    }
    found
}

/// A command as its user would type it: the script of `bash -c SCRIPT`, else the quoted words.
pub fn command_line(argv: &[String]) -> String {
    match argv {
        [shell, flag, script] if flag == "-c" && wrappers::is_shell(step::base_name(shell)) => {
            script.trim().to_owned()
        }
        _ => argv.iter().map(|word| words::quote(word)).collect::<Vec<_>>().join(" "),
    }
}

/// Whether a remembered rule names this step: the same words, or the same first words and then [`ANY`].
fn allows(right: &Right, step: &Step) -> bool {
    let Right::Command(rule) = right else { return false };
    let mut rule: Vec<_> = rule.split_ascii_whitespace().collect();
    let open = rule.pop_if(|last| *last == ANY).is_some();
    let words = if open { step.words.get(..rule.len()) } else { Some(&step.words[..]) };
    !rule.is_empty() && words.is_some_and(|words| words == rule)
}

#[cfg(test)]
mod tests;
