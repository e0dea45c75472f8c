//! What the server sends. Its packets do not say what they answer, so each answer is followed to its end.

use super::catalog::{self, Answer, Lesson};
use super::packets::{self, Reader, error, header, status};
use super::{Due, FULL, MAX_GREETING_BYTES, MySql, Phase, Purpose};
use crate::database::{Examiner, MAX_CATALOG_ENTRIES, Unread};
use crate::relay::{Flow, Output};

const OK: u8 = 0x00;
const SEND_FILE: u8 = 0xfb;
const EOF: u8 = 0xfe;
const ERROR: u8 = 0xff;
/// Enough for the status of an OK.
const HEAD_BYTES: usize = 32;
const MAX_HIDDEN_BYTES: usize = 8192;
const MAX_TEMPORARY: usize = 10_000;

/// How far the answer at the head of `due` has come.
#[derive(Default)]
pub struct Progress {
    /// How many EOF packets end this result, once it has started.
    ends: Option<u8>,
    /// How many packets of definitions are left: of a prepared statement, or before hidden rows.
    definitions: usize,
    is_continued: bool,
    rows: Vec<[String; 4]>,
}

impl MySql {
    pub fn server_sent(
        &mut self,
        bytes: &[u8],
        examiner: &mut dyn Examiner,
        out: &mut Output,
    ) -> Flow {
        self.server.push(bytes, &mut out.to_client);
        while let Some((length, sequence)) = header(self.server.unread()) {
            let is_hidden = matches!(self.due.front(), Some(Due::Hidden(_)));
            let is_whole = is_hidden || matches!(self.due.front(), Some(Due::Login { .. }));
            let wanted = match self.phase {
                Phase::Greeting => MAX_GREETING_BYTES,
                _ if is_whole => MAX_HIDDEN_BYTES,
                _ => HEAD_BYTES,
            };
            let Some(payload) = self.server.unread().get(4..4 + length.min(wanted)) else { break };
            if self.phase == Phase::Greeting {
                let mut greeting = payload.to_vec();
                let Some(offered) = packets::withhold_compression(&mut greeting) else {
                    return self.give_up(Unread::Garbled, examiner, out);
                };
                (self.capabilities, self.phase) = (offered, Phase::Login);
                self.server.skip(4 + length);
                out.to_client.extend(packets::packet(sequence, &[&greeting]));
                continue;
            }
            let is_continuation =
                std::mem::replace(&mut self.progress.is_continued, length == FULL);
            let is_row = self.progress.ends.is_some() && !matches!(payload, [EOF | ERROR, ..]);
            // MariaDB reports progress in what looks like an error.
            let is_report = payload.starts_with(&[ERROR, 0xff, 0xff]);
            if !is_hidden && (is_continuation || is_row || is_report) {
                self.server.pass(4 + length, &mut out.to_client);
                continue;
            }
            let payload = payload.to_vec();
            // Nothing is due when the server says why it ends the connection.
            if self.due.is_empty() && payload.first() != Some(&ERROR) {
                return self.give_up(Unread::Garbled, examiner, out);
            }
            let done = (!is_report && self.follow(&payload, length, examiner))
                .then(|| self.due.pop_front());
            let script = match (&done, payload.first()) {
                (Some(Some(Due::Login { is_first: true })), Some(&OK)) if self.due.is_empty() => {
                    examiner.script()
                }
                _ => Vec::new(),
            };
            if is_hidden || !script.is_empty() {
                self.server.skip(4 + length);
            } else {
                self.server.pass(4 + length, &mut out.to_client);
            }
            if !script.is_empty() {
                let (query, login) =
                    (catalog::query(&script), packets::packet(sequence, &[&payload]));
                self.ask(&query, Purpose::Script(script, login), out);
            }
            let Some(done) = done else { continue };
            let mut rows = std::mem::take(&mut self.progress).rows;
            if payload.first() == Some(&ERROR) || rows.len() > MAX_CATALOG_ENTRIES {
                rows.clear();
            }
            match done {
                Some(Due::Hidden(Purpose::Command)) => self.conclude(&rows, examiner, out),
                Some(Due::Hidden(Purpose::Script(changes, login))) => {
                    let answer = Answer::new(&rows, &changes, &self.temporary, examiner.address());
                    if !rows.is_empty()
                        && let Err(line) = examiner.judge_script(&changes, &answer.catalog)
                    {
                        out.to_client.extend(error(login[3], &line));
                        out.to_server.extend(packets::packet(0, &[&[super::QUIT]]));
                        return Flow::Close;
                    }
                    out.to_client.extend(login);
                }
                _ => {}
            }
        }
        self.read_client(examiner, out)
    }

    /// Returns whether the packet ends the answer at the head of `due`.
    fn follow(&mut self, payload: &[u8], length: usize, examiner: &mut dyn Examiner) -> bool {
        let first = payload.first().copied().unwrap_or_default();
        let is_eof = first == EOF && length < FULL;
        let has_eofs = self.capabilities & packets::DEPRECATE_EOF == 0;
        match self.due.front_mut() {
            None => false,
            Some(_) if first == ERROR => true,
            Some(Due::Login { .. } | Due::OnePacket) if first == OK => {
                self.status = status(payload).unwrap_or(self.status);
                true
            }
            Some(Due::Login { .. }) => false,
            Some(Due::OnePacket) => true,
            Some(Due::Rows) => is_eof,
            Some(Due::Prepared(_)) if self.progress.definitions > 0 => {
                self.progress.definitions -= 1;
                self.progress.definitions == 0
            }
            Some(Due::Prepared(changes)) => {
                let (changes, mut reader) = (std::mem::take(changes), Reader(payload));
                let [_, id, columns, parameters] =
                    [1, 4, 2, 2].map(|it| reader.fixed(it).unwrap_or(0));
                self.remember(id, changes);
                let packets = |count| count + usize::from(count > 0 && has_eofs);
                self.progress.definitions = packets(columns) + packets(parameters);
                self.progress.definitions == 0
            }
            Some(Due::Results(_) | Due::Hidden(_)) => {
                let progress = &mut self.progress;
                let now = status(payload).unwrap_or_default();
                match progress.ends {
                    None if first == OK => {}
                    None if first == SEND_FILE => {
                        self.is_sending_file = true;
                        return false;
                    }
                    None => {
                        progress.ends = Some(if has_eofs { 2 } else { 1 });
                        progress.definitions = Reader(payload).number().unwrap_or_default();
                        return false;
                    }
                    // The rows of a cursor come only when they are fetched.
                    Some(ends) if is_eof && (ends == 1 || now & packets::CURSOR_EXISTS != 0) => {}
                    Some(ends) if is_eof => {
                        progress.ends = Some(ends - 1);
                        return false;
                    }
                    Some(_) => {
                        progress.keep_row(payload);
                        return false;
                    }
                }
                progress.ends = None;
                self.result_ended(now, examiner);
                now & packets::MORE_RESULTS == 0
            }
        }
    }

    fn result_ended(&mut self, status: u16, examiner: &mut dyn Examiner) {
        let Some(Due::Results(lessons)) = self.due.front_mut() else { return };
        self.status = status;
        for lesson in lessons.pop_front().into_iter().flatten() {
            match lesson {
                Lesson::Fact(fact) => examiner.learn(fact),
                Lesson::Temporary(_) if self.temporary.len() == MAX_TEMPORARY => {}
                Lesson::Temporary(id) => drop(self.temporary.insert(id)),
            }
        }
    }
}

impl Progress {
    fn keep_row(&mut self, payload: &[u8]) {
        if self.definitions > 0 {
            self.definitions -= 1;
        } else if self.rows.len() <= MAX_CATALOG_ENTRIES {
            let mut reader = Reader(payload);
            let value =
                |_| String::from_utf8_lossy(reader.string().unwrap_or_default()).into_owned();
            self.rows.push(std::array::from_fn(value));
        }
    }
}
