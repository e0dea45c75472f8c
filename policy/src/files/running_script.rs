//! The shell text that a process carries out. It passes to forks, and ends with the next exec.

use super::delta::{Caller, Change, Delta};
use super::guard::Guard;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunningScript {
    /// The id of the text's plan.
    pub plan: u64,
    /// A hash of where the shell's own output goes.
    pub output: u64,
}

impl Guard {
    pub fn script_of(&self, caller: Caller) -> Option<RunningScript> {
        self.state().processes.get(caller.process).script
    }
}

impl Delta {
    /// For an exec after which the process carries out `script`.
    pub fn running(mut self, script: Option<RunningScript>) -> Self {
        for change in &mut self.changes {
            if let Change::Exec(next) = change {
                next.script = script;
            }
        }
        self
    }
}
