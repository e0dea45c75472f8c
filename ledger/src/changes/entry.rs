//! Decides what one call needs saved, and writes its record.

use std::collections::VecDeque;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use edward_core::{Attribute, FileFacts, FileId, FileKind, Operation, StepId, Target, WriteMode};
use jiff::Timestamp;
use parking_lot::MutexGuard;
use rustc_hash::FxHashSet;

use super::record::{Place, Record, Rename, Was};
use super::recorder::{Epoch, State};
use super::save::{Threat, owner};
use super::{Care, Recorded, Recorder, Stakes};
use crate::Result;
use crate::xattrs::Xattrs;

// Past these, memory stays flat at the cost of a repeated save or a rougher check in undo.
const MAX_REMEMBERED: usize = 50_000;
const MAX_TOUCHED: usize = 2048;
const MAX_TOUCHED_FOUND: usize = 50_000;
const MAX_SPARES: usize = 64;
const MAX_RECENT_FOLDERS: usize = 8;
const MAX_STEP_STARTS: usize = 1024;
/// A larger file that is opened to read and append is copied once a run, not once a step.
const MAX_MAPPABLE_BYTES: u64 = 1 << 20;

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
            Operation::Link { from, to } => self.add_name(from, to, stakes),
            Operation::Write { target, mode } => self.write(target, *mode, care),
            Operation::Remove { target } => self.remove(target, care),
            Operation::Rename { from, to, exchange } => self.rename(from, to, *exchange, stakes),
            Operation::SetAttribute { target, attribute } => {
                self.set_attributes(target, *attribute, care)
            }
            Operation::Exec(_) | Operation::ReachOutside { .. } | Operation::Unreadable => Ok(()),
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
            return self.append(&Record::Folder(self.place(path)));
        }
        self.append(&Record::Create(self.place(path)))
    }

    fn add_name(&mut self, from: &Target, to: &Target, stakes: Stakes) -> Result<()> {
        if let Some(facts) = from.facts.filter(|it| it.links > 0 && stakes.source.is_found()) {
            remember(&mut self.state.aliased, facts.id);
            if self.care(&to.path, stakes.target) == Care::Ignore {
                self.state.uncovered_names.add(&to.path);
            }
            self.begin(&from.path, Care::Ignore)?;
            let record = Record::Linked(self.place(&from.path));
            self.state.log.hold(&record)?;
        }
        self.create(&to.path, FileKind::File, stakes.target)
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
        let care = match self.care_of_file(&target.path, &facts, care) {
            // Another of its names may be a covered one, but that is too unsure to refuse a call.
            Care::Ignore if facts.links > 1 => {
                self.write(target, mode, Care::Found)?;
                if self.outcome == Recorded::TooLarge {
                    self.outcome = Recorded::Done;
                }
                return Ok(());
            }
            Care::Ignore => return Ok(()),
            _ if facts.links == 0 => return Ok(()),
            care => care,
        };
        self.begin(&target.path, care)?;
        if self.is_new(&facts, care) || self.state.epoch.content_saved.contains(&facts.id) {
            return Ok(());
        }
        let appends = match mode {
            WriteMode::Append => true,
            WriteMode::ReadAppend => {
                facts.size > MAX_MAPPABLE_BYTES && self.state.copies.has_file(facts.id)
            }
            _ => false,
        };
        // An empty file is all in its length.
        if appends || facts.size == 0 {
            return self.save_length(target, &facts, care);
        }
        let was = self.save(&target.path, &facts, care, Threat::Overwritten)?;
        let is_saved = was.saved.is_some();
        if !is_saved && mode == WriteMode::ReadAppend && self.outcome != Recorded::NeedsCopy {
            // Nearly every program that opens a file so only appends to it.
            self.outcome = Recorded::Done;
            self.append(&Record::Mappable(was))?;
            return self.save_length(target, &facts, care);
        }
        self.append(&Record::Write { path: self.place(&target.path), was })?;
        if is_saved {
            remember(&mut self.state.epoch.content_saved, facts.id);
        }
        Ok(())
    }

    fn save_length(&mut self, target: &Target, facts: &FileFacts, care: Care) -> Result<()> {
        if !self.state.epoch.length_saved.contains(&facts.id) {
            let was = Was::from(facts);
            self.state.recent.note(self.step, &target.path, &was);
            self.append(&Record::Append { path: self.place(&target.path), was })?;
            remember(&mut self.state.epoch.length_saved, facts.id);
        }
        if care.is_found() && facts.size > 0 {
            self.keep_spare(&target.path);
        }
        Ok(())
    }

    fn remove(&mut self, target: &Target, care: Care) -> Result<()> {
        let is_uncovered = self.state.uncovered_names.covers(&target.path);
        let care = self.care(&target.path, if is_uncovered { Care::Ignore } else { care });
        let Some(facts) = target.facts.filter(|_| care != Care::Ignore) else { return Ok(()) };
        self.begin(&target.path, care)?;
        // Even a new file is saved: its step may be refused later, and all that it took put back.
        let was = self.save(&target.path, &facts, care, Threat::LosesName)?;
        let is_past_limit = care == Care::Own
            && (facts.kind == FileKind::File && facts.size > 0)
            && was.saved.is_none()
            && self.outcome == Recorded::Done;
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
        self.begin(&from.path, source)?;
        self.begin(&to.path, target)?;
        let mut is_saved = false;
        if stakes.target == Care::Ignore {
            is_saved = self.save_what_leaves(from, &to.path, stakes.source)?;
        } else if exchange && stakes.source == Care::Ignore {
            self.save_what_leaves(to, &from.path, stakes.target)?;
        }
        if self.outcome == Recorded::NeedsCopy {
            return Ok(());
        }
        self.state.carried.follow(&from.path, &to.path);
        if source.is_found() {
            self.state.carried.add(&to.path);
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
            is_saved,
        })))
    }

    /// Saves found files that go where anything may clean them away. Says whether there are any.
    fn save_what_leaves(&mut self, from: &Target, to: &Path, care: Care) -> Result<bool> {
        let care = match care {
            Care::Own if self.state.carried.any_under(&from.path) => Care::Found,
            Care::Own | Care::Ignore => return Ok(false),
            found => found,
        };
        let device = to.parent().and_then(|folder| folder.metadata().ok()).map(|it| it.dev());
        let Some(top) = from.facts.filter(|facts| device == Some(facts.id.device)) else {
            // The rename fails, and the program then copies the files and removes them.
            return Ok(false);
        };
        if !self.may_copy {
            self.outcome = Recorded::NeedsCopy;
            return Ok(false);
        }
        // Undo reads backwards, so a folder is logged after what it holds.
        let mut waiting = vec![(from.path.clone(), top, false)];
        while let Some((path, facts, is_listed)) = waiting.pop() {
            if facts.kind != FileKind::Directory || is_listed {
                let was = self.save(&path, &facts, care, Threat::Leaves)?;
                self.append(&Record::Moved { path: self.place(&path), was })?;
                continue;
            }
            waiting.push((path.clone(), facts, true));
            match MutexGuard::unlocked(&mut self.state, || list(&path)) {
                Ok(inside) => waiting.extend(inside.into_iter().map(|(at, is)| (at, is, false))),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(_) => self.outcome = Recorded::TooLarge,
            }
        }
        Ok(true)
    }

    fn set_attributes(&mut self, target: &Target, attribute: Attribute, care: Care) -> Result<()> {
        let Some(facts) = target.facts.filter(|facts| facts.links > 0) else { return Ok(()) };
        let care = self.care_of_file(&target.path, &facts, care);
        if care == Care::Ignore {
            return Ok(());
        }
        self.begin(&target.path, care)?;
        if self.is_new(&facts, care) {
            return Ok(());
        }
        let xattrs = match attribute {
            _ if facts.kind == FileKind::Symlink => None,
            Attribute::Extended => Some(Xattrs::of(&target.path)),
            // A new mode changes an access control list, and a new owner clears capabilities.
            _ => Xattrs::if_any(&target.path),
        };
        let was = Was { owner: owner(&target.path), xattrs, ..Was::from(&facts) };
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

    /// For a call that changes the file itself, and so under each of its names.
    fn care_of_file(&self, path: &Path, facts: &FileFacts, care: Care) -> Care {
        if !care.is_found() && self.state.aliased.contains(&facts.id) {
            return Care::Found;
        }
        self.care(path, care)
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
            state.heartbeat.get_or_insert_with(|| self.recorder.start_heartbeat(&state.log));
        }
        let room = if care.is_found() { MAX_TOUCHED_FOUND } else { MAX_TOUCHED };
        if care != Care::Ignore && state.touched.len() < room {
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
}

fn list(folder: &Path) -> std::io::Result<Vec<(PathBuf, FileFacts)>> {
    let entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?.into_iter();
    Ok(entries.filter_map(|it| Some((it.path(), FileFacts::from(&it.metadata().ok()?)))).collect())
}

fn push_recent(folders: &mut VecDeque<PathBuf>, folder: &Path) {
    folders.truncate(MAX_RECENT_FOLDERS - 1);
    folders.push_front(folder.to_owned());
}

pub fn remember(files: &mut FxHashSet<FileId>, file: FileId) {
    if files.len() < MAX_REMEMBERED {
        files.insert(file);
    }
}
