//! `/undo`, `/redo` and `/checkpoints`.

use papr::{
    prelude::*,
    protocol::{Checkpoint, RewindOptions, RewindScope, Rewound},
    session::{self, SessionCall},
};

const UNDO_USAGE: &str =
    "[N] [--files | --conversation] [--dry-run] [--partial] [--overwrite PATH]";

fn rewind(arguments: &str, undo: bool) -> Result<CommandOutput> {
    let mut options = RewindOptions { undo, ..RewindOptions::default() };
    // A path is all the rest, so that it may have spaces.
    let (words, path) = arguments.split_once("--overwrite ").unwrap_or((arguments, ""));
    options.overwrite.extend(Some(path.trim()).filter(|path| !path.is_empty()).map(String::from));
    for word in words.split_whitespace() {
        match word {
            "--files" => options.scope = RewindScope::Files,
            "--conversation" => options.scope = RewindScope::Conversation,
            "--dry-run" => options.dry_run = true,
            "--partial" => options.partial = true,
            _ => {
                let unknown = |_| Error::invalid(format!("`{word}` is not one of {UNDO_USAGE}"));
                options.to = Some(word.parse().map_err(unknown)?);
            }
        }
    }
    let rewound: Rewound = session::call(&SessionCall::Rewind(options))?;
    if rewound.blocked {
        return Err(Error::conflict(format!(
            "{rewound}\nNothing was changed. Add --partial to leave those files as they are, or --overwrite PATH to \
             put a conflicting one back."
        )));
    }
    let hint = if rewound.applied && !undo { "\n/redo reverses this." } else { "" };
    Ok(CommandOutput::text(format!("{rewound}{hint}")))
}

fn checkpoints(_: &str) -> Result<CommandOutput> {
    let line = |checkpoint: Checkpoint| {
        let prompt: String =
            checkpoint.prompt.lines().next().unwrap_or_default().chars().take(50).collect();
        format!("{}. {prompt} ({})\n", checkpoint.number, checkpoint.some_files())
    };
    let all: Vec<Checkpoint> = session::call(&SessionCall::Checkpoints)?;
    let hint = if all.is_empty() {
        "This session has no messages yet."
    } else {
        "/undo N goes back to before message N."
    };
    Ok(CommandOutput::text(all.into_iter().map(line).collect::<String>() + hint))
}

papr::export!(
    Plugin::new()
        .command(
            "undo",
            "[N]",
            "Take files and conversation back to before the last message, or message N",
            |text| rewind(text, false)
        )
        .command("redo", "", "Reverse the latest undo or rewind", |text| rewind(text, true))
        .command(
            "checkpoints",
            "",
            "List your messages, and the files changed for each",
            checkpoints
        )
);
