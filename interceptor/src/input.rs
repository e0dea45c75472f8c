//! Reads a process's standard input without taking any of it away.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::{Duration, Instant};

use edward_core::Pid;
use nix::fcntl::{FcntlArg, fcntl};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::proc::Fields;
use crate::sys::pipe::tee;

/// The most that Linux lets an ordinary user put in a pipe, by default.
const PIPE_BYTES: i32 = 1 << 20;
const LOOK_AGAIN: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

/// What the process will read, and whether that is all. A pipe's writer gets `patience` to finish.
/// A terminal or a socket cannot be looked into.
pub fn peek_input(process: Pid, max_bytes: u64, patience: Duration) -> Option<(Vec<u8>, bool)> {
    let link = format!("/proc/{process}/fd/0");
    let facts = fs::metadata(&link).ok()?;
    // Opening a named pipe would wake a writer that waits for its reader.
    let is_pipe = facts.file_type().is_fifo() && !fs::read_link(&link).ok()?.is_absolute();
    if !is_pipe && !facts.is_file() {
        return None;
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(&link, flags, Mode::empty()).ok()?);
    if is_pipe {
        // A parent that feeds its child is waiting for it to start, and writes nothing until then.
        let patience = if parent_writes(process, facts.ino()) { Duration::ZERO } else { patience };
        return peek_pipe(&file, patience);
    }
    let position = Fields::of(process, "fdinfo/0")?.number("pos", 10)?;
    file.seek(SeekFrom::Start(position)).ok()?;
    let mut bytes = Vec::new();
    let length = file.take(max_bytes).read_to_end(&mut bytes).ok()?;
    Some((bytes, (length as u64) < max_bytes))
}

fn parent_writes(process: Pid, pipe: u64) -> bool {
    let Some(parent) = Fields::of(process, "status").and_then(|it| it.number("PPid", 10)) else {
        return false;
    };
    let mut links = fs::read_dir(format!("/proc/{parent}/fd")).into_iter().flatten().flatten();
    // The mode of a link shows how its descriptor was opened.
    links.any(|link| {
        link.metadata().is_ok_and(|it| it.mode() & libc::S_IWUSR != 0)
            && fs::metadata(link.path())
                .is_ok_and(|it| it.file_type().is_fifo() && it.ino() == pipe)
    })
}

fn peek_pipe(pipe: &File, patience: Duration) -> Option<(Vec<u8>, bool)> {
    let has_ended = |timeout: &Timespec| {
        let mut polled = [PollFd::new(pipe, PollFlags::empty())];
        poll(&mut polled, Some(timeout)).is_ok() && polled[0].revents().contains(PollFlags::HUP)
    };
    let (start, mut is_whole) = (Instant::now(), has_ended(&Timespec::default()));
    if !is_whole && !patience.is_zero() {
        let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
    }
    let size = fcntl(pipe, FcntlArg::F_GETPIPE_SZ).ok()?;
    // Its pages are seldom all filled to the brim.
    let is_full =
        || rustix::io::ioctl_fionread(pipe).is_ok_and(|count| count >= size as u64 * 7 / 8);
    while !is_whole && start.elapsed() < patience && !is_full() {
        is_whole = has_ended(&LOOK_AGAIN);
    }
    let (mut reader, writer) = std::io::pipe().ok()?;
    let has_room = fcntl(&writer, FcntlArg::F_SETPIPE_SZ(size)).is_ok();
    tee(pipe.as_fd(), writer.as_fd(), size as usize).ok()?;
    drop(writer);
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).ok()?;
    Some((bytes, is_whole && has_room))
}
