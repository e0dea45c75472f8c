//! Writes down what the run leaves behind, for the job's next run.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use edward_console::terminal;
use edward_core::job::{Edit, GitWork};
use edward_ledger::memory::{MAX_ENTRIES, Memory};
use jiff::Timestamp;

use crate::oversight::Calls;

/// The memory is also written as the run goes on, since a run that is killed has no end.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// It waits for a lull, in which it slows nobody down, but no longer than this.
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// Keeps that work to a fiftieth of the time.
const PAUSE_FACTOR: u32 = 50;

pub struct Remembering {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<edward_ledger::Result<()>>,
}

impl Remembering {
    pub fn start(memory: Arc<Memory>, calls: Arc<Calls>) -> std::io::Result<Self> {
        let (launched, (stop, stopped)) = (Timestamp::now(), mpsc::channel());
        let thread = thread::Builder::new().name("memory".into()).spawn(move || {
            let guard = calls.engine.guard();
            let store = |is_last| {
                let edits = if is_last { edits(&calls, launched) } else { Vec::new() };
                let in_git = memory.store_git_work(GitWork { tips: calls.engine.pushed(), edits });
                memory.store(guard.artifacts(MAX_ENTRIES, &calls.host), is_last).and(in_git)
            };
            let mut marks = Vec::new();
            let mut store_marks = || {
                let news = calls.engine.databases().origins().news();
                if news != marks {
                    memory.store_database_marks(&news)?;
                    marks = news;
                }
                Ok(())
            };
            let (mut pause, mut seen, mut stored) = (SHORTEST_PAUSE, 0, 0);
            let mut current_at = Instant::now();
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let _ = store_marks();
                let (changes, started) = (guard.changes_so_far(), Instant::now());
                let is_lull = std::mem::replace(&mut seen, changes) == changes;
                if changes == stored {
                    current_at = started;
                } else if is_lull || current_at.elapsed() >= LONGEST_DELAY {
                    // A failure that lasts is reported at the end.
                    let _ = store(false);
                    pause = SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR);
                    // A file is written after it is opened, so only a lull shows it whole.
                    (stored, current_at) = (if is_lull { changes } else { stored }, started);
                }
            }
            store(true).and(store_marks())
        })?;
        Ok(Self { stop, thread })
    }

    /// Writes the memory for the last time, while `meanwhile` runs.
    pub fn finish<T>(self, meanwhile: impl FnOnce() -> T) -> T {
        drop(self.stop);
        let result = meanwhile();
        if let Ok(Err(error)) = self.thread.join() {
            terminal::warn(&format!(
                "the job's next run will take this run's files as found: {error}"
            ));
        }
        result
    }
}

/// A known agent's edits are work that somebody wants, so a run with one leaves none to its job.
fn edits(calls: &Calls, launched: Timestamp) -> Vec<Edit> {
    if calls.engine.guard().has_seen_agent() {
        return Vec::new();
    }
    let changed = calls.recorder.rewritten_paths(launched.as_nanosecond() as u64);
    calls.host.jobs_edits(&changed.unwrap_or_default())
}
