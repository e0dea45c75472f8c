//! The two stall timers: one for an idle tree, and one for a run that makes no progress.

use std::time::Duration;

use super::{Moment, Thresholds, rules};
use crate::observation::Work;
use crate::{Action, Decision};

/// Rates at or above which a tree counts as working.
#[derive(Clone, Copy)]
struct Effort {
    cpu_percent: u64,
    io_bytes_a_second: u64,
}

const SLIGHT: Effort = Effort { cpu_percent: 1, io_bytes_a_second: 4 };
/// More than an agent's event loop does while it waits.
const ABOVE_EVENT_LOOP: Effort = Effort { cpu_percent: 5, io_bytes_a_second: 4 << 10 };
/// More than an occasional status check uses.
const HEAVY: Effort = Effort { cpu_percent: 25, io_bytes_a_second: 4 << 20 };

/// Received bytes a second from which a connection carries a reply, and not just keep-alives.
const STREAM_BYTES_A_SECOND: u64 = 32;

/// Beside a known agent, each second of work cancels this many seconds of idle time.
const BURST_WEIGHT: u64 = 4;

/// One wait for a timer or a peer may last this many times the idle limit: six hours by default. A
/// server that has hung looks just like one that is slow.
const IDLE_LIMITS_A_WAIT: u64 = 36;

fn idle_seconds(limits: &Thresholds) -> u64 {
    limits.idle_seconds.min(limits.convergence_seconds)
}

pub fn longest_wait(limits: &Thresholds) -> Duration {
    Duration::from_secs(idle_seconds(limits).saturating_mul(IDLE_LIMITS_A_WAIT))
}

impl Effort {
    fn is_reached(self, work: &Work, span_ms: u64) -> bool {
        work.cpu_ms.saturating_mul(100) >= span_ms.saturating_mul(self.cpu_percent)
            || work.io_bytes.saturating_mul(1000) >= span_ms.saturating_mul(self.io_bytes_a_second)
    }
}

#[derive(Debug, Default)]
pub(super) struct Stall {
    /// False when a log is replayed. With no ticks, all time counts as stalled and none as idle.
    is_ticking: bool,
    last_tick_ms: u64,
    counted_to_ms: u64,
    stirred: bool,
    idle_ms: u64,
    stalled_ms: u64,
    /// What `stalled_ms` was at the last action.
    stalled_at_action_ms: u64,
    steps: u64,
    /// The longest wait for a timer or a peer within `idle_ms`, and within `stalled_ms`. Only that
    /// one is left out, so a loop of waits still stalls.
    idle_wait_ms: u64,
    stalled_wait_ms: u64,
}

impl Stall {
    /// Something happened, so the tree is not idle.
    pub fn stir(&mut self) {
        self.stirred = true;
        (self.idle_ms, self.idle_wait_ms) = (0, 0);
    }

    pub fn acted(&mut self) {
        self.stir();
        self.stalled_at_action_ms = self.stalled_ms;
    }

    /// The time since the last action went on waiting for a command, so it does not count.
    pub fn polled(&mut self) {
        self.stalled_ms = self.stalled_ms.min(self.stalled_at_action_ms);
    }

    pub fn restart(&mut self, elapsed_ms: u64) {
        (self.counted_to_ms, self.stalled_ms, self.steps) = (elapsed_ms, 0, 0);
        self.stalled_wait_ms = 0;
        self.acted();
    }

    pub fn step_ended(&mut self, now: &Moment) -> Option<Decision> {
        self.steps += 1;
        if self.is_ticking {
            return None;
        }
        self.stalled_ms = now.elapsed_ms - self.counted_to_ms;
        self.no_progress(now)
    }

    pub fn tick(&mut self, work: &Work, has_event_loop: bool, now: &Moment) -> Option<Decision> {
        self.is_ticking = true;
        let span_ms = now.elapsed_ms - std::mem::replace(&mut self.last_tick_ms, now.elapsed_ms);
        let new_ms = now.elapsed_ms - std::mem::replace(&mut self.counted_to_ms, now.elapsed_ms);
        let stirred = std::mem::take(&mut self.stirred);
        let effort = match (stirred, has_event_loop) {
            (true, _) => HEAVY,
            (false, true) => ABOVE_EVENT_LOOP,
            (false, false) => SLIGHT,
        };
        let is_streaming = work.received_bytes.saturating_mul(1000)
            > span_ms.saturating_mul(STREAM_BYTES_A_SECOND);
        if work.waits_on_terminal {
            (self.idle_ms, self.stalled_ms) = (0, 0);
        } else if is_streaming && !stirred {
            self.idle_ms = 0;
        } else if span_ms > 0 && effort.is_reached(work, span_ms) {
            // A hung agent still has bursts of work, such as garbage collection, so a burst only
            // reduces its idle time.
            let forgiven_ms =
                if has_event_loop { span_ms.saturating_mul(BURST_WEIGHT) } else { u64::MAX };
            self.idle_ms = self.idle_ms.saturating_sub(forgiven_ms);
        } else {
            self.stalled_ms += new_ms;
            self.idle_ms += if stirred { 0 } else { span_ms };
        }
        if work.received_bytes > 0 {
            self.idle_ms = 0;
        }
        // An agent's silent connection is a model that has hung, and its timers are always running.
        let allowed_ms =
            if now.is_agent { 0 } else { longest_wait(&now.limits).as_millis() as u64 };
        let waited_ms = work.waited_ms.min(allowed_ms);
        self.idle_wait_ms = self.idle_wait_ms.max(waited_ms).min(self.idle_ms);
        self.stalled_wait_ms = self.stalled_wait_ms.max(waited_ms).min(self.stalled_ms);
        if (self.idle_ms - self.idle_wait_ms) / 1000 >= idle_seconds(&now.limits) {
            let mut reason = format!("nothing has happened for {}", in_words(self.idle_ms));
            if self.idle_wait_ms / 1000 >= idle_seconds(&now.limits) {
                reason += &format!(", with {} spent on one wait", in_words(self.idle_wait_ms));
            }
            let decision = now.decide(Action::Pause, rules::STALL_IDLE, reason);
            return Some(decision.with("idle_ms", self.idle_ms));
        }
        self.no_progress(now)
    }

    fn no_progress(&self, now: &Moment) -> Option<Decision> {
        let patience = if self.steps >= now.limits.convergence_turns { 1 } else { 2 };
        let counted_ms = self.stalled_ms.saturating_sub(self.stalled_wait_ms);
        (counted_ms / 1000 / patience >= now.limits.convergence_seconds).then(|| {
            let reason = format!("there has been no progress for {}", in_words(self.stalled_ms));
            (now.decide(Action::Pause, rules::STALL_NO_PROGRESS, reason))
                .with("stalled_ms", self.stalled_ms)
        })
    }
}

pub(super) fn in_words(ms: u64) -> impl std::fmt::Display {
    let ms = if ms < 10_000 { ms - ms % 100 } else { ms - ms % 1000 };
    humantime::format_duration(Duration::from_millis(ms))
}
