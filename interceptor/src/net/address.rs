//! `sockaddr`, as bytes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

pub const MAX_BYTES: usize = size_of::<libc::sockaddr_storage>();

pub fn family(bytes: &[u8]) -> Option<i32> {
    Some(u16::from_ne_bytes(*bytes.first_chunk()?).into())
}

/// Where an internet address leads. An IPv4 socket sends to `AF_UNSPEC` as to `AF_INET`.
pub fn inet(bytes: &[u8], sends_on_ipv4: bool) -> Option<SocketAddr> {
    let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
    let family = family(bytes)?;
    let address: IpAddr = if family == libc::AF_INET6 {
        Ipv6Addr::from(*bytes.get(8..)?.first_chunk::<16>()?).to_canonical()
    } else if family == libc::AF_INET || (family == libc::AF_UNSPEC && sends_on_ipv4) {
        Ipv4Addr::from(*bytes.get(4..16)?.first_chunk::<4>()?).into()
    } else {
        return None;
    };
    let scope = bytes.get(24..).and_then(<[u8]>::first_chunk).map(|it| u32::from_ne_bytes(*it));
    Some(match address {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, port).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, port).into(),
        IpAddr::V6(it) if it.is_unicast_link_local() => {
            SocketAddrV6::new(it, port, 0, scope.unwrap_or(0)).into()
        }
        _ => (address, port).into(),
    })
}

/// For an IPv6 socket, an IPv4 address takes its mapped form.
pub fn encode(address: SocketAddr, for_ipv6: bool) -> Vec<u8> {
    let start =
        |family: i32| [(family as u16).to_ne_bytes(), address.port().to_be_bytes()].concat();
    let (host, scope) = match address {
        SocketAddr::V4(it) if !for_ipv6 => {
            return [&start(libc::AF_INET)[..], &it.ip().octets(), &[0; 8]].concat();
        }
        SocketAddr::V4(it) => (it.ip().to_ipv6_mapped(), 0),
        SocketAddr::V6(it) => (*it.ip(), it.scope_id()),
    };
    [&start(libc::AF_INET6)[..], &[0; 4], &host.octets(), &scope.to_ne_bytes()].concat()
}

pub fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_an_address_reads_the_same() {
        for (spelled, for_ipv6, read) in [
            ("10.0.0.1:80", false, "10.0.0.1:80"),
            ("10.0.0.1:80", true, "10.0.0.1:80"),
            ("0.0.0.0:80", true, "127.0.0.1:80"),
            ("[::]:80", true, "[::1]:80"),
            ("[fe80::1%3]:80", true, "[fe80::1%3]:80"),
        ] {
            let bytes = encode(spelled.parse().unwrap(), for_ipv6);
            assert_eq!(inet(&bytes, false), read.parse().ok());
            assert_eq!(inet(&bytes[..15], false), None);
        }
        let mut unspecified = encode("10.0.0.1:80".parse().unwrap(), false);
        unspecified[..2].fill(0);
        assert_eq!(inet(&unspecified, false), None);
        assert_eq!(inet(&unspecified, true), "10.0.0.1:80".parse().ok());
    }
}
