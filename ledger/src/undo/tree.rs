//! The tree that undo wants. It starts as the disk, loaded as it is looked at.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use edward_core::{FileFacts, FileId, FileKind};
use rustc_hash::FxHashMap;

use super::disk::{self, Disk, EntryId};
use crate::changes::record::Was;
use crate::changes::store;
use crate::xattrs::Xattrs;

pub type NodeId = usize;
pub type InodeId = usize;
pub const ROOT: NodeId = 0;

/// A name. Hard links are several nodes with one inode.
pub struct Node {
    pub inode: InodeId,
    /// The name on disk that becomes this one, by a rename if need be.
    pub entry: Option<EntryId>,
    pub parent: Option<(NodeId, OsString)>,
    /// `None` where nothing is to be. A name that is not listed is as it is on disk.
    pub children: BTreeMap<OsString, Option<NodeId>>,
    /// The log knows nothing of what is inside, and it all goes if this does.
    pub uncovered: bool,
}

pub struct Inode {
    /// `id` is the one that the log knows it by at this point.
    pub facts: FileFacts,
    pub owner: Option<(u32, u32)>,
    /// `None` where they stay as they are.
    pub xattrs: Option<Xattrs>,
    pub content: Content,
    /// One of its names on disk.
    pub entry: Option<EntryId>,
    pub removed: Option<Removed>,
    /// The place in the log of the last write to it.
    pub last_write: Option<usize>,
    /// It was opened so that a mapping could change the bytes that `content` counts on.
    pub is_unchecked: bool,
}

/// A file as it was when the run removed or replaced it.
#[derive(Clone)]
pub struct Removed {
    /// The place in the log.
    pub at: usize,
    pub stored: Stored,
    pub facts: FileFacts,
}

impl Inode {
    fn new(facts: FileFacts, content: Content) -> Self {
        let (owner, xattrs, entry, removed, last_write, is_unchecked) = Default::default();
        Self { facts, owner, xattrs, content, entry, removed, last_write, is_unchecked }
    }
}

/// For a regular file, the first `facts.size` bytes of it count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    OnDisk,
    Stored(Stored),
    Symlink(String),
    /// A folder, a FIFO or an empty file.
    Nothing,
    /// A folder that the log does not describe. It is made only to hold something.
    Assumed,
    Lost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub path: PathBuf,
    pub is_link: bool,
    /// It is a link, and was written to after it was saved.
    pub in_doubt: bool,
    /// A length, and the hash of that many bytes.
    pub sum: Option<(u64, String)>,
}

impl Stored {
    /// Reads the file. `None` where no hash was kept.
    pub fn is_intact(&self) -> Option<bool> {
        let (size, sha256) = self.sum.as_ref()?;
        let hash = store::open_to_read(&self.path).and_then(|file| store::hash(&file, *size));
        Some(hash.is_ok_and(|hash| hex::encode(hash) == *sha256))
    }
}

pub struct Tree {
    pub disk: Disk,
    pub nodes: Vec<Node>,
    pub inodes: Vec<Inode>,
    /// The node of each entry.
    pub holders: Vec<NodeId>,
    pub by_id: FxHashMap<FileId, InodeId>,
    on_disk: FxHashMap<FileId, InodeId>,
}

impl Tree {
    pub fn new(disk: Disk) -> Self {
        let (by_id, on_disk) = Default::default();
        let mut tree =
            Self { disk, nodes: vec![], inodes: vec![], holders: vec![], by_id, on_disk };
        tree.hold(disk::ROOT);
        tree
    }

    pub fn inode(&self, node: NodeId) -> &Inode {
        &self.inodes[self.nodes[node].inode]
    }

    pub fn inode_mut(&mut self, node: NodeId) -> &mut Inode {
        &mut self.inodes[self.nodes[node].inode]
    }

    pub fn is_folder(&self, node: NodeId) -> bool {
        self.inode(node).facts.kind == FileKind::Directory
    }

    fn hold(&mut self, entry: EntryId) -> NodeId {
        let facts = self.disk.entries[entry].facts;
        let shared = self.on_disk.get(&facts.id).filter(|_| facts.kind != FileKind::Directory);
        let inode = shared.copied().unwrap_or_else(|| {
            self.inodes.push(Inode { entry: Some(entry), ..Inode::new(facts, Content::OnDisk) });
            self.inodes.len() - 1
        });
        self.on_disk.insert(facts.id, inode);
        self.by_id.entry(facts.id).or_insert(inode);
        let node = self.add_node(inode);
        self.nodes[node].entry = Some(entry);
        self.holders.push(node);
        node
    }

    pub fn add_node(&mut self, inode: InodeId) -> NodeId {
        let children = BTreeMap::new();
        self.nodes.push(Node { inode, entry: None, parent: None, children, uncovered: false });
        self.nodes.len() - 1
    }

    pub fn add_inode(&mut self, was: &Was, content: Content) -> InodeId {
        let xattrs = was.xattrs.clone().or_else(|| match &content {
            Content::Stored(stored) => Some(Xattrs::of(&stored.path)),
            _ => None,
        });
        let facts = was.facts();
        self.inodes.push(Inode { owner: was.owner, xattrs, ..Inode::new(facts, content) });
        self.by_id.insert(facts.id, self.inodes.len() - 1);
        self.inodes.len() - 1
    }

    pub fn child(&mut self, folder: NodeId, name: &OsStr) -> Option<NodeId> {
        if let Some(known) = self.nodes[folder].children.get(name) {
            return *known;
        }
        let entry = self.nodes[folder].entry.filter(|_| self.is_folder(folder))?;
        let child = self.disk.load(entry, name).map(|entry| self.hold(entry));
        self.nodes[folder].children.insert(name.to_owned(), child);
        if let Some(child) = child {
            self.nodes[child].parent = Some((folder, name.to_owned()));
        }
        child
    }

    pub fn find(&mut self, path: &Path) -> Option<NodeId> {
        path.iter().skip(1).try_fold(ROOT, |folder, name| self.child(folder, name))
    }

    pub fn take(&mut self, path: &Path) -> Option<NodeId> {
        self.find(path).inspect(|&node| self.detach(node))
    }

    pub fn detach(&mut self, node: NodeId) {
        if let Some((folder, name)) = self.nodes[node].parent.take() {
            self.nodes[folder].children.insert(name, None);
        }
    }

    /// Gives the node that was there.
    pub fn attach(&mut self, folder: NodeId, name: &OsStr, node: NodeId) -> Option<NodeId> {
        self.detach(node);
        let displaced = self.child(folder, name).inspect(|&displaced| self.detach(displaced));
        self.nodes[folder].children.insert(name.to_owned(), Some(node));
        self.nodes[node].parent = Some((folder, name.to_owned()));
        displaced
    }

    pub fn put(&mut self, path: &Path, node: NodeId) {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else { return };
        let mut folder = ROOT;
        for name in parent.iter().skip(1) {
            folder = match self.child(folder, name).filter(|&child| self.is_folder(child)) {
                Some(child) => child,
                None => {
                    let assumed = self.assumed_folder();
                    self.attach(folder, name, assumed);
                    assumed
                }
            };
        }
        self.attach(folder, name, node);
    }

    fn assumed_folder(&mut self) -> NodeId {
        let (id, kind) = (FileId { device: 0, inode: 0, born_ns: 0 }, FileKind::Directory);
        let facts =
            FileFacts { id, kind, mode: 0o755, owner: (0, 0), size: 0, links: 1, modified_ns: 0 };
        self.inodes.push(Inode::new(facts, Content::Assumed));
        self.add_node(self.inodes.len() - 1)
    }

    pub fn children(&self, folder: NodeId) -> Vec<(OsString, NodeId)> {
        let children = self.nodes[folder].children.iter();
        children.filter_map(|(name, child)| Some((name.clone(), (*child)?))).collect()
    }

    /// Loads the names in a folder that the log does not mention.
    pub fn load_folder(&mut self, folder: NodeId) {
        let Some(entry) = self.nodes[folder].entry.filter(|_| self.is_folder(folder)) else {
            return;
        };
        for name in self.disk.other_names(entry) {
            self.child(folder, &name);
        }
    }

    /// Whether the node has a place in the tree.
    pub fn is_wanted(&self, mut node: NodeId) -> bool {
        while let Some((folder, _)) = &self.nodes[node].parent {
            node = *folder;
        }
        node == ROOT
    }

    /// Every wanted node with its path, folders before what they hold.
    pub fn walk(&self) -> Vec<(NodeId, PathBuf)> {
        let (mut walked, mut waiting) = (Vec::new(), vec![(ROOT, PathBuf::from("/"))]);
        while let Some((node, path)) = waiting.pop() {
            let children = self.children(node).into_iter().rev();
            waiting.extend(children.map(|(name, child)| (child, path.join(name))));
            walked.push((node, path));
        }
        walked
    }

    /// The entry that is now where `node` is wanted.
    pub fn occupant(&self, node: NodeId) -> Option<EntryId> {
        let (folder, name) = self.nodes[node].parent.as_ref()?;
        self.disk.entries[self.nodes[*folder].entry?].children.get(name).copied()
    }
}
