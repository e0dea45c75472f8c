//! What the earlier runs of a job left behind: one file for each job, under `jobs`.
//!
//! A file is still the job's while the same content is at the same path. Times prove nothing, since
//! any program may set them, but an unchanged `ctime` saves reading the file.

mod databases;
mod format;
mod git;
mod job;
mod store;

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use edward_core::FileKind;
use edward_core::job::Provenance;
use parking_lot::Mutex;
use ring::digest;
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;

use self::format::{Entry, Hash, Stamp};
use crate::error::Doing;
use crate::{Home, Result, Run, private};

const FOLDER: &str = "jobs";
pub const MAX_ENTRIES: usize = 100_000;
const MAX_JOBS: usize = 1_000;
const MAX_FOLDER_BYTES: u64 = 256 << 20;
/// A file past this limit is the job's only while its `ctime` stands.
const MAX_HASHED_FILE_BYTES: u64 = 64 << 20;
/// An entry outlives its file by this many runs, since an undo may bring the file back.
const MAX_MISSES: u8 = 3;

/// One run's view of its job's memory. Nothing is read until it is needed.
pub struct Memory {
    file: PathBuf,
    run: u64,
    earlier: OnceLock<Vec<Entry>>,
    hashes: Mutex<FxHashMap<Stamp, Hash>>,
}

impl Memory {
    pub fn of(home: &Home, run: &Run) -> Self {
        Self::at(home.path().join(FOLDER).join(job::file_name(&run.info)), run.sequence)
    }

    /// Starts `other` off with what this one has stored, unless it has begun already.
    pub fn seed(&self, other: &Self) -> Result<()> {
        if !self.file.exists() || other.file.exists() {
            return Ok(());
        }
        let folder = other.file.parent().unwrap_or(&other.file);
        private::folder().recursive(true).create(folder).doing("make", folder)?;
        fs::copy(&self.file, &other.file).map(drop).doing("copy", &self.file)
    }

    fn at(file: PathBuf, run: u64) -> Self {
        Self { file, run, earlier: OnceLock::new(), hashes: Mutex::default() }
    }

    /// Whether an earlier run left the file at `path`, which was at `path_at_launch`, as it is now.
    pub fn recall(&self, path_at_launch: &Path, path: &Path) -> Option<Provenance> {
        let versions = Some(self.versions(path_at_launch)).filter(|it| !it.is_empty())?;
        let now = path.symlink_metadata().ok()?;
        let is_it = |entry: &&Entry| {
            entry
                .matches_unread(&now)
                .unwrap_or_else(|| self.hash(path, entry.kind, Stamp::of(&now), true) == entry.hash)
        };
        versions.iter().rev().find(is_it).map(Entry::provenance)
    }

    /// Whether [`Self::recall`] can answer for `path` without reading a file.
    pub fn is_quick(&self, path: &Path) -> bool {
        let Some(versions) = self.earlier.get().map(|_| self.versions(path)) else { return false };
        if versions.is_empty() {
            return true;
        }
        let Ok(now) = path.symlink_metadata() else { return true };
        versions.iter().rev().map(|entry| entry.matches_unread(&now)).find(|it| *it != Some(false))
            != Some(None)
            || self.hashes.lock().contains_key(&Stamp::of(&now))
    }

    /// What earlier runs left at `path`, oldest first. A memory that cannot be read is an empty
    /// one, which leaves every file found.
    fn versions(&self, path: &Path) -> &[Entry] {
        let earlier = self.earlier.get_or_init(|| {
            let stored = format::read(&self.file, self.run);
            stored.inspect_err(|error| tracing::debug!("{error}")).unwrap_or_default()
        });
        &earlier[versions_at(earlier, path)]
    }

    fn hash(
        &self,
        path: &Path,
        kind: FileKind,
        stamp: Stamp,
        is_needed_again: bool,
    ) -> Option<Hash> {
        if let Some(known) = self.hashes.lock().get(&stamp) {
            return Some(*known);
        }
        let is_kept = is_needed_again && !stamp.is_racy();
        let hash = hash_content(path, kind, stamp.size())?;
        let mut hashes = self.hashes.lock();
        if hashes.len() >= MAX_ENTRIES {
            hashes.clear();
        }
        hashes.extend(is_kept.then_some((stamp, hash)));
        Some(hash)
    }
}

/// Where the entries for `path` are, in a list that is sorted by path.
fn versions_at(entries: &[Entry], path: &Path) -> Range<usize> {
    let path = path.as_os_str();
    let start = entries.partition_point(|it| it.path().as_os_str() < path);
    start..start + entries[start..].iter().take_while(|it| it.path().as_os_str() == path).count()
}

fn hash_content(path: &Path, kind: FileKind, size: u64) -> Option<Hash> {
    let mut context = digest::Context::new(&digest::SHA256);
    match kind {
        FileKind::Symlink => context.update(fs::read_link(path).ok()?.as_os_str().as_bytes()),
        FileKind::File if size <= MAX_HASHED_FILE_BYTES => {
            // A link or a FIFO may have taken the file's place since it was examined.
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::open(path, flags, 0.into()).ok()?);
            let (mut file, mut block) = (file.take(size), vec![0; size.min(1 << 16) as usize]);
            while let length @ 1.. = file.read(&mut block).ok()? {
                context.update(&block[..length]);
            }
        }
        _ => return None,
    }
    context.finish().as_ref().first_chunk().copied().map(Hash)
}

fn forget_oldest_jobs(folder: &Path) {
    let describe = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        Some((file.modified().ok()?, file.len(), entry.path()))
    };
    let mut jobs: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect();
    jobs.sort();
    let mut total = 0;
    for (newer, (_, bytes, path)) in jobs.into_iter().rev().enumerate() {
        total += bytes;
        if newer >= MAX_JOBS || total > MAX_FOLDER_BYTES {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests;
