//! Confinement on Linux: namespaces where they are allowed, else Landlock, and seccomp with either.

mod call;
pub mod landlock;
mod mediator;
mod metadata;
mod mounts;
mod namespaces;
mod seccomp;
mod watch;

use std::{
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::Path,
    process,
    sync::Arc,
};

pub use mediator::Mediator;
use rustix::{
    process::{DumpableBehavior, Pid, geteuid, getpid, getppid},
    thread::{CapabilitySet, CapabilitySets},
};

use crate::{Command, Isolation, Protection};

/// What all of a helper's commands share.
pub struct Jail {
    protection: Protection,
    isolation: Isolation,
    /// The helper, and Papr where a command can see it.
    keepers: Vec<Pid>,
    views: mounts::Views,
}

impl Jail {
    /// With namespaces, this returns in a new process: the first one inside them.
    pub fn new(protection: Protection, isolation: Isolation) -> io::Result<Self> {
        match protection {
            Protection::Namespaces => namespaces::enter(isolation == Isolation::Private)?,
            Protection::Landlock => landlock::keep_signals_inside()?,
            _ => {}
        }
        if protection != Protection::None {
            seccomp::probe()?;
        }
        rustix::thread::set_name(c"papr-sandbox")?;
        let keepers = [Some(getpid()), getppid()].into_iter().flatten().collect();
        Ok(Self { protection, isolation, keepers, views: mounts::Views::default() })
    }

    pub fn prepare(&mut self, command: &Command) -> io::Result<Cell> {
        let policy = &command.policy;
        let walls = match self.protection {
            Protection::Namespaces => Walls::View(self.views.get(policy)?),
            Protection::Landlock => Walls::Ruleset(landlock::ruleset(policy)?),
            _ => Walls::None,
        };
        let network = match (self.isolation, self.protection) {
            (Isolation::Private, Protection::Namespaces) => Network::Private,
            (Isolation::Private, _) => Network::Filtered,
            _ => Network::Whole,
        };
        Ok(Cell { walls, network, keepers: self.keepers.clone() })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Network {
    /// A namespace with only a loopback.
    Private,
    /// The host's, but only TCP, and only where Papr agrees.
    Filtered,
    Whole,
}

enum Walls {
    View(Arc<mounts::View>),
    Ruleset(OwnedFd),
    None,
}

/// What confines one command.
pub struct Cell {
    walls: Walls,
    network: Network,
    keepers: Vec<Pid>,
}

impl Cell {
    /// Moves the supervisor to where the command will run.
    pub fn enter(&self) -> io::Result<()> {
        if let Walls::View(view) = &self.walls {
            view.enter()?;
        }
        // One of its threads is about to look like the command, which must not be able to trace it.
        Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
    }

    pub fn process(&self, program: &Path, name: &str) -> process::Command {
        let mut process = process::Command::new(program);
        process.arg0(name);
        process
    }

    pub fn confine_thread(&self, command: &Command) -> io::Result<Option<Mediator>> {
        if matches!(self.walls, Walls::None) {
            return Ok(None);
        }
        // With this set, not even root gets its capabilities back by running a program.
        rustix::thread::set_no_new_privs(true)?;
        let kept = capabilities(command)?;
        let sets = CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: CapabilitySet::empty(),
        };
        rustix::thread::set_capabilities(None, sets)?;
        if let Walls::Ruleset(ruleset) = &self.walls {
            landlock::restrict_thread(ruleset)?;
        }
        let filter = seccomp::Filter {
            network: self.network,
            metadata: matches!(self.walls, Walls::Ruleset(_)),
            writes: command.guard.is_watched(),
            keepers: [&self.keepers[..], &[getpid()]].concat(),
        };
        Ok(Some(Mediator::new(filter.install()?, self.network, command)))
    }
}

/// None, unless root works on another user's files, as it often does in a container.
fn capabilities(command: &Command) -> io::Result<CapabilitySet> {
    if !(command.policy.owner_override && geteuid().is_root()) {
        return Ok(CapabilitySet::empty());
    }
    Ok(rustix::thread::capabilities(None)?.permitted
        & (CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER))
}

/// The result of a raw system call.
fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
