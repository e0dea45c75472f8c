//! What a job has pushed, and its edits to tracked files: a second file beside that of its files.

use std::fs::{self, File};
use std::hash::Hash;
use std::path::{Path, PathBuf};

use edward_core::job::{GitWork, JobMemory};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Memory, forget_oldest_jobs};
use crate::error::{Doing, if_present};
use crate::{Error, Result, private};

const VERSION: u64 = 1;
const MAX_TIPS: usize = 1_000;
const MAX_TIPS_A_BRANCH: usize = 16;
const MAX_EDITS: usize = 10_000;
/// More than one, since an undo brings back the edit of the night before.
const MAX_EDITS_A_FILE: usize = 3;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u64,
    #[serde(flatten)]
    work: GitWork,
}

impl JobMemory for Memory {
    fn has_left(&self, path: &Path) -> bool {
        !self.versions(path).is_empty()
    }

    /// A memory that cannot be read is an empty one, which leaves every branch and edit the user's.
    fn git_work(&self) -> GitWork {
        read(&self.git_file()).inspect_err(|error| tracing::debug!("{error}")).unwrap_or_default()
    }
}

impl Memory {
    /// Adds to what is stored. Both lists go from the oldest to the newest.
    pub fn store_git_work(&self, mut fresh: GitWork) -> Result<()> {
        fresh.tips.retain(|tip| !tip.by_agent);
        // As they will read back, so that storing twice adds nothing.
        fresh.tips.iter_mut().for_each(|tip| tip.repository.clear());
        fresh.edits.retain(|edit| edit.path.to_str().is_some());
        if fresh == GitWork::default() {
            return Ok(());
        }
        let file = self.git_file();
        let folder = file.parent().unwrap_or(&file);
        private::folder().recursive(true).create(folder).doing("make", folder)?;
        let lock = File::open(folder).doing("open", folder)?;
        lock.lock().doing("lock", folder)?;
        let stored = merge(&file, fresh, folder);
        lock.unlock().doing("unlock", folder).and(stored)
    }

    fn git_file(&self) -> PathBuf {
        self.file.with_extension("git.json")
    }
}

fn merge(file: &Path, fresh: GitWork, folder: &Path) -> Result<()> {
    let GitWork { tips, edits } = read(file)?;
    let is_new_job = tips.is_empty() && edits.is_empty();
    let tips = newest([tips, fresh.tips].concat(), MAX_TIPS, MAX_TIPS_A_BRANCH, |tip| {
        (tip.address.clone(), tip.branch.clone())
    });
    let edits =
        newest([edits, fresh.edits].concat(), MAX_EDITS, MAX_EDITS_A_FILE, |it| it.path.clone());
    let stored = Stored { version: VERSION, work: GitWork { tips, edits } };
    let bytes = serde_json::to_vec(&stored).doing("write", file)?;
    private::replace(file, &bytes, 0o600).doing("write", file)?;
    if is_new_job {
        forget_oldest_jobs(folder);
    }
    Ok(())
}

/// The last `limit` distinct items, with at most `limit_a_key` of any one key.
fn newest<T: Clone + PartialEq, K: Eq + Hash>(
    items: Vec<T>,
    limit: usize,
    limit_a_key: usize,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut groups = FxHashMap::<K, Vec<T>>::default();
    let is_kept = |item: &T| {
        let group = groups.entry(key(item)).or_default();
        let is_kept = group.len() < limit_a_key && !group.contains(item);
        group.extend(is_kept.then(|| item.clone()));
        is_kept
    };
    let mut kept: Vec<T> = items.into_iter().rev().filter(is_kept).take(limit).collect();
    kept.reverse();
    kept
}

fn read(file: &Path) -> Result<GitWork> {
    let bytes = if_present(fs::read(file)).doing("read", file)?.unwrap_or_default();
    match serde_json::from_slice(&bytes).unwrap_or_default() {
        Stored { version, .. } if version > VERSION => {
            Err(Error::Newer { path: file.to_owned(), version })
        }
        Stored { work, .. } => Ok(work),
    }
}

#[cfg(test)]
mod tests {
    use edward_core::job::Edit;

    use super::*;

    #[test]
    fn version_1_opens_and_stays_bounded_and_a_newer_one_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let memory = Memory::at(folder.path().join("job.jsonl"), 1);
        let first = r#"{"version":1,"edits":[{"path":"/w/a","blob":"0"}],
            "tips":[{"address":"host/app.git","branch":"bot","commit":"c1","others":["c0"]}]}"#;
        fs::write(memory.git_file(), first).unwrap();
        let store = |blob: &str| {
            let edits = vec![Edit { path: "/w/a".into(), blob: blob.to_owned() }];
            memory.store_git_work(GitWork { tips: Vec::new(), edits })
        };
        assert_eq!(memory.git_work().edits[0].blob, "0");
        ["1", "2", "3", "2"].into_iter().try_for_each(store).unwrap();
        let GitWork { tips, edits } = memory.git_work();
        assert_eq!((&*tips[0].commit, &tips[0].others[..]), ("c1", &["c0".to_owned()][..]));
        assert_eq!(edits.iter().map(|edit| &*edit.blob).collect::<Vec<_>>(), ["1", "3", "2"]);

        fs::write(memory.git_file(), r#"{"version":2}"#).unwrap();
        assert!(matches!(store("4"), Err(Error::Newer { version: 2, .. })));
    }
}
