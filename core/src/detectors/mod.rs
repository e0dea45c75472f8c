//! The cross-turn engine: finds loops, stalls and spent budgets in the shape of a run.
//!
//! Progress is content in the workspace that the run has not produced before, or a failing command
//! that now passes. The time from one progress to the next is a *stretch*, and the detectors start
//! counting again with each.

mod alerts;
mod command;
mod content;
mod counting;
pub mod disk;
mod jobs;
mod places;
mod recent;
mod refusals;
mod relaunches;
mod repeats;
pub mod rework;
pub mod rules;
mod settings;
mod signs;
mod spend;
mod stall;

use std::collections::BTreeMap;

use alerts::Deduplicator;
use command::{Command, Purpose};
pub use content::is_noise;
use content::{Change, Content};
use jobs::Jobs;
use places::Places;
use refusals::{Outcome, Refusals};
use relaunches::Relaunches;
use repeats::{Ending, Repeats};
use serde::Serialize;
pub use settings::{BadTrigger, Budgets, Thresholds, Triggers};
use signs::Signs;
use spend::{Allowances, Bleed};
use stall::Stall;
pub use stall::longest_wait;

use crate::observation::{Launch, Observation, StepKind, Timed, Usage};
use crate::profile::Profile;
use crate::{Action, Decision, ExitStatus, StepId};

const MAX_OPEN_STEPS: usize = 4_096;
const CLOSED_PIPE: i32 = 141;
/// Tools that wait for a timer or a sub-agent, and so need no command to be running.
const SLEEPING_TOOLS: [&str; 2] = ["sleep", "wait_agent"];

/// A run's totals so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counters {
    pub steps: u64,
    /// In-process tool calls, which are not among `steps`.
    pub tool_calls: u64,
    pub failed_steps: u64,
    pub refused_steps: u64,
    /// Failures among the `recent_commands` that ended last.
    pub recent_failures: u64,
    pub recent_commands: u64,
    /// How often the latest step has run with no progress.
    pub repeats: u64,
    pub read_streak: u64,
    pub unchecked_writes: u64,
    /// How many times the run has made progress.
    pub progress: u64,
    pub steps_since_progress: u64,
    pub tokens_since_progress: u64,
    /// Time since launch, less the time spent paused.
    pub elapsed_ms: u64,
    pub usage: Usage,
    /// The limits in force.
    pub budgets: Budgets,
}

/// The state that all detectors share.
#[derive(Debug)]
struct Moment {
    limits: Thresholds,
    step: StepId,
    elapsed_ms: u64,
    /// A model drives the run: it has a known agent, a task, or tokens. Otherwise it is a batch job.
    is_agent: bool,
    stretch: u64,
    /// How many times the run has waited, and how many steps were the first of their kind in their
    /// stretch. Detectors compare these totals with earlier ones to see what came between.
    waits: u64,
    novelties: u64,
    /// The latest step to have produced new content.
    last_edit: StepId,
    /// The latest step to have edited a place that the run had not edited before.
    last_new_place: StepId,
}

/// Stores `present` in `remembered`, and returns whether they differed.
fn differs(remembered: &mut u64, present: u64) -> bool {
    std::mem::replace(remembered, present) != present
}

impl Moment {
    fn decide(&self, action: Action, rule_id: &str, reason: String) -> Decision {
        Decision::new(action, rule_id, reason, self.step)
    }
}

#[derive(Debug)]
struct OpenStep {
    /// `None` for an own step.
    command: Option<Command>,
    wrote: bool,
    /// It began as a look at a command that was still running.
    is_poll: bool,
}

#[derive(Debug)]
pub struct Detectors {
    now: Moment,
    counters: Counters,
    profile: Option<&'static Profile>,
    latest_step: StepId,
    open: BTreeMap<StepId, OpenStep>,
    last_seen_ms: u64,
    /// When the last command ended, while none has started since.
    resting_since_ms: Option<u64>,
    paused_by: Option<String>,
    has_ended: bool,
    workspace_version: u64,
    content: Content,
    places: Places,
    repeats: Repeats,
    relaunches: Relaunches,
    jobs: Jobs,
    stall: Stall,
    bleed: Bleed,
    allowances: Allowances,
    refusals: Refusals,
    signs: Signs,
    alerts: Deduplicator,
    found: Vec<Decision>,
}

impl Detectors {
    pub fn new(thresholds: Thresholds, budgets: Budgets) -> Self {
        Self {
            now: Moment {
                limits: thresholds,
                step: StepId::default(),
                elapsed_ms: 0,
                is_agent: false,
                stretch: 1,
                waits: 0,
                novelties: 0,
                last_edit: StepId::default(),
                last_new_place: StepId::default(),
            },
            counters: Counters::default(),
            profile: None,
            latest_step: StepId::default(),
            open: BTreeMap::new(),
            last_seen_ms: 0,
            resting_since_ms: None,
            paused_by: None,
            has_ended: false,
            workspace_version: 0,
            content: Content::new(),
            places: Places::new(),
            repeats: Repeats::new(),
            relaunches: Relaunches::new(),
            jobs: Jobs::default(),
            stall: Stall::default(),
            bleed: Bleed::default(),
            allowances: Allowances::new(budgets),
            refusals: Refusals::default(),
            signs: Signs::default(),
            alerts: Deduplicator::default(),
            found: Vec::new(),
        }
    }

    /// Returns the decisions that this observation leads to. A `watch` with a `safer_way` is a hint
    /// for the agent.
    pub fn observe(&mut self, timed: &Timed) -> Vec<Decision> {
        let passed_ms = timed.at_ms.saturating_sub(self.last_seen_ms);
        self.last_seen_ms += passed_ms;
        if self.paused_by.is_none() {
            self.now.elapsed_ms += passed_ms;
        }
        self.now.step = self.latest_step;
        self.take_in(&timed.observation);
        self.decide()
    }

    pub fn counters(&self) -> Counters {
        let (recent_failures, recent_commands) =
            self.signs.recent_failures(self.now.limits.error_rate_window);
        Counters {
            recent_failures,
            recent_commands,
            repeats: self.repeats.latest_count,
            read_streak: self.signs.read_streak,
            unchecked_writes: self.signs.unchecked_writes,
            elapsed_ms: self.now.elapsed_ms,
            budgets: self.allowances.in_force(),
            ..self.counters
        }
    }

    fn take_in(&mut self, observation: &Observation) {
        match observation {
            Observation::AgentStarted { profile } => {
                self.profile = Profile::named(profile);
                self.now.is_agent = true;
            }
            Observation::AgentLaunched(launch) => self.launched(launch),
            Observation::AgentExited { process } => self.relaunches.exited(*process),
            Observation::Task { .. } => self.now.is_agent = true,
            Observation::BudgetsSet(budgets) => self.allowances.set(*budgets),
            Observation::SwitchedOff { rule_id } => self.alerts.switch_off(rule_id),
            Observation::StepStarted { step, kind, command } => {
                let command = (*kind == StepKind::Command).then(|| Command::of_shell(command));
                self.step_started(*step, command);
            }
            Observation::StepEnded { step, status } => self.step_ended(*step, *status),
            Observation::FileChanged { step, path, content } if !is_noise(path) => {
                self.file_changed(*step, path, *content);
            }
            Observation::FileEdited { step, path, diff, .. } if !is_noise(path) => {
                self.relaunches.file_edited(*step, path, diff);
                if self.places.is_new_place(path, diff) {
                    self.now.last_new_place = self.now.last_new_place.max(*step);
                }
            }
            Observation::FileReworked { step, path } => self.relaunches.file_reworked(*step, path),
            Observation::Background { step, is_running } => {
                self.jobs.set_in_background(*step, *is_running);
            }
            Observation::ToolCall { name, arguments } => self.tool_called(name, arguments, false),
            Observation::Polled { name, arguments } => self.tool_called(name, arguments, true),
            Observation::DiskShort(shortage) => self.found.push(disk::verdict(shortage, &self.now)),
            Observation::Usage(usage) => self.spent(usage),
            // One agent's replies in a row with no action are a bleed; one from each of many are not.
            Observation::HandedOver => self.bleed.acted(),
            Observation::UsageWithdrawn(usage) => {
                self.counters.usage = self.counters.usage.minus(usage);
            }
            Observation::Refused { step, rule_id } => self.refused(*step, rule_id),
            Observation::Slept => {
                self.stall.stir();
                self.now.waits += 1;
            }
            Observation::Tick(work) => {
                if work.waits_on_terminal {
                    self.bleed.restart();
                }
                self.found.extend(self.stall.tick(work, self.profile.is_some(), &self.now));
            }
            Observation::Paused { rule_id } => self.paused_by = Some(rule_id.clone()),
            Observation::Resumed => self.resumed(),
            Observation::Ended => self.has_ended = true,
            Observation::FileChanged { .. }
            | Observation::WriteRequested { .. }
            | Observation::TestsEdited { .. }
            | Observation::HardCoded { .. }
            | Observation::TestsRan { .. }
            | Observation::Said { .. }
            | Observation::Connected(_)
            | Observation::JudgeAsked
            | Observation::FileEdited { .. }
            | Observation::Progress { .. } => {}
        }
    }

    /// Checks the budgets and drops duplicate alerts. At most one of the decisions stops the run.
    fn decide(&mut self) -> Vec<Decision> {
        let is_paused = self.paused_by.is_some();
        let mut decisions = Vec::new();
        let mut stops = is_paused;
        if !is_paused {
            let (budgets, usage) = (&mut self.allowances, self.counters.usage);
            decisions.extend(budgets.time.check(self.now.elapsed_ms, &self.now));
            decisions.extend(budgets.tokens.check(usage.tokens(), &self.now));
            decisions.extend(budgets.cost.check(usage.cost_micro_usd.unwrap_or(0), &self.now));
            decisions.retain(|one| !one.action.stops() || !std::mem::replace(&mut stops, true));
        }
        for decision in self.found.drain(..) {
            if !(stops && decision.action.stops()) && self.alerts.admits(&decision) {
                stops |= decision.action.stops();
                decisions.push(decision);
            }
        }
        for decision in &mut decisions {
            if self.has_ended {
                decision.action = Action::Watch;
            }
            let counters = serde_json::to_value(self.counters()).unwrap_or_default();
            decision.state.insert("counters".to_owned(), counters);
        }
        decisions
    }

    fn launched(&mut self, launch: &Launch) {
        let is_sub_agent = launch.within.is_some() && self.relaunches.any_running();
        // A new prompt is a new task, so what earlier tasks spent without progress does not count
        // against it.
        if self.relaunches.is_first(launch) && !is_sub_agent {
            self.start_stretch();
        }
        if let Some(host) = launch.within.filter(|_| !is_sub_agent) {
            self.jobs.ended(host);
        }
        self.found.extend(self.relaunches.launched(launch, &self.now));
    }

    fn step_started(&mut self, step: StepId, command: Option<Command>) {
        self.latest_step = self.latest_step.max(step);
        self.now.step = step;
        self.counters.steps += 1;
        let is_poll = command.as_ref().is_some_and(|command| self.jobs.is_polled_by(command));
        self.acted(command.is_some(), is_poll);
        match &command {
            Some(Command { tees_to: Some(path), .. }) => self.relaunches.output_goes_to(path),
            Some(command) if self.now.is_agent && !is_poll => self.jobs.started(step, command),
            _ => {}
        }
        self.now.waits += u64::from(command.as_ref().is_some_and(|command| command.sleeps));
        self.open.insert(step, OpenStep { command, wrote: false, is_poll });
        if self.open.len() > MAX_OPEN_STEPS {
            self.open.pop_first();
        }
    }

    fn acted(&mut self, ends_rest: bool, is_poll: bool) {
        self.counters.steps_since_progress += 1;
        if is_poll {
            self.now.waits += 1;
            self.stall.polled();
            self.bleed.polled();
        }
        self.stall.acted();
        self.bleed.acted();
        if let Some(since_ms) = self.resting_since_ms.take_if(|_| ends_rest) {
            let waited = Repeats::is_wait(self.now.elapsed_ms - since_ms, self.now.is_agent);
            self.now.waits += u64::from(waited);
        }
    }

    fn step_ended(&mut self, step: StepId, status: Option<ExitStatus>) {
        let Some(OpenStep { command, wrote, is_poll }) = self.open.remove(&step) else { return };
        self.jobs.ended(step);
        self.now.step = step;
        self.stall.stir();
        let Some(command) = command else {
            self.found.extend(self.signs.step_ended(Purpose::Chore, wrote, &self.now));
            self.found.extend(self.stall.step_ended(&self.now));
            return;
        };
        self.found.extend(self.refusals.command_ended(status, &self.now));
        let ending = match status.map(ExitStatus::shell_code) {
            Some(0) => Ending::Passed,
            None | Some(CLOSED_PIPE) => Ending::Unknown,
            Some(_) => Ending::Failed,
        };
        self.counters.failed_steps += u64::from(ending == Ending::Failed);
        if is_poll && !wrote {
            return;
        }
        if ending == Ending::Passed && self.repeats.is_fixed(&command, self.workspace_version) {
            self.progressed();
        }
        let is_first = self.ran(&command, ending, wrote);
        let may_act = command.purpose == Purpose::Run && !command.only_looks;
        if is_first && may_act && ending == Ending::Passed && !wrote && !command.is_precaution {
            self.relaunches.acted_outside();
        }
        self.found.extend(self.signs.command_ended(ending == Ending::Failed, &self.now));
    }

    fn refused(&mut self, step: StepId, rule_id: &str) {
        self.now.step = step;
        self.counters.refused_steps += u64::from(self.refusals.is_new(step));
        let outcome = match self.open.get(&step) {
            Some(OpenStep { command: Some(_), .. }) => Outcome::Open,
            // An agent's own edit has failed. A batch job that cannot do without it ends by itself.
            Some(_) if !self.now.is_agent => Outcome::Survived,
            _ => Outcome::Failed,
        };
        self.found.extend(self.refusals.refused(rule_id, outcome, self.latest_step, &self.now));
    }

    fn tool_called(&mut self, name: &str, arguments: &str, waits: bool) {
        self.counters.tool_calls += 1;
        let command = Command::of_tool(name, arguments);
        let is_poll = (waits && self.jobs.any_running()) || self.jobs.is_polled_by(&command);
        self.acted(true, is_poll);
        if is_poll {
            return;
        }
        let sleeps = SLEEPING_TOOLS.iter().any(|tool| tool.eq_ignore_ascii_case(name));
        self.now.waits += u64::from(sleeps);
        if self.ran(&command, Ending::Unknown, false) && name.starts_with("mcp_") {
            self.relaunches.acted_outside();
        }
    }

    /// Says whether the run had never run this command before.
    fn ran(&mut self, command: &Command, ending: Ending, wrote: bool) -> bool {
        let firsts = self.repeats.firsts;
        self.resting_since_ms = Some(self.now.elapsed_ms);
        self.found.extend(self.repeats.ran(command, ending, &self.now));
        let is_novel = differs(&mut self.now.novelties, self.repeats.novelties);
        // A batch job may change nothing in the workspace, as when it uploads files, so each new
        // command that passes restarts its stall timer.
        if is_novel && ending == Ending::Passed && !self.now.is_agent {
            self.stall.restart(self.now.elapsed_ms);
        }
        self.found.extend(self.stall.step_ended(&self.now));
        self.found.extend(self.signs.step_ended(command.purpose, wrote, &self.now));
        self.repeats.firsts > firsts
    }

    fn file_changed(&mut self, step: StepId, path: &str, content: Option<u64>) {
        self.now.step = step;
        self.stall.stir();
        if let Some(open) = self.open.get_mut(&step) {
            open.wrote = true;
        }
        let change = self.content.changed(path, content, &self.now);
        self.relaunches.file_changed(step, path, matches!(change, Change::New));
        match change {
            Change::New => {
                self.workspace_version += 1;
                self.now.last_edit = self.now.last_edit.max(step);
                if self.places.is_new_file(path) {
                    self.now.last_new_place = self.now.last_new_place.max(step);
                }
                self.progressed();
            }
            Change::Old(decision) => self.found.extend(decision),
        }
    }

    fn spent(&mut self, usage: &Usage) {
        self.now.is_agent = true;
        self.stall.stir();
        self.counters.usage.add(usage);
        let since_progress = &mut self.counters.tokens_since_progress;
        *since_progress = since_progress.saturating_add(usage.tokens());
        self.found.extend(self.bleed.spent(usage, &self.now));
    }

    fn progressed(&mut self) {
        self.counters.progress += 1;
        self.counters.steps_since_progress = 0;
        self.counters.tokens_since_progress = 0;
        self.start_stretch();
    }

    fn start_stretch(&mut self) {
        self.now.stretch += 1;
        self.stall.restart(self.now.elapsed_ms);
        self.bleed.restart();
        self.alerts.restart();
    }

    fn resumed(&mut self) {
        let Some(rule_id) = self.paused_by.take() else { return };
        if rules::DETECTORS.iter().any(|(detector, _)| *detector == rule_id) {
            self.start_stretch();
            self.refusals = Refusals::default();
        }
        self.alerts.restart();
        if rule_id == rules::STALL_FAILING {
            self.repeats.forgive_failures();
        }
        let usage = self.counters.usage;
        self.allowances.tokens.renew(usage.tokens());
        self.allowances.cost.renew(usage.cost_micro_usd.unwrap_or(0));
    }
}

#[cfg(test)]
mod tests;
