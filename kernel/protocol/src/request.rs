//! What hosts ask of the kernel. Each request is a struct with a method name and a reply type.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{
    Checkpoint, CommandSpec, Decision, Effort, Entry, Mode, Model, Part, RewindOptions, Rewound,
    Right, SessionInfo, Settings, Status, ToolOutput, ToolSpec, wire,
};

/// Ties a request to its reply, so that hosts in Rust call with types.
pub trait Call: Into<Request> {
    type Reply: serde::de::DeserializeOwned + serde::Serialize;
}

macro_rules! requests {
    ($($(#[$doc:meta])* $method:literal $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty),* $(,)? } -> $reply:ty;)*) => {
        wire! {
            #[serde(tag = "method", content = "params")]
            pub enum Request {
                $(#[serde(rename = $method)] $name($name),)*
            }
            $(
                $(#[$doc])*
                pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }
            )*
        }
        $(
            impl From<$name> for Request {
                fn from(request: $name) -> Self {
                    Self::$name(request)
                }
            }
            impl Call for $name {
                type Reply = $reply;
            }
        )*
        pub const METHODS: &[&str] = &[$($method),*];

        /// Each method with the schemas of its parameters and its reply.
        #[cfg(feature = "schema")]
        pub fn schemas(generator: &mut schemars::SchemaGenerator) -> Vec<(&'static str, schemars::Schema, schemars::Schema)> {
            vec![$(($method, generator.subschema_for::<$name>(), generator.subschema_for::<$reply>())),*]
        }
    };
}

requests! {
    /// Starts a session, which is stored from its first entry on. `settings` left out are the configured ones.
    "session/create" CreateSession { settings: Option<Settings> } -> Status;
    /// Opens a stored session, as its one writer. With no id, the latest of this workspace. A unique start of an id will do.
    "session/open" OpenSession { session: Option<String> } -> Status;
    /// Cancels its work, waits for its background hooks, stops its processes and lets go of it.
    "session/close" CloseSession { session: String } -> ();
    /// This workspace's sessions, newest first; with `search`, those whose title or transcript holds every word.
    "session/list" ListSessions { #[serde(default)] archived: bool, search: Option<String> } -> Vec<SessionInfo>;
    /// The conversation as it stands, without what was rewound. The session need not be open.
    "session/transcript" Transcript { session: String } -> Vec<Entry>;
    "session/status" SessionStatus { session: String } -> Status;
    /// Changes the fields that are given. A new mode, model or effort applies from the next round.
    "session/update" UpdateSession {
        session: String,
        title: Option<String>,
        pinned: Option<bool>,
        archived: Option<bool>,
        mode: Option<Mode>,
        model: Option<String>,
        effort: Option<Effort>,
    } -> SessionInfo;
    /// Copies the conversation before user message `before` (from 1; left out: all of it) into a new session.
    "session/fork" ForkSession { session: String, before: Option<usize> } -> SessionInfo;
    /// Each user message of the conversation, oldest first, with the files that the agent changed for it.
    "session/checkpoints" ListCheckpoints { session: String } -> Vec<Checkpoint>;
    /// Takes an open, idle session's files, conversation or both back to before a user message, or undoes that.
    "session/rewind" Rewind { session: String, #[serde(flatten)] options: RewindOptions } -> Rewound;
    "session/delete" DeleteSession { session: String } -> ();
    /// Starts a turn, or queues one if the session is busy. With `steer`, a running turn takes the message at its
    /// next round instead. Text that starts with a slash command runs it. A `turn_end` entry closes each turn.
    "session/prompt" Prompt {
        session: String,
        content: Vec<Part>,
        #[serde(default)] steer: bool,
        /// A JSON Schema that this turn's final answer must fit.
        output_schema: Option<Value>,
    } -> ();
    /// Stops the running turn, and gives back the prompts that were queued.
    "session/cancel" Cancel { session: String } -> Vec<String>;
    /// Switches a session in plan mode to agent mode, and has it carry out its plan.
    "session/accept_plan" AcceptPlan { session: String } -> ();
    /// `right` picks one of the approval's `wider` rights in place of its `need`.
    "approval/answer" AnswerApproval { session: String, id: u64, decision: Decision, right: Option<Right> } -> ();
    /// The chosen labels, or free text. None dismisses the question.
    "question/answer" AnswerQuestion { session: String, id: u64, answers: Vec<String> } -> ();
    /// What is remembered for this workspace, and for the session if one is given.
    "rights/list" ListRights { session: Option<String> } -> Vec<Remembered>;
    "rights/grant" GrantRight { right: Right } -> ();
    /// Forgets a right, and stops the processes that hold it.
    "rights/revoke" RevokeRight { right: Right } -> ();
    "tools/list" ListTools { session: Option<String> } -> Vec<ToolSpec>;
    /// Calls a tool with no model, under the same rules.
    "tools/call" CallTool { session: Option<String>, name: String, arguments: Value } -> ToolOutput;
    "commands/list" ListCommands { session: Option<String> } -> Vec<CommandSpec>;
    /// Calls one of a plugin's methods.
    "plugin/call" CallMethod { session: Option<String>, plugin: String, method: String, #[serde(default)] params: Value } -> Value;
    /// The bundled plugins, the user's and this project's.
    "plugins/list" ListPlugins {} -> Vec<PluginInfo>;
    /// Fetches, builds and checks the plugin in a folder, an archive or a git repository. It installs nothing.
    "plugins/offer" OfferPlugin { source: String, #[serde(default)] project: bool } -> Offer;
    /// The same, from the source of an installed one.
    "plugins/offer_update" OfferUpdate { name: String } -> Offer;
    /// The same, for each that the project's lock file pins and that is not installed as pinned.
    "plugins/offer_pinned" OfferPinned {} -> Vec<Offer>;
    /// Grants an offer all of its rights. A host sends this only on the user's word.
    "plugins/install" InstallPlugin { offer: String } -> ();
    /// Null takes a setting back to its default, or forgets a credential.
    "plugins/configure" ConfigurePlugin {
        name: String,
        #[serde(default)] settings: Map<String, Value>,
        #[serde(default)] credentials: BTreeMap<String, Option<String>>,
    } -> ();
    "plugins/inspect" InspectPlugin { name: String } -> Inspection;
    /// Removes it with its data, settings and credentials; a project's, from the lock file too.
    "plugins/remove" RemovePlugin { name: String } -> ();
    "providers/list" ListProviders {} -> Vec<Provider>;
    /// Saves a provider as the one to use, with its key. With `check`, only once it has answered a request.
    "providers/connect" Connect {
        provider: String,
        key: Option<String>,
        base_url: Option<String>,
        model: Option<String>,
        #[serde(default)] check: bool,
    } -> Model;
    /// The provider's known models (left out: the current provider's); with `remote`, also those that it lists itself.
    "models/list" ListModels { provider: Option<String>, #[serde(default)] remote: bool } -> Vec<Model>;
    /// The user's configuration at a dotted key, or all of it.
    "config/get" GetConfig { key: Option<String> } -> Value;
    /// Sets a key of the user's configuration; null removes it.
    "config/set" SetConfig { key: String, value: Value } -> ();
    /// The MCP servers of the user's mcp.json and the project's .mcp.json. It starts none of them.
    "mcp/list" ListServers {} -> Vec<Server>;
    /// Saves a server in the user's mcp.json. `entry` is as that file has it, and is laid over the preset, if one is named.
    "mcp/add" AddServer { name: String, preset: Option<String>, #[serde(default)] entry: Value } -> Server;
    /// Removes one of the user's servers, and forgets its login.
    "mcp/remove" RemoveServer { name: String } -> ();
    /// Connects, and gives the tools that its entry lets through.
    "mcp/test" TestServer { name: String } -> Vec<ToolSpec>;
    /// Begins an OAuth login, and gives the address that the user must open in a browser.
    "mcp/login" StartLogin { name: String } -> String;
    /// Answers once the browser has come back and the tokens are saved.
    "mcp/await_login" AwaitLogin { name: String } -> ();
    "trust/status" TrustStatus {} -> Trust;
    /// Trusts the project's files as they are now, or takes that back.
    "trust/set" SetTrust { trusted: bool } -> Trust;
}

wire! {
    pub struct Remembered {
        pub right: Right,
        /// `session` or `always`.
        pub span: Decision,
    }

    pub struct Provider {
        pub name: String,
        pub title: String,
        /// Blank where the user must give one.
        pub base_url: String,
        pub needs_key: bool,
        pub has_key: bool,
        pub current: bool,
    }

    pub struct Server {
        pub name: String,
        /// Its entry is in the project's file, not the user's.
        pub project: bool,
        /// Its command or origin, without secrets.
        pub target: String,
        /// Why it is not in use.
        pub off: Option<String>,
        pub permission_mode: String,
        /// What its process has beyond the sandbox's defaults.
        pub rights: Vec<Right>,
    }

    pub struct PluginInfo {
        pub name: String,
        pub version: String,
        pub description: String,
        pub scope: PluginScope,
        pub source: String,
        pub digest: String,
        /// Why it is not in use.
        pub off: Option<String>,
        pub tools: Vec<String>,
        pub commands: Vec<String>,
        /// All that it may do. Each ends the sentence "It can …".
        pub rights: Vec<String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum PluginScope {
        Bundled,
        User,
        Project,
    }

    pub struct Offer {
        pub id: String,
        pub kind: OfferKind,
        pub plugin: PluginInfo,
        /// The installed one whose place it would take.
        pub old: Option<PluginInfo>,
        /// Those of its rights that the user has not granted it yet.
        pub new_rights: Vec<String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum OfferKind {
        New,
        /// From the old one's source, so it keeps that one's data.
        Update,
        /// It is installed already.
        Same,
        /// From another source, so it inherits nothing.
        Replacement,
    }

    pub struct Inspection {
        pub plugin: PluginInfo,
        pub settings: Vec<PluginValue>,
        pub credentials: Vec<PluginValue>,
        /// The last 200 things that it asked of the host, oldest first. None are kept for a bundled plugin.
        pub effects: Vec<String>,
    }

    pub struct PluginValue {
        pub name: String,
        pub description: String,
        /// The environment variable that overrides it.
        pub env: Option<String>,
        /// A setting as JSON; for a credential, only where it comes from.
        pub value: Option<String>,
    }

    pub struct Trust {
        /// Whether the files are trusted as they are now. A project with none needs no trust.
        pub trusted: bool,
        /// The project's files that would run something or widen a grant.
        pub files: Vec<String>,
    }
}

impl UpdateSession {
    /// An update that changes nothing, to fill in.
    pub fn of(session: impl Into<String>) -> Self {
        Self {
            session: session.into(),
            title: None,
            pinned: None,
            archived: None,
            mode: None,
            model: None,
            effort: None,
        }
    }
}
