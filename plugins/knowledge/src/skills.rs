//! Finds the skills of the project, the user and Papr itself.

use std::collections::{BTreeMap, HashSet};

use papr::{
    front_matter::Document,
    fs::{self, Kind, Tree},
    prelude::*,
    storage::{self, Shelf},
};

use crate::source::{Owner, Source, locate};

/// Each file below skills/, by its path there.
pub const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/skills.rs"));
/// The storage key of the names that are off in this workspace.
pub const OFF: &str = "skills_off";

/// The first with a name wins.
const ROOTS: [(&str, Owner); 6] = [
    (".CodePapr/skills", Owner::Project),
    (".agents/skills", Owner::Project),
    (".claude/skills", Owner::Project),
    ("$config/skills", Owner::User),
    ("~/.agents/skills", Owner::User),
    ("~/.claude/skills", Owner::User),
];
const MAX_DEPTH: u32 = 4;
const MAX_ENTRIES: u32 = 2000;
const NAME_CHARS: usize = 64;
const DESCRIPTION_CHARS: usize = 1024;

#[derive(Serialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// Its file. None if it is built in.
    pub path: Option<String>,
    pub enabled: bool,
    /// Only the user can start it.
    pub manual: bool,
    #[serde(skip)]
    pub body: String,
}

#[derive(Deserialize)]
pub struct Settings {
    pub disabled_skills: Vec<String>,
}

struct Scan<'a> {
    skills: BTreeMap<String, Skill>,
    /// Real paths, so that links neither repeat a skill nor go round in circles.
    seen: HashSet<String>,
    entries_left: u32,
    warnings: &'a mut Vec<String>,
}

/// Sorted by name.
pub fn all(warnings: &mut Vec<String>) -> Result<Vec<Skill>> {
    let (skills, seen) = Default::default();
    let mut scan = Scan { skills, seen, entries_left: MAX_ENTRIES, warnings };
    ROOTS.iter().for_each(|(root, owner)| scan.visit(root, *owner, 0));
    for (path, text) in BUILT_IN {
        if let Some(name) = path.strip_suffix("/SKILL.md") {
            let skill = scan.parse(text, name, None)?;
            scan.skills.entry(skill.name.clone()).or_insert(skill);
        }
    }
    let mut off = papr::host::settings::<Settings>()?.disabled_skills;
    off.extend(storage::get::<Vec<String>>(Shelf::Workspace, OFF)?.unwrap_or_default());
    let switched = |skill: Skill| Skill { enabled: !off.contains(&skill.name), ..skill };
    Ok(scan.skills.into_values().map(switched).collect())
}

/// For the system prompt. The tool's description names the built-in ones.
pub fn listing(limit: usize, warnings: &mut Vec<String>) -> Result<Option<String>> {
    let has = |(root, owner): &(&str, Owner)| !matches!(locate(root, *owner), Ok(None));
    let mut skills = if ROOTS.iter().any(has) { all(warnings)? } else { Vec::new() };
    skills.retain(|skill| skill.enabled && !skill.manual && skill.path.is_some());
    let lines = |most: usize| -> String {
        let line = |skill: &Skill| {
            let end = skill.description.floor_char_boundary(most);
            format!("\n- {}: {}", skill.name, &skill.description[..end])
        };
        skills.iter().map(line).collect()
    };
    let mut text = lines(usize::MAX);
    if text.len() > limit {
        text = lines(limit / skills.len());
        warnings.push("The skills' descriptions are shortened to fit this model's window. `/skills off NAME` leaves one out.".into());
    }
    let lead =
        "# Skills\nWhen a task fits one of these, load it with the skill tool before you start.";
    Ok((!skills.is_empty()).then(|| format!("{lead}{text}")))
}

impl Scan<'_> {
    fn visit(&mut self, path: &str, owner: Owner, depth: u32) {
        if let Err(error) = self.try_visit(path, owner, depth) {
            self.warnings.push(format!("A skill is left out: {error}."));
        }
    }

    /// A folder with a SKILL.md is a skill, and so is a Markdown file directly in a root.
    fn try_visit(&mut self, path: &str, owner: Owner, depth: u32) -> Result<()> {
        let Some(found) = locate(path, owner)? else { return Ok(()) };
        let name = path.rsplit('/').next().unwrap_or(path);
        if !self.seen.insert(found.path.clone()) {
            return Ok(());
        }
        let (file, name) = match (found.kind, name.strip_suffix(".md")) {
            (Kind::Folder, _) => (format!("{}/SKILL.md", found.path), name),
            (_, Some(stem)) if depth == 1 && !stem.eq_ignore_ascii_case("readme") => {
                (found.path.clone(), stem)
            }
            _ => return Ok(()),
        };
        if let Some(source) = (depth > 0).then(|| Source::read(&file, owner)).transpose()?.flatten()
        {
            return self.add(&source, name).map_err(|error| error.about(&source.path));
        }
        if depth == MAX_DEPTH || self.entries_left == 0 {
            return Ok(());
        }
        let (max_depth, limit) = (Some(1), self.entries_left);
        let listing = fs::walk(&Tree { max_depth, limit, ignored: true, ..Tree::at(found.path) })?;
        self.entries_left -= listing.entries.len() as u32;
        if self.entries_left == 0 {
            self.warnings.push(format!(
                "The search for skills stopped at {path}, after {MAX_ENTRIES} entries."
            ));
        }
        for entry in listing.entries.iter().filter(|entry| !entry.path.ends_with("/node_modules")) {
            self.visit(&entry.path, owner, depth + 1);
        }
        Ok(())
    }

    fn add(&mut self, source: &Source, folder: &str) -> Result<()> {
        let skill = self.parse(&source.text, folder, Some(&source.path))?;
        if let Some(first) = self.skills.get(&skill.name) {
            let winner = first.path.as_deref().unwrap_or_default();
            return Err(Error::conflict(format!("{winner} is also named `{}`", skill.name)));
        }
        self.skills.insert(skill.name.clone(), skill);
        Ok(())
    }

    fn parse(&mut self, text: &str, folder: &str, path: Option<&str>) -> Result<Skill> {
        let document = Document::parse(text)?;
        let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let description = document.text("description").map(one_line).ok_or_else(|| {
            Error::invalid(
                "it has no `description:` in its front matter. Add one that says when to use it",
            )
        })?;
        let name = one_line(document.text("name").unwrap_or(folder));
        let mut warn = |flaw: &str| {
            let path = path.unwrap_or(folder);
            self.warnings.push(format!("{path}: {flaw}. The skill is loaded as `{name}`."));
        };
        if name.chars().count() > NAME_CHARS {
            warn(&format!("its name is over {NAME_CHARS} characters"));
        } else if name != folder {
            warn("its name is not that of its folder");
        }
        if description.chars().count() > DESCRIPTION_CHARS {
            warn(&format!("its description is cut to {DESCRIPTION_CHARS} characters"));
        }
        Ok(Skill {
            name,
            description: description.chars().take(DESCRIPTION_CHARS).collect(),
            path: path.map(String::from),
            enabled: true,
            manual: document.is_on("disable-model-invocation"),
            body: document.body.into(),
        })
    }
}
