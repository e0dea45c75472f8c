//! Calls that act on another process.

use std::fs;
use std::path::Path;

use edward_core::{Operation, Pid};
use nix::unistd::getpgid;

use super::inspection::Inspection;
use super::request::Reach;
use crate::call::{Recipients, SyscallArgs};
use crate::memory::Memory;
use crate::miss::Miss;
use crate::proc::{self, Fields};
use crate::tree::Tree;

pub struct ReachInspector {
    pub tree: Tree,
    /// The kernel keeps signals within the tree, or nothing is to be refused.
    pub signals_need_no_help: bool,
}

impl ReachInspector {
    pub fn inspect(&self, caller: Pid, reach: Reach) -> Result<Inspection, Miss> {
        // The checks below take a process that `/proc` does not show for one that is gone, so a
        // lack of descriptors has to be ruled out first.
        let status = Fields::try_of(caller, "status").map_err(Miss::of_caller_io);
        if let Err(starved @ Miss::Starved(_)) = status {
            return Err(starved);
        }
        Ok(match reach {
            Reach::Kill { target, signal: 0 } => self.ask_after(caller, target),
            Reach::Kill { target: 0, signal } => self.group(caller, group_of(caller), Some(signal)),
            Reach::Pidfd { fd, group_signal } => {
                match (process_behind(caller, fd)?, group_signal) {
                    (leader, Some(signal)) => self.group(caller, leader.0, Some(signal)),
                    (process, None) => self.task(process),
                }
            }
            // Pids in a namespace that the run made can only name the run's own processes.
            _ if has_own_pid_namespace(caller) => Inspection::Nothing,
            Reach::Task(task) => self.task(task),
            Reach::Kill { target: -1, .. } => self.outside(Pid(-1)),
            Reach::Kill { target: group @ ..0, signal } => {
                self.group(caller, group.wrapping_neg(), Some(signal))
            }
            Reach::Owner(group @ ..0) => self.group(caller, group.wrapping_neg(), None),
            Reach::Kill { target, signal } => match self.task(Pid(target)) {
                Inspection::Event(
                    reach @ Operation::ReachOutside { is_supervisor: false, .. },
                    _,
                ) => Inspection::Event(reach, SyscallArgs::Signal { process: Pid(target), signal }),
                other => other,
            },
            Reach::Owner(target) => self.task(Pid(target)),
            Reach::OwnerAt(address) => {
                const F_OWNER_PGRP: u8 = 2;
                let [kind, _, _, _, id @ ..] = Memory(caller).array::<8>(address)?;
                match i32::from_ne_bytes(id) {
                    group if kind == F_OWNER_PGRP => self.group(caller, group, None),
                    task => self.task(Pid(task)),
                }
            }
        })
    }

    /// Writing `/proc/PID/mem`, `oom_score_adj` and the like acts on that process.
    pub fn through_proc(&self, path: &Path) -> Option<Inspection> {
        let rest = path.as_os_str().as_encoded_bytes().strip_prefix(b"/proc/")?;
        let process = str::from_utf8(rest.split(|&byte| byte == b'/').next()?).ok()?;
        Some(self.task(Pid(process.parse().ok()?))).filter(|it| !matches!(it, Inspection::Nothing))
    }

    /// Signal 0, answered as it would be without the Landlock sandbox.
    fn ask_after(&self, caller: Pid, target: i32) -> Inspection {
        let exists = target != 0
            && nix::sys::signal::kill(nix::unistd::Pid::from_raw(target), None).is_ok()
            && !self.tree.contains(Pid(target))
            && !has_own_pid_namespace(caller)
            && proc::has_own_rights(caller);
        if exists { Inspection::Answered(Ok(0)) } else { Inspection::Nothing }
    }

    fn task(&self, task: Pid) -> Inspection {
        // With `hidepid`, `/proc` does not show all that exists.
        let exists = || getpgid(Some(nix::unistd::Pid::from_raw(task.0))).is_ok();
        if task.0 <= 0 || self.tree.contains(task) || !exists() {
            return Inspection::Nothing;
        }
        self.outside(proc::process_of(task).unwrap_or(task))
    }

    fn outside(&self, process: Pid) -> Inspection {
        let own = proc::own_pid();
        let is_helper = || proc::stat(process).is_some_and(|stat| stat.ppid == own.0);
        let is_supervisor = process == own || is_helper();
        Inspection::Event(Operation::ReachOutside { process, is_supervisor }, SyscallArgs::None)
    }

    /// The agent starts in a group with edward, and perhaps with whatever started edward.
    fn group(&self, caller: Pid, group: i32, signal: Option<i32>) -> Inspection {
        let members = proc::all_processes().filter(|&process| group_of(process) == group);
        let (inside, mut outside): (Vec<_>, Vec<_>) =
            members.partition(|&it| self.tree.contains(it));
        outside.retain(|&process| group_of(process) == group);
        let Some(&stranger) = outside.first() else { return Inspection::Nothing };
        match signal {
            _ if inside.is_empty() => self.outside(stranger),
            // How a full-screen program acts on Ctrl-Z: the whole job is to stop.
            Some(libc::SIGTSTP) if is_in_foreground(caller, group) => {
                let recipients = Recipients::WholeGroup(Pid(group));
                Inspection::SignalsGroup { recipients, signal: libc::SIGTSTP }
            }
            _ if self.signals_need_no_help => Inspection::Nothing,
            Some(signal @ 1..=64) => {
                Inspection::SignalsGroup { recipients: Recipients::Only(inside), signal }
            }
            Some(_) => Inspection::Nothing,
            None => self.outside(stranger),
        }
    }
}

fn group_of(task: Pid) -> i32 {
    getpgid(Some(nix::unistd::Pid::from_raw(task.0))).map_or(-1, |group| group.as_raw())
}

fn is_in_foreground(caller: Pid, group: i32) -> bool {
    proc::stat(caller).is_some_and(|stat| stat.tty_nr != 0 && stat.tpgid == group)
}

fn has_own_pid_namespace(caller: Pid) -> bool {
    let status = Fields::of(caller, "status");
    status.is_some_and(|status| status.text("NSpid").is_some_and(|ids| ids.contains('\t')))
}

/// `fd` is a pidfd, or a folder in `/proc`.
fn process_behind(caller: Pid, fd: i32) -> Result<Pid, Miss> {
    let link = fs::read_link(format!("/proc/{caller}/fd/{fd}"));
    let link = link.map_err(Miss::of_caller_io)?;
    let from_info = || Fields::of(caller, &format!("fdinfo/{fd}"))?.text("Pid")?.parse().ok();
    let from_name = || link.file_name()?.to_str()?.parse().ok();
    from_info().or_else(from_name).map(Pid).ok_or(Miss::Moot)
}
