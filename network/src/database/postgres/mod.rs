//! PostgreSQL's protocol, version 3.
//!
//! A refused statement is swapped for one that fails, and the server's error for the reason. So
//! the server itself aborts the transaction and skips the rest of a pipeline, as after any error.

mod catalog;
mod messages;
mod server;

use std::collections::{HashMap, HashSet};

use edward_core::database::{Catalog, Change, Dialect, Fact, Name, Syntax};

use self::messages::{error, header, message, parse, strings};
use super::frames::Frames;
use super::{Examiner, MAX_PREPARED, MAX_STATEMENT_BYTES, Unread, opens_transaction, read};
use crate::relay::{Flow, Output};

const CANCEL_REQUEST: u32 = 80_877_102;
const SSL_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;
const MAX_STARTUP_BYTES: usize = 10_004;
/// Enough for the names in a `Bind`, and for any message of the server that is read.
const MAX_HEAD_BYTES: usize = 8192;
/// After this many calls in a row that made no table, those of a connection are not followed.
const MAX_IDLE_CALLS: usize = 16;
const CLIENT_TAGS: &[u8] = b"BCDEFHPQSXcdfp";
const FAILS: &str = "SELECT refused_by_edward";

/// Whether a connection starts as PostgreSQL's does. `None` where it is too early to tell.
pub fn is_opening(start: &[u8]) -> Option<bool> {
    let Some((length, code)) = opening(start) else {
        return start.iter().take(2).any(|&byte| byte != 0).then_some(false);
    };
    Some(match code {
        SSL_REQUEST | GSS_REQUEST => length == 8,
        CANCEL_REQUEST => (9..=MAX_STARTUP_BYTES).contains(&length),
        _ => (9..=MAX_STARTUP_BYTES).contains(&length) && code >> 16 == 3,
    })
}

fn opening(bytes: &[u8]) -> Option<(usize, u32)> {
    let (length, rest) = bytes.split_first_chunk()?;
    Some((u32::from_be_bytes(*length) as usize, u32::from_be_bytes(*rest.first_chunk()?)))
}

fn fatal(line: &str) -> Vec<u8> {
    error("FATAL", line)
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Opening,
    /// The server answers a request for encryption with one byte.
    Negotiating,
    Authenticating,
    Working,
}

/// The messages of the extended protocol since the last `Sync`.
#[derive(Default)]
struct Batch {
    unanswered: usize,
    /// A `Sync` would now end a transaction of the client's.
    has_portal: bool,
    /// The server skips all up to the next `Sync`.
    has_failed: bool,
    /// The statement that was just parsed, and what was asked for it.
    fresh: Option<(Vec<u8>, Catalog)>,
}

/// A question to the server that the client does not see.
struct Probe {
    purpose: Purpose,
    ends_with_sync: bool,
    closes: u8,
    rows: Vec<Vec<String>>,
    error: Option<Vec<u8>>,
}

enum Purpose {
    /// For the message that is held.
    Statement,
    /// For the client's script, with the server's first `ReadyForQuery` held back.
    Script(Vec<Change>),
    /// For what a statement has made, with its `ReadyForQuery` held back.
    Made,
}

/// What statements may have made, until the server says.
#[derive(Default)]
struct Awaited {
    names: Vec<Name>,
    ids_before: HashSet<String>,
    /// The statements that run code, and the newest relation before them.
    code: Option<(String, u32)>,
    /// On a server that cannot be asked, these hold if the transaction ends well.
    facts: Vec<Fact>,
}

#[derive(Default)]
pub struct Postgres {
    client: Frames,
    server: Frames,
    phase: Phase,
    /// The opening message so far, which is passed on as it comes.
    opening: Vec<u8>,
    database: Option<String>,
    traits: server::Traits,
    /// How many `ReadyForQuery` are due.
    due: usize,
    /// The server ignores these if that `Execute` started a `COPY`.
    syncs_since_execute: Option<usize>,
    is_in_transaction: bool,
    batch: Batch,
    /// What the message at the head of `client` does, while it waits for the server.
    held: Option<Vec<Change>>,
    probe: Option<Probe>,
    /// It takes the place of the server's next error.
    refusal: Option<Vec<u8>>,
    prepared: HashMap<Vec<u8>, Vec<Change>>,
    awaited: Awaited,
    /// The newest relation, as of the server's last answer.
    newest: Option<u32>,
    idle_calls: usize,
}

impl Postgres {
    pub fn after(passed: Vec<u8>) -> Self {
        Self { opening: passed, ..Self::default() }
    }

    pub fn wants_client(&self) -> bool {
        self.held.is_none() && self.probe.is_none()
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
        match self.phase {
            Phase::Opening => return self.read_opening(examiner, out),
            Phase::Negotiating if self.client.unread().is_empty() => return Flow::Read,
            Phase::Negotiating => return self.give_up(Unread::Garbled, examiner, out),
            Phase::Authenticating | Phase::Working => {}
        }
        while let Some((tag, length)) =
            header(self.client.unread()).filter(|_| self.probe.is_none())
        {
            if length < 5 || !CLIENT_TAGS.contains(&tag) {
                return self.give_up(Unread::Garbled, examiner, out);
            }
            let wanted = length.min(match tag {
                b'Q' | b'P' => MAX_STATEMENT_BYTES,
                b'B' | b'C' => MAX_HEAD_BYTES,
                _ => 5,
            });
            if self.client.unread().len() < wanted {
                break;
            }
            let held = self.held.take();
            let is_new = held.is_none();
            let changes =
                held.unwrap_or_else(|| self.changes_of(tag, wanted, wanted < length, examiner));
            if !changes.iter().any(Change::needs_catalog) {
                self.pass(tag, length, out);
            } else if let Some((_, catalog)) = self.batch.fresh.take().filter(|_| tag == b'B') {
                self.await_outcome(&changes, &catalog);
                self.pass(tag, length, out);
            } else if self.due > 0 || (self.batch.unanswered > 0 && !self.batch.has_failed) {
                if is_new && self.batch.unanswered > 0 {
                    out.to_server.extend(message(b'H', &[]));
                }
                self.held = Some(changes);
                break;
            } else if self.batch.has_failed {
                self.client.skip(length);
            } else if self.traits.can_be_asked() {
                self.ask(Purpose::Statement, &changes, out);
                self.held = Some(changes);
            } else {
                self.conclude(changes, None, examiner, out);
            }
        }
        Flow::Read
    }

    fn read_opening(&mut self, examiner: &mut dyn Examiner, out: &mut Output) -> Flow {
        loop {
            let known = opening(&self.opening);
            let length = known.map_or(8, |(length, _)| length);
            if is_opening(&self.opening) == Some(false) {
                return self.give_up(Unread::Garbled, examiner, out);
            }
            let count = self.client.unread().len().min(length - self.opening.len());
            self.opening.extend(&self.client.unread()[..count]);
            self.client.pass(count, &mut out.to_server);
            match known {
                _ if self.opening.len() < length => return Flow::Read,
                Some(_) => break,
                None => {}
            }
        }
        let whole = std::mem::take(&mut self.opening);
        let words: Vec<_> = strings(&whole[8..]).collect();
        let setting = |name: &[u8]| words.chunks_exact(2).find(|it| it[0] == name).map(|it| it[1]);
        match opening(&whole) {
            Some((_, SSL_REQUEST | GSS_REQUEST)) => self.phase = Phase::Negotiating,
            Some((_, CANCEL_REQUEST)) => return self.pass_rest(out),
            // Kafka's request for metadata starts with the same eight bytes.
            _ if setting(b"user").is_none() => return self.give_up(Unread::Foreign, examiner, out),
            _ => {
                if let Err(line) = examiner.connects(Dialect::Postgres) {
                    out.to_client.extend(fatal(&line));
                    return Flow::Close;
                }
                let database = setting(b"database").or(setting(b"user"));
                self.database = database.map(|it| String::from_utf8_lossy(it).into_owned());
                self.traits.replicates = setting(b"replication").is_some();
                (self.phase, self.due) = (Phase::Authenticating, 1);
            }
        }
        self.read_client(examiner, out)
    }

    fn changes_of(
        &mut self,
        tag: u8,
        length: usize,
        is_cut: bool,
        examiner: &mut dyn Examiner,
    ) -> Vec<Change> {
        let mut parts = strings(&self.client.unread()[5..length]);
        let mut next = || parts.next().unwrap_or_default();
        let syntax =
            Syntax { dialect: Dialect::Postgres, backslash_escapes: self.traits.backslash_escapes };
        let mut changes = match tag {
            b'Q' => read(next(), is_cut, syntax, examiner),
            b'P' => {
                let (name, text) = (next(), next());
                self.prepared.remove(name);
                read(text, is_cut, syntax, examiner)
            }
            b'B' => {
                let (_portal, name) = (next(), next());
                self.batch.fresh.take_if(|(fresh, _)| fresh != name);
                self.prepared.get(name).cloned().unwrap_or_default()
            }
            b'C' => {
                next().strip_prefix(b"S").map(|name| self.prepared.remove(name));
                Vec::new()
            }
            _ => Vec::new(),
        };
        if self.idle_calls >= MAX_IDLE_CALLS {
            changes.retain(|it| !matches!(it, Change::Runs(_)));
        }
        if changes.contains(&Change::RollsBack) || changes.contains(&Change::RollsBackToSavepoint) {
            self.awaited.facts.clear();
        }
        changes
    }

    fn pass(&mut self, tag: u8, length: usize, out: &mut Output) {
        self.client.pass(length, &mut out.to_server);
        self.count(tag);
    }

    /// Keeps track of what the server owes for a message that it was sent.
    fn count(&mut self, tag: u8) {
        match tag {
            b'Q' | b'F' if self.batch.has_failed => {}
            b'Q' | b'F' | b'S' => {
                let syncs = self.syncs_since_execute.filter(|_| tag == b'S');
                self.syncs_since_execute = syncs.map(|count| count + 1);
                self.batch = Batch::default();
                self.due += 1;
            }
            b'P' | b'B' | b'D' | b'C' | b'E' => {
                self.batch.unanswered += 1;
                self.batch.has_portal |= matches!(tag, b'B' | b'E');
                if tag == b'E' {
                    (self.syncs_since_execute, self.batch.fresh) = (Some(0), None);
                }
            }
            b'c' | b'f' => {
                if let Some(ignored @ 1..) = self.syncs_since_execute.take() {
                    self.due = self.due.saturating_sub(ignored);
                    self.batch.has_portal = true;
                }
            }
            _ => {}
        }
    }

    fn ask(&mut self, purpose: Purpose, changes: &[Change], out: &mut Output) {
        let ends_with_sync = !self.batch.has_portal;
        out.to_server.extend(catalog::request(changes, &self.awaited));
        out.to_server.extend(message(if ends_with_sync { b'S' } else { b'H' }, &[]));
        self.probe =
            Some(Probe { purpose, ends_with_sync, closes: 0, rows: Vec::new(), error: None });
    }

    /// Sends on the message at the head of `client`, or one that fails in its place.
    fn conclude(
        &mut self,
        changes: Vec<Change>,
        answer: Option<Catalog>,
        examiner: &mut dyn Examiner,
        out: &mut Output,
    ) {
        let Some((tag, length)) = header(self.client.unread()) else { return };
        let catalog = answer.unwrap_or_else(|| {
            Catalog::presumed(
                &changes,
                Dialect::Postgres,
                &examiner.address(),
                self.database.as_deref(),
            )
        });
        if let Err(line) = examiner.judge(&changes, &catalog) {
            return self.fail(error("ERROR", &line), opens_transaction(&changes), out);
        }
        if tag == b'P' {
            let name = strings(&self.client.unread()[5..]).next().unwrap_or_default().to_vec();
            if self.prepared.len() < MAX_PREPARED && name.len() < MAX_HEAD_BYTES {
                self.prepared.insert(name.clone(), changes);
            }
            self.batch.fresh = Some((name, catalog));
        } else {
            self.await_outcome(&changes, &catalog);
        }
        self.pass(tag, length, out);
    }

    fn fail(&mut self, error: Vec<u8>, opens_transaction: bool, out: &mut Output) {
        let Some((tag, length)) = header(self.client.unread()) else { return };
        let name = strings(&self.client.unread()[5..]).next().filter(|_| tag == b'P');
        let begin = if opens_transaction { "BEGIN; " } else { "" };
        out.to_server.extend(match tag {
            b'Q' => message(b'Q', &[begin.as_bytes(), FAILS.as_bytes(), b"\0"]),
            _ => parse(name.unwrap_or(catalog::NAME), FAILS),
        });
        self.client.skip(length);
        self.count(if tag == b'Q' { b'Q' } else { b'P' });
        self.refusal = Some(error);
    }

    fn await_outcome(&mut self, changes: &[Change], catalog: &Catalog) {
        let Awaited { names, ids_before, code, facts } = &mut self.awaited;
        if !self.traits.can_be_asked() {
            facts.extend(catalog.presumed_facts(changes, |_| false));
            return facts.truncate(super::MAX_CATALOG_ENTRIES);
        }
        // A presumed catalog has other ids, so afterwards everything would seem new.
        if !catalog.server.starts_with(catalog::SERVER) {
            return;
        }
        for change in changes {
            if let (Change::Runs(text), Some(newest)) = (change, self.newest)
                && self.idle_calls < MAX_IDLE_CALLS
            {
                code.get_or_insert((String::new(), newest)).0.push_str(text);
                self.idle_calls += 1;
            }
        }
        names.extend(changes.iter().filter_map(|change| match change {
            Change::Creates { name, is_temporary: false, .. }
            | Change::Renames { to: name, .. } => Some(name.clone()),
            _ => None,
        }));
        if !names.is_empty() {
            ids_before.extend(catalog.entries.iter().map(|entry| entry.id.clone()));
        }
    }

    fn give_up(&mut self, cause: Unread, examiner: &mut dyn Examiner, out: &mut Output) -> Flow {
        if let Err(line) = examiner.cannot_read(cause) {
            out.to_client.extend(fatal(&line));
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
