//! Stopping, continuing and ending everything that the run has started.

use std::ffi::CStr;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use edward_core::Pid;
use parking_lot::Mutex;
use procfs::process::Stat;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::activity::{self, Activity};
use crate::descriptors::{self, OpenFile};
use crate::sys::signal;
use crate::{proc, traffic};

/// The reaper's process name, by which every release knows a run. It does not hold "edward", so
/// that `pkill edward` reaches the supervisor alone.
pub const REAPER_NAME: &CStr = c"edw-keeper";
/// How long to wait for a process that does not react, such as one stuck on a disk.
const PATIENCE: Duration = Duration::from_secs(5);
/// A report of a stop that comes this soon after a pause may be about the pause.
const ECHO: Duration = Duration::from_secs(1);

/// Whether `process` is in the tree of any edward run.
pub fn is_supervised(process: Pid) -> bool {
    proc::has_in_ancestry(process, |stat| stat.comm.as_bytes() == REAPER_NAME.to_bytes())
}

/// The descendants of the reaper.
#[derive(Clone)]
pub struct Tree(Arc<Inner>);

struct Inner {
    reaper: Pid,
    state: Mutex<State>,
    /// Under ptrace, `/proc` shows a stopped job and a held call alike.
    stopped_jobs: Mutex<FxHashSet<Pid>>,
}

#[derive(Default)]
struct State {
    /// What the pause has stopped, parents first.
    paused: Option<Vec<Pid>>,
    resumed_at: Option<Instant>,
    /// When those that ignore SIGTERM are killed.
    ending_by: Option<Instant>,
    asked_to_end: bool,
    /// The reaper is reaped, and its id may be another's.
    gone: bool,
}

impl Tree {
    pub(crate) fn new(reaper: Pid) -> Self {
        Self(Arc::new(Inner { reaper, state: Mutex::default(), stopped_jobs: Mutex::default() }))
    }

    /// Returns when every process has stopped, or is held in the kernel with a stop pending.
    pub fn pause(&self) {
        self.pause_after(|| ());
    }

    /// A signal that comes once `announce` has begun finds the tree paused, so that a Ctrl-C in
    /// answer to the announcement is not lost. `announce` must not use the tree.
    pub fn pause_after(&self, announce: impl FnOnce()) {
        let mut state = self.0.state.lock();
        announce();
        if !state.gone && state.ending_by.is_none() {
            self.stop_all(state.paused.get_or_insert_default());
        }
    }

    /// Continues what `pause` stopped. A job that was stopped before stays so.
    pub fn resume(&self) {
        let mut state = self.0.state.lock();
        let Some(stopped) = state.paused.take() else { return };
        // Children first, or a job-control shell would see them stopped.
        let members: FxHashSet<_> = self.processes_if(!state.gone).into_iter().collect();
        for &process in stopped.iter().rev().filter(|process| members.contains(process)) {
            let _ = signal::send(process, libc::SIGCONT);
        }
        state.resumed_at = Some(Instant::now());
    }

    /// Sends SIGTERM, then after `grace` SIGKILL. Returns when no process is left.
    pub fn cancel(&self, grace: Duration) {
        let deadline = self.begin_to_end(grace);
        if !wait_until(deadline, || self.living().next().is_none()) {
            wait_until(Instant::now() + PATIENCE, || {
                let living: Vec<_> = self.living().collect();
                living.iter().for_each(|&process| _ = signal::send(process, libc::SIGKILL));
                living.is_empty()
            });
        }
    }

    /// Sends SIGKILL to every process, and does not wait.
    pub fn kill(&self) {
        self.living().for_each(|process| _ = signal::send(process, libc::SIGKILL));
    }

    /// The first half of [`Self::cancel`], which does not wait. Returns when the grace ends.
    pub fn begin_to_end(&self, grace: Duration) -> Instant {
        let mut state = self.0.state.lock();
        if let Some(deadline) = state.ending_by {
            return deadline;
        }
        let processes = self.processes_if(!state.gone);
        for signal in [libc::SIGTERM, libc::SIGCONT] {
            for &process in &processes {
                let _ = signal::send(process, signal);
            }
        }
        state.paused = None;
        state.resumed_at = Some(Instant::now());
        *state.ending_by.insert(Instant::now() + grace)
    }

    /// Takes a thread as well as a process.
    pub fn contains(&self, process: Pid) -> bool {
        proc::has_in_ancestry(process, |stat| stat.ppid == self.0.reaper.0)
    }

    pub fn activity(&self) -> Activity {
        activity::measure(self.0.reaper, &self.processes())
    }

    /// The regular files that are open for writing.
    pub fn written_files(&self) -> Vec<OpenFile> {
        self.processes().into_iter().flat_map(descriptors::written_files).collect()
    }

    /// The bytes received so far on each TCP connection that leaves the tree, by its inode.
    pub fn received_bytes(&self) -> FxHashMap<u64, u64> {
        traffic::received(&self.processes().into_iter().flat_map(descriptors::sockets).collect())
    }

    /// The waits that a live peer, or a timer within `horizon`, is going to end.
    pub fn waits(&self, horizon: Duration) -> Vec<crate::Wait> {
        crate::waits::find(&self.processes(), horizon)
    }

    fn processes(&self) -> Vec<Pid> {
        let gone = self.0.state.lock().gone;
        self.processes_if(!gone)
    }

    fn processes_if(&self, reaper_exists: bool) -> Vec<Pid> {
        if reaper_exists { proc::descendants(self.0.reaper, |_| ()) } else { Vec::new() }
    }

    pub(crate) fn living(&self) -> impl Iterator<Item = Pid> {
        // A process whose first thread has left shows as a zombie while the others run.
        let lives = |stat: Stat| stat.state != 'Z' || stat.num_threads > 1;
        self.processes().into_iter().filter(move |&process| proc::stat(process).is_some_and(lives))
    }

    pub(crate) fn reaper(&self) -> Pid {
        self.0.reaper
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.0.state.lock().paused.is_some()
    }

    pub fn is_ending(&self) -> bool {
        self.0.state.lock().ending_by.is_some()
    }

    /// Whether edward got SIGTERM, on which an agent may exit with 0 and its work half done.
    pub fn was_asked_to_end(&self) -> bool {
        self.0.state.lock().asked_to_end
    }

    pub(crate) fn note_asked_to_end(&self) {
        self.0.state.lock().asked_to_end = true;
    }

    pub(crate) fn was_paused_lately(&self) -> bool {
        let state = self.0.state.lock();
        state.paused.is_some() || state.resumed_at.is_some_and(|at| at.elapsed() < ECHO)
    }

    /// Stops again whatever has been continued from outside, by `fg` for one.
    pub(crate) fn hold_pause(&self) {
        if let Some(stopped) = &mut self.0.state.lock().paused {
            self.stop_all(stopped);
        }
    }

    pub(crate) fn note_job_stop(&self, thread: Pid, stopped: bool) {
        let mut jobs = self.0.stopped_jobs.lock();
        if stopped {
            jobs.insert(thread)
        } else {
            jobs.remove(&thread)
        };
    }

    pub(crate) fn forget(&self) {
        *self.0.state.lock() = State { gone: true, ..State::default() };
    }

    /// Stops parents before their children, and repeats until two more passes find the same
    /// processes. One pass is not enough: a list of children can skip one while another is reaped.
    fn stop_all(&self, stopped: &mut Vec<Pid>) {
        let deadline = Instant::now() + PATIENCE;
        let mut ours: FxHashSet<_> = stopped.iter().copied().collect();
        let mut visited = FxHashSet::default();
        let (mut last_found, mut quiet_passes) = (Vec::new(), 0);
        while quiet_passes < 2 && Instant::now() < deadline {
            let found = proc::descendants(self.0.reaper, |generation| {
                let mut stopping = generation.to_vec();
                stopping
                    .retain(|&process| visited.insert(process) && !self.is_stopped_job(process));
                for &process in &stopping {
                    let _ = signal::send(process, libc::SIGSTOP);
                    stopped.extend(ours.insert(process).then_some(process));
                }
                wait_until(deadline, || {
                    stopping.retain(|&process| !stop_threads(process));
                    stopping.is_empty()
                });
            });
            quiet_passes = if found == last_found { quiet_passes + 1 } else { 0 };
            last_found = found;
        }
    }

    fn is_stopped_job(&self, process: Pid) -> bool {
        match proc::stat(process).map(|stat| stat.state) {
            Some('T') => true,
            Some('t') => self.0.stopped_jobs.lock().contains(&process),
            _ => false,
        }
    }
}

/// Returns whether the process is still. A signal to the process may have gone to a thread in
/// state D, and then stops no other, so each gets its own.
fn stop_threads(process: Pid) -> bool {
    match proc::stat(process) {
        Some(leader) if leader.num_threads > 1 => {
            let threads: Vec<_> = proc::threads(process).collect();
            threads.iter().for_each(|&it| _ = signal::send_to_thread(process, it, libc::SIGSTOP));
            threads.iter().all(|&thread| proc::thread_stat(process, thread).is_none_or(is_still))
                && proc::threads(process).all(|thread| threads.contains(&thread))
        }
        leader => leader.is_none_or(is_still),
    }
}

/// A thread in state D, as one in a held call is, stops before it runs any more of its program.
/// But a fork that is under way goes through, and its child has no stop pending.
fn is_still(thread: Stat) -> bool {
    match thread.state {
        'R' | 'S' => false,
        'D' => !proc::may_be_forking(Pid(thread.pid)),
        _ => true,
    }
}

/// Returns whether `condition` came to hold in time.
pub fn wait_until(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    let mut interval = Duration::from_micros(50);
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        sleep(interval);
        interval = (interval * 2).min(Duration::from_millis(10));
    }
    true
}
