//! Changes one name in one folder, and never follows a symlink on the way there.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use edward_core::FileKind;
use rustix::fs::{self as at, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::changes::record::{Saved, Was};
use crate::changes::store;
use crate::run::unescape_path;
use crate::xattrs::Xattrs;

const NO_FOLLOW: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

pub struct DirectoryEntry {
    folder: OwnedFd,
    name: OsString,
}

impl DirectoryEntry {
    /// `path` is absolute.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::reach(path, false)
    }

    pub fn making_folders(path: &Path) -> io::Result<Self> {
        Self::reach(path, true)
    }

    fn reach(path: &Path, make_folders: bool) -> io::Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | NO_FOLLOW;
        let mut folder = at::open("/", flags, Mode::empty())?;
        for part in parent.iter().skip(1) {
            let open = || at::openat(&folder, part, flags, Mode::empty());
            folder = match open() {
                Err(Errno::NOENT) if make_folders => {
                    at::mkdirat(&folder, part, 0o777.into()).and_then(|()| open())
                }
                other => other,
            }?;
        }
        Ok(Self { folder, name: name.to_owned() })
    }

    /// Moves `file` here, unless something is here.
    pub fn take(&self, file: &Path) -> io::Result<()> {
        self.take_from(CWD, file.as_os_str())
    }

    pub fn take_over(&self, other: &Self) -> io::Result<()> {
        self.take_from(&other.folder, &other.name)
    }

    pub fn link_to(&self, other: &Self) -> io::Result<()> {
        Ok(at::linkat(&other.folder, &other.name, &self.folder, &self.name, AtFlags::empty())?)
    }

    fn take_from(&self, folder: impl std::os::fd::AsFd, name: &OsStr) -> io::Result<()> {
        match at::renameat_with(&folder, name, &self.folder, &self.name, RenameFlags::NOREPLACE) {
            // NFS and some others have no such flag.
            Err(Errno::INVAL) if self.handle().is_err() => {
                at::renameat(&folder, name, &self.folder, &self.name)
            }
            other => other,
        }?;
        Ok(())
    }

    /// Makes the file that `was` describes. A folder is left open to its owner, to be filled.
    pub fn make(&self, was: &Was, content: Option<&Path>) -> io::Result<()> {
        let facts = was.facts();
        match (was.kind, &was.saved) {
            (FileKind::Directory, _) => at::mkdirat(&self.folder, &self.name, 0o700.into())?,
            (FileKind::Symlink, Some(Saved::Target(target))) => {
                at::symlinkat(unescape_path(target), &self.folder, &self.name)?;
            }
            (FileKind::Fifo, _) => {
                at::mknodat(&self.folder, &self.name, FileType::Fifo, 0o600.into(), 0)?;
            }
            (FileKind::File, _) if content.is_some() || facts.size == 0 => {
                return self.make_file(was, content);
            }
            _ => return Err(io::Error::other("it was not saved")),
        }
        if let Some(owner) = was.owner {
            // Only root can give a file away; for others, having the content is what counts.
            let _ = self.set_owner(owner);
        }
        if was.kind == FileKind::Directory {
            // As with the owner, what this user may not set is done without.
            let _ = was.xattrs.as_ref().map(|xattrs| self.set_xattrs(xattrs));
            return Ok(());
        }
        if was.kind != FileKind::Symlink {
            self.set_mode(facts.mode)?;
        }
        self.set_modified(facts.modified_ns)
    }

    /// The file gets its name only once it is whole, where the file system allows that.
    fn make_file(&self, was: &Was, content: Option<&Path>) -> io::Result<()> {
        let (facts, saved) = (was.facts(), content.map(store::open_to_read).transpose()?);
        if let Some((saved, path)) = saved.as_ref().zip(content) {
            let is = saved.metadata()?;
            if is.blocks().saturating_mul(512).min(facts.size) > store::free_bytes(&self.folder)?
                && matches!(was.saved, Some(Saved::Link(_)))
                && is.len() == facts.size
                && at::linkat(CWD, path, &self.folder, &self.name, AtFlags::empty()).is_ok()
            {
                // With no room for a copy, the very file comes back, and stays linked to the store.
                return self.set_mode(facts.mode);
            }
        }
        let fill = |file: &File| {
            saved.iter().try_for_each(|saved| store::copy_content(saved, file, facts.size))?;
            if let Some((user, group)) = was.owner {
                let _ = std::os::unix::fs::fchown(file, Some(user), Some(group));
            }
            if let Some(xattrs) = was.xattrs.clone().or_else(|| Xattrs::if_any(content?)) {
                let _ = xattrs.set(&through_proc(file));
            }
            file.set_permissions(Permissions::from_mode(facts.mode))?;
            Ok(at::futimens(file, &modified(facts.modified_ns))?)
        };
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let Ok(file) = at::openat(&self.folder, ".", flags, 0o600.into()).map(File::from) else {
            let file = self.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
            return fill(&file).inspect_err(|_| drop(self.remove(FileKind::File)));
        };
        fill(&file)?;
        Ok(at::linkat(CWD, through_proc(&file), &self.folder, &self.name, AtFlags::SYMLINK_FOLLOW)?)
    }

    pub fn open(&self, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NONBLOCK | NO_FOLLOW;
        Ok(at::openat(&self.folder, &self.name, flags, 0o600.into())?.into())
    }

    pub fn remove(&self, kind: FileKind) -> io::Result<()> {
        let flags = if kind == FileKind::Directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        Ok(at::unlinkat(&self.folder, &self.name, flags)?)
    }

    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        // `fchmodat` follows symlinks before Linux 6.6, so go through a handle that does not.
        let handle = self.handle_of_no_symlink()?;
        fs::set_permissions(through_proc(&handle), Permissions::from_mode(mode))
    }

    pub fn set_xattrs(&self, xattrs: &Xattrs) -> io::Result<()> {
        let now = Xattrs::of(&through_proc(&self.folder).join(&self.name));
        let handle = self.handle_of_no_symlink()?;
        xattrs.replace(&now, &through_proc(&handle))
    }

    pub fn set_owner(&self, (user, group): (u32, u32)) -> io::Result<()> {
        let (user, group) = (at::Uid::from_raw_unchecked(user), at::Gid::from_raw_unchecked(group));
        Ok(at::chownat(
            &self.folder,
            &self.name,
            Some(user),
            Some(group),
            AtFlags::SYMLINK_NOFOLLOW,
        )?)
    }

    pub fn set_modified(&self, ns: i64) -> io::Result<()> {
        Ok(at::utimensat(&self.folder, &self.name, &modified(ns), AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn handle_of_no_symlink(&self) -> io::Result<File> {
        let handle = self.handle()?;
        if handle.metadata()?.is_symlink() { Err(Errno::LOOP.into()) } else { Ok(handle) }
    }

    fn handle(&self) -> io::Result<File> {
        Ok(at::openat(&self.folder, &self.name, OFlags::PATH | NO_FOLLOW, Mode::empty())?.into())
    }
}

fn through_proc(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn modified(ns: i64) -> at::Timestamps {
    at::Timestamps {
        last_access: at::Timespec { tv_sec: 0, tv_nsec: at::UTIME_OMIT },
        last_modification: at::Timespec {
            tv_sec: ns.div_euclid(1_000_000_000),
            tv_nsec: ns.rem_euclid(1_000_000_000),
        },
    }
}
