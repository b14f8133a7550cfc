//! Makes a command's connections for it, once Papr has agreed to each.
//!
//! The supervisor connects with its own copy of the address, so the command cannot swap it after the check.

use std::{
    collections::HashMap,
    ffi::OsStr,
    io,
    net::{IpAddr, SocketAddr, TcpListener},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    net::{AddressFamily, SocketType, sockopt},
};

use super::{
    Network,
    call::{Call, handle, real_path},
    check, metadata, watch,
};
use crate::{Access, Command, Endpoint, Policy, Report};

pub struct Mediator {
    listener: OwnedFd,
    network: Network,
    policy: Policy,
    gitdirs: Vec<PathBuf>,
    /// Whether the command has tried to change one of those.
    attempted: AtomicBool,
    waiting: Mutex<HashMap<u64, Connection>>,
}

struct Connection {
    call: Call,
    /// None where the supervisor may not copy descriptors, as in Docker.
    socket: Option<OwnedFd>,
    /// A `sockaddr`.
    address: Vec<u8>,
    /// The Unix socket's file, which `address` names by its descriptor.
    _file: Option<OwnedFd>,
    refusal: Errno,
}

impl Mediator {
    pub(super) fn new(listener: OwnedFd, network: Network, command: &Command) -> Self {
        let (policy, gitdirs) = (command.policy.clone(), command.guard.gitdirs.clone());
        Self {
            listener,
            network,
            policy,
            gitdirs,
            attempted: false.into(),
            waiting: Mutex::default(),
        }
    }

    pub fn saw_no_attempt(&self) -> bool {
        !self.attempted.load(Ordering::SeqCst)
    }

    /// Returns when no filtered process is left.
    pub fn serve(&self, report: &(impl Fn(Report) + Sync)) {
        std::thread::scope(|scope| {
            while let Some(call) = self.next() {
                if call.number == libc::SYS_listen {
                    listening(&call).into_iter().for_each(report);
                    call.proceed(&self.listener);
                    continue;
                }
                if let Some((_, places, _)) =
                    watch::CALLS.iter().find(|(number, ..)| *number == call.number)
                {
                    self.watch(&call, watch::paths(&call, places));
                    continue;
                }
                if call.number != libc::SYS_connect {
                    call.finish(&self.listener, metadata::change(&call, &self.policy));
                    continue;
                }
                match self.examine(call, report) {
                    Some((connection, Some(to))) => {
                        let id = connection.call.id;
                        self.waiting.lock().insert(id, connection);
                        report(Report::Connect { id, to });
                    }
                    // Connecting may block.
                    Some((connection, None)) => {
                        drop(scope.spawn(move || self.connect(&connection)))
                    }
                    None => {}
                }
            }
        });
    }

    pub fn answer(&self, id: u64, allow: bool) {
        let Some(connection) = self.waiting.lock().remove(&id) else { return };
        if allow {
            self.connect(&connection);
        } else {
            connection.call.finish(&self.listener, Err(connection.refusal.into()));
        }
    }

    fn watch(&self, call: &Call, paths: io::Result<Vec<PathBuf>>) {
        let reaches = |path: &&PathBuf| self.gitdirs.iter().any(|gitdir| path.starts_with(gitdir));
        let reached: Vec<_> = paths.iter().flatten().filter(reaches).collect();
        if paths.is_err() || !reached.is_empty() {
            self.attempted.store(true, Ordering::SeqCst);
        }
        if reached.iter().any(|path| *self.policy.access(path) != Access::Write) {
            call.finish(&self.listener, Err(Errno::ROFS.into()));
        } else {
            call.proceed(&self.listener);
        }
    }

    fn next(&self) -> Option<Call> {
        loop {
            let mut fds = [PollFd::new(&self.listener, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut fds, None)).ok()?;
            if !fds[0].revents().contains(PollFlags::IN) {
                return None;
            }
            if let Ok(call) = Call::receive(&self.listener) {
                return Some(call);
            }
        }
    }

    /// Gives the connection to make, and what to ask Papr first; or ends the call.
    fn examine(
        &self,
        call: Call,
        report: &impl Fn(Report),
    ) -> Option<(Connection, Option<Endpoint>)> {
        let mut connection = Connection {
            call,
            socket: None,
            address: Vec::new(),
            _file: None,
            refusal: Errno::CONNREFUSED,
        };
        match self.read(&mut connection, report) {
            Ok(ask) => return Some((connection, ask)),
            Err(error) => connection.call.finish(&self.listener, Err(error)),
        }
        None
    }

    fn read(
        &self,
        connection: &mut Connection,
        report: &impl Fn(Report),
    ) -> io::Result<Option<Endpoint>> {
        let call = &connection.call;
        let [fd, pointer, length, ..] = call.arguments;
        connection.address = call
            .memory(pointer, (length as u32 as usize).min(size_of::<libc::sockaddr_storage>()))?;
        connection.socket = match call.descriptor(fd as i32) {
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => return Err(error),
            copy => copy.ok(),
        };
        let (family, rest) = split(&connection.address)?;
        match family {
            AddressFamily::UNIX if rest.first().is_some_and(|byte| *byte != 0) => {
                let file = call.open(libc::AT_FDCWD, rest, true).inspect_err(|_| {
                    // It may be a socket of the host that is out of sight. No verdict is awaited.
                    let name =
                        OsStr::from_bytes(rest.split(|byte| *byte == 0).next().unwrap_or_default());
                    report(Report::Connect {
                        id: call.id,
                        to: Endpoint::Socket(name.to_string_lossy().as_ref().into()),
                    });
                })?;
                let path =
                    real_path(&file).filter(|path| path.to_str().is_some()).ok_or(Errno::ACCESS)?;
                connection.address.splice(2.., handle(&file).into_os_string().into_encoded_bytes());
                (connection._file, connection.refusal) = (Some(file), Errno::ACCESS);
                Ok(Some(Endpoint::Socket(path)))
            }
            // Abstract names belong to the network namespace. On the host's they reach X11 and D-Bus.
            AddressFamily::UNIX if self.network != Network::Private => {
                Err(Errno::CONNREFUSED.into())
            }
            AddressFamily::INET | AddressFamily::INET6 if self.network != Network::Whole => {
                let kind = connection.socket.as_ref().map(sockopt::socket_type).transpose()?;
                let to = Endpoint::Tcp(internet(family, rest).ok_or(Errno::INVAL)?);
                Ok(kind.is_none_or(|kind| kind == SocketType::STREAM).then_some(to))
            }
            _ => Ok(None),
        }
    }

    fn connect(&self, connection: &Connection) {
        let Connection { call, address, .. } = connection;
        let connect = |socket: &OwnedFd| {
            // SAFETY: the kernel reads only the given length of the address.
            check(
                unsafe {
                    libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _)
                }
                .into(),
            )
            .map(drop)
        };
        let result = match (&connection.socket, split(address)) {
            (Some(socket), _) => connect(socket),
            (None, Ok((family, _)))
                if self.network == Network::Whole && family != AddressFamily::UNIX =>
            {
                return call.proceed(&self.listener);
            }
            (None, family) => family.and_then(|(family, _)| {
                let socket = rustix::net::socket(family, SocketType::STREAM, None)?;
                connect(&socket)?;
                call.replace(&self.listener, call.arguments[0] as i32, socket.as_fd())
            }),
        };
        call.finish(&self.listener, result);
    }
}

fn listening(call: &Call) -> Option<Report> {
    let fd = call.arguments[0] as i32;
    let socket = rustix::fs::fstat(call.open(fd, b"", true).ok()?).ok()?.st_ino;
    let address = call.descriptor(fd).and_then(|copy| TcpListener::from(copy).local_addr()).ok();
    Some(Report::Listening { socket, address })
}

fn split(address: &[u8]) -> io::Result<(AddressFamily, &[u8])> {
    let (family, rest) = address.split_first_chunk().ok_or(Errno::INVAL)?;
    Ok((AddressFamily::from_raw(u16::from_ne_bytes(*family)), rest))
}

fn internet(family: AddressFamily, address: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = address.split_first_chunk()?;
    let ip = match family {
        AddressFamily::INET => IpAddr::from(*rest.first_chunk::<4>()?),
        _ => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_be_bytes(*port)))
}
