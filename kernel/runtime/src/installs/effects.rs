//! The log of what an installed plugin has asked of the host, and of what it was refused.

use std::{fs, io::Write, path::PathBuf, sync::Arc};

use papr_capabilities::Places;
use papr_protocol::{ErrorKind, Result};

use super::index;
use crate::{guest::Guest, places::read_optional, plugin::Plugin, runtime::Runtime};

/// At this size the log is set aside, in place of the one before it.
const MAX_BYTES: u64 = 1 << 20;
const LINE_CHARS: usize = 300;
const SHOWN_LINES: usize = 200;

/// Written when it is dropped, so that a call which is cancelled leaves its line too.
pub(crate) struct Effect(Option<(PathBuf, String)>);

impl Effect {
    /// For a bundled plugin, this does nothing.
    pub fn begin(runtime: &Arc<Runtime>, plugin: &Plugin, what: impl FnOnce() -> String) -> Self {
        Self(plugin.keeps_effects.then(|| {
            let what = what();
            let what: String = runtime.masker().mask(&what).chars().take(LINE_CHARS).collect();
            (file(&runtime.places, &plugin.identity), what.replace(char::is_control, " "))
        }))
    }

    pub fn end<T>(mut self, result: Result<T>) -> Result<T> {
        if let (Some((_, what)), Err(error)) = (&mut self.0, &result) {
            *what += if error.kind == ErrorKind::Denied { " (denied)" } else { " (failed)" };
        }
        result
    }
}

impl Drop for Effect {
    fn drop(&mut self) {
        let Some((path, what)) = &self.0 else { return };
        if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_BYTES) {
            fs::rename(path, path.with_extension("old.log")).ok();
        }
        let line = format!("{:.0} {what}\n", jiff::Timestamp::now());
        let log = fs::File::options().create(true).append(true).open(path);
        // A log that cannot be written stops nothing.
        log.and_then(|mut log| log.write_all(line.as_bytes())).ok();
    }
}

impl Guest {
    pub fn effect(&self, what: impl FnOnce() -> String) -> Effect {
        Effect::begin(&self.runtime, &self.plugin, what)
    }
}

fn file(places: &Places, identity: &str) -> PathBuf {
    index::folder(places).join(format!("{identity}.log"))
}

/// Oldest first.
pub(super) fn latest(places: &Places, identity: &str) -> Result<Vec<String>> {
    let path = file(places, identity);
    let both = [read_optional(&path.with_extension("old.log"))?, read_optional(&path)?];
    let bytes = both.map(Option::unwrap_or_default).concat();
    let text = String::from_utf8_lossy(&bytes);
    let mut lines: Vec<_> = text.lines().rev().take(SHOWN_LINES).map(String::from).collect();
    lines.reverse();
    Ok(lines)
}
