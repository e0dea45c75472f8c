//! Making an interrupted call again while its signal waits.
//!
//! A stopped thread does not show whether the signal found it waiting for the supervisor, or
//! asleep in a call that had been let through, as on a FIFO. So the call is made again with all
//! signals blocked. If it ends, the signal follows it. If it goes to sleep, it is interrupted, and
//! the kernel acts on the handler's flags as it would without edward.

use rustix::io::{Errno, Result};

use crate::sys::ptrace::{RESTART_SYS, SignalInfo, Tracee};
use crate::sys::signal::SignalSet;

/// Only a stop for a signal can deliver one with its details. This one, which Linux never sends,
/// brings such a stop about, and is never delivered.
const CARRIER: i32 = libc::SIGSTKFLT;

/// The answer for a replayed call that would sleep while edward makes it in the caller's place. It
/// is the kernel's `ENOIOCTLCMD`, which no call returns.
pub const WOULD_SLEEP: Errno = Errno::from_raw_os_error(515);

pub struct Replay {
    signal: i32,
    info: SignalInfo,
    mask: SignalSet,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    Unreceived,
    /// With the id of its notification.
    Received(u64),
    Interrupted,
    Returned,
}

/// Whether a thread with this mask is making a call again while a signal waits.
pub fn is_replaying(blocked: u64) -> bool {
    let unblocked = SignalSet::of(&[CARRIER, libc::SIGKILL, libc::SIGSTOP]);
    blocked == SignalSet::ALL.without(unblocked).0
}

impl Replay {
    /// At the stop for `signal`, which must then not be delivered.
    pub fn begin(tracee: Tracee, signal: i32) -> Result<Self> {
        let info = tracee.signal_info()?;
        let mask = tracee.swap_signal_mask(SignalSet::ALL.without(SignalSet::of(&[CARRIER])))?;
        Ok(Self { signal, info, mask, stage: Stage::Unreceived })
    }

    pub fn received(&mut self, id: u64) {
        if matches!(self.stage, Stage::Unreceived) {
            self.stage = Stage::Received(id);
        }
    }

    /// Interrupts the call if the supervisor has answered it, and it still has not returned.
    pub fn interrupt_if_let_through(&mut self, tracee: Tracee, is_held: impl Fn(u64) -> bool) {
        if matches!(self.stage, Stage::Received(id) if !is_held(id)) {
            self.stage = Stage::Interrupted;
            let _ = tracee.interrupt();
        }
    }

    /// At the start or the end of the call. Returns the signal to resume with.
    pub fn on_call_edge(&mut self, tracee: Tracee) -> Result<i32> {
        match (tracee.call_result()?, self.stage) {
            (None, _) => return Ok(0),
            // SIGSTOP cannot be blocked. The call starts anew when the thread is continued.
            (Some(Err(RESTART_SYS)), Stage::Unreceived | Stage::Received(_)) => {
                self.stage = Stage::Unreceived;
                return Ok(0);
            }
            (Some(Err(WOULD_SLEEP)), _) => {
                let mut registers = tracee.registers()?;
                registers.set_result(Err(RESTART_SYS));
                tracee.set_registers(&registers)?;
            }
            (Some(_), _) => {}
        }
        self.stage = Stage::Returned;
        Ok(CARRIER)
    }

    pub fn ends_at(&self, signal: i32) -> bool {
        signal == CARRIER
    }

    /// At the stop that ends it. Returns the signal to deliver.
    pub fn end(self, tracee: Tracee) -> Result<i32> {
        tracee.swap_signal_mask(self.mask)?;
        tracee.set_signal_info(&self.info).map(|()| self.signal)
    }
}
