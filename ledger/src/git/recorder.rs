//! Logs each value that the run changes in a repository that it found.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use edward_core::path::below;
use edward_core::{FileKind, Operation, StepId, Target, text};
use gix::bstr::ByteSlice;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::history::History;
use super::index;
use super::key::{Key, Kind};
use super::locator::Locator;
use super::log::{Change, Log, Record, Value};
use super::made::Made;
use super::reftable::{self, Stack};
use super::repository::{self, Content, PACKED, Repository};
use super::saved::{self, Reading, Saved};
use super::summary::{self, Dropped};
use crate::error::Doing;
use crate::{Liveness, Result, Run};

/// For the copies that only `--step` needs. How things were before the run is always saved.
const MAX_STEP_BYTES: u64 = 1 << 30;

pub struct Recorder {
    run_folder: PathBuf,
    /// The files that an undo writes are not the run's doing.
    is_live: bool,
    highest_step: AtomicU64,
    /// Never held during a copy, so the receiving thread may take it.
    locator: Mutex<Locator>,
    /// The lock files that the run holds. A git that is killed leaves its own behind.
    locks: Mutex<FxHashMap<PathBuf, (usize, Key)>>,
    writer: Mutex<Writer>,
}

/// What a call does to one path.
#[derive(Clone, Copy)]
enum PathChange<'a> {
    Write,
    Remove,
    ReplaceWith(&'a Path),
}

struct Writer {
    log: Log,
    saved: Saved,
    saved_bytes: u64,
    last_used: Option<Repository>,
    repositories: FxHashMap<usize, Tracked>,
}

#[derive(Default)]
struct Tracked {
    directory: PathBuf,
    /// The last step that each key was saved in, if it was more than noted.
    keys: FxHashMap<Key, Option<StepId>>,
    /// Keys whose last value in the log is `Unknown`.
    being_written: FxHashSet<Key>,
}

impl Recorder {
    /// Touches no file.
    pub fn new(run: &Run) -> Self {
        let writer = Writer {
            log: Log::new(run.folder.join(super::FILE)),
            saved: Saved::new(&run.folder),
            saved_bytes: 0,
            last_used: None,
            repositories: FxHashMap::default(),
        };
        Self {
            run_folder: run.folder.clone(),
            is_live: run.liveness == Liveness::Live,
            highest_step: AtomicU64::new(0),
            locator: Mutex::new(Locator::new(&run.info.workspace)),
            locks: Mutex::default(),
            writer: Mutex::new(writer),
        }
    }

    /// Covers the repositories in these folders, even hidden ones.
    pub fn cover(&self, folders: &[PathBuf]) {
        let real = |folder: &PathBuf| folder.canonicalize().unwrap_or_else(|_| folder.clone());
        self.locator.lock().granted = folders.iter().map(real).collect();
    }

    /// Call it before each operation on a file. Without `may_wait`, it returns `false` for one that
    /// changes a repository: call again, on a thread that may wait.
    pub fn before(&self, step: StepId, operation: &Operation, may_wait: bool) -> Result<bool> {
        let step = StepId(self.highest_step.fetch_max(step.0, Ordering::Relaxed).max(step.0));
        let is_folder = |target: &Target| target.is(FileKind::Directory);
        let effects = match operation {
            _ if !self.is_live => return Ok(true),
            Operation::Create { target, kind: FileKind::Directory } => {
                return self.folder_made(&target.path, step, may_wait);
            }
            Operation::Rename { from, to, .. } if is_folder(from) => {
                return self.folder_moved(&from.path, &to.path, may_wait);
            }
            Operation::Create { target, .. } | Operation::Write { target, .. } => {
                [Some((target, PathChange::Write)), None]
            }
            Operation::Remove { target } if !is_folder(target) => {
                [Some((target, PathChange::Remove)), None]
            }
            Operation::Link { to, .. } => [Some((to, PathChange::Write)), None],
            Operation::Rename { from, to, exchange } => {
                let left =
                    if *exchange { PathChange::ReplaceWith(&to.path) } else { PathChange::Remove };
                [Some((to, PathChange::ReplaceWith(&from.path))), Some((from, left))]
            }
            _ => return Ok(true),
        };
        for (Target { path, .. }, effect) in effects.into_iter().flatten() {
            let Some((number, directory)) = self.locator.lock().locate(path) else { continue };
            let rest = below(path, directory).unwrap_or(path);
            // Most of git's calls add an object, and nothing is lost by that.
            if saved::is_among_loose_objects(rest)
                && !(matches!(effect, PathChange::Remove) && saved::holds_objects(rest))
            {
                continue;
            }
            let key = Key::from_path(rest);
            if key.is_lock() {
                match effect {
                    PathChange::Remove => self.locks.lock().remove(path),
                    _ => self.locks.lock().insert(path.clone(), (number, key)),
                };
            } else if concerns(&key, effect) {
                if !may_wait {
                    return Ok(false);
                }
                let writer = &mut *self.writer.lock();
                writer.place(number, directory)?;
                // Reading the packed references anew for each loose one would take quadratic time.
                let last = writer.last_used.take().filter(|it| it.directory == directory);
                let repository = last.unwrap_or_else(|| Repository::at(directory));
                let mut entry = Entry { writer, number, repository, step };
                entry.record(&key, effect).doing("save", path)?;
                writer.last_used = Some(entry.repository).filter(|_| key.as_str() != "config");
            }
        }
        Ok(true)
    }

    fn folder_made(&self, folder: &Path, step: StepId, may_wait: bool) -> Result<bool> {
        let is_repository = folder.ends_with(".git");
        if is_repository && !may_wait {
            return Ok(false);
        }
        self.locator.lock().folder_made(folder, step);
        if is_repository && self.locator.lock().made.contains_key(folder) {
            let directory = text::path(folder).into_owned();
            self.writer.lock().log.write(&Record::Making { directory, step })?;
        }
        Ok(true)
    }

    fn folder_moved(&self, from: &Path, to: &Path, may_wait: bool) -> Result<bool> {
        let moved = self.locator.lock().folder_moved(from, to);
        if !moved.is_empty() && !may_wait {
            return Ok(false);
        }
        for (number, directory) in moved {
            self.writer.lock().place(number, &directory)?;
        }
        Ok(true)
    }

    /// Saves the objects that undo will need, and gives the commits that left every reference.
    /// Call it once no process of the run is left.
    pub fn finish(&self) -> Result<Vec<Dropped>> {
        let writer = &mut *self.writer.lock();
        for (path, (number, key)) in self.locks.lock().drain().filter(|(path, _)| path.exists()) {
            let directory = path.ancestors().nth(key.path().iter().count()).unwrap_or(&path);
            writer.place(number, directory)?;
            let (repository, step) = (Repository::at(directory), StepId(u64::MAX));
            let mut entry = Entry { writer, number, repository, step };
            entry.change(&key, Reading::new(&key, None), Reading::UNKNOWN).doing("save", &path)?;
        }
        for (directory, &step) in &self.locator.lock().made {
            if let Some(made) = Made::new(directory, step) {
                writer.log.write(&Record::Made(made))?;
            }
        }
        if writer.repositories.is_empty() {
            return Ok(Vec::new());
        }
        let mut dropped = Vec::new();
        for (number, history) in History::read_all(&self.run_folder)? {
            let repository = Repository::at(history.directory());
            let tracked = writer.repositories.remove(&number).unwrap_or_default();
            for key in tracked.being_written {
                let Ok(left) = Reading::of(&repository, &key) else { continue };
                if key.is_reflog() {
                    writer.saved.keep(&left).doing("save", &self.run_folder)?;
                }
                writer.log.write(&Record::Left { repository: number, key, is: left.value })?;
            }
            if Repository::exists(&repository.directory) {
                // Undo says so if it then misses an object, and the run itself went well.
                if let Err(error) = history.preserve(&repository, number, &writer.saved) {
                    tracing::debug!("cannot save objects of {:?}: {error}", repository.directory);
                }
                dropped.extend(summary::dropped(&history, &repository, number, &writer.saved));
            }
        }
        Ok(dropped)
    }
}

fn concerns(key: &Key, effect: PathChange) -> bool {
    let is_container = key.as_str() == PACKED || key.top() == "reftable";
    key.is_state()
        || match effect {
            PathChange::Write => false,
            PathChange::Remove => is_container || saved::holds_objects(&key.path()),
            PathChange::ReplaceWith(_) => is_container,
        }
}

impl Writer {
    fn place(&mut self, number: usize, directory: &Path) -> Result<()> {
        let tracked = self.repositories.entry(number).or_default();
        if tracked.directory != directory {
            self.log.write(&Record::place(number, directory))?;
            directory.clone_into(&mut tracked.directory);
        }
        Ok(())
    }
}

/// The recording of one call.
struct Entry<'a> {
    writer: &'a mut Writer,
    number: usize,
    repository: Repository,
    step: StepId,
}

impl Entry<'_> {
    fn record(&mut self, key: &Key, effect: PathChange) -> io::Result<()> {
        let (repository, path) = (&self.repository, key.path());
        if saved::holds_objects(&path) {
            // A pack is no use without its index, whichever goes first.
            let is_pack = path.extension().is_some();
            let files =
                ["pack", "idx"].map(|end| path.with_extension(if is_pack { end } else { "" }));
            let keep = |file: &PathBuf| {
                self.writer.saved.keep_object_file(self.number, &repository.directory, file)
            };
            return files.iter().try_for_each(keep);
        }
        if key.as_str() == PACKED {
            return self.record_packed(effect);
        }
        if key.top() == "reftable" {
            return self.record_stack(key, effect);
        }
        if repository.is_in_table(key) {
            return Ok(());
        }
        let to = match effect {
            PathChange::Write if self.is_being_written(key) => return Ok(()),
            PathChange::Write => Reading::UNKNOWN,
            PathChange::Remove if key.kind() == Kind::Reference => {
                Reading::new(key, repository.packed()?.get(key).cloned().map(Content::new))
            }
            PathChange::Remove => Reading::new(key, None),
            PathChange::ReplaceWith(path) => {
                let new = Content::read(path)?;
                let is_refresh = |new: &Content| {
                    index::is_refresh(&repository.bytes(key), &new.bytes, repository.format().hash)
                };
                if key.kind() == Kind::Index && new.as_ref().is_some_and(is_refresh) {
                    return Ok(());
                }
                Reading::with_file(repository, key, path, new)
            }
        };
        self.change(key, Reading::of(&self.repository, key)?, to)
    }

    fn tracked(&mut self) -> &mut Tracked {
        self.writer.repositories.entry(self.number).or_default()
    }

    fn is_being_written(&self, key: &Key) -> bool {
        self.writer.repositories.get(&self.number).is_some_and(|tracked| {
            tracked.being_written.contains(key) && tracked.keys.get(key) == Some(&Some(self.step))
        })
    }

    fn record_packed(&mut self, effect: PathChange) -> io::Result<()> {
        let old = self.repository.packed()?;
        let new = match effect {
            PathChange::ReplaceWith(path) => repository::read_packed(path)?,
            _ => BTreeMap::new(),
        };
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        for key in keys.into_iter().filter(|key| old.get(key) != new.get(key)) {
            // A loose reference hides the packed one.
            if !self.repository.path(key).is_file() {
                let read = |id: Option<&Vec<u8>>| Reading::new(key, id.cloned().map(Content::new));
                self.change(key, read(old.get(key)), read(new.get(key)))?;
            }
        }
        Ok(())
    }

    fn record_stack(&mut self, file: &Key, effect: PathChange) -> io::Result<()> {
        let list = file.sibling(&format!("reftable/{}", reftable::LIST));
        let folder = self.repository.path(&file.sibling("reftable"));
        let is_listed = || {
            let name = file.as_str().rsplit('/').next().unwrap_or_default();
            self.repository.bytes(&list).contains_str(name)
        };
        let new = match effect {
            PathChange::ReplaceWith(path) if *file == list => {
                Stack::read(&folder, &std::fs::read(path)?)?
            }
            PathChange::Remove if *file == list || is_listed() => Stack::default(),
            _ => return Ok(()),
        };
        // Only a stack that is being removed lacks a table, and that was recorded as it began.
        let Ok(old) = Stack::read(&folder, &self.repository.bytes(&list)) else { return Ok(()) };
        for name in old.names().chain(new.names()).collect::<BTreeSet<_>>() {
            let (key, from, to) = (file.sibling(&name), old.get(&name), new.get(&name));
            if from != to {
                let pushed = is_push(&key, || new.get(&format!("logs/{name}")).unwrap_or_default());
                let [from, to] = [from, to].map(|it| Reading::new(&key, it.map(Content::new)));
                self.write_change(&key, from, to, pushed)?;
            }
        }
        Ok(())
    }

    fn change(&mut self, key: &Key, from: Reading, to: Reading) -> io::Result<()> {
        if from.value == to.value {
            return Ok(());
        }
        // Git writes a reflog's line before it moves the reference.
        let pushed =
            to.value != Value::Absent && is_push(key, || self.repository.bytes(&key.reflog()));
        self.write_change(key, from, to, pushed)
    }

    fn write_change(
        &mut self,
        key: &Key,
        from: Reading,
        to: Reading,
        pushed: bool,
    ) -> io::Result<()> {
        let step = self.step;
        let saved_in = self.tracked().keys.get(key).copied().flatten();
        let writer = &mut *self.writer;
        let is_first = saved_in.is_none();
        if is_first || saved_in != Some(step) && writer.saved_bytes < MAX_STEP_BYTES {
            writer.saved_bytes += writer.saved.keep(&from)?;
        }
        // Undo tells lines that have expired from lines that someone added by what the run left.
        if key.kind() == Kind::Stashes || key.is_reflog() && writer.saved_bytes < MAX_STEP_BYTES {
            writer.saved_bytes += writer.saved.keep(&to)?;
        }
        let is_unknown = to.value == Value::Unknown;
        let checked_out = summary::target(&to.value).filter(|_| key.kind() == Kind::Head);
        let checked_out = checked_out.filter(|name| name.starts_with("refs/")).map(Key::new);
        self.write(key, Change { step, from: from.value, to: to.value, pushed })?;
        let tracked = self.tracked();
        tracked.keys.insert(key.clone(), Some(step));
        if is_unknown {
            tracked.being_written.insert(key.clone());
        } else {
            tracked.being_written.remove(key);
        }
        self.note_surroundings(key, checked_out)
    }

    /// Notes the references that `key` only makes sense beside, and the branch that a HEAD is
    /// about to be on.
    fn note_surroundings(&mut self, key: &Key, checked_out: Option<Key>) -> io::Result<()> {
        let head = key.sibling("HEAD");
        let branch = self.repository.target(&head);
        let keys = match key.kind() {
            Kind::Stashes => [key.logged(), None],
            Kind::Index | Kind::Operation | Kind::Head => [Some(head), branch],
            _ if branch.as_ref() == Some(key) || key.local() == "logs/HEAD" => [Some(head), None],
            _ => return Ok(()),
        };
        for key in keys.into_iter().chain([checked_out]).flatten() {
            if !self.tracked().keys.contains_key(&key) {
                let (step, to) = (self.step, Reading::of(&self.repository, &key)?.value);
                self.write(&key, Change { step, from: to.clone(), to, pushed: false })?;
                self.tracked().keys.insert(key, None);
            }
        }
        Ok(())
    }

    fn write(&mut self, key: &Key, change: Change) -> io::Result<()> {
        let record = Record::Change { repository: self.number, key: key.clone(), change };
        self.writer.log.write(&record).map_err(io::Error::other)
    }
}

fn is_push(key: &Key, reflog: impl FnOnce() -> Vec<u8>) -> bool {
    key.as_str().starts_with("refs/remotes/") && reflog().ends_with(b"\tupdate by push\n")
}
