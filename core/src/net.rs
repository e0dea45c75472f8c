//! Connections: where they lead, and what is kept of them.

use core::net::{IpAddr, SocketAddr};
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Pid, StepId, text};

/// A `connect`, a datagram sent to an address, or a request to a proxy for a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    pub peer: Peer,
    pub transport: Transport,
    pub server: Server,
    /// The host names that led to the peer's address, the likeliest first.
    pub names: Vec<String>,
    /// The caller's executable.
    pub program: PathBuf,
    /// The proxy that was asked for `peer`.
    pub proxy: Option<SocketAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    /// An IPv4 address is never in its IPv6 form, and "any address" is loopback.
    Inet(SocketAddr),
    /// A host whose address only a proxy knows.
    Named { host: String, port: u16 },
    /// The real path of a Unix socket.
    Unix(PathBuf),
    /// A Unix socket in the abstract namespace.
    Abstract(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Tcp,
    Udp,
    /// A ping socket or a raw one.
    Icmp,
    Unix,
}

/// Who is at the other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    /// This process of the run bound the socket.
    Own(Pid),
    Outside,
    /// A port of this machine on which nothing listens.
    Absent,
    /// One that `/etc/resolv.conf` names, or the system's resolver daemon.
    NameServer,
    /// The proxy of edward's own environment. Each host that is asked of it is a connection too.
    Proxy,
    /// Nobody. A resolver connects a UDP socket to each address to learn its route, and sends nothing.
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressClass {
    Loopback,
    /// Not routed on the internet: RFC 1918, link-local, shared (RFC 6598), unique local, multicast.
    Private,
    Public,
}

impl AddressClass {
    pub fn of(address: IpAddr) -> Self {
        let address = address.to_canonical();
        let is_private = match address {
            _ if address.is_loopback() || address.is_unspecified() => return Self::Loopback,
            IpAddr::V4(it) => {
                let is_shared = matches!(it.octets(), [100, 64..128, ..]);
                it.is_private() || it.is_link_local() || it.is_broadcast() || is_shared
            }
            IpAddr::V6(it) => it.is_unique_local() || it.is_unicast_link_local(),
        };
        if is_private || address.is_multicast() { Self::Private } else { Self::Public }
    }

    /// For a name whose address is not known.
    fn of_name(name: &str) -> Self {
        match name.rsplit('.').next() {
            Some("localhost") => Self::Loopback,
            Some("internal" | "local" | "lan") => Self::Private,
            _ if !name.contains('.') => Self::Private,
            _ => Self::Public,
        }
    }
}

impl Peer {
    /// `host` is a name, or an address with or without brackets.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let bare = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(host);
        match bare.parse::<IpAddr>() {
            Ok(address) => Some(Self::Inet(SocketAddr::new(address.to_canonical(), port))),
            Err(_) => Some(Self::Named { host: host_name(host)?, port }),
        }
    }

    /// Reads `host` or `host:port`.
    pub fn of_authority(authority: &str, default_port: u16) -> Option<Self> {
        match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => Self::new(host, port.parse().ok()?),
            None => Self::new(authority, default_port),
        }
    }

    /// Where an HTTP client connects for this URL.
    pub fn of_url(url: &str) -> Option<Self> {
        let (scheme, authority) = split_url(url);
        let default_port = match scheme?.to_ascii_lowercase().as_str() {
            "https" | "wss" => 443,
            "http" | "ws" => 80,
            "ftp" => 21,
            _ => return None,
        };
        Self::of_authority(authority, default_port)
    }

    pub fn address(&self) -> Option<IpAddr> {
        if let Self::Inet(address) = self { Some(address.ip()) } else { None }
    }

    pub fn port(&self) -> Option<u16> {
        match self {
            Self::Inet(address) => Some(address.port()),
            Self::Named { port, .. } => Some(*port),
            Self::Unix(_) | Self::Abstract(_) => None,
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inet(address) => SocketAddr::new(address.ip(), address.port()).fmt(formatter),
            Self::Named { host, port } => write!(formatter, "{host}:{port}"),
            Self::Unix(path) => formatter.write_str(&text::path(path)),
            Self::Abstract(name) => write!(formatter, "@{name}"),
        }
    }
}

/// A URL's scheme, and its host and port without the user's name and password.
pub fn split_url(url: &str) -> (Option<&str>, &str) {
    let url = url.trim();
    let (scheme, rest) = url.split_once("://").map_or((None, url), |(it, rest)| (Some(it), rest));
    let authority = rest.split(['/', '\\', '?', '#']).next().unwrap_or_default();
    (scheme, authority.rsplit('@').next().unwrap_or_default())
}

/// In lower case and without a final dot, if it is a host name.
pub fn host_name(text: &str) -> Option<String> {
    let name = text.strip_suffix('.').unwrap_or(text);
    let is_label = |label: &str| {
        (1..64).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    (name.len() <= 253 && name.split('.').all(is_label)).then(|| name.to_ascii_lowercase())
}

impl Connection {
    pub fn port(&self) -> Option<u16> {
        self.peer.port()
    }

    pub fn class(&self) -> AddressClass {
        match &self.peer {
            Peer::Inet(address) => AddressClass::of(address.ip()),
            Peer::Named { host, .. } => AddressClass::of_name(host),
            Peer::Unix(_) | Peer::Abstract(_) => AddressClass::Loopback,
        }
    }

    /// Whether it goes to a server of someone else's, other than the name server and the proxy.
    pub fn leaves_run(&self) -> bool {
        self.server == Server::Outside
    }

    /// Every name that it goes by.
    pub fn all_names(&self) -> impl Iterator<Item = &str> {
        let asked = if let Peer::Named { host, .. } = &self.peer { Some(host) } else { None };
        asked.into_iter().chain(&self.names).map(String::as_str)
    }

    /// Its name, else its address or path.
    pub fn host(&self) -> String {
        match (self.all_names().next(), self.peer.address()) {
            (Some(name), _) => name.to_owned(),
            (None, Some(address)) => address.to_string(),
            (None, None) => self.peer.to_string(),
        }
    }
}

/// As `--allow-host` takes it: `host:port`.
impl fmt::Display for Connection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.all_names().next(), self.port()) {
            _ if self.transport == Transport::Icmp => formatter.write_str(&self.host()),
            (Some(name), Some(port)) => write!(formatter, "{name}:{port}"),
            _ => self.peer.fmt(formatter),
        }
    }
}

impl Transport {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Icmp => "icmp",
            Self::Unix => "unix",
        }
    }
}

/// What a peer is to the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Host,
    /// A socket whose server acts outside the run, such as a container engine.
    Daemon,
    /// Any other Unix socket.
    Socket,
    /// One that a known agent needs, or reports to, of its own accord.
    Agent,
    NameServer,
}

/// The record of a step's connections from one program to one peer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Contact {
    pub step: StepId,
    pub program: String,
    pub host: Option<String>,
    /// An IP address, or a socket's path. A proxy keeps it to itself.
    pub address: Option<String>,
    pub port: Option<u16>,
    pub transport: Transport,
    pub proxy: Option<SocketAddr>,
    pub role: Role,
    pub refused: bool,
}

impl Contact {
    pub fn new(step: StepId, connection: &Connection, role: Role, refused: bool) -> Self {
        let address = match &connection.peer {
            Peer::Inet(address) => Some(address.ip().to_string()),
            Peer::Named { .. } => None,
            socket => Some(socket.to_string()),
        };
        Self {
            step,
            program: text::path(&connection.program).into_owned(),
            host: connection.all_names().next().map(str::to_owned),
            address,
            port: connection.port().filter(|_| connection.transport != Transport::Icmp),
            transport: connection.transport,
            proxy: connection.proxy,
            role,
            refused,
        }
    }

    /// As `--allow-host` takes it, or a socket's path.
    pub fn endpoint(&self) -> String {
        let host = self.host.as_deref().or(self.address.as_deref()).unwrap_or_default();
        match self.port {
            Some(port) if host.contains(':') => format!("[{host}]:{port}"),
            Some(port) => format!("{host}:{port}"),
            None => host.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_its_class() {
        for (class, addresses) in [
            (AddressClass::Loopback, "127.0.0.1 127.9.9.9 ::1 0.0.0.0 :: ::ffff:127.0.0.1"),
            (AddressClass::Private, "10.0.0.1 172.31.0.1 192.168.1.1 169.254.0.9 100.64.0.1"),
            (AddressClass::Private, "fd00::1 fe80::1 ::ffff:10.0.0.1 224.0.0.251"),
            (AddressClass::Public, "172.32.0.1 100.128.0.1 203.0.113.7 2001:db8::1"),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(AddressClass::of(address.parse().unwrap()), class, "{address}");
            }
        }
    }

    #[test]
    fn a_url_gives_its_host_and_port() {
        for (url, peer) in [
            ("https://API.test./v1", Some("api.test:443")),
            ("http://user:p@ss@a.test:8080?x=@b", Some("a.test:8080")),
            ("http://[::1]/", Some("[::1]:80")),
            ("http://[::ffff:10.0.0.1]:9", Some("10.0.0.1:9")),
            ("http://a.test\\@b.test/", Some("a.test:80")),
            ("http://a b/", None),
            ("a.test", None),
        ] {
            assert_eq!(Peer::of_url(url).map(|it| it.to_string()).as_deref(), peer, "{url}");
        }
    }
}
