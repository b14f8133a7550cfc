//! AGENTS.md and its kin: which files apply, what they import, and how they share the room.

use std::collections::{BTreeSet, HashSet};

use papr::protocol::Context;

use crate::source::{Owner, Source};

/// A folder's files, from the weakest to the strongest.
const NAMES: [&str; 3] = ["CLAUDE.md", "AGENTS.md", "AGENTS.local.md"];
/// What is in these was written for another project, or is part of a skill.
const FOREIGN: [&str; 6] =
    ["node_modules", "site-packages", "vendor", ".CodePapr", ".agents", ".claude"];
const IMPORT_DEPTH: u32 = 5;

/// Gives each file once, however many names it has.
#[derive(Default)]
pub struct Instructions {
    folders: HashSet<String>,
    files: HashSet<String>,
    pub warnings: Vec<String>,
}

impl Instructions {
    /// Those for the system prompt: the user's, the root's, and those on the way to the folder `start`.
    pub fn standing(&mut self, start: &str, limit: usize) -> Option<String> {
        let mut sources = Vec::new();
        self.load("$config/AGENTS.md", Owner::User, 0, &mut sources);
        for name in [NAMES[0], NAMES[1], ".CodePapr/AGENTS.md", NAMES[2]] {
            self.load(name, Owner::Project, 0, &mut sources);
        }
        lineage(start).for_each(|folder| self.load_folder(folder, &mut sources));
        let text = self.render(sources, limit)?;
        Some(format!(
            "# Instructions\nFrom the user and the project. Follow them. Where they differ, the later one wins.\n\n{text}"
        ))
    }

    /// Those of these folders and the ones above them, outermost first.
    pub fn nested(&mut self, folders: &[String], limit: usize) -> Vec<Context> {
        let folders: BTreeSet<_> = folders.iter().flat_map(|folder| lineage(folder)).collect();
        let context = |folder: &str| {
            let mut sources = Vec::new();
            self.load_folder(folder, &mut sources);
            let text = format!(
                "The project's instructions for files under {folder}/, in place of any earlier ones for that folder. \
                 There, they win over more general ones.\n\n{}",
                self.render(sources, limit)?
            );
            Some(Context { key: format!("{folder}/"), text, ..Context::default() })
        };
        folders.into_iter().filter_map(context).collect()
    }

    fn load_folder(&mut self, folder: &str, sources: &mut Vec<Source>) {
        if self.folders.insert(folder.into()) {
            for name in NAMES {
                self.load(&format!("{folder}/{name}"), Owner::Project, 0, sources);
            }
        }
    }

    /// Adds a file, and then those that it imports.
    fn load(&mut self, path: &str, owner: Owner, depth: u32, sources: &mut Vec<Source>) {
        let Some(source) = Source::read_or_warn(path, owner, &mut self.warnings) else { return };
        if !self.files.insert(source.path.clone()) {
            return;
        }
        if depth > IMPORT_DEPTH {
            let warning = format!("Not loaded: {path} is more than {IMPORT_DEPTH} imports deep.");
            return self.warnings.push(warning);
        }
        let folder = source.path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        let placed = |name: &str| match name.starts_with(['/', '~']) {
            true => name.to_owned(),
            false => format!("{folder}/{name}"),
        };
        let imports: Vec<_> = imports(&source.text).into_iter().map(placed).collect();
        let only_imports = source.text.split_whitespace().all(|word| word.starts_with('@'));
        if !only_imports && sources.iter().all(|held| held.text != source.text) {
            sources.push(source);
        }
        imports.iter().for_each(|import| self.load(import, owner, depth + 1, sources));
    }

    /// Short files stay whole, and the long ones share what is left, so that none crowds out another.
    fn render(&mut self, mut sources: Vec<Source>, mut limit: usize) -> Option<String> {
        let mut by_size: Vec<_> = sources.iter_mut().collect();
        by_size.sort_by_key(|source| source.text.len());
        let count = by_size.len();
        for (done, source) in by_size.into_iter().enumerate() {
            source.cut(limit / (count - done), &mut self.warnings);
            limit = limit.saturating_sub(source.text.len());
        }
        let block = |Source { path, text }| {
            format!("<instructions file={path:?}>\n{text}\n</instructions>")
        };
        (count > 0).then(|| sources.into_iter().map(block).collect::<Vec<_>>().join("\n\n"))
    }
}

/// `a`, `a/b` for `a/b`. Nothing for the root, or for what is outside the workspace.
fn lineage(folder: &str) -> impl Iterator<Item = &str> {
    let mut end = 0;
    let own = |part: &&str| !matches!(*part, "" | ".") && !FOREIGN.contains(part);
    folder.split('/').take_while(own).map(move |part| {
        end += part.len() + 1;
        &folder[..end - 1]
    })
}

/// Each `@path` outside of code. One that names no file, such as a person's handle, comes to nothing.
fn imports(text: &str) -> Vec<&str> {
    let mut fenced = false;
    let prose = text.lines().filter(|line| {
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        fenced ^= is_fence;
        !fenced && !is_fence
    });
    let words = prose.flat_map(|line| line.split('`').step_by(2)).flat_map(str::split_whitespace);
    let names = words.filter_map(|word| word.trim_start_matches('(').strip_prefix('@'));
    // `@/components` is a bundler's alias, so a path must also end like a file's.
    let names = names.map(|name| name.trim_end_matches(['.', ',', ';', ':', ')']));
    names.filter(|name| !name.starts_with('/') || name.contains('.')).collect()
}
