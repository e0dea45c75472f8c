//! From a call on a socket to the connection that it would make.

use std::net::SocketAddr;
use std::sync::Arc;

use edward_core::net::{Connection, Peer, Transport};
use edward_core::{FileKind, Operation, Pid, text};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily};

use super::request::Name;
use super::{Inspection, Inspector};
use crate::call::SyscallArgs;
use crate::memory::Memory;
use crate::miss::{Miss, fails_if, only_if};
use crate::net::servers::Servers;
use crate::net::socket::Socket;
use crate::net::{HEADER_STRIDE, Payload, Route, Sending, Shared, SocketCall, address};
use crate::proc;

const UNREADABLE: &str = "edward: refused a call on a socket: this process does not let itself \
    be inspected, so the list of hosts cannot be checked. Start it outside the run.";
const UNCHECKABLE: &str = "edward: refused a raw or uncommon kind of socket, which could reach \
    past the list of hosts. Use TCP or UDP.";

#[derive(Clone, Copy, Debug)]
pub enum SocketRequest {
    Open {
        family: i32,
        kind: i32,
        protocol: i32,
    },
    Listen {
        number: i32,
    },
    Connect {
        number: i32,
        at: u64,
        length: u32,
    },
    /// `name` is where the address lies, unless the payload has headers that say.
    Send {
        number: i32,
        sending: Sending,
        name: (u64, u32),
    },
    Receive {
        number: i32,
        flags: i32,
    },
}

impl SocketRequest {
    /// Whether it is a call that programs make on Unix sockets.
    fn may_be_local(self) -> bool {
        let Self::Send { sending: Sending { payload, flags }, .. } = self else { return true };
        matches!(payload, Payload::Message { .. }) && flags & libc::MSG_FASTOPEN == 0
    }
}

pub struct Sockets {
    shared: Arc<Shared>,
    servers: Servers,
    landlock_bars_tcp: bool,
}

impl Sockets {
    pub fn new(pins_addresses: bool, copies_descriptors: bool, landlock_bars_tcp: bool) -> Self {
        let shared = Arc::new(Shared::new(pins_addresses, copies_descriptors));
        Self { shared, servers: Servers::default(), landlock_bars_tcp }
    }

    /// Notes a Unix socket that the run is about to serve.
    pub fn bound_unix(&mut self, caller: Pid, name: Peer) {
        self.servers.bound_unix(name, proc::process_of(caller).unwrap_or(caller));
    }

    fn socket(&self, caller: Pid, number: i32) -> Result<Socket, Miss> {
        Socket::of(caller, number, self.shared.copies_descriptors)?.ok_or(Miss::Moot)
    }

    fn connection(&mut self, socket: &Socket, peer: Peer) -> Connection {
        let (caller, transport) = (socket.thread, socket.transport);
        if transport == Transport::Udp {
            self.servers.sent_from(socket.inode, caller);
        }
        let server = self.servers.at(caller, &peer, transport);
        let program = std::fs::read_link(format!("/proc/{caller}/exe")).unwrap_or_default();
        Connection { peer, transport, server, names: Vec::new(), program, proxy: None }
    }

    fn call(&self, socket: Socket, address: Vec<u8>, sending: Option<Sending>) -> SocketCall {
        let (route, shared) = (Route::Direct, self.shared.clone());
        SocketCall { socket, address, sending, route, others: Vec::new(), shared }
    }

    fn event(&mut self, call: SocketCall, peer: Peer) -> Inspection {
        let connection = self.connection(&call.socket, peer);
        Inspection::Event(Operation::Connect(connection), SyscallArgs::Socket(Box::new(call)))
    }

    /// A call that reaches no new peer. Left to the kernel, it might read another address.
    fn without_event(&self, call: SocketCall) -> Result<Inspection, Miss> {
        only_if(self.shared.pins_addresses)?;
        Ok(Inspection::Deferred(Box::new(|responder| call.release(responder))))
    }

    fn send(
        &mut self,
        caller: Pid,
        number: i32,
        mut sending: Sending,
        name: (u64, u32),
    ) -> Result<Inspection, Miss> {
        let is_pinned = self.shared.pins_addresses;
        let mut addresses = destinations(Memory(caller), sending.payload, name);
        let first = addresses.next().ok_or(Miss::Moot)??;
        // Most messages go to a connected peer, which the memory alone shows.
        only_if(is_pinned || !first.is_empty())?;
        let socket = self.socket(caller, number)?;
        let opens_fast = sending.flags & libc::MSG_FASTOPEN != 0;
        only_if(socket.transport != Transport::Unix && (opens_fast || !socket.is_stream))?;
        let sends_on_ipv4 = !socket.is_ipv6() && !socket.is_stream;
        let mut others: Vec<SocketAddr> = Vec::new();
        if let Payload::Messages { count, .. } = &mut sending.payload {
            let rest = addresses.map_while(Result::ok);
            if is_pinned {
                // The caller learns how many were sent, and sends the rest in another call.
                *count = 1 + rest.take_while(|other| *other == first).count() as u32;
            } else {
                let rest = rest.filter(|other| *other != first);
                others.extend(rest.filter_map(|other| address::inet(&other, sends_on_ipv4)));
                others.sort_unstable();
                others.dedup();
            }
        }
        let others =
            others.into_iter().map(|it| self.connection(&socket, Peer::Inet(it))).collect();
        let peer = address::inet(&first, sends_on_ipv4);
        let mut call = SocketCall { others, ..self.call(socket, first, Some(sending)) };
        match (peer, address::family(&call.address)) {
            (Some(peer), _) => Ok(self.event(call, Peer::Inet(peer))),
            (None, None | Some(libc::AF_UNSPEC)) if !call.socket.is_stream => {
                call.address.clear();
                self.without_event(call)
            }
            _ => self.invalid(),
        }
    }

    fn connect(&mut self, socket: Socket, bytes: Vec<u8>) -> Result<Inspection, Miss> {
        let mut call = self.call(socket, bytes, None);
        let Some(peer) = address::inet(&call.address, false) else {
            let disconnects = address::family(&call.address) == Some(libc::AF_UNSPEC);
            return if disconnects { self.without_event(call) } else { self.invalid() };
        };
        // Some clients connect again to learn whether their first attempt has succeeded.
        let copy = call.socket.copy.as_ref().filter(|_| call.socket.is_stream);
        if let Some(Ok(Some(connected))) = copy.map(net::getpeername) {
            let connected = SocketAddr::try_from(connected).map_err(Miss::Fails)?;
            call.address = address::encode(connected, call.socket.is_ipv6());
            return self.without_event(call);
        }
        fails_if(self.shared.substitutes.lock().get(&call.socket.inode).is_some(), Errno::ISCONN)?;
        Ok(self.event(call, Peer::Inet(peer)))
    }

    fn invalid(&self) -> Result<Inspection, Miss> {
        only_if(self.shared.pins_addresses).and(Err(Miss::Fails(Errno::AFNOSUPPORT)))
    }
}

impl Inspector {
    pub(super) fn socket_call(
        &mut self,
        caller: Pid,
        request: SocketRequest,
    ) -> Result<Inspection, Miss> {
        let inspected = match request {
            SocketRequest::Open { family, kind, protocol } => {
                let is_unreadable =
                    || matches!(Memory(caller).array::<1>(0), Err(Miss::Unreadable));
                let reason = match family {
                    _ if !is_checkable(family, kind, protocol) => UNCHECKABLE,
                    libc::AF_INET | libc::AF_INET6 if is_unreadable() => UNREADABLE,
                    _ => return Err(Miss::Moot),
                };
                return Ok(Inspection::Refused(Errno::PERM, reason.into()));
            }
            SocketRequest::Listen { number } => {
                self.note_server(caller, number);
                return Err(Miss::Moot);
            }
            SocketRequest::Receive { number, flags } => {
                return self.receive(caller, number, flags).ok_or(Miss::Moot);
            }
            SocketRequest::Connect { number, at, length } => {
                self.connect(caller, number, at, length)
            }
            SocketRequest::Send { number, sending, name } => {
                self.sockets.send(caller, number, sending, name)
            }
        };
        match inspected {
            Err(Miss::Fails(Errno::ISCONN)) => inspected,
            // With no list, the kernel has the last word on a call that edward cannot read.
            Err(_) if !self.sockets.shared.pins_addresses => Err(Miss::Moot),
            // gpg-agent and browsers' sandboxes need their Unix sockets, and can open no other kind.
            Err(Miss::Unreadable) if self.sockets.landlock_bars_tcp && request.may_be_local() => {
                Err(Miss::Moot)
            }
            Err(Miss::Unreadable) => Ok(Inspection::Refused(Errno::PERM, UNREADABLE.into())),
            _ => inspected,
        }
    }

    /// Notes a port or an abstract name that the run is about to serve.
    pub(super) fn note_bind(&mut self, caller: Pid, number: i32, bytes: &[u8]) {
        match (address::family(bytes), bytes) {
            (Some(libc::AF_UNIX), [_, _, 0, name @ ..]) => {
                self.sockets.bound_unix(caller, Peer::Abstract(text::escape(name).into_owned()));
            }
            (Some(libc::AF_INET | libc::AF_INET6), _) => self.note_server(caller, number),
            _ => {}
        }
    }

    fn note_server(&mut self, caller: Pid, number: i32) {
        if let Ok(stat) = self.resolver.stat_descriptor(caller, number.max(-1)) {
            let process = proc::process_of(caller).unwrap_or(caller);
            self.sockets.servers.bound(stat.stx_ino, process);
        }
    }

    fn connect(
        &mut self,
        caller: Pid,
        number: i32,
        at: u64,
        length: u32,
    ) -> Result<Inspection, Miss> {
        fails_if(length as usize > address::MAX_BYTES, Errno::INVAL)?;
        let bytes = read_address(Memory(caller), at, length)?;
        let socket = self.sockets.socket(caller, number)?;
        if socket.family != AddressFamily::UNIX {
            return self.sockets.connect(socket, bytes);
        }
        only_if(address::family(&bytes) == Some(libc::AF_UNIX))?;
        let peer = match &bytes[2..] {
            [0, name @ ..] => Peer::Abstract(text::escape(name).into_owned()),
            path => {
                self.path.clear();
                self.path.extend(path.iter().take_while(|&&byte| byte != 0));
                let name = Name { follow: true, ..Name::plain(at) };
                let target = self.find_at_path(caller, name).map_err(|_| Miss::Moot)?.named()?;
                only_if(target.is(FileKind::Socket))?;
                Peer::Unix(target.path)
            }
        };
        let call = self.sockets.call(socket, bytes, None);
        Ok(self.sockets.event(call, peer))
    }

    fn receive(&mut self, caller: Pid, number: i32, flags: i32) -> Option<Inspection> {
        let mut lookups = self.sockets.shared.lookups.lock();
        if lookups.is_empty() || number < 0 || flags & libc::MSG_ERRQUEUE != 0 {
            return None;
        }
        let inode = self.resolver.stat_descriptor(caller, number).ok()?.stx_ino;
        let reading = lookups.reading(caller, number, inode)?;
        let may_block = flags & libc::MSG_DONTWAIT == 0;
        Some(Inspection::Deferred(Box::new(move |responder| reading.release(may_block, responder))))
    }
}

/// The address of each message, or nothing for one that names none.
fn destinations(
    memory: Memory,
    payload: Payload,
    name: (u64, u32),
) -> impl Iterator<Item = Result<Vec<u8>, Miss>> {
    let (headers, count) = match payload {
        Payload::Buffer { .. } => (None, 1),
        Payload::Message { at } => (Some(at), 1),
        Payload::Messages { at, count } => (Some(at), count.min(libc::UIO_MAXIOV as u32)),
    };
    (0..u64::from(count)).map(move |index| {
        let (at, length) = match headers {
            Some(headers) => {
                let start = memory.array::<16>(headers.wrapping_add(index * HEADER_STRIDE))?;
                let word = |index: usize| u64::from_ne_bytes(start.as_chunks().0[index]);
                (word(0), word(1) as u32)
            }
            None => name,
        };
        read_address(memory, at, if at == 0 { 0 } else { length })
    })
}

fn read_address(memory: Memory, at: u64, length: u32) -> Result<Vec<u8>, Miss> {
    let mut bytes = vec![0; (length as usize).min(address::MAX_BYTES)];
    if !bytes.is_empty() {
        memory.read(at, &mut bytes)?;
    }
    Ok(bytes)
}

/// Whether such a socket reaches only the addresses that `connect` and the sends name.
fn is_checkable(family: i32, kind: i32, protocol: i32) -> bool {
    use libc::*;
    match (family, kind & !(SOCK_CLOEXEC | SOCK_NONBLOCK)) {
        (AF_UNIX | AF_NETLINK | AF_ALG, _) | (AF_INET | AF_INET6, SOCK_DGRAM) => true,
        (AF_INET | AF_INET6, SOCK_STREAM) => matches!(protocol, 0 | IPPROTO_TCP | IPPROTO_MPTCP),
        (AF_INET | AF_INET6, SOCK_RAW) => matches!(protocol, IPPROTO_ICMP | IPPROTO_ICMPV6),
        _ => false,
    }
}
