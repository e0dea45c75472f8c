//! Finds a handle on the file that an open names, or the error that the kernel would give.
//!
//! The resolver only has to name a file, and leaves failures to the kernel. Here the call never
//! goes on, so the answer must be the kernel's own.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use edward_core::{FileKind, Pid};
use rustix::fs::{self, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags};
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};

use crate::inspect::stat::{HANDLE, into_path, is_same_place, kind, lstat};
use crate::proc;
use crate::tree::Tree;

const MOST_SYMLINKS: u32 = 40;
const PROC_ROOT_INODE: u64 = 1;

pub struct Located {
    /// Of the file, or of its folder where there is no such file.
    pub handle: OwnedFd,
    pub missing: Option<Vec<u8>>,
    /// The symlink that the caller named.
    pub via_symlink: Option<PathBuf>,
    pub by_descriptor: bool,
}

/// Where the caller's paths start.
pub struct View<'a> {
    pub caller: Pid,
    pub tree: &'a Tree,
    pub root: OwnedFd,
    /// `None` for an absolute path.
    pub start: Option<OwnedFd>,
}

impl View<'_> {
    pub fn locate(&self, path: &[u8], follow: bool, creates: bool) -> Result<Located> {
        let start = self.start.as_ref().unwrap_or(&self.root);
        let relative = &path[path.iter().take_while(|&&byte| byte == b'/').count()..];
        // With no symlink and no `..`, a path means the same to every process.
        if !relative.is_empty() && !relative.windows(2).any(|pair| pair == b"..") {
            match fs::openat2(start, relative, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
                Ok(handle) => return Ok(Located::at(handle)),
                Err(Errno::LOOP) => {}
                Err(Errno::NOENT) if creates => {}
                Err(error) => return Err(error),
            }
        }
        self.walk(Located::at(fcntl_dupfd_cloexec(start, 0)?), path, follow)
    }

    fn walk(&self, mut here: Located, path: &[u8], follow: bool) -> Result<Located> {
        let (mut ahead, mut symlinks) = (parts(path), 0);
        while let Some(part) = ahead.pop() {
            let folder = &here.handle;
            if part == b".." && is_same_place(&lstat(folder, c"")?, &lstat(&self.root, c"")?) {
                continue;
            }
            let next = match open(folder, &part, OFlags::NOFOLLOW) {
                Err(Errno::NOENT) if ahead.is_empty() => {
                    return Ok(Located { missing: Some(part), ..here });
                }
                next => next?,
            };
            here.by_descriptor = false;
            if kind(&lstat(&next, c"")?) != FileKind::Symlink || (ahead.is_empty() && !follow) {
                here.handle = next;
                continue;
            }
            symlinks += 1;
            if symlinks > MOST_SYMLINKS {
                return Err(Errno::LOOP);
            }
            if ahead.is_empty() && here.via_symlink.is_none() {
                here.via_symlink = path_of(&next);
            }
            if let Some(file) = self.follow_in_proc(folder, &part)? {
                (here.handle, here.by_descriptor) = (file, true);
                continue;
            }
            let content = fs::readlinkat(&next, c"", Vec::new())?;
            if content.as_bytes().starts_with(b"/") {
                here.handle = fcntl_dupfd_cloexec(&self.root, 0)?;
            }
            ahead.extend(parts(content.as_bytes()));
        }
        Ok(here)
    }

    /// `None` for an ordinary symlink.
    fn follow_in_proc(&self, folder: &OwnedFd, link: &[u8]) -> Result<Option<OwnedFd>> {
        if !is_in_proc(folder) {
            return Ok(None);
        }
        if lstat(folder, c"")?.stx_ino != PROC_ROOT_INODE {
            return match process_of(folder) {
                Some(process) if !self.tree.contains(process) => Err(Errno::ACCESS),
                Some(_) => open(folder, link, OFlags::empty()).map(Some),
                None => Ok(None),
            };
        }
        let process = || proc::process_of(self.caller).ok_or(Errno::NOENT);
        let entry = match link {
            b"self" => format!("/proc/{}", process()?),
            b"thread-self" => format!("/proc/{}/task/{}", process()?, self.caller),
            _ => return Ok(None),
        };
        fs::open(entry, HANDLE, Mode::empty()).map(Some)
    }
}

impl Located {
    pub fn at(handle: OwnedFd) -> Self {
        Self { handle, missing: None, via_symlink: None, by_descriptor: false }
    }
}

pub fn is_in_proc(file: &OwnedFd) -> bool {
    fs::fstatfs(file).is_ok_and(|it| it.f_type == PROC_SUPER_MAGIC)
}

/// The process that a file in `/proc` belongs to.
pub fn process_of(file: &OwnedFd) -> Option<Pid> {
    path_of(file)?.iter().find_map(|part| part.to_str()?.parse().ok()).map(Pid)
}

fn path_of(file: &OwnedFd) -> Option<PathBuf> {
    let link = fs::readlink(format!("/proc/self/fd/{}", file.as_raw_fd()), Vec::new());
    Some(into_path(link.ok()?.into_bytes()))
}

fn open(folder: &OwnedFd, name: &[u8], flags: OFlags) -> Result<OwnedFd> {
    fs::openat(folder, name, HANDLE | flags, Mode::empty())
}

/// The next one last. A trailing slash asks for a folder, as a `.` after it does.
fn parts(path: &[u8]) -> Vec<Vec<u8>> {
    let names = path.rsplit(|&byte| byte == b'/').filter(|part| !part.is_empty());
    path.ends_with(b"/").then_some(&b"."[..]).into_iter().chain(names).map(Vec::from).collect()
}
