//! Leading a stream through edward.
//!
//! The caller's own socket is connected to a listener that exists for this one connection, so that
//! it keeps its options and its place in an epoll set.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use edward_core::net::Peer;
use edward_core::{Pid, text};
use rustix::event::PollFlags;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Resource, getrlimit};

use super::socket::Opened;
use super::{Serve, SocketCall, address, in_background, wait};
use crate::proc::{self, Fields};
use crate::reply::{Answer, Responder};
use crate::sys::socket as sys;

/// A `connect` that does not block is held this long for the server's answer. A later failure
/// shows as a reset.
const PATIENCE: Duration = Duration::from_millis(250);
/// With `TCP_FASTOPEN_CONNECT`, the caller's end arrives only with its first write.
const ARRIVAL: Duration = Duration::from_secs(60);
/// A relay takes two descriptors, and relays may take a quarter of the limit.
const DESCRIPTOR_SHARE: u64 = 8;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

static RELAYS: AtomicU64 = AtomicU64::new(0);

struct Slot;

impl Slot {
    fn take() -> Result<Self> {
        let most = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / DESCRIPTOR_SHARE;
        let (taken, slot) = (RELAYS.fetch_add(1, Ordering::Relaxed), Self);
        if taken < most { Ok(slot) } else { Err(Errno::NOBUFS) }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        RELAYS.fetch_sub(1, Ordering::Relaxed);
    }
}

impl SocketCall {
    pub(super) fn divert(mut self, to: Peer, serve: Serve, responder: Responder) {
        in_background("relay", responder, move |responder| {
            let prepared = Slot::take().and_then(|slot| {
                let opened = self.socket.open()?;
                let server = self.connect_server(&to, &opened, &responder)?;
                Ok((slot, self.listen(&to)?, opened.file.try_clone(), opened, server))
            });
            let (_slot, listener, caller, opened, server) = match prepared {
                Ok(parts) => parts,
                Err(error) => return responder.answer(Answer::Return(Err(error))),
            };
            let Ok(caller) = caller else {
                return responder.answer(Answer::Return(Err(Errno::NOBUFS)));
            };
            let mut result = self.attempt(&opened);
            if opened.blocks && result == Err(Errno::INPROGRESS) {
                wait::is_ready(caller.as_fd(), PollFlags::OUT, ARRIVAL);
                result = self.attempt(&opened);
            }
            let from = net::getsockname(caller).and_then(SocketAddr::try_from).ok();
            self.answer(opened, result, responder);
            if matches!(result, Ok(_) | Err(Errno::INPROGRESS))
                && let Some(client) = accept(listener, from)
            {
                serve(client, server);
            }
        });
    }

    fn connect_server(&self, to: &Peer, caller: &Opened, responder: &Responder) -> Result<OwnedFd> {
        let Peer::Inet(to) = to else { return connect_as(self.socket.thread, to) };
        let family = if to.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
        let server = net::socket_with(family, SocketType::STREAM, FLAGS, None)?;
        sockopt::set_tcp_nodelay(&server, true)?;
        // What finds a dead server for the caller has to be on this leg.
        if sockopt::socket_keepalive(&caller.file)? {
            sockopt::set_socket_keepalive(&server, true)?;
            sockopt::set_tcp_keepidle(&server, sockopt::tcp_keepidle(&caller.file)?)?;
            sockopt::set_tcp_keepintvl(&server, sockopt::tcp_keepintvl(&caller.file)?)?;
            sockopt::set_tcp_keepcnt(&server, sockopt::tcp_keepcnt(&caller.file)?)?;
        }
        sockopt::set_tcp_user_timeout(&server, sockopt::tcp_user_timeout(&caller.file)?)?;
        match net::connect(&server, to) {
            Err(Errno::INPROGRESS) => {}
            result => result?,
        }
        let limit = match caller.blocks {
            true => sockopt::socket_timeout(&caller.file, Timeout::Send)?,
            false => Some(PATIENCE),
        };
        let thread = self.socket.thread;
        match wait::until_ready(server.as_fd(), PollFlags::OUT, limit, thread, responder) {
            Ok(true) => sockopt::socket_error(&server)?.map(|()| server),
            Ok(false) if caller.blocks => Err(Errno::TIMEDOUT),
            Err(error) if caller.blocks => Err(error),
            _ => Ok(server),
        }
    }

    /// Also makes the listener the call's address.
    fn listen(&mut self, to: &Peer) -> Result<OwnedFd> {
        let local: Option<IpAddr> = to.address().map(|address| match address {
            IpAddr::V6(_) if self.socket.is_ipv6() => Ipv6Addr::LOCALHOST.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        });
        let family = match local {
            Some(IpAddr::V4(_)) => AddressFamily::INET,
            Some(IpAddr::V6(_)) => AddressFamily::INET6,
            None => AddressFamily::UNIX,
        };
        let listener = net::socket_with(family, SocketType::STREAM, FLAGS, None)?;
        if let Some(local) = local {
            net::bind(&listener, &SocketAddr::new(local, 0))?;
            let bound = SocketAddr::try_from(net::getsockname(&listener)?)?;
            self.address = address::encode(bound, self.socket.is_ipv6());
        } else {
            net::bind(&listener, &SocketAddrUnix::new_unnamed())?;
            let bound = SocketAddrUnix::try_from(net::getsockname(&listener)?)?;
            let name = bound.abstract_name().ok_or(Errno::INVAL)?;
            self.address = [&(libc::AF_UNIX as u16).to_ne_bytes()[..], &[0], name].concat();
        }
        net::listen(&listener, 8).map(|()| listener)
    }
}

/// Any process on the machine can connect to the listener, so all but the caller are turned away.
fn accept(listener: OwnedFd, caller: Option<SocketAddr>) -> Option<OwnedFd> {
    let start = Instant::now();
    while wait::is_ready(listener.as_fd(), PollFlags::IN, ARRIVAL.checked_sub(start.elapsed())?) {
        let (client, from) = net::acceptfrom_with(&listener, FLAGS).ok()?;
        let from = from.and_then(|from| SocketAddr::try_from(from).ok());
        let is_caller = match caller {
            Some(caller) => from.map(address::canonical) == Some(address::canonical(caller)),
            None => sockopt::socket_peercred(&client)
                .is_ok_and(|it| it.pid.as_raw_nonzero().get() == proc::own_pid().0),
        };
        if is_caller {
            let _ = sockopt::set_tcp_nodelay(&client, true);
            return Some(client);
        }
    }
    None
}

/// The server of a Unix socket may go by its client's user, which must not become edward's.
fn connect_as(caller: Pid, to: &Peer) -> Result<OwnedFd> {
    if proc::has_own_rights(caller) {
        return connect_unix(to);
    }
    let status = Fields::of(caller, "status").ok_or(Errno::SRCH)?;
    let ids = |name| -> Vec<u32> {
        let list = status.text(name).unwrap_or_default();
        list.split_whitespace().filter_map(|id| id.parse().ok()).collect()
    };
    let effective = |name| ids(name).get(1).copied().ok_or(Errno::SRCH);
    let (user, group, groups) = (effective("Uid")?, effective("Gid")?, ids("Groups"));
    if user == rustix::process::geteuid().as_raw() {
        return connect_unix(to);
    }
    let connected = std::thread::scope(|scope| {
        let connect = || sys::act_as(user, group, &groups).and_then(|()| connect_unix(to));
        let thread = std::thread::Builder::new().spawn_scoped(scope, connect);
        thread.map_err(|_| Errno::NOBUFS)?.join().unwrap_or(Err(Errno::NOBUFS))
    });
    // A change of user resets this for the whole process.
    let _ = nix::sys::prctl::set_dumpable(false);
    connected
}

fn connect_unix(to: &Peer) -> Result<OwnedFd> {
    let mut handle = None;
    let address = match to {
        Peer::Abstract(name) => SocketAddrUnix::new_abstract_name(&text::unescape(name))?,
        // The caller may have used a relative path, where the whole one is too long.
        Peer::Unix(path) => SocketAddrUnix::new(path).or_else(|_| {
            let file = fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            SocketAddrUnix::new(format!("/proc/self/fd/{}", handle.insert(file).as_raw_fd()))
        })?,
        Peer::Inet(_) | Peer::Named { .. } => return Err(Errno::AFNOSUPPORT),
    };
    let (family, kind) = (AddressFamily::UNIX, SocketType::STREAM);
    let server = net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
    sockopt::set_socket_timeout(&server, Timeout::Send, Some(ARRIVAL))?;
    net::connect(&server, &address)?;
    fs::fcntl_setfl(&server, OFlags::NONBLOCK).map(|()| server)
}
