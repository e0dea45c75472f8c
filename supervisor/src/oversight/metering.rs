//! Reads the meter, and speaks up when a budget cannot be measured.

use std::path::Path;

use edward_console::terminal;
use edward_core::detectors::Counters;
use edward_core::observation::Observation;
use edward_core::{Action, Decision, StepId};
use edward_meter::Meter;

const UNMEASURED: &str = "BUDGET-UNMEASURED";
/// By then an agent has had a reply from its model, and has had time to write it down.
const PATIENCE_MS: u64 = 60_000;

pub(super) struct Metering {
    meter: Meter,
    has_warned: bool,
}

impl Metering {
    pub fn new(meter: Meter) -> Self {
        Self { meter, has_warned: false }
    }

    /// Says whether the file is known to be a transcript.
    pub fn file_written(&mut self, path: &Path) -> bool {
        edward_meter::may_be_transcript(path) && {
            self.meter.file_written(path);
            self.meter.is_transcript(path)
        }
    }

    /// An agent that was refused for having its transcript off explains why no tokens come.
    pub fn refused(&mut self, rule_id: &str) {
        self.has_warned |= rule_id == UNMEASURED;
    }

    pub fn poll(&mut self) -> Vec<Observation> {
        self.meter.poll()
    }

    /// What keeps a budget that is in force from being measured.
    pub fn warnings(&mut self, counters: &Counters, step: StepId, is_over: bool) -> Vec<Decision> {
        let budgets = counters.budgets;
        let (unpriced, missed): (Vec<_>, Vec<_>) = (self.meter.take_warnings().into_iter())
            .partition(|warning| warning.id == "METER-UNPRICED");
        let mut unpriced: Vec<String> = unpriced.into_iter().map(|it| it.reason).collect();
        if budgets.max_cost_micro_usd.is_none() {
            unpriced.drain(..).for_each(|reason| terminal::warn(&reason));
            if budgets.max_tokens.is_none() {
                return Vec::new();
            }
        }
        let mut reasons: Vec<String> = missed.into_iter().map(|it| it.reason).collect();
        let is_overdue = is_over || counters.elapsed_ms >= PATIENCE_MS;
        if counters.usage.tokens() == 0
            && is_overdue
            && !std::mem::replace(&mut self.has_warned, true)
        {
            reasons.push(
                "no tokens have been seen in a transcript or through the proxy; to be measured, an \
                 agent must be a known one, or use OPENAI_BASE_URL or ANTHROPIC_BASE_URL, set before \
                 the run or by --proxy on"
                    .to_owned(),
            );
        }
        let missed = (reasons.into_iter())
            .map(|cause| format!("the budget cannot be measured, so it is not enforced: {cause}"));
        let warn = |reason| Decision::new(Action::Watch, UNMEASURED, reason, step);
        unpriced.into_iter().chain(missed).map(warn).collect()
    }
}
