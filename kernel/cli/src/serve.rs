//! `papr serve`: the kernel's protocol as JSON-RPC 2.0, one message a line on standard input and output.

mod schema;

use std::{collections::HashMap, time::Duration};

use futures::StreamExt;
use papr_protocol::{Error, Event, Result, request::Request};
use papr_runtime::{Kernel, Subscription};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    io::AsyncRead,
    task::{AbortHandle, JoinSet},
};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::{Exit, console};

const MAX_LINE_BYTES: usize = 64 << 20;
/// How long requests may still take once the input has ended.
const LAST_ANSWERS_WITHIN: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Serve {
    /// Print the protocol's JSON Schema instead
    #[arg(long)]
    schema: bool,
}

/// Sends the session's events as `event` notifications, starting with its entries after `after`.
#[derive(Deserialize, JsonSchema)]
struct Subscribe {
    session: String,
    #[serde(default)]
    after: u64,
}

/// Stops a session's `event` notifications.
#[derive(Deserialize, JsonSchema)]
struct Unsubscribe {
    session: String,
}

/// Gives up on a request that has not been answered, and stops its work.
#[derive(Deserialize, JsonSchema)]
struct CancelRequest {
    id: Value,
}

/// The parameters of an `event` notification.
#[derive(Serialize, JsonSchema)]
struct Notification<'a> {
    session: &'a str,
    /// The last entry sent so far. Subscribe with it as `after` to go on from here.
    seq: u64,
    event: Event,
}

#[derive(Deserialize)]
struct Message {
    id: Option<Value>,
    method: String,
    params: Option<Value>,
}

#[derive(Clone, Copy)]
enum Code {
    NotJson = -32700,
    NotARequest = -32600,
    NoSuchMethod = -32601,
    BadParams = -32602,
    Failed = -32000,
    Cancelled = -32800,
}

struct Server<'a> {
    kernel: &'a Kernel,
    /// Each gives its key in `open`.
    requests: JoinSet<String>,
    open: HashMap<String, AbortHandle>,
    followers: HashMap<String, AbortHandle>,
}

pub async fn serve(kernel: &Kernel, serve: Serve) -> Result<Exit> {
    if serve.schema {
        return console::print_json(&schema::schema());
    }
    let mut server = Server {
        kernel,
        requests: JoinSet::new(),
        open: HashMap::new(),
        followers: HashMap::new(),
    };
    let mut lines = FramedRead::new(
        input(),
        AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES),
    );
    let mut interrupted = std::pin::pin!(console::interrupted());
    loop {
        tokio::select! {
            line = lines.next() => match line {
                Some(line) => server.take(&line.map_err(|error| Error::invalid(error).about("a message may have 64 MB"))?),
                None => break,
            },
            Some(Ok(key)) = server.requests.join_next() => drop(server.open.remove(&key)),
            () = &mut interrupted => return Ok(Exit::Interrupted),
        }
    }
    drop(
        tokio::time::timeout(LAST_ANSWERS_WITHIN, async {
            while server.requests.join_next().await.is_some() {}
        })
        .await,
    );
    Ok(Exit::Done)
}

/// A pipe or socket is read on this thread, since waking another would take longer than most requests do.
fn input() -> Box<dyn AsyncRead + Unpin> {
    #[cfg(unix)]
    {
        use std::os::{
            fd::AsFd,
            unix::fs::{FileTypeExt, MetadataExt},
        };
        let own = || {
            let [input, output] = [
                std::io::stdin().as_fd().try_clone_to_owned().ok()?,
                std::io::stdout().as_fd().try_clone_to_owned().ok()?,
            ]
            .map(std::fs::File::from);
            let (kind, shared) = (
                input.metadata().ok()?.file_type(),
                input.metadata().ok()?.ino() == output.metadata().ok()?.ino(),
            );
            // Output that shared it would stop blocking too.
            (!shared && (kind.is_fifo() || kind.is_socket())).then_some(())?;
            rustix::io::ioctl_fionbio(&input, true).ok()?;
            tokio::net::unix::pipe::Receiver::from_file_unchecked(input).ok()
        };
        if let Some(pipe) = own() {
            return Box::new(pipe);
        }
    }
    Box::new(tokio::io::stdin())
}

fn send(message: &Value) {
    // A client that has gone ends our input too.
    drop(console::write(&format!("{message}\n")));
}

fn answer(id: Option<Value>, result: Result<Value, (Code, Error)>) {
    let Some(id) = id else { return };
    send(&match result {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err((code, Error { kind, message })) => {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code as i32, "message": message, "data": {"kind": kind}}})
        }
    });
}

fn parse<T: serde::de::DeserializeOwned>(params: Value) -> Result<T, (Code, Error)> {
    serde_json::from_value(params).map_err(|error| (Code::BadParams, error.into()))
}

impl Server<'_> {
    fn take(&mut self, line: &[u8]) {
        if line.trim_ascii().is_empty() {
            return;
        }
        match serde_json::from_slice(line) {
            Ok(Message { id, method, params }) => {
                if let Some(result) =
                    self.start(&id, &method, params.unwrap_or_else(|| json!({}))).transpose()
                {
                    answer(id, result);
                }
            }
            Err(error) => {
                let code = if error.is_data() { Code::NotARequest } else { Code::NotJson };
                answer(Some(Value::Null), Err((code, error.into())));
            }
        }
    }

    /// Gives the result, unless it comes later.
    fn start(
        &mut self,
        id: &Option<Value>,
        method: &str,
        params: Value,
    ) -> Result<Option<Value>, (Code, Error)> {
        match method {
            "session/subscribe" => {
                let Subscribe { session, after } = parse(params)?;
                let events = self
                    .kernel
                    .subscribe(&session, after)
                    .map_err(|error| (Code::Failed, error))?;
                let follower = tokio::spawn(forward(session.clone(), after, events)).abort_handle();
                self.followers.insert(session, follower).inspect(AbortHandle::abort);
            }
            "session/unsubscribe" => drop(
                self.followers
                    .remove(&parse::<Unsubscribe>(params)?.session)
                    .inspect(AbortHandle::abort),
            ),
            "request/cancel" => {
                let CancelRequest { id } = parse(params)?;
                if let Some(request) =
                    self.open.remove(&id.to_string()).filter(|request| !request.is_finished())
                {
                    request.abort();
                    answer(
                        Some(id),
                        Err((Code::Cancelled, Error::failed("the request was cancelled"))),
                    );
                }
            }
            _ if !papr_protocol::request::METHODS.contains(&method) => {
                let error = Error::not_found(format!(
                    "there is no method `{method}`; `papr serve --schema` lists them"
                ));
                return Err((Code::NoSuchMethod, error));
            }
            _ => {
                let request: Request = parse(json!({"method": method, "params": params}))?;
                let (kernel, id, key) =
                    (self.kernel.clone(), id.clone(), id.clone().unwrap_or_default().to_string());
                let own_key = key.clone();
                let task = self.requests.spawn(async move {
                    answer(
                        id,
                        kernel.request(request).await.map_err(|error| (Code::Failed, error)),
                    );
                    own_key
                });
                self.open.insert(key, task);
                return Ok(None);
            }
        }
        Ok(Some(Value::Null))
    }
}

async fn forward(session: String, mut seq: u64, mut events: Subscription) {
    while let Ok(event) = events.next().await {
        if let Event::Entry(entry) = &event {
            seq = entry.seq;
        }
        send(
            &json!({"jsonrpc": "2.0", "method": "event", "params": Notification { session: &session, seq, event }}),
        );
    }
}
