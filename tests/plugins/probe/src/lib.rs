//! Does whatever a test tells it to, well or badly. Each test gives it a manifest of its own.

use std::{collections::HashMap, time::Duration};

use papr::{
    fs, host, http,
    inbox::{self, Message},
    prelude::*,
    protocol::{Settings, TurnEnd},
    session::{self, SessionCall},
    storage::{self, Shelf},
};

/// Probe the host.
#[derive(Deserialize, Serialize, JsonSchema)]
struct Probe {
    act: String,
    #[serde(default)]
    with: String,
    credential: Option<String>,
}

fn probe(Probe { act, with, credential }: Probe) -> Result<String> {
    Ok(match act.as_str() {
        "echo" => with,
        "panic" => panic!("{with}"),
        "recurse" => recurse(1).to_string(),
        "spin" => {
            papr::ui::progress("spinning");
            loop {
                std::hint::black_box(());
            }
        }
        "hoard" => loop {
            std::hint::black_box(vec![1u8; 1 << 20]).leak();
        },
        "sleep" => format!("{:?}", host::wait(&[], None)),
        "read" => fs::read_text(&with)?,
        "write" => {
            fs::write(&with, "probed", fs::Expected::Anything).map(|()| "written".to_owned())?
        }
        "get" => {
            let request =
                credential.iter().fold(http::get(with), |request, name| request.credential(name));
            request.call()?.text()?
        }
        "run" => {
            let (argv, needs, input): (Vec<String>, _, String) = papr::serde_json::from_str(&with)?;
            let command = papr::process::Command { needs, ..papr::process::Command::new(argv) };
            let finished = command.output(&input, Duration::from_secs(60))?;
            format!("{} out={} err={}", finished.code, finished.stdout, finished.stderr)
        }
        "wasi" => format!(
            "variables: {}, file: {}, socket: {}",
            std::env::vars().count(),
            std::fs::read("a.txt").is_ok(),
            std::net::TcpStream::connect(with).is_ok()
        ),
        "count" => {
            let count = storage::get::<u32>(Shelf::Workspace, "count")?.unwrap_or(0) + 1;
            storage::set(Shelf::Workspace, "count", &count).map(|()| count.to_string())?
        }
        "session" => session::call::<Value>(&papr::serde_json::from_str(&with)?)?.to_string(),
        "child" => {
            let child = SessionCall::Child {
                title: "child".into(),
                prompt: with,
                settings: Settings::default(),
            };
            format!("the child said: {}", session::call::<TurnEnd>(&child)?.answer)
        }
        "ask" => {
            let question = papr::protocol::Question { question: with, ..Default::default() };
            let answer = papr::ui::ask(&question);
            host::wait(&[], Some(Duration::from_millis(10)));
            format!("{answer:?}")
        }
        _ => return Err(Error::invalid(format!("no act `{act}`"))),
    })
}

fn recurse(depth: u64) -> u64 {
    if std::hint::black_box(depth) == 0 { 0 } else { std::hint::black_box(recurse(depth + 1)) + 1 }
}

/// Vetoes a call that mentions "forbidden", and rewrites "old" to "new".
fn hook(event: Hook) -> Result<HookReply> {
    let Hook::BeforeTool { arguments, .. } = event else { return Ok(HookReply::default()) };
    let text = arguments.to_string();
    assert!(!text.contains("crash"), "the hook crashed");
    Ok(HookReply {
        veto: text.contains("forbidden").then(|| "that is forbidden".into()),
        arguments: text
            .contains("old")
            .then(|| papr::serde_json::from_str(&text.replace("old", "new")))
            .transpose()?,
        ..HookReply::default()
    })
}

/// Fetches URLs for several callers at once, and tells what it has seen.
fn service() -> Result<()> {
    let mut fetching = HashMap::new();
    let (mut requests, mut cancels) = (0, 0);
    loop {
        let handles = fetching.values().map(http::Exchange::handle).chain([inbox::arrivals()]);
        let ready = host::wait(&handles.collect::<Vec<_>>(), None);
        for (id, exchange) in fetching.extract_if(|_, exchange| Some(exchange.handle()) == ready) {
            inbox::respond(
                id,
                exchange.response().and_then(http::Response::text).map(ToolOutput::from),
            );
        }
        match inbox::take() {
            Some(Message::Request(request)) => {
                requests += 1;
                let args: Probe = papr::serde_json::from_str(&request.arguments)?;
                match args.act.as_str() {
                    "get" => drop(fetching.insert(request.id, http::get(args.with).start(&[])?)),
                    "stats" => inbox::respond(
                        request.id,
                        Ok(json!({"requests": requests, "cancels": cancels})),
                    ),
                    _ => inbox::respond(request.id, probe(args).map(ToolOutput::from)),
                }
            }
            Some(Message::Cancelled(id)) => cancels += fetching.remove(&id).iter().count(),
            None => {}
        }
    }
}

papr::export!(
    Plugin::new()
        .tool(Tool::new("probe", probe))
        .tool(Tool::new("peek", probe).read_only())
        .method("probe", probe)
        .hook(hook)
        .service(service)
);
