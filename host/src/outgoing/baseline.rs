//! What git tracked at launch, which is no secret, less what earlier runs committed and no remote
//! has. Otherwise a job that is run again would push what it was refused the first time.

use std::cell::OnceCell;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use edward_core::outgoing::Committer;
use gix::ObjectId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::references::References;
use crate::{Launch, real_path};

const MAX_COMMITS: usize = 10_000;

pub struct Baseline<'a> {
    pub git: gix::Repository,
    launch: &'a Launch,
    commit: ObjectId,
    parts: OnceCell<Vec<Part>>,
}

/// What `tree` has and those `before` it lack.
pub struct Part {
    pub tree: ObjectId,
    pub before: Vec<ObjectId>,
}

/// Commits that no remote has, each with its parents.
type Unpushed = FxHashMap<ObjectId, Vec<ObjectId>>;

impl<'a> Baseline<'a> {
    /// Of a repository other than the workspace's, only the dates show what it held at launch.
    pub fn of(git: &gix::Repository, launch: &'a Launch) -> Option<Self> {
        let launched = launch.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let dated = || {
            let parent = |it: &gix::Commit| git.find_commit(it.parent_ids().next()?).ok();
            let commits = std::iter::successors(git.head_commit().ok(), parent);
            let is_older =
                |it: &gix::Commit| it.time().is_ok_and(|time| time.seconds < launched as i64);
            Some(commits.take(MAX_COMMITS).find(is_older)?.id)
        };
        let commit = find(git, launch.commit.as_deref()).or_else(dated)?;
        Some(Self { git: git.clone(), launch, commit, parts: OnceCell::new() })
    }

    pub fn has_file(&self, path: &Path) -> bool {
        let name = self.git.workdir().and_then(|top| path.strip_prefix(real_path(top)).ok());
        let has = |tree: &ObjectId| {
            let entry = || self.git.find_tree(*tree).ok()?.lookup_entry_by_path(name?).ok()?;
            entry().is_some()
        };
        name.is_some() && self.parts().iter().any(|it| has(&it.tree) && !it.before.iter().any(has))
    }

    /// May read the records of all runs. A history that cannot be read excuses nothing.
    pub fn parts(&self) -> &[Part] {
        self.parts.get_or_init(|| self.split().unwrap_or_default())
    }

    fn split(&self) -> Result<Vec<Part>> {
        let mut tips = vec![self.commit];
        let mut unpushed = self.unpushed(&tips)?;
        let committers = match unpushed.is_empty() {
            true => Vec::new(),
            false => (self.launch.committers)(&real_path(self.git.common_dir())),
        };
        let mut by_runs = self.made_by(&committers, &unpushed);
        // A run may have rebased a person's commits, so what it found at its own launch counts too.
        while let Some(head) = by_runs.values().flatten().find(|head| !tips.contains(head)) {
            tips.push(*head);
            if !unpushed.contains_key(head) {
                unpushed = self.unpushed(&tips)?;
                by_runs = self.made_by(&committers, &unpushed);
            }
        }
        let after_runs = with_descendants(by_runs.keys().copied().collect(), &unpushed);

        let tree_of = |id: &ObjectId| anyhow::Ok(self.git.find_commit(*id)?.tree_id()?.detach());
        let (mut parts, mut seen) = (Vec::new(), FxHashSet::default());
        let mut ahead = vec![self.commit];
        while let Some(commit) = ahead.pop() {
            if !seen.insert(commit) {
                continue;
            }
            let parents = unpushed.get(&commit).filter(|_| after_runs.contains(&commit));
            let parents = parents.map_or(&[][..], Vec::as_slice);
            ahead.extend(parents);
            match by_runs.get(&commit) {
                Some(head) => ahead.extend(*head),
                None => {
                    let before = parents.iter().map(tree_of).collect::<Result<_>>()?;
                    parts.push(Part { tree: tree_of(&commit)?, before });
                }
            }
        }
        Ok(parts)
    }

    fn unpushed(&self, tips: &[ObjectId]) -> Result<Unpushed> {
        let references = References::of(&self.git, self.launch.reftable)?.all.into_iter();
        let tracking = references.filter(|(name, _)| name.starts_with("refs/remotes/"));
        let pushed = tracking.map(|(_, id)| id).filter(|id| self.git.find_commit(*id).is_ok());
        let mut unpushed = Unpushed::default();
        let walk = self.git.rev_walk(tips.iter().copied()).with_hidden(pushed);
        for commit in walk.all()?.take(MAX_COMMITS) {
            let commit = commit?;
            unpushed.insert(commit.id, commit.parent_ids.to_vec());
        }
        Ok(unpushed)
    }

    /// Those that a run made, each with the commit that HEAD was on at that run's launch.
    fn made_by(
        &self,
        committers: &[Committer],
        unpushed: &Unpushed,
    ) -> FxHashMap<ObjectId, Option<ObjectId>> {
        let time_of = |id: &ObjectId| Some(self.git.find_commit(*id).ok()?.time().ok()?.seconds);
        let mut made = FxHashMap::default();
        for Committer { head, commits, made_until } in committers {
            let logged = commits.iter().filter_map(|id| id.parse::<ObjectId>().ok());
            let mut own: Vec<_> = logged.filter(|id| unpushed.contains_key(id)).collect();
            if made_until.is_some() {
                own.extend(unpushed.keys().filter(|id| time_of(id) <= *made_until));
            }
            let head = find(&self.git, head.as_deref().filter(|_| !own.is_empty()));
            made.extend(own.into_iter().map(|commit| (commit, head)));
        }
        made
    }
}

fn find(git: &gix::Repository, commit: Option<&str>) -> Option<ObjectId> {
    Some(git.find_commit(commit?.parse::<ObjectId>().ok()?).ok()?.id)
}

/// `parents_of` bounds the search.
pub fn with_descendants(
    mut ahead: Vec<ObjectId>,
    parents_of: &FxHashMap<ObjectId, Vec<ObjectId>>,
) -> FxHashSet<ObjectId> {
    let mut children_of = FxHashMap::<_, Vec<_>>::default();
    for (child, parents) in parents_of {
        parents.iter().for_each(|parent| children_of.entry(parent).or_default().push(*child));
    }
    let mut all = FxHashSet::default();
    while let Some(commit) = ahead.pop() {
        if all.insert(commit) {
            ahead.extend(children_of.get(&commit).into_iter().flatten());
        }
    }
    all
}
