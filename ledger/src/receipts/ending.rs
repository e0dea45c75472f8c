//! How a run ended, from its closing receipt.

use std::fs::File;
use std::os::unix::fs::FileExt;

use edward_core::Action;
use edward_core::done::Check;
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Receipt;
use crate::lines::MAX_LINE_BYTES;
use crate::{Liveness, Run};

const FIRST_WINDOW_BYTES: u64 = 4 << 10;

/// How a run stands, in the word that a person reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Running,
    Paused,
    /// It ended by itself, with 0.
    Finished,
    Failed,
    /// edward ended it, or would not start it.
    Stopped,
    /// A person ended it.
    Cancelled,
    Lost,
    /// Its record does not say how it ended.
    Damaged,
}

impl Outcome {
    pub const ALL: [Self; 8] = [
        Self::Running,
        Self::Paused,
        Self::Finished,
        Self::Failed,
        Self::Stopped,
        Self::Cancelled,
        Self::Lost,
        Self::Damaged,
    ];

    pub fn of(liveness: Liveness, is_paused: bool, ending: Option<&Ending>) -> Self {
        match (ending, liveness) {
            (Some(ending), _) => ending.outcome(),
            (None, Liveness::Live) if is_paused => Self::Paused,
            (None, Liveness::Live) => Self::Running,
            (None, Liveness::Lost) => Self::Lost,
            (None, Liveness::Finished) => Self::Damaged,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Cancelled => "cancelled",
            Self::Lost => "lost",
            Self::Damaged => "damaged",
        }
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A closing receipt, unchecked.
#[derive(Clone, Debug)]
pub struct Ending(pub Receipt);

impl Ending {
    pub fn at(&self) -> Option<Timestamp> {
        self.0.timestamp.parse().ok()
    }

    /// That of `edward run`.
    pub fn exit_code(&self) -> Option<u8> {
        self.number("exit_code")?.try_into().ok()
    }

    /// The rule that ended the run, where one did.
    pub fn rule_id(&self) -> Option<&str> {
        self.0.state.get("rule_id")?.as_str()
    }

    pub fn steps(&self) -> u64 {
        self.0.step.0
    }

    pub fn tokens(&self) -> u64 {
        self.number("tokens").unwrap_or(0)
    }

    pub fn blocks(&self) -> u64 {
        self.0.state.get("decisions").and_then(|counts| counts["block"].as_u64()).unwrap_or(0)
    }

    pub fn done_checks(&self) -> Vec<Check> {
        let checks = self.0.state.get("done_checks").cloned();
        checks.and_then(|checks| serde_json::from_value(checks).ok()).unwrap_or_default()
    }

    fn number(&self, key: &str) -> Option<u64> {
        self.0.state.get(key)?.as_u64()
    }

    fn outcome(&self) -> Outcome {
        match (self.0.state.get("ended_by").and_then(Value::as_str), self.exit_code()) {
            (Some("user"), _) => Outcome::Cancelled,
            (Some("edward"), _) if self.rule_id().is_some() => Outcome::Stopped,
            (_, Some(1..)) => Outcome::Failed,
            _ => Outcome::Finished,
        }
    }
}

impl Run {
    /// Reads only the end of the chain, so it takes no longer for a long run.
    pub fn ending(&self) -> Option<Ending> {
        let file = File::open(self.receipts_path()).ok()?;
        let (length, mut window) = (file.metadata().ok()?.len(), FIRST_WINDOW_BYTES);
        loop {
            let mut tail = vec![0; window.min(length) as usize];
            file.read_exact_at(&mut tail, length.saturating_sub(window)).ok()?;
            let lines = tail.rsplit(|&byte| byte == b'\n');
            let mut receipts =
                lines.filter_map(|line| serde_json::from_slice::<Receipt>(line).ok());
            // Only an undo may follow the closing receipt.
            match receipts.find(|receipt| receipt.action != Action::Undo) {
                Some(last) => return (last.action == Action::End).then_some(Ending(last)),
                None if window >= length.min(MAX_LINE_BYTES) => return None,
                None => window *= 4,
            }
        }
    }

    /// When the run ended or, if it has not, when it last wrote to its journal.
    pub fn last_active(&self) -> Timestamp {
        let written = || {
            let metadata = self.folder.join(crate::journal::FILE).metadata().ok()?;
            Timestamp::try_from(metadata.modified().ok()?).ok()
        };
        self.ending().and_then(|ending| ending.at()).or_else(written).unwrap_or(self.started)
    }

    pub fn was_live_since(&self, time: Timestamp) -> bool {
        self.liveness == Liveness::Live || self.started >= time || self.last_active() >= time
    }
}
