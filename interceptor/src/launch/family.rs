//! The processes that the supervisor forks, and the way to each.

use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use edward_core::Pid;

use super::agent::Agent;
use super::channel::Channel;
use super::helpers;
use crate::sys::process::{OnlyThread, wait};
use crate::sys::signal;
use crate::tree::{Tree, wait_until};

pub struct Family {
    pub tree: Tree,
    pub witness_pid: Pid,
    pub agent: Channel,
    pub keeper: Channel,
    pub witness: Channel,
}

impl Family {
    pub(super) fn fork(only_thread: &OnlyThread, agent: Agent) -> rustix::io::Result<Self> {
        let (to_agent, agents_end) = Channel::pair()?;
        let (to_keeper, keepers_end) = Channel::pair()?;
        let (to_witness, witnesses_end) = Channel::pair()?;
        // A first child tends to wait for its parent's CPU, and this one is in no hurry.
        let witness_pid = only_thread.fork(|| helpers::witness(only_thread, &witnesses_end))?;
        let keeper = only_thread.fork(|| {
            // While a copy of one is open, its peer cannot see the supervisor die.
            only_thread
                .close([&to_agent, &to_keeper, &to_witness].map(|it| it.as_fd().as_raw_fd()));
            helpers::keep(only_thread, &keepers_end, || agent.start(&agents_end));
        })?;
        Ok(Self {
            tree: Tree::new(keeper),
            witness_pid,
            agent: to_agent,
            keeper: to_keeper,
            witness: to_witness,
        })
    }
}

impl Drop for Family {
    /// Reaping leaves no zombie to a container's PID 1, and lets `time` count the tree's work.
    fn drop(&mut self) {
        self.agent.hang_up();
        self.keeper.hang_up();
        self.tree.forget();
        let is_unreaped = |child| matches!(wait(Some(child), libc::WNOHANG), Ok(None));
        if is_unreaped(self.witness_pid) && signal::send(self.witness_pid, libc::SIGKILL).is_ok() {
            let _ = wait(Some(self.witness_pid), 0);
        }
        wait_until(Instant::now() + Duration::from_secs(2), || {
            // The keeper cannot reap a traced process before its tracer has.
            let own_thread = libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD;
            while let Ok(Some(_)) = wait(None, own_thread) {}
            !is_unreaped(self.tree.keeper())
        });
    }
}
