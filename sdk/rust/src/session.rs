//! The calling session: its log, its tools, its model and its children. See [`SessionCall`] for what each needs.

pub use papr_protocol::SessionCall;
use papr_protocol::{Entry, Level, Result, Status, ToolOutput, ToolSpec};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{exports::json, host::Handle, wit::sessions};

/// Makes any call, and blocks until it is done.
pub fn call<T: DeserializeOwned>(request: &SessionCall) -> Result<T> {
    Ok(serde_json::from_str(&sessions::call(&json(request))?)?)
}

/// Starts a call without waiting for it.
pub fn start(request: &SessionCall) -> Result<Handle> {
    Ok(sessions::start(&json(request))?)
}

/// Blocks until a started call is done.
pub fn finish<T: DeserializeOwned>(work: Handle) -> Result<T> {
    Ok(serde_json::from_str(&sessions::finish(work)?)?)
}

pub fn status() -> Result<Status> {
    call(&SessionCall::Status)
}

/// Appends one of the plugin's own notes to the log.
pub fn note(kind: &str, data: &impl Serialize) -> Result<()> {
    call(&SessionCall::Note { kind: kind.into(), data: serde_json::to_value(data)? })
}

pub fn last_note<T: DeserializeOwned>(kind: &str) -> Result<Option<T>> {
    call(&SessionCall::LastNote { kind: kind.into() })
}

/// Tells the user something that the model does not see.
pub fn notice(level: Level, text: impl Into<String>) -> Result<()> {
    call(&SessionCall::Notice { level, text: text.into() })
}

/// Up to `limit` entries after the entry `after`, of these kinds (empty: all).
pub fn transcript(after: u64, limit: usize, kinds: &[&str]) -> Result<Vec<Entry>> {
    call(&SessionCall::Transcript {
        after,
        limit,
        kinds: kinds.iter().map(|kind| (*kind).into()).collect(),
    })
}

pub fn tools() -> Result<Vec<ToolSpec>> {
    call(&SessionCall::Tools)
}

pub fn call_tool(name: &str, arguments: Value) -> Result<ToolOutput> {
    call(&SessionCall::CallTool { name: name.into(), arguments })
}
