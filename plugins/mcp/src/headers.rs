//! The parts of a request that the 2026 revision repeats in HTTP headers, for gateways to route by.

use base64::{Engine, engine::general_purpose::STANDARD};
use papr::prelude::*;

const MARK: &str = "x-mcp-header";

/// A header's name, and the path of the argument that fills it.
pub type Mirror = (String, Vec<String>);

pub fn standard(message: &Value) -> Vec<(String, String)> {
    let (method, params) = (message["method"].as_str(), &message["params"]);
    let name = params["name"].as_str().or(params["uri"].as_str());
    let given = [("mcp-method", method), ("mcp-name", name)].into_iter();
    given.filter_map(|(header, value)| Some((header.into(), encode(value?)))).collect()
}

pub fn of_arguments(mirrors: &[Mirror], arguments: &Value) -> Vec<(String, String)> {
    let header = |(name, path): &Mirror| {
        let value = match path.iter().fold(arguments, |value, key| &value[key]) {
            Value::Null => return None,
            Value::String(text) => encode(text),
            other => encode(&other.to_string()),
        };
        Some((format!("mcp-param-{name}"), value))
    };
    mirrors.iter().filter_map(header).collect()
}

fn encode(value: &str) -> String {
    let is_plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && value.trim() == value
        && !(value.starts_with("=?base64?") && value.ends_with("?="));
    if is_plain { value.into() } else { format!("=?base64?{}?=", STANDARD.encode(value)) }
}

/// The arguments that a tool's schema marks for headers. An error says which rule a mark breaks.
pub fn mirrors(schema: &Value) -> Result<Vec<Mirror>, String> {
    let mut found = Vec::new();
    collect(schema, Some(Vec::new()), &mut found)?;
    Ok(found)
}

/// `path` is none below anything but a chain of `properties`.
fn collect(
    schema: &Value,
    path: Option<Vec<String>>,
    found: &mut Vec<Mirror>,
) -> Result<(), String> {
    if let Some(items) = schema.as_array() {
        return items.iter().try_for_each(|item| collect(item, None, found));
    }
    for (key, value) in schema.as_object().into_iter().flatten() {
        match key.as_str() {
            MARK => {
                let name = value.as_str().unwrap_or_default().to_ascii_lowercase();
                let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
                let path = path.clone().filter(|path| !path.is_empty());
                let broken = match path {
                    None => "is not on a plain property",
                    _ if name.is_empty() || !name.chars().all(is_token) => "is no header name",
                    _ if found.iter().any(|(other, _)| *other == name) => "is used twice",
                    _ if !is_primitive(&schema["type"]) => "is not on a string, integer or boolean",
                    Some(path) => {
                        found.push((name, path));
                        continue;
                    }
                };
                return Err(format!("its {MARK} {value} {broken}"));
            }
            "properties" => {
                for (name, property) in value.as_object().into_iter().flatten() {
                    let path =
                        path.as_ref().map(|path| [path, std::slice::from_ref(name)].concat());
                    collect(property, path, found)?;
                }
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

fn is_primitive(kind: &Value) -> bool {
    match kind {
        Value::Array(kinds) => kinds.iter().all(|kind| kind == "null" || is_primitive(kind)),
        kind => matches!(kind.as_str(), Some("string" | "integer" | "boolean")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_cannot_break_out_of_its_header() {
        let schema =
            json!({"properties": {"a": {"properties": {"b": {"type": "string", MARK: "B"}}}}});
        let sent =
            |value: &str| of_arguments(&mirrors(&schema).unwrap(), &json!({"a": {"b": value}}));
        assert_eq!(sent("plain text"), [("mcp-param-b".into(), "plain text".into())]);
        for value in ["a\r\nhost: b", " a", "é", "=?base64?YQ==?="] {
            assert_eq!(sent(value)[0].1, format!("=?base64?{}?=", STANDARD.encode(value)));
        }
        assert!(mirrors(&json!({"items": {"type": "string", MARK: "A"}})).is_err());
    }
}
