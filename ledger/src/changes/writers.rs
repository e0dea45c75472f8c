//! Tells the run's writes from those of other processes.
//!
//! edward sees each open for writing before it happens, and inotify reports each close after it.
//! A write to a name with no open outstanding is therefore not the run's, and nor is a close too
//! many. A call that fails leaves a count too high, which misses an outside write.
//!
//! Each event costs the run time. So a folder in which the run only makes and writes files is
//! watched for removals in place of creations: another file can take a name only after one.

use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use edward_core::backup::{BackupClass, SavePlan};
use edward_core::path::{self, is_under, split};
use edward_core::{FileFacts, FileId, FileKind, Operation, Target, WriteMode};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::open_files::OpenFiles;

// Watches come out of a quota that the run's own tools need too.
const MAX_FOLDERS: usize = 2048;
const MAX_LINKED_FILES: usize = 2048;
const MAX_NAMES: usize = 50_000;

/// How many new files may go by before the kernel's queue is read.
const MAX_UNREAD_FILES: usize = 256;

const BUFFER_BYTES: usize = 8192;
/// A header, and the longest name.
const MAX_EVENT_BYTES: usize = 16 + 256;

const IN_EVERY_FOLDER: WatchFlags = WatchFlags::MODIFY
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::ONLYDIR);

type Watch = i32;

/// A truncation that is no open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    ByPath,
    ByDescriptor,
}

/// What the run has under way at one name.
#[derive(Default)]
struct Name {
    opens: u16,
    /// How many of those leave with the file that is being renamed.
    leaving: u16,
    /// Files that the run is about to make here, or to move here.
    arrivals: u16,
    /// Calls of `truncate`, each of which changes it with no open.
    cuts: u8,
    /// Something changed it, perhaps only its time. A close too many shows that it may not have
    /// been the run.
    suspect: bool,
    /// The [`version`] of the file that the run removed, which edward may put back.
    removed: Option<NonZeroU64>,
}

/// A file with several names. It has a watch of its own, since a write may come through any.
struct Linked {
    path: PathBuf,
    facts: FileFacts,
    opens: u16,
    is_changed: bool,
}

#[derive(Default)]
pub struct Writers {
    inotify: Option<Arc<OwnedFd>>,
    /// No name is added any more, since the run may have opened it uncounted.
    is_full: bool,
    unread_files: usize,
    watches: FxHashMap<OsString, Watch>,
    folders: FxHashMap<Watch, PathBuf>,
    /// The folders that are watched for removals, and not yet for creations.
    filling: FxHashSet<Watch>,
    /// By [`key`].
    names: FxHashMap<u64, Name>,
    pub open_files: OpenFiles,
    linked: FxHashMap<Watch, Linked>,
    linked_watches: FxHashMap<FileId, Watch>,
    next_cuts: FxHashMap<PathBuf, Cut>,
    /// Files that another process wrote, since this was last emptied.
    pub foreign: Vec<(PathBuf, FileFacts)>,
}

impl Writers {
    pub fn off() -> Self {
        Self { is_full: true, ..Self::default() }
    }

    pub fn note_cut(&mut self, path: &Path, cut: Cut) {
        if self.next_cuts.len() < MAX_NAMES {
            self.next_cuts.insert(path.to_owned(), cut);
        }
    }

    /// Call it for a found file that is being saved.
    pub fn follow_other_names(&mut self, path: &Path, facts: &FileFacts) {
        if facts.links < 2
            || facts.kind != FileKind::File
            || self.is_full
            || self.linked_watches.len() >= MAX_LINKED_FILES
            || self.linked_watches.contains_key(&facts.id)
        {
            return;
        }
        let opens = self.name(path, BackupClass::Found).map_or(0, |name| name.opens);
        let flags = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::DONT_FOLLOW;
        let add = |inotify| inotify::add_watch(inotify, path, flags).ok();
        if let Some(watch) = self.inotify.as_ref().and_then(add) {
            self.open_files.forget(watch);
            self.linked_watches.insert(facts.id, watch);
            self.linked.insert(
                watch,
                Linked { path: path.to_owned(), facts: *facts, opens, is_changed: false },
            );
        }
    }

    /// Counts a call that is about to continue.
    pub fn expect(&mut self, operation: &Operation, plan: SavePlan) {
        let (opens, mut arrivals) = match operation {
            Operation::Create { kind: FileKind::File, .. } => (1, 1),
            Operation::Write { target, .. } if target.is(FileKind::File) => (1, 0),
            Operation::Link { .. } => (0, 1),
            Operation::Remove { target } if !target.is(FileKind::Directory) => (0, 0),
            Operation::Remove { target }
            | Operation::Create { target, kind: FileKind::Directory } => {
                self.watches.remove(target.path.as_os_str());
                return;
            }
            Operation::Rename { from, to, exchange } => {
                return self.rename(from, to, *exchange, plan);
            }
            _ => return,
        };
        let Some(target) = operation.target() else { return };
        let cut = match operation {
            Operation::Write { mode: WriteMode::Truncate(_), .. } => {
                self.next_cuts.remove(&target.path)
            }
            _ => None,
        };
        if let (Operation::Write { .. }, None) = (operation, cut)
            && let Some(watch) = target.facts.and_then(|facts| self.linked_watches.get(&facts.id))
            && let Some(file) = self.linked.get_mut(watch)
        {
            file.is_changed &= file.opens > 0;
            file.opens = file.opens.saturating_add(1);
        }
        let Some(watch) = self.watch_around(&target.path, plan.target) else { return };
        // A link or a removal, after which a file can arrive with no open.
        if opens == 0 {
            self.watch_creations(watch);
        } else if self.filling.contains(&watch) {
            arrivals = 0;
        }
        let Some(name) = self.name_in(watch, &target.path, plan.target) else { return };
        name.suspect &= name.opens > 0;
        match cut {
            Some(Cut::ByPath) => name.cuts = name.cuts.saturating_add(1),
            // With no open on record, the descriptor is an inherited one.
            Some(Cut::ByDescriptor) if name.opens > 0 => {}
            _ => name.opens = name.opens.saturating_add(opens),
        }
        name.arrivals = name.arrivals.saturating_add(arrivals);
        if let (Operation::Remove { .. }, Some(facts)) = (operation, target.facts) {
            name.removed = Some(version(facts));
        }
        let key = key(watch, path::name(&target.path));
        match (operation, &self.inotify) {
            (Operation::Create { .. }, _) => self.open_files.watch_later(key, target.path.clone()),
            (Operation::Write { .. }, Some(inotify)) if cut.is_none() => {
                self.open_files.watch(inotify, key, &target.path);
            }
            _ => {}
        }
    }

    fn rename(&mut self, from: &Target, to: &Target, exchange: bool, plan: SavePlan) {
        if from.is(FileKind::Directory) {
            for folder in self.folders.values_mut() {
                if let Ok(rest) = folder.strip_prefix(&from.path) {
                    *folder = to.path.iter().chain(rest).collect();
                }
            }
            self.watches
                .retain(|it, _| ![from, to].iter().any(|end| is_under(it.as_ref(), &end.path)));
            if !exchange {
                return;
            }
        }
        let keys = [(from, plan.source), (to, plan.target)].map(|(end, class)| {
            let watch = self.watch_around(&end.path, class)?;
            self.watch_creations(watch);
            Some(key(watch, path::name(&end.path)))
        });
        // Where a name is not followed, or two swap, the run may have the file open.
        let (mut opens, mut suspect) = (1, false);
        if let Some(name) = self.name(&from.path, plan.source) {
            (opens, suspect) = (name.opens, name.suspect);
            name.leaving = if exchange { 0 } else { opens };
            name.opens = opens.saturating_add(exchange.into());
            name.arrivals = name.arrivals.saturating_add(exchange.into());
            name.removed = from.facts.map(version);
        }
        if let Some(name) = self.name(&to.path, plan.target) {
            name.opens = name.opens.saturating_add(opens);
            name.arrivals = name.arrivals.saturating_add(1);
            name.suspect = suspect;
            if exchange {
                name.removed = to.facts.map(version);
            }
        }
        if let ([Some(old), new], Some(inotify), 1..) = (keys, &self.inotify, opens) {
            match new.filter(|new| [old, *new].iter().all(|it| self.names.contains_key(it))) {
                Some(new) => {
                    self.open_files.renamed(old, new);
                    self.open_files.watch(inotify, new, &from.path);
                }
                None => self.open_files.closed(inotify, old),
            }
        }
    }

    fn name(&mut self, path: &Path, class: BackupClass) -> Option<&mut Name> {
        let watch = self.watch_around(path, class)?;
        self.name_in(watch, path, class)
    }

    fn watch_around(&mut self, path: &Path, class: BackupClass) -> Option<Watch> {
        let (folder, _) = split(path)?;
        match self.watches.get(folder.as_os_str()) {
            Some(&watch) => Some(watch),
            None if class == BackupClass::Unsaved => None,
            None => self.watch(folder),
        }
    }

    fn name_in(&mut self, watch: Watch, path: &Path, class: BackupClass) -> Option<&mut Name> {
        let key = key(watch, path::name(path));
        self.is_full |= self.names.len() >= MAX_NAMES || self.folders.len() >= MAX_FOLDERS;
        if self.is_full || class == BackupClass::Unsaved {
            return self.names.get_mut(&key);
        }
        Some(self.names.entry(key).or_default())
    }

    fn watch(&mut self, folder: &Path) -> Option<Watch> {
        if self.inotify.is_none() && !self.is_full {
            self.inotify =
                inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Arc::new);
            self.is_full = self.inotify.is_none();
        }
        let inotify = self.inotify.as_ref()?;
        // It may be watched for more already, under the name that it had before.
        let flags = IN_EVERY_FOLDER | WatchFlags::DELETE | WatchFlags::MASK_ADD;
        let watch = inotify::add_watch(inotify, folder, flags);
        // Where the folder is gone, the call fails and opens nothing.
        self.is_full |= watch.is_err_and(|error| error != Errno::NOENT);
        let watch = watch.ok()?;
        if self.is_full && !self.folders.contains_key(&watch) {
            let _ = inotify::remove_watch(inotify, watch);
            return None;
        }
        if self.watches.get(folder.as_os_str()) != Some(&watch) {
            match self.folders.insert(watch, folder.to_owned()) {
                Some(old_path) => drop(self.watches.remove(old_path.as_os_str())),
                None => drop(self.filling.insert(watch)),
            }
            self.watches.insert(folder.into(), watch);
        }
        Some(watch)
    }

    fn watch_creations(&mut self, watch: Watch) {
        if self.filling.remove(&watch)
            && let Some((inotify, folder)) = self.inotify.as_ref().zip(self.folders.get(&watch))
            && let Ok(added) =
                inotify::add_watch(inotify, folder, IN_EVERY_FOLDER | WatchFlags::CREATE)
            && !self.folders.contains_key(&added)
        {
            // Another folder has taken its place.
            let _ = inotify::remove_watch(inotify, added);
        }
    }

    /// Whether the run provably has no descriptor or mapping left that could write to the file.
    pub fn is_closed(&mut self, path: &Path) -> bool {
        self.catch_up();
        self.name(path, BackupClass::Unsaved).is_some_and(|name| name.opens == 0)
    }

    /// Whether a file can be made at `path` before [`Self::catch_up`], since nothing is counted for
    /// that name yet.
    pub fn can_fall_behind(&mut self, path: &Path) -> bool {
        self.unread_files += 1;
        self.unread_files <= MAX_UNREAD_FILES && self.name(path, BackupClass::Unsaved).is_none()
    }

    /// Reads what has happened since the last call of this.
    pub fn catch_up(&mut self) {
        self.unread_files = 0;
        let Some(inotify) = self.inotify.clone() else { return };
        let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];
        let mut reader = inotify::Reader::new(&inotify, &mut buffer);
        let mut events = 0;
        while let Ok(event) = reader.next() {
            let flags = event.events();
            if flags.contains(ReadFlags::IGNORED) {
                self.open_files.forget(event.wd());
                self.filling.remove(&event.wd());
                if let Some(folder) = self.folders.remove(&event.wd())
                    && self.watches.get(folder.as_os_str()) == Some(&event.wd())
                {
                    self.watches.remove(folder.as_os_str());
                }
            } else if let Some(name) = event.file_name()
                && !flags.contains(ReadFlags::ISDIR)
            {
                self.see(event.wd(), OsStr::from_bytes(name.to_bytes()), flags);
            } else {
                self.see_linked(event.wd(), flags);
            }
            events += 1;
            // A read that left room in the buffer has emptied the queue.
            if reader.is_buffer_empty() && events < BUFFER_BYTES / MAX_EVENT_BYTES - 1 {
                break;
            }
        }
    }

    /// Gives a watch to each new file that is still open. Catch up after it, as well as before.
    pub fn watch_open_files(&mut self) {
        let is_open = |key| self.names.get(&key).is_some_and(|name| name.opens > 0);
        if let Some(inotify) = &self.inotify {
            self.open_files.watch_waiting(inotify, is_open);
        }
    }

    pub fn inotify(&self) -> Option<Arc<OwnedFd>> {
        self.inotify.clone()
    }

    pub fn stop(&mut self) {
        (self.is_full, self.inotify) = (true, None);
    }

    fn see_linked(&mut self, watch: Watch, flags: ReadFlags) {
        let Some(file) = self.linked.get_mut(&watch) else { return };
        if !flags.contains(ReadFlags::CLOSE_WRITE) {
            file.is_changed = true;
        } else if file.opens > 0 {
            file.opens -= 1;
        } else if file.is_changed {
            self.foreign.extend(self.linked.remove(&watch).map(|file| (file.path, file.facts)));
        }
    }

    fn see(&mut self, watch: Watch, file_name: &OsStr, flags: ReadFlags) {
        let key = key(watch, file_name);
        let Some(name) = self.names.get_mut(&key) else { return };
        let is_close = flags.contains(ReadFlags::CLOSE_WRITE);
        let is_arrival = flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
        if flags.intersects(ReadFlags::MOVED_FROM | ReadFlags::DELETE) {
            name.opens = name.opens.saturating_sub(std::mem::take(&mut name.leaving));
            if name.removed.is_none() && name.arrivals == 0 {
                // It was not the run, and another file may have been put there unseen.
                self.watch_creations(watch);
                self.see(watch, file_name, ReadFlags::CREATE);
            }
            return;
        } else if is_arrival && name.arrivals > 0 {
            name.arrivals -= 1;
            return;
        } else if flags.contains(ReadFlags::MODIFY) && name.cuts > 0 {
            name.cuts -= 1;
            name.suspect = true;
            return;
        } else if name.opens > 0 && !flags.contains(ReadFlags::MOVED_TO) {
            name.opens -= u16::from(is_close);
            name.suspect |= flags.contains(ReadFlags::MODIFY);
            if let Some(inotify) = self.inotify.as_ref().filter(|_| name.opens == 0) {
                self.open_files.closed(inotify, key);
            }
            return;
        }
        let Some(path) = self.folders.get(&watch).map(|folder| folder.join(file_name)) else {
            return;
        };
        let Ok(now) = path.symlink_metadata() else { return };
        let facts = FileFacts::from(&now);
        let is_foreign = if is_arrival {
            name.removed != Some(version(facts))
        } else if is_close {
            name.suspect
        } else {
            name.suspect = true;
            // Setting the time, which edward does not see, gives the same event but two times.
            (now.mtime(), now.mtime_nsec()) == (now.ctime(), now.ctime_nsec())
        };
        if is_foreign && facts.kind == FileKind::File {
            // Once is enough. The count keeps it from being told again.
            name.opens = u16::MAX;
            self.foreign.push((path, facts));
        }
    }
}

fn key(folder: Watch, name: &OsStr) -> u64 {
    xxh3_64_with_seed(name.as_bytes(), folder as u64)
}

/// A hash of a file's size and time.
fn version(facts: FileFacts) -> NonZeroU64 {
    NonZeroU64::MIN | xxh3_64_with_seed(&facts.modified_ns.to_ne_bytes(), facts.size)
}
