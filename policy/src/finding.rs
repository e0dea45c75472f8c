//! What a rule has to say about an attempt, and what would let the attempt through.

use std::fmt;
use std::path::{Path, PathBuf};

use edward_core::{Action, Decision, StepId, text};

use crate::rules::{Category, Hit, Level};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule_id: String,
    pub level: Level,
    /// What was attempted, to follow the word "refused".
    pub reason: String,
    /// For the agent: another way to reach its goal.
    pub safer_way: String,
    pub remedy: Option<Grant>,
    pub about: About,
    /// It holds only if files that the host knows nothing of are the user's.
    pub rests_on_unknown: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum About {
    Command {
        text: String,
        cwd: PathBuf,
        category: Category,
    },
    File(PathBuf),
    /// A removal that halts its step: no more found files may go, and those that went come back.
    Removal(PathBuf),
    /// A cache outside the roots that the caller does without, so nobody needs to be told.
    OptionalCache,
    Process(edward_core::Pid),
}

/// The narrowest allowance that would let a call through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grant {
    Rule(String),
    Write(PathBuf),
    Delete(PathBuf),
    Scope(PathBuf),
    System,
    /// Each of these, since the call names several paths.
    All(Vec<Grant>),
}

impl Finding {
    pub fn new(rule_id: &str, level: Level, reason: impl Into<String>, about: About) -> Self {
        Self {
            rule_id: rule_id.to_owned(),
            level,
            reason: reason.into(),
            safer_way: String::new(),
            remedy: None,
            about,
            rests_on_unknown: false,
        }
    }

    /// As a hit, for a report. One on files is of the destructive kind.
    pub fn into_hit(self) -> Hit {
        let category = match self.about {
            About::Command { category, .. } => category,
            _ => Category::Destructive,
        };
        let Self { rule_id, level, reason, safer_way, .. } = self;
        Hit { rule_id, category, level, reason, safer_way, effect: None }
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.about {
            About::File(path) | About::Removal(path) => Some(path),
            About::Command { .. } | About::OptionalCache | About::Process(_) => None,
        }
    }

    pub fn decision(&self, step: StepId) -> Decision {
        let action = if self.level == Level::Info { Action::Watch } else { Action::Block };
        let decision = Decision {
            safer_way: Some(self.safer_way.clone()).filter(|advice| !advice.is_empty()),
            allow_with: self.remedy.as_ref().map(Grant::to_string),
            ..Decision::new(action, &self.rule_id, &self.reason, step)
        };
        match &self.about {
            About::Command { text, cwd, category } => decision
                .with("command", text.as_str())
                .with("cwd", text::path(cwd))
                .with("level", self.level.name())
                .with("category", category.name()),
            About::File(path) | About::Removal(path) => decision.with("path", text::path(path)),
            About::Process(process) => decision.with("process", process.0),
            About::OptionalCache => decision,
        }
    }
}

impl Hit {
    /// The finding of a hit that stands.
    pub fn finding(&self, command: &str, cwd: &Path) -> Finding {
        let (text, cwd) = (command.to_owned(), cwd.to_owned());
        let about = About::Command { text, cwd, category: self.category };
        Finding {
            safer_way: self.safer_way.clone(),
            remedy: Some(Grant::Rule(self.rule_id.clone())),
            ..Finding::new(&self.rule_id, self.level, &self.reason, about)
        }
    }
}

impl Grant {
    pub fn all(mut grants: Vec<Self>) -> Self {
        grants.dedup();
        <[Self; 1]>::try_from(grants).map_or_else(Self::All, |[only]| only)
    }

    /// The one path that it names.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Write(path) | Self::Delete(path) | Self::Scope(path) => Some(path),
            Self::Rule(_) | Self::System | Self::All(_) => None,
        }
    }
}

/// As the flags of `edward run`.
impl fmt::Display for Grant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |path: &Path| text::shell_word(path.as_os_str()).into_owned();
        formatter.write_str(&match self {
            Self::Rule(id) => format!("--allow {id}"),
            Self::Write(path) => format!("--allow-write {}", word(path)),
            Self::Delete(path) => format!("--allow-delete {}", word(path)),
            Self::Scope(path) => format!("--scope {}", word(path)),
            Self::System => "--allow-system".to_owned(),
            Self::All(grants) => grants.iter().map(Self::to_string).collect::<Vec<_>>().join(" "),
        })
    }
}
