//! Launches a process tree and intercepts its system calls.
//!
//! ```text
//! supervisor ─┬─ reaper ── agent ── …    the reaper adopts orphans and outlives the supervisor
//!             └─ process-group probe     tells a signal to the process group from one to edward
//! ```
//!
//! [`start`] sets the agent up, and [`Prepared::supervise`] lets it run and hands each guarded
//! call to a [`Handler`].

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("edward runs on Linux, on x86-64 and aarch64");

mod activity;
mod blocked;
mod call;
mod channel;
mod descriptors;
mod dispatch;
mod error;
mod event_fd;
mod features;
mod filter;
mod handler;
mod input;
mod inspect;
mod launch;
mod lineage;
mod lingering;
mod memory;
mod miss;
mod mounts;
mod net;
mod notify;
mod options;
mod proc;
mod progress;
mod protection;
mod ptrace;
mod reply;
mod restart;
mod sandbox;
#[allow(unsafe_code, reason = "the kernel ABI, behind safe types")]
mod sys;
mod syscalls;
mod test_switch;
mod traffic;
mod tree;
mod waits;

pub use activity::Activity;
pub use call::{Call, tell_process};
pub use descriptors::{OpenFile, own_written_files, redirection};
pub use error::LaunchError;
pub use features::{Features, probe};
pub use filter::is_nested;
pub use handler::Handler;
pub use input::peek_input;
pub use launch::{Ended, Prepared, Starting, start};
pub use lingering::keep_past_exit;
pub use mounts::Mounts;
pub use net::Route;
pub use options::Launch;
pub use protection::{Backend, BackendChoice, FloorChoice, Gap, Protection};
pub use sys::process::exit_at_once;
pub use tree::{Tree, is_supervised};
pub use waits::Wait;
