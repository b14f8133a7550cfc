//! The service for one server: connects when it is first needed, and answers the host's requests.

use std::{
    cell::RefCell,
    rc::Rc,
    time::{Duration, Instant},
};

use papr::{
    inbox::{self, Purpose, Request},
    prelude::*,
    serde_json,
};

use crate::{
    content::Content,
    handshake::{self, Transport},
    headers,
    link::{Fault, Link},
    tasks,
    tools::{self, Kind, Listing, Tool},
};

/// How long after a server's start a search through all servers still waits for it.
const SEARCH_PATIENCE: Duration = Duration::from_secs(20);
/// How long such a search leaves a server alone that failed to start.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);
const HEADER_MISMATCH: i64 = -32020;
/// What Node, Python and Go say when the sandbox keeps them off the network, in lower case.
const NETWORK_FAILURES: [&str; 8] = [
    "fetch failed",
    "eai_again",
    "enotfound",
    "enetunreach",
    "econnrefused",
    "name resolution",
    "proxy",
    "dial tcp",
];
const NETWORK_ADVICE: &str = r#"The server runs in a sandbox. If it needs the network, the user can add "allow": ["network"] to its entry."#;

#[derive(Deserialize)]
struct Settings {
    prefix: String,
    transport: Transport,
    /// It is a process without the whole network.
    fenced: bool,
    timeout_seconds: u64,
    result_max_bytes: usize,
}

#[derive(Clone, Default)]
enum Phase {
    #[default]
    Down,
    Starting(Instant),
    Up(Rc<Connection>),
    Failed(Error, Instant),
}

struct Connection {
    link: Rc<Link>,
    listing: RefCell<Option<Rc<Listing>>>,
}

struct Bridge {
    settings: Settings,
    phase: RefCell<Phase>,
}

#[derive(Serialize)]
struct Found<'a> {
    tools: Vec<&'a Tool>,
    warnings: &'a [String],
}

pub fn run() -> Result<()> {
    let bridge = Rc::new(Bridge { settings: papr::host::settings()?, phase: RefCell::default() });
    tasks::serve(|request| bridge.clone().handle(request))
}

impl Bridge {
    async fn handle(self: Rc<Self>, Request { id, purpose, name, arguments }: Request) {
        match purpose {
            Purpose::Tool => inbox::respond(id, self.call(&name, &arguments).await),
            // The name is a tool's, the prefix alone, or blank in a search through all servers.
            Purpose::DiscoverTools => {
                let wanted =
                    Some(name.as_str()).filter(|name| name.len() > self.settings.prefix.len());
                let listing =
                    self.with(name.is_empty(), async |open| self.listing(open, wanted).await).await;
                let found =
                    listing.as_ref().map_err(|fault| fault.clone().into()).map(|listing| Found {
                        tools: match wanted {
                            Some(name) => listing.tools.get(name).into_iter().collect(),
                            None => listing.tools.values().collect(),
                        },
                        warnings: &listing.warnings,
                    });
                inbox::respond(id, found);
            }
            // The one method: the host is about to stop this instance.
            Purpose::Method => {
                if let Phase::Up(open) = self.phase.take() {
                    open.link.close().await;
                }
                inbox::respond(id, Ok(()));
            }
        }
    }

    /// Does the work on a live connection, and once more if the server turned it down unread.
    async fn with<T>(
        self: &Rc<Self>,
        searching: bool,
        work: impl AsyncFn(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let open = self.connection(searching).await?;
        match work(&open).await {
            Err(Fault::Expired) => {
                open.link.end(Fault::Lost("the server forgot its session".into()))
            }
            Err(fault) if fault.code() == Some(HEADER_MISMATCH) => drop(open.listing.take()),
            done => return done,
        }
        work(&*self.connection(searching).await?).await
    }

    async fn connection(self: &Rc<Self>, searching: bool) -> Result<Rc<Connection>> {
        let phase = self.phase.borrow().clone();
        let since = match phase {
            Phase::Up(open) if !open.link.has_ended() => return Ok(open),
            Phase::Starting(since) => since,
            Phase::Failed(error, at)
                if searching
                    && error.kind != ErrorKind::Denied
                    && at.elapsed() < REST_AFTER_FAILURE =>
            {
                return Err(error);
            }
            _ => {
                self.phase.replace(Phase::Starting(Instant::now()));
                tasks::spawn(self.clone().start());
                Instant::now()
            }
        };
        let started = tasks::until(|| match &*self.phase.borrow() {
            Phase::Starting(_) => None,
            Phase::Up(open) => Some(Ok(open.clone())),
            Phase::Failed(error, _) => Some(Err(error.clone())),
            Phase::Down => Some(Err(Error::failed("it was stopped"))),
        });
        if !searching {
            return started.await;
        }
        let started = tasks::within(SEARCH_PATIENCE.saturating_sub(since.elapsed()), started).await;
        started.unwrap_or_else(|| Err(Error::timeout("it is still starting. Search again later")))
    }

    async fn start(self: Rc<Self>) {
        let Settings { transport, timeout_seconds: seconds, .. } = self.settings;
        let link = match tasks::within(Duration::from_secs(seconds), handshake::connect(transport))
            .await
        {
            Some(link) => link.map_err(Error::from),
            None => {
                Err(Error::timeout(format!("it did not start within {seconds} s (timeoutSeconds)")))
            }
        };
        let open = link.map(|link| Rc::new(Connection { link, listing: RefCell::default() }));
        self.phase.replace(
            open.clone().map_or_else(|error| Phase::Failed(error, Instant::now()), Phase::Up),
        );
        tasks::stir();
        if let Ok(open) = open {
            follow_changes(&open.link).await;
        }
    }

    /// The last listing, if it still holds and has the wanted tool; else a new one.
    async fn listing(&self, open: &Connection, wanted: Option<&str>) -> Result<Rc<Listing>, Fault> {
        let holds = |listing: &Rc<Listing>| {
            listing.changes == open.link.state.borrow().changes
                && wanted.is_some_and(|name| listing.tools.contains_key(name))
        };
        let kept = open.listing.borrow().clone().filter(holds);
        if let Some(listing) = kept {
            return Ok(listing);
        }
        let listing = Rc::new(tools::list(&open.link, &self.settings.prefix).await?);
        open.listing.replace(Some(listing.clone()));
        Ok(listing)
    }

    async fn call(self: &Rc<Self>, name: &str, arguments: &str) -> Result<ToolOutput> {
        let arguments: Value = serde_json::from_str(arguments)?;
        let call = async |open: &Connection| {
            let listing = self.listing(open, Some(name)).await?;
            let tool =
                listing.tools.get(name).ok_or(Error::not_found("it no longer has this tool"))?;
            call(&open.link, tool, &arguments).await
        };
        let mut output = match self.with(false, call).await {
            Ok((content, is_error)) => content.output(self.settings.result_max_bytes, is_error),
            Err(fault @ Fault::Refused(_)) => ToolOutput::error(Error::from(fault)),
            // By this kind the host knows that the call may have taken effect.
            Err(fault @ (Fault::Lost(_) | Fault::Status(502 | 504, _))) => {
                return Err(Error::conflict(Error::from(fault)));
            }
            Err(fault) => return Err(fault.into()),
        };
        let failure = if output.is_error && self.settings.fenced {
            output.text().to_lowercase()
        } else {
            String::new()
        };
        if NETWORK_FAILURES.iter().any(|sign| failure.contains(sign)) {
            output.content.push(papr::protocol::Part::text(NETWORK_ADVICE));
        }
        Ok(output)
    }
}

/// A modern server tells of changes only while it is asked to.
async fn follow_changes(link: &Rc<Link>) {
    const PAUSE: Duration = Duration::from_secs(5);
    let wanted = json!({"notifications": {"toolsListChanged": true}});
    while link.is_modern() && link.state.borrow().capabilities["tools"]["listChanged"] == true {
        let ended = link.exchange("subscriptions/listen", wanted.clone(), &[]).await;
        if link.has_ended() || !matches!(ended, Err(Fault::Lost(_))) {
            return;
        }
        tasks::sleep(PAUSE).await;
        link.state.borrow_mut().changes += 1;
    }
}

/// Gives the answer, and whether it reports a failure.
async fn call(link: &Rc<Link>, tool: &Tool, arguments: &Value) -> Result<(Content, bool), Fault> {
    let content = match (tool.kind, arguments.get("uri"), arguments.get("name")) {
        (Kind::Tool, ..) => {
            let params = json!({"name": tool.original, "arguments": arguments});
            let headers = headers::of_arguments(&tool.mirrors, arguments);
            let result = link.request("tools/call", &params, &headers).await?;
            return Ok((Content::of_call(&result), result["isError"] == true));
        }
        (Kind::Resources, Some(uri), _) => {
            Content::of_resource(&link.request("resources/read", &json!({"uri": uri}), &[]).await?)
        }
        (Kind::Resources, None, _) => {
            let mut listed = tools::all(link, "resources/list", "resources", "uri").await?;
            listed.extend(
                tools::all(link, "resources/templates/list", "resourceTemplates", "uriTemplate")
                    .await?,
            );
            Content::of_list(&listed)
        }
        (Kind::Prompts, _, Some(name)) => {
            let params = json!({"name": name, "arguments": arguments.get("arguments").unwrap_or(&json!({}))});
            Content::of_prompt(&link.request("prompts/get", &params, &[]).await?)
        }
        (Kind::Prompts, _, None) => {
            Content::of_list(&tools::all(link, "prompts/list", "prompts", "name").await?)
        }
    };
    Ok((content, false))
}
