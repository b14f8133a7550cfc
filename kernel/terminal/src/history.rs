//! Earlier prompts, kept across runs in one file of JSON lines: `[workspace, prompt]`.

use std::{fs, io::Write, path::PathBuf};

use papr_runtime::Places;

use crate::editor::Editor;

/// A longer prompt is remembered only for this run.
const PROMPT_BYTES: usize = 64 << 10;
/// At this size the file takes the place of the one before it, and a new one starts.
const FILE_BYTES: u64 = 1 << 20;

pub struct History {
    file: PathBuf,
    workspace: String,
    /// Oldest first. Read when first needed.
    prompts: Option<Vec<String>>,
    /// While browsing: the prompt that is shown, and what was being typed.
    browsing: Option<(usize, Editor)>,
}

impl History {
    pub fn new(places: &Places) -> Self {
        let workspace = places.workspace.to_string_lossy().into_owned();
        Self { file: places.data.join("history.jsonl"), workspace, prompts: None, browsing: None }
    }

    pub fn prompts(&mut self) -> &mut Vec<String> {
        self.prompts.get_or_insert_with(|| {
            let files = [self.file.with_extension("old"), self.file.clone()];
            let bytes = files.map(|file| fs::read(file).unwrap_or_default()).concat();
            let lines = bytes.split(|byte| *byte == b'\n');
            let records =
                lines.filter_map(|line| serde_json::from_slice::<(String, String)>(line).ok());
            let own = records.filter(|(workspace, _)| *workspace == self.workspace);
            let mut prompts: Vec<_> = own.map(|(_, prompt)| prompt).collect();
            prompts.dedup();
            prompts
        })
    }

    /// A history that cannot be saved is no reason to hold up the prompt.
    pub fn add(&mut self, prompt: &str) {
        self.browsing = None;
        let saved = prompt.len() <= PROMPT_BYTES && self.save(prompt).is_ok();
        if (self.prompts.is_some() || !saved)
            && self.prompts().last().is_none_or(|last| last != prompt)
        {
            self.prompts().push(prompt.into());
        }
    }

    fn save(&self, prompt: &str) -> std::io::Result<()> {
        if self.file.metadata().is_ok_and(|file| file.len() > FILE_BYTES) {
            fs::rename(&self.file, self.file.with_extension("old"))?;
        }
        let mut options = fs::OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let line = serde_json::to_string(&(&self.workspace, prompt))? + "\n";
        options.create(true).append(true).open(&self.file)?.write_all(line.as_bytes())
    }

    /// Shows the prompt before (-1) or after (1). After the last comes what was being typed.
    pub fn browse(&mut self, step: isize, editor: &mut Editor) {
        let count = self.prompts().len();
        let (at, draft) = self.browsing.take().unwrap_or_else(|| (count, editor.clone()));
        let next = at.saturating_add_signed(step);
        match self.prompts().get(next) {
            Some(prompt) => {
                editor.set(prompt);
                self.browsing = Some((next, draft));
            }
            None => *editor = draft,
        }
    }
}
