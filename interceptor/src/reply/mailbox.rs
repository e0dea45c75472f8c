//! Answers on their way to the one thread that may make ptrace requests.

use std::thread::{self, ThreadId};

use edward_core::Pid;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::answer::Answer;
use crate::event_fd::EventFd;

/// One stop of one thread.
#[derive(Clone, Copy)]
pub struct Ticket {
    thread: Pid,
    serial: u64,
}

pub struct Mailbox {
    pub wake_up: EventFd,
    tracer: ThreadId,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    issued: u64,
    waiting: FxHashMap<Pid, u64>,
    answers: Vec<(Ticket, Answer)>,
}

impl Mailbox {
    pub fn new() -> rustix::io::Result<Self> {
        Ok(Self {
            wake_up: EventFd::new()?,
            tracer: thread::current().id(),
            state: Mutex::default(),
        })
    }

    pub fn issue(&self, thread: Pid) -> Ticket {
        let mut state = self.state.lock();
        state.issued += 1;
        let serial = state.issued;
        state.waiting.insert(thread, serial);
        Ticket { thread, serial }
    }

    /// The thread is gone, and its id may go to another.
    pub fn void(&self, thread: Pid) {
        self.state.lock().waiting.remove(&thread);
    }

    pub fn is_waiting(&self, ticket: Ticket) -> bool {
        self.state.lock().waiting.get(&ticket.thread) == Some(&ticket.serial)
    }

    pub fn post(&self, ticket: Ticket, answer: Answer) {
        self.state.lock().answers.push((ticket, answer));
        // The tracer looks after each call that it hands out.
        if thread::current().id() != self.tracer {
            self.wake_up.notify();
        }
    }

    /// An answer for a thread that still waits for it.
    pub fn take(&self) -> Option<(Pid, Answer)> {
        let mut state = self.state.lock();
        loop {
            let (ticket, answer) = state.answers.pop()?;
            if state.waiting.get(&ticket.thread) == Some(&ticket.serial) {
                state.waiting.remove(&ticket.thread);
                return Some((ticket.thread, answer));
            }
        }
    }
}
