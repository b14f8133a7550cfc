//! Child processes, which belong to the session that a call is for.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use papr_capabilities::process::{self, Processes};
use papr_core::{Caller, Session};
use papr_protocol::Result;
use parking_lot::Mutex;

use super::{
    Answer, Handle, MAX_HANDLES,
    wit::{
        self,
        process::{Channel, Command, Exit, Job, Output},
    },
};
use crate::guest::Guest;

/// The processes of each session that has started any.
#[derive(Default)]
pub(crate) struct BySession(Mutex<HashMap<String, Owned>>);

type Owned = (Arc<Session>, Arc<Processes>);

impl BySession {
    fn of(&self, session: &Arc<Session>) -> Arc<Processes> {
        // A sub-agent finds the servers and temporary files of the session that it works for.
        let root =
            Some(session.root()).filter(|root| root.id() != session.id()).map(|root| self.of(root));
        let fresh = || {
            (session.clone(), Arc::new(root.map_or_else(Processes::default, |root| root.beside())))
        };
        self.0.lock().entry(session.id().into()).or_insert_with(fresh).1.clone()
    }

    /// A session's loss of a right may be another's too, so all are looked at.
    pub async fn narrow(&self) {
        let all: Vec<_> = self.0.lock().values().cloned().collect();
        for (session, processes) in all {
            processes.narrow(Caller::new(&session).may_write(), &session.rights()).await;
        }
    }

    pub async fn close(&self, session: &Session) {
        let closed = self.0.lock().remove(session.id());
        if let Some((_, processes)) = closed {
            processes.close().await;
        }
    }
}

/// A process that this instance started. One in the foreground ends with the instance.
pub(crate) struct Started {
    processes: Arc<Processes>,
    foreground: Option<u64>,
}

impl Drop for Started {
    fn drop(&mut self) {
        self.foreground.into_iter().for_each(|handle| self.processes.release(handle));
    }
}

impl Guest {
    /// A service's process stays with the session for which it was started, whichever it acts for now.
    pub(super) fn processes(&self, handle: Option<u64>) -> Arc<Processes> {
        match handle.and_then(|handle| self.handles.get(&handle)) {
            Some(Handle::Process(started)) => started.processes.clone(),
            _ => self.runtime.processes.of(&self.caller.session),
        }
    }
}

impl wit::process::Host for Guest {
    async fn spawn(&mut self, command: Command) -> Answer<u64> {
        // People and models read the numbers of jobs, so those are small.
        static NEXT_JOB: AtomicU64 = AtomicU64::new(1);
        static NEXT_OTHER: AtomicU64 = AtomicU64::new(1 << 32);

        let Command { argv, folder, env, stdin, merge_output, background, needs } = command;
        self.runtime.prepare_masks(&self.plugin, &argv)?;
        let effect = self.effect(|| format!("run {}", argv.join(" ")));
        let needs = needs.iter().map(|need| need.parse()).collect::<Result<_>>()?;
        let mut command =
            process::Command { argv, folder, env, stdin, merge_output, background, needs };
        if let Some((endpoint, inbox)) = self.plugin.endpoint.as_ref().zip(self.inbox.as_ref()) {
            // All sessions share a server, so it must not end with the one that first needed it.
            (command, self.caller) = (endpoint.command()?, inbox.home.clone());
        }
        if self.handles.len() >= MAX_HANDLES / 2 {
            let plugin = &self.plugin.name;
            self.handles.retain(|id, handle| match handle {
                Handle::Process(started) => started.processes.status(plugin, *id) == Ok(None),
                _ => true,
            });
        }
        let handle =
            if background { &NEXT_JOB } else { &NEXT_OTHER }.fetch_add(1, Ordering::Relaxed);
        let (processes, scope, plugin) = (self.processes(None), self.scope(), self.plugin.clone());
        effect.end(processes.spawn(handle, &scope, &plugin.manifest.process, command).await)?;
        let started = Started { processes, foreground: (!background).then_some(handle) };
        self.handles.insert(handle, Handle::Process(started));
        Ok(handle)
    }

    async fn read(&mut self, handle: u64, channel: Channel) -> Answer<Output> {
        let channel = match channel {
            Channel::Stdout => process::Channel::Stdout,
            Channel::Stderr => process::Channel::Stderr,
        };
        let process::Output { bytes, skipped } =
            self.processes(Some(handle)).read(&self.plugin.name, handle, channel)?;
        Ok(Output { bytes, skipped })
    }

    async fn write(&mut self, handle: u64, bytes: Option<Vec<u8>>) -> Answer<()> {
        let processes = self.processes(Some(handle));
        let plugin = self.plugin.name.clone();
        tokio::select! {
            biased;
            written = processes.write(&plugin, handle, bytes.as_deref()) => Ok(written?),
            () = self.abandoned() => Err(papr_protocol::Error::timeout("The process is not reading its input").into()),
        }
    }

    async fn status(&mut self, handle: u64) -> Answer<Option<Exit>> {
        let ended = self.processes(Some(handle)).status(&self.plugin.name, handle)?;
        // One that succeeded did without.
        for need in ended.iter().filter(|ended| ended.code != 0).flat_map(|ended| &ended.blocked) {
            self.caller.blocked(need.clone());
        }
        Ok(ended.map(exit))
    }

    async fn stop(&mut self, handle: u64) -> Answer<()> {
        let processes = self.processes(Some(handle));
        Ok(processes.stop(&self.plugin.name, handle).await?)
    }

    async fn jobs(&mut self) -> Vec<Job> {
        let job = |job: process::Job| Job {
            process: job.handle,
            argv: job.argv,
            exit: job.exit.map(exit),
        };
        self.processes(None).jobs(&self.plugin.name).into_iter().map(job).collect()
    }
}

fn exit(process::Exit { code, blocked }: process::Exit) -> Exit {
    Exit { code, blocked: blocked.iter().map(ToString::to_string).collect() }
}
