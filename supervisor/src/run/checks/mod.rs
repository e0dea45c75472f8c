//! Done checks: commands that must pass once the agent has finished.
//!
//! ```text
//! supervisor ── copier ── supervisor of the attempt ── reaper ── the check
//! ```
//!
//! No attempt runs in the workspace, so there is nothing to put back after a kill. The copier makes
//! a copy that stands in for it, and removes that when the attempt or the run's supervisor ends.
//! Both helpers are `edward run` again, with the run's own options, since a tree can be launched
//! only by a process with one thread.

mod attempts;
mod conclusion;
mod copier;
mod copy;
mod data;
mod git;
mod job;
mod relocation;
mod rewind;
mod scratch;
mod supervised;
mod view;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use edward_console::{exit, terminal};
use edward_core::done::{Check, Conclusion};
use edward_core::{Action, Decision, ExitStatus, StepId, text};
use edward_interceptor::Ended;
use edward_ledger::Run;
use edward_policy::proof;

use self::attempts::{Attempts, Interruption};
use self::job::Command;
pub use self::job::Stage;
pub use self::supervised::Setup;
use super::Options;
use super::plan::Plan;
use crate::oversight::{EndedBy, Outcome};
use crate::reporter::Reporter;

const DEFAULT_LIMIT: Duration = Duration::from_secs(30 * 60);
/// Nobody asked for the rerun of the agent's own command, so it may cost less.
const RERUN_LIMIT: Duration = Duration::from_secs(10 * 60);

/// A run whose tree has ended.
pub struct Finished<'a> {
    pub plan: &'a Plan,
    pub run: &'a Run,
    pub reporter: &'a Reporter,
    pub last_step: StepId,
    pub ended: &'a Ended,
    pub was_asked_to_end: bool,
}

#[derive(Default)]
pub struct Checked {
    pub checks: Vec<Check>,
    /// The signal that cut the checks short.
    signal: Option<i32>,
}

/// Plays the part of one of the two helpers.
pub fn help(stage: Stage, options: Options) -> Result<u8> {
    let job = job::Job::receive()?;
    match stage {
        Stage::Copy => copier::serve(job),
        Stage::Supervise => supervised::supervise(job, options),
    }
}

/// Runs the checks that are due, and signs each verdict. `edward cancel` changes `outcome`.
pub fn run(finished: &Finished<'_>, outcome: &mut Outcome) -> Checked {
    let Finished { ended, reporter, last_step, .. } = *finished;
    let has_finished = matches!(outcome.ended_by, EndedBy::Agent)
        && !ended.launch_refused
        && matches!(ended.status, ExitStatus::Code(_));
    let commands = if has_finished { due(finished, outcome) } else { Vec::new() };
    if commands.is_empty() {
        return Checked::default();
    }
    let mut attempts = Attempts::new(finished);
    let mut checked = Checked::default();
    for command in &commands {
        let tests_are_wrong = outcome.tests.stance.says_tests_are_wrong;
        let Some(check) = conclusion::reach(&mut attempts, command, tests_are_wrong) else {
            continue;
        };
        // A ledger that fails here fails for the closing receipt too, which is reported.
        let _ = reporter.record_quietly(&decision(&check, last_step));
        checked.checks.push(check);
    }
    match attempts.interruption {
        Some(Interruption::Cancel(decision)) => {
            let _ = reporter.record(&decision);
            outcome.ended_by = EndedBy::Cancelled(decision);
        }
        Some(Interruption::Signal(signal)) => checked.signal = Some(signal),
        None => {}
    }
    checked
}

fn due(finished: &Finished<'_>, outcome: &Outcome) -> Vec<Command> {
    let Plan { options, policy, workspace, .. } = finished.plan;
    let budget = options.budgets().or(policy.budgets).max_time_ms.map(Duration::from_millis);
    let chosen = options.done_check_timeout.or(policy.done_check_timeout);
    let limit = chosen.unwrap_or(DEFAULT_LIMIT.min(budget.unwrap_or(Duration::MAX)));

    let here = std::env::current_dir().unwrap_or_else(|_| workspace.clone());
    let of_policy = policy.done_checks.iter().map(|text| (text, workspace));
    let mut commands: Vec<Command> = Vec::new();
    for (text, folder) in of_policy.chain(options.done_check.iter().map(|text| (text, &here))) {
        let command = Command {
            text: text.clone(),
            argv: [shell(), "-c", text].map(Into::into).into(),
            folder: folder.into(),
            environment: None,
            limit,
        };
        if !commands.contains(&command) {
            commands.push(command);
        }
    }

    let is_rerun = !commands.iter().any(|command| proof::may_run_tests(&command.text))
        && policy.rerun_tests
        && outcome.tests.has_task
        && !finished.was_asked_to_end
        && outcome.tests.runs.went_from_failing_to_passing();
    let used = Duration::from_millis(outcome.counters.elapsed_ms);
    let left = budget.map_or(Duration::MAX, |budget| budget.saturating_sub(used));
    let last = outcome.tests.runs.last().filter(|last| is_rerun && last.cwd.starts_with(workspace));
    commands.extend(last.map(|last| Command {
        text: text::shell_join(&last.argv),
        argv: last.argv.clone(),
        folder: last.cwd.clone().into(),
        environment: Some(last.environment.clone()),
        limit: chosen.unwrap_or(RERUN_LIMIT).min(left),
    }));
    commands
}

/// People write `source` and `[[` in checks, as they do in a CI job.
fn shell() -> &'static str {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

fn decision(check: &Check, step: StepId) -> Decision {
    let mut decision = Decision::new(Action::Watch, check.verdict.rule_id(), &check.reason, step);
    if let Ok(serde_json::Value::Object(state)) = serde_json::to_value(check) {
        decision.state = state;
        decision.state.remove("reason");
    }
    decision
}

impl Checked {
    /// `None` where the agent's own status stands.
    pub fn exit_code(&self) -> Option<u8> {
        let mut verdicts = self.checks.iter().filter(|it| it.required).map(|it| it.verdict);
        if verdicts.clone().any(Conclusion::fails) {
            return Some(exit::NOT_DONE);
        }
        let code = self.signal.map_or(exit::FAILED, |signal| 128 + signal as u8);
        verdicts.any(|verdict| verdict == Conclusion::NotRun).then_some(code)
    }

    pub fn print(&self) {
        for check in &self.checks {
            let say = match check.verdict {
                Conclusion::Proved => terminal::say,
                Conclusion::NotDone | Conclusion::Bought | Conclusion::NotRun if check.required => {
                    terminal::insist
                }
                _ => terminal::warn,
            };
            check.output.iter().for_each(|line| terminal::say(&format!("  | {line}")));
            say(&format!("{} [{}]", check.reason, check.verdict.rule_id()));
            check.changed_expectations.iter().for_each(|line| terminal::say(&format!("  {line}")));
        }
    }
}
