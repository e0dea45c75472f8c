//! Saves what a call is about to change.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use edward_core::backup::{BackupClass, SavePlan};
use edward_core::path::split;
use edward_core::{FileFacts, FileId, FileKind, Operation, StepId};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::copies::{Budget, Copies};
use super::earlier::Recent;
use super::entry::Entry;
use super::heartbeat::{Beat, Heartbeat};
use super::links::{self, Link};
use super::log::Log;
use super::original::Index;
use super::record::{LoggedPath, Look, Record, Saved, Was};
use super::store::{self, Store};
use super::strays::Strays;
use super::writers::{Cut, Writers};
use super::{FILE, Limits, Recorded};
use crate::error::if_present;
use crate::xattrs::Xattrs;
use crate::{Result, Run, expiry, fingerprints};

const MAX_SPARE_BYTES: u64 = 256 << 10;
/// The heartbeat must go on while files are put back under the lock.
const LOCK_PATIENCE: Duration = Duration::from_millis(50);

pub struct Recorder {
    pub git: crate::git::Recorder,
    pub(super) workspace: PathBuf,
    pub(super) store: Arc<Store>,
    pub(super) limits: Limits,
    pub(super) state: Arc<Mutex<State>>,
    pub(super) index: Mutex<Index>,
    run_folder: PathBuf,
    upkeep: Arc<Mutex<Upkeep>>,
    /// It records an undo, which keeps a log of its own for git.
    is_undo: bool,
}

/// What is done beside the run, so that little is left for its end.
#[derive(Default)]
struct Upkeep {
    fingerprints: fingerprints::Writer,
    expiry: Option<JoinHandle<()>>,
    is_over: bool,
}

impl Upkeep {
    fn beat(&mut self, run_folder: &Path) {
        if self.is_over {
            return;
        }
        self.fingerprints.catch_up(run_folder);
        if self.expiry.is_none() {
            let (thread, folder) =
                (thread::Builder::new().name("expiry".into()), run_folder.to_owned());
            self.expiry = thread.spawn(move || expiry::remove_due(&folder, 0)).ok();
        }
    }

    fn finish(&mut self, run_folder: &Path) {
        self.is_over = true;
        self.fingerprints.catch_up(run_folder);
        let _ = self.expiry.take().map(JoinHandle::join);
        expiry::after_run(run_folder);
    }
}

pub(super) struct State {
    pub log: Log,
    /// Where in the log each recent step began.
    pub step_starts: VecDeque<(StepId, u64)>,
    pub epoch: Epoch,
    pub budget: Budget,
    pub copies: Copies,
    pub links: Vec<Link>,
    /// Found files with a name that the guard may not know as theirs.
    pub aliased: FxHashSet<FileId>,
    /// Such names that the run made in places that are not covered. Undo does not bring them back.
    pub uncovered_names: Strays,
    pub strays: Strays,
    /// Where found files were renamed to, perhaps inside a folder of the run's own.
    pub carried: Strays,
    pub writers: Writers,
    pub recent: Recent,
    /// Paths whose last state `finish` writes down.
    pub touched: FxHashSet<OsString>,
    /// The uncovered folders that were made last. What is made in them needs no record.
    pub uncovered: VecDeque<PathBuf>,
    /// Found files that were appended to or renamed, of which `finish` keeps a copy.
    pub spares: FxHashSet<PathBuf>,
    /// The birth time of the oldest file that a call has changed.
    pub oldest_changed_ns: u64,
    pub heartbeat: Option<Heartbeat>,
    pub finished: bool,
}

/// The time since the highest step began. Undo never stops inside one, so a file is saved once
/// in each, whichever step touches it.
#[derive(Default)]
pub(super) struct Epoch {
    pub step: Option<StepId>,
    pub began_ns: u64,
    pub own_files_saved: u32,
    pub content_saved: FxHashSet<FileId>,
    pub length_saved: FxHashSet<FileId>,
    /// The folders made last, while they hold nothing that was moved into them.
    pub fresh_folders: VecDeque<PathBuf>,
}

impl Recorder {
    /// Starts no thread until the first change is recorded.
    pub fn create(run: &Run, limits: Limits) -> Result<Self> {
        Self::with_log(run, FILE, limits)
    }

    pub(crate) fn with_log(run: &Run, log: &str, limits: Limits) -> Result<Self> {
        let is_undo = log != FILE;
        let state = State {
            log: Log::open(run.folder.join(log))?,
            step_starts: VecDeque::new(),
            epoch: Epoch::default(),
            budget: Budget::new(limits.run_bytes),
            copies: Copies::default(),
            links: Vec::new(),
            aliased: FxHashSet::default(),
            uncovered_names: Strays::default(),
            strays: Strays::default(),
            carried: Strays::default(),
            // Undo looks at each file just before it changes it.
            writers: if is_undo { Writers::off() } else { Writers::default() },
            recent: Recent::default(),
            touched: FxHashSet::default(),
            uncovered: VecDeque::new(),
            spares: FxHashSet::default(),
            oldest_changed_ns: u64::MAX,
            heartbeat: None,
            finished: false,
        };
        let (workspace, store) = (run.info.workspace.clone(), Store::open(&run.folder).into());
        let (state, run_folder) = (Arc::new(Mutex::new(state)), run.folder.clone());
        Ok(Self {
            git: crate::git::Recorder::new(run),
            workspace,
            store,
            limits,
            state,
            index: Mutex::default(),
            run_folder,
            upkeep: Arc::default(),
            is_undo,
        })
    }

    /// Records the call if that takes no copy. Call it before the call continues, for every
    /// operation on a file, those with `BackupClass::Unsaved` too.
    pub fn try_record(
        &self,
        step: StepId,
        operation: &Operation,
        plan: SavePlan,
    ) -> Result<Recorded> {
        self.enter(step, operation, plan, false)
    }

    /// As `try_record`, but copies where it must. Other threads can record meanwhile.
    pub fn record(&self, step: StepId, operation: &Operation, plan: SavePlan) -> Result<Recorded> {
        self.enter(step, operation, plan, true)
    }

    fn enter(
        &self,
        step: StepId,
        operation: &Operation,
        plan: SavePlan,
        may_copy: bool,
    ) -> Result<Recorded> {
        let in_git =
            if self.is_undo { Ok(true) } else { self.git.before(step, operation, may_copy) };
        if let Ok(false) = in_git {
            return Ok(Recorded::NeedsCopy);
        }
        let mut state = self.state.lock();
        if plan != SavePlan::of(BackupClass::Unsaved) && !state.can_put_off_writers(operation, plan)
        {
            state.note_foreign_writes(&self.workspace);
        }
        if let Some(facts) = operation.target().and_then(|target| target.facts)
            && !matches!(facts.kind, FileKind::Directory | FileKind::CharDevice)
        {
            state.oldest_changed_ns = state.oldest_changed_ns.min(facts.id.born_ns);
        }
        let mut entry = Entry { recorder: self, state, step, may_copy, outcome: Recorded::Done };
        let result = entry.record(operation, plan).and(in_git);
        // Counted once, on the last try before the call continues.
        if may_copy || result.is_ok() && entry.outcome != Recorded::NeedsCopy {
            let was_hurried = entry.state.writers.open_files.has_waiting();
            entry.state.writers.expect(operation, plan);
            if !was_hurried {
                entry.state.hurry_for_open_files();
            }
        }
        result.map(|_| entry.outcome)
    }

    /// What tells of other processes' writes, for a caller that would not wait for it to close.
    pub fn inotify(&self) -> Option<Arc<OwnedFd>> {
        self.state.lock().writers.inotify()
    }

    /// Says that the next truncation of `path` is no open, and so that no close will follow it.
    pub fn note_cut(&self, path: &Path, cut: Cut) {
        self.state.lock().writers.note_cut(path, cut);
    }

    /// Keeps the log's time of change fresh, which tells undo when a lost run ended, and reads
    /// inotify between calls.
    pub(super) fn start_heartbeat(&self, log: &Log) -> Heartbeat {
        let (state, workspace) = (Arc::downgrade(&self.state), self.workspace.clone());
        let log = log.file.file.try_clone();
        let upkeep = (!self.is_undo).then(|| (Arc::clone(&self.upkeep), self.run_folder.clone()));
        let (store, mut last_pruned) = (Arc::clone(&self.store), 0);
        Heartbeat::start(move |beat| {
            if let Some(state) = state.upgrade()
                && let Some(mut state) =
                    state.try_lock_for(LOCK_PATIENCE).filter(|state| !state.finished)
            {
                state.note_foreign_writes(&workspace);
                state.writers.watch_open_files();
                state.note_foreign_writes(&workspace);
                state.hurry_for_open_files();
                if beat == Beat::Regular {
                    links::prune(&mut state, &store, &mut last_pruned);
                }
            }
            if beat == Beat::Early {
                return;
            }
            let _ = log.as_ref().map(|log| log.set_modified(SystemTime::now()));
            if let Some((upkeep, run_folder)) = &upkeep {
                upkeep.lock().beat(run_folder);
            }
        })
    }

    /// Writes down how the run left its files. Call it once no process of the run is left.
    pub fn finish(&self) -> Result<()> {
        let state = &mut *self.state.lock();
        if std::mem::replace(&mut state.finished, true) {
            return Ok(());
        }
        state.heartbeat = None;
        state.note_foreign_writes(&self.workspace);
        state.writers.stop();
        self.settle_links(state)?;
        for (content, precaution) in state.copies.precautions() {
            if precaution.is_needless(content).is_some() {
                state.release(content, &precaution, &self.store)?;
            }
        }
        for path in state.spares.drain() {
            for record in self.spare(&path).into_iter().flatten() {
                state.log.hold(&record)?;
            }
        }
        self.hold_what_is_left(state)?;
        state.log.write(&end())?;
        if state.epoch.step.is_some() {
            self.upkeep.lock().finish(&self.run_folder);
        }
        Ok(())
    }

    fn hold_what_is_left(&self, state: &mut State) -> Result<()> {
        // One look at a folder that is gone stands for all that it held.
        let mut is_gone = FxHashMap::default();
        for path in state.touched.iter().map(Path::new) {
            let folder = split(path).map_or(path, |(folder, _)| folder);
            let left = match is_gone.get(folder.as_os_str()) {
                Some(true) => Some(Record::Left { path: self.place(path), is: None }),
                _ => self.left(path),
            };
            if let Some(Record::Left { is: None, .. }) = left {
                let look = || matches!(if_present(folder.symlink_metadata()), Ok(None));
                is_gone.entry(folder.as_os_str()).or_insert_with(look);
            }
            left.map_or(Ok(()), |left| state.log.hold(&left))?;
        }
        Ok(())
    }

    /// A length or a new name restores a file only until someone overwrites it.
    fn spare(&self, path: &Path) -> Option<[Record<'static>; 2]> {
        let facts = FileFacts::from(&path.symlink_metadata().ok()?);
        if facts.kind != FileKind::File || facts.size > MAX_SPARE_BYTES {
            return None;
        }
        let file = store::open_to_read(path).ok()?;
        let (copy, hash) = self.store.copy(&file, facts.size, false).ok()?;
        let (saved, xattrs) = (Some(Saved::Copy(copy)), Xattrs::if_any(path));
        let spare = Record::Spare(Was { saved, xattrs, ..Was::from(&facts) });
        Some([Record::sum(copy, facts.size, hash), spare])
    }

    /// `None` where the path cannot be looked at, as in a folder that the run locked.
    fn left<'a>(&self, path: &'a Path) -> Option<Record<'a>> {
        let is = if_present(path.symlink_metadata()).ok()?;
        let is = is.map(|is| Look::from(&FileFacts::from(&is)));
        Some(Record::Left { path: self.place(path), is })
    }

    pub(super) fn place<'p>(&self, path: &'p Path) -> LoggedPath<'p> {
        LoggedPath::new(path, &self.workspace)
    }

    pub(crate) fn note_left(&self, path: &Path) -> Result<()> {
        self.left(path).map_or(Ok(()), |left| self.state.lock().log.write(&left))
    }

    pub(crate) fn end_log(&self) -> Result<()> {
        self.state.lock().log.write(&end())
    }

    pub(crate) fn reserve(&self, last_saved: u64) {
        self.store.reserve(last_saved);
    }
}

impl State {
    /// Whether this call can be recorded without knowing of the latest writes by others.
    fn can_put_off_writers(&mut self, operation: &Operation, plan: SavePlan) -> bool {
        match operation {
            // Whoever wrote to a file of the run's own, undo has nothing to keep once it is removed.
            Operation::Remove { .. } => plan.target == BackupClass::Own,
            Operation::SetAttribute { target, .. } => {
                plan.target == BackupClass::Own
                    && target.facts.is_some_and(|it| it.id.born_ns > self.epoch.began_ns)
            }
            Operation::Create { target, .. } => {
                let folder = split(&target.path).map(|(folder, _)| folder.as_os_str());
                self.epoch.fresh_folders.iter().any(|fresh| Some(fresh.as_os_str()) == folder)
                    && self.writers.can_fall_behind(&target.path)
            }
            _ => false,
        }
    }

    fn hurry_for_open_files(&self) {
        if self.writers.open_files.has_waiting() {
            self.heartbeat.iter().for_each(Heartbeat::hurry);
        }
    }

    fn note_foreign_writes(&mut self, workspace: &Path) {
        self.writers.catch_up();
        while let Some((path, facts)) = self.writers.foreign.last() {
            let record =
                Record::Foreign { path: LoggedPath::new(path, workspace), is: facts.into() };
            // On a full disk it waits for the next try.
            if self.log.write(&record).is_err() {
                return;
            }
            self.writers.foreign.pop();
        }
    }
}

fn end() -> Record<'static> {
    Record::End { at_ns: Timestamp::now().as_nanosecond() as i64 }
}
