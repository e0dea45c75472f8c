//! Whether an address leads to a server that the run started.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use edward_core::Pid;
use edward_core::lru::Lru;
use edward_core::net::{Peer, Server, Transport};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::socket::shares_network;
use crate::test_switch::is_hidden;

const REMEMBERED_SOCKETS: usize = 16_384;
const ADDRESSES_STAY_FRESH: Duration = Duration::from_secs(2);
const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// The size of `nlmsghdr` with `inet_diag_req_v2`, and the offset of `idiag_inode` in the reply.
const REQUEST_BYTES: u32 = 72;
const INODE_AT: usize = 84;

pub struct Servers {
    /// The inodes of the internet sockets that the run has bound, and who did.
    bound: Lru<u64, Pid>,
    /// Its UDP clients, to which its own servers reply. They must not push the servers out.
    clients: Lru<u64, Pid>,
    unix: Lru<Peer, Pid>,
    addresses: Option<(Instant, Vec<IpAddr>)>,
    /// For TCP and for UDP, once tried: a socket to ask `sock_diag` with, if the kernel has it.
    diagnostics: [Option<Option<OwnedFd>>; 2],
}

impl Default for Servers {
    fn default() -> Self {
        Self {
            bound: Lru::new(REMEMBERED_SOCKETS),
            clients: Lru::new(REMEMBERED_SOCKETS),
            unix: Lru::new(REMEMBERED_SOCKETS),
            addresses: None,
            diagnostics: [None, None],
        }
    }
}

impl Servers {
    pub fn bound(&mut self, inode: u64, process: Pid) {
        self.bound.insert(inode, process);
    }

    pub fn bound_unix(&mut self, name: Peer, process: Pid) {
        self.unix.insert(name, process);
    }

    pub fn sent_from(&mut self, inode: u64, thread: Pid) {
        self.clients.insert(inode, thread);
    }

    pub fn at(&mut self, caller: Pid, peer: &Peer, transport: Transport) -> Server {
        let &Peer::Inet(address) = peer else {
            return self.unix.get(peer).map_or(Server::Outside, |process| Server::Own(*process));
        };
        if transport == Transport::Icmp || !self.is_local(address.ip()) {
            return Server::Outside;
        }
        let asked = shares_network(caller).then(|| self.ask_kernel(address, transport)).flatten();
        match asked.unwrap_or_else(|| search_table(caller, address, transport)) {
            Ok(inode) => (self.bound.get(&inode).or_else(|| self.clients.get(&inode)))
                .map_or(Server::Outside, |process| Server::Own(*process)),
            Err(Errno::NOENT) => Server::Absent,
            Err(_) => Server::Outside,
        }
    }

    fn is_local(&mut self, address: IpAddr) -> bool {
        if address.is_loopback() {
            return true;
        }
        self.addresses.take_if(|(read_at, _)| read_at.elapsed() > ADDRESSES_STAY_FRESH);
        self.addresses.get_or_insert_with(|| (Instant::now(), own_addresses())).1.contains(&address)
    }

    fn ask_kernel(&mut self, address: SocketAddr, transport: Transport) -> Option<Result<u64>> {
        let slot = &mut self.diagnostics[usize::from(transport == Transport::Udp)];
        let netlink = slot.get_or_insert_with(|| open_diagnostics(transport)).as_ref()?;
        Some(find(netlink, address, transport))
    }
}

fn own_addresses() -> Vec<IpAddr> {
    let all = nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|it| it.address);
    all.filter_map(|address| match address.as_sockaddr_in() {
        Some(address) => Some(address.ip().into()),
        None => Some(address.as_sockaddr_in6()?.ip().into()),
    })
    .collect()
}

/// A kernel without the module answers as if there were no such socket, so it is tried on one.
fn open_diagnostics(transport: Transport) -> Option<OwnedFd> {
    let (kind, protocol) = (SocketType::DGRAM, Some(netlink::SOCK_DIAG));
    let netlink = net::socket_with(AddressFamily::NETLINK, kind, SocketFlags::CLOEXEC, protocol);
    let anywhere = (Ipv4Addr::LOCALHOST, 0);
    let sample: OwnedFd = match transport {
        Transport::Udp => UdpSocket::bind(anywhere).ok()?.into(),
        _ => TcpListener::bind(anywhere).ok()?.into(),
    };
    let address = net::getsockname(&sample).and_then(SocketAddr::try_from).ok()?;
    netlink.ok().filter(|it| !is_hidden("sock-diag") && find(it, address, transport).is_ok())
}

/// The inode of the socket to which the kernel would deliver.
fn find(netlink: &OwnedFd, address: SocketAddr, transport: Transport) -> Result<u64> {
    let (family, mut host) = match address.ip() {
        IpAddr::V4(it) => (libc::AF_INET, it.octets().to_vec()),
        IpAddr::V6(it) => (libc::AF_INET6, it.octets().to_vec()),
    };
    host.resize(16, 0);
    let port = address.port().to_be_bytes();
    // UDP has the two ends the other way round.
    let (protocol, ends): (_, [&[u8]; 4]) = match transport {
        Transport::Udp => (libc::IPPROTO_UDP, [&[0; 2], &port, &[0; 16], &host]),
        _ => (libc::IPPROTO_TCP, [&port, &[0; 2], &host, &[0; 16]]),
    };
    let (all_states, any_interface, no_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
    let request = [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        &[family as u8, protocol as u8, 0, 0],
        &all_states,
        &ends.concat(),
        &any_interface,
        &no_cookie,
    ];
    net::send(netlink, &request.concat(), SendFlags::empty())?;
    let mut reply = [0; 256];
    net::recv(netlink, &mut reply[..], RecvFlags::DONTWAIT)?;
    let word = |at: usize| i32::from_ne_bytes(reply.as_chunks().0[at / 4]);
    match u16::from_ne_bytes([reply[4], reply[5]]) {
        SOCK_DIAG_BY_FAMILY => Ok((word(INODE_AT) as u32).into()),
        _ if word(16) == -libc::ENOENT => Err(Errno::NOENT),
        _ => Err(Errno::PROTO),
    }
}

/// As `find`, from the tables in `/proc`, which are slower but show any network namespace.
fn search_table(caller: Pid, address: SocketAddr, transport: Transport) -> Result<u64> {
    const LISTENING: &str = "0A";
    let mut wildcard = Err(Errno::NOENT);
    for (suffix, is_needed) in [("", true), ("6", false)] {
        let table = match File::open(format!("/proc/{caller}/net/{}{suffix}", transport.name())) {
            Ok(table) => BufReader::new(table),
            Err(_) if is_needed => return Err(Errno::IO),
            Err(_) => continue,
        };
        for line in table.lines().map_while(std::io::Result::ok).skip(1) {
            let fields: Vec<_> = line.split_whitespace().collect();
            let [_, local, _, state, _, _, _, _, _, inode, ..] = fields[..] else { continue };
            // TCP's listeners come first.
            if transport == Transport::Tcp && state != LISTENING {
                break;
            }
            let Some((local, inode)) = table_address(local).zip(inode.parse().ok()) else {
                continue;
            };
            if (local.ip(), local.port()) == (address.ip(), address.port()) {
                return Ok(inode);
            }
            let takes_family = local.is_ipv6() || address.is_ipv4();
            if local.port() == address.port() && local.ip().is_unspecified() && takes_family {
                wildcard = wildcard.or(Ok(inode));
            }
        }
    }
    wildcard
}

/// `0100007F:0050`, where each word of the address is in this machine's byte order.
fn table_address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |index: usize| u32::from_str_radix(host.get(index * 8..index * 8 + 8)?, 16).ok();
    let bytes: Vec<u8> = (0..4).map_while(word).flat_map(u32::to_ne_bytes).collect();
    let host = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => IpAddr::from(bytes),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proc::own_pid;

    #[test]
    fn a_server_is_the_runs_only_while_the_socket_that_it_bound_holds_the_port() {
        let (tcp, udp) = (TcpListener::bind("127.0.0.7:0"), UdpSocket::bind("127.0.0.7:0"));
        let sockets: [(OwnedFd, _); 2] =
            [(tcp.unwrap().into(), Transport::Tcp), (udp.unwrap().into(), Transport::Udp)];
        for (socket, transport) in sockets {
            let address = SocketAddr::try_from(net::getsockname(&socket).unwrap()).unwrap();
            let inode = rustix::fs::fstat(&socket).unwrap().st_ino;
            assert_eq!(search_table(own_pid(), address, transport), Ok(inode));
            let (mut servers, peer) = (Servers::default(), Peer::Inet(address));
            assert_eq!(servers.at(own_pid(), &peer, transport), Server::Outside);
            servers.bound(inode, Pid(7));
            assert_eq!(servers.at(own_pid(), &peer, transport), Server::Own(Pid(7)));
            let beside = Peer::new("127.0.0.8", address.port()).unwrap();
            assert_eq!(servers.at(own_pid(), &beside, transport), Server::Absent);
        }
    }
}
