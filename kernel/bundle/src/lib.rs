//! The bundled plugins, which the build makes from the sources in plugins/.

use papr_compiler::Bundled;

pub static PLUGINS: &[Bundled] = include!(concat!(env!("OUT_DIR"), "/plugins.rs"));
