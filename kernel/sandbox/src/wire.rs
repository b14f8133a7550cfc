//! The messages between Papr, the helper and each command's supervisor.
//!
//! A request to the helper is one byte with file descriptors, the first of which is a channel of its own. So no
//! request can be left half sent, and closing a channel cancels whatever it stands for.

use std::{
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    net::SocketAddr,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::Endpoint;

/// With a channel and three standard streams. The command follows on the channel.
pub const SPAWN: u8 = 0;
/// With a channel, on which a TCP socket of the helper's network comes back.
pub const SOCKET_V4: u8 = 4;
pub const SOCKET_V6: u8 = 6;

/// From a supervisor to Papr.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Started,
    /// The program, or the folder, does not exist.
    Missing(String),
    Failed(String),
    /// The command waits for an [`Order::Verdict`] with this id.
    Connect {
        id: u64,
        to: Endpoint,
    },
    /// It is about to listen on the socket with this inode number.
    Listening {
        socket: u64,
        address: Option<SocketAddr>,
    },
    /// These guarded paths were changed, and have been put back.
    Undone(Vec<PathBuf>),
    /// Guarded paths that git may have checked out. It waits for an [`Order::Keep`].
    Changed(Vec<PathBuf>),
    Exited {
        code: i32,
    },
}

/// From Papr to a supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Which paths of a [`Report::Changed`] stay as they are.
    Keep(Vec<PathBuf>),
    Verdict {
        id: u64,
        allow: bool,
    },
    /// Ask the tree to end, and kill what is left after this long.
    Stop {
        grace_ms: u64,
    },
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = serde_json::to_vec(message)?;
    Ok([&(body.len() as u32).to_be_bytes()[..], &body].concat())
}

pub fn send(mut channel: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    channel.write_all(&encode(message)?)
}

pub fn receive<T: DeserializeOwned>(mut channel: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    channel.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    channel.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}

pub fn send_fds(socket: impl AsFd, tag: u8, fds: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[tag])], &mut control, SendFlags::empty())?;
    Ok(())
}

pub fn receive_fds(socket: impl AsFd) -> io::Result<(u8, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut tag = [0];
    let mut data = [IoSliceMut::new(&mut tag)];
    if rustix::net::recvmsg(socket, &mut data, &mut control, RecvFlags::empty())?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            fds.extend(received);
        }
    }
    for fd in &fds {
        rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC)?;
    }
    Ok((tag[0], fds))
}
