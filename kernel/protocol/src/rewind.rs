//! Checkpoints, and what a rewind does.

use std::fmt;

use crate::wire;

wire! {
    /// A user message to which a session can go back.
    pub struct Checkpoint {
        /// Counts the conversation's user messages from 1.
        pub number: usize,
        pub seq: u64,
        /// Milliseconds since 1970.
        pub time: u64,
        pub prompt: String,
        /// What the agent changed between this message and the next.
        pub files: Vec<String>,
    }

    #[derive(Copy, Eq, Default)]
    #[serde(rename_all = "snake_case")]
    pub enum RewindScope {
        #[default]
        Both,
        Files,
        Conversation,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct RewindOptions {
        /// Back to before this user message, counted from 1. Absent: the last.
        pub to: Option<usize>,
        pub scope: RewindScope,
        /// Takes back the latest rewind instead.
        pub undo: bool,
        /// Changes nothing, and gives what would happen.
        pub dry_run: bool,
        /// Goes on despite conflicts and what cannot be restored, and leaves those files as they are.
        pub partial: bool,
        /// Files or folders (`.` for all) to put back whoever changed them. An undo brings their content back.
        pub overwrite: Vec<String>,
    }

    /// What a rewind did, or would do. `Display` words it for the user.
    #[derive(Default)]
    #[serde(default)]
    pub struct Rewound {
        /// False after a dry run, and when it is blocked.
        pub applied: bool,
        /// A conflict, an unrestorable file or a gap stops it, unless `partial` or `overwrite` settles them.
        pub blocked: bool,
        /// The user message before which it lands; absent for an undo.
        pub to: Option<usize>,
        /// That message, for the host to offer again.
        pub prompt: String,
        /// How many user messages leave the conversation, and how many come back.
        pub messages_removed: usize,
        pub messages_restored: usize,
        pub files: Vec<RewoundFile>,
        /// Stretches whose changes are unknown, each with its cause.
        pub gaps: Vec<String>,
    }

    pub struct RewoundFile {
        /// Relative where it is in the workspace. A folder's ends in `/`.
        pub path: String,
        pub action: FileAction,
        /// Why it is not put back.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub reason: String,
    }

    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum FileAction {
        Restore,
        Delete,
        /// The agent's change is taken out, and a later one stays.
        Merge,
        /// It stays as it is, which does not stop the rewind.
        Keep,
        Conflict,
        Unrestorable,
    }
}

impl Checkpoint {
    /// The changed files, in few words.
    pub fn some_files(&self) -> String {
        match self.files.as_slice() {
            [] => "no file changes".into(),
            [first, second, rest @ ..] if rest.len() > 1 => {
                format!("{first}, {second} and {} more", rest.len())
            }
            few => few.join(", "),
        }
    }
}

impl FileAction {
    pub fn blocks(self) -> bool {
        matches!(self, Self::Conflict | Self::Unrestorable)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Restore => "restore",
            Self::Delete => "delete",
            Self::Merge => "merge",
            Self::Keep => "keep",
            Self::Conflict => "conflict",
            Self::Unrestorable => "unrestorable",
        }
    }
}

impl fmt::Display for Rewound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_PER_ACTION: usize = 40;
        let line = self.prompt.lines().next().unwrap_or_default();
        let start: String = line.chars().take(60).collect();
        let more = if start.len() < self.prompt.trim_end().len() { "…" } else { "" };
        match (self.to, self.applied) {
            (Some(to), true) => write!(f, "Rewound to before message {to}: {start}{more}")?,
            (Some(to), false) => write!(f, "Rewind to before message {to}: {start}{more}")?,
            (None, true) => f.write_str("Undid the last rewind")?,
            (None, false) => f.write_str("Undo the last rewind")?,
        }
        for group in self.files.chunk_by(|a, b| a.action == b.action) {
            let action = group[0].action.name();
            for file in group.iter().take(SHOWN_PER_ACTION) {
                write!(f, "\n  {action:<12}  {}", file.path.replace(char::is_control, "?"))?;
                if !file.reason.is_empty() {
                    write!(f, " ({})", file.reason)?;
                }
            }
            if group.len() > SHOWN_PER_ACTION {
                write!(f, "\n  {action:<12}  and {} more", group.len() - SHOWN_PER_ACTION)?;
            }
        }
        for gap in &self.gaps {
            write!(f, "\n  {:<12}  {gap}", "unknown")?;
        }
        if self.files.is_empty() && self.gaps.is_empty() {
            f.write_str("\n  no file changes")?;
        }
        for (action, count) in
            [("set aside", self.messages_removed), ("bring back", self.messages_restored)]
        {
            match count {
                0 => {}
                1 => write!(f, "\n  {action:<12}  1 message and its replies")?,
                _ => write!(f, "\n  {action:<12}  {count} messages and their replies")?,
            }
        }
        Ok(())
    }
}
