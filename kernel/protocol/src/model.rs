//! Models, and what the kernel and a provider plugin say to each other.

use serde_json::{Map, Value};

use crate::{ToolSpec, is_default, wire};

wire! {
    /// A model with its preset and the user's overrides applied.
    #[derive(Default)]
    #[serde(default)]
    pub struct Model {
        /// The preset's or the user's name for the service.
        pub provider: String,
        /// The service's name for the model.
        pub id: String,
        /// Without a trailing slash.
        pub base_url: String,
        pub context_tokens: u64,
        pub output_tokens: u64,
        pub temperature: Option<f64>,
        pub top_p: Option<f64>,
        pub effort: Option<Effort>,
        /// Whether it takes images. The kernel replaces them with a note for one that does not.
        pub images: bool,
        pub price: Price,
        /// The service's peculiarities, which only its provider plugin reads.
        pub options: Map<String, Value>,
    }

    /// How hard the model thinks.
    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Effort {
        Off,
        Low,
        Medium,
        High,
        Max,
    }

    /// US dollars per million tokens. A cache price that is left out is the input's.
    #[derive(Copy, Default)]
    #[serde(default)]
    pub struct Price {
        pub input: f64,
        pub output: f64,
        pub cache_read: Option<f64>,
        pub cache_write: Option<f64>,
    }

    #[derive(Copy, Default)]
    #[serde(default)]
    pub struct Usage {
        /// The whole prompt, including what was read from or written to the cache.
        pub input: u64,
        pub output: u64,
        pub cache_read: u64,
        pub cache_write: u64,
        /// US dollars, filled in by the kernel.
        pub cost: f64,
        /// The service reported nothing, so the kernel counted.
        #[serde(skip_serializing_if = "is_default")]
        pub estimated: bool,
    }

    /// What stays the same for every request of an epoch.
    pub struct Setup {
        pub model: Model,
        pub system: String,
        pub tools: Vec<ToolSpec>,
        /// The same for all of a session's requests.
        pub cache_key: String,
        /// How many of the first items come from earlier epochs, and so were written under another prefix.
        #[serde(default)]
        pub carried: usize,
    }

    /// What may differ from request to request.
    pub struct Round {
        /// The model's output limit, or the free part of its window if that is less.
        pub output_tokens: u64,
    }

    /// Why a request gave no reply. The provider classifies, and the kernel decides what to do.
    pub struct Failure {
        pub kind: FailureKind,
        pub message: String,
        /// How long the service asked us to wait.
        #[serde(default)]
        pub retry_after_ms: Option<u64>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum FailureKind {
        /// The same request may succeed later.
        Transient,
        /// The request does not fit the model's window.
        Overflow,
        /// The service refused an image in the conversation.
        Image,
        Fatal,
    }
}

impl Model {
    /// `provider/id`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl std::fmt::Display) -> Self {
        Self { kind, message: message.to_string(), retry_after_ms: None }
    }
}

impl Price {
    pub fn of(&self, usage: &Usage) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cache_read + usage.cache_write);
        let charges = [
            (fresh, self.input),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ];
        charges.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.output += other.output;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.cost += other.cost;
        self.estimated |= other.estimated;
    }
}
