//! Saves one file: by a hard link where that is safe, else by a copy.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use edward_core::backup::BackupClass;
use edward_core::{FileFacts, FileKind, text};
use jiff::Timestamp;
use parking_lot::MutexGuard;

use super::copies::{Content, Precaution, Stamp};
use super::entry::{Entry, remember};
use super::links::Link;
use super::record::{Record, Saved, Was};
use super::recorder::State;
use super::store::{self, Store};
use super::{Recorded, Recorder};
use crate::Result;
use crate::error::Doing;
use crate::xattrs::Xattrs;

/// Past this, a link is checked by its size and time alone.
const MAX_LINKS: usize = 200_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Threat {
    LosesName,
    /// It keeps a name, in a place that undo does not cover.
    Leaves,
    Overwritten,
}

enum Copied {
    As(u64),
    Gone,
    /// Past a limit, or not readable.
    No,
}

impl Entry<'_> {
    pub fn save(
        &mut self,
        path: &Path,
        facts: &FileFacts,
        class: BackupClass,
        threat: Threat,
    ) -> Result<Was> {
        let mut was = Was::from(facts);
        self.follow_other_names(path, facts, class);
        match facts.kind {
            FileKind::File if facts.size > 0 => {
                was.saved = self.save_content(path, facts, class, threat)?;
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
        was.owner = Some(facts.owner);
        // A link has them itself.
        if matches!((&was.saved, class.is_found()), (Some(Saved::Copy(_)), _) | (None, true)) {
            was.xattrs = Xattrs::if_any(path);
        }
        Ok(was)
    }

    pub fn follow_other_names(&mut self, path: &Path, facts: &FileFacts, class: BackupClass) {
        if class == BackupClass::Found {
            self.state.writers.follow_other_names(path, facts);
        }
    }

    fn save_content(
        &mut self,
        path: &Path,
        facts: &FileFacts,
        class: BackupClass,
        threat: Threat,
    ) -> Result<Option<Saved>> {
        let Recorder { store, limits, .. } = self.recorder;
        if class == BackupClass::Own
            && self.state.epoch.own_files_saved >= limits.own_files_per_step
        {
            return Ok(None);
        }
        let is_alone = threat == Threat::LosesName && store.is_alone(facts);
        let mut saved = if is_alone { self.link(path, facts, class) } else { None };
        if saved.is_none() {
            // What a found file holds after its first copy is the run's own work.
            let is_first = class.is_found() && !self.state.copies.has_file(facts.id);
            let budget = if is_first { class } else { BackupClass::Own };
            saved = match self.copy(path, facts, (class, budget), threat)? {
                Copied::As(number) => Some(Saved::Copy(number)),
                Copied::Gone => return Ok(None),
                Copied::No if self.outcome == Recorded::NeedsCopy => return Ok(None),
                // A link that shares the file with another name is better than nothing.
                Copied::No if threat != Threat::Overwritten && class.is_found() => {
                    remember(&mut self.state.aliased, facts.id);
                    self.link(path, facts, class)
                }
                Copied::No => None,
            };
            if saved.is_none() && is_first {
                self.outcome = Recorded::TooLarge;
            }
        }
        self.state.epoch.own_files_saved += u32::from(class == BackupClass::Own && saved.is_some());
        Ok(saved)
    }

    /// A link to a found file takes no new space, so no limit applies. One to the run's own file
    /// holds space that a bare run would have freed.
    fn link(&mut self, path: &Path, facts: &FileFacts, class: BackupClass) -> Option<Saved> {
        let Recorder { store, limits, .. } = self.recorder;
        let is_own = class == BackupClass::Own;
        if is_own && (facts.size > limits.file_bytes || !self.state.budget.take(class, facts.size))
        {
            return None;
        }
        let Ok(number) = store.link(path, class == BackupClass::Output) else {
            if is_own {
                self.state.budget.give_back(class, facts.size);
            }
            return None;
        };
        if self.state.links.len() < MAX_LINKS {
            let FileFacts { size, modified_ns, .. } = *facts;
            let had_one_name = facts.links == 1;
            self.state.links.push(Link { number, size, modified_ns, class, had_one_name });
        }
        Some(Saved::Link(number))
    }

    fn copy(
        &mut self,
        path: &Path,
        facts: &FileFacts,
        (class, budget): (BackupClass, BackupClass),
        threat: Threat,
    ) -> Result<Copied> {
        let Recorder { store, limits, .. } = self.recorder;
        let (size, expires) = (facts.size, class == BackupClass::Output);
        let is_write = threat == Threat::Overwritten;
        if size > limits.file_bytes {
            return Ok(Copied::No);
        }
        if !self.may_copy {
            self.outcome = Recorded::NeedsCopy;
            return Ok(Copied::No);
        }
        let file = match store::open_to_read(path) {
            Ok(file) => file,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Copied::Gone),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(Copied::No),
            Err(error) => return Err(error).doing("save a copy of", path),
        };
        let now = file.metadata().doing("examine", path)?;
        let stamp = (now.len() == size).then(|| Stamp::of(&now));
        let settled = stamp.filter(|it| it.is_settled(Timestamp::now().as_nanosecond() as i64));
        let mut hash = stamp.and_then(|stamp| self.state.copies.unchanged(facts.id, stamp));
        if hash.is_none() && self.state.copies.has_size(size) {
            hash = MutexGuard::unlocked(&mut self.state, || store::hash(&file, size).ok());
        }
        if let Some(content) = hash.map(|hash| Content { hash, expires })
            && let Some(number) = self.state.copies.reuse(content, facts, is_write)
        {
            self.state.copies.note_file(facts.id, settled, content);
            return Ok(Copied::As(number));
        }
        if !self.make_room(budget, size)? {
            return Ok(Copied::No);
        }
        let copy = MutexGuard::unlocked(&mut self.state, || store.copy(&file, size, expires));
        let state = &mut *self.state;
        let copy = copy.inspect_err(|_| state.budget.give_back(budget, size));
        let (number, hash) = copy.doing("save a copy of", path)?;
        let content = Content { hash, expires };
        state.copies.note_file(facts.id, settled, content);
        if let Some(first) = state.copies.reuse(content, facts, is_write) {
            // Another thread was copying the same meanwhile.
            store.remove(number);
            state.budget.give_back(budget, size);
            return Ok(Copied::As(first));
        }
        state.copies.add(content, number, size);
        if is_write && facts.links == 1 {
            state.copies.add_precaution(content, path, *facts, budget);
        }
        if !state.finished {
            state.log.hold(&Record::sum(number, size, hash))?;
        }
        Ok(Copied::As(number))
    }

    /// Spends `size`, if need be by dropping copies of files that were closed as they were opened.
    fn make_room(&mut self, budget: BackupClass, size: u64) -> Result<bool> {
        if self.state.budget.take(budget, size) {
            return Ok(true);
        }
        for (content, it) in self.state.copies.precautions() {
            if it.class != budget || !self.state.writers.is_closed(&it.path) {
                continue;
            }
            let checked = MutexGuard::unlocked(&mut self.state, || it.is_needless(content));
            let state = &mut *self.state;
            let stamp_now = it.path.symlink_metadata().ok().map(|now| Stamp::of(&now));
            if checked.is_none() {
                state.copies.confirm(content);
            } else if checked == stamp_now && state.writers.is_closed(&it.path) {
                state.release(content, &it, &self.recorder.store)?;
                if state.budget.take(budget, size) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

impl Precaution {
    /// The file's stamp, if it holds what was copied. A write through a mapping may leave the
    /// times as they were, so this reads the file.
    pub fn is_needless(&self, content: Content) -> Option<Stamp> {
        let is_same = |file: &File| {
            let (metadata, then) = (file.metadata().ok()?, &self.facts);
            let now = FileFacts::from(&metadata);
            ((now.id, now.size, now.modified_ns) == (then.id, then.size, then.modified_ns)
                && store::hash(file, now.size).ok()? == content.hash)
                .then(|| Stamp::of(&metadata))
        };
        is_same(&store::open_to_read(&self.path).ok()?)
    }
}

impl State {
    pub fn release(&mut self, content: Content, it: &Precaution, store: &Store) -> Result<()> {
        if let Some(number) = self.copies.release(content) {
            self.epoch.content_saved.remove(&it.facts.id);
            self.log.write(&Record::Unchanged(number))?;
            self.budget.give_back(it.class, it.facts.size);
            store.remove(number);
        }
        Ok(())
    }
}
