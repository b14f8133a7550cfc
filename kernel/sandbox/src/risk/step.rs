//! One program that a script runs, with its arguments as far as they can be known.

use std::path::PathBuf;

use crate::secrets::listed;

/// Stands in a word for a part that is known only when the script runs.
pub const UNKNOWN: &str = "\0";

#[derive(Debug, Clone, Default)]
pub struct Step {
    /// The program and its arguments. Empty for bare redirections.
    pub words: Vec<String>,
    /// The folders in which it may run.
    pub folders: Vec<PathBuf>,
    pub reads: Vec<String>,
    pub overwrites: Vec<String>,
    pub appends: Vec<String>,
    pub input: Input,
    pub background: bool,
    /// Its arguments are another command, which is a step of its own.
    pub wraps: bool,
    /// It runs code that cannot be read here.
    pub opaque: Option<Opaque>,
}

#[derive(Debug, Clone, Default)]
pub enum Input {
    #[default]
    None,
    Text(String),
    /// The output of these steps, given by their words.
    Pipe(Vec<Vec<String>>),
}

#[derive(Debug, Clone, Copy)]
pub enum Opaque {
    Syntax,
    Computed,
    Downloaded,
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Step {
    pub fn program(&self) -> &str {
        let name = base_name(self.words.first().map_or("", String::as_str));
        if name.starts_with("python") { "python" } else { name }
    }

    pub fn arguments(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    /// The arguments that are neither options nor their values.
    pub fn operands(&self) -> impl Iterator<Item = &str> {
        let valued = match self.program() {
            "git" => "-C -c --git-dir --work-tree --namespace -m",
            "docker" | "podman" | "docker-compose" => "-H --host --context --file -p --profile",
            "npm" | "pnpm" | "yarn" => "-C --dir --prefix --filter -F --workspace --cwd --registry",
            "kubectl" | "oc" | "helm" => "-n --namespace --context --kubeconfig",
            "gh" | "glab" => "-R --repo",
            "truncate" | "shred" => "-s --size -n -r",
            "chmod" | "install" => "-m",
            "sed" | "perl" => "-e -f --expression",
            "grep" | "egrep" | "rg" => "-A -B -C -m -g --glob -t --include --exclude --exclude-dir",
            "rsync" | "tar" | "zip" => "--exclude -x",
            _ => "",
        };
        let (mut skip, mut ended) = (false, false);
        self.arguments().iter().map(String::as_str).filter(move |word| {
            if ended || std::mem::take(&mut skip) {
                return ended;
            }
            ended = *word == "--";
            skip = listed(valued, word);
            // `cargo +nightly` and `chmod +x` are options too.
            !word.starts_with(['-', '+'])
        })
    }

    /// Whether it has one of these options, parted by `|`. A short one may stand in a cluster, as in `-rf`.
    pub fn has(&self, options: &str) -> bool {
        let is = |word: &str, option: &str| match (option.as_bytes(), word.as_bytes()) {
            ([b'-', letter], [b'-', cluster @ ..]) if letter.is_ascii_alphabetic() => {
                cluster.iter().take_while(|byte| byte.is_ascii_alphabetic()).any(|b| b == letter)
            }
            _ => {
                word.strip_prefix(option).is_some_and(|end| end.is_empty() || end.starts_with('='))
            }
        };
        self.arguments().iter().any(|word| options.split('|').any(|option| is(word, option)))
    }

    /// The values of these options, parted by `|`, given as `-o VALUE` or `--output=VALUE`.
    pub fn values<'a>(&'a self, options: &'a str) -> impl Iterator<Item = &'a str> {
        let is = |name: &str| options.split('|').any(|option| option == name);
        self.words.iter().enumerate().filter_map(move |(at, word)| match word.split_once('=') {
            Some((name, value)) => is(name).then_some(value),
            None => self.words.get(at + 1).filter(|_| is(word)).map(String::as_str),
        })
    }

    /// The subject of a sentence about it.
    pub fn shown(&self) -> String {
        if self.words.is_empty() {
            return "The command".into();
        }
        let line = self.words.join(" ").replace(UNKNOWN, "…").replace(char::is_control, " ");
        match line.char_indices().nth(60) {
            Some((end, _)) => format!("`{}…`", &line[..end]),
            None => format!("`{line}`"),
        }
    }
}
