//! A small HTTP/1.1 server on loopback, which can also stall, split and cut its answers.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::lock;

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub method: String,
    /// With its query. A request to a proxy has the whole URL here.
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body)
            .unwrap_or_else(|error| panic!("the body is not JSON ({error}): {}", self.text()))
    }
}

/// Holds an answer back until the test opens it.
#[derive(Debug, Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.store(true, SeqCst);
    }

    fn is_open(&self) -> bool {
        self.0.load(SeqCst)
    }
}

#[derive(Debug, Clone)]
enum Step {
    Send(Vec<u8>),
    Sleep(Duration),
    Wait(Gate),
    Cut,
}

/// A body that is given in one piece has a length; any other is chunked.
#[derive(Debug, Clone)]
pub struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    steps: Vec<Step>,
}

impl Response {
    pub fn status(status: u16) -> Self {
        Self { status, headers: Vec::new(), steps: Vec::new() }
    }

    pub fn ok(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::status(200).header("content-type", content_type).body(body)
    }

    pub fn text(body: impl Into<Vec<u8>>) -> Self {
        Self::ok("text/plain; charset=utf-8", body)
    }

    pub fn html(body: impl Into<Vec<u8>>) -> Self {
        Self::ok("text/html; charset=utf-8", body)
    }

    pub fn json(body: &Value) -> Self {
        Self::ok("application/json", body.to_string())
    }

    pub fn redirect(location: &str) -> Self {
        Self::status(307).header("location", location)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds to the body. Each piece is written on its own.
    pub fn body(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.step(Step::Send(bytes.into()))
    }

    pub fn sleep(self, time: Duration) -> Self {
        self.step(Step::Sleep(time))
    }

    /// Sends the rest when the gate opens.
    pub fn wait(self, gate: &Gate) -> Self {
        self.step(Step::Wait(gate.clone()))
    }

    /// Stays silent until the client hangs up.
    pub fn stall(self) -> Self {
        self.wait(&Gate::new())
    }

    /// Drops the connection without ending the body.
    pub fn cut(self) -> Self {
        self.step(Step::Cut)
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    fn write(&self, mut socket: &TcpStream) -> io::Result<()> {
        let mut head = format!("HTTP/1.1 {} Scripted\r\n", self.status);
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        let whole = match &self.steps[..] {
            [] => Some(&[][..]),
            [Step::Send(body)] => Some(&body[..]),
            _ => None,
        };
        if let Some(body) = whole {
            head += &format!("content-length: {}\r\n\r\n", body.len());
            return socket.write_all(&[head.as_bytes(), body].concat());
        }
        socket.write_all(format!("{head}transfer-encoding: chunked\r\n\r\n").as_bytes())?;
        for step in &self.steps {
            match step {
                // An empty chunk would end the body.
                Step::Send(bytes) if bytes.is_empty() => {}
                Step::Send(bytes) => {
                    let size = format!("{:x}\r\n", bytes.len());
                    socket.write_all(&[size.as_bytes(), bytes, b"\r\n"].concat())?;
                }
                Step::Sleep(time) => thread::sleep(*time),
                Step::Wait(gate) => wait(gate, socket)?,
                Step::Cut => return Err(io::ErrorKind::ConnectionAborted.into()),
            }
        }
        socket.write_all(b"0\r\n\r\n")
    }
}

/// Fails if the client hangs up first.
fn wait(gate: &Gate, socket: &TcpStream) -> io::Result<()> {
    socket.set_read_timeout(Some(Duration::from_millis(5)))?;
    while !gate.is_open() {
        match socket.peek(&mut [0]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
    socket.set_read_timeout(None)
}

#[derive(Default)]
struct Seen {
    requests: Vec<Request>,
    sockets: Vec<TcpStream>,
    cut_short: usize,
    stopped: bool,
}

/// Serves until it is dropped.
pub struct Server {
    address: SocketAddr,
    seen: Arc<Mutex<Seen>>,
}

impl Server {
    pub fn new(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free loopback port");
        let address = listener.local_addr().expect("the listener's address");
        let seen = Arc::new(Mutex::new(Seen::default()));
        let (shared, answer) = (seen.clone(), Arc::new(answer));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut seen = lock(&shared);
                if seen.stopped {
                    break;
                }
                seen.sockets.extend(socket.try_clone());
                let (seen, answer) = (shared.clone(), answer.clone());
                thread::spawn(move || {
                    let socket = HangUp(socket);
                    serve(&socket.0, &seen, &*answer).ok();
                });
            }
        });
        Self { address, seen }
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// `http://127.0.0.1:PORT` and the path.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        lock(&self.seen).requests.clone()
    }

    /// How many connections were ever opened.
    pub fn connections(&self) -> usize {
        lock(&self.seen).sockets.len()
    }

    /// How many answers were not sent to their end, such as a stalled one that the client gave up.
    pub fn cut_short(&self) -> usize {
        lock(&self.seen).cut_short
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let mut seen = lock(&self.seen);
        seen.stopped = true;
        for socket in seen.sockets.drain(..) {
            socket.shutdown(Shutdown::Both).ok();
        }
        drop(seen);
        // Wakes the thread that accepts.
        TcpStream::connect(self.address).ok();
    }
}

/// Closes the connection even if the test's closure panics, so that the client does not hang.
struct HangUp(TcpStream);

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.shutdown(Shutdown::Both).ok();
    }
}

fn serve(
    socket: &TcpStream,
    seen: &Mutex<Seen>,
    answer: &dyn Fn(&Request) -> Response,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(socket);
    loop {
        let request = read_request(&mut reader)?;
        lock(seen).requests.push(request.clone());
        answer(&request).write(socket).inspect_err(|_| lock(seen).cut_short += 1)?;
        if request.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close")) {
            return Ok(());
        }
    }
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    match reader.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end().into()),
    }
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Request> {
    let first = read_line(reader)?;
    let mut words = first.split(' ').map(String::from);
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let mut request = Request { method, path, ..Request::default() };
    while let Some((name, value)) = read_line(reader)?.split_once(':') {
        request.headers.push((name.to_ascii_lowercase(), value.trim().into()));
    }
    if request.header("transfer-encoding").is_some() {
        loop {
            let size = u64::from_str_radix(&read_line(reader)?, 16).map_err(io::Error::other)?;
            reader.take(size).read_to_end(&mut request.body)?;
            read_line(reader)?;
            if size == 0 {
                return Ok(request);
            }
        }
    }
    let size = request.header("content-length").unwrap_or("0").parse().map_err(io::Error::other)?;
    reader.take(size).read_to_end(&mut request.body)?;
    Ok(request)
}
