//! A workspace in which a test plays both the agent and the user.

mod attribution;
mod interleaved;
mod storage;

use std::{os::unix::fs::PermissionsExt, process::Command};

use papr_protocol::FileAction;

use super::{objects::children, *};

struct Desk {
    _root: Arc<tempfile::TempDir>,
    checkpoints: Checkpoints,
    turn: Turn,
}

/// Each path's mode, and its bytes or target, escaped.
type Picture = BTreeMap<PathBuf, (u32, String)>;

impl Desk {
    /// `setup` is a shell script.
    fn new(setup: &str) -> Self {
        Self::with(setup, Limits::default(), |_| {})
    }

    fn with(setup: &str, limits: Limits, adjust: fn(&mut Places)) -> Self {
        let root = tempfile::tempdir().unwrap();
        let at = |name| root.path().canonicalize().unwrap().join(name);
        let mut places = Places {
            workspace: at("work"),
            start: at("work"),
            home: at("home"),
            config: at("config"),
            data: at("data"),
            cache: at("cache"),
        };
        adjust(&mut places);
        fs::create_dir(&places.workspace).unwrap();
        let turn = Turn { session: "one".into(), seq: 1 };
        let desk =
            Self { _root: root.into(), checkpoints: Checkpoints::new(places.into(), limits), turn };
        desk.user(setup);
        desk
    }

    /// The same workspace and store, as another process has them.
    fn reopened(&self, session: &str) -> Self {
        let checkpoints =
            Checkpoints::new(self.checkpoints.places.clone(), self.checkpoints.limits);
        Self {
            _root: self._root.clone(),
            checkpoints,
            turn: Turn { session: session.into(), seq: self.turn.seq },
        }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.checkpoints.places.workspace.join(path)
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn user(&self, script: &str) {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(self.path(""))
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn during_command(&self, work: impl FnOnce()) {
        let begun = self.checkpoints.begin(&self.turn, false).unwrap();
        work();
        self.checkpoints.end(begun.command, self.turn.seq).unwrap();
    }

    fn command(&self, script: &str) {
        self.during_command(|| self.user(script));
    }

    fn edit(&self, path: &str, after: &str) {
        let path = self.path(path);
        let before = fs::read(&path).ok();
        let change =
            FileChange { path: &path, before: before.as_deref(), after: Some(after.as_bytes()) };
        self.checkpoints.before_edit(&self.turn, &[change]).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, after).unwrap();
    }

    fn rewind_with(&self, seq: u64, options: RewindOptions) -> Rewound {
        let turn = Turn { seq, ..self.turn.clone() };
        self.checkpoints
            .rewind(&Target { turn: &turn, set_aside: None, writing_turns: &[] }, &options)
            .unwrap()
    }

    fn rewind(&self, seq: u64) -> Rewound {
        self.rewind_with(seq, RewindOptions::default())
    }

    fn undo(&self) -> Rewound {
        self.checkpoints.undo(&self.turn, &RewindOptions::default()).unwrap().0
    }

    fn picture(&self) -> Picture {
        let (mut picture, mut paths) = (Picture::new(), children(&self.path("")));
        while let Some(path) = paths.pop() {
            let found = path.symlink_metadata().unwrap();
            let bytes = if found.is_symlink() {
                path.read_link().unwrap().as_os_str().as_bytes().into()
            } else if found.is_dir() {
                paths.extend(children(&path));
                Vec::new()
            } else {
                fs::read(&path).unwrap()
            };
            picture.insert(path, (found.permissions().mode(), bytes.escape_ascii().to_string()));
        }
        picture
    }
}

fn partial() -> RewindOptions {
    RewindOptions { partial: true, ..RewindOptions::default() }
}

fn overwrite(path: &str) -> RewindOptions {
    RewindOptions { overwrite: vec![path.into()], ..RewindOptions::default() }
}

fn actions(rewound: &Rewound) -> Vec<(FileAction, &str)> {
    rewound.files.iter().map(|file| (file.action, file.path.as_str())).collect()
}
