//! The change log and the saved files behind it.
//!
//! A record says what was at a path *before* a call, which is true whether the call then
//! succeeds, fails or is repeated. Reading the log backwards so gives any earlier state.

mod copies;
mod earlier;
mod entry;
mod heartbeat;
mod links;
mod log;
mod net;
mod open_files;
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
pub use self::writers::Cut;

pub(crate) const FILE: &str = "changes.jsonl";
pub(crate) const VERSION: u64 = 2;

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
