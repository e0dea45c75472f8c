//! Tells which of a few files were read, through inotify, so that no read is trapped.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use edward_core::secret_reads::Store;
use rustc_hash::FxHashMap;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// edward reads secret files too, to mask them. It first opens each this often without reading,
/// by which any run that watches the file knows the read that follows.
pub const KNOCKS: u8 = 2;

pub struct Watch {
    pub inotify: Arc<OwnedFd>,
    files: FxHashMap<i32, File>,
}

struct File {
    path: PathBuf,
    store: Option<&'static Store>,
    knocks: u8,
    was_read: bool,
}

impl Watch {
    pub fn new() -> rustix::io::Result<Self> {
        let inotify = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        Ok(Self { inotify, files: FxHashMap::default() })
    }

    pub fn add(&mut self, path: &Path, store: Option<&'static Store>) -> rustix::io::Result<()> {
        // `OPEN` keeps the kernel from merging two closes into one event.
        let flags = WatchFlags::OPEN | WatchFlags::ACCESS | WatchFlags::CLOSE;
        let id = inotify::add_watch(&self.inotify, path, flags)?;
        let file = || File { path: path.to_owned(), store, knocks: 0, was_read: false };
        self.files.entry(id).or_insert_with(file);
        Ok(())
    }

    /// The files that were read since the last call, other than by edward.
    pub fn take(&mut self) -> Vec<(PathBuf, Option<&'static Store>)> {
        let (mut read, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 1024]);
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            let Some(file) = self.files.get_mut(&event.wd()) else { continue };
            let has = |flags| event.events().intersects(flags);
            if has(ReadFlags::ACCESS) {
                file.was_read = true;
                if file.knocks < KNOCKS && read.iter().all(|(path, _)| *path != file.path) {
                    read.push((file.path.clone(), file.store));
                }
            } else if has(ReadFlags::CLOSE_WRITE) && file.store.is_none() {
                // edward reads what the run has written, for the step's diff.
                self.files.remove(&event.wd());
            } else if has(ReadFlags::CLOSE_NOWRITE | ReadFlags::CLOSE_WRITE) {
                let was_read = std::mem::take(&mut file.was_read);
                file.knocks = if was_read { 0 } else { file.knocks.saturating_add(1) };
            }
        }
        read
    }
}
