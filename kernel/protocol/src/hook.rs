//! The events on which plugins can hook into a turn, and what they can answer.

use serde_json::Value;

use crate::{Compaction, Context, Mode, Outcome, ToolOutput, wire};

wire! {
    #[serde(tag = "event", rename_all = "snake_case")]
    pub enum Hook {
        /// A turn starts, or goes on after a compaction. Answer with `system` and `context`.
        Context {
            workspace: String,
            /// Where Papr was started, and commands run: the workspace or a folder in it.
            start: String,
            mode: Mode,
            /// The folders of all files that the session's tools have read or written.
            folders: Vec<String>,
            /// The names of the tools that requests will offer.
            tools: Vec<String>,
        },
        /// Tools have read or written a file in these folders for the first time. Answer with `context`.
        Touch { folders: Vec<String> },
        /// Answer with `veto`, or with `arguments` if the manifest has `amend`.
        BeforeTool { name: String, arguments: Value },
        /// Answer with `append`.
        AfterTool { name: String, arguments: Value, output: ToolOutput },
        /// The context must shrink. Answer with `compaction`.
        Compact {
            /// The most tokens that the summary and the kept entries should take together.
            budget: u64,
            /// The user asked for it, with this text after the command.
            request: Option<String>,
            /// There will be no other try, so a poor summary is better than none.
            #[serde(default)]
            last_try: bool,
        },
        /// The model has finished. Answer with `continue_with` or `limit`.
        TurnEnd { answer: String, tools: Vec<String> },
        /// The turn is over and the user has the answer: the time for background work.
        Idle { prompt: String, answer: String, outcome: Outcome, mode: Mode, tools: Vec<String> },
    }

    /// Fields that the event has no use for are ignored.
    #[derive(Default)]
    #[serde(default)]
    pub struct HookReply {
        /// Sections of the system prompt. They must not change from turn to turn without cause: a change misses the cache.
        pub system: Vec<Section>,
        /// Added at the end of the conversation.
        pub context: Vec<Context>,
        /// Shown to the user, each once a session.
        pub warnings: Vec<String>,
        /// Refuses the call, for this reason.
        pub veto: Option<String>,
        /// Replaces the call's arguments, which are then checked afresh.
        pub arguments: Option<Value>,
        /// Added to the tool's result.
        pub append: Option<String>,
        pub compaction: Option<Compaction>,
        /// Sends the model back to work with this text.
        pub continue_with: Option<String>,
        /// Ends the turn as having reached a limit, for this reason.
        pub limit: Option<String>,
    }

    pub struct Section {
        /// Sections stand in rising order: 0 is the base prompt, and what changes most often comes last.
        pub order: i32,
        pub text: String,
    }
}

impl Hook {
    /// The `event` tag, which is also its key in a manifest's `[hooks]`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Context { .. } => "context",
            Self::Touch { .. } => "touch",
            Self::BeforeTool { .. } => "before_tool",
            Self::AfterTool { .. } => "after_tool",
            Self::Compact { .. } => "compact",
            Self::TurnEnd { .. } => "turn_end",
            Self::Idle { .. } => "idle",
        }
    }
}
