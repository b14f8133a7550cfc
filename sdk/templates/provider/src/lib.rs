//! A provider for a made-up API, which takes the conversation and answers with one JSON object.

use papr::{
    http,
    prelude::*,
    protocol::{Block, Failure, FailureKind, Item, Model, Reply, Round, Setup, ToolCall, text_of},
    provider::{Provider, parse},
};

struct Conversation {
    setup: Setup,
    messages: Vec<Value>,
}

#[derive(Deserialize)]
struct Answer {
    text: String,
    #[serde(default)]
    calls: Vec<Call>,
}

#[derive(Deserialize)]
struct Call {
    name: String,
    arguments: Value,
}

impl Provider for Conversation {
    fn new(setup: Setup) -> Result<Self> {
        Ok(Self { setup, messages: Vec::new() })
    }

    fn push(&mut self, item: Item) -> Result<()> {
        self.messages.push(match item {
            Item::User(message) => json!({"role": "user", "text": text_of(&message.content)}),
            Item::Assistant(reply) => {
                let calls: Vec<_> = reply.calls().collect();
                json!({"role": "assistant", "text": reply.text(), "calls": calls})
            }
            Item::ToolResult(result) => {
                json!({"role": "tool", "call": result.call, "text": result.output.text()})
            }
            _ => return Ok(()),
        });
        Ok(())
    }

    fn reply(&mut self, round: Round) -> Result<Reply, Failure> {
        let Setup { model, system, tools, .. } = &self.setup;
        let body = json!({
            "model": model.id,
            "system": system,
            "tools": tools,
            "messages": self.messages,
            "max_tokens": round.output_tokens,
        });
        // Papr tries again after a transient failure.
        let transient = |error: Error| Failure::new(FailureKind::Transient, error);
        let request = http::post(format!("{}/chat", model.base_url)).credential("key");
        let response = request.json(&body).map_err(transient)?;
        let (status, text) = (response.status, response.text().map_err(transient)?);
        let Answer { text, calls } = match status {
            200 => parse(&text)?,
            429 | 500.. => return Err(Failure::new(FailureKind::Transient, text)),
            _ => return Err(Failure::new(FailureKind::Fatal, text)),
        };
        papr::ui::delta(false, &text);
        let calls = calls.into_iter().map(|Call { name, arguments }| {
            Block::Call(ToolCall { name, arguments: arguments.to_string(), ..ToolCall::default() })
        });
        let blocks = [Block::text(text)].into_iter().chain(calls).collect();
        Ok(Reply { blocks, ..Reply::default() })
    }

    fn models(_: &Model) -> Result<Vec<String>> {
        Ok(vec!["small".into()])
    }
}

papr::export!(Plugin::new().provider::<Conversation>());
