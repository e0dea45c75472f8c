//! A job's memory on disk: a line with the version, then a line of JSON for each thing.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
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

/// The first half of the content's SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hash(#[serde(with = "hex")] pub [u8; 16]);

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Name {
    Text(Box<str>),
    Bytes(Box<[u8]>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub kind: FileKind,
    path: Name,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Stamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<Hash>,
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
            Some(text) => Name::Text(text.into()),
            None => Name::Bytes(artifact.path.as_os_str().as_bytes().into()),
        };
        let (kind, stamp, hash) = (FileKind::from_mode(file.mode()), Some(Stamp::of(file)), None);
        Self { kind, path, size: file.len(), stamp, hash, by_agent, tracked, run, misses: 0 }
    }

    pub fn path(&self) -> &Path {
        match &self.path {
            Name::Text(text) => Path::new(&**text),
            Name::Bytes(bytes) => Path::new(OsStr::from_bytes(bytes)),
        }
    }

    pub fn write(&self, mut file: impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut file, self)?;
        file.write_all(b"\n")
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

/// The entries of every run but `own_run`, sorted by path and then by age.
pub fn read(path: &Path, own_run: u64) -> Result<Vec<Entry>> {
    let Some(file) = if_present(File::open(path)).doing("open", path)? else {
        return Ok(Vec::new());
    };
    let (mut file, mut header) = (BufReader::new(file.take(MAX_BYTES)), Vec::new());
    file.read_until(b'\n', &mut header).doing("read", path)?;
    match serde_json::from_slice(&header).ok() {
        Some(Header { version }) if version > VERSION => {
            return Err(Error::Newer { path: path.to_owned(), version });
        }
        Some(_) => {}
        None => return Ok(Vec::new()),
    }
    let others = entries(file).filter(|entry| !entry.as_ref().is_ok_and(|it| it.run == own_run));
    let mut entries = others.collect::<io::Result<Vec<_>>>().doing("read", path)?;
    entries.sort_unstable_by(|one, other| {
        (one.path().as_os_str(), one.run).cmp(&(other.path().as_os_str(), other.run))
    });
    Ok(entries)
}

/// A damaged line is left out, and its file counts as found.
pub fn entries(lines: impl BufRead) -> impl Iterator<Item = io::Result<Entry>> {
    let parse = |line: Vec<u8>| serde_json::from_slice(&line).ok();
    lines.split(b'\n').filter_map(move |line| line.map(parse).transpose())
}

/// `fresh` holds more entries, as lines.
pub fn write<'a>(
    path: &Path,
    mut entries: impl Iterator<Item = &'a Entry>,
    mut fresh: File,
) -> Result<()> {
    let write = |file: &mut File| {
        let mut file = BufWriter::with_capacity(1 << 16, file);
        serde_json::to_writer(&mut file, &Header { version: VERSION })?;
        file.write_all(b"\n")?;
        entries.try_for_each(|entry| entry.write(&mut file))?;
        io::copy(&mut fresh, &mut file)?;
        file.flush()
    };
    private::replace_with(path, 0o600, write).doing("write", path)
}
