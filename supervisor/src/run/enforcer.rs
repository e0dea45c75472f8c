//! Takes each call from its assessment to its answer, saving what is at risk on the way.

mod bursts;
mod connections;
mod remedies;
mod routes;
mod taps;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use edward_core::backup::SavePlan;
use edward_core::profile::Profile;
use edward_core::{Decision, Operation, StepId, Target};
use edward_engine::{Mode, Resolution, resolve};
use edward_ledger::Recorded;
use edward_ledger::memory::Memory;
use edward_policy::rules::{Level, Process};
use edward_policy::{About, Bounds, Finding, Grant};
use parking_lot::Mutex;

use self::bursts::Bursts;
pub use self::connections::Network;
use super::checks::Setup;
use super::unmeasured::Unmeasured;
use super::workers::Workers;
use crate::oversight::{CallId, Calls, HeldFor, Notice, Oversight, Pending, Reply};

pub struct Enforcer {
    pub mode: Mode,
    pub calls: Arc<Calls>,
    pub oversight: Oversight,
    pub memory: Arc<Memory>,
    pub network: Network,
    pub unmeasured: Unmeasured,
    pub workers: Workers,
    pub bursts: Arc<Bursts>,
    pub bounds: Bounds,
    pub trust_folder: PathBuf,
    pub check: Option<Setup>,
    /// The questions on deletions and writes that have had no yes, each with what a yes grants.
    pub open_questions: Mutex<Vec<(Decision, Grant)>>,
}

impl Enforcer {
    /// Runs on the receiving thread, so anything slow is held for a worker.
    pub fn decide(self: &Arc<Self>, mut pending: Box<Pending>) {
        self.note_exec(&pending);
        self.route(&mut pending);
        tracing::debug!(step = pending.step().0, "{:?}", pending.event);
        if let Some(line) = self.check.as_ref().and_then(|it| it.refusal(&pending.event.operation))
        {
            return self.calls.answer(pending, Reply::Refuse(Some(line)));
        }
        let attempt = pending.attempt();
        self.bursts.settle(attempt, &self.calls);
        if ends(attempt.operation).all(|end| self.is_quick(end)) {
            return self.assess(pending);
        }
        let (this, call) = (Arc::clone(self), self.calls.hold(pending, HeldFor::Worker));
        self.workers.run(move || {
            if let Some(pending) = this.calls.take(call) {
                ends(&pending.event.operation).for_each(|end| this.read_ahead(end));
                this.assess(pending);
            }
        });
    }

    /// Whether all that the guard will ask about this file has been read already.
    fn is_quick(&self, end: &Target) -> bool {
        let guard = self.calls.engine.guard();
        !guard.needs_survey(end, &self.calls.host)
            && (!guard.may_be_inherited(end) || self.memory.is_quick(&end.path))
    }

    /// Reads it now, while the guard is not locked.
    fn read_ahead(&self, end: &Target) {
        let (guard, host) = (self.calls.engine.guard(), &self.calls.host);
        if guard.needs_survey(end, host) {
            guard.survey(host);
        }
        self.memory.recall(&end.path, &end.path);
    }

    fn assess(self: &Arc<Self>, mut pending: Box<Pending>) {
        let (Calls { engine, host, recorder, .. }, attempt) = (&*self.calls, pending.attempt());
        let mut assessment = engine.assess_quickly(attempt, host);
        if let (Some(check), Some(assessment)) = (&self.check, &mut assessment) {
            check.trim(&mut assessment.save, attempt.operation);
        }
        let findings = assessment.as_ref().map(|it| &it.findings[..]);
        // At once, so that the step's other threads meet the same refusal.
        findings.into_iter().flatten().for_each(|finding| self.halt(&pending, finding));
        let is_declined = matches!(findings, Some([Finding { about: About::OptionalCache, .. }]));
        if is_declined && self.mode != Mode::Observe {
            return self.calls.answer(pending, Reply::Refuse(None));
        }
        let is_plain = assessment.as_ref().is_some_and(|it| {
            let record = || recorder.try_record(pending.step(), attempt.operation, it.save);
            it.findings.is_empty() && matches!(record(), Ok(Recorded::Done))
        });
        pending.assessment = assessment;
        if is_plain {
            self.release(pending);
        } else {
            self.on_worker(self.calls.hold(pending, HeldFor::Worker), Vec::new());
        }
    }

    pub fn step_ended(self: &Arc<Self>, step: StepId) {
        let guard = self.calls.engine.guard();
        guard.step_ended(step);
        guard.end_approvals(step);
        self.calls.settle_connections(Some(step));
        if self.mode != Mode::Observe && guard.is_halted(step) {
            let calls = Arc::clone(&self.calls);
            self.workers.run(move || calls.put_back_the_rest(step));
        }
    }

    fn on_worker(self: &Arc<Self>, call: CallId, approved: Vec<Finding>) {
        let this = Arc::clone(self);
        self.workers.run(move || {
            if let Some(pending) = this.calls.take(call) {
                this.conclude(pending, approved);
            }
        });
    }

    /// `approved` holds the findings that a person has seen and said yes to.
    fn conclude(self: &Arc<Self>, mut pending: Box<Pending>, mut approved: Vec<Finding>) {
        let Calls { engine, host, .. } = &*self.calls;
        let assessment = pending.assessment.take();
        let mut assessment = assessment.unwrap_or_else(|| engine.assess(pending.attempt(), host));
        self.check.iter().for_each(|it| it.trim(&mut assessment.save, &pending.event.operation));
        self.choose_remedies(&pending, &mut assessment.findings);
        // A yes to a deletion or a write has become an allowance. If that fell short, it is a no.
        assessment.findings.retain(|it| it.level == Level::Block || !approved.contains(it));
        let mode = match self.mode {
            Mode::Observe if self.touches_trust(&pending, &assessment.findings) => {
                let line = "edward: refused: only `edward trust` changes what is trusted";
                return self.calls.answer(pending, Reply::Refuse(Some(line.to_owned())));
            }
            Mode::Ask
                if !remedies::can_be_made(&pending.event.operation)
                    || assessment.findings.iter().any(|it| approved.contains(it)) =>
            {
                Mode::Enforce
            }
            mode => mode,
        };
        let exact = assessment.findings.clone();
        self.note_needs(&mut assessment.findings);
        match resolve(&assessment.findings, mode) {
            Resolution::Deny(finding) => self.deny(pending, &finding),
            Resolution::Ask(_) => {
                let asked: Vec<_> = exact.into_iter().filter(|it| it.level > Level::Info).collect();
                let (this, step) = (Arc::clone(self), pending.step());
                let (question, grant) = self.question(&asked, step);
                approved.extend(asked);
                // It is held with no assessment, so that it is assessed again after the wait.
                let call = self.calls.hold(pending, HeldFor::Approval);
                self.oversight.confirm(question, call, move || {
                    grant.iter().for_each(|grant| this.approve(grant, step));
                    this.on_worker(call, approved);
                });
            }
            Resolution::Allow => match self.save(&pending, assessment.save) {
                Err(line) => self.calls.answer(pending, Reply::Refuse(Some(line))),
                Ok(unsaved) => {
                    if let Resolution::Deny(finding) = resolve(unsaved.as_slice(), self.mode) {
                        self.halt(&pending, &finding);
                        self.note_needs(&mut [finding.clone()]);
                        return self.deny(pending, &finding);
                    }
                    assessment.findings.extend(unsaved);
                    pending.assessment = Some(assessment);
                    self.release(pending);
                }
            },
        }
    }

    /// Gives the finding on a file that is not saved, or the line to refuse with if the ledger fails.
    fn save(&self, pending: &Pending, plan: SavePlan) -> Result<Option<Finding>, String> {
        let (step, operation) = (pending.step(), &pending.event.operation);
        match self.calls.recorder.record(step, operation, plan) {
            Ok(Recorded::TooLarge) => {
                let Calls { engine, host, .. } = &*self.calls;
                Ok(engine.guard().assess_unsaved(pending.event.process, operation, plan, host))
            }
            Ok(_) => Ok(None),
            Err(error) => {
                let line = self.calls.cannot_record(step, &error);
                // Making a file destroys nothing, and removing the run's own may free the disk.
                let destroys = plan.target.is_found() || plan.source.is_found();
                if destroys && self.mode != Mode::Observe { Err(line) } else { Ok(None) }
            }
        }
    }

    fn halt(&self, pending: &Pending, finding: &Finding) {
        let attempt = pending.attempt();
        if let (About::Removal(_), Some(target)) = (&finding.about, attempt.operation.target()) {
            self.calls.engine.guard().halt(attempt.caller, target, finding);
        }
    }

    fn deny(&self, pending: Box<Pending>, finding: &Finding) {
        let notice = Notice::refusing(finding, pending.step());
        self.calls.answer(pending, notice.map_or(Reply::Refuse(None), |it| Reply::Deny(it.into())));
    }

    /// Lets through a call that the rules have passed, unless it would escape a budget or take
    /// a file of another live run.
    fn release(self: &Arc<Self>, pending: Box<Pending>) {
        let refusal = self.unmeasured_agent(&pending);
        let Some(refusal) = refusal.or_else(|| self.oversight.claim_shared_files(&pending)) else {
            return self.oversight.admit(pending);
        };
        let (this, call) = (Arc::clone(self), self.calls.hold(pending, HeldFor::Worker));
        self.workers.run(move || {
            let (Some(pending), notice) = (this.calls.take(call), Notice::of_decision(refusal))
            else {
                return;
            };
            if this.mode == Mode::Observe {
                this.calls.note(&pending.placement, &notice);
                this.oversight.admit(pending);
            } else {
                this.calls.answer(pending, Reply::Deny(notice.into()));
            }
        });
    }

    fn unmeasured_agent(&self, pending: &Pending) -> Option<Decision> {
        let Operation::Exec(exec) = &pending.event.operation else { return None };
        let profile = pending.placement.is_agent.then(|| Profile::of(exec))??;
        let variable = |name: &str| {
            let value = |entry: &OsString| {
                Some(entry.to_str()?.strip_prefix(name)?.strip_prefix('=')?.to_owned())
            };
            pending.environment().iter().find_map(value)
        };
        self.unmeasured.check(profile, &exec.argv, variable, pending.step())
    }
}

pub fn ends(operation: &Operation) -> impl Iterator<Item = &Target> {
    let source = match operation {
        Operation::Rename { from, .. } | Operation::Link { from, .. } => Some(from),
        _ => None,
    };
    source.into_iter().chain(operation.target())
}
