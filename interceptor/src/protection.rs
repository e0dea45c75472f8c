//! What was asked of the kernel, and what it gave.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

/// An enum whose variants are spelled as words on the command line.
macro_rules! words {
    ($name:ident { $($variant:ident = $word:literal),+ }) => {
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(match self { $(Self::$variant => $word),+ })
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of: {}", [$($word),+].join(", "))),
                }
            }
        }
    };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BackendChoice {
    /// seccomp-notify, else ptrace.
    #[default]
    Auto,
    Notify,
    Ptrace,
}
words!(BackendChoice { Auto = "auto", Notify = "notify", Ptrace = "ptrace" });

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FloorChoice {
    /// Landlock, where it does not break honest work.
    #[default]
    Auto,
    Require,
    Off,
}
words!(FloorChoice { Auto = "auto", Require = "require", Off = "off" });

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    Notify,
    Ptrace,
}
words!(Backend { Notify = "notify", Ptrace = "ptrace" });

/// Protection that the kernel could not give.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gap {
    pub id: &'static str,
    pub lost: String,
    /// What would close the gap.
    pub mend: &'static str,
}

impl Gap {
    pub(crate) fn new(id: &'static str, lost: impl Into<String>, mend: &'static str) -> Self {
        Self { id, lost: lost.into(), mend }
    }
}

/// The protection in force for one run.
#[derive(Clone, Debug, Serialize)]
pub struct Protection {
    pub backend: Backend,
    /// Whether Landlock enforces the write roots.
    pub floor: bool,
    pub landlock_abi: u32,
    /// Whether there were files to hide, and the agent cannot read them.
    pub hidden: bool,
    pub gaps: Vec<Gap>,
}

/// What this run's kernel and Landlock sandbox allow.
#[derive(Clone, Copy)]
pub struct KernelCaps {
    pub has_sandbox: bool,
    pub copies_descriptors: bool,
    /// A signal cannot take a thread out of a call that the supervisor has received.
    pub holds_through_signals: bool,
}
