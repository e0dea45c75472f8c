//! The protocol of MySQL and MariaDB.
//!
//! There an error leaves a transaction as it was, so the tap itself sees to it that one in which a
//! statement was refused can only be rolled back.

mod catalog;
mod packets;
mod server;

use std::collections::{HashMap, HashSet, VecDeque};

use edward_core::database::{Change, Dialect, Syntax};

use self::catalog::{Answer, Lesson};
use self::packets::{Reader, error, header, packet};
use super::frames::Frames;
use super::{Examiner, MAX_PREPARED, MAX_STATEMENT_BYTES, Unread, opens_transaction, read};
use crate::relay::{Flow, Output};

const QUIT: u8 = 0x01;
const QUERY: u8 = 0x03;
const FIELD_LIST: u8 = 0x04;
const PROCESS_INFO: u8 = 0x0a;
const CHANGE_USER: u8 = 0x11;
const BINLOG_DUMP: u8 = 0x12;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const SEND_LONG_DATA: u8 = 0x18;
const CLOSE: u8 = 0x19;
const FETCH: u8 = 0x1c;
const BINLOG_DUMP_GTID: u8 = 0x1e;
const RESET_CONNECTION: u8 = 0x1f;
const BULK_EXECUTE: u8 = 0xfa;
/// MariaDB's id for the statement that was prepared last.
const LAST_PREPARED: usize = u32::MAX as usize;

/// A packet of this length is continued by the next.
const FULL: usize = MAX_STATEMENT_BYTES;
const MAX_GREETING_BYTES: usize = 1024;
const ROLLED_BACK: &str =
    "edward: the transaction was rolled back, because one of its statements had been refused";

pub fn is_greeting(bytes: &[u8]) -> bool {
    matches!(bytes, [_, 0..4, 0, 0, 10, b' '..=b'~', ..])
}

pub fn refusal_to_connect(line: &str) -> Vec<u8> {
    error(0, line)
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Greeting,
    Login,
    Working,
}

/// What the server owes for one command.
enum Due {
    /// Packets up to an OK or an error. After the first login, the client's script is judged.
    Login {
        is_first: bool,
    },
    OnePacket,
    /// Rows up to an EOF.
    Rows,
    Prepared(Vec<Change>),
    Results(VecDeque<Vec<Lesson>>),
    /// The client does not see these.
    Hidden(Purpose),
}

enum Purpose {
    /// The catalog for the command that is held.
    Command,
    /// The catalog for the client's script, with the packet that ends its login.
    Script(Vec<Change>, Vec<u8>),
    /// To start or end a transaction.
    Transaction,
}

/// A transaction in which a statement was refused.
struct Doom {
    /// A savepoint was set since, and going back to that one does not undo the refusal.
    has_savepoint: bool,
}

#[derive(Default)]
pub struct MySql {
    client: Frames,
    server: Frames,
    phase: Phase,
    capabilities: u32,
    status: u16,
    due: VecDeque<Due>,
    progress: server::Progress,
    /// The client's last packet was full.
    is_continued: bool,
    /// The client sends a file, up to an empty packet.
    is_sending_file: bool,
    /// The answer to a refused command of which more packets are to come.
    refusal: Option<String>,
    /// What the command at the head of `client` does, while it waits for the server.
    held: Option<Vec<Change>>,
    doom: Option<Doom>,
    prepared: HashMap<usize, Vec<Change>>,
    /// The ids of this session's temporary tables, which the server does not list.
    temporary: HashSet<String>,
}

impl MySql {
    pub fn wants_client(&self) -> bool {
        self.held.is_none()
    }

    pub fn client_sent(
        &mut self,
        bytes: &[u8],
        examiner: &mut dyn Examiner,
        out: &mut Output,
    ) -> Flow {
        self.client.push(bytes, &mut out.to_server);
        self.read_client(examiner, out)
    }

    fn read_client(&mut self, examiner: &mut dyn Examiner, out: &mut Output) -> Flow {
        while let Some((length, sequence)) = header(self.client.unread()) {
            let is_command = sequence == 0 && !self.is_continued && !self.is_sending_file;
            let first = self.client.unread().get(4).copied();
            let is_text = is_command && matches!(first, Some(QUERY | PREPARE));
            let wanted = if is_text { length } else { length.min(5) };
            let Some(payload) = self.client.unread().get(4..4 + wanted) else { break };
            if self.phase == Phase::Login {
                let asked = Reader(payload).fixed(4).unwrap_or_default() as u32;
                match asked {
                    _ if asked & packets::SSL != 0 => {
                        return self.give_up(Unread::Encrypted, examiner, out);
                    }
                    _ if asked & packets::PROTOCOL_41 == 0 => {
                        return self.give_up(Unread::Garbled, examiner, out);
                    }
                    _ if asked & (packets::COMPRESS | packets::ZSTD) != 0 => {
                        return self.give_up(Unread::Compressed, examiner, out);
                    }
                    _ => {
                        (self.capabilities, self.phase) =
                            (self.capabilities & asked, Phase::Working)
                    }
                }
                self.due.push_back(Due::Login { is_first: true });
                self.pass(length, out);
                continue;
            }
            let is_expected = self.is_continued || !self.due.is_empty();
            if self.phase == Phase::Greeting
                || (is_command && length == 0)
                || !(is_command || is_expected)
            {
                return self.give_up(Unread::Garbled, examiner, out);
            }
            if !is_command {
                self.is_sending_file &= length > 0 || self.is_continued;
                match self.refusal.take() {
                    Some(line) => self.refuse(line, out),
                    None => self.pass(length, out),
                }
                continue;
            }
            if matches!(first, Some(BINLOG_DUMP | BINLOG_DUMP_GTID)) {
                return self.pass_rest(out);
            }
            let command = first.unwrap_or_default();
            let held = self.held.take();
            let changes = held.unwrap_or_else(|| self.changes_of(command, wanted, examiner));
            let concerns_doom = self.doom.is_some() && !changes.is_empty() && command != PREPARE;
            let needs_catalog = changes.iter().any(Change::needs_catalog);
            if (needs_catalog || concerns_doom) && !self.due.is_empty() {
                self.held = Some(changes);
                break;
            }
            let destroys = changes.iter().any(Change::may_destroy);
            if needs_catalog && (destroys || !concerns_doom || !changes.contains(&Change::Commits))
            {
                self.ask(&catalog::query(&changes), Purpose::Command, out);
                self.held = Some(changes);
                break;
            }
            self.send(changes, None, out);
        }
        Flow::Read
    }

    fn changes_of(
        &mut self,
        command: u8,
        length: usize,
        examiner: &mut dyn Examiner,
    ) -> Vec<Change> {
        let payload = &self.client.unread()[5..4 + length];
        let backslash_escapes = self.status & packets::NO_BACKSLASH_ESCAPES == 0;
        let syntax = Syntax { dialect: Dialect::MySql, backslash_escapes };
        let id = Reader(payload).fixed(4).unwrap_or_default();
        match command {
            QUERY if self.capabilities & packets::QUERY_ATTRIBUTES != 0 => read(
                packets::after_attributes(payload).unwrap_or(payload),
                length == FULL,
                syntax,
                examiner,
            ),
            QUERY => read(payload, length == FULL, syntax, examiner),
            PREPARE => {
                let changes = read(payload, length == FULL, syntax, examiner);
                self.prepared.insert(LAST_PREPARED, changes.clone());
                changes
            }
            EXECUTE | BULK_EXECUTE => self.prepared.get(&id).cloned().unwrap_or_default(),
            CLOSE => {
                self.prepared.remove(&id);
                Vec::new()
            }
            CHANGE_USER | RESET_CONNECTION => {
                (self.doom, self.temporary, self.prepared) = Default::default();
                Vec::new()
            }
            _ => Vec::new(),
        }
    }

    fn ask(&mut self, text: &str, purpose: Purpose, out: &mut Output) {
        let has_attributes = self.capabilities & packets::QUERY_ATTRIBUTES != 0;
        let command: &[u8] = if has_attributes { &[QUERY, 0, 1] } else { &[QUERY] };
        // One that is cut short fails, and then all that it asks about is presumed to exist.
        let text = if text.len() + command.len() < FULL { text } else { "/* edward */ SELECT" };
        out.to_server.extend(packet(0, &[command, text.as_bytes()]));
        self.due.push_back(Due::Hidden(purpose));
    }

    /// Judges the command that is held, now that the server has answered.
    fn conclude(&mut self, rows: &[[String; 4]], examiner: &mut dyn Examiner, out: &mut Output) {
        let Some(changes) = self.held.take() else { return };
        let answer = Answer::new(rows, &changes, &self.temporary, examiner.address());
        let Err(line) = examiner.judge(&changes, &answer.catalog) else {
            return self.send(changes, Some(answer), out);
        };
        let is_open = self.status & packets::IN_TRANSACTION != 0;
        let would_open =
            self.status & packets::AUTOCOMMIT == 0 && !changes.contains(&Change::Commits);
        let begins = opens_transaction(&changes);
        if begins && !is_open {
            self.ask("BEGIN", Purpose::Transaction, out);
        }
        if is_open || would_open || begins {
            self.doom.get_or_insert(Doom { has_savepoint: false });
        }
        self.refuse(line, out);
    }

    /// Sends on the command at the head of `client`, unless it would commit what is doomed.
    fn send(&mut self, changes: Vec<Change>, answer: Option<Answer>, out: &mut Output) {
        let Some((length, _)) = header(self.client.unread()) else { return };
        let command = self.client.unread()[4];
        for change in changes.iter().filter(|_| command != PREPARE) {
            let Some(doom) = &mut self.doom else { break };
            match change {
                Change::Savepoint => doom.has_savepoint = true,
                Change::RollsBackToSavepoint if !doom.has_savepoint => self.doom = None,
                Change::RollsBack => self.doom = None,
                Change::Commits => {
                    self.doom = None;
                    self.status &= !packets::IN_TRANSACTION;
                    self.ask("ROLLBACK", Purpose::Transaction, out);
                    return self.refuse(ROLLED_BACK.to_owned(), out);
                }
                _ => {}
            }
        }
        self.due.extend(match command {
            QUERY | EXECUTE | BULK_EXECUTE | PROCESS_INFO => {
                let lessons = answer.map(|it| it.lessons(&changes, &mut self.temporary));
                Some(Due::Results(lessons.unwrap_or_default().into()))
            }
            PREPARE => Some(Due::Prepared(changes)),
            FIELD_LIST | FETCH => Some(Due::Rows),
            CHANGE_USER => Some(Due::Login { is_first: false }),
            QUIT | CLOSE | SEND_LONG_DATA => None,
            _ => Some(Due::OnePacket),
        });
        self.pass(length, out);
    }

    fn remember(&mut self, id: usize, changes: Vec<Change>) {
        if !changes.is_empty() && self.prepared.len() < MAX_PREPARED {
            self.prepared.insert(id, changes);
        }
    }

    fn pass(&mut self, length: usize, out: &mut Output) {
        self.client.pass(4 + length, &mut out.to_server);
        self.is_continued = length == FULL;
    }

    /// Drops the packet at the head of `client`, and answers if it is its command's last.
    fn refuse(&mut self, line: String, out: &mut Output) {
        let Some((length, sequence)) = header(self.client.unread()) else { return };
        self.client.skip(4 + length);
        self.is_continued = length == FULL;
        if self.is_continued {
            self.refusal = Some(line);
        } else {
            out.to_client.extend(error(sequence.wrapping_add(1), &line));
        }
    }

    fn give_up(&mut self, cause: Unread, examiner: &mut dyn Examiner, out: &mut Output) -> Flow {
        if let Err(line) = examiner.cannot_read(cause) {
            out.to_client.extend(error(2, &line));
            return Flow::Close;
        }
        self.pass_rest(out)
    }

    fn pass_rest(&mut self, out: &mut Output) -> Flow {
        self.client.pass_all(&mut out.to_server);
        self.server.pass_all(&mut out.to_client);
        Flow::PassRest
    }
}
