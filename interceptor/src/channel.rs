//! Messages between the supervisor and the processes that it forks.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::{Result, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use crate::sys::socket;

/// Each kind carries one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// From the agent: its pid. From the reaper: it is in place.
    Born,
    /// To the agent: install the filter for this back end.
    TryNotify,
    TryPtrace,
    /// From the agent: the filter is in place. A listener travels with it.
    Filtered,
    /// From the agent: the number of a call that the tracer did not see.
    Masked,
    /// From the agent, each with an errno.
    NoSandbox,
    Failed,
    /// To the agent: exec.
    Go,
    /// To the reaper, with the listener.
    Hold,
    /// From the reaper: a status word of the agent's.
    Status,
    /// From the reaper: the tree is empty.
    Empty,
    /// To the process-group probe: a signal. From it: whether it got that one too.
    Signal,
}

const KINDS: [Kind; 12] = {
    use Kind::*;
    [
        Born, TryNotify, TryPtrace, Filtered, Masked, NoSandbox, Failed, Go, Hold, Status, Empty,
        Signal,
    ]
};

pub struct Message {
    pub kind: Kind,
    pub value: i32,
    pub file: Option<OwnedFd>,
}

pub struct Channel(OwnedFd);

impl Channel {
    pub fn pair() -> Result<(Self, Self)> {
        let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
        let (one, other) = net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?;
        Ok((Self(one), Self(other)))
    }

    /// A peer that is gone shows at the next `receive`.
    pub fn send(&self, kind: Kind, value: i32) {
        // Not by `sendmsg`, which the agent's filter stops.
        let [a, b, c, d] = value.to_ne_bytes();
        let _ =
            retry_on_intr(|| net::send(&self.0, &[kind as u8, a, b, c, d], SendFlags::NOSIGNAL));
    }

    /// From under the filter, which lets a message with its `pass` through.
    pub fn send_listener(&self, listener: BorrowedFd, pass: u64) {
        let fields = [libc::SOL_SOCKET, libc::SCM_RIGHTS, listener.as_raw_fd()];
        let control =
            [&20_u64.to_ne_bytes()[..], fields.map(i32::to_ne_bytes).as_flattened()].concat();
        let data = [Kind::Filtered as u8, 0, 0, 0, 0];
        let message = socket::Message { to: &[], data: &data, control: &control };
        let _ = retry_on_intr(|| socket::send(self.0.as_fd(), &message, libc::MSG_NOSIGNAL, pass));
    }

    pub fn send_with(&self, kind: Kind, value: i32, file: Option<BorrowedFd>) {
        let [a, b, c, d] = value.to_ne_bytes();
        let _ = send_file(self.0.as_fd(), &[kind as u8, a, b, c, d], file);
    }

    /// `None` once the peer is gone.
    pub fn receive(&self) -> Option<Message> {
        let mut bytes = [0; 5];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            let data = &mut [IoSliceMut::new(&mut bytes)];
            net::recvmsg(&self.0, data, &mut control, RecvFlags::CMSG_CLOEXEC)
        });
        received.ok().filter(|received| received.bytes == bytes.len())?;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        let [kind, value @ ..] = bytes;
        let kind = KINDS.into_iter().find(|&known| known as u8 == kind)?;
        Some(Message { kind, value: i32::from_ne_bytes(value), file })
    }

    /// The peer sees the end at once, whoever else holds a copy of this side.
    pub fn hang_up(&self) {
        let _ = net::shutdown(&self.0, net::Shutdown::Write);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn send_file(socket: BorrowedFd, bytes: &[u8], file: Option<BorrowedFd>) -> Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    retry_on_intr(|| {
        net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)
    })
}

/// Waits until one of `sources` can be read, and tells which.
pub fn readable<const N: usize>(
    sources: [BorrowedFd; N],
    timeout: Option<std::time::Duration>,
) -> [bool; N] {
    use rustix::event::{PollFd, PollFlags, poll};
    let mut polled = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
    let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
    let _ = poll(&mut polled, timeout.as_ref());
    polled.map(|source| !source.revents().is_empty())
}
