//! Child processes in the OS sandbox, of the programs that the manifest's `[process]` lists.

use std::time::{Duration, Instant};

use papr_protocol::{Error, Result};

pub use crate::wit::process::{Channel, Command, Exit, Job, Output, jobs};
use crate::{host::Handle, wit::process};

/// The most that [`Command::output`] keeps of each channel.
const KEPT_BYTES: usize = 4 << 20;

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// What the sandbox refused it, each as the right that would allow it.
    pub blocked: Vec<String>,
}

impl Command {
    pub fn new<S: Into<String>>(argv: impl IntoIterator<Item = S>) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            folder: None,
            env: Vec::new(),
            stdin: false,
            merge_output: false,
            background: false,
            needs: Vec::new(),
        }
    }

    pub fn spawn(&self) -> Result<Child> {
        Ok(Child(process::spawn(self)?))
    }

    /// Runs it to its end with this input, and gives the first 4 MB of each channel.
    pub fn output(mut self, input: &str, timeout: Duration) -> Result<Finished> {
        self.stdin = !input.is_empty();
        let child = self.spawn()?;
        let deadline = Instant::now() + timeout;
        if self.stdin {
            // A program need not read its input.
            let _ = child.write(input.as_bytes()).and_then(|()| child.close_input());
        }
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        loop {
            let exit = child.status()?;
            for (channel, kept) in [(Channel::Stdout, &mut stdout), (Channel::Stderr, &mut stderr)]
            {
                kept.extend(child.read(channel)?.bytes);
                kept.truncate(KEPT_BYTES);
            }
            if let Some(exit) = exit {
                let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
                return Ok(Finished {
                    code: exit.code,
                    stdout: text(&stdout),
                    stderr: text(&stderr),
                    blocked: exit.blocked,
                });
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                child.stop()?;
                return Err(Error::timeout(format!(
                    "it was stopped after {} s",
                    timeout.as_secs()
                )));
            };
            crate::host::wait(&[child.0], Some(left));
        }
    }
}

/// The handle is ready when there is output to read, or the process has ended.
#[derive(Clone, Copy)]
pub struct Child(pub Handle);

impl Child {
    /// What has come since the last read. Never blocks.
    pub fn read(self, channel: Channel) -> Result<Output> {
        Ok(process::read(self.0, channel)?)
    }

    pub fn write(self, bytes: &[u8]) -> Result<()> {
        Ok(process::write(self.0, Some(bytes))?)
    }

    pub fn close_input(self) -> Result<()> {
        Ok(process::write(self.0, None)?)
    }

    /// None while it runs. Once it has ended, one more read gives the last of its output.
    pub fn status(self) -> Result<Option<Exit>> {
        Ok(process::status(self.0)?)
    }

    /// Ends it and all that it started.
    pub fn stop(self) -> Result<()> {
        Ok(process::stop(self.0)?)
    }
}
