//! What connections have received and who is at their other end, from the kernel's `sock_diag` interface.
//!
//! `/proc/PID/io` does not count `recv`, and cannot tell a socket from a file.

use std::net::Ipv4Addr;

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
/// The offsets of `tcpi_retransmits`, `tcpi_probes`, `tcpi_last_data_sent` and `tcpi_last_data_recv`.
const RETRANSMITS_AT: usize = 2;
const PROBES_AT: usize = 3;
const LAST_SENT_AT: usize = 44;
const LAST_RECEIVED_AT: usize = 52;
/// The size of `unix_diag_msg`, and `UDIAG_SHOW_NAME | UDIAG_SHOW_PEER` with their attributes.
const UNIX_MESSAGE_BYTES: usize = 16;
const UNIX_SHOWN: u32 = 1 | 4;
const UNIX_DIAG_NAME: u16 = 0;
const UNIX_DIAG_PEER: u16 = 2;
const ESTABLISHED: u32 = 1 << 1;

/// A port and an address, as the kernel gives them.
type Endpoint = ([u8; 2], [u8; 16]);

struct Connection {
    inode: u64,
    local: Endpoint,
    peer: Endpoint,
    received: u64,
    /// The peer's kernel has left a segment or a probe unanswered.
    is_unanswered: bool,
    sent_last: bool,
}

/// A connection to a server that has accepted it and has not gone away.
pub struct Link {
    pub socket: u64,
    /// The other end's inode, where it is in this network namespace.
    pub peer: Option<u64>,
    pub received: u64,
    pub may_be_owed_a_reply: bool,
}

/// The totals of those `sockets` whose peer is not among them, by inode. It is empty where the
/// kernel has no `sock_diag`.
pub fn received(sockets: &FxHashSet<u64>) -> FxHashMap<u64, u64> {
    let mut connections = Vec::new();
    if !sockets.is_empty() {
        each_connection(|it| connections.extend(sockets.contains(&it.inode).then_some(it)));
    }
    let ends: FxHashSet<_> = connections.iter().map(|it| (it.local, it.peer)).collect();
    let outward = connections.iter().filter(|it| !ends.contains(&(it.peer, it.local)));
    outward.map(|connection| (connection.inode, connection.received)).collect()
}

/// Those of `sockets` that are live TCP or Unix connections.
pub fn links(sockets: &FxHashSet<u64>) -> Vec<Link> {
    let (mut own, mut inodes) = (Vec::new(), FxHashMap::default());
    each_connection(|it| {
        inodes.insert((it.local, it.peer), it.inode);
        own.extend((sockets.contains(&it.inode) && !it.is_unanswered).then_some(it));
    });
    let tcp = own.iter().map(|it| Link {
        socket: it.inode,
        peer: inodes.get(&(it.peer, it.local)).copied(),
        received: it.received,
        may_be_owed_a_reply: it.sent_last,
    });
    // An end that no process has accepted has no inode.
    tcp.filter(|link| link.peer != Some(0)).chain(unix_links(sockets)).collect()
}

fn unix_links(sockets: &FxHashSet<u64>) -> Vec<Link> {
    let mut request = vec![libc::AF_UNIX as u8, 0, 0, 0];
    request.extend([ESTABLISHED, 0, UNIX_SHOWN, 0, 0].into_iter().flat_map(u32::to_ne_bytes));
    let inode = |bytes: &[u8], at| field(bytes, at).map(|it| u64::from(u32::from_ne_bytes(it)));
    let mut links = Vec::new();
    let _ = dump(&request, |message| {
        let find = |kind| attribute(message.get(UNIX_MESSAGE_BYTES..)?, kind);
        // A server's end has the listener's name, and the ends of a pair have none.
        let peer = find(UNIX_DIAG_NAME).and_then(|_| inode(find(UNIX_DIAG_PEER)?, 0));
        if let Some(socket) = peer.filter(|client| sockets.contains(client)) {
            let peer = inode(message, 4);
            links.push(Link { socket, peer, received: 0, may_be_owed_a_reply: true });
        }
    });
    links.retain(|link| link.peer != Some(0));
    links
}

fn each_connection(mut found: impl FnMut(Connection)) {
    for family in [libc::AF_INET, libc::AF_INET6] {
        let mut request = vec![family as u8, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0];
        request.extend(RECEIVING_STATES.to_ne_bytes());
        request.resize(REQUEST_BYTES, 0);
        let _ = dump(&request, |message| connection(message).into_iter().for_each(&mut found));
    }
}

fn dump(body: &[u8], mut found: impl FnMut(&[u8])) -> Result<()> {
    let (kind, protocol) = (SocketType::DGRAM, Some(netlink::SOCK_DIAG));
    let socket = net::socket_with(AddressFamily::NETLINK, kind, SocketFlags::CLOEXEC, protocol)?;
    let mut request = Vec::new();
    request.extend(((HEADER_BYTES + body.len()) as u32).to_ne_bytes());
    request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request.resize(HEADER_BYTES, 0);
    request.extend(body);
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
            found(message);
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn attribute(mut attributes: &[u8], kind: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes(field(attributes, 2)?) == kind {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

fn connection(message: &[u8]) -> Option<Connection> {
    let info = attribute(message.get(MESSAGE_BYTES..)?, INET_DIAG_INFO)?;
    let ms_since = |at| field(info, at).map(u32::from_ne_bytes);
    Some(Connection {
        inode: u32::from_ne_bytes(field(message, INODE_AT)?).into(),
        local: (field(message, 4)?, address(message, 8)?),
        peer: (field(message, 6)?, address(message, 24)?),
        received: u64::from_ne_bytes(field(info, RECEIVED_AT)?),
        // One probe is out for a moment at each keep-alive.
        is_unanswered: *info.get(RETRANSMITS_AT)? > 0 || *info.get(PROBES_AT)? > 1,
        sent_last: ms_since(LAST_SENT_AT)? <= ms_since(LAST_RECEIVED_AT)?,
    })
}

/// In IPv6's form, since a server on that family may have a client on IPv4.
fn address(message: &[u8], at: usize) -> Option<[u8; 16]> {
    match i32::from(*message.first()?) {
        libc::AF_INET => Some(Ipv4Addr::from(field::<4>(message, at)?).to_ipv6_mapped().octets()),
        _ => field(message, at),
    }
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
