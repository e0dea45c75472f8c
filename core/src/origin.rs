//! Whether the run made a file or found it.
//!
//! Origin is tracked by file identity, so renames need no bookkeeping. A file that the run is not
//! known to have made counts as found, including one that another process makes during the run.
//! Callers report only changes that they have confirmed on the file system.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use crate::FileId;

/// The most entries that fit a hash table of 2^20 slots, which takes 9 MB.
const MAX_FILES: usize = 917_000;
const MAX_MOVES: usize = 50_000;

/// A found file or folder that the run put somewhere else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    /// Where it was at launch.
    pub from: PathBuf,
    /// It came from a cache or a regenerable folder, so removing it loses nothing.
    pub disposable: bool,
}

#[derive(Debug, Default)]
pub struct Origins {
    own: FxHashSet<u64>,
    /// Set once `own` is full. From then on, any file born since this time counts as the run's own.
    own_if_born_since_ns: Option<u64>,
    /// Paths that a found file has left. A file that is later put at one counts as found too.
    vacated: FxHashSet<u64>,
    /// How many hard links the run has added to a found file.
    added_links: FxHashMap<u64, u32>,
    moves: BTreeMap<PathBuf, Move>,
    moves_overflowed: bool,
}

impl Origins {
    pub fn is_own(&self, file: FileId) -> bool {
        self.own.contains(&file_key(file))
            || self.own_if_born_since_ns.is_some_and(|since| file.born_ns >= since)
    }

    /// The run made this file.
    pub fn made(&mut self, path: &Path, file: FileId) {
        if self.was_found_at(path) {
            return;
        }
        if self.own.len() < MAX_FILES {
            self.own.insert(file_key(file));
        } else if file.born_ns != 0 {
            self.own_if_born_since_ns.get_or_insert(file.born_ns);
        }
    }

    /// The file is gone, or has taken the place of a found one.
    pub fn disown(&mut self, file: FileId) {
        self.own.remove(&file_key(file));
    }

    /// A found file is leaving this path.
    pub fn vacate(&mut self, path: &Path) {
        if self.vacated.len() < MAX_FILES && !self.moves.contains_key(path) {
            self.vacated.insert(path_key(path));
        }
    }

    pub fn was_found_at(&self, path: &Path) -> bool {
        !self.vacated.is_empty() && self.vacated.contains(&path_key(path))
    }

    /// The run gave a found file one more name.
    pub fn linked(&mut self, file: FileId) {
        if self.added_links.len() < MAX_FILES / 2 {
            *self.added_links.entry(file_key(file)).or_default() += 1;
        }
    }

    pub fn has_added_link(&self, file: FileId) -> bool {
        self.added_links.contains_key(&file_key(file))
    }

    /// One name of the file is gone.
    pub fn unlinked(&mut self, path: &Path, file: FileId) {
        // The move of a file that is not disposable is remembered, since the file may be put back.
        if self.moves.get(path).is_some_and(|entry| entry.disposable) {
            self.moves.remove(path);
        }
        let key = file_key(file);
        match self.added_links.get_mut(&key) {
            Some(1) => drop(self.added_links.remove(&key)),
            Some(links) => *links -= 1,
            None => {}
        }
    }

    /// Records a rename. `found` says where the renamed file came from, and is `None` for the run's
    /// own.
    pub fn renamed(&mut self, from: &Path, to: &Path, found: Option<Move>) {
        self.moves.remove(to);
        let carried: Vec<_> = self.moves_under(from).map(|(path, _)| path.clone()).collect();
        for old in carried {
            if let (Some(entry), Ok(rest)) = (self.moves.remove(&old), old.strip_prefix(from)) {
                self.insert_move(to.join(rest).components().collect(), entry);
            }
        }
        if let Some(entry) = found
            && !self.moves.contains_key(to)
        {
            self.insert_move(to.to_owned(), entry);
        }
    }

    /// A move between file systems is about to make its copy of a found file at `path`.
    pub fn copied_from_found(&mut self, path: &Path) {
        if !self.was_moved(path) {
            self.insert_move(path.to_owned(), Move { from: PathBuf::new(), disposable: false });
        }
    }

    /// The closest ancestor of `path`, or `path` itself, that was moved here, with that move.
    pub fn move_of<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Move)> {
        if self.moves.is_empty() {
            return None;
        }
        path.ancestors().find_map(|ancestor| Some((ancestor, self.moves.get(ancestor)?)))
    }

    /// Where the file at `path` was before the run renamed it, or a folder around it.
    pub fn path_at_launch<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        let moved = self.move_of(path).filter(|(_, entry)| entry.from.is_absolute());
        match moved.and_then(|(to, entry)| Some((&entry.from, path.strip_prefix(to).ok()?))) {
            Some((from, rest)) => from.iter().chain(rest).collect::<PathBuf>().into(),
            None => path.into(),
        }
    }

    /// Whether something of the user's may have been moved to `folder` or below it.
    pub fn holds_moved_files(&self, folder: &Path) -> bool {
        self.moves_overflowed || self.moves_under(folder).any(|(_, entry)| !entry.disposable)
    }

    /// Whether `path` may be something of the user's that the run moved.
    pub fn was_moved(&self, path: &Path) -> bool {
        self.move_of(path).map_or(self.moves_overflowed, |(_, entry)| !entry.disposable)
    }

    fn moves_under<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Move)> {
        let from_top = self.moves.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        from_top.take_while(move |(path, _)| path.starts_with(top))
    }

    fn insert_move(&mut self, to: PathBuf, entry: Move) {
        if to == entry.from {
            return;
        }
        if self.moves.len() < MAX_MOVES {
            self.moves.insert(to, entry);
        } else {
            self.moves_overflowed |= !entry.disposable;
        }
    }
}

fn file_key(file: FileId) -> u64 {
    xxh3_64([file.device, file.inode, file.born_ns].map(u64::to_ne_bytes).as_flattened())
}

fn path_key(path: &Path) -> u64 {
    xxh3_64(path.as_os_str().as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(inode: u64, born_ns: u64) -> FileId {
        FileId { device: 1, inode, born_ns }
    }

    fn moved_from(path: &str) -> Option<Move> {
        Some(Move { from: path.into(), disposable: false })
    }

    #[test]
    fn a_reused_inode_is_not_the_runs_own() {
        let mut origins = Origins::default();
        origins.made(Path::new("/w/a"), file(7, 100));
        assert!(origins.is_own(file(7, 100)));
        assert!(!origins.is_own(file(7, 200)));
    }

    #[test]
    fn a_recreated_path_stays_found() {
        let mut origins = Origins::default();
        origins.vacate(Path::new("/w/a"));
        origins.made(Path::new("/w/a"), file(7, 100));
        assert!(!origins.is_own(file(7, 100)));
    }

    #[test]
    fn moves_follow_their_folder_and_end_where_they_began() {
        let mut origins = Origins::default();
        origins.renamed(Path::new("/w/a"), Path::new("/w/new/a"), moved_from("/w/a"));
        origins.renamed(Path::new("/w/new"), Path::new("/w/build"), None);
        assert!(origins.holds_moved_files(Path::new("/w/build")));
        assert!(!origins.holds_moved_files(Path::new("/w/new")));
        assert!(origins.was_moved(Path::new("/w/build/a/deep")));

        origins.renamed(Path::new("/w/build/a"), Path::new("/w/a"), None);
        assert!(!origins.holds_moved_files(Path::new("/w")));
    }

    #[test]
    fn a_full_table_falls_back_on_birth_time() {
        let mut origins = Origins::default();
        for inode in 0..=MAX_FILES as u64 {
            origins.made(Path::new("/w/a"), file(inode, 1_000 + inode));
        }
        assert_eq!(origins.own.len(), MAX_FILES);
        assert!(origins.is_own(file(MAX_FILES as u64, 1_000 + MAX_FILES as u64)));
        assert!(!origins.is_own(file(5, 5)));
    }
}
