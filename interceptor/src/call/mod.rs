//! A held system call, and the ways to answer it.

mod perform;
mod signal;
mod tell;

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use edward_core::{Operation, Pid};
use rustix::io::{Errno, Result};

pub use self::perform::Recipe;
pub use self::signal::{GroupSignals, Recipients, end_child};
pub use self::tell::tell;
use crate::proc;
use crate::ptrace::{Mailbox, Ticket};
use crate::sys::process::share_descriptor;
use crate::sys::seccomp::Listener;

/// What this run's kernel and floor allow.
#[derive(Clone, Copy)]
pub struct Powers {
    pub has_floor: bool,
    pub copies_descriptors: bool,
    /// A signal cannot take a thread out of a call that the supervisor has received.
    pub holds_through_signals: bool,
    /// A signal can fail a call with EINTR before the supervisor has received it.
    pub may_fail_unreceived: bool,
}

pub enum Answer {
    Continue,
    Return(Result<i64>),
    /// The call returns a copy of this descriptor.
    Opened {
        file: OwnedFd,
        close_on_exec: bool,
    },
}

impl Answer {
    pub const REFUSED: Self = Self::Return(Err(Errno::PERM));
}

/// The way back to one waiting thread.
pub enum Line {
    Notify(Arc<Listener>, u64),
    Ptrace(Arc<Mailbox>, Ticket),
}

impl Line {
    pub fn answer(self, answer: Answer) {
        match (self, answer) {
            (Self::Ptrace(mailbox, ticket), answer) => mailbox.post(ticket, answer),
            (Self::Notify(listener, id), Answer::Continue) => listener.let_continue(id),
            (Self::Notify(listener, id), Answer::Return(result)) => listener.complete(id, result),
            (Self::Notify(listener, id), Answer::Opened { file, close_on_exec }) => {
                listener.complete(id, listener.give(id, file.as_fd(), close_on_exec));
            }
        }
    }

    pub fn is_waiting(&self) -> bool {
        match self {
            Self::Notify(listener, id) => listener.is_waiting(*id),
            Self::Ptrace(mailbox, ticket) => mailbox.is_waiting(*ticket),
        }
    }
}

/// Hold it by moving it to any thread. Dropping it refuses it. No method blocks on a full stderr.
pub struct Call {
    line: Option<Line>,
    process: Pid,
    thread: Pid,
    recipe: Recipe,
    powers: Powers,
}

impl Call {
    pub(crate) fn new(
        line: Line,
        process: Pid,
        thread: Pid,
        recipe: Recipe,
        powers: Powers,
    ) -> Self {
        Self { line: Some(line), process, thread, recipe, powers }
    }

    pub fn allow(mut self) {
        let answer = match self.recipe {
            // The floor keeps signals within the tree, so one that may leave is sent from here.
            Recipe::Signal { process, signal } if self.can_act_for_caller() => {
                Answer::Return(crate::sys::signal::send(process, signal).map(|()| 0))
            }
            _ => Answer::Continue,
        };
        self.answer(answer);
    }

    /// Writes `line` as `refuse` does, then lets the call go on.
    pub fn allow_telling(self, line: String) {
        self.tell(line);
        self.allow();
    }

    /// The call fails with EPERM. `line` goes to the caller's stderr first, else to edward's.
    pub fn refuse(self, line: Option<String>) {
        line.into_iter().for_each(|line| self.tell(line));
    }

    /// The supervisor makes the call, so that the floor does not apply to it. That serves plain
    /// files and folders, for a caller with the supervisor's own identity. Anything else goes on
    /// as if allowed.
    pub fn perform(mut self, operation: &Operation) {
        if self.can_act_for_caller() {
            let answer = perform::perform(self.thread, operation, &self.recipe);
            return self.answer(answer.unwrap_or(Answer::Continue));
        }
        self.allow();
    }

    /// False once the caller has died, or on kernels before 5.19 has been interrupted.
    pub fn is_waiting(&self) -> bool {
        self.line.as_ref().is_some_and(Line::is_waiting)
    }

    /// The file that is the caller's standard input, unless that is a stream, a here-document or
    /// the supervisor's own.
    pub fn input_file(&self) -> Option<PathBuf> {
        let own = proc::own_pid();
        // It mostly is the supervisor's, and this costs a fraction of a first look into `/proc`.
        if share_descriptor(own, self.process, 0) == Ok(true) {
            return None;
        }
        let input_of = |process: Pid| fs::read_link(format!("/proc/{process}/fd/0")).ok();
        let file = input_of(self.process).filter(|file| file.is_absolute() && file.is_file())?;
        (input_of(own).as_ref() != Some(&file)).then_some(file)
    }

    fn can_act_for_caller(&self) -> bool {
        self.powers.has_floor && self.is_waiting() && proc::has_own_rights(self.thread)
    }

    fn tell(&self, line: String) {
        let caller = self.is_waiting().then_some(self.process);
        tell(caller, line, self.powers.copies_descriptors);
    }

    fn answer(&mut self, answer: Answer) {
        if let Some(line) = self.line.take() {
            line.answer(answer);
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.answer(Answer::REFUSED);
    }
}
