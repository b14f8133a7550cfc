//! Calling tools: which ones a session has, the checks and hooks round a call, and the order of a reply's calls.

use std::sync::Arc;

use futures::StreamExt;
use papr_protocol::{
    Entry, Error, Event, Hook, Item, Part, Reply, Result, Stop, ToolCall, ToolOutput, ToolResult,
    ToolSpec, lists_tool,
};
use serde_json::Value;

use crate::{Caller, Session, arguments, store::Write};

/// Longer output keeps its head and tail.
const OUTPUT_BYTES: usize = 50 << 10;
const AT_ONCE: usize = 32;
/// How many plugins deep a call may go, child sessions included.
pub(crate) const MAX_DEPTH: usize = 12;

impl Session {
    fn has(&self, tool: &ToolSpec) -> bool {
        let listed = |session: &Self| {
            session
                .state
                .lock()
                .info
                .settings
                .tools
                .as_ref()
                .is_none_or(|tools| lists_tool(tools, &tool.name))
        };
        (tool.modes.is_empty() || tool.modes.contains(&self.mode())) && self.lineage().all(listed)
    }

    /// The tools that requests offer, sorted so that the prefix stays the same.
    pub(crate) fn offered_tools(&self) -> Vec<ToolSpec> {
        let tools = self.shared.plugins.tools();
        let mut tools: Vec<_> = tools
            .iter()
            .filter(|tool| !tool.deferred && self.has(tool))
            .map(|tool| (**tool).clone())
            .collect();
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        tools
    }

    /// Runs a reply's calls: each stretch of read-only ones at once, and the others one by one.
    pub(crate) async fn run_calls(self: &Arc<Self>, reply: &Reply) -> Vec<Arc<Entry>> {
        let tools = self.shared.plugins.tools();
        let read_only =
            |call: &ToolCall| tools.iter().any(|tool| tool.name == call.name && tool.read_only);
        let calls: Vec<_> = reply.calls().cloned().collect();
        let mut entries = Vec::new();
        for batch in calls.chunk_by(|a, b| read_only(a) && read_only(b)) {
            let started: Vec<_> =
                batch.iter().map(|call| self.run_call(call, reply.stop)).collect();
            let mut results = futures::stream::iter(started).buffered(AT_ONCE);
            while let Some(result) = results.next().await {
                let is_it = |event: &Event| matches!(event, Event::ToolStarted { call, .. } if *call == result.call);
                self.state.lock().running.retain(|event| !is_it(event));
                entries.push(self.append(Item::ToolResult(result)));
            }
        }
        entries
    }

    async fn run_call(self: &Arc<Self>, call: &ToolCall, stop: Stop) -> ToolResult {
        let ToolCall { id, name, .. } = call.clone();
        {
            let started = Event::ToolStarted {
                call: id.clone(),
                name: name.clone(),
                arguments: call.arguments.clone(),
            };
            let mut state = self.state.lock();
            state.running.push(started.clone());
            self.emit(started);
        }
        let caller = Caller { call: Some(id.clone()), ..Caller::new(self) };
        let output = match arguments::parse(&name, &call.arguments) {
            _ if stop == Stop::Length => ToolOutput::error(
                "Your reply was cut at the output limit, so this call did not run. Send it again in smaller pieces.",
            ),
            _ if stop == Stop::Refused => {
                ToolOutput::error("The service stopped your reply, so this call did not run.")
            }
            Ok(arguments) => caller.call_tool(&name, arguments).await,
            Err(error) => ToolOutput::error(error),
        };
        let files = std::mem::take(&mut *caller.files.lock());
        ToolResult { call: id, name, output: self.shorten(output), files }
    }

    /// Keeps the head and tail of a long result, and stores the whole for reading back.
    pub fn shorten(&self, mut output: ToolOutput) -> ToolOutput {
        let state = self.state.lock();
        // One result never takes more than about a quarter of a small window.
        let limit = if state.model.1 == 0 {
            OUTPUT_BYTES
        } else {
            OUTPUT_BYTES.min(state.model.1 as usize * 3 / 4)
        };
        let session = if state.unstored.is_some() { "".into() } else { self.id.clone() };
        drop(state);
        let size = |part: &Part| if let Part::Text { text } = part { text.len() } else { 0 };
        if output.content.iter().map(size).sum::<usize>() > limit {
            let (id, text) = (crate::random_id(8), output.text());
            output.content.retain(|part| matches!(part, Part::Image { .. }));
            let reader = self.shared.plugins.output_reader();
            output.content.insert(0, Part::text(head_and_tail(&text, limit * 2 / 5, &id, reader)));
            self.shared.store.push(Write::Output { id, session, text });
        }
        output
    }

    pub fn full_output(&self, id: &str) -> Result<String> {
        self.shared
            .store
            .output(id)?
            .ok_or_else(|| Error::not_found(format!("no output is kept under the id `{id}`")))
    }
}

fn head_and_tail(text: &str, each: usize, id: &str, reader: Option<String>) -> String {
    let head = &text[..text.floor_char_boundary(each)];
    let tail = &text[text.ceil_char_boundary(text.len() - each)..];
    // Whole lines, unless they are long.
    let head = head.rfind('\n').filter(|end| *end > each / 2).map_or(head, |end| &head[..end]);
    let tail = tail.find('\n').filter(|end| *end < each / 2).map_or(tail, |end| &tail[end + 1..]);
    let cut = &text[head.len()..text.len() - tail.len()];
    let first = head.matches('\n').count() + 1 + usize::from(cut.starts_with('\n'));
    let last = first + cut.trim_matches('\n').matches('\n').count();
    let advice = reader.map(|tool| {
        format!(" To read them, call {tool} with {{\"id\": \"{id}\", \"start_line\": {first}}}")
    });
    format!(
        "{head}\n[… lines {first}-{last} ({} bytes) left out.{} …]\n{tail}",
        cut.len(),
        advice.unwrap_or_default()
    )
}

impl Caller {
    /// Every tool that the session has, including those that must be discovered.
    pub async fn tools(&self) -> Result<Vec<Arc<ToolSpec>>> {
        let plugins = &self.session.shared.plugins;
        let mut tools = plugins.tools();
        tools.extend(plugins.discover_tools(self, None).await?);
        tools.retain(|tool| self.session.has(tool));
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tools)
    }

    /// Whatever goes wrong becomes an error result.
    pub async fn call_tool(&self, name: &str, arguments: Value) -> ToolOutput {
        self.try_tool(name, arguments).await.unwrap_or_else(ToolOutput::error)
    }

    async fn find_tool(&self, name: &str) -> Result<Arc<ToolSpec>> {
        let (session, plugins) = (&self.session, &self.session.shared.plugins);
        let named = |tools: Vec<Arc<ToolSpec>>| tools.into_iter().find(|tool| tool.name == name);
        let found = match named(plugins.tools()) {
            None => named(plugins.discover_tools(self, Some(name)).await?),
            found => found,
        };
        match found {
            Some(tool) if session.has(&tool) => Ok(tool),
            Some(tool) if !tool.modes.is_empty() && !tool.modes.contains(&session.mode()) => {
                Err(Error::denied(format!("`{name}` is not available in {} mode.", session.mode())))
            }
            _ => {
                let names: Vec<_> =
                    session.offered_tools().into_iter().map(|tool| tool.name).collect();
                Err(Error::not_found(format!(
                    "There is no tool `{name}` here. The tools are: {}.",
                    names.join(", ")
                )))
            }
        }
    }

    async fn try_tool(&self, name: &str, mut arguments: Value) -> Result<ToolOutput> {
        let (plugins, validators) = (&self.session.shared.plugins, &self.session.shared.validators);
        if self.chain.len() >= MAX_DEPTH {
            return Err(Error::too_large(format!("calls are nested more than {MAX_DEPTH} deep")));
        }
        let tool = self.find_tool(name).await?;
        validators.check(&tool, &mut arguments)?;
        let caller = Self { read_only: self.read_only || tool.read_only, ..self.clone() };
        if plugins.wants("before_tool", &[name]) {
            let hook = Hook::BeforeTool { name: name.into(), arguments: arguments.clone() };
            for (plugin, reply) in plugins.hook(self, &hook).await {
                // A guard that breaks must not let the call through.
                let reply = reply.map_err(|error| {
                    error.about(format!("Not run, since the hook of `{plugin}` failed"))
                })?;
                reply.warnings.into_iter().for_each(|warning| self.session.warn_once(warning));
                if let Some(reason) = reply.veto {
                    return Err(Error::denied(format!("Refused by `{plugin}`: {reason}")));
                }
                if let Some(amended) = reply.arguments {
                    arguments = amended;
                    validators
                        .check(&tool, &mut arguments)
                        .map_err(|error| error.about(format!("amended by `{plugin}`")))?;
                }
            }
        }
        for session in self.session.lineage().filter(|_| self.call.is_some()) {
            let called = &mut session.state.lock().turn_tools;
            if !called.contains(&tool.name) {
                called.push(tool.name.clone());
            }
        }
        let mut output =
            plugins.call_tool(&caller, name, &arguments).await.unwrap_or_else(ToolOutput::error);
        if plugins.wants("after_tool", &[name]) {
            let hook = Hook::AfterTool { name: name.into(), arguments, output: output.clone() };
            let replies = self.hook(&hook).await;
            output
                .content
                .extend(replies.into_iter().filter_map(|(_, reply)| reply.append).map(Part::text));
        }
        Ok(output)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_marker_names_the_lines_left_out() {
        let text: String = (1..=100).map(|line| format!("line {line:03}\n")).collect();
        let short = head_and_tail(&text, 30, "x", None);
        assert!(short.starts_with("line 001\nline 002\nline 003\n[… lines 4-97 "), "{short}");
        assert!(short.ends_with("…]\nline 098\nline 099\nline 100\n"), "{short}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_keeps_a_true_head_and_tail(text in "[a\\né漢🙂]{100,200}", each in 4usize..40) {
            let short = head_and_tail(&text, each, "x", None);
            let (head, rest) = short.split_once("\n[… ").unwrap();
            let tail = rest.split_once(" …]\n").unwrap().1;
            prop_assert!(text.starts_with(head) && text.ends_with(tail));
            prop_assert!(head.len() <= each && tail.len() <= each);
        }
    }
}
