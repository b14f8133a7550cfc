//! Settings, the log file, and waiting for slow things. Needs no grant.

use std::time::Duration;

use papr_protocol::{Error, Result};
use serde::de::DeserializeOwned;

pub use crate::wit::host::{log, today, trusted};
pub use crate::wit::types::Handle;

/// The plugin's settings: the manifest's defaults under the user's values.
pub fn settings<T: DeserializeOwned>() -> Result<T> {
    serde_json::from_str(&crate::wit::host::settings())
        .map_err(|error| Error::invalid(error).about("plugin settings"))
}

/// Blocks until one of the handles has something to give, and returns it; none after the timeout.
pub fn wait(handles: &[Handle], timeout: Option<Duration>) -> Option<Handle> {
    crate::wit::host::wait(
        handles,
        timeout.map(|timeout| timeout.as_micros().div_ceil(1000) as u64),
    )
}
