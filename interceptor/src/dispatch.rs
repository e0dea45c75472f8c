//! What both back ends do with a stopped call.

use edward_core::{Event, Operation, Pid};

use crate::Handler;
use crate::call::{Answer, Call, GroupSignals, Line, Powers, Recipe, end_child, tell};
use crate::inspect::{Finding, Inspector};
use crate::lineage::Lineage;
use crate::proc;
use crate::sys::seccomp::Stopped;

pub struct Dispatcher<'a> {
    pub handler: &'a mut dyn Handler,
    pub inspector: Inspector,
    pub lineage: Lineage,
    pub powers: Powers,
    pub group_signals: GroupSignals,
}

impl Dispatcher<'_> {
    pub fn dispatch(&mut self, stopped: &Stopped, finding: Finding, line: Line) {
        match finding {
            Finding::Nothing => line.answer(Answer::Continue),
            Finding::Answered(result) => line.answer(Answer::Return(result)),
            Finding::Refused(error, reason) => {
                let caller = proc::process_of(stopped.thread).filter(|_| line.is_waiting());
                tell(caller, reason, self.powers.copies_descriptors);
                line.answer(Answer::Return(Err(error)));
            }
            Finding::Exits(code) => {
                self.lineage.announce_exit(stopped.thread, code);
                line.answer(Answer::Continue);
            }
            Finding::SignalsGroup { recipients, signal } => {
                self.group_signals.send(stopped.thread, recipients, signal, line, self.powers);
            }
            Finding::EndsChild { child, members, signal } => {
                end_child(stopped.thread, child, members, signal, line, self.powers);
            }
            Finding::Event(operation, recipe) => self.ask(stopped.thread, operation, recipe, line),
        }
    }

    pub fn collect_exits(&mut self) {
        self.lineage.collect_exits(self.handler);
    }

    pub fn ask(&mut self, thread: Pid, operation: Operation, recipe: Recipe, line: Line) {
        // What was read from a thread that has left its call is not what it asked for.
        let may_have_left =
            !self.powers.holds_through_signals || operation == Operation::Unreadable;
        if may_have_left && !line.is_waiting() {
            return;
        }
        match self.lineage.introduce(thread, self.handler) {
            Some(process) => {
                let call = Call::new(line, process, thread, recipe, self.powers);
                self.handler.call(Event { process, thread, operation }, call);
            }
            None => line.answer(Answer::REFUSED),
        }
    }
}
