//! What a session tells the hosts that follow it.

use std::sync::Arc;

use crate::{Approval, Entry, Question, Status, wire};

wire! {
    /// Only `entry` events are durable and numbered. The rest describe the present, and a new subscriber gets
    /// them as they stand after the replay.
    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum Event {
        /// A new entry of the log. An `assistant` entry replaces the deltas that led to it.
        Entry(Arc<Entry>),
        /// More of the reply that is streaming.
        Delta { reasoning: bool, text: String },
        /// The whole of that reply so far, in place of the deltas. It is empty when a request is tried again.
        Draft { reasoning: String, text: String },
        ToolStarted { call: String, name: String, arguments: String },
        /// Live output of a call, or with no call, what the session is waiting for.
        Progress { call: Option<String>, text: String },
        /// Answer with `approval/answer`.
        Approval { id: u64, approval: Approval },
        /// Answer with `question/answer`.
        Question { id: u64, plugin: String, question: Question },
        /// That approval or question waits no more.
        Settled { id: u64 },
        /// Sent after the replay, and when a round or turn starts or ends or a setting or the queue changes.
        Status(Box<Status>),
        /// An event of a session to which `call` delegated. Its approvals and questions come as the parent's own.
        Child { session: String, title: String, call: Option<String>, event: Box<Event> },
    }
}
