//! Files that make sense only together go back together, or not at all.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use edward_core::FileKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Why;
use super::disk::EntryId;
use super::history::History;
use super::open_files::OpenFiles;
use super::plan::Plan;
use super::tree::{Content, NodeId};
use crate::changes::store;

/// What SQLite and DuckDB add to a database's name for its side files.
const SIDE_FILES: [&str; 4] = ["-wal", "-shm", "-journal", ".wal"];
/// The offset and the bytes by which their main files are known.
const MAGIC: [(usize, &[u8]); 2] = [(0, b"SQLite format 3\0"), (8, b"DUCK")];
/// The names that mark the folder of PostgreSQL, LevelDB or RocksDB, MongoDB, and MySQL.
const FOLDER_MARKS: [&[&str]; 4] =
    [&["PG_VERSION", "global"], &["CURRENT", "LOCK"], &["WiredTiger"], &["ibdata1"]];

/// Of a database with more, the report names the folder.
const MAX_NAMED_FILES: usize = 10;

#[derive(Default)]
pub struct Databases {
    /// The names of each, as they are and as they are to be.
    pub groups: Vec<BTreeSet<NodeId>>,
    /// Files that a mere reader rewrites, and that hold no data.
    pub disposable: FxHashSet<EntryId>,
    /// Files that the log does not know, written since the run began.
    newcomers: FxHashSet<NodeId>,
    pub wanted_at: FxHashMap<NodeId, PathBuf>,
}

impl Plan {
    /// Loads the files of each database that the log touches. With `force`, newcomers are to go.
    pub fn find_databases(&mut self, history: &History, force: bool) -> Databases {
        let first_unlogged = self.tree.disk.entries.len();
        let (mut folders, mut files) = (BTreeMap::new(), BTreeSet::new());
        let wanted = self.tree.walk().into_iter().filter_map(|(node, path)| {
            Some((node, self.tree.nodes[node].parent.as_ref()?.0, path))
        });
        let on_disk = self.tree.disk.entries.iter().zip(&self.tree.holders).skip(1);
        let on_disk =
            on_disk.map(|(it, node)| (*node, self.tree.holders[it.parent], it.path.clone()));
        for (node, folder, path) in wanted.chain(on_disk) {
            if self.tree.is_folder(node) {
                folders.insert(node, path);
            } else if let Some(name) = path.file_name() {
                files.insert((folder, main_name(name).to_owned()));
            }
        }
        let mut found = Databases::default();
        for (folder, name) in files {
            found.groups.extend(self.file_database(folder, &name, &mut found.disposable));
        }
        for (folder, path) in
            folders.into_iter().filter(|(_, it)| !history.workspace.starts_with(it))
        {
            // A repository that the run made is to go, and half of one is no use to anyone.
            let is_repository = path.ends_with(".git") && !self.tree.is_wanted(folder);
            if is_repository {
                let index = self.names(folder, "index".as_ref()).into_iter().flatten();
                found.disposable.extend(index.filter_map(|node| self.tree.nodes[node].entry));
            }
            let mut has = |mark: &&str| self.names(folder, mark.as_ref()) != [None, None];
            if is_repository || FOLDER_MARKS.iter().any(|marks| marks.iter().all(&mut has)) {
                found.groups.push(self.all_below(folder));
            }
        }
        for (number, group) in found.groups.iter().enumerate() {
            self.database_of.extend(group.iter().map(|&node| (node, number)));
        }
        for index in first_unlogged..self.tree.disk.entries.len() {
            let (entry, node) = (&self.tree.disk.entries[index], self.tree.holders[index]);
            if entry.facts.kind == FileKind::File
                && entry.facts.modified_ns >= history.started_ns
                && self.database_of.contains_key(&node)
                && !found.disposable.contains(&index)
                && !history.knows(entry)
            {
                found.newcomers.insert(node);
            }
        }
        if force {
            self.drop_newcomers(&found);
        }
        found.wanted_at = self.tree.walk().into_iter().collect();
        found
    }

    /// Another's journal would be applied to the restored file, and corrupt it.
    fn drop_newcomers(&mut self, found: &Databases) {
        for group in &found.groups {
            let is_logged_change = |node: &NodeId| {
                !self.is_in_place(*node) || self.tree.inode(*node).content != Content::OnDisk
            };
            if group.iter().any(is_logged_change) {
                for &node in group.iter().filter(|node| found.newcomers.contains(node)) {
                    if !self.is_main_file(node) {
                        self.tree.detach(node);
                    }
                }
            }
        }
    }

    /// The node that is to have this name, and the one that has it now.
    fn names(&mut self, folder: NodeId, name: &OsStr) -> [Option<NodeId>; 2] {
        let wanted = self.tree.child(folder, name);
        let entry = self.tree.nodes[folder].entry;
        let now = entry.and_then(|folder| self.tree.disk.entries[folder].children.get(name));
        [wanted, now.map(|&entry| self.tree.holders[entry])]
    }

    fn file_database(
        &mut self,
        folder: NodeId,
        name: &OsStr,
        disposable: &mut FxHashSet<EntryId>,
    ) -> Option<BTreeSet<NodeId>> {
        let mut group: BTreeSet<_> = self.names(folder, name).into_iter().flatten().collect();
        group.retain(|&node| self.tree.inode(node).facts.kind == FileKind::File);
        let side = |suffix: &str| [name, suffix.as_ref()].into_iter().collect::<OsString>();
        // An encrypted database has no magic, and a lost one shows none.
        let is_database = self.names(folder, &side("-wal")) != [None, None]
            || group.iter().any(|&node| self.is_main_file(node));
        if !is_database {
            return None;
        }
        for suffix in SIDE_FILES {
            let [wanted, now] = self.names(folder, &side(suffix));
            group.extend(wanted.into_iter().chain(now));
            let now = now.and_then(|node| self.tree.nodes[node].entry);
            let holds_nothing =
                |it: &EntryId| suffix == "-shm" || self.tree.disk.entries[*it].facts.size == 0;
            disposable.extend(now.filter(holds_nothing));
        }
        Some(group)
    }

    fn is_main_file(&self, node: NodeId) -> bool {
        let inode = self.tree.inode(node);
        let saved = match &inode.content {
            Content::Stored(saved) => Some(&saved.path),
            _ => None,
        };
        let on_disk = inode.entry.map(|entry| &self.tree.disk.entries[entry].path);
        inode.facts.kind == FileKind::File
            && saved.into_iter().chain(on_disk).any(|it| has_magic(it))
    }

    pub fn all_below(&mut self, top: NodeId) -> BTreeSet<NodeId> {
        let (mut group, mut waiting) = (BTreeSet::new(), vec![top]);
        while let Some(node) = waiting.pop() {
            self.tree.load_folder(node);
            let now = self.tree.nodes[node].entry.map(|it| &self.tree.disk.entries[it].children);
            let now = now.into_iter().flat_map(BTreeMap::values).map(|&it| self.tree.holders[it]);
            let wanted = self.tree.children(node).into_iter().map(|(_, child)| child);
            waiting.extend(wanted.chain(now).filter(|&child| group.insert(child)));
        }
        group
    }

    fn is_in_place(&self, node: NodeId) -> bool {
        let entry = self.tree.nodes[node].entry;
        entry.is_some() && entry == self.tree.occupant(node) && self.tree.is_wanted(node)
    }

    fn is_to_change(&self, node: NodeId) -> bool {
        let exists = self.tree.nodes[node].entry.is_some() || self.tree.is_wanted(node);
        exists && (!self.is_in_place(node) || self.rewrites.contains(&self.tree.nodes[node].inode))
    }

    pub fn keep_databases_whole(&mut self, found: &Databases, history: &History, force: bool) {
        let open_files = LazyCell::new(OpenFiles::now);
        let mut waiting: Vec<_> = found.groups.iter().collect();
        // A renamed file is in two groups, so one that stays may hold back another.
        loop {
            let before = waiting.len();
            waiting.retain(|group| {
                if !group.iter().any(|&node| self.is_to_change(node)) {
                    return true;
                }
                let entries = group.iter().filter_map(|&node| self.tree.nodes[node].entry);
                let mut files = entries.map(|entry| &self.tree.disk.entries[entry]);
                let why = if files.any(|it| !it.is_folder() && open_files.contains(it.facts.id)) {
                    Why::InUse
                } else if group.iter().any(|&node| self.must_stay(node, found, history, force)) {
                    Why::BelongsWithAnother
                } else if !self.has_room(group, found) {
                    Why::NoRoom
                } else {
                    return true;
                };
                self.hold_back(group, why, found);
                false
            });
            if waiting.len() == before {
                return;
            }
        }
    }

    fn must_stay(&self, node: NodeId, found: &Databases, history: &History, force: bool) -> bool {
        let entry = self.tree.nodes[node].entry;
        if entry.is_some_and(|entry| found.disposable.contains(&entry)) {
            return false;
        }
        let entry = entry.map(|entry| &self.tree.disk.entries[entry]);
        let is_anothers = found.newcomers.contains(&node)
            || entry.is_some_and(|entry| !entry.is_folder() && history.changed_since(entry));
        let is_lost = self.lost.contains(&node) && (entry.is_some() || !force);
        self.spared.contains(&node) || is_lost || is_anothers && !force
    }

    /// Counts the copy that undo keeps of each file that it overwrites.
    fn has_room(&self, group: &BTreeSet<NodeId>, found: &Databases) -> bool {
        let (mut needed, mut place) = (0u64, None);
        for &node in group.iter().filter(|&&node| self.tree.is_wanted(node)) {
            let inode = self.tree.inode(node);
            let Content::Stored(saved) = &inode.content else { continue };
            let now = inode.entry.map(|entry| &self.tree.disk.entries[entry].facts);
            let store = saved.path.metadata().map(|saved| saved.dev()).ok();
            needed += match now {
                None if saved.is_link => 0,
                None => inode.facts.size,
                Some(_) if !self.is_to_change(node) => 0,
                Some(now) if store == Some(now.id.device) => inode.facts.size.max(now.size),
                Some(now) => inode.facts.size.saturating_sub(now.size),
            };
            place = found.wanted_at.get(&node);
        }
        let folder =
            place.and_then(|path| path.ancestors().skip(1).find_map(|it| File::open(it).ok()));
        folder.and_then(|folder| store::free_bytes(folder).ok()).is_none_or(|free| needed <= free)
    }

    pub fn hold_back(&mut self, group: &BTreeSet<NodeId>, why: Why, found: &Databases) {
        let changing: Vec<_> = group.iter().copied().filter(|&it| self.is_to_change(it)).collect();
        let paths = changing.iter().filter_map(|node| {
            let now = self.tree.nodes[*node].entry.map(|it| &self.tree.disk.entries[it].path);
            now.or(found.wanted_at.get(node)).map(PathBuf::as_path)
        });
        let mut paths: Vec<_> = paths.collect();
        if paths.len() > MAX_NAMED_FILES {
            let holds_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
            paths = paths[0].ancestors().find(holds_all).into_iter().collect();
        }
        self.report.left.extend(paths.into_iter().map(|path| (path.to_owned(), why)));
        for &node in &changing {
            if self.tree.nodes[node].entry.is_none() {
                self.spared.insert(node);
                self.tree.detach(node);
            }
        }
        for &node in &changing {
            if let Some(entry) = self.tree.nodes[node].entry {
                self.leave_alone(entry);
            }
        }
        // Their times stay too, or the next undo would take them for a user's change.
        self.untouchable.extend(group.iter().map(|&node| self.tree.nodes[node].inode));
    }
}

fn main_name(name: &OsStr) -> &OsStr {
    let main = SIDE_FILES.iter().find_map(|side| name.as_bytes().strip_suffix(side.as_bytes()));
    main.filter(|main| !matches!(*main, b"" | b"." | b"..")).map_or(name, OsStr::from_bytes)
}

fn has_magic(path: &Path) -> bool {
    let mut head = [0; 16];
    File::open(path).is_ok_and(|file| file.read_exact_at(&mut head, 0).is_ok())
        && MAGIC.iter().any(|(offset, magic)| head[*offset..].starts_with(magic))
}
