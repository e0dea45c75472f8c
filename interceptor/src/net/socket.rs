//! A socket of the caller's.

use std::os::fd::OwnedFd;
use std::sync::LazyLock;

use edward_core::Pid;
use edward_core::net::{Peer, Transport};
use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, ipproto, sockopt};
use rustix::process::{PidfdGetfdFlags, pidfd_getfd};

use crate::miss::Miss;
use crate::proc::{self, Fields};
use crate::sys::process::pidfd_open;
use crate::sys::socket::pidfd_of_thread;

pub struct Socket {
    pub thread: Pid,
    pub number: i32,
    pub inode: u64,
    pub family: AddressFamily,
    pub transport: Transport,
    pub is_stream: bool,
    /// The same open socket, unless `pidfd_getfd` is refused.
    pub copy: Option<OwnedFd>,
}

impl Socket {
    /// `None` for a family that leads to no host and no daemon, such as netlink.
    pub fn of(thread: Pid, number: i32, copies: bool) -> std::result::Result<Option<Self>, Miss> {
        let found = match copies {
            true => copy(thread, number).and_then(|copy| Self::of_copy(thread, number, copy)),
            false => Self::from_outside(thread, number),
        };
        found.map_err(|error| match error {
            Errno::BADF | Errno::NOENT => Miss::Fails(Errno::BADF),
            Errno::NOTSOCK | Errno::NODATA | Errno::OPNOTSUPP => Miss::Fails(Errno::NOTSOCK),
            _ => Miss::unreadable(error),
        })
    }

    fn of_copy(thread: Pid, number: i32, copy: OwnedFd) -> Result<Option<Self>> {
        let (family, kind) = (sockopt::socket_domain(&copy)?, sockopt::socket_type(&copy)?);
        let is_stream = kind == SocketType::STREAM;
        let transport = match family {
            AddressFamily::UNIX => Transport::Unix,
            AddressFamily::INET | AddressFamily::INET6 if is_stream => Transport::Tcp,
            AddressFamily::INET | AddressFamily::INET6 => match sockopt::socket_protocol(&copy)? {
                Some(ipproto::UDP | ipproto::UDPLITE) => Transport::Udp,
                _ => Transport::Icmp,
            },
            _ => return Ok(None),
        };
        let inode = fs::fstat(&copy)?.st_ino;
        Ok(Some(Self { thread, number, inode, family, transport, is_stream, copy: Some(copy) }))
    }

    fn from_outside(thread: Pid, number: i32) -> Result<Option<Self>> {
        let (path, mut name) = (format!("/proc/{thread}/fd/{number}"), [0; 32]);
        let length = fs::getxattr(&path, "system.sockprotoname", &mut name[..])?;
        let name = String::from_utf8_lossy(&name[..length]);
        let name = name.trim_end_matches('\0');
        let inet = if name.ends_with("v6") { AddressFamily::INET6 } else { AddressFamily::INET };
        let (family, transport) = match name.trim_end_matches("v6") {
            unix if unix.starts_with("UNIX") => (AddressFamily::UNIX, Transport::Unix),
            "TCP" | "MPTCP" => (inet, Transport::Tcp),
            "UDP" | "UDP-Lite" | "UDPLITE" => (inet, Transport::Udp),
            "PING" | "RAW" => (inet, Transport::Icmp),
            _ => return Ok(None),
        };
        let is_stream = matches!(transport, Transport::Tcp | Transport::Unix);
        let inode = fs::stat(&path)?.st_ino;
        Ok(Some(Self { thread, number, inode, family, transport, is_stream, copy: None }))
    }

    pub fn is_ipv6(&self) -> bool {
        self.family == AddressFamily::INET6
    }

    /// A relay is in edward's network namespace. Only a path means the same in another, and there
    /// the caller gets a substitute.
    pub fn prepare_for_relay(&mut self, to: &Peer) -> bool {
        let is_near = shares_network(self.thread);
        let can_be_relayed = self.is_stream && (is_near || matches!(to, Peer::Unix(_)));
        self.copy.take_if(|_| can_be_relayed && !is_near);
        can_be_relayed
    }

    /// The caller's socket, or else a new one of its kind that is to take its place.
    pub fn open(&mut self) -> Result<Opened> {
        if let Some(file) = self.copy.take() {
            let blocks = !fs::fcntl_getfl(&file)?.contains(OFlags::NONBLOCK);
            return Ok(Opened { file, blocks, replaces: None });
        }
        let info = Fields::of(self.thread, &format!("fdinfo/{}", self.number));
        let flags = info.and_then(|info| info.number("flags", 8)).ok_or(Errno::BADF)?;
        let flags = OFlags::from_bits_retain(flags as u32);
        if self.transport != Transport::Unix && !shares_network(self.thread) {
            return Err(Errno::NETUNREACH);
        }
        let kind = if self.is_stream { SocketType::STREAM } else { SocketType::DGRAM };
        let file = net::socket_with(self.family, kind, SocketFlags::CLOEXEC, None)?;
        fs::fcntl_setfl(&file, flags & OFlags::NONBLOCK)?;
        // The caller's options cannot be read, and this is the one whose loss would be felt.
        if self.transport == Transport::Tcp {
            sockopt::set_tcp_nodelay(&file, true)?;
        }
        let replaces = Some((self.number, flags.contains(OFlags::CLOEXEC)));
        Ok(Opened { file, blocks: !flags.contains(OFlags::NONBLOCK), replaces })
    }
}

pub struct Opened {
    pub file: OwnedFd,
    pub blocks: bool,
    /// For a substitute, the caller's descriptor and whether it closes on exec.
    pub replaces: Option<(i32, bool)>,
}

pub fn copy(thread: Pid, number: i32) -> Result<OwnedFd> {
    let pidfd = pidfd_of_thread(thread)
        .or_else(|_| pidfd_open(thread))
        .or_else(|_| pidfd_open(proc::process_of(thread).ok_or(Errno::SRCH)?))?;
    pidfd_getfd(pidfd, number, PidfdGetfdFlags::empty())
}

pub fn shares_network(thread: Pid) -> bool {
    fn namespace(task: Pid) -> Option<u64> {
        fs::stat(format!("/proc/{task}/ns/net")).ok().map(|stat| stat.st_ino)
    }
    static OWN: LazyLock<Option<u64>> = LazyLock::new(|| namespace(proc::own_pid()));
    namespace(thread) == *OWN
}
