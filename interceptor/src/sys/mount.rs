//! `mount` and `umount2`.

use std::ffi::CStr;

use rustix::io::Result;

use super::{address, syscall};

pub fn mount(source: &CStr, target: &CStr, kind: &CStr, flags: u64, options: &CStr) -> Result<()> {
    let arguments = [address(source), address(target), address(kind), flags, address(options)];
    // SAFETY: each address is that of a C string, which the kernel only reads.
    unsafe { syscall(libc::SYS_mount, arguments) }.map(drop)
}

pub fn detach(target: &CStr) -> Result<()> {
    // SAFETY: as above.
    unsafe { syscall(libc::SYS_umount2, [address(target), libc::MNT_DETACH as u64]) }.map(drop)
}
