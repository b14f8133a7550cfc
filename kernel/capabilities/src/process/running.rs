//! A started process: its output, its end, and the answers to what its supervisor asks.

use std::{
    collections::{HashMap, VecDeque},
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use papr_protocol::{Error, Result, Right};
use papr_sandbox::{Access, Endpoint, Order, Orders, Policy, Report, Reports};
use tokio::{
    io::AsyncWriteExt,
    net::unix::pipe,
    sync::{Mutex, watch},
    task::AbortHandle,
};

use super::{
    Channel, Command, Exit, Output, blocked::Detective, committed::Committed, gate::Gate,
    launch::Site, loopback::Server,
};
use crate::{Scope, scope::Ticket};

/// The most unread output that is kept of each channel. Older bytes are dropped.
const KEPT_BYTES: usize = 4 << 20;

/// How much of the output's end is searched for complaints.
const TAIL_BYTES: usize = 16 << 10;

/// Where the C library looks up users. They give no access to anything.
const USER_DATABASES: [&str; 2] = ["/run/systemd/userdb", "/var/lib/sss/pipes/nss"];

/// Programs try these and carry on without. Name lookups could carry data out, so those need the whole network.
const NAME_SERVICES: [&str; 2] = ["/run/nscd", "/run/systemd/resolve"];

#[derive(Default)]
struct State {
    unread: [(VecDeque<u8>, u64); 2],
    tail: VecDeque<u8>,
    exit: Option<Exit>,
    /// All that it started has ended too.
    gone: bool,
}

impl State {
    fn push(&mut self, channel: usize, bytes: &[u8]) {
        let (unread, skipped) = &mut self.unread[channel];
        unread.extend(bytes);
        *skipped += unread.drain(..unread.len().saturating_sub(KEPT_BYTES)).len() as u64;
        self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }
}

/// Dropping it ends the process and all that it started.
pub struct Process {
    pub plugin: Arc<str>,
    pub argv: Vec<String>,
    pub background: bool,
    input: Mutex<Option<pipe::Sender>>,
    watcher: Arc<Watcher>,
    task: AbortHandle,
}

/// What accompanies a process while it runs.
pub struct Watch {
    pub gate: Arc<Gate>,
    pub proxy: Option<Server>,
    pub detective: Option<Detective>,
    pub ticket: Option<Ticket>,
}

struct Watcher {
    ticket: parking_lot::Mutex<Option<Ticket>>,
    state: watch::Sender<State>,
    orders: Mutex<Orders>,
    /// Standard output, and standard error unless it is merged into that.
    pipes: Vec<pipe::Receiver>,
    site: Arc<Site>,
    gate: Arc<Gate>,
    policy: Policy,
    detective: Option<Detective>,
    committed: Option<Committed>,
}

impl Process {
    pub async fn start(
        scope: &Scope,
        command: &Command,
        spec: papr_sandbox::Command,
        site: Arc<Site>,
        Watch { gate, proxy, detective, ticket }: Watch,
    ) -> Result<Self> {
        let (input, stdin) = match command.stdin {
            true => io::pipe().and_then(|(theirs, ours)| {
                Ok((Some(pipe::Sender::from_owned_fd(ours.into())?), theirs.into()))
            })?,
            false => (None, OwnedFd::from(File::open("/dev/null")?)),
        };
        let mut pipes = Vec::new();
        let mut output = || -> io::Result<OwnedFd> {
            let (ours, theirs) = io::pipe()?;
            pipes.push(pipe::Receiver::from_owned_fd(ours.into())?);
            Ok(theirs.into())
        };
        let stdout = output()?;
        let stderr = if command.merge_output { stdout.try_clone()? } else { output()? };
        let committed = spec.guard.checks_out.then(|| Committed::new(&scope.places.workspace));
        let (reports, orders) = site.sandbox.spawn(&spec, [stdin, stdout, stderr]).await?;
        let state = watch::Sender::default();
        let watcher = Arc::new(Watcher {
            state,
            orders: orders.into(),
            ticket: ticket.into(),
            pipes,
            site,
            gate,
            policy: spec.policy,
            detective,
            committed,
        });
        let background = command.background;
        let task = tokio::spawn(watcher.clone().run(reports, proxy, background)).abort_handle();
        Ok(Self {
            plugin: scope.plugin.clone(),
            argv: spec.argv,
            background,
            input: input.into(),
            watcher,
            task,
        })
    }

    pub fn read(&self, channel: Channel) -> Output {
        let mut output = Output::default();
        self.watcher.state.send_if_modified(|state| {
            let (bytes, skipped) = std::mem::take(&mut state.unread[channel as usize]);
            output = Output { bytes: bytes.into(), skipped };
            false
        });
        output
    }

    pub async fn write(&self, bytes: Option<&[u8]>) -> Result<()> {
        let mut input = self.input.lock().await;
        match (input.as_mut(), bytes) {
            (_, None) => *input = None,
            (Some(pipe), Some(bytes)) => pipe
                .write_all(bytes)
                .await
                .map_err(|_| Error::failed("The process has stopped reading its input"))?,
            (None, _) => {
                return Err(Error::invalid(
                    "The process has no open input. Start it with `stdin` set",
                ));
            }
        }
        Ok(())
    }

    pub fn exit(&self) -> Option<Exit> {
        self.watcher.state.borrow().exit.clone()
    }

    pub fn is_gone(&self) -> bool {
        self.watcher.state.borrow().gone
    }

    pub fn exceeds(&self, may_write: bool, rights: &[Right]) -> bool {
        self.watcher.gate.exceeds(may_write, rights)
    }

    pub async fn ready(&self) {
        let ready = |state: &State| {
            state.exit.is_some() || state.unread.iter().any(|(bytes, _)| !bytes.is_empty())
        };
        self.watcher.state.subscribe().wait_for(ready).await.ok();
    }

    pub async fn stop(&self, grace: Duration) {
        self.watcher
            .orders
            .lock()
            .await
            .send(&Order::Stop { grace_ms: grace.as_millis() as u64 })
            .await;
        // A process can be beyond killing: one that `sudo` started, or one stuck on a dead disk.
        let mut state = self.watcher.state.subscribe();
        tokio::time::timeout(grace + Duration::from_secs(3), state.wait_for(|state| state.gone))
            .await
            .ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Watcher {
    async fn run(self: Arc<Self>, reports: Reports, proxy: Option<Server>, background: bool) {
        let pumps =
            futures::future::join_all((0..self.pipes.len()).map(|channel| self.pump(channel)));
        tokio::select! {
            () = self.attend(reports, proxy, background) => {}
            () = async { pumps.await; std::future::pending().await } => {}
        }
        // With no report of its exit, its supervisor was killed, and it was too.
        self.end(128 + libc::SIGKILL).await;
        self.state.send_modify(|state| state.gone = true);
    }

    async fn pump(&self, channel: usize) {
        while self.pipes[channel].readable().await.is_ok() {
            let mut buffer = Vec::with_capacity(64 << 10);
            match self.pipes[channel].try_read_buf(&mut buffer) {
                Ok(0) => return,
                Ok(_) => self.state.send_modify(|state| state.push(channel, &buffer)),
                Err(_) => continue,
            }
            // A job that floods its output with nobody reading is slowed, so that it does not take a core.
            if self.state.borrow().unread[channel].1 > 0 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            } else {
                tokio::task::yield_now().await;
            }
        }
    }

    async fn attend(&self, reports: Reports, proxy: Option<Server>, background: bool) {
        let reports = futures::stream::unfold(reports, async |mut reports| {
            Some((reports.next().await?, reports))
        });
        let mut reports = std::pin::pin!(reports);
        let (mut verdicts, mut carried) = (FuturesUnordered::new(), HashMap::new());
        let proxy = proxy.as_ref().map(|proxy| proxy.address);
        loop {
            let report = tokio::select! {
                report = reports.next() => report,
                Some(()) = verdicts.next() => continue,
            };
            match report {
                Some(Report::Connect { id, to }) => verdicts.push(async move {
                    let known = self.gate.blocked().len();
                    let allow = match to {
                        Endpoint::Tcp(to) => {
                            Some(to) == proxy || self.site.loopback.admits(&self.gate, to).await
                        }
                        Endpoint::Socket(path) => self.admits_socket(&path),
                    };
                    // A job's end, when refusals are reported, may be a long way off.
                    if background
                        && !allow
                        && let Some(right) = self.gate.blocked().get(known)
                    {
                        self.note(&format!("blocked {right}"));
                    }
                    self.orders.lock().await.send(&Order::Verdict { id, allow }).await;
                }),
                Some(Report::Listening { socket, address }) => {
                    self.site.loopback.note_listener(socket);
                    let wanted = address.filter(|address| {
                        background
                            && self.gate.is_sessions()
                            && !carried.contains_key(&address.port())
                    });
                    if let Some(inside) = wanted
                        && let Some(server) = self.site.loopback.carry_out(inside).await
                    {
                        if server.address.port() != inside.port() {
                            self.note(&format!(
                                "port {} is in use outside the sandbox, where this server is at {}",
                                inside.port(),
                                server.address
                            ));
                        }
                        carried.insert(inside.port(), server);
                    }
                }
                Some(Report::Changed(paths)) => {
                    let committed = self.committed.clone();
                    let kept = tokio::task::spawn_blocking(move || Some(committed?.among(paths)));
                    let kept = kept.await.ok().flatten().unwrap_or_default();
                    self.orders.lock().await.send(&Order::Keep(kept)).await;
                }
                Some(Report::Undone(paths)) => self.undone(paths),
                Some(Report::Exited { code }) => self.end(code).await,
                Some(_) => {}
                None => return,
            }
        }
    }

    fn admits_socket(&self, path: &Path) -> bool {
        let within = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
        if within(&NAME_SERVICES) {
            return self.policy.whole_network;
        }
        let is_sessions = matches!(self.policy.access(path), Access::Replaced(_));
        let granted = within(&USER_DATABASES)
            || self.policy.sockets.iter().any(|socket| path.starts_with(socket));
        if !granted
            && let Some(real) = super::launch::existing(path)
                .filter(|real| path.is_absolute() && !real.starts_with(NAME_SERVICES[0]))
        {
            self.gate.block(Right::Socket(real));
        }
        granted || is_sessions
    }

    fn undone(&self, paths: Vec<PathBuf>) {
        for path in paths.into_iter().take(8) {
            self.note(&format!("the change to {} was undone", path.display()));
            let whole = path.ancestors().find(|above| above.ends_with("hooks")).unwrap_or(&path);
            self.gate.block(Right::Write(whole.into()));
        }
    }

    /// Adds a line of Papr's own to the process's standard error.
    fn note(&self, text: &str) {
        self.drain();
        self.state.send_modify(|state| {
            let gap = if state.tail.back().is_some_and(|byte| *byte != b'\n') { "\n" } else { "" };
            state.push(self.pipes.len() - 1, format!("{gap}sandbox: {text}\n").as_bytes());
        });
    }

    /// Takes what is in the pipes now, without waiting for whatever else holds them open.
    fn drain(&self) {
        for (channel, pipe) in self.pipes.iter().enumerate() {
            let mut bytes = vec![0; rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize];
            if let Ok(read @ 1..) = rustix::io::read(pipe, &mut bytes) {
                self.state.send_modify(|state| state.push(channel, &bytes[..read]));
            }
        }
    }

    async fn end(&self, code: i32) {
        if self.state.borrow().exit.is_some() {
            return;
        }
        let ticket = self.ticket.lock().take();
        if let Some(ticket) = ticket {
            ticket.give_back().await;
        }
        self.drain();
        self.state.send_modify(|state| {
            let tail = String::from_utf8_lossy(state.tail.make_contiguous());
            for right in
                self.detective.iter().flat_map(|detective| detective.read(&tail, code != 0))
            {
                self.gate.block(right);
            }
            state.exit = Some(Exit { code, blocked: self.gate.blocked() });
        });
    }
}
