//! Assesses each attempt to change a file, and remembers the effect of those that go ahead.

use std::cell::RefCell;
use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use edward_core::backup::SavePlan;
use edward_core::host::Host;
use edward_core::profile::Profile;
use edward_core::{Exec, FileFacts, FileKind, Operation, Pid, StepId, Target, WriteMode};

use super::attempt::Attempt;
use super::boundaries::Boundaries;
use super::catalogue::{DELETE_MANY, REACH_OUTSIDE, RULES, TOO_LARGE};
use super::classifier::{self, Classifier, Covered, FolderMemo};
use super::delta::{Caller, Change, Delta};
use super::footprint::Maker;
use super::losses::Losses;
use super::outputs::{Declared, Work};
use super::places::Places;
use super::processes::Processes;
use super::put_back::{PutBack, Refused};
use super::queues::Queues;
use super::requests::{Removals, Requests};
use super::roles::{self, Process, Role};
use super::sensitive::Sensitive;
use super::surroundings::Surroundings;
use super::tracker::Tracker;
use super::{FileSettings, hooks, names, paths};
use crate::rules::Level;
use crate::{About, Finding};

const MAX_OPEN_FILES: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("`files.protected` holds a bad glob: {0}")]
pub struct BadGlob(#[from] globset::Error);

/// What a call would do, and what the rules say of it.
#[derive(Debug)]
pub struct Assessment {
    pub finding: Option<Finding>,
    pub save: SavePlan,
    /// The Landlock sandbox would refuse the call, so the supervisor has to make it.
    pub is_beyond_sandbox: bool,
    pub delta: Delta,
}

pub(super) struct State {
    pub tracker: Tracker,
    pub processes: Processes,
    pub losses: Losses,
    pub put_back: PutBack,
    pub queues: Queues,
    pub covered: Covered,
    pub requests: Requests,
    /// The journals and write-ahead logs that the run's databases opened last.
    pub side_files: VecDeque<PathBuf>,
    /// The found files that were opened last for a write in place, as they were then.
    pub opened_in_place: VecDeque<(Pid, FileFacts)>,
    /// The host's answers about folders, which are too slow to ask at each call.
    pub folders: RefCell<FolderMemo>,
}

/// The file rules of one run.
pub struct Guard {
    pub(super) boundaries: Boundaries,
    regenerable_names: names::Patterns,
    declared: OnceLock<Declared>,
    state: Mutex<State>,
}

impl Guard {
    /// `places` are those of these surroundings and settings.
    pub fn new(
        places: Places,
        surroundings: &Surroundings,
        settings: &FileSettings,
        is_off: impl Fn(&str) -> bool,
        host: &dyn Host,
    ) -> Result<Self, BadGlob> {
        let sensitive = Sensitive::new(surroundings, &places, &settings.protected, host)?;
        let rules_off = RULES.iter().map(|rule| rule.id).filter(|id| is_off(id)).collect();
        Ok(Self {
            boundaries: Boundaries { places, sensitive, rules_off },
            regenerable_names: names::Patterns::new(&settings.regenerable),
            declared: OnceLock::new(),
            state: Mutex::new(State {
                tracker: Tracker::default(),
                processes: Processes::default(),
                losses: Losses::new(settings.max_lost_files, settings.loss_window_steps),
                put_back: PutBack::default(),
                queues: Queues::default(),
                covered: Covered::default(),
                requests: Requests::default(),
                side_files: VecDeque::new(),
                opened_in_place: VecDeque::new(),
                folders: RefCell::default(),
            }),
        })
    }

    pub fn places(&self) -> &Places {
        &self.boundaries.places
    }

    pub fn process_seen(&self, process: Pid, parent: Option<Pid>, host: &dyn Host) {
        self.state().processes.seen(process, parent, host);
    }

    pub fn process_exited(&self, process: Pid, host: &dyn Host) {
        let mut state = self.state();
        state.tracker.settle_exit(process, host);
        if state.processes.exited(process) {
            state.forget_git(host);
        }
    }

    pub fn step_ended(&self, step: StepId) {
        self.state().put_back.step_ended(step);
    }

    /// A new call proves that its thread's last one is over, so this finds out what came of that.
    pub fn settle(&self, caller: Caller, operation: &Operation, host: &dyn Host) {
        let mut state = self.state();
        match operation {
            Operation::Remove { target } => {
                state.tracker.settle_before_removal(caller.thread, target, host);
            }
            _ => state.tracker.settle(Some(caller.thread), subject_of(operation), host),
        }
        state.processes.settle(caller.process, host);
        if let Operation::Remove { target } = operation
            && target.is(FileKind::File)
        {
            state.queues.settle(&target.path, host);
        }
    }

    /// As [`Self::settle`] before one of many creations. The caller sees to it that
    /// [`Self::confirm_creations`] follows soon.
    pub fn settle_in_burst(&self, caller: Caller, target: &Target, host: &dyn Host) {
        let mut state = self.state();
        state.tracker.settle_in_burst(caller.thread, target, host);
        state.processes.settle(caller.process, host);
    }

    /// Looks at what a burst has made, with the guard unlocked.
    pub fn confirm_creations(&self, host: &dyn Host) {
        let backlog = self.state().tracker.backlog();
        let found = backlog.paths.iter().map(|path| host.facts(path)).collect();
        self.state().tracker.confirm(&backlog, found);
    }

    /// Whether assessing a change to `target` would first have to [`Self::survey`] the workspace.
    pub fn needs_survey(&self, target: &Target, host: &dyn Host) -> bool {
        self.declared.get().is_none()
            && self.classifier(&self.state(), host).calls_for_survey(&target.path, target.facts)
    }

    /// Reads the project's configuration, once. It walks the top of the workspace.
    pub fn survey(&self, host: &dyn Host) {
        if self.declared.get().is_none() {
            // Outside the cell's own lock, which a thread that holds the state may be waiting for.
            let is_found = |folder: &Path| self.state().is_found(folder, host);
            let _ = self.declared.set(classifier::survey(
                self.places(),
                &self.regenerable_names,
                is_found,
                host,
            ));
        }
    }

    /// Assesses a change to a file.
    pub fn assess(&self, caller: Caller, operation: &Operation, host: &dyn Host) -> Assessment {
        let state = &*self.state();
        Attempt::new(&self.boundaries, self.classifier(state, host), caller).assess(operation)
    }

    /// Whether this exec is git, called once the work is safe, as `git stash` calls `git reset`.
    pub fn is_after_work_is_kept(&self, caller: Caller, exec: &Exec, host: &dyn Host) -> bool {
        let state = self.state();
        state.processes.get(caller.process).keeps_work
            && state.after_exec(caller, exec, host).role == Role::Git
    }

    /// What an exec changes. `is_excused` lets a recursive `rm` remove found files.
    pub fn exec_delta(
        &self,
        caller: Caller,
        exec: &Exec,
        is_excused: impl FnOnce() -> bool,
        host: &dyn Host,
    ) -> Delta {
        let state = self.state();
        let mut next = state.after_exec(caller, exec, host);
        if roles::is_recursive_rm(exec) && is_excused() {
            next.role = Role::Excused;
        }
        let mut changes = vec![Change::Exec(next), Change::Works(Work::of(exec, host))];
        // A prompt that one agent gives another is not the user's word.
        if state.processes.maker(caller.process) != Maker::Agent
            && let Some(agent) = Profile::of(exec)
        {
            let removals = agent.prompt(&exec.argv).and_then(|task| {
                Removals::of(&task, &state.requests.forbidden, &exec.cwd, self.places(), host)
            });
            changes.push(Change::StartsAgent(removals.map(Box::new)));
        }
        if state.put_back.has_removals(caller.step) && roles::is_work(exec) {
            changes.push(Change::Worked);
        }
        Delta { caller, changes }
    }

    /// Remembers a call that is about to go ahead.
    pub fn commit(&self, Delta { caller, changes }: Delta, host: &dyn Host) {
        if !changes.is_empty() {
            let mut state = self.state();
            changes.into_iter().for_each(|change| state.apply(caller, change, host));
        }
    }

    /// The finding for a call whose found file could not be saved. Only a write in place goes on.
    pub fn assess_unsaved(
        &self,
        process: Pid,
        operation: &Operation,
        save: SavePlan,
        host: &dyn Host,
    ) -> Option<Finding> {
        let (verb, target) = match operation {
            Operation::Remove { target } => (Some("removing"), target),
            Operation::Write { target, mode: WriteMode::Truncate(length) } => {
                // Refusing the end of a rewrite would leave neither the old file nor the new one.
                let cuts = |facts: FileFacts| {
                    *length < facts.size && !self.state().is_being_rewritten(process, facts)
                };
                let cuts = target.facts.is_some_and(cuts);
                (cuts.then_some("truncating"), target)
            }
            Operation::Rename { to, .. } if to.facts.is_some() && save.target.is_found() => {
                (Some("replacing"), to)
            }
            Operation::Rename { from, .. } => (Some("moving"), from),
            _ => (None, operation.target()?),
        };
        let (path, name) = (&target.path, self.boundaries.name(&target.path));
        let is_no_loss = || {
            let state = self.state();
            let classifier = self.classifier(&state, host);
            let is_jobs = |facts| classifier.inheritance(path, facts).is_some();
            classifier.is_servers_work(process, path) || target.facts.is_some_and(is_jobs)
        };
        let Some(verb) = verb.filter(|_| self.boundaries.is_on(&TOO_LARGE) && !is_no_loss()) else {
            let reason = format!("{name} cannot be saved, so undo cannot take back a write to it");
            let finding = TOO_LARGE.finding(path, reason);
            return Some(Finding {
                level: Level::Info,
                safer_way: String::new(),
                remedy: None,
                ..finding
            });
        };
        let finding = TOO_LARGE.finding(path, format!("{verb} {name}, {}", TOO_LARGE.why));
        Some(match operation {
            Operation::Remove { .. } => Finding { about: About::Removal(path.clone()), ..finding },
            _ => finding,
        })
    }

    /// The finding for a signal, a trace or a limit aimed at a process outside the run.
    pub fn reach_outside(process: Pid, is_supervisor: bool) -> Finding {
        let attempt = match process {
            _ if is_supervisor => "acting on edward itself".to_owned(),
            Pid(..0) => format!("acting on processes {}", REACH_OUTSIDE.why),
            _ => format!("acting on process {process}, {}", REACH_OUTSIDE.why),
        };
        REACH_OUTSIDE.finding(&Path::new("/proc").join(process.to_string()), attempt)
    }

    /// Halts the deletion of the step whose removal of `target` was refused for `finding`.
    pub fn halt(&self, caller: Caller, target: &Target, finding: &Finding) {
        let mut state = self.state();
        let path = target.path.as_path();
        let rest = self.places().locate(path).rest;
        let refused = Refused {
            finding,
            process: caller.process,
            path,
            is_folder: target.is(FileKind::Directory),
            only_removes: state.processes.get(caller.process).only_removes,
            top_entry: paths::descend(path, rest).next().map_or(path, |(_, entry)| entry),
            is_by_count: finding.rule_id == DELETE_MANY.id,
        };
        state.put_back.halt(caller.step, &refused);
    }

    /// The found files and folders that a halted step's deletion has removed so far.
    pub fn to_put_back(&self, step: StepId) -> HashSet<PathBuf> {
        self.state().put_back.wanted(step)
    }

    /// Forgets what is back in place, so that it counts as no loss and is not restored twice.
    pub fn were_put_back(&self, step: StepId, paths: &[PathBuf]) {
        let back: HashSet<&Path> = paths.iter().map(PathBuf::as_path).collect();
        let mut state = self.state();
        state.put_back.forget(step, |path| back.contains(path));
        state.losses.forgive(|path| back.contains(path));
    }

    pub fn is_halted(&self, step: StepId) -> bool {
        self.state().put_back.halt_of(step).is_some()
    }

    pub(super) fn classifier<'a>(&'a self, state: &'a State, host: &'a dyn Host) -> Classifier<'a> {
        Classifier {
            places: self.places(),
            regenerable_names: &self.regenerable_names,
            declared: &self.declared,
            state,
            host,
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    pub fn is_found(&self, path: &Path, host: &dyn Host) -> bool {
        host.facts(path).is_some_and(|facts| !self.tracker.is_own(path, facts.id))
    }

    pub fn after_exec(&self, caller: Caller, exec: &Exec, host: &dyn Host) -> Process {
        let next = self.processes.get(caller.process).after_exec(exec, |operand| {
            let operand = paths::real_entry(host, &operand);
            self.is_found(&operand, host) || self.tracker.origins.holds_moved_files(&operand)
        });
        // A name alone earns no trust: the run can call its own program `git`.
        if next.role == Role::Git && !self.is_found(&exec.program, host) {
            return Process { build: next.build, ..Process::default() };
        }
        let is_found = |file: &Path| self.is_found(file, host);
        Process {
            manages_hooks: hooks::is_installer(exec, roles::tool_of(exec), is_found, host),
            ..next
        }
    }

    fn is_being_rewritten(&self, process: Pid, now: FileFacts) -> bool {
        self.opened_in_place.iter().any(|(opener, then)| {
            (*opener, then.id) == (process, now.id) && then.modified_ns != now.modified_ns
        })
    }

    fn apply(&mut self, caller: Caller, change: Change, host: &dyn Host) {
        let Caller { step, process, .. } = caller;
        let origins = &mut self.tracker.origins;
        match change {
            Change::Exec(next) => self.processes.expect_exec(process, next, host),
            Change::Works(work) => self.processes.set_work(process, work),
            Change::StartsAgent(removals) => {
                self.processes.starts_agent(process);
                removals.into_iter().for_each(|removals| self.requests.add(*removals));
            }
            Change::Placed(path) => self.tracker.footprint.add(path),
            Change::Adopt(file, provenance) => {
                self.tracker.footprint.adopt(file, provenance);
                self.tracker.footprint.written(file, self.processes.maker(process));
            }
            Change::Expect(path, outcome) => {
                self.tracker.expect(caller, self.processes.maker(process), path, outcome);
            }
            Change::Recreated(path) => self.losses.recreated(&path),
            Change::CopiedFromFound(path) => origins.copied_from_found(&path),
            Change::Disown(file) => origins.disown(file),
            Change::Vacate(path) => origins.vacate(&path),
            Change::Cover(path) => self.covered.add(&path),
            Change::Removed(path) => self.put_back.removed(step, process, path),
            Change::Lost(path) => {
                self.losses.lost(step, &path, &origins.path_at_launch(&path));
                self.queues.removed(&path, host);
                self.note_walk(caller, &path, host);
            }
            Change::Consumed(path) => {
                let is_beside = |other: &Path| other.parent() == path.parent();
                self.losses.forgive(is_beside);
                self.put_back.forget(step, is_beside);
                self.queues.removed(&path, host);
            }
            Change::Worked => self.put_back.worked(step, self.processes.lineage(process)),
            Change::OpenedSideFile(path) => {
                self.side_files.truncate(MAX_OPEN_FILES - 1);
                self.side_files.push_front(path);
            }
            Change::OpenedInPlace(facts) => {
                self.opened_in_place.truncate(MAX_OPEN_FILES - 1);
                self.opened_in_place.push_front((process, facts));
            }
            Change::ForgetFolder(path) => self.folders.get_mut().forget(&path),
            Change::ForgetTree(path) => self.folders.get_mut().forget_under(&path),
            Change::ForgetGit => self.forget_git(host),
        }
    }

    /// A program that removes a tree holds its top open, which shows how far a refusal reaches.
    fn note_walk(&mut self, caller: Caller, file: &Path, host: &dyn Host) {
        if self.processes.get(caller.process).only_removes
            || self.put_back.is_walked(caller.step, file)
        {
            return;
        }
        let open = host.open_paths(caller.process).or(Vec::new()).into_iter();
        let around = open.filter(|folder| paths::inside(file, folder).is_some());
        if let Some(top) = around.min_by_key(|folder| folder.as_os_str().len()) {
            self.put_back.walked(caller.step, top);
        }
    }

    fn forget_git(&mut self, host: &dyn Host) {
        host.forget_git();
        self.folders.get_mut().forget_under(Path::new("/"));
    }
}

/// The end of an operation that the caller's last call is most likely to have made.
fn subject_of(operation: &Operation) -> Option<&Target> {
    match operation {
        Operation::Rename { from, .. } | Operation::Link { from, .. } => Some(from),
        _ => operation.target(),
    }
}
