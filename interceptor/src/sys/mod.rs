//! The kernel ABI that rustix and nix leave out. All of edward's `unsafe` is in this folder.

pub mod identity;
pub mod mount;
pub mod pipe;
pub mod process;
pub mod ptrace;
pub mod seccomp;
pub mod signal;
pub mod socket;
pub mod startup;

use std::os::fd::{FromRawFd, OwnedFd};

use libc::c_long;
use rustix::io::{Errno, Result};

/// Makes a system call, and turns `-1` into the error.
///
/// # Safety
///
/// The arguments must be valid for that call.
unsafe fn syscall<const N: usize>(number: c_long, given: [u64; N]) -> Result<c_long> {
    let mut args = [0; 6];
    args[..N].copy_from_slice(&given);
    let [a, b, c, d, e, f] = args;
    // SAFETY: the caller vouches for the arguments.
    check(unsafe { libc::syscall(number, a, b, c, d, e, f) })
}

fn check(result: c_long) -> Result<c_long> {
    match result {
        -1 => Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw())),
        value => Ok(value),
    }
}

fn address<T: ?Sized>(value: &T) -> u64 {
    std::ptr::from_ref(value).cast::<u8>().expose_provenance() as u64
}

fn address_mut<T: ?Sized>(value: &mut T) -> u64 {
    std::ptr::from_mut(value).cast::<u8>().expose_provenance() as u64
}

/// # Safety
///
/// `fd` must be a descriptor that a system call has just made.
unsafe fn own(fd: c_long) -> OwnedFd {
    // SAFETY: nothing else owns a new descriptor.
    unsafe { OwnedFd::from_raw_fd(fd as i32) }
}

/// Zero where the kernel has no Landlock, or has it switched off.
pub fn landlock_abi() -> u32 {
    const ASK_VERSION: u64 = 1;
    // SAFETY: asking for the version reads no memory.
    let version = unsafe { syscall(libc::SYS_landlock_create_ruleset, [0, 0, ASK_VERSION]) };
    version.map_or(0, |version| version as u32)
}

/// As an address it is the kernel's; as an `int` it is no descriptor, process or signal.
pub const NONSENSE: u64 = 0xffff_ffff_7fff_ffff;

/// Makes a call that cannot succeed, to see who answers it. One argument may be a small number.
pub fn call_with_nonsense(number: c_long, small: Option<(usize, u32)>) -> Result<c_long> {
    let mut args = [NONSENSE; 6];
    if let Some((index, value)) = small {
        args[index] = value.into();
    }
    // SAFETY: no argument points into this process or names one of its descriptors.
    unsafe { syscall(number, args) }
}
