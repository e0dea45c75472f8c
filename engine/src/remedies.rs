//! Works out what a person would have to allow. Only a call that is refused pays for this.

use edward_core::Operation;
use edward_policy::files::{HIDDEN, Refusal};
use edward_policy::rules::Effect;
use edward_policy::{About, Finding, Grant};

use crate::{Attempt, Engine};

const MAX_OPERANDS: usize = 512;

impl Engine {
    /// The grant that lets the call through, and those that its refusal hid. May walk whole trees.
    pub fn remedy(
        &self,
        finding: &Finding,
        attempt: Attempt<'_>,
        refusal: Refusal<'_>,
    ) -> Option<Grant> {
        // No allowance outranks `--hide`.
        if finding.rule_id == HIDDEN {
            return None;
        }
        let Operation::Exec(exec) = attempt.operation else {
            return self.guard.remedy(finding, attempt.operation, refusal);
        };
        let About::Command { text, .. } = &finding.about else { return finding.remedy.clone() };
        let (workspace, host) = (&self.guard.places().workspace, refusal.host);
        let hits = self.rules.check_exec(exec, workspace, attempt.process, host);
        let effects = hits.iter().filter(|hit| hit.rule_id == finding.rule_id);
        let operands = effects.flat_map(|hit| match &hit.effect {
            Some(Effect::DeletesTrees(operands)) => &operands[..],
            _ => &[],
        });
        let refused = operands.take(MAX_OPERANDS).filter(|operand| {
            self.guard.preflight_removal(attempt.caller, operand, host).or(None).is_some()
        });
        let grants = refused.map(|operand| self.guard.remedy_for_tree(operand, refusal));
        match (grants.collect::<Option<Vec<_>>>()?, finding.remedy.clone()?) {
            (grants, _) if !grants.is_empty() => Some(Grant::all(grants)),
            (_, Grant::Rule(id)) => Some(self.rules.remedy(&id, text).unwrap_or(Grant::Rule(id))),
            (_, other) => Some(other),
        }
    }
}
