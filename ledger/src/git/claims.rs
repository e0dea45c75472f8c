//! Which files go with the state that undo keeps in git.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::index;
use super::key::{Key, Kind};
use super::log::Value;
use super::plan::{Fate, Standing};
use super::repository::Repository;
use super::saved::Saved;

/// What the undo of git's state asks of the undo of files.
#[derive(Default)]
pub struct Claims {
    /// Work trees and git directories that stay whole.
    pub folders: Vec<PathBuf>,
    /// Tracked files that stay as they are, since their checkout does.
    pub files: Vec<PathBuf>,
    /// Nothing is removed from these, since a later reference may need it.
    pub object_stores: Vec<PathBuf>,
    /// Files of git's own that hold what they held, though git may have rewritten them.
    pub unchanged: Vec<PathBuf>,
}

impl Claims {
    pub(super) fn add_checkouts(
        &mut self,
        repository: &Repository,
        standings: &BTreeMap<Key, Standing>,
        fates: &BTreeMap<Key, Fate>,
        saved: &Saved,
    ) {
        let kept = fates.iter().filter(|(_, it)| matches!(it, Fate::Changed | Fate::GoesWith(_)));
        for (head, _) in kept.filter(|(key, _)| key.kind() == Kind::Head) {
            let Some(top) = work_tree(repository, head) else { continue };
            let key = head.sibling("index");
            if standings[head].wanted == Value::Absent {
                self.folders.push(top);
            } else if let Some(standing) = standings.get(&key) {
                let then = saved.content(repository, &key, &standing.wanted).ok().flatten();
                self.add_tracked(repository, head, &then.map(|it| it.bytes).unwrap_or_default());
            }
        }
    }

    /// Claims each path that the index beside `head` stages differently from the index `other`.
    pub(super) fn add_tracked(&mut self, repository: &Repository, head: &Key, other: &[u8]) {
        let Some(top) = work_tree(repository, head) else { return };
        let hash = repository.format().hash;
        let now = index::staged_at(&repository.path(&head.sibling("index")), hash);
        let then = index::staged(other, hash);
        let paths: BTreeSet<_> = now.symmetric_difference(&then).map(|(path, ..)| path).collect();
        self.files.extend(paths.into_iter().map(|path| top.join(OsStr::from_bytes(path))));
    }
}

fn work_tree(repository: &Repository, head: &Key) -> Option<PathBuf> {
    let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes.trim_ascii()));
    let own = repository.path(&head.sibling(""));
    if !head.split().0.is_empty() {
        let pointer = own.join(path(&repository.bytes(&head.sibling("gitdir"))));
        return pointer.parent().filter(|_| pointer.ends_with(".git"))?.canonicalize().ok();
    }
    // A submodule's configuration says where its files are.
    let configuration = repository.bytes(&Key::new("config"));
    let mut lines = configuration.split(|&byte| byte == b'\n');
    match lines.find_map(|line| line.trim_ascii().strip_prefix(b"worktree = ")) {
        Some(top) => own.join(path(top)).canonicalize().ok(),
        None => repository.directory.parent().filter(|_| own.ends_with(".git")).map(Path::to_owned),
    }
}
