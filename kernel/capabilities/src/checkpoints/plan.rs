//! Works out what each file must become for the agent's changes to be gone and everyone else's to stay.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use papr_protocol::{Error, ErrorKind, FileAction, Result, RewoundFile};

use super::{
    history::{Claim, Doubt},
    objects::{Id, Objects, children},
    tree::{Change, Version},
};

#[derive(Default)]
pub struct Plan {
    /// From what is there to what will be, each folder before its content.
    pub moves: Vec<Change>,
    pub files: Vec<RewoundFile>,
}

const MOVED_IN: &str = "moved here from a place that is not saved, so it may be the only copy";

/// A path that stays as it is, and why.
type Stays = (FileAction, String);

struct Move {
    change: Change,
    merged: bool,
}

/// `switched` says why the files now belong to another branch, if they do.
pub fn plan(
    workspace: &Path,
    objects: &Objects,
    paths: &BTreeMap<PathBuf, Vec<Claim>>,
    overwrite: &[PathBuf],
    switched: Option<&str>,
) -> Result<Plan> {
    let mut plan = Plan::default();
    let mut report = |path: &Path, folder, (action, reason): Stays| {
        let path = format!("{}{}", path.display(), if folder { "/" } else { "" });
        plan.files.push(RewoundFile { path, action, reason });
    };
    let mut moves = BTreeMap::new();
    for (path, claims) in paths {
        let real = workspace.join(path);
        let now = current(&real, |bytes| Ok(Id::of(&bytes)))?;
        let forced = overwrite.iter().any(|above| real.starts_with(above));
        let first = claims[0].change.before;
        let subject = Subject { objects, real: &real, now };
        match subject.settle(claims, forced) {
            Ok(after) if after == now => {}
            Ok(_) if let Some(why) = switched.filter(|_| !forced && path.is_relative()) => {
                report(path, now.is_folder() || first.is_folder(), conflict(why));
            }
            Ok(after) => {
                let by_command = claims.iter().any(|claim| claim.change.by_command);
                let change = Change { by_command, ..Change::new(path, now, after) };
                let merged = now.id().is_some() && after.id().is_some() && after.id() != first.id();
                moves.insert(path.as_path(), Move { change, merged });
            }
            Err(stays) => report(path, now.is_folder() || first.is_folder(), stays),
        }
    }

    // A folder goes only if nothing will be left in it, so the deepest are settled first.
    let (mut leaving, mut needed) = (HashSet::new(), HashSet::new());
    for path in paths.keys().rev() {
        let Some(Move { change, .. }) = moves.get(path.as_path()) else { continue };
        let real = workspace.join(path);
        let occupied = || {
            needed.contains(&**path) || children(&real).iter().any(|child| !leaving.contains(child))
        };
        if change.before.is_folder() && !change.after.is_folder() && occupied() {
            if change.after != Version::Absent {
                report(path, true, conflict("a folder with other files is in its place"));
            }
            moves.remove(path.as_path());
        } else if change.after == Version::Absent {
            leaving.insert(real);
        } else {
            needed.extend(path.ancestors().skip(1));
        }
    }
    for path in paths.keys() {
        let Some(Move { change, .. }) = moves.get(path.as_path()) else { continue };
        let in_the_way = |above: &Path| match moves.get(above) {
            Some(Move { change, .. }) => {
                !change.after.is_folder() && change.after != Version::Absent
            }
            None => linkless(&workspace.join(above)).is_some_and(|found| !found.is_dir()),
        };
        if change.after != Version::Absent && path.ancestors().skip(1).any(in_the_way) {
            report(path, change.after.is_folder(), conflict("its folder is a file or a link now"));
            moves.remove(path.as_path());
        } else if change.after != Version::Absent {
            // Its folders may be gone. Making them is a move too, so that an undo removes them.
            let folder = Version::Folder { mode: 0o755 };
            for above in path.ancestors().skip(1) {
                if let Some(Move { change, .. }) = moves.get_mut(above) {
                    change.after = if change.after.is_folder() { change.after } else { folder };
                } else if linkless(&workspace.join(above)).is_none() {
                    let change = Change::new(above, Version::Absent, folder);
                    moves.insert(above, Move { change, merged: false });
                }
            }
        }
    }

    for (path, Move { change, merged }) in &moves {
        let (action, shown) = match change.after {
            Version::Absent => (FileAction::Delete, change.before),
            after if *merged => (FileAction::Merge, after),
            after => (FileAction::Restore, after),
        };
        report(path, shown.is_folder(), (action, String::new()));
    }
    plan.moves = moves.into_values().map(|planned| planned.change).collect();
    plan.files.sort_by(|a, b| (a.action, &a.path).cmp(&(b.action, &b.path)));
    Ok(plan)
}

/// A path's metadata, unless it is absent or lies behind a link.
pub fn linkless(real: &Path) -> Option<fs::Metadata> {
    let found = fs::symlink_metadata(real).ok()?;
    let is_folder = |above: &Path| fs::symlink_metadata(above).is_ok_and(|found| found.is_dir());
    real.ancestors().skip(1).all(is_folder).then_some(found)
}

pub fn current(real: &Path, save: impl FnOnce(Vec<u8>) -> std::io::Result<Id>) -> Result<Version> {
    Ok(linkless(real).map_or(Ok(Version::Absent), |found| Version::read(real, &found, save))?)
}

fn conflict(reason: &str) -> Stays {
    (FileAction::Conflict, reason.into())
}

fn lost(error: Error) -> Stays {
    let action = if error.kind == ErrorKind::Conflict {
        FileAction::Conflict
    } else {
        FileAction::Unrestorable
    };
    (action, error.message)
}

/// One path, as it is now.
struct Subject<'a> {
    objects: &'a Objects,
    real: &'a Path,
    now: Version,
}

impl Subject<'_> {
    fn settle(&self, all: &[Claim], forced: bool) -> Result<Version, Stays> {
        use Version::{Absent, Skipped, Unsaved};
        let keep = |reason: &str| Err((FileAction::Keep, reason.to_owned()));
        let now = self.now;
        let claims: Vec<_> =
            all.iter().filter(|claim| forced || claim.doubt != Some(Doubt::Background)).collect();
        let (Some(first), Some(last)) = (claims.first(), claims.last()) else {
            return if now == all[0].change.before {
                Ok(now)
            } else {
                keep("changed while a background command ran, perhaps by you")
            };
        };
        // A file that was moved in may be the only copy, so only what was done to it afterwards is taken back.
        let arrival = all.iter().rposition(|claim| {
            claim.change.moved_in && claim.change.after != first.change.before && !forced
        });
        if let Some(at) = arrival {
            let later = &all[at + 1..];
            let target = if later.is_empty() { now } else { self.settle(later, false)? };
            return match first.change.before {
                before if target == before => Ok(target),
                Absent if target == now => keep(MOVED_IN),
                Absent => Ok(target),
                _ => Err(conflict(MOVED_IN)),
            };
        }
        // A log or a build product must not stand in the way of a rewind.
        let minor = claims.iter().all(|claim| claim.change.ignored);
        match (first.change.before, last.change.after) {
            (before @ Unsaved { .. }, _) if before == now => return Ok(now),
            (Unsaved { .. } | Skipped, _) if minor && now != Absent => {
                return keep("ignored, and not saved");
            }
            (Unsaved { .. }, _) => {
                return Err(lost(Error::failed("it was too large to save, or unreadable")));
            }
            (Skipped, _) => {
                return Err(lost(Error::failed("ignored folders and .git are not saved")));
            }
            (Absent, Skipped | Unsaved { .. }) if now != Absent => {
                return keep("new, but not saved, so deleting it could not be undone");
            }
            _ => {}
        }
        let target = match claims.iter().filter_map(|claim| claim.doubt).max() {
            _ if forced || claims.len() == 1 && now == first.change.before => {
                Ok(first.change.before)
            }
            Some(Doubt::Cut) => Err(conflict("changed during or after a command that was cut off")),
            Some(_) => Err(conflict("another session changed it while a command ran")),
            None => self.revert_all(&claims),
        };
        match target {
            Err((FileAction::Conflict, _)) if minor => keep("ignored, and changed since"),
            Ok(target) if target == now => Ok(now),
            Ok(Unsaved { .. } | Skipped) => Err(conflict("changed since")),
            Ok(_) if matches!(now, Unsaved { .. }) && now != last.change.after => {
                Err(conflict("what is there now cannot be saved for an undo"))
            }
            Ok(target) => {
                target.id().map(|id| self.objects.get(id)).transpose().map_err(lost)?;
                Ok(target)
            }
            stays => stays,
        }
    }

    /// Takes out each run of changes that follow on each other, the latest first.
    fn revert_all(&self, claims: &[&Claim]) -> Result<Version, Stays> {
        let mut runs = claims.chunk_by(|a, b| a.change.after == b.change.before).rev();
        runs.try_fold(self.now, |version, run| {
            self.revert(version, run[0].change.before, run[run.len() - 1].change.after)
        })
    }

    fn revert(&self, version: Version, before: Version, after: Version) -> Result<Version, Stays> {
        use Version::{Absent, File, Folder};
        Ok(match (before, after, version) {
            _ if before == after || version == before => version,
            _ if version == after => before,
            (
                File { id: old, mode: old_mode },
                File { id: new, mode: new_mode },
                File { id, mode },
            ) => File {
                id: self.merge(id, old, new).map_err(lost)?,
                mode: if mode == new_mode { old_mode } else { mode },
            },
            (Absent, File { .. }, File { .. }) if after.id() == version.id() => Absent,
            (File { .. }, _, File { .. }) if before.id() == version.id() => version,
            (Absent, Folder { .. }, Folder { .. }) => Absent,
            (Folder { .. }, _, Folder { .. }) => version,
            (_, _, Absent) => return Err(conflict("deleted or moved since")),
            (Absent, ..) => return Err(conflict("new, and changed since")),
            (_, Absent, _) => return Err(conflict("deleted, and made anew since")),
            _ => return Err(conflict("replaced since")),
        })
    }

    /// `version` without the change from `before` to `after`.
    fn merge(&self, version: Id, before: Id, after: Id) -> Result<Id> {
        if version == after {
            return Ok(before);
        } else if version == before || before == after {
            return Ok(version);
        }
        if self.now.id() == Some(version) {
            current(self.real, |bytes| self.objects.put(&bytes))?;
        }
        let texts =
            [self.objects.get(after)?, self.objects.get(version)?, self.objects.get(before)?];
        let [base, ours, theirs] = texts.each_ref().map(|text| {
            let mut input = git2::MergeFileInput::new();
            input.content(text);
            input
        });
        let merged = git2::merge_file(&base, &ours, &theirs, None).map_err(Error::failed)?;
        if !merged.is_automergeable() {
            return Err(Error::conflict("changed since, in the same place"));
        }
        Ok(self.objects.put(merged.content())?)
    }
}
