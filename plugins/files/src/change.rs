//! The `write`, `edit` and `patch` tools: read the files, change them in memory, write all or none, and say how.

use papr::{
    fs::{self, Change, Expected},
    prelude::*,
};

use crate::{
    PAGE_BYTES, blocks, counted,
    diff::diff,
    read::explain,
    replace::{Matched, Replacement, replace},
    text::{Text, count_lines},
};

/// Each failed attempt means that another writer succeeded, so this many can edit one file at once.
const ATTEMPTS: usize = 64;

/// Create a file and its folders, or replace all of one. To change part of a file, use edit.
#[derive(Deserialize, JsonSchema)]
pub struct Write {
    path: String,
    content: String,
}

/// Replace text in a file, and get the diff. Line endings and encoding are kept.
#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    path: String,
    /// The exact text, without line numbers; just enough to match once.
    search: String,
    replace: String,
    #[serde(default)]
    replace_all: bool,
    /// Replace all, but only if there are this many.
    expected_occurrences: Option<usize>,
}

/// Make several edits to one or more files, in order: all of them or none. Give edits or text.
#[derive(Deserialize, JsonSchema)]
pub struct Patch {
    /// As for edit. An empty search creates the file.
    #[serde(default)]
    edits: Vec<PatchEdit>,
    #[schemars(
        description = "Blocks of: PATH\n\n<<<<<<< SEARCH\n\nold lines\n\n=======\n\nnew lines\n\n>>>>>>> REPLACE"
    )]
    #[serde(default)]
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct PatchEdit {
    path: String,
    search: String,
    replace: String,
    #[serde(default)]
    replace_all: bool,
    expected_occurrences: Option<usize>,
}

pub fn write(args: Write) -> Result<ToolOutput> {
    commit(0, |drafts| {
        let draft = drafts.open(&args.path, true)?;
        if draft.outdated {
            return Err(Error::conflict(
                "it has changed since you read it, and writing would lose that change. Read it again first",
            )
            .about(&draft.path));
        }
        draft.text.set(&args.content).map_err(|error| error.about(&draft.path))
    })
}

pub fn edit(args: Edit) -> Result<ToolOutput> {
    let Edit { path, search, replace, replace_all: all, expected_occurrences: expected } = args;
    let edit = Replacement { search, replace, all, expected, whole_lines: false };
    commit(40, |drafts| drafts.open(&path, false)?.replace(&edit))
}

pub fn patch(args: Patch) -> Result<ToolOutput> {
    let listed = args.edits.into_iter().map(|edit| {
        let PatchEdit { path, search, replace, replace_all: all, expected_occurrences: expected } =
            edit;
        (path, Replacement { search, replace, all, expected, whole_lines: false })
    });
    let blocks = blocks::parse(&args.text)?;
    if blocks.is_empty() && (listed.len() == 0 || !args.text.trim().is_empty()) {
        return Err(Error::invalid(
            "Give `edits`, or `text` with blocks of a path, `<<<<<<< SEARCH`, old lines, `=======`, new lines and \
             `>>>>>>> REPLACE`, each on its own line. A unified diff is not accepted",
        ));
    }
    let blocks = blocks.into_iter().map(|(path, [search, replace])| {
        (path, Replacement { search, replace, whole_lines: true, ..Replacement::default() })
    });
    let edits: Vec<_> = listed.chain(blocks).collect();
    commit(40, |drafts| {
        edits.iter().enumerate().try_for_each(|(index, (path, edit))| {
            let creates = edit.search.is_empty();
            let applied = drafts.open(path, creates).and_then(|draft| {
                if creates && draft.text.body.is_empty() {
                    draft.text.set(&edit.replace)
                } else {
                    draft.replace(edit)
                }
            });
            let which =
                || format!("No file was changed. Edit {} of {} failed", index + 1, edits.len());
            applied.map_err(|error| error.about(which()))
        })
    })
}

/// A file with changes that are not yet written.
#[derive(Default)]
struct Draft {
    path: String,
    /// The spellings under which it was asked for.
    names: Vec<String>,
    /// The hash and text that it had. None for a new file.
    original: Option<(String, Vec<u8>)>,
    text: Text,
    /// Somebody changed it after the model last read it.
    outdated: bool,
    replaced: usize,
    inexact: bool,
}

#[derive(Default)]
struct Drafts(Vec<Draft>);

impl Drafts {
    fn open(&mut self, path: &str, may_create: bool) -> Result<&mut Draft> {
        if let Some(index) =
            self.0.iter().position(|draft| draft.names.iter().any(|name| name == path))
        {
            return Ok(&mut self.0[index]);
        }
        let draft = match fs::read(path) {
            Ok(fs::Contents { path, bytes, hash, seen, .. }) => {
                let text = Text::decode(bytes).map_err(|error| error.about(&path))?;
                let outdated = seen.is_some() && seen != hash;
                let original = Some((hash.unwrap_or_default(), text.body.clone()));
                Draft { path, original, text, outdated, ..Draft::default() }
            }
            Err(error) if error.kind == ErrorKind::NotFound && may_create => {
                Draft { path: path.into(), ..Draft::default() }
            }
            Err(error) => return Err(explain(path, error)),
        };
        let index = self.0.iter().position(|other| other.path == draft.path).unwrap_or_else(|| {
            self.0.push(draft);
            self.0.len() - 1
        });
        self.0[index].names.push(path.into());
        Ok(&mut self.0[index])
    }
}

impl Draft {
    fn replace(&mut self, edit: &Replacement) -> Result<()> {
        match replace(&mut self.text, edit, self.outdated)
            .map_err(|error| error.about(&self.path))?
        {
            Matched::Exactly(count) => self.replaced += count,
            Matched::Loosely => self.inexact = true,
        }
        Ok(())
    }

    fn change(&self) -> Change {
        let expected = self
            .original
            .as_ref()
            .map_or(Expected::Absent, |(hash, _)| Expected::Hash(hash.clone()));
        Change { path: self.path.clone(), bytes: Some(self.text.encode()), expected }
    }
}

/// Starts afresh whenever a file changes between the read and the write. The model is shown `diff_lines` a file.
fn commit(diff_lines: usize, prepare: impl Fn(&mut Drafts) -> Result<()>) -> Result<ToolOutput> {
    let mut attempt = 1;
    loop {
        let mut drafts = Drafts::default();
        prepare(&mut drafts)?;
        match fs::write_all(&drafts.0.iter().map(Draft::change).collect::<Vec<_>>()) {
            Err(error) if error.kind == ErrorKind::Conflict && attempt < ATTEMPTS => attempt += 1,
            written => return written.map(|()| report(&drafts.0, diff_lines)),
        }
    }
}

fn report(drafts: &[Draft], diff_lines: usize) -> ToolOutput {
    let (mut told, mut unified, mut added, mut removed) = (String::new(), String::new(), 0, 0);
    for Draft { path, original, text, outdated, replaced, inexact, .. } in drafts {
        let diff = diff(original.as_ref().map_or(&[], |(_, body)| body), &text.body);
        let places = if *replaced > 1 { format!(" in {replaced} places") } else { String::new() };
        told += &match original {
            None => {
                format!("Created {path} ({}).\n", counted(count_lines(&text.body), "line", "lines"))
            }
            Some(_) if diff.hunks.is_empty() => format!("{path} already had that content.\n"),
            Some(_) => format!("Changed {path}{places} (+{} -{}).\n", diff.added, diff.removed),
        };
        if *inexact {
            told += "The match was inexact: whitespace differed, and the new text was indented to fit. Check the diff.\n";
        }
        if *outdated {
            told += "The file has other changes since you read it.\n";
        }
        if diff_lines > 0 && original.is_some() && told.len() < PAGE_BYTES / 4 {
            told += &diff.short(diff_lines);
        }
        if !diff.hunks.is_empty() {
            let path = path.trim_start_matches('/');
            let old = if original.is_some() { format!("a/{path}") } else { "/dev/null".into() };
            unified += &format!("--- {old}\n+++ b/{path}\n{}", diff.hunks);
        }
        (added, removed) = (added + diff.added, removed + diff.removed);
    }
    let subject = match drafts {
        [only] => only.path.clone(),
        _ => format!("{} files", drafts.len()),
    };
    ToolOutput::from(told).with_details(
        json!({ "summary": format!("{subject}: +{added} -{removed}"), "diff": unified }),
    )
}
