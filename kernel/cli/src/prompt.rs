//! Puts a prompt together from the argument, standard input and images.

use std::{
    io::{BufRead, IsTerminal, Read, stdin},
    path::{Path, PathBuf},
    time::Duration,
};

use papr_protocol::{Error, Part, Result};
use papr_terminal::attach;

const MAX_BYTES: u64 = 20 << 20;
/// How long a pipe may stay silent beside a prompt argument. Scripts often leave one open that nobody writes to.
const PIPE_STARTS_WITHIN: Duration = Duration::from_secs(3);

pub async fn gather(argument: Option<String>, images: &[PathBuf]) -> Result<Vec<Part>> {
    let text = match argument {
        Some(text) if text != "-" => match is_piped() && starts_in_time().await {
            true => format!("{text}\n\n{}", read_input()?).trim_end().to_owned(),
            false => text,
        },
        None if stdin().is_terminal() => String::new(),
        _ => read_input()?,
    };
    if text.trim().is_empty() {
        return Err(Error::invalid(
            "there is no prompt. Give one, as in: papr run \"fix the failing test\"",
        ));
    }
    std::iter::once(Ok(Part::text(text)))
        .chain(images.iter().map(|path| attach::image(path)))
        .collect()
}

fn is_piped() -> bool {
    #[cfg(unix)]
    return Path::new("/dev/stdin").metadata().is_ok_and(|input| {
        input.is_file() || std::os::unix::fs::FileTypeExt::is_fifo(&input.file_type())
    });
    #[cfg(not(unix))]
    !stdin().is_terminal()
}

async fn starts_in_time() -> bool {
    let first_bytes = tokio::task::spawn_blocking(|| stdin().lock().fill_buf().is_ok());
    let started = tokio::time::timeout(PIPE_STARTS_WITHIN, first_bytes).await.is_ok();
    if !started {
        crate::console::say(
            "Nothing came from standard input in 3 s, so it is left out. To wait for it, give the prompt as `-`.",
        );
    }
    started
}

pub fn read_input() -> Result<String> {
    let mut bytes = Vec::new();
    stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    decode(&bytes)
}

/// None at the end of the input.
pub fn read_line() -> Result<Option<String>> {
    let mut bytes = Vec::new();
    stdin().lock().take(MAX_BYTES + 1).read_until(b'\n', &mut bytes)?;
    (!bytes.is_empty()).then(|| decode(&bytes)).transpose()
}

fn decode(bytes: &[u8]) -> Result<String> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::invalid(
            "standard input is over 20 MB. Save it to a file, and name that in the prompt",
        ));
    }
    Ok(encoding_rs::UTF_8.decode(bytes).0.trim_end().to_owned())
}
