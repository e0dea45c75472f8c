//! What real servers cannot be made to do on demand: bytes in any pieces, and bytes that make no sense.

use std::sync::mpsc::{self, Receiver, Sender};

use edward_core::database::{Catalog, Change, Dialect, Fact, Harm, Syntax, Target};

use super::{Clearance, DatabaseTap, Examiner, MAX_STATEMENT_BYTES, Unread};
use crate::relay::{Flow, Output, Tap};

/// Refuses what starts with `DROP`.
struct Strict(Sender<Unread>);

impl Examiner for Strict {
    fn connects(&mut self, _: Dialect) -> Clearance {
        Ok(())
    }

    fn cannot_read(&mut self, cause: Unread) -> Clearance {
        self.0.send(cause).map_err(|error| error.to_string())
    }

    fn script(&mut self) -> Vec<Change> {
        Vec::new()
    }

    fn judge_script(&mut self, _: &[Change], _: &Catalog) -> Clearance {
        Ok(())
    }

    fn read(&mut self, text: &str, _: Syntax) -> Vec<Change> {
        let drop = Change::Destroys {
            harm: Harm::DropTable,
            target: Target::Database,
            cascades: false,
            text: String::new(),
        };
        text.starts_with("DROP").then_some(drop).into_iter().collect()
    }

    fn judge(&mut self, _: &[Change], _: &Catalog) -> Clearance {
        Err("the reason".to_owned())
    }

    fn learn(&mut self, _: Fact) {}

    fn address(&self) -> String {
        String::new()
    }
}

#[derive(Clone)]
enum Turn {
    Client(Vec<u8>),
    Server(Vec<u8>),
}

use Turn::{Client, Server};

/// Plays the turns in pieces of `size` bytes, as the relay would.
fn play(turns: &[Turn], size: usize) -> (Output, Receiver<Unread>) {
    let (causes, said) = mpsc::channel();
    let (mut tap, mut out, mut flow) =
        (DatabaseTap::new(Strict(causes)), Output::default(), Flow::Read);
    for (count, turn) in turns.iter().enumerate() {
        let (Client(bytes) | Server(bytes)) = turn;
        // A greeting is known by its first piece.
        let size = if count == 0 && matches!(turn, Server(_)) { size.max(6) } else { size };
        for piece in bytes.chunks(size) {
            match (turn, flow) {
                (Client(_), Flow::Read) => flow = tap.client_sent(piece, &mut out),
                (Server(_), Flow::Read) => flow = tap.server_sent(piece, &mut out),
                (Client(_), _) => out.to_server.extend(piece),
                (Server(_), _) => out.to_client.extend(piece),
            }
        }
    }
    (out, said)
}

fn is_unchanged(turns: &[Turn], out: &Output) -> bool {
    let side = |is_client| {
        let sent = turns.iter().filter(move |it| matches!(it, Client(_)) == is_client);
        sent.flat_map(|(Client(bytes) | Server(bytes))| bytes).copied().collect::<Vec<_>>()
    };
    out.to_server == side(true) && out.to_client == side(false)
}

fn holds(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn packet(sequence: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes()[..3], &[sequence], payload].concat()
}

fn postgres(rest: &[Turn]) -> Vec<Turn> {
    let opening = [
        Client(vec![0, 0, 0, 8, 4, 210, 22, 47]),
        Server(b"N".to_vec()),
        Client(b"\0\0\0\x10\0\x03\0\0user\0a\0\0".to_vec()),
        Server([message(b'R', &[0; 4]), message(b'Z', b"I")].concat()),
    ];
    [&opening, rest].concat()
}

fn mysql(capabilities: u32, rest: &[Turn]) -> Vec<Turn> {
    let [a, b, c, d] = capabilities.to_le_bytes();
    let greeting = [&b"\x0a8.4.0\0"[..], &[0; 13], &[a, b, 0, 2, 0, c, d], &[0; 24]].concat();
    let login = [&[a, b, c, d][..], &[0; 30]].concat();
    let opening = [
        Server(packet(0, &greeting)),
        Client(packet(1, &login)),
        Server(packet(2, &[0, 0, 0, 2, 0, 0, 0])),
    ];
    [&opening, rest].concat()
}

const PROTOCOL_41: u32 = 1 << 9;

#[test]
fn harmless_traffic_is_unchanged_in_pieces_of_any_size() {
    let rows = [
        message(b'T', &[0; 30]),
        message(b'D', b"DROP"),
        message(b'C', b"SELECT 1\0"),
        message(b'Z', b"I"),
    ];
    let eof = |sequence| packet(sequence, &[0xfe, 0, 0, 2, 0]);
    let result = [packet(1, &[1]), packet(2, b"\x03def"), eof(3), packet(4, &[0]), eof(5)];
    for turns in [
        postgres(&[
            Client(message(b'Q', b"SELECT 1\0")),
            Server(rows.concat()),
            Client(message(b'd', b"DROP")),
        ]),
        mysql(PROTOCOL_41, &[Client(packet(0, b"\x03SELECT 1")), Server(result.concat())]),
    ] {
        for size in (1..12).chain([1000]) {
            let (out, said) = play(&turns, size);
            assert!(is_unchanged(&turns, &out) && said.try_recv().is_err(), "in pieces of {size}");
        }
    }
}

#[test]
fn a_refused_statement_never_reaches_the_server() {
    let failure = Server([message(b'E', b"Mno such column\0\0"), message(b'Z', b"I")].concat());
    let no_catalog = Server(packet(1, b"\xff\x28\x04#42000no"));
    let with_attribute = b"\x03\x01\x01\x00\x01\xfe\x00\x01k\x01vDROP TABLE t";
    for turns in [
        postgres(&[Client(message(b'Q', b"DROP TABLE t\0")), failure.clone()]),
        postgres(&[
            Client([message(b'P', b"s\0DROP TABLE t\0\0\0"), message(b'S', b"")].concat()),
            failure,
        ]),
        mysql(PROTOCOL_41, &[Client(packet(0, b"\x03DROP TABLE t")), no_catalog.clone()]),
        mysql(PROTOCOL_41, &[Client(packet(0, b"\x16DROP TABLE t")), no_catalog.clone()]),
        mysql(PROTOCOL_41 | 1 << 27, &[Client(packet(0, with_attribute)), no_catalog]),
    ] {
        for size in [1, 2, 3, 7, 1000] {
            let (out, _) = play(&turns, size);
            assert!(
                !holds(&out.to_server, "DROP") && holds(&out.to_client, "the reason"),
                "{out:?}"
            );
        }
    }
}

#[test]
fn what_cannot_be_read_passes_unchanged_and_is_said_once() {
    let tls = || vec![22, 3, 1, 0, 4, 1, 2, 3, 4];
    for (turns, cause) in [
        (
            vec![Client(b"GET / HTTP/1.1\r\n\r\n".to_vec()), Server(b"HTTP/1.1 200".to_vec())],
            Unread::Foreign,
        ),
        (vec![Server(b"SSH-2.0-OpenSSH\r\n".to_vec())], Unread::Foreign),
        (
            vec![Client(vec![0, 0, 0, 8, 4, 210, 22, 47]), Server(b"S".to_vec()), Client(tls())],
            Unread::Encrypted,
        ),
        (mysql(PROTOCOL_41 | 1 << 11, &[Client(tls())]), Unread::Encrypted),
        (postgres(&[Client(b"\xffnonsense".to_vec()), Server(b"more".to_vec())]), Unread::Garbled),
        (postgres(&[Client(b"Q\0\0\0\x01more".to_vec())]), Unread::Garbled),
        (mysql(PROTOCOL_41, &[Client(packet(9, b"nonsense"))]), Unread::Garbled),
    ] {
        for size in [1, 5, 1000] {
            let (out, said) = play(&turns, size);
            assert!(is_unchanged(&turns, &out), "{out:?}");
            assert_eq!(said.try_iter().collect::<Vec<_>>(), [cause]);
        }
    }
}

#[test]
fn a_statement_of_any_length_is_held_only_up_to_the_limit() {
    let start = [&b"Q\x7f\xff\xff\xff"[..], &vec![b' '; MAX_STATEMENT_BYTES]].concat();
    let turns = postgres(&[Client(start)]);
    let (out, said) = play(&turns, 1 << 20);
    assert!(out.to_server.len() > MAX_STATEMENT_BYTES);
    assert_eq!(said.try_recv(), Ok(Unread::LongStatement));
}

#[test]
fn no_change_of_one_byte_panics() {
    let ready = Server(
        [message(b'3', b""), message(b'D', &[0, 1, 0, 0, 0, 1, 7]), message(b'Z', b"T")].concat(),
    );
    let bind = [
        message(b'P', b"\0DROP\0\0\0"),
        message(b'B', &[0; 8]),
        message(b'E', &[0; 5]),
        message(b'S', b""),
    ];
    let rows = [
        packet(1, &[1]),
        packet(2, b"\x03def"),
        packet(3, b"\x06server"),
        packet(4, &[0xfe, 0, 0, 2, 0, 0, 0]),
    ];
    let execute = Client(packet(0, &[0x17, 0xff, 0xff, 0xff, 0xff]));
    for turns in [
        postgres(&[Client(bind.concat()), ready.clone(), Client(message(b'Q', b"DROP\0")), ready]),
        mysql(
            PROTOCOL_41 | 1 << 24,
            &[
                Client(packet(0, b"\x16DROP")),
                Server(rows.concat()),
                execute,
                Server(rows.concat()),
            ],
        ),
    ] {
        for turn in 0..turns.len() {
            let (Client(bytes) | Server(bytes)) = &turns[turn];
            for (at, value) in
                (0..bytes.len()).flat_map(|at| [0, 1, 4, 0xfb, 0xfe, 0xff].map(|it| (at, it)))
            {
                let mut changed = turns.clone();
                let (Client(bytes) | Server(bytes)) = &mut changed[turn];
                bytes[at] = value;
                let (out, _) = play(&changed, 3);
                assert!(out.to_server.len() + out.to_client.len() < 1 << 14);
            }
        }
    }
}
