//! Confinement on macOS: each command is started through Seatbelt's launcher.

use std::{io, os::unix::process::CommandExt, path::Path, process};

use crate::{Command, Isolation, Protection, Report, seatbelt};

pub struct Jail(Protection);

impl Jail {
    pub fn new(protection: Protection, _: Isolation) -> io::Result<Self> {
        match protection {
            Protection::Seatbelt | Protection::None => Ok(Self(protection)),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    pub fn prepare(&mut self, command: &Command) -> io::Result<Cell> {
        Ok(Cell((self.0 == Protection::Seatbelt).then(|| seatbelt::profile(&command.policy))))
    }
}

/// One command's profile, if it is confined.
pub struct Cell(Option<String>);

impl Cell {
    pub fn enter(&self) -> io::Result<()> {
        Ok(())
    }

    pub fn process(&self, program: &Path, name: &str) -> process::Command {
        let mut process =
            process::Command::new(self.0.as_ref().map_or(program, |_| seatbelt::PROGRAM.as_ref()));
        match &self.0 {
            Some(profile) => process.args(["-p", profile, "--"]).arg(program),
            None => process.arg0(name),
        };
        process
    }

    pub fn confine_thread(&self, _: &Command) -> io::Result<Option<Mediator>> {
        Ok(None)
    }
}

/// Seatbelt decides everything in advance, so there is never one.
pub enum Mediator {}

impl Mediator {
    pub fn serve(&self, _: &(impl Fn(Report) + Sync)) {
        match *self {}
    }

    pub fn saw_no_attempt(&self) -> bool {
        match *self {}
    }

    pub fn answer(&self, _: u64, _: bool) {
        match *self {}
    }
}
