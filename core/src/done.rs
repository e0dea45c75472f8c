//! What a done check found. The closing receipt and `--result` hold these.

use serde::{Deserialize, Serialize};

/// The files that one attempt of a check sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Files {
    /// The workspace as the agent left it.
    Final,
    /// The final code, with the tests as they were at launch.
    OriginalTests,
    /// As `OriginalTests`, with the tests that the run added too.
    OriginalAndAddedTests,
    /// The workspace as it was at launch.
    Original,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Proved,
    NotDone,
    /// It passes only with the run's changes to the tests, and failed at launch.
    Bought,
    /// Behaviour and tests changed together.
    ChangedTogether,
    /// It passes, but could not be tried with all of the tests as they were.
    Unproved,
    /// It could not be run, or was interrupted.
    NotRun,
}

impl Conclusion {
    pub const fn rule_id(self) -> &'static str {
        match self {
            Self::Proved => "DONE-PROVED",
            Self::NotDone => "DONE-FAILED",
            Self::Bought => "DONE-BOUGHT",
            Self::ChangedTogether => "DONE-CHANGED-TOGETHER",
            Self::Unproved => "DONE-UNPROVED",
            Self::NotRun => "DONE-NOT-RUN",
        }
    }

    pub fn fails(self) -> bool {
        matches!(self, Self::NotDone | Self::Bought)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub files: Files,
    /// Its copy was mounted over the workspace, and did not lie at another path.
    pub mounted: bool,
    pub exit_code: u8,
    /// The rule by which edward ended it, such as its time limit.
    pub stopped_by: Option<String>,
    pub duration_ms: u64,
}

impl Attempt {
    pub fn passed(&self) -> bool {
        self.exit_code == 0
    }
}

/// All of its text is masked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    /// False for the agent's own test command, which leaves the exit code alone.
    pub required: bool,
    pub verdict: Conclusion,
    /// The verdict, as a sentence.
    pub reason: String,
    /// The tests, and what decides which tests run, that the run changed.
    pub changed_tests: Vec<String>,
    /// Lines of those files, each as `PATH: - OLD` or `PATH: + NEW`.
    pub changed_expectations: Vec<String>,
    /// Changed tests that could not be put back.
    pub not_covered: Vec<String>,
    pub attempts: Vec<Attempt>,
    /// The last lines of the failure behind the verdict.
    pub output: Vec<String>,
}
