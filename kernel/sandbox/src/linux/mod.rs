//! Confinement on Linux: namespaces where they are allowed, else Landlock, and seccomp with either.

mod call;
pub mod landlock;
mod mediator;
mod metadata;
mod mounts;
mod namespaces;
mod seccomp;

use std::{
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::Path,
    process,
    sync::Arc,
};

pub use mediator::Mediator;
use rustix::{
    process::{DumpableBehavior, Pid, getpid, getppid},
    thread::{CapabilitySet, CapabilitySets},
};

use crate::{Isolation, Policy, Protection};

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
        rustix::thread::set_name(c"papr-sandbox")?;
        let keepers = [Some(getpid()), getppid()].into_iter().flatten().collect();
        Ok(Self { protection, isolation, keepers, views: mounts::Views::default() })
    }

    pub fn prepare(&mut self, policy: &Policy) -> io::Result<Cell> {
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
        Ok(Cell { walls, network, keepers: self.keepers.clone(), policy: policy.clone() })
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
    policy: Policy,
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

    pub fn confine_thread(&self) -> io::Result<Option<Mediator>> {
        if matches!(self.walls, Walls::None) {
            return Ok(None);
        }
        // With this set, not even root gets its capabilities back by running a program.
        rustix::thread::set_no_new_privs(true)?;
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
        let landlocked = match &self.walls {
            Walls::Ruleset(ruleset) => {
                landlock::restrict_thread(ruleset).map(|()| Some(self.policy.clone()))?
            }
            _ => None,
        };
        let keepers = [&self.keepers[..], &[getpid()]].concat();
        let listener = seccomp::install(self.network, landlocked.is_some(), &keepers)?;
        Ok(Some(Mediator::new(listener, self.network, landlocked)))
    }
}

/// The result of a raw system call.
fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
