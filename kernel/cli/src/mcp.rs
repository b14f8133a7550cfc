//! `papr mcp`.

use std::process::Stdio;

use papr_protocol::{
    Error, Result, Right,
    request::{AddServer, AwaitLogin, ListServers, RemoveServer, Server, StartLogin, TestServer},
};
use papr_runtime::Kernel;
use papr_terminal::words::one_line;
use serde_json::{Value, json};

use crate::{Exit, console, flags::Flags};

#[derive(clap::Subcommand, Default)]
pub enum Action {
    /// List them, without starting any
    #[default]
    List,
    /// Add one: `add NAME -- COMMAND…` or `add NAME --url URL`. What --allow names is saved as its process's rights
    Add(Box<Add>),
    /// Connect to one, and list its tools
    Test { name: String },
    /// Log in to one with OAuth, in a browser
    Login { name: String },
    /// Remove one, and forget its login
    Remove { name: String },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").args(["url", "preset", "command"]).multiple(true).required(true))]
#[command(
    override_usage = "papr mcp add NAME [OPTIONS] <-- COMMAND… | --url URL | --preset PRESET>"
)]
pub struct Add {
    name: String,
    /// Its address
    #[arg(long, conflicts_with_all = ["command", "preset", "env"])]
    url: Option<String>,
    /// Start from duckduckgo, postgres or sqlite. Words after -- are added to its command
    #[arg(long)]
    preset: Option<String>,
    /// Set a variable for its process. ${NAME} in the value is read from your environment each time
    #[arg(long, short, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Send a header to it. ${NAME} works here too
    #[arg(long, short = 'H', value_name = "NAME: VALUE", requires = "url")]
    header: Vec<String>,
    /// A few words that tell the model what it is for
    #[arg(long)]
    description: Option<String>,
    /// [default: read-write]
    #[arg(long, value_name = "MODE", value_parser = ["read-only", "read-write", "dangerous"])]
    permission_mode: Option<String>,
    /// Use only these of its tools; * stands for anything
    #[arg(long, value_name = "A,B")]
    allowed_tools: Option<String>,
    /// Never use these
    #[arg(long, value_name = "A,B")]
    denied_tools: Option<String>,
    /// Ask before each call
    #[arg(long)]
    confirm: bool,
    /// How long its start or a call may take [default: 120]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn mcp(kernel: &Kernel, action: Action, flags: &Flags) -> Result<Exit> {
    match action {
        Action::List => {
            let servers = kernel.call(ListServers {}).await?;
            kernel
                .warnings()
                .into_iter()
                .for_each(|warning| console::say(format!("Warning: {warning}")));
            if flags.json {
                return console::print_json(&servers);
            }
            console::print_table(
                servers.into_iter().map(row),
                "There are no MCP servers. `papr mcp add` adds one.",
            )
        }
        Action::Add(add) => {
            let is_process = add.url.is_none();
            let server = kernel.call(request(kernel, *add, flags)?).await?;
            if flags.json {
                console::print_json(&server)
            } else {
                console::print(added(server, is_process))
            }
        }
        Action::Test { name } => match interruptible(kernel.call(TestServer { name })).await? {
            None => Ok(Exit::Interrupted),
            Some(tools) if flags.json => console::print_json(&tools),
            Some(tools) => console::print_table(
                tools.into_iter().map(|tool| {
                    [
                        tool.name,
                        if tool.read_only { "read-only" } else { "" }.into(),
                        one_line(&tool.description),
                    ]
                }),
                "It answers, but has no tool that its entry lets through.",
            ),
        },
        Action::Login { name } => {
            let Some(url) = interruptible(kernel.call(StartLogin { name: name.clone() })).await?
            else {
                return Ok(Exit::Interrupted);
            };
            console::say("To log in, open this address:");
            console::print(&url)?;
            if console::is_attended() {
                open_browser(&url);
            }
            let done = interruptible(kernel.call(AwaitLogin { name })).await?;
            Ok(done.map_or(Exit::Interrupted, |()| {
                console::say("Logged in.");
                Exit::Done
            }))
        }
        Action::Remove { name } => kernel.call(RemoveServer { name }).await.map(|()| Exit::Done),
    }
}

async fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    tokio::select! {
        done = work => done.map(Some),
        () = console::interrupted() => Ok(None),
    }
}

fn added(Server { name, off, rights, permission_mode, .. }: Server, is_process: bool) -> String {
    let mut text = format!("Added `{name}`.");
    if let Some(why) = off {
        return format!("{text} It is not in use: {why}");
    }
    if rights.contains(&Right::Unconfined) {
        text += " It runs outside the sandbox.";
    } else if is_process {
        let files = if permission_mode == "read-only" { "read" } else { "write" };
        text += &format!(" It runs in the sandbox, and may {files} the workspace.");
        text.extend(rights.iter().map(|right| format!("\n  It also has {right}")));
        if !rights.contains(&Right::Network) {
            text += "\nIf it calls a service online, remove it and add it with --allow network.";
        }
    }
    format!("{text}\nTry it with: papr mcp test {name}")
}

fn row(Server { name, project, target, off, permission_mode, rights }: Server) -> [String; 4] {
    let rights: String = rights.iter().map(|right| format!(" +{right}")).collect();
    let state = off.map_or(permission_mode + &rights, |why| format!("off: {why}"));
    [name, if project { "project" } else { "user" }.into(), one_line(&target), state]
}

fn request(kernel: &Kernel, add: Add, flags: &Flags) -> Result<AddServer> {
    let pairs = |given: &[String], sign: char, usage: &str| {
        let pair = |text: &String| {
            text.split_once(sign)
                .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        };
        given
            .iter()
            .map(pair)
            .collect::<Option<Value>>()
            .ok_or_else(|| Error::invalid(format!("write it as {usage}")))
    };
    // The entry is used in every folder, so a path is saved as it is meant here.
    let saved = |right: &Right| {
        let whole = |path: &std::path::Path| {
            if path.starts_with("~") { path.into() } else { kernel.places().start.join(path) }
        };
        match right {
            Right::Read(path) => Right::Read(whole(path)),
            Right::Write(path) => Right::Write(whole(path)),
            Right::Socket(path) => Right::Socket(whole(path)),
            other => other.clone(),
        }
    };
    // Else `node server.js` would run the server.js of whichever project is open.
    let start = &kernel.places().start;
    let is_local_file = |word: &String| {
        word.contains(['.', '/']) && !word.starts_with('/') && start.join(word).is_file()
    };
    let folder = add.command.iter().any(is_local_file).then_some(start);
    let mut words = add.command.into_iter();
    let mut entry = json!({
        "command": add.preset.is_none().then(|| words.next()),
        "args": words.collect::<Vec<_>>(),
        "cwd": folder,
        "env": pairs(&add.env, '=', "--env NAME=VALUE")?,
        "allow": flags.allow.iter().map(saved).chain(flags.no_sandbox.then_some(Right::Unconfined)).collect::<Vec<_>>(),
        "url": add.url,
        "headers": pairs(&add.header, ':', "--header 'NAME: VALUE'")?,
        "description": add.description,
        "permissionMode": add.permission_mode,
        "allowedTools": add.allowed_tools,
        "deniedTools": add.denied_tools,
        "requireConfirmation": add.confirm,
        "timeoutSeconds": add.timeout,
    });
    let unset = [Value::Null, json!(false), json!([]), json!({})];
    entry
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !unset.contains(value)));
    Ok(AddServer { name: add.name, preset: add.preset, entry })
}

/// The address is on the screen too, so it does not matter if this fails.
fn open_browser(url: &str) {
    let program = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut command = tokio::process::Command::new(program);
    drop(command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn());
}
