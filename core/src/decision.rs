//! What edward decides, and why.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Steps count from 1; 0 is the launch, before any step.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct StepId(pub u64);

impl fmt::Display for StepId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Start,
    Watch,
    Block,
    Pause,
    Resume,
    Cancel,
    Undo,
    End,
}

impl Action {
    /// Whether this keeps the agent from doing what it set out to do.
    pub fn stops(self) -> bool {
        matches!(self, Self::Block | Self::Pause | Self::Cancel)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Watch => "watch",
            Self::Block => "block",
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Cancel => "cancel",
            Self::Undo => "undo",
            Self::End => "end",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    Rule,
    Judge,
    User,
}

/// One decision. Each becomes a receipt.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub action: Action,
    pub rule_id: String,
    /// A sentence for a person.
    pub reason: String,
    pub step: StepId,
    pub actor: Actor,
    /// For the agent: another way to reach its goal.
    pub safer_way: Option<String>,
    /// For the person: the flag that would allow it.
    pub allow_with: Option<String>,
    /// The snapshot behind the decision. Numbers are integers, and scores are in millionths.
    pub state: Map<String, Value>,
}

impl Decision {
    pub fn new(
        action: Action,
        rule_id: impl Into<String>,
        reason: impl Into<String>,
        step: StepId,
    ) -> Self {
        Self {
            action,
            rule_id: rule_id.into(),
            reason: reason.into(),
            step,
            actor: Actor::Rule,
            safer_way: None,
            allow_with: None,
            state: Map::new(),
        }
    }

    pub fn by(mut self, actor: Actor) -> Self {
        self.actor = actor;
        self
    }

    pub fn safer_way(mut self, advice: impl Into<String>) -> Self {
        self.safer_way = Some(advice.into());
        self
    }

    pub fn allow_with(mut self, flag: impl Into<String>) -> Self {
        self.allow_with = Some(flag.into());
        self
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.state.insert(key.to_owned(), value.into());
        self
    }

    /// The reason, without the command that it is about. Gemini CLI will not run a command whose
    /// words it has seen in a tool's output, so quoting a test would keep it from ever passing.
    pub fn reason_for_agent(&self) -> String {
        match self.state.get("command").and_then(Value::as_str) {
            Some(command) => self.reason.replace(&format!("`{command}`"), "the same command"),
            None => self.reason.clone(),
        }
    }
}
