//! Derives a tool's description and schema from its argument struct, as short as every provider accepts.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

pub(crate) fn of<A: JsonSchema>() -> (String, Value) {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut schema = settings
        .with_transform(RecursiveTransform(shorten))
        .into_generator()
        .into_root_schema_for::<A>();
    let description =
        schema.remove("description").and_then(|text| text.as_str().map(str::to_owned));
    schema.ensure_object().entry("properties").or_insert(json!({}));
    schema.insert("additionalProperties".into(), false.into());
    (description.unwrap_or_default(), schema.to_value())
}

fn shorten(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    for key in ["title", "format", "default"] {
        schema.shift_remove(key);
    }
    if schema.get("minimum") == Some(&json!(0)) {
        schema.shift_remove("minimum");
    }
    // An optional field is one that is not required. The kernel drops a null that a model sends for it.
    for key in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && (key == "enum" || choice != "null"));
            if let ("type", [only]) = (key, choices.as_slice()) {
                schema[key] = only.clone();
            }
        }
    }
    // A doc comment's lines are wrapped for its reader, not for the model.
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text
            .split("\n\n")
            .map(|paragraph| paragraph.replace('\n', " "))
            .collect::<Vec<_>>()
            .join("\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doc_comments_become_the_description_and_schema() {
        /// Does a
        /// thing.
        #[derive(JsonSchema)]
        #[expect(dead_code)]
        struct Args {
            /// Where.
            title: String,
            count: Option<u32>,
        }
        let parameters = json!({
            "type": "object",
            "properties": {"title": {"description": "Where.", "type": "string"}, "count": {"type": "integer"}},
            "required": ["title"],
            "additionalProperties": false,
        });
        assert_eq!(of::<Args>(), ("Does a thing.".into(), parameters));
    }
}
