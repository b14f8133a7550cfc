//! Watches which files a long-running job changes, where no mount keeps it out of a gitdir.
//!
//! The user works in the repository while a job runs, and undoing all that changed meanwhile would undo their work.
//! So a job's attempts on a gitdir are refused as they come, and only a job that made one has its changes undone.

use std::{ffi::OsStr, fs, io, os::unix::ffi::OsStrExt, path::PathBuf};

use libc::c_long;

use super::call::{Call, real_path};

/// Which argument holds a path, and which the folder that it is relative to.
type Place = (usize, Option<usize>);

/// Each call that makes, changes or removes a file by name. For `open`, also the argument with its flags.
pub const CALLS: &[(c_long, &[Place], Option<u32>)] = &[
    (libc::SYS_openat, &[(1, Some(0))], Some(2)),
    (libc::SYS_truncate, &[(0, None)], None),
    (libc::SYS_mkdirat, &[(1, Some(0))], None),
    (libc::SYS_mknodat, &[(1, Some(0))], None),
    (libc::SYS_unlinkat, &[(1, Some(0))], None),
    (libc::SYS_symlinkat, &[(2, Some(1))], None),
    (libc::SYS_linkat, &[(1, Some(0)), (3, Some(2))], None),
    (libc::SYS_renameat2, &[(1, Some(0)), (3, Some(2))], None),
    (RENAMEAT, &[(1, Some(0)), (3, Some(2))], None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, &[(0, None)], Some(1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, &[(0, None)], None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, &[(0, None)], None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, &[(0, None)], None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, &[(0, None)], None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, &[(1, None)], None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, &[(0, None), (1, None)], None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, &[(0, None), (1, None)], None),
];

const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// The real paths that a call may change: those that it names, and where they lead. It fails if that cannot be told.
pub fn paths(call: &Call, places: &[Place]) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for (name, folder) in places {
        let folder = folder.map_or(libc::AT_FDCWD, |index| call.arguments[index] as i32);
        let name = call.memory(call.arguments[*name], libc::PATH_MAX as usize)?;
        let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
        let mut path = PathBuf::from(OsStr::from_bytes(name));
        for _ in 0..=MOST_LINKS {
            let (parent, last) =
                path.parent().zip(path.file_name()).unwrap_or((&path, OsStr::new("")));
            // With no such folder, the call fails by itself.
            let Ok(parent) = call.open(folder, parent.as_os_str().as_bytes(), true) else { break };
            let parent = real_path(&parent).ok_or(io::ErrorKind::NotFound)?;
            let real = parent.join(last);
            let target = fs::read_link(&real);
            paths.push(real);
            let Ok(target) = target else { break };
            path = parent.join(target);
        }
    }
    Ok(paths)
}
