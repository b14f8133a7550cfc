//! What outlives the window: its layout, and the messages that were not sent yet.

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    sync::mpsc,
    thread::JoinHandle,
    time::Duration,
};

use papr_protocol::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::{link::Worker, pane::Tab};

/// Typing and dragging change things many times a second.
const GATHER: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Theme {
    #[default]
    System,
    Light,
    Dark,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    pub projects: Vec<PathBuf>,
    pub project: PathBuf,
    /// Blank for a new chat.
    pub chat: String,
    pub theme: Theme,
    pub zoom: f32,
    pub window: [f32; 2],
    pub sidebar: bool,
    pub sidebar_width: f32,
    pub pane: Option<Tab>,
    pub pane_width: f32,
    pub side_by_side: bool,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            projects: Vec::new(),
            project: PathBuf::new(),
            chat: String::new(),
            theme: Theme::System,
            zoom: 1.0,
            window: [1280.0, 800.0],
            sidebar: true,
            sidebar_width: 248.0,
            pane: None,
            pane_width: 460.0,
            side_by_side: false,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct File {
    layout: Layout,
    /// By session, or for a new chat, by project folder.
    drafts: BTreeMap<String, String>,
}

impl File {
    fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Layout(layout) => self.layout = layout,
            Change::Draft(key, text) if text.is_empty() => drop(self.drafts.remove(&key)),
            Change::Draft(key, text) => drop(self.drafts.insert(key, text)),
        }
    }

    fn write(&self, path: &Path) -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.as_file().sync_data()?;
        Ok(file.persist(path).map(drop)?)
    }
}

#[derive(Clone)]
enum Change {
    Layout(Layout),
    Draft(String, String),
}

/// What is read before the window opens.
pub struct Start {
    path: PathBuf,
    file: File,
    pub(crate) home: PathBuf,
    pub(crate) workspace: Option<PathBuf>,
}

impl Start {
    pub fn read(folder: Option<PathBuf>) -> Result<Self> {
        let places = papr_runtime::find_places(folder.as_deref().unwrap_or("/".as_ref()))?;
        let (path, workspace) =
            (places.data.join("desktop.json"), folder.map(|_| places.workspace));
        Ok(Self { file: File::read(&path), path, home: places.home, workspace })
    }

    pub fn window_size(&self) -> [f32; 2] {
        self.file.layout.window
    }
}

pub struct Saved {
    file: File,
    writer: Option<(mpsc::Sender<Change>, JoinHandle<()>)>,
}

impl Saved {
    pub fn new(Start { path, file, .. }: Start, worker: Worker) -> Self {
        let (sender, changes) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let mut has_failed = false;
            while let Ok(first) = changes.recv() {
                std::thread::sleep(GATHER);
                // Read again, since another window may have saved drafts of its own.
                let mut file = File::read(&path);
                [first].into_iter().chain(changes.try_iter()).for_each(|change| file.apply(change));
                if let Err(error) = file.write(&path)
                    && !std::mem::replace(&mut has_failed, true)
                {
                    worker.report(&Error::io(&path, error).about("Drafts are not being saved"));
                }
            }
        });
        Self { file, writer: Some((sender, thread)) }
    }

    pub fn layout(&self) -> &Layout {
        &self.file.layout
    }

    pub fn draft(&self, key: &str) -> &str {
        self.file.drafts.get(key).map_or("", String::as_str)
    }

    pub fn keep_layout(&mut self, layout: &Layout) {
        if layout != self.layout() {
            self.change(Change::Layout(layout.clone()));
        }
    }

    pub fn keep_draft(&mut self, key: &str, text: &str) {
        if text != self.draft(key) {
            self.change(Change::Draft(key.into(), text.into()));
        }
    }

    fn change(&mut self, change: Change) {
        self.file.apply(change.clone());
        if let Some((sender, _)) = &self.writer {
            _ = sender.send(change);
        }
    }
}

impl Drop for Saved {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.writer.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}
