//! Using and switching skills: the `skill` tool, /skill, /skills, and the methods for hosts.

use papr::{
    fs::{self, Tree},
    prelude::*,
    protocol::Level,
    session,
    storage::{self, Shelf},
};

use crate::{
    skills::{self, BUILT_IN, OFF, Settings, Skill},
    source::{Owner, Source},
};

const LISTED_FILES: u32 = 50;
const SHOWN_CHARS: usize = 80;

#[derive(Deserialize, JsonSchema)]
#[schemars(description = concat!("Load a skill, or one of its files. Built in: ", env!("BUILT_IN_SKILLS"), "."))]
pub struct Load {
    name: String,
    file: Option<String>,
}

#[derive(Deserialize)]
pub struct Switch {
    name: String,
    enabled: bool,
}

pub fn load(Load { name, file }: Load) -> Result<ToolOutput> {
    let file = file.filter(|file| !matches!(file.as_str(), "" | "SKILL.md"));
    let skill = find(&name, |skill| skill.enabled && (!skill.manual || file.is_some()))?;
    Ok(match file {
        Some(file) => resource(&skill, &file)?.into(),
        None => ToolOutput::from(whole(&skill)?)
            .with_details(json!({"keep": format!("skill {}", skill.name)})),
    })
}

/// /skill NAME task
pub fn invoke(arguments: &str) -> Result<CommandOutput> {
    let (name, task) = arguments.split_once(char::is_whitespace).unwrap_or((arguments, ""));
    let skill = whole(&find(name, |skill| skill.enabled)?)?;
    Ok(CommandOutput::prompt(format!("{skill}\n\nFollow this skill. {task}").trim_end()))
}

/// /skills
pub fn command(arguments: &str) -> Result<CommandOutput> {
    match arguments.split_once(char::is_whitespace) {
        Some((state @ ("on" | "off"), name)) => {
            let name = name.trim();
            switch(Switch { name: name.into(), enabled: state == "on" })?;
            return Ok(CommandOutput::text(format!(
                "The skill `{name}` is {state} in this workspace."
            )));
        }
        None if arguments.is_empty() => {}
        _ => return Err(Error::invalid("Use /skills, /skills on NAME or /skills off NAME.")),
    }
    let mut warnings = Vec::new();
    let line = |skill: Skill| {
        let state = match (skill.enabled, skill.manual) {
            (false, _) => ", off",
            (true, true) => ", only by /skill",
            (true, false) => "",
        };
        let mut description: String = skill.description.chars().take(SHOWN_CHARS).collect();
        description.extend((description != skill.description).then_some('…'));
        let path = skill.path.as_deref().unwrap_or("built in");
        format!("- {} ({path}{state}): {description}", skill.name)
    };
    let lines: Vec<_> = skills::all(&mut warnings)?.into_iter().map(line).collect();
    warnings.into_iter().try_for_each(|warning| session::notice(Level::Warning, warning))?;
    Ok(CommandOutput::text(lines.join("\n")))
}

pub fn list(_: Value) -> Result<Vec<Skill>> {
    skills::all(&mut Vec::new())
}

pub fn switch(Switch { name, enabled }: Switch) -> Result<()> {
    let name = find(&name, |_| true)?.name;
    if enabled && papr::host::settings::<Settings>()?.disabled_skills.contains(&name) {
        return Err(Error::conflict(format!(
            "`{name}` is off everywhere. Take it out of plugins.knowledge.disabled_skills in config.toml."
        )));
    }
    let mut off: Vec<String> = storage::get(Shelf::Workspace, OFF)?.unwrap_or_default();
    off.retain(|held| *held != name);
    off.extend((!enabled).then_some(name));
    storage::set(Shelf::Workspace, OFF, &off)
}

fn find(name: &str, usable: impl Fn(&Skill) -> bool) -> Result<Skill> {
    let mut warnings = Vec::new();
    let mut skills = skills::all(&mut warnings)?;
    let found = skills.iter().position(|skill| skill.name == name);
    let why = match found.map(|at| skills.swap_remove(at)) {
        Some(skill) if usable(&skill) => return Ok(skill),
        Some(skill) if skill.enabled => format!("Only the user can start `{name}`, with /skill"),
        Some(_) => format!("The skill `{name}` is switched off"),
        None => match warnings.iter().find(|warning| warning.contains(&format!("/{name}/"))) {
            Some(warning) => warning.trim_end_matches('.').into(),
            None => format!("There is no skill `{name}`"),
        },
    };
    let others = skills.iter().filter(|skill| usable(skill));
    let others: Vec<_> = others.map(|skill| skill.name.as_str()).collect();
    Err(Error::not_found(format!("{why}. Available: {}.", others.join(", "))))
}

/// None for a skill that is built in, or is a single file.
fn folder(skill: &Skill) -> Option<&str> {
    skill.path.as_deref()?.strip_suffix("/SKILL.md")
}

fn built_in_files(skill: &Skill) -> impl Iterator<Item = (&'static str, &'static str)> {
    let files = BUILT_IN.iter().filter(|_| skill.path.is_none());
    files.filter_map(|(path, text)| {
        Some((path.strip_prefix(&skill.name)?.strip_prefix('/')?, *text))
    })
}

/// Its instructions, and the names of its other files.
fn whole(skill: &Skill) -> Result<String> {
    let mut files: Vec<_> = built_in_files(skill).map(|(path, _)| path.to_owned()).collect();
    let mut place = String::new();
    if let Some(folder) = folder(skill) {
        let tree = Tree { glob: Some("*".into()), limit: LISTED_FILES, ..Tree::at(folder) };
        let listing = fs::walk(&tree)?;
        let below = listing.entries.iter().filter_map(|entry| entry.path.get(folder.len() + 1..));
        files.extend(below.map(String::from));
        files.extend((listing.more > 0).then(|| format!("and {} more", listing.more)));
        place = format!(" folder={folder:?}");
    }
    files.retain(|file| file != "SKILL.md");
    let mut text = format!("<skill name={:?}{place}>\n{}\n</skill>", skill.name, skill.body);
    if !files.is_empty() {
        text += &format!("\nIts files, which the skill tool's `file` reads: {}", files.join(", "));
    }
    Ok(text)
}

fn resource(skill: &Skill, file: &str) -> Result<String> {
    let text = match folder(skill) {
        None => built_in_files(skill).find(|(path, _)| *path == file).map(|(_, text)| text.into()),
        Some(folder) => {
            let owner = if folder.starts_with('/') { Owner::User } else { Owner::Project };
            let source = Source::read(&format!("{folder}/{file}"), owner)?;
            source
                .filter(|source| source.path.starts_with(&format!("{folder}/")))
                .map(|source| source.text)
        }
    };
    text.ok_or_else(|| Error::not_found(format!("The skill `{}` has no file {file}.", skill.name)))
}
