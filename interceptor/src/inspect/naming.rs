//! The supervisor's own path to an open file, which may lie in another mount namespace.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::Pid;
use rustix::fs::{self, CWD, Dir, Mode, OFlags, Statx};
use rustix::io::{Errno, Result as SysResult};

use super::found::Standing;
use super::stat::{DELETED, into_path, is_same_file, lstat};
use crate::miss::Miss;
use crate::proc;

/// How many folders beyond `PATH_MAX` a path may go.
const DEEPEST: usize = 4096;

pub fn name(caller: Pid, file: &OwnedFd) -> Result<(PathBuf, Standing), Miss> {
    let link = match link_of(file) {
        Err(Errno::NAMETOOLONG) => {
            return climb(file).map(|path| (path, Standing::Named)).map_err(Miss::unreadable);
        }
        link => link.map_err(Miss::unreadable)?,
    };
    if !link.starts_with(b"/") {
        return Ok((into_path(link), Standing::Nameless));
    }
    let stat = lstat(file, c"").map_err(Miss::unreadable)?;
    if leads_to(OsStr::from_bytes(&link).as_ref(), &stat) {
        return Ok((into_path(link), Standing::Named));
    }
    let former = link.strip_suffix(DELETED);
    let path = into_path(former.unwrap_or(&link).to_vec());
    let own_mounts = mounts(proc::own_pid())?;
    if own_mounts.iter().any(|mount| mount.id == stat.stx_mnt_id) {
        // Where it is not deleted, it was just renamed or lies below a folder that is closed to us.
        return Ok((path, if former.is_some() { Standing::Nameless } else { Standing::Named }));
    }
    if stat.stx_nlink == 0 {
        return Ok((path, Standing::Nameless));
    }
    let theirs = mounts(caller)?.into_iter().find(|mount| mount.id == stat.stx_mnt_id);
    translate(caller, &into_path(link), &stat, theirs, &own_mounts).ok_or(Miss::Unreadable)
}

fn link_of(file: &OwnedFd) -> SysResult<Vec<u8>> {
    Ok(fs::readlink(format!("/proc/self/fd/{}", file.as_raw_fd()), Vec::new())?.into_bytes())
}

fn leads_to(path: &Path, file: &Statx) -> bool {
    lstat(CWD, path).is_ok_and(|there| is_same_file(&there, file))
}

/// Names a folder whose path is too long for the kernel to spell.
fn climb(folder: &OwnedFd) -> SysResult<PathBuf> {
    let mut here = rustix::io::fcntl_dupfd_cloexec(folder, 0)?;
    let mut names = Vec::new();
    while names.len() < DEEPEST {
        let child = lstat(&here, c"")?;
        here = fs::openat(&here, c"..", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let entry = Dir::read_from(&here)?.flatten().find(|entry| {
            lstat(&here, entry.file_name()).is_ok_and(|entry| is_same_file(&entry, &child))
        });
        names.push(into_path(entry.ok_or(Errno::NOENT)?.file_name().to_bytes().to_vec()));
        if let Ok(link) = link_of(&here) {
            return Ok(names.into_iter().rev().fold(into_path(link), |path, name| path.join(name)));
        }
    }
    Err(Errno::NAMETOOLONG)
}

/// Finds the place within its file system, and then a mount of ours that shows that place.
fn translate(
    caller: Pid,
    link: &Path,
    stat: &Statx,
    theirs: Option<Mount>,
    own: &[Mount],
) -> Option<(PathBuf, Standing)> {
    let device = format!("{}:{}", stat.stx_dev_major, stat.stx_dev_minor).into_bytes();
    let device = theirs.as_ref().map_or(&device, |mount| &mount.device);
    let mut showing = own.iter().filter(|mount| mount.device == *device).peekable();
    if showing.peek().is_none() {
        return Some((link.to_owned(), Standing::Private));
    }
    let theirs = theirs.as_ref()?;
    // Mount points are listed from the caller's root, and the link starts at its namespace's.
    let root = std::fs::read_link(format!("/proc/{caller}/root")).ok()?;
    let seen = Path::new("/").join(link.strip_prefix(root).ok()?);
    let within = theirs.source.join(seen.strip_prefix(&theirs.point).ok()?);
    let path = showing
        .filter_map(|mount| Some(mount.point.join(within.strip_prefix(&mount.source).ok()?)))
        .map(|path| path.components().collect::<PathBuf>())
        .find(|path| leads_to(path, stat))?;
    Some((path, Standing::Named))
}

struct Mount {
    id: u64,
    device: Vec<u8>,
    /// The folder of the file system that is mounted.
    source: PathBuf,
    point: PathBuf,
}

fn mounts(task: Pid) -> Result<Vec<Mount>, Miss> {
    let table = proc::try_read(format!("/proc/{task}/mountinfo")).map_err(Miss::of_caller_io)?;
    let parse = |line: &[u8]| {
        let mut fields = line.split(|&byte| byte == b' ');
        let id = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
        let device = fields.nth(1)?.to_vec();
        Some(Mount {
            id,
            device,
            source: unescape(fields.next()?),
            point: unescape(fields.next()?),
        })
    };
    Ok(table.split(|&byte| byte == b'\n').filter_map(parse).collect())
}

/// The kernel writes spaces, tabs, newlines and backslashes as three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(<[u8]>::split_first_chunk::<3>) {
        bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend_from_slice(rest);
    }
    into_path(bytes)
}
