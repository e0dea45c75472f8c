//! What the logs of a run and of its undos say.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use edward_core::observation::Observation;
use edward_core::{FileFacts, FileId, FileKind, StepId, text};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Point;
use super::disk::Entry;
use super::tree::{Content, Stored};
use crate::changes::record::{Look, Record, Saved, Was};
use crate::changes::store::{self, Store};
use crate::changes::{self, VERSION};
use crate::lines::Records;
use crate::{Error, Result, Run, expiry};

/// How long after its last heartbeat a lost run may still have written.
const LOST_RUN_GRACE_NS: i64 = 1_000_000_000;

#[derive(Default)]
pub struct History {
    pub workspace: PathBuf,
    /// The records after the point to go back to, oldest first.
    pub records: Vec<Record<'static>>,
    /// Copies of small files as the run left them.
    pub spares: FxHashMap<FileId, Was>,
    pub last_saved: u64,
    /// Files whose saved copy has expired.
    pub expired: FxHashSet<FileId>,
    /// Files of which only the length was saved, though a mapping could change them.
    pub mappable: FxHashSet<FileId>,
    pub last_step: StepId,
    pub started_ns: i64,
    store: Store,
    sums: FxHashMap<u64, (u64, String)>,
    /// What other processes wrote to during the run, by path and by id, since either may change.
    foreign: (FxHashSet<PathBuf>, FxHashSet<FileId>),
    /// How files looked when an undo had restored them.
    restored: FxHashSet<Look>,
    ended_ns: i64,
    /// How files looked when edward last saw them.
    known: FxHashSet<Look>,
    /// Paths that were looked at as the run ended.
    left: FxHashSet<PathBuf>,
    /// Paths that an undo was changing when it was interrupted.
    half_done: FxHashSet<PathBuf>,
}

impl History {
    pub fn read(run: &Run, to: Point) -> Result<Self> {
        let mut history = Self {
            workspace: run.info.workspace.clone(),
            started_ns: run.started.as_nanosecond() as i64,
            store: Store::open(&run.folder),
            ..Self::default()
        };
        history.read_run(&run.folder.join(changes::FILE), to)?;
        history.read_undos(&run.folder.join(super::FILE))?;
        if run.folder.join(expiry::EXPIRED).exists() {
            let expires = |saved: &Saved| saved.number().is_some_and(store::may_expire);
            let files = history.records.iter().flat_map(Record::files);
            let expired = files.filter(|was| was.saved.as_ref().is_some_and(expires));
            history.expired = expired.map(|was| was.facts().id).collect();
        }
        Ok(history)
    }

    fn read_run(&mut self, log: &Path, to: Point) -> Result<()> {
        let beat = log.metadata().map(|log| log.mtime() * 1_000_000_000 + log.mtime_nsec());
        self.ended_ns = beat.unwrap_or(0) + LOST_RUN_GRACE_NS;
        let mut unchanged = FxHashSet::default();
        for record in Records::<Record>::after_header(log, VERSION)? {
            let record = record?;
            self.learn(&record);
            let is_in_scope = match to {
                Point::BeforeRun => true,
                Point::BeforeStep(step) => self.last_step >= step,
                Point::BeforeUndo => false,
            };
            match record {
                Record::Step(step) => self.last_step = step,
                Record::End { at_ns } => self.ended_ns = at_ns,
                Record::Left { path, .. } => self.left.extend([path.path(&self.workspace)]),
                Record::Spare(was) => drop(self.spares.insert(was.facts().id, was)),
                Record::Unchanged(number) => unchanged.extend([number]),
                Record::Mappable(was) => self.mappable.extend([was.facts().id]),
                Record::Foreign { path, is } if is_in_scope => {
                    self.foreign.0.insert(path.path(&self.workspace));
                    self.foreign.1.insert(is.facts().id);
                }
                Record::Sum { .. } => {}
                change if is_in_scope => self.records.push(change),
                _ => {}
            }
        }
        self.records.retain(|record| !record.is_among(&unchanged));
        // Such a copy may hold another's text, where the run's was expected.
        self.spares.retain(|id, _| !self.foreign.1.contains(id));
        Ok(())
    }

    fn read_undos(&mut self, log: &Path) -> Result<()> {
        for record in Records::<Record>::after_header(log, VERSION)? {
            let record = record?;
            self.learn(&record);
            // An undo has moved files about, so the paths no longer say what should be there.
            self.left.clear();
            match &record {
                Record::End { .. } => self.half_done.clear(),
                Record::Left { path, is } => {
                    self.restored.extend(*is);
                    self.half_done.remove(&path.path(&self.workspace));
                }
                Record::Create(path)
                | Record::Write { path, .. }
                | Record::Append { path, .. }
                | Record::Attributes { path, .. } => {
                    self.half_done.insert(path.path(&self.workspace));
                }
                _ => {}
            }
            self.records.push(record);
        }
        Ok(())
    }

    fn learn(&mut self, record: &Record) {
        if let Record::Left { is: Some(look), .. } = record {
            self.known.insert(*look);
        }
        if let Record::Sum { number, size, sha256 } = record {
            self.sums.insert(*number, (*size, sha256.clone()));
            self.reserve(*number);
        }
        for was in record.files() {
            self.known.insert(was.look);
            if let Some(number) = was.saved.as_ref().and_then(Saved::number) {
                self.reserve(number);
            }
        }
    }

    fn reserve(&mut self, number: u64) {
        self.last_saved = self.last_saved.max(store::serial(number));
    }

    /// Whether something other than the run and its undos has changed this file.
    pub fn changed_since(&self, entry: &Entry) -> bool {
        let look = Look::from(&entry.facts);
        if self.half_done.contains(&entry.path) || self.restored.contains(&look) {
            return false;
        }
        self.foreign.0.contains(&entry.path)
            || self.foreign.1.contains(&entry.facts.id)
            || !self.knows(entry)
                && (entry.changed_ns > self.ended_ns || self.left.contains(&entry.path))
    }

    /// Whether the run or an undo saw a file just like this.
    pub fn knows(&self, entry: &Entry) -> bool {
        self.known.contains(&Look::from(&entry.facts))
    }

    /// Where the bytes that `was` describes are now.
    pub fn content(&self, was: &Was) -> Content {
        let size = was.facts().size;
        match (&was.saved, was.kind) {
            (Some(Saved::Link(number) | Saved::Copy(number)), _) => {
                let path = self.store.path(*number);
                match path.symlink_metadata().map(|saved| FileFacts::from(&saved)) {
                    Ok(saved) if saved.size >= size => {
                        let is_link = matches!(was.saved, Some(Saved::Link(_)));
                        let in_doubt = is_link && saved.modified_ns != was.facts().modified_ns;
                        let sum = self.sums.get(number).cloned();
                        Content::Stored(Stored { path, is_link, in_doubt, sum })
                    }
                    _ => Content::Lost,
                }
            }
            (Some(Saved::Target(target)), _) => Content::Symlink(target.clone()),
            (None, FileKind::Directory | FileKind::Fifo) => Content::Nothing,
            (None, FileKind::File) if size == 0 => Content::Nothing,
            (None, _) => Content::Lost,
        }
    }
}

pub fn check_step_exists(run: &Run, wanted: StepId, last_logged: StepId) -> Result<()> {
    if wanted <= last_logged {
        return Ok(());
    }
    let steps = run.journal()?.flatten().filter_map(|timed| match timed.observation {
        Observation::StepStarted { step, .. } => Some(step),
        _ => None,
    });
    let last = steps.fold(last_logged, StepId::max);
    if wanted <= last {
        return Ok(());
    }
    let (id, steps) = (&run.id, text::count(last.0 as usize, "step"));
    Err(Error::Request(format!(
        "run {id} has {steps}, so no step {wanted}; `edward audit {id}` lists them"
    )))
}
