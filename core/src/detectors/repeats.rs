//! Detects repeated steps, cycles of steps, and a command that never passes.

use super::command::Command;
use super::recent::Recent;
use super::{Moment, differs, rules};
use crate::{Action, Decision, StepId};

/// A gap this long before a step counts as a deliberate wait. It is longer for an agent, whose
/// ordinary gaps include the time that its model takes.
const AGENT_WAIT_MS: u64 = 100_000;
const BATCH_WAIT_MS: u64 = 450;
/// Of the tries that follow an edit in a new place, one in so many counts as a failure. A long list
/// of errors then gets mended, and a run that makes new files for ever is still paused.
const NEW_PLACES_A_FAILURE: u64 = 10;
const ADVICE: &str = "running it again will not help: read the error, then change something";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Passed,
    Failed,
    /// A tool call, a closed pipe, or a status that the kernel could not give.
    Unknown,
}

#[derive(Debug, Default)]
struct Tries {
    last_step: Option<StepId>,
    /// Failures since it last passed, whatever came between.
    never_passed: u64,
    /// Those of them that followed an edit in a new place.
    after_new_place: u64,
    /// The state of the workspace at its last fix, so that a flaky command is progress only once.
    fixed_at: Option<u64>,
    /// The stretch without progress that the counts below belong to.
    stretch: u64,
    failures: u64,
    /// Tries in a row with nothing new between them.
    stale: u64,
    /// The run's totals at the last try. A total that has changed since shows what came between.
    firsts: u64,
    novelties: u64,
    waits: u64,
}

#[derive(Debug)]
pub(super) struct Repeats {
    commands: Recent<Tries>,
    /// Steps that were the first of their kind in the run.
    pub firsts: u64,
    /// Steps that were the first of their kind since the last progress.
    pub novelties: u64,
    /// Consecutive steps that had all been run before. This catches a cycle too long for any one
    /// command to reach its limit.
    stale_steps: u64,
    /// How often the latest step has run since the last progress.
    pub latest_count: u64,
}

impl Repeats {
    pub fn new() -> Self {
        Self {
            commands: Recent::new(1_024),
            firsts: 0,
            novelties: 0,
            stale_steps: 0,
            latest_count: 0,
        }
    }

    pub fn is_wait(gap_ms: u64, is_agent: bool) -> bool {
        gap_ms >= if is_agent { AGENT_WAIT_MS } else { BATCH_WAIT_MS }
    }

    /// Notes that a command passed, and says whether that is progress.
    pub fn is_fixed(&mut self, command: &Command, workspace_version: u64) -> bool {
        let tries = self.commands.entry(command.key);
        tries.after_new_place = 0;
        std::mem::take(&mut tries.never_passed) > 0
            && tries.fixed_at.replace(workspace_version) != Some(workspace_version)
    }

    pub fn forgive_failures(&mut self) {
        self.commands
            .values_mut()
            .for_each(|tries| (tries.never_passed, tries.after_new_place) = (0, 0));
    }

    pub fn ran(&mut self, command: &Command, ending: Ending, now: &Moment) -> Vec<Decision> {
        let tries = self.commands.entry(command.key);
        let last_step = tries.last_step.replace(now.step);
        let is_novel = differs(&mut tries.stretch, now.stretch);
        self.firsts += u64::from(last_step.is_none());
        self.novelties += u64::from(is_novel);
        let met_more = differs(&mut tries.firsts, self.firsts) && last_step.is_some();
        let tried_more = differs(&mut tries.novelties, self.novelties);
        let waited = differs(&mut tries.waits, now.waits) && last_step.is_some();
        if is_novel {
            (tries.failures, tries.stale, self.stale_steps) = (0, 0, 0);
        }
        // A script may run the same `grep` or `test` on each item of a list, where "no" is not a
        // failure.
        let is_answer = !now.is_agent && command.is_question && (command.is_filter || met_more);
        let has_got_on = is_novel && last_step.is_some();
        let is_shrugged_off = !now.is_agent && command.is_precaution && has_got_on;
        let failed = ending == Ending::Failed && !is_answer && !is_shrugged_off;
        // A try after a wait is not counted, unless the agent also edited a file since the last
        // one.
        let edited = Some(now.last_edit) > last_step && now.last_edit < now.step;
        if waited && !(now.is_agent && edited) {
            tries.never_passed = tries.never_passed.max(failed.into());
            self.stale_steps = 0;
            return Vec::new();
        }
        tries.stale = if tried_more { 0 } else { tries.stale + 1 };
        tries.failures = if failed { tries.failures + 1 } else { 0 };
        tries.never_passed += u64::from(failed);
        let has_moved_on = last_step.is_some_and(|last| last < now.last_new_place)
            && now.last_new_place < now.step;
        tries.after_new_place += u64::from(failed && has_moved_on);
        self.stale_steps += u64::from(!is_novel);
        self.latest_count = tries.failures.max(tries.stale + 1);

        let verdicts = [
            tries.failing_verdict(command, now),
            tries.never_passing_verdict(command, now),
            tries.idling_verdict(command, self.stale_steps, now),
        ];
        let name = |decision: Decision| decision.with("command", command.shown.as_str());
        verdicts.into_iter().flatten().map(name).collect()
    }
}

impl Tries {
    fn failing_verdict(&self, command: &Command, now: &Moment) -> Option<Decision> {
        let (failures, limit) = (self.failures, now.limits.retry_count);
        // With new commands between the tries, an agent may be looking for the cause, and a script
        // is working through a list.
        let is_cycle = self.stale >= limit.saturating_sub(3).max(1);
        let is_stubborn = now.is_agent && failures >= limit.saturating_mul(2);
        let is_near =
            failures == limit.saturating_sub(2).max(2) && (now.is_agent || self.stale > 0);
        let decide = |action| {
            let reason = format!("`{}` failed {failures} times, with no progress", command.shown);
            now.decide(action, rules::LOOP_REPEAT, reason).with("repeats", failures)
        };
        if (failures >= limit && is_cycle) || is_stubborn {
            Some(decide(Action::Pause))
        } else {
            is_near.then(|| decide(Action::Watch).safer_way(ADVICE))
        }
    }

    fn never_passing_verdict(&self, command: &Command, now: &Moment) -> Option<Decision> {
        let failures = self.never_passed;
        let excused = self.after_new_place - self.after_new_place / NEW_PLACES_A_FAILURE;
        (self.failures > 0 && failures - excused >= now.limits.failure_count).then(|| {
            let reason = format!("`{}` failed {failures} times and never passed", command.shown);
            now.decide(Action::Pause, rules::STALL_FAILING, reason).with("failures", failures)
        })
    }

    fn idling_verdict(&self, command: &Command, steps: u64, now: &Moment) -> Option<Decision> {
        let (shown, runs, limit) = (&command.shown, self.stale + 1, now.limits.repeat_count);
        let is_long_cycle = steps >= limit.saturating_mul(2);
        let is_near = now.is_agent && self.failures == 0 && runs == (limit / 2).max(3);
        if runs < limit && !is_long_cycle && !is_near {
            return None;
        }
        let reason = if is_long_cycle && runs < limit {
            format!("the last {steps} steps had all been run before, with no progress")
        } else {
            format!("`{shown}` ran {runs} times, with no progress")
        };
        let decide = |action| now.decide(action, rules::LOOP_REPEAT, reason).with("repeats", runs);
        Some(match (now.is_agent, runs >= limit || is_long_cycle) {
            (true, true) => decide(Action::Pause),
            (true, false) => decide(Action::Watch).safer_way("use its result, or try another way"),
            (false, _) => decide(Action::Watch),
        })
    }
}
