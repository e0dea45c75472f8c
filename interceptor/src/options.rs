//! What to launch, and how to confine it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use edward_core::hiding::Hiding;

use crate::protection::{BackendChoice, FloorChoice};

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub argv: Vec<OsString>,
    pub env_set: Vec<(OsString, OsString)>,
    /// These are also wiped from the supervisor's `/proc/PID/environ`.
    pub env_remove: Vec<OsString>,
    pub backend: BackendChoice,
    pub floor: FloorChoice,
    /// Files or folders. Missing ones are skipped.
    pub write_roots: Vec<PathBuf>,
    /// Folders in which sockets may be bound and unlinked, which the supervisor cannot do for a caller.
    pub socket_folders: Vec<PathBuf>,
    /// To make unreadable. What is later made in a folder on the way to one is unreadable too.
    pub hide: Vec<PathBuf>,
    /// With this, the supervisor checks and makes each open that can read.
    pub hiding: Option<Arc<dyn Hiding>>,
    /// No Landlock sandbox, and nothing is refused that the handler does not refuse.
    pub observe: bool,
    /// The handler goes by a list of hosts, so edward makes each connection itself.
    pub pins_addresses: bool,
}
