//! Child processes in the OS sandbox. docs/sandbox.md says what they can reach.

mod blocked;
mod committed;
mod environment;
mod files;
mod gate;
mod grant;
mod launch;
mod loopback;
mod packages;
mod proxy;
mod running;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use grant::Grant;
use papr_protocol::{Error, Result, Right};
use parking_lot::Mutex;
use running::Process;

use crate::Scope;

/// The most that may run at once in a session, and how many ended jobs are remembered.
const MOST_PROCESSES: usize = 64;

/// Between TERM and KILL. A server gets time to save its data; a cancel must take effect at once.
const JOB_GRACE: Duration = Duration::from_secs(2);
const BRIEF_GRACE: Duration = Duration::from_millis(40);

#[derive(Debug, Clone, Default)]
pub struct Command {
    pub argv: Vec<String>,
    /// By default, where Papr was started.
    pub folder: Option<String>,
    pub env: Vec<(String, String)>,
    pub stdin: bool,
    pub merge_output: bool,
    pub background: bool,
    /// Rights to ask the user for first.
    pub needs: Vec<Right>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Stdout,
    Stderr,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Output {
    pub bytes: Vec<u8>,
    /// How many bytes before these were dropped, because nobody read them in time.
    pub skipped: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Exit {
    pub code: i32,
    /// What the sandbox refused it, each as the right that would allow it.
    pub blocked: Vec<Right>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Job {
    pub handle: u64,
    pub argv: Vec<String>,
    pub exit: Option<Exit>,
}

/// A session's processes. It starts nothing until the first of them, and dropping it ends them all.
#[derive(Default)]
pub struct Processes {
    launcher: Arc<launch::Launcher>,
    table: Mutex<BTreeMap<u64, Arc<Process>>>,
}

impl Processes {
    /// For another session, whose commands share this one's loopback and temporary folder.
    pub fn beside(&self) -> Self {
        Self { launcher: self.launcher.clone(), table: Mutex::default() }
    }

    /// Asks for what the command needs, and starts it under `handle`, which the caller has not used before.
    pub async fn spawn(
        &self,
        handle: u64,
        scope: &Scope,
        grant: &Grant,
        command: Command,
    ) -> Result<()> {
        {
            let mut table = self.table.lock();
            let ended: Vec<u64> = table
                .iter()
                .filter(|(_, job)| job.background && job.is_gone())
                .map(|(handle, _)| *handle)
                .collect();
            for old in ended.iter().rev().skip(MOST_PROCESSES) {
                table.remove(old);
            }
            if table.values().filter(|process| !process.is_gone()).count() >= MOST_PROCESSES {
                return Err(Error::too_large(format!(
                    "{MOST_PROCESSES} processes already run in this session. Stop some of them first"
                )));
            }
        }
        let process = self.launcher.launch(scope, grant, command).await?;
        self.table.lock().insert(handle, Arc::new(process));
        Ok(())
    }

    /// What has come since the last read.
    pub fn read(&self, plugin: &str, handle: u64, channel: Channel) -> Result<Output> {
        Ok(self.get(plugin, handle)?.read(channel))
    }

    /// None closes its input.
    pub async fn write(&self, plugin: &str, handle: u64, bytes: Option<&[u8]>) -> Result<()> {
        self.get(plugin, handle)?.write(bytes).await
    }

    pub fn status(&self, plugin: &str, handle: u64) -> Result<Option<Exit>> {
        Ok(self.get(plugin, handle)?.exit())
    }

    /// Waits until there is output to read or the process has ended. None if the plugin has no such process.
    pub fn ready(&self, plugin: &str, handle: u64) -> Option<impl Future<Output = ()> + use<>> {
        let process = self.get(plugin, handle).ok()?;
        Some(async move { process.ready().await })
    }

    /// Ends it and all that it started, and waits for that.
    pub async fn stop(&self, plugin: &str, handle: u64) -> Result<()> {
        let process = self.get(plugin, handle)?;
        process.stop(if process.background { JOB_GRACE } else { BRIEF_GRACE }).await;
        Ok(())
    }

    /// The plugin's background processes.
    pub fn jobs(&self, plugin: &str) -> Vec<Job> {
        let table = self.table.lock();
        let jobs =
            table.iter().filter(|(_, process)| process.background && *process.plugin == *plugin);
        jobs.map(|(handle, job)| Job { handle: *handle, argv: job.argv.clone(), exit: job.exit() })
            .collect()
    }

    /// Forgets a foreground process whose call has ended, and ends it if it still runs.
    pub fn release(&self, handle: u64) {
        self.table.lock().remove(&handle);
    }

    /// Stops the processes that hold more than the session now does.
    pub async fn narrow(&self, may_write: bool, rights: &[Right]) {
        self.stop_where(|process| process.exceeds(may_write, rights)).await;
    }

    /// Stops them all.
    pub async fn close(&self) {
        self.stop_where(|_| true).await;
        self.table.lock().clear();
    }

    async fn stop_where(&self, chosen: impl Fn(&Process) -> bool) {
        let processes: Vec<_> =
            self.table.lock().values().filter(|process| chosen(process)).cloned().collect();
        futures::future::join_all(processes.iter().map(|process| process.stop(BRIEF_GRACE))).await;
    }

    fn get(&self, plugin: &str, handle: u64) -> Result<Arc<Process>> {
        let process =
            self.table.lock().get(&handle).filter(|process| *process.plugin == *plugin).cloned();
        process.ok_or_else(|| {
            Error::not_found(format!("There is no process {handle} in this session"))
        })
    }
}
