//! The seccomp-notify back end.

use std::os::fd::AsFd;
use std::sync::Arc;

use edward_core::Operation;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::attendant::Progress;
use crate::call::Line;
use crate::dispatch::Dispatcher;
use crate::error::{LaunchError, cannot};
use crate::features;
use crate::inspect::Finding;
use crate::sys::seccomp::Listener;

/// For this long after an exec, an exit waits for the next call. Waking for it would cost the
/// parent an interrupt, and move the supervisor to a CPU whose caches are cold.
const EXIT_DELAY: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

/// Receives calls until the tree is empty.
pub fn serve(
    listener: Listener,
    dispatcher: &mut Dispatcher,
    progress: &Progress,
) -> Result<(), LaunchError> {
    if !features::is_hidden("sync-wake") {
        // Kernels before 6.6 are only slower.
        let _ = listener.wake_synchronously();
    }
    let listener = Arc::new(listener);
    let (mut first_source, mut has_just_execed) = (0, false);
    loop {
        dispatcher.lineage.catch_up();
        // The listener is polled before the exits, so an exit that came before a call is seen too.
        let sources = [listener.as_fd(), progress.bell.as_fd(), dispatcher.lineage.exits()];
        let mut polled = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        let defers_exits = std::mem::take(&mut has_just_execed);
        let waited = match defers_exits {
            true => poll(&mut polled[first_source..2], Some(&EXIT_DELAY)),
            false => poll(&mut polled[first_source..], None),
        };
        match waited {
            Err(Errno::INTR) => continue,
            result => result.map_err(cannot("wait for system calls"))?,
        };
        let [calls, bell, exits] = polled.map(|source| source.revents());

        if defers_exits || !exits.is_empty() {
            dispatcher.lineage.collect_exits(dispatcher.handler);
        }
        if !bell.is_empty() {
            progress.bell.silence();
            if progress.is_over() {
                return Ok(());
            }
            if let Some(&status) = progress.root_status.get() {
                dispatcher.lineage.root_exited(status, dispatcher.handler);
            }
        }
        if calls.contains(PollFlags::IN) {
            match listener.receive() {
                Ok((id, stopped)) => {
                    let finding = dispatcher.inspector.inspect(&stopped);
                    has_just_execed = matches!(finding, Finding::Event(Operation::Exec(_), _));
                    dispatcher.dispatch(&stopped, finding, Line::Notify(listener.clone(), id));
                }
                // The caller was killed or interrupted meanwhile.
                Err(Errno::NOENT) => {}
                Err(error) => return Err(cannot("receive a system call")(error)),
            }
        } else if calls.contains(PollFlags::HUP) {
            // No process is left under the filter.
            first_source = 1;
        }
    }
}
