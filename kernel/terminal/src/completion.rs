//! Suggestions for the `/command` or `@path` at the cursor.

use papr_protocol::CommandSpec;

use crate::{
    dialog::{self, Choice},
    editor::Editor,
    text::Line,
};

const MOST: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Commands,
    Paths,
}

#[derive(Default)]
pub struct Completion {
    pub commands: Vec<CommandSpec>,
    pub paths: Vec<String>,
    /// What is being completed, and where it starts.
    word: Option<(Source, usize)>,
    choices: Vec<Choice>,
    selected: usize,
}

impl Completion {
    /// Follows the editor. Gives the source to fetch afresh, when a new word has started.
    pub fn update(&mut self, editor: &Editor) -> Option<Source> {
        let typed = editor.before_cursor();
        let last = typed.rsplit(char::is_whitespace).next().unwrap_or_default();
        let start = typed.len() - last.len();
        let (word, query) = match last.split_at_checked(1) {
            Some(("/", query)) if start == 0 && !query.contains('/') => {
                (Some((Source::Commands, 0)), query)
            }
            Some(("@", query)) => (Some((Source::Paths, start)), query),
            _ => (None, ""),
        };
        self.selected = 0;
        self.choices = match word {
            Some((Source::Commands, _)) => {
                let mut found: Vec<_> =
                    self.commands.iter().filter(|command| command.name.contains(query)).collect();
                found.sort_by_key(|command| {
                    (command.name != query, !command.name.starts_with(query), &command.name)
                });
                let choice = |command: &CommandSpec| {
                    Choice::new(
                        format!("/{} {}", command.name, command.usage).trim_end(),
                        &command.description,
                    )
                };
                found.into_iter().map(choice).collect()
            }
            Some((Source::Paths, _)) => {
                let found = dialog::best(query, self.paths.iter().map(String::as_str));
                found.into_iter().take(MOST).map(|at| Choice::new(&self.paths[at], "")).collect()
            }
            None => Vec::new(),
        };
        let is_new = std::mem::replace(&mut self.word, word) != word;
        word.filter(|_| is_new).map(|(source, _)| source)
    }

    /// Takes in a source that has arrived.
    pub fn refresh(&mut self, editor: &Editor) {
        if self.word.is_some() {
            self.update(editor);
        }
    }

    pub fn is_open(&self) -> bool {
        !self.choices.is_empty()
    }

    pub fn close(&mut self) {
        (self.word, self.choices) = Default::default();
    }

    pub fn step(&mut self, step: isize) {
        self.selected =
            (self.selected + self.choices.len()).saturating_add_signed(step) % self.choices.len();
    }

    /// Puts the selected suggestion in the editor, and tells whether that makes a command that can run as it is.
    pub fn accept(&mut self, editor: &mut Editor) -> bool {
        let (Some((source, start)), Some(Choice { label, .. })) =
            (self.word, self.choices.get(self.selected))
        else {
            return false;
        };
        let (name, usage) = label.split_once(' ').unwrap_or((label, ""));
        let text = match source {
            Source::Commands => format!("{name} "),
            Source::Paths if label.contains(char::is_whitespace) => format!("@\"{label}\" "),
            Source::Paths => format!("@{label} "),
        };
        let runs = source == Source::Commands && (usage.is_empty() || usage.starts_with('['));
        editor.replace(start, &text);
        self.close();
        runs
    }

    pub fn view(&self, width: usize, height: usize) -> Vec<Line> {
        dialog::list(&self.choices.iter().collect::<Vec<_>>(), self.selected, width, height)
    }
}
