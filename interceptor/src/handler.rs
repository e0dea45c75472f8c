//! What the supervisor does with the tree's processes and calls.

use edward_core::{Event, ExitStatus, Pid};

use crate::call::Call;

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
