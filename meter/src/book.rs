//! Counts each reply once, however many times and wherever it is seen.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;

use edward_core::observation::{Observation, Usage};
use parking_lot::{Mutex, MutexGuard};

use crate::Prices;
use crate::prices::Unpriced;
use crate::reply::{Reply, Tokens};

const REMEMBERED_REPLIES: usize = 2048;
/// Past this many observations in one poll, usage is summed and tool calls are dropped.
const PENDING_LIMIT: usize = 10_000;
const WARNING_LIMIT: usize = 32;

/// Something that the meter could not measure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// With `METER-UNPRICED` the cost is an upper bound; with any other, tokens are missed.
    pub id: &'static str,
    pub reason: String,
}

/// A shared handle on a run's book.
#[derive(Clone)]
pub struct Feed(Arc<Mutex<Book>>);

/// Where in a transcript a reply was read.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub transcript: usize,
    pub at_ms: Option<i64>,
    /// Whether this transcript may hold the same reply several times.
    pub repeats: bool,
}

struct Entry {
    id: Option<String>,
    counted: Tokens,
    counted_micro_usd: f64,
    place: Option<Position>,
    proxied: bool,
}

#[derive(Default)]
pub struct Book {
    prices: Prices,
    recent: VecDeque<Entry>,
    pending: Vec<Observation>,
    /// Once true, tool calls come from transcripts alone.
    pub has_transcript: bool,
    /// The transcript, and the conversation in it, that the latest reply was read from.
    speaker: Option<(usize, u64)>,
    /// What rounding has left out of the costs reported so far.
    micro_usd_carried: f64,
    warned: BTreeSet<Warning>,
    warnings: Vec<Warning>,
}

impl Feed {
    pub(crate) fn new(prices: Prices) -> Self {
        Self(Arc::new(Mutex::new(Book { prices, ..Book::default() })))
    }

    pub(crate) fn book(&self) -> MutexGuard<'_, Book> {
        self.0.lock()
    }
}

impl Entry {
    /// Whether only the other kind of source has seen this one.
    fn awaits(&self, place: Option<Position>) -> bool {
        if place.is_some() { self.place.is_none() } else { !self.proxied }
    }

    /// Whether a transcript repeats this one, or copies it as a forked session does.
    fn is_repeated_at(&self, place: Option<Position>) -> bool {
        let (Some(first), Some(again)) = (self.place, place) else { return false };
        if first.transcript == again.transcript {
            again.repeats
        } else {
            first.at_ms.is_some() && first.at_ms == again.at_ms
        }
    }
}

impl Book {
    /// Counts a reply read at `place`, or, with none, seen by the proxy.
    pub fn add(&mut self, reply: Reply, place: Option<Position>) {
        self.count(reply, place);
    }

    /// As [`Self::add`], and returns the tokens that had not been counted before.
    pub fn count(&mut self, reply: Reply, place: Option<Position>) -> Tokens {
        if reply.tokens.total() == 0 {
            return Tokens::default();
        }
        let index = self.find(&reply, place).unwrap_or_else(|| self.open_entry(&reply));
        let entry = &mut self.recent[index];
        entry.place = place.or(entry.place);
        entry.proxied |= place.is_none();
        // A reply that is still streaming is recorded with the counts so far.
        if reply.tokens.total() <= entry.counted.total() {
            return Tokens::default();
        }
        let fresh = reply.tokens.zip(entry.counted, u64::saturating_sub);
        entry.counted = entry.counted.zip(reply.tokens, u64::max);
        let micro_usd = self.price(&reply);
        let entry = &mut self.recent[index];
        let fresh_micro_usd = (micro_usd - entry.counted_micro_usd).max(0.0);
        entry.counted_micro_usd += fresh_micro_usd;
        let usage = self.usage(fresh, fresh_micro_usd);
        self.report(usage);
        fresh
    }

    /// Counts `replies` in place of what an earlier call returned, and returns their usage.
    pub fn restate(&mut self, before: Usage, replies: &[Reply]) -> Usage {
        let mut now = Usage::default();
        for reply in replies {
            let micro_usd = self.price(reply);
            now.add(&self.usage(reply.tokens, micro_usd));
        }
        let is_something = |usage: &Usage| usage.tokens() > 0 || usage.cost_micro_usd > Some(0);
        let (less, more) = (before.minus(&now), now.minus(&before));
        if is_something(&less) {
            self.pending.push(Observation::UsageWithdrawn(less));
        }
        if is_something(&more) {
            self.report(Usage { is_side_call: true, ..more });
        }
        now
    }

    /// Notes whose reply comes next.
    pub fn hand_to(&mut self, transcript: usize, conversation: u64) {
        let next = (transcript, conversation);
        if self.speaker.replace(next).is_some_and(|last| last != next) {
            self.add_tool_call(Observation::HandedOver);
        }
    }

    /// Whether the proxy has seen a reply that this transcript holds too.
    pub fn is_proxied(&self, transcript: usize) -> bool {
        let is_there = |place: Position| place.transcript == transcript;
        self.recent.iter().any(|entry| entry.proxied && entry.place.is_some_and(is_there))
    }

    fn price(&mut self, reply: &Reply) -> f64 {
        let cost = self.prices.cost(reply);
        if let Some(unpriced) = cost.unpriced {
            self.warn_of(unpriced);
        }
        cost.micro_usd
    }

    fn find(&self, reply: &Reply, place: Option<Position>) -> Option<usize> {
        let by_id = |entry: &Entry| {
            reply.id.is_some()
                && entry.id == reply.id
                && (entry.awaits(place) || entry.is_repeated_at(place))
        };
        // Some agents drop or replace the API's id, so the counts stand in for it.
        let by_counts = |entry: &Entry| {
            entry.awaits(place)
                && entry.counted.total() == reply.tokens.total()
                && entry.counted.output == reply.tokens.output
        };
        let recent = || self.recent.iter();
        recent().rposition(by_id).or_else(|| recent().rposition(by_counts))
    }

    fn open_entry(&mut self, reply: &Reply) -> usize {
        if self.recent.len() == REMEMBERED_REPLIES {
            self.recent.pop_front();
        }
        let id = reply.id.clone();
        self.recent.push_back(Entry {
            id,
            counted: Tokens::default(),
            counted_micro_usd: 0.0,
            place: None,
            proxied: false,
        });
        self.recent.len() - 1
    }

    fn usage(&mut self, tokens: Tokens, micro_usd: f64) -> Usage {
        Usage {
            input: tokens.input,
            cached_input: tokens.cached_input,
            cache_write: tokens.cache_write.saturating_add(tokens.hour_cache_write),
            output: tokens.output,
            cost_micro_usd: Some(self.rounded(micro_usd)),
            is_side_call: false,
        }
    }

    fn report(&mut self, usage: Usage) {
        let is_full = self.pending.len() >= PENDING_LIMIT;
        match self.pending.last_mut() {
            Some(Observation::Usage(last)) if is_full => last.add(&usage),
            _ => self.pending.push(Observation::Usage(usage)),
        }
    }

    fn rounded(&mut self, micro_usd: f64) -> u64 {
        let due = micro_usd + self.micro_usd_carried;
        self.micro_usd_carried = if due.is_finite() { due - due.round() } else { 0.0 };
        due.round() as u64
    }

    fn warn_of(&mut self, Unpriced { model, vendor }: Unpriced) {
        let whose = vendor.unwrap_or("any vendor");
        let reason = format!(
            "no price is known for the model {model:?}, so it counts at the highest price of \
             {whose}; give its own under `prices` in the policy file"
        );
        self.warn("METER-UNPRICED", reason);
    }

    pub fn add_tool_call(&mut self, call: Observation) {
        if self.pending.len() < PENDING_LIMIT {
            self.pending.push(call);
        }
    }

    pub fn warn(&mut self, id: &'static str, reason: String) {
        let warning = Warning { id, reason };
        if self.warned.len() < WARNING_LIMIT && self.warned.insert(warning.clone()) {
            self.warnings.push(warning);
        }
    }

    pub fn take_observations(&mut self) -> Vec<Observation> {
        mem::take(&mut self.pending)
    }

    pub fn take_warnings(&mut self) -> Vec<Warning> {
        mem::take(&mut self.warnings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROXY: Option<Position> = None;

    fn at(transcript: usize, at_ms: i64) -> Option<Position> {
        Some(Position { transcript, at_ms: Some(at_ms), repeats: true })
    }

    fn reply(id: &str, output: u64) -> Reply {
        let id = Some(id.to_owned()).filter(|id| !id.is_empty());
        let tokens = Tokens { input: 100, output, ..Tokens::default() };
        Reply { id, model: "gpt-4o-mini".to_owned(), tokens, ..Reply::default() }
    }

    fn total(book: &mut Book) -> Usage {
        let mut sum = Usage::default();
        for observation in book.take_observations() {
            if let Observation::Usage(usage) = observation {
                sum.add(&usage);
            }
        }
        sum
    }

    #[track_caller]
    fn check(sightings: &[(&str, u64, Option<Position>)], expected: u64) {
        let mut book = Book::default();
        for &(id, output, place) in sightings {
            book.add(reply(id, output), place);
        }
        assert_eq!(total(&mut book).tokens(), expected);
    }

    #[test]
    fn a_reply_seen_twice_counts_once() {
        check(&[("a", 1, at(0, 1)), ("a", 9, at(0, 2)), ("a", 9, at(0, 3))], 109);
        check(&[("a", 9, PROXY), ("a", 1, at(0, 1)), ("a", 9, at(0, 2))], 109);
        check(&[("a", 1, at(0, 1)), ("a", 9, PROXY)], 109);
        check(&[("a", 9, PROXY), ("", 9, at(0, 1))], 109);
        check(&[("a", 9, at(0, 1)), ("a", 9, at(1, 1)), ("a", 9, at(1, 2))], 109);
    }

    #[test]
    fn replies_that_only_look_alike_both_count() {
        check(&[("a", 9, PROXY), ("a", 9, PROXY)], 218);
        check(&[("a", 9, at(0, 1)), ("a", 9, at(1, 2))], 218);
        check(&[("a", 9, PROXY), ("", 9, at(0, 1)), ("", 9, at(0, 2))], 218);
    }

    #[test]
    fn a_flood_is_summed_in_bounded_memory_and_rounding_loses_nothing() {
        let mut book = Book::default();
        (0..12_000).for_each(|_| book.add(reply("", 1), PROXY));
        assert_eq!((book.pending.len(), book.recent.len()), (PENDING_LIMIT, REMEMBERED_REPLIES));
        let sum = total(&mut book);
        assert_eq!((sum.tokens(), sum.cost_micro_usd), (12_000 * 101, Some(187_200)));
    }

    #[test]
    fn an_unknown_model_takes_the_stated_cost_or_the_highest_and_warns_once() {
        let mut book = Book::default();
        let unknown = |usd| Reply { model: "m".into(), stated_cost: Some(usd), ..reply("", 1) };
        book.add(unknown(0.25), PROXY);
        assert_eq!(total(&mut book).cost_micro_usd, Some(250_000));
        book.add(unknown(0.0), PROXY);
        book.add(unknown(0.0), PROXY);
        assert!(total(&mut book).cost_micro_usd > Some(0));
        assert_eq!(book.take_warnings().len(), 1);
    }
}
