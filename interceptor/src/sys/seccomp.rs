//! Installing a filter, and the listener that receives its notifications.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use edward_core::Pid;
use libc::c_long;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};
use seccompiler::sock_filter;

use super::{address, address_mut, own, syscall};

pub const NEW_LISTENER: u64 = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
pub const WAIT_KILLABLE_RECV: u64 = libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
pub const RESTART_BEFORE_RECV: u64 = 1 << 6;
/// Without it, kernels before 5.16 slow the whole tree down with speculation barriers.
const SPEC_ALLOW: u64 = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
const SET_MODE_FILTER: u64 = libc::SECCOMP_SET_MODE_FILTER as u64;

/// A system call that a thread is held in.
#[derive(Clone, Copy, Debug)]
pub struct Stopped {
    pub thread: Pid,
    pub number: c_long,
    pub args: [u64; 6],
}

/// The kernel checks the flags before it reads the program, so EFAULT means that it knows them.
pub fn knows_flags(flags: u64) -> bool {
    // SAFETY: a null program is never installed.
    unsafe { syscall(libc::SYS_seccomp, [SET_MODE_FILTER, flags, 0]) == Err(Errno::FAULT) }
}

pub fn is_filtered() -> bool {
    // SAFETY: the arguments are plain numbers.
    unsafe { syscall(libc::SYS_prctl, [libc::PR_GET_SECCOMP as u64]) != Ok(0) }
}

/// Returns the listener, where the flags ask for one.
pub fn install(program: &[sock_filter], flags: u64) -> Result<Option<OwnedFd>> {
    let header =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    let args = [SET_MODE_FILTER, flags | SPEC_ALLOW, address(&header)];
    // SAFETY: the program has the kernel's layout and is only read.
    let result = unsafe { syscall(libc::SYS_seccomp, args) }?;
    // SAFETY: with this flag the result is a new descriptor.
    Ok((flags & NEW_LISTENER != 0).then(|| unsafe { own(result) }))
}

pub struct Listener(pub OwnedFd);

impl Listener {
    /// # Safety
    ///
    /// `argument` must be what `request` takes.
    unsafe fn ioctl(&self, request: libc::Ioctl, argument: u64) -> Result<c_long> {
        let args = [self.0.as_raw_fd() as u64, u64::from(request as u32), argument];
        loop {
            // SAFETY: the caller vouches for the argument.
            match unsafe { syscall(libc::SYS_ioctl, args) } {
                Err(Errno::INTR) if request != libc::SECCOMP_IOCTL_NOTIF_RECV => {}
                result => return result,
            }
        }
    }

    /// Makes caller and supervisor take turns on one CPU, which halves the round trip.
    pub fn wake_synchronously(&self) -> Result<()> {
        const SYNC_WAKE_UP: u64 = 1;
        // SAFETY: the request takes flags by value.
        unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) }.map(drop)
    }

    /// Whether no process is left under the filter.
    pub fn is_deserted(&self) -> bool {
        let mut polled = [PollFd::new(&self.0, PollFlags::IN)];
        poll(&mut polled, Some(&Timespec::default())).is_ok()
            && polled[0].revents().contains(PollFlags::HUP)
    }

    /// Waits for a call, or until a signal interrupts it.
    pub fn receive(&self) -> Result<(u64, Stopped)> {
        // SAFETY: the struct is all integers, and the kernel wants it zeroed.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request writes one `seccomp_notif`.
        unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_RECV, address_mut(&mut notice)) }?;
        let (number, args) = (notice.data.nr.into(), notice.data.args);
        Ok((notice.id, Stopped { thread: Pid(notice.pid as i32), number, args }))
    }

    pub fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: the request reads one `u64`.
        unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, address(&id)) }.is_ok()
    }

    pub fn let_continue(&self, id: u64) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.send(&libc::seccomp_notif_resp { id, val: 0, error: 0, flags });
    }

    pub fn complete(&self, id: u64, result: Result<i64>) {
        let (val, error) = (result.unwrap_or(0), result.err().map_or(0, Errno::raw_os_error));
        self.send(&libc::seccomp_notif_resp { id, val, error: -error, flags: 0 });
    }

    fn send(&self, response: &libc::seccomp_notif_resp) {
        // SAFETY: the request reads one `seccomp_notif_resp`. It fails where the caller is gone.
        let _ = unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_SEND, address(response)) };
    }

    /// Copies `file` into the caller, under `number` if there is one, and returns its number there.
    pub fn give(
        &self,
        id: u64,
        file: BorrowedFd,
        number: Option<i32>,
        close_on_exec: bool,
    ) -> Result<i64> {
        let request = libc::seccomp_notif_addfd {
            id,
            flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_raw_fd() as u32,
            newfd: number.unwrap_or(0) as u32,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the request reads one `seccomp_notif_addfd`.
        unsafe { self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ADDFD, address(&request)) }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
