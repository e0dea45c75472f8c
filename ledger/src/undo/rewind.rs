//! Reads the change log backwards, and takes each change out of the tree.

use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::Path;

use edward_core::{FileFacts, FileKind};
use rustc_hash::FxHashSet;

use super::history::History;
use super::tree::{Content, InodeId, NodeId, Removed, Stored, Tree};
use crate::changes::record::{Look, Record, Rename, Saved, Was};

pub fn rewind(tree: &mut Tree, history: &History, force: bool) {
    load_hard_links(tree, history);
    let mut rewinder = Rewinder { tree, history, force, at: 0 };
    for (at, record) in history.records.iter().enumerate().rev() {
        rewinder.at = at;
        rewinder.undo(record);
    }
}

/// A file may have been changed through one name and live on under another, which no record names.
fn load_hard_links(tree: &mut Tree, history: &History) {
    let files = history.records.iter().flat_map(Record::files);
    let sought: FxHashSet<u64> =
        (files.filter(|was| has_other_names(was))).map(|was| was.facts().id.inode).collect();
    for record in &history.records {
        if let Record::Linked(path) = record {
            tree.find(&path.path(&history.workspace));
        }
    }
    let strays = history.records.iter().filter_map(|record| match record {
        Record::Rename(rename) if rename.to_uncovered => Some(rename.to.path(&history.workspace)),
        _ => None,
    });
    let mut folders: Vec<_> = strays.chain([history.workspace.clone()]).collect();
    while let Some(folder) = folders.pop().filter(|_| !sought.is_empty()) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            } else if sought.contains(&entry.ino()) {
                tree.find(&entry.path());
            }
        }
    }
}

fn has_other_names(was: &Was) -> bool {
    was.links > 1 && was.kind != FileKind::Directory
}

struct Rewinder<'a> {
    tree: &'a mut Tree,
    history: &'a History,
    /// Files that changed since the run will not be spared.
    force: bool,
    /// The place in the log of the record in hand.
    at: usize,
}

impl Rewinder<'_> {
    fn undo(&mut self, record: &Record) {
        let workspace = &self.history.workspace;
        match record {
            Record::Create(path) | Record::Folder(path) => {
                self.tree.take(&path.path(workspace));
            }
            Record::Uncovered(path) => self.uncovered(&path.path(workspace)),
            Record::Write { path, was } => self.unwrite(&path.path(workspace), was),
            Record::Append { path, was } => self.unappend(&path.path(workspace), was),
            Record::Attributes { path, was } => {
                if let Some(index) = self.changed(&path.path(workspace), was) {
                    let inode = &mut self.tree.inodes[index];
                    (inode.facts.mode, inode.owner) = (was.facts().mode, was.owner);
                    inode.xattrs = was.xattrs.clone().or(inode.xattrs.take());
                }
            }
            Record::Remove { path, was, .. } | Record::Moved { path, was } => {
                self.bring_back(&path.path(workspace), was);
            }
            Record::Rename(rename) => self.unrename(rename),
            Record::Step(_)
            | Record::Linked(_)
            | Record::Mappable(_)
            | Record::Foreign { .. }
            | Record::Sum { .. }
            | Record::Unchanged(_)
            | Record::Left { .. }
            | Record::Spare(_)
            | Record::End { .. } => {}
        }
    }

    fn add_inode(&mut self, was: &Was) -> InodeId {
        self.tree.add_inode(was, self.history.content(was))
    }

    fn same_kind(&mut self, path: &Path, was: &Was) -> Option<NodeId> {
        self.tree.find(path).filter(|&node| self.tree.inode(node).facts.kind == was.kind)
    }

    fn same_file(&mut self, path: &Path, was: &Was) -> Option<NodeId> {
        self.same_kind(path, was).filter(|&node| self.tree.inode(node).facts.id == was.facts().id)
    }

    fn uncovered(&mut self, path: &Path) {
        let Some(node) = self.tree.find(path) else { return };
        if std::mem::replace(&mut self.tree.nodes[node].uncovered, true) && self.has_moved(node) {
            // The run made it here and then moved it out, so it goes rather than comes back.
            self.tree.detach(node);
        }
    }

    fn has_moved(&self, node: NodeId) -> bool {
        self.tree.nodes[node].entry != self.tree.occupant(node)
    }

    /// The file that was changed at `path`. A later undo or an editor may have given it a new id.
    fn changed(&mut self, path: &Path, was: &Was) -> Option<InodeId> {
        let at_path = self.same_kind(path, was).map(|node| self.tree.nodes[node].inode);
        self.tree.by_id.get(&was.facts().id).copied().filter(|_| has_other_names(was)).or(at_path)
    }

    fn written(&mut self, path: &Path, was: &Was) -> InodeId {
        if let Some(inode) = self.changed(path, was) {
            return inode;
        }
        let inode = self.add_inode(self.history.spares.get(&was.facts().id).unwrap_or(was));
        let node = self.tree.add_node(inode);
        self.tree.put(path, node);
        inode
    }

    fn unwrite(&mut self, path: &Path, was: &Was) {
        let (inode, content) = (self.written(path, was), self.history.content(was));
        let untouched = same_content(&self.tree.inodes[inode].facts, &was.facts());
        self.tree.inodes[inode].last_write.get_or_insert(self.at);
        if content != Content::Lost || !untouched {
            self.tree.inodes[inode].is_unchecked = false;
            self.tree.inodes[inode].content = content;
        }
        self.describe(inode, was);
    }

    fn unappend(&mut self, path: &Path, was: &Was) {
        let (index, size) = (self.written(path, was), was.facts().size);
        let inode = &self.tree.inodes[index];
        let spare = (self.history.spares.get(&was.facts().id)).filter(|spare| {
            inode.content == Content::OnDisk && spare.look != Look::from(&inode.facts)
        });
        // Cut to the old length, another's text would pass for the old one.
        let entry = inode.entry.map(|entry| &self.tree.disk.entries[entry]);
        let is_anothers = self.force
            && inode.content == Content::OnDisk
            && entry.is_some_and(|entry| self.history.changed_since(entry));
        let may_be_mapped = self.history.mappable.contains(&was.facts().id)
            && !same_content(&inode.facts, &was.facts());
        let was_mapped = may_be_mapped && inode.facts.size == size;
        self.tree.inodes[index].content = match spare {
            _ if size == 0 => Content::Nothing,
            _ if was_mapped => Content::Lost,
            Some(spare) if spare.facts().size >= size => self.history.content(spare),
            _ if inode.facts.size < size || is_anothers => Content::Lost,
            _ => inode.content.clone(),
        };
        self.tree.inodes[index].is_unchecked |= may_be_mapped;
        self.describe(index, was);
    }

    fn describe(&mut self, index: InodeId, was: &Was) {
        let inode = &mut self.tree.inodes[index];
        (inode.facts, inode.owner) = (was.facts(), was.owner.or(inode.owner));
        inode.xattrs = was.xattrs.clone().or(inode.xattrs.take());
        self.tree.by_id.insert(was.facts().id, index);
    }

    fn bring_back(&mut self, path: &Path, was: &Was) {
        if was.kind == FileKind::Directory
            && let Some(node) = self.same_kind(path, was)
        {
            // The removal failed, or the folder was put back.
            if matches!(self.tree.inode(node).content, Content::Assumed | Content::Lost) {
                self.tree.inode_mut(node).content = Content::Nothing;
            }
            return self.describe(self.tree.nodes[node].inode, was);
        }
        let still_there = self.same_file(path, was);
        let known = still_there.map(|node| self.tree.nodes[node].inode).or_else(|| {
            self.tree.by_id.get(&was.facts().id).copied().filter(|_| has_other_names(was))
        });
        let inode = known.unwrap_or_else(|| self.add_inode(was));
        // A copy shows the file as it was; a hard link may have changed along with it.
        let content = self.history.content(was);
        let is_copy = matches!(was.saved, Some(Saved::Copy(_))) && content != Content::Lost;
        let has_changed = matches!(content, Content::Stored(Stored { in_doubt: true, .. }));
        if let Content::Stored(stored) = content.clone() {
            self.tree.inodes[inode].removed =
                Some(Removed { at: self.at, stored, facts: was.facts() });
        }
        if is_copy || self.tree.inodes[inode].content == Content::Lost && !has_changed {
            self.tree.inodes[inode].content = content;
            self.describe(inode, was);
        }
        if still_there.is_none() {
            let node = self.tree.add_node(inode);
            self.tree.put(path, node);
        }
    }

    fn unrename(&mut self, rename: &Rename) {
        let workspace = &self.history.workspace;
        let (from, to) = (rename.from.path(workspace), rename.to.path(workspace));
        let failed = self.same_file(&from, &rename.moved).is_some()
            || (rename.replaced.as_ref()).is_some_and(|was| self.same_file(&to, was).is_some())
            // The kernel refuses these, and taking them back would tie the tree in a knot.
            || from.starts_with(&to)
            || to.starts_with(&from);
        match &rename.replaced {
            Some(_) if rename.exchange && failed => {}
            Some(other) if rename.exchange => {
                let nodes = (self.lift(&to, &rename.moved), self.lift(&from, other));
                self.tree.put(&from, nodes.0);
                self.tree.put(&to, nodes.1);
            }
            replaced => {
                if !failed {
                    self.move_back(&from, &to, rename);
                }
                match replaced {
                    _ if rename.to_uncovered => {}
                    Some(was) => self.bring_back(&to, was),
                    None => drop(self.tree.take(&to)),
                }
            }
        }
    }

    fn move_back(&mut self, from: &Path, to: &Path, rename: &Rename) {
        let node = match self.tree.find(to) {
            // Others use such places too, and what left has been saved.
            Some(node) if rename.is_saved && self.is_anothers(node, &rename.moved) => {
                self.stand_in(&rename.moved)
            }
            _ => self.lift(to, &rename.moved),
        };
        if rename.from_uncovered {
            self.tree.nodes[node].uncovered = true;
            // `node_modules` goes back to its name; a download does not go back to /tmp.
            let has_home = from.starts_with(&self.history.workspace)
                && self.tree.inode(node).content != Content::Lost
                && from.parent().and_then(|folder| self.tree.find(folder)).is_some()
                && self.tree.find(from).is_none();
            if !has_home {
                return;
            }
        }
        self.tree.put(from, node);
    }

    fn is_anothers(&self, node: NodeId, was: &Was) -> bool {
        let Some(entry) = self.tree.nodes[node].entry else { return false };
        let entry = &self.tree.disk.entries[entry];
        self.tree.inode(node).facts.id != was.facts().id
            || !entry.is_folder() && !self.has_moved(node) && self.history.changed_since(entry)
    }

    /// Takes out what a rename put at `path`, or stands in for it if it has gone since.
    fn lift(&mut self, path: &Path, was: &Was) -> NodeId {
        let Some(node) = self.same_kind(path, was) else { return self.stand_in(was) };
        self.tree.detach(node);
        self.tree.inode_mut(node).facts.id = was.facts().id;
        node
    }

    fn stand_in(&mut self, was: &Was) -> NodeId {
        let inode = self.add_inode(self.history.spares.get(&was.facts().id).unwrap_or(was));
        if was.kind == FileKind::Directory {
            self.tree.inodes[inode].content = Content::Lost;
        }
        self.tree.add_node(inode)
    }
}

fn same_content(a: &FileFacts, b: &FileFacts) -> bool {
    (a.size, a.modified_ns) == (b.size, b.modified_ns)
}
