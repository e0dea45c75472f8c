//! Reads a name server's answers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use edward_core::net::host_name;
use simple_dns::rdata::RData;
use simple_dns::{Name, Packet, PacketFlag};

use crate::relay::{Flow, Output, Tap};

const MAX_ALIASES: usize = 16;

/// The addresses that a name was found to have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    pub name: String,
    pub addresses: Vec<IpAddr>,
}

/// Only records on the chain of aliases from the question count, as for a resolver.
pub fn read_answer(message: &[u8]) -> Option<Resolved> {
    let packet = Packet::parse(message).ok().filter(|it| it.has_flags(PacketFlag::RESPONSE))?;
    let [question] = &packet.questions[..] else { return None };
    let mut chain = vec![spelled(&question.qname)?];
    let mut addresses = Vec::new();
    for record in &packet.answers {
        if spelled(&record.name).is_none_or(|owner| !chain.contains(&owner)) {
            continue;
        }
        match &record.rdata {
            RData::A(it) => addresses.push(Ipv4Addr::from(it.address).into()),
            RData::AAAA(it) => addresses.push(Ipv6Addr::from(it.address).to_canonical()),
            RData::CNAME(alias) if chain.len() < MAX_ALIASES => chain.extend(spelled(&alias.0)),
            _ => {}
        }
    }
    (!addresses.is_empty()).then(|| Resolved { name: chain.swap_remove(0), addresses })
}

/// A label may hold any byte, a dot too, which must not pass for two labels.
fn spelled(name: &Name) -> Option<String> {
    let labels =
        name.as_bytes().map(|label| str::from_utf8(label).ok().filter(|it| !it.contains('.')));
    host_name(&labels.collect::<Option<Vec<_>>>()?.join("."))
}

/// DNS over TCP, where each message follows its length.
pub struct StreamTap<F> {
    unread: Vec<u8>,
    learn: F,
}

impl<F: FnMut(Resolved) + Send> StreamTap<F> {
    pub fn new(learn: F) -> Self {
        Self { unread: Vec::new(), learn }
    }
}

impl<F: FnMut(Resolved) + Send> Tap for StreamTap<F> {
    fn client_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow {
        out.to_server.extend_from_slice(bytes);
        Flow::Read
    }

    fn server_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow {
        out.to_client.extend_from_slice(bytes);
        self.unread.extend_from_slice(bytes);
        let mut rest = &self.unread[..];
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((message, after)) =
                after.split_at_checked(u16::from_be_bytes(*length).into())
        {
            read_answer(message).into_iter().for_each(&mut self.learn);
            rest = after;
        }
        self.unread.drain(..self.unread.len() - rest.len());
        Flow::Read
    }
}

#[cfg(test)]
mod tests {
    use simple_dns::rdata::{A, CNAME};
    use simple_dns::{CLASS, Question, ResourceRecord, TYPE};

    use super::*;

    fn answer() -> Vec<u8> {
        let name = Name::new_unchecked;
        let record = |owner, data| ResourceRecord::new(name(owner), CLASS::IN, 60, data);
        let mut packet = Packet::new_reply(1);
        packet.questions.push(Question::new(
            name("WWW.a.test"),
            TYPE::A.into(),
            CLASS::IN.into(),
            false,
        ));
        packet.answers = vec![
            record("www.a.test", RData::CNAME(CNAME(name("edge.cdn.test")))),
            record("edge.cdn.test", RData::A(A { address: 0x0a00_0001 })),
            record("other.test", RData::A(A { address: 0x0a00_0002 })),
        ];
        packet.build_bytes_vec_compressed().unwrap()
    }

    #[test]
    fn an_answer_holds_for_the_name_that_was_asked_and_no_stray_record_counts() {
        let expected =
            Resolved { name: "www.a.test".into(), addresses: vec![[10, 0, 0, 1].into()] };
        assert_eq!(read_answer(&answer()), Some(expected.clone()));
        let framed = [&(answer().len() as u16).to_be_bytes()[..], &answer()].concat().repeat(2);
        let (mut learned, mut out) = (Vec::new(), Output::default());
        let mut tap = StreamTap::new(|it| learned.push(it));
        framed.chunks(7).for_each(|part| _ = tap.server_sent(part, &mut out));
        assert_eq!((learned, out.to_client), (vec![expected; 2], framed));
    }
}
