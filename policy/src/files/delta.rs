//! What the guard has to remember if a call goes ahead.

use std::path::PathBuf;

use edward_core::job::Provenance;
use edward_core::{FileFacts, FileId, Pid, StepId};

use super::outputs::Work;
use super::requests::Removals;
use super::roles::Process;
use super::tracker::Outcome;

/// Who makes a call.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub step: StepId,
    pub process: Pid,
    pub thread: Pid,
    /// A known agent itself or its housekeeping, as opposed to one of its tool calls.
    pub is_agent: bool,
}

#[derive(Debug)]
pub struct Delta {
    pub(super) caller: Caller,
    pub(super) changes: Vec<Change>,
}

#[derive(Debug)]
pub(super) enum Change {
    /// The process is about to become this.
    Exec(Process),
    /// What its new program is there to do, if it has a folder of its own.
    Works(Option<Work>),
    /// It is a known agent, whose task may ask for removals.
    StartsAgent(Option<Box<Removals>>),
    /// Something of the job's is about to be at the path.
    Placed(PathBuf),
    /// The run touches a file that an earlier run of its job left.
    Adopt(FileId, Provenance),
    /// This takes effect once the file system shows it.
    Expect(PathBuf, Outcome),
    /// A file is at the path again, so the one before it was replaced rather than lost.
    Recreated(PathBuf),
    CopiedFromFound(PathBuf),
    Disown(FileId),
    /// The user's file leaves the path.
    Vacate(PathBuf),
    /// A saved file leaves a place that undo otherwise ignores.
    Cover(PathBuf),
    /// A found file or folder goes, and comes back if a later refusal is about it.
    Removed(PathBuf),
    Lost(PathBuf),
    /// A found file goes after it was read, as the next item of a queue.
    Consumed(PathBuf),
    /// The caller does something other than removing files.
    Worked,
    OpenedSideFile(PathBuf),
    OpenedInPlace(FileFacts),
    /// What was judged of this folder no longer holds.
    ForgetFolder(PathBuf),
    /// The same, for all below it too.
    ForgetTree(PathBuf),
    ForgetGit,
}

impl Delta {
    pub fn none(caller: Caller) -> Self {
        Self { caller, changes: Vec::new() }
    }
}
