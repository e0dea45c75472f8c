//! What this kernel, and any container around it, lets edward use.

use std::os::fd::AsFd;

use rustix::process::{PidfdGetfdFlags, pidfd_getfd};
use serde::Serialize;

use crate::filter;
use crate::proc::{self, Fields};
use crate::protection::{Backend, Gap};
use crate::sys::{self, process, seccomp};
use crate::test_switch::is_hidden;

/// Landlock levels.
pub const REFER: u32 = 2;
pub const TRUNCATE: u32 = 3;
pub const TCP: u32 = 4;
pub const SIGNAL_SCOPE: u32 = 6;
pub const UDP: u32 = 10;

const CAP_SETUID: u64 = 1 << 7;
const CAP_SYS_PTRACE: u64 = 1 << 19;

#[derive(Clone, Debug, Serialize)]
pub struct Features {
    pub kernel: String,
    pub architecture: &'static str,
    /// This process is itself under edward.
    pub nested: bool,
    pub seccomp_notify: bool,
    pub ptrace: bool,
    /// Zero without Landlock.
    pub landlock_abi: u32,
    /// A signal cannot interrupt a call that the supervisor has received.
    pub wait_killable: bool,
    /// Nor can it fail one that is not received yet.
    pub restart_before_receive: bool,
    /// The kernel keeps the status of a process that another has reaped.
    pub exit_status: bool,
    /// A reason can be written to any kind of stderr.
    pub pidfd_getfd: bool,
    /// False for root without `CAP_SYS_PTRACE`, whose children can change to a uid that it cannot read.
    pub inspects_other_users: bool,
}

pub fn probe() -> Features {
    let notify_flag =
        |feature, flag| !is_hidden(feature) && seccomp::knows_flags(seccomp::NEW_LISTENER | flag);
    let yama = proc::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let status = Fields::of(proc::own_pid(), "status");
    let field = |name, radix| status.as_ref().and_then(|it| it.number(name, radix)).unwrap_or(0);
    let capabilities = field("CapEff", 16);
    let may_trace = match yama.first() {
        Some(b'3') => false,
        Some(b'2') => capabilities & CAP_SYS_PTRACE != 0,
        _ => true,
    };
    let release = nix::sys::utsname::uname().map(|name| name.release().to_owned());
    Features {
        kernel: release.unwrap_or_default().to_string_lossy().into_owned(),
        architecture: std::env::consts::ARCH,
        nested: filter::is_nested(),
        seccomp_notify: notify_flag("notify", 0),
        ptrace: !is_hidden("ptrace") && may_trace && seccomp::knows_flags(0),
        landlock_abi: landlock_abi(),
        wait_killable: notify_flag("killable", seccomp::WAIT_KILLABLE_RECV),
        restart_before_receive: notify_flag("restart", seccomp::RESTART_BEFORE_RECV),
        exit_status: !is_hidden("exit-status") && keeps_exit_status(),
        pidfd_getfd: !is_hidden("pidfd-getfd") && copies_descriptors(),
        inspects_other_users: capabilities & (CAP_SETUID | CAP_SYS_PTRACE) != CAP_SETUID,
    }
}

/// Tells gVisor by the made-up kernel version that it reports.
pub fn is_gvisor() -> bool {
    nix::sys::utsname::uname().is_ok_and(|name| {
        names_gvisor(&name.release().to_string_lossy(), &name.version().to_string_lossy())
    })
}

fn names_gvisor(release: &str, version: &str) -> bool {
    version == "#1 SMP Sun Jan 10 15:06:54 PST 2016" || release.ends_with("gvisor")
}

fn landlock_abi() -> u32 {
    let levels =
        [("landlock", 1), ("refer", REFER), ("truncate", TRUNCATE), ("signal-scope", SIGNAL_SCOPE)];
    let hidden = levels.into_iter().filter(|(feature, _)| is_hidden(feature));
    hidden.map(|(_, level)| level - 1).fold(sys::landlock_abi(), u32::min)
}

/// pidfds learned of core dumps after exit statuses, and the newer feature can be probed without
/// forking a child. So only a kernel that has it needs the slower test.
fn keeps_exit_status() -> bool {
    let own = process::pidfd_open(proc::own_pid());
    let is_newer = own.and_then(|own| process::tells_of_core_dumps(own.as_fd()));
    is_newer.is_ok_and(|is_newer| is_newer || remembers_a_reaped_child())
}

fn remembers_a_reaped_child() -> bool {
    let info = process::pidfd_of_reaped_child().and_then(|fd| process::pidfd_info(fd.as_fd()));
    info.is_ok_and(|info| info.exit.is_some())
}

fn copies_descriptors() -> bool {
    let own = process::pidfd_open(proc::own_pid());
    own.and_then(|own| pidfd_getfd(&own, 2, PidfdGetfdFlags::empty())).is_ok()
}

impl Features {
    /// What `--backend auto` tries first.
    pub fn backend(&self) -> Option<Backend> {
        let notify = self.seccomp_notify.then_some(Backend::Notify);
        notify.or(self.ptrace.then_some(Backend::Ptrace))
    }

    /// All that a run with the default options would go without.
    pub fn gaps(&self) -> Vec<Gap> {
        let backend = self.backend().unwrap_or(Backend::Notify);
        self.sandbox_gap().into_iter().chain(self.backend_gaps(backend)).collect()
    }

    pub(crate) fn sandbox_gap(&self) -> Option<Gap> {
        Some(match self.landlock_abi {
            0 => Gap::new(
                "floor",
                "Landlock is not available, so only the rules guard the write roots",
                "use Linux 5.19 or later, with landlock in the lsm= boot option",
            ),
            1..REFER => Gap::new(
                "floor",
                "this Landlock would break renames between folders, so the sandbox is off and only \
                 the rules guard the write roots",
                "use Linux 5.19 or later",
            ),
            REFER..TRUNCATE => Gap::new(
                "floor-truncate",
                "this Landlock does not cover truncation, which only the rules guard",
                "use Linux 6.2 or later",
            ),
            _ => return None,
        })
    }

    /// For a run with a list of hosts.
    pub(crate) fn host_gaps(&self, landlock_bars_tcp: bool) -> Vec<Gap> {
        let race = Gap::new(
            "hosts-race",
            "without Landlock's rules for TCP, a program that swaps its sockets can race the list of hosts",
            "use Linux 6.7 or later, with the floor on",
        );
        let substitutes = Gap::new(
            "hosts-sockets",
            "without pidfd_getfd, a socket loses its options as it connects, and a datagram can race the list of hosts",
            "in Docker, add --cap-add SYS_PTRACE",
        );
        (!landlock_bars_tcp)
            .then_some(race)
            .into_iter()
            .chain((!self.pidfd_getfd).then_some(substitutes))
            .collect()
    }

    pub(crate) fn backend_gaps(&self, backend: Backend) -> Vec<Gap> {
        let mut gaps = Vec::new();
        if backend == Backend::Notify && !self.exit_status {
            gaps.push(Gap::new(
                "exit-status",
                "the status of a command that a signal kills may be unknown",
                "use Linux 6.15 or later, or --backend ptrace",
            ));
        }
        if backend == Backend::Notify && !self.restart_before_receive && !self.ptrace {
            gaps.push(Gap::new(
                "restart",
                "ptrace is not allowed, so a signal can fail a guarded call with EINTR",
                "use Linux 7.4 or later, or set kernel.yama.ptrace_scope to 1",
            ));
        }
        if !self.pidfd_getfd {
            gaps.push(Gap::new(
                "pidfd-getfd",
                "pidfd_getfd is refused, so a reason that cannot reach the agent goes to edward's \
                 stderr",
                "in Docker, add --cap-add SYS_PTRACE",
            ));
        }
        if !self.inspects_other_users {
            gaps.push(Gap::new(
                "other-users",
                "a process that changes its uid cannot be inspected",
                "in Docker, add --cap-add SYS_PTRACE, or start edward as that user",
            ));
        }
        gaps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gvisor_is_told_from_the_linux_that_it_claims_to_be() {
        assert!(names_gvisor("4.4.0", "#1 SMP Sun Jan 10 15:06:54 PST 2016"));
        assert!(!names_gvisor("4.4.0", "#242-Ubuntu SMP Fri Apr 16 09:57:56 UTC 2021"));
    }

    #[test]
    fn the_quick_probe_for_exit_statuses_agrees_with_a_real_child() {
        assert_eq!(keeps_exit_status(), remembers_a_reaped_child());
    }
}
