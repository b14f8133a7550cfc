//! The `papr` program: it reads the command line, starts a kernel, and hands over to one command.

mod chat;
mod config;
mod connect;
mod console;
mod doctor;
mod flags;
mod mcp;
mod plugin;
mod prompt;
mod report;
mod rewind;
mod run;
mod serve;
mod sessions;
mod tool;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use flags::{Cli, Command, Flags};
use papr_protocol::{Error, ErrorKind, Result};
use papr_runtime::Kernel;

/// What the program's exit status means.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Limit = 3,
    Interrupted = 130,
}

fn main() -> ExitCode {
    papr_sandbox::helper_main();
    let cli = Cli::parse();
    // One thread: a round then never waits for another to wake. Slow work goes to the blocking pool.
    let result = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::from)
        .and_then(|tokio| {
            let result = tokio.block_on(start(cli));
            // A read of standard input may still be blocked.
            tokio.shutdown_background();
            result
        });
    ExitCode::from(result.unwrap_or_else(|error| {
        console::say(format!("papr: {error}"));
        if error.kind == ErrorKind::Invalid { Exit::Usage } else { Exit::Failed }
    }) as u8)
}

async fn start(Cli { command, prompt, flags }: Cli) -> Result<Exit> {
    let command = match command {
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "papr", &mut script);
            return console::print(String::from_utf8_lossy(&script));
        }
        Some(Command::Config(config::Config::Path)) => return config::path(&flags),
        Some(Command::Doctor) => return doctor::doctor(&flags).await,
        Some(Command::Plugin(plugin::Plugin::Author(action))) => {
            return plugin::author(action, &flags).await;
        }
        Some(Command::Acp) => {
            return papr_acp::serve(flags.options(true), console::interrupted())
                .await
                .map(|()| Exit::Done);
        }
        Some(command) => command,
        None => Command::Chat { prompt },
    };
    let attended = match command {
        Command::Serve(_) => true,
        Command::Chat { .. } if chat::has_screen(&flags) => true,
        _ => console::is_attended() && !flags.json,
    };
    let kernel = Kernel::start(flags.options(attended))?;
    let result = dispatch(&kernel, command, &flags).await;
    let saved = tokio::select! {
        saved = kernel.shut_down() => saved,
        () = console::interrupted() => {
            kernel.hurry();
            kernel.shut_down().await
        }
    };
    // A turn that could not be saved has said so itself.
    result.and_then(|exit| if exit == Exit::Done { saved.map(|()| exit) } else { Ok(exit) })
}

async fn dispatch(kernel: &Kernel, command: Command, flags: &Flags) -> Result<Exit> {
    match command {
        Command::Chat { prompt } => chat::chat(kernel, prompt, flags).await,
        Command::Run(run) => run::run(kernel, run, flags).await,
        Command::Tool(tool) => tool::tool(kernel, tool, flags).await,
        Command::Sessions { action } => {
            sessions::sessions(kernel, action.unwrap_or_default(), flags).await
        }
        Command::Rewind(args) => rewind::rewind(kernel, args, flags).await,
        Command::Plugin(plugin::Plugin::Manage(action)) => {
            plugin::manage(kernel, action, flags).await
        }
        Command::Connect(connect) => connect::connect(kernel, connect, flags).await,
        Command::Models { action } => {
            connect::models(kernel, action.unwrap_or_default(), flags).await
        }
        Command::Config(action) => config::config(kernel, action, flags).await,
        Command::Rights { action } => {
            config::rights(kernel, action.unwrap_or_default(), flags).await
        }
        Command::Mcp { action } => mcp::mcp(kernel, action.unwrap_or_default(), flags).await,
        Command::Trust(trust) => config::trust(kernel, trust, flags).await,
        Command::Serve(serve) => serve::serve(kernel, serve).await,
        Command::Acp | Command::Doctor | Command::Completions { .. } | Command::Plugin(_) => {
            unreachable!("these need no kernel")
        }
    }
}
