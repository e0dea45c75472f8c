//! Keeps the books on another thread while a run makes file after file, as in an unpack or a checkout.
//!
//! No verdict on one creation waits for a look at the one before. Any other call first catches up by
//! itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;
use std::time::Duration;

use edward_core::Operation;
use edward_engine::Attempt;

use crate::oversight::Calls;

/// So many creations in a row are worth a thread.
const BURST: u32 = 32;
const ROUND: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Bursts {
    creations_in_a_row: AtomicU32,
    is_followed: AtomicBool,
}

impl Bursts {
    /// Finds out what came of the calls before this one, or leaves that to the thread.
    pub fn settle(self: &Arc<Self>, attempt: Attempt<'_>, calls: &Arc<Calls>) {
        let (Attempt { caller, operation, .. }, guard) = (attempt, calls.engine.guard());
        let Operation::Create { target, .. } = operation else {
            // An archiver sets the mode of each folder that it has filled.
            if !matches!(operation, Operation::SetAttribute { .. }) {
                self.creations_in_a_row.store(0, Relaxed);
            }
            return guard.settle(caller, operation, &calls.host);
        };
        if self.creations_in_a_row.fetch_add(1, Relaxed) < BURST {
            return guard.settle(caller, operation, &calls.host);
        }
        guard.settle_in_burst(caller, target, &calls.host);
        if !self.is_followed.swap(true, SeqCst) {
            let (this, shared) = (Arc::clone(self), Arc::clone(calls));
            let follower = thread::Builder::new().name("burst".into());
            if follower.spawn(move || this.follow(&shared)).is_err() {
                self.end(calls);
            }
        }
    }

    fn follow(&self, calls: &Calls) {
        let mut seen = BURST;
        loop {
            thread::sleep(ROUND);
            let creations = self.creations_in_a_row.load(Relaxed);
            if creations <= std::mem::replace(&mut seen, creations) {
                return self.end(calls);
            }
            calls.engine.guard().confirm_creations(&calls.host);
        }
    }

    fn end(&self, calls: &Calls) {
        self.creations_in_a_row.store(0, Relaxed);
        self.is_followed.store(false, SeqCst);
        // One may have come since the last look, and found this thread still at work.
        calls.engine.guard().confirm_creations(&calls.host);
    }
}
