//! The change log and the saved files behind it.
//!
//! A record says what was at a path *before* a call, which is true whether the call then
//! succeeds, fails or is repeated. Reading the log backwards so gives any earlier state.

mod copies;
mod earlier;
mod entry;
mod heartbeat;
mod log;
mod net;
mod original;
mod put_back;
pub(crate) mod record;
mod recorder;
mod save;
pub(crate) mod store;
mod strays;
mod writers;

pub use self::net::{ChangedFile, Net};
pub use self::put_back::PutBack;
pub use self::recorder::Recorder;

pub(crate) const FILE: &str = "changes.jsonl";
pub(crate) const VERSION: u64 = 2;

/// What a file is to undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Care {
    /// The run did not make it: always saved, or the caller is told that it cannot be.
    Found,
    /// A found file in a build folder that no tool has marked, or in a download cache. It is saved
    /// as `Found` is, but its copy may expire.
    Output,
    /// The run made it, or is making it: saved within `Limits::own_files_per_step`.
    Own,
    /// Outside what undo covers: regenerable, git's own, caches and scratch.
    Ignore,
}

impl Care {
    /// Whether the run did not make the file.
    pub fn is_found(self) -> bool {
        matches!(self, Self::Found | Self::Output)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stakes {
    /// The file acted on; `to` of a rename or link.
    pub target: Care,
    /// `from` of a rename or link.
    pub source: Care,
}

impl Stakes {
    pub fn of(care: Care) -> Self {
        Self { target: care, source: care }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Recorded {
    Done,
    /// A found file takes no hard link, and is past a size cap or cannot be read, so it is not
    /// saved. If the call goes ahead, undo says that it left the file out.
    TooLarge,
    /// Nothing was recorded. Call `Recorder::record` on a thread that may wait.
    NeedsCopy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// For one copy. A hard link to a found file has no limit.
    pub file_bytes: u64,
    /// For the copies of found files. Build outputs get as much again, and the run's own files half.
    pub run_bytes: u64,
    pub own_files_per_step: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { file_bytes: 512 << 20, run_bytes: 4 << 30, own_files_per_step: 1000 }
    }
}
