//! The records of the change log.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use edward_core::{FileFacts, FileId, FileKind, StepId, path, text};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::store::Hash;
use crate::run::unescape_path;
use crate::xattrs::Xattrs;

/// A path, escaped, and relative where it lies in the workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoggedPath<'a>(Cow<'a, str>);

impl<'a> LoggedPath<'a> {
    pub fn new(path: &'a Path, workspace: &Path) -> Self {
        Self(text::path(path::inside(path, workspace).unwrap_or(path)))
    }

    pub fn path(&self, workspace: &Path) -> PathBuf {
        workspace.join(unescape_path(&self.0))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record<'a> {
    /// This step is the highest yet. Undo to a step goes back to here.
    Step(StepId),
    /// Nothing was at the path.
    Create(LoggedPath<'a>),
    /// As `Create`, for a folder.
    Folder(LoggedPath<'a>),
    /// Nothing was at the path, and what is made there is not covered.
    Uncovered(LoggedPath<'a>),
    Write {
        path: LoggedPath<'a>,
        was: Was,
    },
    Append {
        path: LoggedPath<'a>,
        was: Was,
    },
    Attributes {
        path: LoggedPath<'a>,
        was: Was,
    },
    Remove {
        step: StepId,
        path: LoggedPath<'a>,
        was: Was,
    },
    Rename(Box<Rename<'a>>),
    /// The next rename takes this to a place that is not covered, and may be cleaned.
    Moved {
        path: LoggedPath<'a>,
        was: Was,
    },
    /// The file here gets another name, through which it may change.
    Linked(LoggedPath<'a>),
    /// The file is opened to append, too large to copy, and in a way that lets it be mapped.
    Mappable(Was),
    /// A process outside the run wrote to this file.
    Foreign {
        path: LoggedPath<'a>,
        is: Was,
    },
    /// The SHA-256 of the first `size` bytes of a saved file.
    Sum {
        number: u64,
        size: u64,
        sha256: String,
    },
    /// The file that was copied under this number was then not written, so the copy was dropped.
    Unchanged(u64),
    /// What edward left at the path, to tell later changes by.
    Left {
        path: LoggedPath<'a>,
        is: Option<Look>,
    },
    /// A copy of a file as the run left it, where the log has only its length or its new name.
    Spare(Was),
    /// The run, or an undo, ended at this time.
    End {
        at_ns: i64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rename<'a> {
    pub from: LoggedPath<'a>,
    pub to: LoggedPath<'a>,
    pub moved: Was,
    pub replaced: Option<Was>,
    pub exchange: bool,
    /// `from` is not covered, so the log knows nothing of what is in it.
    pub from_uncovered: bool,
    /// `to` is not covered, so what it replaced does not come back.
    pub to_uncovered: bool,
    /// `Moved` records come before this one, for all that it takes along.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_saved: bool,
}

impl Record<'_> {
    pub fn sum(number: u64, size: u64, hash: Hash) -> Self {
        Self::Sum { number, size, sha256: hex::encode(hash) }
    }

    /// Whether it is a write that, by these `Unchanged` records, did not happen.
    pub fn is_among(&self, unchanged: &FxHashSet<u64>) -> bool {
        matches!(self, Self::Write { was: Was { saved: Some(Saved::Copy(number)), .. }, .. }
            if unchanged.contains(number))
    }

    /// The files that it describes.
    pub fn files(&self) -> impl Iterator<Item = &Was> {
        let files = match self {
            Self::Write { was, .. }
            | Self::Append { was, .. }
            | Self::Attributes { was, .. }
            | Self::Remove { was, .. }
            | Self::Moved { was, .. }
            | Self::Spare(was) => [Some(was), None],
            Self::Rename(rename) => [Some(&rename.moved), rename.replaced.as_ref()],
            _ => [None, None],
        };
        files.into_iter().flatten()
    }
}

/// Enough of a file's metadata to tell that it changed: size, time of change, and mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Look(u64, i64, u32);

impl Look {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl From<&FileFacts> for Look {
    fn from(facts: &FileFacts) -> Self {
        Self(facts.size, facts.modified_ns, facts.mode)
    }
}

/// A file as it was before a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Was {
    /// Device, inode and birth time.
    pub(super) id: (u64, u64, u64),
    pub kind: FileKind,
    pub look: Look,
    pub links: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<(u32, u32)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved: Option<Saved>,
    /// `None` where they were not looked at, or there are none and the call changes none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub xattrs: Option<Xattrs>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Saved {
    /// A hard link in the store, by its number there.
    Link(u64),
    Copy(u64),
    /// Where a symlink pointed, escaped.
    Target(String),
}

impl Saved {
    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Link(number) | Self::Copy(number) => Some(*number),
            Self::Target(_) => None,
        }
    }
}

impl Was {
    pub fn facts(&self) -> FileFacts {
        let ((device, inode, born_ns), Look(size, modified_ns, mode)) = (self.id, self.look);
        let id = FileId { device, inode, born_ns };
        let owner = self.owner.unwrap_or_default();
        FileFacts { id, kind: self.kind, mode, owner, size, links: self.links, modified_ns }
    }
}

impl From<&FileFacts> for Was {
    fn from(facts: &FileFacts) -> Self {
        Self {
            id: (facts.id.device, facts.id.inode, facts.id.born_ns),
            kind: facts.kind,
            look: facts.into(),
            links: facts.links,
            owner: None,
            saved: None,
            xattrs: None,
        }
    }
}
