//! Half of a checkout, or of a tool's folder, is no use to anyone, so each stays or goes whole.

use std::collections::BTreeSet;
use std::path::Path;

use edward_core::secret_file;
use rustc_hash::FxHashSet;

use super::Why;
use super::databases::Databases;
use super::disk::{self, EntryId};
use super::history::History;
use super::plan::Plan;
use super::tree::NodeId;
use crate::git::Claims;

const MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const TOOLS_NAMES: [&str; 2] = ["node_modules", "__pycache__"];

impl Plan {
    /// A tool's folder that the run made, and that has been used since, is left out as a found one
    /// is. If the folder around it is to go it goes too, and this gives what it holds.
    pub fn settle_tools_folders(
        &mut self,
        history: &History,
        strangers: &mut Vec<EntryId>,
    ) -> FxHashSet<EntryId> {
        let unknown: FxHashSet<EntryId> = strangers.iter().copied().collect();
        let (mut settled, mut disposable) = (FxHashSet::default(), FxHashSet::default());
        for top in 0..self.tree.disk.entries.len() {
            if settled.contains(&top) || !self.is_tools_folder(top) || !self.is_unwanted(top) {
                continue;
            }
            let (inside, entries) = (self.entries_within(top), &self.tree.disk.entries);
            let is_used = |it: &EntryId| {
                unknown.contains(it)
                    || !entries[*it].is_folder() && history.changed_since(&entries[*it])
            };
            let is_precious = |it: &EntryId| {
                entries[*it].name == ".git" || secret_file::is_secret_name(&entries[*it].path)
            };
            let parent = self.tree.holders[entries[top].parent];
            let is_name_free =
                self.tree.nodes[parent].children.get(&entries[top].name) == Some(&None);
            if !inside.iter().any(is_used) {
                continue;
            } else if is_name_free
                && self.tree.is_wanted(parent)
                && inside.iter().all(|&entry| self.is_unwanted(entry))
            {
                inside.iter().for_each(|&entry| self.leave_alone(entry));
            } else if inside.iter().any(is_precious) {
                continue;
            } else {
                disposable.extend(inside.iter().filter(|&&entry| self.is_unwanted(entry)));
            }
            settled.extend(inside);
        }
        strangers.retain(|entry| !settled.contains(entry));
        disposable
    }

    fn is_tools_folder(&self, entry: EntryId) -> bool {
        let entry = &self.tree.disk.entries[entry];
        entry.is_folder()
            && (TOOLS_NAMES.iter().any(|name| entry.name == *name)
                || MARKERS
                    .iter()
                    .any(|name| entry.children.contains_key(name.as_ref() as &std::ffi::OsStr)))
    }

    /// `top` and all that is loaded below it, folders before what they hold.
    fn entries_within(&self, top: EntryId) -> Vec<EntryId> {
        let (mut entries, mut next) = (vec![top], 0);
        while let Some(&entry) = entries.get(next) {
            entries.extend(self.tree.disk.entries[entry].children.values());
            next += 1;
        }
        entries
    }

    /// The entry at `path` on disk, if it is loaded.
    pub fn entry_at(&self, path: &Path) -> Option<EntryId> {
        let child =
            |folder: EntryId, name| self.tree.disk.entries[folder].children.get(name).copied();
        path.iter().skip(1).try_fold(disk::ROOT, child)
    }

    /// The node that is to be at `path`, and the one that is there now.
    fn nodes_at(&mut self, path: &Path) -> BTreeSet<NodeId> {
        let wanted = self.tree.find(path);
        let now = self.entry_at(path).map(|entry| self.tree.holders[entry]);
        wanted.into_iter().chain(now).collect()
    }

    fn nodes_within(&mut self, path: &Path) -> BTreeSet<NodeId> {
        self.nodes_at(path).into_iter().flat_map(|top| self.all_below(top)).collect()
    }

    /// Each folder that the run made and that has a repository, with its `.git`.
    pub fn made_checkouts(&self) -> Vec<(EntryId, EntryId)> {
        let entries = self.tree.disk.entries.iter().enumerate();
        let repositories = entries.filter(|(_, it)| it.is_folder() && it.name == ".git");
        let checkouts = repositories.map(|(repository, it)| (it.parent, repository));
        checkouts.filter(|&(top, it)| self.is_unwanted(top) && self.is_unwanted(it)).collect()
    }

    /// Keeps whole each of those that someone has committed in, or has otherwise changed in git.
    pub fn keep_made_checkouts(
        &mut self,
        history: &History,
        checkouts: &[(EntryId, EntryId)],
        found: &Databases,
    ) {
        for &(top, repository) in checkouts {
            let is_changed = |entry: &EntryId| {
                let it = &self.tree.disk.entries[*entry];
                !it.is_folder() && !found.disposable.contains(entry) && history.changed_since(it)
            };
            if self.entries_within(repository).iter().any(is_changed) {
                self.keep_folder(&self.tree.disk.entries[top].path.clone(), found);
            }
        }
    }

    pub fn keep_what_git_claims(&mut self, claims: &Claims, found: &Databases) {
        for folder in &claims.folders {
            self.keep_folder(folder, found);
        }
        for file in &claims.files {
            let mut nodes = self.nodes_at(file);
            nodes.retain(|&node| !self.tree.is_folder(node));
            self.hold_back(&nodes, Why::GoesWithGit, found);
        }
        for store in
            claims.object_stores.iter().filter_map(|it| self.entry_at(it)).collect::<Vec<_>>()
        {
            for entry in self.entries_within(store) {
                if self.is_unwanted(entry) {
                    self.leave_alone(entry);
                }
            }
        }
    }

    fn keep_folder(&mut self, folder: &Path, found: &Databases) {
        let (nodes, named) = (self.nodes_within(folder), self.report.left.len());
        self.hold_back(&nodes, Why::GoesWithGit, found);
        let is_held = self.report.left.drain(named..).count() > 0;
        let kept = self.report.kept.len();
        self.report.kept.retain(|path| !path.starts_with(folder));
        if is_held || kept != self.report.kept.len() {
            self.report.left.push((folder.to_owned(), Why::GoesWithGit));
        }
    }
}
