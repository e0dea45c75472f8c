//! Giving one thread another user's rights to files. libc's wrappers would change every thread.

use rustix::io::{Errno, Result};

use super::{address, address_mut, syscall};

const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

pub fn set_groups(groups: &[u32]) -> Result<()> {
    // SAFETY: the list is live, and of the stated length.
    unsafe { syscall(libc::SYS_setgroups, [groups.len() as u64, address(groups)]) }.map(drop)
}

pub fn set_file_ids(user: u32, group: u32) -> Result<()> {
    for (number, id) in [(libc::SYS_setfsgid, group), (libc::SYS_setfsuid, user)] {
        // These calls report no failure, but each returns the id from before.
        // SAFETY: the argument is a plain number.
        let now =
            unsafe { syscall(number, [id.into()]).and_then(|_| syscall(number, [id.into()])) };
        if now? as u32 != id {
            return Err(Errno::PERM);
        }
    }
    Ok(())
}

/// Takes all but these out of the effective set.
pub fn keep_capabilities(kept: u64) -> Result<()> {
    let mut header = [CAPABILITY_VERSION_3, 0];
    // The effective, permitted and inheritable sets: first their low halves, then the high ones.
    let mut sets = [0_u32; 6];
    // SAFETY: both have the kernel's layout for this version.
    unsafe { syscall(libc::SYS_capget, [address_mut(&mut header), address_mut(&mut sets)]) }?;
    sets[0] &= kept as u32;
    sets[3] &= (kept >> 32) as u32;
    // SAFETY: as above.
    unsafe { syscall(libc::SYS_capset, [address_mut(&mut header), address(&sets)]) }.map(drop)
}
