//! Where the run has put files, and which of its programs made them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use edward_core::FileId;
use edward_core::job::Provenance;
use edward_core::path::ancestors;
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_TOPS: usize = 100_000;
const MAX_FILES: usize = 200_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Maker {
    #[default]
    Job,
    /// What git checks out is somebody's commit, and no output.
    Git,
    /// A known agent, or one of its commands.
    Agent,
}

#[derive(Debug, Default)]
pub struct Footprint {
    /// Everything that the run has put anywhere is at or below one of these.
    tops: FxHashSet<OsString>,
    /// Only those that are not [`Maker::Job`].
    makers: FxHashMap<FileId, Maker>,
    /// Stands in for the makers that did not fit.
    overflow: Maker,
    /// An earlier run's files that this one has touched, so that they no longer match the memory.
    adopted: FxHashMap<FileId, Provenance>,
    pub changes: u64,
}

impl Footprint {
    pub fn covers(&self, path: &Path) -> bool {
        ancestors(path).any(|top| self.has_top(top))
    }

    pub fn has_top(&self, path: &Path) -> bool {
        self.tops.contains(path.as_os_str())
    }

    pub fn add(&mut self, path: PathBuf) {
        if self.tops.len() < MAX_TOPS {
            self.tops.insert(path.into());
        }
    }

    pub fn remove(&mut self, path: &Path) {
        self.tops.remove(path.as_os_str());
    }

    /// None of them lies in another.
    pub fn tops(&self) -> Vec<PathBuf> {
        let is_outermost = |top: &&Path| !top.parent().is_some_and(|above| self.covers(above));
        self.tops.iter().map(Path::new).filter(is_outermost).map(Path::to_owned).collect()
    }

    pub fn written(&mut self, file: FileId, maker: Maker) {
        if maker == Maker::Job {
            return;
        }
        if self.makers.len() < MAX_FILES {
            let known = self.makers.entry(file).or_default();
            *known = maker.max(*known);
        } else {
            self.overflow = maker.max(self.overflow);
        }
    }

    pub fn maker(&self, file: FileId) -> Maker {
        self.makers.get(&file).copied().unwrap_or(self.overflow)
    }

    pub fn adopt(&mut self, file: FileId, provenance: Provenance) {
        if self.adopted.len() < MAX_FILES {
            self.adopted.insert(file, provenance);
        }
    }

    pub fn adopted(&self, file: FileId) -> Option<Provenance> {
        self.adopted.get(&file).copied()
    }

    /// The file is gone, and its inode may be used again.
    pub fn forget(&mut self, file: FileId) {
        self.makers.remove(&file);
        self.adopted.remove(&file);
    }
}
