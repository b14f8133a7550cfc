//! The scripted model, which speaks whichever wire format the request's path names.

use std::{collections::VecDeque, sync::Mutex};

use serde_json::json;

use crate::{Request, Response, Server, Turn, lock, wait_until};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Anthropic,
}

impl Wire {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Anthropic];

    /// Its name in `PAPR_PROVIDER`.
    pub fn provider(self) -> &'static str {
        match self {
            Self::Chat => "openai",
            Self::Responses => "responses",
            Self::Anthropic => "anthropic",
        }
    }

    pub(crate) fn of(request: &Request) -> Option<Self> {
        match request.path.split('?').next()?.rsplit('/').next()? {
            "completions" => Some(Self::Chat),
            "responses" => Some(Self::Responses),
            "messages" => Some(Self::Anthropic),
            _ => None,
        }
    }
}

pub struct Model(Server);

impl Model {
    /// The one model that the server lists.
    pub const ID: &str = "test-model";

    /// Answers each request with the next turn, and with HTTP 400 once there are none left.
    pub fn new(script: impl IntoIterator<Item = Turn>) -> Self {
        let script = Mutex::new(script.into_iter().collect::<VecDeque<_>>());
        Self::from_fn(move |_| {
            let next = lock(&script).pop_front();
            next.unwrap_or_else(|| Turn::error(400, "the test's script has no turn left"))
        })
    }

    /// Answers as the closure says. It may be running for several requests at once, and may block.
    pub fn from_fn(answer: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> Self {
        Self(Server::new(move |request| match Wire::of(request) {
            Some(wire) => answer(request).response(wire, request.tool_results().len()),
            None if request.path.contains("/models") => {
                Response::json(&json!({"object": "list", "data": [{"id": Self::ID}]}))
            }
            None => Response::status(404),
        }))
    }

    /// For `PAPR_BASE_URL`.
    pub fn base_url(&self) -> String {
        self.0.url("/v1")
    }

    pub fn server(&self) -> &Server {
        &self.0
    }

    /// The requests for a reply so far.
    pub fn requests(&self) -> Vec<Request> {
        self.0.requests().into_iter().filter(|request| Wire::of(request).is_some()).collect()
    }

    /// The request with this index, from 0.
    #[track_caller]
    pub fn request(&self, index: usize) -> Request {
        let mut requests = self.requests();
        assert!(index < requests.len(), "the model got only {} requests", requests.len());
        requests.swap_remove(index)
    }

    #[track_caller]
    pub fn last_request(&self) -> Request {
        self.requests().pop().expect("the model got no request")
    }

    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) {
        wait_until(|| self.requests().len() >= count);
    }

    /// Panics unless each request extends the one before it.
    #[track_caller]
    pub fn assert_prefix_kept(&self) {
        for pair in self.requests().windows(2) {
            let (earlier, later) = (pair[0].text(), pair[1].text());
            assert!(pair[1].extends(&pair[0]), "the prefix changed:\n{earlier}\n\n{later}");
        }
    }
}
