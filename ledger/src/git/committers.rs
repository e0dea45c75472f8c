//! Which runs made a repository's commits.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use edward_core::outgoing::Committer;

use super::{FILE, added};
use crate::{Home, Run, journal};

const MAX_RUNS: usize = 1_000;

/// The latest runs that committed anything, or that made this git directory. A record that cannot
/// be read is left out.
pub fn committers(home: &Home, git_directory: &Path) -> Vec<Committer> {
    let born = git_directory.metadata().and_then(|it| it.created()).ok();
    let runs = home.runs().unwrap_or_default();
    let committer = |run: &Run| {
        let is_within = git_directory.starts_with(&run.info.workspace);
        let made_until = born.filter(|_| is_within).and_then(|born| end_if_alive_at(run, born));
        let added = run.folder.join(FILE).exists().then(|| added(run, usize::MAX).ok()).flatten();
        let commits: Vec<_> = added.into_iter().flat_map(|it| it.commits).map(|it| it.id).collect();
        (made_until.is_some() || !commits.is_empty()).then(|| Committer {
            head: run.head.clone(),
            commits,
            made_until,
        })
    };
    runs.iter().rev().filter_map(committer).take(MAX_RUNS).collect()
}

/// A run logs no changes to a repository that it made, so there the times have to tell.
fn end_if_alive_at(run: &Run, time: SystemTime) -> Option<i64> {
    let end = run.folder.join(journal::FILE).metadata().ok()?.modified().ok()?;
    let [end, time] = [end, time].map(|it| it.duration_since(UNIX_EPOCH).unwrap_or_default());
    let is_alive = run.started.as_nanosecond() <= time.as_nanos() as i128 && time <= end;
    is_alive.then_some(end.as_secs() as i64)
}
