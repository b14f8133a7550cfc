//! Replaces the secrets in text with masks that name them.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use aho_corasick::{AhoCorasick, MatchKind};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    dotenv, is_dotenv, is_secret_file, is_secret_variable, is_token, listed, shapes, url_password,
};
use crate::folders;

const MASK: &str = "[papr-masked:";
const LARGEST_FILE: u64 = 1 << 20;
/// Past this many watched files, only `.env` files are added. A project's test keys can run to thousands.
const MOST_FILES: usize = 100;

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

/// Masks the secrets of a workspace's secret files, any others that it is told of, and what has a secret's form.
///
/// It does nothing until it is first used. Each use then costs one `stat` for each watched folder and file. A
/// value stays masked after it has left its file, since copies of it may remain.
pub struct Masker {
    workspace: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Folders and secret files, each as it was last seen.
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

    /// Watches a folder for secret files.
    pub fn watch_folder(&self, folder: &Path) {
        self.state.lock().watched.entry(folder.into()).or_default();
    }

    /// A tool has used this file. Watches it if it is a secret file, and the usual `.env` files beside it.
    pub fn notice(&self, file: &Path) {
        let beside = [".env", ".env.local"].map(|name| file.with_file_name(name));
        let near = beside.into_iter().chain([file.into()]);
        for path in near.filter(|path| holds_secrets(file_name(path)) && path.is_file()) {
            self.state.lock().watched.entry(path).or_default();
        }
    }

    /// Looks for secret files in the workspace's subfolders, which a command may print without naming them.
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
        folders::walk(&self.workspace, folders::MANY, |entry, name| {
            if holds_secrets(name) && (state.watched.len() < MOST_FILES || is_dotenv(name)) {
                state.watched.entry(entry.path()).or_default();
            }
        });
        state.next_discovery = Some(Instant::now() + start.elapsed() * 100);
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        masked(self.finder().as_deref(), text).map_or(text.into(), Cow::Owned)
    }

    /// Masks every string of a value.
    pub fn mask_json(&self, value: &mut Value) {
        let finder = self.finder();
        let mut values = vec![value];
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) => {
                    if let Some(masked) = masked(finder.as_deref(), text) {
                        *text = masked;
                    }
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
        let finder = self.finder();
        let mut cut = shapes::unfinished(&text);
        let mut found: Vec<_> = shapes::find(&text).into_iter().map(|(place, _)| place).collect();
        if let Some(finder) = &finder {
            cut = cut.min(finder.unfinished(&text));
            found.extend(finder.automaton.find_iter(&text).map(|found| found.range()));
        }
        found.sort_by_key(|place| place.start);
        for place in found.iter().rev() {
            if place.contains(&cut) {
                cut = place.start;
            }
        }
        *held = text.split_off(cut);
        masked(finder.as_deref(), &text).unwrap_or(text)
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

    /// Reads a path again if it has changed. For a folder, gives its secret files.
    fn refresh(&mut self, path: PathBuf) -> Vec<PathBuf> {
        let Ok(metadata) = fs::metadata(&path) else { return Vec::new() };
        let stamp = Some((metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()));
        if self.watched.insert(path.clone(), stamp) == Some(stamp) {
            return Vec::new();
        }
        if metadata.is_dir() {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            let named =
                entries.filter(|entry| entry.file_name().to_str().is_some_and(holds_secrets));
            return named.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
        }
        if metadata.is_file() && metadata.len() <= LARGEST_FILE {
            let bytes = fs::read(&path).unwrap_or_default();
            self.learn_file(&path, String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'));
        }
        Vec::new()
    }

    fn learn_file(&mut self, path: &Path, text: &str) {
        let mut login =
            |name, lead, value| self.learn_setting(&dotenv::Setting { name, lead, value });
        match file_name(path) {
            ".pgpass" => {
                for line in text.lines() {
                    if let Some(password) = line.splitn(5, ':').nth(4) {
                        login("PGPASSWORD", &line[..line.len() - password.len()], password);
                    }
                }
            }
            ".netrc" => {
                for (at, word) in text.match_indices("password") {
                    let after = &text[at + word.len()..];
                    let rest = after.trim_start();
                    let password = match rest.strip_prefix('"') {
                        Some(quoted) => quoted.split('"').next().map(|value| (quoted, value)),
                        None => rest.split_whitespace().next().map(|value| (rest, value)),
                    };
                    if let Some((from, value)) = password.filter(|_| rest.len() < after.len()) {
                        login("NETRC_PASSWORD", &text[at..text.len() - from.len()], value);
                    }
                }
            }
            ".git-credentials" => text.lines().for_each(|url| login("GIT_PASSWORD", "", url)),
            name if is_dotenv(name) || listed(".npmrc .pypirc", name) => {
                self.learn_settings(path, text)
            }
            _ => self.learn_key(text),
        }
    }

    fn learn_settings(&mut self, path: &Path, text: &str) {
        let example = Some(path.with_file_name(".env.example")).filter(|path| path.is_file());
        let example = example.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
        for setting in dotenv::settings(text) {
            // A placeholder that was copied from the template is no secret.
            if !(is_plain(setting.value)
                && example.contains(&format!("{}{}", setting.lead, setting.value)))
            {
                self.learn_setting(&setting);
            }
        }
    }

    /// Line by line, since a search prints some of them without the header.
    fn learn_key(&mut self, text: &str) {
        const MOST_LINES: usize = 200;
        let lines: Vec<_> = match text.contains("-----BEGIN") {
            true => shapes::key_lines(text).into_iter().map(|line| &text[line]).collect(),
            false => text.lines().map(str::trim).collect(),
        };
        let is_encoded = |line: &&str| {
            line.len() >= 16 && !is_plain(line) && line.bytes().all(|byte| byte.is_ascii_graphic())
        };
        for line in lines.into_iter().filter(is_encoded).take(MOST_LINES) {
            self.learn("PRIVATE_KEY", "", line, "");
        }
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
    /// Where the longest end of `text` begins that more text could make into a secret.
    fn unfinished(&self, text: &str) -> usize {
        let start = |secret: &String| {
            let first = (text.len() + 1).saturating_sub(secret.len());
            (first..text.len()).find(|&at| secret.as_bytes().starts_with(&text.as_bytes()[at..]))
        };
        self.secrets.iter().filter_map(start).min().unwrap_or(text.len())
    }
}

/// None if the text holds no secret.
fn masked(finder: Option<&Finder>, text: &str) -> Option<String> {
    let places = shapes::find(text);
    let finder = finder.filter(|finder| finder.automaton.is_match(text));
    if places.is_empty() && finder.is_none() {
        return None;
    }
    let known = finder.into_iter().flat_map(|finder| {
        let found = finder.automaton.find_iter(text);
        found.map(|found| (found.range(), Cow::from(&finder.masks[found.pattern()])))
    });
    let shaped = places.into_iter().map(|(place, name)| (place, format!("{MASK}{name}]").into()));
    let mut masks: Vec<_> = known.chain(shaped).collect();
    // The sort is stable, so a known value keeps its own name.
    masks.sort_by_key(|(place, _)| place.start);
    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    for (place, mask) in masks {
        if place.start >= done {
            result.extend([&text[done..place.start], &mask]);
        }
        done = done.max(place.end);
    }
    Some(result + &text[done..])
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// An `.npmrc` is mostly settings, so it can be read, but it may hold a login.
fn holds_secrets(name: &str) -> bool {
    name == ".npmrc" || is_secret_file(Path::new(name))
}

/// Whether a value is unlikely to stand in ordinary text for any other reason.
fn is_distinctive(value: &str) -> bool {
    is_token(value) || value.len() >= if is_plain(value) { 14 } else { 8 }
}

fn is_plain(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(&byte))
}
