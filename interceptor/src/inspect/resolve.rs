//! The real path behind a name in a call.
//!
//! No path is cached, so a rename, a `chdir` or a reused descriptor cannot make an answer stale.
//! Most names hold no symlink, which the kernel confirms in one call; the rest are followed.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use edward_core::path::split;
use edward_core::{FileKind, Pid};
use rustc_hash::{FxBuildHasher, FxHashSet};
use rustix::fs::{self, CWD, Mode, OFlags, RawDir, ResolveFlags, Statx};
use rustix::io::{Errno, Result as SysResult};

use super::found::Found;
use super::links::{Link, Links};
use super::naming;
use super::request::Name;
use super::stat::{DELETED, FOLDER, HANDLE, into_path, is_same_place, kind, lstat};
use super::walk::Walk;
use crate::miss::{Miss, only_if};

/// How long a folder is taken to be there still, since a process outside the run may remove it.
const EXISTS_FOR: Duration = Duration::from_millis(200);

pub struct Resolver {
    links: Links,
    own_root: Statx,
    /// Some process of the tree has changed its root or its mounts.
    views_may_differ: bool,
    /// The hashes of the folders that were seen since `existing_since`. If one is gone after all,
    /// a call that would make a file in it is reported, and then fails.
    existing: FxHashSet<u64>,
    existing_since: Instant,
    /// The last folder that had a symlink in its name. It only says which look-up to try first.
    symlinked: Vec<u8>,
}

struct Folder {
    handle: OwnedFd,
    /// Its real path, where it was reached through symlinks.
    real: Option<Vec<u8>>,
}

impl Resolver {
    pub fn new() -> SysResult<Self> {
        let (links, own_root) = (Links::new()?, lstat(CWD, c"/")?);
        Ok(Self {
            links,
            own_root,
            views_may_differ: false,
            existing: FxHashSet::default(),
            existing_since: Instant::now(),
            symlinked: Vec::new(),
        })
    }

    pub fn expect_other_views(&mut self) {
        self.views_may_differ = true;
    }

    /// For a call that removes or renames a folder.
    pub fn forget_folders(&mut self) {
        (self.existing, self.existing_since) = (FxHashSet::default(), Instant::now());
    }

    pub fn resolve(&mut self, caller: Pid, name: Name, path: &[u8]) -> Result<Found, Miss> {
        only_if(!path.is_empty() || name.may_be_empty)?;
        let direct = match !name.is_rooted && self.shares_view(caller) {
            true => self.directly(caller, name, path)?,
            false => None,
        };
        let found = match direct {
            Some(found) => found,
            None => self.by_walking(caller, name, path)?,
        };
        let is_no_folder = found.target.facts.is_some() && !found.target.is(FileKind::Directory);
        only_if(!(path.ends_with(b"/") && is_no_folder))?;
        Ok(found)
    }

    /// The entry called `name` in the folder of `neighbour`, which this same call has just named.
    pub fn beside(&mut self, caller: Pid, neighbour: &Path, name: &[u8]) -> Option<Found> {
        let (folder, _) = split(neighbour).filter(|_| self.shares_view(caller))?;
        let path = folder.join(OsStr::from_bytes(name)).into_os_string().into_vec();
        match lstat(CWD, &path[..]) {
            Ok(stat) => Some(Found::at(path, Some(&stat))),
            Err(Errno::NOENT) => Some(Found::at(path, None)),
            Err(_) => None,
        }
    }

    pub fn working_directory(&mut self, caller: Pid) -> Result<PathBuf, Miss> {
        if self.shares_view(caller)
            && let Some(path) = self.link(caller, libc::AT_FDCWD)?
        {
            return Ok(into_path(path));
        }
        Ok(naming::name(caller, &self.open(caller, Link::Descriptor(libc::AT_FDCWD))?)?.0)
    }

    /// Whether the descriptor's file is at `path` now.
    pub fn leads_to(&mut self, caller: Pid, fd: i32, path: &[u8]) -> Result<bool, Miss> {
        Ok(self.shares_view(caller) && self.link(caller, fd)?.is_some_and(|link| link == path))
    }

    pub fn stat_descriptor(&mut self, caller: Pid, fd: i32) -> Result<Statx, Miss> {
        let stat = self.links.stat(caller, Link::Descriptor(fd));
        stat.map_err(Miss::of_caller)
    }

    /// As `resolve` with an empty path, given what `stat_descriptor` has just said.
    pub fn name_descriptor(
        &mut self,
        caller: Pid,
        name: Name,
        stat: &Statx,
    ) -> Result<Found, Miss> {
        if self.shares_view(caller)
            && let Some(path) = self.link(caller, name.folder)?
        {
            return Ok(Found { by_descriptor: true, ..Found::at(path, Some(stat)) });
        }
        self.by_walking(caller, name, b"")
    }

    fn shares_view(&mut self, caller: Pid) -> bool {
        !self.views_may_differ || {
            let root = self.links.stat(caller, Link::Root);
            root.is_ok_and(|root| is_same_place(&root, &self.own_root))
        }
    }

    /// Where a descriptor or the working directory leads, if that is a plain path.
    fn link(&mut self, caller: Pid, fd: i32) -> Result<Option<Vec<u8>>, Miss> {
        plain(self.links.read(caller, Link::Descriptor(fd)))
    }

    /// `None` where the path has to be walked.
    fn directly(&mut self, caller: Pid, name: Name, path: &[u8]) -> Result<Option<Found>, Miss> {
        let mut full = match path.first() {
            Some(b'/') => Vec::with_capacity(path.len() + 1),
            _ => match self.link(caller, name.folder)? {
                Some(base) => base,
                None => return Ok(None),
            },
        };
        if path.is_empty() {
            let found = Found::at(full, Some(&self.stat_descriptor(caller, name.folder)?));
            return Ok(Some(Found { by_descriptor: true, ..found }));
        }
        if full == b"/" {
            full.clear();
        }
        // What the kernel gave holds no symlink, and neither does the empty path that stands for `/`.
        let known = full.len();
        let mut last = known;
        for part in path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b".")) {
            last = full.len();
            full.push(b'/');
            full.extend_from_slice(part);
        }
        if full.len() == known
            || path.ends_with(b"/.")
            || path.ends_with(b"/./")
            || full.ends_with(b"/..")
        {
            return Ok(None);
        }
        let stat = if last == known {
            lstat(CWD, &full[..])
        } else if let Some(stat) =
            self.exists(&full[..last]).then(|| lstat_plainly(&full)).flatten()
        {
            stat
        } else {
            let Some(Folder { handle, real }) = self.folder(&full[..last])? else {
                return Ok(None);
            };
            let stat = lstat(handle, &full[last + 1..]);
            if let Some(real) = real {
                full.splice(..last, real);
            } else if !has_parent_step(&full) {
                // With `..`, a missing folder would hide a file that is there.
                self.existing.insert(FxBuildHasher.hash_one(&full[..last]));
            }
            stat
        };
        let stat = match stat {
            Ok(stat) if name.follow && kind(&stat) == FileKind::Symlink => {
                return Ok(name.is_program.then(|| self.file_behind_symlinks(&full)).flatten());
            }
            Ok(stat) => Some(stat),
            Err(Errno::NOENT) => None,
            Err(_) => return Ok(None),
        };
        Ok(Some(Found::at(without_parent_steps(full), stat.as_ref())))
    }

    fn exists(&mut self, folder: &[u8]) -> bool {
        if self.existing_since.elapsed() > EXISTS_FOR {
            self.forget_folders();
        }
        self.existing.contains(&FxBuildHasher.hash_one(folder))
    }

    /// `None` where the path has to be walked.
    fn folder(&mut self, path: &[u8]) -> Result<Option<Folder>, Miss> {
        if self.symlinked == path
            && let Some(folder) = self.folder_behind_symlinks(path)
        {
            return Ok(Some(folder));
        }
        match fs::openat2(CWD, path, FOLDER, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(handle) => Ok(Some(Folder { handle, real: None })),
            Err(error @ (Errno::NOENT | Errno::NOTDIR)) => Err(Miss::Fails(error)),
            Err(Errno::LOOP) => {
                path.clone_into(&mut self.symlinked);
                Ok(self.folder_behind_symlinks(path))
            }
            Err(_) => Ok(None),
        }
    }

    fn folder_behind_symlinks(&self, path: &[u8]) -> Option<Folder> {
        let (handle, real) = self.through_symlinks(path, FOLDER)?;
        (real != b"/").then_some(Folder { handle, real: Some(real) })
    }

    fn file_behind_symlinks(&self, path: &[u8]) -> Option<Found> {
        let (handle, real) = self.through_symlinks(path, HANDLE)?;
        Some(Found::at(real, Some(&lstat(handle, c"").ok()?)))
    }

    /// What is behind ordinary symlinks, such as `/bin` or `/usr/bin/cc`, and its real path. Staying
    /// on one mount keeps out `/proc/self`, which means something else to the caller.
    fn through_symlinks(&self, path: &[u8], flags: OFlags) -> Option<(OwnedFd, Vec<u8>)> {
        let limits = ResolveFlags::NO_XDEV | ResolveFlags::NO_MAGICLINKS;
        let handle = fs::openat2(CWD, path, flags, Mode::empty(), limits).ok()?;
        let real = plain(self.links.read_own(&handle)).ok()??;
        Some((handle, real))
    }

    fn by_walking(&self, caller: Pid, name: Name, path: &[u8]) -> Result<Found, Miss> {
        let folder = Link::Descriptor(name.folder);
        let root = self.open(caller, if name.is_rooted { folder } else { Link::Root })?;
        let start = match path.starts_with(b"/") {
            true => None,
            false => Some(self.open(caller, folder)?),
        };
        Walk::new(caller, root, start).resolve(path, name.follow)
    }

    fn open(&self, caller: Pid, link: Link) -> Result<OwnedFd, Miss> {
        self.links.open(caller, link).map_err(Miss::of_caller)
    }
}

/// A link's text, if that is a plain path.
fn plain(link: SysResult<Vec<u8>>) -> Result<Option<Vec<u8>>, Miss> {
    match link {
        Ok(link) if link.starts_with(b"/") && !link.ends_with(DELETED) => Ok(Some(link)),
        Ok(_) | Err(Errno::NAMETOOLONG) => Ok(None),
        Err(error) => Err(Miss::of_caller(error)),
    }
}

/// Takes one call where `path`, or a folder on the way, is missing. `None` where a symlink or
/// anything else is in the way.
fn lstat_plainly(path: &[u8]) -> Option<SysResult<Statx>> {
    match fs::openat2(CWD, path, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(file) => lstat(file, c"").ok().map(Ok),
        Err(Errno::NOENT) => Some(Err(Errno::NOENT)),
        Err(_) => None,
    }
}

fn has_parent_step(path: &[u8]) -> bool {
    path.ends_with(b"/..") || path.array_windows().any(|part| part == b"/../")
}

/// Right only for a path with no symlink in it.
fn without_parent_steps(path: Vec<u8>) -> Vec<u8> {
    if !has_parent_step(&path) {
        return path;
    }
    let mut plain = Vec::with_capacity(path.len());
    for part in path.split(|&byte| byte == b'/').skip(1) {
        if part == b".." {
            plain.truncate(plain.iter().rposition(|&byte| byte == b'/').unwrap_or(0));
        } else {
            plain.push(b'/');
            plain.extend_from_slice(part);
        }
    }
    plain
}

/// Only an empty folder can be removed or replaced.
pub fn require_empty(folder: &Path) -> Result<(), Miss> {
    if !holds_entries(folder) {
        return Ok(());
    }
    // The kernel reports these first, and a program that is told "not empty" goes on to empty it.
    let parent = folder.parent().ok_or(Miss::Moot)?;
    only_if(fs::access(parent, fs::Access::WRITE_OK).is_ok())?;
    let mount = |path: &Path| lstat(CWD, path).map(|stat| stat.stx_mnt_id);
    only_if(mount(parent) == mount(folder))?;
    Err(Miss::Fails(Errno::NOTEMPTY))
}

/// False where that cannot be told.
fn holds_entries(folder: &Path) -> bool {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(folder) = fs::open(folder, flags, Mode::empty()) else { return false };
    let mut space = [MaybeUninit::uninit(); 512];
    let mut entries = RawDir::new(folder, &mut space);
    while let Some(Ok(entry)) = entries.next() {
        if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
            return true;
        }
    }
    false
}
