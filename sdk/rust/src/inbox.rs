//! The calls that come to a service.

use papr_protocol::Result;
use serde::Serialize;

pub use crate::wit::inbox::{Message, Purpose, Request, act_for, arrivals, take};

/// Answers a request: a tool call with a `ToolOutput`, discovery with `ToolSpec`s, a method with any value.
pub fn respond(id: u64, reply: Result<impl Serialize>) {
    let reply = reply.map(|value| crate::exports::json(&value)).map_err(Into::into);
    crate::wit::inbox::respond(id, reply.as_deref());
}
