//! Decides what one call needs saved, and writes its record.

use std::collections::VecDeque;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use edward_core::backup::{BackupClass, SavePlan};
use edward_core::path::{inside, split};
use edward_core::{Attribute, FileFacts, FileId, FileKind, Operation, StepId, Target, WriteMode};
use jiff::Timestamp;
use parking_lot::MutexGuard;
use rustc_hash::FxHashSet;

use super::record::{Record, Rename, Was};
use super::recorder::{Epoch, State};
use super::save::Threat;
use super::{Recorded, Recorder};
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
    pub fn record(&mut self, operation: &Operation, plan: SavePlan) -> Result<()> {
        let class = plan.target;
        match operation {
            Operation::Create { target, kind } => self.create(&target.path, *kind, class),
            Operation::Link { from, to } => self.add_name(from, to, plan),
            Operation::Write { target, mode } => self.write(target, *mode, class),
            Operation::Remove { target } => self.remove(target, class),
            Operation::Rename { from, to, exchange } => self.rename(from, to, *exchange, plan),
            Operation::SetAttribute { target, attribute } => {
                self.set_attributes(target, *attribute, class)
            }
            Operation::Exec(_)
            | Operation::Connect(_)
            | Operation::Read { .. }
            | Operation::ReachOutside { .. }
            | Operation::Unreadable => Ok(()),
        }
    }

    fn create(&mut self, path: &Path, kind: FileKind, class: BackupClass) -> Result<()> {
        let is_folder = kind == FileKind::Directory;
        if self.class(path, class) == BackupClass::Unsaved {
            return self.create_uncovered(path, is_folder);
        }
        self.begin(path, BackupClass::Own)?;
        if is_folder {
            push_recent(&mut self.state.epoch.fresh_folders, path);
            return self.append(&Record::Folder(self.recorder.place(path)));
        }
        self.append(&Record::Create(self.recorder.place(path)))
    }

    fn add_name(&mut self, from: &Target, to: &Target, plan: SavePlan) -> Result<()> {
        if let Some(facts) = from.facts.filter(|it| it.links > 0 && plan.source.is_found()) {
            remember(&mut self.state.aliased, facts.id);
            if self.class(&to.path, plan.target) == BackupClass::Unsaved {
                self.state.uncovered_names.add(&to.path);
            }
            self.begin(&from.path, BackupClass::Unsaved)?;
            let record = Record::Linked(self.recorder.place(&from.path));
            self.state.log.hold(&record)?;
        }
        self.create(&to.path, FileKind::File, plan.target)
    }

    /// Undo needs to know of it only to remove a folder that the run made around it.
    fn create_uncovered(&mut self, path: &Path, is_folder: bool) -> Result<()> {
        let is_inside = |folder: &PathBuf| inside(path, folder).is_some();
        if !is_inside(&self.recorder.workspace)
            || self.state.uncovered.iter().any(is_inside)
            || !is_folder
                && !split(path).is_some_and(|(at, _)| self.state.touched.contains(at.as_os_str()))
        {
            return Ok(());
        }
        self.begin(path, BackupClass::Unsaved)?;
        if is_folder {
            push_recent(&mut self.state.uncovered, path);
        }
        self.append(&Record::Uncovered(self.recorder.place(path)))
    }

    fn write(&mut self, target: &Target, mode: WriteMode, class: BackupClass) -> Result<()> {
        let Some(facts) = target.facts.filter(|facts| facts.kind == FileKind::File) else {
            return Ok(());
        };
        let class = match self.care_of_file(&target.path, &facts, class) {
            // Another of its names may be a covered one, but that is too unsure to refuse a call.
            BackupClass::Unsaved if facts.links > 1 => {
                self.write(target, mode, BackupClass::Found)?;
                if self.outcome == Recorded::TooLarge {
                    self.outcome = Recorded::Done;
                }
                return Ok(());
            }
            BackupClass::Unsaved => return Ok(()),
            _ if facts.links == 0 => return Ok(()),
            class => class,
        };
        self.begin(&target.path, class)?;
        if self.is_new(&facts, class) || self.state.epoch.content_saved.contains(&facts.id) {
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
            return self.save_length(target, &facts, class);
        }
        let was = self.save(&target.path, &facts, class, Threat::Overwritten)?;
        let is_saved = was.saved.is_some();
        if !is_saved && mode == WriteMode::ReadAppend && self.outcome != Recorded::NeedsCopy {
            // Nearly every program that opens a file so only appends to it.
            self.outcome = Recorded::Done;
            self.append(&Record::Mappable(was))?;
            return self.save_length(target, &facts, class);
        }
        self.append(&Record::Write { path: self.recorder.place(&target.path), was })?;
        if is_saved {
            remember(&mut self.state.epoch.content_saved, facts.id);
        }
        Ok(())
    }

    fn save_length(
        &mut self,
        target: &Target,
        facts: &FileFacts,
        class: BackupClass,
    ) -> Result<()> {
        self.follow_other_names(&target.path, facts, class);
        if !self.state.epoch.length_saved.contains(&facts.id) {
            let was = Was::from(facts);
            self.state.recent.note(self.step, &target.path, &was);
            self.append(&Record::Append { path: self.recorder.place(&target.path), was })?;
            remember(&mut self.state.epoch.length_saved, facts.id);
        }
        if class.is_found() && facts.size > 0 {
            self.keep_spare(&target.path);
        }
        Ok(())
    }

    fn remove(&mut self, target: &Target, class: BackupClass) -> Result<()> {
        let is_uncovered = self.state.uncovered_names.covers(&target.path);
        let class =
            self.class(&target.path, if is_uncovered { BackupClass::Unsaved } else { class });
        let Some(facts) = target.facts.filter(|_| class != BackupClass::Unsaved) else {
            return Ok(());
        };
        self.begin(&target.path, class)?;
        // No undo and no put-back brings back a file that one step both made and removed.
        if facts.kind == FileKind::File && facts.size > 0 && self.is_new(&facts, class) {
            return Ok(());
        }
        let was = self.save(&target.path, &facts, class, Threat::LosesName)?;
        let is_past_limit = class == BackupClass::Own
            && (facts.kind == FileKind::File && facts.size > 0)
            && was.saved.is_none()
            && self.outcome == Recorded::Done;
        let record =
            Record::Remove { step: self.step, path: self.recorder.place(&target.path), was };
        if is_past_limit { self.state.log.hold(&record) } else { self.append(&record) }
    }

    fn rename(&mut self, from: &Target, to: &Target, exchange: bool, plan: SavePlan) -> Result<()> {
        let Some(moved) = &from.facts else { return Ok(()) };
        let (source, target) =
            (self.class(&from.path, plan.source), self.class(&to.path, plan.target));
        let strays = &self.state.strays;
        let carries_strays = strays.any_under(&from.path) || exchange && strays.any_under(&to.path);
        if source == BackupClass::Unsaved && target == BackupClass::Unsaved && !carries_strays {
            return match to.facts {
                None => self.create_uncovered(&to.path, moved.kind == FileKind::Directory),
                Some(_) => Ok(()),
            };
        }
        let fresh = &mut self.state.epoch.fresh_folders;
        if (source, target, exchange) == (BackupClass::Own, BackupClass::Unsaved, false)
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
        if plan.target == BackupClass::Unsaved {
            is_saved = self.save_what_leaves(from, &to.path, plan.source)?;
        } else if exchange && plan.source == BackupClass::Unsaved {
            self.save_what_leaves(to, &from.path, plan.target)?;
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
        if source != BackupClass::Unsaved && target == BackupClass::Unsaved {
            strays.add(&to.path);
        }
        if exchange {
            strays.follow(&to.path, &from.path);
            if target != BackupClass::Unsaved && source == BackupClass::Unsaved {
                strays.add(&from.path);
            }
        }
        let replaced = match &to.facts {
            Some(facts) if exchange || self.is_new(facts, target) => Some(Was::from(facts)),
            Some(facts) if target != BackupClass::Unsaved => {
                Some(self.save(&to.path, facts, target, Threat::LosesName)?)
            }
            _ => None,
        };
        self.append(&Record::Rename(Box::new(Rename {
            from: self.recorder.place(&from.path),
            to: self.recorder.place(&to.path),
            moved: Was::from(moved),
            replaced,
            exchange,
            from_uncovered: source == BackupClass::Unsaved && !carries_strays && !exchange,
            to_uncovered: target == BackupClass::Unsaved,
            is_saved,
        })))
    }

    /// Saves found files that go where anything may clean them away. Says whether there are any.
    fn save_what_leaves(&mut self, from: &Target, to: &Path, class: BackupClass) -> Result<bool> {
        let class = match class {
            BackupClass::Own if self.state.carried.any_under(&from.path) => BackupClass::Found,
            BackupClass::Own | BackupClass::Unsaved => return Ok(false),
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
                let was = self.save(&path, &facts, class, Threat::Leaves)?;
                self.append(&Record::Moved { path: self.recorder.place(&path), was })?;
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

    fn set_attributes(
        &mut self,
        target: &Target,
        attribute: Attribute,
        class: BackupClass,
    ) -> Result<()> {
        let Some(facts) = target.facts.filter(|facts| facts.links > 0) else { return Ok(()) };
        let class = self.care_of_file(&target.path, &facts, class);
        if class == BackupClass::Unsaved {
            return Ok(());
        }
        self.begin(&target.path, class)?;
        if self.is_new(&facts, class) {
            return Ok(());
        }
        let xattrs = match attribute {
            _ if facts.kind == FileKind::Symlink => None,
            Attribute::Extended => Some(Xattrs::of(&target.path)),
            // A new mode changes an access control list, and a new owner clears capabilities.
            _ => Xattrs::if_any(&target.path),
        };
        let was = Was { owner: Some(facts.owner), xattrs, ..Was::from(&facts) };
        self.append(&Record::Attributes { path: self.recorder.place(&target.path), was })
    }

    fn keep_spare(&mut self, path: &Path) {
        if self.state.spares.len() < MAX_SPARES {
            self.state.spares.insert(path.to_owned());
        }
    }

    fn class(&self, path: &Path, class: BackupClass) -> BackupClass {
        if class == BackupClass::Unsaved && self.state.strays.covers(path) {
            BackupClass::Found
        } else {
            class
        }
    }

    /// For a call that changes the file itself, and so under each of its names.
    fn care_of_file(&self, path: &Path, facts: &FileFacts, class: BackupClass) -> BackupClass {
        if !class.is_found() && self.state.aliased.contains(&facts.id) {
            return BackupClass::Found;
        }
        self.class(path, class)
    }

    /// Whether the run made the file in this epoch, so that no undo brings it back. File times
    /// lag the clock, so a mistake here only saves a file too many.
    fn is_new(&self, facts: &FileFacts, class: BackupClass) -> bool {
        class == BackupClass::Own && facts.id.born_ns > self.state.epoch.began_ns
    }

    fn begin(&mut self, path: &Path, class: BackupClass) -> Result<()> {
        let state = &mut *self.state;
        if class.is_found() {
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
        let room = if class.is_found() { MAX_TOUCHED_FOUND } else { MAX_TOUCHED };
        if class != BackupClass::Unsaved && state.touched.len() < room {
            state.touched.insert(path.into());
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
