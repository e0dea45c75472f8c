//! A job's memory on disk: a line with the version, then a line of JSON for each thing.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use edward_core::FileKind;
use edward_core::job::{Artifact, Provenance};
use serde::{Deserialize, Serialize};

use crate::error::{Doing, if_present};
use crate::{Error, Result, private};

const VERSION: u64 = 1;
const MAX_BYTES: u64 = 64 << 20;
/// A second change within one tick of the kernel's clock leaves `ctime` as it was.
const CLOCK_TICK: Duration = Duration::from_millis(20);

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

    pub fn size(self) -> u64 {
        self.1
    }

    /// Whether the file could change again and keep this stamp.
    pub fn is_racy(self) -> bool {
        let changed = UNIX_EPOCH + Duration::new(self.2.max(0) as u64, self.3 as u32);
        changed.elapsed().unwrap_or_default() < CLOCK_TICK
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
    pub kind: FileKind,
    path: Name,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Stamp>,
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
    pub fn new(artifact: &Artifact, file: &Metadata, run: u64) -> Self {
        let Provenance { by_agent, was_tracked: tracked } = artifact.provenance;
        let path = match artifact.path.to_str() {
            Some(text) => Name::Text(text.to_owned()),
            None => Name::Bytes(artifact.path.as_os_str().as_bytes().to_vec()),
        };
        let (kind, stamp, hash) = (FileKind::from_mode(file.mode()), Some(Stamp::of(file)), None);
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

/// The entries of every run but `own_run`. A damaged line is left out, and its file counts as found.
pub fn read(path: &Path, own_run: u64) -> Result<Vec<Entry>> {
    let Some(file) = if_present(File::open(path)).doing("open", path)? else {
        return Ok(Vec::new());
    };
    let mut lines = BufReader::new(file.take(MAX_BYTES)).split(b'\n');
    let header = lines.next().transpose().doing("read", path)?;
    match header.and_then(|line| serde_json::from_slice(&line).ok()) {
        Some(Header { version }) if version > VERSION => {
            return Err(Error::Newer { path: path.to_owned(), version });
        }
        Some(_) => {}
        None => return Ok(Vec::new()),
    }
    let mut entries = Vec::new();
    for line in lines {
        let entry = serde_json::from_slice::<Entry>(&line.doing("read", path)?);
        entries.extend(entry.ok().filter(|entry| entry.run != own_run));
    }
    Ok(entries)
}

pub fn write<'a>(path: &Path, entries: impl Iterator<Item = &'a Entry>) -> Result<()> {
    let write = |file: &mut File| {
        let mut file = BufWriter::with_capacity(1 << 16, file);
        serde_json::to_writer(&mut file, &Header { version: VERSION })?;
        for entry in entries {
            file.write_all(b"\n")?;
            serde_json::to_writer(&mut file, entry)?;
        }
        file.write_all(b"\n")?;
        file.flush()
    };
    private::replace_with(path, 0o600, write).doing("write", path)
}
