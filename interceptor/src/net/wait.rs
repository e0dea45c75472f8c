//! Waiting in a caller's place, in a way that its signals still end.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use edward_core::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};

use crate::proc::Fields;
use crate::reply::Responder;
use crate::restart::{WOULD_SLEEP, is_replaying};
use crate::sys::ptrace::RESTART_SYS;

/// A held thread is not woken by its signals, so they are looked for this often.
const SLICE: Duration = Duration::from_millis(20);
/// These do not end a wait that matters, so they are left until it is over.
const PATIENT_SIGNALS: [i32; 7] = {
    use libc::*;
    [SIGCHLD, SIGCONT, SIGPROF, SIGSTOP, SIGTSTP, SIGURG, SIGWINCH]
};

pub fn is_ready(file: BorrowedFd, events: PollFlags, within: Duration) -> bool {
    let mut polled = [PollFd::from_borrowed_fd(file, events)];
    poll(&mut polled, within.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0)
}

/// False once `limit` has passed. An error is what the caller's call is to return.
pub fn until_ready(
    file: BorrowedFd,
    events: PollFlags,
    limit: Option<Duration>,
    thread: Pid,
    responder: &Responder,
) -> Result<bool> {
    let start = Instant::now();
    while !is_ready(file, events, SLICE) {
        if limit.is_some_and(|limit| start.elapsed() >= limit) {
            return Ok(false);
        }
        let status = Fields::of(thread, "status").filter(|_| responder.is_waiting());
        let status = status.ok_or(Errno::INTR)?;
        if status.number("SigBlk", 16).is_some_and(is_replaying) {
            return Err(WOULD_SLEEP);
        }
        if has_signal(thread, &status) {
            // The kernel turns the first into a restart or EINTR, as the handler asks.
            return Err(match responder {
                Responder::Notify(..) => RESTART_SYS,
                Responder::Ptrace(..) => Errno::INTR,
            });
        }
    }
    Ok(true)
}

fn has_signal(thread: Pid, status: &Fields) -> bool {
    let set = |name| status.number(name, 16).unwrap_or(0);
    // A signal to the process goes to its first thread, unless that one blocks it.
    let is_first = status.number("Tgid", 10) == Some(thread.0 as u64);
    let pending = set("SigPnd") | if is_first { set("ShdPnd") } else { 0 };
    let patient = PATIENT_SIGNALS.iter().fold(0, |all, signal| all | 1 << (signal - 1));
    pending & !(set("SigBlk") | set("SigIgn") | patient) != 0
}
