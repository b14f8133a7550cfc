//! Streamed HTTP requests, held to a grant's origins, with credentials that the caller never sees.

mod body;

use std::{sync::OnceLock, task::Poll, time::Duration};

pub use body::Buffer;
use bytes::Bytes;
use papr_protocol::{Error, Result};
use reqwest::{
    Method, StatusCode,
    header::{HeaderMap, HeaderName, HeaderValue, LOCATION},
};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;
use url::{Host, Origin, Url};

const MAX_REDIRECTS: usize = 10;
const CONNECT_WITHIN: Duration = Duration::from_secs(20);
const BATCH_BYTES: usize = 64 << 10;
/// How many batches wait for the reader before the server is held back.
const WAITING_BATCHES: usize = 4;
/// How long a closed exchange may still take to end, which lets its connection be used again.
const DRAIN_WITHIN: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Grant {
    pub origins: Vec<Origin>,
    pub credentials: Vec<Credential>,
}

/// A secret, and the only origin that it is ever sent to. Several of one name are all sent, and the last is the
/// one that is starred out of the answer.
#[derive(Clone)]
pub struct Credential {
    pub name: String,
    pub origin: Origin,
    pub header: String,
    pub value: String,
}

pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub credential: Option<String>,
    pub idle_timeout: Duration,
    pub body: Vec<Bytes>,
}

pub struct Head {
    pub status: u16,
    pub headers: Vec<(String, String)>,
}

/// Keeps connections open between requests.
#[derive(Default)]
pub struct Client {
    /// For plain HTTP on loopback, for HTTPS on loopback, and for the rest. Loading the system's certificates is
    /// slow, and a proxy cannot reach this machine's loopback.
    clients: [OnceLock<Result<reqwest::Client>>; 3],
    stand_in: OnceLock<StandIn>,
}

/// Answers in place of the network, with a status and a body.
pub type StandIn = Box<dyn Fn(Sent) -> (u16, String) + Send + Sync>;

/// A request as a server would get it.
pub struct Sent {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub fn parse_url(text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err(Error::invalid(format!("`{text}` does not start with http:// or https://"))),
        Err(error) => Err(Error::invalid(format!(
            "`{text}` is not a URL such as https://example.com/v1: {error}"
        ))),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

impl Grant {
    fn check(&self, url: &Url) -> Result<()> {
        if self.origins.contains(&url.origin()) {
            return Ok(());
        }
        let origin = url.origin().ascii_serialization();
        Err(Error::denied(format!(
            "{origin} is outside the plugin's grant. Its manifest would need: [http] origins = [\"{origin}\"]"
        )))
    }
}

impl Client {
    /// From now on no request leaves the process. Each is still checked, and given its credential.
    pub fn stand_in(&self, answer: StandIn) {
        self.stand_in.get_or_init(|| answer);
    }

    fn for_url(&self, url: &Url) -> Result<reqwest::Client> {
        let (local, plain) = (is_loopback(url), url.scheme() == "http");
        let build = || {
            #[expect(
                deprecated,
                reason = "aws-lc, the other provider, is far slower to build and to start"
            )]
            drop(rustls::crypto::ring::default_provider().install_default());
            let mut builder = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_WITHIN)
                .user_agent(concat!("papr/", env!("CARGO_PKG_VERSION")));
            if local {
                builder = builder.no_proxy();
            }
            if local && plain {
                builder = builder.tls_certs_only([]);
            }
            builder.build().map_err(|error| failure(url, &error))
        };
        self.clients[if local { usize::from(!plain) } else { 2 }].get_or_init(build).clone()
    }

    /// Checks the request, and starts it in the background. Dropping the exchange hangs up.
    pub fn send(self: &std::sync::Arc<Self>, grant: &Grant, request: Request) -> Result<Exchange> {
        let url = parse_url(&request.url)?;
        grant.check(&url)?;
        let method = Method::from_bytes(request.method.as_bytes()).map_err(Error::invalid)?;
        let mut headers = HeaderMap::new();
        for (name, value) in &request.headers {
            let (name, value) = header(name, value)?;
            // With these, a request could reach another site behind the granted address.
            if matches!(name.as_str(), "host" | "content-length" | "transfer-encoding") {
                return Err(Error::invalid(format!(
                    "the header `{name}` is not a plugin's to set"
                )));
            }
            headers.append(name, value);
        }
        let named = |held: &&Credential| Some(&held.name) == request.credential.as_ref();
        let credentials: Vec<_> = grant.credentials.iter().filter(named).cloned().collect();
        let (client, grant) =
            (self.clone(), Grant { origins: grant.origins.clone(), credentials: Vec::new() });
        let (head_sender, head) = oneshot::channel();
        let (chunk_sender, chunks) = mpsc::channel(WAITING_BATCHES);
        let secret = credentials.last();
        let secret = secret.and_then(|held| held.value.rsplit(' ').next()).map(str::to_owned);
        let idle_timeout = request.idle_timeout;
        let task = tokio::spawn(async move {
            let sending = Sending { method, url, headers, credentials, body: request.body };
            let mut response = match client.follow(&grant, sending).await {
                Ok(response) => response,
                Err(error) => return drop(head_sender.send(Err(error))),
            };
            let (status, headers) = (response.status().as_u16(), as_text(response.headers()));
            drop(head_sender.send(Ok(Head { status, headers })));
            pump(&mut response, &chunk_sender).await;
        });
        Ok(Exchange {
            task: AbortOnDropHandle::new(task),
            awaited_head: Some(head),
            head: None,
            chunks,
            arrived: None,
            idle_timeout,
            censor: body::Censor::new(secret),
        })
    }

    async fn follow(&self, grant: &Grant, mut sending: Sending) -> Result<reqwest::Response> {
        for _ in 0..MAX_REDIRECTS {
            let Sending { method, url, headers, credentials, body } = &mut sending;
            let mut request =
                self.for_url(url)?.request(method.clone(), url.clone()).headers(headers.clone());
            for credential in credentials.iter().filter(|held| held.origin == url.origin()) {
                let (name, mut value) = header(&credential.header, &credential.value)?;
                value.set_sensitive(true);
                request = request.header(name, value);
            }
            if let Some(answer) = self.stand_in.get() {
                let headers = as_text(request.build().map_err(Error::invalid)?.headers());
                let (method, url, body) = (method.to_string(), url.to_string(), body.concat());
                let (status, body) = answer(Sent { method, url, headers, body });
                let response = http::Response::builder().status(status).body(body);
                return Ok(response.map_err(Error::invalid)?.into());
            }
            if !body.is_empty() {
                request = request.body(body::of(body));
            }
            let response = request.send().await.map_err(|error| failure(url, &error))?;
            let location = response
                .headers()
                .get(LOCATION)
                .and_then(|location| url.join(location.to_str().ok()?).ok());
            let Some(next) = location.filter(|_| response.status().is_redirection()) else {
                return Ok(response);
            };
            grant.check(&next).map_err(|error| error.about("the server redirects"))?;
            if !matches!(
                response.status(),
                StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
            ) {
                (*method, *body) = (Method::GET, Vec::new());
            }
            if next.origin() != url.origin() {
                headers.remove("authorization");
                headers.remove("cookie");
            }
            *url = next;
        }
        Err(Error::invalid(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }
}

/// Passes the body on in batches. A fast stream comes in tiny chunks, and a reader should not pay for each one.
async fn pump(response: &mut reqwest::Response, batches: &mpsc::Sender<Result<Vec<u8>>>) {
    let mut batch = Vec::new();
    let ended = loop {
        let chunk = match batch.len() {
            0 => Some(response.chunk().await),
            BATCH_BYTES.. => None,
            _ => unless_idle(response.chunk()).await,
        };
        match chunk {
            Some(Ok(Some(chunk))) => batch.extend_from_slice(&chunk),
            Some(ended) => break ended,
            None => drop(batches.send(Ok(std::mem::take(&mut batch))).await),
        }
    };
    let error = ended.err().map(|error| Err(failure(response.url(), &error)));
    for last in (!batch.is_empty()).then_some(Ok(batch)).into_iter().chain(error) {
        drop(batches.send(last).await);
    }
}

/// None if it would have to wait for the network. The connection's task gets a turn to hand over what it has.
async fn unless_idle<T>(work: impl Future<Output = T>) -> Option<T> {
    let (mut work, mut turns) = (std::pin::pin!(work), 2);
    std::future::poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Pending if turns > 0 => {
            turns -= 1;
            context.waker().wake_by_ref();
            Poll::Pending
        }
        Poll::Pending => Poll::Ready(None),
        Poll::Ready(done) => Poll::Ready(Some(done)),
    })
    .await
}

struct Sending {
    method: Method,
    url: Url,
    headers: HeaderMap,
    credentials: Vec<Credential>,
    body: Vec<Bytes>,
}

fn as_text(headers: &HeaderMap) -> Vec<(String, String)> {
    let text = |(name, value): (&HeaderName, &HeaderValue)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    headers.iter().map(text).collect()
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
    parsed.ok_or_else(|| {
        Error::invalid(format!("the header `{name}` holds a character that HTTP does not allow"))
    })
}

/// The origin and the root cause; the layers between only repeat that the request failed.
fn failure(url: &Url, error: &reqwest::Error) -> Error {
    let cause =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
    let (origin, cause) = (url.origin().ascii_serialization(), cause.unwrap_or(error).to_string());
    // Trying again would not help, so this is no passing failure.
    if cause.contains("peer certificate") {
        return Error::denied(format!(
            "{origin}: {cause}. If you trust its issuer, add that to the system's certificates or name it in SSL_CERT_FILE"
        ));
    }
    let what = if error.is_connect() { "cannot connect to" } else { "lost the connection to" };
    Error::failed(format!("{what} {origin}: {cause}"))
}

pub struct Exchange {
    task: AbortOnDropHandle<()>,
    awaited_head: Option<oneshot::Receiver<Result<Head>>>,
    head: Option<Result<Head>>,
    chunks: mpsc::Receiver<Result<Vec<u8>>>,
    arrived: Option<Result<Vec<u8>>>,
    idle_timeout: Duration,
    censor: body::Censor,
}

impl Exchange {
    /// Ends when the next `head` or `read` would not block. Cancel-safe.
    pub async fn ready(&mut self) {
        if let Some(awaited) = &mut self.awaited_head {
            self.head = Some(
                awaited.await.unwrap_or_else(|_| Err(Error::failed("the request was dropped"))),
            );
            self.awaited_head = None;
        } else if self.head.is_none() && self.arrived.is_none() {
            self.arrived = self.chunks.recv().await;
        }
    }

    async fn in_time(&mut self) -> Result<()> {
        let limit = self.idle_timeout;
        let silent =
            |_| Error::timeout(format!("the server sent nothing for {} s", limit.as_secs()));
        timeout(limit, self.ready()).await.map_err(silent)
    }

    pub async fn head(&mut self) -> Result<Head> {
        if self.awaited_head.is_some() {
            self.in_time().await?;
        }
        let mut head = self
            .head
            .take()
            .ok_or_else(|| Error::invalid("the response's head was already taken"))??;
        head.headers.iter_mut().for_each(|(_, value)| self.censor.text(value));
        Ok(head)
    }

    /// More of the body; none at its end.
    pub async fn read(&mut self) -> Result<Option<Vec<u8>>> {
        if self.awaited_head.is_some() || self.head.is_some() {
            self.head().await?;
        }
        self.in_time().await?;
        Ok(match self.arrived.take().transpose()? {
            Some(batch) => Some(self.censor.pass(batch)),
            None => self.censor.rest(),
        })
    }

    pub fn close(self) {
        if !self.task.is_finished() {
            tokio::spawn(timeout(DRAIN_WITHIN, self.task));
        }
    }
}
