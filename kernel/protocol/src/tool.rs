//! Tools and slash commands, as plugins describe them and answer for them.

use serde_json::Value;

use crate::{Mode, Part, is_default, text_of, wire};

wire! {
    /// What a plugin offers. It is read once, at build or install, so listing never runs a plugin.
    #[derive(Default)]
    #[serde(default)]
    pub struct Description {
        pub tools: Vec<ToolSpec>,
        pub commands: Vec<CommandSpec>,
        pub methods: Vec<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct ToolSpec {
        pub name: String,
        pub description: String,
        /// A JSON Schema for the arguments.
        pub parameters: Value,
        /// It may run beside other such calls. The kernel holds it to that: it can write nothing.
        #[serde(skip_serializing_if = "is_default")]
        pub read_only: bool,
        /// It is left out of requests, and found through the tool that searches for tools.
        #[serde(skip_serializing_if = "is_default")]
        pub deferred: bool,
        /// The modes that have it. Empty: all.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub modes: Vec<Mode>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct ToolOutput {
        /// What the model sees.
        pub content: Vec<Part>,
        #[serde(skip_serializing_if = "is_default")]
        pub is_error: bool,
        /// Not for the model. Hosts show `diff` (unified) and `summary` (one line). Compaction keeps, word for
        /// word, the latest result with each `keep` (a name).
        #[serde(skip_serializing_if = "Value::is_null")]
        pub details: Value,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct CommandSpec {
        /// Without the slash.
        pub name: String,
        pub description: String,
        /// The arguments, such as `[path]`.
        pub usage: String,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct CommandOutput {
        /// Shown to the user, at no cost in tokens.
        pub text: Option<String>,
        /// Sent to the model as the user's message.
        pub prompt: Option<String>,
        /// The model for that turn: `fast`, `primary` or a name.
        pub model: Option<String>,
    }

    /// An item of the todo list, which is a note of the kind `todo` that holds an array of these.
    pub struct Todo {
        pub id: String,
        pub title: String,
        pub status: TodoStatus,
    }

    #[derive(Copy, Eq, Default)]
    #[serde(rename_all = "snake_case")]
    pub enum TodoStatus {
        #[default]
        Pending,
        Running,
        Completed,
        Failed,
    }
}

impl ToolOutput {
    pub fn error(text: impl std::fmt::Display) -> Self {
        Self { is_error: true, ..text.to_string().into() }
    }

    pub fn text(&self) -> String {
        text_of(&self.content)
    }

    #[must_use]
    pub fn with_details(self, details: Value) -> Self {
        Self { details, ..self }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { content: vec![Part::Text { text }], ..Self::default() }
    }
}

impl CommandOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    pub fn prompt(prompt: impl Into<String>) -> Self {
        Self { prompt: Some(prompt.into()), ..Self::default() }
    }
}
