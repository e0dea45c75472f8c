//! Keeps receipts and messages few: one receipt a refused command, and a few lines a process.

use std::hash::{BuildHasher, Hash};
use std::path::{Path, PathBuf};

use edward_core::{Action, Decision, Pid, StepId};
use edward_policy::{About, Finding, Grant};
use rustc_hash::{FxBuildHasher, FxHashSet};

const MAX_REMEMBERED: usize = 100_000;
const MAX_PLACES: usize = 256;
const MAX_LINES_A_PROCESS: u8 = 3;

/// A decision about a call, with what tells it from a repeat of itself.
pub struct Notice {
    pub decision: Decision,
    /// Notices of one rule with the same subject share a receipt.
    subject: u64,
    /// A process is told once of each.
    detail: u64,
    /// The path that a flag would have to name, where each such place is to get a receipt.
    place: Option<PathBuf>,
}

impl Notice {
    /// For a finding on a call that goes ahead all the same. `None` where nobody needs to know.
    pub fn of(finding: &Finding, step: StepId) -> Option<Self> {
        // Under `--observe` each place that would need a flag is recorded, for `edward init --from`.
        let place = finding.remedy.as_ref().and_then(Grant::path).map(Path::to_owned);
        Self::refusing(finding, step).map(|notice| Self { place, ..notice })
    }

    pub fn refusing(finding: &Finding, step: StepId) -> Option<Self> {
        let mut decision = finding.decision(step);
        let is_refusal = decision.action == Action::Block;
        let subject = match &finding.about {
            About::OptionalCache => return None,
            About::File(_) | About::Removal(_) if is_refusal => hash(step),
            About::File(_) | About::Removal(_) | About::Process(_) | About::Host(_)
                if !is_refusal =>
            {
                hash(&finding.about)
            }
            about => hash((step, about)),
        };
        if let Some(flags) = decision.allow_with.clone().filter(|_| is_refusal) {
            decision = decision.with("allow_with", flags);
        }
        Some(Self { decision, subject, detail: hash(&finding.about), place: None })
    }

    /// For a refusal that comes from a person or from another run, and not from the engine.
    pub fn of_decision(decision: Decision) -> Self {
        let subject = hash((decision.step, decision.state.get("command").map(ToString::to_string)));
        Self { decision, subject, detail: subject, place: None }
    }
}

/// What has been signed or said already.
#[derive(Default)]
pub struct Seen {
    keys: FxHashSet<u64>,
    places: Vec<PathBuf>,
}

impl Seen {
    pub fn is_signed(&mut self, notice: &Notice) -> bool {
        let key = self.receipt_key(notice);
        self.keys.contains(&key)
    }

    pub fn signed(&mut self, notice: &Notice) {
        let key = self.receipt_key(notice);
        self.is_first(key);
    }

    /// Whether the process has yet to be told of this, and has not been told enough.
    pub fn is_news_to(&mut self, process: Pid, notice: &Notice) -> bool {
        let told = (notice.decision.step, process, &notice.decision.rule_id);
        self.is_first(hash((told, notice.detail)))
            && (0..MAX_LINES_A_PROCESS).any(|line| self.is_first(hash((line, told))))
    }

    fn receipt_key(&mut self, notice: &Notice) -> u64 {
        let place = notice.place.as_deref().and_then(|path| self.outermost(path));
        hash((&notice.decision.rule_id, notice.subject, place))
    }

    /// The first place named so far that holds `path`, else `path` itself while there is room.
    fn outermost(&mut self, path: &Path) -> Option<&PathBuf> {
        let is_known = self.places.iter().any(|place| path.starts_with(place));
        if !is_known && self.places.len() < MAX_PLACES {
            self.places.push(path.to_owned());
        }
        self.places.iter().find(|place| path.starts_with(place))
    }

    fn is_first(&mut self, key: u64) -> bool {
        if self.keys.len() == MAX_REMEMBERED {
            self.keys.clear();
        }
        self.keys.insert(key)
    }
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

#[cfg(test)]
mod tests {
    use edward_policy::rules::Level;

    use super::*;

    fn refusal(path: &str, step: u64) -> (Finding, StepId) {
        let finding = Finding::new("FS-OUTSIDE-ROOTS", Level::Block, "", About::File(path.into()));
        (Finding { remedy: Some(Grant::Write(path.into())), ..finding }, StepId(step))
    }

    fn receipts(notice: fn(&Finding, StepId) -> Option<Notice>, calls: &[(&str, u64)]) -> usize {
        let mut seen = Seen::default();
        let is_new = |&&(path, step): &&(&str, u64)| {
            let (finding, step) = refusal(path, step);
            let notice = notice(&finding, step).unwrap();
            let is_new = !seen.is_signed(&notice);
            seen.signed(&notice);
            is_new
        };
        calls.iter().filter(is_new).count()
    }

    #[test]
    fn a_step_gets_one_receipt_unless_each_place_is_wanted() {
        let calls = [("/a", 1), ("/a/b", 1), ("/c", 1), ("/a", 2)];
        assert_eq!(receipts(Notice::refusing, &calls), 2);
        assert_eq!(receipts(Notice::of, &calls), 3);
    }

    #[test]
    fn a_process_is_told_of_each_path_once_and_of_three_at_most() {
        let mut seen = Seen::default();
        let told = ["/a", "/a", "/b", "/c", "/d"].map(|path| {
            let (finding, step) = refusal(path, 1);
            seen.is_news_to(Pid(2), &Notice::refusing(&finding, step).unwrap())
        });
        assert_eq!(told, [true, false, true, true, false]);
    }
}
