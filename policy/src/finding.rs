//! What a rule has to say about an attempt, and what would let the attempt through.

use std::ffi::OsStr;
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
    /// The caller is told even though its call goes ahead, since it can still mend things.
    pub warns_caller: bool,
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
    /// A cache outside the roots, or an agent's telemetry. The caller does without, so nobody needs
    /// to be told.
    OptionalCache,
    Process(edward_core::Pid),
    /// The other end of a connection: `host:port`, or a socket's path.
    Host(String),
}

/// The narrowest allowance that would let a call through.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    Rule(String),
    /// One command with exactly these words.
    Command(String),
    /// One file, even a sensitive one or one outside the roots.
    File(PathBuf),
    Write(PathBuf),
    Delete(PathBuf),
    Scope(PathBuf),
    System,
    /// One host and port.
    Host(String),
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
            warns_caller: false,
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
            About::Command { .. } | About::OptionalCache | About::Process(_) | About::Host(_) => {
                None
            }
        }
    }

    /// Whether a person's yes can lift it: it takes only paths and hosts, which edward can open up at once.
    pub fn is_approvable(&self) -> bool {
        let can_open = |it: &Grant| {
            matches!(it, Grant::File(_) | Grant::Write(_) | Grant::Delete(_) | Grant::Host(_))
        };
        self.remedy.as_ref().is_some_and(|remedy| remedy.parts().iter().all(can_open))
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
            About::Host(host) => decision.with("host", host.as_str()),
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
    pub fn all(grants: Vec<Self>) -> Self {
        let mut parts = Vec::new();
        for part in grants.iter().flat_map(Self::parts) {
            if !parts.contains(part) {
                parts.push(part.clone());
            }
        }
        <[Self; 1]>::try_from(parts).map_or_else(Self::All, |[only]| only)
    }

    pub fn parts(&self) -> &[Self] {
        match self {
            Self::All(parts) => parts,
            one => std::slice::from_ref(one),
        }
    }

    /// The one path that it names.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::Write(path) | Self::Delete(path) | Self::Scope(path) => {
                Some(path)
            }
            Self::Rule(_) | Self::Command(_) | Self::System | Self::Host(_) | Self::All(_) => None,
        }
    }

    /// The same kind of grant, for another path.
    pub fn at(&self, path: PathBuf) -> Self {
        match self {
            Self::File(_) => Self::File(path),
            Self::Write(_) => Self::Write(path),
            Self::Delete(_) => Self::Delete(path),
            Self::Scope(_) => Self::Scope(path),
            Self::Rule(_) | Self::Command(_) | Self::System | Self::Host(_) | Self::All(_) => {
                self.clone()
            }
        }
    }

    /// As arguments of `edward run`.
    pub fn arguments(&self) -> Vec<&OsStr> {
        let (flag, value): (&str, &OsStr) = match self {
            Self::Rule(id) => ("--allow", id.as_ref()),
            Self::Command(command) => ("--allow-command", command.as_ref()),
            Self::File(path) => ("--allow-file", path.as_ref()),
            Self::Write(path) => ("--allow-write", path.as_ref()),
            Self::Delete(path) => ("--allow-delete", path.as_ref()),
            Self::Scope(path) => ("--scope", path.as_ref()),
            Self::Host(host) => ("--allow-host", host.as_ref()),
            Self::System => return vec!["--allow-system".as_ref()],
            Self::All(parts) => return parts.iter().flat_map(Self::arguments).collect(),
        };
        vec![flag.as_ref(), value]
    }

    /// The reverse of [`Self::arguments`]. Other flags are left out.
    pub fn from_arguments(words: impl IntoIterator<Item = String>) -> Vec<Self> {
        let (mut words, mut grants) = (words.into_iter(), Vec::new());
        while let Some(flag) = words.next() {
            let make: fn(String) -> Self = match flag.as_str() {
                "--allow" => Self::Rule,
                "--allow-command" => Self::Command,
                "--allow-file" => |path| Self::File(path.into()),
                "--allow-write" => |path| Self::Write(path.into()),
                "--allow-delete" => |path| Self::Delete(path.into()),
                "--allow-host" => Self::Host,
                "--scope" => |path| Self::Scope(path.into()),
                other => {
                    grants.extend((other == "--allow-system").then_some(Self::System));
                    continue;
                }
            };
            grants.extend(words.next().map(make));
        }
        grants
    }
}

/// As the flags of `edward run`, quoted for a shell.
impl fmt::Display for Grant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&text::shell_join(&self.arguments()))
    }
}
