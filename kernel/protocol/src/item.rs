//! What a session's log holds. The model's context and the visible transcript are both views of it.

use serde_json::Value;

use crate::{Denial, Mode, ToolOutput, ToolSpec, Usage, is_default, wire};

wire! {
    pub struct Entry {
        /// Counts from 1 within the session, without gaps.
        pub seq: u64,
        /// Milliseconds since 1970.
        pub time: u64,
        pub item: Item,
    }

    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum Item {
        User(UserMessage),
        Assistant(Reply),
        ToolResult(ToolResult),
        /// Text that a plugin or the kernel adds for the model, which hosts need not show.
        Context(Context),
        /// Text for the user, which the model does not see.
        Notice { level: Level, text: String },
        /// A plugin's own record, such as the todo list. The model does not see it.
        Note { plugin: String, kind: String, data: Value },
        /// Starts a run of requests, each of which extends the last byte for byte.
        Epoch(Epoch),
        /// For the model, the summary stands for everything before the entry `keep_from`.
        Compaction(Compaction),
        /// The conversation goes on from the entry `to` (0: from nothing); those in between are set aside.
        Rewind { to: u64 },
        TurnEnd(TurnEnd),
    }

    #[derive(Default)]
    pub struct UserMessage {
        pub content: Vec<Part>,
        /// What the user typed, where a command expanded it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub typed: Option<String>,
    }

    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum Part {
        Text { text: String },
        /// `data` is base64.
        Image { media_type: String, data: String },
    }

    /// One reply of the model.
    #[derive(Default)]
    #[serde(default)]
    pub struct Reply {
        pub blocks: Vec<Block>,
        pub stop: Stop,
        pub usage: Usage,
        /// `provider/model`, filled in by the kernel. Blocks' `wire` data means something only to that model.
        pub model: String,
    }

    /// In each block, `wire` is what the provider needs in order to send it back, such as a signature.
    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum Block {
        Text {
            text: String,
            #[serde(default, skip_serializing_if = "Value::is_null")]
            wire: Value,
        },
        Reasoning {
            text: String,
            #[serde(default, skip_serializing_if = "Value::is_null")]
            wire: Value,
        },
        Call(ToolCall),
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct ToolCall {
        /// Unique in the session and made of `[a-z0-9_]`; filled in by the kernel.
        pub id: String,
        /// The provider's id, which may be blank or repeat.
        pub wire_id: String,
        pub name: String,
        /// As the model wrote them, valid JSON or not.
        pub arguments: String,
        #[serde(skip_serializing_if = "Value::is_null")]
        pub wire: Value,
    }

    #[derive(Copy, Eq, Default)]
    #[serde(rename_all = "snake_case")]
    pub enum Stop {
        #[default]
        Done,
        /// Cut at the output limit.
        Length,
        /// The provider wants to be asked again with the reply so far.
        Paused,
        Refused,
        /// Cut by a cancel, a failure or a crash.
        Interrupted,
    }

    pub struct ToolResult {
        /// The call's `id`. Every call has one result, and the results directly follow their reply, in order.
        pub call: String,
        pub name: String,
        pub output: ToolOutput,
        /// Files that the call read or wrote, as the kernel saw it; relative where they are in the workspace.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub files: Vec<FileUse>,
    }

    pub struct FileUse {
        pub path: String,
        #[serde(default, skip_serializing_if = "is_default")]
        pub written: bool,
        /// Of the content after the call; absent if it was deleted or is too large to hash.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub hash: Option<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct Context {
        /// Filled in by the kernel.
        pub plugin: String,
        /// Text is not added again while the model still sees it as the latest under its key. Blank: always added.
        pub key: String,
        pub text: String,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Level {
        Info,
        Warning,
        Error,
    }

    pub struct Epoch {
        pub model: String,
        pub mode: Mode,
        pub system: String,
        pub tools: Vec<ToolSpec>,
    }

    pub struct Compaction {
        pub summary: String,
        pub keep_from: u64,
    }

    pub struct TurnEnd {
        pub outcome: Outcome,
        /// The cause, unless it is done.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// The final answer: the last reply's text, or a command's output.
        #[serde(default)]
        pub answer: String,
        /// The slash command, as typed, that gave the answer without the model. No other entry shows either.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub command: Option<String>,
        #[serde(default)]
        pub usage: Usage,
        #[serde(default)]
        pub denials: Vec<Denial>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Outcome {
        Done,
        Failed,
        /// A limit was reached, or a goal was not met.
        Limit,
        Cancelled,
    }
}

impl Item {
    /// The `type` tag.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::User(_) => "user",
            Self::Assistant(_) => "assistant",
            Self::ToolResult(_) => "tool_result",
            Self::Context(_) => "context",
            Self::Notice { .. } => "notice",
            Self::Note { .. } => "note",
            Self::Epoch(_) => "epoch",
            Self::Compaction(_) => "compaction",
            Self::Rewind { .. } => "rewind",
            Self::TurnEnd(_) => "turn_end",
        }
    }

    /// Roughly how many tokens the item takes in a request; 0 if the model does not see it.
    pub fn tokens(&self) -> u64 {
        const FRAME: u64 = 8;
        let parts = |parts: &[Part]| parts.iter().map(Part::tokens).sum::<u64>();
        match self {
            Self::User(message) => FRAME + parts(&message.content),
            Self::ToolResult(result) => FRAME * 2 + parts(&result.output.content),
            Self::Context(context) => FRAME + tokens(&context.text),
            Self::Compaction(compaction) => FRAME + tokens(&compaction.summary),
            Self::Assistant(reply) => {
                let block = |block: &Block| match block {
                    Block::Text { text, .. } | Block::Reasoning { text, .. } => tokens(text),
                    Block::Call(call) => FRAME * 3 + tokens(&call.arguments),
                };
                FRAME + reply.blocks.iter().map(block).sum::<u64>()
            }
            _ => 0,
        }
    }
}

/// A cautious estimate of a text's tokens: code runs at about 3.3 bytes a token, and CJK at 3.
pub fn tokens(text: &str) -> u64 {
    (text.len() as u64).div_ceil(3)
}

impl Part {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    fn tokens(&self) -> u64 {
        match self {
            Self::Text { text } => tokens(text),
            Self::Image { .. } => 1600,
        }
    }
}

/// The text parts, a line apart.
pub fn text_of(parts: &[Part]) -> String {
    let texts = parts.iter().filter_map(|part| match part {
        Part::Text { text } => Some(text.as_str()),
        Part::Image { .. } => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

impl UserMessage {
    /// What the user typed.
    pub fn shown(&self) -> String {
        self.typed.clone().unwrap_or_else(|| text_of(&self.content))
    }
}

impl Reply {
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }
}

impl Block {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), wire: Value::Null }
    }
}
