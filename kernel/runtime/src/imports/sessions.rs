//! What a plugin asks of its session.

use std::sync::Arc;

use futures::{
    FutureExt,
    future::{BoxFuture, MaybeDone, maybe_done},
};
use papr_core::Caller;
use papr_protocol::{Error, Result, SessionCall, lists_tool};
use serde_json::{json, to_string};
use tokio_util::task::AbortOnDropHandle;

use super::{Answer, Handle, wit};
use crate::{guest::Guest, plugin::Plugin, runtime::Runtime};

const MAX_NOTE_BYTES: usize = 1 << 20;

pub(crate) type Work = MaybeDone<BoxFuture<'static, Result<String>>>;

impl Guest {
    fn session_call(&self, request: &str) -> Result<BoxFuture<'static, Result<String>>> {
        let call = serde_json::from_str(request)?;
        if matches!(call, SessionCall::Note { .. } | SessionCall::Notice { .. })
            && request.len() > MAX_NOTE_BYTES
        {
            return Err(Error::too_large("a note may have 1 MB at most"));
        }
        let effect = self.effect(|| match &call {
            SessionCall::CallTool { name, arguments } => format!("call {name} {arguments}"),
            // The rest of the request may hold the conversation.
            other => format!("session: {}", json!(other)["call"].as_str().unwrap_or_default()),
        });
        let answer = answer(self.runtime.clone(), self.plugin.clone(), self.caller.clone(), call);
        Ok(answer.map(|result| effect.end(result)).boxed())
    }
}

impl wit::sessions::Host for Guest {
    async fn call(&mut self, request: String) -> Answer<String> {
        // On a task of its own, so that nested guests do not stack up on this one's fiber.
        let work = AbortOnDropHandle::new(tokio::spawn(self.session_call(&request)?));
        Ok(work.await.map_err(Error::failed)??)
    }

    async fn start(&mut self, request: String) -> Answer<u64> {
        let work = AbortOnDropHandle::new(tokio::spawn(self.session_call(&request)?));
        Ok(self.add_handle(Handle::Work(maybe_done(
            work.map(|done| done.map_err(Error::failed)?).boxed(),
        )))?)
    }

    async fn finish(&mut self, work: u64) -> Answer<String> {
        let unknown = || Error::not_found("no such call is running");
        let Some(Handle::Work(mut work)) = self.handles.remove(&work) else {
            return Err(unknown().into());
        };
        (&mut work).await;
        Ok(std::pin::Pin::new(&mut work).take_output().ok_or_else(unknown)??)
    }
}

async fn answer(
    runtime: Arc<Runtime>,
    plugin: Arc<Plugin>,
    caller: Caller,
    call: SessionCall,
) -> Result<String> {
    let (session, grant) = (&caller.session, &plugin.manifest.sessions);
    match &call {
        SessionCall::Status
        | SessionCall::Note { .. }
        | SessionCall::LastNote { .. }
        | SessionCall::Notice { .. } => Ok(()),
        SessionCall::Transcript { .. }
        | SessionCall::Window
        | SessionCall::Checkpoints
        | SessionCall::FullOutput { .. } => plugin.require(grant.log, "[sessions] log = true"),
        SessionCall::Tools => plugin.require(!grant.tools.is_empty(), "[sessions] tools = [\"*\"]"),
        SessionCall::CallTool { name, .. } => plugin
            .require(lists_tool(&grant.tools, name), &format!("[sessions] tools = [\"{name}\"]")),
        SessionCall::Commands => plugin.require(grant.commands, "[sessions] commands = true"),
        SessionCall::Complete { .. } => plugin.require(grant.model, "[sessions] model = true"),
        SessionCall::Compact { .. } => plugin.require(grant.compact, "[sessions] compact = true"),
        SessionCall::Rewind(_) => plugin.require(grant.rewind, "[sessions] rewind = true"),
        SessionCall::Child { .. } => plugin.require(grant.children, "[sessions] children = true"),
    }?;
    Ok(match call {
        SessionCall::Status => {
            let mut status = session.status();
            // The title and the queue are the user's words.
            if !grant.log {
                (status.session.title, status.queued) = Default::default();
            }
            to_string(&status)
        }
        SessionCall::Note { kind, data } => to_string(&session.note(&plugin.name, &kind, data)),
        SessionCall::LastNote { kind } => to_string(&session.last_note(&plugin.name, &kind)?),
        SessionCall::Notice { level, text } => to_string(&session.notice(level, text)),
        SessionCall::Transcript { after, limit, kinds } => {
            let entries =
                session.transcript(after, &kinds.iter().map(String::as_str).collect::<Vec<_>>())?;
            to_string(&entries[..limit.min(entries.len())])
        }
        SessionCall::Window => to_string(&session.window()),
        SessionCall::FullOutput { id } => to_string(&session.full_output(&id)?),
        SessionCall::Tools => to_string(
            &caller
                .tools()
                .await?
                .iter()
                .filter(|tool| lists_tool(&grant.tools, &tool.name))
                .collect::<Vec<_>>(),
        ),
        SessionCall::CallTool { name, arguments } => {
            to_string(&caller.call_tool(&name, arguments).await)
        }
        SessionCall::Commands => to_string(
            &runtime.commands(&caller).await.iter().map(|(_, spec)| spec).collect::<Vec<_>>(),
        ),
        SessionCall::Complete { model, system, prompt, output_tokens } => {
            let model = runtime
                .resolve_model(model.or(session.status().session.settings.model).as_deref())
                .await?;
            to_string(&caller.complete(model, system, prompt, output_tokens).await?)
        }
        SessionCall::Compact { request } => to_string(&session.compact(request).await?),
        SessionCall::Checkpoints => to_string(
            &runtime
                .list_checkpoints(session.id().into(), &session.transcript(0, &["user"])?)
                .await?,
        ),
        SessionCall::Rewind(options) => to_string(&runtime.rewind(session, options).await?),
        SessionCall::Child { title, prompt, mut settings } => {
            // A child's calls are made for the plugin, so it has only the tools that the plugin may call.
            settings.tools = Some(match settings.tools {
                Some(wanted) => narrow(&wanted, &grant.tools),
                None => grant.tools.clone(),
            });
            to_string(&caller.delegate(title, prompt, settings).await?)
        }
    }?)
}

/// The patterns that match just the tools which both lists match.
fn narrow(a: &[String], b: &[String]) -> Vec<String> {
    let within = |own: &[String], other: &[String]| {
        own.iter().filter(|name| lists_tool(other, name)).cloned().collect::<Vec<_>>()
    };
    [within(a, b), within(b, a)].concat()
}
