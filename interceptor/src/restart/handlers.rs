//! Which signal handlers make it worth tracing their process.

use std::fs;

use edward_core::Pid;
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use rustix::io::Result;

use crate::memory::Memory;
use crate::proc::{self, Fields};
use crate::sys::process::write_memory;
use crate::sys::signal::SignalSet;

const RESTART: u64 = libc::SA_RESTART as u64;

/// The kernel's `struct sigaction`, in a caller's memory.
pub struct Action {
    caller: Pid,
    address: u64,
    handler: u64,
    flags: u64,
    mask: SignalSet,
}

impl Action {
    pub fn read(caller: Pid, address: u64) -> Option<Self> {
        let bytes = Memory(caller).array::<32>(address).ok()?;
        let field = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
        Some(Self {
            caller,
            address,
            handler: field(0),
            flags: field(1),
            mask: SignalSet(field(3)),
        })
    }

    pub fn interrupts_calls(&self) -> bool {
        self.handler > libc::SIG_IGN as u64 && self.flags & RESTART == 0
    }

    pub fn add_restart(&self) -> Result<()> {
        write_memory(self.caller, self.address + 8, &(self.flags | RESTART).to_ne_bytes())
    }
}

#[derive(Clone, Copy)]
pub enum Cure {
    NotNeeded,
    AddRestart,
    Trace,
}

enum Handlers {
    For(&'static [i32]),
    /// Those that block this signal while they run.
    Blocking(i32),
    /// The one that takes the place of this signal's default action.
    FirstFor(i32),
}

/// Handlers that a program always installs for itself. Tracing it for these would slow each of its
/// forks, and keep out a debugger from outside the run.
const BUILT_IN: &[(&[&str], Handlers, Cure)] = &[
    // It only notes that a child has ended, and `wait` sleeps in a call that is never restarted.
    (&["dash"], Handlers::For(&[SIGCHLD]), Cure::AddRestart),
    // These end the program, so a call that they fail does not matter.
    (&["dash"], Handlers::For(&[SIGINT]), Cure::NotNeeded),
    (&["bash"], Handlers::For(&[SIGINT]), Cure::NotNeeded),
    (&["bash"], Handlers::Blocking(SIGTERM), Cure::NotNeeded),
    // KeyboardInterrupt is raised in place of the error.
    (&["python"], Handlers::FirstFor(SIGINT), Cure::NotNeeded),
    // libuv retries a call after EINTR, and installs a script's handlers with `SA_RESTART`.
    (&["node"], Handlers::For(&[SIGINT, SIGTERM, SIGUSR1]), Cure::NotNeeded),
    // They set the number of jobs of a program that changes no file.
    (&["xargs"], Handlers::For(&[SIGUSR1, SIGUSR2]), Cure::NotNeeded),
    // Their jobserver sends it to a thread of its own, which only waits on a pipe.
    (&["cargo", "rustc", "rustdoc", "clippy-driver"], Handlers::For(&[SIGUSR1]), Cure::NotNeeded),
    // LLVM's handlers end the program, but for SIGUSR1, which these make no use of.
    (
        &["clang", "lld", "rust-lld"],
        Handlers::For(&[SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2]),
        Cure::NotNeeded,
    ),
];

/// For an action that interrupts calls.
pub fn cure(caller: Pid, signal: i32, action: &Action) -> Cure {
    let path = fs::read_link(format!("/proc/{caller}/exe")).unwrap_or_default();
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let program = name.trim_end_matches(|letter| matches!(letter, '0'..='9' | '.' | '-'));
    let is_among = |handlers: &Handlers| match *handlers {
        Handlers::For(signals) => signals.contains(&signal),
        Handlers::Blocking(blocked) => action.mask.contains(blocked),
        Handlers::FirstFor(only) => signal == only && has_default_action(caller, signal),
    };
    let known =
        BUILT_IN.iter().find(|(names, handlers, _)| names.contains(&program) && is_among(handlers));
    known.map_or(Cure::Trace, |&(_, _, cure)| cure)
}

fn has_default_action(thread: Pid, signal: i32) -> bool {
    Fields::of(thread, "status").is_some_and(|status| {
        ["SigCgt", "SigIgn"].iter().all(|set| !proc::is_in_set(&status, set, signal))
    })
}
