//! Whether a forced push would overwrite anything but the run's own work.

use std::path::PathBuf;

use edward_core::host::Answer::Known;
use edward_core::host::Host;

use super::guard::Guard;

/// A first push shows only that the remote's branch was behind, so these are never taken for new.
const SHARED_BRANCHES: &[&str] = &["main", "master", "trunk", "develop"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForcedPush {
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
    /// The branch is the run's, but its remote cannot be asked whether somebody has pushed since.
    Unknown,
    OthersWork,
}

impl Guard {
    pub fn preflight_push(&self, push: &ForcedPush, host: &dyn Host) -> Overwrites {
        let judge = |refspec: Option<&str>| {
            let branch = host.pushed_branch(&push.directory, push.remote.as_deref(), refspec);
            let Some(branch) = branch.filter(|branch| {
                let origins = &self.state().tracker.origins;
                !SHARED_BRANCHES.contains(&&*branch.name)
                    && branch.logs.iter().all(|log| origins.is_own(*log))
            }) else {
                return Overwrites::OthersWork;
            };
            match branch.is_unmoved {
                Known(true) => Overwrites::OwnWork,
                Known(false) => Overwrites::OthersWork,
                _ if push.has_lease => Overwrites::OwnWork,
                _ => Overwrites::Unknown,
            }
        };
        push.refspecs.iter().map(|it| judge(Some(it))).max().unwrap_or_else(|| judge(None))
    }
}
