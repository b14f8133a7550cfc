//! What goes before and among the messages: the epoch's prefix, the plugins' context, and compaction.

use std::sync::Arc;

use papr_protocol::{
    Compaction, Context, Epoch, Error, Hook, HookReply, Item, Model, Result, Section, tokens,
};

use crate::{Caller, Session};

/// The share of the window, in percent, at which the context is compacted, and that it is compacted to.
const COMPACT_AT: u64 = 90;
const COMPACT_TO: u64 = 40;

impl Caller {
    /// The answers of the plugins that did not fail. The user is warned of those that did.
    pub(crate) async fn hook(&self, hook: &Hook) -> Vec<(String, HookReply)> {
        let mut replies = Vec::new();
        for (plugin, reply) in self.session.shared.plugins.hook(self, hook).await {
            match reply {
                Ok(mut reply) => {
                    reply.warnings.drain(..).for_each(|warning| self.session.warn_once(warning));
                    replies.push((plugin, reply));
                }
                Err(error) => self
                    .session
                    .warn_once(format!("The {} hook of `{plugin}` failed: {error}", hook.name())),
            }
        }
        replies
    }
}

impl Session {
    /// Gathers the system prompt and context, and starts a new epoch if the prefix is not the one in force.
    pub(crate) async fn refresh(self: &Arc<Self>, model: &Model) {
        let (settings, tools) = (self.settings(), self.offered_tools());
        let folders = {
            let mut state = self.state.lock();
            state.new_folders.clear();
            state.folders.iter().cloned().collect()
        };
        let hook = Hook::Context {
            workspace: self.shared.workspace.clone(),
            start: self.shared.start.clone(),
            mode: settings.mode,
            folders,
            tools: tools.iter().map(|tool| tool.name.clone()).collect(),
        };
        let mut replies = Caller::new(self).hook(&hook).await;
        let mut sections: Vec<_> =
            replies.iter_mut().flat_map(|(_, reply)| reply.system.drain(..)).collect();
        if let Some(text) = settings.system {
            sections.retain(|section| section.order != 0);
            sections.push(Section { order: 0, text });
        }
        sections.sort_by_key(|section| section.order);
        let system =
            sections.iter().map(|section| section.text.trim()).collect::<Vec<_>>().join("\n\n");
        let epoch = Epoch { model: model.name(), mode: settings.mode, system, tools };
        if self.state.lock().window.epoch().is_none_or(|(_, held)| *held != epoch) {
            self.append(Item::Epoch(epoch));
        }
        self.add_context(replies);
        if let Some(schema) = settings.output_schema {
            let text = format!(
                "Your final answer to the latest request must be only JSON that fits this JSON Schema:\n{schema}"
            );
            self.add_once(Context { plugin: String::new(), key: String::new(), text });
        }
    }

    /// Lets plugins add what applies to folders that tools have just reached.
    pub(crate) async fn enter_new_folders(self: &Arc<Self>) {
        let folders = std::mem::take(&mut self.state.lock().new_folders);
        if !folders.is_empty() && self.shared.plugins.wants("touch", &[]) {
            self.add_context(Caller::new(self).hook(&Hook::Touch { folders }).await);
        }
    }

    fn add_context(&self, replies: Vec<(String, HookReply)>) {
        for (plugin, reply) in replies {
            reply
                .context
                .into_iter()
                .for_each(|context| self.add_once(Context { plugin: plugin.clone(), ..context }));
        }
    }

    fn add_once(&self, context: Context) {
        if !self.state.lock().window.holds(&context) {
            self.append(Item::Context(context));
        }
    }

    /// Tells the model something in the kernel's own name.
    pub fn tell(&self, text: String) {
        self.add_once(Context { text, ..Context::default() });
    }

    pub(crate) fn is_nearly_full(&self, model: &Model) -> bool {
        self.state.lock().window.tokens() * 100 >= model.context_tokens * COMPACT_AT
    }

    /// Has a plugin shrink the context, and gives its tokens before and after. On any failure the history stays.
    pub(crate) async fn compact_for(
        self: &Arc<Self>,
        model: &Model,
        request: Option<String>,
        last_try: bool,
    ) -> Result<(u64, u64)> {
        let (before, fixed, entries) = {
            let window = &self.state.lock().window;
            (window.tokens(), window.fixed_tokens, window.entry_tokens)
        };
        let room = (model.context_tokens * COMPACT_AT / 100).saturating_sub(fixed);
        if room < model.context_tokens / 10 {
            return Err(Error::too_large(format!(
                "the instructions and tools alone take about {fixed} of the model's {} tokens. Shorten the \
                 instructions, or choose a model with a larger window",
                model.context_tokens
            )));
        }
        // A provider may refuse a request that we think fits, so the budget is also held to what is there.
        let budget = (room * COMPACT_TO / COMPACT_AT).min(entries / 2);
        let replies = Caller::new(self).hook(&Hook::Compact { budget, request, last_try }).await;
        let compaction = replies.into_iter().find_map(|(_, reply)| reply.compaction);
        let compaction =
            compaction.ok_or_else(|| Error::failed("no plugin could shorten the conversation"))?;
        self.append(Item::Compaction(self.checked(compaction)?));
        self.refresh(model).await;
        self.publish_status();
        Ok((before, self.state.lock().window.tokens()))
    }

    /// Compacts at the user's wish.
    pub async fn compact(self: &Arc<Self>, request: String) -> Result<(u64, u64)> {
        if !self.state.lock().window.unanswered().is_empty() {
            return Err(Error::conflict(
                "the conversation cannot be compacted from within a tool call",
            ));
        }
        self.compact_for(&self.resolve_model(None).await?, Some(request), false).await
    }

    fn checked(&self, Compaction { summary, keep_from }: Compaction) -> Result<Compaction> {
        let state = self.state.lock();
        let entries = &state.window.entries;
        let messages = &entries[entries
            .iter()
            .take_while(|entry| matches!(entry.item, Item::Compaction(_)))
            .count()..];
        let mut first = messages.partition_point(|entry| entry.seq < keep_from);
        // A result is never parted from its call.
        while first > 0
            && messages.get(first).is_some_and(|entry| matches!(entry.item, Item::ToolResult(_)))
        {
            first -= 1;
        }
        let kept: u64 = messages[first..].iter().map(|entry| entry.item.tokens()).sum();
        if summary.trim().is_empty() || kept + tokens(&summary) >= state.window.entry_tokens {
            return Err(Error::failed("the conversation is already as short as it can be made"));
        }
        Ok(Compaction {
            summary,
            keep_from: messages.get(first).map_or(state.seq + 1, |entry| entry.seq),
        })
    }
}
