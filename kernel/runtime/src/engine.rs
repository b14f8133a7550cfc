//! The WebAssembly engine, made when the first plugin runs, and the ticks that let it interrupt one.

use std::{
    pin::pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::Thread,
    time::Duration,
};

use papr_protocol::{Error, Result};
use wasmtime::component::{Component, InstancePre, Linker};

use crate::{
    guest::Guest,
    plugin::{Code, Source},
};

/// A guest that computes gives the thread back this often, so a cancel reaches it.
pub(crate) const TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Engine {
    linker: OnceLock<Result<Linker<Guest>>>,
    ticker: OnceLock<Thread>,
    activity: Arc<Activity>,
}

#[derive(Default)]
struct Activity {
    /// How many guests are on a thread now.
    running: AtomicUsize,
    /// Whether any has been since the last tick.
    recent: AtomicBool,
}

pub(crate) fn failure(error: impl Into<anyhow::Error>) -> Error {
    Error::failed(format!("{:#}", error.into()))
}

impl Engine {
    fn linker(&self) -> Result<&Linker<Guest>> {
        let make = || {
            let mut linker = Linker::new(&wasmtime::Engine::new(&papr_compiler::config())?);
            crate::imports::link(&mut linker)?;
            wasmtime::Result::<_>::Ok(linker)
        };
        self.linker.get_or_init(|| make().map_err(failure)).as_ref().map_err(Error::clone)
    }

    pub fn fingerprint(&self) -> Result<String> {
        Ok(papr_compiler::fingerprint(self.linker()?.engine()))
    }

    pub fn load<'a>(&self, code: &'a Code) -> Result<&'a InstancePre<Guest>> {
        let load = || {
            let linker = self.linker()?;
            // SAFETY: both sources hold only what this engine's compiler made.
            let component = unsafe {
                match &code.source {
                    Source::Embedded(bytes) => Component::deserialize(linker.engine(), bytes),
                    Source::Cached(path) => Component::deserialize_file(linker.engine(), path),
                }
            };
            component.and_then(|component| linker.instantiate_pre(&component)).map_err(failure)
        };
        code.linked.get_or_init(load).as_ref().map_err(Error::clone)
    }

    /// Runs guest code with the ticks going. They stop while every guest waits, so an idle Papr never wakes.
    pub async fn ticking<T>(&self, engine: &wasmtime::Engine, work: impl Future<Output = T>) -> T {
        let ticker = self.ticker.get_or_init(|| {
            let (engine, activity) = (engine.weak(), self.activity.clone());
            std::thread::spawn(move || tick(&engine, &activity)).thread().clone()
        });
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            self.activity.running.fetch_add(1, SeqCst);
            if !self.activity.recent.swap(true, SeqCst) {
                ticker.unpark();
            }
            let poll = work.as_mut().poll(context);
            self.activity.running.fetch_sub(1, SeqCst);
            poll
        })
        .await
    }
}

fn tick(engine: &wasmtime::EngineWeak, activity: &Activity) {
    loop {
        std::thread::sleep(TICK);
        let Some(engine) = engine.upgrade() else { return };
        engine.increment_epoch();
        drop(engine);
        if !activity.recent.swap(false, SeqCst) && activity.running.load(SeqCst) == 0 {
            std::thread::park();
        }
    }
}
