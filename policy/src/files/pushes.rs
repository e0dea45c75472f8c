//! Whether a forced push would overwrite anything but the job's own work.
//!
//! Each push to a branch of the job's is noted. A later one may replace a noted tip, as long as it
//! keeps whatever in that tip's history is somebody else's.

use std::path::{Path, PathBuf};

use edward_core::host::Answer::{Known, Unknown};
use edward_core::host::{DroppedCommit, Host, PushedBranch};
use edward_core::job::PushedTip;

use super::delta::Caller;
use super::footprint::Maker;
use super::guard::Guard;
use super::places::Place;

/// A first push shows only that the remote's branch was behind, so these are never taken for new.
const SHARED_BRANCHES: &[&str] = &["main", "master", "trunk", "develop"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Push {
    pub directory: PathBuf,
    pub remote: Option<String>,
    /// With none, it is the current branch.
    pub refspecs: Vec<String>,
    /// Git itself will fail if the remote's tip is not the one that it last saw.
    pub has_lease: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Overwrites {
    OwnWork,
    /// The branch is the job's, but its remote does not say whether somebody has pushed since.
    Unknown,
    OthersWork,
}

/// A branch that is the job's, as far as this repository knows.
struct OwnBranch<'a> {
    branch: PushedBranch,
    tips: Vec<&'a PushedTip>,
    others: Vec<String>,
}

impl Push {
    fn each_refspec(&self) -> impl Iterator<Item = Option<&str>> {
        let current = self.refspecs.is_empty().then_some(None);
        self.refspecs.iter().map(|refspec| Some(refspec.as_str())).chain(current)
    }
}

impl Guard {
    /// `pushed` is what this run has noted so far.
    pub fn preflight_push(&self, push: &Push, pushed: &[PushedTip], host: &dyn Host) -> Overwrites {
        let judge = |refspec| {
            let Some(OwnBranch { branch, tips, .. }) = self.own_branch(push, refspec, pushed, host)
            else {
                return Overwrites::OthersWork;
            };
            let is_writable = |path: &Path| match self.places().locate(path).place {
                Place::System => self.places().allow_system,
                place => place < Place::System,
            };
            let tip = match host.local_remote_tip(&branch) {
                Unknown if push.has_lease => Known(branch.last_seen.clone()),
                Unknown => host.ask_remote_tip(&branch, &is_writable),
                known => known,
            };
            let may_go = |tip: &PushedTip| tip.others.iter().all(|it| host.push_keeps(&branch, it));
            match tip {
                Unknown => Overwrites::Unknown,
                Known(Some(now)) if !tips.iter().any(|tip| tip.commit == now && may_go(tip)) => {
                    Overwrites::OthersWork
                }
                Known(_) => Overwrites::OwnWork,
            }
        };
        push.each_refspec().map(judge).max().unwrap_or(Overwrites::OthersWork)
    }

    /// What to note if the push goes ahead. A tip that never reaches the remote is never met there.
    pub fn pushed_tips(
        &self,
        caller: Caller,
        push: &Push,
        pushed: &[PushedTip],
        host: &dyn Host,
    ) -> Vec<PushedTip> {
        let by_agent = self.state().processes.maker(caller.process) == Maker::Agent;
        let own = push.each_refspec().filter_map(|it| self.own_branch(push, it, pushed, host));
        let tips = own.map(|OwnBranch { branch, others, .. }| {
            let PushedBranch { address, name, commit, repository, .. } = branch;
            PushedTip { address, branch: name, commit, others, repository, by_agent }
        });
        tips.collect()
    }

    fn own_branch<'a>(
        &self,
        push: &Push,
        refspec: Option<&str>,
        pushed: &'a [PushedTip],
        host: &'a dyn Host,
    ) -> Option<OwnBranch<'a>> {
        let branch = host.pushed_branch(&push.directory, push.remote.as_deref(), refspec)?;
        let is_of_it =
            |tip: &&PushedTip| tip.address == branch.address && tip.branch == branch.name;
        // Two clones in one run may be two workers, of which neither may overwrite the other.
        let from_here = pushed.iter().filter(|tip| tip.repository == branch.repository);
        let tips: Vec<_> = from_here.chain(host.earlier_pushes()).filter(is_of_it).collect();
        let is_as_left =
            branch.last_seen.as_ref().is_none_or(|seen| tips.iter().any(|it| it.commit == *seen));
        (is_as_left && !SHARED_BRANCHES.contains(&&*branch.name)).then_some(())?;
        let history = host.pushed_history(&branch, &tips, &|commit| self.is_own_commit(commit))?;
        let is_new_branch = branch.log.is_some_and(|log| self.state().tracker.origins.is_own(log));
        let is_jobs = !tips.is_empty() || is_new_branch || history.is_own_commit;
        is_jobs.then_some(OwnBranch { branch, tips, others: history.others })
    }

    pub(super) fn is_own_commit(&self, commit: &DroppedCommit) -> bool {
        match commit.loose_file {
            Some(file) => self.state().tracker.origins.is_own(file),
            None => commit.is_dated_after_launch,
        }
    }
}
