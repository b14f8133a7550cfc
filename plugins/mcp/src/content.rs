//! Turns what a server answers into what a model can take.

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use papr::{
    prelude::*,
    protocol::{self, Part},
};

const MAX_IMAGES: usize = 8;

#[derive(Default)]
pub struct Content {
    texts: Vec<String>,
    images: Vec<Part>,
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or_default()
}

fn items<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().map_or(&[], Vec::as_slice)
}

impl Content {
    pub fn of_call(result: &Value) -> Self {
        let mut content = Self::default();
        items(result, "content").iter().for_each(|block| content.block(block));
        if let Some(data) = result.get("structuredContent") {
            // The text should repeat it, but is sometimes only a summary.
            let (data, said) =
                (data.to_string(), content.texts.iter().map(String::len).sum::<usize>());
            if content.texts.is_empty() && content.images.is_empty() || data.len() > 2 * said + 40 {
                content.texts.push(data);
            }
        }
        content
    }

    pub fn of_resource(result: &Value) -> Self {
        let mut content = Self::default();
        items(result, "contents").iter().for_each(|resource| content.resource(resource));
        content
    }

    pub fn of_prompt(result: &Value) -> Self {
        let mut content = Self::default();
        for message in items(result, "messages") {
            if message["role"] == "assistant" {
                content.texts.push("[assistant]".into());
            }
            content.block(&message["content"]);
        }
        content
    }

    /// A line for each resource, template or prompt.
    pub fn of_list(listed: &[Value]) -> Self {
        let line = |item: &Value| {
            let mut names = ["uri", "uriTemplate", "name"].into_iter().map(|key| text(item, key));
            let mut line = names.find(|name| !name.is_empty()).unwrap_or_default().to_owned();
            for argument in items(item, "arguments") {
                let optional = if argument["required"] == true { "" } else { "?" };
                line += &format!(" {}{optional}=…", text(argument, "name"));
            }
            let about = text(item, "description").lines().next();
            line + &about.map(|about| format!(": {about}")).unwrap_or_default()
        };
        Self { texts: listed.iter().map(line).collect(), images: Vec::new() }
    }

    fn block(&mut self, block: &Value) {
        match text(block, "type") {
            "text" if text(block, "text").is_empty() => {}
            "text" => self.texts.push(text(block, "text").into()),
            "image" | "audio" => self.binary(text(block, "mimeType"), text(block, "data")),
            "resource" => self.resource(&block["resource"]),
            "resource_link" => self.texts.push(
                format!("[resource {}] {}", text(block, "uri"), text(block, "description"))
                    .trim_end()
                    .into(),
            ),
            other => self.texts.push(format!("[content of the unknown type `{other}`]")),
        }
    }

    fn resource(&mut self, resource: &Value) {
        self.texts.push(format!("[resource {}]", text(resource, "uri")));
        match resource["text"].as_str() {
            Some(text) => self.texts.push(text.into()),
            None => self.binary(text(resource, "mimeType"), text(resource, "blob")),
        }
    }

    fn binary(&mut self, kind: &str, data: &str) {
        let Ok(bytes) = STANDARD_PAD_INDIFFERENT.decode(data.replace(['\r', '\n'], "")) else {
            return self.texts.push(format!("[{kind} that is not valid base64]"));
        };
        let size = bytes.len();
        match protocol::image("An image was left out", &bytes, size as u64) {
            Some(Ok((image, _))) if self.images.len() < MAX_IMAGES => self.images.push(image),
            Some(Ok(_)) => {
                self.texts.push(format!("[An image past the first {MAX_IMAGES} was left out]"))
            }
            Some(Err(error)) => self.texts.push(format!("[{error}]")),
            None if kind.starts_with("text/") => {
                self.texts.push(String::from_utf8_lossy(&bytes).into())
            }
            None => self.texts.push(format!("[{size} bytes of {kind}, which cannot be shown]")),
        }
    }

    pub fn output(self, max_bytes: usize, is_error: bool) -> ToolOutput {
        let mut text = self.texts.join("\n");
        if let Some(over) = text.len().checked_sub(max_bytes).filter(|over| *over > 0) {
            text.truncate(text.floor_char_boundary(max_bytes));
            text += &format!("\n[{over} more bytes were dropped. Ask the server for less.]");
        }
        if text.is_empty() && self.images.is_empty() {
            text = "(nothing)".into();
        }
        let text = (!text.is_empty()).then(|| Part::text(text));
        ToolOutput {
            content: text.into_iter().chain(self.images).collect(),
            is_error,
            ..ToolOutput::default()
        }
    }
}
