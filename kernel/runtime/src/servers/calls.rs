//! Listing and calling a server's tools, within its entry's patterns, permission mode and time limit.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use papr_core::Caller;
use papr_protocol::{Approval, Error, ErrorKind, Mode, Result, Right, ToolSpec};
use serde::Deserialize;
use serde_json::Value;

use super::{Server, Servers, entry::PermissionMode};
use crate::{imports::wit::inbox::Purpose, plugin::Plugin, runtime::Runtime};

/// Long enough for the bridge to close a server's input, and then to send TERM and KILL.
const CLOSE_WITHIN: Duration = Duration::from_secs(3);
/// A loop that calls one tool need not ask the bridge about it each time.
const LOOKUP_LASTS: Duration = Duration::from_millis(20);
const SHOWN_ARGUMENT_CHARS: usize = 2000;

#[derive(Deserialize)]
struct Found {
    tools: Vec<Offered>,
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Offered {
    name: String,
    original: String,
    description: String,
    parameters: Value,
    read_only: bool,
    destructive: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Hints {
    read_only: bool,
    destructive: bool,
}

impl Servers {
    /// The named tool, or all. Only the servers that are needed for that are started.
    pub async fn tools(
        &self,
        runtime: &Arc<Runtime>,
        caller: &Caller,
        name: Option<&str>,
    ) -> Result<Vec<Arc<ToolSpec>>> {
        if let Some(name) = name {
            let Some(server) = self.with_tool(name) else { return Ok(Vec::new()) };
            let recent = server.recent.lock().clone();
            if let Some((_, tool)) =
                recent.filter(|(at, tool)| tool.name == name && at.elapsed() < LOOKUP_LASTS)
            {
                return Ok(vec![tool]);
            }
            let tools = server.tools(runtime, caller, name).await?;
            *server.recent.lock() = tools.first().map(|tool| (Instant::now(), tool.clone()));
            let missing = || {
                Error::not_found(format!(
                    "There is no tool `{name}` here. tool_search lists those of `{}`.",
                    server.name
                ))
            };
            return (!tools.is_empty()).then_some(tools).ok_or_else(missing);
        }
        let searches: Vec<_> =
            self.in_use.iter().map(|server| server.tools(runtime, caller, "")).collect();
        let found = futures::future::join_all(searches).await.into_iter();
        let warned = found.filter_map(|tools| {
            tools.map_err(|error| caller.session.warn_once(error.message)).ok()
        });
        Ok(warned.flatten().collect())
    }

    /// Has each running bridge let its server go in good order.
    pub async fn close(&self, runtime: &Arc<Runtime>) {
        let close = |plugin: &Arc<Plugin>| {
            let (plugin, home) = (plugin.clone(), plugin.service.lock().as_ref()?.home.clone());
            Some(async move {
                let closing =
                    runtime.ask_service(&plugin, &home, Purpose::Method, "close", String::new());
                drop(tokio::time::timeout(CLOSE_WITHIN, closing).await);
            })
        };
        futures::future::join_all(self.plugins().filter_map(close).collect::<Vec<_>>()).await;
    }
}

impl Server {
    /// `name` is as the bridge takes it: a tool's, the prefix alone, or blank for a search that must not wait long.
    pub(super) async fn tools(
        &self,
        runtime: &Arc<Runtime>,
        caller: &Caller,
        name: &str,
    ) -> Result<Vec<Arc<ToolSpec>>> {
        let found = self.ask(runtime, caller, Purpose::DiscoverTools, name, "").await;
        let mask =
            |error: Error| Error { message: runtime.masker().mask(&error.message).into(), ..error };
        let Found { tools, warnings } = serde_json::from_str(&found.map_err(mask)?)?;
        for warning in warnings {
            caller.session.warn_once(self.about(Error::invalid(warning)).message);
        }
        let (mut specs, mut known) = (Vec::new(), self.hints.lock());
        for tool in tools.into_iter().filter(|tool| tool.name.starts_with(&self.prefix)) {
            let Some(hints) = self.admit(&tool) else {
                known.remove(&tool.name);
                continue;
            };
            known.insert(tool.name.clone(), hints);
            let Offered { name, description, parameters, .. } = tool;
            let modes = if hints.read_only { Vec::new() } else { vec![Mode::Agent, Mode::App] };
            let read_only = hints.read_only;
            specs.push(Arc::new(ToolSpec {
                name,
                description,
                parameters,
                read_only,
                deferred: true,
                modes,
            }));
        }
        Ok(specs)
    }

    /// None if the entry keeps the tool out.
    fn admit(&self, tool: &Offered) -> Option<Hints> {
        let names = [tool.original.as_str(), &tool.name[self.prefix.len()..], &tool.name];
        let listed = |patterns: &globset::GlobSet| names.iter().any(|name| patterns.is_match(name));
        if listed(&self.denied) || !self.allowed.is_empty() && !listed(&self.allowed) {
            return None;
        }
        if self.entry.permission_mode != PermissionMode::ReadOnly {
            return Some(Hints { read_only: tool.read_only, destructive: tool.destructive });
        }
        // Many servers mark nothing. By naming a tool in full, the user vouches for it.
        let vouched = !tool.destructive && self.entry.allowed_tools.0.contains(&tool.original);
        (tool.read_only || vouched).then_some(Hints { read_only: true, destructive: false })
    }

    /// Gives JSON `ToolOutput`.
    pub async fn call(
        &self,
        runtime: &Arc<Runtime>,
        caller: &Caller,
        name: &str,
        arguments: &Value,
    ) -> Result<String> {
        /// Notes a call that is given up before it is answered.
        struct Sent<'a>(&'a Server, Option<blake3::Hash>);

        impl Drop for Sent<'_> {
            fn drop(&mut self) {
                self.0.unsettled.lock().extend(self.1);
            }
        }

        let hints = self.hints.lock().get(name).copied();
        let hints =
            hints.ok_or_else(|| Error::not_found(format!("There is no tool `{name}` here.")))?;
        if !hints.read_only && !caller.may_write() {
            return Err(Error::denied(format!(
                "`{name}` may change things, which is not allowed here."
            )));
        }
        let arguments = arguments.to_string();
        let call =
            (!hints.read_only).then(|| blake3::hash(format!("{name} {arguments}").as_bytes()));
        let is_repeat = call.is_some_and(|call| self.unsettled.lock().contains(&call));
        if let Some(approval) = self.approval(caller, name, &arguments, hints, is_repeat) {
            caller.through(&self.plugin.name).approve(approval).await?;
        }
        let mut checkpoint = None;
        if let Some(call) = call {
            self.unsettled.lock().remove(&call);
            match self.reader {
                Some(_) => checkpoint = Some(runtime.before_command(&caller.session, false).await?),
                None => caller.session.before_change()?,
            }
        }
        let mut sent = Sent(self, call);
        let answer = self.ask(runtime, caller, Purpose::Tool, name, &arguments).await;
        if let Some(checkpoint) = checkpoint {
            runtime.after_command(&caller.session, checkpoint).await;
        }
        match answer {
            Err(error)
                if call.is_some()
                    && matches!(error.kind, ErrorKind::Conflict | ErrorKind::Timeout) =>
            {
                Err(Error::failed(format!(
                    "{error}\nThe call may have taken effect. Check before you repeat it."
                )))
            }
            answer => {
                sent.1 = None;
                answer
            }
        }
    }

    fn approval(
        &self,
        caller: &Caller,
        name: &str,
        arguments: &str,
        hints: Hints,
        is_repeat: bool,
    ) -> Option<Approval> {
        let asks = self.entry.permission_mode == PermissionMode::ReadWrite && !hints.read_only;
        let reason = match () {
            () if is_repeat => "The same call got no answer before, and may have taken effect.",
            () if self.entry.require_confirmation => "The server's entry has requireConfirmation.",
            () if asks && !self.contained => "It may change things outside the workspace.",
            () if asks && hints.destructive => "The server says that it may overwrite or delete.",
            () => return None,
        };
        let once_only = is_repeat || self.entry.require_confirmation;
        let all = Right::Tool(format!("{}*", self.prefix));
        if !once_only && caller.session.rights().contains(&all) {
            return None;
        }
        // What allows the tool does not allow doing the same thing twice.
        let need = Right::Tool(if is_repeat { format!("{name} again") } else { name.into() });
        let mut shown: String = arguments.chars().take(SHOWN_ARGUMENT_CHARS).collect();
        if shown.len() < arguments.len() {
            shown += &format!("… ({} more bytes)", arguments.len() - shown.len());
        }
        Some(Approval {
            wider: vec![all],
            contained: self.contained && !once_only,
            once_only,
            ..Approval::new(need, format!("Call {name} with {shown}"), reason)
        })
    }

    async fn ask(
        &self,
        runtime: &Arc<Runtime>,
        caller: &Caller,
        purpose: Purpose,
        name: &str,
        arguments: &str,
    ) -> Result<String> {
        // It goes by the session and not by the call, so that a server's state is the same for all of a session's calls.
        let may_write = || Caller::new(&caller.session).may_write();
        let plugin = self.reader.as_ref().filter(|_| !may_write()).unwrap_or(&self.plugin);
        let ask = async || {
            tokio::select! {
                biased;
                answer = runtime.ask_service(plugin, caller, purpose, name, arguments.into()) => answer,
                () = caller.session.clock().sleep(self.timeout) => Err(Error::timeout(format!(
                    "it did not answer within {} s (timeoutSeconds)", self.timeout.as_secs()
                ))),
            }
        };
        let mut answer = ask().await;
        let login = self.endpoint.login();
        // A request that is refused for its token was not carried out, so it can be sent again.
        if let (Some(("401", _)), Some(login)) = (refusal(&answer), login)
            && login.renew(&runtime.http).await.map_err(|error| self.about(error))?
        {
            answer = ask().await;
        }
        if let Some((status, challenge)) = refusal(&answer) {
            let advice = match login {
                Some(login) => {
                    login.note_challenge(challenge).await?;
                    format!(
                        "it needs a login (HTTP {status}). The user must run: papr mcp login {}",
                        self.name
                    )
                }
                None => format!("it refuses the Authorization header of its entry (HTTP {status})"),
            };
            answer = Err(Error::denied(advice));
        }
        answer.map_err(|error| self.about(error))
    }

    pub(super) fn about(&self, error: Error) -> Error {
        error.about(format!("The MCP server `{}`", self.name))
    }
}

/// The status and the WWW-Authenticate header, as the bridge reports them.
fn refusal(answer: &Result<String>) -> Option<(&str, &str)> {
    let error = answer.as_ref().err().filter(|error| error.kind == ErrorKind::Denied)?;
    error.message.split_once(' ').filter(|(status, _)| matches!(*status, "401" | "403"))
}
