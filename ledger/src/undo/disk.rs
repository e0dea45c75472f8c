//! The names on disk that undo has looked at.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use edward_core::{Attribute, FileFacts, FileKind, Operation};

use super::recorder::{self, UndoRecorder};
use crate::directory_entry::DirectoryEntry;

pub type EntryId = usize;
pub const ROOT: EntryId = 0;
const PATH_MAX: usize = 4096;

pub struct Entry {
    /// Where it is now. Entries come after the folder that they were found in.
    pub parent: EntryId,
    pub name: OsString,
    /// Where it was, and how, before undo began.
    pub path: PathBuf,
    pub facts: FileFacts,
    pub changed_ns: i64,
    /// Differs from `facts.mode` once undo has opened up a read-only folder.
    pub mode_now: u32,
    pub children: BTreeMap<OsString, EntryId>,
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        self.facts.kind == FileKind::Directory
    }
}

pub struct Disk {
    pub entries: Vec<Entry>,
    /// `None` in a dry run.
    pub recorder: Option<UndoRecorder>,
    pub failed: Vec<(PathBuf, String)>,
}

impl Disk {
    pub fn new(recorder: Option<UndoRecorder>) -> io::Result<Self> {
        let mut disk = Self { entries: Vec::new(), recorder, failed: Vec::new() };
        disk.push(ROOT, "".as_ref(), "/".into(), &fs::metadata("/")?);
        Ok(disk)
    }

    fn push(&mut self, parent: EntryId, name: &OsStr, path: PathBuf, is: &Metadata) -> EntryId {
        let facts = FileFacts::from(is);
        self.entries.push(Entry {
            parent,
            name: name.to_owned(),
            path,
            facts,
            changed_ns: is.ctime().saturating_mul(1_000_000_000).saturating_add(is.ctime_nsec()),
            mode_now: facts.mode,
            children: BTreeMap::new(),
        });
        self.entries.len() - 1
    }

    /// Looks at a name that has no entry yet.
    pub fn load(&mut self, folder: EntryId, name: &OsStr) -> Option<EntryId> {
        let path = self.path_now(folder).join(name);
        let look = || match path.symlink_metadata() {
            // A name that is too long for any file, as that of a side file may be.
            Err(error)
                if error.kind() == ErrorKind::InvalidFilename
                    && path.as_os_str().len() < PATH_MAX =>
            {
                Err(ErrorKind::NotFound.into())
            }
            other => other,
        };
        let metadata = self.inside(folder, look)?;
        let entry = self.push(folder, name, path, &metadata);
        self.entries[folder].children.insert(name.to_owned(), entry);
        Some(entry)
    }

    /// The names in a folder that have no entry yet.
    pub fn other_names(&mut self, folder: EntryId) -> Vec<OsString> {
        let path = self.path_now(folder);
        let list = || fs::read_dir(&path)?.map(|entry| Ok(entry?.file_name())).collect();
        let mut names: Vec<OsString> = self.inside(folder, list).unwrap_or_default();
        names.retain(|name| !self.entries[folder].children.contains_key(name));
        names.sort();
        names
    }

    fn inside<T>(&mut self, folder: EntryId, look: impl Fn() -> io::Result<T>) -> Option<T> {
        let result = match look() {
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && self.recorder.is_some() =>
            {
                self.open_up(folder).and_then(|()| look())
            }
            other => other,
        };
        match result {
            Ok(found) => return Some(found),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => self.fail(self.path_now(folder), &error),
        }
        None
    }

    pub fn fail(&mut self, path: PathBuf, error: &io::Error) {
        if self.failed.last().is_none_or(|(last, _)| *last != path) {
            self.failed.push((path, error.to_string()));
        }
    }

    /// Gives the owner every right to a folder. The last stage of undo sets its mode back.
    pub fn open_up(&mut self, folder: EntryId) -> io::Result<()> {
        let entry = &self.entries[folder];
        let is_mine = entry.facts.owner.0 == rustix::process::geteuid().as_raw();
        if entry.mode_now & 0o700 == 0o700 || !is_mine {
            return Ok(());
        }
        self.set_mode(folder, entry.mode_now | 0o700)
    }

    pub fn set_mode(&mut self, entry: EntryId, mode: u32) -> io::Result<()> {
        let path = self.path_now(entry);
        self.before_attributes(&path)?;
        DirectoryEntry::at(&path)?.set_mode(mode)?;
        self.entries[entry].mode_now = mode;
        Ok(())
    }

    pub fn before_attributes(&self, path: &Path) -> io::Result<()> {
        let target = recorder::target(path);
        self.recorder()?.before(Operation::SetAttribute { target, attribute: Attribute::Extended })
    }

    pub fn recorder(&self) -> io::Result<&UndoRecorder> {
        self.recorder.as_ref().ok_or_else(|| io::Error::other("this is a dry run"))
    }

    pub fn path_now(&self, mut entry: EntryId) -> PathBuf {
        let mut names = Vec::new();
        while entry != ROOT {
            names.push(self.entries[entry].name.as_os_str());
            entry = self.entries[entry].parent;
        }
        [OsStr::new("/")].into_iter().chain(names.into_iter().rev()).collect()
    }

    pub fn rename(&mut self, entry: EntryId, folder: EntryId, name: &OsStr) -> io::Result<()> {
        let old_folder = self.entries[entry].parent;
        self.open_up(old_folder)?;
        if self.entries[entry].is_folder() && old_folder != folder {
            // Its `..` changes.
            self.open_up(entry)?;
        }
        let (from, to) = (self.path_now(entry), self.path_now(folder).join(name));
        let targets = (recorder::target(&from), recorder::target(&to));
        self.recorder()?.before(Operation::Rename {
            from: targets.0,
            to: targets.1,
            exchange: false,
        })?;
        DirectoryEntry::at(&to)?.take_over(&DirectoryEntry::at(&from)?)?;

        let old_name = std::mem::replace(&mut self.entries[entry].name, name.to_owned());
        self.entries[old_folder].children.remove(&old_name);
        self.entries[entry].parent = folder;
        self.entries[folder].children.insert(name.to_owned(), entry);
        Ok(())
    }

    pub fn remove(&mut self, entry: EntryId) -> io::Result<()> {
        self.open_up(self.entries[entry].parent)?;
        let path = self.path_now(entry);
        self.recorder()?.before(Operation::Remove { target: recorder::target(&path) })?;
        DirectoryEntry::at(&path)?.remove(self.entries[entry].facts.kind)
    }
}
