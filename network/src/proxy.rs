//! Reads which hosts a client asks of an HTTP or SOCKS5 proxy, before the proxy does.

use std::net::IpAddr;

use edward_core::net::{Peer, split_url};
use httparse::{Request, Status};

use crate::relay::{Flow, Output, Tap};

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 256;
const SOCKS: u8 = 5;
/// "Connection not allowed by ruleset", with an empty address.
const SOCKS_REFUSAL: [u8; 10] = [SOCKS, 2, 0, 1, 0, 0, 0, 0, 0, 0];
const VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];

/// The proxies that these `NAME=value` entries name.
pub fn named_by<'a>(entries: impl Iterator<Item = &'a [u8]>) -> Vec<Peer> {
    let proxy = |entry: &[u8]| {
        let (name, url) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        // npm's own are `npm_config_proxy` and `npm_config_https_proxy`.
        let is_npms = name.len() > 11 && name[..11].eq_ignore_ascii_case(b"npm_config_");
        let is_named = |variable: &&str| name.eq_ignore_ascii_case(variable.as_bytes());
        let names_proxy = VARIABLES.iter().any(is_named)
            || (is_npms && name.to_ascii_lowercase().ends_with(b"_proxy"));
        let (scheme, authority) =
            split_url(str::from_utf8(&url[1..]).ok().filter(|_| names_proxy)?);
        Some(
            match scheme {
                // Clients differ on the port of a proxy that names none.
                None | Some("http") => [80, 1080],
                Some("https") => [443; 2],
                Some(_) => [1080; 2],
            }
            .map(|port| Peer::of_authority(authority, port)),
        )
    };
    let mut proxies: Vec<_> = entries.filter_map(proxy).flatten().flatten().collect();
    proxies.dedup();
    proxies
}

/// Gets each host that is asked for, or `None` for a request that cannot be read. An error is the
/// line to refuse with.
pub trait Gate: FnMut(Option<Peer>) -> Result<(), String> + Send {}
impl<F: FnMut(Option<Peer>) -> Result<(), String> + Send> Gate for F {}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Start,
    /// Before a request. After a plain one, replies could no longer be told apart.
    Head {
        follows_plain: bool,
    },
    /// This much of a body or a chunk is still to come.
    Body {
        left: u64,
        is_chunked: bool,
    },
    ChunkSize,
    Trailer,
    /// The proxy's reply decides whether a tunnel follows.
    AwaitsTunnel {
        is_upgrade: bool,
    },
    SocksRequest,
}

pub struct ProxyTap<G> {
    state: State,
    unread: Vec<u8>,
    status: Vec<u8>,
    gate: G,
}

enum Step {
    /// Pass this many bytes on.
    Pass(usize, State),
    Asks(Peer, usize, Option<State>),
    NeedsMore,
    Unreadable,
}

impl<G: Gate> ProxyTap<G> {
    pub fn new(gate: G) -> Self {
        Self { state: State::Start, unread: Vec::new(), status: Vec::new(), gate }
    }

    fn advance(&mut self, out: &mut Output) -> Flow {
        let mut done = 0;
        let flow = loop {
            let rest = &self.unread[done..];
            let (asked, length, next) = match step(self.state, rest) {
                Step::NeedsMore if rest.len() <= MAX_HEAD_BYTES || !self.wants_client() => {
                    break Flow::Read;
                }
                Step::Pass(length, next) => (None, length, Some(next)),
                Step::Asks(peer, length, next) => (Some(Some(peer)), length, next),
                Step::NeedsMore | Step::Unreadable => (Some(None), 0, None),
            };
            if let Some(Err(line)) = asked.map(&mut self.gate) {
                out.to_client.extend(refusal(self.state, &line));
                break Flow::Close;
            }
            let Some(next) = next else {
                out.to_server.extend_from_slice(rest);
                break Flow::PassRest;
            };
            out.to_server.extend_from_slice(&rest[..length]);
            (done, self.state) = (done + length, next);
        };
        self.unread.drain(..done);
        flow
    }
}

impl<G: Gate> Tap for ProxyTap<G> {
    fn client_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow {
        self.unread.extend_from_slice(bytes);
        self.advance(out)
    }

    fn server_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow {
        const STATUS_END: usize = "HTTP/1.1 200".len();
        out.to_client.extend_from_slice(bytes);
        let State::AwaitsTunnel { is_upgrade } = self.state else { return Flow::Read };
        self.status.extend(bytes.iter().take(STATUS_END - self.status.len()));
        let opens = match self.status[..] {
            [b'H', b'T', b'T', b'P', _, _, _, _, _, first, second, third] => match is_upgrade {
                true => [first, second, third] == *b"101",
                false => first == b'2',
            },
            _ if self.status.len() < STATUS_END => return Flow::Read,
            _ => false,
        };
        if opens {
            out.to_server.append(&mut self.unread);
            return Flow::PassRest;
        }
        // After a demand for a password the client may ask again, and for another host.
        self.status.clear();
        self.state = State::Head { follows_plain: is_upgrade };
        self.advance(out)
    }

    fn wants_client(&self) -> bool {
        !matches!(self.state, State::AwaitsTunnel { .. })
    }
}

fn step(state: State, bytes: &[u8]) -> Step {
    let next_request = State::Head { follows_plain: true };
    match (state, bytes) {
        (State::AwaitsTunnel { .. }, _) | (_, [] | [SOCKS])
            if !matches!(state, State::Body { .. }) =>
        {
            Step::NeedsMore
        }
        (State::Start, [SOCKS, methods, rest @ ..]) if rest.len() >= (*methods).into() => {
            Step::Pass(2 + usize::from(*methods), State::SocksRequest)
        }
        (State::Start, [SOCKS, ..]) | (State::AwaitsTunnel { .. }, _) => Step::NeedsMore,
        (State::Start, _) => head(bytes, false),
        (State::SocksRequest, _) => socks_request(bytes).unwrap_or(Step::NeedsMore),
        (State::Head { follows_plain }, _) => head(bytes, follows_plain),
        (State::Body { left: 0, is_chunked }, _) => {
            Step::Pass(0, if is_chunked { State::ChunkSize } else { next_request })
        }
        (State::Body { .. }, []) => Step::NeedsMore,
        (State::Body { left, is_chunked }, _) => {
            let length = left.min(bytes.len() as u64);
            Step::Pass(length as usize, State::Body { left: left - length, is_chunked })
        }
        (State::ChunkSize, _) => match httparse::parse_chunk_size(bytes) {
            Ok(Status::Complete((length, 0))) => Step::Pass(length, State::Trailer),
            Ok(Status::Complete((length, size))) => {
                Step::Pass(length, State::Body { left: size.saturating_add(2), is_chunked: true })
            }
            Ok(Status::Partial) => Step::NeedsMore,
            Err(_) => Step::Unreadable,
        },
        (State::Trailer, _) => {
            match httparse::parse_headers(bytes, &mut [httparse::EMPTY_HEADER; MAX_HEADERS]) {
                Ok(Status::Complete((length, _))) => Step::Pass(length, next_request),
                Ok(Status::Partial) => Step::NeedsMore,
                Err(_) => Step::Unreadable,
            }
        }
    }
}

fn head(bytes: &[u8], follows_plain: bool) -> Step {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = Request::new(&mut headers);
    match request.parse(bytes) {
        Ok(Status::Complete(length)) => {
            let asked = asked(&request, follows_plain);
            asked.map_or(Step::Unreadable, |(peer, next)| Step::Asks(peer, length, Some(next)))
        }
        Ok(Status::Partial) => Step::NeedsMore,
        Err(_) => Step::Unreadable,
    }
}

/// `None` where the proxy could take the request for another host, or end it elsewhere.
fn asked(request: &Request, follows_plain: bool) -> Option<(Peer, State)> {
    let values = |name: &str| -> Vec<&str> {
        let named = request.headers.iter().filter(|it| it.name.eq_ignore_ascii_case(name));
        named.map(|it| str::from_utf8(it.value).unwrap_or_default().trim()).collect()
    };
    let target = request.path.filter(|it| !split_url(it).1.is_empty() || it.starts_with('/'))?;
    if request.method?.eq_ignore_ascii_case("connect") {
        let peer = Peer::of_authority(target, 443).filter(|_| !follows_plain)?;
        return Some((peer, State::AwaitsTunnel { is_upgrade: false }));
    }
    let peer = match values("host")[..] {
        // Proxies differ on whether a backslash ends the host.
        _ if target.split('/').nth(2).is_some_and(|it| it.contains('\\')) => return None,
        _ if !target.starts_with('/') => Peer::of_url(target)?,
        [host] => Peer::of_authority(host, 80)?,
        _ => return None,
    };
    let next = match (&values("content-length")[..], &values("transfer-encoding")[..]) {
        ([], []) if !values("upgrade").is_empty() && !follows_plain => {
            State::AwaitsTunnel { is_upgrade: true }
        }
        ([], []) => State::Head { follows_plain: true },
        ([length], []) => State::Body { left: length.parse().ok()?, is_chunked: false },
        ([], [coding]) if coding.eq_ignore_ascii_case("chunked") => State::ChunkSize,
        _ => return None,
    };
    Some((peer, next))
}

/// `None` until it is whole.
fn socks_request(bytes: &[u8]) -> Option<Step> {
    let counted = |at: usize| bytes.get(at + 1..at + 1 + usize::from(*bytes.get(at)?));
    let (host, end) = match *bytes.get(..4)? {
        // A user's name and a password come first, if the proxy asked for them.
        [1, ..] => {
            let password_at = 2 + counted(1)?.len();
            return Some(Step::Pass(
                password_at + 1 + counted(password_at)?.len(),
                State::SocksRequest,
            ));
        }
        [SOCKS, 1, 0, 1] => (IpAddr::from(*bytes[4..].first_chunk::<4>()?).to_string(), 8),
        [SOCKS, 1, 0, 4] => (IpAddr::from(*bytes[4..].first_chunk::<16>()?).to_string(), 20),
        [SOCKS, 1, 0, 3] => {
            (String::from_utf8_lossy(counted(4)?).into_owned(), 5 + counted(4)?.len())
        }
        _ => return Some(Step::Unreadable),
    };
    let port = u16::from_be_bytes(*bytes.get(end..)?.first_chunk()?);
    Some(Peer::new(&host, port).map_or(Step::Unreadable, |peer| Step::Asks(peer, end + 2, None)))
}

fn refusal(state: State, line: &str) -> Vec<u8> {
    if state == State::SocksRequest {
        return SOCKS_REFUSAL.into();
    }
    let head = "HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close";
    format!("{head}\r\nContent-Length: {}\r\n\r\n{line}\n", line.len() + 1).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes turns, the client first, a byte at a time. Only `a.test` is allowed.
    #[track_caller]
    fn check(turns: &[&[u8]], asked: &str, end: Flow) {
        let (mut seen, mut out, mut flow) = (Vec::new(), Output::default(), Flow::Read);
        let mut tap = ProxyTap::new(|peer: Option<Peer>| {
            seen.push(peer.map_or("?".to_owned(), |it| it.to_string()));
            if seen[seen.len() - 1].starts_with("a.test") { Ok(()) } else { Err("no".to_owned()) }
        });
        for (turn, bytes) in turns.iter().enumerate() {
            for byte in bytes.chunks(1) {
                flow = match (flow, turn % 2) {
                    (Flow::Read, 0) => tap.client_sent(byte, &mut out),
                    (Flow::Read, _) => tap.server_sent(byte, &mut out),
                    _ => flow,
                };
            }
        }
        assert_eq!((seen.join(" ").as_str(), flow), (asked, end));
        let passed = String::from_utf8_lossy(&out.to_server);
        assert!(end != Flow::Close || !passed.contains("b.test"), "{passed}");
        let sent = turns.iter().step_by(2).copied().collect::<Vec<_>>().concat();
        assert!(end == Flow::Close || out.to_server == sent);
    }

    const A: &[u8] = b"CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n";
    const B: &[u8] = b"CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n";
    const GET_B: &[u8] = b"GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n";

    #[test]
    fn a_tunnel_opens_only_once_the_proxy_has_granted_it() {
        check(&[A, b"HTTP/1.1 200 OK\r\n\r\n"], "a.test:443", Flow::PassRest);
        check(&[B], "b.test:443", Flow::Close);
        check(&[A, b"HTTP/1.1 407 Who\r\n\r\n", B], "a.test:443 b.test:443", Flow::Close);
        check(
            &[&[A, B].concat(), b"HTTP/1.1 403 No\r\n\r\n"],
            "a.test:443 b.test:443",
            Flow::Close,
        );
        check(&[b"\x16\x03\x01 b.test"], "?", Flow::Close);
    }

    #[test]
    fn each_plain_request_on_a_connection_is_judged_and_no_body_is() {
        let post = |rest: &[u8]| [b"POST http://a.test:81/ HTTP/1.1\r\n", rest].concat();
        let sized =
            post(&[format!("Content-Length: {}\r\n\r\n", GET_B.len()).as_bytes(), GET_B].concat());
        check(&[&sized], "a.test:81", Flow::Read);
        let chunked = post(b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n");
        check(&[&chunked, b"HTTP/1.1 200 OK\r\n\r\n", GET_B], "a.test:81 b.test:80", Flow::Close);
        check(
            &[&post(b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n")],
            "?",
            Flow::Close,
        );
    }

    #[test]
    fn socks_names_its_host_after_any_password() {
        let login: [&[u8]; 4] = [b"\x05\x01\x02", b"\x05\x02", b"\x01\x01u\x02pw", b"\x01\x00"];
        for (request, asked, end) in [
            (&b"\x05\x01\x00\x03\x06a.test\x00\x16"[..], "a.test:22", Flow::PassRest),
            (b"\x05\x01\x00\x01\x0a\x00\x00\x01\x00\x16", "10.0.0.1:22", Flow::Close),
        ] {
            check(&[&login[..], &[request]].concat(), asked, end);
        }
    }

    #[test]
    fn a_proxy_is_found_in_either_case_and_with_no_scheme() {
        let entries =
            ["HTTPS_PROXY=http://u:p@P.test:3128/", "all_proxy=10.0.0.1:9", "NO_PROXY=a:1"];
        let found = named_by(entries.iter().map(|it| it.as_bytes()));
        assert_eq!(
            Vec::from_iter(found.iter().map(Peer::to_string)),
            ["p.test:3128", "10.0.0.1:9"]
        );
    }
}
