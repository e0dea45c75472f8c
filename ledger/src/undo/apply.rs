//! Makes the disk match the plan.
//!
//! Folders are settled from the top down, so no move can put a folder inside itself. What is in
//! the way is renamed aside, and nothing is removed until all else is in place.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use edward_core::{FileKind, Operation, WriteMode};
use rustc_hash::FxHashSet;
use rustix::fs::OFlags;

use super::disk::{Entry, EntryId, ROOT};
use super::plan::Plan;
use super::recorder::target;
use super::tree::{Content, Inode, InodeId, NodeId};
use super::{Change, Report, Why};
use crate::Result;
use crate::changes::record::{Saved, Was};
use crate::changes::store;
use crate::directory_entry::DirectoryEntry;
use crate::xattrs::Xattrs;

pub fn apply(mut plan: Plan) -> Result<Report> {
    if plan.tree.disk.recorder.is_none() {
        return Ok(plan.report);
    }
    let wanted = plan.tree.walk();
    let entries = 0..plan.tree.disk.entries.len();
    let unwanted: Vec<EntryId> = entries.filter(|&entry| plan.is_unwanted(entry)).collect();

    // Once one file of a database has failed, the others stay as they are.
    let mut failed_databases = FxHashSet::default();
    let mut is_short = false;
    let mut attempt = |plan: &mut Plan, node, path: &Path, change: &dyn Fn(&mut Plan) -> _| {
        let database = plan.database_of.get(&node).copied();
        let result = match database.filter(|it| failed_databases.contains(it)) {
            Some(_) => Err(io::Error::other("another file of its database could not be restored")),
            None => change(plan),
        };
        failed_databases.extend(database.filter(|_| result.is_err()));
        plan.note(path, result)
    };
    let mut mended = plan.untouchable.clone();
    for (node, path) in &wanted {
        let inode = plan.tree.nodes[*node].inode;
        if !plan.tree.is_folder(*node) && mended.insert(inode) && plan.needs_mending(*node) {
            let is_done = attempt(&mut plan, *node, path, &|plan| plan.mend(*node));
            is_short |= !is_done && plan.rewrites.contains(&inode);
        }
    }
    let (mut unsettled, mut reprieved) = (FxHashSet::default(), FxHashSet::default());
    let mut set_aside = FxHashSet::default();
    for (node, path) in &wanted {
        let Some((folder, name)) = plan.tree.nodes[*node].parent.clone() else { continue };
        let (entry, occupant) = (plan.tree.nodes[*node].entry, plan.tree.occupant(*node));
        if entry.is_some() && entry == occupant {
            continue;
        }
        if !unsettled.contains(&folder)
            && attempt(&mut plan, *node, path, &|plan| plan.settle(*node, folder, &name))
        {
            set_aside.extend(occupant);
        } else {
            unsettled.insert(*node);
            reprieved.extend(occupant);
        }
    }
    is_short |= !unsettled.is_empty();
    let mut postponed = FxHashSet::default();
    for &entry in unwanted.iter().rev().filter(|entry| !reprieved.contains(entry)) {
        if is_short && !plan.is_within(entry, &set_aside) {
            postponed.insert(plan.tree.disk.entries[entry].path.clone());
            continue;
        }
        let result = plan.tree.disk.remove(entry);
        plan.note(&plan.tree.disk.path_now(entry), result);
    }
    plan.report.changes.retain(|change| match change {
        Change::Remove(path) if postponed.contains(path) => {
            plan.report.left.push((path.clone(), Why::MayHoldOnlyCopy));
            false
        }
        _ => true,
    });
    for (node, path) in wanted.iter().rev() {
        if plan.tree.is_folder(*node) {
            let result = plan.close_folder(*node);
            plan.note(path, result);
        }
    }

    plan.tree.disk.recorder.iter().try_for_each(|recorder| recorder.finish())?;
    let failed: FxHashSet<_> = plan.tree.disk.failed.iter().map(|(path, _)| path).collect();
    plan.report.changes.retain(|change| {
        let (Change::Restore(path)
        | Change::Remove(path)
        | Change::Attributes(path)
        | Change::Move { to: path, .. }) = change;
        !failed.contains(path)
    });
    Ok(Report { failed: plan.tree.disk.failed, ..plan.report })
}

impl Plan {
    fn note(&mut self, path: &Path, result: io::Result<()>) -> bool {
        result.inspect_err(|error| self.tree.disk.fail(path.to_owned(), error)).is_ok()
    }

    fn is_within(&self, entry: EntryId, tops: &FxHashSet<EntryId>) -> bool {
        let parent = |&it: &EntryId| (it != ROOT).then(|| self.tree.disk.entries[it].parent);
        std::iter::successors(Some(entry), parent).any(|it| tops.contains(&it))
    }

    fn needs_mending(&self, node: NodeId) -> bool {
        let inode = self.tree.inode(node);
        inode.entry.is_some_and(|entry| {
            self.rewrites.contains(&self.tree.nodes[node].inode)
                || time_differs(inode, &self.tree.disk.entries[entry])
                || self.attributes_differ(node)
        })
    }

    /// Restores a file in place, so that its hard links and whoever has it open see the change.
    fn mend(&mut self, node: NodeId) -> io::Result<()> {
        let (inode, disk) = (self.tree.inode(node), &self.tree.disk);
        let Some(entry) = inode.entry.map(|entry| &disk.entries[entry]) else { return Ok(()) };
        let rewrite = self.rewrites.contains(&self.tree.nodes[node].inode);
        let dirent = DirectoryEntry::at(&entry.path)?;
        if rewrite {
            let mode = WriteMode::Truncate(0);
            disk.recorder()?.before(Operation::Write { target: target(&entry.path), mode })?;
        }
        disk.before_attributes(&entry.path)?;
        let written = if rewrite { rewrite_content(&dirent, inode, entry) } else { Ok(()) };
        if written.is_ok() {
            // The content is back, so an owner that cannot be set holds up nothing else.
            self.rewrites.remove(&self.tree.nodes[node].inode);
        }
        let result = written.and_then(|()| mend_attributes(&dirent, inode, entry, rewrite));
        // After a failure too, or the next undo would take what this one did for a user's change.
        result.and(disk.recorder()?.after(&entry.path))
    }

    fn settle(&mut self, node: NodeId, folder: NodeId, name: &OsStr) -> io::Result<()> {
        let (entry, occupant) = (self.tree.nodes[node].entry, self.tree.occupant(node));
        let folder = self.tree.nodes[folder].entry.ok_or(io::ErrorKind::NotFound)?;
        self.tree.disk.open_up(folder)?;
        if let Some(occupant) = occupant {
            let aside = OsString::from(format!(".edward-undo-{}-{occupant}", std::process::id()));
            self.tree.disk.rename(occupant, folder, &aside)?;
        }
        let result = match entry {
            Some(entry) => self.tree.disk.rename(entry, folder, name),
            None => self.make(self.tree.nodes[node].inode, folder, name).map(|entry| {
                self.tree.nodes[node].entry = Some(entry);
            }),
        };
        if let (Err(_), Some(occupant)) = (&result, occupant) {
            self.tree.disk.rename(occupant, folder, name)?;
        }
        result
    }

    fn make(&mut self, index: InodeId, folder: EntryId, name: &OsStr) -> io::Result<EntryId> {
        let (disk, inode) = (&self.tree.disk, &self.tree.inodes[index]);
        let path = disk.path_now(folder).join(name);
        let dirent = DirectoryEntry::at(&path)?;
        disk.recorder()?
            .before(Operation::Create { target: target(&path), kind: inode.facts.kind })?;
        match inode.entry {
            Some(other_name) => dirent.link_to(&DirectoryEntry::at(&disk.path_now(other_name))?)?,
            None => {
                let (was, content) = description(inode);
                dirent.make(&was, content.as_deref())?;
            }
        }
        disk.recorder()?.after(&path)?;
        let entry = self.tree.disk.load(folder, name).ok_or(io::ErrorKind::NotFound)?;
        let inode = &mut self.tree.inodes[index];
        inode.entry.get_or_insert(entry);
        if inode.content == Content::Assumed {
            inode.content = Content::Nothing;
        }
        // `make` has set these if this user can.
        (inode.owner, inode.xattrs) = (None, None);
        Ok(entry)
    }

    fn close_folder(&mut self, node: NodeId) -> io::Result<()> {
        let Some(index) = self.tree.nodes[node].entry else { return Ok(()) };
        let (disk, inode) = (&self.tree.disk, self.tree.inode(node));
        let entry = &disk.entries[index];
        if let Some(owner) = inode.owner.filter(|&owner| owner != entry.facts.owner) {
            let path = disk.path_now(index);
            disk.before_attributes(&path)?;
            DirectoryEntry::at(&path)?.set_owner(owner)?;
        }
        if let Some(xattrs) = &inode.xattrs
            && let path = disk.path_now(index)
            && *xattrs != Xattrs::of(&path)
        {
            disk.before_attributes(&path)?;
            DirectoryEntry::at(&path)?.set_xattrs(xattrs)?;
        }
        let mode =
            if inode.content == Content::Assumed { entry.facts.mode } else { inode.facts.mode };
        if entry.mode_now == mode { Ok(()) } else { self.tree.disk.set_mode(index, mode) }
    }
}

fn time_differs(inode: &Inode, entry: &Entry) -> bool {
    inode.content != Content::Lost && entry.facts.modified_ns != inode.facts.modified_ns
}

fn set_mode(dirent: &DirectoryEntry, entry: &Entry, mode: u32) -> io::Result<()> {
    match target(&entry.path).facts {
        Some(now) if now.mode != mode => dirent.set_mode(mode),
        _ => Ok(()),
    }
}

fn rewrite_content(dirent: &DirectoryEntry, inode: &Inode, entry: &Entry) -> io::Result<()> {
    set_mode(dirent, entry, entry.facts.mode | 0o200)?;
    write_content(dirent, inode).inspect_err(|_| drop(set_mode(dirent, entry, entry.facts.mode)))
}

fn mend_attributes(
    dirent: &DirectoryEntry,
    inode: &Inode,
    entry: &Entry,
    rewrite: bool,
) -> io::Result<()> {
    let xattrs = || inode.xattrs.as_ref().filter(|wanted| **wanted != Xattrs::of(&entry.path));
    if xattrs().is_some() {
        set_mode(dirent, entry, entry.facts.mode | 0o200)?;
    }
    let owner = inode.owner.filter(|&owner| owner != entry.facts.owner);
    let owned = owner.map_or(Ok(()), |owner| dirent.set_owner(owner));
    // A write or a new owner clears capabilities and the set-user-id bit, so these come after.
    let result = owned.and(xattrs().map_or(Ok(()), |xattrs| dirent.set_xattrs(xattrs)));
    // Under another owner, a set-id bit would grant that owner's rights.
    set_mode(dirent, entry, inode.facts.mode & if result.is_ok() { !0 } else { !0o6000 })?;
    if rewrite || time_differs(inode, entry) {
        // Only its owner may set a file's time; others who may write to it do without.
        let _ = dirent.set_modified(inode.facts.modified_ns);
    }
    result
}

fn write_content(dirent: &DirectoryEntry, inode: &Inode) -> io::Result<()> {
    let Content::Stored(saved) = &inode.content else {
        return dirent.open(OFlags::WRONLY)?.set_len(inode.facts.size);
    };
    let (saved, file) = (store::open_to_read(&saved.path)?, dirent.open(OFlags::WRONLY)?);
    let (from, to) = (saved.metadata()?, file.metadata()?);
    if edward_core::FileFacts::from(&from).id == edward_core::FileFacts::from(&to).id {
        // A killed supervisor left the saved file a hard link to this very one.
        return file.set_len(inode.facts.size);
    }
    store::overwrite(&saved, &file, inode.facts.size)
}

fn description(inode: &Inode) -> (Was, Option<PathBuf>) {
    let mut was = Was::from(&inode.facts);
    (was.owner, was.xattrs) = (inode.owner, inode.xattrs.clone());
    match &inode.content {
        Content::Stored(saved) if inode.facts.kind == FileKind::File => {
            // The path says which file it is, and this only of what kind.
            was.saved = Some(if saved.is_link { Saved::Link(0) } else { Saved::Copy(0) });
            return (was, Some(saved.path.clone()));
        }
        Content::Symlink(target) => was.saved = Some(Saved::Target(target.clone())),
        _ => {}
    }
    (was, None)
}
