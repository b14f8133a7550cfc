//! One scripted answer of the model.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{Gate, Response, Wire, stream};

#[derive(Debug, Clone)]
pub(crate) enum Piece {
    Reasoning(String),
    Text(Vec<String>),
    Call { name: String, arguments: String },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Usage {
    pub input: u64,
    pub output: u64,
    pub cached: u64,
}

#[derive(Debug, Clone, Default)]
enum End {
    #[default]
    Finish,
    Eof,
    Cut,
    Wait(Gate),
}

/// Pieces are sent in the order that they were added, except that reasoning goes first.
#[derive(Debug, Clone, Default)]
pub struct Turn {
    pub(crate) pieces: Vec<Piece>,
    pub(crate) usage: Option<Usage>,
    pub(crate) at_limit: bool,
    start: Option<Gate>,
    end: End,
    verbatim: Option<Response>,
}

impl Turn {
    pub fn text(text: impl Into<String>) -> Self {
        Self::deltas([text])
    }

    /// Text that comes in these events.
    pub fn deltas(deltas: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::default().and(Piece::Text(deltas.into_iter().map(Into::into).collect()))
    }

    /// `arguments` is JSON, or any text for a malformed call.
    pub fn call(name: &str, arguments: impl ToString) -> Self {
        Self::default().and_call(name, arguments)
    }

    pub fn and_call(self, name: &str, arguments: impl ToString) -> Self {
        self.and(Piece::Call { name: name.into(), arguments: arguments.to_string() })
    }

    pub fn reasoning(mut self, text: impl Into<String>) -> Self {
        self.pieces.insert(0, Piece::Reasoning(text.into()));
        self
    }

    /// Without this, no usage is reported.
    pub fn usage(self, input: u64, output: u64) -> Self {
        self.usage_cached(input, output, 0)
    }

    /// `cached` is the part of `input` that was read from the cache.
    pub fn usage_cached(self, input: u64, output: u64, cached: u64) -> Self {
        Self { usage: Some(Usage { input, output, cached }), ..self }
    }

    /// The reply stops at the output limit.
    pub fn at_limit(self) -> Self {
        Self { at_limit: true, ..self }
    }

    /// The body ends properly after the pieces, but with no finish marker.
    pub fn then_eof(self) -> Self {
        Self { end: End::Eof, ..self }
    }

    /// The connection drops after the pieces.
    pub fn then_cut(self) -> Self {
        Self { end: End::Cut, ..self }
    }

    /// After the pieces, the server is silent until the client hangs up.
    pub fn then_stall(self) -> Self {
        self.then_wait(&Gate::new())
    }

    /// The pieces are sent at once, and the finish when the gate opens.
    pub fn then_wait(self, gate: &Gate) -> Self {
        Self { end: End::Wait(gate.clone()), ..self }
    }

    /// Nothing but the headers is sent until the gate opens.
    pub fn after(self, gate: &Gate) -> Self {
        Self { start: Some(gate.clone()), ..self }
    }

    /// An HTTP error with the usual JSON body.
    pub fn error(status: u16, message: &str) -> Self {
        Self::status(status, json!({"error": {"message": message}}).to_string())
    }

    pub fn status(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Response::status(status).body(body).into()
    }

    /// Adds a header to a turn made by [`Self::error`], [`Self::status`] or [`Self::raw`].
    pub fn header(self, name: &str, value: &str) -> Self {
        self.verbatim.expect("a turn that is an HTTP response").header(name, value).into()
    }

    /// An event stream of exactly these bytes.
    pub fn raw(bytes: impl AsRef<[u8]>) -> Self {
        Self::split([bytes])
    }

    /// The same, in pieces that are sent a moment apart.
    pub fn split(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let add = |response: Response, piece: &[u8]| response.body(piece).sleep(MOMENT);
        pieces.into_iter().fold(event_stream(), |all, piece| add(all, piece.as_ref())).into()
    }

    /// An event stream with each of these as an event's data. A string, such as `[DONE]`, goes unquoted.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::raw(events.into_iter().map(|data| stream::event(&data)).collect::<String>())
    }

    /// The whole stream that this turn is in a wire format, for a test to alter.
    pub fn encoded(&self, wire: Wire) -> String {
        let (pieces, finish) = stream::encode(self, wire, 0);
        pieces + &finish
    }

    fn and(mut self, piece: Piece) -> Self {
        self.pieces.push(piece);
        self
    }

    /// `calls_before` keeps call ids unique within a conversation.
    pub(crate) fn response(self, wire: Wire, calls_before: usize) -> Response {
        if let Some(response) = self.verbatim {
            return response;
        }
        let (pieces, finish) = stream::encode(&self, wire, calls_before);
        let response = self.start.iter().fold(event_stream(), Response::wait);
        match &self.end {
            End::Finish => response.body(pieces + &finish),
            End::Eof => response.body(pieces),
            End::Cut => response.body(pieces).sleep(MOMENT).cut(),
            End::Wait(gate) => response.body(pieces).wait(gate).body(finish),
        }
    }
}

const MOMENT: Duration = Duration::from_millis(1);

fn event_stream() -> Response {
    Response::status(200).header("content-type", "text/event-stream")
}

impl From<Response> for Turn {
    fn from(response: Response) -> Self {
        Self { verbatim: Some(response), ..Self::default() }
    }
}
