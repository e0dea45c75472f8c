//! What a supervised process attempts.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::net::Connection;
use crate::{FileKind, Target};

/// A process or thread id, as the supervisor sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pid(pub i32);

impl fmt::Display for Pid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitStatus {
    Code(i32),
    Signal(i32),
}

impl ExitStatus {
    /// The number that a shell would put in `$?`.
    pub fn shell_code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal,
        }
    }

    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}

/// An attempt: a call that continues may still fail, and its result is not seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub process: Pid,
    /// A thread's next event proves that its previous call is over.
    pub thread: Pid,
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exec {
    /// The real path of the file to run; for a `#!` script, the script.
    pub program: PathBuf,
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    InPlace,
    Append,
    /// `O_RDWR | O_APPEND`. Writes append, but a mapping can change the earlier bytes.
    ReadAppend,
    /// `O_TRUNC`, `truncate` or `ftruncate`, down or up to this length.
    Truncate(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    Mode,
    Owner,
    Extended,
}

/// Calls that are bound to fail (no such file, exists already) make no event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    Exec(Exec),
    /// Makes something where nothing is: an open with `O_CREAT`, `mkdir`, `symlink` or `mknod`.
    Create {
        target: Target,
        kind: FileKind,
    },
    /// Opens something that exists for writing, or truncates it.
    Write {
        target: Target,
        mode: WriteMode,
    },
    /// `unlink` or `rmdir`.
    Remove {
        target: Target,
    },
    /// `to` has facts where the rename replaces it or, with `exchange`, swaps with it.
    Rename {
        from: Target,
        to: Target,
        exchange: bool,
    },
    /// A hard link. `from` has no links where it is an `O_TMPFILE` file.
    Link {
        from: Target,
        to: Target,
    },
    SetAttribute {
        target: Target,
        attribute: Attribute,
    },
    Connect(Connection),
    /// Opens a hidden file for reading. No other read is an event.
    Read {
        target: Target,
    },
    /// Signals, traces or sets limits on a process that is not the run's own.
    ReachOutside {
        process: Pid,
        is_supervisor: bool,
    },
    /// The caller's memory or working directory cannot be read, so the call is unknown.
    Unreadable,
}

impl Operation {
    /// The file acted on; for a rename or a link, its new name.
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Create { target, .. }
            | Self::Write { target, .. }
            | Self::Remove { target }
            | Self::SetAttribute { target, .. }
            | Self::Rename { to: target, .. }
            | Self::Link { to: target, .. } => Some(target),
            Self::Exec(_)
            | Self::Read { .. }
            | Self::Connect(_)
            | Self::ReachOutside { .. }
            | Self::Unreadable => None,
        }
    }
}
