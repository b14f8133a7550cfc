//! `papr rewind`.

use std::path::PathBuf;

use papr_protocol::{
    Checkpoint, Error, Result, RewindOptions, RewindScope, Rewound,
    request::{self, ListCheckpoints, OpenSession},
};
use papr_runtime::Kernel;
use papr_terminal::words::one_line;

use crate::{Exit, console, flags::Flags, sessions};

const BLOCKED: &str = "nothing was changed. --partial rewinds the rest and leaves those files as they are. \
    --overwrite PATH puts a conflicting file back as it was before the agent, and --undo reverses even that.";

#[derive(clap::Args)]
pub struct Rewind {
    /// Go back to before this user message, counting from 1 [default: the last]
    #[arg(long, value_name = "N")]
    to: Option<usize>,
    /// Only show what would happen
    #[arg(long)]
    dry_run: bool,
    /// Take back the latest rewind
    #[arg(long, conflicts_with_all = ["to", "files", "conversation"])]
    undo: bool,
    /// Rewind only the files
    #[arg(long, conflicts_with = "conversation")]
    files: bool,
    /// Rewind only the conversation
    #[arg(long)]
    conversation: bool,
    /// Go on despite conflicts and what cannot be restored, leaving those files as they are
    #[arg(long)]
    partial: bool,
    /// Put this file, or all in this folder, back whoever changed it since
    #[arg(long, value_name = "PATH")]
    overwrite: Vec<PathBuf>,
    /// List the user messages, each with the files that the agent changed for it
    #[arg(long, conflicts_with_all = ["to", "dry_run", "undo", "files", "conversation", "partial", "overwrite"])]
    list: bool,
}

pub async fn rewind(kernel: &Kernel, args: Rewind, flags: &Flags) -> Result<Exit> {
    let session = sessions::find(kernel, None, flags).await?.id;
    if args.list {
        return list(kernel.call(ListCheckpoints { session }).await?, flags);
    }
    kernel.call(OpenSession { session: Some(session.clone()) }).await?;
    let scope = match (args.files, args.conversation) {
        (true, _) => RewindScope::Files,
        (_, true) => RewindScope::Conversation,
        _ => RewindScope::Both,
    };
    let overwrite = args
        .overwrite
        .iter()
        .map(|path| kernel.places().start.join(path).to_string_lossy().into_owned());
    let Rewind { to, undo, partial, .. } = args;
    let options =
        RewindOptions { to, scope, undo, partial, overwrite: overwrite.collect(), dry_run: true };
    let ask = async |dry_run| {
        let options = RewindOptions { dry_run, ..options.clone() };
        kernel.call(request::Rewind { session: session.clone(), options }).await
    };

    let mut result = ask(args.dry_run || !flags.yes).await?;
    if !(args.dry_run || result.applied || result.blocked) {
        console::say(result.to_string());
        console::confirm("Go ahead?", false).await?;
        let previewed = result;
        // The user agreed to what they saw, and the files may have changed while they looked.
        if ask(true).await? != previewed {
            return Err(Error::conflict(
                "files changed after the preview, so nothing was done. Run it again.",
            ));
        }
        result = ask(false).await?;
        if result.applied && !flags.json {
            return console::print(if undo {
                "Done."
            } else {
                "Done. `papr rewind --undo` reverses it."
            });
        }
    }
    show(&result, flags)
}

fn show(result: &Rewound, flags: &Flags) -> Result<Exit> {
    if flags.json { console::print_json(result) } else { console::print(result.to_string()) }?;
    if result.blocked { Err(Error::conflict(BLOCKED)) } else { Ok(Exit::Done) }
}

fn list(checkpoints: Vec<Checkpoint>, flags: &Flags) -> Result<Exit> {
    if flags.json {
        return console::print_json(&checkpoints);
    }
    let row = |checkpoint: Checkpoint| {
        let prompt = one_line(&checkpoint.prompt).chars().take(50).collect();
        [
            checkpoint.number.to_string(),
            sessions::when(checkpoint.time),
            prompt,
            checkpoint.some_files(),
        ]
    };
    console::print_table(checkpoints.into_iter().map(row), "No messages.")
}
