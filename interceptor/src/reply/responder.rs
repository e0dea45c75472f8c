//! Delivers an answer through either back end.

use std::os::fd::AsFd;
use std::sync::Arc;

use super::answer::Answer;
use super::mailbox::{Mailbox, Ticket};
use crate::sys::seccomp::Listener;

/// The way back to one waiting thread.
pub enum Responder {
    Notify(Arc<Listener>, u64),
    Ptrace(Arc<Mailbox>, Ticket),
}

impl Responder {
    pub fn answer(self, answer: Answer) {
        match (self, answer) {
            (Self::Ptrace(mailbox, ticket), answer) => mailbox.post(ticket, answer),
            (Self::Notify(listener, id), Answer::Continue) => listener.let_continue(id),
            (Self::Notify(listener, id), Answer::Return(result)) => listener.complete(id, result),
            (Self::Notify(listener, id), Answer::Opened { file, close_on_exec }) => {
                listener.complete(id, listener.give(id, file.as_fd(), None, close_on_exec));
            }
            (
                Self::Notify(listener, id),
                Answer::Replaced { number, file, close_on_exec, result },
            ) => {
                let given = listener.give(id, file.as_fd(), Some(number), close_on_exec);
                drop(file);
                listener.complete(id, given.and(result));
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
