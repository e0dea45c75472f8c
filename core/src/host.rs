//! The questions that a decision may ask about the machine.
//!
//! A live run and the hook ask the real machine, a replay asks its log, and `check` has nobody to
//! ask. A host leaves out the questions that it cannot answer.

use std::path::{Component, Path, PathBuf};

use crate::job::{Provenance, PushedTip};
use crate::net::Connection;
use crate::outgoing::{Carried, Outgoing};
use crate::{FileFacts, FileId, Pid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer<T> {
    Known(T),
    Unknown,
}

use Answer::{Known, Unknown};

impl<T> Answer<T> {
    pub fn known(self) -> Option<T> {
        match self {
            Known(value) => Some(value),
            Unknown => None,
        }
    }

    pub fn or(self, assumed: T) -> T {
        self.known().unwrap_or(assumed)
    }
}

impl<T> From<Option<T>> for Answer<T> {
    fn from(known: Option<T>) -> Self {
        known.map_or(Unknown, Known)
    }
}

/// A commit that no reference would reach any more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DroppedCommit {
    pub id: String,
    /// The file that holds it, unless it is packed.
    pub loose_file: Option<FileId>,
    pub is_dated_after_launch: bool,
}

/// The branch on a remote that a push would move.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PushedBranch {
    /// Where git runs.
    pub directory: PathBuf,
    /// Its git directory, which all its work trees share.
    pub repository: PathBuf,
    /// The remote as git is told it, which may be an address with a token in it.
    pub remote: String,
    /// The remote's host and path.
    pub address: String,
    pub name: String,
    /// Where the push would move it.
    pub commit: String,
    /// Its remote-tracking branch's tip, which is what a lease expects.
    pub last_seen: Option<String>,
    /// The reflog of the local branch of that name, if that is what is pushed.
    pub log: Option<FileId>,
}

/// Whose commits a push sends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PushedHistory {
    /// The run made the newest.
    pub is_own_commit: bool,
    /// As [`PushedTip::others`].
    pub others: Vec<String>,
}

/// The files that a git command would reset.
pub struct ResetFiles<'a> {
    pub is_named: &'a dyn Fn(&Path) -> bool,
    /// Where a file was at launch, or `None` if the run made it.
    pub path_at_launch: &'a dyn Fn(&Path) -> Option<PathBuf>,
}

/// Paths are absolute. Only [`Host::real_path`] and [`Host::read`] follow a symlink at the end.
pub trait Host {
    /// What is at `path`, if anything.
    fn lookup(&self, _path: &Path) -> Answer<Option<FileFacts>> {
        Unknown
    }

    /// As [`Host::lookup`], where not knowing is as good as finding nothing.
    fn facts(&self, path: &Path) -> Option<FileFacts> {
        self.lookup(path).or(None)
    }

    /// `path` with `.`, `..` and symlinks resolved, as far as it exists.
    fn real_path(&self, path: &Path) -> PathBuf {
        let mut real = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => drop(real.pop()),
                part => real.push(part),
            }
        }
        real
    }

    fn list(&self, _folder: &Path) -> Answer<Vec<(PathBuf, FileFacts)>> {
        Unknown
    }

    /// The start of a regular file.
    fn read(&self, _path: &Path, _max_bytes: u64) -> Answer<Vec<u8>> {
        Unknown
    }

    /// Whether one of `marks` is anywhere in a regular file.
    fn holds_any(&self, _path: &Path, _marks: &[String]) -> bool {
        false
    }

    fn is_work_tree(&self, _folder: &Path) -> bool {
        false
    }

    /// The nearest work tree around `path`.
    fn work_tree_of<'p>(&self, _path: &'p Path) -> Answer<Option<&'p Path>> {
        Unknown
    }

    /// The git directory of a work tree whose `.git` is a file that points elsewhere.
    fn linked_git_directory(&self, _work_tree: &Path) -> Option<PathBuf> {
        None
    }

    /// The real folder in which git looks for this work tree's hooks.
    fn hooks_folder(&self, _work_tree: &Path) -> Option<PathBuf> {
        None
    }

    /// Whether `path` is in the index, or is a folder that holds something that is.
    fn tracks(&self, _work_tree: &Path, _path: &Path) -> Answer<bool> {
        Unknown
    }

    /// Whether `path` is in the commit that HEAD was on at launch.
    fn tracked_at_launch(&self, _work_tree: &Path, _path: &Path) -> Answer<bool> {
        Unknown
    }

    /// Whether the file holds just what that commit has for it.
    fn is_as_committed_at_launch(&self, _work_tree: &Path, _path: &Path) -> bool {
        false
    }

    /// Whether the file is as HEAD has it now.
    fn is_as_committed(&self, _work_tree: &Path, _path: &Path) -> bool {
        false
    }

    fn ignores(&self, _work_tree: &Path, _path: &Path, _is_folder: bool) -> Answer<bool> {
        Unknown
    }

    /// Whether git could give back what the file now holds.
    fn has_content_of(&self, _work_tree: &Path, _path: &Path) -> Answer<bool> {
        Unknown
    }

    /// One of `files` that held uncommitted changes before the run touched it.
    fn users_edit(&self, _work_tree: &Path, _files: &ResetFiles<'_>) -> Answer<Option<PathBuf>> {
        Unknown
    }

    /// What moving HEAD's branch to `revision` would leave unreachable, newest first.
    fn dropped_commits(&self, _work_tree: &Path, _revision: &str) -> Answer<Vec<DroppedCommit>> {
        Unknown
    }

    /// Each `remote.*.mirror` and `remote.*.push` of the repository around `directory`, as
    /// `key=value`, and the remote of a push that names none, as `remote.pushDefault`.
    fn push_settings(&self, _directory: &Path) -> Answer<Vec<String>> {
        Unknown
    }

    /// Where `git push REMOTE REFSPEC` leads, if it is to one branch.
    fn pushed_branch(
        &self,
        _directory: &Path,
        _remote: Option<&str>,
        _refspec: Option<&str>,
    ) -> Option<PushedBranch> {
        None
    }

    /// `earlier` are the job's pushes to this branch. `is_own` judges a commit that was made here.
    fn pushed_history(
        &self,
        _branch: &PushedBranch,
        _earlier: &[&PushedTip],
        _is_own: &dyn Fn(&DroppedCommit) -> bool,
    ) -> Option<PushedHistory> {
        None
    }

    /// Whether `commit` is in the history that the push sends.
    fn push_keeps(&self, _branch: &PushedBranch, _commit: &str) -> bool {
        false
    }

    /// Where the branch is now, if it exists, on a remote that lies on this machine.
    fn local_remote_tip(&self, _branch: &PushedBranch) -> Answer<Option<String>> {
        Unknown
    }

    /// The same for a remote elsewhere. It may take seconds, and uses no file that `is_writable`.
    fn ask_remote_tip(
        &self,
        _branch: &PushedBranch,
        _is_writable: &dyn Fn(&Path) -> bool,
    ) -> Answer<Option<String>> {
        Unknown
    }

    /// What the earlier runs of this job pushed to its own branches.
    fn earlier_pushes(&self) -> &[PushedTip] {
        &[]
    }

    /// Whether all that the tracked file has beyond its last commit is this job's doing.
    fn holds_jobs_edit(&self, _work_tree: &Path, _path: &Path) -> bool {
        false
    }

    /// Whether an earlier run of this job left anything at `path`, whatever is there now.
    fn was_left_by_job(&self, _path: &Path) -> bool {
        false
    }

    /// Whether an earlier run of this job left the file at `path`, and it has not changed since.
    fn left_by_job(&self, _path_at_launch: &Path, _path: &Path) -> Option<Provenance> {
        None
    }

    /// The secrets that a command would carry. `is_secret` says whether a secret file counts.
    fn secrets_in(
        &self,
        _outgoing: &Outgoing,
        _is_secret: &dyn Fn(&Path) -> bool,
    ) -> Answer<Carried> {
        Unknown
    }

    /// The credential stores that the process's step has read, other than for this peer.
    fn foreign_credentials(&self, _process: Pid, _connection: &Connection) -> Vec<PathBuf> {
        Vec::new()
    }

    /// An index or a repository may have changed, so remembered answers about git are stale.
    fn forget_git(&self) {}

    /// A number that changes when the process replaces its program.
    fn image(&self, _process: Pid) -> Answer<u64> {
        Unknown
    }

    /// What the process's standard output is, in the kernel's words: a path, or as `pipe:[7]`.
    fn output_of(&self, _process: Pid) -> Answer<PathBuf> {
        Unknown
    }

    /// The real paths of what the process holds open.
    fn open_paths(&self, _process: Pid) -> Answer<Vec<PathBuf>> {
        Unknown
    }

    /// Asks that [`Host::take_opened`] report on the files directly in `folder`.
    fn watch_opens(&self, _folder: &Path) {}

    /// The watched files that were opened since the last call.
    fn take_opened(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// Knows nothing.
pub struct EmptyHost;

impl Host for EmptyHost {}
