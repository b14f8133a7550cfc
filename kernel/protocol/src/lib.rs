//! The types that Papr's kernel, hosts and plugins exchange, and nothing that acts on them.
//!
//! Everything here travels as JSON that tolerates unknown fields, so adding an optional field breaks nobody.

mod approval;
mod error;
mod event;
mod git;
mod hook;
#[cfg(feature = "image")]
mod image;
mod item;
mod model;
// Plugins have no use for what hosts ask.
#[cfg(not(target_family = "wasm"))]
pub mod request;
mod rewind;
mod session;
mod session_call;
mod tool;

pub use approval::*;
pub use error::*;
pub use event::*;
pub use git::*;
pub use hook::*;
#[cfg(feature = "image")]
pub use image::image;
pub use item::*;
pub use model::*;
pub use rewind::*;
pub use session::*;
pub use session_call::*;
pub use tool::*;

/// Gives each type the derives that every protocol type has.
macro_rules! wire {
    ($($type:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        $type
    )*};
}
pub(crate) use wire;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
