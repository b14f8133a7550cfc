//! A policy as a mount namespace: the host read-only, with the policy's paths mounted over it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{fs::symlink, net::UnixStream},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::{
    fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat},
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags,
        MoveMountFlags, OpenTreeFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen,
        mount, mount_change, move_mount, open_tree,
    },
    process::{WaitOptions, waitpid},
    thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space},
};

use super::{check, namespaces::unshare_with_user};
use crate::{
    Access, Policy,
    helper::{exit, fork},
    supervisor::about,
    wire,
};

pub const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// Root owns these, and so could write them without any capability.
const KERNEL_SETTINGS: [&str; 5] =
    ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/acpi"];

const KEPT_VIEWS: usize = 8;

/// Each path with its file's identity, since a mount vanishes when the file under it is replaced.
type Plan = BTreeMap<PathBuf, (Access, u64, u64)>;

pub struct View {
    plan: Plan,
    user: OwnedFd,
    mounts: OwnedFd,
    /// Held open so that no other file can take their inode numbers.
    _files: Vec<OwnedFd>,
}

impl View {
    pub fn enter(&self) -> io::Result<()> {
        move_into_link_name_space(self.user.as_fd(), Some(LinkNameSpaceType::User))?;
        Ok(move_into_link_name_space(self.mounts.as_fd(), Some(LinkNameSpaceType::Mount))?)
    }
}

/// The views built lately. A session's commands mostly share one or two.
#[derive(Default)]
pub struct Views(Vec<Arc<View>>);

impl Views {
    pub fn get(&mut self, policy: &Policy) -> io::Result<Arc<View>> {
        let pinned = policy.pinned_folders().map(|folder| (folder, &Access::Write));
        let mut plan = Plan::new();
        for (path, access) in
            pinned.chain(policy.paths.iter().map(|(path, access)| (path.as_path(), access)))
        {
            // What has gone since the policy was made needs no rule.
            if let Ok(stat) = rustix::fs::lstat(path) {
                plan.insert(path.into(), (access.clone(), stat.st_dev, stat.st_ino));
            }
        }
        let view = match self.0.iter().position(|view| view.plan == plan) {
            Some(index) => self.0.remove(index),
            None => Arc::new(build(plan)?),
        };
        self.0.insert(0, view.clone());
        self.0.truncate(KEPT_VIEWS);
        Ok(view)
    }
}

fn build(plan: Plan) -> io::Result<View> {
    let files = plan.keys().map(|path| open(path)).collect::<io::Result<_>>()?;
    let (ours, theirs) = UnixStream::pair()?;
    let Some(builder) = fork()? else {
        let built = arrange(&plan).and_then(|()| {
            // A user namespace of its own locks the mounts, and keeps commands from tracing those of another view.
            unshare_with_user(UnshareFlags::NEWNS)?;
            Ok([File::open("/proc/self/ns/user")?, File::open("/proc/self/ns/mnt")?])
        });
        wire::send(&theirs, &built.as_ref().map(drop).map_err(ToString::to_string)).ok();
        exit(
            built
                .and_then(|files| wire::send_fds(&theirs, 0, &files.each_ref().map(AsFd::as_fd)))
                .is_err()
                .into(),
        )
    };
    drop(theirs);
    let received = wire::receive::<Result<(), String>>(&ours)
        .and_then(|built| built.map_err(io::Error::other))
        .and_then(|()| wire::receive_fds(&ours));
    waitpid(Some(builder), WaitOptions::empty())?;
    let [user, mounts] = received?.1.try_into().map_err(|_| io::ErrorKind::InvalidData)?;
    Ok(View { plan, user, mounts, _files: files })
}

fn arrange(plan: &Plan) -> io::Result<()> {
    // SAFETY: the file table is not among the things unshared.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;

    // Everything is picked up while the host is still whole and writable, then put down, parents first.
    let mut own = vec![("/proc", copy("/proc".as_ref(), false)?)];
    for path in DEVICES.into_iter().chain(KERNEL_SETTINGS).filter(|path| Path::new(path).exists()) {
        own.push((path, copy(path.as_ref(), true)?));
    }
    let mut trees = Vec::new();
    for (path, (access, ..)) in plan {
        let tree = match access {
            Access::Read => copy(path, true),
            Access::Write => copy(path, false),
            Access::Replaced(other) => copy(other, false),
            Access::Hidden if path.is_dir() => empty_folder(),
            Access::Hidden => copy("/dev/null".as_ref(), true),
        };
        trees.push((path, access, tree?));
    }
    set_attributes(
        &open("/".as_ref())?,
        true,
        MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NODEV,
    )?;
    make_dev()?;
    for (path, tree) in &own {
        attach(tree, path.as_ref())?;
    }
    for (path, _, tree) in &trees {
        attach(tree, path)?;
    }
    // These stayed writable for the mount points below them.
    for (_, _, tree) in trees.iter().filter(|(_, access, _)| **access == Access::Hidden) {
        set_attributes(tree, false, MountAttrFlags::MOUNT_ATTR_RDONLY)?;
    }
    set_attributes(&open("/dev".as_ref())?, false, MountAttrFlags::MOUNT_ATTR_RDONLY)
}

/// A `/dev` with no disk, and none of the user's terminals.
fn make_dev() -> io::Result<()> {
    mount("tmpfs", "/dev", "tmpfs", MountFlags::NOSUID, c"mode=755")?;
    fs::create_dir("/dev/shm")?;
    mount("tmpfs", "/dev/shm", "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=1777")?;
    fs::create_dir("/dev/pts")?;
    mount(
        "devpts",
        "/dev/pts",
        "devpts",
        MountFlags::NOSUID,
        c"newinstance,ptmxmode=0666,mode=620",
    )?;
    symlink("pts/ptmx", "/dev/ptmx")?;
    symlink("/proc/self/fd", "/dev/fd")?;
    for (fd, name) in ["stdin", "stdout", "stderr"].into_iter().enumerate() {
        symlink(format!("/proc/self/fd/{fd}"), format!("/dev/{name}"))?;
    }
    Ok(())
}

/// Opens a path through no link, since a running command may be able to plant one.
pub fn open(path: &Path) -> io::Result<OwnedFd> {
    rustix::fs::openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
    .map_err(about(path.display()))
}

/// A detached copy of the tree at `path`.
pub fn copy(path: &Path, read_only: bool) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(open(path)?, "", flags).map_err(about(path.display()))?;
    if read_only {
        set_attributes(&tree, true, MountAttrFlags::MOUNT_ATTR_RDONLY)
            .map_err(about(path.display()))?;
    }
    Ok(tree)
}

fn empty_folder() -> io::Result<OwnedFd> {
    let tmpfs = fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&tmpfs, "mode", "755")?;
    fsconfig_create(&tmpfs)?;
    Ok(fsmount(&tmpfs, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?)
}

fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    // The place is missing only where a folder above it was hidden or replaced.
    let place = open(path).or_else(|_| {
        if FileType::from_raw_mode(fstat(tree)?.st_mode).is_dir() {
            fs::create_dir_all(path)?;
        } else {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            File::create_new(path)?;
        }
        open(path)
    });
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    place
        .and_then(|place| Ok(move_mount(tree, "", place, "", flags)?))
        .map_err(about(path.display()))
}

fn set_attributes(tree: &OwnedFd, recursive: bool, set: MountAttrFlags) -> io::Result<()> {
    let attributes =
        libc::mount_attr { attr_set: set.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let size = size_of_val(&attributes);
    // SAFETY: both pointers are valid for the call.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &attributes,
            size,
        )
    })
    .map(drop)
}
