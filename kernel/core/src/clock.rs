//! The clock of time limits, which stands still while the user is being asked.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub struct Clock(Mutex<State>);

struct State {
    /// What had passed at `since`.
    passed: Duration,
    since: Instant,
    pauses: u32,
}

impl Default for Clock {
    fn default() -> Self {
        Self(Mutex::new(State { passed: Duration::ZERO, since: Instant::now(), pauses: 0 }))
    }
}

impl State {
    fn now(&self) -> Duration {
        self.passed + if self.pauses == 0 { self.since.elapsed() } else { Duration::ZERO }
    }
}

impl Clock {
    pub fn now(&self) -> Duration {
        self.0.lock().now()
    }

    pub async fn sleep(&self, time: Duration) {
        let end = self.now().saturating_add(time);
        while let Some(left) = end.checked_sub(self.now()).filter(|left| !left.is_zero()) {
            tokio::time::sleep(left).await;
        }
    }

    /// Pauses nest.
    pub(crate) fn set_paused(&self, paused: bool) {
        let mut state = self.0.lock();
        (state.passed, state.since) = (state.now(), Instant::now());
        state.pauses = if paused { state.pauses + 1 } else { state.pauses - 1 };
    }
}
