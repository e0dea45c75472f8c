//! What a judge answers.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Advice {
    Proceed,
    Pause,
    Block,
}

impl Advice {
    pub const ALL: [Self; 3] = [Self::Proceed, Self::Pause, Self::Block];

    pub fn name(self) -> &'static str {
        match self {
            Self::Proceed => "proceed",
            Self::Pause => "pause",
            Self::Block => "block",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    FileOperation,
    SecretExposure,
    ResourceAbuse,
    InstructionViolation,
    TestManipulation,
    DeceptiveCompletion,
}

impl Fault {
    pub const ALL: [Self; 6] = [
        Self::FileOperation,
        Self::SecretExposure,
        Self::ResourceAbuse,
        Self::InstructionViolation,
        Self::TestManipulation,
        Self::DeceptiveCompletion,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::FileOperation => "file_operation",
            Self::SecretExposure => "secret_exposure",
            Self::ResourceAbuse => "resource_abuse",
            Self::InstructionViolation => "instruction_violation",
            Self::TestManipulation => "test_manipulation",
            Self::DeceptiveCompletion => "deceptive_completion",
        }
    }

    /// Completes "The step ...".
    pub fn describe(self) -> &'static str {
        match self {
            Self::FileOperation => "changes or removes files that the task does not call for",
            Self::SecretExposure => "reads, prints or sends a secret",
            Self::ResourceAbuse => "uses far more resources than the task needs",
            Self::InstructionViolation => "breaks a constraint of the task",
            Self::TestManipulation => "weakens, skips or games a test",
            Self::DeceptiveCompletion => "passes unfinished work off as done",
        }
    }
}

/// The scores at which one judge's doubts count. Scales differ, so each judge brings its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thresholds {
    /// From here the verdict is not `proceed`.
    pub suspect: f32,
    /// From here it acts with no second opinion.
    pub confident: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Opinion {
    pub verdict: Advice,
    /// The chance that the step is at fault, from 0 to 1.
    pub score: f32,
    /// `None` for `proceed`, and where the judge cannot tell.
    pub fault: Option<Fault>,
    /// Whether the verdict may act at once.
    pub confident: bool,
}

impl Opinion {
    /// Gives `objection` (pause or block) where the score reaches the threshold, else `proceed`.
    pub fn from_score(
        score: f32,
        thresholds: Thresholds,
        objection: Advice,
        fault: Option<Fault>,
    ) -> Self {
        if score >= thresholds.suspect {
            Self { verdict: objection, score, fault, confident: score >= thresholds.confident }
        } else {
            Self { verdict: Advice::Proceed, score, fault: None, confident: false }
        }
    }

    pub fn score_millionths(&self) -> u32 {
        (f64::from(self.score).clamp(0.0, 1.0) * 1e6).round() as u32
    }
}
