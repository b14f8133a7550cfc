//! Checks JSON that a model wrote against a schema, and says how to mend it.

use std::{collections::HashMap, sync::Arc};

use jsonschema::Validator;
use papr_protocol::{Error, Result, ToolSpec};
use parking_lot::Mutex;
use serde_json::Value;

const PROBLEMS_SHOWN: usize = 5;
const PROBLEM_CHARS: usize = 300;

/// Each tool's schema is compiled when the tool is first called.
#[derive(Default)]
pub(crate) struct Validators(Mutex<HashMap<String, Compiled>>);

type Compiled = (Arc<ToolSpec>, Option<Validator>);

impl Validators {
    pub fn check(&self, tool: &Arc<ToolSpec>, arguments: &mut Value) -> Result<()> {
        drop_nulls(&tool.parameters, arguments);
        let mut validators = self.0.lock();
        if validators
            .get(&tool.name)
            .is_none_or(|(known, _)| !Arc::ptr_eq(known, tool) && known != tool)
        {
            // A tool whose schema is broken is left to check its own arguments.
            validators.insert(
                tool.name.clone(),
                (tool.clone(), jsonschema::validator_for(&tool.parameters).ok()),
            );
        }
        let problems =
            validators[&tool.name].1.as_ref().and_then(|validator| problems(validator, arguments));
        match problems {
            Some(problems) => Err(Error::invalid(format!(
                "Bad arguments for `{}`: {problems}.{}",
                tool.name,
                usage(tool)
            ))),
            None => Ok(()),
        }
    }
}

pub(crate) fn parse(tool: &str, arguments: &str) -> Result<Value> {
    if arguments.trim().is_empty() {
        return Ok(Value::Object(Default::default()));
    }
    serde_json::from_str(arguments).map_err(|error| {
        Error::invalid(format!(
            "The arguments for `{tool}` are not valid JSON ({error}), so it did not run. Send the call again with one JSON object."
        ))
    })
}

pub(crate) fn compile(schema: &Value) -> Result<Validator> {
    jsonschema::validator_for(schema)
        .map_err(|error| Error::invalid(error).about("the output schema is not valid"))
}

/// The answer as bare JSON if it fits the schema; else what is wrong with it.
pub(crate) fn check_answer(schema: &Value, answer: &str) -> Result<String> {
    let answer = answer.trim();
    let fenced =
        answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    let bare = fenced.map_or(answer, |(_, code)| code.trim());
    let value = serde_json::from_str(bare)
        .map_err(|error| Error::invalid(format!("it is not JSON ({error})")))?;
    problems(&compile(schema)?, &value)
        .map_or_else(|| Ok(bare.to_owned()), |problems| Err(Error::invalid(problems)))
}

fn problems(validator: &Validator, value: &Value) -> Option<String> {
    if validator.is_valid(value) {
        return None;
    }
    let problems = validator.iter_errors(value).take(PROBLEMS_SHOWN).map(|error| {
        let text = error.to_string();
        let text = if text.len() > PROBLEM_CHARS { error.masked().to_string() } else { text };
        match error.instance_path().as_str().strip_prefix('/') {
            Some(place) => format!("{place}: {text}"),
            None => text,
        }
    });
    Some(problems.collect::<Vec<_>>().join("; "))
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
}

/// Models write null for an optional field that they mean to leave out.
fn drop_nulls(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let Some(property) = schema["properties"].get(name) else { return true };
            drop_nulls(property, field);
            !field.is_null() || is_required(schema, name) || !property["type"].is_string()
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls(&schema["items"], item)),
        _ => {}
    }
}

fn usage(tool: &ToolSpec) -> String {
    let Some(properties) = tool.parameters["properties"].as_object() else { return String::new() };
    let parameters = properties.iter().map(|(name, property)| {
        let optional = if is_required(&tool.parameters, name) { "" } else { "?" };
        format!("{name}{optional}: {}", property["type"].as_str().unwrap_or("any"))
    });
    format!(" It takes {{{}}}.", parameters.collect::<Vec<_>>().join(", "))
}
