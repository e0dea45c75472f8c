//! Any bytes from either side, after the opening of either protocol, give no panic and no flood.

#![no_main]

use edward_core::database::{Catalog, Change, Dialect, Fact, Syntax};
use edward_network::database::{Clearance, DatabaseTap, Examiner, Unread};
use edward_network::relay::{Flow, Output, Tap};

const POSTGRES: [(bool, &[u8]); 2] = [
    (true, b"\0\0\0\x10\0\x03\0\0user\0a\0\0"),
    (false, b"S\0\0\0\x16server_version\x0017\0S\0\0\0\x1csession_authorization\0a\0Z\0\0\0\x05I"),
];
const MYSQL: [(bool, &[u8]); 3] = [
    (false, b"\x17\0\0\0\x0a8\0.............\0\x02\0\x02\0\0\0"),
    (true, b"\x05\0\0\x01\0\x02\0\0\0"),
    (false, b"\x07\0\0\x02\0\0\0\x02\0\0\0"),
];

/// Refuses every other time.
struct Fickle(bool);

impl Examiner for Fickle {
    fn connects(&mut self, _: Dialect) -> Clearance {
        Ok(())
    }

    fn cannot_read(&mut self, _: Unread) -> Clearance {
        Ok(())
    }

    fn script(&mut self) -> Vec<Change> {
        Vec::new()
    }

    fn judge_script(&mut self, changes: &[Change], catalog: &Catalog) -> Clearance {
        self.judge(changes, catalog)
    }

    fn read(&mut self, text: &str, syntax: Syntax) -> Vec<Change> {
        edward_policy::sql::changes(text, syntax)
    }

    fn judge(&mut self, _: &[Change], _: &Catalog) -> Clearance {
        self.0 = !self.0;
        if self.0 { Ok(()) } else { Err(String::new()) }
    }

    fn learn(&mut self, _: Fact) {}

    fn address(&self) -> String {
        String::new()
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for opening in [&POSTGRES[..], &MYSQL, &[]] {
        // `~` passes the turn to the other side.
        let turns = bytes.split(|&byte| byte == b'~').enumerate().map(|(at, it)| (at % 2 == 0, it));
        let (mut tap, mut out) = (DatabaseTap::new(Fickle(false)), Output::default());
        for (is_client, bytes) in opening.iter().copied().chain(turns).filter(|it| !it.1.is_empty())
        {
            let flow = if is_client {
                tap.client_sent(bytes, &mut out)
            } else {
                tap.server_sent(bytes, &mut out)
            };
            if flow != Flow::Read {
                break;
            }
        }
        assert!(out.to_client.len() <= 1024 + 32 * bytes.len());
    }
});
