//! Sends an event to the plugins whose manifests ask for it.

use std::sync::Arc;

use papr_core::Caller;
use papr_protocol::{Hook, HookReply, Result, lists_tool};
use serde::{Deserialize, de::value::StrDeserializer};
use serde_json::Value;

use crate::{
    manifest::{HookFilter, HookName},
    places::expand,
    plugin::Plugin,
    runtime::Runtime,
};

impl Runtime {
    /// `folders` are those that the event names; none while they are not known.
    pub fn hooked(
        &self,
        event: &str,
        tools: &[&str],
        folders: Option<&[String]>,
    ) -> Vec<(Arc<Plugin>, bool)> {
        let Ok(event) = HookName::deserialize(StrDeserializer::<serde_json::Error>::new(event))
        else {
            return Vec::new();
        };
        let exists = |file: &String| match (file.strip_prefix("**/"), folders) {
            (None, _) => expand(&self.places, file).exists(),
            (Some(_), None) => true,
            (Some(name), Some(folders)) => folders.iter().any(|folder| {
                let folder = expand(&self.places, folder);
                let mut within = folder
                    .ancestors()
                    .take_while(|folder| folder.starts_with(&self.places.workspace));
                within.any(|folder| folder.join(name).exists())
            }),
        };
        let passes = |plugin: &Plugin, filter: &HookFilter| {
            (filter.tools.is_empty() || tools.iter().any(|tool| lists_tool(&filter.tools, tool)))
                && filter
                    .setting
                    .as_ref()
                    .is_none_or(|name| plugin.settings.get(name).is_some_and(is_on))
                && (filter.files.is_empty() || filter.files.iter().any(exists))
        };
        let catalog = &self.loaded().catalog;
        let hooked = catalog.plugins.iter().filter_map(|plugin| {
            let filter =
                plugin.manifest.hooks.get(&event).filter(|filter| passes(plugin, filter))?;
            Some((plugin.clone(), filter.amend))
        });
        hooked.collect()
    }

    pub async fn run_hooks(
        self: &Arc<Self>,
        caller: &Caller,
        hook: &Hook,
    ) -> Vec<(String, Result<HookReply>)> {
        let (tools, folders) = match hook {
            Hook::BeforeTool { name, .. } | Hook::AfterTool { name, .. } => {
                (std::slice::from_ref(name), None)
            }
            Hook::TurnEnd { tools, .. } | Hook::Idle { tools, .. } => (&tools[..], None),
            Hook::Context { tools, start, folders, .. } => {
                (&tools[..], Some([std::slice::from_ref(start), folders].concat()))
            }
            Hook::Touch { folders } => (&[][..], Some(folders.clone())),
            Hook::Compact { .. } => (&[][..], None),
        };
        let mut hooked = self.hooked(
            hook.name(),
            &tools.iter().map(String::as_str).collect::<Vec<_>>(),
            folders.as_deref(),
        );
        // A hook that calls a tool is not sent its own call. Those that amend go first, so the rest judge what will run.
        hooked.retain(|(plugin, _)| {
            !(caller.chain.contains(&plugin.name) && hook.name().ends_with("_tool"))
        });
        hooked.sort_by_key(|(_, amends)| !amends);
        let (mut hook, mut replies) = (hook.clone(), Vec::new());
        for (plugin, amends) in hooked {
            let reply = self.run_hook(&plugin, caller, &hook, amends).await;
            if let (
                Hook::BeforeTool { arguments, .. },
                Ok(HookReply { arguments: Some(amended), .. }),
            ) = (&mut hook, &reply)
            {
                arguments.clone_from(amended);
            }
            replies.push((plugin.name.to_string(), reply));
        }
        replies
    }

    async fn run_hook(
        self: &Arc<Self>,
        plugin: &Arc<Plugin>,
        caller: &Caller,
        hook: &Hook,
        amends: bool,
    ) -> Result<HookReply> {
        let reply =
            self.call(plugin, caller, ["hooks", "handle"], (serde_json::to_string(hook)?,)).await;
        let reply: HookReply = match hook {
            // These may quote the output of a command.
            Hook::BeforeTool { .. } | Hook::AfterTool { .. } | Hook::TurnEnd { .. } => {
                self.masked(reply)?
            }
            _ => serde_json::from_str(&reply?)?,
        };
        plugin.require(amends || reply.arguments.is_none(), "[hooks.before_tool] amend = true")?;
        Ok(reply)
    }
}

fn is_on(setting: &Value) -> bool {
    match setting {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    }
}
