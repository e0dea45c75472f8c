//! Follows the reads of credential stores, and an agent's own reads of secret files.
//!
//! The kernel queues a read before the reader's next call, so to look at the queue before each
//! exec, exit and connection is to know who was running when it happened.

mod purpose;
mod watch;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use std::{mem, thread};

use edward_core::net::Connection;
use edward_core::secret_reads::{Readers, Store};
use edward_core::steps::Placement;
use edward_core::{Exec, Pid};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};

pub(crate) use self::watch::KNOCKS;
use self::watch::Watch;
use crate::secrets;

#[derive(Clone, Default)]
pub struct Reads(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Made for the first file, since most batch jobs need none and a user may have few.
    watch: Option<(Watch, Instant)>,
    stores: Vec<&'static Store>,
    readers: Readers,
    has_agent: bool,
    by_agent: Vec<PathBuf>,
}

impl Reads {
    /// Watches the credential stores in the home folder.
    pub fn watch_stores(&self) -> std::io::Result<()> {
        secrets::stores().into_iter().try_for_each(|(path, store)| self.watch(&path, Some(store)))
    }

    pub fn seen(&self, process: Pid, parent: Option<Pid>) {
        self.0.lock().readers.seen(process, parent);
    }

    pub fn exec(&self, process: Pid, exec: &Exec, placement: &Placement) {
        let mut state = self.0.lock();
        state.catch_up();
        let (now_ms, State { readers, stores, has_agent, .. }) = (state.now_ms(), &mut *state);
        readers.exec(process, exec, placement, stores, now_ms);
        if placement.is_agent && !mem::replace(has_agent, true) {
            drop(state);
            self.watch_found_files();
            let this = self.clone();
            let _ = thread::Builder::new().name("secrets".into()).spawn(move || {
                secrets::wait_for_search();
                this.watch_found_files();
            });
        }
    }

    pub fn exited(&self, process: Pid) {
        let mut state = self.0.lock();
        state.catch_up();
        state.readers.exited(process);
    }

    /// The secret files that a known agent has read itself since the last call.
    pub fn take_by_agent(&self) -> Vec<PathBuf> {
        mem::take(&mut self.0.lock().by_agent)
    }

    pub(crate) fn inotify(&self) -> Option<Arc<OwnedFd>> {
        self.0.lock().watch.as_ref().map(|(watch, _)| Arc::clone(&watch.inotify))
    }

    /// The stores that the process's step has read, and that this connection is not the purpose of.
    pub(crate) fn foreign_to(&self, process: Pid, connection: &Connection) -> Vec<PathBuf> {
        let reads = {
            let mut state = self.0.lock();
            state.catch_up();
            state.readers.reads_of(process)
        };
        let host = connection.host();
        let hosts = || connection.all_names().chain([host.as_str()]);
        let foreign = reads.into_iter().filter(|read| {
            let is_own = hosts().any(|host| read.store.is_service(host, connection.port()))
                || hosts().any(|host| purpose::is_endpoint(read, process, host))
                || purpose::is_by_library(read, process);
            if is_own && !read.is_named {
                self.0.lock().readers.excuse(process, &read.path);
            }
            !is_own
        });
        foreign.map(|read| read.path).collect()
    }

    /// A file that cannot be watched is still seen in the agent's transcript.
    fn watch_found_files(&self) {
        secrets::found_paths().iter().for_each(|path| drop(self.watch(path, None)));
    }

    fn watch(&self, path: &Path, store: Option<&'static Store>) -> std::io::Result<()> {
        let mut state = self.0.lock();
        let (watch, _) = match &mut state.watch {
            Some(watch) => watch,
            none => none.insert((self.start()?, Instant::now())),
        };
        watch.add(path, store)?;
        if let Some(store) = store.filter(|store| !state.stores.contains(store)) {
            state.stores.push(store);
        }
        Ok(())
    }

    /// A thread looks at each read at once, while a reader outside the run is still there to see.
    fn start(&self) -> std::io::Result<Watch> {
        let watch = Watch::new()?;
        let (inotify, state) = (Arc::clone(&watch.inotify), Arc::downgrade(&self.0));
        thread::Builder::new().name("reads".into()).spawn(move || {
            while poll(&mut [PollFd::new(&inotify, PollFlags::IN)], None).is_ok()
                && let Some(state) = state.upgrade()
            {
                state.lock().catch_up();
            }
        })?;
        Ok(watch)
    }
}

impl State {
    fn now_ms(&self) -> u64 {
        self.watch.as_ref().map_or(0, |(_, started)| started.elapsed().as_millis() as u64)
    }

    fn catch_up(&mut self) {
        let Some((watch, _)) = &mut self.watch else { return };
        for (path, store) in watch.take() {
            let now_ms = self.now_ms();
            if self.readers.read(&path, store, now_ms, purpose::is_used_by_a_tool)
                && !self.by_agent.contains(&path)
            {
                self.by_agent.push(path);
            }
        }
    }
}
