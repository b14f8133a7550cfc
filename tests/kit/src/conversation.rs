//! Reads the conversation out of a request to a model, whatever its wire format.

use std::collections::HashMap;

use serde_json::{Value, value::RawValue};

use crate::{Request, Wire};

impl Request {
    #[track_caller]
    pub fn wire(&self) -> Wire {
        Wire::of(self).expect("a request to a model")
    }

    pub fn model(&self) -> String {
        string(&self.json()["model"])
    }

    /// `messages`, or `input`, as sent.
    pub fn messages(&self) -> Vec<Value> {
        list(&self.json()[self.messages_key()]).to_vec()
    }

    pub fn system(&self) -> String {
        match self.wire() {
            Wire::Chat => self.texts_of("system").join("\n"),
            Wire::Responses => string(&self.json()["instructions"]),
            Wire::Anthropic => texts(&self.json()["system"]).join("\n"),
        }
    }

    pub fn tool_names(&self) -> Vec<String> {
        let name = |tool: &Value| string(&tool.get("function").unwrap_or(tool)["name"]);
        list(&self.json()["tools"]).iter().map(name).collect()
    }

    /// The text of every tool result, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        let mut results = Vec::new();
        for message in self.messages() {
            if message["role"] == "tool" {
                results.push(texts(&message["content"]).join("\n"));
            } else if message["type"] == "function_call_output" {
                results.push(texts(&message["output"]).join("\n"));
            }
            let blocks = list(&message["content"]).iter();
            let blocks = blocks.filter(|block| block["type"] == "tool_result");
            results.extend(blocks.map(|block| texts(&block["content"]).join("\n")));
        }
        results
    }

    #[track_caller]
    pub fn last_result(&self) -> String {
        let last = self.tool_results().pop();
        last.unwrap_or_else(|| panic!("the request has no tool result: {}", self.text()))
    }

    /// Each text that was sent as the user's, added context included.
    pub fn user_texts(&self) -> Vec<String> {
        self.texts_of("user")
    }

    /// The last text of the user's.
    pub fn prompt(&self) -> String {
        self.user_texts().pop().unwrap_or_default()
    }

    pub fn assistant_texts(&self) -> Vec<String> {
        self.texts_of("assistant")
    }

    /// Every image in the request, as a `data:` URL.
    pub fn images(&self) -> Vec<String> {
        fn collect(value: &Value, found: &mut Vec<String>) {
            match value["type"].as_str() {
                Some("image_url") => found.push(string(&value["image_url"]["url"])),
                Some("input_image") => found.push(string(&value["image_url"])),
                Some("image") => {
                    let field = |name| string(&value["source"][name]);
                    found.push(format!("data:{};base64,{}", field("media_type"), field("data")));
                }
                _ => {
                    let inner = list(&value["content"]).iter().chain(list(&value["output"]));
                    inner.for_each(|part| collect(part, found));
                }
            }
        }
        let mut found = Vec::new();
        self.messages().iter().for_each(|message| collect(message, &mut found));
        found
    }

    /// Whether this repeats the earlier request's model, system prompt, tools and messages byte for byte.
    /// Cache marks are left aside, since they must move.
    pub fn extends(&self, earlier: &Self) -> bool {
        let [old, new] = [earlier, self].map(|request| {
            let text = request.text().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
            let text = text.replace(r#","cache_control":{"type":"ephemeral","ttl":"1h"}"#, "");
            serde_json::from_str::<HashMap<String, Box<RawValue>>>(&text).expect("a JSON body")
        });
        let same = |key| old.get(key).map(|raw| raw.get()) == new.get(key).map(|raw| raw.get());
        let key = self.messages_key();
        // The last message may have gained blocks, so the brackets that closed it are left off.
        ["model", "system", "instructions", "tools"].into_iter().all(same)
            && new[key].get().starts_with(old[key].get().trim_end_matches([']', '}']))
    }

    fn messages_key(&self) -> &'static str {
        if self.wire() == Wire::Responses { "input" } else { "messages" }
    }

    fn texts_of(&self, role: &str) -> Vec<String> {
        let messages = self.messages().into_iter().filter(|message| message["role"] == role);
        messages.flat_map(|message| texts(&message["content"])).collect()
    }
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Content is a string, or a list of parts.
fn texts(content: &Value) -> Vec<String> {
    let parts = list(content).iter().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).map(String::from).collect()
}
