//! The namespaces that a session's commands share.

use std::{fs, io, os::fd::AsRawFd, path::Path};

use rustix::{
    mount::{MountFlags, MountPropagationFlags, mount, mount_change},
    net::{AddressFamily, SocketType},
    process::{Pid, Signal, WaitOptions, getegid, geteuid, waitpid},
    thread::UnshareFlags,
};

use super::{check, mounts};
use crate::{
    helper::{exit, fork},
    supervisor::about,
};

/// Returns in process 1 of the new namespaces, whose end is the end of all in them.
///
/// It tries each kind of step that a command will need: Ubuntu lets a user namespace be made but not used, and
/// containers refuse a new `/proc`.
pub fn enter(private_network: bool) -> io::Result<()> {
    let network = if private_network { UnshareFlags::NEWNET } else { UnshareFlags::empty() };
    unshare_with_user(UnshareFlags::NEWPID | UnshareFlags::NEWNS | UnshareFlags::NEWIPC | network)?;
    if private_network {
        raise_loopback().map_err(about("the loopback"))?;
    }
    if let Some(first) = fork()? {
        waitpid(Some(first), WaitOptions::empty()).ok();
        exit(0);
    }
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount("proc", "/proc", "proc", flags, None).map_err(about("mounting /proc"))?;
    mounts::copy("/proc".as_ref(), true).map(drop)
}

/// Enters a new user namespace, as the same user, with these others.
pub fn unshare_with_user(others: UnshareFlags) -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let mapper = if user == 0 { Some(start_mapper()?) } else { None };
    // SAFETY: the file table is not among the things unshared.
    let unshared = unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | others) };
    if let Some((mapper, signal)) = mapper {
        drop(signal);
        waitpid(Some(mapper), WaitOptions::empty())?;
    }
    unshared.map_err(about("unshare"))?;
    for (file, id) in [("/proc/self/uid_map", user), ("/proc/self/gid_map", group)] {
        if fs::read(file).map_err(about(file))?.is_empty() {
            fs::write("/proc/self/setgroups", "deny").ok();
            fs::write(file, format!("{id} {id} 1")).map_err(about(file))?;
        }
    }
    Ok(())
}

/// Root keeps every user's id, so that it can work on their files. Only a process left outside can arrange that,
/// which this one does when the pipe closes.
fn start_mapper() -> io::Result<(Pid, io::PipeWriter)> {
    let (mut waiting, signal) = io::pipe()?;
    let own = Path::new("/proc").join(fs::read_link("/proc/self")?);
    if let Some(mapper) = fork()? {
        return Ok((mapper, signal));
    }
    drop(signal);
    io::copy(&mut waiting, &mut io::sink()).ok();
    for name in ["uid_map", "gid_map"] {
        let known = fs::read_to_string(Path::new("/proc/self").join(name)).unwrap_or_default();
        let same = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [first, _, count] => format!("{first} {first} {count}\n"),
            _ => String::new(),
        };
        fs::write(own.join(name), known.lines().map(same).collect::<String>()).ok();
    }
    exit(0)
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes are a valid `ifreq`, and the request outlives the call.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request).into()).map(drop)
    }
}
