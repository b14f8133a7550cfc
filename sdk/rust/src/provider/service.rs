//! Sends requests to a model service, and streams its answers.

use std::time::Duration;

use papr_protocol::{Block, Effort, Error, Failure, FailureKind, Model, Reply, Result};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{
    History, ToolNames,
    events::Events,
    failure::{excerpt, http_error, stream_error, transport_error},
};
use crate::{http, ui};

/// Builds a reply from one wire format's events.
pub trait Decoder {
    fn event(&mut self, data: &str, live: &mut Live) -> Result<Flow, Failure>;

    /// None if the service never said that the reply was complete.
    fn finish(self, live: &mut Live) -> Option<Reply>;
}

#[derive(PartialEq, Eq)]
pub enum Flow {
    More,
    End,
}

/// What the user sees while a reply comes. It goes to the host once per read, not once per event.
#[derive(Default)]
pub struct Live {
    reasoning: bool,
    text: String,
}

impl Live {
    pub fn text(&mut self, text: &str) {
        self.add(false, text);
    }

    pub fn reasoning(&mut self, text: &str) {
        self.add(true, text);
    }

    fn add(&mut self, reasoning: bool, text: &str) {
        if reasoning != self.reasoning && !text.is_empty() {
            self.flush();
            self.reasoning = reasoning;
        }
        self.text += text;
    }

    fn flush(&mut self) {
        if !self.text.is_empty() {
            ui::delta(self.reasoning, &self.text);
            self.text.clear();
        }
    }
}

/// Reads an event's JSON.
pub fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, Failure> {
    serde_json::from_str(data).map_err(|error| {
        // Broken JSON is a broken connection; JSON of another shape would come again.
        let kind = if error.is_data() { FailureKind::Fatal } else { FailureKind::Transient };
        Failure::new(kind, format!("the service sent a bad event ({error}): {}", excerpt(data)))
    })
}

/// A model's service, with the `options` that every format has: `body`, `headers`, `efforts` and `idle_seconds`.
pub struct Service {
    pub model: Model,
    pub names: ToolNames,
    /// The `cache_control` for the ends of the last request and this one, if the service takes such marks.
    pub cache_mark: Option<Value>,
    headers: Vec<(String, String)>,
    body: Map<String, Value>,
    /// The service's word for the model's effort, or the fields that stand for it.
    effort: Value,
    idle: Duration,
}

impl Service {
    /// Also gives the options that are left, which are the plugin's own.
    pub fn new<O: DeserializeOwned>(mut model: Model) -> Result<(Self, O)> {
        let mut options = std::mem::take(&mut model.options);
        let bad = |cause: String| Error::invalid(format!("{}'s options: {cause}", model.name()));
        let mut table = |key: &str| match options.remove(key) {
            None => Ok(Map::new()),
            Some(Value::Object(table)) => Ok(table),
            Some(_) => Err(bad(format!("`{key}` must be a table"))),
        };
        let (body, headers, mut efforts) = (table("body")?, table("headers")?, table("efforts")?);
        let headers = headers.into_iter().map(|(name, value)| match value {
            Value::String(value) => (name, value),
            other => (name, other.to_string()),
        });
        let idle = options.remove("idle_seconds").map_or(Some(300), |seconds| seconds.as_u64());
        let idle = idle.ok_or_else(|| bad("`idle_seconds` must be a whole number".into()))?;
        let own = O::deserialize(Value::Object(options)).map_err(|error| bad(error.to_string()))?;
        let level = json!(model.effort);
        let usual = if model.effort == Some(Effort::Off) { "none".into() } else { level.clone() };
        let service = Self {
            effort: level.as_str().and_then(|level| efforts.remove(level)).unwrap_or(usual),
            model,
            names: ToolNames::default(),
            cache_mark: None,
            headers: headers.collect(),
            body,
            idle: Duration::from_secs(idle),
        };
        Ok((service, own))
    }

    /// The effort to ask for, in the service's word for it; off is usually `none`.
    pub fn effort(&self) -> Option<&str> {
        self.effort.as_str()
    }

    pub fn is_at(&self, host: &str) -> bool {
        self.model.base_url.split('/').nth(2) == Some(host)
    }

    /// Adds a header to every later request. If the user set the same one, both values are sent as a list.
    pub fn add_header(&mut self, name: &str, value: &str) {
        match self.headers.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, list)) => *list = format!("{list},{value}"),
            None => self.headers.push((name.into(), value.into())),
        }
    }

    /// Adds `temperature` and `top_p` where the model has them.
    pub fn add_sampling(&self, fields: &mut Value) {
        for (key, value) in [("temperature", self.model.temperature), ("top_p", self.model.top_p)] {
            if let Some(value) = value {
                fields[key] = value.into();
            }
        }
    }

    /// Posts the history, closed by the object `fields`, to this path under the base URL.
    pub fn stream(
        &self,
        path: &str,
        history: &History,
        mut fields: Value,
        mut decoder: impl Decoder,
    ) -> Result<Reply, Failure> {
        merge(&mut fields, &self.body);
        for (key, value) in self.effort.as_object().into_iter().flatten() {
            fields[key] = value.clone();
        }
        let request = self.request("POST", path).idle_timeout(self.idle);
        let request = request.header("content-type", "application/json");
        let exchange = request.start(&history.body(self.cache_mark.as_ref(), &fields));
        let response = successful(exchange.and_then(http::Exchange::response))?;

        let mut live = Live::default();
        let broken = read_events(response, &mut live, &mut |data, live| decoder.event(data, live))?;
        let reply = decoder.finish(&mut live);
        live.flush();
        let mut reply = reply.ok_or_else(|| {
            let cut = "the answer ended before the reply was complete";
            broken.map_or_else(|| Failure::new(FailureKind::Transient, cut), transport_error)
        })?;
        for block in &mut reply.blocks {
            if let Block::Call(call) = block {
                self.names.restore(&mut call.name);
                if call.arguments.trim_ascii().is_empty() {
                    call.arguments = "{}".into();
                }
            }
        }
        Ok(reply)
    }

    /// The ids in the `data` list at this path.
    pub fn models(&self, path: &str) -> Result<Vec<String>> {
        let response = successful(self.request("GET", path).call());
        let body = response.map_err(|failure| Error::failed(failure.message))?.text()?;
        let listing: Value = serde_json::from_str(&body).unwrap_or_default();
        // Ollama's list is null until a model is pulled.
        let Some(data) = listing.get("data") else {
            let (url, body) = (&self.model.base_url, excerpt(&body));
            return Err(Error::failed(format!("{url} gave no list of models, but: {body}")));
        };
        let ids = data.as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
        Ok(ids.map(String::from).collect())
    }

    fn request(&self, method: &str, path: &str) -> http::Request {
        let request = http::Request::new(method, format!("{}{path}", self.model.base_url));
        let add = |request: http::Request, (name, value): &(String, _)| request.header(name, value);
        self.headers.iter().fold(request.credential("key"), add)
    }
}

fn merge(target: &mut Value, more: &Map<String, Value>) {
    for (key, value) in more {
        match (&mut target[key], value) {
            (inner @ Value::Object(_), Value::Object(more)) => merge(inner, more),
            (slot, _) => *slot = value.clone(),
        }
    }
}

fn successful(response: Result<http::Response>) -> Result<http::Response, Failure> {
    let response = response.map_err(transport_error)?;
    if response.is_success() {
        return Ok(response);
    }
    let (status, headers) = (response.status, response.headers.clone());
    let header = |name: &str| headers.iter().find(|pair| pair.0 == name).map(|pair| &*pair.1);
    Err(http_error(status, header, &response.text().unwrap_or_default()))
}

type OnEvent<'a> = &'a mut dyn FnMut(&str, &mut Live) -> Result<Flow, Failure>;

/// Gives the connection's error, if it broke. That is no failure yet, since the reply may have been complete.
fn read_events(
    mut response: http::Response,
    live: &mut Live,
    on_event: OnEvent,
) -> Result<Option<Error>, Failure> {
    let (mut events, mut flow) = (Events::default(), None);
    // The body's start, for the error if it turns out to hold no events.
    let mut start = Vec::new();
    while flow != Some(Flow::End) {
        let bytes = match response.read() {
            Ok(bytes) => bytes,
            Err(error) => return Ok(Some(error)),
        };
        let mut event = |data: &str| {
            if flow != Some(Flow::End) {
                flow = Some(on_event(data, live)?);
            }
            Ok(())
        };
        let fed = match &bytes {
            Some(bytes) => events.feed(bytes, &mut event),
            None => events.end(&mut event),
        };
        live.flush();
        fed?;
        match bytes {
            Some(bytes) if flow.is_none() => start.extend(bytes.iter().take(4096 - start.len())),
            Some(_) => {}
            None if flow.is_none() => return no_events(&response, &start).map_or(Ok(None), Err),
            None => return Ok(None),
        }
    }
    Ok(None)
}

/// None for an event stream that was merely cut before its first event.
fn no_events(response: &http::Response, start: &[u8]) -> Option<Failure> {
    let body = String::from_utf8_lossy(start);
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    if !json["error"].is_null() {
        return Some(stream_error(&json));
    }
    let is_stream = response.header("content-type").is_some_and(|it| it.contains("event-stream"));
    (!is_stream && !body.is_empty()).then(|| {
        let advice = "Check the base URL, which usually ends in /v1.";
        let message = format!("the answer is not an event stream: {}\n{advice}", excerpt(&body));
        Failure::new(FailureKind::Fatal, message)
    })
}
