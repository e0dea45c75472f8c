//! The folder of saved files. Each has a number for a name.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use edward_core::{FileFacts, FileId};
use ring::digest::{Context, SHA256};
use rustix::fs::{FallocateFlags, OFlags, SeekFrom, seek};
use rustix::io::Errno;

use crate::private;
use crate::xattrs::Xattrs;

pub const FOLDER: &str = "saved";
/// The folder in there for the files that may expire.
pub const OUTPUTS: &str = "outputs";
/// Set in the numbers of those files.
const EXPIRES: u64 = 1 << 40;

pub type Hash = [u8; 32];

pub fn may_expire(number: u64) -> bool {
    number & EXPIRES != 0
}

/// A number without its mark. No two files of a run share one.
pub fn serial(number: u64) -> u64 {
    number % EXPIRES
}

#[derive(Default)]
pub struct Store {
    folder: PathBuf,
    next: AtomicU64,
    inherited: OnceLock<Vec<FileId>>,
}

impl Store {
    pub fn open(run_folder: &Path) -> Self {
        let folder = run_folder.join(FOLDER);
        let names = fs::read_dir(&folder).into_iter().flatten().flatten();
        let last = names.filter_map(|entry| entry.file_name().to_str()?.parse::<u64>().ok()).max();
        let next = AtomicU64::new(last.map_or(1, |last| last + 1));
        Self { folder, next, inherited: OnceLock::new() }
    }

    /// Keeps new files clear of a number that a log names, though its file may be gone.
    pub fn reserve(&self, number: u64) {
        self.next.fetch_max(serial(number) + 1, Ordering::Relaxed);
    }

    pub fn path(&self, number: u64) -> PathBuf {
        let name = serial(number).to_string();
        if may_expire(number) {
            self.folder.join(OUTPUTS).join(name)
        } else {
            self.folder.join(name)
        }
    }

    /// A hard link keeps a file only if nothing can write to it afterwards: no other name, and no
    /// descriptor that the agent inherited from this process and uses unseen.
    pub fn is_alone(&self, facts: &FileFacts) -> bool {
        let inherited = self.inherited.get_or_init(|| {
            let descriptors = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
            let files = descriptors.filter_map(|descriptor| descriptor.path().metadata().ok());
            files.map(|file| FileFacts::from(&file).id).collect()
        });
        facts.links == 1 && !inherited.contains(&facts.id)
    }

    pub fn link(&self, file: &Path, expires: bool) -> io::Result<u64> {
        self.add(expires, |slot| fs::hard_link(file, slot)).map(|(number, ())| number)
    }

    /// Copies no more than `max_bytes`, in case the file is growing. The hash is the copy's.
    pub fn copy(&self, file: &File, max_bytes: u64, expires: bool) -> io::Result<(u64, Hash)> {
        self.add(expires, |slot| {
            let to = private::file().read(true).write(true).create_new(true).open(slot)?;
            (copy_content(file, &to, max_bytes).and_then(|()| hash(&to, max_bytes)))
                .inspect_err(|_| drop(fs::remove_file(slot)))
        })
    }

    pub fn remove(&self, number: u64) {
        // One that stays only takes space.
        let _ = fs::remove_file(self.path(number));
    }

    fn add<T>(&self, expires: bool, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<(u64, T)> {
        let number = self.next.fetch_add(1, Ordering::Relaxed) | if expires { EXPIRES } else { 0 };
        let slot = self.path(number);
        let made = match make(&slot) {
            // Most runs save nothing, so the folder is made when it is first missed.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let _ = private::folder().create(&self.folder);
                if expires {
                    let _ = private::folder().create(self.folder.join(OUTPUTS));
                }
                make(&slot)
            }
            other => other,
        }?;
        Ok((number, made))
    }

    /// Turns a hard link into a copy, since the file could change through another name.
    pub fn detach(&self, number: u64) -> io::Result<()> {
        let slot = self.path(number);
        let file = open_to_read(&slot)?;
        let metadata = file.metadata()?;
        let copy = self.path(self.copy(&file, metadata.len(), false)?.0);
        File::open(&copy)?.set_modified(metadata.modified()?)?;
        let _ = Xattrs::of(&slot).set(&copy);
        fs::rename(copy, slot)
    }
}

/// The SHA-256 of no more than the first `max_bytes`.
pub fn hash(file: &File, max_bytes: u64) -> io::Result<Hash> {
    let (mut context, mut done) = (Context::new(&SHA256), 0);
    let mut block = vec![0; max_bytes.min(1 << 17) as usize];
    while done < max_bytes {
        let wanted = (max_bytes - done).min(block.len() as u64) as usize;
        let length = file.read_at(&mut block[..wanted], done)?;
        if length == 0 {
            break;
        }
        context.update(&block[..length]);
        done += length as u64;
    }
    Ok(context.finish().as_ref().try_into().expect("SHA-256 gives 32 bytes"))
}

/// The start and the end of the first stretch from `offset` on that is not a hole.
fn next_data(file: &File, offset: u64, length: u64) -> io::Result<Option<(u64, u64)>> {
    let (start, end) = match seek(file, SeekFrom::Data(offset)) {
        Ok(start) => (start, seek(file, SeekFrom::Hole(start))?.max(start + 1)),
        Err(Errno::NXIO) => return Ok(None),
        Err(_) => (offset, length),
    };
    Ok((start < length).then_some((start, end.min(length))))
}

/// Fills the empty file `to`, by reflink where the file system has them. Holes stay holes.
pub fn copy_content(from: &File, mut to: &File, max_bytes: u64) -> io::Result<()> {
    let length = from.metadata()?.len().min(max_bytes);
    let mut copied = if rustix::fs::ioctl_ficlone(to, from).is_ok() { length } else { 0 };
    while let Some((start, end)) = next_data(from, copied, length)? {
        seek(from, SeekFrom::Start(start))?;
        seek(to, SeekFrom::Start(start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
        copied = end;
    }
    if to.metadata()?.len() == length { Ok(()) } else { to.set_len(length) }
}

/// Makes `to` hold the first `length` bytes of `from`. It claims the space first, so that a full
/// disk leaves `to` as it was.
pub fn overwrite(from: &File, mut to: &File, length: u64) -> io::Result<()> {
    let before = to.metadata()?;
    if let Err(error) = claim_space(from, to, length) {
        to.set_len(before.len())?;
        let _ = to.set_modified(before.modified()?);
        return Err(error);
    }
    if next_data(from, 0, length)? != Some((0, length)) {
        to.set_len(0)?;
        return copy_content(from, to, length);
    }
    seek(from, SeekFrom::Start(0))?;
    io::copy(&mut from.take(length), &mut to)?;
    to.set_len(length)
}

fn claim_space(from: &File, to: &File, length: u64) -> io::Result<()> {
    let mut claimed = 0;
    while let Some((start, end)) = next_data(from, claimed, length)? {
        match rustix::fs::fallocate(to, FallocateFlags::empty(), start, end - start) {
            Err(Errno::OPNOTSUPP) if free_bytes(to)? < length => return Err(Errno::NOSPC.into()),
            Err(Errno::OPNOTSUPP) => break,
            other => other?,
        }
        claimed = end;
    }
    Ok(())
}

/// What this user may still write on the file system that holds `file`.
pub fn free_bytes(file: impl std::os::fd::AsFd) -> io::Result<u64> {
    let space = rustix::fs::fstatvfs(file)?;
    let is_root = rustix::process::geteuid().is_root();
    let blocks = if is_root { space.f_bfree } else { space.f_bavail };
    // Some file systems give no numbers at all.
    Ok(if space.f_blocks == 0 { u64::MAX } else { blocks.saturating_mul(space.f_frsize) })
}

/// Opens a regular file, even one whose owner has taken away their own right to read it.
pub fn open_to_read(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let open = || Ok(File::from(rustix::fs::open(path, flags, 0.into())?));
    let file = open().or_else(|error: io::Error| {
        let metadata = path.symlink_metadata()?;
        if error.kind() != ErrorKind::PermissionDenied || !metadata.is_file() {
            return Err(error);
        }
        fs::set_permissions(path, Permissions::from_mode(metadata.mode() | 0o400))?;
        let file = open();
        fs::set_permissions(path, metadata.permissions())?;
        file
    })?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(ErrorKind::InvalidInput.into()) }
}
