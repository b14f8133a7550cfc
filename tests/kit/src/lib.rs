//! A scripted model server, and a harness that runs the real programs against it.
//!
//! ```ignore
//! let model = Model::new([Turn::call("read", json!({"path": "a.txt"})), Turn::text("It says hi.")]);
//! let papr = papr().with(&model);
//! papr.write("a.txt", "hi");
//! assert_eq!(papr.run(&["run", "What is in a.txt?"]).ok(), "It says hi.\n");
//! assert!(model.request(1).last_result().contains("hi"));
//! ```

mod conversation;
mod model;
mod papr;
mod rpc;
mod server;
mod stream;
mod turn;

use std::time::{Duration, Instant};

pub use model::{Model, Wire};
pub use papr::{Output, Papr, Running};
pub use rpc::Rpc;
pub use serde_json::{Value, json};
pub use server::{Gate, Request, Response, Server};
pub use turn::Turn;

/// How long anything may take before its test fails. It is long because machines that run tests are busy.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Returns once `ready` does. Panics if it never does.
#[track_caller]
pub fn wait_until(ready: impl FnMut() -> bool) {
    assert!(poll(PATIENCE, ready), "the condition did not come true in {PATIENCE:?}");
}

fn poll(limit: Duration, mut ready: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !ready() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

/// A test that panics must not make the server's threads panic too.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
