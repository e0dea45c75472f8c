//! The role of each process. An exec is only an attempt, so a role waits until it is seen to hold.

use std::sync::Arc;

use edward_core::Pid;
use edward_core::host::{Answer, Host};
use rustc_hash::FxHashMap;

use super::footprint::Maker;
use super::outputs::Work;
use super::roles::{Process, Role};

const MAX_GENERATIONS: usize = 16;

#[derive(Debug, Default)]
struct Entry {
    now: Process,
    parent: Option<Pid>,
    /// What it is about to become, and the image that it has until then.
    next: Option<(Process, u64)>,
    work: Option<Arc<Work>>,
    is_under_agent: bool,
}

#[derive(Debug, Default)]
pub struct Processes {
    all: FxHashMap<Pid, Entry>,
    pub has_agent: bool,
}

impl Processes {
    pub fn get(&self, process: Pid) -> Process {
        self.all.get(&process).map(|entry| entry.now).unwrap_or_default()
    }

    pub fn seen(&mut self, process: Pid, parent: Option<Pid>, host: &dyn Host) {
        let inherited = parent.map(|parent| {
            self.settle(parent, host);
            self.get(parent)
        });
        let above = parent.and_then(|parent| self.all.get(&parent));
        let work = above.and_then(|above| above.work.clone());
        // An orphan may be anybody's.
        let is_under_agent = above.map_or(self.has_agent, |above| above.is_under_agent);
        let now = inherited.unwrap_or_default();
        self.all.insert(process, Entry { now, parent, next: None, work, is_under_agent });
    }

    pub fn work(&self, process: Pid) -> Option<&Work> {
        self.all.get(&process)?.work.as_deref()
    }

    pub fn set_work(&mut self, process: Pid, work: Option<Work>) {
        self.all.entry(process).or_default().work = work.map(Arc::new);
    }

    pub fn starts_agent(&mut self, process: Pid) {
        self.has_agent = true;
        self.all.entry(process).or_default().is_under_agent = true;
    }

    pub fn maker(&self, process: Pid) -> Maker {
        match self.all.get(&process) {
            Some(entry) if entry.is_under_agent => Maker::Agent,
            Some(entry) if entry.now.role == Role::Git => Maker::Git,
            _ => Maker::Job,
        }
    }

    /// Returns whether it was git, or may have become git.
    pub fn exited(&mut self, process: Pid) -> bool {
        let Some(Entry { now, next, .. }) = self.all.remove(&process) else { return false };
        next.map_or(now, |(next, _)| next).role == Role::Git
    }

    pub fn expect_exec(&mut self, process: Pid, next: Process, host: &dyn Host) {
        let entry = self.all.entry(process).or_default();
        // Most execs gain nothing, and need no look at the process.
        let image = if next.gains_over(entry.now) { host.image(process) } else { Answer::Unknown };
        match image {
            Answer::Known(image) => entry.next = Some((next, image)),
            Answer::Unknown => (entry.now, entry.next) = (next, None),
        }
    }

    /// Gives the process the role that it was about to take, if its exec has happened.
    pub fn settle(&mut self, process: Pid, host: &dyn Host) {
        let Some(entry) = self.all.get_mut(&process) else { return };
        let has_happened = |(_, image): &mut (_, u64)| host.image(process) != Answer::Known(*image);
        if let Some((next, _)) = entry.next.take_if(has_happened) {
            entry.now = next;
        }
    }

    /// The process, then its ancestors.
    pub fn lineage(&self, process: Pid) -> impl Iterator<Item = Pid> {
        std::iter::successors(Some(process), |child| self.all.get(child)?.parent)
            .take(MAX_GENERATIONS)
    }
}
