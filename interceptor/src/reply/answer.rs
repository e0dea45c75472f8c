//! What a held call returns.

use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};

pub enum Answer {
    Continue,
    Return(Result<i64>),
    /// The call returns a copy of this descriptor.
    Opened {
        file: OwnedFd,
        close_on_exec: bool,
    },
    /// A copy of this socket takes the place of the caller's descriptor `number`.
    Replaced {
        number: i32,
        file: OwnedFd,
        close_on_exec: bool,
        result: Result<i64>,
    },
}

impl Answer {
    pub const REFUSED: Self = Self::Return(Err(Errno::PERM));
}
