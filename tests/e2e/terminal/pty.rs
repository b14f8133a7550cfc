//! The real program on a pseudo-terminal, seen through a terminal emulator.

use std::{
    fs::File,
    io::{Read, Write},
    num::NonZeroU16,
    os::unix::process::CommandExt,
    process::Child,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use papr_test_kit::{PATIENCE, Papr, wait_until};
use rustix::{
    fs::{Mode, OFlags},
    process::{Pid, Signal},
    pty::{self, OpenptFlags},
    termios::{self, LocalModes, Winsize},
};

pub const ENTER: &str = "\r";
/// As the keyboard protocol sends it. A bare one would join the next key.
pub const ESC: &str = "\x1b[27u";
pub const UP: &str = "\x1b[A";
pub const SHIFT_TAB: &str = "\x1b[Z";

pub struct Terminal {
    child: Child,
    master: File,
    slave: File,
    /// The emulator, and every byte that it was given.
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

fn size(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}

impl Terminal {
    /// 80 columns by 24 rows.
    pub fn open(papr: &Papr, args: &[&str]) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        let master = File::from(master);
        termios::tcsetwinsize(
            &slave,
            Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();

        let mut command = papr.command(args);
        let end = || slave.try_clone().unwrap();
        // Like xterm, the emulator does not fold its rows when it is narrowed.
        command.env("TERM", "xterm-256color").env("XTERM_VERSION", "vt100");
        command.stdin(end()).stdout(end()).stderr(end());
        // SAFETY: both are plain system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            });
        }
        let child = command.spawn().unwrap();
        let seen =
            Arc::new(Mutex::new((vt100::Parser::new(size(24), size(80), 10_000), Vec::new())));
        let (mut reader, shared) = (master.try_clone().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                let mut seen = shared.lock().unwrap();
                seen.0.process(&buffer[..count]);
                seen.1.extend(&buffer[..count]);
            }
        });
        Self { child, master, slave, seen }
    }

    /// The same, once the prompt is there.
    #[track_caller]
    pub fn chat(papr: &Papr, args: &[&str]) -> Self {
        let terminal = Self::open(papr, args);
        terminal.wait_for("Shift+Tab");
        terminal
    }

    pub fn press(&self, keys: &str) -> &Self {
        (&self.master).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn send(&self, line: &str) -> &Self {
        self.press(line).press(ENTER)
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.press(&format!("\x1b[200~{text}\x1b[201~"))
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let mut seen = self.seen.lock().unwrap();
        seen.0.set_size(size(rows), size(columns));
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&self.slave, size).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The screen between two frames.
    pub fn screen(&self) -> vt100::Screen {
        let mut screen = None;
        wait_until(|| {
            let seen = self.seen.lock().unwrap();
            let mark = seen.1.windows(8).rfind(|bytes| bytes.starts_with(b"\x1b[?2026"));
            screen = mark.is_none_or(|mark| mark[7] == b'l').then(|| seen.0.screen().clone());
            screen.is_some()
        });
        screen.unwrap()
    }

    pub fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().1).into_owned()
    }

    /// The scrollback and the screen.
    pub fn text(&self) -> String {
        let (mut screen, mut rows) = (self.screen(), Vec::new());
        screen.set_scrollback(usize::MAX);
        for back in (0..=screen.scrollback()).rev() {
            screen.set_scrollback(back);
            rows.extend(screen.rows(0, u16::MAX).take(if back == 0 { usize::MAX } else { 1 }));
        }
        rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn wait(&self, what: &str, ready: impl Fn(&str) -> bool) -> &Self {
        let start = Instant::now();
        while !ready(&self.text()) {
            assert!(start.elapsed() < PATIENCE, "never saw {what}:\n{}", self.text());
            std::thread::sleep(Duration::from_millis(15));
        }
        self
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> &Self {
        self.wait(text, |all| all.contains(text))
    }

    /// Until this is shown and the turn is over.
    #[track_caller]
    pub fn wait_for_end(&self, text: &str) -> &Self {
        self.wait(text, |all| all.contains(text) && !all.contains("Esc to interrupt"))
    }

    /// Gives the exit code, once the program has ended and left the terminal as it found it.
    #[track_caller]
    pub fn ends_restored(&mut self) -> Option<i32> {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        wait_until(|| !self.screen().bracketed_paste() && !self.screen().hide_cursor());
        let modes = termios::tcgetattr(&self.slave).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG));
        assert!(!self.text().contains("Shift+Tab to change"), "{}", self.text());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
