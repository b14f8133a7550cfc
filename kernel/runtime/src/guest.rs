//! An instance of a plugin, within its limits. Whatever it does wrong costs one call.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use papr_capabilities::{Scope, http};
use papr_core::{Caller, Clock};
use papr_protocol::{Error, Result};
use parking_lot::Mutex;
use wasmtime::{
    ResourceLimiter, Store, UpdateDeadline,
    component::{self, ComponentNamedList, Lift, Lower, ResourceTable},
};
use wasmtime_wasi::{
    HostMonotonicClock, WasiCtx, WasiCtxView, WasiView,
    cli::{IsTerminal, StdoutStream},
};

use crate::{
    engine::TICK,
    imports::{Handle, wit},
    plugin::Plugin,
    runtime::Runtime,
    service::Inbox,
};

const STDERR_BYTES: usize = 2000;

/// What the host holds for one instance.
pub(crate) struct Guest {
    pub runtime: Arc<Runtime>,
    pub plugin: Arc<Plugin>,
    /// Its chain ends with this plugin.
    pub caller: Caller,
    /// For a provider: the service that the user chose, and its key.
    pub model_service: Option<http::Grant>,
    pub inbox: Option<Inbox>,
    pub handles: HashMap<u64, Handle>,
    /// The end of its live output, while that may be the start of a secret.
    pub held_progress: String,
    approved: crate::scope::Approved,
    pub table: ResourceTable,
    pub budget: Budget,
    wasi: WasiCtx,
}

pub(crate) struct Budget {
    memory_left: usize,
    pub computed: Duration,
}

impl Guest {
    pub fn scope(&self) -> Scope {
        crate::scope::of(&self.runtime, &self.plugin, &self.caller, self.approved.clone())
    }

    /// A long-lived instance has waited, so its computing is counted anew.
    pub fn rested(&mut self) {
        if self.inbox.is_some() || self.model_service.is_some() {
            self.budget.computed = Duration::ZERO;
        }
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl Budget {
    /// Counts memory that the instance takes, or that the host takes for it.
    pub fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let left = self.memory_left.checked_sub(bytes);
        self.memory_left = left.ok_or_else(|| {
            wasmtime::Error::msg("it wanted more memory than its limit (limits.memory_mb)")
        })?;
        Ok(true)
    }

    pub fn give_back(&mut self, bytes: usize) {
        self.memory_left += bytes;
    }
}

impl ResourceLimiter for Budget {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take(desired - current)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take((desired - current).saturating_mul(size_of::<usize>()))
    }

    fn memories(&self) -> usize {
        16
    }
}

pub(crate) struct Instance {
    store: Store<Guest>,
    instance: Option<component::Instance>,
    stderr: Tail,
}

/// What most exports give: JSON, or an error.
type Answer = (Result<String, wit::types::Error>,);

impl Instance {
    /// WASI is there for the guest's standard library. It has clocks and randomness, but no files, sockets or environment.
    pub fn new(runtime: &Arc<Runtime>, plugin: &Arc<Plugin>, caller: &Caller) -> Result<Self> {
        let engine =
            runtime.engine.load(&plugin.code).map_err(|error| error.about(&plugin.name))?.engine();
        let stderr = Tail::default();
        let mut wasi = WasiCtx::builder();
        wasi.allow_tcp(false).allow_udp(false).stderr(stderr.clone());
        wasi.monotonic_clock(SessionClock(caller.session.clock().clone()));
        let limits = &plugin.manifest.limits;
        let guest = Guest {
            runtime: runtime.clone(),
            plugin: plugin.clone(),
            caller: caller.through(&plugin.name),
            model_service: None,
            inbox: None,
            handles: HashMap::new(),
            held_progress: String::new(),
            approved: Arc::default(),
            table: ResourceTable::new(),
            budget: Budget {
                memory_left: limits.memory_mb.saturating_mul(1 << 20),
                computed: Duration::ZERO,
            },
            wasi: wasi.build(),
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.budget);
        let seconds = limits.cpu_seconds;
        store.epoch_deadline_callback(move |mut store| {
            let computed = &mut store.data_mut().budget.computed;
            *computed += TICK;
            if computed.as_secs() >= seconds {
                wasmtime::bail!(
                    "it computed for {seconds} s without finishing (limits.cpu_seconds)"
                );
            }
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        Ok(Self { store, instance: None, stderr })
    }

    pub fn guest(&mut self) -> &mut Guest {
        self.store.data_mut()
    }

    /// Calls an export. After an error the instance is of no more use.
    pub async fn call<P, R>(&mut self, interface: &str, function: &str, params: P) -> Result<R>
    where
        P: ComponentNamedList + Lower + Send + Sync,
        R: ComponentNamedList + Lift + Send + Sync + 'static,
    {
        let Self { store, instance, stderr } = self;
        let (runtime, plugin) = (store.data().runtime.clone(), store.data().plugin.clone());
        let linked = runtime.engine.load(&plugin.code)?;
        store.set_epoch_deadline(1);
        let work = async {
            let export = papr_compiler::export(linked.component(), interface, function)?;
            let instance = match instance {
                Some(instance) => instance,
                None => instance.insert(linked.instantiate_async(&mut *store).await?),
            };
            anyhow::Ok(
                instance
                    .get_typed_func::<P, R>(&mut *store, export)?
                    .call_async(&mut *store, params)
                    .await?,
            )
        };
        runtime.engine.ticking(linked.engine(), work).await.map_err(|error| {
            let said = String::from_utf8_lossy(&stderr.0.lock()).trim().to_owned();
            let message = format!("The plugin `{}` failed: {error:#}\n{said}", plugin.name);
            tracing::warn!("{message}");
            Error::failed(message.trim_end())
        })
    }
}

impl Runtime {
    /// Calls an export that gives JSON, in a fresh instance.
    pub async fn call<P>(
        self: &Arc<Self>,
        plugin: &Arc<Plugin>,
        caller: &Caller,
        export: [&str; 2],
        params: P,
    ) -> Result<String>
    where
        P: ComponentNamedList + Lower + Send + Sync,
    {
        let mut instance = Instance::new(self, plugin, caller)?;
        let call = async { Ok(instance.call::<P, Answer>(export[0], export[1], params).await?.0?) };
        let answer = in_time(plugin, caller, call).await;
        let held = &instance.guest().held_progress;
        if !held.is_empty() {
            caller.progress(self.masker().mask(held).into());
        }
        answer
    }
}

/// Holds a call to the plugin's time limit.
pub(crate) async fn in_time<T>(
    plugin: &Plugin,
    caller: &Caller,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    let seconds = plugin.manifest.limits.seconds;
    tokio::select! {
        biased;
        result = call => result,
        () = caller.session.clock().sleep(Duration::from_secs(seconds)), if seconds > 0 => {
            Err(Error::timeout(format!("The plugin `{}` was stopped after {seconds} s (limits.seconds).", plugin.name)))
        }
    }
}

/// So that a guest's own deadlines also stand still while the user is being asked.
struct SessionClock(Arc<Clock>);

impl HostMonotonicClock for SessionClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.0.now().as_nanos() as u64
    }
}

/// The end of a guest's standard error, where a panic leaves its message.
#[derive(Clone, Default)]
struct Tail(Arc<Mutex<Vec<u8>>>);

impl IsTerminal for Tail {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Tail {
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl tokio::io::AsyncWrite for Tail {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<std::io::Result<usize>> {
        let mut tail = self.0.lock();
        tail.extend_from_slice(bytes);
        let excess = tail.len().saturating_sub(STDERR_BYTES);
        tail.drain(..excess);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
