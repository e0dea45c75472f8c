//! How many bytes TCP connections have received, from the kernel's `sock_diag` interface.
//!
//! `/proc/PID/io` does not count `recv`, and cannot tell a socket from a file.

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::Result;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_INFO: u16 = 2;
/// ESTABLISHED, and the two states of a client that has finished sending.
const RECEIVING_STATES: u32 = 1 << 1 | 1 << 4 | 1 << 5;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`.
const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: usize = 56;
const MESSAGE_BYTES: usize = 72;
/// The offsets of `idiag_inode` in `inet_diag_msg`, and of `tcpi_bytes_received` in `tcp_info`.
const INODE_AT: usize = 68;
const RECEIVED_AT: usize = 128;

/// A port and an address, as the kernel gives them.
type Endpoint = ([u8; 2], [u8; 16]);

struct Connection {
    inode: u64,
    local: Endpoint,
    peer: Endpoint,
    received: u64,
}

/// The totals of those `sockets` whose peer is not among them, by inode. It is empty where the
/// kernel has no `sock_diag`.
pub fn received(sockets: &FxHashSet<u64>) -> FxHashMap<u64, u64> {
    let mut connections = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6].into_iter().filter(|_| !sockets.is_empty()) {
        let _ = dump(family as u8, |connection| {
            connections.extend(sockets.contains(&connection.inode).then_some(connection));
        });
    }
    let ends: FxHashSet<_> = connections.iter().map(|it| (it.local, it.peer)).collect();
    let outward = connections.iter().filter(|it| !ends.contains(&(it.peer, it.local)));
    outward.map(|connection| (connection.inode, connection.received)).collect()
}

fn dump(family: u8, mut found: impl FnMut(Connection)) -> Result<()> {
    let (kind, protocol) = (SocketType::DGRAM, Some(netlink::SOCK_DIAG));
    let socket = net::socket_with(AddressFamily::NETLINK, kind, SocketFlags::CLOEXEC, protocol)?;
    let mut request = Vec::new();
    request.extend(((HEADER_BYTES + REQUEST_BYTES) as u32).to_ne_bytes());
    request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request.resize(HEADER_BYTES, 0);
    request.extend([family, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0]);
    request.extend(RECEIVING_STATES.to_ne_bytes());
    request.resize(HEADER_BYTES + REQUEST_BYTES, 0);
    net::send(&socket, &request, SendFlags::empty())?;

    let mut buffer = vec![0; 32 << 10];
    loop {
        // The kernel queues each part of a dump as the one before is read, so this need not wait.
        let (length, _) = net::recv(&socket, &mut buffer[..], RecvFlags::DONTWAIT)?;
        let mut rest = &buffer[..length];
        while let Some(length) = field(rest, 0).map(|bytes| u32::from_ne_bytes(bytes) as usize) {
            let is_socket = field(rest, 4).map(u16::from_ne_bytes) == Some(SOCK_DIAG_BY_FAMILY);
            let Some(message) = rest.get(HEADER_BYTES..length).filter(|_| is_socket) else {
                return Ok(());
            };
            connection(message).into_iter().for_each(&mut found);
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn connection(message: &[u8]) -> Option<Connection> {
    let mut attributes = message.get(MESSAGE_BYTES..)?;
    let info = loop {
        let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes(field(attributes, 2)?) == INET_DIAG_INFO {
            break value;
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    };
    Some(Connection {
        inode: u32::from_ne_bytes(field(message, INODE_AT)?).into(),
        local: (field(message, 4)?, field(message, 8)?),
        peer: (field(message, 6)?, field(message, 24)?),
        received: u64::from_ne_bytes(field(info, RECEIVED_AT)?),
    })
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn bytes_count_unless_both_ends_are_the_trees() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut server, _) = listener.accept().unwrap();
        server.write_all(&[0; 1234]).unwrap();
        client.read_exact(&mut [0; 1234]).unwrap();
        let [client, server] = [&client, &server].map(|it| rustix::fs::fstat(it).unwrap().st_ino);
        assert_eq!(Vec::from_iter(received(&FxHashSet::from_iter([client]))), [(client, 1234)]);
        assert!(received(&FxHashSet::from_iter([client, server])).is_empty());
    }
}
