//! Which files a run changed in the end, from its change log alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use edward_core::FileKind;
use rustc_hash::FxHashSet;

use super::record::{Look, Record, Was};
use super::{FILE, VERSION};
use crate::lines::Records;
use crate::{Result, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Net {
    Created,
    Modified,
    Removed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedFile {
    pub path: PathBuf,
    pub change: Net,
    /// It had content before the run, and has none now.
    pub emptied: bool,
    /// What it held before the run was not saved.
    pub unsaved: bool,
}

#[derive(Default)]
struct Trace {
    before: Option<Look>,
    exists: bool,
    /// Known only where the run's end looked at it.
    after: Option<Look>,
    is_folder: bool,
    is_overwritten: bool,
    unsaved: bool,
}

#[derive(Default)]
struct Traces(BTreeMap<PathBuf, Trace>);

impl Run {
    /// In order of their paths. A file that the run made and removed again is not among them, and
    /// nor is a folder, unless it was found and renamed.
    pub fn changed_files(&self) -> Result<Vec<ChangedFile>> {
        let read = || Records::<Record>::after_header(&self.folder.join(FILE), VERSION);
        let unchanged = read()?.flatten().filter_map(|record| match record {
            Record::Unchanged(number) => Some(number),
            _ => None,
        });
        let unchanged: FxHashSet<u64> = unchanged.collect();
        let mut traces = Traces::default();
        for record in read()? {
            let record = record?;
            if !record.is_among(&unchanged) {
                traces.follow(&record, &self.info.workspace);
            }
        }
        Ok(traces.conclude())
    }
}

impl Traces {
    fn at(&mut self, path: PathBuf, was: Option<&Was>, exists: bool) -> &mut Trace {
        let first = || Trace { before: was.map(|was| was.look), ..Trace::default() };
        let trace = self.0.entry(path).or_insert_with(first);
        trace.exists = exists;
        trace
    }

    fn overwrite(&mut self, path: PathBuf, was: Option<&Was>, exists: bool) {
        let trace = self.at(path, was, exists);
        let Some(was) = was else { return };
        trace.is_folder = was.kind == FileKind::Directory;
        // An open for writing that changed nothing leaves the next save as good as the first.
        let is_first = !std::mem::replace(&mut trace.is_overwritten, true)
            || trace.unsaved && trace.before == Some(was.look);
        if is_first && trace.before.is_some() {
            trace.unsaved =
                was.kind == FileKind::File && was.saved.is_none() && !was.look.is_empty();
        }
    }

    fn follow(&mut self, record: &Record, workspace: &Path) {
        match record {
            Record::Create(path) => self.at(path.path(workspace), None, true).is_folder = false,
            Record::Folder(path) => self.at(path.path(workspace), None, true).is_folder = true,
            Record::Write { path, was } => self.overwrite(path.path(workspace), Some(was), true),
            Record::Append { path, was } | Record::Attributes { path, was } => {
                let trace = self.at(path.path(workspace), Some(was), true);
                trace.is_folder = was.kind == FileKind::Directory;
            }
            Record::Remove { path, was, .. } | Record::Moved { path, was } => {
                self.overwrite(path.path(workspace), Some(was), false);
            }
            Record::Rename(rename) => {
                let (from, to) = (rename.from.path(workspace), rename.to.path(workspace));
                let mut is_folder = false;
                if !rename.from_uncovered {
                    is_folder =
                        self.at(from.clone(), Some(&rename.moved), rename.exchange).is_folder;
                }
                let inside = self.0.range(from.clone()..).skip_while(|(path, _)| **path == from);
                let inside = inside.take_while(|(path, _)| path.starts_with(&from));
                let inside = inside.filter(|(_, trace)| trace.exists && !rename.exchange);
                for path in inside.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
                    let is_folder = self.at(path.clone(), None, false).is_folder;
                    if let (Ok(rest), false) = (path.strip_prefix(&from), rename.to_uncovered) {
                        self.at(to.join(rest), None, true).is_folder = is_folder;
                    }
                }
                if !rename.to_uncovered {
                    self.overwrite(to.clone(), rename.replaced.as_ref(), true);
                    self.at(to, None, true).is_folder = is_folder;
                }
            }
            Record::Left { path, is } => {
                if let Some(trace) = self.0.get_mut(&path.path(workspace)) {
                    (trace.exists, trace.after) = (is.is_some(), *is);
                }
            }
            _ => {}
        }
    }

    fn conclude(self) -> Vec<ChangedFile> {
        let mut traces = self.0.into_iter().peekable();
        let mut changed = Vec::new();
        while let Some((path, trace)) = traces.next() {
            let change = match (trace.before.is_some(), trace.exists) {
                (false, true) => Net::Created,
                (true, false) => Net::Removed,
                (true, true) if trace.before != trace.after => Net::Modified,
                _ => continue,
            };
            // The first version of the log does not say which new names are folders.
            if !trace.is_folder && !traces.peek().is_some_and(|(next, _)| next.starts_with(&path)) {
                let emptied = trace.before.is_some_and(|look| !look.is_empty())
                    && trace.after.is_some_and(Look::is_empty);
                changed.push(ChangedFile { path, change, emptied, unsaved: trace.unsaved });
            }
        }
        changed
    }
}
