//! Settings, trust, the log file, and waiting on handles.

use std::time::Duration;

use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};

use super::{Handle, INBOX, wit};
use crate::guest::Guest;

const LOG_LINE_BYTES: usize = 2000;

impl wit::host::Host for Guest {
    async fn settings(&mut self) -> String {
        serde_json::to_string(&self.plugin.settings).unwrap_or_default()
    }

    async fn today(&mut self) -> String {
        jiff::ZonedDateTime::now().date().to_string()
    }

    async fn trusted(&mut self, path: String, content: Vec<u8>) -> bool {
        self.runtime.trust.covers(&path, &content)
    }

    async fn log(&mut self, message: String) {
        tracing::info!(
            "{}: {}",
            self.plugin.name,
            &message[..message.floor_char_boundary(LOG_LINE_BYTES)]
        );
    }

    async fn wait(&mut self, handles: Vec<u64>, timeout_ms: Option<u64>) -> Option<u64> {
        self.rested();
        let clock = self.caller.session.clock().clone();
        let mut waits: Vec<BoxFuture<Option<u64>>> = Vec::new();
        // A handle that is not known is ready, so that the next call on it can say what is wrong.
        for &id in &handles {
            let is_own =
                matches!(self.handles.get(&id), Some(Handle::Exchange(_) | Handle::Work(_)));
            if !(is_own || id == INBOX && self.inbox.is_some()) {
                let process = self.processes(Some(id)).ready(&self.plugin.name, id);
                waits.push(OptionFuture::from(process).map(move |_| Some(id)).boxed());
            }
        }
        if let Some(inbox) = self.inbox.as_mut().filter(|_| handles.contains(&INBOX)) {
            waits.push(inbox.ready().map(|()| Some(INBOX)).boxed());
        }
        for (&id, handle) in self.handles.iter_mut().filter(|(id, _)| handles.contains(id)) {
            waits.push(match handle {
                Handle::Exchange(exchange) => exchange.ready().map(move |()| Some(id)).boxed(),
                Handle::Work(work) => work.map(move |()| Some(id)).boxed(),
                Handle::Process(_) => continue,
            });
        }
        waits.push(match timeout_ms {
            Some(ms) => clock.sleep(Duration::from_millis(ms)).map(|()| None).boxed(),
            None => std::future::pending().boxed(),
        });
        futures::future::select_all(waits).await.0
    }
}
