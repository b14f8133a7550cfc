//! Requests to the origins that the manifest's `[http]` lists.

use std::time::Duration;

use papr_protocol::{Error, Result};

pub use crate::provider::Events;
pub use crate::wit::http::{Buffer, Part};
use crate::{host::Handle, wit::http};

pub struct Request(http::Request);

pub fn get(url: impl Into<String>) -> Request {
    Request::new("GET", url)
}

pub fn post(url: impl Into<String>) -> Request {
    Request::new("POST", url)
}

impl Request {
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        let (method, url) = (method.into(), url.into());
        Self(http::Request {
            method,
            url,
            headers: Vec::new(),
            credential: None,
            idle_timeout_ms: 60_000,
        })
    }

    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    /// Has the host attach one of the manifest's `[credentials]`. The plugin never sees it.
    pub fn credential(mut self, name: &str) -> Self {
        self.0.credential = Some(name.into());
        self
    }

    /// The longest silence from the server; a minute by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.0.idle_timeout_ms = timeout.as_millis() as u64;
        self
    }

    /// Sends it without waiting for the answer.
    pub fn start(self, body: &[Part]) -> Result<Exchange> {
        Ok(Exchange(http::send(&self.0, body)?))
    }

    /// Sends it, and waits for the answer's status and headers.
    pub fn send(self, body: impl Into<Vec<u8>>) -> Result<Response> {
        self.start(&[Part::Bytes(body.into())])?.response()
    }

    /// The same, with no body.
    pub fn call(self) -> Result<Response> {
        self.start(&[])?.response()
    }

    /// The same, with a JSON body.
    pub fn json(self, body: &impl serde::Serialize) -> Result<Response> {
        self.header("content-type", "application/json").send(serde_json::to_vec(body)?)
    }
}

/// A request on its way. Dropping it hangs up.
pub struct Exchange(Handle);

impl Exchange {
    /// Ready when [`Self::response`] would not block.
    pub fn handle(&self) -> Handle {
        self.0
    }

    pub fn response(self) -> Result<Response> {
        let http::Response { status, headers } = http::head(self.0)?;
        Ok(Response { status, headers, exchange: self })
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        http::close(self.0);
    }
}

pub struct Response {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    exchange: Exchange,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, lower_case_name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(name, _)| name == lower_case_name)
            .map(|(_, value)| value.as_str())
    }

    /// Ready when [`Self::read`] would not block.
    pub fn handle(&self) -> Handle {
        self.exchange.0
    }

    /// More of the body; none at its end.
    pub fn read(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(http::read(self.exchange.0)?)
    }

    /// The whole body, of at most 32 MB.
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(more) = self.read()? {
            body.extend(more);
            if body.len() > 32 << 20 {
                return Err(Error::too_large("the response is over 32 MB"));
            }
        }
        Ok(body)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }
}
