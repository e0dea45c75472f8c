//! Takes each event from the interceptor, places it in a step, and hands it to the enforcer.

use std::sync::Arc;

use edward_core::observation::{Observation, StepKind};
use edward_core::steps::Steps;
use edward_core::testing::TestRuns;
use edward_core::{Event, ExitStatus, Operation, Pid, StepId, WriteMode, text};
use edward_host::secrets::Exports;
use edward_interceptor::{Call, Handler, redirection};
use edward_ledger::changes::Cut;

use super::enforcer::Enforcer;
use crate::oversight::Pending;

pub struct Receiver {
    enforcer: Arc<Enforcer>,
    steps: Steps,
    observations: Vec<Observation>,
    exports: Exports,
    test_runs: TestRuns,
}

impl Receiver {
    pub fn new(enforcer: Arc<Enforcer>, root: Pid) -> Self {
        enforcer.watch_databases();
        Self {
            enforcer,
            steps: Steps::new(root),
            observations: Vec::new(),
            exports: Exports::default(),
            test_runs: TestRuns::default(),
        }
    }

    /// Ends the steps that are still open, and returns the last one.
    pub fn finish(mut self) -> StepId {
        self.steps.finish(&mut self.observations);
        self.pass_on();
        self.enforcer.oversight.keep_test_runs(self.test_runs);
        self.enforcer.workers.finish();
        self.steps.latest()
    }

    fn pass_on(&mut self) {
        for observation in self.observations.drain(..) {
            if let Observation::StepEnded { step, .. } = observation {
                self.enforcer.step_ended(step);
            }
            self.enforcer.oversight.observe(observation);
        }
    }
}

impl Handler for Receiver {
    fn process_seen(&mut self, process: Pid, parent: Option<Pid>) {
        self.steps.process_seen(process, parent);
        self.test_runs.process_seen(process, parent);
        let calls = &self.enforcer.calls;
        calls.engine.guard().process_seen(process, parent, &calls.host);
        calls.host.reads.seen(process, parent);
    }

    fn process_exited(&mut self, process: Pid, status: Option<ExitStatus>) {
        let calls = &self.enforcer.calls;
        calls.engine.process_exited(process, &calls.host);
        calls.engine.databases().process_exited(process, status.is_some_and(ExitStatus::success));
        calls.host.reads.exited(process);
        self.observations.extend(self.test_runs.process_exited(process, status));
        self.steps.process_exited(process, status, &mut self.observations);
        self.pass_on();
    }

    fn call(&mut self, event: Event, call: Call) {
        match &event.operation {
            Operation::Exec(_) => self.exports.learn(call.environment_block()),
            Operation::Write { target, mode: WriteMode::Truncate(_) } if !call.is_open() => {
                let cut = if call.is_truncate() { Cut::ByPath } else { Cut::ByDescriptor };
                self.enforcer.calls.recorder.note_cut(&target.path, cut);
            }
            _ => {}
        }
        let placement = self.steps.place(&event, &mut self.observations);
        if let Operation::Exec(exec) = &event.operation {
            self.enforcer.calls.host.reads.exec(event.process, exec, &placement);
            self.test_runs.exec(event.process, placement.step, exec, || call.environment());
        }
        for observation in &mut self.observations {
            if let Observation::StepStarted { kind: StepKind::Command, command, .. } = observation
                && let Some(file) = call.input_file()
            {
                // The same words on another input are another command.
                *command = format!("{command} < {}", text::shell_word(file.as_os_str()));
            }
            if let Observation::AgentLaunched(launch) = observation {
                launch.has_input = redirection(launch.process, 0).is_some();
                let output = redirection(launch.process, 1).filter(|path| path.is_absolute());
                launch.output = output.map(|path| text::path(&path).into_owned());
            }
        }
        self.pass_on();
        self.enforcer.decide(Pending::new(call, event, placement));
    }
}
