//! Rules on each attempt to change a file, and remembers its effect.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use edward_core::{Exec, Operation, Pid, StepId, Target, WriteMode};
use rustc_hash::FxHashMap;

use super::attempt::Attempt;
use super::boundaries::Boundaries;
use super::catalogue::{REACH_OUTSIDE, RULES, TOO_LARGE};
use super::losses::Losses;
use super::places::{Places, Surroundings};
use super::roles::{self, Process, Role};
use super::ruling::{Caller, Refusal, Ruling};
use super::sensitive::Sensitive;
use super::worth::Appraiser;
use super::{FileSettings, paths};

#[derive(Debug, thiserror::Error)]
#[error("`files.protected` holds a bad glob: {0}")]
pub struct BadGlob(#[from] globset::Error);

pub(super) struct State {
    pub appraiser: Appraiser,
    pub losses: Losses,
    pub processes: FxHashMap<Pid, Process>,
}

/// The file rules of one run.
pub struct Guard {
    pub(super) boundaries: Boundaries,
    pub(super) max_lost_files: usize,
    pub(super) loss_window_steps: u64,
    state: Mutex<State>,
}

impl Guard {
    /// `places` are those of these surroundings and settings.
    pub fn new(
        places: Places,
        surroundings: &Surroundings,
        settings: &FileSettings,
        is_off: impl Fn(&str) -> bool,
    ) -> Result<Self, BadGlob> {
        let sensitive = Sensitive::new(surroundings, &places, &settings.protected)?;
        let rules_off = RULES.iter().map(|rule| rule.id).filter(|id| is_off(id)).collect();
        let appraiser = Appraiser::new(&settings.regenerable, places.anchors().cloned().collect());
        Ok(Self {
            boundaries: Boundaries { places, sensitive, rules_off },
            max_lost_files: settings.max_lost_files,
            loss_window_steps: settings.loss_window_steps,
            state: Mutex::new(State {
                appraiser,
                losses: Losses::default(),
                processes: FxHashMap::default(),
            }),
        })
    }

    pub fn places(&self) -> &Places {
        &self.boundaries.places
    }

    /// Names the commit that HEAD was on at launch.
    pub fn launched_at(&self, commit: Option<String>) {
        self.state().appraiser.launch_commit = commit;
    }

    pub fn process_seen(&self, process: Pid, parent: Option<Pid>) {
        let processes = &mut self.state().processes;
        let inherited = parent.and_then(|parent| processes.get(&parent)).copied();
        processes.insert(process, inherited.unwrap_or_default());
    }

    pub fn process_exited(&self, process: Pid) {
        let mut state = self.state();
        state.appraiser.tracker.settle_exit(process);
        if state.processes.remove(&process).is_some_and(|ended| ended.role == Role::Git) {
            state.appraiser.forget_git();
        }
    }

    /// Notes what a process is about to run. Returns whether that is git, called once the work is
    /// safe, as `git stash` calls `git reset --hard`.
    pub fn executes(&self, caller: Caller, exec: &Exec) -> bool {
        let state = &mut *self.state();
        state.appraiser.tracker.settle(Some(caller.thread), None);
        let origins = &state.appraiser.tracker.origins;
        let is_found =
            |path: &Path| paths::facts(path).is_some_and(|facts| !origins.is_own(facts.id));
        let process = state.processes.entry(caller.process).or_default();
        let work_is_kept = process.keeps_work;
        *process = process.after_exec(exec, |operand| {
            let operand = paths::real_entry(&operand);
            is_found(&operand) || origins.holds_moved_files(&operand)
        });
        // A name alone earns no trust: the run can call its own program `git`.
        if process.role == Role::Git && !is_found(&exec.program) {
            *process = Process { build: process.build, ..Process::default() };
        }
        work_is_kept && process.role == Role::Git
    }

    /// Lets this process, if it is a recursive `rm`, remove found files.
    pub fn excuse(&self, process: Pid, exec: &Exec) {
        if roles::is_recursive_rm(exec) {
            self.state().processes.entry(process).or_default().role = Role::Excused;
        }
    }

    /// With `enforced` false the call goes ahead whatever the ruling, and is remembered so.
    pub fn rule(&self, caller: Caller, operation: &Operation, enforced: bool) -> Ruling {
        let state = &mut *self.state();
        state.appraiser.tracker.settle(Some(caller.thread), subject_of(operation));
        Attempt::new(self, state, caller, enforced).rule(operation)
    }

    /// The refusal for a call whose file turned out too large to save, unless that rule is off.
    pub fn too_large(&self, caller: Caller, operation: &Operation) -> Option<Refusal> {
        let (verb, target) = match operation {
            Operation::Remove { target } => ("removing", target),
            Operation::Write { target, mode: WriteMode::Truncate(_) } => ("truncating", target),
            Operation::Rename { to, .. } => ("replacing", to),
            _ => return None,
        };
        if !self.boundaries.is_on(&TOO_LARGE) {
            return None;
        }
        let attempt = format!("{verb} {}, {}", self.boundaries.name(&target.path), TOO_LARGE.why);
        let mut refusal = Refusal::new(&TOO_LARGE, &target.path, attempt)
            .lifted_by("--allow-delete", &target.path);
        refusal.halts_step = matches!(operation, Operation::Remove { .. });
        if refusal.halts_step {
            self.state().losses.halt(caller.step, caller.process, &refusal);
        }
        Some(refusal)
    }

    /// Has `restore` put back what a halted step removed, and returns the paths that it did.
    pub fn put_back(
        &self,
        step: StepId,
        restore: impl FnOnce(&HashSet<&Path>) -> Vec<PathBuf>,
    ) -> Vec<PathBuf> {
        let removals = {
            let mut state = self.state();
            state.appraiser.tracker.settle(None, None);
            state.losses.to_put_back(step)
        };
        if removals.is_empty() {
            return Vec::new();
        }
        let restored = restore(&removals.iter().map(|removal| removal.path.as_path()).collect());
        let back: HashSet<&Path> = restored.iter().map(PathBuf::as_path).collect();
        let state = &mut *self.state();
        state.losses.were_put_back(step, &back);
        for removal in removals.iter().filter(|removal| removal.was_own) {
            if let Some(facts) =
                paths::facts(&removal.path).filter(|_| back.contains(&*removal.path))
            {
                state.appraiser.tracker.origins.made(&removal.path, facts.id);
            }
        }
        restored
    }

    pub fn is_halted(&self, step: StepId) -> bool {
        self.state().losses.halt_of(step).is_some()
    }

    /// The refusal for a signal, a trace or a limit aimed at a process outside the run.
    pub fn reach_outside(process: Pid, is_supervisor: bool) -> Refusal {
        let attempt = match process {
            _ if is_supervisor => "acting on edward itself".to_owned(),
            Pid(..0) => format!("acting on processes {}", REACH_OUTSIDE.why),
            _ => format!("acting on process {process}, {}", REACH_OUTSIDE.why),
        };
        Refusal::new(&REACH_OUTSIDE, &Path::new("/proc").join(process.to_string()), attempt)
    }

    pub fn step_ended(&self, step: StepId) {
        self.state().losses.step_ended(step);
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The end of an operation that the caller's last call is most likely to have made.
fn subject_of(operation: &Operation) -> Option<&Target> {
    match operation {
        Operation::Rename { from, .. } | Operation::Link { from, .. } => Some(from),
        _ => operation.target(),
    }
}
