//! One entry of `--allow-host` or `--deny-host`.

use core::net::IpAddr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use edward_core::net::{Connection, Peer, Transport, host_name, split_url};
use edward_core::text;
use ipnet::IpNet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    host: Host,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Host {
    Name(String),
    /// `*.name`: all below it, and not the name itself.
    Below(String),
    Range(IpNet),
    Socket(PathBuf),
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let written = written.trim();
        let fault = |cause: &str| format!("`{}` {cause}", text::clip(written, 100));
        if written.starts_with('/') {
            return Ok(Self { host: Host::Socket(written.into()), port: None });
        }
        if let (Some(_), authority) = split_url(written) {
            // The rest is left out, since a URL can hold a password.
            return Err(format!("a URL is not a host; write `{}`", text::clip(authority, 100)));
        }
        if written.contains([',', ' ', '\t', '\n']) {
            return Err(fault("looks like several hosts; give each on its own"));
        }
        if !written.is_ascii() {
            return Err(fault("is not ASCII; write an international name in its xn-- form"));
        }
        if let Some(host) = Host::parse(written) {
            return Ok(Self { host, port: None });
        }
        let with_port =
            written.rsplit_once(':').and_then(|(it, port)| Some((Host::parse(it)?, port)));
        match with_port.map(|(host, port)| (host, port.parse())) {
            Some((host, Ok(port @ 1..))) => Ok(Self { host, port: Some(port) }),
            Some(_) => Err(fault("needs a port from 1 to 65535 after its colon")),
            None => Err(fault(
                "is not a host; write a name, *.name, an address or a CIDR range, with :PORT if need be",
            )),
        }
    }
}

impl Host {
    fn parse(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Some(Self::Range(address.to_canonical().into()));
        }
        if let Ok(range) = bare.parse::<IpNet>() {
            return Some(Self::Range(range.trunc()));
        }
        let (make, name): (fn(String) -> Self, _) = match text.strip_prefix("*.") {
            Some(domain) => (Self::Below, domain),
            None => (Self::Name, text),
        };
        // `10.0.0` or `10.0.0.256` is a mistyped address, which no name would ever match.
        let is_number =
            |name: &String| name.rsplit('.').next().is_some_and(|it| it.parse::<u64>().is_ok());
        host_name(name).filter(|name| !is_number(name)).map(make)
    }
}

impl HostPattern {
    pub fn of_peer(peer: &Peer) -> Option<Self> {
        peer.to_string().parse().ok()
    }

    pub fn socket(&self) -> Option<&Path> {
        if let Host::Socket(path) = &self.host { Some(path) } else { None }
    }

    /// A connection has its socket's real path.
    pub fn resolve_socket(&mut self, real_path: impl Fn(&Path) -> PathBuf) {
        if let Host::Socket(path) = &mut self.host {
            *path = real_path(path);
        }
    }

    pub fn matches(&self, connection: &Connection) -> bool {
        let port = connection.port().filter(|_| connection.transport != Transport::Icmp);
        self.port.is_none_or(|only| Some(only) == port) && self.matches_host(connection)
    }

    pub(super) fn matches_host(&self, connection: &Connection) -> bool {
        let mut names = connection.all_names();
        match &self.host {
            Host::Name(name) => names.any(|it| it == name),
            Host::Below(domain) => {
                names.any(|it| it.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.')))
            }
            Host::Range(range) => connection.peer.address().is_some_and(|it| range.contains(&it)),
            Host::Socket(path) => {
                matches!(&connection.peer, Peer::Unix(it) if it.starts_with(path))
            }
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match &self.host {
            Host::Name(name) => name.clone(),
            Host::Below(domain) => format!("*.{domain}"),
            Host::Range(range) if range.prefix_len() == range.max_prefix_len() => {
                range.addr().to_string()
            }
            Host::Range(range) => range.to_string(),
            Host::Socket(path) => text::path(path).into_owned(),
        };
        match self.port {
            Some(port) if host.contains(':') => write!(formatter, "[{host}]:{port}"),
            Some(port) => write!(formatter, "{host}:{port}"),
            None => formatter.write_str(&host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::to;
    use super::*;

    #[test]
    fn each_form_matches_its_hosts_and_no_other() {
        for (pattern, hit, miss) in [
            ("A.test.", "a.test:1", "b.a.test:1"),
            ("a.test:443", "a.test:443", "a.test:80"),
            ("*.a.test", "x.y.a.test:1", "a.test:1"),
            ("*.a.test:22", "x.a.test:22", "xa.test:22"),
            ("10.0.0.1", "10.0.0.1:1", "10.0.0.10:1"),
            ("10.0.0.9/24:22", "10.0.0.200:22", "10.0.1.1:22"),
            ("::1", "[::1]:1", "127.0.0.1:1"),
            ("[fd00::1]:80", "[fd00::1]:80", "[fd00::1]:81"),
            ("fd00::/8:80", "[fd12::1]:80", "[fe80::1]:80"),
            ("::ffff:10.0.0.1", "10.0.0.1:1", "10.0.0.2:1"),
        ] {
            let pattern: HostPattern = pattern.parse().unwrap();
            assert!(pattern.matches(&to(hit)) && !pattern.matches(&to(miss)), "{pattern}");
            assert_eq!(pattern.to_string().parse(), Ok(pattern));
        }
    }

    #[test]
    fn what_would_match_nothing_is_an_error_that_says_why() {
        for (written, cause) in [
            ("https://user:secret@a.test/x", "write `a.test`"),
            ("a.test,b.test", "several"),
            ("a.test:0", "port"),
            ("a.test:https", "port"),
            ("bücher.test", "xn--"),
            ("", "not a host"),
            ("*", "not a host"),
            ("a.*.test", "not a host"),
            ("10.0.0.256", "not a host"),
            ("10.0.0.0/33", "not a host"),
            ("a.test/path", "not a host"),
        ] {
            let error = written.parse::<HostPattern>().unwrap_err();
            assert!(error.contains(cause) && !error.contains("secret"), "{error}");
        }
    }
}
