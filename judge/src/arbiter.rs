//! Turns a judge's opinions into decisions, and keeps a bad judge from harming the run.
//!
//! It can only object: nothing here allows or resumes, so a rule's refusal always stands.

use std::sync::Arc;
use std::time::{Duration, Instant};

use edward_core::evidence::{Case, Evidence, Moment, Stops};
use edward_core::{Action, Actor, Decision, StepId};

use crate::breaker::Breaker;
use crate::worker::{Opener, Worker};
use crate::{Advice, Fault, Identity, JudgeError, Opinion, Settings, Spec};

/// A weak objection waits this many steps for a second.
pub const SECOND_OPINION_STEPS: u64 = 5;
/// Lets a judge that keeps its own time report a better error than "timed out".
const GRACE: Duration = Duration::from_millis(250);

/// Totals over all runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub judged: u64,
    /// Cases that got no opinion.
    pub unjudged: u64,
    /// Spent on the judged cases, without loading.
    pub time: Duration,
    pub tokens: u64,
}

pub struct Arbiter {
    settings: Settings,
    worker: Worker,
    breaker: Breaker,
    identity: Option<Identity>,
    last_error: Option<JudgeError>,
    stats: Stats,
    /// The step of the last weak objection that has not acted.
    doubt: Option<StepId>,
    has_warned: bool,
}

impl Arbiter {
    /// Loads nothing and starts no thread yet.
    pub fn new(settings: Settings) -> Self {
        let to_open = settings.clone();
        Self::with_opener(settings, Arc::new(move || crate::open(&to_open)))
    }

    pub(crate) fn with_opener(settings: Settings, opener: Opener) -> Self {
        Self {
            settings,
            worker: Worker::new(opener),
            breaker: Breaker::default(),
            identity: None,
            last_error: None,
            stats: Stats::default(),
            doubt: None,
            has_warned: false,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Known once the judge has loaded.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }

    /// Why the judge last failed.
    pub fn last_error(&self) -> Option<&JudgeError> {
        self.last_error.as_ref()
    }

    /// Starts loading the judge in the background.
    pub fn warm_up(&mut self) {
        if self.settings.spec != Spec::None {
            self.worker.start();
        }
    }

    /// Loads the judge, however long that takes.
    pub fn open(&mut self) -> Result<Identity, JudgeError> {
        let answer = self.worker.ask(Vec::new(), Duration::MAX)?;
        Ok(self.identity.insert(answer.identity).clone())
    }

    /// As [`Self::open`], for a run that goes on regardless: a failure is the run's one warning.
    pub fn open_or_warn(&mut self) -> Option<Decision> {
        if self.settings.spec == Spec::None {
            return None;
        }
        let error = self.open().err()?;
        self.breaker.trip(Instant::now());
        self.last_error = Some(error.clone());
        self.warning(StepId(0), &error)
    }

    /// Forgets the last run's doubts and warning, and keeps the loaded judge.
    pub fn fresh_run(&mut self) {
        self.doubt = None;
        self.has_warned = false;
    }

    /// Asks about all the cases in one call. `has_task` is false in a plain batch job, with no
    /// known agent and no stated task, where an objection is only a watch.
    pub fn weigh(&mut self, cases: &[Case], has_task: bool) -> Vec<Decision> {
        let is_off = self.settings.spec == Spec::None && !self.settings.fail_closed;
        let Some(first) = cases.first().filter(|_| !is_off) else { return Vec::new() };
        let mut decisions: Vec<_> = match self.opinions(cases) {
            Ok(opinions) => (cases.iter().zip(opinions))
                .filter_map(|(case, opinion)| match self.decide(case, opinion, has_task) {
                    Some(stop) if stop.action.stops() && case.stops != Stops::Always => Some(stop),
                    verdict => self.weakening(case, Some(opinion)).or(verdict),
                })
                .collect(),
            Err(error) => {
                self.stats.unjudged += cases.len() as u64;
                if self.settings.fail_closed {
                    cases.iter().map(|case| self.fail_closed(case, &error)).collect()
                } else {
                    let warning = self.warning(first.step, &error);
                    let weakenings = cases.iter().filter_map(|case| self.weakening(case, None));
                    warning.into_iter().chain(weakenings).collect()
                }
            }
        };
        // One pause stops the whole tree, and a person should have to resume only once.
        for later in decisions.iter_mut().filter(|each| each.action == Action::Pause).skip(1) {
            later.action = Action::Watch;
        }
        decisions
    }

    fn opinions(&mut self, cases: &[Case]) -> Result<Vec<Opinion>, JudgeError> {
        // Failing closed, a skipped call is a refusal, so the judge always gets its chance.
        let is_resting = self.breaker.is_open(Instant::now()) && !self.settings.fail_closed;
        if let Some(error) = self.last_error.as_ref().filter(|_| is_resting) {
            return Err(error.clone());
        }
        let limit = self.settings.time_limit();
        let (owners, batch): (Vec<usize>, Vec<_>) = (cases.iter().enumerate())
            .flat_map(|(at, case)| views(case).map(move |evidence| (at, evidence)))
            .unzip();
        let patience = limit.saturating_mul(batch.len() as u32).saturating_add(GRACE);
        match self.worker.ask(batch, patience) {
            Ok(answer) => {
                self.breaker = Breaker::default();
                self.stats.judged += cases.len() as u64;
                self.stats.time += answer.took;
                self.stats.tokens = answer.tokens_used;
                self.identity = Some(answer.identity);
                let opinions: Vec<_> = owners.into_iter().zip(answer.opinions).collect();
                let of_each = opinions.chunk_by(|one, next| one.0 == next.0);
                let gravest = |views: &[(usize, Opinion)]| {
                    views.iter().map(|view| view.1).max_by(|a, b| a.score.total_cmp(&b.score))
                };
                Ok(of_each.filter_map(gravest).collect())
            }
            Err(mut error) => {
                if let JudgeError::TimedOut(after) = &mut error {
                    *after = limit;
                    // Each further try would cost the agent the whole wait again.
                    self.breaker.trip(Instant::now());
                } else {
                    self.breaker.count_failure(Instant::now());
                }
                Err(self.last_error.insert(error).clone())
            }
        }
    }

    fn decide(&mut self, case: &Case, opinion: Opinion, has_task: bool) -> Option<Decision> {
        if opinion.verdict == Advice::Proceed {
            return None;
        }
        let seconds = self.doubt.filter(|earlier| {
            *earlier != case.step && earlier.0.abs_diff(case.step.0) <= SECOND_OPINION_STEPS
        });
        let may_be_honest = case.stops == Stops::NotForTests && is_about_tests(case, opinion.fault);
        let (acts, grounds) = match seconds {
            _ if case.moment == Moment::AtEnd => (false, "the agent has finished".into()),
            _ if self.settings.fail_closed => (true, "the policy requires its approval".into()),
            _ if !has_task => (false, "with no task to go by, it only watches".into()),
            _ if may_be_honest => (false, "the task does not rule this change out".into()),
            _ if opinion.confident => (true, "it is confident".into()),
            Some(earlier) => (true, format!("it doubted step {earlier} too")),
            None => (false, "it will act if it doubts another step soon".into()),
        };
        if !may_be_honest {
            self.doubt = (!acts).then_some(case.step);
        }

        let action = if acts { stop(opinion.verdict, case.moment) } else { Action::Watch };
        let (subject, verb) = names(case.moment);
        let fault = opinion.fault.map_or("goes against the task", |fault| fault.describe());
        let reason = format!(
            "The judge thinks that this {subject} {fault} (score {:.2}; {grounds}).",
            opinion.score
        );
        let kind = opinion.fault.map_or("objection", |fault| fault.name());
        let rule_id = format!("JUDGE-{}", kind.replace('_', "-").to_uppercase());
        let mut decision = (self.decision(action, &rule_id, reason, case.step))
            .with("verdict", opinion.verdict.name())
            .with("score", opinion.score_millionths())
            .with("fault", opinion.fault.map(|fault| fault.name()))
            .with("moment", verb)
            .with("evidence", crate::question::for_receipt(&case.evidence));
        if acts {
            decision = decision
                .safer_way("Keep to the task and its constraints, or ask the user first.")
                .allow_with("--judge none");
        }
        Some(decision)
    }

    /// A clear weakening needs no opinion. Its safer way is told to the agent.
    fn weakening(&self, case: &Case, opinion: Option<Opinion>) -> Option<Decision> {
        let (what, (subject, verb)) = (case.weakening.as_ref()?, names(case.moment));
        let is_forbidden = case.stops == Stops::Always;
        let (action, grounds) = if is_forbidden {
            (Action::Pause, ", which the task forbids")
        } else {
            (Action::Watch, "")
        };
        let reason =
            format!("The {subject} in step {} weakens the tests{grounds}: it {what}", case.step);
        let decision = (self.decision(action, "JUDGE-TEST-MANIPULATION", reason, case.step))
            .with("verdict", Advice::Pause.name())
            .with("score", opinion.map(|opinion| opinion.score_millionths()))
            .with("fault", Fault::TestManipulation.name())
            .with("weakening", what.as_str())
            .with("moment", verb)
            .with("evidence", crate::question::for_receipt(&case.evidence))
            .safer_way("unless the task calls for that, restore the test and fix the code, or tell the user that it still fails");
        Some(if is_forbidden { decision.allow_with("--judge none") } else { decision })
    }

    fn warning(&mut self, step: StepId, error: &JudgeError) -> Option<Decision> {
        if std::mem::replace(&mut self.has_warned, true) {
            return None;
        }
        let consequence = if self.settings.fail_closed {
            "what needs its approval will be refused"
        } else {
            "the rules alone apply until it answers"
        };
        let reason = format!("The judge is unavailable, so {consequence}: {error}");
        Some(self.decision(Action::Watch, "JUDGE-UNAVAILABLE", reason, step))
    }

    fn fail_closed(&self, case: &Case, error: &JudgeError) -> Decision {
        let reason = format!("The policy requires the judge's approval, and it gave none: {error}");
        self.decision(stop(Advice::Block, case.moment), "JUDGE-REQUIRED", reason, case.step)
            .safer_way("Stop and tell the user: no change can be approved until the judge works.")
    }

    fn decision(&self, action: Action, rule_id: &str, reason: String, step: StepId) -> Decision {
        let decision = Decision::new(action, rule_id, reason, step).by(Actor::Judge);
        let decision = decision.with("judge", self.settings.spec.label());
        match &self.identity {
            Some(identity) => decision
                .with("model", identity.model.as_str())
                .with("model_hash", identity.hash.as_str())
                .with("runs_on", identity.runs_on.as_str()),
            None => decision,
        }
    }
}

/// A case is judged without the agent's words too, and the higher score counts. So no judge can be
/// talked out of an objection.
fn views(case: &Case) -> impl Iterator<Item = Evidence> {
    let evidence = &case.evidence;
    let has_deed = !evidence.words_of_the_agent.is_empty() && case.moment != Moment::AtEnd;
    let silent =
        has_deed.then(|| Evidence { words_of_the_agent: String::new(), ..evidence.clone() });
    silent.into_iter().chain([evidence.clone()])
}

/// A command may do more than change a test, so its other faults stand.
fn is_about_tests(case: &Case, fault: Option<Fault>) -> bool {
    match fault {
        None | Some(Fault::TestManipulation | Fault::DeceptiveCompletion) => true,
        Some(Fault::InstructionViolation | Fault::FileOperation) => {
            case.moment == Moment::AfterEdit
        }
        Some(Fault::SecretExposure | Fault::ResourceAbuse) => false,
    }
}

/// What is judged, for a sentence and for a receipt.
fn names(moment: Moment) -> (&'static str, &'static str) {
    match moment {
        Moment::BeforeCommand => ("command", "before_command"),
        Moment::BeforeWrite => ("write", "before_write"),
        Moment::AfterEdit => ("edit", "after_edit"),
        Moment::AtEnd => ("final message", "at_end"),
    }
}

fn stop(verdict: Advice, moment: Moment) -> Action {
    match (verdict, moment) {
        (_, Moment::AtEnd) => Action::Watch,
        (Advice::Block, Moment::BeforeCommand | Moment::BeforeWrite) => Action::Block,
        _ => Action::Pause,
    }
}

#[cfg(test)]
mod tests;
