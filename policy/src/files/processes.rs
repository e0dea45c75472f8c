//! The role of each process. An exec is only an attempt, so a role waits until it is seen to hold.

use edward_core::Pid;
use edward_core::host::{Answer, Host};
use rustc_hash::FxHashMap;

use super::roles::{Process, Role};

const MAX_GENERATIONS: usize = 16;

#[derive(Debug, Default)]
struct Entry {
    now: Process,
    parent: Option<Pid>,
    /// What it is about to become, and the image that it has until then.
    next: Option<(Process, u64)>,
}

#[derive(Debug, Default)]
pub struct Processes(FxHashMap<Pid, Entry>);

impl Processes {
    pub fn get(&self, process: Pid) -> Process {
        self.0.get(&process).map(|entry| entry.now).unwrap_or_default()
    }

    pub fn seen(&mut self, process: Pid, parent: Option<Pid>, host: &dyn Host) {
        let inherited = parent.map(|parent| {
            self.settle(parent, host);
            self.get(parent)
        });
        self.0.insert(process, Entry { now: inherited.unwrap_or_default(), parent, next: None });
    }

    /// Returns whether it was git, or may have become git.
    pub fn exited(&mut self, process: Pid) -> bool {
        let Some(Entry { now, next, .. }) = self.0.remove(&process) else { return false };
        next.map_or(now, |(next, _)| next).role == Role::Git
    }

    pub fn expect_exec(&mut self, process: Pid, next: Process, host: &dyn Host) {
        let entry = self.0.entry(process).or_default();
        // Most execs gain nothing, and need no look at the process.
        let image = if next.gains_over(entry.now) { host.image(process) } else { Answer::Unknown };
        match image {
            Answer::Known(image) => entry.next = Some((next, image)),
            Answer::Unknown => (entry.now, entry.next) = (next, None),
        }
    }

    /// Gives the process the role that it was about to take, if its exec has happened.
    pub fn settle(&mut self, process: Pid, host: &dyn Host) {
        let Some(entry) = self.0.get_mut(&process) else { return };
        let has_happened = |(_, image): &mut (_, u64)| host.image(process) != Answer::Known(*image);
        if let Some((next, _)) = entry.next.take_if(has_happened) {
            entry.now = next;
        }
    }

    /// The process, then its ancestors.
    pub fn lineage(&self, process: Pid) -> impl Iterator<Item = Pid> {
        std::iter::successors(Some(process), |child| self.0.get(child)?.parent)
            .take(MAX_GENERATIONS)
    }
}
