//! Keeps a signal from failing a notified call with EINTR, where the kernel does not.
//!
//! A signal takes a thread out of a call that the supervisor has not received yet, and the call
//! fails if the handler lacks `SA_RESTART`. So a process that installs such a handler is traced,
//! for its signals alone, and a signal that interrupts a guarded call waits while the call is
//! made again.

mod handlers;
mod replay;
mod tracer;

use std::sync::Arc;

use edward_core::Pid;

use self::handlers::{Action, Cure};
pub use self::replay::{WOULD_SLEEP, is_replaying};
use self::tracer::{Order, Tracer};
use crate::filter::Shape;
use crate::memory::Memory;
use crate::proc;
use crate::sys::seccomp::{Listener, Stopped};
use crate::syscalls::{SCREENED_SIGNALS, Syscall};
use crate::tree::Tree;

/// What glibc's timers signal their helper thread with. It has no handler.
const TIMER_THREAD_SIGNAL: i32 = 32;

pub struct Restarter {
    listener: Arc<Listener>,
    shape: Shape,
    tree: Tree,
    /// Started for the first process that needs it.
    tracer: Option<Tracer>,
}

impl Restarter {
    pub fn new(listener: Arc<Listener>, shape: Shape, tree: Tree) -> Self {
        Self { listener, shape, tree, tracer: None }
    }

    /// To be called for each call, before it is answered.
    pub fn received(&self, id: u64, thread: Pid) {
        if let Some(tracer) = &self.tracer {
            tracer.received(id, thread);
        }
    }

    /// For a call that is free to go on. Returns whether the tracer has taken it, to answer it once
    /// it has attached to a process or let go of one.
    pub fn takes(&mut self, id: u64, stopped: &Stopped) -> bool {
        let Some(order) = self.order_for(id, stopped) else { return false };
        if self.tracer.is_none() && matches!(order, Order::Trace(_)) {
            self.tracer = Tracer::start(self.listener.clone(), self.shape, self.tree.clone()).ok();
        }
        self.tracer.as_ref().is_some_and(|tracer| tracer.send(order, id))
    }

    fn order_for(&self, id: u64, stopped: &Stopped) -> Option<Order> {
        if !self.shape.restarts_calls {
            return None;
        }
        let (caller, [first, second, third, ..]) = (stopped.thread, stopped.args);
        match Syscall::from_number(stopped.number)? {
            Syscall::Sigaction => self.on_sigaction(id, caller, first as i32, second),
            Syscall::TimerCreate => {
                let [.., a, b, c, d] = Memory(caller).array::<12>(second).ok()?;
                let signal = i32::from_ne_bytes([a, b, c, d]);
                (signal != TIMER_THREAD_SIGNAL && may_have_unseen_handler(signal))
                    .then_some(Order::Trace(caller))
            }
            Syscall::Kill | Syscall::Tkill | Syscall::Sigqueue => {
                self.on_signal(Pid(first as i32), second as i32)
            }
            Syscall::Tgkill | Syscall::Tgsigqueue => {
                self.on_signal(Pid(second as i32), third as i32)
            }
            Syscall::Ptrace if first == libc::PTRACE_TRACEME as u64 => {
                self.is_traced(caller).then_some(Order::ReleaseCaller(caller))
            }
            Syscall::Ptrace => Some(Order::Release(Pid(second as i32))),
            _ => None,
        }
    }

    fn on_sigaction(&self, id: u64, caller: Pid, signal: i32, address: u64) -> Option<Order> {
        let action = Action::read(caller, address)?;
        if !action.interrupts_calls() || self.is_traced(caller) {
            return None;
        }
        let is_cured = match handlers::cure(caller, signal, &action) {
            Cure::NotNeeded => true,
            // The memory of a thread that has left its call may be in other use.
            Cure::AddRestart => !self.listener.is_waiting(id) || action.add_restart().is_ok(),
            Cure::Trace => false,
        };
        (!is_cured).then_some(Order::Trace(caller))
    }

    fn on_signal(&self, target: Pid, signal: i32) -> Option<Order> {
        let is_at_risk = target.0 > 0
            && may_have_unseen_handler(signal)
            && !self.is_traced(target)
            && proc::catches(target, signal)
            && self.tree.contains(target);
        is_at_risk.then_some(Order::Trace(target))
    }

    fn is_traced(&self, thread: Pid) -> bool {
        self.tracer.as_ref().is_some_and(|tracer| tracer.traces(thread))
    }
}

/// A shell's trap for SIGINT cannot be told from the shell's own handler.
fn may_have_unseen_handler(signal: i32) -> bool {
    let is_screened = SCREENED_SIGNALS.contains(&(signal as u32));
    (1..=64).contains(&signal) && (!is_screened || signal == libc::SIGINT)
}
