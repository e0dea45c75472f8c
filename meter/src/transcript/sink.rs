//! Takes what a reader finds, and leaves out what is not this run's.

use std::path::Path;
use std::time::SystemTime;

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::account::{Accounts, Context, Statement};
use super::epoch_ms;
use crate::book::Position;
use crate::reply::{Reply, Tokens};
use crate::{Feed, tool_call, words};

pub struct Sink<'a> {
    pub path: &'a Path,
    feed: &'a Feed,
    accounts: &'a mut Accounts,
    transcript: usize,
    started_ms: i64,
    /// When the record at hand was written; `None` where it does not say.
    at_ms: Option<i64>,
    is_history: bool,
    /// Tells apart the agents whose replies share the transcript.
    conversation: u64,
}

impl<'a> Sink<'a> {
    pub fn new(
        path: &'a Path,
        feed: &'a Feed,
        accounts: &'a mut Accounts,
        transcript: usize,
        started_ms: i64,
    ) -> Self {
        Self {
            path,
            feed,
            accounts,
            transcript,
            started_ms,
            at_ms: None,
            is_history: false,
            conversation: 0,
        }
    }

    /// Starts a record. A resumed or forked session holds records from before the run, so its
    /// time decides; with no time, whether it was `there_before` the run does.
    pub fn record(&mut self, at_ms: Option<i64>, there_before: bool) {
        self.at_ms = at_ms;
        // A time in whole seconds can be up to a second early.
        let slack_ms = |at_ms| if at_ms % 1000 == 0 && !there_before { 999 } else { 0 };
        self.is_history = at_ms.map_or(there_before, |at| at < self.started_ms - slack_ms(at));
    }

    /// Leaves out the record at hand, which is a copy of another transcript's.
    pub fn disown_record(&mut self) {
        self.is_history = true;
    }

    /// Names the conversation that the next replies belong to.
    pub fn conversation(&mut self, name: &[u8]) {
        self.conversation = xxh3_64(name);
    }

    pub fn reply(&mut self, reply: Reply) {
        self.count(reply, self.at_ms, false);
    }

    /// A reply that another transcript may hold too, with the same id and time.
    pub fn reply_made_at(&mut self, reply: Reply, at_ms: Option<i64>) {
        self.count(reply, at_ms.or(self.at_ms), false);
    }

    /// A reply that the transcript may hold again under the same id.
    pub fn repeatable_reply(&mut self, reply: Reply) {
        self.count(reply, self.at_ms, true);
    }

    /// Usage that may be the sum of several requests, and so cannot be matched with the proxy's.
    pub fn side_reply(&mut self, reply: Reply) {
        if !self.is_proxied() {
            self.reply(reply);
        }
    }

    /// A repeatable reply that a [`Self::statement`] for `session` will include.
    pub fn listed_reply(&mut self, session: &Path, reply: Reply, is_sub_agent: bool) {
        let model = reply.model.clone();
        let fresh = self.count(reply, self.at_ms, true);
        let account = self.accounts.of(session);
        if self.is_history {
            account.note_past();
        } else if fresh.total() > 0 {
            account.list(&mut self.feed.book(), &model, fresh, self.at_ms.filter(|_| is_sub_agent));
        }
    }

    /// A request that left no usage, which counts until the session's statement.
    pub fn estimate(&mut self, session: &Path, reply: Reply) {
        if !self.is_history && !self.is_proxied() {
            self.accounts.of(session).estimate(&mut self.feed.book(), reply);
        }
    }

    /// A request of Gemini CLI's, which counts until its telemetry gives the real usage.
    pub fn compaction_estimate(&mut self, reply: Reply) {
        if !self.is_history {
            self.accounts.compactions.estimate(&mut self.feed.book(), reply);
        }
    }

    pub fn statement(&mut self, session: &Path, statement: Statement) {
        let context = Context {
            started_ms: self.started_ms,
            now_ms: epoch_ms(SystemTime::now()),
            is_fork: self.accounts.is_fork(session, &statement),
        };
        let is_proxied = self.is_proxied();
        let account = self.accounts.of(session);
        if self.is_history && account.is_untouched() {
            account.open(statement);
        } else if !is_proxied {
            account.close(&mut self.feed.book(), statement, context);
        }
    }

    /// Whether this agent's requests pass the proxy, which then counts the unlisted ones.
    fn is_proxied(&self) -> bool {
        self.feed.book().is_proxied(self.transcript)
    }

    fn count(&mut self, reply: Reply, at_ms: Option<i64>, repeats: bool) -> Tokens {
        if self.is_history {
            return Tokens::default();
        }
        let mut book = self.feed.book();
        book.hand_to(self.transcript, self.conversation);
        book.count(reply, Some(Position { transcript: self.transcript, at_ms, repeats }))
    }

    /// `content` is what the agent said in one reply. Returns whether it held any words.
    pub fn said(&mut self, content: &Value) -> bool {
        let said = (!self.is_history).then(|| words::observe(content)).flatten();
        said.map(|said| self.feed.book().add_tool_call(said)).is_some()
    }

    pub fn tool_call(&mut self, name: &Value, arguments: &Value) {
        if !self.is_history
            && let Some(call) = name.as_str().and_then(|name| tool_call::observe(name, arguments))
        {
            self.feed.book().add_tool_call(call);
        }
    }
}
