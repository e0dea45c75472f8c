//! The state folder, and finding runs in it.

mod trust;

use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use edward_core::text;

use crate::error::{Doing, if_present};
use crate::{Error, LiveRun, Liveness, Result, Run, RunInfo, private};

/// Holds the number of the run that started last.
const SEQUENCE: &str = "sequence";
/// In a run's folder.
pub(crate) const CHECKS: &str = "checks";

#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
}

impl Home {
    /// `EDWARD_HOME`, else `$XDG_STATE_HOME/edward`, else `~/.local/state/edward`. Makes nothing.
    pub fn locate() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let state = || {
            (variable("XDG_STATE_HOME").filter(|path| path.is_absolute()))
                .or_else(|| Some(env::home_dir()?.join(".local/state")))
        };
        let path = variable("EDWARD_HOME").or_else(|| Some(state()?.join("edward")));
        Ok(Self::at(path.ok_or(Error::NoHome)?))
    }

    pub fn at(path: impl AsRef<Path>) -> Self {
        let path = std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().to_owned());
        let real = path.ancestors().find_map(|known| {
            let rest = path.strip_prefix(known).ok()?;
            Some(known.canonicalize().ok()?.components().chain(rest.components()).collect())
        });
        Self { path: real.unwrap_or(path) }
    }

    /// The state folder in which each attempt of this run's done checks is a run.
    pub fn of_checks(run: &Run) -> Self {
        Self { path: run.folder.join(CHECKS) }
    }

    /// Absolute and free of symlinks, as the paths in events are.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a private folder in the state folder, or the state folder itself.
    pub fn make_folder(&self, folder: &Path) -> Result<()> {
        private::folder().recursive(true).create(folder).map_err(|cause| self.unwritable(cause))
    }

    pub(crate) fn unwritable(&self, cause: std::io::Error) -> Error {
        Error::Unwritable { path: self.path.clone(), cause }
    }

    pub(crate) fn runs_folder(&self) -> PathBuf {
        self.path.join("runs")
    }

    /// The folder of the run with this very id, even if its description is damaged.
    pub fn folder_of(&self, id: &str) -> Option<PathBuf> {
        Some(self.runs_folder().join(Path::new(id).file_name()?)).filter(|it| Run::is_in(it))
    }

    pub fn create_run(&self, info: RunInfo) -> Result<LiveRun> {
        LiveRun::create(self, info)
    }

    pub(crate) fn next_sequence(&self) -> Result<u64> {
        let path = self.path.join(SEQUENCE);
        let file = private::file().read(true).write(true).create(true).open(&path);
        let mut file = file.map_err(|cause| self.unwritable(cause))?;
        file.lock().doing("lock", &path)?;
        let mut text = String::new();
        let last = match file.read_to_string(&mut text).ok().and_then(|_| text.trim().parse().ok())
        {
            Some(last) => last,
            None => self.runs()?.last().map_or(0, |run| run.sequence),
        };
        let next = u64::saturating_add(last, 1);
        let written = file.write_all_at(format!("{next:020}\n").as_bytes(), 0);
        // A process forked meanwhile shares the lock, so closing the file would not end it.
        written.and(file.unlock()).map_err(|cause| self.unwritable(cause))?;
        Ok(next)
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        let folder = self.runs_folder();
        let entries = if_present(fs::read_dir(&folder)).doing("list", &folder)?;
        // One run that is damaged, or still being made, must not hide the others.
        let mut runs: Vec<Run> = (entries.into_iter().flatten().flatten())
            .filter_map(|entry| Run::open(&entry.path()).ok())
            .collect();
        runs.sort_by(|a, b| (a.sequence, &a.id).cmp(&(b.sequence, &b.id)));
        Ok(runs)
    }

    /// The folders that [`Self::runs`] leaves out, each with the cause.
    pub fn damaged_runs(&self) -> Vec<(PathBuf, Error)> {
        let is_being_made =
            |folder: &Path| fs::File::open(folder).is_ok_and(|it| it.try_lock_shared().is_err());
        let entries = fs::read_dir(self.runs_folder()).into_iter().flatten().flatten();
        let folders = entries.map(|entry| entry.path());
        (folders.filter(|folder| Run::is_in(folder) && !is_being_made(folder)))
            .filter_map(|folder| Run::open(&folder).err().map(|error| (folder, error)))
            .collect()
    }

    /// `wanted` is an id, a name or a unique prefix of an id. Without it: the workspace's live
    /// run, else its latest. A name means another workspace's run only if this one has none by it.
    pub fn find_run(&self, wanted: Option<&str>, workspace: &Path) -> Result<Run> {
        let runs = self.runs()?;
        let workspace = workspace.canonicalize().unwrap_or_else(|_| workspace.to_owned());
        let Some(wanted) = wanted else {
            return live_or_latest(made_in(&workspace, &runs))?
                .ok_or_else(|| request(format!("no run was made in {}", text::path(&workspace))));
        };
        let (named, others): (Vec<_>, Vec<_>) = (runs.into_iter())
            .partition(|run| run.id == wanted || run.info.name.as_deref() == Some(wanted));
        if let Some(run) = live_or_latest(made_in(&workspace, &named))? {
            return Ok(run);
        }
        if let Some(run) = live_or_latest(named.clone())? {
            let is_alone = named.iter().all(|other| other.info.workspace == run.info.workspace);
            if is_alone || run.liveness == Liveness::Live {
                return Ok(run);
            }
            return Err(ambiguous(&format!("in other workspaces are named {wanted:?}"), &named));
        }
        let mut matching = others;
        matching.retain(|run| !wanted.is_empty() && run.id.starts_with(wanted));
        if matching.len() > 1 {
            return Err(ambiguous(&format!("start with {wanted:?}"), &matching));
        }
        matching.pop().ok_or_else(|| request(format!("no run has the id or name {wanted:?}")))
    }
}

fn made_in(workspace: &Path, runs: &[Run]) -> Vec<Run> {
    let nearest = (workspace.ancestors())
        // A run with `--workspace` above a plain folder is that folder's run too.
        .take(if workspace.join(".git").exists() { 1 } else { usize::MAX })
        .find(|folder| runs.iter().any(|run| run.info.workspace == *folder));
    runs.iter().filter(|run| Some(&*run.info.workspace) == nearest).cloned().collect()
}

fn live_or_latest(runs: Vec<Run>) -> Result<Option<Run>> {
    let (mut live, mut over): (Vec<_>, Vec<_>) =
        runs.into_iter().partition(|run| run.liveness == Liveness::Live);
    if live.len() > 1 {
        return Err(ambiguous("are live", &live));
    }
    Ok(live.pop().or_else(|| over.pop()))
}

fn ambiguous(what: &str, runs: &[Run]) -> Error {
    let ids: Vec<&str> = runs.iter().rev().take(5).map(|run| run.id.as_str()).collect();
    request(format!(
        "{} runs {what}, so name one by its id, such as {}",
        runs.len(),
        ids.join(", ")
    ))
}

fn request(problem: String) -> Error {
    Error::Request(format!("{problem}; `edward ps --all` lists the runs"))
}
