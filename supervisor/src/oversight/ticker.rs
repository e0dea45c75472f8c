//! Tells the engine, now and then, how hard the tree is working.

use std::time::Duration;

use edward_core::detectors::{self, Counters, Thresholds};
use edward_core::observation::Work;
use edward_interceptor::{Tree, Wait};
use rustc_hash::FxHashMap;

const SHORTEST_MS: u64 = 100;
const LONGEST_MS: u64 = 5_000;
/// How many ticks fall within the shortest time limit.
const TICKS_A_LIMIT: u64 = 10;
/// A thread that polls is now and then caught awake, so a wait may go unseen for this many ticks.
const UNSEEN_TICKS: u8 = 2;

struct Waiting {
    since_ms: u64,
    unseen_ticks: u8,
}

pub(super) struct Ticker {
    stall_ms: u64,
    last_ms: u64,
    cpu_ms: u64,
    io_bytes: u64,
    /// The bytes received on each connection, as of the last tick.
    received: FxHashMap<u64, u64>,
    longest_wait: Duration,
    waits: FxHashMap<Wait, Waiting>,
}

impl Ticker {
    pub fn new(thresholds: &Thresholds) -> Self {
        let stall_seconds = thresholds.idle_seconds.min(thresholds.convergence_seconds);
        let stall_ms = stall_seconds.saturating_mul(1000);
        Self {
            stall_ms,
            last_ms: 0,
            cpu_ms: 0,
            io_bytes: 0,
            received: FxHashMap::default(),
            longest_wait: detectors::longest_wait(thresholds),
            waits: FxHashMap::default(),
        }
    }

    /// `unseen_ms` is how long it is since the engine last heard the time.
    pub fn is_due(&self, now_ms: u64, unseen_ms: u64, counters: &Counters) -> bool {
        let deadline_ms = counters.budgets.max_time_ms.filter(|ms| *ms > counters.elapsed_ms);
        let deadline_ms = deadline_ms.unwrap_or(u64::MAX);
        let period_ms = self.stall_ms.min(deadline_ms) / TICKS_A_LIMIT;
        now_ms - self.last_ms >= period_ms.clamp(SHORTEST_MS, LONGEST_MS)
            || counters.elapsed_ms + unseen_ms >= deadline_ms
    }

    pub fn tick(&mut self, now_ms: u64, tree: &Tree, may_wait: bool) -> Work {
        let activity = tree.activity();
        let waits = if may_wait { tree.waits(self.longest_wait) } else { Vec::new() };
        let waited_ms = self.follow(waits, now_ms);
        self.last_ms = now_ms;
        let cpu_before = std::mem::replace(&mut self.cpu_ms, activity.cpu_ms);
        let io_before = std::mem::replace(&mut self.io_bytes, activity.io_bytes);
        let received_before = std::mem::replace(&mut self.received, tree.received_bytes());
        let received = self.received.iter().map(|(connection, bytes)| {
            bytes.saturating_sub(received_before.get(connection).copied().unwrap_or(0))
        });
        Work {
            received_bytes: received.sum(),
            cpu_ms: activity.cpu_ms.saturating_sub(cpu_before),
            io_bytes: activity.io_bytes.saturating_sub(io_before),
            waits_on_terminal: activity.waits_on_terminal,
            waited_ms,
        }
    }

    /// Gives the age of the oldest of `waits`. One that is new began after the last tick.
    fn follow(&mut self, waits: Vec<Wait>, now_ms: u64) -> u64 {
        self.waits.retain(|_, waiting| {
            waiting.unseen_ticks += 1;
            waiting.unseen_ticks <= UNSEEN_TICKS + 1
        });
        let ages = waits.into_iter().map(|wait| {
            let new = Waiting { since_ms: self.last_ms, unseen_ticks: 0 };
            let waiting = self.waits.entry(wait).or_insert(new);
            waiting.unseen_ticks = 0;
            now_ms - waiting.since_ms
        });
        ages.max().unwrap_or(0)
    }
}
