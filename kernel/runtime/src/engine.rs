//! The WebAssembly engine, made when the first plugin runs, and the ticks that let it interrupt one.

use std::{
    path::Path,
    pin::pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::Thread,
    time::Duration,
};

use papr_protocol::{Error, Result};
use wasmtime::{
    Enabled, PoolingAllocationConfig,
    component::{Component, InstancePre, Linker},
};

use crate::{
    guest::Guest,
    places::write_private,
    plugin::{Code, Source},
};

/// A guest that computes gives the thread back this often, so a cancel reaches it.
pub(crate) const TICK: Duration = Duration::from_millis(10);

/// How many calls, conversations and services can be open at once.
const MAX_INSTANCES: u32 = 400;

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

/// Reusing an instance's memory makes a fresh one several times cheaper.
fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(MAX_INSTANCES)
        .total_memories(MAX_INSTANCES)
        .total_stacks(MAX_INSTANCES);
    pool.total_core_instances(MAX_INSTANCES * 8)
        .total_tables(MAX_INSTANCES * 3)
        .table_elements(50_000);
    pool.max_component_instance_size(16 << 20)
        .max_core_instance_size(8 << 20)
        .max_unused_warm_slots(12);
    pool.table_keep_resident(64 << 10);
    // Only where the system can tell which pages were written is it quicker to wipe them than to give them back.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(512 << 10);
    }
    pool
}

/// With an engine of its own.
pub(crate) fn new_linker() -> Result<Linker<Guest>> {
    // Where the pool's address space cannot be had, instances are made one by one.
    let pooled = wasmtime::Engine::new(embedded::config().allocation_strategy(pool()));
    let engine = pooled.or_else(|_| wasmtime::Engine::new(&embedded::config())).map_err(failure)?;
    let mut linker = Linker::new(&engine);
    crate::imports::link(&mut linker).map_err(failure)?;
    Ok(linker)
}

/// The component of this digest. It is compiled only if the cache has no code of it for this engine.
pub(crate) fn compiled(
    engine: &wasmtime::Engine,
    cache: &Path,
    digest: &str,
    wasm: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Component> {
    let path = cache.join(papr_compiler::fingerprint(engine)).join(digest);
    // SAFETY: the cache holds only what is written below.
    if let Ok(component) = unsafe { Component::deserialize_file(engine, &path) } {
        return Ok(component);
    }
    let component = Component::from_binary(engine, &wasm()?).map_err(failure)?;
    // Within a sandbox there is no cache to write.
    write_private(&path, &component.serialize().map_err(failure)?).ok();
    Ok(component)
}

impl Engine {
    pub fn load<'a>(&self, code: &'a Code) -> Result<&'a InstancePre<Guest>> {
        let load = || {
            let linker = self.linker.get_or_init(new_linker).as_ref().map_err(Error::clone)?;
            let component = match &code.source {
                // SAFETY: the build made it, with this engine's compiler.
                Source::Embedded(bytes) => {
                    unsafe { embedded::load(linker.engine(), bytes) }.map_err(failure)?
                }
                Source::Installed { component, cache, digest } => {
                    compiled(linker.engine(), cache, digest, || {
                        let wasm = std::fs::read(component).ok();
                        wasm.filter(|wasm| papr_compiler::digest(wasm) == *digest).ok_or_else(
                            || {
                                Error::failed(
                                    "its code is missing or has changed. Run `papr plugin update`",
                                )
                            },
                        )
                    })?
                }
            };
            linker.instantiate_pre(&component).map_err(failure)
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

/// Embedded code runs where it lies in the program, so only the pages that a call touches are ever read.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod embedded {
    use rustix::mm::{MprotectFlags, mprotect};
    use wasmtime::{Config, CustomCodeMemory, Engine, Result, component::Component};

    struct InPlace;

    impl CustomCodeMemory for InPlace {
        fn required_alignment(&self) -> usize {
            4096
        }

        fn publish_executable(&self, code: *const u8, length: usize) -> Result<()> {
            // SAFETY: the pages hold only a component's finished code, and stay readable.
            Ok(unsafe {
                mprotect(code.cast_mut().cast(), length, MprotectFlags::READ | MprotectFlags::EXEC)
            }?)
        }

        /// Another kernel in this process may be running the same code. Code that is not embedded is unmapped next.
        fn unpublish_executable(&self, _: *const u8, _: usize) -> Result<()> {
            Ok(())
        }
    }

    pub fn config() -> Config {
        let mut config = papr_compiler::config();
        config.with_custom_code_memory(Some(std::sync::Arc::new(InPlace)));
        config
    }

    pub unsafe fn load(engine: &Engine, code: &'static [u8]) -> Result<Component> {
        // SAFETY: the caller vouches for the code, which never changes or goes away.
        unsafe { Component::deserialize_raw(engine, code.into()) }
    }
}

/// Where pages may be larger, or a program's data may not become code, it is copied.
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
mod embedded {
    pub use papr_compiler::config;
    use wasmtime::{Engine, Result, component::Component};

    pub unsafe fn load(engine: &Engine, code: &'static [u8]) -> Result<Component> {
        // SAFETY: the caller vouches for the code.
        unsafe { Component::deserialize(engine, code) }
    }
}
