//! What the core needs of whoever runs the plugins.

use std::sync::Arc;

use papr_protocol::{
    CommandOutput, Failure, FileUse, Hook, HookReply, Model, Reply, Result, Round, Setup,
    ToolOutput, ToolSpec,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::Session;

#[async_trait::async_trait]
pub trait Plugins: Send + Sync {
    /// The tools that are known without running anything.
    fn tools(&self) -> Vec<Arc<ToolSpec>>;

    /// The tools that are known only at run time: all of them, or at least the named one.
    async fn discover_tools(
        &self,
        caller: &Caller,
        name: Option<&str>,
    ) -> Result<Vec<Arc<ToolSpec>>>;

    async fn call_tool(&self, caller: &Caller, name: &str, arguments: &Value)
    -> Result<ToolOutput>;

    async fn run_command(
        &self,
        caller: &Caller,
        name: &str,
        arguments: &str,
    ) -> Result<CommandOutput>;

    /// The tool that reads back a result which was cut.
    fn output_reader(&self) -> Option<String>;

    /// Whether any plugin wants this event about these tools, so that an unwanted one is never built.
    fn wants(&self, event: &str, tools: &[&str]) -> bool;

    /// Each interested plugin's name and answer, in order.
    async fn hook(&self, caller: &Caller, hook: &Hook) -> Vec<(String, Result<HookReply>)>;

    /// Resolves a name as in `Settings::model`.
    async fn model(&self, name: Option<&str>) -> Result<Model>;

    /// The model to turn to when another fails.
    async fn fallback_model(&self) -> Option<Model>;

    fn converse(&self, setup: Setup) -> Box<dyn Conversation>;

    /// The session has lost a right, so whatever still runs with it must stop.
    async fn narrowed(&self, session: &Arc<Session>);

    /// A turn is over, however it ended.
    async fn turn_ended(&self, session: &Arc<Session>);

    async fn closed(&self, session: &Arc<Session>);
}

/// One epoch's exchange with a model.
#[async_trait::async_trait]
pub trait Conversation: Send {
    /// `items` are those that it has not had yet, as JSON. After a fatal failure or a cancel it is not used again.
    async fn reply(
        &mut self,
        caller: &Caller,
        items: Vec<String>,
        round: Round,
    ) -> Result<Reply, Failure>;
}

/// On whose behalf a plugin runs.
#[derive(Clone)]
pub struct Caller {
    pub session: Arc<Session>,
    /// The model's call that led here.
    pub call: Option<String>,
    /// The plugins through which it came, outermost first.
    pub chain: Vec<Arc<str>>,
    /// It runs within a tool that promised to change nothing.
    pub read_only: bool,
    /// A provider's deltas are for the user to see.
    pub(crate) streams: bool,
    pub(crate) files: Arc<Mutex<Vec<FileUse>>>,
}

impl Caller {
    pub fn new(session: &Arc<Session>) -> Self {
        Self {
            session: session.clone(),
            call: None,
            chain: session.parent.as_ref().map(|parent| parent.chain.clone()).unwrap_or_default(),
            read_only: false,
            streams: false,
            files: Arc::default(),
        }
    }

    /// The same caller, one plugin further in.
    #[must_use]
    pub fn through(&self, plugin: &Arc<str>) -> Self {
        let mut caller = self.clone();
        caller.chain.push(plugin.clone());
        caller
    }

    pub fn may_write(&self) -> bool {
        !self.read_only
            && self.session.mode().may_write()
            && self.session.parent.as_ref().is_none_or(|parent| parent.may_write())
    }

    /// Records that the call read or wrote a file. Only what the model called counts as seen by it.
    pub fn used(&self, file: FileUse) {
        if self.call.is_some() {
            self.session.state.lock().saw(&file);
        }
        let mut files = self.files.lock();
        let written = files.iter().any(|known| known.path == file.path && known.written);
        files.retain(|known| known.path != file.path);
        files.push(FileUse { written: written || file.written, ..file });
    }
}
