//! Makes tools and their calls acceptable to a service: names, ids and arguments.

use std::collections::{BTreeMap, BTreeSet};

use papr_protocol::{ToolCall, ToolSpec};
use serde_json::{Map, Value, json};

const LONGEST: usize = 64;

fn is_plain(text: &str) -> bool {
    (1..=LONGEST).contains(&text.len()) && text.chars().all(is_plain_char)
}

fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Services take tool names of at most 64 characters from `[A-Za-z0-9_-]`.
#[derive(Default)]
pub struct ToolNames(BTreeMap<String, String>);

impl ToolNames {
    /// The name to send. One that must be changed ends in a hash of the original, so two never meet.
    pub fn send(&mut self, name: &str) -> String {
        if is_plain(name) {
            return name.into();
        }
        // FNV-1a, which unlike the standard library's hash is the same in every build.
        let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hash = name.bytes().fold(0x811c_9dc5, step);
        let kept = name.chars().map(|c| if is_plain_char(c) { c } else { '_' }).take(LONGEST - 9);
        let sent = format!("{}_{hash:08x}", kept.collect::<String>());
        self.0.insert(sent.clone(), name.into());
        sent
    }

    pub(super) fn restore(&self, name: &mut String) {
        if let Some(original) = self.0.get(name) {
            name.clone_from(original);
        }
    }
}

/// Chooses the id under which a call and its result are sent: the service's own where that is safe.
#[derive(Default)]
pub struct CallIds {
    taken: BTreeSet<String>,
    /// By the kernel's id, for calls that have no result yet.
    open: BTreeMap<String, String>,
}

impl CallIds {
    /// An id made of `[A-Za-z0-9_-]` that the conversation has not had.
    pub fn unique(&mut self, call: &ToolCall) -> String {
        let usable = is_plain(&call.wire_id) && !self.taken.contains(&call.wire_id);
        let mut id = if usable { &call.wire_id } else { &call.id }.clone();
        while !self.taken.insert(id.clone()) {
            id.push('_');
        }
        self.open.insert(call.id.clone(), id.clone());
        id
    }

    /// The service's id whatever it looks like, unless it is blank or repeats within the reply.
    pub fn original(&mut self, call: &ToolCall) -> String {
        if call.wire_id.is_empty() || self.open.values().any(|id| *id == call.wire_id) {
            return self.unique(call);
        }
        self.taken.insert(call.wire_id.clone());
        self.open.insert(call.id.clone(), call.wire_id.clone());
        call.wire_id.clone()
    }

    /// The id for the result of the call that the kernel knows as `call`.
    pub fn answer(&mut self, call: &str) -> String {
        self.open.remove(call).unwrap_or_else(|| call.into())
    }
}

/// A call's arguments; none if they are cut or malformed. Servers parse the arguments in a request's history, so
/// bad ones would fail every later request.
pub fn arguments_of(call: &ToolCall) -> Option<Map<String, Value>> {
    match serde_json::from_str(&call.arguments) {
        Ok(Value::Object(arguments)) => Some(arguments),
        _ => None,
    }
}

/// The same as the model wrote them, or else `{}`.
pub fn valid_arguments(call: &ToolCall) -> &str {
    arguments_of(call).map_or("{}", |_| &call.arguments)
}

/// Takes a tool's schema, with the two keys that services insist on.
pub fn schema_of(tool: &mut ToolSpec) -> Value {
    let mut schema = match tool.parameters.take() {
        Value::Object(schema) => schema,
        _ => Map::new(),
    };
    schema.entry("type").or_insert("object".into());
    schema.entry("properties").or_insert(json!({}));
    schema.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_is_sent_plain_and_distinct_and_comes_back() {
        let long = "x".repeat(70);
        let all = ["read", "a.b", "a/b", "a_b", "", "読む", &long, &format!("{long}y")];
        let mut names = ToolNames::default();
        let sent = all.map(|name| names.send(name));
        assert_eq!(sent.iter().collect::<BTreeSet<_>>().len(), all.len());
        for (mut name, original) in sent.into_iter().zip(all) {
            assert!(is_plain(&name), "{name}");
            names.restore(&mut name);
            assert_eq!(name, original);
        }
    }
}
