//! The secrets in the commit that `git commit` is about to make.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use edward_core::outgoing::Holder;
use gix::index::entry::{Mode, Stat};

use super::archive::MAX_FILE_BYTES;
use super::changes::Change;
use super::references::References;
use super::search::Search;
use crate::{files, real_path};

pub fn search(
    search: &mut Search<'_>,
    git: &gix::Repository,
    unstaged: &[PathBuf],
    messages: &[String],
) -> Result<()> {
    search.add_baseline(git);
    search.message(&Holder::New, messages.join("\n").as_bytes());
    let Some(top) = git.workdir().map(real_path) else { return Ok(()) };
    let unstaged: Vec<_> = unstaged.iter().map(|path| real_path(path)).collect();
    let head = References::of(git, search.launch.reftable)?.head;
    let tree = head.and_then(|id| git.find_commit(id).ok()?.tree_id().ok());
    let (index, head) =
        (git.index_or_empty()?, git.index_from_tree(&tree.unwrap_or(git.empty_tree().id()))?);
    let is_file = |mode| mode == Mode::FILE || mode == Mode::FILE_EXECUTABLE;
    for entry in index.entries().iter().filter(|entry| is_file(entry.mode)) {
        let name = entry.path(&index);
        let before = Vec::from_iter(head.entry_by_path(name).map(|it| it.id));
        let change = Change { path: OsStr::from_bytes(name).into(), blob: entry.id, before };
        let path = top.join(&change.path);
        let is_edited = || {
            let metadata = gix::index::fs::Metadata::from_path_no_follow(&path).ok();
            let now = metadata.and_then(|metadata| Stat::from_fs(&metadata).ok());
            now.is_none_or(|now| !entry.stat.matches(&now, Default::default()))
                || entry.stat.is_racy(index.timestamp(), Default::default())
        };
        if unstaged.iter().any(|folder| path.starts_with(folder)) && is_edited() {
            let content = files::read(&path, MAX_FILE_BYTES).unwrap_or_default();
            search.version(git, &Holder::New, &change, Some(content));
        } else if change.before != [entry.id] {
            search.change(git, &Holder::New, &change);
        }
    }
    Ok(())
}
