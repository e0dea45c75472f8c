//! What a run's receipts add up to, in bounded memory.

use edward_core::{Action, StepId, mask, text};
use edward_ledger::receipts::Ending;
use edward_ledger::{Receipt, Run};
use serde::Serialize;

use super::brief;

const MAX_REFUSALS: usize = 20;

#[derive(Default)]
pub struct Decisions {
    pub ending: Option<Ending>,
    /// The pause that nobody has answered.
    pub pause: Option<Receipt>,
    cancel: Option<Receipt>,
    pub refusals: Refusals,
    pub is_undone: bool,
}

#[derive(Clone, Default, Serialize)]
pub struct Refusals {
    pub count: usize,
    /// False under `--observe`, where the calls went ahead.
    pub enforced: bool,
    /// The first few that differ.
    pub listed: Vec<Refusal>,
}

#[derive(Clone, Serialize)]
pub struct Refusal {
    pub rule_id: String,
    pub reason: String,
    /// Where it first happened.
    pub step: StepId,
    pub times: usize,
    pub command: Option<String>,
    pub safer_way: Option<String>,
    pub allow_with: Option<String>,
}

impl Decisions {
    pub fn of(run: &Run) -> edward_ledger::Result<Self> {
        let mut decisions = Self::default();
        for receipt in run.receipts()?.flatten() {
            match receipt.action {
                Action::Block => decisions.refusals.add(&receipt),
                Action::Pause if receipt.enforced => decisions.pause = Some(receipt),
                Action::Cancel if receipt.enforced => decisions.cancel = Some(receipt),
                Action::Resume => decisions.pause = None,
                Action::Undo => decisions.is_undone = takes_all_back(&receipt),
                Action::End => decisions.ending = Some(Ending(receipt)),
                _ => {}
            }
        }
        Ok(decisions)
    }

    pub fn how_it_ended(&self) -> String {
        let Some(ending) = &self.ending else { return String::new() };
        let how = brief(&ending.0.reason).replacen("the run was", "it was", 1);
        let own = ending.0.state.get("agent_exit_status").and_then(|status| status.as_u64());
        match (ending.rule_id(), ending.exit_code()) {
            (Some(rule), _) => format!("{how} [{rule}]"),
            // As under `--fail-on-block`.
            (None, Some(code)) if own.is_some_and(|own| own != u64::from(code)) => {
                format!("{how}, and edward with {code}")
            }
            _ => how,
        }
    }

    /// The decision by which edward ended the run, unless it refused to start it.
    pub fn cause_of_end(&self) -> Option<&Receipt> {
        self.cancel.as_ref().or(self.pause.as_ref())
    }
}

fn takes_all_back(undo: &Receipt) -> bool {
    let is_none = |key: &&str| undo.state.get(*key).is_none_or(|count| count == 0);
    undo.rule_id == "UNDO"
        && undo.step == StepId(0)
        && ["kept", "not_saved", "left_out"].iter().all(is_none)
}

impl Refusals {
    fn add(&mut self, receipt: &Receipt) {
        self.count += 1;
        self.enforced |= receipt.enforced;
        let reason = brief(&receipt.reason);
        let is_same = |it: &&mut Refusal| it.rule_id == receipt.rule_id && it.reason == reason;
        if let Some(same) = self.listed.iter_mut().find(is_same) {
            same.times += 1;
        } else if self.listed.len() < MAX_REFUSALS {
            let stored = |key| receipt.state.get(key).and_then(|value| value.as_str());
            self.listed.push(Refusal {
                rule_id: receipt.rule_id.clone(),
                reason,
                step: receipt.step,
                times: 1,
                command: stored("command").map(brief),
                safer_way: stored("safer_way").map(brief),
                // Never cut, since part of a path allows more than all of it.
                allow_with: stored("allow_with").map(|flag| mask::secrets(flag).into_owned()),
            });
        }
    }

    pub fn counted(&self) -> String {
        text::count(self.count, if self.enforced { "refusal" } else { "would-be refusal" })
    }

    pub fn title(&self) -> &'static str {
        if self.enforced { "Refused" } else { "Would have been refused" }
    }

    pub fn left_out(&self) -> usize {
        self.count - self.listed.iter().map(|refusal| refusal.times).sum::<usize>()
    }
}

impl Refusal {
    /// The rule, the step, and how often.
    pub fn place(&self) -> String {
        let times = if self.times > 1 { format!(", {} times", self.times) } else { String::new() };
        format!("{}, step {}{times}", self.rule_id, self.step)
    }

    pub fn hints(&self) -> Vec<(&'static str, &str)> {
        let all = [
            ("Command", &self.command),
            ("Safer", &self.safer_way),
            ("To allow it", &self.allow_with),
        ];
        all.into_iter().filter_map(|(name, hint)| Some((name, hint.as_deref()?))).collect()
    }
}
