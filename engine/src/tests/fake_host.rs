//! A machine that is only a table of paths.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use edward_core::host::Answer::{self, Known};
use edward_core::host::{Host, ResetFiles};
use edward_core::{FileFacts, FileId, FileKind, Operation, Pid};

use crate::predict::SOME_FILE;

pub const WORKSPACE: &str = "/w";

#[derive(Default)]
pub struct FakeHost {
    files: RefCell<BTreeMap<PathBuf, FileFacts>>,
    pub tracked: Vec<PathBuf>,
    /// Tracked files with uncommitted changes.
    pub edited: Vec<PathBuf>,
    pub opened: RefCell<Vec<PathBuf>>,
    images: RefCell<BTreeMap<Pid, u64>>,
    next_inode: Cell<u64>,
}

impl FakeHost {
    /// Makes the folders above it too.
    pub fn add(&self, path: &Path, kind: FileKind) {
        for (at, path) in path.ancestors().enumerate() {
            let id = FileId {
                inode: self.next_inode.replace(self.next_inode.get() + 1),
                ..SOME_FILE.id
            };
            let kind = if at == 0 { kind } else { FileKind::Directory };
            self.files.borrow_mut().entry(path.to_owned()).or_insert(FileFacts {
                id,
                kind,
                ..SOME_FILE
            });
        }
    }

    /// Does what the kernel would for a call that goes ahead.
    pub fn perform(&self, process: Pid, operation: &Operation) {
        match operation {
            Operation::Create { target, kind } => self.add(&target.path, *kind),
            Operation::Remove { target } => drop(self.files.borrow_mut().remove(&target.path)),
            Operation::Rename { from, to, .. } => {
                let moved = |(path, facts): (PathBuf, _)| match path.strip_prefix(&from.path) {
                    Ok(rest) => (to.path.join(rest).components().collect(), facts),
                    Err(_) => (path, facts),
                };
                self.files.borrow_mut().remove(&to.path);
                self.files.replace(self.files.take().into_iter().map(moved).collect());
            }
            Operation::Exec(_) => *self.images.borrow_mut().entry(process).or_default() += 1,
            _ => {}
        }
    }
}

impl Host for FakeHost {
    fn lookup(&self, path: &Path) -> Answer<Option<FileFacts>> {
        Known(self.files.borrow().get(path).copied())
    }

    fn list(&self, folder: &Path) -> Answer<Vec<(PathBuf, FileFacts)>> {
        let files = self.files.borrow().clone().into_iter();
        Known(files.filter(|(path, _)| path.parent() == Some(folder)).collect())
    }

    fn is_work_tree(&self, folder: &Path) -> bool {
        self.facts(&folder.join(".git/HEAD")).is_some()
    }

    fn work_tree_of<'p>(&self, path: &'p Path) -> Answer<Option<&'p Path>> {
        Known(path.ancestors().find(|folder| self.is_work_tree(folder)))
    }

    fn tracks(&self, _: &Path, path: &Path) -> Answer<bool> {
        Known(self.tracked.iter().any(|tracked| tracked.starts_with(path)))
    }

    fn users_edit(&self, _: &Path, files: &ResetFiles<'_>) -> Answer<Option<PathBuf>> {
        Known(self.edited.iter().find(|path| (files.is_named)(path)).cloned())
    }

    fn image(&self, process: Pid) -> Answer<u64> {
        Known(self.images.borrow().get(&process).copied().unwrap_or_default())
    }

    fn take_opened(&self) -> Vec<PathBuf> {
        self.opened.take()
    }
}
