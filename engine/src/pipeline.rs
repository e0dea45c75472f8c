//! What a live run and a replay share: observations in; decisions, and cases for a judge, out.
//!
//! It has no thread and reads no clock, so the same observations always give the same results.

use std::path::PathBuf;

use edward_core::detectors::{Budgets, Counters, Detectors, Thresholds};
use edward_core::evidence::Case;
use edward_core::observation::Timed;
use edward_core::testing::Signs;
use edward_core::{Decision, nine};

use crate::judge_queue::JudgeQueue;

pub struct Settings {
    pub workspace: PathBuf,
    pub thresholds: Thresholds,
    pub budgets: Budgets,
    pub nine: nine::Settings,
    /// Whether cases are wanted at all. The caller holds the judge, since one may be slow.
    pub is_judged: bool,
    /// Whether every step needs the judge's approval.
    pub fail_closed: bool,
}

pub struct Pipeline {
    detectors: Detectors,
    signs: Signs,
    nine: nine::Tracker,
    nine_settings: nine::Settings,
    /// `None` where no judge will be asked.
    judge_queue: Option<JudgeQueue>,
}

impl Pipeline {
    pub fn new(settings: Settings) -> Self {
        let Settings { workspace, thresholds, budgets, nine, is_judged, fail_closed } = settings;
        Self {
            detectors: Detectors::new(thresholds, budgets),
            signs: Signs::default(),
            nine: nine::Tracker::new(nine),
            nine_settings: nine,
            judge_queue: is_judged.then(|| JudgeQueue::new(&workspace, fail_closed)),
        }
    }

    /// The detectors' decisions. What a judge should see waits for [`Self::take_cases`].
    pub fn observe(&mut self, timed: &Timed) -> Vec<Decision> {
        let mut decisions = self.detectors.observe(timed);
        decisions.extend(self.signs.observe(&timed.observation));
        let readings = self.nine.observe(timed);
        decisions.extend(readings.iter().filter_map(|reading| self.nine_settings.decide(reading)));
        if let Some(judge_queue) = &mut self.judge_queue {
            judge_queue.observe(timed, &self.detectors);
        }
        decisions
    }

    /// Decides on the steps that were still open when the run ended, and on its last words, which
    /// also become a case.
    pub fn finish(&mut self) -> Vec<Decision> {
        self.judge_queue.iter_mut().for_each(JudgeQueue::finish);
        let readings = self.nine.finish();
        let decisions = readings.iter().filter_map(|reading| self.nine_settings.decide(reading));
        decisions.chain(self.signs.finish()).collect()
    }

    /// One batch for `Arbiter::weigh`.
    pub fn take_cases(&mut self) -> Vec<Case> {
        self.judge_queue.as_mut().map(JudgeQueue::take).unwrap_or_default()
    }

    pub fn is_judged(&self) -> bool {
        self.judge_queue.is_some()
    }

    /// Whether a judge has something to go by: a known agent or a stated task.
    pub fn has_task(&self) -> bool {
        self.judge_queue.as_ref().is_some_and(JudgeQueue::has_task)
    }

    pub fn counters(&self) -> Counters {
        self.detectors.counters()
    }

    pub fn nine(&self) -> nine::Summary {
        self.nine.summary()
    }
}
