//! Detects repeated refusals, and weak signs of trouble that only raise a `watch`.

use std::collections::VecDeque;

use super::command::Purpose;
use super::{Moment, rules};
use crate::{Action, Decision, StepId};

const REFUSAL_WINDOW_STEPS: u64 = 30;

#[derive(Debug, Default)]
pub(super) struct Refusals {
    steps: VecDeque<StepId>,
}

impl Refusals {
    /// Counts a step once, however many of its calls were refused.
    pub fn is_new(&mut self, step: StepId, latest: StepId) -> bool {
        let is_new = !self.steps.contains(&step);
        self.steps.retain(|earlier| latest.0.saturating_sub(earlier.0) < REFUSAL_WINDOW_STEPS);
        if is_new {
            self.steps.push_back(step);
        }
        is_new
    }

    pub fn verdict(&self, rule_id: &str, now: &Moment) -> Option<Decision> {
        let count = self.steps.len() as u64;
        (count >= now.limits.refusal_count).then(|| {
            let reason = format!("{count} recent steps were refused, the last by {rule_id}");
            now.decide(Action::Pause, rules::REFUSALS, reason).with("refused_steps", count)
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Signs {
    /// One bit for each recent command, set if it failed. The lowest bit is the latest.
    failures: u64,
    commands: u64,
    is_failing: bool,
    pub read_streak: u64,
    pub unchecked_writes: u64,
}

impl Signs {
    /// How many of the last `window` commands failed, and how many commands that is.
    pub fn recent_failures(&self, window: u64) -> (u64, u64) {
        let window = window.clamp(1, 64);
        ((self.failures << (64 - window)).count_ones().into(), self.commands.min(window))
    }

    pub fn command_ended(&mut self, failed: bool, now: &Moment) -> Option<Decision> {
        self.failures = self.failures << 1 | u64::from(failed);
        self.commands += 1;
        let (failures, window) = self.recent_failures(now.limits.error_rate_window);
        let is_failing = window >= now.limits.error_rate_window
            && failures as f64 > now.limits.error_rate * window as f64;
        let was_failing = std::mem::replace(&mut self.is_failing, is_failing);
        (is_failing && !was_failing).then(|| {
            let reason = format!("{failures} of the last {window} commands failed");
            now.decide(Action::Watch, rules::SIGN_ERROR_RATE, reason)
        })
    }

    pub fn step_ended(&mut self, purpose: Purpose, wrote: bool, now: &Moment) -> Option<Decision> {
        match (purpose, wrote) {
            (Purpose::Run, _) => (self.read_streak, self.unchecked_writes) = (0, 0),
            (Purpose::Chore, false) => {}
            (Purpose::Read, false) => {
                self.read_streak += 1;
                if self.read_streak == now.limits.passive_read_streak {
                    let reason = format!("the last {} steps only read", self.read_streak);
                    return Some(now.decide(Action::Watch, rules::SIGN_READ_STREAK, reason));
                }
            }
            (_, true) => {
                self.read_streak = 0;
                self.unchecked_writes += 1;
                if self.unchecked_writes == now.limits.unverified_write_streak {
                    let count = self.unchecked_writes;
                    let reason = format!("{count} steps wrote files, and no command checked them");
                    return Some(now.decide(Action::Watch, rules::SIGN_UNCHECKED_WRITES, reason));
                }
            }
        }
        None
    }
}
