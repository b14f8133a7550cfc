//! OpenAI Responses, with nothing stored at the service: the requests.

mod decode;

use papr::{
    prelude::*,
    protocol::{Block, Failure, FailureKind, Item, Model, Part, Reply, Round, Setup, text_of},
    provider::{CallIds, History, Provider, Service, schema_of, valid_arguments},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    /// The model gives a summary of its reasoning when asked.
    summary: bool,
}

struct Responses {
    service: Service,
    cache_key: String,
    history: History,
    ids: CallIds,
    asks_for_summary: bool,
    asks_for_blobs: bool,
}

impl Provider for Responses {
    fn new(setup: Setup) -> Result<Self> {
        let (mut service, options) = Service::new::<Options>(setup.model)?;
        let mut head = json!({"model": service.model.id});
        if !setup.tools.is_empty() {
            let tools = setup.tools.into_iter().map(|mut tool| {
                let (name, schema) = (service.names.send(&tool.name), schema_of(&mut tool));
                // Strict mode, the default here, would make every optional parameter required.
                json!({"type": "function", "name": name, "description": tool.description,
                    "parameters": schema, "strict": false})
            });
            head["tools"] = tools.collect();
        }
        if !setup.system.is_empty() {
            head["instructions"] = setup.system.into();
        }
        Ok(Self {
            service,
            cache_key: setup.cache_key,
            history: History::new(head, "input"),
            ids: CallIds::default(),
            asks_for_summary: options.summary,
            asks_for_blobs: true,
        })
    }

    fn push(&mut self, item: Item) -> Result<()> {
        match item {
            Item::User(message) => {
                let content = parts(message.content);
                self.history.push(&json!({"type": "message", "role": "user", "content": content}));
            }
            Item::Assistant(reply) => self.push_reply(reply)?,
            Item::ToolResult(result) => {
                let (id, content) = (self.ids.answer(&result.call), result.output.content);
                let has_image = content.iter().any(|part| matches!(part, Part::Image { .. }));
                let mut item = json!({"type": "function_call_output", "call_id": id});
                item["output"] = if has_image { parts(content) } else { text_of(&content).into() };
                self.history.push(&item);
            }
            _ => {}
        }
        Ok(())
    }

    fn reply(&mut self, round: Round) -> Result<Reply, Failure> {
        loop {
            let (fields, draft) = (self.fields(&round), decode::Draft::default());
            match self.service.stream("/responses", &self.history, fields, draft) {
                Err(failure) if failure.kind == FailureKind::Fatal && self.mend(&failure) => {}
                outcome => return outcome,
            }
        }
    }

    fn models(model: &Model) -> Result<Vec<String>> {
        Service::new::<Options>(model.clone())?.0.models("/models")
    }
}

impl Responses {
    /// Items go without their ids, which the service would try to look up.
    fn push_reply(&mut self, mut reply: Reply) -> Result<()> {
        self.history.settle()?;
        // The service refuses reasoning that leads to nothing.
        while reply.blocks.pop_if(|block| matches!(block, Block::Reasoning { .. })).is_some() {}
        for block in reply.blocks {
            match block {
                Block::Reasoning { wire: Value::Null, .. } => {}
                Block::Reasoning { wire, .. } => self.history.push_optional(&wire)?,
                Block::Text { text, wire } => {
                    let mut message = json!({"type": "message", "role": "assistant",
                        "content": [{"type": "output_text", "text": text}]});
                    if let Some(phase) = wire.get("phase") {
                        message["phase"] = phase.clone();
                    }
                    self.history.push(&message);
                }
                Block::Call(call) => {
                    let (id, name) = (self.ids.unique(&call), self.service.names.send(&call.name));
                    self.history.push(&json!({"type": "function_call", "call_id": id,
                        "name": name, "arguments": valid_arguments(&call)}));
                }
            }
        }
        Ok(())
    }

    fn fields(&self, round: &Round) -> Value {
        let mut fields = json!({"stream": true, "store": false,
            "max_output_tokens": round.output_tokens, "prompt_cache_key": self.cache_key});
        if self.asks_for_blobs {
            fields["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(effort) = self.service.effort() {
            fields["reasoning"]["effort"] = effort.into();
        }
        if self.asks_for_summary && self.service.effort() != Some("none") {
            fields["reasoning"]["summary"] = "auto".into();
        }
        self.service.add_sampling(&mut fields);
        fields
    }

    /// Gives up the extra that the service refused, if it can. Each can be given up only once.
    fn mend(&mut self, failure: &Failure) -> bool {
        let message = failure.message.to_ascii_lowercase();
        if message.contains("encrypted") {
            // Another account's or an expired blob; or a model that has none to give.
            return self.history.drop_optional() || std::mem::take(&mut self.asks_for_blobs);
        }
        // Only verified organisations get summaries.
        message.contains("summar") && std::mem::take(&mut self.asks_for_summary)
    }
}

fn parts(content: Vec<Part>) -> Value {
    let part = |part| match part {
        Part::Text { text } => json!({"type": "input_text", "text": text}),
        Part::Image { media_type, data } => {
            let url = format!("data:{media_type};base64,{data}");
            json!({"type": "input_image", "image_url": url, "detail": "auto"})
        }
    };
    content.into_iter().map(part).collect()
}

papr::export!(Plugin::new().provider::<Responses>());
