//! One file system: what is left on it, and how much the run's files on it have grown.

use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use edward_core::detectors::disk::Gauge;
use edward_core::observation::{DiskShortage, Resource};
use edward_core::text;
use edward_interceptor::{OpenFile, Tree};
use rustc_hash::FxHashMap;

/// Past this many files between two measurements, those that were kept stand for the rest.
const MAX_FILES: usize = 2_048;
/// A small file system is read less often once nothing has changed on it for a while.
const QUIET_AFTER_MS: u64 = 1_000;
const QUIET_INTERVAL_MS: u64 = 10;

pub(super) struct Volume {
    mount: PathBuf,
    bytes: Gauge,
    inodes: Gauge,
    /// The bytes and inodes that were left at the last reading, and since when.
    left: (u64, u64),
    unchanged_since_ms: u64,
    files: Files,
    /// The names that the run has made since the inodes were last compared.
    created: u64,
    /// After a shortage, the bytes and inodes left at the last reading before the run began to end.
    left_before_grace: Option<(u64, u64)>,
}

#[derive(Default)]
struct Files {
    device: u64,
    /// Opened since the last measurement, each with its length at the time.
    opened: FxHashMap<OsString, u64>,
    left_out: u64,
    /// Open or growing at the last measurement, by inode, each with the space that it took.
    measured: FxHashMap<u64, (PathBuf, u64)>,
    fastest: Option<PathBuf>,
}

impl Volume {
    pub fn new(device: u64, mount: &Path, now_ms: u64) -> Option<Self> {
        let left = left_on(mount)?;
        Some(Self {
            mount: mount.to_owned(),
            bytes: Gauge::new(Resource::Bytes, left.0, now_ms),
            inodes: Gauge::new(Resource::Inodes, left.1, now_ms),
            left,
            unchanged_since_ms: now_ms,
            files: Files { device, ..Files::default() },
            created: 0,
            left_before_grace: None,
        })
    }

    pub fn inherited(&mut self, file: OpenFile) {
        self.files.measured.insert(file.facts.ino(), (file.path, space(&file.facts)));
    }

    pub fn created(&mut self, path: &Path) {
        self.created += 1;
        self.opened(path, 0);
    }

    pub fn opened(&mut self, path: &Path, length: u64) {
        let files = &mut self.files;
        if let Some(shortest) = files.opened.get_mut(path.as_os_str()) {
            *shortest = length.min(*shortest);
        } else if files.opened.len() < MAX_FILES {
            files.opened.insert(path.into(), length);
        } else {
            files.left_out += 1;
        }
    }

    pub fn renamed(&mut self, from: &Path, to: &Path) {
        if let Some(length) = self.files.opened.remove(from.as_os_str()) {
            self.opened(to, length);
        }
    }

    pub fn interval_ms(&self, now_ms: u64) -> u64 {
        let is_quiet = now_ms - self.unchanged_since_ms >= QUIET_AFTER_MS;
        let interval_ms = self.bytes.interval_ms().min(self.inodes.interval_ms());
        if is_quiet { interval_ms.max(QUIET_INTERVAL_MS) } else { interval_ms }
    }

    /// Whether a quarter of what a shortage left has gone since the tree began to end.
    pub fn is_filled_during_grace(&mut self, tree: &Tree) -> bool {
        let Some(before) = &mut self.left_before_grace else { return false };
        if !tree.is_ending() {
            *before = self.left;
        }
        self.left.0 < before.0 / 4 * 3 || self.left.1 < before.1 / 4 * 3
    }

    pub fn check(&mut self, now_ms: u64, tree: &Tree) -> Option<DiskShortage> {
        let (bytes, inodes) = left_on(&self.mount)?;
        if std::mem::replace(&mut self.left, (bytes, inodes)) != self.left {
            self.unchanged_since_ms = now_ms;
        }
        let mut shortage = |resource, left, taken, file: Option<&Path>| {
            self.left_before_grace.get_or_insert((bytes, inodes));
            let (mount, file) = (text::path(&self.mount).into(), file.map(text::path));
            Some(DiskShortage { mount, resource, left, taken, file: file.map(Into::into) })
        };
        if let Some(taken) = self.bytes.read(bytes, now_ms, || self.files.growth(tree)) {
            return shortage(Resource::Bytes, bytes, taken, self.files.fastest.as_deref());
        }
        let taken = self.inodes.read(inodes, now_ms, || std::mem::take(&mut self.created))?;
        shortage(Resource::Inodes, inodes, taken, None)
    }
}

impl Files {
    /// The bytes that the run's files have gained since the last call.
    fn growth(&mut self, tree: &Tree) -> u64 {
        let earlier = std::mem::take(&mut self.measured);
        let space_before = |facts: &Metadata| earlier.get(&facts.ino()).map(|(_, space)| *space);
        let facts_of = |path: &Path| path.symlink_metadata().ok();
        let mut most = 0;
        let mut measure = |path: PathBuf, facts: Metadata, before: Option<u64>, is_open: bool| {
            if facts.dev() != self.device || self.measured.contains_key(&facts.ino()) {
                return 0;
            }
            let grown = before.map_or(0, |before| space(&facts).saturating_sub(before));
            if grown > most {
                (most, self.fastest) = (grown, Some(path.clone()));
            }
            if is_open || grown > 0 {
                self.measured.insert(facts.ino(), (path, space(&facts)));
            }
            grown
        };

        let (kept, left_out) = (self.opened.len() as u64, std::mem::take(&mut self.left_out));
        let mut grown = 0;
        for (path, length) in self.opened.drain() {
            let path = PathBuf::from(path);
            let Some(facts) = facts_of(&path) else { continue };
            let before = space_before(&facts).map_or(length, |space| space.min(length));
            grown += measure(path, facts, Some(before), false);
        }
        grown = grown.saturating_add((grown / kept.max(1)).saturating_mul(left_out));
        for OpenFile { path, facts, .. } in tree.written_files() {
            // A file with no name is a temporary one that the run made.
            let before = space_before(&facts).or((facts.nlink() == 0).then_some(0));
            grown += measure(path, facts, before, true);
        }
        for (path, _) in earlier.values() {
            let Some(facts) = facts_of(path) else { continue };
            let before = space_before(&facts);
            grown += measure(path.clone(), facts, before, false);
        }
        grown
    }
}

fn space(facts: &Metadata) -> u64 {
    facts.blocks() * 512
}

/// The bytes and the inodes that an ordinary user can still have.
fn left_on(mount: &Path) -> Option<(u64, u64)> {
    let stat = rustix::fs::statvfs(mount).ok().filter(|stat| stat.f_blocks > 0)?;
    Some((stat.f_bavail.saturating_mul(stat.f_frsize), stat.f_favail))
}
