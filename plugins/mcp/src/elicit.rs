//! Puts a server's request for input to the user, one field at a time.

use papr::{
    prelude::*,
    protocol::{Choice, Question},
    serde_json::{self, Map},
};

/// How often a field is asked for, when the answers do not fit it.
const TRIES: usize = 3;

/// An `ElicitResult`. With nobody to ask, it is a cancel.
pub fn answer(params: &Value) -> Value {
    let message = params["message"].as_str().unwrap_or_default();
    let (text, yes) = match params["url"].as_str().filter(|_| params["mode"] == "url") {
        // Papr opens nothing: the user sees the whole address, and decides.
        Some(url) => (format!("{message}\nIt wants you to open: {url}"), "Done"),
        None => (message.to_owned(), "Accept"),
    };
    let chosen = ask(format!("An MCP server asks: {text}"), &[yes.into(), "Decline".into()], false);
    match chosen.as_deref() {
        Some([chosen]) if chosen == yes && params["mode"] == "url" => json!({"action": "accept"}),
        Some([chosen]) if chosen == yes => match fill(&params["requestedSchema"]) {
            Some(content) => json!({"action": "accept", "content": content}),
            None => json!({"action": "cancel"}),
        },
        Some([_, ..]) => json!({"action": "decline"}),
        _ => json!({"action": "cancel"}),
    }
}

fn ask(question: String, labels: &[String], multiple: bool) -> Option<Vec<String>> {
    let options = labels.iter().map(|label| Choice { label: label.clone(), ..Choice::default() });
    papr::ui::ask(&Question {
        question,
        header: "MCP".into(),
        options: options.collect(),
        multiple,
    })
}

fn fill(schema: &Value) -> Option<Map<String, Value>> {
    let mut content = Map::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let required =
            schema["required"].as_array().is_some_and(|names| names.iter().any(|one| one == name));
        let mut text = field["title"].as_str().unwrap_or(name).to_owned();
        text.extend(field["description"].as_str().map(|about| format!(": {about}")));
        text += &match field.get("default") {
            Some(default) => format!(" (blank for {default})"),
            None if required => String::new(),
            None => " (optional)".into(),
        };
        let choices = choices(field);
        let labels: Vec<_> = choices.iter().map(|(label, _)| label.clone()).collect();
        let mut value = None;
        for attempt in 0..TRIES {
            let again = if attempt == 0 { "" } else { "That does not fit. " };
            let mut answers = ask(format!("{again}{text}"), &labels, field["type"] == "array")?;
            answers.retain(|answer| !answer.trim().is_empty());
            value = match field.get("default") {
                Some(default) if answers.is_empty() => Some(default.clone()),
                None if answers.is_empty() => (!required).then_some(Value::Null),
                _ => parse(field, &choices, &answers),
            };
            if value.is_some() {
                break;
            }
        }
        content.extend(Some((name.clone(), value?)).filter(|(_, value)| !value.is_null()));
    }
    Some(content)
}

/// Each label with its value, in any of the three ways in which a schema can list them.
fn choices(field: &Value) -> Vec<(String, Value)> {
    let field = field.get("items").unwrap_or(field);
    let label = |title: &Value, value: &Value| {
        let label =
            title.as_str().or(value.as_str()).map_or_else(|| value.to_string(), String::from);
        (label, value.clone())
    };
    match (field["enum"].as_array(), field["oneOf"].as_array().or(field["anyOf"].as_array())) {
        _ if field["type"] == "boolean" => {
            vec![("Yes".into(), true.into()), ("No".into(), false.into())]
        }
        (Some(values), _) => values
            .iter()
            .enumerate()
            .map(|(at, value)| label(&field["enumNames"][at], value))
            .collect(),
        (_, Some(titled)) => titled.iter().map(|one| label(&one["title"], &one["const"])).collect(),
        _ => Vec::new(),
    }
}

fn parse(field: &Value, choices: &[(String, Value)], answers: &[String]) -> Option<Value> {
    let chosen = |answer: &String| {
        let found = choices
            .iter()
            .find(|(label, value)| label.eq_ignore_ascii_case(answer) || value == answer);
        found.map(|(_, value)| value.clone())
    };
    match (field["type"].as_str(), answers) {
        (Some("array"), _) => answers.iter().map(chosen).collect(),
        (_, [answer]) if !choices.is_empty() => chosen(answer),
        (Some(kind @ ("number" | "integer")), [answer]) => {
            let value: Value = serde_json::from_str(answer).ok()?;
            let number = value.as_f64().filter(|_| kind == "number" || !value.is_f64())?;
            let fits = field["minimum"].as_f64().is_none_or(|least| number >= least)
                && field["maximum"].as_f64().is_none_or(|most| number <= most);
            fits.then_some(value)
        }
        (_, [answer]) => Some(answer.as_str().into()),
        _ => None,
    }
}
