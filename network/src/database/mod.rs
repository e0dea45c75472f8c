//! Reads the statements on a connection to PostgreSQL or MySQL, and holds back those that are refused.
//!
//! Whose a table is cannot be told from its name. So before a statement that makes, renames or
//! destroys something, the tap asks the server on the client's own connection what the names mean
//! there, and keeps the answer from the client. Everything else passes as it comes.

mod frames;
mod mysql;
mod postgres;
#[cfg(test)]
mod tests;

use edward_core::database::{Catalog, Change, Dialect, Fact, Harm, Syntax};

use self::mysql::MySql;
use self::postgres::Postgres;
use crate::relay::{Flow, Output, Tap};

/// Of a longer statement, only this much is read. It is the size of MySQL's longest packet.
pub const MAX_STATEMENT_BYTES: usize = (1 << 24) - 1;
/// On one connection. Any more are judged only when they are prepared.
const MAX_PREPARED: usize = 1024;
const MAX_CATALOG_ENTRIES: usize = 100_000;

/// The line for the client, where something must not go ahead.
pub type Clearance = Result<(), String>;

/// Why a connection, or a part of it, is not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unread {
    Encrypted,
    Compressed,
    Garbled,
    /// It never showed itself to be a database's, so this may be no news.
    Foreign,
    /// The same, and it starts with TLS.
    ForeignTls,
    LongStatement,
}

/// Decides for one connection.
pub trait Examiner: Send {
    /// The connection has shown its protocol, and no password has been sent yet.
    fn connects(&mut self, dialect: Dialect) -> Clearance;
    fn cannot_read(&mut self, cause: Unread) -> Clearance;
    /// All that the client is going to do, where its arguments and files tell.
    fn script(&mut self) -> Vec<Change>;
    fn judge_script(&mut self, changes: &[Change], catalog: &Catalog) -> Clearance;
    fn read(&mut self, text: &str, syntax: Syntax) -> Vec<Change>;
    fn judge(&mut self, changes: &[Change], catalog: &Catalog) -> Clearance;
    fn learn(&mut self, fact: Fact);
    /// What to call a server that does not say who it is.
    fn address(&self) -> String;
}

/// Finds out which protocol a connection speaks, and then reads that.
pub struct DatabaseTap<E> {
    examiner: E,
    protocol: Protocol,
}

enum Protocol {
    /// With the bytes that the client has sent so far, which are too few to tell.
    Unknown(Vec<u8>),
    Postgres(Box<Postgres>),
    MySql(Box<MySql>),
}

impl<E: Examiner> DatabaseTap<E> {
    pub fn new(examiner: E) -> Self {
        Self { examiner, protocol: Protocol::Unknown(Vec::new()) }
    }
}

impl<E: Examiner> Tap for DatabaseTap<E> {
    fn client_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow {
        let seen = match &mut self.protocol {
            Protocol::Postgres(it) => return it.client_sent(bytes, &mut self.examiner, out),
            Protocol::MySql(it) => return it.client_sent(bytes, &mut self.examiner, out),
            Protocol::Unknown(seen) => seen,
        };
        let start: Vec<u8> = seen.iter().chain(bytes).take(8).copied().collect();
        match postgres::is_opening(&start) {
            Some(true) => {
                self.protocol = Protocol::Postgres(Box::new(Postgres::after(std::mem::take(seen))));
                self.client_sent(bytes, out)
            }
            // Another protocol may be waiting for an answer to these, so they are not held.
            None => {
                *seen = start;
                out.to_server.extend(bytes);
                Flow::Read
            }
            Some(false) => {
                let is_tls = start.starts_with(&[22, 3]);
                match self.examiner.cannot_read(if is_tls {
                    Unread::ForeignTls
                } else {
                    Unread::Foreign
                }) {
                    Ok(()) => out.to_server.extend(bytes),
                    Err(_) => return Flow::Close,
                }
                Flow::PassRest
            }
        }
    }

    fn server_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow {
        match &mut self.protocol {
            Protocol::Postgres(it) => it.server_sent(bytes, &mut self.examiner, out),
            Protocol::MySql(it) => it.server_sent(bytes, &mut self.examiner, out),
            Protocol::Unknown(seen) if seen.is_empty() && mysql::is_greeting(bytes) => {
                self.protocol = Protocol::MySql(Box::default());
                if let Err(line) = self.examiner.connects(Dialect::MySql) {
                    out.to_client.extend(mysql::refusal_to_connect(&line));
                    return Flow::Close;
                }
                self.server_sent(bytes, out)
            }
            // MySQL turns a client away with an error in place of its greeting.
            Protocol::Unknown(_) if matches!(bytes, [_, _, 0, 0, 0xff, ..]) => {
                out.to_client.extend(bytes);
                Flow::PassRest
            }
            Protocol::Unknown(_) => match self.examiner.cannot_read(Unread::Foreign) {
                Ok(()) => {
                    out.to_client.extend(bytes);
                    Flow::PassRest
                }
                Err(_) => Flow::Close,
            },
        }
    }

    fn wants_client(&self) -> bool {
        match &self.protocol {
            Protocol::Unknown(_) => true,
            Protocol::Postgres(it) => it.wants_client(),
            Protocol::MySql(it) => it.wants_client(),
        }
    }
}

/// What a statement does. Where only its start is at hand, its condition may lie in the rest.
fn read(text: &[u8], is_cut: bool, syntax: Syntax, examiner: &mut dyn Examiner) -> Vec<Change> {
    let mut changes = examiner.read(&String::from_utf8_lossy(text), syntax);
    if is_cut {
        let _ = examiner.cannot_read(Unread::LongStatement);
        changes.pop_if(|last| {
            matches!(last, Change::Destroys { harm: Harm::DeleteAll | Harm::UpdateAll, .. })
        });
    }
    changes
}

/// Whether the text starts a transaction and leaves it open.
fn opens_transaction(changes: &[Change]) -> bool {
    let bounds = [Change::Begins, Change::Commits, Change::RollsBack];
    let last = changes.iter().rfind(|change| bounds.contains(change));
    last == Some(&Change::Begins)
}
