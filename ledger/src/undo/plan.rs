//! Compares the wanted tree with the disk, and spares what undo must not touch.

use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use edward_core::FileKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::databases::Databases;
use super::disk::EntryId;
use super::history::History;
use super::tree::{Content, InodeId, Node, NodeId, Stored, Tree};
use super::{Change, Report, Why};
use crate::changes::store;
use crate::git::Claims;
use crate::run::unescape_path;
use crate::xattrs::Xattrs;

/// A file this large has no copy in a short plain text, nor in one a thousandth of its size.
const LARGE_BYTES: u64 = 1 << 20;
const SHORT_TEXT_BYTES: u64 = 4096;

pub struct Plan {
    pub tree: Tree,
    /// Files whose bytes on disk are not the wanted ones.
    pub rewrites: FxHashSet<InodeId>,
    /// Files that stay just as they are.
    pub untouchable: FxHashSet<InodeId>,
    /// Names that stay as they are, though undo would have changed them.
    pub spared: FxHashSet<NodeId>,
    /// Names whose earlier content cannot be had.
    pub lost: FxHashSet<NodeId>,
    /// Files that are to be as they were at some time during the run.
    pub later: FxHashSet<InodeId>,
    /// The database that each file belongs to, by a number.
    pub database_of: FxHashMap<NodeId, usize>,
    pub report: Report,
}

impl Plan {
    pub fn new(tree: Tree, history: &History, claims: &Claims, force: bool) -> Self {
        let (rewrites, untouchable, spared, lost, later, database_of, report) = Default::default();
        let mut plan =
            Self { tree, rewrites, untouchable, spared, lost, later, database_of, report };
        let mut strangers = plan.look_into_unwanted_folders();
        plan.settle_for_later_versions();
        let damaged = plan.check_saved_files();
        plan.reuse_what_is_in_place();
        let mut databases = plan.find_databases(history, force);
        databases.disposable.extend(claims.unchanged.iter().filter_map(|it| plan.entry_at(it)));
        plan.match_later_databases(&databases);
        let checkouts = plan.made_checkouts();
        if !force {
            databases.disposable.extend(plan.settle_tools_folders(history, &mut strangers));
        }
        plan.leave_out_the_lost(history, &damaged);
        plan.find_rewrites();
        plan.spare_strangers(&strangers, force);
        plan.spare_changed_files(history, &databases, force);
        if !force {
            plan.spare_possible_copies();
            plan.keep_made_checkouts(history, &checkouts, &databases);
        }
        plan.keep_what_git_claims(claims, &databases);
        plan.keep_databases_whole(&databases, history, force);
        plan.name_empty_places(&databases);
        plan.list_changes();
        plan
    }

    pub fn is_unwanted(&self, entry: EntryId) -> bool {
        !self.tree.is_wanted(self.tree.holders[entry])
    }

    /// Loads all that is in the folders that are to go, and gives what the run did not put there.
    fn look_into_unwanted_folders(&mut self) -> Vec<EntryId> {
        let mut strangers = Vec::new();
        let mut entry = 0;
        while entry < self.tree.disk.entries.len() {
            let folder = self.tree.holders[entry];
            if self.tree.disk.entries[entry].is_folder() && self.is_unwanted(entry) {
                let known = self.tree.disk.entries[entry].children.len();
                self.tree.load_folder(folder);
                let first_new = self.tree.disk.entries.len()
                    - (self.tree.disk.entries[entry].children.len() - known);
                let uncovered = self.tree.nodes[folder].uncovered;
                for child in self.tree.disk.entries[entry].children.values().copied() {
                    self.tree.nodes[self.tree.holders[child]].uncovered |= uncovered;
                    // A socket is made by a call that edward does not see.
                    let is_socket = self.tree.disk.entries[child].facts.kind == FileKind::Socket;
                    if child >= first_new && !uncovered && !is_socket {
                        strangers.push(child);
                    }
                }
            }
            entry += 1;
        }
        strangers
    }

    /// Gives the files whose saved copy is not what was saved.
    fn check_saved_files(&mut self) -> FxHashSet<InodeId> {
        let (mut checked, mut damaged) = (FxHashSet::default(), FxHashSet::default());
        for (node, _) in self.tree.walk() {
            let index = self.tree.nodes[node].inode;
            let inode = &mut self.tree.inodes[index];
            let Content::Stored(stored) = &mut inode.content else { continue };
            match checked.insert(index).then(|| stored.is_intact()).flatten() {
                Some(true) => stored.in_doubt = false,
                Some(false) => {
                    let is_untouched = inode.entry.is_some_and(|entry| {
                        let (now, then) = (&self.tree.disk.entries[entry].facts, &inode.facts);
                        (now.size, now.modified_ns) == (then.size, then.modified_ns)
                    });
                    inode.content = if is_untouched { Content::OnDisk } else { Content::Lost };
                    damaged.insert(index);
                }
                None => {}
            }
        }
        damaged
    }

    /// Where a file is to be made just like the one that is to go, keeps that one.
    fn reuse_what_is_in_place(&mut self) {
        let wanted = self.tree.walk();
        let mut claimed: FxHashSet<InodeId> =
            wanted.iter().map(|(node, _)| self.tree.nodes[*node].inode).collect();
        let inodes_on_disk: Vec<InodeId> =
            self.tree.holders.iter().map(|&node| self.tree.nodes[node].inode).collect();
        for (node, _) in wanted {
            let occupant =
                self.tree.occupant(node).filter(|_| self.tree.nodes[node].entry.is_none());
            let Some(entry) = occupant.filter(|&entry| self.is_unwanted(entry)) else { continue };
            let index = self.tree.nodes[node].inode;
            let fits = match self.tree.inodes[index].entry {
                Some(name) => inodes_on_disk[name] == inodes_on_disk[entry],
                None => self.has_content(entry, index) && claimed.insert(inodes_on_disk[entry]),
            };
            if fits {
                self.tree.nodes[self.tree.holders[entry]].entry = None;
                self.tree.holders[entry] = node;
                self.tree.nodes[node].entry = Some(entry);
                self.tree.inodes[index].entry.get_or_insert(entry);
            }
        }
    }

    fn has_content(&self, entry: EntryId, inode: InodeId) -> bool {
        let (entry, inode) = (&self.tree.disk.entries[entry], &self.tree.inodes[inode]);
        let same_size = entry.facts.kind != FileKind::File || entry.facts.size == inode.facts.size;
        (entry.facts.kind == inode.facts.kind && same_size)
            && match &inode.content {
                Content::OnDisk | Content::Nothing | Content::Assumed => true,
                Content::Stored(saved) => starts_with(&saved.path, &entry.path).unwrap_or(false),
                Content::Symlink(target) => fs::read_link(&entry.path)
                    .is_ok_and(|now| now.as_os_str() == unescape_path(target).as_os_str()),
                Content::Lost => false,
            }
    }

    fn leave_out_the_lost(&mut self, history: &History, damaged: &FxHashSet<InodeId>) {
        for (node, path) in self.tree.walk().into_iter().rev() {
            let inode = self.tree.inode(node);
            let (is_lost, is_on_disk) = (inode.content == Content::Lost, inode.entry.is_some());
            if !is_lost && (inode.content != Content::Assumed || is_on_disk) {
                continue;
            }
            if is_lost && inode.facts.kind != FileKind::Socket {
                self.lost.insert(node);
                if damaged.contains(&self.tree.nodes[node].inode) {
                    self.report.left.push((path, Why::Damaged));
                } else if history.expired.contains(&inode.facts.id) {
                    self.report.left.push((path, Why::Expired));
                } else {
                    self.report.not_saved.push(path);
                }
            }
            if !is_on_disk && self.tree.children(node).is_empty() {
                // What took its place is all that there is.
                let occupant = self.tree.occupant(node).filter(|&entry| self.is_unwanted(entry));
                self.tree.detach(node);
                if let Some(entry) =
                    occupant.filter(|&entry| !self.tree.disk.entries[entry].is_folder())
                {
                    self.untouchable.insert(self.tree.nodes[self.tree.holders[entry]].inode);
                    self.pin(entry);
                }
            }
        }
        self.report.not_saved.reverse();
    }

    fn find_rewrites(&mut self) {
        for (index, inode) in self.tree.inodes.iter().enumerate() {
            if let Some(entry) = inode.entry
                && inode.facts.kind == FileKind::File
                && inode.content != Content::Lost
                && !self.has_content(entry, index)
            {
                self.rewrites.insert(index);
            }
        }
    }

    fn spare_strangers(&mut self, strangers: &[EntryId], force: bool) {
        let mut harmless = FxHashSet::default();
        let parents: Vec<_> =
            strangers.iter().map(|&it| self.tree.disk.entries[it].parent).collect();
        let in_a_folder_that_stays: Vec<_> =
            parents.iter().map(|&it| !self.is_unwanted(it)).collect();
        let all: FxHashSet<_> = strangers.iter().copied().collect();
        for ((&entry, parent), stays) in strangers.iter().zip(parents).zip(in_a_folder_that_stays) {
            if stays || harmless.contains(&parent) {
                harmless.insert(entry);
            } else if force {
                continue;
            } else if !all.contains(&parent) {
                self.report.kept.push(self.tree.disk.entries[entry].path.clone());
            }
            if self.is_unwanted(entry) {
                self.spared.insert(self.tree.holders[entry]);
                self.pin(entry);
            }
        }
    }

    fn spare_changed_files(&mut self, history: &History, found: &Databases, force: bool) {
        for index in 0..self.tree.disk.entries.len() {
            let (entry, node) = (&self.tree.disk.entries[index], self.tree.holders[index]);
            if force
                || entry.is_folder()
                || found.disposable.contains(&index)
                || !history.changed_since(entry)
            {
                continue;
            }
            let inode = self.tree.nodes[node].inode;
            let is_threatened = self.is_unwanted(index)
                || self.tree.occupant(node) != Some(index)
                || self.rewrites.contains(&inode)
                || self.attributes_differ(node);
            self.untouchable.insert(inode);
            if is_threatened {
                self.report.kept.push(entry.path.clone());
                self.spared.insert(node);
                self.pin(index);
            }
        }
        self.rewrites.retain(|inode| !self.untouchable.contains(inode));
        self.report.kept.sort();
        self.report.kept.dedup();
    }

    /// What the run wrote may be all that is left of a file that cannot be restored, as after
    /// `gzip`. Nothing says which file that is, so each that is large enough stays.
    fn spare_possible_copies(&mut self) {
        let wanted = self.tree.walk().into_iter().map(|(node, _)| node).collect::<Vec<_>>();
        let doubtful = wanted.iter().filter(|&&node| {
            self.is_doubtful(node) || self.later.contains(&self.tree.nodes[node].inode)
        });
        let sizes = self.lost.iter().chain(doubtful).map(|&node| self.tree.inode(node).facts.size);
        let Some(smallest) = sizes.min() else { return };
        let replaced = wanted.iter().filter_map(|&node| self.tree.occupant(node));
        let replaced: FxHashSet<EntryId> = replaced.collect();
        for index in 0..self.tree.disk.entries.len() {
            let (entry, node) = (&self.tree.disk.entries[index], self.tree.holders[index]);
            let (inode, mut size) = (self.tree.nodes[node].inode, entry.facts.size);
            if self.rewrites.contains(&inode) && self.tree.inode(node).content == Content::OnDisk {
                // Only what was appended is to go.
                size = size.saturating_sub(self.tree.inode(node).facts.size);
            }
            let is_threatened = self.is_unwanted(index) || self.rewrites.contains(&inode);
            if entry.facts.kind != FileKind::File || size == 0 || !is_threatened {
                continue;
            }
            let is_large = smallest >= LARGE_BYTES;
            let may_hold_it = if replaced.contains(&index) {
                // An ordinary edit must not stay for the sake of every small file that is lost.
                is_large && size >= smallest / 1000
            } else {
                !(is_large && size < SHORT_TEXT_BYTES && fs::read_to_string(&entry.path).is_ok())
            };
            if may_hold_it {
                self.report.left.push((entry.path.clone(), Why::MayHoldOnlyCopy));
                self.leave_alone(index);
            }
        }
    }

    /// Only where it would be restored.
    fn is_doubtful(&self, node: NodeId) -> bool {
        let Node { inode, entry, .. } = &self.tree.nodes[node];
        (entry.is_none() || self.rewrites.contains(inode))
            && matches!(
                self.tree.inode(node).content,
                Content::Stored(Stored { in_doubt: true, .. })
            )
    }

    pub fn leave_alone(&mut self, entry: EntryId) {
        let node = self.tree.holders[entry];
        self.untouchable.insert(self.tree.nodes[node].inode);
        self.rewrites.remove(&self.tree.nodes[node].inode);
        self.spared.insert(node);
        self.pin(entry);
    }

    /// Keeps an entry in the folder that it is in, and whatever that puts out of a place likewise.
    fn pin(&mut self, entry: EntryId) {
        let mut waiting = vec![self.tree.holders[entry]];
        while let Some(node) = waiting.pop() {
            let Some(entry) = self.tree.nodes[node].entry else {
                waiting.extend(self.tree.children(node).into_iter().map(|(_, child)| child));
                continue;
            };
            let entry = &self.tree.disk.entries[entry];
            let (folder, name) = (self.tree.holders[entry.parent], entry.name.clone());
            self.tree.detach(node);
            if !self.tree.is_wanted(folder) {
                // The folder first, since it may be wanted inside this very node.
                self.pin(self.tree.nodes[folder].entry.unwrap_or_default());
            }
            waiting.extend(self.tree.attach(folder, &name, node));
        }
    }

    pub fn attributes_differ(&self, node: NodeId) -> bool {
        let inode = self.tree.inode(node);
        inode.content != Content::Assumed
            && inode.entry.map(|entry| &self.tree.disk.entries[entry]).is_some_and(|entry| {
                entry.facts.mode != inode.facts.mode
                    || inode.owner.is_some_and(|owner| owner != entry.facts.owner)
                    || (inode.xattrs.as_ref()).is_some_and(|it| *it != Xattrs::of(&entry.path))
            })
    }

    /// A file that the run moved, and that stays where it is, is missed where it was.
    fn name_empty_places(&mut self, found: &Databases) {
        let named: FxHashSet<_> = self.report.left.iter().map(|(path, _)| path.clone()).collect();
        for (node, path) in self.tree.walk() {
            if let Some(home) = found.wanted_at.get(&node).filter(|home| **home != path)
                && self.spared.contains(&node)
                && !named.contains(home)
            {
                self.report.left.push((home.clone(), Why::KeptElsewhere));
            }
        }
    }

    fn list_changes(&mut self) {
        let (mut changes, mut restored) = (Vec::new(), FxHashSet::default());
        for (node, path) in self.tree.walk().into_iter().skip(1) {
            let (inode, entry) = (self.tree.nodes[node].inode, self.tree.nodes[node].entry);
            if let Some(entry) = entry.filter(|&entry| self.tree.occupant(node) != Some(entry)) {
                let from = self.tree.disk.entries[entry].path.clone();
                changes.push(Change::Move { from, to: path.clone() });
            }
            if self.later.contains(&inode) && self.tree.inode(node).content != Content::Lost {
                self.report.later.push(path.clone());
            }
            if entry.is_none() || self.rewrites.contains(&inode) {
                restored.extend(self.tree.occupant(node).filter(|_| entry.is_none()));
                if self.is_doubtful(node) {
                    self.report.doubtful.push(path.clone());
                } else if self.tree.inode(node).is_unchecked && !self.later.contains(&inode) {
                    self.report.unchecked.push(path.clone());
                }
                changes.push(Change::Restore(path));
            } else if self.attributes_differ(node) && !self.untouchable.contains(&inode) {
                changes.push(Change::Attributes(path));
            }
        }
        let mut removed = Vec::new();
        for (index, entry) in self.tree.disk.entries.iter().enumerate() {
            let with_its_folder = self.tree.nodes[self.tree.holders[entry.parent]].uncovered
                && self.is_unwanted(entry.parent);
            if self.is_unwanted(index) && !with_its_folder && !restored.contains(&index) {
                removed.push(entry.path.clone());
            }
        }
        removed.sort();
        changes.extend(removed.into_iter().map(Change::Remove));
        self.report.changes = changes;
        self.report.left.sort();
        self.report.left.dedup_by(|a, b| a.0 == b.0);
        self.report.failed = self.tree.disk.failed.clone();
    }
}

/// Whether all of the file at `start` is how the file at `whole` begins.
fn starts_with(whole: &Path, start: &Path) -> io::Result<bool> {
    let mut whole = store::open_to_read(whole)?;
    let mut start = BufReader::with_capacity(1 << 16, store::open_to_read(start)?);
    let mut other = Vec::new();
    loop {
        let block = start.fill_buf()?;
        other.resize(block.len(), 0);
        whole.read_exact(&mut other)?;
        if block.is_empty() || block != other {
            return Ok(block.is_empty());
        }
        start.consume(other.len());
    }
}
