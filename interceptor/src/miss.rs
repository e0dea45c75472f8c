//! Why a call makes no event of its own kind.

use std::io;

use edward_core::Pid;
use rustix::io::Errno;

use crate::proc;

#[derive(Clone, Copy, Debug)]
pub enum Miss {
    /// The call changes nothing that has a name, or fails whatever other processes do meanwhile.
    Moot,
    /// The call fails as things stand, and is answered so. Left to the kernel it might succeed
    /// unseen, since another process can make or remove the file in between.
    Fails(Errno),
    /// The caller does not let itself be inspected.
    Unreadable,
    /// The supervisor ran out of descriptors or memory, so the call has to be refused.
    Starved(Errno),
}

impl Miss {
    /// For an error that leaves the call unknown.
    pub fn unreadable(error: Errno) -> Self {
        match error {
            Errno::MFILE | Errno::NFILE | Errno::NOMEM => Self::Starved(error),
            _ => Self::Unreadable,
        }
    }

    /// For an error from the caller's entries in `/proc`.
    pub fn of_caller(error: Errno) -> Self {
        if error == Errno::NOENT { Self::Moot } else { Self::unreadable(error) }
    }

    pub fn of_caller_io(error: io::Error) -> Self {
        Self::of_caller(Errno::from_io_error(&error).unwrap_or(Errno::NOMEM))
    }

    /// For an error from the supervisor's own look-up of the caller's path.
    pub fn of_lookup(caller: Pid, error: Errno) -> Self {
        match error {
            Errno::NOENT | Errno::NOTDIR => Self::Fails(error),
            Errno::LOOP | Errno::NAMETOOLONG => Self::Moot,
            // As root of a user namespace, or as another user, the caller may get further.
            Errno::ACCESS if proc::has_own_rights(caller) => Self::Moot,
            _ => Self::unreadable(error),
        }
    }
}

pub fn fails_if(condition: bool, error: Errno) -> Result<(), Miss> {
    if condition { Err(Miss::Fails(error)) } else { Ok(()) }
}

/// The call matters only where `condition` holds.
pub fn only_if(condition: bool) -> Result<(), Miss> {
    if condition { Ok(()) } else { Err(Miss::Moot) }
}
