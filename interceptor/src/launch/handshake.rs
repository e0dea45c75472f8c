//! The supervisor's side of setting the agent up: which back end can be had.

use std::io;

use edward_core::Pid;

use crate::channel::{Channel, Kind, Message};
use crate::error::{LaunchError, cannot};
use crate::features::Features;
use crate::protection::{BackendChoice, Gap};
use crate::ptrace;
use crate::sys::ptrace::Tracee;
use crate::sys::seccomp::Listener;
use crate::sys::signal::{SignalFd, SignalSet};
use crate::syscalls::GUARDED;

pub enum Interception {
    Notify(Listener),
    /// Readable when a traced thread has stopped.
    Ptrace(SignalFd),
}

/// Asks for a listener without waiting for it. `intercept` takes the answer.
pub fn open(choice: BackendChoice, features: &Features, agent: &Channel) {
    if choice != BackendChoice::Ptrace && features.seccomp_notify {
        agent.send(Kind::TryNotify, 0);
    }
}

/// The agent's pid, and the error if it could not enter the Landlock sandbox.
pub fn meet(agent: &Channel) -> Result<(Pid, Option<io::Error>), LaunchError> {
    let mut sandbox_error = None;
    loop {
        match agent.receive() {
            Some(Message { kind: Kind::Born, value, .. }) => {
                return Ok((Pid(value), sandbox_error));
            }
            Some(Message { kind: Kind::NoSandbox, value, .. }) => {
                sandbox_error = Some(io::Error::from_raw_os_error(value));
            }
            other => return Err(cannot("start the agent's process")(failure(other))),
        }
    }
}

/// The gap says why the first choice could not be had.
pub fn intercept(
    choice: BackendChoice,
    features: &Features,
    root: Pid,
    agent: &Channel,
) -> Result<(Interception, Option<Gap>), LaunchError> {
    if choice == BackendChoice::Ptrace {
        return Ok((trace(features, root, agent)?, None));
    }
    let notify = match listen(features, agent) {
        Ok(listener) => return Ok((Interception::Notify(listener), None)),
        Err(cause) if choice == BackendChoice::Notify => {
            return Err(LaunchError::NoListener(cause));
        }
        Err(cause) => cause,
    };
    match trace(features, root, agent) {
        Ok(interception) => {
            let lost = format!(
                "seccomp-notify is not available ({notify}), so edward falls back to ptrace, which \
                 is slower and leaves no room for debuggers"
            );
            let mend = "pass --backend ptrace to choose it without this notice";
            Ok((interception, Some(Gap::new("backend", lost, mend))))
        }
        Err(LaunchError::NoTracer(ptrace)) => Err(LaunchError::NoBackend { notify, ptrace }),
        Err(other) => Err(other),
    }
}

fn listen(features: &Features, agent: &Channel) -> Result<Listener, String> {
    if !features.seccomp_notify {
        return Err("the kernel does not offer it".into());
    }
    match agent.receive() {
        Some(Message { kind: Kind::Filtered, file: Some(listener), .. }) => Ok(Listener(listener)),
        Some(Message { value: libc::EBUSY, .. }) => Err("another listener is in place".into()),
        other => Err(failure(other).to_string()),
    }
}

fn trace(features: &Features, root: Pid, agent: &Channel) -> Result<Interception, LaunchError> {
    if !features.ptrace {
        return Err(LaunchError::NoTracer("the kernel does not allow it".into()));
    }
    let stops =
        SignalFd::new(SignalSet::of(&[libc::SIGCHLD])).map_err(cannot("receive signals"))?;
    Tracee(root).seize().map_err(|error| LaunchError::NoTracer(error.to_string()))?;
    agent.send(Kind::TryPtrace, 0);
    ptrace::answer_roll_call(Tracee(root), &stops, agent);
    match agent.receive() {
        Some(Message { kind: Kind::Filtered, .. }) => Ok(Interception::Ptrace(stops)),
        Some(Message { kind: Kind::Masked, value, .. }) => {
            let call = GUARDED.iter().find(|call| call.number == i64::from(value));
            Err(LaunchError::Masked(call.map_or("a guarded call", |call| call.name)))
        }
        other => Err(LaunchError::NoTracer(failure(other).to_string())),
    }
}

fn failure(message: Option<Message>) -> io::Error {
    match message {
        Some(Message { kind: Kind::Failed, value, .. }) => io::Error::from_raw_os_error(value),
        _ => io::Error::other("the process died, or could not be forked"),
    }
}
