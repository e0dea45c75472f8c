//! Keeps inotify from merging two closes of a file that the run has open.
//!
//! inotify drops an event that repeats the last unread one, so another process's close and then the
//! run's would read as the run's alone. A watch on the file itself puts an event between the two.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, WatchFlags};
use rustix::io::Errno;

const MAX_WATCHES: usize = 256;
const MAX_WAITING: usize = 4_096;
/// A call may be held for long before it makes its file, or may have failed.
const MAX_MISSING: usize = 64;

/// A file with other names may have a watch already, which serves as well.
const FLAGS: WatchFlags = WatchFlags::CLOSE_WRITE
    .union(WatchFlags::ONESHOT)
    .union(WatchFlags::DONT_FOLLOW)
    .union(WatchFlags::MASK_CREATE);

/// Each file goes by the key of its name.
#[derive(Default)]
pub struct OpenFiles {
    watched: Vec<(u64, i32)>,
    waiting: Vec<(u64, PathBuf)>,
    missing: Vec<(u64, PathBuf)>,
}

impl OpenFiles {
    /// Returns false if the file is not there.
    pub fn watch(&mut self, inotify: &OwnedFd, key: u64, path: &Path) -> bool {
        if self.watched.len() >= MAX_WATCHES {
            return true;
        }
        let watch = inotify::add_watch(inotify, path, FLAGS);
        self.watched.extend(watch.map(|watch| (key, watch)));
        watch != Err(Errno::NOENT)
    }

    /// For a file that is yet to be made. Most are closed again before their turn.
    pub fn watch_later(&mut self, key: u64, path: PathBuf) {
        if self.waiting.len() < MAX_WAITING {
            self.waiting.push((key, path));
        }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn watch_waiting(&mut self, inotify: &OwnedFd, is_open: impl Fn(u64) -> bool) {
        let mut files = std::mem::take(&mut self.missing);
        files.append(&mut self.waiting);
        files.retain(|(key, path)| is_open(*key) && !self.watch(inotify, *key, path));
        self.missing = files.split_off(files.len().saturating_sub(MAX_MISSING));
    }

    /// A watch that came just after the close would otherwise stay.
    pub fn closed(&mut self, inotify: &OwnedFd, key: u64) {
        for (_, watch) in self.watched.extract_if(.., |(it, _)| *it == key) {
            let _ = inotify::remove_watch(inotify, watch);
        }
    }

    /// For a watch that has ended, or has been put to another use.
    pub fn forget(&mut self, watch: i32) {
        self.watched.retain(|(_, it)| *it != watch);
    }
}
