//! Takes a run back.
//!
//! `rewind` reads the change log backwards over a model of the disk, `plan` compares the result
//! with the disk, and `apply` makes the disk match. Undo logs its own changes as the run did, so
//! what it overwrites is saved, and a later undo starts by reading those backwards: that is how
//! an interrupted undo is finished, and how `Point::BeforeUndo` takes one back.

mod apply;
mod databases;
mod diff;
mod disk;
mod folders;
mod history;
mod later;
mod open_files;
mod plan;
mod recorder;
mod rewind;
mod tree;

use std::fs::File;
use std::path::PathBuf;

use edward_core::{StepId, text};

pub use self::diff::{Diff, Difference, Version};
use self::disk::Disk;
use self::history::History;
use self::plan::Plan;
use self::recorder::UndoRecorder;
use self::tree::Tree;
use crate::error::Doing;
use crate::{Error, Liveness, Result, Run, gc, git, private};

const FILE: &str = "undo.jsonl";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Point {
    #[default]
    BeforeRun,
    BeforeStep(StepId),
    /// As the files were before the run was first undone.
    BeforeUndo,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub to: Point,
    /// Overwrites what changed since the run.
    pub force: bool,
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Restore(PathBuf),
    Remove(PathBuf),
    Move {
        from: PathBuf,
        to: PathBuf,
    },
    /// Only the mode, the owner or an extended attribute differs.
    Attributes(PathBuf),
}

/// Why a file stays as it is, though nothing else changed it and it was saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    /// Its saved copy does not have the hash that it was saved with.
    Damaged,
    Expired,
    /// A process has its database open.
    InUse,
    /// Its database does not fit on the disk.
    NoRoom,
    /// Another file of its database, or of its repository, cannot go back.
    BelongsWithAnother,
    /// The run moved it, and it has to stay in its new place.
    KeptElsewhere,
    /// It is part of a checkout or a repository that someone else has worked in.
    GoesWithGit,
    /// Another file could not be restored, and this one may hold all that is left of it.
    MayHoldOnlyCopy,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub changes: Vec<Change>,
    /// Changed since the run, or put by something else in a folder that the run made.
    pub kept: Vec<PathBuf>,
    /// Past a limit when the run changed it, or gone since.
    pub not_saved: Vec<PathBuf>,
    /// Restored from a hard link that a process with the file open wrote to afterwards.
    pub doubtful: Vec<PathBuf>,
    /// Written with no copy and then removed, so restored as it was when it was removed.
    pub later: Vec<PathBuf>,
    /// Cut back to its length, with no copy to show that a mapping left its earlier bytes alone.
    pub unchecked: Vec<PathBuf>,
    pub left: Vec<(PathBuf, Why)>,
    /// Each with the cause.
    pub failed: Vec<(PathBuf, String)>,
    pub git: git::Report,
}

impl Report {
    /// Whether every file in undo's scope is, for certain, as it was.
    pub fn is_complete(&self) -> bool {
        let Self { changes: _, kept, not_saved, doubtful, later, unchecked, left, failed, git: _ } =
            self;
        [kept, not_saved, doubtful, later, unchecked].iter().all(|paths| paths.is_empty())
            && left.is_empty()
            && failed.is_empty()
    }
}

/// An undo that is planned and has changed no file yet.
pub struct Undo {
    plan: Plan,
    git: git::Undo,
    _lock: File,
}

impl Undo {
    pub fn plan(run: &Run, options: Options) -> Result<Self> {
        check(run, options)?;
        let lock = lock(run)?;
        let history = History::read(run, options.to)?;
        if let Point::BeforeStep(step) = options.to {
            history::check_step_exists(run, step, history.last_step)?;
        }
        let recorder =
            (!options.dry_run).then(|| UndoRecorder::open(run, history.last_saved)).transpose()?;
        let disk = Disk::new(recorder).doing("examine", "/".as_ref())?;
        let mut tree = Tree::new(disk);
        rewind::rewind(&mut tree, &history, options.force);
        let git = git::Undo::plan(run, options)?;
        let mut plan = Plan::new(tree, &history, &git.claims(), options.force);
        plan.report.git = git.report();
        Ok(Self { plan, git, _lock: lock })
    }

    pub fn report(&self) -> &Report {
        &self.plan.report
    }

    /// Changes the files and then the repositories, unless this is a dry run.
    pub fn apply(self) -> Result<Report> {
        let files = apply::apply(self.plan)?;
        Ok(Report { git: self.git.apply(), ..files })
    }
}

fn check(run: &Run, options: Options) -> Result<()> {
    let Run { id, info, .. } = run;
    let problem = if run.liveness == Liveness::Live {
        format!("run {id} is still live; wait for it, or end it with `edward cancel {id}`")
    } else if !info.workspace.canonicalize().is_ok_and(|real| real == info.workspace) {
        let workspace = text::path(&info.workspace);
        format!("the workspace of run {id}, {workspace}, is gone or moved; put it back first")
    } else if run.folder.join(gc::PRUNED).exists() && !options.force {
        format!("`edward gc` removed the files that run {id} saved; --force undoes the rest")
    } else {
        return Ok(());
    };
    Err(Error::Request(problem))
}

/// Keeps two undos, or an undo and `gc`, out of each other's way.
pub(crate) fn lock(run: &Run) -> Result<File> {
    let path = run.folder.join("undo.lock");
    let file = private::file().append(true).create(true).open(&path).doing("open", &path)?;
    match file.try_lock() {
        Err(std::fs::TryLockError::WouldBlock) => {
            Err(Error::Request(format!("run {} is being undone; wait for that to end", run.id)))
        }
        other => other.doing("lock", &path).map(|()| file),
    }
}
