//! Alert de-duplication: each detector reports once between two moments of progress.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Action, Decision};

/// Each `watch` costs a receipt, so a rule raises only this many in a run. Hints are exempt.
const WATCHES_OF_A_KIND: u8 = 3;

#[derive(Debug, Default)]
pub(super) struct Deduplicator {
    switched_off: FxHashSet<String>,
    /// What has been reported since the last progress or resume.
    reported: FxHashSet<(String, Action)>,
    watches: FxHashMap<String, u8>,
}

impl Deduplicator {
    pub fn switch_off(&mut self, rule_id: &str) {
        self.switched_off.insert(rule_id.to_owned());
    }

    pub fn restart(&mut self) {
        self.reported.clear();
    }

    pub fn admits(&mut self, decision: &Decision) -> bool {
        let rule_id = &decision.rule_id;
        if self.switched_off.contains(rule_id)
            || !self.reported.insert((rule_id.clone(), decision.action))
        {
            return false;
        }
        if decision.action != Action::Watch || decision.safer_way.is_some() {
            return true;
        }
        let count = self.watches.entry(rule_id.clone()).or_default();
        *count = count.saturating_add(1);
        *count <= WATCHES_OF_A_KIND
    }
}
