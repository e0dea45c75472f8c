//! Keeps inotify from merging two closes of a file that the run has open.
//!
//! inotify drops an event that repeats the last unread one, so another process's close and then the
//! run's would read as the run's alone. A watch on the file itself puts an event between the two.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, WatchFlags};
use rustix::io::Errno;

const MAX_WATCHES: usize = 256;
const MAX_WAITING: usize = 4_096;
/// A call may be held for a while before it makes its file, or may have failed.
const TRIES: u8 = 250;
const MAX_RETRIED: usize = 16;

/// A file with other names may have a watch already, which serves as well.
const FLAGS: WatchFlags =
    WatchFlags::CLOSE_WRITE.union(WatchFlags::DONT_FOLLOW).union(WatchFlags::MASK_CREATE);

struct Waiting {
    key: u64,
    path: PathBuf,
    tries: u8,
}

/// Each file goes by the key of its name.
#[derive(Default)]
pub struct OpenFiles {
    /// Oldest first.
    watched: VecDeque<(u64, i32)>,
    waiting: Vec<Waiting>,
}

impl OpenFiles {
    /// Returns false if the file is not there.
    pub fn watch(&mut self, inotify: &OwnedFd, key: u64, path: &Path) -> bool {
        let watch = inotify::add_watch(inotify, path, FLAGS);
        self.watched.extend(watch.map(|watch| (key, watch)));
        // An open that failed is never closed.
        if self.watched.len() > MAX_WATCHES {
            self.closed(inotify, self.watched[0].0);
        }
        watch != Err(Errno::NOENT)
    }

    /// For a file that is yet to be made. Most are closed again before their turn.
    pub fn watch_later(&mut self, key: u64, path: PathBuf) {
        if self.waiting.len() < MAX_WAITING {
            self.waiting.push(Waiting { key, path, tries: TRIES });
        }
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn watch_waiting(&mut self, inotify: &OwnedFd, is_open: impl Fn(u64) -> bool) {
        for Waiting { key, path, tries } in std::mem::take(&mut self.waiting) {
            if is_open(key) && !self.watch(inotify, key, &path) && tries > 1 {
                self.waiting.push(Waiting { key, path, tries: tries - 1 });
            }
        }
        self.waiting.drain(..self.waiting.len().saturating_sub(MAX_RETRIED));
    }

    pub fn renamed(&mut self, from: u64, to: u64) {
        self.watched.iter_mut().filter(|(key, _)| *key == from).for_each(|(key, _)| *key = to);
    }

    pub fn closed(&mut self, inotify: &OwnedFd, key: u64) {
        for (_, watch) in self.watched.iter().filter(|(it, _)| *it == key) {
            let _ = inotify::remove_watch(inotify, *watch);
        }
        self.watched.retain(|(it, _)| *it != key);
    }

    /// For a watch that has ended, or has been put to another use.
    pub fn forget(&mut self, watch: i32) {
        self.watched.retain(|(_, it)| *it != watch);
    }
}
