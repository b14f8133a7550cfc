//! The host's side of the plugin API: one file for each interface, which checks the grant and calls a capability.

mod fs;
mod git;
mod host;
mod http;
pub(crate) mod process;
mod sessions;
mod storage;
mod ui;

use std::sync::atomic::{AtomicU64, Ordering};

use papr_protocol::{Error, ErrorKind, Result};
use wasmtime::component::{HasSelf, Linker};

use crate::guest::Guest;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        interfaces: "
            import papr:plugin/host@0.1.0;
            import papr:plugin/ui@0.1.0;
            import papr:plugin/fs@0.1.0;
            import papr:plugin/process@0.1.0;
            import papr:plugin/http@0.1.0;
            import papr:plugin/git@0.1.0;
            import papr:plugin/storage@0.1.0;
            import papr:plugin/sessions@0.1.0;
            import papr:plugin/inbox@0.1.0;
        ",
        imports: { "papr:plugin/http.[constructor]buffer": async | trappable, default: async },
        with: { "papr:plugin/http.buffer": super::http::Buffer },
    });
}
pub(crate) use bindings::papr::plugin as wit;

/// What most imports give.
type Answer<T> = Result<T, wit::types::Error>;

pub(crate) fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    type Data = HasSelf<Guest>;
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    wit::host::add_to_linker::<_, Data>(linker, |guest| guest)?;
    wit::ui::add_to_linker::<_, Data>(linker, |guest| guest)?;
    wit::fs::add_to_linker::<_, Data>(linker, |guest| guest)?;
    wit::process::add_to_linker::<_, Data>(linker, |guest| guest)?;
    wit::http::add_to_linker::<_, Data>(linker, |guest| guest)?;
    wit::git::add_to_linker::<_, Data>(linker, |guest| guest)?;
    wit::storage::add_to_linker::<_, Data>(linker, |guest| guest)?;
    wit::sessions::add_to_linker::<_, Data>(linker, |guest| guest)?;
    wit::inbox::add_to_linker::<_, Data>(linker, |guest| guest)
}

/// The handle of a service's inbox.
pub(crate) const INBOX: u64 = u64::MAX;
const MAX_HANDLES: usize = 256;

/// Something slow that belongs to one instance, and ends with it.
pub(crate) enum Handle {
    Exchange(Box<papr_capabilities::http::Exchange>),
    Work(sessions::Work),
    Process(process::Started),
}

impl Guest {
    fn add_handle(&mut self, handle: Handle) -> Result<u64> {
        // Far above the numbers of processes, which belong to the session.
        static NEXT: AtomicU64 = AtomicU64::new(1 << 48);
        if self.handles.len() >= MAX_HANDLES {
            return Err(Error::too_large(format!(
                "a plugin may have {MAX_HANDLES} requests and calls open at once"
            )));
        }
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        self.handles.insert(id, handle);
        Ok(id)
    }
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
