//! Which files a command can read and write.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::Instant,
};

use papr_protocol::{Error, Result, Right};
use papr_sandbox::{Access, Protection, folders, risk};
use parking_lot::Mutex;

use super::{Command, grant::Held, launch::existing};
use crate::{
    Places, Scope,
    fs::{guarded, path},
};

/// The entries of the workspace that are searched for repositories of their own.
const MOST_ENTRIES: usize = 500;

/// What is learnt once for a session.
pub struct Files {
    /// Only Papr writes here. Commands write `files`, and `tmp`, which they see as `/tmp`.
    temp: PathBuf,
    /// The `.git` of the workspace's submodules, and of the repositories directly in it.
    nested: Vec<PathBuf>,
    /// The `.git` of every repository seen in it since, and when the next thorough look for more is due.
    seen: Mutex<(BTreeSet<PathBuf>, Instant)>,
}

impl Files {
    pub fn new(places: &Places, temp: PathBuf) -> io::Result<Self> {
        for name in ["files", "tmp"] {
            fs::create_dir(temp.join(name))?;
        }
        // What does not exist cannot be hidden, and a command might be able to make it.
        for own in [&places.config, &places.data, &places.cache] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(own).ok();
        }
        let workspace = &places.workspace;
        let modules = path::open(&workspace.join(".gitmodules"), path::READ)
            .and_then(io::read_to_string)
            .unwrap_or_default();
        let modules = modules
            .lines()
            .filter_map(|line| line.trim().strip_prefix("path = "))
            .map(|path| workspace.join(path));
        let entries =
            fs::read_dir(workspace)?.flatten().take(MOST_ENTRIES).map(|entry| entry.path());
        let nested = modules.chain(entries).filter_map(|folder| existing(&folder.join(".git")));
        let mut nested: Vec<_> = nested.filter(|dot_git| dot_git.starts_with(workspace)).collect();
        nested.sort();
        nested.dedup();
        Ok(Self { temp, nested, seen: Mutex::new((BTreeSet::new(), Instant::now())) })
    }

    pub fn temp(&self) -> &Path {
        &self.temp
    }

    pub fn apply(
        &self,
        scope: &Scope,
        held: &Held,
        command: &Command,
        protection: Protection,
        spec: &mut papr_sandbox::Command,
    ) -> Result<()> {
        let places = &scope.places;
        let mut rules = Rules {
            places,
            spec,
            named: Vec::new(),
            can_protect: protection != Protection::Landlock,
        };
        let closed = guarded::closed(places);
        let sessions = [
            PathBuf::from("/run/secrets"),
            format!("/run/user/{}", rustix::process::getuid().as_raw()).into(),
        ];
        let hidden = closed.iter().map(|(path, _)| path).filter(|path| *path != Path::new("/proc"));
        for path in hidden.chain(&sessions).filter_map(|path| existing(path)) {
            rules.set(path, Access::Hidden);
        }
        rules.set(
            places.workspace.clone(),
            if held.may_write { Access::Write } else { Access::Read },
        );
        for path in scope.authority.refused_paths() {
            rules.refuse(&path, held);
        }
        rules.grant(held)?;
        let mut repositories = vec![places.workspace.join(".git")];
        if held.may_write {
            let git =
                if command.background { Default::default() } else { risk::git_use(&command.argv) };
            repositories.extend(rules.named.iter().filter_map(|root| existing(&root.join(".git"))));
            repositories.extend(self.nested.iter().cloned());
            for dot_git in &repositories {
                rules.protect_repository(dot_git, git.writes_gitdir);
            }
            for dot_git in self.find_repositories(&places.workspace, git.makes_repository) {
                if repositories.contains(&dot_git) {
                    continue;
                }
                // Builds and tests make and remove these, which a mount would prevent.
                if command.background {
                    rules.protect_repository(&dot_git, false);
                } else {
                    rules.spec.guard.gitdirs.push(dot_git.clone());
                }
                repositories.push(dot_git);
            }
            let guard = &mut rules.spec.guard;
            let in_gitdir =
                |path: &&PathBuf| path.ancestors().skip(1).any(|above| above.ends_with(".git"));
            guard.exempt.extend(rules.named.iter().filter(in_gitdir).cloned());
            let most = if git.makes_repository { folders::MANY } else { folders::FEW };
            guard.search = (!command.background).then(|| (places.workspace.clone(), most));
            guard.checks_out = git.checks_out;
            for name in guarded::AGENT_CONFIG {
                rules.protect_agent_config(places.workspace.join(name), command.background);
            }
        }

        let own = self.temp.join("files");
        rules.set(self.temp.clone(), Access::Read);
        rules.set(own.clone(), Access::Write);
        spec.env.insert("TMPDIR".into(), own.to_string_lossy().into());
        spec.guard.is_job = command.background;
        if rustix::process::geteuid().is_root() {
            spec.policy.owner_override =
                places.workspace.metadata().is_ok_and(|metadata| metadata.uid() != 0);
            // As root it would try to give each file to its owner in the archive, and fail.
            spec.env.entry("TAR_OPTIONS".into()).or_insert_with(|| "--no-same-owner".into());
        }
        spec.policy.sockets.extend([own, places.workspace.clone()]);
        if protection == Protection::Namespaces {
            self.replace_tmp(places, &repositories, spec);
        }
        Ok(())
    }

    /// Thorough looks take at most a hundredth of the time, unless a command may have made a repository.
    fn find_repositories(&self, workspace: &Path, expects_more: bool) -> BTreeSet<PathBuf> {
        let (seen, due) = &mut *self.seen.lock();
        let start = Instant::now();
        let is_due = *due <= start;
        seen.retain(|dot_git| dot_git.symlink_metadata().is_ok());
        seen.extend(folders::repositories(
            workspace,
            if is_due { folders::MANY } else { folders::FEW },
        ));
        if expects_more {
            *due = start;
        } else if is_due {
            *due = start + start.elapsed() * 100;
        }
        seen.clone()
    }

    /// Gives the command a `/tmp` of the session's own, in which what it needs of the real one still shows.
    fn replace_tmp(
        &self,
        places: &Places,
        repositories: &[PathBuf],
        spec: &mut papr_sandbox::Command,
    ) {
        let tmp = Path::new("/tmp");
        let policy = &mut spec.policy;
        if policy.paths.contains_key(tmp) || tmp.is_symlink() {
            return;
        }
        let named = spec
            .env
            .values()
            .flat_map(|value| value.split(':'))
            .chain(spec.argv.iter().map(String::as_str));
        // Git prunes a worktree that it cannot see, with its index.
        let worktrees: Vec<_> =
            repositories.iter().flat_map(|dot_git| worktrees(dot_git)).collect();
        let needed = (named.map(Path::new))
            .chain(worktrees.iter().map(PathBuf::as_path))
            .chain(
                policy
                    .paths
                    .iter()
                    .filter(|(_, access)| **access != Access::Hidden)
                    .map(|(path, _)| path.as_path()),
            )
            .chain(policy.sockets.iter().map(PathBuf::as_path))
            .chain([places.home.as_path(), &spec.folder]);
        let mut tops: Vec<_> = needed
            .filter_map(|path| Some(tmp.join(path.strip_prefix(tmp).ok()?.iter().next()?)))
            .collect();
        tops.sort();
        tops.dedup();
        for top in tops.into_iter().filter(|top| existing(top).as_ref() == Some(top)) {
            policy.paths.entry(top).or_insert(Access::Read);
        }
        policy.paths.insert(tmp.into(), Access::Replaced(self.temp.join("tmp")));
    }
}

struct Rules<'a> {
    places: &'a Places,
    spec: &'a mut papr_sandbox::Command,
    /// The paths that a right to write names.
    named: Vec<PathBuf>,
    /// Whether a path in a writable tree can be kept read-only. If not, changes to it are undone.
    can_protect: bool,
}

impl Rules<'_> {
    fn set(&mut self, path: PathBuf, access: Access) {
        self.spec.policy.paths.insert(path, access);
    }

    fn is_writable(&self, path: &Path) -> bool {
        *self.spec.policy.access(path) == Access::Write
    }

    /// Programs may still load a `.env` file, whose values are masked.
    fn refuse(&mut self, path: &Path, held: &Held) {
        let is_dotenv =
            path.file_name().is_some_and(|name| name.to_string_lossy().contains(".env"));
        let Some(real) =
            existing(path).filter(|_| !is_dotenv && !held.covers(&Right::Read(path.into())))
        else {
            return;
        };
        // Landlock could hide it only by forbidding new files in the folders above it.
        if self.can_protect || !self.is_writable(&real) {
            self.set(real, Access::Hidden);
        }
    }

    /// A right opens a hidden path only by naming it, or something in it. Nothing opens Papr's own folders.
    fn grant(&mut self, held: &Held) -> Result<()> {
        let places = self.places;
        for right in held.rights() {
            let (Right::Read(written) | Right::Write(written) | Right::Socket(written)) = right
            else {
                continue;
            };
            let real = path::expand(places, &written.to_string_lossy())
                .and_then(|path| path::resolve(places, &path));
            // The session's rights hold real paths. If one leads elsewhere now, a link has been put in its way.
            let Some(real) = real.ok().filter(|real| real == written || !held.lent.contains(right))
            else {
                continue;
            };
            let own = [&places.config, &places.data, &places.cache]
                .map(|own| existing(own).unwrap_or_else(|| own.clone()));
            if own.iter().any(|own| guarded::closes(places, own, &real)) {
                continue;
            }
            if matches!(right, Right::Write(_)) && held.may_write {
                if !real.exists() && !self.is_writable(&real) {
                    create(&real, written).map_err(|error| {
                        Error::io(&real, error).about(format!("The right {right}"))
                    })?;
                }
                self.named.push(real.clone());
                if real.exists() && !self.is_writable(&real) {
                    self.set(real, Access::Write);
                }
                continue;
            }
            if matches!(right, Right::Socket(_)) {
                self.spec.policy.sockets.push(real.clone());
            }
            if real.exists() && !self.is_writable(&real) {
                self.set(real, Access::Read);
            }
        }
        Ok(())
    }

    /// Only a foreground git command can write a gitdir, and even its changes to settings and hooks are undone.
    fn protect_repository(&mut self, dot_git: &Path, writes_git: bool) {
        let real = existing(dot_git);
        let is_folder = real.as_ref().is_some_and(|real| real.is_dir());
        // A mount could not be removed, which is what the right is often wanted for.
        let is_granted = self.named.iter().any(|path| path == dot_git) && self.is_writable(dot_git);
        if let Some(link) = real.as_ref().filter(|_| !is_folder && !is_granted) {
            self.set(link.clone(), Access::Read);
        }
        if real.as_deref() != Some(dot_git) || !is_folder && !self.can_protect {
            self.spec.guard.gitdirs.push(dot_git.into());
        }
        let Some(gitdir) = (if is_folder { real } else { linked_repository(dot_git) }) else {
            return;
        };
        let named: Vec<_> =
            self.named.iter().filter(|path| path.starts_with(&gitdir)).cloned().collect();
        let was_writable = self.is_writable(&gitdir);
        // An untrusted folder's `.git` may lead anywhere, so a gitdir elsewhere must be known to be its own.
        let is_own = was_writable || belongs_to(dot_git);
        let writable = writes_git && is_own || !named.is_empty();
        if writable || was_writable && !self.can_protect {
            self.spec.guard.gitdirs.push(gitdir.clone());
            self.spec.guard.exempt.extend(named.into_iter().filter(|path| *path != gitdir));
        }
        if (writable || is_own) && !(is_granted && is_folder) {
            self.set(gitdir, if writable { Access::Write } else { Access::Read });
        }
    }

    fn protect_agent_config(&mut self, path: PathBuf, background: bool) {
        let real = existing(&path);
        if self.named.iter().any(|named| named.starts_with(real.as_ref().unwrap_or(&path))) {
            return;
        }
        // Over a job's long life the user is the likelier author of a change, and what can run still awaits their trust.
        let checks_out = self.spec.guard.checks_out;
        if !(background || self.can_protect && !checks_out && real.as_ref() == Some(&path)) {
            self.spec.guard.paths.push(path.clone());
        }
        match real.filter(|real| self.is_writable(real) && !self.places.workspace.starts_with(real))
        {
            Some(real) if !checks_out => self.set(real, Access::Read),
            // Git must be able to write it, so what else changes there is undone.
            Some(real) if real != path => self.spec.guard.paths.push(real),
            _ => {}
        }
    }
}

/// The `.git` of each linked worktree of a repository.
fn worktrees(dot_git: &Path) -> Vec<PathBuf> {
    let gitdir = if dot_git.is_dir() { Some(dot_git.into()) } else { linked_repository(dot_git) };
    let entries = gitdir.and_then(|gitdir| fs::read_dir(gitdir.join("worktrees")).ok());
    entries.into_iter().flatten().flatten().filter_map(|entry| worktree_of(&entry.path())).collect()
}

/// The `.git` that a worktree's gitdir points back at.
fn worktree_of(gitdir: &Path) -> Option<PathBuf> {
    let back = path::open(&gitdir.join("gitdir"), path::READ).and_then(io::read_to_string).ok()?;
    existing(&gitdir.join(back.trim_end()))
}

/// A rule needs a path that exists. A name with no dot in it, or with a last slash, is taken for a folder.
fn create(real: &Path, written: &Path) -> io::Result<()> {
    let has_dot = real.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'.'));
    if has_dot && !written.to_string_lossy().ends_with('/') {
        fs::create_dir_all(real.parent().unwrap_or(real))?;
        return fs::File::create_new(real).map(drop);
    }
    fs::create_dir_all(real)
}

/// The gitdir that holds the objects and settings of a linked worktree or a submodule.
fn linked_repository(dot_git: &Path) -> Option<PathBuf> {
    let gitdir =
        existing(&guarded::linked_gitdir(dot_git)?).filter(|gitdir| guarded::is_gitdir(gitdir))?;
    match gitdir.parent().filter(|parent| parent.ends_with("worktrees")) {
        Some(worktrees) => worktrees.parent().map(Into::into),
        None => Some(gitdir),
    }
}

/// Whether the gitdir that a `.git` file names points back at it, or is kept by a repository that encloses it.
fn belongs_to(dot_git: &Path) -> bool {
    let Some(gitdir) = guarded::linked_gitdir(dot_git).and_then(|gitdir| existing(&gitdir)) else {
        return false;
    };
    worktree_of(&gitdir).as_deref() == Some(dot_git)
        || dot_git.ancestors().skip(2).any(|above| gitdir.starts_with(above.join(".git/modules")))
}
