//! A system call that waits for the supervisor: its arguments, and the ways to end it.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
};

use super::check;

pub struct Call {
    pub id: u64,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
    thread: u32,
}

impl Call {
    pub fn receive(listener: &OwnedFd) -> io::Result<Self> {
        // SAFETY: all zeroes are a valid notice, and the kernel insists on them.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice)?;
        Ok(Self {
            id: notice.id,
            number: notice.data.nr.into(),
            arguments: notice.data.args,
            thread: notice.pid,
        })
    }

    /// Makes the call return this.
    pub fn finish(&self, listener: &OwnedFd, result: io::Result<()>) {
        let error = result.err().map_or(0, |error| -error.raw_os_error().unwrap_or(libc::EACCES));
        self.respond(listener, error, 0);
    }

    /// Lets the kernel make the call, with arguments that may have changed since they were read.
    pub fn proceed(&self, listener: &OwnedFd) {
        self.respond(listener, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    fn respond(&self, listener: &OwnedFd, error: i32, flags: u32) {
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error, flags };
        // It fails only if the caller has been killed.
        control(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response).ok();
    }

    /// Up to `length` bytes of the caller's memory.
    pub fn memory(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = File::open(self.entry("mem"))?
            .read_at(&mut bytes, address)
            .map_err(|_| Errno::FAULT)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    /// Opens the file that the caller means by `name`, which ends at its first zero, relative to its descriptor.
    pub fn open(&self, folder: i32, name: &[u8], follow: bool) -> io::Result<OwnedFd> {
        let name =
            Path::new(OsStr::from_bytes(name.split(|byte| *byte == 0).next().unwrap_or_default()));
        let base = self.entry(&if folder == libc::AT_FDCWD {
            "cwd".into()
        } else {
            format!("fd/{folder}")
        });
        let (path, follow) = match (name.strip_prefix("/proc/self"), name.strip_prefix("/dev/fd")) {
            _ if name.as_os_str().is_empty() => (base, true),
            (Ok(rest), _) => (self.entry("").join(rest), follow),
            (_, Ok(rest)) => (self.entry("fd").join(rest), follow),
            _ => (base.join(name), follow),
        };
        let flags = OFlags::PATH
            | OFlags::CLOEXEC
            | if follow { OFlags::empty() } else { OFlags::NOFOLLOW };
        Ok(rustix::fs::open(path, flags, Mode::empty())?)
    }

    /// A copy of the caller's descriptor.
    pub fn descriptor(&self, fd: i32) -> io::Result<OwnedFd> {
        let process = self.field("status", "Tgid:").and_then(|id| Pid::from_raw(id.parse().ok()?));
        let process = pidfd_open(process.ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        Ok(pidfd_getfd(process, fd, PidfdGetfdFlags::empty())?)
    }

    /// Puts `file` in the place of the caller's descriptor, with the same flags.
    pub fn replace(&self, listener: &OwnedFd, fd: i32, file: BorrowedFd) -> io::Result<()> {
        let flags = self
            .field(&format!("fdinfo/{fd}"), "flags:")
            .and_then(|flags| u32::from_str_radix(&flags, 8).ok());
        let flags = OFlags::from_bits_retain(flags.ok_or(Errno::BADF)?);
        rustix::fs::fcntl_setfl(file, flags & OFlags::NONBLOCK)?;
        let mut request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: fd as u32,
            newfd_flags: (flags & OFlags::CLOEXEC).bits(),
        };
        control(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    fn entry(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    fn field(&self, file: &str, label: &str) -> Option<String> {
        let text = fs::read(self.entry(file)).ok()?;
        Some(
            String::from_utf8_lossy(&text)
                .lines()
                .find_map(|line| line.strip_prefix(label))?
                .trim()
                .into(),
        )
    }
}

/// A path that leads to this very file, whatever is renamed meanwhile.
pub fn handle(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Where the file is. None if it has no name, or one made up in the caller's own mount namespace.
pub fn real_path(file: &OwnedFd) -> Option<PathBuf> {
    let path = fs::read_link(handle(file)).ok()?;
    let (named, held) = (rustix::fs::lstat(&path).ok()?, rustix::fs::fstat(file).ok()?);
    ((named.st_dev, named.st_ino) == (held.st_dev, held.st_ino)).then_some(path)
}

fn control<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
    // SAFETY: each caller pairs the request with the structure that it takes.
    check(
        unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) }.into(),
    )
    .map(drop)
}
