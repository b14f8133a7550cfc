//! Replaces known secrets in text with masks that name them.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap, VecDeque},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use aho_corasick::{AhoCorasick, MatchKind};
use parking_lot::Mutex;
use serde_json::Value;

use super::{dotenv, is_dotenv, is_secret_variable, is_token, listed, url_password};

const MASK: &str = "[papr-masked:";
const LARGEST_FILE: u64 = 1 << 20;
/// How many folders [`Masker::discover`] lists, nearest the root first.
const MOST_FOLDERS: usize = 2000;
const SKIPPED_FOLDERS: &str =
    ".cache .git .next .tox .venv __pycache__ node_modules target vendor venv";

/// Whether text holds a mask, which stands for a secret and would destroy it if written in its place.
pub fn holds_mask(bytes: &[u8]) -> bool {
    masks(bytes) > 0
}

/// Whether a file's new content has more masks than its old. A file that speaks of masks can still be edited.
pub fn adds_mask(old: &[u8], new: &[u8]) -> bool {
    holds_mask(new) && masks(new) > masks(old)
}

fn masks(bytes: &[u8]) -> usize {
    memchr::memmem::find_iter(bytes, MASK).count()
}

/// Masks the secrets of a workspace's `.env` files, and any others that it is told of.
///
/// It does nothing until it is first used. Each use then costs one `stat` for each watched folder and file. A
/// value stays masked after it has left its file, since copies of it may remain.
pub struct Masker {
    workspace: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Folders and `.env` files, each as it was last seen.
    watched: HashMap<PathBuf, Option<Stamp>>,
    /// What to find, and what to put in its place.
    secrets: BTreeMap<String, String>,
    finder: Option<Arc<Finder>>,
    next_discovery: Option<Instant>,
}

type Stamp = (u64, u64, i64, i64);

struct Finder {
    automaton: AhoCorasick,
    secrets: Vec<String>,
    masks: Vec<String>,
}

impl Masker {
    pub fn new(workspace: &Path) -> Self {
        let state = State { watched: [(workspace.into(), None)].into(), ..State::default() };
        Self { workspace: workspace.into(), state: Mutex::new(state) }
    }

    /// Masks this value too, such as a provider's key.
    pub fn add(&self, name: &str, secret: &str) {
        if is_distinctive(secret) {
            self.state.lock().learn(name, "", secret, "");
        }
    }

    /// Masks a variable's value, if it looks secret.
    pub fn add_variable(&self, name: &str, value: &str) {
        self.state.lock().learn_setting(&dotenv::Setting {
            name,
            lead: &format!("{name}="),
            value,
        });
    }

    /// Watches a folder for `.env` files.
    pub fn watch_folder(&self, folder: &Path) {
        self.state.lock().watched.entry(folder.into()).or_default();
    }

    /// A tool has used this file. Watches it if it is a `.env` file, and the usual ones beside it.
    pub fn notice(&self, file: &Path) {
        let beside = [".env", ".env.local"].map(|name| file.with_file_name(name));
        let near = beside.into_iter().chain([file.into()]);
        for path in near.filter(|path| is_dotenv_path(path) && path.is_file()) {
            self.state.lock().watched.entry(path).or_default();
        }
    }

    /// Looks for `.env` files in the workspace's subfolders, which a command may print without naming them.
    /// However often it is called, it walks for at most a hundredth of the time.
    pub fn discover(&self) {
        let mut state = self.state.lock();
        if state.next_discovery.is_none_or(|next| next <= Instant::now()) {
            self.walk(&mut state);
        }
        // They are read now, since the command may move them.
        state.refresh_all();
    }

    fn walk(&self, state: &mut State) {
        let start = Instant::now();
        let mut folders = VecDeque::from([self.workspace.clone()]);
        for _ in 0..MOST_FOLDERS {
            let Some(folder) = folders.pop_front() else { break };
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let name = entry.file_name();
                let name = name.to_string_lossy();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    if !listed(SKIPPED_FOLDERS, &name) {
                        folders.push_back(entry.path());
                    }
                } else if is_dotenv(&name) {
                    state.watched.entry(entry.path()).or_default();
                }
            }
        }
        state.next_discovery = Some(Instant::now() + start.elapsed() * 100);
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.finder() {
            Some(finder) if finder.automaton.is_match(text) => finder.replace(text).into(),
            _ => text.into(),
        }
    }

    /// Masks every string of a value.
    pub fn mask_json(&self, value: &mut Value) {
        let Some(finder) = self.finder() else { return };
        let mut values = vec![value];
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) if finder.automaton.is_match(text.as_str()) => {
                    *text = finder.replace(text)
                }
                Value::Array(items) => values.extend(items),
                Value::Object(fields) => values.extend(fields.values_mut()),
                _ => {}
            }
        }
    }

    /// Masks one piece of a stream. An end that may be the start of a secret waits in `held` for the next piece.
    pub fn mask_piece(&self, held: &mut String, piece: &str) -> String {
        let mut text = std::mem::take(held) + piece;
        let Some(finder) = self.finder() else { return text };
        let mut cut = finder.unfinished(&text);
        let mut found = finder.automaton.find_iter(&text);
        if let Some(across) = found.find(|found| found.end() > cut) {
            cut = cut.min(across.start());
        }
        *held = text.split_off(cut);
        finder.replace(&text)
    }

    fn finder(&self) -> Option<Arc<Finder>> {
        let mut state = self.state.lock();
        state.refresh_all();
        if state.finder.is_none() && !state.secrets.is_empty() {
            let (secrets, masks): (Vec<_>, _) = state.secrets.clone().into_iter().unzip();
            let automaton =
                AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets);
            state.finder = Some(Arc::new(Finder { automaton: automaton.ok()?, secrets, masks }));
        }
        state.finder.clone()
    }
}

impl State {
    fn refresh_all(&mut self) {
        let mut paths: Vec<_> = self.watched.keys().cloned().collect();
        while let Some(path) = paths.pop() {
            paths.extend(self.refresh(path));
        }
    }

    /// Reads a path again if it has changed. For a folder, gives its `.env` files.
    fn refresh(&mut self, path: PathBuf) -> Vec<PathBuf> {
        let Ok(metadata) = fs::metadata(&path) else { return Vec::new() };
        let stamp = Some((metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()));
        if self.watched.insert(path.clone(), stamp) == Some(stamp) {
            return Vec::new();
        }
        if metadata.is_dir() {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            let named = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_dotenv));
            return named.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
        }
        if metadata.is_file() && metadata.len() <= LARGEST_FILE {
            let example = Some(path.with_file_name(".env.example")).filter(|path| path.is_file());
            let example =
                example.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
            let bytes = fs::read(path).unwrap_or_default();
            for setting in dotenv::settings(&String::from_utf8_lossy(&bytes)) {
                // A placeholder that was copied from the template is no secret.
                if !(is_plain(setting.value)
                    && example.contains(&format!("{}{}", setting.lead, setting.value)))
                {
                    self.learn_setting(&setting);
                }
            }
        }
        Vec::new()
    }

    fn learn_setting(&mut self, &dotenv::Setting { name, lead, value }: &dotenv::Setting) {
        if value.starts_with("${") || !is_secret_variable(name, value) {
            return;
        }
        if let Some(password) = url_password(value) {
            if is_distinctive(password) {
                self.learn(name, "", password, "");
            } else {
                self.learn(name, ":", password, "@");
            }
        } else if is_distinctive(value) {
            self.learn(name, "", value, "");
            self.learn(name, "", &value.replace("\\\"", "\""), "");
            // A key of many lines is printed with its line ends changed, or with a prefix on each line.
            let lines = value.lines().flat_map(|line| line.split("\\n"));
            for line in lines.filter(|line| line.len() >= 16 && !line.starts_with("-----")) {
                self.learn(name, "", line, "");
            }
        } else {
            // Masking a password such as `postgres` wherever it stands would garble the code.
            self.learn(name, lead, value, "");
            self.learn(name, &format!("{name}="), value, "");
        }
    }

    fn learn(&mut self, name: &str, before: &str, secret: &str, after: &str) {
        self.secrets.entry(format!("{before}{secret}{after}")).or_insert_with(|| {
            self.finder = None;
            format!("{before}{MASK}{name}]{after}")
        });
    }
}

impl Finder {
    fn replace(&self, text: &str) -> String {
        self.automaton.replace_all(text, &self.masks)
    }

    /// Where the longest end of `text` begins that more text could make into a secret.
    fn unfinished(&self, text: &str) -> usize {
        let start = |secret: &String| {
            let first = (text.len() + 1).saturating_sub(secret.len());
            (first..text.len()).find(|&at| secret.as_bytes().starts_with(&text.as_bytes()[at..]))
        };
        self.secrets.iter().filter_map(start).min().unwrap_or(text.len())
    }
}

fn is_dotenv_path(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(is_dotenv)
}

/// Whether a value is unlikely to stand in ordinary text for any other reason.
fn is_distinctive(value: &str) -> bool {
    is_token(value) || value.len() >= if is_plain(value) { 14 } else { 8 }
}

fn is_plain(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(&byte))
}
