//! Write Papr plugins in Rust.
//!
//! ```ignore
//! use papr::prelude::*;
//!
//! /// Count a file's lines.
//! #[derive(Deserialize, JsonSchema)]
//! struct Lines {
//!     /// The file to count.
//!     path: String,
//! }
//!
//! fn lines(args: Lines) -> Result<String> {
//!     Ok(papr::fs::read_text(&args.path)?.lines().count().to_string())
//! }
//!
//! papr::export!(Plugin::new().tool(Tool::new("lines", lines).read_only()));
//! ```

mod exports;
#[cfg(feature = "front-matter")]
pub mod front_matter;
pub mod fs;
pub mod git;
pub mod host;
pub mod http;
pub mod inbox;
mod plugin;
pub mod process;
pub mod provider;
mod schema;
pub mod session;
pub mod storage;
pub mod ui;

#[doc(hidden)]
pub use exports::{Define, Exports};
pub use papr_protocol::{self as protocol, Error, ErrorKind, Result};
pub use plugin::{Plugin, Tool};
pub use {schemars, serde, serde_json};

/// What nearly every plugin uses.
pub mod prelude {
    pub use papr_protocol::{
        CommandOutput, Error, ErrorKind, Hook, HookReply, Mode, Result, ToolOutput,
    };
    pub use schemars::{self, JsonSchema};
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    pub use crate::{Plugin, Tool};
}

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_bindings",
        default_bindings_module: "papr::bindings",
    });
}
use bindings::papr::plugin as wit;

/// Makes a [`Plugin`] the component's exports. The expression is evaluated anew for each call.
#[macro_export]
macro_rules! export {
    ($plugin:expr) => {
        #[doc(hidden)]
        pub struct PaprPlugin;

        impl $crate::Define for PaprPlugin {
            fn plugin() -> $crate::Plugin {
                $plugin
            }
        }

        // A native build is for unit tests, and its linker refuses the exports' names.
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exports = $crate::Exports<PaprPlugin>;
    $crate::bindings::export_bindings!(Exports with_types_in $crate::bindings);
        };
    };
}

macro_rules! convert_errors {
    ($($kind:ident),*) => {
        impl From<wit::types::Error> for Error {
            fn from(error: wit::types::Error) -> Self {
                let kind = match error.kind { $(wit::types::ErrorKind::$kind => ErrorKind::$kind),* };
                Self { kind, message: error.message }
            }
        }

        impl From<Error> for wit::types::Error {
            fn from(error: Error) -> Self {
                let kind = match error.kind { $(ErrorKind::$kind => wit::types::ErrorKind::$kind),* };
                Self { kind, message: error.message }
            }
        }
    };
}
convert_errors!(Denied, NotFound, Conflict, Invalid, TooLarge, Timeout, Failed);
