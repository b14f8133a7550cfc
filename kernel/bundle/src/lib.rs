//! The bundled plugins, which the build makes from the sources in plugins/.

use papr_compiler::Bundled;

/// Code that starts on a page can run where it lies.
#[repr(C, align(4096))]
struct Page<T>(T);

pub static PLUGINS: &[Bundled] = include!(concat!(env!("OUT_DIR"), "/plugins.rs"));
