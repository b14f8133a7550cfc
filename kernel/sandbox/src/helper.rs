//! The helper process: isolates itself once, then forks a supervisor for each command.
//!
//! It has one thread, so a forked child may do anything.

use std::{
    io::{self, PipeReader},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::{AddressFamily, SocketType},
    process::{Pid, WaitOptions, waitpid},
};
use serde::{Deserialize, Serialize};

use crate::{
    Command, Isolation, Protection, Report, guard::Snapshot, platform::Jail, supervisor, tree, wire,
};

/// The helper's `argv[0]`.
pub const NAME: &str = "papr-sandbox-helper";

/// How long supervisors get to finish once Papr has gone.
const FAREWELL: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub protection: Protection,
    pub isolation: Isolation,
    pub temp: Option<PathBuf>,
}

/// Call this first in `main`, before any thread starts. It returns at once, unless this process is a helper.
pub fn helper_main() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        exit(run().is_err().into());
    }
}

struct Supervisor {
    pid: Pid,
    /// Hangs up when it ends.
    lifeline: PipeReader,
    snapshot: Snapshot,
}

struct Helper {
    socket: UnixStream,
    jail: Jail,
    supervisors: Vec<Supervisor>,
}

fn run() -> io::Result<()> {
    close_inherited_files();
    // Out of reach of the terminal, and of its Ctrl-C.
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let setup: Setup = wire::receive(&socket)?;
    let jail = match Jail::new(setup.protection, setup.isolation) {
        Ok(jail) => jail,
        Err(error) => return wire::send(&socket, &Err::<(), _>(error.to_string())),
    };
    tree::adopt_orphans()?;
    let mut helper = Helper { socket, jail, supervisors: Vec::new() };
    if wire::send(&helper.socket, &Ok::<_, String>(())).is_ok() {
        while helper.step().is_ok() {}
    }
    helper.finish();
    setup.temp.map_or(Ok(()), std::fs::remove_dir_all)
}

impl Helper {
    /// Fails once Papr has gone.
    fn step(&mut self) -> io::Result<()> {
        if !self.wait(true, None)? {
            return Ok(());
        }
        let (tag, mut fds) = wire::receive_fds(&self.socket)?;
        if fds.is_empty() {
            return Ok(());
        }
        let channel = UnixStream::from(fds.remove(0));
        if let Ok(stdio) = fds.try_into() {
            if let Err(error) = self.spawn(&channel, stdio) {
                wire::send(&channel, &Report::Failed(format!("the sandbox failed: {error}"))).ok();
            }
        } else {
            let family =
                if tag == wire::SOCKET_V6 { AddressFamily::INET6 } else { AddressFamily::INET };
            if let Ok(socket) = rustix::net::socket(family, SocketType::STREAM, None) {
                wire::send_fds(&channel, tag, &[socket.as_fd()]).ok();
            }
        }
        Ok(())
    }

    /// Waits for a request, or for supervisors to end. Says whether there is a request.
    fn wait(&mut self, requests: bool, timeout: Option<&Timespec>) -> io::Result<bool> {
        let lifelines = self.supervisors.iter().map(|supervisor| supervisor.lifeline.as_fd());
        let fds = lifelines.chain(requests.then(|| self.socket.as_fd()));
        let mut fds: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut fds, timeout))?;
        let mut ready: Vec<bool> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
        let requested = requests && ready.pop() == Some(true);
        for index in (0..ready.len()).rev().filter(|index| ready[*index]) {
            let ended = self.supervisors.remove(index);
            let status = waitpid(Some(ended.pid), WaitOptions::empty())?;
            if status.is_some_and(|(_, status)| status.signaled()) {
                // Something killed it, so its work falls to us.
                tree::kill_descendants(
                    &self.supervisors.iter().map(|other| other.pid).collect::<Vec<_>>(),
                );
                ended.snapshot.restore(|_| Vec::new());
            }
        }
        Ok(requested)
    }

    fn spawn(&mut self, channel: &UnixStream, stdio: [OwnedFd; 3]) -> io::Result<()> {
        let command: Command = wire::receive(channel)?;
        let cell = self.jail.prepare(&command)?;
        let snapshot =
            Snapshot::take(&command.guard, self.supervisors.iter().map(|live| &live.snapshot));
        let (lifeline, _held) = io::pipe()?;
        let Some(pid) = fork()? else {
            // Papr must see the helper's socket close if the helper dies.
            // SAFETY: this process never returns to the socket's owner.
            unsafe { rustix::io::close(self.socket.as_raw_fd()) };
            supervisor::run(&command, &cell, &snapshot, channel, stdio)
        };
        self.supervisors.push(Supervisor { pid, lifeline, snapshot });
        Ok(())
    }

    fn finish(&mut self) {
        let start = Instant::now();
        let pause = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
        while !self.supervisors.is_empty() && start.elapsed() < FAREWELL {
            self.wait(false, Some(&pause)).ok();
        }
        if !self.supervisors.is_empty() {
            tree::kill_descendants(&[]);
        }
        for stuck in &self.supervisors {
            stuck.snapshot.restore(|_| Vec::new());
        }
    }
}

/// Gives the child's id in the parent, and none in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the helper has a single thread, so no lock can be held across the fork.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

pub fn exit(code: i32) -> ! {
    // SAFETY: ends the process; nothing is buffered.
    unsafe { libc::_exit(code) }
}

/// Whatever started Papr may have left files open, and commands must not inherit them.
fn close_inherited_files() {
    let listed = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let fds: Vec<i32> =
        listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in fds.into_iter().filter(|fd| *fd > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(fd) };
    }
}
