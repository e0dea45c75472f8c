//! Reads what systemd-resolved tells glibc, which asks it over Varlink in place of DNS.

use std::net::IpAddr;

use edward_core::net::host_name;
use serde_json::Value;

use crate::dns::Resolved;
use crate::relay::{Flow, Output, Tap};

pub const SOCKET: &str = "/run/systemd/resolve/io.systemd.Resolve";
const MAX_MESSAGE_BYTES: usize = 256 << 10;

/// Each message is JSON with a NUL after it. glibc asks one question a connection.
pub struct VarlinkTap<F> {
    question: Vec<u8>,
    reply: Vec<u8>,
    learn: F,
}

impl<F: FnMut(Resolved) + Send> VarlinkTap<F> {
    pub fn new(learn: F) -> Self {
        Self { question: Vec::new(), reply: Vec::new(), learn }
    }
}

fn first_message(bytes: &[u8]) -> Option<Value> {
    serde_json::from_slice(bytes.split(|&byte| byte == 0).next()?).ok()
}

fn read(question: &[u8], reply: &[u8]) -> Option<Resolved> {
    let (question, reply) = (first_message(question)?, first_message(reply)?);
    let address = |entry: &Value| {
        let bytes: Vec<u8> = serde_json::from_value(entry["address"].clone()).ok()?;
        let short = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
        short.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()
    };
    let addresses = reply["parameters"]["addresses"].as_array()?.iter().filter_map(address);
    let name = host_name(question["parameters"]["name"].as_str()?)?;
    (question["method"] == "io.systemd.Resolve.ResolveHostname")
        .then(|| Resolved { name, addresses: addresses.collect() })
}

impl<F: FnMut(Resolved) + Send> Tap for VarlinkTap<F> {
    fn client_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow {
        out.to_server.extend_from_slice(bytes);
        self.question.extend_from_slice(bytes);
        if self.question.len() > MAX_MESSAGE_BYTES { Flow::PassRest } else { Flow::Read }
    }

    fn server_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow {
        out.to_client.extend_from_slice(bytes);
        self.reply.extend_from_slice(bytes);
        if !bytes.contains(&0) && self.reply.len() <= MAX_MESSAGE_BYTES {
            return Flow::Read;
        }
        read(&self.question, &self.reply).into_iter().for_each(&mut self.learn);
        Flow::PassRest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reply_holds_for_the_name_that_was_asked() {
        let question = r#"{"method":"io.systemd.Resolve.ResolveHostname","parameters":{"name":"A.test","flags":0}}"#;
        let reply = r#"{"parameters":{"addresses":[{"ifindex":2,"family":2,"address":[10,0,0,1]}],"name":"edge.test","flags":1}}"#;
        let (mut learned, mut out) = (Vec::new(), Output::default());
        let mut tap = VarlinkTap::new(|it| learned.push(it));
        tap.client_sent(format!("{question}\0").as_bytes(), &mut out);
        assert_eq!(tap.server_sent(reply.as_bytes(), &mut out), Flow::Read);
        assert_eq!(tap.server_sent(b"\0", &mut out), Flow::PassRest);
        assert_eq!(
            learned,
            [Resolved { name: "a.test".into(), addresses: vec![[10, 0, 0, 1].into()] }]
        );
    }
}
