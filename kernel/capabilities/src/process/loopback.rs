//! Joins the commands' loopback to the host's: granted ports are brought in, and jobs' servers are carried out.
//!
//! Without namespaces the two are one, and the work is to tell the session's servers from the host's.

use std::{
    collections::{HashMap, HashSet},
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use papr_protocol::Right;
use papr_sandbox::{Protection, Sandbox};
use parking_lot::Mutex;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::{AbortHandle, JoinSet},
};

use super::{
    gate::{Address, Gate},
    grant::Held,
};

/// How long a port is taken to be the session's without looking again. Looking takes a millisecond or two.
const FRESH: Duration = Duration::from_millis(500);

const MOST_CONNECTIONS: usize = 256;

type Ports = Arc<Mutex<HashSet<u16>>>;

/// A port that Papr serves, with its connections, until this is dropped.
pub struct Server {
    pub address: SocketAddr,
    task: AbortHandle,
    ports: Ports,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
        self.ports.lock().remove(&self.address.port());
    }
}

pub struct Loopback {
    sandbox: Arc<Sandbox>,
    /// The ports that Papr serves to commands, and to the host.
    inside: Ports,
    outside: Ports,
    /// The host's ports that have been brought in.
    doors: tokio::sync::Mutex<HashMap<SocketAddr, Server>>,
    /// The inode numbers of the sockets on which commands have listened.
    sockets: Mutex<HashSet<u64>>,
    seen: Mutex<HashMap<u16, Instant>>,
}

impl Loopback {
    pub fn new(sandbox: Arc<Sandbox>) -> Self {
        let (inside, outside, doors, sockets, seen) = Default::default();
        Self { sandbox, inside, outside, doors, sockets, seen }
    }

    fn is_private(&self) -> bool {
        self.sandbox.protection() == Protection::Namespaces
    }

    pub async fn serve_inside<F>(
        &self,
        address: SocketAddr,
        serve: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> io::Result<Server>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let socket = self.sandbox.socket(address.is_ipv6()).await?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        start(socket.listen(1024)?, &self.inside, serve)
    }

    pub fn note_listener(&self, socket: u64) {
        self.sockets.lock().insert(socket);
    }

    /// Makes a job's server reachable from the host's loopback: on the same port, if that is free.
    pub async fn carry_out(&self, mut inside: SocketAddr) -> Option<Server> {
        if !self.is_private() || inside.port() == 0 {
            return None;
        }
        inside.set_ip(definite(inside.ip()));
        let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, inside.port())).await {
            Ok(listener) => listener,
            Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.ok()?,
        };
        let sandbox = self.sandbox.clone();
        let serve = move |client| {
            let sandbox = sandbox.clone();
            async move {
                relay(client, sandbox.socket(inside.is_ipv6()).await?.connect(inside).await?).await
            }
        };
        start(listener, &self.outside, serve).ok()
    }

    /// Whether a command may make this connection. If it is to a port of the host, the way is opened first.
    pub async fn admits(&self, gate: &Gate, mut to: SocketAddr) -> bool {
        to.set_ip(definite(to.ip()));
        let (address, port) = (Address::of_ip(to.ip(), to.port()), to.port());
        if port == 53 && !gate.holds(&address) {
            return false;
        }
        if !to.ip().is_loopback() {
            if self.is_private() {
                // It ignores the proxy, and no route leads out of a private network.
                gate.block(Right::Network);
                return false;
            }
            return gate.allows(&address).await;
        }
        if self.inside.lock().contains(&port) {
            // Either a door, or another command's proxy.
            if !self.doors.lock().await.keys().any(|door| door.port() == port) {
                return false;
            }
        } else if self.is_sessions(port).await {
            return true;
        } else if !gate.holds(&address)
            && (self.outside.lock().contains(&port)
                || listeners("self".into(), port).await.is_empty())
        {
            return false;
        }
        gate.allows(&address).await && (!self.is_private() || self.bring_in(to).await.is_ok())
    }

    async fn is_sessions(&self, port: u16) -> bool {
        if self.seen.lock().get(&port).is_some_and(|seen| seen.elapsed() < FRESH) {
            return true;
        }
        let found = listeners(self.sandbox.pid().to_string(), port).await;
        let ours = !found.is_empty()
            && (self.is_private()
                || found.iter().all(|socket| self.sockets.lock().contains(socket)));
        if ours {
            self.seen.lock().insert(port, Instant::now());
        }
        ours
    }

    async fn bring_in(&self, address: SocketAddr) -> io::Result<()> {
        let mut doors = self.doors.lock().await;
        if doors.contains_key(&address) {
            return Ok(());
        }
        // A client that tries one of localhost's addresses and is let in will not go on to the other.
        let mut targets = vec![address];
        if Address::of_ip(address.ip(), 0).host == "localhost" {
            targets.extend(
                [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()]
                    .map(|ip| SocketAddr::new(ip, address.port())),
            );
        }
        let serve = move |client| {
            let targets = targets.clone();
            async move { relay(client, TcpStream::connect(&targets[..]).await?).await }
        };
        doors.insert(address, self.serve_inside(address, serve).await?);
        Ok(())
    }

    /// For Seatbelt: the ports on which the host's own programs listen now, less those that are granted.
    pub async fn closed_ports(&self, held: &Held, proxy: Option<&Server>) -> Vec<u16> {
        let run = async |program: &str, arguments: &[&str]| {
            let output = tokio::process::Command::new(program).args(arguments).output().await;
            output
                .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
                .unwrap_or_default()
        };
        let table = run("/usr/sbin/netstat", &["-an", "-p", "tcp"]).await;
        let port = |line: &str| line.split_whitespace().nth(3)?.rsplit('.').next()?.parse().ok();
        let listening = table
            .lines()
            .filter(|line| line.ends_with("LISTEN") || line.contains("LISTEN "))
            .filter_map(port);
        // What appears once commands have begun may be theirs, and cannot be told apart.
        let mut first = self.seen.lock();
        if first.is_empty() {
            first.extend(listening.chain([0]).map(|port| (port, Instant::now())));
        }
        let granted = |port: u16| {
            held.rights().any(|right| Address::new("localhost", port).is_covered_by(right))
        };
        let own = proxy.map(|proxy| proxy.address.port());
        let closed = first.keys().copied().chain(self.inside.lock().clone());
        closed.filter(|port| *port != 0 && Some(*port) != own && !granted(*port)).collect()
    }
}

fn definite(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    }
}

fn start<F>(
    listener: TcpListener,
    ports: &Ports,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> io::Result<Server>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let address = listener.local_addr()?;
    ports.lock().insert(address.port());
    let task = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                    Ok((client, _)) => {
                        client.set_nodelay(true).ok();
                        connections.spawn(serve(client));
                    }
                    // Out of file descriptors, most likely.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
                Some(_) = connections.join_next() => {}
            }
        }
    });
    Ok(Server { address, task: task.abort_handle(), ports: ports.clone() })
}

async fn relay(mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
    server.set_nodelay(true)?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// The inode numbers of the sockets that listen on a port, in the network of this process.
async fn listeners(process: String, port: u16) -> Vec<u64> {
    const LISTENING: &str = "0A";
    let read = move || {
        let tables = ["tcp", "tcp6"].map(|table| {
            std::fs::read_to_string(format!("/proc/{process}/net/{table}")).unwrap_or_default()
        });
        let local = format!(":{port:04X}");
        let socket = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, address, _, LISTENING, _, _, _, _, _, inode, ..] if address.ends_with(&local) => {
                inode.parse().ok()
            }
            _ => None,
        };
        tables.iter().flat_map(|table| table.lines()).filter_map(socket).collect()
    };
    tokio::task::spawn_blocking(read).await.unwrap_or_default()
}
