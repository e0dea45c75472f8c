//! Saves what a call is about to change.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use edward_core::{FileFacts, FileId, FileKind, Operation, StepId};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::earlier::Recent;
use super::entry::Entry;
use super::heartbeat::Heartbeat;
use super::log::Log;
use super::record::{Look, Place, Record, Saved, Was};
use super::store::{self, Store};
use super::strays::Strays;
use super::{Care, FILE, Limits, Recorded, Stakes};
use crate::error::if_present;
use crate::{Result, Run};

const MAX_SPARE_BYTES: u64 = 256 << 10;

pub struct Recorder {
    pub git: crate::git::Recorder,
    pub(super) workspace: PathBuf,
    pub(super) store: Store,
    pub(super) limits: Limits,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub log: Log,
    /// Where in the log each recent step began.
    pub step_starts: VecDeque<(StepId, u64)>,
    pub epoch: Epoch,
    pub saved_bytes: u64,
    /// No higher number in the store is a hard link.
    pub last_link: u64,
    pub strays: Strays,
    pub recent: Recent,
    /// Paths whose last state `finish` writes down.
    pub touched: FxHashSet<PathBuf>,
    /// The uncovered folders that were made last. What is made in them needs no record.
    pub uncovered: VecDeque<PathBuf>,
    /// Found files that were appended to or renamed, of which `finish` keeps a copy.
    pub spares: FxHashSet<PathBuf>,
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
        let state = State {
            log: Log::open(run.folder.join(log))?,
            step_starts: VecDeque::new(),
            epoch: Epoch::default(),
            saved_bytes: 0,
            last_link: 0,
            strays: Strays::default(),
            recent: Recent::default(),
            touched: FxHashSet::default(),
            uncovered: VecDeque::new(),
            spares: FxHashSet::default(),
            heartbeat: None,
            finished: false,
        };
        let (workspace, store) = (run.info.workspace.clone(), Store::open(&run.folder));
        Ok(Self {
            git: crate::git::Recorder::new(run),
            workspace,
            store,
            limits,
            state: Mutex::new(state),
        })
    }

    /// Records the call if that takes no copy. Call it before the call continues, for every
    /// operation on a file, those with `Care::Ignore` too.
    pub fn try_record(
        &self,
        step: StepId,
        operation: &Operation,
        stakes: Stakes,
    ) -> Result<Recorded> {
        self.enter(step, operation, stakes, false)
    }

    /// As `try_record`, but copies where it must. Other threads can record meanwhile.
    pub fn record(&self, step: StepId, operation: &Operation, stakes: Stakes) -> Result<Recorded> {
        self.enter(step, operation, stakes, true)
    }

    fn enter(
        &self,
        step: StepId,
        operation: &Operation,
        stakes: Stakes,
        may_copy: bool,
    ) -> Result<Recorded> {
        if !self.git.before(step, operation, may_copy)? {
            return Ok(Recorded::NeedsCopy);
        }
        let state = self.state.lock();
        let mut entry = Entry { recorder: self, state, step, may_copy, outcome: Recorded::Done };
        entry.record(operation, stakes)?;
        Ok(match entry.outcome {
            Recorded::TooLarge if !stakes.target.is_found() => Recorded::Done,
            outcome => outcome,
        })
    }

    /// Writes down how the run left its files. Call it once no process of the run is left.
    pub fn finish(&self) -> Result<()> {
        let state = &mut *self.state.lock();
        if std::mem::replace(&mut state.finished, true) {
            return Ok(());
        }
        state.heartbeat = None;
        for number in 1..=state.last_link {
            // A link that stays shared is still the best that there is.
            let _ = self.store.detach(number);
        }
        for path in state.spares.drain() {
            if let Some(spare) = self.spare(&path) {
                state.log.hold(&Record::Spare(spare))?;
            }
        }
        for path in state.touched.drain() {
            self.left(&path).map_or(Ok(()), |left| state.log.hold(&left))?;
        }
        state.log.write(&end())
    }

    /// A length or a new name restores a file only until someone overwrites it.
    fn spare(&self, path: &Path) -> Option<Was> {
        let facts = FileFacts::from(&path.symlink_metadata().ok()?);
        if facts.kind != FileKind::File || facts.size > MAX_SPARE_BYTES {
            return None;
        }
        let copy = self.store.copy(&store::open_to_read(path).ok()?, facts.size).ok()?;
        Some(Was { saved: Some(Saved::Copy(copy)), ..Was::from(&facts) })
    }

    /// `None` where the path cannot be looked at, as in a folder that the run locked.
    fn left<'a>(&self, path: &'a Path) -> Option<Record<'a>> {
        let is = if_present(path.symlink_metadata()).ok()?;
        let is = is.map(|is| Look::from(&FileFacts::from(&is)));
        Some(Record::Left { path: Place::new(path, &self.workspace), is })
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

fn end() -> Record<'static> {
    Record::End { at_ns: Timestamp::now().as_nanosecond() as i64 }
}
