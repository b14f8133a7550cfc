//! The system calls that a command may not make, and those that its supervisor makes for it.

use std::{
    io,
    os::fd::{FromRawFd, OwnedFd},
};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long,
    sock_filter,
};
use rustix::process::Pid;

use super::{Network, check, metadata, watch};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;

/// Calls from here on are newer than this filter, or belong to the x32 convention. Programs do without them.
const FIRST_UNKNOWN: u32 = 463;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const MEDIATE: u32 = libc::SECCOMP_RET_USER_NOTIF;
const ABSENT: u32 = fail(libc::ENOSYS);
const REFUSE: u32 = fail(libc::EPERM);

const fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// A test of the low half of an argument, which is all that the kernel reads of an `int`.
#[derive(Clone, Copy)]
struct Test {
    argument: u32,
    mask: u32,
    value: u32,
}

fn is(argument: u32, value: i32) -> Test {
    Test { argument, mask: u32::MAX, value: value as u32 }
}

/// For one call: the first case whose tests all hold decides, and with none the call is allowed.
type Rule = (c_long, Vec<(Vec<Test>, u32)>);

pub(super) struct Filter {
    pub network: Network,
    /// Whether the supervisor changes files' metadata for the command.
    pub metadata: bool,
    /// Whether the supervisor sees each write before it happens.
    pub writes: bool,
    /// The processes that the command may not signal.
    pub keepers: Vec<Pid>,
}

impl Filter {
    /// Filters this thread, and gives the descriptor on which mediated calls arrive.
    pub fn install(&self) -> io::Result<OwnedFd> {
        install(assemble(rules(self)))
    }
}

/// Fails where calls cannot be mediated: a process has one mediator at most, and Papr may already be under one.
pub fn probe() -> io::Result<()> {
    let attempt = || {
        rustix::thread::set_no_new_privs(true)?;
        install(assemble(Vec::new())).map(drop)
    };
    std::thread::spawn(attempt).join().unwrap_or(Err(io::ErrorKind::Other.into()))
}

fn rules(&Filter { network, metadata, writes, ref keepers }: &Filter) -> Vec<Rule> {
    let always = |call, action| (call, vec![(vec![], action)]);
    let mut rules = vec![
        // Mounts do not stop a connection to a Unix socket, and Landlock long could not.
        always(libc::SYS_connect, MEDIATE),
        (libc::SYS_socket, sockets(network)),
        (libc::SYS_socketpair, sockets(network)),
        // It would make those calls unseen.
        always(libc::SYS_io_uring_setup, ABSENT),
        // The user's kernel keyrings.
        always(libc::SYS_keyctl, ABSENT),
        always(libc::SYS_add_key, ABSENT),
        always(libc::SYS_request_key, ABSENT),
        (
            libc::SYS_ioctl,
            [libc::TIOCSTI, libc::TIOCLINUX]
                .map(|request| (vec![is(1, request as i32)], REFUSE))
                .into(),
        ),
    ];

    // Those who would end the command, and undo its changes, cannot be signalled or limited by it.
    let targets =
        keepers.iter().map(|pid| pid.as_raw_pid()).flat_map(|pid| [pid, -pid]).chain([-1]);
    let cases: Vec<_> = targets.map(|pid| (vec![is(0, pid)], REFUSE)).collect();
    let signals = [
        libc::SYS_kill,
        libc::SYS_tkill,
        libc::SYS_tgkill,
        libc::SYS_rt_sigqueueinfo,
        libc::SYS_rt_tgsigqueueinfo,
        libc::SYS_prlimit64,
        libc::SYS_pidfd_open,
    ];
    rules.extend(signals.map(|call| (call, cases.clone())));

    if network != Network::Whole {
        // Only to learn of its servers.
        rules.push(always(libc::SYS_listen, MEDIATE));
    }
    if network == Network::Filtered {
        // TCP Fast Open connects without `connect`.
        let flag = libc::MSG_FASTOPEN as u32;
        for (call, argument) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            rules.push((
                call,
                vec![(vec![Test { argument, mask: flag, value: flag }], fail(libc::EOPNOTSUPP))],
            ));
        }
    }
    if writes {
        let changing =
            [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC].map(|flag| flag as u32);
        rules.extend(watch::CALLS.iter().map(|(call, _, flags)| match *flags {
            Some(argument) => (
                *call,
                changing.map(|mask| (vec![Test { argument, mask, value: mask }], MEDIATE)).into(),
            ),
            None => always(*call, MEDIATE),
        }));
        // Its flags are out of a filter's sight.
        rules.push(always(libc::SYS_openat2, ABSENT));
    }
    if metadata {
        // With no process namespace, it could reach the keepers by their folders in `/proc`.
        rules.push(always(libc::SYS_pidfd_send_signal, ABSENT));
        rules.extend(metadata::CALLS.iter().map(|(call, ..)| always(*call, MEDIATE)));
        rules
            .extend(metadata::UNSUPPORTED.iter().map(|call| always(*call, fail(libc::EOPNOTSUPP))));
    }
    rules
}

fn sockets(network: Network) -> Vec<(Vec<Test>, u32)> {
    let kind = |kind: i32| Test { argument: 1, mask: 0xf, value: kind as u32 };
    // A datagram can be sent to any address without connecting.
    let mut allowed = vec![
        vec![is(0, libc::AF_UNIX), kind(libc::SOCK_STREAM)],
        vec![is(0, libc::AF_UNIX), kind(libc::SOCK_SEQPACKET)],
        vec![is(0, libc::AF_NETLINK)],
    ];
    for family in [is(0, libc::AF_INET), is(0, libc::AF_INET6)] {
        match network {
            Network::Filtered => allowed.extend(
                [0, libc::IPPROTO_TCP]
                    .map(|protocol| vec![family, kind(libc::SOCK_STREAM), is(2, protocol)]),
            ),
            Network::Private | Network::Whole => allowed.push(vec![family]),
        }
    }
    allowed.into_iter().map(|tests| (tests, ALLOW)).chain([(vec![], fail(libc::EACCES))]).collect()
}

fn assemble(rules: Vec<Rule>) -> Vec<sock_filter> {
    let op = |code: u32, k: u32, jt: usize, jf: usize| sock_filter {
        code: code as u16,
        jt: jt as u8,
        jf: jf as u8,
        k,
    };
    let load = |offset| op(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let skip_unless = |value, count| op(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count);
    let finish = |action| op(BPF_RET | BPF_K, action, 0, 0);

    let mut program =
        vec![load(4), op(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0), finish(ABSENT)];
    program.extend([load(0), op(BPF_JMP | BPF_JGE | BPF_K, FIRST_UNKNOWN, 0, 1), finish(ABSENT)]);
    for (call, cases) in rules {
        let mut body = vec![finish(ALLOW)];
        for (tests, action) in cases.into_iter().rev() {
            let mut case = vec![finish(action)];
            for Test { argument, mask, value } in tests.into_iter().rev() {
                let test = [
                    load(16 + 8 * argument),
                    op(BPF_ALU | BPF_AND | BPF_K, mask, 0, 0),
                    skip_unless(value, case.len()),
                ];
                case.splice(..0, test);
            }
            body.splice(..0, case);
        }
        program.push(skip_unless(call as u32, body.len()));
        program.extend(body);
    }
    program.push(finish(ALLOW));
    program
}

fn install(mut filter: Vec<sock_filter>) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let install = |extra: libc::c_ulong| {
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW | extra;
        // SAFETY: the program outlives the call, which returns a new descriptor.
        unsafe {
            check(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))
                .map(|fd| OwnedFd::from_raw_fd(fd as i32))
        }
    };
    // From Linux 5.19, a signal does not interrupt a call that is being made for the command.
    install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))
}
