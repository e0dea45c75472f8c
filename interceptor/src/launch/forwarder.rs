//! The thread that makes edward and the agent look like one process: it passes signals on, stops
//! when the agent stops, and ends what the agent leaves behind.

use std::os::fd::AsFd;
use std::time::Duration;

use edward_core::{ExitStatus, Pid};
use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use nix::unistd::{getpgid, getpgrp, gettid};
use rustix::io::Result;

use super::family::Family;
use crate::channel::{Channel, Kind, readable};
use crate::proc;
use crate::progress::Progress;
use crate::sys::process::WaitStatus;
use crate::sys::signal::{self, SignalFd, SignalSet};
use crate::tree::Tree;

/// For what is about to end by itself, such as the `tee` of `> >(tee log)`.
const SETTLE: Duration = Duration::from_millis(100);
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_secs(1);

/// Every signal except the supervisor's own faults, the one that `Interrupter` sends, and the two
/// that libc reserves.
pub fn blocked_signals() -> SignalSet {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};
    let own = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP, 32, 33];
    SignalSet::ALL.without(SignalSet::of(&own))
}

pub struct SignalForwarder<'a> {
    root: Pid,
    tree: &'a Tree,
    reaper: &'a Channel,
    group_probe: &'a Channel,
    group_probe_pid: Pid,
    progress: &'a Progress,
    signals: SignalFd,
}

type Leftovers = Vec<(Pid, String)>;

impl<'a> SignalForwarder<'a> {
    pub fn new(root: Pid, family: &'a Family, progress: &'a Progress) -> Result<Self> {
        let about_the_supervisor = [libc::SIGCHLD, libc::SIGPIPE, libc::SIGXCPU, libc::SIGXFSZ];
        let signals =
            SignalFd::new(blocked_signals().without(SignalSet::of(&about_the_supervisor)))?;
        let Family { tree, reaper, group_probe, group_probe_pid, .. } = family;
        Ok(Self {
            root,
            tree,
            reaper,
            group_probe,
            group_probe_pid: *group_probe_pid,
            progress,
            signals,
        })
    }

    /// Returns when the tree is empty; with `None`, when the reaper died first.
    pub fn run(self) -> Option<(ExitStatus, Leftovers)> {
        let outcome = self.until_root_exits().and_then(|status| {
            let _ = self.progress.root_status.set(status);
            self.progress.wake_up.notify();
            // The probe is no longer needed, and can exit while the leftovers are ended.
            self.group_probe.hang_up();
            Some((status, self.end_leftovers()?))
        });
        self.progress.finish();
        outcome
    }

    fn until_root_exits(&self) -> Option<ExitStatus> {
        loop {
            match readable([self.reaper.as_fd(), self.signals.as_fd()], Some(TICK)) {
                [true, _] => {
                    let report = self.reaper.receive().filter(|it| it.kind == Kind::Status)?;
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
        // The only message still to come from the reaper says that the tree is empty.
        let has_news = |patience| readable([self.reaper.as_fd()], Some(patience)) == [true];
        if has_news(SETTLE) {
            return self.reaper.receive().map(|_| Vec::new());
        }
        let name = |process| Some((process, proc::stat(process)?.comm));
        let leftovers = match self.tree.is_ending() {
            true => Vec::new(),
            false => self.tree.living().filter_map(name).collect(),
        };
        self.tree.cancel(GRACE);
        // The reaper kills whatever forked at the last moment, and reaps.
        self.reaper.hang_up();
        (!has_news(GRACE) || self.reaper.receive().is_some()).then_some(leftovers)
    }

    fn pass_on(&self, signal: i32) {
        let to_group = self.was_sent_to_group(signal);
        if signal == SIGTERM {
            self.tree.note_asked_to_end();
        }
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
        // Without edward, the agent would lead this group and could not leave it. So it gets the
        // group's signals even after it has left.
        let group = getpgrp();
        let has_left = || getpgid(Some(nix::unistd::Pid::from_raw(self.root.0))) != Ok(group);
        if !to_group || (group.as_raw() == proc::own_pid().0 && has_left()) {
            let _ = signal::send(self.root, signal);
        }
    }

    fn was_sent_to_group(&self, signal: i32) -> bool {
        let group_probe_has = |signal| {
            self.group_probe.send(Kind::Signal, signal);
            self.group_probe.receive().is_some_and(|answer| answer.value != 0)
        };
        // The whole group was stopped, and edward alone continued.
        if proc::stat(self.group_probe_pid).is_some_and(|stat| stat.state == 'T') {
            let _ = signal::send(self.group_probe_pid, SIGCONT);
            group_probe_has(SIGCONT);
        }
        let to_group = group_probe_has(signal);
        // The kernel may merge two quick signals into one at the probe. The agent got both from
        // the group, so the second must not be forwarded either.
        while to_group && SignalSet::of(&[signal]).take_pending() {
            group_probe_has(signal);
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
