//! Seeing a name server's answer before the process that asked for it does.
//!
//! Resolvers read with `recvfrom` or `recvmsg`, to check who answered. Such a call is held while
//! edward peeks at the datagram, so the query and the answer travel as they would without it. Go's
//! resolver uses `read`, which is too common to guard, so its queries go through a relay.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use edward_core::Pid;
use edward_core::lru::Lru;
use rustix::event::PollFlags;
use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, RecvFlags, SendFlags};

use super::socket::{self, Opened};
use super::{AnswerSink, SocketCall, address, in_background, wait};
use crate::channel::readable;
use crate::reply::{Answer, Responder};
use crate::sys::socket as sys;

const WATCHED_SOCKETS: usize = 4096;
const SERVERS_A_SOCKET: usize = 8;
const KEPT_SUBSTITUTES: usize = 32;
const MAX_ANSWER_BYTES: usize = 16 << 10;
/// Longer than Go waits for an answer.
const SILENCE: Duration = Duration::from_secs(30);

/// The servers that a socket has asked.
type Asked = Vec<(SocketAddr, AnswerSink)>;

pub struct Lookups {
    /// By the socket's inode.
    watched: Lru<u64, Asked>,
    /// Without `pidfd_getfd`, only a socket that edward made can be peeked at.
    substitutes: VecDeque<(u64, OwnedFd)>,
}

impl Default for Lookups {
    fn default() -> Self {
        Self { watched: Lru::new(WATCHED_SOCKETS), substitutes: VecDeque::new() }
    }
}

impl Lookups {
    pub fn is_empty(&self) -> bool {
        self.watched.is_empty()
    }

    fn watch(&mut self, inode: u64, server: SocketAddr, sink: AnswerSink) {
        let mut asked = self.watched.remove(&inode).unwrap_or_default();
        asked.retain(|(other, _)| *other != server);
        asked.truncate(SERVERS_A_SOCKET - 1);
        asked.insert(0, (server, sink));
        self.watched.insert(inode, asked);
    }

    fn substitute(&self, inode: u64) -> Option<OwnedFd> {
        self.substitutes.iter().find(|(kept, _)| *kept == inode)?.1.try_clone().ok()
    }

    /// For a call that is about to read from this socket, if it has asked a name server.
    pub fn reading(&mut self, thread: Pid, number: i32, inode: u64) -> Option<Reading> {
        let asked = self.watched.get(&inode)?.clone();
        let file = self.substitute(inode).or_else(|| socket::copy(thread, number).ok())?;
        Some(Reading { thread, file, asked })
    }
}

pub struct Reading {
    thread: Pid,
    file: OwnedFd,
    asked: Asked,
}

impl Reading {
    /// With nothing to read, the call must not go on, or it could get an answer that edward missed.
    pub fn release(self, may_block: bool, responder: Responder) {
        let peeked = self.peek();
        let blocks = || fs::fcntl_getfl(&self.file).is_ok_and(|it| !it.contains(OFlags::NONBLOCK));
        if !(peeked == Err(Errno::AGAIN) && may_block && blocks()) {
            return self.answer(peeked, responder);
        }
        in_background("lookup", responder, move |responder| {
            let limit = sockopt::socket_timeout(&self.file, Timeout::Recv).ok().flatten();
            let file = self.file.as_fd();
            let peeked =
                match wait::until_ready(file, PollFlags::IN, limit, self.thread, &responder) {
                    Ok(true) => {
                        self.peek().or_else(|it| if it == Errno::AGAIN { Ok(()) } else { Err(it) })
                    }
                    Ok(false) => Err(Errno::AGAIN),
                    Err(error) => Err(error),
                };
            self.answer(peeked, responder);
        });
    }

    /// A peek takes a pending error away, so the caller gets it from here.
    fn answer(self, peeked: Result<()>, responder: Responder) {
        drop(self.file);
        responder.answer(peeked.map_or_else(|it| Answer::Return(Err(it)), |()| Answer::Continue));
    }

    fn peek(&self) -> Result<()> {
        let mut datagram = [0; MAX_ANSWER_BYTES];
        let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        let (length, _, from) = net::recvfrom(&self.file, &mut datagram[..], flags)?;
        let from = from.and_then(|it| SocketAddr::try_from(it).ok()).map(address::canonical);
        let asked = self.asked.iter().find(|(server, _)| Some(address::canonical(*server)) == from);
        if let Some((_, sink)) = asked {
            sink(&datagram[..length]);
        }
        Ok(())
    }
}

impl SocketCall {
    pub(super) fn look_up(mut self, sink: AnswerSink, responder: Responder) {
        let Some(server) = address::inet(&self.address, true) else {
            return self.release(responder);
        };
        if self.sending.is_none() && self.is_gos() && socket::shares_network(self.socket.thread) {
            return self.relay_queries(server, sink, responder);
        }
        let shared = self.shared.clone();
        let mut lookups = shared.lookups.lock();
        if self.socket.copy.is_none() {
            self.socket.copy = lookups.substitute(self.socket.inode);
        }
        if self.socket.copy.is_none()
            && let Ok(opened) = self.socket.open()
        {
            if let (Ok(stat), Ok(kept)) = (fs::fstat(&opened.file), opened.file.try_clone()) {
                lookups.substitutes.truncate(KEPT_SUBSTITUTES - 1);
                lookups.substitutes.push_front((stat.st_ino, kept));
                lookups.watch(stat.st_ino, server, sink);
            }
            return self.perform_on(opened, responder);
        }
        lookups.watch(self.socket.inode, server, sink);
        self.release(responder);
    }

    /// Go allows broadcasts on every UDP socket, which no other resolver does.
    fn is_gos(&self) -> bool {
        if let Some(copy) = &self.socket.copy {
            return sockopt::socket_broadcast(copy) == Ok(true);
        }
        // The type and the name of the ELF note that holds a Go program's build id.
        const NOTE: &[u8] = b"\x04\0\0\0Go\0\0";
        let mut start = [0; 4096];
        let program = File::open(format!("/proc/{}/exe", self.socket.thread));
        program.and_then(|mut program| program.read_exact(&mut start)).is_ok()
            && start.windows(NOTE.len()).any(|bytes| bytes == NOTE)
    }

    fn relay_queries(mut self, server: SocketAddr, sink: AnswerSink, responder: Responder) {
        in_background("lookup", responder, move |responder| {
            let prepared = self.socket.open().and_then(|opened| {
                // The real server first, which chooses the source address and may have no route.
                self.attempt(&opened)?;
                let relay = QueryRelay::new(&opened, server, self.socket.is_ipv6());
                let relay =
                    relay.map_err(|it| Errno::from_io_error(&it).unwrap_or(Errno::NOBUFS))?;
                Ok((relay, opened))
            });
            match prepared {
                Ok((relay, opened)) => {
                    self.answer(opened, Ok(0), responder);
                    let _ = relay.serve(&self.address, &sink);
                }
                Err(error) => responder.answer(Answer::Return(Err(error))),
            }
        });
    }
}

struct QueryRelay {
    caller: OwnedFd,
    to_caller: UdpSocket,
    to_server: UdpSocket,
}

impl QueryRelay {
    fn new(caller: &Opened, server: SocketAddr, is_ipv6: bool) -> io::Result<Self> {
        let caller = caller.file.try_clone()?;
        let mut local = SocketAddr::try_from(net::getsockname(&caller)?)?;
        let port = local.port();
        local.set_port(0);
        let (to_caller, to_server) = (UdpSocket::bind(local)?, UdpSocket::bind(local)?);
        local.set_port(port);
        to_caller.connect(local)?;
        sys::connect(to_server.as_fd(), &address::encode(server, is_ipv6))?;
        to_caller.set_nonblocking(true).and(to_server.set_nonblocking(true))?;
        net::connect(&caller, &to_caller.local_addr()?)?;
        Ok(Self { caller, to_caller, to_server })
    }

    /// Serves until each query has its answer, and then connects the caller to the server itself.
    fn serve(self, server: &[u8], sink: &AnswerSink) -> io::Result<()> {
        let (mut datagram, mut unanswered) = ([0; MAX_ANSWER_BYTES], VecDeque::new());
        loop {
            let sources = [self.to_caller.as_fd(), self.to_server.as_fd()];
            if readable(sources, Some(SILENCE)) == [false; 2] {
                unanswered.clear();
                break;
            }
            while let Ok(length) = self.to_caller.recv(&mut datagram) {
                unanswered.truncate(SERVERS_A_SOCKET);
                unanswered.push_front(datagram[..length].to_vec());
                let _ = self.to_server.send(&datagram[..length]);
            }
            match self.to_server.recv(&mut datagram) {
                Ok(length) => {
                    let answer = &datagram[..length];
                    sink(answer);
                    let _ = self.to_caller.send(answer);
                    unanswered.retain(|query| query.get(..2) != answer.get(..2));
                    if unanswered.is_empty() {
                        break;
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // Sent again from the caller's socket, the query brings it the same error.
                Err(_) => break,
            }
        }
        sys::connect(self.caller.as_fd(), server)?;
        while let Ok(length) = self.to_caller.recv(&mut datagram) {
            net::send(&self.caller, &datagram[..length], SendFlags::DONTWAIT)?;
        }
        for query in unanswered {
            net::send(&self.caller, &query, SendFlags::DONTWAIT)?;
        }
        Ok(())
    }
}
