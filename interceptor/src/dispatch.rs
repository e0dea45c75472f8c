//! What both back ends do with a stopped call.

use edward_core::{Event, Operation, Pid};

use crate::call::{Call, GroupSignals, SyscallArgs, tell};
use crate::handler::Handler;
use crate::inspect::{Inspection, Inspector};
use crate::lineage::Lineage;
use crate::proc;
use crate::protection::KernelCaps;
use crate::reply::{Answer, Responder};
use crate::sys::seccomp::Stopped;

const UNIDENTIFIED: &str = "edward: refused a call whose process it could not look up in /proc, \
    as happens when it is out of descriptors or memory";

pub struct Dispatcher<'a> {
    pub handler: &'a mut dyn Handler,
    pub inspector: Inspector,
    pub lineage: Lineage,
    pub caps: KernelCaps,
    pub group_signals: GroupSignals,
}

impl Dispatcher<'_> {
    pub fn dispatch(&mut self, stopped: &Stopped, finding: Inspection, responder: Responder) {
        match finding {
            Inspection::Nothing => responder.answer(Answer::Continue),
            Inspection::Answered(result) => responder.answer(Answer::Return(result)),
            Inspection::Refused(error, reason) => {
                let caller = proc::process_of(stopped.thread).filter(|_| responder.is_waiting());
                tell(caller, reason, self.caps.copies_descriptors);
                responder.answer(Answer::Return(Err(error)));
            }
            Inspection::Opens(opening) => opening.carry_out(responder),
            Inspection::Exits(code) => {
                self.lineage.announce_exit(stopped.thread, code);
                responder.answer(Answer::Continue);
            }
            Inspection::SignalsGroup { recipients, signal } => {
                self.group_signals.send(stopped.thread, recipients, signal, responder, self.caps);
            }
            Inspection::Deferred(finish) => finish(responder),
            Inspection::Event(operation, args) => {
                self.ask(stopped.thread, operation, args, responder)
            }
        }
    }

    pub fn collect_exits(&mut self) {
        self.lineage.collect_exits(self.handler);
    }

    pub fn ask(
        &mut self,
        thread: Pid,
        operation: Operation,
        mut args: SyscallArgs,
        responder: Responder,
    ) {
        // What was read from a thread that has left its call is not what it asked for.
        let may_have_left = !self.caps.holds_through_signals || operation == Operation::Unreadable;
        if may_have_left && !responder.is_waiting() {
            return;
        }
        match self.lineage.introduce(thread, self.handler) {
            Some(process) => {
                if let SyscallArgs::Socket(call) = &mut args {
                    for operation in call.others.drain(..).map(Operation::Connect) {
                        let call = Call::unanswerable(process, thread, self.caps);
                        self.handler.call(Event { process, thread, operation }, call);
                    }
                }
                let call = Call::new(responder, process, thread, args, self.caps);
                self.handler.call(Event { process, thread, operation }, call);
            }
            None => {
                // A thread that still waits is not gone, so `/proc` could not be opened.
                if responder.is_waiting() {
                    tell(None, UNIDENTIFIED.to_owned(), false);
                }
                responder.answer(Answer::REFUSED);
            }
        }
    }
}
