//! Acting with a caller's rights to files, where they are fewer than the supervisor's.

use std::sync::LazyLock;
use std::thread;

use edward_core::Pid;
use rustix::io::{Errno, Result};

use crate::proc::{self, Fields};
use crate::sys::identity;

/// Lets the supervisor follow a process's links in `/proc`, as that process itself may.
const CAP_SYS_PTRACE: u64 = 1 << 19;

static OWN: LazyLock<Option<Identity>> = LazyLock::new(|| Identity::of(proc::own_pid()));

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    user: u32,
    group: u32,
    groups: Vec<u32>,
    capabilities: u64,
}

impl Identity {
    /// `None` where the supervisor's own will do. Without a privilege no caller can give any up.
    pub fn lesser_of(caller: Pid) -> Result<Option<Self>> {
        let own = OWN.as_ref().ok_or(Errno::PERM)?;
        if own.capabilities == 0 {
            return Ok(None);
        }
        Ok(Some(Self::of(caller).ok_or(Errno::PERM)?).filter(|its| its != own))
    }

    fn of(task: Pid) -> Option<Self> {
        let status = Fields::of(task, "status")?;
        let ids = |name| -> Option<Vec<u32>> {
            status.text(name)?.split_whitespace().map(|id| id.parse().ok()).collect()
        };
        // The fourth id is the one that files are checked against.
        let (user, group) = (*ids("Uid")?.get(3)?, *ids("Gid")?.get(3)?);
        Some(Self {
            user,
            group,
            groups: ids("Groups")?,
            capabilities: status.number("CapEff", 16)?,
        })
    }

    /// Does `work` with these rights, on a thread that ends with it.
    pub fn act<T: Send>(this: Option<&Self>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let Some(this) = this else { return work() };
        thread::scope(|scope| {
            let thread =
                thread::Builder::new().spawn_scoped(scope, || this.assume().and_then(|()| work()));
            thread.map_err(|_| Errno::NOMEM)?.join().unwrap_or(Err(Errno::PERM))
        })
    }

    /// For a thread that will do nothing else.
    pub fn assume(&self) -> Result<()> {
        if OWN.as_ref().is_none_or(|own| own.groups != self.groups) {
            identity::set_groups(&self.groups)?;
        }
        identity::set_file_ids(self.user, self.group)?;
        // Another user's capabilities may be those of a user namespace, which do not count here.
        let kept = if self.user == 0 { self.capabilities } else { 0 };
        identity::keep_capabilities(kept | CAP_SYS_PTRACE)
    }
}
