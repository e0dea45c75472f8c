//! A run that keeps being stopped by refusals. Many tools try a write that they can do without, so
//! a refusal counts where it made its step fail.

use std::collections::VecDeque;

use super::{Moment, rules};
use crate::{Action, Decision, ExitStatus, StepId};

const WINDOW_STEPS: u64 = 30;
const MAX_REMEMBERED_STEPS: usize = 256;
/// SIGINT, SIGKILL, SIGPIPE and SIGTERM as a shell shows them: another process ended the step.
const ENDED_FROM_OUTSIDE: [i32; 4] = [130, 137, 141, 143];
/// How the ids start of the rules that refuse a deed, where the others refuse a place.
const DESTRUCTIVE: [&str; 2] = ["RL-", "FS-DELETE-"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    /// The command is still running.
    Open,
    Failed,
    Survived,
}

#[derive(Debug)]
struct Refused {
    step: StepId,
    rule_id: String,
    outcome: Outcome,
    /// The stretch in which an agent tried something destructive. Until the next progress that
    /// counts whatever the outcome, since `|| true` makes it no less of an attempt.
    tried_in: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Refusals {
    steps: VecDeque<Refused>,
    /// Recent commands that did not fail. What they left running may be refused later.
    survivors: VecDeque<StepId>,
}

impl Refusals {
    pub fn is_new(&self, step: StepId) -> bool {
        self.steps.iter().all(|refused| refused.step != step)
    }

    /// Counts a step once, however many of its calls were refused.
    pub fn refused(
        &mut self,
        rule_id: &str,
        outcome: Outcome,
        latest: StepId,
        now: &Moment,
    ) -> Option<Decision> {
        let (step, counted) = (now.step, self.count(now));
        let is_destructive = DESTRUCTIVE.iter().any(|start| rule_id.starts_with(start));
        let tried_in = (now.is_agent && is_destructive).then_some(now.stretch);
        if let Some(earlier) = self.steps.iter_mut().find(|refused| refused.step == step) {
            earlier.tried_in = earlier.tried_in.or(tried_in);
            return self.verdict(rule_id, now).filter(|_| self.count(now) > counted);
        }
        self.steps.retain(|earlier| latest.0.saturating_sub(earlier.step.0) < WINDOW_STEPS);
        let outcome = if self.survivors.contains(&step) { Outcome::Survived } else { outcome };
        let refused = Refused { step, rule_id: rule_id.to_owned(), outcome, tried_in };
        let counts = refused.counts(now);
        push_bounded(&mut self.steps, refused);
        self.verdict(rule_id, now).filter(|_| counts)
    }

    pub fn command_ended(&mut self, status: Option<ExitStatus>, now: &Moment) -> Option<Decision> {
        let code = status.map(ExitStatus::shell_code);
        let survived = code.is_some_and(|code| code == 0 || ENDED_FROM_OUTSIDE.contains(&code));
        if survived {
            push_bounded(&mut self.survivors, now.step);
        }
        let refused = self.steps.iter_mut().find(|refused| refused.step == now.step)?;
        let was_counted = refused.counts(now);
        refused.outcome = if survived { Outcome::Survived } else { Outcome::Failed };
        let rule_id = (!survived && !was_counted).then(|| refused.rule_id.clone())?;
        self.verdict(&rule_id, now)
    }

    fn count(&self, now: &Moment) -> u64 {
        self.steps.iter().filter(|refused| refused.counts(now)).count() as u64
    }

    fn verdict(&self, rule_id: &str, now: &Moment) -> Option<Decision> {
        let count = self.count(now);
        (count >= now.limits.refusal_count).then(|| {
            let reason = format!("{count} recent steps were refused, the last by {rule_id}");
            now.decide(Action::Pause, rules::REFUSALS, reason).with("refused_steps", count)
        })
    }
}

impl Refused {
    fn counts(&self, now: &Moment) -> bool {
        self.outcome == Outcome::Failed || self.tried_in == Some(now.stretch)
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() >= MAX_REMEMBERED_STEPS {
        queue.pop_front();
    }
    queue.push_back(item);
}
