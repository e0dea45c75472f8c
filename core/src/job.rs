//! What one run of a job hands on to the next.

use std::path::PathBuf;

use crate::FileId;

/// How a file stood when the job left it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// A known agent, or one of its commands, made or changed it.
    pub by_agent: bool,
    /// The job itself had added it to git.
    pub was_tracked: bool,
}

/// A file or a folder that is the job's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Artifact {
    pub path: PathBuf,
    pub file: FileId,
    pub provenance: Provenance,
}
