//! The two processes that stand beside the supervisor.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use edward_core::Pid;

use crate::channel::{Channel, Kind, readable};
use crate::proc;
use crate::sys::process::{OnlyThread, wait};
use crate::sys::signal::{self, SignalFd, SignalSet};
use crate::sys::startup;
use crate::tree::REAPER_NAME;

/// Like the reaper's, it does not hold "edward".
const GROUP_PROBE_NAME: &CStr = c"edw-witness";

/// The agent's parent. It adopts orphans, so the tree is exactly its descendants, and it ends the
/// tree when the supervisor is gone.
pub fn reap(only_thread: &OnlyThread, supervisor: &Channel, agent: impl FnOnce()) {
    SignalSet::ALL.block();
    let supervisor_pid = Pid(nix::unistd::getppid().as_raw());
    let Ok(()) = nix::sys::prctl::set_child_subreaper(true) else { return };
    let Ok(children) = SignalFd::new(SignalSet::of(&[libc::SIGCHLD])) else { return };
    let Ok(root) = only_thread.fork(agent) else { return };
    // In a session of its own, it outlives a SIGKILL to the process group, and has no bearing on
    // whether that group counts as orphaned.
    let _ = nix::unistd::setsid();
    detach(only_thread, REAPER_NAME, &[supervisor.as_fd(), children.as_fd()]);
    supervisor.send(Kind::Born, 0);

    // While a listener is open, guarded calls wait instead of failing.
    let mut _listener = None;
    let mut root_is_stopped = false;
    loop {
        let [has_message, _] = readable([supervisor.as_fd(), children.as_fd()], None);
        if has_message {
            match supervisor.receive() {
                Some(message) => _listener = message.file,
                None => kill_descendants(),
            }
        }
        children.take();
        loop {
            match wait(None, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED | libc::__WALL) {
                Ok(Some((process, status))) if process == root => {
                    supervisor.send(Kind::Status, status.0);
                    // The supervisor may have stopped along with the agent.
                    if root_is_stopped && is_stopped(supervisor_pid) {
                        let _ = signal::send(supervisor_pid, libc::SIGCONT);
                    }
                    root_is_stopped = status.stop_signal().is_some();
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => return supervisor.send(Kind::Empty, 0),
            }
        }
    }
}

fn is_stopped(process: Pid) -> bool {
    proc::stat(process).is_some_and(|stat| stat.state == 'T')
}

/// For a subreaper. Returns when it has no child left.
pub fn kill_descendants() {
    loop {
        for process in proc::descendants(proc::own_pid(), |generation| {
            // Stopped first, so that none forks behind the walk or sees another die.
            generation.iter().for_each(|&process| _ = signal::send(process, libc::SIGSTOP));
        }) {
            let _ = signal::send(process, libc::SIGKILL);
        }
        loop {
            match wait(None, libc::WNOHANG | libc::__WALL) {
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => return,
            }
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Tells whether a signal was sent to the whole process group, in which case the agent already has
/// it. The probe stays in the group with all signals blocked, and reports which are pending. The
/// kernel signals a group's newest member first, so the probe has a signal before the supervisor.
pub fn probe_group(only_thread: &OnlyThread, supervisor: &Channel) {
    SignalSet::ALL.block();
    detach(only_thread, GROUP_PROBE_NAME, &[supervisor.as_fd()]);
    while let Some(question) = supervisor.receive() {
        supervisor.send(Kind::Signal, SignalSet::of(&[question.value]).take_pending().into());
    }
}

/// Drops the name, descriptors and working directory that a helper inherited from the supervisor.
fn detach(only_thread: &OnlyThread, name: &CStr, kept: &[BorrowedFd]) {
    startup::retitle(only_thread, name);
    only_thread.close_all_but(kept.iter().map(AsRawFd::as_raw_fd).collect());
    let _ = nix::sys::prctl::set_dumpable(false);
    let _ = std::env::set_current_dir("/");
}
