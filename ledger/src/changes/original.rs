//! What was at a path before the run, for rules that ask whose edits a file holds.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use edward_core::FileKind;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::record::{LoggedPath, Record, Saved};
use super::{Recorder, store};
use crate::lines;

/// Past this, memory stays flat and nothing more is known.
const MAX_MENTIONS: usize = 2_000_000;
const MAX_REWRITTEN: usize = 100_000;

/// Where in the log each path is named. It is read on only when it is asked.
#[derive(Default)]
pub struct Index {
    read_bytes: u64,
    /// A key, and the offset of a record.
    mentions: BTreeSet<(u64, u64)>,
    unchanged: FxHashSet<u64>,
}

/// The start of a saved file or, after nothing but appends and renames, of the file itself.
struct Original(PathBuf, u64);

/// A rename of a folder concerns all that is below it, so the old name has a key of its own.
fn key(path: &Path, is_renamed: bool) -> u64 {
    FxBuildHasher.hash_one((path, is_renamed))
}

impl Index {
    fn catch_up(&mut self, log: &mut BufReader<File>, workspace: &Path) -> io::Result<()> {
        log.seek(SeekFrom::Start(self.read_bytes))?;
        let mut line = Vec::new();
        while lines::read_line(log, &mut line)? {
            if self.mentions.len() >= MAX_MENTIONS {
                return Err(io::Error::other("the run has changed too much to tell"));
            }
            let mut mention = |place: &LoggedPath, is_renamed| {
                self.mentions.insert((key(&place.path(workspace), is_renamed), self.read_bytes));
            };
            match serde_json::from_slice(&line) {
                Ok(
                    Record::Create(path)
                    | Record::Folder(path)
                    | Record::Append { path, .. }
                    | Record::Write { path, .. }
                    | Record::Remove { path, .. },
                ) => mention(&path, false),
                Ok(Record::Rename(rename)) => {
                    mention(&rename.from, true);
                    mention(&rename.to, false);
                }
                Ok(Record::Unchanged(number)) => self.unchanged.extend([number]),
                _ => {}
            }
            self.read_bytes += line.len() as u64 + 1;
        }
        Ok(())
    }

    fn next_mention(&self, path: &Path, after: u64) -> Option<u64> {
        let keys = path.ancestors().map(|it| key(it, true)).chain([key(path, false)]);
        let next = |key| self.mentions.range((key, after + 1)..=(key, u64::MAX)).next();
        keys.filter_map(next).map(|(_, offset)| *offset).min()
    }
}

impl Recorder {
    /// The regular file that was at `path` before the run first changed it, and how many of its
    /// bytes count. `None` if the run has not changed it, made it, or did not save it.
    pub fn open_original(&self, path: &Path) -> Option<(File, u64)> {
        let Original(path, length) = self.find_original(path).ok()??;
        let file = if length == 0 { File::open("/dev/null") } else { store::open_to_read(&path) };
        let file = file.ok()?;
        let length = length.min(file.metadata().ok()?.len());
        Some((file, length))
    }

    /// The paths at which the run has written to, replaced or removed a file older than `since_ns`.
    pub fn rewritten_paths(&self, since_ns: u64) -> io::Result<Vec<PathBuf>> {
        if self.state.lock().oldest_changed_ns > since_ns {
            return Ok(Vec::new());
        }
        let log = self.state.lock().log.file.path.clone();
        let (mut log, mut line) = (BufReader::new(File::open(log)?), Vec::new());
        let mut paths = BTreeSet::new();
        while lines::read_line(&mut log, &mut line)? && paths.len() < MAX_REWRITTEN {
            // Most records are of new files, and are not worth parsing.
            if line.starts_with(b"{\"create\"") || line.starts_with(b"{\"folder\"") {
                continue;
            }
            let (path, was) = match serde_json::from_slice(&line) {
                Ok(
                    Record::Write { path, was }
                    | Record::Append { path, was }
                    | Record::Remove { path, was, .. },
                ) => (path, Some(was)),
                Ok(Record::Rename(rename)) => (rename.to, rename.replaced),
                _ => continue,
            };
            if was.is_some_and(|was| was.kind != FileKind::Directory && was.id.2 <= since_ns) {
                paths.insert(path.path(&self.workspace));
            }
        }
        Ok(paths.into_iter().collect())
    }

    fn find_original(&self, path: &Path) -> io::Result<Option<Original>> {
        let log = self.state.lock().log.file.path.clone();
        let (mut log, mut index) =
            (BufReader::with_capacity(1024, File::open(log)?), self.index.lock());
        index.catch_up(&mut log, &self.workspace)?;
        let (mut now, mut length, mut offset, mut line) = (path.to_owned(), None, 0, Vec::new());
        while let Some(next) = index.next_mention(&now, offset) {
            offset = log.seek(SeekFrom::Start(next))?;
            lines::read_line(&mut log, &mut line)?;
            let record: Record = serde_json::from_slice(&line)?;
            let is_here = |place: &LoggedPath| place.path(&self.workspace) == now;
            let was = match &record {
                _ if record.is_among(&index.unchanged) => continue,
                Record::Create(place) | Record::Folder(place) if is_here(place) => return Ok(None),
                Record::Append { path, was } if is_here(path) => {
                    length.get_or_insert(was.facts().size);
                    continue;
                }
                Record::Write { path, was } | Record::Remove { path, was, .. } if is_here(path) => {
                    was
                }
                Record::Rename(rename) if is_here(&rename.to) => match &rename.replaced {
                    Some(was) => was,
                    None => return Ok(None),
                },
                Record::Rename(rename) => {
                    if let Ok(rest) = now.strip_prefix(rename.from.path(&self.workspace)) {
                        now = rename.to.path(&self.workspace).iter().chain(rest).collect();
                    }
                    continue;
                }
                _ => continue,
            };
            let length = length.unwrap_or(was.facts().size);
            return Ok(match &was.saved {
                Some(Saved::Link(number) | Saved::Copy(number)) => {
                    Some(Original(self.store.path(*number), length))
                }
                None if length == 0 && was.kind == FileKind::File => Some(Original(now, 0)),
                _ => None,
            });
        }
        let has_changed = length.is_some() || now != path;
        Ok(has_changed.then(|| Original(now, length.unwrap_or(u64::MAX))))
    }
}
