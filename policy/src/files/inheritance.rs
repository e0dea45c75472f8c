//! What a run inherits from its job's earlier runs, and what it leaves to the next.

use std::path::Path;

use edward_core::host::Host;
use edward_core::job::{Artifact, Provenance};
use edward_core::{FileFacts, FileKind, Target};

use super::classifier::{Classifier, Subject};
use super::footprint::Maker;
use super::guard::Guard;
use super::places::Place;
use super::preflight::Next;

/// For each artifact, since a folder that the run renamed may hold any number of found files.
const MAX_VISITS: usize = 4;

impl Subject<'_> {
    /// Whether the job's memory covers its place. Caches and marked folders are free to go anyway.
    pub fn is_memorable(&self) -> bool {
        matches!(self.located.place, Place::Workspace | Place::Granted | Place::Temporary)
            && !self.folder.is_marked
    }
}

impl Classifier<'_> {
    /// How the job left this file, if it is the job's still.
    pub fn inheritance(&self, path: &Path, facts: FileFacts) -> Option<Provenance> {
        let tracker = &self.state.tracker;
        if tracker.origins.was_found_at(path) {
            return None;
        }
        if let Some(provenance) = tracker.footprint.adopted(facts.id) {
            return Some(provenance);
        }
        let first_path = tracker.origins.path_at_launch(path);
        let Some(provenance) = self.host.left_by_job(&first_path, path) else {
            // Even `git status` rewrites the index, and whatever is staged shows among the objects.
            let directory = path.parent().filter(|_| path.ends_with(".git/index"))?;
            return self.inheritance(directory, self.host.facts(directory)?);
        };
        let is_in = |work_tree| self.host.tracked_at_launch(work_tree, &first_path).or(false);
        let is_committed_since = !provenance.was_tracked
            && (self.is_tracked(&first_path) || self.work_tree_of(&first_path).is_some_and(is_in));
        let is_agents_work = provenance.by_agent && !self.is_ignored(&first_path, facts);
        (!is_committed_since && !is_agents_work).then_some(provenance)
    }

    fn artifact(&self, subject: &Subject<'_>, facts: FileFacts) -> Option<Artifact> {
        let path = subject.path;
        // A local clone links to the objects that any other clone would copy.
        let is_linked_object =
            facts.links > 1 && subject.in_git.is_some_and(|(_, rest)| rest.starts_with("objects"));
        let is_new = subject.is_own || is_linked_object;
        let earlier = subject.inherited.or_else(|| is_new.then(Provenance::default))?;
        let maker = self.state.tracker.footprint.maker(facts.id);
        let by_agent = earlier.by_agent || maker == Maker::Agent;
        if by_agent && !self.is_ignored(path, facts) {
            return None;
        }
        let was_tracked = self.is_tracked(path);
        let is_jobs_clone = |work_tree: &Path| self.is_jobs(&work_tree.join(".git"));
        let is_checked_out = maker == Maker::Git
            && was_tracked
            && !self.work_tree_of(path).is_some_and(is_jobs_clone);
        let provenance = Provenance { by_agent, was_tracked };
        (!is_checked_out).then(|| Artifact { path: path.to_owned(), file: facts.id, provenance })
    }

    /// Whether this run or an earlier one of its job made what is at `path`.
    pub fn is_jobs(&self, path: &Path) -> bool {
        self.host.facts(path).is_some_and(|facts| {
            self.state.tracker.is_own(path, facts.id) || self.inheritance(path, facts).is_some()
        })
    }

    fn is_ignored(&self, path: &Path, facts: FileFacts) -> bool {
        let is_folder = facts.kind == FileKind::Directory;
        let ignores = |work_tree| self.host.ignores(work_tree, path, is_folder).or(false);
        self.work_tree_of(&self.places.workspace).is_some_and(ignores)
    }
}

impl Guard {
    /// Whether assessing a change to `target` could take a look at the job's memory.
    pub fn may_be_inherited(&self, target: &Target) -> bool {
        target.facts.is_some_and(|facts| {
            facts.kind != FileKind::CharDevice
                && !self.state().tracker.is_own(&target.path, facts.id)
        })
    }

    /// Whether this run or an earlier one of its job made what is at `path`.
    pub fn is_jobs_file(&self, path: &Path, host: &dyn Host) -> bool {
        // The job's memory may have to read the file, which must not happen under the lock.
        host.left_by_job(path, path);
        self.classifier(&self.state(), host).is_jobs(path)
    }

    /// A number that grows whenever [`Self::artifacts`] may have changed.
    pub fn changes_so_far(&self) -> u64 {
        self.state().tracker.footprint.changes
    }

    /// What is the job's own among all that this run has touched. Walks whole trees.
    pub fn artifacts(&self, limit: usize, host: &dyn Host) -> impl Iterator<Item = Artifact> {
        let tops = {
            let mut state = self.state();
            state.tracker.settle(None, None, host);
            state.tracker.footprint.tops()
        };
        let visit = |classifier: Classifier<'_>, subject: &Subject<'_>, facts| {
            let is_users_repository = |(directory, _)| !classifier.is_jobs(directory);
            if !subject.is_memorable() || subject.in_git.is_some_and(is_users_repository) {
                return Next::Skip;
            }
            Next::Yield(classifier.artifact(subject, facts))
        };
        let visited = tops.into_iter().flat_map(move |top| self.walk(top, false, host, visit));
        visited.take(MAX_VISITS * limit).flatten().take(limit)
    }
}
