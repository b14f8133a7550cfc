//! Routes the component's exports to a [`Plugin`]'s functions.

use std::marker::PhantomData;

use papr_protocol::{Description, Error, Failure, FailureKind, ToolSpec};
use serde::Serialize;

use crate::{
    Plugin,
    bindings::exports::papr::plugin::{about, commands, hooks, methods, provider, service, tools},
    wit::types,
};

pub trait Define {
    fn plugin() -> Plugin;
}

pub struct Exports<D>(PhantomData<D>);

type Answer<T = String> = Result<T, types::Error>;

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn missing(what: &str) -> Error {
    Error::not_found(format!("the plugin has no {what}"))
}

impl<D: Define> about::Guest for Exports<D> {
    fn describe() -> String {
        let plugin = D::plugin();
        let tools = plugin.tools.into_iter().map(|tool| {
            let (description, parameters) = (tool.schema)();
            ToolSpec { description, parameters, ..tool.spec }
        });
        json(&Description {
            tools: tools.collect(),
            commands: plugin.commands.into_iter().map(|(spec, _)| spec).collect(),
            methods: plugin.methods.iter().map(|(name, _)| (*name).into()).collect(),
        })
    }
}

impl<D: Define> tools::Guest for Exports<D> {
    fn call(name: String, arguments: String) -> Answer {
        let tool = D::plugin().tools.into_iter().find(|tool| tool.spec.name == name);
        Ok(json(&(tool.ok_or_else(|| missing(&format!("tool `{name}`")))?.call)(&arguments)?))
    }

    fn discover() -> Answer {
        Ok("[]".into())
    }
}

impl<D: Define> commands::Guest for Exports<D> {
    fn run(name: String, arguments: String) -> Answer {
        let plugin = D::plugin();
        let output = match (
            plugin.commands.iter().find(|(spec, _)| spec.name == name),
            plugin.found_commands,
        ) {
            (Some((_, run)), _) => run(&arguments),
            (None, Some((_, run))) => run(&name, &arguments),
            (None, None) => Err(missing(&format!("command `{name}`"))),
        };
        Ok(json(&output?))
    }

    fn discover() -> Answer {
        let found = D::plugin().found_commands.map(|(discover, _)| discover()).transpose()?;
        Ok(json(&found.unwrap_or_default()))
    }
}

impl<D: Define> hooks::Guest for Exports<D> {
    fn handle(event: String) -> Answer {
        Ok(D::plugin().hook.ok_or_else(|| missing("hook"))?(&event)?)
    }
}

impl<D: Define> methods::Guest for Exports<D> {
    fn call(name: String, params: String) -> Answer {
        let method = D::plugin().methods.into_iter().find(|(known, _)| *known == name);
        Ok(method.ok_or_else(|| missing(&format!("method `{name}`")))?.1(&params)?)
    }
}

impl<D: Define> provider::Guest for Exports<D> {
    fn reply(setup: Option<String>, items: Vec<String>, round: String) -> Result<String, String> {
        match D::plugin().provider {
            Some(provider) => (provider.reply)(setup, items, &round),
            None => Err(Failure::new(FailureKind::Fatal, missing("provider"))),
        }
        .map_err(|failure| json(&failure))
    }

    fn models(model: String) -> Answer<Vec<String>> {
        Ok((D::plugin().provider.ok_or_else(|| missing("provider"))?.models)(&model)?)
    }
}

impl<D: Define> service::Guest for Exports<D> {
    fn run() -> Answer<()> {
        Ok(D::plugin().service.ok_or_else(|| missing("service"))?()?)
    }
}
