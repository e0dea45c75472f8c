//! What the server sends: answers to the client, which pass, and answers to the tap, which do not.

use std::collections::HashSet;

use edward_core::database::{Catalog, Change, Dialect, Fact, Form};

use super::messages::{header, message, row, strings};
use super::{MAX_HEAD_BYTES, Phase, Postgres, Probe, Purpose, catalog, fatal};
use crate::database::{Examiner, MAX_CATALOG_ENTRIES, Unread};
use crate::relay::{Flow, Output};

/// Each of these is the last answer to a `Parse`, `Bind`, `Close`, `Describe` or `Execute`.
const COMPLETIONS: &[u8] = b"123TnCIs";
const OLDEST_VERSION: u32 = 10;

/// What a server has said of itself.
#[derive(Default)]
pub struct Traits {
    pub backslash_escapes: bool,
    pub replicates: bool,
    is_recent: bool,
    has_roles: bool,
    /// It only speaks the protocol, as CockroachDB does, and gives a version of its own too.
    is_other_product: bool,
}

impl Traits {
    /// A question that fails would abort the client's transaction.
    pub fn can_be_asked(&self) -> bool {
        self.is_recent && self.has_roles && !self.is_other_product && !self.replicates
    }

    fn note(&mut self, name: &[u8], value: &[u8]) {
        match name {
            b"standard_conforming_strings" => self.backslash_escapes = value == b"off",
            b"session_authorization" => self.has_roles = true,
            b"server_version" => {
                let text = String::from_utf8_lossy(value);
                let major = text.split(|it: char| !it.is_ascii_digit()).next();
                self.is_recent = major.and_then(|it| it.parse().ok()) >= Some(OLDEST_VERSION);
            }
            _ => self.is_other_product |= name.ends_with(b"_version"),
        }
    }
}

impl Postgres {
    pub fn server_sent(
        &mut self,
        bytes: &[u8],
        examiner: &mut dyn Examiner,
        out: &mut Output,
    ) -> Flow {
        self.server.push(bytes, &mut out.to_client);
        match (self.phase, self.server.unread()) {
            (Phase::Authenticating | Phase::Working, _) | (_, []) => {}
            (Phase::Negotiating, b"N") => {
                self.server.pass(1, &mut out.to_client);
                self.phase = Phase::Opening;
            }
            (Phase::Negotiating, b"S" | b"G") => {
                if let Err(line) = examiner.connects(Dialect::Postgres) {
                    out.to_client.extend(fatal(&line));
                    return Flow::Close;
                }
                return self.give_up(Unread::Encrypted, examiner, out);
            }
            // It has no room for the client, and ends the connection.
            (_, [b'E', ..]) => return self.pass_rest(out),
            _ => return self.give_up(Unread::Garbled, examiner, out),
        }
        while let Some((tag, length)) = header(self.server.unread()) {
            if length < 5 || !tag.is_ascii_alphanumeric() {
                return self.give_up(Unread::Garbled, examiner, out);
            }
            let is_hidden = self.probe.is_some() && !matches!(tag, b'A' | b'S');
            let is_read = is_hidden || matches!(tag, b'Z' | b'S');
            let wanted = if is_read { length.min(MAX_HEAD_BYTES) } else { 5 };
            let Some(body) = self.server.unread().get(5..wanted) else { break };
            if is_hidden {
                let body = body.to_vec();
                self.server.skip(length);
                if self.follow_probe(tag, &body, examiner, out) == Flow::Close {
                    return Flow::Close;
                }
                continue;
            }
            let mut replacement = None;
            match tag {
                b'S' => {
                    let mut parts = strings(body);
                    self.traits
                        .note(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
                }
                b'E' => {
                    self.batch.has_failed |= self.due == 0 && self.batch.unanswered > 0;
                    self.awaited.facts.clear();
                    replacement = self.refusal.take();
                }
                b'Z' => {
                    let status = body.first().copied().unwrap_or(b'I');
                    replacement = self.is_ready_held(status, examiner, out).then(Vec::new);
                }
                _ if self.due == 0 && COMPLETIONS.contains(&tag) => {
                    self.batch.unanswered = self.batch.unanswered.saturating_sub(1);
                }
                _ => {}
            }
            match replacement {
                Some(bytes) => {
                    self.server.skip(length);
                    out.to_client.extend(bytes);
                }
                None => self.server.pass(length, &mut out.to_client),
            }
        }
        self.read_client(examiner, out)
    }

    /// Holds a `ReadyForQuery` back where the server has to be asked something first: the client
    /// may leave as soon as it has it.
    fn is_ready_held(&mut self, status: u8, examiner: &mut dyn Examiner, out: &mut Output) -> bool {
        (self.due, self.is_in_transaction) = (self.due.saturating_sub(1), status != b'I');
        let is_quiet = self.due == 0
            && self.batch.unanswered == 0
            && !self.batch.has_portal
            && !self.client.is_within_message();
        if std::mem::replace(&mut self.phase, Phase::Working) == Phase::Authenticating {
            let script = examiner.script();
            if is_quiet && self.traits.can_be_asked() && !script.is_empty() {
                self.ask(Purpose::Script(script.clone()), &script, out);
            }
        } else if status == b'I' && self.due == 0 && !self.awaited.facts.is_empty() {
            self.awaited.facts.drain(..).for_each(|fact| examiner.learn(fact));
        } else if is_quiet
            && status != b'E'
            && (!self.awaited.names.is_empty() || self.awaited.code.is_some())
        {
            self.ask(Purpose::Made, &[], out);
        }
        self.probe.is_some()
    }

    fn follow_probe(
        &mut self,
        tag: u8,
        body: &[u8],
        examiner: &mut dyn Examiner,
        out: &mut Output,
    ) -> Flow {
        let is_over = |probe: &mut Probe| {
            match tag {
                b'D' if probe.rows.len() <= MAX_CATALOG_ENTRIES => probe.rows.push(row(body)),
                b'3' => probe.closes = probe.closes.saturating_add(1),
                b'E' => probe.error = Some(message(tag, &[body])),
                _ => {}
            }
            let has_ended = probe.closes == catalog::CLOSES || probe.error.is_some();
            if probe.ends_with_sync { tag == b'Z' } else { has_ended }
        };
        // The server ends the connection after such an error, and the client should know why.
        if tag == b'E' && strings(body).any(|field| field == b"VFATAL") {
            out.to_client.extend(message(tag, &[body]));
            return Flow::Close;
        }
        let Some(probe) = self.probe.take_if(is_over) else { return Flow::Read };
        let is_whole = probe.error.is_none() && probe.rows.len() <= MAX_CATALOG_ENTRIES;
        let answer = catalog::from_rows(&probe.rows).filter(|_| is_whole);
        self.learn_what_was_made(answer.as_ref(), examiner);
        (self.newest, self.awaited.code) = (catalog::newest(&probe.rows), None);
        for id in answer.iter().flat_map(|it| catalog::made(&probe.rows, it)) {
            examiner.learn(Fact::Made(id));
            self.idle_calls = 0;
        }
        match (probe.purpose, probe.error) {
            (Purpose::Script(changes), _) => {
                if let Some(Err(line)) = answer.map(|it| examiner.judge_script(&changes, &it)) {
                    out.to_client.extend(fatal(&line));
                    out.to_server.extend(message(b'X', &[]));
                    return Flow::Close;
                }
                out.to_client.extend(message(tag, &[body]));
            }
            (Purpose::Made, _) => out.to_client.extend(message(tag, &[body])),
            (Purpose::Statement, error) => {
                let changes = self.held.take().unwrap_or_default();
                let ends_transaction = matches!(
                    changes.first(),
                    Some(Change::RollsBack | Change::RollsBackToSavepoint | Change::Commits)
                );
                match error {
                    // The server skips to the next `Sync`, as if the client's message had failed.
                    Some(error) if !probe.ends_with_sync => {
                        self.client.skip(header(self.client.unread()).map_or(0, |it| it.1));
                        out.to_client.extend(error);
                        self.batch.has_failed = true;
                    }
                    // The transaction was aborted already, so the statement could only fail.
                    Some(error) if self.is_in_transaction && !ends_transaction => {
                        self.fail(error, false, out);
                    }
                    _ => self.conclude(changes, answer, examiner, out),
                }
            }
        }
        Flow::Read
    }

    fn learn_what_was_made(&mut self, answer: Option<&Catalog>, examiner: &mut dyn Examiner) {
        let (names, before) =
            (std::mem::take(&mut self.awaited.names), std::mem::take(&mut self.awaited.ids_before));
        let names: HashSet<_> = names.iter().map(|it| (it.kind, &it.name)).collect();
        for entry in answer.into_iter().flat_map(|catalog| &catalog.entries) {
            if entry.form != Form::Part
                && names.contains(&(entry.name.kind, &entry.name.name))
                && !before.contains(&entry.id)
            {
                examiner.learn(Fact::Made(entry.id.clone()));
            }
        }
    }
}
