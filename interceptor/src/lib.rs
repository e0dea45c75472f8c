//! Launches a process tree and intercepts its system calls.
//!
//! ```text
//! supervisor ─┬─ keeper ── agent ── …    the keeper adopts orphans and outlives the supervisor
//!             └─ witness                 tells a signal to the process group from one to edward
//! ```
//!
//! [`start`] sets the agent up, and [`Prepared::supervise`] lets it run and hands each guarded
//! call to a [`Handler`].

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("edward runs on Linux, on x86-64 and aarch64");

mod activity;
mod attendant;
mod call;
mod descriptors;
mod dispatch;
mod error;
mod features;
mod filter;
mod floor;
mod inspect;
mod launch;
mod lineage;
mod notify;
mod proc;
mod protection;
mod ptrace;
#[allow(unsafe_code, reason = "the kernel ABI, behind safe types")]
mod sys;
mod syscalls;
mod test_switch;
mod traffic;
mod tree;

use edward_core::{Event, ExitStatus, Pid};

pub use activity::Activity;
pub use call::Call;
pub use descriptors::{OpenFile, own_written_files, redirection};
pub use error::LaunchError;
pub use features::{Features, probe};
pub use filter::is_nested;
pub use launch::{Ended, Launch, Prepared, Starting, start};
pub use protection::{Backend, BackendChoice, FloorChoice, Gap, Protection};
pub use sys::process::exit_at_once;
pub use tree::{Tree, is_supervised};

/// No call is received while one of its methods runs, so the whole tree waits for it.
pub trait Handler: Send {
    /// Comes once for a process, before its first event, ancestors first. `parent` is `None` for
    /// the launched process and for orphans.
    fn process_seen(&mut self, process: Pid, parent: Option<Pid>);

    /// Comes for each seen process, before any event that its parent caused after reaping it.
    fn process_exited(&mut self, process: Pid, status: Option<ExitStatus>);

    /// The calling thread waits until `call` is answered or dropped.
    fn call(&mut self, event: Event, call: Call);
}
