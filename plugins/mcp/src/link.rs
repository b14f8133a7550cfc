//! One connection to a server: JSON-RPC requests and their answers, over any transport and in either era.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use papr::{prelude::*, process::Child, serde_json};

use crate::{elicit, http, stdio, tasks};

/// The one revision so far that has no handshake.
pub const MODERN: &str = "2026-07-28";
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// How often a server may answer one request by asking for input.
const MAX_INPUT_ROUNDS: usize = 16;

pub enum Wire {
    Stdio(Child),
    Http,
    /// The transport of 2024: messages are posted to this address, and answers come on one stream.
    Sse(RefCell<Option<String>>),
}

#[derive(Clone)]
pub enum Fault {
    /// The server's JSON-RPC error object.
    Refused(Value),
    /// An HTTP status with no such object, and the start of the body.
    Status(u16, String),
    /// The server has forgotten the session, and did nothing.
    Expired,
    /// No answer will come, though the request may have arrived.
    Lost(String),
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(error) => {
                let message = error["message"].as_str().unwrap_or("no reason given");
                Self::failed(format!("{message} (error {})", error["code"]))
            }
            Fault::Status(status, body) => Self::failed(format!("HTTP {status} {body}").trim_end()),
            Fault::Expired => Self::failed("the server keeps forgetting its session"),
            Fault::Lost(why) => Self::failed(why),
            Fault::Other(error) => error,
        }
    }
}

impl Fault {
    pub fn code(&self) -> Option<i64> {
        if let Self::Refused(error) = self { error["code"].as_i64() } else { None }
    }
}

pub type Answer = Result<Value, Fault>;

pub struct Link {
    pub wire: Wire,
    pub state: RefCell<State>,
}

#[derive(Default)]
pub struct State {
    /// Empty during the handshake.
    pub version: String,
    pub session: Option<String>,
    pub capabilities: Value,
    pub ended: Option<Fault>,
    /// How often the server has said that its tools changed.
    pub changes: u64,
    last_id: u64,
    waiting: BTreeMap<u64, Waiting>,
}

#[derive(Default)]
struct Waiting {
    /// It is made for a user, who can be asked.
    attended: bool,
    /// Progress, the server's questions, and at last the answer.
    messages: VecDeque<Value>,
    answered: bool,
}

/// Tells the server when nobody waits for a request any more.
struct Open<'a> {
    link: &'a Rc<Link>,
    id: u64,
    cancellable: bool,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let Self { link, id, cancellable } = *self;
        let Some(waiting) = link.state.borrow_mut().waiting.remove(&id) else { return };
        for question in waiting.messages.iter().filter(|m| m["method"] == "elicitation/create") {
            link.tell(json!({"id": question["id"], "result": {"action": "cancel"}}));
        }
        // There, closing the stream is the signal.
        let hung_up = link.is_modern() && matches!(link.wire, Wire::Http);
        if cancellable && !waiting.answered && !hung_up {
            link.tell(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
        }
    }
}

pub fn client_info() -> Value {
    json!({"name": "papr", "version": env!("CARGO_PKG_VERSION")})
}

pub fn client_capabilities() -> Value {
    json!({"elicitation": {"form": {}, "url": {}}})
}

impl Link {
    pub fn new(wire: Wire) -> Rc<Self> {
        Rc::new(Self { wire, state: RefCell::default() })
    }

    pub fn is_modern(&self) -> bool {
        self.state.borrow().version == MODERN
    }

    pub fn has_ended(&self) -> bool {
        self.state.borrow().ended.is_some()
    }

    pub fn offers(&self, capability: &str) -> bool {
        self.state.borrow().capabilities[capability].is_object()
    }

    pub fn end(&self, why: Fault) {
        self.state.borrow_mut().ended.get_or_insert(why);
        tasks::stir();
    }

    pub async fn ended(&self) -> Fault {
        tasks::until(|| self.state.borrow().ended.clone()).await
    }

    /// Lets the server go in good order.
    pub async fn close(&self) {
        match &self.wire {
            Wire::Stdio(child) => stdio::close(self, *child).await,
            Wire::Http => http::close(self).await,
            Wire::Sse(_) => {}
        }
        self.end(Fault::Lost("the connection was closed".into()));
    }

    /// Makes a request, and makes it again for as long as the server wants input for it.
    pub async fn request(
        self: &Rc<Self>,
        method: &str,
        params: &Value,
        headers: &[(String, String)],
    ) -> Answer {
        let mut sent = params.clone();
        for _ in 0..MAX_INPUT_ROUNDS {
            let result = self.exchange(method, sent, headers).await?;
            match result["resultType"].as_str() {
                None | Some("complete") => return Ok(result),
                Some("input_required") => sent = params.clone(),
                Some(other) => {
                    return Err(Error::failed(format!(
                        "a result is of the unknown type `{other}`"
                    ))
                    .into());
                }
            }
            for (key, wanted) in result["inputRequests"].as_object().into_iter().flatten() {
                if wanted["method"] != "elicitation/create" {
                    let method = &wanted["method"];
                    Err(Error::failed(format!("it needs {method}, which Papr does not offer")))?;
                }
                sent["inputResponses"][key] = elicit::answer(&wanted["params"]);
            }
            if let Some(state) = result.get("requestState").filter(|state| !state.is_null()) {
                sent["requestState"] = state.clone();
            }
        }
        Err(Error::failed(format!("it still wants input after {MAX_INPUT_ROUNDS} rounds")))?
    }

    /// A request that changes nothing, and is therefore sent again if it is lost, as on a connection gone stale.
    pub async fn inquire(self: &Rc<Self>, method: &str, params: Value) -> Answer {
        match self.exchange(method, params.clone(), &[]).await {
            Err(Fault::Lost(_)) if !self.has_ended() => self.exchange(method, params, &[]).await,
            answer => answer,
        }
    }

    pub async fn exchange(
        self: &Rc<Self>,
        method: &str,
        mut params: Value,
        headers: &[(String, String)],
    ) -> Answer {
        let attended = matches!(method, "tools/call" | "resources/read" | "prompts/get");
        let id = {
            let state = &mut *self.state.borrow_mut();
            state.last_id += 1;
            state.waiting.insert(state.last_id, Waiting { attended, ..Waiting::default() });
            state.last_id
        };
        let mut open = Open { link: self, id, cancellable: attended };
        if self.is_modern() {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientInfo": client_info(),
                "io.modelcontextprotocol/clientCapabilities": client_capabilities(),
            });
        }
        if method == "tools/call" {
            params["_meta"]["progressToken"] = id.into();
        }
        let mut message = json!({"jsonrpc": "2.0", "id": id, "method": method});
        message["params"] = params;
        let failed = async {
            match self.send(&message, headers).await {
                Err(fault) if !self.is_answered(id) => Err(fault),
                _ => std::future::pending().await,
            }
        };
        let answer = tasks::race(failed, self.answer(id)).await;
        open.cancellable = false;
        answer
    }

    pub fn is_answered(&self, id: u64) -> bool {
        self.state.borrow().waiting.get(&id).is_none_or(|waiting| waiting.answered)
    }

    async fn answer(self: &Rc<Self>, id: u64) -> Answer {
        loop {
            let next = || {
                let state = &mut *self.state.borrow_mut();
                let message = state.waiting.get_mut(&id)?.messages.pop_front();
                message.map(Ok).or_else(|| state.ended.clone().map(Err))
            };
            let mut message = tasks::until(next).await?;
            match message["method"].as_str() {
                None if message["error"].is_null() => return Ok(message["result"].take()),
                None => return Err(Fault::Refused(message["error"].take())),
                Some("notifications/progress") => {
                    let params = &message["params"];
                    papr::ui::progress(&match (params["message"].as_str(), params.get("total")) {
                        (Some(text), _) => format!("{text}\n"),
                        (None, Some(total)) => format!("{} of {total}\n", params["progress"]),
                        (None, None) => format!("{}\n", params["progress"]),
                    });
                }
                Some(_) => {
                    self.tell(
                        json!({"id": message["id"], "result": elicit::answer(&message["params"])}),
                    );
                }
            }
        }
    }

    /// Over streamable HTTP it also takes in what comes back, and ends with the request's answer.
    pub async fn send(
        self: &Rc<Self>,
        message: &Value,
        headers: &[(String, String)],
    ) -> Result<(), Fault> {
        match &self.wire {
            Wire::Stdio(child) => stdio::send(self, *child, message).await,
            Wire::Http | Wire::Sse(_) => http::send(self, message, headers).await,
        }
    }

    /// Sends a notification or a response in the background.
    fn tell(self: &Rc<Self>, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let link = self.clone();
        tasks::spawn(async move {
            if !link.has_ended() {
                drop(link.send(&message, &[]).await);
            }
        });
    }

    /// Takes one message or a batch, and skips what is neither. `on` is the request on whose stream it came.
    pub fn receive(self: &Rc<Self>, text: &[u8], on: Option<u64>) {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        match serde_json::from_str(&String::from_utf8_lossy(text)) {
            Ok(Value::Array(batch)) => batch.into_iter().for_each(|one| self.take(one, on)),
            Ok(message) => self.take(message, on),
            Err(_) => {}
        }
    }

    fn take(self: &Rc<Self>, message: Value, on: Option<u64>) {
        let number = |id: &Value| id.as_u64().or_else(|| id.as_str()?.parse().ok());
        let state = &mut *self.state.borrow_mut();
        let method = message["method"].as_str();
        let addressee = match (method, message.get("id")) {
            (None, _) if message.get("result").or(message.get("error")).is_none() => None,
            (None, _) => number(&message["id"]).or(on),
            (Some("notifications/progress"), _) => number(&message["params"]["progressToken"]),
            (Some("notifications/tools/list_changed"), _) => return state.changes += 1,
            (Some(_), None) => None,
            (Some("ping"), Some(id)) => return self.tell(json!({"id": id, "result": {}})),
            (Some("elicitation/create"), Some(id)) => {
                let latest = state.waiting.iter().rfind(|(_, one)| one.attended && !one.answered);
                let Some(addressee) = on.or(latest.map(|(id, _)| *id)) else {
                    return self.tell(json!({"id": id, "result": {"action": "cancel"}}));
                };
                Some(addressee)
            }
            (Some(_), Some(id)) => {
                let error = json!({"code": -32601, "message": "Method not found"});
                return self.tell(json!({"id": id, "error": error}));
            }
        };
        if let Some(waiting) = addressee.and_then(|id| state.waiting.get_mut(&id)) {
            waiting.answered |= method.is_none();
            waiting.messages.push_back(message);
            tasks::stir();
        }
    }
}
