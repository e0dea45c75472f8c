//! A name's or a proxy's tap takes any bytes, and passes on nothing but what it was sent. An entry
//! of a list of hosts reads back.

#![no_main]

use edward_core::net::Peer;
use edward_network::dns::{self, StreamTap};
use edward_network::proxy::{self, ProxyTap};
use edward_network::relay::{Flow, Output, Tap};
use edward_network::resolved::VarlinkTap;
use edward_policy::network::HostPattern;

/// The parts between `~` go to the two sides in turn.
fn converse(mut tap: impl Tap, bytes: &[u8]) {
    let (mut out, mut sent) = (Output::default(), [Vec::new(), Vec::new()]);
    for (turn, part) in bytes.split(|&byte| byte == b'~').enumerate() {
        sent[turn % 2].extend_from_slice(part);
        let flow = match turn % 2 {
            0 => tap.client_sent(part, &mut out),
            _ => tap.server_sent(part, &mut out),
        };
        assert!(sent[0].starts_with(&out.to_server) && out.to_client.starts_with(&sent[1]));
        assert!(flow != Flow::PassRest || sent[0] == out.to_server);
        if flow != Flow::Read {
            return;
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    dns::read_answer(bytes);
    converse(StreamTap::new(drop), bytes);
    converse(VarlinkTap::new(drop), bytes);
    let gate = |peer: Option<Peer>| peer.map(drop).ok_or_else(String::new);
    converse(ProxyTap::new(gate), bytes);
    proxy::named_by(bytes.split(|&byte| byte == 0));

    let text = String::from_utf8_lossy(bytes);
    Peer::of_url(&text);
    if let Some(pattern) = text.parse::<HostPattern>().ok().filter(|it| it.socket().is_none()) {
        assert_eq!(pattern.to_string().parse(), Ok(pattern));
    }
});
