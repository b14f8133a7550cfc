//! A session as hosts and plugins see it.

use crate::{Effort, Error, Usage, wire};

wire! {
    #[derive(Copy, Eq, Default)]
    #[serde(rename_all = "snake_case")]
    pub enum Mode {
        Ask,
        Plan,
        #[default]
        Agent,
        App,
    }

    /// The choices that are kept with a session.
    #[derive(Default)]
    #[serde(default)]
    pub struct Settings {
        pub mode: Mode,
        /// `fast`, `primary`, a model's id, or `provider/id`. Absent: the primary.
        pub model: Option<String>,
        pub effort: Option<Effort>,
        pub temperature: Option<f64>,
        /// The only tools that it has; a name may end in `*`. Absent: all.
        pub tools: Option<Vec<String>>,
        /// Stands in place of the base system prompt.
        pub system: Option<String>,
        /// The most rounds in one turn.
        pub max_rounds: Option<u32>,
        /// A JSON Schema that the final answer must fit.
        pub output_schema: Option<serde_json::Value>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct SessionInfo {
        pub id: String,
        pub workspace: String,
        pub title: String,
        /// Milliseconds since 1970.
        pub created: u64,
        pub updated: u64,
        /// The session that delegated to this one.
        pub parent: Option<String>,
        pub pinned: bool,
        pub archived: bool,
        pub settings: Settings,
        /// Everything spent, by its children too.
        pub usage: Usage,
    }

    /// The state of an open session.
    #[derive(Default)]
    #[serde(default)]
    pub struct Status {
        pub session: SessionInfo,
        /// The number of the last entry.
        pub seq: u64,
        pub busy: bool,
        /// Prompts that wait for their turn.
        pub queued: Vec<String>,
        /// `provider/id`; blank if no model is set up.
        pub model: String,
        /// What the next request takes, and the most that it may.
        pub context_tokens: u64,
        pub window_tokens: u64,
    }
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::Ask, Self::Plan, Self::Agent, Self::App];

    pub fn may_write(self) -> bool {
        matches!(self, Self::Agent | Self::App)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ask => "ask",
            Self::Plan => "plan",
            Self::Agent => "agent",
            Self::App => "app",
        }
    }
}

impl std::fmt::Display for Mode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl std::str::FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|mode| mode.name() == text);
        found.ok_or_else(|| {
            Error::invalid(format!("`{text}` is not a mode. Use ask, plan, agent or app"))
        })
    }
}

/// Whether one of the patterns, each a name that may end in `*`, matches the tool.
pub fn lists_tool(patterns: &[String], tool: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => tool.starts_with(start),
        None => pattern == tool,
    })
}
