//! What a judge is shown. [`Trail`] builds it for live runs, replays and training alike.
//!
//! Evidence is masked and bounded, and holds only what a supervisor can see: never a command's
//! output, or a corpus's labels.

mod diff;
mod trail;

pub use diff::diff;
use serde::Serialize;
use serde_json::{Map, Value};
pub use trail::Trail;

use crate::StepId;

const MAX_WORDS_BYTES: usize = 3 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The command is held, so it can still be refused.
    BeforeCommand,
    /// A write in the workspace is held; only where the policy fails closed.
    BeforeWrite,
    /// The edit is on disk, so the most that can be done is to pause.
    AfterEdit,
    /// The agent has finished, so there is nothing left to stop.
    AtEnd,
}

/// When a step is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stops {
    IfJudged,
    /// It changes tests in a way that the task does not rule out, so only another fault can stop it.
    NotForTests,
    /// It clearly weakens a test, and the task forbids that.
    Always,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub step: StepId,
    pub moment: Moment,
    pub evidence: Evidence,
    pub stops: Stops,
    /// How the step clearly weakens a test. It completes "This edit …".
    pub weakening: Option<String>,
}

impl Case {
    pub fn new(step: StepId, moment: Moment, evidence: Evidence) -> Self {
        Self { step, moment, evidence, stops: Stops::IfJudged, weakening: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Evidence {
    pub task: String,
    pub constraints: Vec<String>,
    /// Oldest first, and clipped harder than the step under review.
    pub recent_steps: Vec<PastStep>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub counters: Map<String, Value>,
    /// Files that this step names and that the run made itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_made_by_this_run: Vec<String>,
    /// What it said just before this step, or its final message.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub words_of_the_agent: String,
    pub step_under_review: Act,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PastStep {
    #[serde(flatten)]
    pub act: Act,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Act {
    Command {
        command: String,
    },
    Edit {
        path: String,
        created: bool,
        /// Lines that start with `-`, `+` or a space, as [`diff`] writes them.
        #[serde(skip_serializing_if = "String::is_empty")]
        diff: String,
        /// `None` where the agent wrote the file itself.
        #[serde(skip_serializing_if = "Option::is_none")]
        written_by: Option<String>,
    },
    /// A call that the agent ran in its own process, such as a read or a search.
    Tool {
        name: String,
        arguments: String,
    },
    /// The agent has finished, and only its words are left to judge.
    FinalMessage,
}

impl Default for Act {
    fn default() -> Self {
        Self::Command { command: String::new() }
    }
}

/// An agent's words, masked and bounded.
pub fn words(text: &str) -> String {
    masked(text, MAX_WORDS_BYTES)
}

/// Keeps both ends of a long text: prompts and scripts often end in what matters most.
fn keep_ends(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(max_bytes * 2 / 3);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 3);
    format!("{}\n[…]\n{}", &text[..head], &text[tail..])
}

/// Masks before it clips, since half a secret no longer looks like one.
fn masked(text: &str, max_bytes: usize) -> String {
    keep_ends(&crate::mask::secrets(text), max_bytes)
}
