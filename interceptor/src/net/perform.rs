//! Making a `connect` or a send in the caller's place, with the address that was judged.

use std::os::fd::AsFd;
use std::time::Duration;

use edward_core::Pid;
use rustix::event::PollFlags;
use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, Shutdown};

use super::socket::Opened;
use super::{Payload, Sending, SocketCall, in_background, wait};
use crate::memory::Memory;
use crate::reply::{Answer, Responder};
use crate::sys::process::write_memory;
use crate::sys::socket::{self as sys, Message};

/// The sizes of `msghdr` and `mmsghdr`.
const HEADER_BYTES: usize = 56;
pub const HEADER_STRIDE: u64 = 64;
/// A longer datagram is the kernel's to refuse, and a stream takes the rest in its next call.
const MAX_DATA_BYTES: usize = 128 << 10;
const MAX_CONTROL_BYTES: usize = 20 << 10;

impl SocketCall {
    pub(super) fn perform(mut self, responder: Responder) {
        match self.socket.open() {
            Ok(opened) => self.perform_on(opened, responder),
            Err(error) => responder.answer(Answer::Return(Err(error))),
        }
    }

    pub(super) fn perform_on(self, opened: Opened, responder: Responder) {
        let mut result = self.attempt(&opened);
        // On loopback the handshake is over by now.
        if self.must_wait(&opened, result)
            && wait::is_ready(opened.file.as_fd(), PollFlags::OUT, Duration::ZERO)
        {
            result = self.attempt(&opened);
        }
        if !self.must_wait(&opened, result) {
            return self.answer(opened, result, responder);
        }
        in_background("connect", responder, move |responder| {
            let limit = sockopt::socket_timeout(&opened.file, Timeout::Send).ok().flatten();
            let (file, thread) = (opened.file.as_fd(), self.socket.thread);
            while self.must_wait(&opened, result) {
                result = match wait::until_ready(file, PollFlags::OUT, limit, thread, &responder) {
                    Ok(true) => self.attempt(&opened),
                    Ok(false) => break,
                    Err(error) => Err(error),
                };
            }
            self.answer(opened, result, responder);
        });
    }

    pub(super) fn mute(mut self, responder: Responder) {
        match self.socket.open() {
            Ok(opened) => {
                // It reports that the socket is not connected yet, and takes effect all the same.
                let _ = net::shutdown(&opened.file, Shutdown::Write);
                self.perform_on(opened, responder);
            }
            Err(error) => responder.answer(Answer::Return(Err(error))),
        }
    }

    pub(super) fn answer(&self, opened: Opened, result: Result<i64>, responder: Responder) {
        let Opened { file, replaces, .. } = opened;
        match replaces.filter(|_| matches!(result, Ok(_) | Err(Errno::INPROGRESS))) {
            Some((number, close_on_exec)) => {
                if let Some(stat) = fs::fstat(&file).ok().filter(|_| self.socket.is_stream) {
                    self.shared.substitutes.lock().insert(stat.st_ino, ());
                }
                responder.answer(Answer::Replaced { number, file, close_on_exec, result });
            }
            None => {
                // First, so that the caller's `close` is the last.
                drop(file);
                responder.answer(Answer::Return(result));
            }
        }
    }

    fn must_wait(&self, opened: &Opened, result: Result<i64>) -> bool {
        let is_busy = match self.sending {
            Some(sending) if sending.flags & libc::MSG_DONTWAIT != 0 => return false,
            Some(_) => result == Err(Errno::AGAIN),
            None => false,
        };
        opened.blocks && (is_busy || matches!(result, Err(Errno::INPROGRESS | Errno::ALREADY)))
    }

    /// Does not block.
    pub(super) fn attempt(&self, opened: &Opened) -> Result<i64> {
        if let Some(sending) = self.sending {
            return self.send(opened, sending);
        }
        let connect = || sys::connect(opened.file.as_fd(), &self.address).map(|()| 0);
        if !(opened.blocks && self.socket.is_stream) {
            return connect();
        }
        let flags = fs::fcntl_getfl(&opened.file)?;
        fs::fcntl_setfl(&opened.file, flags | OFlags::NONBLOCK)?;
        let result = connect();
        fs::fcntl_setfl(&opened.file, flags).and(result)
    }

    fn send(&self, opened: &Opened, Sending { payload, flags }: Sending) -> Result<i64> {
        let thread = self.socket.thread;
        // The kernel would go on reading edward's buffer after a send without a copy.
        let flags = flags & !libc::MSG_ZEROCOPY | libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        let send = |(data, control): (Vec<u8>, Vec<u8>)| {
            let message = Message { to: &self.address, data: &data, control: &control };
            sys::send(opened.file.as_fd(), &message, flags, 0)
        };
        match payload {
            Payload::Buffer { at, length } => send((gather(thread, &[[at, length]])?, Vec::new())),
            Payload::Message { at } => send(read_message(thread, at)?),
            Payload::Messages { at, count } => {
                for index in 0..count {
                    let header = at.wrapping_add(u64::from(index) * HEADER_STRIDE);
                    let sent = read_message(thread, header).and_then(send).and_then(|length| {
                        let field = header.wrapping_add(HEADER_BYTES as u64);
                        write_memory(thread, field, &(length as u32).to_ne_bytes())
                    });
                    if let Err(error) = sent {
                        return if index == 0 { Err(error) } else { Ok(index.into()) };
                    }
                }
                Ok(count.into())
            }
        }
    }
}

/// The data and the control messages of a `msghdr`.
fn read_message(thread: Pid, at: u64) -> Result<(Vec<u8>, Vec<u8>)> {
    let header = words(&read(thread, at, HEADER_BYTES)?);
    let [vectors_at, vectors, control_at, control] = [2, 3, 4, 5].map(|index| header[index]);
    if vectors > libc::UIO_MAXIOV as u64 {
        return Err(Errno::MSGSIZE);
    }
    if control > MAX_CONTROL_BYTES as u64 {
        return Err(Errno::NOBUFS);
    }
    let vectors = words(&read(thread, vectors_at, vectors as usize * 16)?);
    Ok((gather(thread, vectors.as_chunks().0)?, read(thread, control_at, control as usize)?))
}

fn gather(thread: Pid, vectors: &[[u64; 2]]) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    for &[at, length] in vectors {
        data.extend(read(thread, at, (length as usize).min(MAX_DATA_BYTES - data.len()))?);
    }
    Ok(data)
}

fn read(thread: Pid, at: u64, length: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    if length > 0 {
        Memory(thread).read(at, &mut bytes).map_err(|_| Errno::FAULT)?;
    }
    Ok(bytes)
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect()
}
