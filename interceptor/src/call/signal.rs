//! Sending a signal in the caller's place.

use std::time::{Duration, Instant};

use edward_core::Pid;
use rustc_hash::FxHashSet;

use crate::proc;
use crate::protection::KernelCaps;
use crate::reply::{Answer, Responder};
use crate::sys::signal;
use crate::tree::wait_until;

const SENT: Answer = Answer::Return(Ok(0));
/// The longest that a call is put off.
const PATIENCE: Duration = Duration::from_millis(50);

/// Who gets a signal that was meant for a process group.
pub enum Recipients {
    /// Signalled in one call. Member by member, the supervisor could stop along with the first, and
    /// stop the rest only after the job was continued.
    WholeGroup(Pid),
    Only(Vec<Pid>),
}

#[derive(Clone, Copy)]
enum Turn {
    First,
    Last,
}

impl Recipients {
    fn include(&self, process: Pid) -> bool {
        match self {
            Self::WholeGroup(group) => proc::stat(process).is_some_and(|it| it.pgrp == group.0),
            Self::Only(members) => members.contains(&process),
        }
    }

    fn send(self, signal: i32, caller: Option<Pid>, callers_turn: Turn) {
        match self {
            Self::WholeGroup(group) => _ = signal::send_to_group(group, signal),
            Self::Only(mut members) => {
                members.sort_by_key(|&member| match callers_turn {
                    Turn::First => Some(member) != caller,
                    Turn::Last => Some(member) == caller,
                });
                send_all(&members, signal);
            }
        }
    }
}

/// Signals to a process group that the supervisor is in.
#[derive(Default)]
pub struct GroupSignals {
    /// Threads that their own signal took out of the call, which they will make again.
    restarting: FxHashSet<Pid>,
}

impl GroupSignals {
    pub fn send(
        &mut self,
        thread: Pid,
        to: Recipients,
        signal: i32,
        responder: Responder,
        caps: KernelCaps,
    ) {
        if self.restarting.remove(&thread) {
            return responder.answer(SENT);
        }
        let caller = proc::process_of(thread);
        let may_interrupt =
            !caps.holds_through_signals && caller.is_some_and(|caller| to.include(caller));
        if may_interrupt && proc::catches(thread, signal) {
            // Its handler might fail the call with EINTR.
            responder.answer(SENT);
            return to.send(signal, caller, Turn::First);
        }
        to.send(signal, caller, Turn::Last);
        let stops = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&signal);
        if may_interrupt
            && stops
            && wait_until(Instant::now() + PATIENCE, || !responder.is_waiting())
        {
            self.restarting.insert(thread);
        }
        responder.answer(SENT);
    }
}

fn send_all(processes: &[Pid], signal: i32) {
    processes.iter().for_each(|&process| _ = signal::send(process, signal));
}
