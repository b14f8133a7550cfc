//! A server at a URL: streamable HTTP, and the older HTTP with server-sent events.
//!
//! Addresses here are relative to the entry's, which only the host knows, since it may hold a secret.

use std::{cell::Cell, rc::Rc, time::Duration};

use papr::{
    http::{Events, Part, Request, Response},
    prelude::*,
    serde_json,
};

use crate::{
    headers,
    link::{Fault, Link, MAX_MESSAGE_BYTES, Wire},
    tasks,
};

/// For what is only a courtesy, and must not hold the user up.
const BRIEFLY: Duration = Duration::from_millis(500);
/// How many attempts in a row to resume a stream may bring nothing new.
const MAX_RESUMES: usize = 3;
const SHOWN_BODY_CHARS: usize = 200;

fn request(link: &Link, method: &str, url: &str) -> Request {
    let (state, mut request) = (link.state.borrow(), Request::new(method, url));
    if !state.version.is_empty() {
        request = request.header("mcp-protocol-version", &state.version);
    }
    if let Some(session) = &state.session {
        request = request.header("mcp-session-id", session);
    }
    request
}

fn lost(error: Error) -> Fault {
    match error.message.starts_with("lost the connection") {
        true => Fault::Lost(error.message),
        false => Fault::Other(error),
    }
}

/// Gives only a successful response.
async fn fetch(link: &Link, request: Request, body: &[Part<'_>]) -> Result<Response, Fault> {
    let exchange = request.start(body)?;
    tasks::ready(exchange.handle()).await;
    let response = exchange.response().map_err(lost)?;
    let (status, challenge) = (response.status, response.header("www-authenticate"));
    if response.is_success() {
        return Ok(response);
    }
    if status == 401 || status == 403 && challenge.is_some() {
        // The host, which holds the tokens, reads this.
        Err(Error::denied(format!("{status} {}", challenge.unwrap_or_default())))?;
    }
    let body = whole(response).await.unwrap_or_default();
    let text = String::from_utf8_lossy(&body);
    // The specification says 404, but many servers say 400.
    let forgotten = status == 404 || status == 400 && text.to_lowercase().contains("session");
    if forgotten && link.state.borrow().session.is_some() {
        return Err(Fault::Expired);
    }
    Err(match serde_json::from_str::<Value>(&text) {
        Ok(mut message) if message["error"]["code"].is_i64() => {
            Fault::Refused(message["error"].take())
        }
        _ if text.trim_start().starts_with('<') => Fault::Status(status, String::new()),
        _ => Fault::Status(status, text.chars().take(SHOWN_BODY_CHARS).collect()),
    })
}

/// `size` counts the bytes of the message that is being read.
async fn more(response: &mut Response, size: &mut usize) -> Result<Option<Vec<u8>>, Fault> {
    tasks::ready(response.handle()).await;
    let bytes = response.read().map_err(lost)?;
    *size += bytes.as_ref().map_or(0, Vec::len);
    if *size > MAX_MESSAGE_BYTES {
        Err(Error::too_large("the server sent a message of over 32 MB"))?;
    }
    Ok(bytes)
}

async fn whole(mut response: Response) -> Result<Vec<u8>, Fault> {
    let (mut body, mut size) = (Vec::new(), 0);
    while let Some(bytes) = more(&mut response, &mut size).await? {
        body.extend(bytes);
    }
    Ok(body)
}

fn is_stream(response: &Response) -> bool {
    response.header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"))
}

/// Where a stream can be taken up again, and how soon.
struct Place {
    last_id: Option<String>,
    retry: Duration,
}

impl Place {
    fn start() -> Self {
        Self { last_id: None, retry: Duration::from_secs(1) }
    }

    /// Gives `take` each event's data until the stream ends.
    async fn read(
        &mut self,
        mut response: Response,
        mut take: impl FnMut(&str),
    ) -> Result<(), Fault> {
        let (mut events, mut size) = (Events::default(), 0);
        while let Some(bytes) = more(&mut response, &mut size).await? {
            events.feed(&bytes, &mut |data| {
                size = 0;
                take(data);
                Ok::<_, Fault>(())
            })?;
            self.last_id = events.last_id.take().or(self.last_id.take());
            self.retry =
                events.retry_ms.map_or(self.retry, |ms| Duration::from_millis(ms.min(60_000)));
        }
        events.end(&mut |data| {
            take(data);
            Ok(())
        })
    }

    async fn open(&self, link: &Link) -> Result<Response, Fault> {
        let mut request = request(link, "GET", "").header("accept", "text/event-stream");
        if let Some(id) = &self.last_id {
            request = request.header("last-event-id", id);
        }
        let response = fetch(link, request, &[]).await?;
        match is_stream(&response) {
            true => Ok(response),
            false => Err(Error::failed("what answers at that address is no MCP server"))?,
        }
    }
}

pub async fn send(
    link: &Rc<Link>,
    message: &Value,
    extra: &[(String, String)],
) -> Result<(), Fault> {
    let url = match &link.wire {
        Wire::Sse(endpoint) => tasks::until(|| endpoint.borrow().clone()).await,
        _ => String::new(),
    };
    let mut request = request(link, "POST", &url)
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream");
    if link.is_modern() {
        for (name, value) in headers::standard(message).iter().chain(extra) {
            request = request.header(name, value);
        }
    }
    let response = fetch(link, request, &[Part::Bytes(message.to_string().into())]).await?;
    let awaited = message["id"].as_u64().filter(|_| message.get("method").is_some());
    let (Some(id), Wire::Http) = (awaited, &link.wire) else { return Ok(()) };
    if message["method"] == "initialize" {
        link.state.borrow_mut().session = response.header("mcp-session-id").map(String::from);
    }
    if !is_stream(&response) {
        let status = response.status;
        link.receive(&whole(response).await?, Some(id));
        return Err(Fault::Status(status, "with no JSON-RPC answer".into()));
    }
    let (mut place, mut response, mut tries) = (Place::start(), Ok(response), 0);
    loop {
        let before = place.last_id.clone();
        if let Ok(response) = response
            && let Err(fault @ Fault::Other(_)) =
                place.read(response, |data| link.receive(data.as_bytes(), Some(id))).await
        {
            return Err(fault);
        }
        tries = if place.last_id == before { tries + 1 } else { 0 };
        if link.is_answered(id)
            || link.is_modern()
            || place.last_id.is_none()
            || tries == MAX_RESUMES
        {
            return Err(Fault::Lost("the stream ended before the answer came".into()));
        }
        tasks::sleep(place.retry).await;
        response = place.open(link).await;
    }
}

/// Opens the stream on which a server with a session speaks unasked, if it has one.
pub async fn listen(link: &Rc<Link>) {
    let (link, tried) = (link.clone(), Rc::new(Cell::new(false)));
    let has_tried = tried.clone();
    tasks::spawn(async move {
        let listening = async {
            let mut place = Place::start();
            loop {
                let response = place.open(&link).await;
                tried.set(true);
                tasks::stir();
                let Ok(response) = response else { return };
                drop(place.read(response, |data| link.receive(data.as_bytes(), None)).await);
                tasks::sleep(place.retry.max(BRIEFLY)).await;
            }
        };
        tasks::race(listening, async { drop(link.ended().await) }).await;
    });
    // A question that the server asks before the stream is there would be lost.
    tasks::within(BRIEFLY, tasks::until(|| has_tried.get().then_some(()))).await;
}

/// Opens the one stream of the old transport, whose first event says where to post.
pub fn open_sse() -> Rc<Link> {
    let opened = Link::new(Wire::Sse(None.into()));
    let link = opened.clone();
    tasks::spawn(async move {
        let take = |data: &str| match &link.wire {
            Wire::Sse(endpoint) if endpoint.borrow().is_none() => {
                endpoint.replace(Some(data.into()));
                tasks::stir();
            }
            _ => link.receive(data.as_bytes(), None),
        };
        let reading = async {
            let mut place = Place::start();
            let response = place.open(&link).await?;
            place.read(response, take).await
        };
        let ended = tasks::race(reading, async { Err(link.ended().await) }).await;
        link.end(ended.err().unwrap_or(Fault::Lost("the server closed the stream".into())));
    });
    opened
}

pub async fn close(link: &Link) {
    if link.state.borrow().session.is_some() {
        tasks::within(BRIEFLY, fetch(link, request(link, "DELETE", ""), &[])).await;
    }
}
