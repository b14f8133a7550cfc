//! Judges what a step does to files: deleting, overwriting, and reading secrets.

use std::{
    cell::LazyCell,
    path::{Component, Path, PathBuf},
};

use ignore::gitignore::GitignoreBuilder;
use papr_protocol::Right;

use super::{
    Class, Context, Finding,
    step::{Step, UNKNOWN, base_name},
    wrappers::is_shell,
};
use crate::secrets::{credential_paths, is_dotenv, is_secret_file, listed};

/// Folders that a build or an install makes again.
const REBUILT_FOLDERS: &str = ".angular .build .cache .dart_tool .eggs .gradle .hypothesis .mypy_cache .next .nox \
    .nuxt .nyc_output .output .parcel-cache .pytest_cache .ruff_cache .svelte-kit .tox .turbo .venv .vite \
    .zig-cache CMakeFiles DerivedData __pycache__ _build build coverage dist htmlcov node_modules obj out \
    playwright-report target temp test-results tmp venv zig-out";
/// Endings of files that are made again, or that nobody keeps.
const REBUILT_ENDINGS: &str = "DS_Store a class coverage egg-info eslintcache gcda gcno log o obj orig out pid \
    profraw pyc pyo rej so swp tmp tsbuildinfo";
/// Programs that show a file as it is, so that its secrets are masked.
const VIEWERS: &str = "bat cat diff egrep grep head less more nl rg sort tail";
/// Programs that show a file in some other form, or carry it elsewhere.
const CARRIERS: &str = "7z awk base32 base64 cp curl cut dd fold gzip hexdump jq nc od openssl paste pbcopy rev \
    rsync scp sed strings tac tar tr wget xclip xxd zip";

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Append,
    Overwrite,
    Delete,
    DeleteTree,
}

pub struct Judge<'a> {
    context: &'a Context<'a>,
    /// The script moves or links files, so a path that is missing now may hold something by then.
    moves: bool,
}

impl<'a> Judge<'a> {
    pub fn new(context: &'a Context, steps: &[Step]) -> Self {
        Self { context, moves: steps.iter().any(|step| listed("ln mv", step.program())) }
    }

    /// What the program is there to do, which a remembered rule allows.
    pub fn of_program(&self, step: &Step) -> Vec<Finding> {
        let changes = changes(step).into_iter();
        let changes = changes.filter_map(|(change, path)| self.change(step, change, &path));
        changes.chain(self.secrets_read(step)).collect()
    }

    /// Redirections and options that name an output, which no rule for the program allows.
    pub fn of_any(&self, step: &Step) -> Vec<Finding> {
        let outputs = match step.program() {
            "curl" | "sort" => "-o|--output",
            "wget" => "-O|--output-document",
            "find" => "-fprint|-fprintf|-fls",
            "git" => "--output",
            _ => "",
        };
        let named = step.values(outputs).filter(|_| !outputs.is_empty());
        let overwrites = step.overwrites.iter().map(String::as_str).chain(named);
        let appends = step.appends.iter().map(|path| (Change::Append, path.as_str()));
        let changes = overwrites.map(|path| (Change::Overwrite, path)).chain(appends);
        let changes = changes.filter_map(|(change, path)| self.change(step, change, path));
        changes.chain(step.reads.iter().filter_map(|path| self.read(step, path, true))).collect()
    }

    fn secrets_read(&self, step: &Step) -> Option<Finding> {
        let program = step.program();
        if is_shell(program) || listed("[ echo ls printf stat test", program) {
            return None;
        }
        let mut words: Vec<_> = step.arguments().iter().map(String::as_str).collect();
        match program {
            // The first operand is a pattern, as in `grep .env .gitignore`.
            "grep" | "egrep" | "rg" | "jq" | "sed" if !step.has("-e|-f") => {
                words = step.operands().skip(1).collect()
            }
            "rsync" | "tar" | "zip" => words = step.operands().collect(),
            "cp" => drop(words.pop()),
            "openssl" => words = step.values("-in").collect(),
            _ => {}
        }
        let shows = listed(VIEWERS, program) || listed(CARRIERS, program);
        // A file may stand in a word as `--file=PATH` or `@PATH`.
        let paths = words.into_iter().filter(|word| !word.starts_with("--exclude"));
        paths
            .filter_map(|word| word.rsplit(['=', '@']).next())
            .find_map(|path| self.read(step, path, shows))
    }

    /// `shows` is false for a program that may only load the file, as a server loads its `.env`.
    fn read(&self, step: &Step, word: &str, shows: bool) -> Option<Finding> {
        let finding = |what: &str, contained| {
            Some(Finding::new(
                Class::Credential,
                format!("reads {}, {what}", shown(word)),
                contained,
            ))
        };
        if is_socket(word) {
            return self.change(step, Change::Append, word);
        }
        if word.starts_with("/etc/") && listed("gshadow shadow sudoers", base_name(word))
            || word.starts_with("/proc/") && word.ends_with("/environ")
        {
            return finding("which holds credentials", false);
        }
        let name = base_name(word).trim_end_matches(['*', '.']);
        let Context { home, workspace, rights, .. } = self.context;
        let credentials = LazyCell::new(|| credential_paths(home));
        for folder in &step.folders {
            let path = normal(&folder.join(word));
            if rights.iter().any(|right| matches!(right, Right::Read(held) if *held == path)) {
                continue;
            }
            let in_home =
                path.starts_with(home) && (!path.starts_with(workspace) || workspace == home);
            if in_home
                && !word.ends_with(".pub")
                && credentials.iter().any(|known| may_be_within(&path, known))
            {
                return finding("which holds credentials", false);
            }
            if shows
                && is_secret_file(Path::new(name))
                && (is_pattern(word) || path.is_file() || self.moves)
            {
                let masked = is_dotenv(name) && listed(VIEWERS, step.program());
                return finding("a file of secrets", masked && path.starts_with(workspace));
            }
        }
        None
    }

    fn change(&self, step: &Step, change: Change, word: &str) -> Option<Finding> {
        let device = word.strip_prefix("/dev/").unwrap_or_default();
        if change != Change::Delete
            && (listed("null stderr stdout stdin tty", device) || device.starts_with("fd/"))
        {
            return None;
        }
        if is_socket(word) {
            let local =
                device.split('/').nth(1).is_some_and(|host| listed("localhost 127.0.0.1", host));
            return (!local).then(|| {
                Finding::new(Class::Network, "opens a connection that can carry anything", false)
            });
        }
        // `rm -r link/` and `> link` go through a link; `rm link` does not.
        let follows = matches!(change, Change::Append | Change::Overwrite) || word.ends_with('/');
        let findings = step.folders.iter().filter_map(|folder| {
            let (effect, contained) = self.loss(change, &resolve(&folder.join(word), follows))?;
            let verb = match change {
                Change::Append => "writes to",
                Change::Overwrite => "overwrites",
                Change::Delete | Change::DeleteTree => "removes",
            };
            Some(Finding::new(
                Class::Destructive,
                format!("{verb} {}, {effect}", shown(word)),
                contained,
            ))
        });
        findings.min_by_key(|finding| finding.contained)
    }

    /// Why a change to this path may not be undone, and whether it is contained.
    fn loss(&self, change: Change, path: &Path) -> Option<(&'static str, bool)> {
        let Context { workspace, home, rights, .. } = self.context;
        let deletes = matches!(change, Change::Delete | Change::DeleteTree);
        let unconfined = rights.contains(&Right::Unconfined);
        let Ok(inside) = path.strip_prefix(workspace) else {
            let temp = ["/tmp", "/var/tmp", "/private/tmp"]
                .iter()
                .find_map(|temp| path.strip_prefix(temp).ok());
            let is_scratch =
                temp.is_some_and(|name| !deletes || !matches!(name.to_str(), Some("" | "*")));
            let granted = rights.iter().any(|right| right.covers(&Right::Write(path.into())));
            if granted && !deletes
                || !granted && is_scratch && !path.starts_with(home) && !workspace.starts_with(path)
            {
                return None;
            }
            // The sandbox stops a write there, and then offers the right to it.
            return Some((
                "outside the workspace",
                !deletes && !unconfined && !path.starts_with("/dev"),
            ));
        };
        let text = inside.to_string_lossy();
        let parts = || text.split('/');
        if parts().any(|part| part == ".git") {
            let is_lock = text.ends_with(".lock");
            return (!is_lock)
                .then_some(("part of the repository, which checkpoints do not cover", !deletes));
        }
        let ending = base_name(&text).rsplit_once('.').map_or("", |(_, ending)| ending);
        let is_rebuilt = |part: &str| {
            let names =
                part.strip_prefix('{').and_then(|names| names.strip_suffix('}')).unwrap_or(part);
            names.split(',').all(|name| listed(REBUILT_FOLDERS, name))
        };
        // An unset variable would leave a path from the root.
        let is_placed = !text.starts_with(UNKNOWN);
        if change == Change::Append
            || is_placed && parts().any(is_rebuilt)
            || listed(REBUILT_ENDINGS, ending)
        {
            return None;
        }
        if text.contains(UNKNOWN) {
            return deletes.then_some(("a path that is known only when it runs", !unconfined));
        }
        if is_pattern(&text) {
            return (deletes || self.is_ignored(path))
                .then_some(("which may match files that no checkpoint holds", true));
        }
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                (change == Change::DeleteTree).then_some(("a whole folder", true))
            }
            Ok(_) => (is_secret_file(path) || self.is_ignored(path))
                .then_some(("which no checkpoint holds", true)),
            Err(_) => (change == Change::DeleteTree && self.moves)
                .then_some(("which it may have moved files into", true)),
        }
    }

    /// Whether git ignores a file of the workspace, so that checkpoints leave it out.
    fn is_ignored(&self, path: &Path) -> bool {
        let workspace = self.context.workspace;
        let folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(workspace));
        let lists =
            folders.map(|folder| (folder, ".gitignore")).chain([(workspace, ".git/info/exclude")]);
        let verdict = |(folder, name): (&Path, &str)| {
            let list = Some(folder.join(name)).filter(|list| list.is_file())?;
            let mut builder = GitignoreBuilder::new(folder);
            builder.add(list);
            let rules = builder.build().ok()?;
            let found = rules.matched_path_or_any_parents(path, false);
            (!found.is_none()).then(|| found.is_ignore())
        };
        lists.into_iter().find_map(verdict).unwrap_or(false)
    }
}

/// The paths that a program changes, by its arguments.
fn changes(step: &Step) -> Vec<(Change, String)> {
    let all = |change| step.operands().map(|path| (change, path.to_owned())).collect::<Vec<_>>();
    match step.program() {
        "rm" if step.has("-r|-R|--recursive") => all(Change::DeleteTree),
        "rimraf" | "del-cli" => all(Change::DeleteTree),
        "rm" | "unlink" | "shred" | "srm" => all(Change::Delete),
        "truncate" => all(Change::Overwrite),
        "tee" if step.has("-a|--append") => all(Change::Append),
        "tee" => all(Change::Overwrite),
        "sed" | "perl" if step.has("-i|--in-place") => {
            // Any other operand is the script.
            let mut paths = all(Change::Overwrite);
            paths.retain(|(_, word)| {
                let names_files = |path: PathBuf| {
                    path.is_file()
                        || is_pattern(base_name(word)) && path.parent().is_some_and(Path::is_dir)
                };
                word.starts_with("/etc/")
                    || step.folders.iter().any(|folder| names_files(folder.join(word)))
            });
            paths
        }
        "tar"
            if step.has("-x|--extract")
                || step.operands().next().is_some_and(|mode| mode.starts_with('x')) =>
        {
            step.values("-C|--directory").map(|path| (Change::Append, path.into())).collect()
        }
        "unzip" => step.values("-d").map(|path| (Change::Append, path.into())).collect(),
        "chmod" | "chown" | "chgrp" => all(Change::Append),
        "dd" => step.values("of").map(|path| (Change::Overwrite, path.into())).collect(),
        // With no `--`, only the disk tells a path from a branch.
        "git" if step.operands().next() == Some("checkout") && !step.has("-b|-B") => {
            let exists = |path: &&str| step.folders.iter().any(|folder| folder.join(path).exists());
            step.operands()
                .skip(1)
                .filter(exists)
                .map(|path| (Change::DeleteTree, path.into()))
                .collect()
        }
        program @ ("cp" | "mv" | "ln" | "install" | "rsync") => {
            let mut sources: Vec<_> = step.operands().collect();
            let Some(target) =
                step.values("-t|--target-directory").next().or_else(|| sources.pop())
            else {
                return Vec::new();
            };
            let is_folder = step.folders.iter().any(|folder| folder.join(target).is_dir());
            let write =
                if step.has("-n|--no-clobber") { Change::Append } else { Change::Overwrite };
            let mut changes = Vec::new();
            for source in sources {
                let path = if is_folder {
                    format!("{target}/{}", base_name(source))
                } else {
                    target.into()
                };
                changes.push((write, path));
                if program == "mv" {
                    // What leaves for the private temp folder is gone when the session ends.
                    let lost = target.starts_with("/tmp") || target == "/dev/null";
                    changes.push((
                        if lost { Change::DeleteTree } else { Change::Append },
                        source.into(),
                    ));
                }
            }
            if program == "rsync" && step.arguments().iter().any(|word| word.starts_with("--del")) {
                changes.push((Change::DeleteTree, target.into()));
            }
            changes
        }
        _ => Vec::new(),
    }
}

fn is_pattern(word: &str) -> bool {
    word.contains(['*', '?', '[', '{'])
}

/// Whether a path, which may be a pattern, can name something in a folder.
fn may_be_within(path: &Path, folder: &Path) -> bool {
    let mut parts = path.iter().map(|part| part.to_string_lossy());
    folder.iter().all(|name| {
        parts.next().is_some_and(|part| match part.find(['*', '?', '[', '{']) {
            Some(at) => at > 0 && name.to_string_lossy().starts_with(&part[..at]),
            None => *name == *part,
        })
    })
}

/// Bash opens these itself.
fn is_socket(word: &str) -> bool {
    word.starts_with("/dev/tcp/") || word.starts_with("/dev/udp/")
}

fn shown(word: &str) -> String {
    word.replace(UNKNOWN, "…").replace(char::is_control, " ")
}

/// Takes out `.` and `..` without looking at the disk.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            part => normal.push(part),
        }
    }
    normal
}

/// Follows links as far as the path exists, and the last one only if `follows`.
fn resolve(path: &Path, follows: bool) -> PathBuf {
    let real = path
        .ancestors()
        .skip(usize::from(!follows))
        .find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)));
    normal(real.as_deref().unwrap_or(path))
}
