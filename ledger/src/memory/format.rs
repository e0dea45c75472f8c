//! A job's memory on disk: a line with the version, then a line of JSON for each thing.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use edward_core::FileKind;
use edward_core::job::{Artifact, Provenance};
use serde::{Deserialize, Serialize};

use crate::error::{Doing, if_present};
use crate::{Error, Result, private};

const VERSION: u64 = 1;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
}

/// Inode, size and `ctime`, which no change to a file leaves as they were.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self(file.ino(), file.len(), file.ctime(), file.ctime_nsec())
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Name {
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    kind: FileKind,
    path: Name,
    size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stamp: Option<Stamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    by_agent: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    tracked: bool,
    /// The sequence number of the run that left it.
    pub run: u64,
    /// How many runs in a row have ended without it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub misses: u8,
}

impl Entry {
    pub fn new(
        artifact: &Artifact,
        file: &Metadata,
        stamp: Option<Stamp>,
        hash: Option<String>,
        run: u64,
    ) -> Self {
        let Provenance { by_agent, was_tracked: tracked } = artifact.provenance;
        let path = match artifact.path.to_str() {
            Some(text) => Name::Text(text.to_owned()),
            None => Name::Bytes(artifact.path.as_os_str().as_bytes().to_vec()),
        };
        let kind = FileKind::from_mode(file.mode());
        Self { kind, path, size: file.len(), stamp, hash, by_agent, tracked, run, misses: 0 }
    }

    pub fn path(&self) -> &Path {
        match &self.path {
            Name::Text(text) => Path::new(text),
            Name::Bytes(bytes) => Path::new(OsStr::from_bytes(bytes)),
        }
    }

    pub fn provenance(&self) -> Provenance {
        Provenance { by_agent: self.by_agent, was_tracked: self.tracked }
    }

    /// Whether this describes the file, or `None` where only its content can tell.
    pub fn matches_unread(&self, file: &Metadata) -> Option<bool> {
        if self.kind != FileKind::from_mode(file.mode()) {
            Some(false)
        } else if !self.has_content() || self.stamp == Some(Stamp::of(file)) {
            Some(true)
        } else {
            (self.hash.is_none() || self.size != file.len()).then_some(false)
        }
    }

    pub fn has_content_of(&self, other: &Self) -> bool {
        self.kind == other.kind
            && (!self.has_content()
                || (self.hash.is_some() && self.hash == other.hash)
                || (self.stamp.is_some() && self.stamp == other.stamp))
    }

    /// What a folder holds has entries of its own.
    fn has_content(&self) -> bool {
        matches!(self.kind, FileKind::File | FileKind::Symlink)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A damaged line is left out, and its file counts as found.
pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let mut bytes = Vec::new();
    if let Some(file) = if_present(File::open(path)).doing("open", path)? {
        file.take(MAX_BYTES).read_to_end(&mut bytes).doing("read", path)?;
    }
    let mut lines = bytes.split(|&byte| byte == b'\n');
    match lines.next().and_then(|line| serde_json::from_slice(line).ok()) {
        Some(Header { version }) if version > VERSION => {
            Err(Error::Newer { path: path.to_owned(), version })
        }
        Some(_) => Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()),
        None => Ok(Vec::new()),
    }
}

pub fn write(path: &Path, entries: &[Entry]) -> Result<()> {
    let mut bytes = serde_json::to_vec(&Header { version: VERSION }).doing("write", path)?;
    for entry in entries {
        bytes.push(b'\n');
        serde_json::to_writer(&mut bytes, entry).doing("write", path)?;
    }
    bytes.push(b'\n');
    private::replace(path, &bytes, 0o600).doing("write", path)
}
