//! PAUSE, RESUME and CANCEL, and the calls that wait on them.

mod orders;

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use edward_core::detectors::{Budgets, rules};
use edward_core::observation::Observation;
use edward_core::{Action, Actor, Decision};
use edward_interceptor::Tree;

use super::calls::{Calls, Reply, about_an_edit};
use super::inbox::{Admission, CallId, Question};
use super::notices::Notice;
use super::{EndedBy, Settings};
use crate::control::Paused;
use crate::reporter::refusal_line;

const USER_PAUSE: &str = "USER-PAUSE";
const AUTO_RESUME: &str = "AUTO-RESUME";
const JUDGE_UNAVAILABLE: &str = "JUDGE-UNAVAILABLE";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
const AUTO_RESUMES: u8 = 3;
/// How long a detector's pause waits for the running command to end.
const BETWEEN_STEPS: Duration = Duration::from_secs(1);
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(3);
const REMEMBERED_REFUSALS: usize = 64;
const MAX_HINTS: usize = 4;

enum State {
    Running,
    /// The pause waits for a gap between steps.
    Pausing(Decision, Instant),
    Paused(Decision, Instant),
    Over(EndedBy),
}

pub(super) struct RunState {
    tree: Tree,
    calls: Arc<Calls>,
    only_observes: bool,
    timeout: Duration,
    auto_resume: Option<Duration>,
    auto_resumes_left: u8,
    state: State,
    is_tree_gone: bool,
    /// Calls that wait for the pause to end.
    waiting: Vec<(CallId, Admission)>,
    /// While the run is paused for one, it is the first.
    questions: VecDeque<Question>,
    is_asking: bool,
    /// An answer, true for yes, that waits for its call. Before Linux 5.19 the pause takes a held
    /// call away, and the process makes it anew once it is resumed.
    undelivered: Option<(Decision, bool)>,
    /// Steps that the judge stopped.
    blocked: VecDeque<Decision>,
    /// A shell tries a refused command again further along its `PATH`. That is no new matter.
    refused: VecDeque<Decision>,
    /// For the agent, on the stderr of its next command.
    hints: VecDeque<String>,
    observations: VecDeque<Observation>,
}

impl RunState {
    pub fn new(settings: &Settings, tree: Tree, calls: Arc<Calls>) -> Self {
        let in_ci = std::env::var("CI").is_ok_and(|value| {
            !["", "0", "false", "no", "off"].contains(&value.trim().to_lowercase().as_str())
        });
        let usual_timeout = if in_ci { Duration::ZERO } else { DEFAULT_TIMEOUT };
        Self {
            tree,
            calls,
            only_observes: settings.observe,
            timeout: settings.pause_timeout.unwrap_or(usual_timeout),
            auto_resume: settings.auto_resume,
            auto_resumes_left: AUTO_RESUMES,
            state: State::Running,
            is_tree_gone: false,
            waiting: Vec::new(),
            questions: VecDeque::new(),
            is_asking: false,
            undelivered: None,
            blocked: VecDeque::new(),
            refused: VecDeque::new(),
            hints: VecDeque::new(),
            observations: VecDeque::new(),
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running)
    }

    pub fn wants_next_step(&self) -> bool {
        !self.is_running() || !self.hints.is_empty()
    }

    pub fn status(&self) -> Option<Paused> {
        let State::Paused(Decision { rule_id, reason, .. }, _) = &self.state else { return None };
        Some(Paused { rule_id: rule_id.clone(), reason: reason.clone() })
    }

    /// What the engine has to hear of what was done here.
    pub fn next_observation(&mut self) -> Option<Observation> {
        self.observations.pop_front()
    }

    pub fn carry_out(&mut self, decision: Decision) {
        match decision.action {
            Action::Block => {
                self.record_refusal(&decision);
                if !self.only_observes {
                    self.calls.inbox.block(decision.step);
                    remember(&mut self.blocked, decision);
                }
            }
            _ if self.only_observes || matches!(self.state, State::Over(_)) => {
                self.record(&decision);
            }
            Action::Pause if self.is_running() => {
                self.observations
                    .push_back(Observation::Paused { rule_id: decision.rule_id.clone() });
                self.state = State::Pausing(decision, Instant::now());
            }
            Action::Cancel => {
                self.stop_if_pausing();
                self.record(&decision);
                self.end(EndedBy::Cancelled(decision));
            }
            _ => {
                self.stop_if_pausing();
                self.record(&decision);
                if let Some(advice) = &decision.safer_way {
                    self.tell_agent(format!("edward: {}; {advice}", decision.reason_for_agent()));
                }
            }
        }
    }

    pub fn pause_now(&mut self, decision: Decision) {
        if self.is_running() {
            self.carry_out(Decision { action: Action::Pause, ..decision });
        }
        self.stop_if_pausing();
    }

    /// Answers a call that has been weighed, or keeps it while the run is paused.
    pub fn admit(&mut self, call: CallId, admission: Admission) {
        self.stop_if_pausing();
        if matches!(self.state, State::Paused(..)) {
            return self.waiting.push((call, admission));
        }
        if !self.calls.is_waiting(call) {
            return self.refuse(call);
        }
        self.calls.inbox.admitted(admission.step);
        let block = self.blocked.iter().find(|decision| decision.step == admission.step);
        let reply = match (&self.state, block) {
            (State::Over(_), _) => Reply::Refuse(None),
            (_, Some(block)) => {
                let line = admission.is_fresh.then(|| refusal_line(block));
                if let Some(line) = line.as_ref().filter(|_| admission.is_agent) {
                    self.tell_agent(about_an_edit(line));
                }
                Reply::Refuse(line)
            }
            (_, None) if admission.is_command && !self.hints.is_empty() => {
                Reply::Allow(Some(Vec::from(std::mem::take(&mut self.hints)).join("\n")))
            }
            (_, None) => Reply::Allow(None),
        };
        self.calls.answer_held(call, reply);
    }

    /// Keeps a line for the stderr of the next command.
    pub fn tell_agent(&mut self, line: String) {
        let line = edward_core::text::printable(&line).into_owned();
        self.hints.retain(|earlier| *earlier != line);
        if self.hints.len() == MAX_HINTS {
            self.hints.pop_front();
        }
        self.hints.push_back(line);
    }

    /// Another thread has stopped the tree, ahead of a decision. The stop becomes the pause that
    /// was decided, or is lifted if none was.
    pub fn take_over_stop(&mut self) {
        self.stop_if_pausing();
        if self.is_running() {
            self.tree.resume();
        }
    }

    pub fn ask(&mut self, question: Question) {
        let is_answer =
            |(asked, _): &mut (Decision, bool)| is_same_matter(asked, &question.decision);
        if let Some((decision, approves)) = self.undelivered.take_if(is_answer) {
            self.answer(question, decision, approves);
        } else if self.was_refused(&question.decision) || matches!(self.state, State::Over(_)) {
            self.refuse(question.call);
        } else {
            self.questions.push_back(question);
            self.ask_next();
        }
    }

    /// Acts on whatever has waited long enough.
    pub fn keep_time(&mut self, is_mid_command: bool) {
        if matches!(&self.state, State::Pausing(_, since) if !is_mid_command || since.elapsed() >= BETWEEN_STEPS)
        {
            self.stop_if_pausing();
        }
        let State::Paused(pause, since) = &self.state else { return };
        match self.auto_resume_of(pause) {
            Some(delay) if since.elapsed() >= delay || self.is_tree_gone => {
                self.auto_resumes_left -= 1;
                let count = AUTO_RESUMES - self.auto_resumes_left;
                let reason = format!("--auto-resume, {count} of {AUTO_RESUMES} times");
                let decision = Decision::new(Action::Resume, AUTO_RESUME, reason, pause.step);
                // Only a person can approve what was held for one.
                let _ = self.resume(decision, true, Budgets::default());
            }
            None if since.elapsed() >= self.timeout_of(pause) => {
                self.end(EndedBy::Unresumed(pause.clone()));
            }
            _ => {}
        }
    }

    pub fn tree_is_gone(&mut self) {
        self.is_tree_gone = true;
    }

    /// A pause stands even where the agent got to its end first, so that no exit code depends on
    /// a race.
    pub fn finish(&mut self) -> EndedBy {
        self.stop_if_pausing();
        match std::mem::replace(&mut self.state, State::Running) {
            State::Over(ended_by) => ended_by,
            State::Paused(pause, _) => EndedBy::Unresumed(pause),
            State::Running | State::Pausing(..) => EndedBy::Agent,
        }
    }

    /// A budget, a disk that is filling and a manual pause are never lifted unasked.
    fn auto_resume_of(&self, pause: &Decision) -> Option<Duration> {
        let is_firm = [USER_PAUSE, rules::BUDGET_TOKENS, rules::BUDGET_COST, rules::DISK_FILLING]
            .contains(&&*pause.rule_id);
        self.auto_resume.filter(|_| self.auto_resumes_left > 0 && !is_firm)
    }

    /// A manual pause ignores a zero time-out, since someone is present to resume it.
    fn timeout_of(&self, pause: &Decision) -> Duration {
        let is_attended = pause.actor == Actor::User && self.timeout.is_zero();
        if is_attended { DEFAULT_TIMEOUT } else { self.timeout }
    }

    fn ask_next(&mut self) {
        let (waiting, gone) =
            self.questions.drain(..).partition(|it| self.calls.is_waiting(it.call));
        self.questions = waiting;
        gone.into_iter().for_each(|question: Question| self.refuse(question.call));
        if let Some(question) = self.questions.front().filter(|_| self.is_running()) {
            let decision = question.decision.clone();
            self.is_asking = true;
            self.pause_now(decision);
        }
    }

    fn answer(&mut self, question: Question, denial: Decision, approves: bool) {
        if !self.calls.is_waiting(question.call) {
            self.refuse(question.call);
            self.undelivered = Some((denial, approves));
        } else if approves {
            (question.approved)();
            // A deletion's other threads wait for the same grant.
            let is_same = |other: &Question| {
                denial.state.contains_key("grant") && is_same_matter(&other.decision, &denial)
            };
            let (same, others): (VecDeque<_>, _) = self.questions.drain(..).partition(is_same);
            self.questions = others;
            same.into_iter().for_each(|other| (other.approved)());
        } else {
            remember(&mut self.refused, denial.clone());
            self.calls.answer_held(question.call, Reply::Deny(Notice::of_decision(denial).into()));
        }
    }

    fn refuse(&self, call: CallId) {
        self.calls.answer_held(call, Reply::Refuse(None));
    }

    fn stop_if_pausing(&mut self) {
        if let State::Pausing(decision, _) = &self.state {
            self.stop(decision.clone());
        }
    }

    fn stop(&mut self, pause: Decision) {
        let timeout_ms = u64::try_from(self.timeout_of(&pause).as_millis()).unwrap_or(u64::MAX);
        let pause = pause.with("pause_timeout_ms", timeout_ms);
        match self.is_tree_gone {
            true => self.record(&pause),
            false => self.tree.pause_after(|| self.record(&pause)),
        }
        self.state = State::Paused(pause, Instant::now());
    }

    fn resume(&mut self, decision: Decision, deny: bool, budgets: Budgets) -> Result<(), String> {
        let State::Paused(pause, _) = &self.state else { return Ok(()) };
        let pause = pause.clone();
        let judge_holds_call = pause.actor == Actor::Judge
            && self.waiting.iter().any(|(_, held)| held.step == pause.step);
        let mut decision = decision.with("paused_by", pause.rule_id.as_str());
        if self.is_asking || judge_holds_call {
            decision = decision.with("held_call", if deny { "denied" } else { "approved" });
        }
        (self.calls.reporter.record(&decision)).map_err(|error| {
            format!("it stays paused, since no receipt can be written: {error:#}")
        })?;
        self.state = State::Running;
        if budgets != Budgets::default() {
            self.observations.push_back(Observation::BudgetsSet(budgets));
        }
        self.observations.push_back(Observation::Resumed);
        let denial = Decision { action: Action::Block, actor: decision.actor, ..pause.clone() };
        let question = std::mem::take(&mut self.is_asking).then(|| self.questions.pop_front());
        match question.flatten() {
            Some(question) => self.answer(question, denial, !deny),
            None if deny && judge_holds_call => self.carry_out(denial),
            None => self.tell_agent(why_it_was_paused(&pause)),
        }
        self.tree.resume();
        for (call, admission) in std::mem::take(&mut self.waiting) {
            self.admit(call, admission);
        }
        self.ask_next();
        Ok(())
    }

    fn end(&mut self, ended_by: EndedBy) {
        self.state = State::Over(ended_by);
        if !self.is_tree_gone {
            // Before any held call is let go, or its shell would carry on to the next command.
            self.tree.begin_to_end(GRACE);
        }
        self.calls.inbox.open();
        let questions = self.questions.drain(..).map(|question| question.call);
        let held: Vec<_> = self.waiting.drain(..).map(|(call, _)| call).chain(questions).collect();
        held.into_iter().for_each(|call| self.refuse(call));
        if !self.is_tree_gone {
            // Not on this thread: a process cannot take its SIGTERM while a call of its is held.
            let tree = self.tree.clone();
            if thread::Builder::new().spawn(move || tree.cancel(GRACE)).is_err() {
                self.tree.cancel(GRACE);
            }
        }
    }

    fn was_refused(&self, decision: &Decision) -> bool {
        self.refused.iter().any(|earlier| is_same_matter(earlier, decision))
    }

    fn record_refusal(&mut self, decision: &Decision) {
        self.record(decision);
        let (step, rule_id) = (decision.step, decision.rule_id.clone());
        self.observations.push_back(Observation::Refused { step, rule_id });
        remember(&mut self.refused, decision.clone());
    }

    /// What stops the agent goes ahead without its receipt: that is the closed way to fail.
    fn record(&self, decision: &Decision) {
        let recorded = match decision.rule_id.as_str() {
            JUDGE_UNAVAILABLE => self.calls.reporter.record_loudly(decision),
            _ => self.calls.reporter.record(decision),
        };
        if let Err(error) = recorded {
            tracing::warn!("no receipt could be written for {}: {error:#}", decision.rule_id);
        }
    }
}

fn is_same_matter(one: &Decision, other: &Decision) -> bool {
    (one.step, &one.rule_id, &one.reason) == (other.step, &other.rule_id, &other.reason)
}

fn remember(decisions: &mut VecDeque<Decision>, decision: Decision) {
    decisions.truncate(REMEMBERED_REFUSALS - 1);
    decisions.push_front(decision);
}

fn why_it_was_paused(pause: &Decision) -> String {
    let (reason, rule_id) = (pause.reason_for_agent(), &pause.rule_id);
    format!("edward: this run was paused, and has been resumed: {reason} [{rule_id}]")
}
