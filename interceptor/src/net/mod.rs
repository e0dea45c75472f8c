//! Calls on sockets, once they have been allowed.
//!
//! With no list of hosts the kernel makes the call, as it would without edward. With one, edward
//! makes it on its own copy of the caller's socket and of the address, so that another thread cannot
//! change either after the check.

pub mod address;
mod divert;
pub mod lookups;
mod perform;
pub mod servers;
pub mod socket;
pub mod wait;

use std::fmt;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use edward_core::lru::Lru;
use edward_core::net::{Connection, Peer, Transport};
use parking_lot::Mutex;
use rustix::io::Errno;

use self::lookups::Lookups;
pub use self::perform::HEADER_STRIDE;
use self::socket::Socket;
use crate::reply::{Answer, Responder};

const REMEMBERED_SUBSTITUTES: usize = 4096;

/// Gets each answer of a name server before the process that asked for it does.
pub type AnswerSink = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// How an allowed connection is made.
#[derive(Default)]
pub enum Route {
    #[default]
    Direct,
    /// It fails as if nothing listened there.
    Closed,
    /// A UDP socket is connected, and cannot send.
    Mute,
    /// A UDP socket asks a name server.
    Lookup(AnswerSink),
    /// A stream leads to edward, which connects to `to`.
    Relay { to: Peer, serve: Serve },
}

/// Runs on a thread of its own with the connection from the caller, then the one to the server.
/// Neither blocks.
pub type Serve = Box<dyn FnOnce(OwnedFd, OwnedFd) + Send>;

/// What the inspector and the held calls both use.
pub struct Shared {
    /// edward makes each call that could reach a host.
    pub pins_addresses: bool,
    pub copies_descriptors: bool,
    pub lookups: Mutex<Lookups>,
    /// The inodes of the TCP sockets that edward has put in place of a caller's.
    pub substitutes: Mutex<Lru<u64, ()>>,
}

impl Shared {
    pub fn new(pins_addresses: bool, copies_descriptors: bool) -> Self {
        let substitutes = Mutex::new(Lru::new(REMEMBERED_SUBSTITUTES));
        Self { pins_addresses, copies_descriptors, lookups: Mutex::default(), substitutes }
    }
}

/// Where a call's data lies in the caller's memory.
#[derive(Clone, Copy, Debug)]
pub enum Payload {
    Buffer { at: u64, length: u64 },
    Message { at: u64 },
    Messages { at: u64, count: u32 },
}

#[derive(Clone, Copy, Debug)]
pub struct Sending {
    pub payload: Payload,
    pub flags: i32,
}

/// A `connect`, or a send that may name an address.
pub struct SocketCall {
    pub socket: Socket,
    /// The `sockaddr` that was judged. Empty for a send to a connected socket's peer.
    pub address: Vec<u8>,
    pub sending: Option<Sending>,
    pub route: Route,
    /// Where the later messages of a `sendmmsg` go, if the kernel is to send them all.
    pub others: Vec<Connection>,
    pub shared: Arc<Shared>,
}

impl fmt::Debug for SocketCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} on descriptor {}", self.sending, self.socket.number)
    }
}

impl SocketCall {
    /// Never waits: what may take time gets a thread.
    pub fn release(mut self, responder: Responder) {
        let is_pinned = self.shared.pins_addresses && self.socket.transport != Transport::Unix;
        match std::mem::take(&mut self.route) {
            Route::Closed => responder.answer(Answer::Return(Err(Errno::CONNREFUSED))),
            Route::Mute => self.mute(responder),
            Route::Lookup(sink) => self.look_up(sink, responder),
            Route::Relay { to, serve } if self.socket.prepare_for_relay(&to) => {
                self.divert(to, serve, responder);
            }
            // Unread, a proxy would lead past the list.
            Route::Relay { to, .. }
                if is_pinned && !to.address().is_some_and(|it| it.is_loopback()) =>
            {
                responder.answer(Answer::REFUSED);
            }
            // A substitute would not have the port that a UDP socket is bound to.
            _ if is_pinned && (self.socket.copy.is_some() || self.socket.is_stream) => {
                self.perform(responder);
            }
            _ => responder.answer(Answer::Continue),
        }
    }
}

/// With no thread to be had, the caller is told to try again.
fn in_background(name: &str, responder: Responder, job: impl FnOnce(Responder) + Send + 'static) {
    let (give, take) = std::sync::mpsc::channel();
    let thread = std::thread::Builder::new().name(name.to_owned());
    match thread.spawn(move || take.recv().map(job)) {
        Ok(_) => drop(give.send(responder)),
        Err(_) => responder.answer(Answer::Return(Err(Errno::NOBUFS))),
    }
}
