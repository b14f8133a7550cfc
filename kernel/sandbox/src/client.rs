//! Papr's end of a helper: starts it, and runs commands through it.

use std::{
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{net::UnixStream as BlockingStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Stdio,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt, Interest},
    net::{
        TcpSocket, UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};

use crate::{
    Command, Order, Protection, Report, helper,
    protection::{FOUND, candidates},
    wire,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Isolation {
    /// Confined, with a loopback of its own where there are namespaces.
    Private,
    /// Confined, on the host's network.
    HostNetwork,
    /// Not confined, though its commands still end with Papr.
    None,
}

/// A running helper. Dropping this ends it, with all its commands.
pub struct Sandbox {
    socket: UnixStream,
    helper: Option<std::process::Child>,
    protection: Protection,
}

impl Sandbox {
    /// Starts a helper with the best protection to be had, which may be none. It removes `temp` when it ends.
    pub async fn start(isolation: Isolation, temp: &Path) -> io::Result<Self> {
        if isolation == Isolation::None {
            return Self::with(Protection::None, isolation, temp).await;
        }
        for protection in FOUND.get().map_or_else(candidates, |found| vec![*found]) {
            match Self::with(protection, isolation, temp).await {
                Err(error)
                    if error.kind() == io::ErrorKind::Unsupported
                        && FOUND.get() != Some(&protection) =>
                {
                    tracing::info!("the sandbox cannot use {protection:?}: {error}");
                }
                started => return started.inspect(|_| _ = FOUND.set(protection)),
            }
        }
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn with(protection: Protection, isolation: Isolation, temp: &Path) -> io::Result<Self> {
        let (helper, socket) = launch(protection, isolation, Some(temp.into()))?;
        let mut sandbox = Self { socket: register(socket)?, helper: Some(helper), protection };
        let ready: Result<(), String> = receive(&mut sandbox.socket).await?;
        ready.map_err(|why| io::Error::new(io::ErrorKind::Unsupported, why))?;
        Ok(sandbox)
    }

    pub fn protection(&self) -> Protection {
        self.protection
    }

    /// Every command descends from this process, and shares its network.
    pub fn pid(&self) -> u32 {
        self.helper.as_ref().map_or(0, std::process::Child::id)
    }

    /// False once something has killed the helper.
    pub fn is_alive(&self) -> bool {
        matches!(rustix::io::read(&self.socket, &mut [0]), Err(rustix::io::Errno::AGAIN))
    }

    /// A fresh socket on the commands' network.
    pub async fn socket(&self, ipv6: bool) -> io::Result<TcpSocket> {
        let channel =
            self.request(if ipv6 { wire::SOCKET_V6 } else { wire::SOCKET_V4 }, &[]).await?;
        let (_, mut fds) =
            channel.async_io(Interest::READABLE, || wire::receive_fds(&channel)).await?;
        let socket = std::net::TcpStream::from(fds.pop().ok_or(io::ErrorKind::InvalidData)?);
        socket.set_nonblocking(true)?;
        Ok(TcpSocket::from_std_stream(socket))
    }

    /// Dropping the future, or the orders that it gives, ends the command and all that it started.
    pub async fn spawn(
        &self,
        command: &Command,
        stdio: [OwnedFd; 3],
    ) -> io::Result<(Reports, Orders)> {
        let message = wire::encode(command)?;
        let mut channel = self.request(wire::SPAWN, &stdio.each_ref().map(AsFd::as_fd)).await?;
        drop(stdio);
        channel.write_all(&message).await?;
        match receive(&mut channel).await? {
            Report::Missing(why) => Err(io::Error::new(io::ErrorKind::NotFound, why)),
            Report::Failed(why) => Err(io::Error::other(why)),
            _ => {
                let (reports, orders) = channel.into_split();
                Ok((Reports(reports), Orders(orders)))
            }
        }
    }

    async fn request(&self, tag: u8, fds: &[BorrowedFd<'_>]) -> io::Result<UnixStream> {
        let (ours, theirs) = BlockingStream::pair()?;
        let fds = [&[theirs.as_fd()], fds].concat();
        self.socket
            .async_io(Interest::WRITABLE, || wire::send_fds(&self.socket, tag, &fds))
            .await?;
        register(ours)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if let Some(mut helper) = self.helper.take() {
            std::thread::spawn(move || helper.wait());
        }
    }
}

pub struct Reports(OwnedReadHalf);

impl Reports {
    /// None once the command and all that it started have ended. Not cancel safe.
    pub async fn next(&mut self) -> Option<Report> {
        receive(&mut self.0).await.ok()
    }
}

pub struct Orders(OwnedWriteHalf);

impl Orders {
    /// An order to a command that has ended is no error.
    pub async fn send(&mut self, order: &Order) {
        if let Ok(message) = wire::encode(order) {
            self.0.write_all(&message).await.ok();
        }
    }
}

/// Runs this same program as a helper. It gets none of Papr's environment, which may hold keys.
pub(crate) fn launch(
    protection: Protection,
    isolation: Isolation,
    temp: Option<PathBuf>,
) -> io::Result<(std::process::Child, BlockingStream)> {
    let (ours, theirs) = BlockingStream::pair()?;
    wire::send(&ours, &helper::Setup { protection, isolation, temp })?;
    // The link still works after the program's file has been replaced by an upgrade.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let helper = std::process::Command::new(program)
        .arg0(helper::NAME)
        .env_clear()
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok((helper, ours))
}

fn register(stream: BlockingStream) -> io::Result<UnixStream> {
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

async fn receive<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let ended = |_| io::Error::other("the sandbox's helper process ended unexpectedly");
    let mut body = vec![0; stream.read_u32().await.map_err(ended)? as usize];
    stream.read_exact(&mut body).await.map_err(ended)?;
    Ok(serde_json::from_slice(&body)?)
}
