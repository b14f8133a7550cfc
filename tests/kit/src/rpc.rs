//! A client of `papr serve`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdin, Stdio},
    sync::mpsc,
    time::Duration,
};

use serde_json::{Value, json};

use crate::Papr;

pub struct Rpc {
    child: Child,
    input: Option<ChildStdin>,
    output: mpsc::Receiver<Value>,
    /// Messages that have come and that nobody has asked for yet.
    unread: Vec<Value>,
    last_id: u64,
}

impl Papr {
    /// Starts `papr serve` with these further arguments.
    pub fn serve(&self, args: &[&str]) -> Rpc {
        let mut command = self.command(&[&["serve"], args].concat());
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::inherit())
            .spawn()
            .expect("papr starts");
        let lines =
            BufReader::new(child.stdout.take().expect("a pipe")).lines().map_while(Result::ok);
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            lines
                .map(|line| serde_json::from_str(&line).expect("JSON"))
                .try_for_each(|message| sender.send(message))
        });
        Rpc { input: child.stdin.take(), child, output, unread: Vec::new(), last_id: 0 }
    }
}

impl Rpc {
    pub fn send_line(&mut self, line: &str) {
        writeln!(self.input.as_mut().expect("open input"), "{line}").expect("papr reads");
    }

    /// Sends a request, and gives its id.
    pub fn start(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send_line(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
                .to_string(),
        );
        self.last_id
    }

    /// Takes the first message that passes the test, waiting for one if need be.
    pub fn take(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(at) = self.unread.iter().position(&wanted) {
            return self.unread.remove(at);
        }
        loop {
            match self.output.recv_timeout(Duration::from_secs(120)) {
                Ok(message) if wanted(&message) => return message,
                Ok(message) => self.unread.push(message),
                Err(error) => panic!("{error}; unread: {:#?}", self.unread),
            }
        }
    }

    /// The request's result, or its error object.
    pub fn finish(&mut self, id: u64) -> Result<Value, Value> {
        let mut response = self.take(|message| message["id"] == id);
        response.get("result").cloned().ok_or_else(|| response["error"].take())
    }

    pub fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.start(method, params);
        self.finish(id)
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    /// Creates a session and follows it.
    pub fn session(&mut self) -> String {
        let id = self.call("session/create", json!({}))["session"]["id"]
            .as_str()
            .expect("an id")
            .to_owned();
        self.call("session/subscribe", json!({"session": id}));
        id
    }

    pub fn prompt(&mut self, session: &str, text: &str) {
        self.call(
            "session/prompt",
            json!({"session": session, "content": [{"type": "text", "text": text}]}),
        );
    }

    /// The session's next event of this type.
    pub fn event(&mut self, session: &str, kind: &str) -> Value {
        self.take(|message| {
            message["params"]["session"] == session && message["params"]["event"]["type"] == kind
        })["params"]["event"]
            .take()
    }

    /// The item of the session's next entry of this type.
    pub fn item(&mut self, session: &str, kind: &str) -> Value {
        let is_it = |params: &Value| {
            params["session"] == session && params["event"]["item"]["type"] == kind
        };
        self.take(|message| is_it(&message["params"]))["params"]["event"]["item"].take()
    }

    /// Prompts, and gives the `turn_end` item.
    pub fn turn(&mut self, session: &str, text: &str) -> Value {
        self.prompt(session, text);
        self.item(session, "turn_end")
    }

    /// Answers the session's next approval, and gives it.
    pub fn decide(&mut self, session: &str, decision: &str) -> Value {
        let mut event = self.event(session, "approval");
        self.call(
            "approval/answer",
            json!({"session": session, "id": event["id"], "decision": decision}),
        );
        event["approval"].take()
    }
}

impl Drop for Rpc {
    fn drop(&mut self) {
        self.input.take();
        if std::thread::panicking() {
            drop(self.child.kill());
        }
        drop(self.child.wait());
    }
}
