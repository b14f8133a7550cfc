//! Finds and ends the processes that a command started, however they have detached.
//!
//! Linux hands every orphan to its supervisor. Elsewhere only the command's process group can be followed.

use std::{collections::HashMap, fs, io, time::Duration};

use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, test_kill_process_group,
    wait, waitpid,
};

pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;
    Ok(())
}

/// All that descends from `root`, but for `spared` and what descends from those.
pub fn descendants(root: Pid, spared: &[Pid]) -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    let family = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        // The name before the last bracket is the process's own choice, and need not be text.
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        Some((Pid::from_raw(parent)?, pid))
    };
    for (parent, pid) in fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(family) {
        if !spared.contains(&pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// Signals the command whose process group this is, and every other descendant.
pub fn signal(group: Pid, signal: Signal) {
    let found = descendants(getpid(), &[]);
    if !cfg!(target_os = "linux") {
        kill_process_group(group, signal).ok();
    }
    for pid in found {
        kill_process(pid, signal).ok();
    }
}

pub fn kill_descendants(spared: &[Pid]) {
    // Bounded, since a process that `sudo` started may be beyond our reach.
    for _ in 0..200 {
        let found = descendants(getpid(), spared);
        if found.is_empty() {
            return;
        }
        for pid in found {
            kill_process(pid, Signal::KILL).ok();
            waitpid(Some(pid), WaitOptions::NOHANG).ok();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Whether anything still runs, now that the command itself has ended.
pub fn has_leftovers(group: Pid) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return group_lingers(group),
        }
    }
}

pub fn await_group(group: Pid) {
    while group_lingers(group) {
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn group_lingers(group: Pid) -> bool {
    !cfg!(target_os = "linux") && test_kill_process_group(group).is_ok()
}
