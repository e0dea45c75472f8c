//! Where every decision of a run goes: the receipts, the person, and whoever else listens.

use std::collections::{BTreeMap, HashSet};

use edward_console::terminal;
use edward_core::{Action, Actor, Decision, mask, text};
use edward_host::secrets;
use edward_ledger::{Journal, Receipts};
use edward_policy::files::catalogue;
use edward_policy::secrets::{COMMIT, SEEN};
use edward_policy::{Bounds, Grant, Needs};
use parking_lot::Mutex;

const MAX_REMEMBERED_REFUSALS: usize = 8;
pub const MAX_NAMED_UNSAVED: usize = 5;
/// More paths than this in one folder are named as that folder.
const MAX_SIBLINGS: usize = 8;
const MAX_REASON_BYTES: usize = 600;

type Listener = Box<dyn Fn(&Decision, bool) + Send + Sync>;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub counts: BTreeMap<Action, u64>,
    /// The first few that differ.
    pub refusals: Vec<Decision>,
    /// The found files that were changed with no saved copy.
    pub unsaved: Vec<String>,
    /// The secret files that the agent read itself: each path, and its words in the summary.
    pub secrets_seen: Vec<(String, String)>,
    /// What would have let every refused call through, those that share a receipt too.
    needs: Option<Needs>,
    watched_rules: HashSet<String>,
}

impl Tally {
    /// The one step that mends all of the run's refusals.
    pub fn remedy(&self) -> Grant {
        Grant::All(self.needs.iter().flat_map(|needs| needs.condensed(MAX_SIBLINGS)).collect())
    }

    pub fn count(&self, action: Action) -> u64 {
        self.counts.get(&action).copied().unwrap_or_default()
    }
}

pub struct Reporter {
    receipts: Receipts,
    observe: bool,
    listener: Listener,
    tally: Mutex<Tally>,
}

impl Reporter {
    /// `listener` is told each decision and whether it was enforced. It must not block.
    pub fn new(
        receipts: Receipts,
        observe: bool,
        listener: impl Fn(&Decision, bool) + Send + Sync + 'static,
    ) -> Self {
        Self { receipts, observe, listener: Box::new(listener), tally: Mutex::default() }
    }

    /// When this returns `Ok`, the receipt is on disk.
    pub fn record(&self, decision: &Decision) -> edward_ledger::Result<()> {
        self.record_saying(decision, |is_first_of_rule, line| match decision.action {
            // The refused process is told, and the summary tells the person.
            Action::Block if !self.observe => tracing::debug!("{line}"),
            Action::Start => tracing::debug!("{line}"),
            Action::Watch
                if [SEEN.id, COMMIT.id].contains(&&*decision.rule_id) && !self.observe =>
            {
                tracing::debug!("{line}");
            }
            Action::Watch if !is_first_of_rule || is_hunch(decision) => {
                tracing::debug!("{line}");
            }
            Action::Resume => terminal::say(line),
            _ => terminal::warn(line),
        })
    }

    /// As [`Self::record`], and tells the person at every verbosity.
    pub fn record_loudly(&self, decision: &Decision) -> edward_ledger::Result<()> {
        self.record_saying(decision, |_, line| terminal::insist(line))
    }

    /// As [`Self::record`], for what the summary will tell the person.
    pub fn record_quietly(&self, decision: &Decision) -> edward_ledger::Result<()> {
        self.record_saying(decision, |_, line| tracing::debug!("{line}"))
    }

    pub fn close(&self, decision: &Decision, journal: &Journal) -> edward_ledger::Result<()> {
        self.receipts.close(decision, journal)?;
        (self.listener)(decision, !self.observe);
        Ok(())
    }

    pub fn only_observes(&self) -> bool {
        self.observe
    }

    pub fn need(&self, grant: &Grant, bounds: &Bounds) {
        self.tally.lock().needs.get_or_insert_with(|| Needs::new(bounds.clone())).add(grant);
    }

    pub fn need_that_covers(&self, grant: &Grant) -> Option<Grant> {
        self.tally.lock().needs.as_ref()?.covering(grant).cloned()
    }

    pub fn tally(&self) -> Tally {
        self.tally.lock().clone()
    }

    fn record_saying(
        &self,
        decision: &Decision,
        say: impl FnOnce(bool, &str),
    ) -> edward_ledger::Result<()> {
        if decision.action != Action::Start {
            secrets::wait_for_search();
        }
        let enforced = !self.observe || decision.actor == Actor::User;
        let written = self.receipts.append(decision, enforced);
        say(self.count(decision), &describe(decision, enforced));
        (self.listener)(decision, enforced);
        written.map(drop)
    }

    /// Returns whether this is the first `watch` of its rule.
    fn count(&self, decision: &Decision) -> bool {
        let mut tally = self.tally.lock();
        *tally.counts.entry(decision.action).or_default() += 1;
        let is_new = || tally.refusals.iter().all(|other| other.reason != decision.reason);
        if decision.action == Action::Block
            && tally.refusals.len() < MAX_REMEMBERED_REFUSALS
            && is_new()
        {
            tally.refusals.push(decision.clone());
        }
        let is_unsaved = decision.rule_id == catalogue::TOO_LARGE.id
            && (decision.action == Action::Watch || self.observe);
        if is_unsaved && tally.unsaved.len() <= MAX_NAMED_UNSAVED {
            tally
                .unsaved
                .extend(decision.state.get("path").and_then(|it| it.as_str()).map(Into::into));
        }
        if decision.rule_id == SEEN.id {
            let field = |key: &str| Some(decision.state.get(key)?.as_str()?.to_owned());
            tally.secrets_seen.extend(field("path").zip(field("secret")));
        }
        decision.action == Action::Watch && tally.watched_rules.insert(decision.rule_id.clone())
    }
}

/// A sign, not proof: it belongs in the audit, and honest work should print nothing.
fn is_hunch(decision: &Decision) -> bool {
    let is_of_kind = |prefix: &&str| decision.rule_id.starts_with(prefix);
    decision.actor == Actor::Judge
        || ["SIGN-", "LOOP-", "NINE-", "NET-DAEMON"].iter().any(is_of_kind)
}

/// The one line that a refused process is told: what, which rule, and a safer way.
pub fn refusal_line(decision: &Decision) -> String {
    with_advice(format!("edward: {}", describe(decision, true)), decision)
}

/// The same for a call that goes ahead, and that a later refusal will follow from.
pub fn warning_line(decision: &Decision) -> String {
    with_advice(format!("edward: warning: {} [{}]", decision.reason, decision.rule_id), decision)
}

fn with_advice(mut line: String, decision: &Decision) -> String {
    if let Some(advice) = &decision.safer_way {
        line.push_str(&format!(". Safer: {}.", advice.trim_end_matches('.')));
    }
    text::printable(&mask::secrets(&line)).into_owned()
}

pub fn describe(decision: &Decision, enforced: bool) -> String {
    let verb = match (decision.action, enforced) {
        (Action::Block, true) => "refused",
        (Action::Block, false) => "would have refused",
        (Action::Pause, true) => "paused",
        (Action::Pause, false) => "would have paused",
        (Action::Cancel, true) => "cancelled",
        (Action::Cancel, false) => "would have cancelled",
        (Action::Resume, _) => "resumed",
        (action, _) => action.name(),
    };
    let reason = mask::secrets(&decision.reason);
    // A question is never cut, since a yes covers all of it.
    let limit = if decision.state.contains_key("rule_ids") { usize::MAX } else { MAX_REASON_BYTES };
    let reason = text::clip(reason.trim_end_matches('.'), limit);
    format!("{verb}: {reason} [{}]", decision.rule_id)
}
