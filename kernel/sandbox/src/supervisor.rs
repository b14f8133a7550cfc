//! One command's supervisor: starts it, reaps all that it starts, and ends them when told to or when Papr has gone.

use std::{
    io,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitOptions, wait};

use crate::{
    Command, Order, Report,
    guard::Snapshot,
    helper::exit,
    platform::{Cell, Mediator},
    tree, wire,
};

/// What a tree gets between TERM and KILL when nobody waits for it: enough for git to remove its locks.
const BRIEF_GRACE: Duration = Duration::from_millis(40);

pub fn run(
    command: &Command,
    cell: &Cell,
    snapshot: &Snapshot,
    channel: &UnixStream,
    stdio: [OwnedFd; 3],
) -> ! {
    let sending = Mutex::new(());
    let report = |report: Report| {
        let _turn = sending.lock();
        wire::send(channel, &report).ok();
    };
    let (child, mediator) = start(command, cell, stdio).unwrap_or_else(|error| {
        let missing = error.kind() == io::ErrorKind::NotFound;
        report(if missing { Report::Missing } else { Report::Failed }(error.to_string()));
        exit(1)
    });
    report(Report::Started);
    let (answer, answers) = mpsc::channel();
    // If Papr has gone, nothing is kept.
    let keep = |mut changed: Vec<PathBuf>| {
        if !command.guard.checks_out {
            return Vec::new();
        }
        // A report that cannot be encoded would never be answered.
        changed.retain(|path| path.to_str().is_some());
        report(Report::Changed(changed));
        answers.recv().unwrap_or_default()
    };
    let restore = || {
        if command.guard.is_watched() && mediator.as_ref().is_some_and(Mediator::saw_no_attempt) {
            return;
        }
        let undone = snapshot.restore(keep);
        if !undone.is_empty() {
            report(Report::Undone(undone));
        }
    };
    let stopping = AtomicBool::new(false);
    let (stopping, mediator) = (&stopping, mediator.as_ref());
    thread::scope(|scope| {
        let stop = move |grace| {
            stopping.store(true, Ordering::SeqCst);
            scope.spawn(move || {
                tree::signal(child, Signal::TERM);
                thread::sleep(grace);
                loop {
                    tree::signal(child, Signal::KILL);
                    thread::sleep(Duration::from_millis(5));
                }
            });
        };
        if let Some(mediator) = mediator {
            scope.spawn(|| mediator.serve(&report));
        }
        scope.spawn(move || {
            while let Ok(order) = wire::receive(channel) {
                match order {
                    Order::Stop { grace_ms } => stop(Duration::from_millis(grace_ms)),
                    Order::Keep(paths) => drop(answer.send(paths)),
                    Order::Verdict { id, allow } => {
                        scope.spawn(move || mediator.map(|mediator| mediator.answer(id, allow)));
                    }
                }
            }
            drop(answer);
            stop(BRIEF_GRACE);
        });

        let mut code = Some(reap(Some(child)));
        if tree::has_leftovers(child) {
            if !command.leftovers {
                stop(BRIEF_GRACE);
            }
            if !stopping.load(Ordering::SeqCst) {
                restore();
                code.take().into_iter().for_each(|code| report(Report::Exited { code }));
            }
            reap(None);
            tree::await_group(child);
        }
        restore();
        code.into_iter().for_each(|code| report(Report::Exited { code }));
        exit(0)
    })
}

/// Reaps children until this one has ended, or all have. Gives its exit code.
fn reap(until: Option<Pid>) -> i32 {
    while let Ok(Some((pid, status))) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty())) {
        if Some(pid) == until {
            return status
                .exit_status()
                .unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0));
        }
    }
    0
}

fn start(
    command: &Command,
    cell: &Cell,
    stdio: [OwnedFd; 3],
) -> io::Result<(Pid, Option<Mediator>)> {
    // A session with no terminal: nothing can prompt the user, or type into their shell.
    rustix::process::setsid()?;
    tree::adopt_orphans()?;
    cell.enter()?;
    std::env::set_current_dir(&command.folder).map_err(about(command.folder.display()))?;
    let (name, arguments) = command.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let program = find(name, &command.search)?;
    let [stdin, stdout, stderr] = stdio;
    let mut process = cell.process(&program, name);
    process.args(arguments).env_clear().envs(&command.env);
    process.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
    // Restrictions apply to one thread, and its children inherit them. That spares a second fork.
    let confined = move || {
        let mediator = cell.confine_thread(command)?;
        Ok((Pid::from_child(&process.spawn().map_err(about(name))?), mediator))
    };
    thread::scope(|scope| scope.spawn(confined).join()).unwrap_or_else(|_| exit(1))
}

/// Looks the program up here, since the standard library would fork to do it.
fn find(name: &str, search: &str) -> io::Result<PathBuf> {
    if name.contains('/') {
        return Ok(name.into());
    }
    // A relative entry would let the workspace supply the program.
    let folders = search.split(':').map(Path::new).filter(|folder| folder.is_absolute());
    folders
        .map(|folder| folder.join(name))
        .find(|path| {
            path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
        })
        .ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::NotFound,
                format!("`{name}` is not installed, or not on the PATH"),
            )
        })
}

/// Puts what an error is about before its cause.
pub fn about<E: Into<io::Error>>(subject: impl std::fmt::Display) -> impl FnOnce(E) -> io::Error {
    move |error| {
        let error = error.into();
        io::Error::new(error.kind(), format!("{subject}: {error}"))
    }
}
