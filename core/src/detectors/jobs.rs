//! Tells a poll of a command that is still running from a repeat.

use std::collections::BTreeMap;

use super::command::Command;
use crate::StepId;

const MAX_JOBS: usize = 64;

#[derive(Debug)]
struct Job {
    key: u64,
    operands: Vec<u64>,
    is_open: bool,
    /// Its shell has exited and left processes behind, as `make &` does.
    is_in_background: bool,
}

impl Job {
    fn is_running(&self) -> bool {
        self.is_open || self.is_in_background
    }
}

/// An agent's latest commands. One that has ended is kept for a while, since a process that it
/// left behind may be seen only later.
#[derive(Debug, Default)]
pub(super) struct Jobs(BTreeMap<StepId, Job>);

impl Jobs {
    pub fn started(&mut self, step: StepId, command: &Command) {
        if self.0.len() >= MAX_JOBS {
            let ended = self.0.iter().find(|(_, job)| !job.is_running()).map(|(step, _)| *step);
            match ended {
                Some(ended) => self.0.remove(&ended),
                None => self.0.pop_first().map(|(_, job)| job),
            };
        }
        let (key, operands) = (command.key, command.operands.clone());
        self.0.insert(step, Job { key, operands, is_open: true, is_in_background: false });
    }

    pub fn ended(&mut self, step: StepId) {
        self.0.entry(step).and_modify(|job| job.is_open = false);
    }

    pub fn set_in_background(&mut self, step: StepId, is_running: bool) {
        self.0.entry(step).and_modify(|job| job.is_in_background = is_running);
    }

    pub fn any_running(&self) -> bool {
        self.0.values().any(Job::is_running)
    }

    /// Whether `command` only looks, and looks at a running command or at a file that it names.
    /// The second condition keeps a server in the background from excusing every loop.
    pub fn is_polled_by(&self, command: &Command) -> bool {
        let mut running = self.0.values().filter(|job| job.is_running() && job.key != command.key);
        command.only_looks
            && running.any(|job| {
                command.checks_on_jobs
                    || job.operands.iter().any(|operand| command.operands.contains(operand))
            })
    }
}
