//! Looking into a pipe.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Result;

use super::syscall;

/// Copies what is in one pipe to another, and leaves it in the first. It never waits.
pub fn tee(from: BorrowedFd, to: BorrowedFd, max_bytes: usize) -> Result<usize> {
    let flags = libc::SPLICE_F_NONBLOCK.into();
    let args = [from.as_raw_fd() as u64, to.as_raw_fd() as u64, max_bytes as u64, flags];
    // SAFETY: the call touches no memory of this process.
    unsafe { syscall(libc::SYS_tee, args) }.map(|count| count as usize)
}
