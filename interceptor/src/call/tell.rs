//! Getting one line to a process's stderr without ever waiting for its reader.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use edward_core::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, Mode, OFlags, fstat};
use rustix::io::{Errno, Result, write};
use rustix::net::{SendFlags, send};
use rustix::process::{PidfdGetfdFlags, pidfd_getfd};

use crate::proc::Fields;
use crate::sys::process::pidfd_open;

/// Opening `/dev/ptmx` again would make another terminal.
const TERMINAL_MULTIPLEXER_MAJOR: u32 = 5;

pub fn tell(caller: Option<Pid>, mut line: String, copies_descriptors: bool) {
    // A pipe takes this much whole or not at all.
    line.truncate(line.trim_end_matches('\n').floor_char_boundary(libc::PIPE_BUF - 1));
    line.push('\n');
    let told = caller.map(|caller| match copies_descriptors {
        true => through_copy(caller, line.as_bytes()),
        false => through_proc(caller, line.as_bytes()),
    });
    if !matches!(told, Some(Ok(_))) {
        let _ = write_now(std::io::stderr().as_fd(), line.as_bytes());
    }
}

fn through_copy(caller: Pid, line: &[u8]) -> Result<usize> {
    let stderr = pidfd_getfd(pidfd_open(caller)?, 2, PidfdGetfdFlags::empty())?;
    write_now(stderr.as_fd(), line)
}

/// A socket cannot be opened again, and a file opened again has an offset of its own, so that the
/// caller would write over the line unless it appends.
fn through_proc(caller: Pid, line: &[u8]) -> Result<usize> {
    let flags = Fields::of(caller, "fdinfo/2").and_then(|info| info.number("flags", 8));
    let flags = OFlags::from_bits_retain(flags.ok_or(Errno::BADF)? as u32);
    let path = format!("/proc/{caller}/fd/2");
    let stat = rustix::fs::stat(&path)?;
    let appends = flags.contains(OFlags::APPEND);
    if !is_writable(flags) || !(appends || is_stream(&stat)) {
        return Err(Errno::BADF);
    }
    write_reopened(&path, line)
}

fn write_now(file: BorrowedFd, line: &[u8]) -> Result<usize> {
    let stat = fstat(file)?;
    if FileType::from_raw_mode(stat.st_mode) == FileType::Socket {
        return send(file, line, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }
    // `O_NONBLOCK` on the shared descriptor would change it for its owner too.
    if is_stream(&stat) && is_writable(rustix::fs::fcntl_getfl(file)?) {
        match write_reopened(&format!("/proc/self/fd/{}", file.as_raw_fd()), line) {
            Err(Errno::ACCESS | Errno::BUSY | Errno::MFILE | Errno::NFILE) => {}
            result => return result,
        }
    }
    let mut polled = [PollFd::from_borrowed_fd(file, PollFlags::OUT)];
    poll(&mut polled, Some(&Timespec::default()))?;
    if polled[0].revents().contains(PollFlags::OUT) { write(file, line) } else { Err(Errno::AGAIN) }
}

fn write_reopened(path: &str, line: &[u8]) -> Result<usize> {
    let flags =
        OFlags::WRONLY | OFlags::APPEND | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    write(rustix::fs::open(path, flags, Mode::empty())?, line)
}

fn is_writable(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR)
}

fn is_stream(stat: &rustix::fs::Stat) -> bool {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::Fifo => true,
        FileType::CharacterDevice => rustix::fs::major(stat.st_rdev) != TERMINAL_MULTIPLEXER_MAJOR,
        _ => false,
    }
}
