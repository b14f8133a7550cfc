//! Standard input, output and error, and the interrupt key.

use std::io::{ErrorKind, IsTerminal, Write, stderr, stdin, stdout};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use papr_protocol::{Error, Result};
use papr_terminal::words::printable;

use crate::Exit;

/// Whether there is somebody to ask.
pub fn is_attended() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// Writes to standard output: as it is for a program, and harmless for a terminal. A closed pipe is no error.
pub fn write(text: &str) -> Result<()> {
    let mut out = stdout().lock();
    static IS_TERMINAL: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| stdout().is_terminal());
    let text = if *IS_TERMINAL { printable(text) } else { text.into() };
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::from(error).about("standard output"))
        }
        _ => Ok(()),
    }
}

/// A command's result, ending in one newline unless it is empty.
pub fn print(text: impl AsRef<str>) -> Result<Exit> {
    let text = text.as_ref();
    if !text.is_empty() {
        write(&format!("{}\n", text.strip_suffix('\n').unwrap_or(text)))?;
    }
    Ok(Exit::Done)
}

pub fn print_json(value: &impl serde::Serialize) -> Result<Exit> {
    print(serde_json::to_string_pretty(value)?)
}

/// Rows with their columns lined up. With none, `empty` goes to standard error.
pub fn print_table<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
    empty: &str,
) -> Result<Exit> {
    let rows: Vec<_> = rows.into_iter().collect();
    if rows.is_empty() {
        say(empty);
    }
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    print(rows.iter().map(line).collect::<Vec<_>>().join("\n"))
}

/// A line on standard error.
pub fn say(text: impl AsRef<str>) {
    drop(stderr().write_all(format!("{}\n", printable(text.as_ref())).as_bytes()));
}

pub async fn ask(question: &str) -> Result<String> {
    stderr().write_all(printable(question).as_bytes())?;
    let line = tokio::task::spawn_blocking(|| stdin().lines().next().transpose())
        .await
        .map_err(Error::failed)??;
    Ok(line.unwrap_or_default().trim().to_owned())
}

/// Reads a line without showing it.
pub fn ask_secret(question: &str) -> Result<String> {
    crossterm::terminal::enable_raw_mode()?;
    let mut secret = String::new();
    let mut read = || {
        stderr().write_all(question.as_bytes())?;
        loop {
            let Event::Key(KeyEvent { code, modifiers, kind: KeyEventKind::Press, .. }) =
                crossterm::event::read()?
            else {
                continue;
            };
            match (code, modifiers.contains(KeyModifiers::CONTROL)) {
                (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => return Ok(()),
                (KeyCode::Esc, _) | (KeyCode::Char('c' | 'd'), true) => {
                    return Err(Error::failed("nothing was saved"));
                }
                (KeyCode::Backspace, _) => drop(secret.pop()),
                (KeyCode::Char(c), false) => secret.push(c),
                _ => {}
            }
        }
    };
    let result = read();
    crossterm::terminal::disable_raw_mode()?;
    say("");
    result.map(|()| secret)
}

/// Passes with `--yes`, or when the user agrees.
pub async fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !is_attended() {
        return Err(Error::invalid(format!(
            "{question} Nobody is there to answer, so nothing was done. Confirm with --yes."
        )));
    }
    let agreed =
        matches!(ask(&format!("{question} [y/N] ")).await?.to_lowercase().as_str(), "y" | "yes");
    agreed.then_some(()).ok_or_else(|| Error::failed("nothing was done"))
}

/// Ends at Ctrl-C, or when the system asks the program to stop.
pub async fn interrupted() {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        if let (Ok(mut int), Ok(mut term)) =
            (signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
        {
            return tokio::select! { _ = int.recv() => {}, _ = term.recv() => {} };
        }
    }
    drop(tokio::signal::ctrl_c().await);
}
