//! Finds the commands that are Markdown files: the project's, the user's and the built-in ones, in that order.

use papr::{
    front_matter::Document,
    fs::{self, Kind, Tree},
    prelude::*,
    protocol::{CommandSpec, Level},
    session,
};

const PROJECT: &str = ".CodePapr/commands";
const USER: &str = "$config/commands";
/// The note of the problems that the user has been told of.
const WARNED: &str = "warned";
const MAX_BYTES: u64 = 1 << 20;
const DESCRIPTION_CHARS: usize = 80;

macro_rules! prompts {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../prompts/", $name, ".md")))),*] };
}
const BUILT_IN: [(&str, &str); 15] = prompts!(
    "build", "clean", "commit", "diagnose", "doc", "explain", "fix", "lint", "new", "optimize",
    "refactor", "review", "search", "summary", "test"
);

pub struct Definition {
    spec: CommandSpec,
    pub text: String,
    /// The path and the bytes of a file that came with the project.
    from_project: Option<(String, Vec<u8>)>,
}

impl Definition {
    fn new(name: &str, text: String, from_project: Option<(String, Vec<u8>)>) -> Result<Self> {
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c)) {
            return Err(Error::invalid("its name may hold only letters, digits, - and _"));
        }
        let document = Document::parse(&text)?;
        let first =
            document.body.lines().next().ok_or_else(|| Error::invalid("it holds no prompt"))?;
        let description = match document.text("description") {
            Some(description) => description.split_whitespace().collect::<Vec<_>>().join(" "),
            None => first.trim_start_matches(['#', ' ']).chars().take(DESCRIPTION_CHARS).collect(),
        };
        let usage = document.text("usage").or(document.text("argument-hint")).unwrap_or_default();
        let usage = usage.strip_prefix(&format!("/{name}")).unwrap_or(usage).trim().into();
        Ok(Self { spec: CommandSpec { name: name.into(), description, usage }, text, from_project })
    }

    pub fn require_trust(&self) -> Result<()> {
        match &self.from_project {
            Some((path, bytes)) if !papr::host::trusted(path, bytes) => {
                Err(Error::denied(format!(
                    "{path} runs a shell command, and you have not trusted it as it is now. Read it, then run `papr trust`."
                )))
            }
            _ => Ok(()),
        }
    }
}

pub fn discover() -> Result<Vec<CommandSpec>> {
    let (definitions, problems) = all();
    // Hosts ask for the list often.
    if session::last_note::<Vec<Error>>(WARNED)?.unwrap_or_default() != problems {
        session::note(WARNED, &problems)?;
        for problem in problems {
            session::notice(Level::Warning, format!("A command is left out: {problem}."))?;
        }
    }
    Ok(definitions.into_iter().map(|definition| definition.spec).collect())
}

pub fn named(name: &str) -> Result<Definition> {
    let found = all().0.into_iter().find(|definition| definition.spec.name == name);
    found.ok_or_else(|| Error::not_found(format!("There is no command /{name}. /help lists them.")))
}

fn all() -> (Vec<Definition>, Vec<Error>) {
    let mut found = Vec::new();
    for root in [PROJECT, USER] {
        found.extend(in_folder(root).unwrap_or_else(|error| vec![Err(error)]));
    }
    found.extend(BUILT_IN.map(|(name, text)| Definition::new(name, text.into(), None)));
    let (mut definitions, mut problems) = (Vec::<Definition>::new(), Vec::new());
    for definition in found {
        match definition {
            Ok(new) if definitions.iter().any(|held| held.spec.name == new.spec.name) => {}
            Ok(new) => definitions.push(new),
            Err(problem) => problems.push(problem),
        }
    }
    (definitions, problems)
}

/// `git/sync.md` is /git:sync.
fn in_folder(root: &str) -> Result<Vec<Result<Definition>>> {
    let Some(folder) = fs::stat(root)?.filter(|found| found.kind == Kind::Folder) else {
        return Ok(Vec::new());
    };
    let tree =
        Tree { glob: Some("*.md".into()), max_depth: Some(3), ignored: true, ..Tree::at(root) };
    let load = |entry: &fs::Entry| {
        let file =
            entry.path.strip_prefix(&folder.path).unwrap_or(&entry.path).trim_start_matches('/');
        let contents = fs::read_part(&entry.path, 0, MAX_BYTES)?;
        let name = file.trim_end_matches(".md").replace('/', ":");
        let (text, path) = (contents.text(), format!("{root}/{file}"));
        let definition = match contents.size {
            ..=MAX_BYTES => {
                Definition::new(&name, text, (root == PROJECT).then_some((path, contents.bytes)))
            }
            _ => Err(Error::too_large("it is over the limit of 1 MB")),
        };
        definition.map_err(|error| error.about(&entry.path))
    };
    Ok(fs::walk(&tree)?.entries.iter().map(load).collect())
}
