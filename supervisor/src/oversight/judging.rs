//! The judge's thread.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use edward_core::evidence::Case;
use edward_judge::{Arbiter, Settings, Spec};

use super::inbox::{Entry, Inbox};

/// How far a judge that only watches may fall behind before batches are dropped.
const BATCHES_BEHIND: usize = 32;

/// How long the end of a run waits for a judge when no verdict is wanted any more.
const SHORT_WAIT: Duration = Duration::from_secs(2);

struct Batch {
    cases: Vec<Case>,
    has_task: bool,
}

pub(super) struct Judging {
    settings: Settings,
    inbox: Arc<Inbox>,
    batches: Option<Sender<Batch>>,
    /// Batches whose verdicts have not come back.
    outstanding: usize,
    has_loaded: bool,
    /// When the run ended, and how long it may wait for the judge.
    patience: Option<(Instant, Duration)>,
}

impl Judging {
    pub fn new(settings: Settings, inbox: Arc<Inbox>) -> Self {
        Self { settings, inbox, batches: None, outstanding: 0, has_loaded: false, patience: None }
    }

    pub fn is_busy(&self) -> bool {
        self.outstanding > 0
    }

    /// A judge of the user's choosing may have to be downloaded, or may be missing.
    pub fn start_if_slow_to_load(&mut self) {
        if self.settings.spec != Spec::Local {
            self.warm_up();
        }
    }

    /// Starts loading the judge. The first batch does so too.
    pub fn warm_up(&mut self) {
        if self.batches.is_some() || !self.settings.is_on() {
            return;
        }
        let (sender, batches) = crossbeam_channel::unbounded::<Batch>();
        let (settings, inbox) = (self.settings.clone(), self.inbox.clone());
        self.outstanding += 1;
        thread::spawn(move || {
            let mut arbiter = Arbiter::new(settings);
            inbox.send(Entry::Verdicts(arbiter.open_or_warn().into_iter().collect()));
            for Batch { cases, has_task } in batches {
                inbox.send(Entry::Verdicts(arbiter.weigh(&cases, has_task)));
            }
        });
        self.batches = Some(sender);
    }

    /// The verdicts arrive in the inbox. Where they count, steps wait for them, which bounds the
    /// queue.
    pub fn ask(&mut self, cases: Vec<Case>, has_task: bool) {
        let only_watches = !has_task && !self.settings.fail_closed;
        if only_watches && self.outstanding >= BATCHES_BEHIND {
            return;
        }
        self.warm_up();
        let sent = self.batches.as_ref().map(|batches| batches.send(Batch { cases, has_task }));
        self.outstanding += usize::from(matches!(sent, Some(Ok(()))));
    }

    pub fn answered(&mut self) {
        self.outstanding -= 1;
        self.has_loaded = true;
    }

    pub fn run_ended(&mut self, was_cut_short: bool) {
        // A verdict has a time limit of its own, but a download has none.
        let wait = match (was_cut_short, self.has_loaded, self.outstanding) {
            (true, ..) | (_, false, ..=1) => SHORT_WAIT,
            (_, false, _) => self.settings.time_limit(),
            (_, true, _) => Duration::MAX,
        };
        self.patience = Some((Instant::now(), wait));
    }

    pub fn is_worth_waiting_for(&self) -> bool {
        let is_overdue = self.patience.is_some_and(|(since, wait)| since.elapsed() >= wait);
        self.is_busy() && !is_overdue
    }
}
