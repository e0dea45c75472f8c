//! Prunes saved files. Receipts and journals stay.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::changes::store;
use crate::error::{Doing, if_present};
use crate::{Home, Liveness, Result, Run, git, private, undo};

/// An empty file that tells undo why the saved files are missing.
pub(crate) const PRUNED: &str = "pruned";
/// Where a run keeps what it saved.
const FOLDERS: [&str; 3] = [store::FOLDER, git::FOLDER, crate::home::CHECKS];

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Counted from the last time that the run, or an undo of it, saved a file.
    pub max_age: Duration,
    pub max_bytes: u64,
    pub dry_run: bool,
}

#[derive(Clone, Debug)]
pub struct Holding {
    pub run_id: String,
    pub files: usize,
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub struct Report {
    pub pruned: Vec<Holding>,
    pub kept: Vec<Holding>,
}

impl Home {
    /// Removes the saved files of whole runs: those past the age, then the oldest until the rest
    /// fit. A run that is live or being undone is left alone.
    pub fn gc(&self, options: Options) -> Result<Report> {
        let runs = self.runs()?;
        let mut held: Vec<_> = runs.iter().filter_map(|run| Some((run, holding(run)?))).collect();
        held.sort_by_key(|(_, (saved_at, _))| *saved_at);
        let mut total: u64 = held.iter().map(|(_, (_, holding))| holding.bytes).sum();
        let mut report = Report::default();
        for (run, (saved_at, holding)) in held {
            let is_due = total > options.max_bytes
                || saved_at.elapsed().unwrap_or_default() >= options.max_age;
            if is_due && run.liveness != Liveness::Live && (options.dry_run || prune(run)?) {
                total -= holding.bytes;
                report.pruned.push(holding);
            } else {
                report.kept.push(holding);
            }
        }
        Ok(report)
    }
}

fn holding(run: &Run) -> Option<(SystemTime, Holding)> {
    let folders = FOLDERS.map(|name| run.folder.join(name));
    let saved_at = folders.iter().filter_map(|it| it.metadata().ok()?.modified().ok()).max()?;
    let mut holding = Holding { run_id: run.id.clone(), files: 0, bytes: 0 };
    for (files, bytes) in folders.iter().map(|folder| measure(folder)) {
        holding.files += files;
        holding.bytes += bytes;
    }
    Some((saved_at, holding))
}

/// How many files are below a folder, and the space that they take.
pub(crate) fn measure(top: &Path) -> (usize, u64) {
    let (mut files, mut bytes, mut folders) = (0, 0, vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(is) if is.is_dir() => folders.push(entry.path()),
                Ok(is) => (files, bytes) = (files + 1, bytes + is.blocks() * 512),
                Err(_) => {}
            }
        }
    }
    (files, bytes)
}

fn prune(run: &Run) -> Result<bool> {
    // On a full disk even an empty file may fail, and that is when pruning is most wanted.
    let _lock = match undo::lock(run) {
        Err(error) if error.is_usage() => return Ok(false),
        other => other.ok(),
    };
    let mark = run.folder.join(PRUNED);
    let leave_mark = || private::file().append(true).create(true).open(&mark);
    let _ = leave_mark();
    for folder in FOLDERS.map(|name| run.folder.join(name)) {
        if_present(fs::remove_dir_all(&folder)).doing("remove", &folder)?;
    }
    leave_mark().doing("write", &mark)?;
    Ok(true)
}
