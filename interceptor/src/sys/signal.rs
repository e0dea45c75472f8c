//! Signals by number, since the typed wrappers have no real-time signals.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use edward_core::Pid;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use rustix::io::Result;

use super::{address, address_mut, own, syscall};

const SET_BYTES: u64 = 8;

#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub const ALL: Self = Self(u64::MAX);

    pub fn of(signals: &[i32]) -> Self {
        Self(signals.iter().fold(0, |set, signal| set | 1 << (signal - 1)))
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn contains(self, signal: i32) -> bool {
        (1..=64).contains(&signal) && self.0 & Self::of(&[signal]).0 != 0
    }

    /// Returns the mask from before.
    pub fn block(self) -> Self {
        self.change_mask(libc::SIG_BLOCK)
    }

    pub fn unblock(self) {
        self.change_mask(libc::SIG_UNBLOCK);
    }

    pub fn set_as_mask(self) {
        self.change_mask(libc::SIG_SETMASK);
    }

    fn change_mask(self, how: i32) -> Self {
        let mut before = Self(0);
        let args = [how as u64, address(&self), address_mut(&mut before), SET_BYTES];
        // SAFETY: both sets are live and of the stated size. With these arguments it cannot fail.
        let _ = unsafe { syscall(libc::SYS_rt_sigprocmask, args) };
        before
    }

    /// Takes one pending signal of the set, and tells whether there was any.
    pub fn take_pending(self) -> bool {
        let at_once = [0_i64; 2];
        let args = [address(&self), 0, address(&at_once), SET_BYTES];
        // SAFETY: the set and the time-out are live, and no siginfo is asked for.
        unsafe { syscall(libc::SYS_rt_sigtimedwait, args) }.is_ok()
    }
}

/// Receives signals that are blocked.
pub struct SignalFd(OwnedFd);

impl SignalFd {
    pub fn new(signals: SignalSet) -> Result<Self> {
        let flags = (libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) as u64;
        let args = [-1_i64 as u64, address(&signals), SET_BYTES, flags];
        // SAFETY: the set is live, and the result is a new descriptor.
        unsafe { syscall(libc::SYS_signalfd4, args).map(|fd| Self(own(fd))) }
    }

    pub fn take(&self) -> Option<i32> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        info.first_chunk().copied().map(i32::from_ne_bytes)
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn send(process: Pid, signal: i32) -> Result<()> {
    assert!(process.0 > 0, "only single processes are signalled");
    // SAFETY: the arguments are plain numbers.
    unsafe { syscall(libc::SYS_kill, [process.0 as u64, signal as u64]) }.map(drop)
}

pub fn send_to_group(group: Pid, signal: i32) -> Result<()> {
    // Negated, 1 would mean every process, and 0 means the sender's own group.
    let target = match group.0 {
        2.. => -group.0,
        own if own == nix::unistd::getpgrp().as_raw() => 0,
        _ => return Err(rustix::io::Errno::INVAL),
    };
    // SAFETY: the arguments are plain numbers.
    unsafe { syscall(libc::SYS_kill, [target as u64, signal as u64]) }.map(drop)
}

pub fn send_to_thread(process: Pid, thread: Pid, signal: i32) -> Result<()> {
    let args = [process.0 as u64, thread.0 as u64, signal as u64];
    // SAFETY: the arguments are plain numbers.
    unsafe { syscall(libc::SYS_tgkill, args) }.map(drop)
}

/// Makes the system call that a thread of this process sleeps in fail with EINTR.
#[derive(Clone, Copy)]
pub struct Interrupter(Pid);

impl Interrupter {
    /// It is not among those that are passed on to the agent.
    const SIGNAL: Signal = Signal::SIGPROF;

    pub fn of_this_thread() -> Self {
        SignalSet::of(&[Self::SIGNAL as i32]).unblock();
        Self(Pid(nix::unistd::gettid().as_raw()))
    }

    pub fn interrupt(self) {
        extern "C" fn do_nothing(_: i32) {}
        let action =
            SigAction::new(SigHandler::Handler(do_nothing), SaFlags::empty(), SigSet::empty());
        // SAFETY: a handler that does nothing is safe wherever it runs.
        if unsafe { sigaction(Self::SIGNAL, &action) }.is_ok() {
            let _ = send_to_thread(crate::proc::own_pid(), self.0, Self::SIGNAL as i32);
        }
    }
}

/// Ignores a signal, or gives it its default action. Returns whether it was ignored before.
pub fn set_ignored(signal: i32, ignored: bool) -> bool {
    let action = if ignored { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: neither action runs code of ours.
    unsafe { libc::signal(signal, action) == libc::SIG_IGN }
}
