//! The log file, from which known secrets are kept out.

use std::{fs::File, io::Write, path::PathBuf, sync::OnceLock};

use parking_lot::Mutex;
use tracing::Level;

/// At this size the file is set aside as papr.old.log, and a new one begun.
const MAX_BYTES: u64 = 5 << 20;

static SECRETS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static FILE: OnceLock<Option<File>> = OnceLock::new();

pub(crate) fn redact(secret: &str) {
    let mut secrets = SECRETS.lock();
    if secret.len() >= 4 && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.to_owned());
    }
}

pub(crate) fn for_each_secret(mut act: impl FnMut(&str)) {
    SECRETS.lock().iter().for_each(|secret| act(secret));
}

/// The file is opened when the first line is written.
pub(crate) fn start(path: PathBuf) {
    let level = crate::config::variable("PAPR_LOG")
        .and_then(|level| level.parse().ok())
        .unwrap_or(Level::INFO);
    // A second kernel in one process shares the first one's log.
    drop(
        tracing_subscriber::fmt()
            .with_max_level(level)
            .with_writer(move || Line(path.clone()))
            .try_init(),
    );
}

struct Line(PathBuf);

impl Line {
    fn open(&self) -> Option<File> {
        crate::places::create_private_folder(self.0.parent()?).ok()?;
        if self.0.metadata().is_ok_and(|metadata| metadata.len() > MAX_BYTES) {
            std::fs::rename(&self.0, self.0.with_extension("old.log")).ok()?;
        }
        File::options().create(true).append(true).open(&self.0).ok()
    }
}

impl Write for Line {
    /// Gets each line whole. A log that cannot be written stops nothing.
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(line).into_owned();
        let text =
            SECRETS.lock().iter().fold(text, |text, secret| text.replace(secret, "[redacted]"));
        if let Some(mut file) = FILE.get_or_init(|| self.open()).as_ref() {
            drop(file.write_all(text.as_bytes()));
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
