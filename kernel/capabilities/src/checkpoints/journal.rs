//! A session's journal: an append-only record of its edits, its commands' snapshots and its rewinds.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use papr_protocol::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{objects::Id, tree::Change};

#[derive(Serialize, Deserialize)]
pub struct Line {
    /// Nanoseconds since 1970.
    pub time: i64,
    /// Differs each time that the store is opened, so a command that never ended can be told from one that runs.
    pub run: u64,
    /// The log entry of the user's message.
    pub turn: u64,
    /// What was checked out, in a git repository.
    pub head: Option<String>,
    pub record: Record,
}

/// A snapshot, or why there is none.
pub type Snapshot = Result<Id, String>;

#[derive(Serialize, Deserialize)]
pub enum Record {
    /// Written before the files are.
    Edit(Vec<Change>),
    Begin {
        command: u64,
        background: bool,
        tree: Snapshot,
    },
    End {
        command: u64,
        tree: Snapshot,
    },
    /// Written before the files are, so that one which is cut short can be undone too.
    Rewind(Rewind),
    /// The rewind before this is complete.
    Rewound,
}

/// Steps and rewinds are named by the number of their first line.
#[derive(Serialize, Deserialize)]
pub struct Rewind {
    pub changes: Vec<Change>,
    pub reverts: Vec<usize>,
    pub undoes: Option<usize>,
    pub set_aside: Option<SetAside>,
}

/// The part of the conversation that a rewind takes out.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SetAside {
    /// The log's last entry before the rewind, to which an undo returns.
    pub head: u64,
    pub messages: usize,
}

pub fn append(journal: &Path, line: &Line) -> Result<()> {
    // The frames hold no zero. One before each keeps it apart from whatever a kill left unfinished.
    let frame = [&[0], &postcard::to_stdvec_cobs(line).map_err(Error::failed)?[..]].concat();
    let mut file = File::options().append(true).create(true).open(journal)?;
    Ok(file.write_all(&frame)?)
}

pub fn read(journal: &Path) -> Result<Vec<Line>> {
    let mut bytes = match fs::read(journal) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|error| Error::io(journal, error))?,
    };
    let frames = bytes.split_mut(|byte| *byte == 0).filter(|frame| !frame.is_empty());
    Ok(frames.filter_map(|frame| postcard::from_bytes_cobs(frame).ok()).collect())
}
