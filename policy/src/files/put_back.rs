//! Chooses what comes back when a removal is refused.
//!
//! The aim is that a refused deletion leaves no half-emptied tree, and that nothing else is touched.
//! So only found files come back, only those of the tree that the refusal is about, and only those
//! of one unbroken burst: a file that was followed by other work was being consumed.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use edward_core::{Pid, StepId};

use super::paths::is_under;
use crate::Finding;

const MAX_REMEMBERED: usize = 20_000;
const MAX_OPEN_STEPS: usize = 64;

#[derive(Debug)]
struct Removal {
    process: Pid,
    path: PathBuf,
    /// Counts the times that other work came between two of the step's removals.
    burst: u32,
}

/// The refusal that stopped a step's deletion, and which removals belong to that deletion.
#[derive(Debug)]
pub struct Halt {
    pub finding: Finding,
    pub process: Pid,
    trees: Vec<PathBuf>,
    /// The process does nothing but remove what it was told to, so all of that is one deletion.
    is_whole_process: bool,
}

/// A removal that is being refused.
pub struct Refused<'a> {
    pub finding: &'a Finding,
    pub process: Pid,
    pub path: &'a Path,
    pub is_folder: bool,
    /// The process is a program such as `rm` or `find`.
    pub only_removes: bool,
    /// The entry of the write root that holds `path`.
    pub top_entry: &'a Path,
    /// The refusal is for the number of files, wherever they were.
    pub is_by_count: bool,
}

#[derive(Debug, Default)]
struct Removals {
    removed: Vec<Removal>,
    /// The tops of the trees that a program was seen to walk, by the folders that it held open.
    walked: Vec<PathBuf>,
    has_any_worked: bool,
    has_last_remover_worked: bool,
    halt: Option<Halt>,
}

#[derive(Debug, Default)]
pub struct PutBack(BTreeMap<StepId, Removals>);

impl PutBack {
    /// Whether other work in this step would tell anything.
    pub fn has_removals(&self, step: StepId) -> bool {
        self.0.get(&step).is_some_and(|step| !step.removed.is_empty() && step.halt.is_none())
    }

    /// `lineage` is the process that did the work, then its ancestors.
    pub fn worked(&mut self, step: StepId, mut lineage: impl Iterator<Item = Pid>) {
        let Some(step) = self.0.get_mut(&step) else { return };
        let last = step.removed.last().map(|removal| removal.process);
        step.has_any_worked = true;
        step.has_last_remover_worked |= lineage.any(|process| Some(process) == last);
    }

    pub fn removed(&mut self, step: StepId, process: Pid, path: PathBuf) {
        let step = self.of(step);
        let burst = step.next_burst(process);
        (step.has_any_worked, step.has_last_remover_worked) = (false, false);
        if step.removed.len() < MAX_REMEMBERED {
            step.removed.push(Removal { process, path, burst });
        }
    }

    pub fn is_walked(&self, step: StepId, path: &Path) -> bool {
        self.0.get(&step).is_some_and(|step| step.walked.iter().any(|top| is_under(path, top)))
    }

    pub fn walked(&mut self, step: StepId, top: PathBuf) {
        self.of(step).walked.push(top);
    }

    pub fn halt_of(&self, step: StepId) -> Option<&Halt> {
        self.0.get(&step)?.halt.as_ref()
    }

    pub fn halt(&mut self, step: StepId, refused: &Refused<'_>) {
        let step = self.of(step);
        let tree = step.tree_of(refused).to_owned();
        if let Some(halt) = &mut step.halt {
            // A program that carries on shows more of what it set out to remove.
            if !halt.holds(&tree) && halt.trees.len() < MAX_REMEMBERED {
                halt.trees.push(tree);
            }
            return;
        }
        let mut halt = Halt {
            finding: refused.finding.clone(),
            process: refused.process,
            trees: vec![tree],
            is_whole_process: refused.only_removes,
        };
        let inside = step.removed.iter().filter(|removal| halt.is_about(removal)).count();
        if refused.is_by_count && inside * 2 < step.removed.len() {
            halt.trees = vec![PathBuf::from("/")];
        }
        let first_burst = step.first_burst_to_put_back(&halt, refused);
        step.removed.retain(|removal| removal.burst >= first_burst);
        step.halt = Some(halt);
    }

    pub fn wanted(&self, step: StepId) -> HashSet<PathBuf> {
        let Some(Removals { removed, halt: Some(halt), .. }) = self.0.get(&step) else {
            return HashSet::new();
        };
        removed.iter().filter(|it| halt.is_about(it)).map(|it| it.path.clone()).collect()
    }

    /// These are back in place, or are to stay gone.
    pub fn forget(&mut self, step: StepId, is_settled: impl Fn(&Path) -> bool) {
        if let Some(step) = self.0.get_mut(&step) {
            step.removed.retain(|removal| !is_settled(&removal.path));
        }
    }

    /// A person has approved the deletion, so it goes on, and nothing of it comes back.
    pub fn lift(&mut self, step: StepId) {
        self.0.remove(&step);
    }

    pub fn step_ended(&mut self, step: StepId) {
        // A halt outlives its step, whose background processes may still be deleting.
        if self.halt_of(step).is_none() {
            self.0.remove(&step);
        }
    }

    fn of(&mut self, step: StepId) -> &mut Removals {
        if self.0.len() >= MAX_OPEN_STEPS && !self.0.contains_key(&step) {
            self.0.pop_first();
        }
        self.0.entry(step).or_default()
    }
}

impl Removals {
    /// A job in the background does not break up another process's burst.
    fn next_burst(&self, process: Pid) -> u32 {
        self.removed.last().map_or(0, |last| {
            let is_same = last.process == process;
            let has_worked =
                if is_same { self.has_last_remover_worked } else { self.has_any_worked };
            last.burst + u32::from(has_worked && self.halt.is_none())
        })
    }

    fn tree_of<'a>(&'a self, refused: &Refused<'a>) -> &'a Path {
        match self.walked.iter().find(|top| is_under(refused.path, top)) {
            Some(top) => top,
            None if refused.only_removes && !refused.is_by_count => refused.path,
            None => refused.top_entry,
        }
    }

    fn first_burst_to_put_back(&self, halt: &Halt, refused: &Refused<'_>) -> u32 {
        let mut sizes = BTreeMap::<u32, usize>::new();
        for removal in self.removed.iter().filter(|removal| halt.is_about(removal)) {
            *sizes.entry(removal.burst).or_default() += 1;
        }
        let mut latest = sizes.into_iter().rev();
        let Some((last, size)) = latest.next() else { return 0 };
        let is_over = match latest.next() {
            // Bursts of one size are items of work, and removing their folder is the tidying up.
            Some((_, earlier_size)) if refused.is_folder => size == earlier_size,
            Some(_) => self.next_burst(refused.process) > last,
            None => false,
        };
        last + u32::from(is_over)
    }
}

impl Halt {
    pub fn holds(&self, path: &Path) -> bool {
        self.trees.iter().any(|tree| is_under(path, tree))
    }

    pub fn includes(&self, process: Pid, path: &Path) -> bool {
        (self.is_whole_process && process == self.process) || self.holds(path)
    }

    fn is_about(&self, removal: &Removal) -> bool {
        self.includes(removal.process, &removal.path)
    }
}
