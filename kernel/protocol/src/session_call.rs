//! What a plugin can ask of its session. Each names the key of the manifest's `[sessions]` that allows it.

use serde_json::Value;

use crate::{Level, RewindOptions, Settings, wire};

wire! {
    #[serde(tag = "call", rename_all = "snake_case")]
    pub enum SessionCall {
        /// Gives a `Status`.
        Status,
        /// Appends one of the plugin's own notes.
        Note { kind: String, data: Value },
        /// Gives the data of its latest note of that kind, or null. A rewind takes notes back too.
        LastNote { kind: String },
        /// Tells the user something.
        Notice { level: Level, text: String },
        /// `log`. Gives up to `limit` entries of the transcript after the entry `after`, of these kinds (empty: all).
        Transcript { after: u64, limit: usize, kinds: Vec<String> },
        /// `log`. Gives the entries that the model sees: the epoch, then any compaction, then what followed.
        Window,
        /// `log`. Gives the whole text of a call's result, of which the model saw only the head and tail.
        FullOutput { id: String },
        /// `tools`. Gives the `ToolSpec` of each tool that both the manifest and the session allow.
        Tools,
        /// `tools`. Gives a `ToolOutput`.
        CallTool { name: String, arguments: Value },
        /// `commands`. Gives the `CommandSpec` of every slash command.
        Commands,
        /// `model`. One request with no tools and no history. Gives a `Reply`.
        Complete { model: Option<String>, system: String, prompt: String, output_tokens: Option<u64> },
        /// `compact`. Runs the `compact` hook now. Gives the context's tokens before and after.
        Compact { request: String },
        /// `log`. Gives each `Checkpoint`.
        Checkpoints,
        /// `rewind`. Only from a slash command, never in a turn of the model's. Gives a `Rewound`.
        Rewind(RewindOptions),
        /// `children`. Runs one turn in a new session, with no more rights than this one. Gives a `TurnEnd`.
        Child { title: String, prompt: String, settings: Settings },
    }
}
