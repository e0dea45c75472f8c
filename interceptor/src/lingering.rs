//! Leaves the last close of a file to the kernel.
//!
//! Closing an inotify instance waits for a grace period of some milliseconds, and so would whoever
//! waits for edward to exit. A socket that is in flight in its own queue outlives the process, with
//! all else that is queued there, until the kernel's collector frees it on a thread of its own.

use std::os::fd::{AsFd, BorrowedFd};

use rustix::io::Result;

use crate::channel::{Channel, send_file};

/// Keeps `files` open until just after this process has exited. If that fails, they close with it.
pub fn keep_past_exit(files: &[impl AsFd]) {
    if !files.is_empty() {
        std::mem::forget(in_flight(files.iter().map(AsFd::as_fd)));
    }
}

/// Closing the two ends sets the collector off.
fn in_flight<'a>(files: impl Iterator<Item = BorrowedFd<'a>>) -> Result<(Channel, Channel)> {
    let (sender, receiver) = Channel::pair()?;
    for file in files {
        send_file(sender.as_fd(), b"\0", Some(file))?;
    }
    send_file(sender.as_fd(), b"\0", Some(receiver.as_fd()))?;
    Ok((receiver, sender))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::channel::readable;

    #[test]
    fn a_file_stays_open_in_flight_and_is_then_collected() {
        let (reader, writer) = std::io::pipe().unwrap();
        let is_closed_within = |time| readable([reader.as_fd()], Some(time)) == [true];
        let ends = in_flight([writer.as_fd()].into_iter()).unwrap();
        drop(writer);
        assert!(!is_closed_within(Duration::ZERO));
        drop(ends);
        assert!(is_closed_within(Duration::from_secs(60)));
    }
}
