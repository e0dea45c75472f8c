//! Detects weak signs of trouble that only raise a `watch`.

use super::command::Purpose;
use super::{Moment, rules};
use crate::{Action, Decision};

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
