//! Looking at a file without opening it for reading or writing.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use edward_core::{FileFacts, FileId, FileKind};
use rustix::fs::{self, AtFlags, OFlags, Statx, StatxFlags};
use rustix::io::Result as SysResult;

pub const DELETED: &[u8] = b" (deleted)";
pub const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
pub const FOLDER: OFlags = HANDLE.union(OFlags::DIRECTORY);

pub const WANTED: StatxFlags =
    StatxFlags::BASIC_STATS.union(StatxFlags::BTIME).union(StatxFlags::MNT_ID);

/// An empty path stands for `folder` itself.
pub fn lstat(folder: impl AsFd, path: impl rustix::path::Arg) -> SysResult<Statx> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH | AtFlags::NO_AUTOMOUNT;
    fs::statx(folder, path, flags, WANTED)
}

pub fn kind(stat: &Statx) -> FileKind {
    FileKind::from_mode(stat.stx_mode.into())
}

pub fn is_same_file(one: &Statx, other: &Statx) -> bool {
    let id = |stat: &Statx| (stat.stx_dev_major, stat.stx_dev_minor, stat.stx_ino);
    id(one) == id(other)
}

pub fn is_same_place(one: &Statx, other: &Statx) -> bool {
    is_same_file(one, other) && one.stx_mnt_id == other.stx_mnt_id
}

pub fn into_path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// The same facts as `FileFacts::from(&Metadata)` gives.
pub fn facts(stat: &Statx) -> FileFacts {
    let nanoseconds = |time: fs::StatxTimestamp| {
        time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec.into())
    };
    let has_birth = stat.stx_mask & StatxFlags::BTIME.bits() != 0;
    FileFacts {
        id: FileId {
            device: fs::makedev(stat.stx_dev_major, stat.stx_dev_minor),
            inode: stat.stx_ino,
            born_ns: if has_birth { nanoseconds(stat.stx_btime).max(0) as u64 } else { 0 },
        },
        kind: kind(stat),
        mode: u32::from(stat.stx_mode) & 0o7777,
        owner: (stat.stx_uid, stat.stx_gid),
        size: stat.stx_size,
        links: stat.stx_nlink.into(),
        modified_ns: nanoseconds(stat.stx_mtime),
    }
}
