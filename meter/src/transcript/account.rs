//! Squares the replies that a session lists with the total that its agent states.
//!
//! Claude Code lists no reply for a compaction or a side call, and states its total only as it
//! exits. So a compaction is estimated when it happens, which lets a budget stop the run, and the
//! statement then replaces the estimates with what was really left unlisted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use edward_core::observation::Usage;

use super::gemini_telemetry::Compactions;
use crate::book::Book;
use crate::reply::{Reply, Tokens};

const MODEL_LIMIT: usize = 64;

pub type ByModel = BTreeMap<String, Tokens>;

/// A running total, which a resumed or forked session carries on.
#[derive(Clone, Default)]
pub struct Statement {
    /// When the count began.
    pub since_ms: Option<i64>,
    pub totals: ByModel,
}

/// One for each session, which its sub-agents share.
#[derive(Default)]
pub struct Accounts {
    sessions: BTreeMap<PathBuf, Account>,
    pub compactions: Compactions,
}

#[derive(Default)]
pub struct Account {
    /// The statement that the present process began from.
    opening: Option<Statement>,
    /// Whether the session holds replies from before the run.
    has_past: bool,
    listed: ByModel,
    /// What the book holds beyond the listed replies.
    unlisted: Usage,
    closing: Option<Closing>,
}

struct Closing {
    statement: Statement,
    read_at_ms: i64,
    /// What the process spent; `None` where it is not known what it began from.
    spent: Option<ByModel>,
}

impl Accounts {
    pub fn of(&mut self, session: &Path) -> &mut Account {
        self.sessions.entry(session.to_owned()).or_default()
    }

    /// Whether another session's count began at the same moment, as a fork's parent's did.
    pub fn is_fork(&self, session: &Path, statement: &Statement) -> bool {
        let others =
            self.sessions.iter().filter(|(name, _)| *name != session).map(|(_, other)| other);
        let mut stated = others.flat_map(|other| {
            other.opening.iter().chain(other.closing.as_ref().map(|closing| &closing.statement))
        });
        statement.since_ms.is_some() && stated.any(|other| other.since_ms == statement.since_ms)
    }
}

impl Account {
    pub fn note_past(&mut self) {
        self.has_past = true;
    }

    /// `late_at_ms` is the time of a sub-agent's reply, whose file may be read after the statement.
    pub fn list(&mut self, book: &mut Book, model: &str, fresh: Tokens, late_at_ms: Option<i64>) {
        let is_late = |closing: &Closing| late_at_ms.is_some_and(|at| at <= closing.read_at_ms);
        if !self.closing.as_ref().is_some_and(is_late) {
            self.reopen();
        }
        let model = if self.listed.len() < MODEL_LIMIT { model } else { "" };
        let listed = self.listed.entry(model.to_owned()).or_default();
        let fresh = Tokens {
            cache_write: fresh.cache_write.saturating_add(fresh.hour_cache_write),
            hour_cache_write: 0,
            ..fresh
        };
        *listed = listed.zip(fresh, u64::saturating_add);
        self.settle(book);
    }

    pub fn estimate(&mut self, book: &mut Book, reply: Reply) {
        self.reopen();
        self.unlisted.add(&book.restate(Usage::default(), &[reply]));
    }

    /// Takes a statement that was in the file when the run first wrote to it.
    pub fn open(&mut self, statement: Statement) {
        self.opening = Some(statement);
    }

    pub fn is_untouched(&self) -> bool {
        self.listed.is_empty() && self.closing.is_none()
    }

    pub fn close(&mut self, book: &mut Book, statement: Statement, context: Context) {
        let began_in_run = statement.since_ms.is_some_and(|since| since >= context.started_ms);
        let spent = match &self.opening {
            Some(opening) if opening.since_ms == statement.since_ms => {
                Some(without(statement.totals.clone(), &opening.totals))
            }
            _ if context.is_fork || (self.has_past && !began_in_run) => None,
            _ => Some(statement.totals.clone()),
        };
        self.closing = Some(Closing { statement, read_at_ms: context.now_ms, spent });
        self.settle(book);
    }

    /// Another process goes on with the session, from the last statement.
    fn reopen(&mut self) {
        if let Some(closing) = self.closing.take() {
            *self = Self { opening: Some(closing.statement), has_past: true, ..Self::default() };
        }
    }

    fn settle(&mut self, book: &mut Book) {
        let Some(spent) = self.closing.as_ref().and_then(|closing| closing.spent.clone()) else {
            return;
        };
        let total = |all: &ByModel| all.values().map(Tokens::total).fold(0, u64::saturating_add);
        // A process that was killed states nothing, so the next one's total leaves out its work.
        if total(&spent) < total(&self.listed) {
            return;
        }
        let unlisted: Vec<Reply> = (without(spent, &self.listed).into_iter())
            .filter(|(_, tokens)| tokens.total() > 0)
            .map(|(model, tokens)| Reply { model, tokens, is_sum: true, ..Reply::default() })
            .collect();
        self.unlisted = book.restate(self.unlisted, &unlisted);
    }
}

/// What is known of a statement beyond its own session.
pub struct Context {
    pub started_ms: i64,
    pub now_ms: i64,
    pub is_fork: bool,
}

/// A statement names a model as it was asked for, and a reply as the server calls it. So tokens
/// are taken from the likeliest name first, and then from any.
fn without(totals: ByModel, parts: &ByModel) -> ByModel {
    let mut totals: Vec<_> = totals.into_iter().collect();
    let mut rests = Vec::new();
    let take = |total: &mut Tokens, rest: &mut Tokens| {
        let taken = total.zip(*rest, u64::min);
        *total = total.zip(taken, u64::saturating_sub);
        *rest = rest.zip(taken, u64::saturating_sub);
    };
    for (model, tokens) in parts {
        let mut rest = *tokens;
        let alike =
            totals.iter_mut().filter(|(name, _)| name.contains(model) || model.contains(name));
        alike.for_each(|(_, total)| take(total, &mut rest));
        rests.push(rest);
    }
    totals.sort_by_key(|(_, total)| std::cmp::Reverse(total.total()));
    for mut rest in rests {
        totals.iter_mut().for_each(|(_, total)| take(total, &mut rest));
    }
    totals.into_iter().collect()
}
