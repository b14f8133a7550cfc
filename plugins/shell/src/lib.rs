//! The `bash` tool.

mod jobs;
mod live;
mod output;
mod report;

use std::time::Duration;

use papr::{prelude::*, process::Command};

use report::Report;

const DEFAULT_SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 3600;
/// How long a new job is watched, so that one which fails at once is not reported as started.
const FIRST_LOOK: Duration = Duration::from_millis(500);

/// Run a command in a sandbox: no input, writes only in the workspace and /tmp, each host needs approval. Each call
/// is a new shell, and what it starts ends with it.
#[derive(Deserialize, JsonSchema)]
struct Bash {
    command: Option<String>,
    workdir: Option<String>,
    /// Seconds, default 120.
    timeout: Option<u64>,
    /// Keep it running as a job, e.g. a server.
    #[serde(default)]
    background: bool,
    /// For jobs. logs gives new output, waiting up to timeout for the end.
    action: Option<Action>,
    job: Option<u64>,
    /// Rights to ask the user for: network:HOST, read:PATH, write:PATH.
    #[serde(default)]
    allow: Vec<String>,
    /// Ask for all hosts.
    #[serde(default)]
    network: bool,
    /// Ask to leave the sandbox. Last resort.
    #[serde(default)]
    unconfined: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Run,
    List,
    Logs,
    Stop,
    StopAll,
}

fn bash(args: Bash) -> Result<ToolOutput> {
    let limit = |default| Duration::from_secs(args.timeout.unwrap_or(default).min(MOST_SECONDS));
    match args.action {
        None | Some(Action::Run) if args.timeout == Some(0) && !args.background => {
            Err(Error::invalid("`timeout` is in seconds, and must be at least 1"))
        }
        None | Some(Action::Run) => run(limit(DEFAULT_SECONDS), args),
        Some(Action::List) => Ok(jobs::list().into()),
        Some(Action::Logs) => jobs::logs(args.job, limit(0)),
        Some(Action::Stop) => jobs::stop(args.job),
        Some(Action::StopAll) => jobs::stop_all(),
    }
}

fn run(limit: Duration, args: Bash) -> Result<ToolOutput> {
    let script = args.command.filter(|script| !script.trim().is_empty()).ok_or_else(|| {
        Error::invalid("Give a `command` to run, or an `action` for background jobs")
    })?;
    let mut needs = args.allow;
    needs.extend(args.network.then(|| "network".into()));
    needs.extend(args.unconfined.then(|| "unconfined".into()));
    let command = Command {
        folder: args.workdir.filter(|folder| !folder.is_empty()),
        merge_output: true,
        background: args.background,
        needs,
        ..Command::new(["bash", "-c", &script])
    };
    let child = command.spawn()?;
    let mut report = Report::watch(child, if args.background { FIRST_LOOK } else { limit })?;
    Ok(match (&report.exit, args.background) {
        (Some(_), _) => report.ended(),
        (None, true) => report.running(&format!("Started job {}", child.0)),
        (None, false) => {
            report.stop(child)?;
            report.timed_out(limit)
        }
    })
}

papr::export!(Plugin::new().tool(Tool::new("bash", bash)));
