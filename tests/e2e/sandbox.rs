//! The OS sandbox, on the real program: as root and as an ordinary user, with user namespaces and without.
#![cfg(target_os = "linux")]

mod files;
mod grants;
mod lifetime;
mod machine;
mod network;
mod registries;
mod repositories;
mod work;
