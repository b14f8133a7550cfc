//! Reads journals into who changed what.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::OsString,
    ops::RangeInclusive,
    path::PathBuf,
};

use super::{
    journal::{Line, Record, Rewind, Snapshot},
    objects::Objects,
    tree::{self, Change},
};

/// Why a change that was seen around a command may not be the command's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Background,
    /// Another session changed the same file meanwhile.
    Shared,
    /// The command's end was never seen.
    Cut,
}

pub struct Step<'a> {
    pub id: usize,
    pub turn: u64,
    pub times: RangeInclusive<i64>,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Edit(&'a [Change]),
    Rewind(&'a [Change]),
    /// From one snapshot to the next, while commands ran. With no `after`, it lasts until now.
    Span {
        before: &'a Snapshot,
        after: Option<&'a Snapshot>,
        end: usize,
        doubt: Option<Doubt>,
    },
}

#[derive(Default)]
pub struct History<'a> {
    steps: Vec<Step<'a>>,
    reverted: HashSet<usize>,
    /// The rewinds that can be undone, the latest last.
    pub rewinds: Vec<(usize, &'a Rewind)>,
}

/// Each path's changes in order, with the turn of each.
#[derive(Default)]
pub struct Attributed {
    pub paths: BTreeMap<PathBuf, Vec<Claim>>,
    pub gaps: Vec<String>,
}

pub struct Claim {
    pub change: Change,
    pub turn: u64,
    pub doubt: Option<Doubt>,
}

impl<'a> History<'a> {
    pub fn of(lines: &'a [Line]) -> Self {
        let mut history = Self::default();
        // Each command that runs, with its first line and whether it is in the background.
        let mut running: Vec<(u64, &Line, bool)> = Vec::new();
        let (mut span, mut unfinished) = (None, None);
        for (id, line) in lines.iter().enumerate() {
            let step = |kind| Step { id, turn: line.turn, times: line.time..=line.time, kind };
            let tree = match &line.record {
                Record::Begin { tree, .. } | Record::End { tree, .. } => tree,
                Record::Edit(changes) => {
                    history.steps.push(step(Kind::Edit(changes)));
                    continue;
                }
                Record::Rewind(rewind) => {
                    history.steps.push(step(Kind::Rewind(&rewind.changes)));
                    history.rewinds.extend(rewind.undoes.is_none().then_some((id, rewind)));
                    unfinished = Some(rewind);
                    continue;
                }
                Record::Rewound => {
                    unfinished.take().inspect(|rewind| history.finish(rewind));
                    continue;
                }
            };
            let lost = |(_, began, background): &(u64, &Line, bool)| {
                began.run != line.run || !background && began.turn < line.turn
            };
            if let Some(Step { times, kind: Kind::Span { after, end, doubt, .. }, .. }) =
                span.take().and_then(|span: usize| history.steps.get_mut(span))
            {
                (*after, *end, *times) = (Some(tree), id, *times.start()..=line.time);
                if running.iter().any(|command| !command.2 && !lost(command)) {
                    *doubt = None;
                }
            }
            running.retain(|command| !lost(command));
            match line.record {
                Record::Begin { command, background, .. } => {
                    running.push((command, line, background))
                }
                Record::End { command, .. } => running.retain(|(id, ..)| *id != command),
                _ => {}
            }
            if !running.is_empty() {
                let background = running.iter().all(|command| command.2);
                let doubt = Some(if background { Doubt::Background } else { Doubt::Cut });
                let kind = Kind::Span { before: tree, after: None, end: usize::MAX, doubt };
                span = Some(history.steps.len());
                history.steps.push(Step { times: line.time..=i64::MAX, ..step(kind) });
            }
        }
        history
    }

    fn finish(&mut self, rewind: &Rewind) {
        self.reverted.extend(&rewind.reverts);
        if let Some((_, undone)) = self.rewinds.pop_if(|(id, _)| Some(*id) == rewind.undoes) {
            undone.reverts.iter().for_each(|step| _ = self.reverted.remove(step));
        }
    }

    /// The agent's steps in this turn and later ones that no rewind has taken back.
    pub fn since(&self, turn: u64) -> Vec<&Step<'a>> {
        let stands = |step: &&Step| {
            step.turn >= turn
                && !self.reverted.contains(&step.id)
                && !matches!(step.kind, Kind::Rewind(_))
        };
        self.steps.iter().filter(stands).collect()
    }

    /// What the steps changed, less what other sessions account for. `now` takes a snapshot.
    pub fn attribute(
        &self,
        steps: &[&Step],
        others: &[History],
        objects: &Objects,
        now: impl Fn() -> Snapshot,
    ) -> Attributed {
        let mut found = Attributed::default();
        // For each path, the last line up to which a command's change includes the edits made while it ran.
        let mut covered = HashMap::<OsString, usize>::new();
        for step in steps {
            let mut claim = |change: Change, doubt| {
                let claims = found.paths.entry(change.path.clone().into()).or_default();
                claims.push(Claim { change, turn: step.turn, doubt });
            };
            let (before, after, end, doubt) = match step.kind {
                Kind::Span { before, after, end, doubt } => (before, after, end, doubt),
                Kind::Edit(changes) | Kind::Rewind(changes) => {
                    let own = |change: &&Change| {
                        covered.get(&change.path).is_none_or(|end| *end < step.id)
                    };
                    changes.iter().filter(own).for_each(|change| claim(change.clone(), None));
                    continue;
                }
            };
            let changes = match step.between(objects, before, &after.cloned().unwrap_or_else(&now))
            {
                Ok(changes) if changes.is_empty() => continue,
                Ok(changes) => changes,
                Err(gap) => {
                    if doubt != Some(Doubt::Background) && !found.gaps.contains(&gap) {
                        found.gaps.push(gap);
                    }
                    continue;
                }
            };
            let overlaps = |other: &&Step| {
                other.times.start() <= step.times.end() && step.times.start() <= other.times.end()
            };
            let foreign = others.iter().flat_map(|other| &other.steps).filter(overlaps);
            let foreign = Meanwhile::of(foreign, objects);
            let own = self.steps.iter().filter(|own| step.id < own.id && own.id < end);
            let own = Meanwhile::of(own, objects);
            for change in changes {
                if foreign.explains(&change) || own.explains(&change) {
                    continue;
                }
                let shared = foreign.0.contains_key(&change.path).then_some(Doubt::Shared);
                let doubt = if doubt.is_some() { doubt } else { shared };
                if doubt.is_none() {
                    covered.insert(change.path.clone(), end);
                }
                claim(change, doubt);
            }
        }
        found
    }
}

impl Step<'_> {
    fn between(
        &self,
        objects: &Objects,
        before: &Snapshot,
        after: &Snapshot,
    ) -> Result<Vec<Change>, String> {
        let off = |why: &String| format!("what a command changed, because {why}");
        let (before, after) = (before.as_ref().map_err(off)?, after.as_ref().map_err(off)?);
        tree::diff(objects, *before, *after, *self.times.start())
            .map_err(|error| off(&error.message))
    }
}

/// The net change to each path that other steps made while a command ran.
struct Meanwhile(HashMap<OsString, Change>);

impl Meanwhile {
    fn of<'a>(steps: impl Iterator<Item = &'a Step<'a>>, objects: &Objects) -> Self {
        let mut net = HashMap::<_, Change>::new();
        for step in steps {
            let changes = match step.kind {
                Kind::Edit(changes) | Kind::Rewind(changes) => changes
                    .iter()
                    .map(|change| Change { by_command: false, ..change.clone() })
                    .collect(),
                Kind::Span { before, after: Some(after), doubt: None, .. } => {
                    step.between(objects, before, after).unwrap_or_default()
                }
                Kind::Span { .. } => continue,
            };
            for change in changes {
                let known = net
                    .entry(change.path.clone())
                    .or_insert(Change { after: change.before, ..change.clone() });
                // Where one edit does not start from the last, something else wrote in between.
                known.by_command |= change.by_command || !same_content(known.after, change.before);
                known.after = change.after;
            }
        }
        Self(net)
    }

    /// Whether edits alone led from the one version to the other.
    fn explains(&self, change: &Change) -> bool {
        self.0.get(&change.path).is_some_and(|net| {
            !net.by_command
                && net.before == change.before
                && if net.before == tree::Version::Absent {
                    same_content(net.after, change.after)
                } else {
                    net.after == change.after
                }
        })
    }
}

/// An edit is recorded before it happens, when a new file's mode is still a guess.
fn same_content(a: tree::Version, b: tree::Version) -> bool {
    std::mem::discriminant(&a) == std::mem::discriminant(&b) && a.id() == b.id()
}
