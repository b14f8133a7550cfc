//! The terminal itself: finished lines go to its scrollback, and the live rows below them are redrawn in place.

use std::{
    fmt::Write as _,
    io::{self, Write, stdout},
    panic::PanicHookInfo,
};

use crossterm::terminal;
use parking_lot::Mutex;

use crate::{text::Line, words::printable};

/// Bracketed paste, and the keyboard protocol that tells Shift+Enter from Enter.
const MODES_ON: &str = "\x1b[?2004h\x1b[>1u";
const MODES_OFF: &str = "\x1b[<u\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[m";
/// From the second column, because tmux takes an erase from the top left corner as a page to keep in its history.
const ERASE_DOWN: &str = "\r\x1b[2K\x1b[C\x1b[J\r";

/// The kernel outlives some panics, so their messages wait until the terminal is given back.
static PANICS: Mutex<String> = Mutex::new(String::new());

type PanicHook = Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>;

#[derive(Default)]
pub struct Frame {
    /// Each fits the width, and together they fit the height.
    pub rows: Vec<Line>,
    /// Row and column. Absent: hidden.
    pub cursor: Option<(usize, usize)>,
}

/// Dropping it restores the terminal.
pub struct Screen {
    pub width: usize,
    pub height: usize,
    colors: bool,
    /// Most terminals fold their rows when they are narrowed. xterm cuts them off.
    folds: bool,
    shown: Vec<Line>,
    cursor: (usize, usize),
    /// The rows on the screen may differ from `shown`.
    stale: bool,
    usual_hook: Option<PanicHook>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let usual_hook = Some(std::panic::take_hook());
        std::panic::set_hook(Box::new(|panic| _ = writeln!(PANICS.lock(), "papr {panic}")));
        let mut screen = Self {
            width: 80,
            height: 24,
            colors: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            folds: std::env::var_os("XTERM_VERSION").is_none()
                || !std::env::var("TERM").is_ok_and(|name| name.starts_with("xterm")),
            shown: Vec::new(),
            cursor: (0, 0),
            stale: true,
            usual_hook,
        };
        screen.take()?;
        Ok(screen)
    }

    fn take(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        self.measure();
        write(MODES_ON)
    }

    fn give_back(&mut self) {
        let erase = self.up_to_top() + ERASE_DOWN;
        (self.shown, self.cursor, self.stale) = (Vec::new(), (0, 0), true);
        // After a hang-up there is nothing left to restore.
        _ = write(&(erase + MODES_OFF));
        _ = terminal::disable_raw_mode();
    }

    /// Stops the program as Ctrl+Z does, and returns when the shell resumes it.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.give_back();
        #[cfg(unix)]
        rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)?;
        self.take()
    }

    /// Takes in the terminal's present size.
    pub fn measure(&mut self) {
        let size = terminal::window_size().ok().filter(|size| size.columns > 0 && size.rows > 0);
        let Some(size) = size else { return };
        let (width, height) = (usize::from(size.columns), usize::from(size.rows));
        if width < self.width && self.folds {
            // The terminal has folded the rows that no longer fit, which moves the cursor down.
            let above = self.shown.iter().take(self.cursor.0).map(|row| row.fold(width).len());
            self.cursor.0 = above.sum::<usize>() + self.cursor.1 / width;
        }
        if (width, height) != (self.width, self.height) {
            (self.width, self.height, self.shown, self.stale) = (width, height, Vec::new(), true);
            self.cursor.1 = 0;
        }
    }

    /// Starts again from the top of an empty screen.
    pub fn clear(&mut self) -> io::Result<()> {
        let scroll = self.up_to_top() + ERASE_DOWN + &"\n".repeat(self.height - 1) + "\x1b[H";
        (self.cursor, self.stale) = ((0, 0), true);
        write(&scroll)
    }

    fn up_to_top(&self) -> String {
        up(self.cursor.0) + "\r"
    }

    /// One write, which terminals with synchronized updates show at once.
    pub fn draw(&mut self, finished: &[Line], frame: Frame) -> io::Result<()> {
        let mut out = format!("\x1b[?2026h\x1b[?25l{}", self.up_to_top());
        if std::mem::take(&mut self.stale) || !finished.is_empty() {
            out += ERASE_DOWN;
            self.shown.clear();
        }
        for line in finished {
            line.encode(self.colors, &mut out);
            out += "\r\n";
        }
        // Terminals disagree on some characters' widths. With wrapping off, a row is still one row.
        out += "\x1b[?7l";
        let count = frame.rows.len().max(self.shown.len());
        for index in 0..count {
            out += if index > 0 { "\r\n" } else { "" };
            let row = frame.rows.get(index);
            if row != self.shown.get(index) {
                out += "\x1b[2K";
                row.inspect(|row| row.encode(self.colors, &mut out));
            }
        }
        self.cursor = frame.cursor.unwrap_or_default();
        self.cursor.1 = self.cursor.1.min(self.width - 1);
        out += &up(count.saturating_sub(self.cursor.0 + 1));
        let cursor = if frame.cursor.is_some() { "\x1b[?25h" } else { "" };
        _ = write!(out, "\x1b[{}G\x1b[?7h{cursor}\x1b[?2026l", self.cursor.1 + 1);
        self.shown = frame.rows;
        write(&out)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.give_back();
        // A hook cannot be set during a panic, which is ending the program anyway.
        if let Some(hook) = self.usual_hook.take().filter(|_| !std::thread::panicking()) {
            std::panic::set_hook(hook);
        }
        _ = io::stderr().write_all(printable(&std::mem::take(&mut *PANICS.lock())).as_bytes());
    }
}

fn up(rows: usize) -> String {
    if rows > 0 { format!("\x1b[{rows}A") } else { String::new() }
}

fn write(text: &str) -> io::Result<()> {
    // Standard output is buffered by line, which would split a frame in two writes.
    #[cfg(unix)]
    let mut out = std::fs::File::from(std::os::fd::AsFd::as_fd(&stdout()).try_clone_to_owned()?);
    #[cfg(not(unix))]
    let mut out = stdout();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}
