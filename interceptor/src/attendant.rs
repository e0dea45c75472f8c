//! The thread that makes edward and the agent look like one process: it passes signals on, stops
//! when the agent stops, and ends what the agent leaves behind.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use edward_core::{ExitStatus, Pid};
use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use nix::unistd::{getpgid, getpgrp, gettid};
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Result;

use crate::launch::Family;
use crate::launch::channel::{Channel, Kind, readable};
use crate::proc;
use crate::sys::process::WaitStatus;
use crate::sys::signal::{self, SignalFd, SignalSet};
use crate::tree::Tree;

/// For what is about to end by itself, such as the `tee` of `> >(tee log)`.
const SETTLE: Duration = Duration::from_millis(100);
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_secs(1);

/// All but faults of the supervisor's own, the one that `Interrupter` sends, and the two that libc keeps.
pub fn blocked_signals() -> SignalSet {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};
    let own = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP, 32, 33];
    SignalSet::ALL.without(SignalSet::of(&own))
}

/// An eventfd.
pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> Result<Self> {
        eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map(Self)
    }

    pub fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// What the attendant tells the thread that receives calls.
pub struct Progress {
    pub bell: Bell,
    pub root_status: OnceLock<ExitStatus>,
    over: AtomicBool,
}

impl Progress {
    pub fn new() -> Result<Self> {
        Ok(Self { bell: Bell::new()?, root_status: OnceLock::new(), over: AtomicBool::new(false) })
    }

    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::Acquire)
    }
}

pub struct Attendant<'a> {
    root: Pid,
    tree: &'a Tree,
    keeper: &'a Channel,
    witness: &'a Channel,
    witness_pid: Pid,
    progress: &'a Progress,
    signals: SignalFd,
}

type Leftovers = Vec<(Pid, String)>;

impl<'a> Attendant<'a> {
    pub fn new(root: Pid, family: &'a Family, progress: &'a Progress) -> Result<Self> {
        let about_the_supervisor = [libc::SIGCHLD, libc::SIGPIPE, libc::SIGXCPU, libc::SIGXFSZ];
        let signals =
            SignalFd::new(blocked_signals().without(SignalSet::of(&about_the_supervisor)))?;
        let Family { tree, keeper, witness, witness_pid, .. } = family;
        Ok(Self { root, tree, keeper, witness, witness_pid: *witness_pid, progress, signals })
    }

    /// Returns when the tree is empty; with `None`, when the keeper died first.
    pub fn attend(self) -> Option<(ExitStatus, Leftovers)> {
        let outcome = self.until_root_exits().and_then(|status| {
            let _ = self.progress.root_status.set(status);
            self.progress.bell.ring();
            // Its work is done, and it can exit while the rest is wound up.
            self.witness.hang_up();
            Some((status, self.end_leftovers()?))
        });
        self.progress.over.store(true, Ordering::Release);
        self.progress.bell.ring();
        outcome
    }

    fn until_root_exits(&self) -> Option<ExitStatus> {
        loop {
            match readable([self.keeper.as_fd(), self.signals.as_fd()], Some(TICK)) {
                [true, _] => {
                    let report = self.keeper.receive().filter(|it| it.kind == Kind::Status)?;
                    let status = WaitStatus(report.value);
                    if let Some(exit) = status.exit() {
                        return Some(exit);
                    }
                    status.stop_signal().into_iter().for_each(|signal| self.stop_too(signal));
                }
                [_, true] => self.signals.take().into_iter().for_each(|it| self.pass_on(it)),
                _ => self.tree.hold_pause(),
            }
        }
    }

    fn end_leftovers(&self) -> Option<Leftovers> {
        // Its last word is that the tree is empty.
        let has_news = |patience| readable([self.keeper.as_fd()], Some(patience)) == [true];
        if has_news(SETTLE) {
            return self.keeper.receive().map(|_| Vec::new());
        }
        let name = |process| Some((process, proc::stat(process)?.comm));
        let leftovers = match self.tree.is_ending() {
            true => Vec::new(),
            false => self.tree.living().filter_map(name).collect(),
        };
        self.tree.cancel(GRACE);
        // The keeper kills whatever forked at the last moment, and reaps.
        self.keeper.hang_up();
        (!has_news(GRACE) || self.keeper.receive().is_some()).then_some(leftovers)
    }

    fn pass_on(&self, signal: i32) {
        let to_group = self.was_sent_to_group(signal);
        if self.tree.is_paused() {
            match signal {
                SIGCONT => return self.tree.hold_pause(),
                SIGTSTP => return self.stop_at_terminal(signal),
                SIGHUP | SIGINT | SIGQUIT | SIGTERM => {
                    // A stopped agent cannot act on it, and the sender wants the run to end.
                    let _ = signal::send(self.root, signal);
                    return self.tree.cancel(GRACE);
                }
                _ => {}
            }
        }
        // Run bare, the agent would lead the group in edward's place, and so could not leave it.
        let group = getpgrp();
        let has_left = || getpgid(Some(nix::unistd::Pid::from_raw(self.root.0))) != Ok(group);
        if !to_group || (group.as_raw() == proc::own_pid().0 && has_left()) {
            let _ = signal::send(self.root, signal);
        }
    }

    fn was_sent_to_group(&self, signal: i32) -> bool {
        let witness_has = |signal| {
            self.witness.send(Kind::Signal, signal);
            self.witness.receive().is_some_and(|answer| answer.value != 0)
        };
        // The whole group was stopped, and edward alone continued.
        if proc::stat(self.witness_pid).is_some_and(|stat| stat.state == 'T') {
            let _ = signal::send(self.witness_pid, SIGCONT);
            witness_has(SIGCONT);
        }
        let to_group = witness_has(signal);
        // Two that came close together may be one at the witness, and the agent has had both.
        while to_group && SignalSet::of(&[signal]).take_pending() {
            witness_has(signal);
        }
        to_group
    }

    /// Hands the terminal back to the shell, which watches edward and not the agent.
    fn stop_too(&self, signal: i32) {
        let is_pause = signal == SIGSTOP && self.tree.was_paused_lately();
        if !is_pause && proc::stat(self.root).is_some_and(|it| matches!(it.state, 'T' | 't')) {
            self.stop_at_terminal(if signal == SIGSTOP { SIGTSTP } else { signal });
        }
    }

    /// With no terminal nobody would continue edward, and an agent could stop its own supervisor.
    fn stop_at_terminal(&self, signal: i32) {
        if proc::stat(proc::own_pid()).is_some_and(|stat| stat.tty_nr != 0) {
            let _ = signal::send_to_thread(proc::own_pid(), Pid(gettid().as_raw()), signal);
            let set = SignalSet::of(&[signal]);
            set.unblock();
            set.block();
        }
    }
}
