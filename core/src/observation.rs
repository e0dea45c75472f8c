//! What the cross-turn engine is told. The journal stores these, so a run can be replayed.

use serde::{Deserialize, Serialize};

use crate::detectors::Budgets;
use crate::net::Contact;
use crate::testing::TestEdit;
use crate::{ExitStatus, Pid, StepId};

/// Token counts. `input` leaves out what was read from or written to a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input: u64,
    pub cached_input: u64,
    pub cache_write: u64,
    pub output: u64,
    /// Millionths of a US dollar; `None` where the model has no known price.
    pub cost_micro_usd: Option<u64>,
    /// It went on a compaction or another side call, and is no turn of the conversation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_side_call: bool,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        [self.cached_input, self.cache_write, self.output]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }

    /// The cost stays `None` until one part has a price.
    pub fn add(&mut self, more: &Self) {
        self.input = self.input.saturating_add(more.input);
        self.cached_input = self.cached_input.saturating_add(more.cached_input);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.output = self.output.saturating_add(more.output);
        if let Some(cost) = more.cost_micro_usd {
            self.cost_micro_usd = Some(self.cost_micro_usd.unwrap_or(0).saturating_add(cost));
        }
    }

    /// What this has more of than `other`, field by field.
    pub fn minus(&self, other: &Self) -> Self {
        let other_cost = other.cost_micro_usd.unwrap_or(0);
        Self {
            input: self.input.saturating_sub(other.input),
            cached_input: self.cached_input.saturating_sub(other.cached_input),
            cache_write: self.cache_write.saturating_sub(other.cache_write),
            output: self.output.saturating_sub(other.output),
            cost_micro_usd: self.cost_micro_usd.map(|cost| cost.saturating_sub(other_cost)),
            is_side_call: self.is_side_call,
        }
    }
}

/// What the whole tree did since the last tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub cpu_ms: u64,
    pub io_bytes: u64,
    /// Bytes that arrived on connections to anything outside the tree.
    pub received_bytes: u64,
    pub waits_on_terminal: bool,
    /// How long the oldest wait has lasted that a timer or a live peer is going to end.
    pub waited_ms: u64,
}

/// One start of a known agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub process: Pid,
    pub command: String,
    /// The step that it runs in, such as a nested script or another agent's tool call.
    pub within: Option<StepId>,
    /// The script gave it a pipe or a file to read, so `command` may not hold the whole prompt.
    pub has_input: bool,
    /// The file that the script sends its output to.
    pub output: Option<String>,
}

/// What a file system can run out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Bytes,
    Inodes,
}

/// The run has used up nearly all the room that it had on a file system.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskShortage {
    pub mount: String,
    pub resource: Resource,
    pub left: u64,
    pub taken: u64,
    /// The file that grew most of late.
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    /// One command with all that its descendants do.
    Command,
    /// What the agent or the launched program does itself between commands.
    Own,
}

/// An observation, with the milliseconds since launch at which it was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timed {
    pub at_ms: u64,
    #[serde(flatten)]
    pub observation: Observation,
}

/// One step's observations come in this order: the `Usage` of the reply that asked for it,
/// `StepStarted`, its changes and refusals, `StepEnded`. Steps may overlap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Observation {
    /// A known agent was started, so its profile applies from here on.
    AgentStarted {
        profile: String,
    },
    /// Comes for each start of a known agent, where `AgentStarted` comes only for a new profile.
    AgentLaunched(Launch),
    AgentExited {
        process: Pid,
    },
    /// What the agent was asked to do and not to do. A run with a task is no plain batch job.
    Task {
        description: String,
        constraints: Vec<String>,
    },
    /// Limits given at launch or with a resume. One that is `None` stays as it was.
    BudgetsSet(Budgets),
    /// `command` has the agent's wrapper taken off, and is empty for an own step.
    StepStarted {
        step: StepId,
        kind: StepKind,
        command: String,
    },
    /// `status` is `None` where the kernel could not tell.
    StepEnded {
        step: StepId,
        status: Option<ExitStatus>,
    },
    /// A command has exited and left processes running, or the last of those has exited.
    Background {
        step: StepId,
        is_running: bool,
    },
    /// A workspace file as a step left it; `content` is its hash, or `None` once it is gone.
    FileChanged {
        step: StepId,
        path: String,
        content: Option<u64>,
    },
    /// Follows the `FileChanged` of a text file, with a bounded and masked diff for the judge.
    FileEdited {
        step: StepId,
        path: String,
        created: bool,
        diff: String,
    },
    /// Follows the `FileChanged` of an edit that only rewrote what the run had rewritten before.
    FileReworked {
        step: StepId,
        path: String,
    },
    /// Follows the `FileChanged` of an edit that adds, changes or removes tests.
    TestsEdited {
        step: StepId,
        path: String,
        edit: TestEdit,
    },
    /// New code in `path` answers the input of `test` with its expected output.
    HardCoded {
        step: StepId,
        path: String,
        test: String,
    },
    /// A process that ran tests has exited. `command` is its own, which may be a part of the step's.
    TestsRan {
        step: StepId,
        command: String,
        status: Option<ExitStatus>,
    },
    /// The agent's own words in one reply, from its transcript or the proxy.
    Said {
        text: String,
    },
    /// A step is about to change a workspace file, and the policy requires the judge's approval.
    WriteRequested {
        step: StepId,
        path: String,
    },
    /// A tool call that the agent ran in its own process, from its transcript.
    ToolCall {
        name: String,
        arguments: String,
    },
    /// A tool call that only waits, as for a command that was started earlier.
    Polled {
        name: String,
        arguments: String,
    },
    /// Tokens spent on one reply of a model.
    Usage(Usage),
    /// The part of an earlier estimate that the agent's own total shows was not spent.
    UsageWithdrawn(Usage),
    /// The next reply is another agent's than the last, as when sub-agents work side by side.
    HandedOver,
    Refused {
        step: StepId,
        rule_id: String,
    },
    /// A step connected to something outside the run, or was refused that.
    Connected(Contact),
    /// A detector was switched off, as by `--allow`.
    SwitchedOff {
        rule_id: String,
    },
    /// The latest command ran `sleep`, or the program that started it sleeps.
    Slept,
    Tick(Work),
    DiskShort(DiskShortage),
    /// The time from here until `Resumed` counts against no limit.
    Paused {
        rule_id: String,
    },
    Resumed,
    /// The cases gathered so far went to the judge, as one batch.
    JudgeAsked,
    /// No process is left. Only late figures from the meter follow.
    Ended,
    /// The engine saw progress. It is journalled for readers; the engine itself ignores it.
    Progress {
        step: StepId,
    },
}
