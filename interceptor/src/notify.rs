//! The seccomp-notify back end.
//!
//! One thread sleeps in the listener itself, which costs less than a poll before each call. Another
//! tells of the exits that no call follows, and wakes the first once the tree is gone.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rustix::io::Errno;

use crate::channel::readable;
use crate::dispatch::Dispatcher;
use crate::error::{LaunchError, cannot};
use crate::filter::Shape;
use crate::inspect::Inspection;
use crate::progress::Progress;
use crate::reply::Responder;
use crate::restart::Restarter;
use crate::sys::seccomp::Listener;
use crate::sys::signal::Interrupter;
use crate::test_switch::is_hidden;
use crate::tree::Tree;

/// After it collects an exit, the exit thread sleeps this long and leaves further exits to the
/// receiving thread, because each wake-up interrupts the exiting process's parent.
const REST: Duration = Duration::from_millis(10);
/// An interruption that comes just before the wait is lost.
const INTERRUPT_AGAIN: Duration = Duration::from_millis(1);
/// The whole tree waits for the receiving thread. At equal priority, a caller that it answers
/// preempts it, and the kernel then moves that caller's exec to another CPU.
const PRIORITY_GAIN: i32 = 10;

struct Server<'a, 'h> {
    dispatcher: Mutex<&'a mut Dispatcher<'h>>,
    progress: &'a Progress,
    is_closing: AtomicBool,
    has_closed: AtomicBool,
}

/// Receives calls until no process is left to make one, or the run is over.
pub fn serve(
    listener: Listener,
    dispatcher: &mut Dispatcher,
    progress: &Progress,
    shape: Shape,
    tree: &Tree,
) -> Result<(), LaunchError> {
    if !is_hidden("sync-wake") {
        // Kernels before 6.6 are only slower.
        let _ = listener.wake_synchronously();
    }
    let exits = dispatcher.lineage.exits();
    let server = Server {
        dispatcher: Mutex::new(dispatcher),
        progress,
        is_closing: AtomicBool::new(false),
        has_closed: AtomicBool::new(false),
    };
    let receiver = Interrupter::of_this_thread();
    thread::scope(|scope| {
        let watch = || {
            let _close = Finally(|| server.close(receiver));
            server.watch_exits(&exits);
        };
        let thread = thread::Builder::new().name("exits".into());
        thread.spawn_scoped(scope, watch).map_err(cannot("start a thread"))?;
        let _closed = Finally(|| {
            server.has_closed.store(true, Ordering::Release);
            progress.wake_up.notify();
        });
        // It takes a privilege, and is only slower without.
        let _ = rustix::process::nice(-PRIORITY_GAIN);
        let listener = Arc::new(listener);
        server.receive_calls(&listener, Restarter::new(listener.clone(), shape, tree.clone()))
    })
}

impl Server<'_, '_> {
    fn receive_calls(
        &self,
        listener: &Arc<Listener>,
        mut restarter: Restarter,
    ) -> Result<(), LaunchError> {
        while !self.is_closing.load(Ordering::Acquire) {
            let (id, stopped) = match listener.receive() {
                Ok(call) => call,
                Err(Errno::NOENT) if listener.is_deserted() => break,
                // The caller was killed or interrupted meanwhile, or this thread was.
                Err(Errno::NOENT | Errno::INTR) => continue,
                Err(error) => return Err(cannot("receive a system call")(error)),
            };
            restarter.received(id, stopped.thread);
            let Ok(mut dispatcher) = self.dispatcher.lock() else { break };
            let finding = dispatcher.inspector.inspect(&stopped);
            if matches!(finding, Inspection::Nothing) && restarter.takes(id, &stopped) {
                continue;
            }
            // An exit that led to an event is told before it.
            if !matches!(finding, Inspection::Nothing)
                && dispatcher.lineage.may_follow_an_exit(stopped.thread)
            {
                dispatcher.collect_exits();
            }
            dispatcher.dispatch(&stopped, finding, Responder::Notify(listener.clone(), id));
            dispatcher.lineage.catch_up();
        }
        Ok(())
    }

    fn watch_exits(&self, exits: &OwnedFd) {
        let wake_up = &self.progress.wake_up;
        while !self.progress.is_over() && !self.has_closed.load(Ordering::Acquire) {
            let [was_woken, _] = readable([wake_up.as_fd(), exits.as_fd()], None);
            if was_woken {
                wake_up.clear();
            }
            let Ok(mut guard) = self.dispatcher.lock() else { return };
            let dispatcher = &mut **guard;
            match self.progress.root_status.get().filter(|_| was_woken) {
                Some(&status) => dispatcher.lineage.root_exited(status, dispatcher.handler),
                None => dispatcher.collect_exits(),
            }
            let spent = dispatcher.lineage.take_spent();
            dispatcher.lineage.catch_up();
            drop((guard, spent));
            if !was_woken {
                readable([wake_up.as_fd()], Some(REST));
            }
        }
    }

    /// Before Linux 6.11, nothing but a signal ends the wait for a call.
    fn close(&self, receiver: Interrupter) {
        self.is_closing.store(true, Ordering::Release);
        while !self.has_closed.load(Ordering::Acquire) {
            receiver.interrupt();
            readable([self.progress.wake_up.as_fd()], Some(INTERRUPT_AGAIN));
            self.progress.wake_up.clear();
        }
    }
}

/// Runs when it is dropped, by a panic too.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}
