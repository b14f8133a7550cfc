//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use papr_protocol::{
    Effort, Mode, Result, Right, Status,
    request::{CreateSession, OpenSession, UpdateSession},
};
use papr_runtime::{Kernel, Options, Overrides};

use crate::{config, connect, rewind, run, sessions, tool};

/// A local-first coding agent. With no command, it opens a chat in the current folder.
#[derive(Parser)]
#[command(name = "papr", version, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// The chat's first message
    pub prompt: Option<String>,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Subcommand)]
pub enum Command {
    /// What no command stands for
    #[command(skip)]
    Chat { prompt: Option<String> },
    /// Run one turn without a chat: the answer goes to standard output, progress to standard error
    Run(run::Run),
    /// Call one tool with no model, under the same rules; with no name, list the tools
    Tool(tool::Tool),
    /// This workspace's sessions
    Sessions {
        #[command(subcommand)]
        action: Option<sessions::Action>,
    },
    /// Take files and conversation back to before a message, keeping your own changes
    Rewind(rewind::Rewind),
    /// Write, install and look after plugins
    #[command(subcommand)]
    Plugin(crate::plugin::Plugin),
    /// Choose a provider and save its key
    Connect(connect::Connect),
    /// List or choose the provider's models
    Models {
        #[command(subcommand)]
        action: Option<connect::Models>,
    },
    /// MCP servers, whose tools the agent can use
    Mcp {
        #[command(subcommand)]
        action: Option<crate::mcp::Action>,
    },
    /// Read or change config.toml
    #[command(subcommand)]
    Config(config::Config),
    /// What is always allowed in this workspace
    Rights {
        #[command(subcommand)]
        action: Option<config::Rights>,
    },
    /// Let this project's plugins, servers, hooks and settings take effect, as they are now
    Trust(config::Trust),
    /// Speak the kernel's protocol as JSON-RPC, on standard input and output
    Serve(crate::serve::Serve),
    /// Speak the Agent Client Protocol, for editors, on standard input and output
    Acp,
    /// Check the set-up, and say which protection is in force
    Doctor,
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Flags {
    /// Work in this folder
    #[arg(
        short = 'C',
        global = true,
        value_name = "DIR",
        default_value = ".",
        hide_default_value = true
    )]
    pub folder: PathBuf,
    /// ask, plan or agent
    #[arg(long, global = true)]
    pub mode: Option<Mode>,
    /// A model's id, PROVIDER/ID, or `fast`
    #[arg(long, global = true, value_name = "NAME")]
    pub model: Option<String>,
    /// How hard the model thinks: off, low, medium, high or max
    #[arg(long, global = true, value_parser = effort)]
    pub effort: Option<Effort>,
    /// Attach an image to the prompt
    #[arg(long, global = true, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// Stop a turn after this many rounds [default: 500]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_rounds: Option<u32>,
    /// Stop a turn once it has cost this many US dollars
    #[arg(long, global = true, value_name = "USD")]
    pub max_cost: Option<f64>,
    /// Go on with the latest session here
    #[arg(long = "continue", short = 'c', global = true, conflicts_with = "session")]
    pub latest: bool,
    /// Go on with this session
    #[arg(long, global = true, value_name = "ID")]
    pub session: Option<String>,
    /// Print JSON; for a turn, one event a line
    #[arg(long, global = true)]
    pub json: bool,
    /// Approve what stays inside the sandbox and the workspace, and confirm this command's own question
    #[arg(long, short, global = true)]
    pub yes: bool,
    /// For this run, allow network, network:HOST[:PORT], read:PATH, write:PATH, socket:PATH or env:NAME
    #[arg(long, global = true, value_name = "RIGHT")]
    pub allow: Vec<Right>,
    /// For this run, let commands run outside the sandbox
    #[arg(long, global = true)]
    pub no_sandbox: bool,
    /// For this run, trust the project's plugins, servers, hooks and settings
    #[arg(long, global = true)]
    pub trust: bool,
}

fn effort(text: &str) -> Result<Effort, String> {
    serde_json::from_value(text.into()).map_err(|_| "use off, low, medium, high or max".into())
}

impl Flags {
    pub fn options(&self, attended: bool) -> Options {
        let allow = self
            .allow
            .iter()
            .cloned()
            .chain(self.no_sandbox.then_some(Right::Unconfined))
            .collect();
        // `fast` and `primary` name models by their role, so they cannot say what the primary is.
        let model = self.model.clone().filter(|name| name != "fast" && name != "primary");
        let Self { mode, effort, max_rounds, max_cost, .. } = *self;
        Options {
            folder: self.folder.clone(),
            plugins: papr_bundle::PLUGINS,
            attended,
            approve_contained: self.yes,
            trust: self.trust,
            overrides: Overrides {
                mode,
                model,
                effort,
                max_rounds,
                max_cost,
                allow,
                ..Overrides::default()
            },
        }
    }

    /// The session that the flags name, or a new one, with the flags' choices applied.
    pub async fn open_session(&self, kernel: &Kernel) -> Result<Status> {
        let mut status = match self.latest || self.session.is_some() {
            true => kernel.call(OpenSession { session: self.session.clone() }).await?,
            false => kernel.call(CreateSession { settings: None }).await?,
        };
        let Self { mode, effort, .. } = *self;
        if mode.is_some() || effort.is_some() || self.model.is_some() {
            let update = UpdateSession {
                mode,
                effort,
                model: self.model.clone(),
                ..UpdateSession::of(status.session.id)
            };
            status.session = kernel.call(update).await?;
        }
        Ok(status)
    }
}
