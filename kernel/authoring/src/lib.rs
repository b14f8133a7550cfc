//! Makes, builds and packs a plugin's project. It knows nothing of grants, or of what is installed.

pub mod archive;
mod project;
mod recipe;

use std::collections::BTreeMap;

pub use project::{TEMPLATES, check_name, create, read_sources, write_files};
pub use recipe::Recipe;

pub const MANIFEST: &str = "plugin.toml";
pub const COMPONENT: &str = "plugin.wasm";

/// The most that a plugin's sources or its archive may hold.
const MAX_BYTES: u64 = 200 << 20;

/// Contents, by relative path.
pub type Files = BTreeMap<String, Vec<u8>>;

/// The files that Papr was built with below this folder of its repository, by their paths in that folder.
fn embedded(folder: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    static FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));
    FILES.iter().filter_map(move |(path, text)| Some((path.strip_prefix(folder)?, *text)))
}
