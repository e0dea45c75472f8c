//! Making a call in the caller's place, where Landlock cannot express that it is allowed.
//!
//! It acts on the path that was judged, and follows no symlink, so it cannot be raced.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;

use edward_core::{FileKind, Operation, Pid, Target};
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, RenameFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use crate::net::SocketCall;
use crate::proc::Fields;
use crate::reply::Answer;

/// What a call says beyond its `Operation`.
#[derive(Debug, Default)]
pub enum SyscallArgs {
    #[default]
    None,
    Exec {
        /// The new program's `NAME=value` entries, each with a zero after it.
        environment: Vec<u8>,
    },
    Open {
        flags: OFlags,
        mode: u32,
    },
    /// An open that the supervisor has to make.
    Opening(Box<super::Opening>),
    Mkdir {
        mode: u32,
    },
    Symlink {
        content: Vec<u8>,
    },
    Rename {
        flags: RenameFlags,
    },
    Truncate {
        length: u64,
    },
    Signal {
        process: Pid,
        signal: i32,
    },
    Socket(Box<SocketCall>),
}

/// `None` where the caller has to make the call itself.
pub fn perform(thread: Pid, operation: &Operation, args: &SyscallArgs) -> Option<Answer> {
    let umask = Fields::of(thread, "status")?.number("Umask", 8)? as u32;
    let masked = |mode: &u32| Mode::from_raw_mode(mode & 0o7777 & !umask);
    let done = match (operation, args) {
        (Operation::Create { target, .. } | Operation::Write { target, .. }, _)
            if target.facts.is_some() && !target.is(FileKind::File) =>
        {
            return None;
        }
        (
            Operation::Create { target, .. } | Operation::Write { target, .. },
            SyscallArgs::Open { flags, mode },
        ) => {
            let close_on_exec = flags.contains(OFlags::CLOEXEC);
            match open(target, *flags, masked(mode)) {
                Ok(file) => return Some(Answer::Opened { file, close_on_exec }),
                Err(error) => Err(error),
            }
        }
        (Operation::Write { target, .. }, SyscallArgs::Truncate { length }) => {
            open(target, OFlags::WRONLY, Mode::empty()).and_then(|it| fs::ftruncate(it, *length))
        }
        (Operation::Create { target, .. }, SyscallArgs::Mkdir { mode }) => {
            place(target).and_then(|(folder, name)| fs::mkdirat(folder, name, masked(mode)))
        }
        (Operation::Create { target, .. }, SyscallArgs::Symlink { content }) => {
            place(target).and_then(|(folder, name)| fs::symlinkat(&content[..], folder, name))
        }
        (Operation::Remove { target }, _) => {
            let mut flags = AtFlags::empty();
            flags.set(AtFlags::REMOVEDIR, target.is(FileKind::Directory));
            place(target).and_then(|(folder, name)| fs::unlinkat(folder, name, flags))
        }
        (Operation::Rename { from, to, .. }, SyscallArgs::Rename { flags }) => place(from)
            .and_then(|from| Ok((from, place(to)?)))
            .and_then(|(from, to)| fs::renameat_with(from.0, from.1, to.0, to.1, *flags)),
        (Operation::Link { from, to }, _) if from.facts.is_some_and(|facts| facts.links > 0) => {
            let places = place(from).and_then(|from| Ok((from, place(to)?)));
            places.and_then(|(from, to)| fs::linkat(from.0, from.1, to.0, to.1, AtFlags::empty()))
        }
        // The Landlock sandbox does not cover modes, owners or attributes.
        _ => return None,
    };
    Some(Answer::Return(done.map(|()| 0)))
}

fn place(target: &Target) -> Result<(OwnedFd, &OsStr)> {
    let (folder, name) = target.path.parent().zip(target.path.file_name()).ok_or(Errno::INVAL)?;
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok((fs::openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?, name))
}

fn open(target: &Target, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    // A FIFO that was swapped in must not hold the supervisor up.
    let careful = flags | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mode = if flags.contains(OFlags::CREATE) { mode } else { Mode::empty() };
    let file = fs::openat2(CWD, &target.path, careful, mode, ResolveFlags::NO_SYMLINKS)?;
    fs::fcntl_setfl(&file, flags)?;
    if target.facts.is_none() && fs::fstat(&file)?.st_size == 0 {
        // The supervisor's own umask may have taken more than the caller's would.
        fs::fchmod(&file, mode)?;
    }
    Ok(file)
}
