//! Resolving a path a part at a time, with the caller's root, mounts and `/proc/self`.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use edward_core::{FileKind, Pid, Target};
use rustix::fs::{self, Mode, OFlags, PROC_SUPER_MAGIC, Statx};
use rustix::io::Errno;

use super::found::{Found, Standing};
use super::naming;
use super::stat::{HANDLE, facts, is_same_place, kind, lstat};
use crate::miss::{Miss, only_if};
use crate::proc::Fields;

/// The kernel's own limit.
const MOST_SYMLINKS: u32 = 40;
const PROC_ROOT_INODE: u64 = 1;

pub struct Walk {
    caller: Pid,
    root: OwnedFd,
    /// `None` at the root.
    here: Option<OwnedFd>,
    /// The parts to come, the next one last.
    ahead: Vec<Vec<u8>>,
    symlinks: u32,
    via_symlink: Option<PathBuf>,
    by_descriptor: bool,
}

impl Walk {
    pub fn new(caller: Pid, root: OwnedFd, here: Option<OwnedFd>) -> Self {
        let ahead = Vec::new();
        Self { caller, root, here, ahead, symlinks: 0, via_symlink: None, by_descriptor: true }
    }

    pub fn resolve(mut self, path: &[u8], follow: bool) -> Result<Found, Miss> {
        self.take_on(path);
        while let Some(part) = self.ahead.pop() {
            self.by_descriptor = false;
            if part == b".." && self.is_at_root()? {
                continue;
            }
            if !self.ahead.is_empty() || part == b"." || part == b".." {
                match self.open(&part, OFlags::NOFOLLOW | OFlags::DIRECTORY) {
                    Ok(folder) => self.here = Some(folder),
                    Err(Errno::NOTDIR) => self.follow(&part)?,
                    Err(error) => return Err(self.miss(error)),
                }
                continue;
            }
            match lstat(self.here(), &part[..]) {
                Ok(stat) if follow && kind(&stat) == FileKind::Symlink => {
                    if self.via_symlink.is_none() {
                        self.via_symlink = Some(self.name_of(&part)?.0);
                    }
                    self.follow(&part)?;
                }
                Ok(stat) => return self.found_entry(&part, Some(&stat)),
                Err(Errno::NOENT) => return self.found_entry(&part, None),
                Err(error) => return Err(self.miss(error)),
            }
        }
        let stat = lstat(self.here(), c"").map_err(|error| self.miss(error))?;
        let (path, standing) = naming::name(self.caller, self.here())?;
        Ok(self.found(path, standing, Some(&stat)))
    }

    fn take_on(&mut self, path: &[u8]) {
        if path.starts_with(b"/") {
            self.here = None;
        }
        let parts = path.rsplit(|&byte| byte == b'/').filter(|part| !part.is_empty());
        self.ahead.extend(parts.map(<[u8]>::to_vec));
    }

    fn follow(&mut self, link: &[u8]) -> Result<(), Miss> {
        self.symlinks += 1;
        only_if(self.symlinks <= MOST_SYMLINKS)?;
        if fs::fstatfs(self.here()).is_ok_and(|it| it.f_type == PROC_SUPER_MAGIC) {
            let is_top = lstat(self.here(), c"").is_ok_and(|it| it.stx_ino == PROC_ROOT_INODE);
            if !is_top {
                // The kernel jumps to the open file, whatever the link reads.
                let file = self.open(link, OFlags::empty()).map_err(|error| self.miss(error))?;
                (self.here, self.by_descriptor) = (Some(file), true);
                return Ok(());
            }
            if link == b"self" || link == b"thread-self" {
                return self.enter_own_entry(link == b"self");
            }
        }
        match fs::readlinkat(self.here(), link, Vec::new()) {
            Ok(content) => self.take_on(content.as_bytes()),
            // No symlink, and no folder either.
            Err(Errno::INVAL) => return Err(Miss::Moot),
            Err(error) => return Err(self.miss(error)),
        }
        Ok(())
    }

    /// Goes by the supervisor's `/proc`, since the caller's may number processes in another way.
    fn enter_own_entry(&mut self, whole_process: bool) -> Result<(), Miss> {
        let status = Fields::try_of(self.caller, "status").map_err(Miss::of_caller_io)?;
        let process = status.number("Tgid", 10).ok_or(Miss::Unreadable)?;
        let entry = match whole_process {
            true => format!("/proc/{process}"),
            false => format!("/proc/{process}/task/{}", self.caller),
        };
        self.here = Some(fs::open(entry, HANDLE, Mode::empty()).map_err(Miss::unreadable)?);
        Ok(())
    }

    fn here(&self) -> &OwnedFd {
        self.here.as_ref().unwrap_or(&self.root)
    }

    fn open(&self, part: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
        fs::openat(self.here(), part, HANDLE | flags, Mode::empty())
    }

    fn is_at_root(&self) -> Result<bool, Miss> {
        let stat = |file| lstat(file, c"").map_err(|error| self.miss(error));
        Ok(is_same_place(&stat(self.here())?, &stat(&self.root)?))
    }

    fn miss(&self, error: Errno) -> Miss {
        Miss::of_lookup(self.caller, error)
    }

    fn name_of(&self, entry: &[u8]) -> Result<(PathBuf, Standing), Miss> {
        let (folder, standing) = naming::name(self.caller, self.here())?;
        Ok((folder.join(OsStr::from_bytes(entry)), standing))
    }

    fn found_entry(self, entry: &[u8], stat: Option<&Statx>) -> Result<Found, Miss> {
        let mut named = self.name_of(entry)?;
        // A single file can be mounted from elsewhere.
        let folder = lstat(self.here(), c"").map_err(|error| self.miss(error))?;
        if stat.is_some_and(|stat| stat.stx_mnt_id != folder.stx_mnt_id) {
            let file = self.open(entry, OFlags::NOFOLLOW).map_err(|error| self.miss(error))?;
            named = naming::name(self.caller, &file)?;
        }
        Ok(self.found(named.0, named.1, stat))
    }

    fn found(self, path: PathBuf, mut standing: Standing, stat: Option<&Statx>) -> Found {
        // A disk is the same disk by any name.
        if stat.is_some_and(|stat| kind(stat) == FileKind::BlockDevice) {
            standing = Standing::Named;
        }
        let target = Target { path, facts: stat.map(facts), via_symlink: self.via_symlink };
        Found { target, standing, by_descriptor: self.by_descriptor }
    }
}
