//! Watches the free space of each file system that the run writes to.
//!
//! It has a thread of its own, which stops the tree before it reports: a fast writer fills a small
//! disk in less time than it takes to sync a receipt, and a network file system may not answer.

mod volume;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use edward_core::{FileKind, Operation, WriteMode};
use edward_interceptor::Tree;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use volume::Volume;

use super::inbox::{Entry, Inbox};
use super::path_queue::PathQueue;

const SHORTEST_MS: u64 = 1;
const LONGEST_MS: u64 = 250;
/// New writes wake the thread no more often than this.
const BATCH_MS: u64 = 2;
const MAX_PENDING_WRITES: usize = 16_384;
const MAX_VOLUMES: usize = 64;

/// What a call that may make a file grow does to a path.
#[derive(Clone, Copy)]
enum Write {
    Create,
    Open {
        device: u64,
        length: u64,
    },
    /// The next one is its new name.
    RenameFrom,
    RenameTo,
}

/// The writes that the thread has yet to see, or `None` once the run is over.
type Pending = Arc<Mutex<Option<PathQueue<Write>>>>;

pub(super) struct Disks {
    pending: Pending,
    thread: Thread,
}

impl Disks {
    /// Unless it `may_stop` the tree, it only reports.
    pub fn start(tree: Tree, inbox: Arc<Inbox>, may_stop: bool) -> io::Result<Self> {
        let pending = Pending::new(Mutex::new(Some(PathQueue::default())));
        let (volumes, last_folder) = Default::default();
        let (monitor, writes) =
            (Monitor { tree, inbox, may_stop, volumes, last_folder }, pending.clone());
        let handle =
            thread::Builder::new().name("disks".into()).spawn(move || monitor.run(&writes));
        Ok(Self { pending, thread: handle?.thread().clone() })
    }

    /// Runs on the receiving thread, so it only queues.
    pub fn note(&self, operation: &Operation) {
        match operation {
            Operation::Create { target, .. } => self.queue(&[(Write::Create, &target.path)]),
            Operation::Write { target, mode } => {
                if let Some(facts) = target.facts.filter(|it| it.kind == FileKind::File) {
                    let length = if *mode == WriteMode::Truncate(0) { 0 } else { facts.size };
                    self.queue(&[(Write::Open { device: facts.id.device, length }, &target.path)]);
                }
            }
            Operation::Rename { from, to, .. } => {
                self.queue(&[(Write::RenameFrom, &from.path), (Write::RenameTo, &to.path)]);
            }
            _ => {}
        }
    }

    fn queue(&self, writes: &[(Write, &Path)]) {
        let mut pending = self.pending.lock();
        if let Some(queue) = pending.as_mut().filter(|queue| queue.len() < MAX_PENDING_WRITES) {
            writes.iter().for_each(|&(write, path)| queue.push(write, path));
            if queue.len() == writes.len() {
                self.thread.unpark();
            }
        }
    }

    /// Does not wait for the thread, which a file system that hangs may be holding.
    pub fn finish(&self) {
        self.pending.lock().take();
        self.thread.unpark();
    }
}

struct Monitor {
    tree: Tree,
    inbox: Arc<Inbox>,
    may_stop: bool,
    /// By device. `None` is a file system with no size, such as `/proc`.
    volumes: FxHashMap<u64, Option<Volume>>,
    /// The folder of the latest write and its device. Most writes are to the same one as the last.
    last_folder: Option<(PathBuf, u64)>,
}

impl Monitor {
    fn run(mut self, pending: &Pending) {
        for file in edward_interceptor::own_written_files() {
            if let Some(volume) = self.volume(file.facts.dev(), &file.path, Some(&file.link)) {
                volume.inherited(file);
            }
        }
        let mut writes = PathQueue::default();
        loop {
            match pending.lock().as_mut() {
                Some(queue) => std::mem::swap(queue, &mut writes),
                None => return,
            }
            self.take(&writes);
            writes.clear();
            let interval_ms = self.check().clamp(SHORTEST_MS, LONGEST_MS);
            thread::sleep(Duration::from_millis(interval_ms.min(BATCH_MS)));
            thread::park_timeout(Duration::from_millis(interval_ms.saturating_sub(BATCH_MS)));
        }
    }

    fn take(&mut self, writes: &PathQueue<Write>) {
        let mut previous = Path::new("");
        for (write, path) in writes.iter() {
            match write {
                Write::Create => self.volume_above(path).map(|it| it.created(path)),
                Write::Open { device, length } => {
                    self.volume(device, path, None).map(|it| it.opened(path, length))
                }
                Write::RenameFrom => None,
                Write::RenameTo => self.volume_above(path).map(|it| it.renamed(previous, path)),
            };
            previous = path;
        }
    }

    /// Reads each volume, and says how long the next reading can wait.
    fn check(&mut self) -> u64 {
        let mut interval_ms = u64::MAX;
        for volume in self.volumes.values_mut().flatten() {
            let now_ms = self.inbox.now_ms();
            if let Some(shortage) = volume.check(now_ms, &self.tree) {
                if self.may_stop {
                    self.tree.pause();
                }
                self.inbox.send(Entry::DiskShort(Box::new(shortage)));
            }
            // A tree that is being ended cannot be paused, and its grace could fill the disk.
            if self.may_stop && volume.is_filled_during_grace(&self.tree) {
                self.tree.kill();
            }
            interval_ms = interval_ms.min(volume.interval_ms(now_ms));
        }
        interval_ms
    }

    fn volume_above(&mut self, path: &Path) -> Option<&mut Volume> {
        let folder = path.parent()?;
        let device = match &self.last_folder {
            Some((last, device)) if last.as_os_str() == folder => *device,
            _ => self.last_folder.insert((folder.to_owned(), folder.metadata().ok()?.dev())).1,
        };
        self.volume(device, folder, None)
    }

    fn volume(&mut self, device: u64, path: &Path, link: Option<&Path>) -> Option<&mut Volume> {
        if !self.volumes.contains_key(&device) && self.volumes.len() < MAX_VOLUMES {
            let is_on_device = |path: &&Path| path.metadata().is_ok_and(|it| it.dev() == device);
            let below_mount = path.ancestors().skip_while(|path| !is_on_device(path));
            // An inherited file may be on a file system that is not mounted in this namespace.
            let mount = below_mount.take_while(is_on_device).last().or(link)?;
            self.volumes.insert(device, Volume::new(device, mount, self.inbox.now_ms()));
        }
        self.volumes.get_mut(&device)?.as_mut()
    }
}
