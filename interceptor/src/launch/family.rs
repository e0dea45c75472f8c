//! The processes that the supervisor forks, and the channel to each.

use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use edward_core::Pid;

use super::agent::Agent;
use super::helpers;
use crate::channel::Channel;
use crate::sys::process::{OnlyThread, wait};
use crate::sys::signal;
use crate::tree::{Tree, wait_until};

pub struct Family {
    pub tree: Tree,
    pub group_probe_pid: Pid,
    pub agent: Channel,
    pub reaper: Channel,
    pub group_probe: Channel,
}

impl Family {
    pub(super) fn fork(only_thread: &OnlyThread, agent: Agent) -> rustix::io::Result<Self> {
        let (to_agent, agents_end) = Channel::pair()?;
        let (to_reaper, reapers_end) = Channel::pair()?;
        let (to_group_probe, probes_end) = Channel::pair()?;
        // The first child forked tends to be scheduled late, so the least urgent one goes first.
        let group_probe_pid =
            only_thread.fork(|| helpers::probe_group(only_thread, &probes_end))?;
        let reaper = only_thread.fork(|| {
            // Open copies of the supervisor's ends would hide its death from the other ends.
            only_thread
                .close([&to_agent, &to_reaper, &to_group_probe].map(|it| it.as_fd().as_raw_fd()));
            helpers::reap(only_thread, &reapers_end, || agent.start(&agents_end));
        })?;
        Ok(Self {
            tree: Tree::new(reaper),
            group_probe_pid,
            agent: to_agent,
            reaper: to_reaper,
            group_probe: to_group_probe,
        })
    }
}

impl Drop for Family {
    /// Reaping leaves no zombie to a container's PID 1, and lets `time` count the tree's work.
    fn drop(&mut self) {
        self.agent.hang_up();
        self.reaper.hang_up();
        self.tree.forget();
        let is_unreaped = |child| matches!(wait(Some(child), libc::WNOHANG), Ok(None));
        if is_unreaped(self.group_probe_pid)
            && signal::send(self.group_probe_pid, libc::SIGKILL).is_ok()
        {
            let _ = wait(Some(self.group_probe_pid), 0);
        }
        wait_until(Instant::now() + Duration::from_secs(2), || {
            // The reaper cannot reap a traced process before its tracer has.
            let own_thread = libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD;
            while let Ok(Some(_)) = wait(None, own_thread) {}
            !is_unreaped(self.tree.reaper())
        });
    }
}
