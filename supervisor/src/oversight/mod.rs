//! The live side of the cross-turn engine.
//!
//! The thread that receives calls only drops entries into an inbox. One thread, the watcher, takes
//! them in order: it journals them, hashes what changed, polls the meter, drives the pipeline and
//! pauses, resumes or cancels. The judge has a thread of its own, so that a slow one delays nothing
//! but the call that waits for its verdict.

mod calls;
mod changes;
mod contacts;
mod disks;
mod exposure;
mod inbox;
mod judging;
mod metering;
mod notices;
mod path_queue;
mod run_state;
mod sharing;
mod sleep_detection;
mod storable;
mod test_reader;
mod test_record;
mod ticker;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Context;
pub use calls::{Calls, HeldFor, Pending, Reply};
use changes::Touch;
use disks::Disks;
use edward_core::detectors::{self, Budgets, Counters, Thresholds};
use edward_core::observation::Observation;
use edward_core::path::below;
use edward_core::profile::Profile;
use edward_core::steps::Placement;
use edward_core::testing::TestRuns;
use edward_core::{Decision, Exec, FileKind, Operation, Target, nine};
use edward_interceptor::Tree;
use edward_ledger::{Journal, Run};
use edward_meter::Meter;
pub use inbox::CallId;
use inbox::{Admission, Entry, Inbox, Question};
pub use notices::Notice;
use parking_lot::Mutex;
use sharing::Sharing;
pub use test_record::Tests;
use watcher::Watcher;

use crate::control::Server;
use crate::notify::Notifier;

#[derive(Clone, Debug)]
pub struct Settings {
    pub workspace: PathBuf,
    /// Folders beside the workspace in which a file that two runs write is worth a word.
    pub shared_roots: Vec<PathBuf>,
    pub block_shared_writes: bool,
    pub thresholds: Thresholds,
    /// From flags. They are journalled, so a replay keeps them under any policy.
    pub budgets: Budgets,
    pub policy_budgets: Budgets,
    pub nine: nine::Settings,
    pub judge: edward_judge::Settings,
    pub task: Option<String>,
    pub constraints: Vec<String>,
    pub switched_off: Vec<String>,
    pub observe: bool,
    /// `None` is an hour, or no time at all where `CI` is set.
    pub pause_timeout: Option<Duration>,
    pub auto_resume: Option<Duration>,
}

/// The other parts of the run.
pub struct Parts<'a> {
    pub run: &'a Run,
    pub server: Server,
    pub tree: Tree,
    pub calls: Arc<Calls>,
    pub journal: Arc<Journal>,
    pub meter: Meter,
    pub notifier: Arc<Notifier>,
}

#[derive(Clone, Debug, Default)]
pub enum EndedBy {
    #[default]
    Agent,
    /// This pause was never resumed.
    Unresumed(Decision),
    Cancelled(Decision),
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub ended_by: EndedBy,
    pub counters: Counters,
    pub tests: Tests,
}

pub struct Oversight {
    settings: Arc<Settings>,
    calls: Arc<Calls>,
    inbox: Arc<Inbox>,
    sharing: Arc<Mutex<Sharing>>,
    disks: Disks,
    watcher: Mutex<Option<JoinHandle<Outcome>>>,
}

impl Oversight {
    pub fn start(settings: Settings, parts: Parts<'_>) -> anyhow::Result<Self> {
        let settings = Arc::new(settings);
        let sharing = Arc::new(Mutex::new(Sharing::new(parts.run)));
        let (calls, inbox) = (parts.calls.clone(), parts.calls.inbox.clone());
        let limits = settings.budgets.or(settings.policy_budgets);
        let is_metered = limits.max_tokens.or(limits.max_cost_micro_usd).is_some();
        if settings.judge.fail_closed || is_metered || settings.nine.can_stop() {
            inbox.always_hold();
        }
        if settings.budgets != Budgets::default() {
            inbox.observe(Observation::BudgetsSet(settings.budgets));
        }
        for rule_id in settings.switched_off.iter().cloned() {
            inbox.observe(Observation::SwitchedOff { rule_id });
        }
        if settings.task.is_some() || !settings.constraints.is_empty() {
            let description = settings.task.clone().unwrap_or_default();
            let constraints = settings.constraints.clone();
            inbox.observe(Observation::Task { description, constraints });
        }
        let is_off = settings.switched_off.iter().any(|id| id == detectors::rules::DISK_FILLING);
        let disks = Disks::start(parts.tree.clone(), inbox.clone(), !is_off && !settings.observe)
            .context("cannot start a thread")?;
        let watcher = Watcher::new(&settings, parts, inbox.clone(), sharing.clone());
        let watcher = (thread::Builder::new().name("oversight".to_owned()))
            .spawn(move || watcher.run())
            .context("cannot start a thread")?;
        Ok(Self { settings, calls, inbox, sharing, disks, watcher: Mutex::new(Some(watcher)) })
    }

    pub fn observe(&self, observation: Observation) {
        self.inbox.observe(observation);
    }

    /// Takes the files that a call changes for this run, or gives the refusal if another run has one.
    pub fn claim_shared_files(&self, pending: &Pending) -> Option<Decision> {
        let changed =
            self.settings.block_shared_writes.then(|| changed_files(&pending.event.operation));
        let paths = changed.into_iter().flatten().flatten().map(|target| &target.path);
        let mut shared = paths.filter(|path| self.settings.is_work(path));
        shared.find_map(|path| self.sharing.lock().claim(pending.step(), path))
    }

    /// Lets through a call that the rules have passed: at once, unless something is due first.
    pub fn admit(&self, pending: Box<Pending>) {
        let Placement { step, starts_step, is_agent, started_by, .. } = pending.placement;
        let operation = &pending.event.operation;
        // An agent must reach its model even while its latest step is stopped.
        if matches!(operation, Operation::Connect(_)) && pending.attempt().caller.is_agent {
            return self.calls.answer(pending, Reply::Allow(None));
        }
        let is_command = starts_step && matches!(operation, Operation::Exec(_));
        let mut admission =
            Admission { step, is_command, is_agent, is_fresh: starts_step, started_by };
        self.disks.note(operation);
        if let (Operation::Exec(exec), true) = (operation, is_agent) {
            self.take_prompt(exec);
        }
        let touches = changed_files(operation).map(|target| {
            let target = target.filter(|target| self.concerns(&target.path))?;
            Some(Touch { step, path: &target.path, existed: target.facts.is_some() })
        });
        if self.settings.judge.fail_closed {
            let names =
                touches.iter().flatten().filter_map(|it| self.settings.in_workspace(it.path));
            for path in names {
                admission.is_fresh = true;
                self.inbox.observe(Observation::WriteRequested { step, path });
            }
        }
        match self.inbox.pass(admission, touches) {
            Some(wait) => wait.begin(self.calls.hold(pending, HeldFor::Watcher)),
            None => self.calls.answer(pending, Reply::Allow(None)),
        }
    }

    /// Pauses for a person. `approved` runs on the watcher's thread if they resume.
    pub fn confirm(
        &self,
        decision: Decision,
        call: CallId,
        approved: impl FnOnce() + Send + 'static,
    ) {
        let approved = Box::new(approved);
        self.inbox.send(Entry::Confirm(Box::new(Question { decision, call, approved })));
    }

    /// Keeps these for the outcome. They are not masked, so they are no observation.
    pub fn keep_test_runs(&self, runs: TestRuns) {
        self.inbox.send(Entry::TestRuns(Box::new(runs)));
    }

    /// Call it once the tree has ended and its last steps have been observed.
    pub fn finish(&self) -> Outcome {
        self.calls.settle_connections(None);
        self.disks.finish();
        self.inbox.send(Entry::Finish);
        let watcher = self.watcher.lock().take();
        watcher.map_or_else(Outcome::default, |watcher| {
            watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn concerns(&self, path: &Path) -> bool {
        self.settings.roots().any(|root| below(path, root).is_some())
            || edward_meter::may_be_transcript(path)
    }

    fn take_prompt(&self, exec: &Exec) {
        let prompt = Profile::of(exec).and_then(|profile| profile.prompt(&exec.argv));
        if let Some(description) = prompt.filter(|_| self.settings.task.is_none()) {
            let constraints = self.settings.constraints.clone();
            self.inbox.observe(Observation::Task { description, constraints });
        }
    }
}

/// The old and the new name of the file whose content a call changes or moves.
fn changed_files(operation: &Operation) -> [Option<&Target>; 2] {
    match operation {
        Operation::Create { target, kind } => {
            [None, matches!(kind, FileKind::File | FileKind::Symlink).then_some(target)]
        }
        Operation::Link { to, .. } => [None, Some(to)],
        Operation::Write { target, .. } => [None, target.is(FileKind::File).then_some(target)],
        Operation::Remove { target } => [None, (!target.is(FileKind::Directory)).then_some(target)],
        Operation::Rename { from, to, .. } => [Some(from), Some(to)],
        Operation::SetAttribute { .. }
        | Operation::Exec(_)
        | Operation::Connect(_)
        | Operation::Read { .. }
        | Operation::ReachOutside { .. }
        | Operation::Unreadable => [None, None],
    }
}

impl Settings {
    fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.workspace).chain(&self.shared_roots)
    }

    fn in_workspace(&self, path: &Path) -> Option<String> {
        below(path, &self.workspace).map(|path| edward_core::text::path(path).into_owned())
    }

    /// Whether the file is in one of the roots, and is no cache, log or agent's state.
    fn is_work(&self, path: &Path) -> bool {
        let relative = self.roots().find_map(|root| below(path, root));
        relative.is_some_and(|path| !detectors::is_noise(&path.to_string_lossy()))
    }
}
