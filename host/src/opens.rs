//! Tells which files were opened in a few folders, through inotify, so that no read is trapped.
//!
//! The kernel queues an event before the opener's next call, so a drain at that call misses nothing.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

const MAX_FOLDERS: usize = 32;

#[derive(Default)]
pub struct Opens {
    /// Made at the first watch, since most runs need none and a user may have few.
    pub inotify: Option<Arc<OwnedFd>>,
    folders: VecDeque<(i32, PathBuf)>,
}

impl Opens {
    /// Where the kernel refuses, that folder's files never count as opened.
    pub fn watch(&mut self, folder: &Path) {
        if self.inotify.is_none() {
            self.inotify =
                inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Arc::new);
        }
        let Some(inotify) = &self.inotify else { return };
        let flags = WatchFlags::OPEN | WatchFlags::ONLYDIR | WatchFlags::EXCL_UNLINK;
        let Ok(watch) = inotify::add_watch(inotify, folder, flags) else { return };
        self.folders.retain(|(known, _)| *known != watch);
        self.folders.push_back((watch, folder.to_owned()));
        if self.folders.len() > MAX_FOLDERS
            && let Some((oldest, _)) = self.folders.pop_front()
        {
            let _ = inotify::remove_watch(inotify, oldest);
        }
    }

    pub fn take(&mut self) -> Vec<PathBuf> {
        let mut opened = Vec::new();
        let Some(inotify) = &self.inotify else { return opened };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let folder = self.folders.iter().find(|(watch, _)| *watch == event.wd());
            if let (Some((_, folder)), Some(name)) = (folder, event.file_name())
                && !event.events().contains(ReadFlags::ISDIR)
            {
                opened.push(folder.join(OsStr::from_bytes(name.to_bytes())));
            }
        }
        opened
    }
}
