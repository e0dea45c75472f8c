//! Socket calls with an address exactly as a caller spelled it.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use edward_core::Pid;
use rustix::io::Result;

use super::{address, own, syscall};

pub fn connect(socket: BorrowedFd, to: &[u8]) -> Result<()> {
    let args = [socket.as_raw_fd() as u64, address(to), to.len() as u64];
    // SAFETY: the kernel only reads `to`, within its length.
    unsafe { syscall(libc::SYS_connect, args) }.map(drop)
}

pub struct Message<'a> {
    /// Empty for a connected socket's peer.
    pub to: &'a [u8],
    pub data: &'a [u8],
    pub control: &'a [u8],
}

/// `pass` goes in an argument that only the seccomp filter reads.
pub fn send(socket: BorrowedFd, message: &Message, flags: i32, pass: u64) -> Result<i64> {
    let span = |bytes: &[u8]| match bytes.len() {
        0 => [0, 0],
        length => [address(bytes), length as u64],
    };
    let vector = span(message.data);
    let header = [span(message.to), [address(&vector), 1], span(message.control), [0, 0]];
    let args = [socket.as_raw_fd() as u64, address(&header), flags as u64, pass];
    // SAFETY: `header` has the layout of `msghdr`, and all that it points to is only read.
    unsafe { syscall(libc::SYS_sendmsg, args) }
}

/// From Linux 6.9.
pub fn pidfd_of_thread(thread: Pid) -> Result<OwnedFd> {
    const PIDFD_THREAD: u64 = libc::O_EXCL as u64;
    // SAFETY: the arguments are plain numbers, and the result is a new descriptor.
    unsafe { syscall(libc::SYS_pidfd_open, [thread.0 as u64, PIDFD_THREAD]).map(|fd| own(fd)) }
}

/// Changes this thread alone, where libc's wrappers would change them all.
pub fn act_as(user: u32, group: u32, groups: &[u32]) -> Result<()> {
    const UNCHANGED: u64 = u32::MAX as u64;
    // SAFETY: the list is only read, and the other arguments are plain numbers.
    unsafe {
        syscall(libc::SYS_setgroups, [groups.len() as u64, address(groups)])?;
        syscall(libc::SYS_setresgid, [UNCHANGED, group.into(), UNCHANGED])?;
        syscall(libc::SYS_setresuid, [UNCHANGED, user.into(), UNCHANGED]).map(drop)
    }
}
