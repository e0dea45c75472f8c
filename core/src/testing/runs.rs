//! Follows the processes that run tests, since a step's own status may be that of a `tail`.

use std::ffi::OsString;
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use super::is_runner;
use crate::observation::Observation;
use crate::{Exec, ExitStatus, Pid, StepId, text};

/// One outermost process that ran tests. Nothing here is masked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestRun {
    pub step: StepId,
    pub program: PathBuf,
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
    /// As `NAME=value`.
    pub environment: Vec<OsString>,
    /// `None` where the kernel could not tell.
    pub status: Option<ExitStatus>,
}

impl TestRun {
    pub fn passed(&self) -> Option<bool> {
        self.status.map(ExitStatus::success)
    }
}

#[derive(Clone, Debug, Default)]
pub struct TestRuns {
    running: FxHashMap<Pid, TestRun>,
    /// The descendants of those, whose results are only parts of theirs.
    inner: FxHashSet<Pid>,
    last: Option<TestRun>,
    has_failed: bool,
}

impl TestRuns {
    /// The one that ended last.
    pub fn last(&self) -> Option<&TestRun> {
        self.last.as_ref()
    }

    /// Whether the last one passed, and any before it failed.
    pub fn went_from_failing_to_passing(&self) -> bool {
        self.has_failed && self.last().and_then(TestRun::passed) == Some(true)
    }

    pub fn process_seen(&mut self, process: Pid, parent: Option<Pid>) {
        if parent.is_some_and(|parent| self.holds(parent)) {
            self.inner.insert(process);
        }
    }

    pub fn exec(
        &mut self,
        process: Pid,
        step: StepId,
        exec: &Exec,
        environment: impl FnOnce() -> Vec<OsString>,
    ) {
        if !self.holds(process) && is_runner(&exec.argv) {
            let Exec { program, argv, cwd } = exec.clone();
            let run =
                TestRun { step, program, argv, cwd, environment: environment(), status: None };
            self.running.insert(process, run);
        }
    }

    pub fn process_exited(
        &mut self,
        process: Pid,
        status: Option<ExitStatus>,
    ) -> Option<Observation> {
        self.inner.remove(&process);
        let run = TestRun { status, ..self.running.remove(&process)? };
        // It was refused or not found, so no test ran.
        if matches!(status, Some(ExitStatus::Code(126 | 127))) {
            return None;
        }
        self.has_failed |= run.passed() == Some(false);
        let (step, command) = (run.step, text::shell_join(&run.argv));
        self.last = Some(run);
        Some(Observation::TestsRan { step, command, status })
    }

    fn holds(&self, process: Pid) -> bool {
        self.running.contains_key(&process) || self.inner.contains(&process)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(runs: &mut TestRuns, process: i32, parent: i32, command: &str) {
        let argv = command.split(' ').map(Into::into).collect();
        let exec = Exec { program: PathBuf::new(), argv, cwd: PathBuf::new() };
        runs.process_seen(Pid(process), Some(Pid(parent)));
        runs.exec(Pid(process), StepId(1), &exec, Vec::new);
    }

    fn end(runs: &mut TestRuns, process: i32, code: i32) -> bool {
        runs.process_exited(Pid(process), Some(ExitStatus::Code(code))).is_some()
    }

    #[test]
    fn only_the_outermost_runner_counts() {
        let mut runs = TestRuns::default();
        start(&mut runs, 2, 1, "make test");
        start(&mut runs, 3, 2, "pytest");
        start(&mut runs, 4, 1, "tail");
        assert_eq!(
            [(3, 1), (2, 2), (4, 0)].map(|(id, code)| end(&mut runs, id, code)),
            [false, true, false]
        );
        assert!(!runs.went_from_failing_to_passing());
        start(&mut runs, 3, 1, "pytest");
        assert!(end(&mut runs, 3, 0) && runs.went_from_failing_to_passing());
    }
}
