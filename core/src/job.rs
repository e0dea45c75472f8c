//! What one run of a job hands on to the next.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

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

/// What is stored of a job's earlier runs.
pub trait JobMemory: Send + Sync {
    /// Whether one of them left anything at `path`.
    fn has_left(&self, path: &Path) -> bool;

    fn git_work(&self) -> GitWork;
}

/// What a job has done in git that is its own to take back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitWork {
    pub tips: Vec<PushedTip>,
    pub edits: Vec<Edit>,
}

/// A commit that the job pushed to a branch of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PushedTip {
    /// The remote's host and path.
    pub address: String,
    pub branch: String,
    pub commit: String,
    /// The newest commits in its history that are somebody else's, and on no other remote branch.
    pub others: Vec<String>,
    /// The git directory that this run pushed it from.
    #[serde(skip)]
    pub repository: PathBuf,
    /// A known agent's branch is its own for one run only.
    #[serde(skip)]
    pub by_agent: bool,
}

/// What the job made of a tracked file that held nobody's uncommitted changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub path: PathBuf,
    /// Git's id for the content.
    pub blob: String,
}
