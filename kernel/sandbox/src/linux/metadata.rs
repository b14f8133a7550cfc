//! Changes a file's mode, owner or times for a command, if it may write the file. Landlock lets all of these through.

use std::{ffi::CString, io, os::unix::ffi::OsStringExt};

use libc::c_long;
use rustix::io::Errno;

use super::{
    call::{Call, handle, real_path},
    check,
};
use crate::{Access, Policy};

/// How a call names its file. The new values come next.
#[derive(Clone, Copy)]
pub enum Target {
    Descriptor,
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    Path {
        follow: bool,
    },
    /// A folder's descriptor and a path, and which argument holds flags, if one does.
    At {
        flags: Option<usize>,
    },
}

#[derive(Clone, Copy)]
pub enum Change {
    Mode,
    Owner,
    Times,
}

const FCHMODAT2: c_long = 452;

pub const CALLS: &[(c_long, Target, Change)] = &[
    (libc::SYS_fchmod, Target::Descriptor, Change::Mode),
    (libc::SYS_fchmodat, Target::At { flags: None }, Change::Mode),
    (FCHMODAT2, Target::At { flags: Some(3) }, Change::Mode),
    (libc::SYS_fchown, Target::Descriptor, Change::Owner),
    (libc::SYS_fchownat, Target::At { flags: Some(4) }, Change::Owner),
    (libc::SYS_utimensat, Target::At { flags: Some(3) }, Change::Times),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Target::Path { follow: true }, Change::Mode),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Target::Path { follow: true }, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Target::Path { follow: false }, Change::Owner),
];

/// Extended attributes, which programs expect some file systems to lack, and calls that C libraries no longer make.
pub const UNSUPPORTED: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

pub fn change(call: &Call, policy: &Policy) -> io::Result<()> {
    let (_, target, change) =
        CALLS.iter().find(|(number, ..)| *number == call.number).ok_or(Errno::NOSYS)?;
    let arguments = &call.arguments;
    let name = |pointer| {
        if pointer == 0 { Ok(Vec::new()) } else { call.memory(pointer, libc::PATH_MAX as usize) }
    };
    let (file, values) = match *target {
        Target::Descriptor => (call.open(arguments[0] as i32, b"", true)?, &arguments[1..]),
        Target::Path { follow } => {
            (call.open(libc::AT_FDCWD, &name(arguments[0])?, follow)?, &arguments[1..])
        }
        Target::At { flags } => {
            let follow =
                flags.is_none_or(|index| arguments[index] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0);
            (call.open(arguments[0] as i32, &name(arguments[1])?, follow)?, &arguments[2..])
        }
    };
    let writable = match real_path(&file) {
        Some(path) => {
            *policy.access(&path) == Access::Write || path.parent() == Some("/dev/shm".as_ref())
        }
        None => rustix::fs::fstat(&file)?.st_nlink == 0,
    };
    if !writable {
        return Err(Errno::ACCESS.into());
    }
    let times = match (change, values[0]) {
        (Change::Times, pointer @ 1..) => {
            let bytes = call.memory(pointer, 2 * size_of::<libc::timespec>())?;
            let words: Vec<i64> =
                bytes.as_chunks().0.iter().map(|word| i64::from_ne_bytes(*word)).collect();
            Some(<[i64; 4]>::try_from(words).map_err(|_| Errno::FAULT)?)
        }
        _ => None,
    };
    let path = CString::new(handle(&file).into_os_string().into_vec())?;
    // SAFETY: the path and the times outlive the call, and four words are two `timespec`s.
    let result = unsafe {
        match change {
            // A program that runs as its owner would hand the user's rights to others.
            Change::Mode => libc::chmod(path.as_ptr(), values[0] as libc::mode_t & !libc::S_ISUID),
            Change::Owner => libc::chown(path.as_ptr(), values[0] as _, values[1] as _),
            Change::Times => {
                let times = times.as_ref().map_or(std::ptr::null(), |times| times.as_ptr().cast());
                libc::utimensat(libc::AT_FDCWD, path.as_ptr(), times, 0)
            }
        }
    };
    check(result.into()).map(drop)
}
