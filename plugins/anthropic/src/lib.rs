//! Anthropic Messages: the requests.

mod decode;

use papr::{
    prelude::*,
    protocol::{Block, Failure, FailureKind, Item, Model, Part, Reply, Round, Setup, text_of},
    provider::{CallIds, History, Provider, Service, arguments_of, schema_of},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    thinking: Thinking,
    cache: Cache,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Thinking {
    /// The model is given a number of tokens to think with.
    #[default]
    Budget,
    /// The model decides, guided by an effort.
    Adaptive,
}

#[derive(Default, Deserialize)]
enum Cache {
    #[default]
    #[serde(rename = "5m")]
    Minutes,
    #[serde(rename = "1h")]
    Hour,
    #[serde(rename = "off")]
    Off,
}

struct Messages {
    service: Service,
    thinking: Thinking,
    history: History,
    ids: CallIds,
    /// How many items are still to come whose thinking is bound to another prefix, and would be refused.
    carried: usize,
    /// The service has refused some thinking, and is now asked to drop such blocks instead.
    drops_unbound: bool,
}

fn connect(model: Model) -> Result<(Service, Options)> {
    let (mut service, options) = Service::new(model)?;
    service.add_header("anthropic-version", "2023-06-01");
    Ok((service, options))
}

impl Provider for Messages {
    fn new(setup: Setup) -> Result<Self> {
        let (mut service, options) = connect(setup.model)?;
        service.cache_mark = match options.cache {
            Cache::Minutes => Some(json!({"type": "ephemeral"})),
            Cache::Hour => Some(json!({"type": "ephemeral", "ttl": "1h"})),
            Cache::Off => None,
        };
        let mut head = json!({"model": service.model.id});
        if !setup.tools.is_empty() {
            let tools = setup.tools.into_iter().map(|mut tool| {
                let (name, schema) = (service.names.send(&tool.name), schema_of(&mut tool));
                json!({"name": name, "description": tool.description, "input_schema": schema})
            });
            head["tools"] = tools.collect();
        }
        if let Some(mut system) = text_block(setup.system) {
            if let Some(mark) = &service.cache_mark {
                system["cache_control"] = mark.clone();
            }
            head["system"] = vec![system].into();
        }
        Ok(Self {
            service,
            thinking: options.thinking,
            history: History::new(head, "messages"),
            ids: CallIds::default(),
            carried: setup.carried,
            drops_unbound: false,
        })
    }

    fn push(&mut self, item: Item) -> Result<()> {
        let is_carried = self.carried > 0;
        self.carried = self.carried.saturating_sub(1);
        match item {
            Item::User(message) => {
                let mut blocks = blocks(message.content);
                if blocks.is_empty() {
                    blocks.extend(text_block("(an empty message)".into()));
                }
                blocks.into_iter().for_each(|block| self.push_as_user(block));
            }
            Item::Assistant(reply) => self.push_reply(reply, is_carried)?,
            Item::ToolResult(result) => {
                let (id, content) = (self.ids.answer(&result.call), result.output.content);
                let has_image = content.iter().any(|part| matches!(part, Part::Image { .. }));
                let mut block = json!({"type": "tool_result", "tool_use_id": id});
                if result.output.is_error {
                    block["is_error"] = true.into();
                }
                block["content"] =
                    if has_image { blocks(content).into() } else { text_of(&content).into() };
                self.push_as_user(block);
            }
            _ => {}
        }
        Ok(())
    }

    fn reply(&mut self, round: Round) -> Result<Reply, Failure> {
        let (fields, draft) = (self.fields(&round), decode::Draft::default());
        match self.service.stream("/messages", &self.history, fields, draft) {
            Err(failure) if is_unbound_thinking(&failure) && !self.drops_unbound => {
                self.drops_unbound = true;
                self.service.add_header("anthropic-beta", "thinking-binding-controls-2026-08-01");
                self.reply(round)
            }
            outcome => outcome,
        }
    }

    fn models(model: &Model) -> Result<Vec<String>> {
        connect(model.clone())?.0.models("/models?limit=1000")
    }
}

impl Messages {
    /// All that comes between two replies is one message, as the results of parallel calls must be.
    fn push_as_user(&mut self, block: Value) {
        if self.history.is_open() {
            return self.history.extend(&block);
        }
        let mut message = json!({"role": "user"});
        message["content"] = vec![block].into();
        self.history.push_open(&message);
    }

    fn push_reply(&mut self, reply: Reply, is_carried: bool) -> Result<()> {
        let block = |block| match block {
            Block::Text { text, .. } => text_block(text),
            Block::Reasoning { .. } if is_carried => None,
            Block::Reasoning { text, wire } => match (wire.get("signature"), wire.get("data")) {
                (Some(signature), _) => {
                    Some(json!({"type": "thinking", "thinking": text, "signature": signature}))
                }
                (_, data) => data.map(|data| json!({"type": "redacted_thinking", "data": data})),
            },
            Block::Call(call) => {
                let (id, name) = (self.ids.unique(&call), self.service.names.send(&call.name));
                let input = arguments_of(&call).unwrap_or_default();
                Some(json!({"type": "tool_use", "id": id, "name": name, "input": input}))
            }
        };
        let content: Vec<_> = reply.blocks.into_iter().filter_map(block).collect();
        // The service refuses a message that is empty, or is only thinking.
        if content.iter().any(|block| block["type"] == "text" || block["type"] == "tool_use") {
            self.history.settle()?;
            self.history.push(&json!({"role": "assistant", "content": content}));
        }
        Ok(())
    }

    fn fields(&self, round: &Round) -> Value {
        let mut fields = json!({"stream": true, "max_tokens": round.output_tokens});
        let effort = self.service.effort();
        if effort == Some("none") {
            fields["thinking"] = json!({"type": "disabled"});
        } else if self.thinking == Thinking::Adaptive || self.drops_unbound {
            fields["thinking"] = json!({"type": "adaptive", "display": "summarized"});
            if self.drops_unbound {
                fields["thinking"]["block_binding"] =
                    json!({"prefix_mismatch_behavior": "drop_block"});
            }
            if let Some(effort) = effort {
                fields["output_config"] = json!({"effort": effort});
            }
        } else if let Some(budget) = effort.and_then(|effort| budget(effort, round.output_tokens)) {
            fields["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
        // Thinking goes only with the default sampling.
        if fields.get("thinking").is_none_or(|thinking| thinking["type"] == "disabled") {
            self.service.add_sampling(&mut fields);
        }
        fields
    }
}

/// Thinking counts toward the output limit, so half is kept for the answer. None if that leaves under the minimum.
fn budget(effort: &str, output_tokens: u64) -> Option<u64> {
    let wanted = match effort {
        "low" => 2048,
        "medium" => 8192,
        "high" => 16_384,
        _ => 32_768,
    };
    Some(wanted.min(output_tokens / 2)).filter(|budget| *budget >= 1024)
}

fn is_unbound_thinking(failure: &Failure) -> bool {
    let phrases = ["bound to a different", "prefix_mismatch"];
    failure.kind == FailureKind::Fatal && phrases.iter().any(|it| failure.message.contains(it))
}

/// None for blank text, which the service refuses.
fn text_block(text: String) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn blocks(content: Vec<Part>) -> Vec<Value> {
    let block = |part| match part {
        Part::Text { text } => text_block(text),
        Part::Image { media_type, data } => Some(json!({"type": "image",
            "source": {"type": "base64", "media_type": media_type, "data": data}})),
    };
    content.into_iter().filter_map(block).collect()
}

papr::export!(Plugin::new().provider::<Messages>());
