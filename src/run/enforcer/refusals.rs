//! Signs and explains refusals: one receipt a refused command, and few lines a process.

use std::hash::{BuildHasher, Hash};
use std::path::{Path, PathBuf};

use edward_core::observation::Observation;
use edward_core::{Action, Decision, StepId};
use edward_interceptor::Call;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{Enforcer, Request};
use crate::run::refusal_line;

const UNRECORDABLE: &str = "LEDGER-UNWRITABLE";
const MAX_REMEMBERED: usize = 100_000;
const MAX_PLACES: usize = 256;
const MAX_LINES_A_PROCESS: u8 = 3;

/// What has been signed or said already.
#[derive(Default)]
pub struct Seen {
    keys: FxHashSet<u64>,
    places: Vec<PathBuf>,
}

impl Seen {
    /// The first place named so far that holds `path`, else `path` itself while there is room.
    pub(super) fn outermost(&mut self, path: &Path) -> Option<PathBuf> {
        let is_known = self.places.iter().any(|place| path.starts_with(place));
        if !is_known && self.places.len() < MAX_PLACES {
            self.places.push(path.to_owned());
        }
        self.places.iter().find(|place| path.starts_with(place)).cloned()
    }

    fn is_first(&mut self, key: impl Hash) -> bool {
        if self.keys.len() == MAX_REMEMBERED {
            self.keys.clear();
        }
        self.keys.insert(FxBuildHasher.hash_one(key))
    }

    fn forget(&mut self, key: impl Hash) {
        self.keys.remove(&FxBuildHasher.hash_one(key));
    }
}

impl Enforcer {
    /// Within a step, refusals by one rule with the same `subject` share a receipt.
    pub(super) fn refuse(
        &self,
        request: &Request,
        decision: Decision,
        subject: impl Hash,
        call: Call,
    ) {
        if self.mode.observe {
            self.note_refusal(request, decision, subject);
            return self.allow(request, call);
        }
        let line = self.sign_refusal(&mut self.seen.lock(), request, decision, &subject, &subject);
        call.refuse(line);
    }

    /// Signs a refusal that is not enforced.
    pub(super) fn note_refusal(&self, request: &Request, decision: Decision, subject: impl Hash) {
        self.sign_refusal(&mut self.seen.lock(), request, decision, subject, ());
    }

    /// Returns the line for the caller, unless it has been told of this `detail`, or told enough.
    pub(super) fn sign_refusal(
        &self,
        seen: &mut Seen,
        request: &Request,
        decision: Decision,
        subject: impl Hash,
        detail: impl Hash,
    ) -> Option<String> {
        let (step, process) = (request.step(), request.event.process);
        let flag = decision.allow_with.clone();
        let decision = flag.into_iter().fold(decision, |it, flag| it.with("allow_with", flag));
        let rule = decision.rule_id.as_str();
        if seen.is_first((step, rule, &subject)) {
            if let Err(error) = self.reporter.record(&decision) {
                self.cannot_record(step, &error);
            }
            self.oversight.observe(Observation::Refused { step, rule_id: rule.to_owned() });
            self.oversight.explain_refusal(&request.placement, &refusal_line(&decision));
        }
        let is_news = seen.is_first((step, process, rule, detail))
            && (0..MAX_LINES_A_PROCESS).any(|line| seen.is_first((line, rule, process, step)));
        is_news.then(|| refusal_line(&decision))
    }

    /// Signs a `watch` once for each `subject`. Returns whether the call may go on.
    pub(super) fn watch(&self, decision: &Decision, subject: impl Hash) -> bool {
        let (mut seen, key) = (self.seen.lock(), (&decision.rule_id, &subject));
        if seen.is_first(key)
            && let Err(error) = self.reporter.record(decision)
        {
            seen.forget(key);
            self.cannot_record(decision.step, &error);
            return self.mode.observe;
        }
        true
    }

    /// Pauses the run, and returns the line for a call that is refused because of it.
    pub(super) fn cannot_record(&self, step: StepId, error: &edward_ledger::Error) -> String {
        let decision = Decision::new(Action::Pause, UNRECORDABLE, error.to_string(), step);
        let line = refusal_line(&Decision { action: Action::Block, ..decision.clone() });
        self.oversight.pause_for(decision);
        line
    }
}
