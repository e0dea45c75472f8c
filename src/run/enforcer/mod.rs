//! Answers each call: asks the rules, saves what is at risk, and signs what is refused.

mod commands;
mod files;
mod refusals;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use edward_core::profile::Profile;
use edward_core::steps::Placement;
use edward_core::{Action, Decision, Event, Exec, Operation, StepId};
use edward_interceptor::Call;
use edward_ledger::Recorder;
use edward_policy::files::{Caller, Guard};
use edward_policy::rules::RuleSet;
use parking_lot::Mutex;

pub use self::refusals::Seen;
use super::Reporter;
use super::unmeasured::Unmeasured;
use super::workers::Workers;
use crate::oversight::Oversight;

const UNREADABLE: &str = "PROC-UNREADABLE";

pub struct Request {
    pub event: Event,
    pub placement: Placement,
}

impl Request {
    fn step(&self) -> StepId {
        self.placement.step
    }

    fn caller(&self) -> Caller {
        let Placement { step, is_agent, housekeeping, .. } = self.placement;
        let Event { process, thread, .. } = self.event;
        Caller { step, process, thread, is_agent: is_agent || housekeeping }
    }
}

#[derive(Clone, Copy)]
pub struct Mode {
    pub observe: bool,
    pub ask: bool,
    pub has_floor: bool,
}

pub struct Enforcer {
    pub mode: Mode,
    pub rules: RuleSet,
    pub guard: Guard,
    /// The commit that HEAD was on at launch.
    pub head: Option<String>,
    pub recorder: Arc<Recorder>,
    pub reporter: Arc<Reporter>,
    pub oversight: Oversight,
    pub unmeasured: Unmeasured,
    pub workers: Workers,
    pub seen: Mutex<Seen>,
    pub has_seen_bubblewrap: AtomicBool,
}

impl Enforcer {
    /// Runs on the receiving thread, so anything slow goes to a worker with the call.
    pub fn decide(self: &Arc<Self>, request: Request, call: Call) {
        tracing::debug!(step = request.step().0, "{:?}", request.event);
        match request.event.operation {
            Operation::Exec(ref exec) => match self.unmeasured_agent(exec, request.step()) {
                Some(decision) => self.later(move |this| this.refuse(&request, decision, (), call)),
                None => self.decide_command(request, call),
            },
            Operation::ReachOutside { process, is_supervisor } => self.later(move |this| {
                let refusal = Guard::reach_outside(process, is_supervisor);
                this.refuse_change(request, &refusal, Default::default(), call);
            }),
            Operation::Unreadable => self.later(move |this| this.decide_unreadable(&request, call)),
            _ => self.decide_change(request, call),
        }
    }

    pub fn step_ended(self: &Arc<Self>, step: StepId) {
        self.guard.step_ended(step);
        // Removals that were under way at the refusal have landed by now.
        if !self.mode.observe && self.guard.is_halted(step) {
            self.later(move |this| {
                this.put_back(step);
            });
        }
    }

    fn unmeasured_agent(&self, exec: &Exec, step: StepId) -> Option<Decision> {
        let variable = |name: &str| std::env::var(name).ok();
        self.unmeasured.check(Profile::of(exec)?, &exec.argv, variable, step)
    }

    fn decide_unreadable(&self, request: &Request, call: Call) {
        let process = request.event.process;
        let (action, outcome) = if self.mode.has_floor || self.mode.observe {
            (Action::Watch, "so no rule sees its calls, and only the floor bounds them")
        } else {
            (Action::Block, "and there is no floor to bound its calls")
        };
        let reason = format!("process {process} cannot be inspected, {outcome}");
        let decision =
            Decision::new(action, UNREADABLE, reason, request.step()).with("process", process.0);
        if action == Action::Block {
            let decision = decision.safer_way("start this program outside the run");
            return self.refuse(request, decision, process, call);
        }
        if self.watch(&decision, process) { call.allow() } else { call.refuse(None) }
    }

    fn allow(&self, request: &Request, call: Call) {
        self.oversight.allow(&request.placement, &request.event.operation, call);
    }

    fn later(self: &Arc<Self>, job: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let this = Arc::clone(self);
        self.workers.run(move || job(&this));
    }
}
