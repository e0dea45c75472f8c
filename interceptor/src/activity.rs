//! Whether the tree is working, idle, or waiting for a person.

use std::fs;
use std::io::IsTerminal;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use edward_core::Pid;

use crate::blocked::Blocked;
use crate::proc::{self, Fields};

/// `/dev/tty`.
const CONTROLLING_TERMINAL: u64 = libc::makedev(5, 0);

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
    Blocked::of(thread).is_some_and(|call| call.descriptors().into_iter().any(is_terminal))
}
