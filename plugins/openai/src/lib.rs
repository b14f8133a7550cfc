//! OpenAI Chat Completions: the requests.

mod decode;
mod think;

use papr::{
    prelude::*,
    protocol::{Block, Failure, Item, Model, Part, Reply, Round, Setup, ToolCall, text_of},
    provider::{CallIds, History, Provider, Service, schema_of, valid_arguments},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    /// The model is one of OpenAI's, which take `max_completion_tokens` and `prompt_cache_key`.
    openai: bool,
    /// The service refuses a past reply that has no `reasoning_content`.
    needs_reasoning: bool,
    /// The service refuses a past call that has no thought signature.
    needs_signatures: bool,
    /// The service caches only up to `cache_control` marks.
    cache_marks: bool,
    /// The service's `usage.cost` is in US dollars.
    reports_cost: bool,
}

struct Chat {
    service: Service,
    options: Options,
    cache_key: String,
    history: History,
    ids: CallIds,
    /// A tool message holds only text, so its images wait for a user message after the last result.
    images: Vec<Part>,
}

impl Provider for Chat {
    fn new(setup: Setup) -> Result<Self> {
        let (mut service, mut options) = Service::new::<Options>(setup.model)?;
        options.openai |= service.is_at("api.openai.com");
        service.cache_mark = options.cache_marks.then(|| json!({"type": "ephemeral"}));

        let mut head = json!({"model": service.model.id});
        if !setup.tools.is_empty() {
            let tools = setup.tools.into_iter().map(|mut tool| {
                let (name, schema) = (service.names.send(&tool.name), schema_of(&mut tool));
                json!({"type": "function",
                    "function": {"name": name, "description": tool.description, "parameters": schema}})
            });
            head["tools"] = tools.collect();
        }
        let mut history = History::new(head, "messages");
        if !setup.system.is_empty() {
            let content = match &service.cache_mark {
                Some(mark) => {
                    json!([{"type": "text", "text": setup.system, "cache_control": mark}])
                }
                None => setup.system.into(),
            };
            history.push(&json!({"role": "system", "content": content}));
        }
        let (cache_key, ids) = (setup.cache_key, CallIds::default());
        Ok(Self { service, options, cache_key, history, ids, images: Vec::new() })
    }

    fn push(&mut self, item: Item) -> Result<()> {
        match item {
            Item::User(message) => {
                self.push_images();
                self.push_content(json!({"role": "user"}), message.content);
            }
            Item::Assistant(reply) => {
                self.push_images();
                self.history.settle()?;
                self.push_reply(&reply);
            }
            Item::ToolResult(result) => {
                let id = self.ids.answer(&result.call);
                let (images, mut texts): (Vec<_>, _) =
                    result.output.content.into_iter().partition(is_image);
                if !images.is_empty() {
                    texts.push(Part::text("The image follows the results."));
                    self.images.push(Part::text(format!("Image from {} ({id}):", result.name)));
                    self.images.extend(images);
                }
                self.push_content(json!({"role": "tool", "tool_call_id": id}), texts);
            }
            _ => {}
        }
        Ok(())
    }

    fn reply(&mut self, round: Round) -> Result<Reply, Failure> {
        self.push_images();
        let mut fields = json!({"stream": true, "stream_options": {"include_usage": true}});
        if self.options.openai {
            fields["max_completion_tokens"] = round.output_tokens.into();
            fields["prompt_cache_key"] = self.cache_key.as_str().into();
        } else {
            fields["max_tokens"] = round.output_tokens.into();
        }
        if let Some(effort) = self.service.effort() {
            fields["reasoning_effort"] = effort.into();
        }
        self.service.add_sampling(&mut fields);
        let draft = decode::Draft::default();
        let mut reply = self.service.stream("/chat/completions", &self.history, fields, draft)?;
        if !self.options.reports_cost {
            reply.usage.cost = 0.0;
        }
        Ok(reply)
    }

    fn models(model: &Model) -> Result<Vec<String>> {
        let (service, _) = Service::new::<Options>(model.clone())?;
        let prefix =
            if service.is_at("generativelanguage.googleapis.com") { "models/" } else { "" };
        let ids = service.models("/models")?;
        Ok(ids.iter().map(|id| id.strip_prefix(prefix).unwrap_or(id).into()).collect())
    }
}

impl Chat {
    fn push_images(&mut self) {
        if !self.images.is_empty() {
            let images = std::mem::take(&mut self.images);
            self.push_content(json!({"role": "user"}), images);
        }
    }

    /// Content is a plain string where it can be, since some servers take nothing else.
    fn push_content(&mut self, mut message: Value, parts: Vec<Part>) {
        let is_blank = |part: &Part| matches!(part, Part::Text { text } if text.is_empty());
        let can_mark = self.options.cache_marks && !parts.iter().all(is_blank);
        if !can_mark && !parts.iter().any(is_image) {
            message["content"] = text_of(&parts).into();
            return self.history.push(&message);
        }
        let parts = parts.into_iter().filter(|part| !is_blank(part)).map(|part| match part {
            Part::Text { text } => json!({"type": "text", "text": text}),
            Part::Image { media_type, data } => {
                let url = format!("data:{media_type};base64,{data}");
                json!({"type": "image_url", "image_url": {"url": url}})
            }
        });
        message["content"] = parts.collect();
        self.history.push_open(&message);
    }

    fn push_reply(&mut self, reply: &Reply) {
        let text = reply.text();
        let is_own = reply.model == self.service.model.name();
        let calls: Vec<_> =
            reply.calls().enumerate().map(|(at, call)| self.call(call, is_own, at == 0)).collect();
        if text.is_empty() && calls.is_empty() {
            return;
        }
        let mut message = json!({"role": "assistant", "content": text});
        for block in &reply.blocks {
            // Reasoning goes back the way it came. What a cancel left has no `wire`, and stays out.
            let Block::Reasoning { text: reasoning, wire } = block else { continue };
            match wire["field"].as_str() {
                Some(think::FIELD) => message["content"] = think::wrap(reasoning, &text).into(),
                Some(decode::DETAILS) => message[decode::DETAILS] = wire["details"].clone(),
                Some(field) => message[field] = reasoning.as_str().into(),
                None => {}
            }
        }
        if self.options.needs_reasoning && message.get("reasoning_content").is_none() {
            message["reasoning_content"] = " ".into();
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        self.history.push(&message);
    }

    fn call(&mut self, call: &ToolCall, is_own: bool, is_first: bool) -> Value {
        // Some models read meaning into their own ids, and get worse when these are changed.
        let id = if is_own { self.ids.original(call) } else { self.ids.unique(call) };
        let name = self.service.names.send(&call.name);
        let mut sent = json!({"id": id, "type": "function",
            "function": {"name": name, "arguments": valid_arguments(call)}});
        if !call.wire.is_null() {
            sent["extra_content"] = call.wire.clone();
        } else if self.options.needs_signatures && is_first {
            // Only the first of parallel calls is signed.
            sent["extra_content"] =
                json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
        }
        sent
    }
}

fn is_image(part: &Part) -> bool {
    matches!(part, Part::Image { .. })
}

papr::export!(Plugin::new().provider::<Chat>());
