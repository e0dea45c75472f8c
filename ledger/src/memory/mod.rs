//! What the earlier runs of a job left behind: one file for each job, under `jobs`.
//!
//! A file is still the job's while the same content is at the same path. Times prove nothing, since
//! any program may set them, but an unchanged `ctime` saves reading the file.

mod databases;
mod format;
mod git;
mod job;

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use edward_core::job::{Artifact, Provenance};
use edward_core::{FileFacts, FileKind};
use parking_lot::Mutex;
use ring::digest;
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;

use self::format::{Entry, Stamp};
use crate::error::Doing;
use crate::{Home, Result, Run, private};

const FOLDER: &str = "jobs";
pub const MAX_ENTRIES: usize = 100_000;
const MAX_JOBS: usize = 1_000;
const MAX_FOLDER_BYTES: u64 = 256 << 20;
/// A file past these limits is the job's only while its `ctime` stands.
const MAX_HASHED_FILE_BYTES: u64 = 64 << 20;
const MAX_HASHED_RUN_BYTES: u64 = 512 << 20;
/// An entry outlives its file by this many runs, since an undo may bring the file back.
const MAX_MISSES: u8 = 3;

type Entries = FxHashMap<PathBuf, Vec<Entry>>;

/// One run's view of its job's memory. Nothing is read until it is needed.
pub struct Memory {
    file: PathBuf,
    run: u64,
    earlier: OnceLock<Entries>,
    hashes: Mutex<FxHashMap<Stamp, String>>,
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
        let versions = self.earlier().get(path_at_launch)?;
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
        let Some(earlier) = self.earlier.get() else { return false };
        let Some(versions) = earlier.get(path) else { return true };
        let Ok(now) = path.symlink_metadata() else { return true };
        versions.iter().rev().map(|entry| entry.matches_unread(&now)).find(|it| *it != Some(false))
            != Some(None)
            || self.hashes.lock().contains_key(&Stamp::of(&now))
    }

    /// Stores what the run has left so far, in place of what it stored before. The last call of a
    /// run also forgets files that have long been gone.
    pub fn store(&self, artifacts: &[Artifact], is_last: bool) -> Result<()> {
        if artifacts.is_empty() {
            return Ok(());
        }
        let fresh = self.describe(artifacts, is_last);
        let folder = self.file.parent().unwrap_or(&self.file);
        private::folder().recursive(true).create(folder).doing("make", folder)?;
        let lock = File::open(folder).doing("open", folder)?;
        lock.lock().doing("lock", folder)?;
        let stored = self.merge(fresh, is_last, folder);
        // A process forked meanwhile shares the lock, so closing the file would not end it.
        lock.unlock().doing("unlock", folder).and(stored)
    }

    fn merge(&self, fresh: Vec<Entry>, is_last: bool, folder: &Path) -> Result<()> {
        let mut entries = format::read(&self.file, self.run)?;
        let is_new_job = entries.is_empty();
        let compared = if is_new_job { &[][..] } else { &fresh };
        let by_path: FxHashMap<_, _> = compared.iter().map(|entry| (entry.path(), entry)).collect();
        entries.retain_mut(|entry| {
            let newer = by_path.get(entry.path());
            if newer.is_some_and(|newer| newer.has_content_of(entry)) {
                return false;
            }
            if is_last {
                let now = entry.path().symlink_metadata().ok().filter(|_| newer.is_none());
                let is_there = now.is_some_and(|now| entry.matches_unread(&now) != Some(false));
                entry.misses = if is_there { 0 } else { entry.misses.saturating_add(1) };
            }
            entry.misses <= MAX_MISSES
        });
        let surplus = (entries.len() + fresh.len()).saturating_sub(MAX_ENTRIES);
        if surplus > 0 {
            entries.sort_by_key(|entry| (entry.misses == 0, entry.run));
        }
        format::write(&self.file, entries.iter().chain(&fresh).skip(surplus))?;
        if is_new_job {
            forget_oldest_jobs(folder);
        }
        Ok(())
    }

    fn describe(&self, artifacts: &[Artifact], is_last: bool) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(artifacts.len());
        entries.extend(artifacts.iter().filter_map(|artifact| {
            let now = artifact.path.symlink_metadata().ok()?;
            (FileFacts::from(&now).id == artifact.file)
                .then(|| Entry::new(artifact, &now, self.run))
        }));
        entries.sort_unstable_by_key(|entry| entry.size);
        let mut bytes = 0;
        for entry in &mut entries {
            bytes += if entry.kind == FileKind::File { entry.size } else { 0 };
            let Some(stamp) = entry.stamp.filter(|_| bytes <= MAX_HASHED_RUN_BYTES) else { break };
            let is_racy = stamp.is_racy();
            entry.hash = self.hash(entry.path(), entry.kind, stamp, !is_last);
            entry.stamp.take_if(|_| is_racy && entry.hash.is_some());
        }
        entries
    }

    /// A memory that cannot be read is an empty one, which leaves every file found.
    fn earlier(&self) -> &Entries {
        self.earlier.get_or_init(|| {
            let stored =
                format::read(&self.file, self.run).inspect_err(|error| tracing::debug!("{error}"));
            let mut entries = Entries::default();
            for entry in stored.into_iter().flatten() {
                entries.entry(entry.path().to_owned()).or_default().push(entry);
            }
            entries
        })
    }

    fn hash(
        &self,
        path: &Path,
        kind: FileKind,
        stamp: Stamp,
        is_needed_again: bool,
    ) -> Option<String> {
        if let Some(known) = self.hashes.lock().get(&stamp) {
            return Some(known.clone());
        }
        let is_kept = is_needed_again && !stamp.is_racy();
        let hash = hash_content(path, kind, stamp.size())?;
        let mut hashes = self.hashes.lock();
        if hashes.len() >= MAX_ENTRIES {
            hashes.clear();
        }
        hashes.extend(is_kept.then(|| (stamp, hash.clone())));
        Some(hash)
    }
}

fn hash_content(path: &Path, kind: FileKind, size: u64) -> Option<String> {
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
    Some(hex::encode(&context.finish().as_ref()[..16]))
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
