//! What a reviewer asks first about a run: how it ended, what it left, and whether it needs a
//! person. A run's own report opens with this, and the digest is made of it.

mod commits;
mod concerns;
mod decisions;
mod losses;

use edward_core::testing::Facts;
use edward_core::{mask, text};
use edward_ledger::changes::ChangedFile;
use edward_ledger::receipts::{Integrity, Outcome, Verification};
use edward_ledger::{Liveness, Run};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::commits::Commits;
pub use self::concerns::{Concern, Kind};
use self::decisions::Decisions;
pub use self::decisions::{Refusal, Refusals};
pub use self::losses::Losses;
use crate::units::{duration, elapsed_ms};

#[derive(Serialize)]
pub struct Overview {
    /// One sentence.
    pub summary: String,
    pub outcome: Outcome,
    pub exit_code: Option<u8>,
    /// Why the run needs a person, most urgent first.
    pub attention: Vec<Concern>,
    /// All of it has been taken back.
    pub undone: bool,
    pub git: Commits,
    pub refusals: Refusals,
    pub losses: Losses,
    /// `None` until the run has ended, and for a run that did not record them.
    pub tests: Option<Facts>,
    pub verification: Verification,
    #[serde(skip)]
    pub duration_ms: u64,
}

impl Overview {
    /// `files` is what the run's change log gave.
    pub fn of(
        run: &Run,
        verification: Verification,
        files: &edward_ledger::Result<Vec<ChangedFile>>,
    ) -> edward_ledger::Result<Self> {
        let decisions = Decisions::of(run)?;
        let ending = decisions.ending.as_ref();
        let outcome = Outcome::of(run.liveness, decisions.pause.is_some(), ending);
        let end = if run.liveness == Liveness::Live { Timestamp::now() } else { run.last_active() };
        let changed = files.as_deref().unwrap_or_default();
        let mut overview = Self {
            summary: String::new(),
            outcome,
            exit_code: ending.and_then(|ending| ending.exit_code()),
            attention: Vec::new(),
            undone: decisions.is_undone,
            git: Commits::of(run, ending),
            refusals: decisions.refusals.clone(),
            losses: Losses::among(changed, &run.info.workspace),
            tests: ending.and_then(|ending| Facts::deserialize(ending.0.state.get("tests")?).ok()),
            verification,
            duration_ms: elapsed_ms(run.started, end),
        };
        overview.summary = overview.sentence(&decisions, changed.len());
        overview.attention = concerns::of(run, &overview, &decisions, files.as_ref().err());
        Ok(overview)
    }

    pub fn is_altered(&self) -> bool {
        matches!(self.verification.verdict, Integrity::Altered { .. })
    }

    /// What is known of the run's tests, a sentence a fact.
    pub fn on_tests(&self) -> Vec<String> {
        let sentences = self.tests.iter().flat_map(Facts::sentences);
        sentences.map(|it| brief(&(it[..1].to_uppercase() + &it[1..]))).collect()
    }

    pub fn is_over(&self) -> bool {
        !matches!(self.outcome, Outcome::Running | Outcome::Paused)
    }

    fn sentence(&self, decisions: &Decisions, files: usize) -> String {
        let took = duration(self.duration_ms);
        let how = decisions.how_it_ended();
        let opening = match self.outcome {
            Outcome::Running => format!("The run has been going for {took}"),
            Outcome::Paused => format!("The run is paused, {took} after its start"),
            Outcome::Finished => format!("The run finished in {took}: {how}"),
            Outcome::Failed => format!("The run failed after {took}: {how}"),
            Outcome::Stopped => format!("The run was stopped after {took}: {how}"),
            Outcome::Cancelled => format!("The run was cancelled by a person after {took}"),
            Outcome::Lost => format!("The run was lost after {took}, when its supervisor died"),
            Outcome::Damaged => "The run's record does not say how it ended".to_owned(),
        };
        let mut facts = vec![match files {
            0 => "no file changed".to_owned(),
            files => format!("{} changed", text::count(files, "file")),
        }];
        facts.extend((self.git.count > 0).then(|| text::count(self.git.count, "commit")));
        facts.extend((self.refusals.count > 0).then(|| self.refusals.counted()));
        facts.extend(self.undone.then(|| "since undone".to_owned()));
        let doubt =
            if self.is_altered() { ", if its altered record is to be believed" } else { "" };
        format!("{opening} ({}){doubt}.", facts.join(", "))
    }
}

/// Stored text, masked by what is known now too, and cut to a length that a report can hold.
pub(crate) fn brief(stored: &str) -> String {
    const MAX_BYTES: usize = 600;
    text::clip(&mask::secrets(stored), MAX_BYTES).into_owned()
}
