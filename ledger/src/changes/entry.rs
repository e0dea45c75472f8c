//! Decides what one call needs saved, and writes its record.

use std::collections::VecDeque;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use edward_core::{
    Attribute, FileFacts, FileId, FileKind, Operation, StepId, Target, WriteMode, text,
};
use jiff::Timestamp;
use parking_lot::MutexGuard;
use rustc_hash::FxHashSet;

use super::heartbeat::Heartbeat;
use super::record::{Place, Record, Rename, Saved, Was};
use super::recorder::{Epoch, State};
use super::{Care, Recorded, Recorder, Stakes, store};
use crate::Result;
use crate::error::Doing;

// Past these, memory stays flat at the cost of a repeated save or a rougher check in undo.
const MAX_REMEMBERED: usize = 50_000;
const MAX_TOUCHED: usize = 2048;
const MAX_SPARES: usize = 64;
const MAX_RECENT_FOLDERS: usize = 8;
const MAX_STEP_STARTS: usize = 1024;
/// What the smallest saved file takes on disk.
const BLOCK_BYTES: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Threat {
    LosesName,
    Overwritten,
}

/// One call on its way into the log.
pub struct Entry<'a> {
    pub recorder: &'a Recorder,
    pub(super) state: MutexGuard<'a, State>,
    pub step: StepId,
    pub may_copy: bool,
    pub outcome: Recorded,
}

impl Entry<'_> {
    pub fn record(&mut self, operation: &Operation, stakes: Stakes) -> Result<()> {
        let care = stakes.target;
        match operation {
            Operation::Create { target, kind } => self.create(&target.path, *kind, care),
            Operation::Link { to, .. } => self.create(&to.path, FileKind::File, care),
            Operation::Write { target, mode } => self.write(target, *mode, care),
            Operation::Remove { target } => self.remove(target, care),
            Operation::Rename { from, to, exchange } => self.rename(from, to, *exchange, stakes),
            Operation::SetAttribute { target, attribute: Attribute::Mode | Attribute::Owner } => {
                self.set_attributes(target, care)
            }
            Operation::SetAttribute { attribute: Attribute::Extended, .. }
            | Operation::Exec(_)
            | Operation::ReachOutside { .. }
            | Operation::Unreadable => Ok(()),
        }
    }

    fn create(&mut self, path: &Path, kind: FileKind, care: Care) -> Result<()> {
        let is_folder = kind == FileKind::Directory;
        if self.care(path, care) == Care::Ignore {
            return self.create_uncovered(path, is_folder);
        }
        self.begin(path, Care::Own)?;
        if is_folder {
            push_recent(&mut self.state.epoch.fresh_folders, path);
        }
        self.append(&Record::Create(self.place(path)))
    }

    /// Undo needs to know of it only to remove a folder that the run made around it.
    fn create_uncovered(&mut self, path: &Path, is_folder: bool) -> Result<()> {
        let inside = |folder: &PathBuf| edward_core::path::inside(path, folder).is_some();
        if !inside(&self.recorder.workspace)
            || self.state.uncovered.iter().any(inside)
            || !is_folder && !path.parent().is_some_and(|at| self.state.touched.contains(at))
        {
            return Ok(());
        }
        self.begin(path, Care::Ignore)?;
        if is_folder {
            push_recent(&mut self.state.uncovered, path);
        }
        self.append(&Record::Uncovered(self.place(path)))
    }

    fn write(&mut self, target: &Target, mode: WriteMode, care: Care) -> Result<()> {
        let Some(facts) = target.facts.filter(|facts| facts.kind == FileKind::File) else {
            return Ok(());
        };
        let care = match self.care(&target.path, care) {
            // Another of its names may be a covered one.
            Care::Ignore if facts.links > 1 => Care::Found,
            Care::Ignore => return Ok(()),
            _ if facts.links == 0 => return Ok(()),
            care => care,
        };
        self.begin(&target.path, care)?;
        if self.is_new(&facts, care) || self.state.epoch.content_saved.contains(&facts.id) {
            return Ok(());
        }
        let path = self.place(&target.path);
        // An empty file is all in its length.
        if mode == WriteMode::Append || facts.size == 0 {
            if !self.state.epoch.length_saved.contains(&facts.id) {
                let was = Was::from(&facts);
                self.state.recent.note(self.step, &target.path, &was);
                self.append(&Record::Append { path, was })?;
                remember(&mut self.state.epoch.length_saved, facts.id);
            }
            if care.is_found() && facts.size > 0 {
                self.keep_spare(&target.path);
            }
            return Ok(());
        }
        let was = self.save(&target.path, &facts, care, Threat::Overwritten)?;
        let is_saved = was.saved.is_some();
        self.append(&Record::Write { path, was })?;
        if is_saved {
            remember(&mut self.state.epoch.content_saved, facts.id);
        }
        Ok(())
    }

    fn remove(&mut self, target: &Target, care: Care) -> Result<()> {
        let care = self.care(&target.path, care);
        let Some(facts) = target.facts.filter(|_| care != Care::Ignore) else { return Ok(()) };
        self.begin(&target.path, care)?;
        // Even a new file is saved: its step may be refused later, and all that it took put back.
        let was = self.save(&target.path, &facts, care, Threat::LosesName)?;
        let is_past_limit = care == Care::Own && self.outcome == Recorded::TooLarge;
        let record = Record::Remove { step: self.step, path: self.place(&target.path), was };
        match is_past_limit {
            true if self.is_new(&facts, care) => Ok(()),
            true => self.state.log.hold(&record),
            false => self.append(&record),
        }
    }

    fn rename(&mut self, from: &Target, to: &Target, exchange: bool, stakes: Stakes) -> Result<()> {
        let Some(moved) = &from.facts else { return Ok(()) };
        let (source, target) =
            (self.care(&from.path, stakes.source), self.care(&to.path, stakes.target));
        let strays = &self.state.strays;
        let carries_strays = strays.any_under(&from.path) || exchange && strays.any_under(&to.path);
        if source == Care::Ignore && target == Care::Ignore && !carries_strays {
            return Ok(());
        }
        let fresh = &mut self.state.epoch.fresh_folders;
        if (source, target, exchange) == (Care::Own, Care::Ignore, false)
            && fresh.contains(&from.path)
        {
            // cargo makes `target` so. All that it holds is new, and needs no cover.
            return self.create_uncovered(&to.path, true);
        }
        fresh.retain(|folder| {
            moved.kind != FileKind::Directory && !exchange && !to.path.starts_with(folder)
        });
        if source.is_found() {
            self.keep_spare(&to.path);
        }
        let strays = &mut self.state.strays;
        strays.follow(&from.path, &to.path);
        if source != Care::Ignore && target == Care::Ignore {
            strays.add(&to.path);
        }
        if exchange {
            strays.follow(&to.path, &from.path);
            if target != Care::Ignore && source == Care::Ignore {
                strays.add(&from.path);
            }
        }
        self.begin(&from.path, source)?;
        self.begin(&to.path, target)?;
        let replaced = match &to.facts {
            Some(facts) if exchange || self.is_new(facts, target) => Some(Was::from(facts)),
            Some(facts) if target != Care::Ignore => {
                Some(self.save(&to.path, facts, target, Threat::LosesName)?)
            }
            _ => None,
        };
        self.append(&Record::Rename(Box::new(Rename {
            from: self.place(&from.path),
            to: self.place(&to.path),
            moved: Was::from(moved),
            replaced,
            exchange,
            from_uncovered: source == Care::Ignore && !carries_strays && !exchange,
            to_uncovered: target == Care::Ignore,
        })))
    }

    fn set_attributes(&mut self, target: &Target, care: Care) -> Result<()> {
        let care = self.care(&target.path, care);
        let facts = target.facts.filter(|facts| care != Care::Ignore && facts.links > 0);
        let Some(facts) = facts else { return Ok(()) };
        self.begin(&target.path, care)?;
        if self.is_new(&facts, care) {
            return Ok(());
        }
        let was = Was { owner: owner(&target.path), ..Was::from(&facts) };
        self.append(&Record::Attributes { path: self.place(&target.path), was })
    }

    fn keep_spare(&mut self, path: &Path) {
        if self.state.spares.len() < MAX_SPARES {
            self.state.spares.insert(path.to_owned());
        }
    }

    fn care(&self, path: &Path, care: Care) -> Care {
        if care == Care::Ignore && self.state.strays.covers(path) { Care::Found } else { care }
    }

    fn place<'p>(&self, path: &'p Path) -> Place<'p> {
        Place::new(path, &self.recorder.workspace)
    }

    /// Whether the run made the file in this epoch, so that no undo brings it back. File times
    /// lag the clock, so a mistake here only saves a file too many.
    fn is_new(&self, facts: &FileFacts, care: Care) -> bool {
        care == Care::Own && facts.id.born_ns > self.state.epoch.began_ns
    }

    fn begin(&mut self, path: &Path, care: Care) -> Result<()> {
        let state = &mut *self.state;
        if care.is_found() {
            state.log.file.check_in_place()?;
        }
        if state.epoch.step < Some(self.step) {
            state.log.hold(&Record::Step(self.step))?;
            if state.step_starts.len() == MAX_STEP_STARTS {
                state.step_starts.pop_front();
            }
            state.step_starts.push_back((self.step, state.log.file.length));
            let began_ns = Timestamp::now().as_nanosecond() as u64;
            state.epoch = Epoch { step: Some(self.step), began_ns, ..Epoch::default() };
            state.heartbeat.get_or_insert_with(|| Heartbeat::start(&state.log.file.file));
        }
        if care != Care::Ignore && state.touched.len() < MAX_TOUCHED {
            state.touched.insert(path.to_owned());
        }
        Ok(())
    }

    fn append(&mut self, record: &Record) -> Result<()> {
        // The closing receipt commits to the log as `finish` left it.
        if self.outcome == Recorded::NeedsCopy || self.state.finished {
            return Ok(());
        }
        self.state.log.write(record)
    }

    fn save(&mut self, path: &Path, facts: &FileFacts, care: Care, threat: Threat) -> Result<Was> {
        let mut was = Was::from(facts);
        match facts.kind {
            FileKind::File if facts.size > 0 => {
                was.saved = self.save_content(path, facts, care, threat)?;
                if was.saved.is_none() {
                    return Ok(was);
                }
                self.state.recent.note(self.step, path, &was);
            }
            FileKind::Symlink => {
                let target = fs::read_link(path).ok();
                was.saved = target.map(|target| Saved::Target(text::path(&target).to_string()));
            }
            _ => {}
        }
        was.owner = if care.is_found() { owner(path) } else { None };
        Ok(was)
    }

    fn save_content(
        &mut self,
        path: &Path,
        facts: &FileFacts,
        care: Care,
        threat: Threat,
    ) -> Result<Option<Saved>> {
        let Recorder { store, limits, .. } = self.recorder;
        let cost = facts.size.max(BLOCK_BYTES);
        let room = match care {
            Care::Own if self.state.epoch.own_files_saved >= limits.own_files_per_step => 0,
            Care::Own => limits.run_bytes / 2,
            _ => limits.run_bytes,
        };
        if facts.size > limits.file_bytes || self.state.saved_bytes.saturating_add(cost) > room {
            self.outcome = Recorded::TooLarge;
            return Ok(None);
        }
        let link = if threat == Threat::LosesName { store.link(path, facts) } else { None };
        let saved = if let Some(number) = link {
            self.state.last_link = self.state.last_link.max(number);
            Saved::Link(number)
        } else if !self.may_copy {
            self.outcome = Recorded::NeedsCopy;
            return Ok(None);
        } else {
            let file = match store::open_to_read(path) {
                Ok(file) => file,
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(_) => {
                    self.outcome = Recorded::TooLarge;
                    return Ok(None);
                }
            };
            let copy =
                MutexGuard::unlocked(&mut self.state, || store.copy(&file, limits.file_bytes));
            Saved::Copy(copy.doing("save a copy of", path)?)
        };
        self.state.saved_bytes += cost;
        self.state.epoch.own_files_saved += u32::from(care == Care::Own);
        Ok(Some(saved))
    }
}

fn push_recent(folders: &mut VecDeque<PathBuf>, folder: &Path) {
    folders.truncate(MAX_RECENT_FOLDERS - 1);
    folders.push_front(folder.to_owned());
}

fn remember(files: &mut FxHashSet<FileId>, file: FileId) {
    if files.len() < MAX_REMEMBERED {
        files.insert(file);
    }
}

fn owner(path: &Path) -> Option<(u32, u32)> {
    path.symlink_metadata().ok().map(|metadata| (metadata.uid(), metadata.gid()))
}
