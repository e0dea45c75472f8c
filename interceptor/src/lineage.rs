//! Which process a thread belongs to, who started it, and how it ended.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use edward_core::{ExitStatus, Pid};
use rustc_hash::FxHashMap;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Resource, getrlimit};

use crate::handler::Handler;
use crate::proc;
use crate::sys::process::{WaitStatus, pidfd_info, pidfd_open};
use crate::sys::signal;
use crate::tree::Tree;

/// Threads' exits are not seen, so their table is dropped when it reaches this size.
const MOST_THREADS: usize = 4096;
/// So many pidfds may wait for a thread that has the time to close them.
const MOST_SPENT: usize = 64;

#[derive(Default)]
struct Process {
    pidfd: Option<OwnedFd>,
    /// What it passed to `exit_group`.
    announced: Option<ExitStatus>,
    has_had_child: bool,
}

pub struct Lineage {
    supervisor: Pid,
    reaper: Pid,
    root: Pid,
    processes: FxHashMap<Pid, Process>,
    threads: FxHashMap<Pid, Pid>,
    /// The thread that made the last event, and its process.
    latest: Option<(Pid, Pid)>,
    /// An epoll of pidfds.
    exits: Arc<OwnedFd>,
    /// What to wait for on a pidfd; `None` where the tracer tells of exits.
    interest: Option<EventFlags>,
    /// Those that `catch_up` has yet to watch.
    newcomers: Vec<Pid>,
    /// The pidfds of those that have exited.
    spent: Vec<OwnedFd>,
    /// Those for which there was no descriptor left.
    unwatched: Vec<Pid>,
    /// Half of the limit on descriptors. The rest is for inspecting calls and saving files.
    most_watched: usize,
}

impl Lineage {
    pub fn told(tree: &Tree, root: Pid) -> Result<Self> {
        Ok(Self {
            supervisor: proc::own_pid(),
            reaper: tree.reaper(),
            root,
            processes: FxHashMap::default(),
            threads: FxHashMap::default(),
            latest: None,
            exits: Arc::new(epoll::create(CreateFlags::CLOEXEC)?),
            interest: None,
            newcomers: Vec::new(),
            spent: Vec::new(),
            unwatched: Vec::new(),
            most_watched: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as usize / 2,
        })
    }

    /// A pidfd is readable at the exit, and hangs up at the reaping, when the status is kept.
    pub fn watching(tree: &Tree, root: Pid, kernel_keeps_status: bool) -> Result<Self> {
        let interest = if kernel_keeps_status { EventFlags::HUP } else { EventFlags::IN };
        Ok(Self { interest: Some(interest), ..Self::told(tree, root)? })
    }

    /// Does what was put off so as not to keep a caller waiting. Call it before each wait.
    pub fn catch_up(&mut self) {
        if self.spent.len() > MOST_SPENT.min(self.most_watched / 16) {
            self.spent.clear();
        }
        let Some(interest) = self.interest else { return };
        for id in self.newcomers.drain(..) {
            let Some(process) = self.processes.get_mut(&id) else { continue };
            // Each exit is told once, even while its pidfd, or a child's copy of that, stays open.
            let (data, interest) =
                (EventData::new_u64(id.0 as u64), interest | EventFlags::ONESHOT);
            process.pidfd.take_if(|pidfd| epoll::add(&self.exits, pidfd, data, interest).is_err());
            self.unwatched.extend(process.pidfd.is_none().then_some(id));
        }
    }

    pub fn take_spent(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.spent)
    }

    /// Readable when `collect_exits` has work.
    pub fn exits(&self) -> Arc<OwnedFd> {
        Arc::clone(&self.exits)
    }

    /// Whether exits have to be collected before this thread's event. They need not be if it also
    /// made the last event and has never had a child.
    pub fn may_follow_an_exit(&self, thread: Pid) -> bool {
        let again = self.latest.filter(|&(latest, _)| latest == thread);
        again
            .and_then(|(_, process)| self.processes.get(&process))
            .is_none_or(|it| it.has_had_child)
    }

    /// The process of a thread, which the handler has been told of. `None` where it is gone.
    pub fn introduce(&mut self, thread: Pid, handler: &mut dyn Handler) -> Option<Pid> {
        if !self.unwatched.is_empty() {
            self.sweep_unwatched(handler);
        }
        let process = self.known(thread).or_else(|| self.meet(thread, handler))?;
        self.latest = Some((thread, process));
        Some(process)
    }

    fn meet(&mut self, thread: Pid, handler: &mut dyn Handler) -> Option<Pid> {
        let (process, pidfd) = match pidfd_open(thread) {
            Ok(pidfd) => (thread, Some(pidfd)),
            Err(_) => (proc::process_of(thread)?, None),
        };
        if process != thread {
            if self.threads.len() >= MOST_THREADS {
                self.threads.clear();
            }
            self.threads.insert(thread, process);
        }
        if !self.processes.contains_key(&process) {
            self.introduce_with_ancestors(process, pidfd, handler);
        }
        Some(process)
    }

    fn known(&self, thread: Pid) -> Option<Pid> {
        if self.processes.contains_key(&thread) {
            return Some(thread);
        }
        // The id may have gone to a thread of another process since.
        let process = *self.threads.get(&thread).filter(|it| self.processes.contains_key(it))?;
        (signal::send_to_thread(process, thread, 0) != Err(Errno::SRCH)).then_some(process)
    }

    fn introduce_with_ancestors(
        &mut self,
        process: Pid,
        pidfd: Option<OwnedFd>,
        handler: &mut dyn Handler,
    ) {
        let mut unseen = vec![(process, pidfd.or_else(|| pidfd_open(process).ok()))];
        let mut parent = loop {
            let (eldest, pidfd) = &unseen[unseen.len() - 1];
            match self.parent_of(*eldest, pidfd.as_ref()) {
                Some(parent) if self.processes.contains_key(&parent) => break Some(parent),
                Some(parent) => match pidfd_open(parent) {
                    Err(Errno::SRCH) => break None,
                    pidfd => unseen.push((parent, pidfd.ok())),
                },
                None => break None,
            }
        };
        for (process, pidfd) in unseen.into_iter().rev() {
            let pidfd = self.watch(process, pidfd);
            self.processes.insert(process, Process { pidfd, ..Process::default() });
            if let Some(parent) = parent.and_then(|parent| self.processes.get_mut(&parent)) {
                parent.has_had_child = true;
            }
            handler.process_seen(process, parent);
            parent = Some(process);
        }
    }

    fn parent_of(&self, process: Pid, pidfd: Option<&OwnedFd>) -> Option<Pid> {
        let pidfd = pidfd.filter(|_| self.interest != Some(EventFlags::IN));
        let parent = match pidfd.and_then(|pidfd| pidfd_info(pidfd.as_fd()).ok()) {
            Some(info) => info.parent,
            None => Pid(proc::stat(process)?.ppid),
        };
        (parent.0 > 1 && parent != self.reaper && parent != self.supervisor).then_some(parent)
    }

    /// The reaper reports on the root, with a status that is exact on every kernel.
    fn watch(&mut self, process: Pid, pidfd: Option<OwnedFd>) -> Option<OwnedFd> {
        if self.interest.is_none() || process == self.root {
            return None;
        }
        self.newcomers.push(process);
        pidfd.filter(|_| self.processes.len() < self.most_watched + self.unwatched.len())
    }

    fn sweep_unwatched(&mut self, handler: &mut dyn Handler) {
        let is_gone = |process: &mut Pid| signal::send(*process, 0) == Err(Errno::SRCH);
        for process in self.unwatched.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.exited(process, None, handler);
        }
    }

    pub fn announce_exit(&mut self, thread: Pid, code: i32) {
        let process = self.known(thread).or_else(|| proc::process_of(thread));
        if let Some(process) = process.and_then(|process| self.processes.get_mut(&process)) {
            process.announced.get_or_insert(ExitStatus::Code(code & 0xff));
        }
    }

    pub fn collect_exits(&mut self, handler: &mut dyn Handler) {
        let mut space = [MaybeUninit::uninit(); 64];
        while let Ok((events, unused)) =
            epoll::wait(&self.exits, &mut space, Some(&Timespec::default()))
        {
            for event in events {
                let process = Pid(event.data.u64() as i32);
                self.exited(process, self.status_of(process), handler);
            }
            if !unused.is_empty() {
                break;
            }
        }
    }

    fn status_of(&self, id: Pid) -> Option<ExitStatus> {
        let process = self.processes.get(&id)?;
        if self.interest == Some(EventFlags::HUP) {
            return pidfd_info(process.pidfd.as_ref()?.as_fd()).ok()?.exit?.exit();
        }
        // It did not exit by itself. Until its parent reaps it, `/proc` knows the signal.
        process.announced.or_else(|| {
            let zombie = proc::whole_stat(id).filter(|stat| stat.state == 'Z')?;
            WaitStatus(zombie.exit_code.filter(|&code| code != 0)?).exit()
        })
    }

    /// Does nothing for a thread, or a process that the handler was not told of.
    pub fn exited(&mut self, process: Pid, status: Option<ExitStatus>, handler: &mut dyn Handler) {
        if let Some(known) = self.processes.remove(&process) {
            self.spent.extend(known.pidfd);
            handler.process_exited(process, status.or(known.announced));
        }
    }

    pub fn root_exited(&mut self, status: ExitStatus, handler: &mut dyn Handler) {
        self.collect_exits(handler);
        self.exited(self.root, Some(status), handler);
    }

    /// Once the tree is empty.
    pub fn finish(&mut self, root_status: ExitStatus, handler: &mut dyn Handler) {
        self.root_exited(root_status, handler);
        for process in self.processes.keys().copied().collect::<Vec<_>>() {
            self.exited(process, None, handler);
        }
    }
}
