//! Facts about files, as values.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

/// Names one file across renames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
    /// Tells a reused inode number apart. Zero where the file system keeps no birth time.
    pub born_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    File,
    Directory,
    Symlink,
    CharDevice,
    BlockDevice,
    Fifo,
    Socket,
}

impl FileKind {
    /// Reads the type bits of `st_mode`.
    pub fn from_mode(mode: u32) -> Self {
        match mode & 0o170_000 {
            0o040_000 => Self::Directory,
            0o120_000 => Self::Symlink,
            0o020_000 => Self::CharDevice,
            0o060_000 => Self::BlockDevice,
            0o010_000 => Self::Fifo,
            0o140_000 => Self::Socket,
            _ => Self::File,
        }
    }
}

/// What `lstat` said of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileFacts {
    pub id: FileId,
    pub kind: FileKind,
    /// Permission bits only.
    pub mode: u32,
    /// The user and the group.
    pub owner: (u32, u32),
    pub size: u64,
    pub links: u64,
    pub modified_ns: i64,
}

impl From<&Metadata> for FileFacts {
    fn from(metadata: &Metadata) -> Self {
        let born = metadata.created().ok();
        let born = born.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            id: FileId {
                device: metadata.dev(),
                inode: metadata.ino(),
                born_ns: born.map_or(0, |since| since.as_nanos() as u64),
            },
            kind: FileKind::from_mode(metadata.mode()),
            mode: metadata.mode() & 0o7777,
            owner: (metadata.uid(), metadata.gid()),
            size: metadata.size(),
            links: metadata.nlink(),
            modified_ns: (metadata.mtime().saturating_mul(1_000_000_000))
                .saturating_add(metadata.mtime_nsec()),
        }
    }
}

/// The file that a call acts on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Absolute, with no `.`, `..` or symlink in it, but for a last one that the call does not follow.
    pub path: PathBuf,
    /// `None` where nothing is at `path` yet.
    pub facts: Option<FileFacts>,
    /// The symlink that the caller named, where the call follows it to `path`.
    pub via_symlink: Option<PathBuf>,
}

impl Target {
    pub fn new(path: PathBuf, facts: Option<FileFacts>) -> Self {
        Self { path, facts, via_symlink: None }
    }

    pub fn is(&self, kind: FileKind) -> bool {
        self.facts.is_some_and(|facts| facts.kind == kind)
    }
}
