//! Whether the tree is working, idle, or waiting for a person.

use std::fs;
use std::io::IsTerminal;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use edward_core::Pid;

use crate::proc::{self, Fields};

/// `/dev/tty`.
const CONTROLLING_TERMINAL: u64 = libc::makedev(5, 0);

#[cfg(target_arch = "x86_64")]
const LEGACY_WAITS: (&[i64], &[i64]) =
    (&[libc::SYS_poll, libc::SYS_select], &[libc::SYS_epoll_wait]);
#[cfg(target_arch = "aarch64")]
const LEGACY_WAITS: (&[i64], &[i64]) = (&[], &[]);

/// The totals include processes that have ended. Only their change means anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    pub processes: usize,
    pub cpu_ms: u64,
    pub io_bytes: u64,
    /// A process is waiting for input from the terminal that edward runs on.
    pub waits_on_terminal: bool,
}

pub fn measure(reaper: Pid, processes: &[Pid]) -> Activity {
    let terminal = own_terminal();
    let mut activity = Activity::default();
    let mut ticks = proc::whole_stat(reaper).map_or(0, |stat| (stat.cutime + stat.cstime) as u64);
    for stat in processes.iter().filter_map(|&process| proc::whole_stat(process)) {
        let process = Pid(stat.pid);
        activity.processes += usize::from(stat.state != 'Z');
        ticks += stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
        if let Some(io) = Fields::of(process, "io") {
            let bytes = ["rchar", "wchar"].map(|name| io.number(name, 10).unwrap_or(0));
            activity.io_bytes += bytes.iter().sum::<u64>();
        }
        if let Some(terminal) = terminal.filter(|_| !activity.waits_on_terminal) {
            let controls = stat.tty_nr as u64 == terminal;
            let devices = [terminal, if controls { CONTROLLING_TERMINAL } else { terminal }];
            activity.waits_on_terminal = proc::threads(process).any(|id| waits_on(id, devices));
        }
    }
    activity.cpu_ms = ticks * 1000 / procfs::ticks_per_second();
    activity
}

fn own_terminal() -> Option<u64> {
    let controlling = proc::stat(proc::own_pid())?.tty_nr as u64;
    if controlling != 0 {
        return Some(controlling);
    }
    let stdin = std::io::stdin();
    rustix::fs::fstat(&stdin).ok().filter(|_| stdin.is_terminal()).map(|stat| stat.st_rdev)
}

fn waits_on(thread: Pid, devices: [u64; 2]) -> bool {
    let is_terminal = |fd: u64| {
        let file = fs::metadata(format!("/proc/{thread}/fd/{fd}"));
        file.is_ok_and(|file| file.file_type().is_char_device() && devices.contains(&file.rdev()))
    };
    let Some((number, [first, second])) = proc::blocked_in(thread) else { return false };
    let (polls, epolls) = LEGACY_WAITS;
    if [libc::SYS_read, libc::SYS_readv].contains(&number) {
        is_terminal(first)
    } else if [libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2].contains(&number)
        || epolls.contains(&number)
    {
        Fields::of(thread, &format!("fdinfo/{first}")).is_some_and(|info| {
            let watched = info.all("tfd").filter_map(|line| line.split(' ').next()?.parse().ok());
            watched.into_iter().any(is_terminal)
        })
    } else if number == libc::SYS_ppoll || polls.first() == Some(&number) {
        let entries = read_array(thread, first, second.saturating_mul(8));
        let wanted =
            entries.as_chunks::<8>().0.iter().filter(|entry| entry[4] & libc::POLLIN as u8 != 0);
        wanted.map(|entry| u64::from_le_bytes(*entry) & 0xffff_ffff).any(is_terminal)
    } else if number == libc::SYS_pselect6 || polls.contains(&number) {
        let set = read_array(thread, second, first.div_ceil(8));
        let wanted = (0..set.len() * 8).filter(|fd| set[fd / 8] & 1 << (fd % 8) != 0);
        wanted.map(|fd| fd as u64).any(is_terminal)
    } else {
        false
    }
}

fn read_array(thread: Pid, address: u64, length: u64) -> Vec<u8> {
    let mut bytes = vec![0; length.min(1024) as usize];
    let read = crate::sys::process::read_memory(thread, address, &mut bytes);
    bytes.truncate(read.unwrap_or(0));
    bytes
}
