//! A file that was written with no copy and then removed comes back as it was when it was removed.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;

use edward_core::FileKind;

use super::databases::Databases;
use super::plan::Plan;
use super::tree::{Content, Inode, NodeId};

impl Inode {
    fn take_removed_version(&mut self) -> bool {
        let Some(removed) = self.removed.clone() else { return false };
        self.content = Content::Stored(removed.stored);
        (self.facts.size, self.facts.modified_ns) = (removed.facts.size, removed.facts.modified_ns);
        true
    }
}

impl Plan {
    pub fn settle_for_later_versions(&mut self) {
        for (index, inode) in self.tree.inodes.iter_mut().enumerate() {
            if inode.content == Content::Lost
                && inode.entry.is_none()
                && inode.take_removed_version()
            {
                self.later.insert(index);
            }
        }
    }

    /// An old journal would corrupt a later database, so all of its files stay as late.
    pub fn match_later_databases(&mut self, found: &Databases) {
        for group in &found.groups {
            let inodes = group.iter().map(|&node| self.tree.nodes[node].inode);
            let later = inodes.filter(|inode| self.later.contains(inode));
            if let Some(written) = later.map(|inode| self.tree.inodes[inode].last_write).max() {
                self.match_later_database(group, written);
            }
        }
    }

    fn match_later_database(&mut self, group: &BTreeSet<NodeId>, written: Option<usize>) {
        for &node in group {
            let index = self.tree.nodes[node].inode;
            if self.later.contains(&index)
                || !self.tree.is_wanted(node)
                || self.tree.inode(node).facts.kind != FileKind::File
            {
                continue;
            }
            let name = self.tree.nodes[node].parent.as_ref().map(|(_, name)| name.as_bytes());
            let is_rollback = name.is_some_and(|name| name.ends_with(b"-journal"));
            let inode = &mut self.tree.inodes[index];
            let then = (inode.facts.size, inode.facts.modified_ns);
            if let Some(now) = inode.entry.map(|entry| self.tree.disk.entries[entry].facts) {
                inode.content = Content::OnDisk;
                (inode.facts.size, inode.facts.modified_ns) = (now.size, now.modified_ns);
            } else if is_rollback || inode.removed.as_ref().is_some_and(|it| Some(it.at) < written)
            {
                // The database was done with it before it was itself removed.
                self.tree.detach(node);
                continue;
            } else {
                inode.take_removed_version();
            }
            if then != (inode.facts.size, inode.facts.modified_ns) {
                self.later.insert(index);
            }
        }
    }
}
