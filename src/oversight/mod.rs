//! The live side of the cross-turn engine.
//!
//! The thread that receives calls only drops entries into an inbox. One thread, the watcher, takes
//! them in order: it journals them, hashes what changed, polls the meter, drives the pipeline and
//! pauses, resumes or cancels. The judge has a thread of its own, so that a slow one delays nothing
//! but the call that waits for its verdict.

mod changes;
mod custody;
mod disks;
mod inbox;
mod judging;
mod metering;
mod sharing;
mod sleep_detection;
mod storable;
mod ticker;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Context;
use edward_core::engine::{self, Budgets, Counters, Thresholds};
use edward_core::observation::Observation;
use edward_core::path::below;
use edward_core::profile::Profile;
use edward_core::steps::Placement;
use edward_core::{Decision, Exec, FileKind, Operation, Target, nine};
use edward_interceptor::{Call, Tree};
use edward_ledger::{Journal, Recorder, Run};
use edward_meter::Meter;
use parking_lot::Mutex;

use crate::control::Server;
use crate::notify::Notifier;
use crate::run::{Reporter, refusal_line};
use changes::Touch;
use disks::Disks;
use inbox::{Entry, Gate, Inbox};
use sharing::Sharing;
use watcher::Watcher;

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
    pub reporter: Arc<Reporter>,
    pub journal: Arc<Journal>,
    pub recorder: Arc<Recorder>,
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
}

pub struct Oversight {
    settings: Arc<Settings>,
    inbox: Arc<Inbox>,
    sharing: Arc<Mutex<Sharing>>,
    disks: Disks,
    watcher: Mutex<Option<JoinHandle<Outcome>>>,
}

impl Oversight {
    pub fn start(settings: Settings, parts: Parts<'_>) -> anyhow::Result<Self> {
        let settings = Arc::new(settings);
        let sharing = Arc::new(Mutex::new(Sharing::new(parts.run)));
        let inbox = Arc::new(Inbox::new());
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
        let is_off = settings.switched_off.iter().any(|id| id == engine::rules::DISK_FILLING);
        let disks = Disks::start(parts.tree.clone(), inbox.clone(), !is_off && !settings.observe)
            .context("cannot start a thread")?;
        let watcher = Watcher::new(&settings, parts, inbox.clone(), sharing.clone());
        let watcher = (thread::Builder::new().name("oversight".to_owned()))
            .spawn(move || watcher.run())
            .context("cannot start a thread")?;
        Ok(Self { settings, inbox, sharing, disks, watcher: Mutex::new(Some(watcher)) })
    }

    pub fn observe(&self, observation: Observation) {
        self.inbox.observe(observation);
    }

    /// Lets through a call that the rules have passed: at once, unless something is due first.
    pub fn allow(&self, placement: &Placement, operation: &Operation, call: Call) {
        let step = placement.step;
        let Placement { starts_step: is_fresh, is_agent, started_by, .. } = *placement;
        let mut gate = Gate { step, call, is_command: false, is_agent, is_fresh, started_by };
        self.disks.note(operation);
        let touch = |target: &Target| Touch {
            step,
            path: target.path.clone(),
            existed: target.facts.is_some(),
        };
        let (changed, source) = match operation {
            Operation::Exec(exec) => {
                if placement.is_agent {
                    self.take_prompt(exec);
                }
                gate.is_command = placement.starts_step;
                return self.inbox.pass(gate, [None, None]);
            }
            Operation::Create { target, kind: FileKind::File | FileKind::Symlink }
            | Operation::Link { to: target, .. } => (target, None),
            Operation::Write { target, .. } if target.is(FileKind::File) => (target, None),
            Operation::Remove { target } if !target.is(FileKind::Directory) => (target, None),
            Operation::Rename { from, to, .. } => (to, Some(from)),
            _ => return self.inbox.pass(gate, [None, None]),
        };
        let touch_if_ours = |target: &Target| self.concerns(&target.path).then(|| touch(target));
        let touches = [source.and_then(touch_if_ours), touch_if_ours(changed)];
        for Touch { path, .. } in touches.iter().flatten() {
            if self.settings.block_shared_writes
                && self.settings.is_shared(path)
                && let Some(refusal) = self.sharing.lock().claim(step, path)
            {
                self.explain_refusal(placement, &refusal_line(&refusal));
                return self.inbox.send(Entry::Refuse(Box::new(refusal), gate.call));
            }
            if self.settings.judge.fail_closed
                && let Some(path) = self.settings.in_workspace(path)
            {
                gate.is_fresh = true;
                self.inbox.observe(Observation::WriteRequested { step, path });
            }
        }
        self.inbox.pass(gate, touches);
    }

    /// An agent shows its model only the errno of a native edit that fails, so the reason for
    /// refusing one goes with the output of the next command.
    pub fn explain_refusal(&self, placement: &Placement, line: &str) {
        if placement.is_agent && !self.settings.observe {
            self.inbox.tell_agent(about_an_edit(line));
        }
    }

    /// Pauses for a person. `approved` is given the call if they resume, on the watcher's thread.
    pub fn confirm(
        &self,
        decision: Decision,
        call: Call,
        approved: impl FnOnce(Call) + Send + 'static,
    ) {
        let approved = Box::new(approved);
        self.inbox.send(Entry::Confirm(Box::new(custody::Question { decision, call, approved })));
    }

    pub fn pause_for(&self, decision: Decision) {
        self.inbox.send(Entry::Pause(Box::new(decision)));
    }

    /// Call it once the tree has ended and its last steps have been observed.
    pub fn finish(&self) -> Outcome {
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

fn about_an_edit(line: &str) -> String {
    format!("{line} (This is about an earlier file edit that failed, not about this command.)")
}

impl Settings {
    fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.workspace).chain(&self.shared_roots)
    }

    fn in_workspace(&self, path: &Path) -> Option<String> {
        below(path, &self.workspace).map(|path| edward_core::text::path(path).into_owned())
    }

    /// Whether it matters that another run writes this file too.
    fn is_shared(&self, path: &Path) -> bool {
        let relative = self.roots().find_map(|root| below(path, root));
        relative.is_some_and(|path| !engine::is_noise(&path.to_string_lossy()))
    }
}
