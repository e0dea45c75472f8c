//! The thread that traces processes for their signals, from a handler's installation to an exec.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use edward_core::Pid;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::{Errno, Result};

use super::replay::Replay;
use crate::channel::readable;
use crate::event_fd::EventFd;
use crate::filter::Shape;
use crate::proc::{self, Fields};
use crate::sys::process::{WaitStatus, wait};
use crate::sys::ptrace::Tracee;
use crate::sys::seccomp::Listener;
use crate::sys::signal::{SignalFd, SignalSet};
use crate::tree::Tree;

const WAIT_FLAGS: i32 = libc::__WALL | libc::__WNOTHREAD | libc::WNOHANG;
/// `wait` favours the newest threads, so this many stops are taken at once and served in turn.
const BATCH: usize = 256;
/// How often to look whether a call that is made again has gone to sleep.
const TICK: Duration = Duration::from_millis(1);
/// How long a thread is left alone for the debugger that asked for it.
const HANDOVER: Duration = Duration::from_secs(1);
const CALL_EDGE: i32 = libc::SIGTRAP | 0x80;
/// The result that restarts an interrupted call whatever a handler's flags. No program sees it.
const RESTART_NO_INTR: Errno = Errno::from_raw_os_error(513);

/// What must be done before a held call goes on.
pub enum Order {
    /// Trace each thread of this thread's process.
    Trace(Pid),
    /// A debugger is attaching to the thread that it knows by this id.
    Release(Pid),
    /// The caller asks to be traced by its parent.
    ReleaseCaller(Pid),
}

/// With the id of the call that waits for it.
type HeldOrder = (Order, u64);

#[derive(Default)]
struct Traced {
    /// It is let go at its next stop outside a replay.
    is_leaving: bool,
}

#[derive(Default)]
struct Threads {
    traced: FxHashMap<Pid, Traced>,
    replays: FxHashMap<Pid, Replay>,
}

struct Shared {
    listener: Arc<Listener>,
    wake_up: EventFd,
    threads: Mutex<Threads>,
}

/// Dropping it ends the thread, at which the kernel lets go of all that it traced.
pub struct Tracer {
    shared: Arc<Shared>,
    running: Option<(Sender<HeldOrder>, JoinHandle<()>)>,
}

impl Tracer {
    pub fn start(listener: Arc<Listener>, shape: Shape, tree: Tree) -> io::Result<Self> {
        let stops = SignalFd::new(SignalSet::of(&[libc::SIGCHLD]))?;
        let shared =
            Arc::new(Shared { listener, wake_up: EventFd::new()?, threads: Mutex::default() });
        let (sender, orders) = mpsc::channel();
        let server = Server {
            shared: shared.clone(),
            shape,
            tree,
            attaching: Vec::new(),
            handed_over: FxHashMap::default(),
        };
        let thread = thread::Builder::new().name("tracer".into());
        let thread = thread.spawn(move || server.run(&stops, &orders))?;
        Ok(Self { shared, running: Some((sender, thread)) })
    }

    /// Returns whether the call `id` is now the tracer's to answer.
    pub fn send(&self, order: Order, id: u64) -> bool {
        let sent =
            self.running.as_ref().is_some_and(|(orders, _)| orders.send((order, id)).is_ok());
        self.shared.wake_up.notify();
        sent
    }

    pub fn traces(&self, thread: Pid) -> bool {
        self.shared.threads.lock().traced.contains_key(&thread)
    }

    pub fn received(&self, id: u64, thread: Pid) {
        if let Some(replay) = self.shared.threads.lock().replays.get_mut(&thread) {
            // Before Linux 5.19 it may be the call that was interrupted, and not its replay.
            self.shared.listener.is_waiting(id).then(|| replay.received(id));
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if let Some((orders, thread)) = self.running.take() {
            drop(orders);
            self.shared.wake_up.notify();
            let _ = thread.join();
        }
    }
}

struct Server {
    shared: Arc<Shared>,
    shape: Shape,
    tree: Tree,
    /// Debuggers' calls, each with the threads that it waits for.
    attaching: Vec<(u64, Vec<Pid>)>,
    handed_over: FxHashMap<Pid, Instant>,
}

// A request fails only where the thread has been killed, and then its exit is reported next.
impl Server {
    fn run(mut self, stops: &SignalFd, orders: &Receiver<HeldOrder>) {
        let mut batch = Vec::new();
        loop {
            loop {
                match orders.try_recv() {
                    Ok((order, id)) => self.carry_out(order, id),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
            batch.extend(std::iter::from_fn(|| wait(None, WAIT_FLAGS).ok().flatten()).take(BATCH));
            let is_drained = batch.len() < BATCH;
            batch.drain(..).for_each(|(thread, status)| self.on_status(thread, status));
            self.admit_debuggers();
            let patience = if is_drained { self.tend_replays() } else { Some(Duration::ZERO) };
            let [stopped, ordered] =
                readable([stops.as_fd(), self.shared.wake_up.as_fd()], patience);
            stopped.then(|| stops.take());
            ordered.then(|| self.shared.wake_up.clear());
        }
    }

    fn carry_out(&mut self, order: Order, id: u64) {
        match order {
            Order::Trace(thread) => {
                self.seize_process(thread);
                self.shared.listener.let_continue(id);
            }
            Order::Release(known_as) => {
                let mut threads = self.threads_known_as(known_as);
                threads.retain(|&thread| self.release(thread));
                self.attaching.push((id, threads));
            }
            // A held thread cannot stop. It stops on its way out of the call, and makes it again.
            Order::ReleaseCaller(thread) if self.release(thread) => {
                self.shared.listener.complete(id, Err(RESTART_NO_INTR));
            }
            Order::ReleaseCaller(_) => self.shared.listener.let_continue(id),
        }
    }

    /// A thread that is not traced yet may start another meanwhile.
    fn seize_process(&mut self, member: Pid) {
        self.handed_over.retain(|_, since| since.elapsed() < HANDOVER);
        let mut tried: FxHashSet<_> = self.handed_over.keys().copied().collect();
        loop {
            let untried = proc::threads(member).filter(|&thread| tried.insert(thread));
            let seized: Vec<_> = untried.filter(|&it| Tracee(it).seize_signals().is_ok()).collect();
            if seized.is_empty() {
                return;
            }
            let traced = &mut self.shared.threads.lock().traced;
            traced.extend(seized.into_iter().map(|thread| (thread, Traced::default())));
        }
    }

    /// The debugger may be in a pid namespace of the run's own.
    fn threads_known_as(&self, id: Pid) -> Vec<Pid> {
        let mut threads: Vec<_> = self.shared.threads.lock().traced.keys().copied().collect();
        if threads.contains(&id) {
            return vec![id];
        }
        let spelled = id.to_string();
        threads.retain(|&thread| {
            let status = Fields::of(thread, "status");
            let ids = status.as_ref().and_then(|status| status.text("NSpid"));
            ids.is_some_and(|ids| ids.split('\t').any(|it| it == spelled))
        });
        threads
    }

    /// Returns whether the thread is going to stop, and then be let go.
    fn release(&mut self, thread: Pid) -> bool {
        self.handed_over.retain(|_, since| since.elapsed() < HANDOVER);
        self.handed_over.insert(thread, Instant::now());
        let mut threads = self.shared.threads.lock();
        let Some(traced) = threads.traced.get_mut(&thread) else { return false };
        traced.is_leaving = true;
        Tracee(thread).interrupt().is_ok()
    }

    fn admit_debuggers(&mut self) {
        let threads = self.shared.threads.lock();
        // A first thread that has left before the others never stops, and is not reported.
        let is_awaited = |thread: &Pid| {
            threads.traced.contains_key(thread)
                && proc::stat(*thread).is_some_and(|stat| stat.state != 'Z')
        };
        let is_free = |(_, awaited): &mut (u64, Vec<Pid>)| !awaited.iter().any(is_awaited);
        for (id, _) in self.attaching.extract_if(.., is_free) {
            self.shared.listener.let_continue(id);
        }
    }

    /// Returns how long the tracer may sleep.
    fn tend_replays(&self) -> Option<Duration> {
        let replays = &mut self.shared.threads.lock().replays;
        for (&thread, replay) in replays.iter_mut() {
            replay
                .interrupt_if_let_through(Tracee(thread), |id| self.shared.listener.is_waiting(id));
        }
        (!replays.is_empty() || !self.attaching.is_empty()).then_some(TICK)
    }

    fn on_status(&self, thread: Pid, status: WaitStatus) {
        let _ = match status.stop_signal() {
            Some(signal) => self.on_stop(Tracee(thread), signal, status.ptrace_event()),
            None => return self.forget(thread),
        };
    }

    fn on_stop(&self, tracee: Tracee, signal: i32, event: i32) -> Result<()> {
        let mut is_job_stop = false;
        let mut delivered = 0;
        match event {
            0 if signal == CALL_EDGE => {
                if let Some(replay) = self.shared.threads.lock().replays.get_mut(&tracee.0) {
                    delivered = replay.on_call_edge(tracee)?;
                }
            }
            0 => delivered = self.on_signal(tracee, signal)?,
            libc::PTRACE_EVENT_STOP => {
                is_job_stop = signal != libc::SIGTRAP;
                self.tree.note_job_stop(tracee.0, is_job_stop);
            }
            libc::PTRACE_EVENT_EXEC => self.on_exec(Pid(tracee.event_message()? as i32), tracee.0),
            _ => self.on_birth(Pid(tracee.event_message()? as i32)),
        }
        let (is_leaving, is_replaying) = {
            let mut threads = self.shared.threads.lock();
            let is_leaving = threads.traced.entry(tracee.0).or_default().is_leaving;
            (is_leaving, threads.replays.contains_key(&tracee.0))
        };
        if is_leaving && !is_replaying {
            tracee.detach(delivered).map(|()| self.forget(tracee.0))
        } else if is_job_stop {
            tracee.listen()
        } else if is_replaying {
            tracee.run_to_syscall_edge_with(delivered)
        } else {
            tracee.resume(delivered)
        }
    }

    /// Returns the signal to deliver.
    fn on_signal(&self, tracee: Tracee, signal: i32) -> Result<i32> {
        let mut threads = self.shared.threads.lock();
        if let Some(replay) = threads.replays.get(&tracee.0) {
            let ended = replay.ends_at(signal).then(|| threads.replays.remove(&tracee.0));
            return ended.flatten().map_or(Ok(signal), |replay| replay.end(tracee));
        }
        drop(threads);
        let is_guarded = tracee.interrupted_call()?.is_some_and(|call| self.shape.stops(&call));
        // Without a handler, the kernel restarts the call by itself.
        if !is_guarded || !proc::catches(tracee.0, signal) {
            return Ok(signal);
        }
        let replay = Replay::begin(tracee, signal)?;
        self.shared.threads.lock().replays.insert(tracee.0, replay);
        Ok(0)
    }

    /// The new program has no handlers. The thread that made the call has taken over the id of its
    /// process.
    fn on_exec(&self, caller: Pid, process: Pid) {
        let replay = self.shared.threads.lock().replays.remove(&caller);
        self.forget(caller);
        self.forget(process);
        let mut threads = self.shared.threads.lock();
        threads.traced.insert(process, Traced { is_leaving: true });
        threads.replays.extend(replay.map(|replay| (process, replay)));
    }

    /// The parent may attach to its child before that has stopped for the first time. The child may
    /// also have come and gone already.
    fn on_birth(&self, child: Pid) {
        match wait(Some(child), WAIT_FLAGS) {
            Ok(Some((_, status))) => self.on_status(child, status),
            Ok(None) => _ = self.shared.threads.lock().traced.entry(child).or_default(),
            Err(_) => {}
        }
    }

    fn forget(&self, thread: Pid) {
        self.tree.note_job_stop(thread, false);
        let mut threads = self.shared.threads.lock();
        threads.traced.remove(&thread);
        threads.replays.remove(&thread);
    }
}
