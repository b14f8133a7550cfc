//! Plain `papr`: the terminal chat, or without a terminal, a turn for each line of standard input.

use std::io::{IsTerminal, stdin, stdout};

use papr_protocol::{Error, Part, Result, request::SessionStatus};
use papr_runtime::Kernel;
use papr_terminal::{End, Start, attach};

use crate::{
    Exit, console,
    flags::Flags,
    run::{self, Run},
};

/// Whether there is a terminal that can be drawn on.
pub fn has_screen(flags: &Flags) -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    stdin().is_terminal() && stdout().is_terminal() && !is_dumb && !flags.json
}

pub async fn chat(kernel: &Kernel, prompt: Option<String>, flags: &Flags) -> Result<Exit> {
    let has_screen = has_screen(flags);
    if prompt.is_some() && !has_screen {
        return run::run(kernel, Run { prompt, ..Run::default() }, flags).await;
    }
    let images = flags.image.iter().map(|path| attach::image(path)).collect::<Result<_>>()?;
    let status = flags.open_session(kernel).await?;
    if !has_screen {
        return line_by_line(kernel, status.session.id, images, flags).await;
    }
    let end = papr_terminal::chat(kernel, Start { status, prompt, images }).await;
    if end == Ok(End::Left) {
        return Ok(Exit::Done);
    }
    kernel.hurry();
    end.map(|_| Exit::Interrupted)
}

/// Exits as the last turn that did not end well, if there was one.
async fn line_by_line(
    kernel: &Kernel,
    session: String,
    mut images: Vec<Part>,
    flags: &Flags,
) -> Result<Exit> {
    let mut exit = Exit::Done;
    loop {
        let line = tokio::select! {
            line = next_line() => line?,
            () = console::interrupted() => return Ok(Exit::Interrupted),
        };
        let text = match line.as_deref().map(str::trim) {
            None | Some("/exit" | "/quit") => return Ok(exit),
            Some("") => continue,
            Some(text) => Part::text(text),
        };
        let content = [vec![text], std::mem::take(&mut images)].concat();
        let status = kernel.call(SessionStatus { session: session.clone() }).await?;
        match run::turn(kernel, status, content, &Run::default(), flags).await? {
            Exit::Interrupted => return Ok(Exit::Interrupted),
            Exit::Done => {}
            other => exit = other,
        }
    }
}

async fn next_line() -> Result<Option<String>> {
    if console::is_attended() {
        eprint!("> ");
    }
    tokio::task::spawn_blocking(crate::prompt::read_line).await.map_err(Error::failed)?
}
