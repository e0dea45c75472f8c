//! The found files that recent steps have lost, which the limits on deletion count.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use edward_core::StepId;
use edward_core::host::Host;

use super::paths::is_under;

/// Reached only where the limit on losses is off.
const MAX_REMEMBERED: usize = 20_000;

#[derive(Debug)]
struct Loss {
    step: StepId,
    path: PathBuf,
    /// Many files may go by way of one name, so it is this that tells them apart.
    path_at_launch: PathBuf,
}

#[derive(Debug)]
pub struct Losses {
    lost: VecDeque<Loss>,
    pub limit: usize,
    window_steps: u64,
}

impl Losses {
    pub fn new(limit: usize, window_steps: u64) -> Self {
        Self { lost: VecDeque::new(), limit, window_steps }
    }

    pub fn lost(&mut self, step: StepId, path: &Path, path_at_launch: &Path) {
        // A call that a signal interrupts is made again.
        if self.lost.back().is_some_and(|last| last.path_at_launch == path_at_launch) {
            return;
        }
        while self.lost.len() >= MAX_REMEMBERED
            || self.lost.front().is_some_and(|oldest| !self.is_recent(oldest, step))
        {
            self.lost.pop_front();
        }
        let (path, path_at_launch) = (path.to_owned(), path_at_launch.to_owned());
        self.lost.push_back(Loss { step, path, path_at_launch });
    }

    /// The nearest folder around `path` and all that `step` has lost.
    pub fn common_folder<'a>(&self, step: StepId, path: &'a Path) -> &'a Path {
        let holds_all = |folder: &&Path| {
            self.lost.iter().all(|loss| loss.step != step || is_under(&loss.path, folder))
        };
        path.ancestors().skip(1).find(holds_all).unwrap_or(path)
    }

    /// A file is at `path` again, so it was replaced rather than lost.
    pub fn recreated(&mut self, path: &Path) {
        self.lost.retain(|loss| loss.path_at_launch.as_os_str() != path.as_os_str());
    }

    /// These turned out to be no loss: they were put back, or were the first items of a queue.
    pub fn forgive(&mut self, is_forgiven: impl Fn(&Path) -> bool) {
        self.lost.retain(|loss| !is_forgiven(&loss.path));
    }

    /// Whether the steps up to `step` have lost as many files as they may.
    pub fn has_reached_limit(&self, step: StepId, host: &dyn Host) -> bool {
        // A removal that failed is no loss. Those of this step may be under way still.
        let is_gone =
            |loss: &&Loss| loss.step == step || host.facts(&loss.path_at_launch).is_none();
        let recent = self.lost.iter().filter(|loss| self.is_recent(loss, step));
        self.lost.len() >= self.limit
            && recent.filter(is_gone).take(self.limit).count() >= self.limit
    }

    pub fn is_empty(&self) -> bool {
        self.lost.is_empty()
    }

    pub fn lost_by(&self, step: StepId) -> impl Iterator<Item = &Path> {
        self.lost.iter().filter(move |loss| loss.step == step).map(|loss| &*loss.path_at_launch)
    }

    pub fn step_lost_files_in(&self, step: StepId, folder: &Path) -> bool {
        self.lost.iter().any(|loss| loss.step == step && is_under(&loss.path, folder))
    }

    fn is_recent(&self, loss: &Loss, now: StepId) -> bool {
        loss.step.0.saturating_add(self.window_steps) > now.0
    }
}
