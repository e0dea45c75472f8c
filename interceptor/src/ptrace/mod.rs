//! The ptrace back end, for where a listener cannot be had.

mod exec;
mod inject;

use std::os::fd::AsFd;
use std::sync::Arc;

use edward_core::{Operation, Pid};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::Errno;

use self::exec::Judged;
use crate::call::SyscallArgs;
use crate::channel::{Channel, readable};
use crate::dispatch::Dispatcher;
use crate::error::{LaunchError, cannot};
use crate::inspect::Inspection;
use crate::progress::Progress;
use crate::reply::{Answer, Mailbox, Responder};
use crate::sys::process::{WaitStatus, wait};
use crate::sys::ptrace::Tracee;
use crate::sys::signal::{self, SignalFd};
use crate::tree::Tree;

/// What each guarded call returns while the agent tests that the tracer sees it.
pub const ROLL_CALL_ANSWER: Errno = Errno::NOTRECOVERABLE;

/// Leaves the children of the supervisor's other threads for those threads to reap.
const WAIT_FLAGS: i32 = libc::__WALL | libc::__WNOTHREAD | libc::WNOHANG;
/// `wait` favours the newest threads, so this many stops are taken at once and served in turn.
const BATCH: usize = 256;

/// Returns when the agent has a message.
pub fn answer_roll_call(agent: Tracee, stops: &SignalFd, channel: &Channel) {
    while readable([channel.as_fd(), stops.as_fd()], None) != [true, false] {
        stops.take();
        while let Ok(Some((_, status))) = wait(Some(agent.0), WAIT_FLAGS) {
            if status.ptrace_event() == libc::PTRACE_EVENT_SECCOMP {
                let _ = agent.skip_call(Err(ROLL_CALL_ANSWER));
            }
            let _ = agent.resume(0);
        }
    }
}

/// Serves stops until the tree is empty.
pub fn serve(
    stops: &SignalFd,
    dispatcher: &mut Dispatcher,
    progress: &Progress,
    tree: &Tree,
) -> Result<(), LaunchError> {
    let mailbox = Arc::new(Mailbox::new().map_err(cannot("make an eventfd"))?);
    let mut tracer = Tracer {
        dispatcher,
        tree,
        mailbox: mailbox.clone(),
        judged: FxHashMap::default(),
        past_exec: FxHashSet::default(),
    };
    let mut batch = Vec::new();
    while !progress.is_over() {
        batch.extend(std::iter::from_fn(|| wait(None, WAIT_FLAGS).ok().flatten()).take(BATCH));
        let is_drained = batch.len() < BATCH;
        for (thread, status) in batch.drain(..) {
            tracer.on_status(thread, status);
            tracer.deliver_answers();
        }
        if is_drained {
            let sources = [stops.as_fd(), mailbox.wake_up.as_fd(), progress.wake_up.as_fd()];
            let [stopped, answered, progressed] = readable(sources, None);
            stopped.then(|| stops.take());
            answered.then(|| mailbox.wake_up.clear());
            progressed.then(|| progress.wake_up.clear());
            tracer.deliver_answers();
        }
    }
    Ok(())
}

struct Tracer<'a, 'handler> {
    dispatcher: &'a mut Dispatcher<'handler>,
    tree: &'a Tree,
    mailbox: Arc<Mailbox>,
    /// The last exec that each thread asked for.
    judged: FxHashMap<Pid, Judged>,
    /// Held after an exec, where there is no call left to fail.
    past_exec: FxHashSet<Pid>,
}

// A request fails only where the thread has been killed, and then its exit is reported next.
impl Tracer<'_, '_> {
    fn on_status(&mut self, thread: Pid, status: WaitStatus) {
        let tracee = Tracee(thread);
        let Some(signal) = status.stop_signal() else {
            self.forget(thread);
            return self.dispatcher.lineage.exited(thread, status.exit(), self.dispatcher.handler);
        };
        let _ = match status.ptrace_event() {
            libc::PTRACE_EVENT_SECCOMP => self.on_call(tracee),
            libc::PTRACE_EVENT_EXEC => self.on_exec(tracee),
            libc::PTRACE_EVENT_STOP => {
                let is_job_stop = signal != libc::SIGTRAP;
                self.tree.note_job_stop(thread, is_job_stop);
                if is_job_stop { tracee.listen() } else { tracee.resume(0) }
            }
            0 => tracee.resume(signal),
            _ => tracee.resume(0),
        };
    }

    fn on_call(&mut self, tracee: Tracee) -> Result<(), Errno> {
        let stopped = tracee.stopped_call()?;
        let finding = match self.dispatcher.inspector.inspect(&stopped) {
            // Only a thread that escaped edward's tracing can be attached to, and its new tracer
            // could then approve its calls.
            Inspection::Nothing if stopped.number == libc::SYS_ptrace => {
                Inspection::Answered(Err(Errno::PERM))
            }
            Inspection::Nothing => return tracee.resume(0),
            finding => finding,
        };
        if let Inspection::Event(Operation::Exec(exec), _) = &finding {
            self.judged.insert(tracee.0, Judged::new(exec, self.dispatcher.inspector.last_exec()));
        }
        self.dispatcher.dispatch(&stopped, finding, self.responder(tracee.0));
        Ok(())
    }

    fn on_exec(&mut self, tracee: Tracee) -> Result<(), Errno> {
        // The thread that made the call has taken over the id of its process.
        let caller = Pid(tracee.event_message()? as i32);
        let judged = self.judged.remove(&caller);
        self.forget(caller);
        self.forget(tracee.0);
        let Some(exec) = exec::unexpected(tracee.0, judged.as_ref()) else {
            return tracee.resume(0);
        };
        self.past_exec.insert(tracee.0);
        self.dispatcher.ask(
            tracee.0,
            Operation::Exec(exec),
            SyscallArgs::None,
            self.responder(tracee.0),
        );
        Ok(())
    }

    fn deliver_answers(&mut self) {
        while let Some((thread, answer)) = self.mailbox.take() {
            let tracee = Tracee(thread);
            let is_past_exec = self.past_exec.remove(&thread);
            let _ = match answer {
                Answer::Continue => tracee.resume(0),
                _ if is_past_exec => signal::send(thread, libc::SIGKILL),
                Answer::Return(result) => {
                    self.judged.remove(&thread);
                    tracee.skip_call(result).and_then(|()| tracee.resume(0))
                }
                Answer::Opened { file, close_on_exec } => {
                    let lost = inject::give(tracee, file.as_fd(), None, close_on_exec);
                    lost.into_iter().for_each(|status| self.on_status(thread, status));
                    Ok(())
                }
                Answer::Replaced { number, file, close_on_exec, result } => {
                    let place = Some((number, result));
                    let lost = inject::give(tracee, file.as_fd(), place, close_on_exec);
                    lost.into_iter().for_each(|status| self.on_status(thread, status));
                    Ok(())
                }
            };
        }
    }

    fn responder(&self, thread: Pid) -> Responder {
        Responder::Ptrace(self.mailbox.clone(), self.mailbox.issue(thread))
    }

    fn forget(&mut self, thread: Pid) {
        self.mailbox.void(thread);
        self.judged.remove(&thread);
        self.past_exec.remove(&thread);
        self.tree.note_job_stop(thread, false);
    }
}
