//! Detects that a program sleeps between its tries without running `sleep`, as `time.sleep` does.

use std::fs;

use edward_core::Pid;
use nix::libc;

#[cfg(target_arch = "x86_64")]
const SELECTS: &[i64] = &[libc::SYS_pselect6, libc::SYS_select];
#[cfg(not(target_arch = "x86_64"))]
const SELECTS: &[i64] = &[libc::SYS_pselect6];
#[cfg(target_arch = "x86_64")]
const OLD_WAITS: &[i64] = &[libc::SYS_epoll_wait, libc::SYS_poll];
#[cfg(not(target_arch = "x86_64"))]
const OLD_WAITS: &[i64] = &[];
const WAITS: &[i64] =
    &[libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2, libc::SYS_ppoll, libc::SYS_futex];

/// `has_lingered` is for a process that has started nothing for a while: an event loop also waits
/// for a moment between any two commands.
pub(super) fn is_asleep(process: Pid, has_lingered: bool) -> bool {
    let call = fs::read_to_string(format!("/proc/{process}/syscall")).unwrap_or_default();
    let mut words = call.split(' ');
    match words.next().and_then(|number| number.parse().ok()) {
        Some(libc::SYS_nanosleep | libc::SYS_clock_nanosleep) => true,
        // A `select` on no descriptors is how older Pythons sleep.
        Some(number) if SELECTS.contains(&number) && words.next() == Some("0x0") => true,
        Some(number) if [SELECTS, OLD_WAITS, WAITS].concat().contains(&number) => {
            has_lingered && !has_children(process) && !has_connection(process)
        }
        _ => false,
    }
}

fn has_children(process: Pid) -> bool {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let mut lists = threads.map(|thread| fs::read(thread.path().join("children")));
    lists.any(|children| !children.is_ok_and(|children| children.is_empty()))
}

/// With one, it may be waiting for its model.
fn has_connection(process: Pid) -> bool {
    let mut files = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    files.any(|file| {
        let mut protocol = [0; 32];
        rustix::fs::getxattr(file.path(), "system.sockprotoname", &mut protocol).is_ok()
            && !protocol.starts_with(b"UNIX")
    })
}
