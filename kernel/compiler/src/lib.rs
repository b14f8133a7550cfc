//! Turns a plugin's component into machine code, and reads what it offers.
//!
//! The build does this for the bundled plugins and `papr` for installed ones, so a normal start compiles nothing.

use std::{sync::mpsc, time::Duration};

use anyhow::{Context, Result};
use wasmtime::{
    Config, Engine, Store, StoreLimits, StoreLimitsBuilder,
    component::{
        Component, ComponentExportIndex, Linker, ResourceTable, ResourceType, types::ComponentItem,
    },
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

/// The version of the package `papr:plugin`.
pub const API: &str = "0.1.0";
const DESCRIBE_WITHIN: Duration = Duration::from_secs(10);

/// A plugin that is part of the program.
pub struct Bundled {
    /// Its plugin.toml, as JSON.
    pub manifest: &'static str,
    /// JSON `Description`.
    pub description: &'static str,
    pub digest: &'static str,
    pub code: &'static [u8],
}

pub struct Compiled {
    pub code: Vec<u8>,
    /// JSON `Description`.
    pub description: String,
}

/// The settings that compiled code is tied to.
pub fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).generate_address_map(false).wasm_backtrace_max_frames(None);
    // Only Windows needs it, and registering it slows every load.
    config.native_unwind_info(cfg!(windows));
    config
}

pub fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}

/// Differs between engines that cannot load each other's code.
pub fn fingerprint(engine: &Engine) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!(
        "{:016x}",
        BuildHasherDefault::<DefaultHasher>::default()
            .hash_one(engine.precompile_compatibility_hash())
    )
}

/// An engine whose code runs on every common processor of that target, or with none, on this one.
pub fn engine_for(target: Option<&str>) -> Result<Engine> {
    let mut config = config();
    if let Some(target) = target {
        config.target(target)?;
        if target.starts_with("x86_64") {
            for feature in ["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"] {
                // SAFETY: these only choose instructions, and loading checks that the processor has them.
                unsafe { config.cranelift_flag_enable(feature) };
            }
        }
    }
    Ok(Engine::new(&config)?)
}

pub fn compile(wasm: &[u8], target: Option<&str>) -> Result<Compiled> {
    let code = engine_for(target)?.precompile_component(wasm)?;
    let engine = engine_for(None)?;
    // SAFETY: the code was just made. Code for another target is refused here, and compiled again to be described.
    let component = unsafe { Component::deserialize(&engine, &code) }
        .or_else(|_| Component::new(&engine, wasm))?;
    Ok(Compiled { description: describe(&engine, &component)?, code })
}

/// A function of one of the API's interfaces.
pub fn export(
    component: &Component,
    interface: &str,
    function: &str,
) -> Result<ComponentExportIndex> {
    let name = format!("papr:plugin/{interface}@{API}");
    let found = component
        .get_export_index(None, &name)
        .and_then(|at| component.get_export_index(Some(&at), function));
    found.with_context(|| format!("it does not export `{function}` of {name}"))
}

struct Bare(WasiCtx, ResourceTable, StoreLimits);

impl WasiView for Bare {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

/// Wasmtime's own way to do this would also replace WASI wherever the component names another patch version.
fn refuse_own_imports(linker: &mut Linker<Bare>, component: &Component) -> Result<()> {
    let engine = component.engine();
    for (name, import) in
        component.component_type().imports(engine).filter(|(name, _)| name.starts_with("papr:"))
    {
        let ComponentItem::ComponentInstance(interface) = import.ty else { continue };
        let mut instance = linker.instance(name)?;
        for (name, item) in interface.exports(engine) {
            match item.ty {
                ComponentItem::ComponentFunc(_) => {
                    instance.func_new(name, |_, _, _, _| {
                        Err(wasmtime::Error::msg("it can use no import"))
                    })?;
                }
                ComponentItem::Resource(_) => {
                    instance.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))?
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// Runs the component's `describe`. Nothing else may tick this engine.
pub fn describe(engine: &Engine, component: &Component) -> Result<String> {
    let describe = export(component, "about", "describe")?;
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    refuse_own_imports(&mut linker, component)?;
    let limits = StoreLimitsBuilder::new().memory_size(512 << 20).build();
    let mut store =
        Store::new(engine, Bare(WasiCtx::builder().build(), ResourceTable::new(), limits));
    store.limiter(|bare| &mut bare.2);
    store.set_epoch_deadline(1);
    let (_finished, watch) = mpsc::channel::<()>();
    let engine = engine.clone();
    std::thread::spawn(move || {
        watch.recv_timeout(DESCRIBE_WITHIN).inspect_err(|_| engine.increment_epoch())
    });
    let call = async {
        let instance = linker.instantiate_async(&mut store, component).await?;
        instance
            .get_typed_func::<(), (String,)>(&mut store, describe)?
            .call_async(&mut store, ())
            .await
    };
    Ok(futures::executor::block_on(call)
        .map_err(anyhow::Error::from)
        .context("its `describe` failed")?
        .0)
}
