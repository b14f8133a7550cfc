//! Progress, a provider's deltas, and questions.

use super::wit;
use crate::guest::Guest;

impl wit::ui::Host for Guest {
    async fn progress(&mut self, text: String) {
        let text = self.runtime.masker().mask_piece(&mut self.held_progress, &text);
        if !text.is_empty() {
            self.caller.progress(text);
        }
    }

    async fn delta(&mut self, reasoning: bool, text: String) {
        self.caller.delta(reasoning, text);
    }

    async fn ask(&mut self, question: String) -> Option<Vec<String>> {
        let (caller, question) = (self.caller.clone(), serde_json::from_str(&question).ok()?);
        tokio::select! {
            answer = caller.ask(question) => answer,
            () = self.abandoned() => None,
        }
    }
}
