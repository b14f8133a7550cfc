//! Runs the real program in a folder of its own, with nothing of the user's in reach.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::{Model, PATIENCE, Wire, poll};

pub struct Papr {
    program: PathBuf,
    root: PathBuf,
    /// Later entries win; none removes the variable.
    env: Vec<(OsString, Option<OsString>)>,
    _folder: TempDir,
}

impl Papr {
    /// The key that [`Self::with`] sets.
    pub const KEY: &str = "sk-test-0123456789abcdef";

    pub fn new(program: impl Into<PathBuf>) -> Self {
        let folder = TempDir::with_prefix("papr-test-").expect("a temporary folder");
        let root = folder.path().canonicalize().expect("the folder's real path");
        let papr = Self { program: program.into(), root, env: Vec::new(), _folder: folder };
        let (home, papr_home) = (papr.home(), papr.papr_home());
        for folder in [&papr.workspace(), &home, &papr_home] {
            fs::create_dir(folder).expect("a folder for the test");
        }
        let path = std::env::var_os("PATH").unwrap_or_default();
        papr.env("PATH", path).env("HOME", home).env("PAPR_HOME", papr_home)
    }

    /// Points the program at this model, over Chat Completions unless [`Self::wire`] says otherwise.
    pub fn with(mut self, model: &Model) -> Self {
        self.env.insert(0, ("PAPR_PROVIDER".into(), Some(Wire::Chat.provider().into())));
        self.env("PAPR_BASE_URL", model.base_url())
            .env("PAPR_MODEL", Model::ID)
            .env("PAPR_API_KEY", Self::KEY)
    }

    pub fn wire(self, wire: Wire) -> Self {
        self.env("PAPR_PROVIDER", wire.provider())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), Some(value.as_ref().into())));
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.push((name.into(), None));
        self
    }

    /// Writes the user's config.toml.
    pub fn config(self, toml: &str) -> Self {
        self.write(self.papr_home().join("config.toml"), toml);
        self
    }

    /// The folder that holds the other three, for files that are outside the workspace.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn workspace(&self) -> PathBuf {
        self.root.join("workspace")
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn papr_home(&self) -> PathBuf {
        self.root.join("papr")
    }

    /// A relative path is in the workspace, here and in the methods below.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.workspace().join(path)
    }

    /// Makes the parent folders too.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().expect("a file's path")).expect("the file's folder");
        fs::write(&path, content).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        self
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8(self.read_bytes(path)).expect("a UTF-8 file")
    }

    #[track_caller]
    pub fn read_bytes(&self, path: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(path);
        fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// Makes the workspace a repository on `main`, with what it holds so far as the first commit.
    #[track_caller]
    pub fn git_init(&self) -> &Self {
        self.git(&["init", "-q", "-b", "main"]);
        self.git(&["config", "user.name", "Test"]);
        self.git(&["config", "user.email", "test@example.com"]);
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Start"]);
        self
    }

    /// Runs git in the workspace, and gives what it printed.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Running::new(self.program("git").args(args)).wait().ok()
    }

    /// Any program, with this test's folder and environment, and no standard input.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.workspace()).env_clear().stdin(Stdio::null());
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.program);
        command.args(args);
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::new(&mut self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    /// The same, with this piped in.
    #[track_caller]
    pub fn run_with_input(&self, args: &[&str], input: impl Into<Vec<u8>>) -> Output {
        let mut running = Running::new(self.command(args).stdin(Stdio::piped()));
        let (mut pipe, input) = (running.child.stdin.take().expect("a pipe"), input.into());
        std::thread::spawn(move || pipe.write_all(&input));
        running.wait()
    }

    /// `papr tool NAME JSON`.
    #[track_caller]
    pub fn tool(&self, name: &str, arguments: impl ToString) -> Output {
        self.run(&["tool", name, &arguments.to_string()])
    }

    /// Runs with `--json` added, and gives the lines. The run must succeed.
    #[track_caller]
    pub fn events(&self, args: &[&str]) -> Vec<Value> {
        let output = self.run(&[args, &["--json"]].concat());
        output.ok();
        output.events()
    }
}

/// A started program, which is killed when this is dropped.
pub struct Running {
    pub child: Child,
    /// Files rather than pipes: they can be read at any time, and a stray grandchild cannot hold them open.
    streams: [NamedTempFile; 2],
}

impl Running {
    #[track_caller]
    pub fn new(command: &mut Command) -> Self {
        let streams = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let [stdout, stderr]: [File; 2] =
            streams.each_ref().map(|file| file.reopen().expect("the file just made"));
        let child = command.stdout(stdout).stderr(stderr).spawn();
        let program = command.get_program().display();
        Self { child: child.unwrap_or_else(|error| panic!("{program}: {error}")), streams }
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.stream(0)
    }

    pub fn stderr(&self) -> String {
        self.stream(1)
    }

    /// Sends a signal by its name, such as `INT` or `KILL`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id());
        let status = Command::new("sh").args(["-c", &script]).status();
        assert!(status.is_ok_and(|status| status.success()), "`{script}` failed");
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let ended = poll(PATIENCE, || !matches!(self.child.try_wait(), Ok(None)));
        let status = self.child.try_wait().ok().flatten();
        let code = status.and_then(|status| status.code()).unwrap_or(-1);
        let output = Output { code, stdout: self.stdout(), stderr: self.stderr() };
        assert!(ended, "still running after {PATIENCE:?}\n{output}");
        output
    }

    fn stream(&self, index: usize) -> String {
        String::from_utf8_lossy(&fs::read(&self.streams[index]).unwrap_or_default()).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output of a run that must have succeeded.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.code, 0, "{self}");
        self.stdout.clone()
    }

    /// Both streams of a run that must have ended with this code.
    #[track_caller]
    pub fn failed(&self, code: i32) -> String {
        assert_eq!(self.code, code, "{self}");
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Standard output as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// Standard output as JSON Lines.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|e| panic!("{e}\n{self}"));
        self.stdout.lines().map(parse).collect()
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit {}\n--- stdout\n{}\n--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
