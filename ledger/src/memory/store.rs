//! Adds what a run has left to its job's memory.
//!
//! The new entries go through a file with no name, so that their number costs no memory, and so
//! that no other run waits while they are hashed.

use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::path::Path;

use edward_core::job::Artifact;
use edward_core::{FileFacts, FileKind};

use super::format::{self, Entry};
use super::{MAX_ENTRIES, MAX_MISSES, Memory, forget_oldest_jobs, versions_at};
use crate::error::Doing;
use crate::{Result, private};

/// A file past this limit is the job's only while its `ctime` stands.
const MAX_HASHED_RUN_BYTES: u64 = 512 << 20;
/// However many files of this size there are, all of them can be hashed.
const SMALL_BYTES: u64 = MAX_HASHED_RUN_BYTES / MAX_ENTRIES as u64;

/// The lines of the new entries.
struct Fresh {
    file: File,
    count: usize,
}

impl Memory {
    /// Stores what the run has left so far, in place of what it stored before. The last call of a
    /// run also forgets files that have long been gone.
    pub fn store(
        &self,
        artifacts: impl IntoIterator<Item = Artifact>,
        is_last: bool,
    ) -> Result<()> {
        let mut artifacts = artifacts.into_iter().peekable();
        if artifacts.peek().is_none() {
            return Ok(());
        }
        let folder = self.file.parent().unwrap_or(&self.file);
        private::folder().recursive(true).create(folder).doing("make", folder)?;
        let fresh = self.describe(artifacts, is_last, folder).doing("write in", folder)?;
        let lock = File::open(folder).doing("open", folder)?;
        lock.lock().doing("lock", folder)?;
        let stored = self.merge(fresh, is_last, folder);
        // A process forked meanwhile shares the lock, so closing the file would not end it.
        lock.unlock().doing("unlock", folder).and(stored)
    }

    fn describe(
        &self,
        artifacts: impl Iterator<Item = Artifact>,
        is_last: bool,
        folder: &Path,
    ) -> io::Result<Fresh> {
        let mut lines = BufWriter::with_capacity(1 << 16, tempfile::tempfile_in(folder)?);
        let (mut count, mut bytes, mut large) = (0, 0, Vec::new());
        let mut add = |mut entry: Entry| {
            count += 1;
            bytes += if entry.kind == FileKind::File { entry.size } else { 0 };
            if let Some(stamp) = entry.stamp.filter(|_| bytes <= MAX_HASHED_RUN_BYTES) {
                let is_racy = stamp.is_racy();
                entry.hash = self.hash(entry.path(), entry.kind, stamp, !is_last);
                entry.stamp.take_if(|_| is_racy && entry.hash.is_some());
            }
            entry.write(&mut lines)
        };
        for artifact in artifacts {
            let now = artifact.path.symlink_metadata().ok();
            let Some(now) = now.filter(|now| FileFacts::from(now).id == artifact.file) else {
                continue;
            };
            match Entry::new(&artifact, &now, self.run) {
                entry if entry.size > SMALL_BYTES => large.push(entry),
                entry => add(entry)?,
            }
        }
        large.sort_unstable_by_key(|entry| entry.size);
        large.into_iter().try_for_each(add)?;
        Ok(Fresh { file: lines.into_inner()?, count })
    }

    fn merge(&self, mut fresh: Fresh, is_last: bool, folder: &Path) -> Result<()> {
        let mut entries = format::read(&self.file, self.run)?;
        let is_new_job = entries.is_empty();
        let mut fates = compare(&entries, &fresh.file).doing("read in", folder)?.into_iter();
        entries.retain_mut(|entry| {
            let fate = fates.next();
            if is_last {
                let now = (fate == Some(Fate::Untouched)).then(|| entry.path().symlink_metadata());
                let is_there =
                    matches!(now, Some(Ok(now)) if entry.matches_unread(&now) != Some(false));
                entry.misses = if is_there { 0 } else { entry.misses.saturating_add(1) };
            }
            fate != Some(Fate::Repeated) && entry.misses <= MAX_MISSES
        });
        let surplus = (entries.len() + fresh.count).saturating_sub(MAX_ENTRIES);
        if surplus > 0 {
            entries.sort_by_key(|entry| (entry.misses == 0, entry.run));
        }
        fresh.file.rewind().doing("read in", folder)?;
        format::write(&self.file, entries.iter().skip(surplus), fresh.file)?;
        if is_new_job {
            forget_oldest_jobs(folder);
        }
        Ok(())
    }
}

/// What the new entries say of an old one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Untouched,
    /// Something else is at its path.
    Replaced,
    Repeated,
}

fn compare(old: &[Entry], mut fresh: &File) -> io::Result<Vec<Fate>> {
    let mut fates = vec![Fate::Untouched; old.len()];
    if old.is_empty() {
        return Ok(fates);
    }
    fresh.rewind()?;
    for newer in format::entries(io::BufReader::new(fresh)) {
        let newer = newer?;
        for at in versions_at(old, newer.path()) {
            fates[at] =
                if newer.has_content_of(&old[at]) { Fate::Repeated } else { Fate::Replaced };
        }
    }
    Ok(fates)
}
