//! Follows up on the files that were saved by a hard link.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use edward_core::backup::BackupClass;
use edward_core::{FileFacts, FileId};
use parking_lot::MutexGuard;
use rustc_hash::FxHashSet;

use super::Recorder;
use super::record::Record;
use super::recorder::State;
use super::store::{self, Store};
use super::strays::Strays;
use crate::Result;

/// How much of what it linked a run reads as it ends, to hash it. The smallest files come first.
const MAX_HASHED_LINK_BYTES: u64 = 256 << 20;

/// A hard link in the store, and how its file was then.
pub(super) struct Link {
    pub number: u64,
    pub size: u64,
    pub modified_ns: i64,
    pub class: BackupClass,
    pub had_one_name: bool,
}

/// Forgets the links that are now the only names of files of the run's own, so that the end of the
/// run need not look at them. It looks at each once: `last` is the number that it came to.
pub(super) fn prune(state: &mut MutexGuard<'_, State>, store: &Store, last: &mut u64) {
    let own = state.links.iter().rev().filter(|link| link.class == BackupClass::Own);
    let new: Vec<_> = own.map(|link| link.number).take_while(|number| number > last).collect();
    let Some(&newest) = new.first() else { return };
    *last = newest;
    let is_alone =
        |number: &u64| store.path(*number).symlink_metadata().is_ok_and(|it| it.nlink() == 1);
    let alone: FxHashSet<_> =
        MutexGuard::unlocked(state, || new.into_iter().filter(is_alone).collect());
    state.links.retain(|link| !alone.contains(&link.number));
}

impl Recorder {
    /// Copies the linked files that still have another name, as after an unlink that failed, and
    /// hashes the found ones.
    pub(super) fn settle_links(&self, state: &mut State) -> Result<()> {
        let mut hashed_bytes = 0;
        state.links.sort_by_key(|link| link.size);
        let (touched, carried, strays) = (&state.touched, &state.carried, &state.strays);
        let covered = LazyCell::new(|| files_at(touched, carried, strays));
        for Link { number, size, modified_ns, class, had_one_name } in state.links.drain(..) {
            let path = self.store.path(number);
            let Ok(now) = path.symlink_metadata() else { continue };
            if now.nlink() > 1 && size <= self.limits.file_bytes && state.budget.take(class, size) {
                // A link that stays shared is still the best that there is.
                let _ = self.store.detach(number);
            } else if now.nlink() > 1 && had_one_name && covered.contains(&FileFacts::from(&now).id)
            {
                // The file is back, and tools such as gzip refuse one that has another link.
                self.store.remove(number);
                continue;
            }
            if class != BackupClass::Found || FileFacts::from(&now).modified_ns != modified_ns {
                continue;
            }
            hashed_bytes = size.max(4096).saturating_add(hashed_bytes);
            if hashed_bytes <= MAX_HASHED_LINK_BYTES
                && let Ok(hash) = store::open_to_read(&path).and_then(|it| store::hash(&it, size))
            {
                state.log.hold(&Record::sum(number, size, hash))?;
            }
        }
        Ok(())
    }
}

/// The files at the paths that the run touched or moved found things to, where undo covers those.
fn files_at(touched: &FxHashSet<OsString>, carried: &Strays, strays: &Strays) -> FxHashSet<FileId> {
    let mut waiting: Vec<_> =
        touched.iter().map(|path| (PathBuf::from(path), carried.covers(path.as_ref()))).collect();
    let mut files = FxHashSet::default();
    while let Some((path, was_carried)) = waiting.pop() {
        let Some(now) = path.symlink_metadata().ok().filter(|_| !strays.covers(&path)) else {
            continue;
        };
        if !now.is_dir() {
            files.insert(FileFacts::from(&now).id);
        } else if was_carried {
            waiting.extend(
                path.read_dir().into_iter().flatten().flatten().map(|it| (it.path(), true)),
            );
        }
    }
    files
}
