//! What the rules say of a command.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::files::Clean;

/// Gives an enum its names, for `Display` and `FromStr` alike.
macro_rules! named {
    ($type:ident { $($variant:ident => $name:literal),+ $(,)? }) => {
        impl $type {
            pub const NAMES: &[&str] = &[$($name),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(name: &str) -> Result<Self, String> {
                match name {
                    $($name => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of {}", Self::NAMES.join(", "))),
                }
            }
        }
    };
}

/// How grave a hit is, by its impact and by whether it can be undone.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Recorded, and allowed.
    Info,
    /// Needs a person: the verdict is `confirm`.
    Warn,
    /// Refused.
    Block,
}

named!(Level { Info => "info", Warn => "warn", Block => "block" });

/// The kind of harm.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Destructive,
    Privilege,
    ExternalSend,
    PromptInjection,
    Other,
}

named!(Category {
    Destructive => "destructive",
    Privilege => "privilege",
    ExternalSend => "external_send",
    PromptInjection => "prompt_injection",
    Other => "other",
});

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    Confirm,
    Block,
}

named!(Verdict { Allow => "allow", Confirm => "confirm", Block => "block" });

impl Verdict {
    /// The exit code of `check` and `scan`.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Allow => 0,
            Self::Confirm => 1,
            Self::Block => 4,
        }
    }
}

/// The lowest level that gives each verdict, and so each exit code, of `check`, `scan` and `hook`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExitThresholds {
    /// From this level on, the verdict is `confirm` and the exit code 1.
    pub confirm: Level,
    /// From this level on, the verdict is `block` and the exit code 4.
    pub block: Level,
}

impl Default for ExitThresholds {
    fn default() -> Self {
        Self { confirm: Level::Warn, block: Level::Block }
    }
}

impl ExitThresholds {
    pub fn verdict(self, level: Level) -> Verdict {
        match level {
            _ if level >= self.block => Verdict::Block,
            _ if level >= self.confirm => Verdict::Confirm,
            _ => Verdict::Allow,
        }
    }
}

/// What a command would do to files. Whoever can see them has the last word on the hit.
///
/// From `check_exec`, directories and file paths are absolute, with no link or `..` resolved.
/// From `check` they are as the text gives them, after any `cd` in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    DeletesTrees(Vec<PathBuf>),
    /// Git, run in `directory`, throws away uncommitted changes. `paths` start at `directory`,
    /// and the first may turn out to be a revision. With none, it is the whole work tree.
    /// `revision` is where `reset`, `switch` or `restore` takes it, unless that is HEAD.
    DiscardsChanges {
        directory: PathBuf,
        paths: Vec<PathBuf>,
        revision: Option<String>,
    },
    /// `git clean` in `directory`. `paths` start there; with none, it is `directory`.
    CleansUntracked {
        directory: PathBuf,
        paths: Vec<PathBuf>,
        clean: Clean,
    },
    ForcesPush(crate::files::Push),
    /// Deletes backups. These are the local paths that may be its repository.
    PrunesBackups(Vec<PathBuf>),
    ReadsSecrets(Vec<PathBuf>),
    /// Wipes data within one file, a SQLite database or a disk image. The hit stands unless the
    /// run made that file.
    WipesFile(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    pub rule_id: String,
    pub category: Category,
    pub level: Level,
    /// What the command does, and the command, on one line with secrets masked.
    pub reason: String,
    pub safer_way: String,
    pub effect: Option<Effect>,
}

/// The gravest hit comes first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub verdict: Verdict,
    pub hits: Vec<Hit>,
}

impl Report {
    /// The first hit of each rule.
    pub fn distinct_hits(&self) -> Vec<&Hit> {
        let mut distinct: Vec<&Hit> = Vec::new();
        for hit in &self.hits {
            if distinct.iter().all(|earlier| earlier.rule_id != hit.rule_id) {
                distinct.push(hit);
            }
        }
        distinct
    }

    /// The object that `check --json` prints.
    pub fn to_json(&self, command: &str) -> serde_json::Value {
        let hits = self.distinct_hits();
        let column =
            |field: fn(&Hit) -> &str| hits.iter().map(|hit| field(hit)).collect::<Vec<_>>();
        serde_json::json!({
            "verdict": self.verdict,
            "reasons": column(|hit| &hit.reason),
            "rule_ids": column(|hit| &hit.rule_id),
            "command": command,
            "levels": column(|hit| hit.level.name()),
            "safer_ways": column(|hit| &hit.safer_way),
        })
    }
}
