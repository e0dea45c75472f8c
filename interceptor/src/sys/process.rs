//! Forking, waiting, pidfds and other processes' memory.

use std::marker::PhantomData;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use edward_core::{ExitStatus, Pid};
use rustix::io::{Errno, Result};

use super::{address, address_mut, check, own, syscall};

/// Ends the process without running any library's exit handlers, or flushing any buffer.
pub fn exit_at_once(code: u8) -> ! {
    // SAFETY: `_exit` only ends the process.
    unsafe { libc::_exit(code.into()) }
}

/// Proof that the process has one thread, so that a forked child may run any code.
pub struct OnlyThread {
    /// The addresses at which the kernel put the arguments, and the variables.
    pub(super) arguments: Range<u64>,
    pub(super) environment: Range<u64>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl OnlyThread {
    pub fn check() -> Option<Self> {
        let stat = crate::proc::stat(crate::proc::own_pid())?;
        let span = |start: Option<u64>, end| start.zip(end).map_or(0..0, |(start, end)| start..end);
        (stat.num_threads == 1).then(|| Self {
            arguments: span(stat.arg_start, stat.arg_end),
            environment: span(stat.env_start, stat.env_end),
            _stays_on_its_thread: PhantomData,
        })
    }

    /// Runs `body` in a child, which then exits without running destructors.
    pub fn fork(&self, body: impl FnOnce()) -> Result<Pid> {
        // SAFETY: with one thread, no lock can be held in the child.
        match check(unsafe { libc::fork() }.into())? {
            0 => exit_at_once(catch_unwind(AssertUnwindSafe(body)).is_err().into()),
            child => Ok(Pid(child as i32)),
        }
    }

    /// For the body of a fork: closes descriptors that it inherited and will not use.
    pub fn close(&self, descriptors: impl IntoIterator<Item = RawFd>) {
        for fd in descriptors {
            // SAFETY: their owners lie in frames of the parent, to which the child never returns.
            unsafe { libc::close(fd) };
        }
    }

    /// As `close`, for every descriptor but these.
    pub fn close_all_but(&self, mut kept: Vec<RawFd>) {
        kept.sort_unstable();
        let starts = [0].into_iter().chain(kept.iter().map(|&fd| fd as u64 + 1));
        let ends = kept.iter().map(|&fd| fd as u64).chain([1 << 32]);
        let mut gaps = starts.zip(ends).filter(|(start, end)| start < end);
        // SAFETY: as in `close`.
        let close = |(start, end)| unsafe { syscall(libc::SYS_close_range, [start, end - 1]) };
        // It came with Linux 5.9.
        if crate::test_switch::is_hidden("close-range") || gaps.any(|gap| close(gap).is_err()) {
            self.close(crate::proc::own_descriptors().into_iter().filter(|fd| !kept.contains(fd)));
        }
    }
}

/// A status word of `wait`.
#[derive(Clone, Copy, Debug)]
pub struct WaitStatus(pub i32);

impl WaitStatus {
    pub fn exit(self) -> Option<ExitStatus> {
        if libc::WIFEXITED(self.0) {
            return Some(ExitStatus::Code(libc::WEXITSTATUS(self.0)));
        }
        libc::WIFSIGNALED(self.0).then(|| ExitStatus::Signal(libc::WTERMSIG(self.0)))
    }

    pub fn stop_signal(self) -> Option<i32> {
        libc::WIFSTOPPED(self.0).then(|| libc::WSTOPSIG(self.0))
    }

    pub fn ptrace_event(self) -> i32 {
        self.0 >> 16
    }
}

/// Waits for `child`, or any. `None` where `WNOHANG` found nothing.
pub fn wait(child: Option<Pid>, flags: i32) -> Result<Option<(Pid, WaitStatus)>> {
    let mut status = 0_i32;
    let args = [child.map_or(-1, |pid| pid.0) as u64, address_mut(&mut status), flags as u64];
    // SAFETY: `status` is live, and no resource usage is asked for.
    let pid = rustix::io::retry_on_intr(|| unsafe { syscall(libc::SYS_wait4, args) })?;
    Ok((pid != 0).then_some((Pid(pid as i32), WaitStatus(status))))
}

/// Fails for a thread that does not lead its process.
pub fn pidfd_open(process: Pid) -> Result<OwnedFd> {
    // SAFETY: the arguments are plain numbers, and the result is a new descriptor.
    unsafe { syscall(libc::SYS_pidfd_open, [process.0 as u64]).map(|fd| own(fd)) }
}

/// Whether two processes have the same open file under this number.
pub fn share_descriptor(one: Pid, other: Pid, fd: RawFd) -> Result<bool> {
    const KCMP_FILE: u64 = 0;
    let args = [one.0 as u64, other.0 as u64, KCMP_FILE, fd as u64, fd as u64];
    // SAFETY: the arguments are plain numbers.
    unsafe { syscall(libc::SYS_kcmp, args) }.map(|order| order == 0)
}

pub struct PidfdInfo {
    pub parent: Pid,
    /// Known once the process is reaped, from Linux 6.15.
    pub exit: Option<WaitStatus>,
}

pub fn pidfd_info(pidfd: BorrowedFd) -> Result<PidfdInfo> {
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    let info = ask_pidfd(pidfd, wanted)?;
    let exit = (info.mask & wanted != 0).then_some(WaitStatus(info.exit_code));
    Ok(PidfdInfo { parent: Pid(info.ppid as i32), exit })
}

/// True from Linux 6.16, for a live process too. Fails before Linux 6.13.
pub fn tells_of_core_dumps(pidfd: BorrowedFd) -> Result<bool> {
    const PIDFD_INFO_COREDUMP: u64 = 1 << 4;
    ask_pidfd(pidfd, PIDFD_INFO_COREDUMP).map(|info| info.mask & PIDFD_INFO_COREDUMP != 0)
}

fn ask_pidfd(pidfd: BorrowedFd, wanted: u64) -> Result<libc::pidfd_info> {
    // SAFETY: the struct is all integers.
    let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
    info.mask = wanted;
    let request = libc::PIDFD_GET_INFO as u32;
    let args = [pidfd.as_raw_fd() as u64, request.into(), address_mut(&mut info)];
    // SAFETY: the request writes one `pidfd_info`.
    unsafe { syscall(libc::SYS_ioctl, args) }.map(|_| info)
}

/// The pidfd of a child that has come and gone, to ask the kernel what it remembers.
pub fn pidfd_of_reaped_child() -> Result<OwnedFd> {
    extern "C" fn leave(_: *mut libc::c_void) -> i32 {
        0
    }
    let mut stack = [0_u128; 256];
    let mut pidfd = -1_i32;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PIDFD;
    let mask = super::signal::SignalSet::ALL.block();
    // SAFETY: the child only returns from `leave`, on a stack of its own, with signals blocked and
    // this thread suspended. The kernel writes a new descriptor to `pidfd`.
    let child = unsafe {
        let top = stack.as_mut_ptr_range().end.cast();
        check(libc::clone(leave, top, flags, std::ptr::null_mut(), &raw mut pidfd).into())
    };
    mask.set_as_mask();
    wait(Some(Pid(child? as i32)), libc::__WALL)?;
    if pidfd < 0 {
        return Err(Errno::NOSYS);
    }
    // SAFETY: `clone` has just made it.
    Ok(unsafe { own(pidfd.into()) })
}

/// Reads up to the first page that is not mapped.
pub fn read_memory(thread: Pid, from: u64, into: &mut [u8]) -> Result<usize> {
    let length = into.len() as u64;
    let (local, remote) = ([address_mut(into), length], [from, length]);
    let args = [thread.0 as u64, address(&local), 1, address(&remote), 1];
    // SAFETY: both vectors have the layout of `iovec`, and the local one covers exactly `into`.
    unsafe { syscall(libc::SYS_process_vm_readv, args) }.map(|read| read as usize)
}

pub fn write_memory(thread: Pid, to: u64, bytes: &[u8]) -> Result<()> {
    let length = bytes.len() as u64;
    let (local, remote) = ([address(bytes), length], [to, length]);
    let args = [thread.0 as u64, address(&local), 1, address(&remote), 1];
    // SAFETY: both vectors have the layout of `iovec`, and the local one is only read.
    let written = unsafe { syscall(libc::SYS_process_vm_writev, args) }?;
    if written as u64 == length { Ok(()) } else { Err(Errno::FAULT) }
}
