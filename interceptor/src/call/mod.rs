//! A held system call, and the ways to answer it.

mod identity;
mod opening;
mod perform;
mod signal;
mod tell;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use edward_core::{Operation, Pid};

pub use self::identity::Identity;
pub use self::opening::{NewFile, Opening};
pub use self::perform::SyscallArgs;
pub use self::signal::{GroupSignals, Recipients};
pub use self::tell::tell;
use crate::memory;
use crate::net::Route;
use crate::proc;
use crate::protection::KernelCaps;
use crate::reply::{Answer, Responder};
use crate::sys::process::share_descriptor;

/// A held call, which any thread may answer. Dropping it refuses it.
/// No method blocks on a full stderr.
pub struct Call {
    responder: Option<Responder>,
    process: Pid,
    thread: Pid,
    args: SyscallArgs,
    caps: KernelCaps,
}

impl Call {
    pub(crate) fn new(
        responder: Responder,
        process: Pid,
        thread: Pid,
        args: SyscallArgs,
        caps: KernelCaps,
    ) -> Self {
        Self { responder: Some(responder), process, thread, args, caps }
    }

    /// For an event that shares its system call with another, which holds the answer.
    pub(crate) fn unanswerable(process: Pid, thread: Pid, caps: KernelCaps) -> Self {
        Self { responder: None, process, thread, args: SyscallArgs::None, caps }
    }

    /// How a connection is made once it is allowed.
    pub fn set_route(&mut self, route: Route) {
        if let SyscallArgs::Socket(call) = &mut self.args {
            call.route = route;
        }
    }

    /// Whether it is `connect`, rather than a send to an address.
    pub fn is_connect(&self) -> bool {
        matches!(&self.args, SyscallArgs::Socket(call) if call.sending.is_none())
    }

    pub fn allow(mut self) {
        let answer = match std::mem::take(&mut self.args) {
            SyscallArgs::Socket(call) => match self.responder.take() {
                Some(responder) => return call.release(responder),
                None => return,
            },
            SyscallArgs::Opening(opening) => match self.responder.take() {
                Some(responder) => return opening.carry_out(responder),
                None => return,
            },
            // The Landlock sandbox keeps signals within the tree, so one that may leave is sent from here.
            SyscallArgs::Signal { process, signal } if self.can_act_for_caller() => {
                Answer::Return(crate::sys::signal::send(process, signal).map(|()| 0))
            }
            _ => Answer::Continue,
        };
        self.answer(answer);
    }

    /// Writes `line` as `refuse` does, then lets the call go on.
    pub fn allow_telling(self, line: String) {
        self.tell(line);
        self.allow();
    }

    /// The call fails with EPERM. `line` goes to the caller's stderr first, else to edward's.
    pub fn refuse(self, line: Option<String>) {
        line.into_iter().for_each(|line| self.tell(line));
    }

    /// The supervisor makes the call, so that Landlock does not apply to it. That serves plain
    /// files and folders, for a caller with the supervisor's own identity. Anything else goes on
    /// as if allowed.
    pub fn perform(mut self, operation: &Operation) {
        if !matches!(self.args, SyscallArgs::Opening(_)) && self.can_act_for_caller() {
            let answer = perform::perform(self.thread, operation, &self.args);
            return self.answer(answer.unwrap_or(Answer::Continue));
        }
        self.allow();
    }

    /// False once the caller has died, or on kernels before 5.19 has been interrupted.
    pub fn is_waiting(&self) -> bool {
        self.responder.as_ref().is_some_and(Responder::is_waiting)
    }

    /// The file that is the caller's standard input, unless that is a stream, a here-document or
    /// the supervisor's own.
    pub fn input_file(&self) -> Option<PathBuf> {
        static OWN: LazyLock<Pid> = LazyLock::new(proc::own_pid);
        let own = *OWN;
        // It mostly is the supervisor's, and this costs a fraction of a first look into `/proc`.
        if share_descriptor(own, self.process, 0) == Ok(true) {
            return None;
        }
        let input_of = |process: Pid| fs::read_link(format!("/proc/{process}/fd/0")).ok();
        let file = input_of(self.process).filter(|file| file.is_absolute() && file.is_file())?;
        (input_of(own).as_ref() != Some(&file)).then_some(file)
    }

    /// The regular file that is the caller's standard output.
    pub fn output_file(&self) -> Option<PathBuf> {
        let file = fs::read_link(format!("/proc/{}/fd/1", self.process)).ok()?;
        (file.is_absolute() && file.is_file()).then_some(file)
    }

    /// For an exec, the new program's `NAME=value` entries. Empty where they cannot be read.
    pub fn environment(&self) -> Vec<OsString> {
        let entries = memory::split(self.environment_block());
        entries.map(|entry| OsStr::from_bytes(entry).into()).collect()
    }

    /// The entries of [`Self::environment`] as they were read, each with a zero after it.
    pub fn environment_block(&self) -> &[u8] {
        match &self.args {
            SyscallArgs::Exec { environment } => environment,
            _ => &[],
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.args, SyscallArgs::Open { .. } | SyscallArgs::Opening(_))
    }

    /// Whether it is `truncate`, which takes a path, rather than `ftruncate`.
    pub fn is_truncate(&self) -> bool {
        matches!(self.args, SyscallArgs::Truncate { .. })
    }

    fn can_act_for_caller(&self) -> bool {
        self.caps.has_sandbox && self.is_waiting() && proc::has_own_rights(self.thread)
    }

    fn tell(&self, line: String) {
        let caller = self.is_waiting().then_some(self.process);
        tell(caller, line, self.caps.copies_descriptors);
    }

    fn answer(&mut self, answer: Answer) {
        if let Some(responder) = self.responder.take() {
            responder.answer(answer);
        }
    }
}

/// Writes `line` to the stderr of a process that is not held in a call, else to edward's.
pub fn tell_process(process: Pid, line: String) {
    tell(Some(process), line, true);
}

impl Drop for Call {
    fn drop(&mut self) {
        self.answer(Answer::REFUSED);
    }
}
