//! Finds out which transport and revision a server speaks, and opens a link to it.

use std::{pin::pin, rc::Rc, time::Duration};

use papr::prelude::*;

use crate::{
    http,
    link::{self, Answer, Fault, Link, MODERN, Wire},
    stdio, tasks,
};

/// The revisions with a handshake, newest first.
const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const UNSUPPORTED_VERSION: i64 = -32022;
/// Some older servers never answer a method that they do not know.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Stdio,
    Http,
    Sse,
}

/// Lets go of a link that never came to be used, also when the handshake runs out of time.
struct Attempt(Rc<Link>, bool);

impl Drop for Attempt {
    fn drop(&mut self) {
        let link = self.0.clone();
        if !self.1 {
            tasks::spawn(async move { link.close().await });
        }
    }
}

pub async fn connect(transport: Transport) -> Result<Rc<Link>, Fault> {
    let first = match transport {
        Transport::Stdio => attempt(stdio::open()?, true).await,
        Transport::Http => attempt(Link::new(Wire::Http), true).await,
        Transport::Sse => attempt(http::open_sse(), false).await,
    };
    match (transport, &first) {
        // The probe itself may have brought it down.
        (Transport::Stdio, Err(Fault::Lost(_))) => attempt(stdio::open()?, false).await,
        (Transport::Http, Err(Fault::Status(400 | 404 | 405, _))) => {
            attempt(http::open_sse(), false).await.or(first)
        }
        _ => first,
    }
}

async fn attempt(link: Rc<Link>, probes: bool) -> Result<Rc<Link>, Fault> {
    let mut attempt = Attempt(link.clone(), false);
    match probes {
        true => negotiate(&link).await?,
        false => initialize(&link, LEGACY[0]).await?,
    }
    attempt.1 = true;
    Ok(link)
}

async fn negotiate(link: &Rc<Link>) -> Result<(), Fault> {
    link.state.borrow_mut().version = MODERN.into();
    let discover = || link.inquire("server/discover", json!({}));
    let mut probe = pin!(discover());
    let mut answer = match link.wire {
        Wire::Stdio(_) => match tasks::within(PROBE_PATIENCE, &mut probe).await {
            Some(answer) => answer,
            // It may also be a modern server that is slow to start, and has answered both by now.
            None => match initialize(link, LEGACY[0]).await {
                Err(fault @ Fault::Refused(_)) => {
                    let late = tasks::within(PROBE_PATIENCE, probe).await;
                    Ok(late.and_then(Result::ok).ok_or(fault)?)
                }
                done => return done,
            },
        },
        _ => probe.await,
    };
    if answer.is_err() && versions(&answer).contains(&MODERN) {
        answer = discover().await;
    }
    let versions = versions(&answer);
    match &answer {
        Ok(result) if versions.contains(&MODERN) => {
            let state = &mut *link.state.borrow_mut();
            (state.version, state.capabilities) = (MODERN.into(), result["capabilities"].clone());
            Ok(())
        }
        Err(fault @ Fault::Other(_)) => Err(fault.clone()),
        _ if link.has_ended() => Err(link.ended().await),
        _ if versions.is_empty() => initialize(link, LEGACY[0]).await,
        _ => match LEGACY.into_iter().find(|known| versions.contains(known)) {
            Some(version) => initialize(link, version).await,
            None => Err(unknown(&versions.join(", "))),
        },
    }
}

/// The revisions that a modern server lists, in its answer or its refusal.
fn versions(answer: &Answer) -> Vec<&str> {
    let listed = match answer {
        Ok(result) => &result["supportedVersions"],
        Err(Fault::Refused(error)) if error["code"] == UNSUPPORTED_VERSION => {
            &error["data"]["supported"]
        }
        Err(_) => &Value::Null,
    };
    listed.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

fn unknown(versions: &str) -> Fault {
    Fault::Other(Error::failed(format!(
        "it speaks MCP {versions}, and Papr speaks {MODERN}, {}. Update whichever is older",
        LEGACY.join(", ")
    )))
}

async fn initialize(link: &Rc<Link>, version: &str) -> Result<(), Fault> {
    link.state.borrow_mut().version.clear();
    let params = json!({
        "protocolVersion": version,
        "capabilities": link::client_capabilities(),
        "clientInfo": link::client_info(),
    });
    let result = link.exchange("initialize", params, &[]).await?;
    let version = result["protocolVersion"].as_str().unwrap_or("of no stated revision");
    if !LEGACY.contains(&version) {
        return Err(unknown(version));
    }
    {
        let state = &mut *link.state.borrow_mut();
        (state.version, state.capabilities) = (version.into(), result["capabilities"].clone());
    }
    link.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}), &[]).await?;
    if matches!(link.wire, Wire::Http) && link.state.borrow().session.is_some() {
        http::listen(link).await;
    }
    Ok(())
}
