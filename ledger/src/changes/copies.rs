//! What a run has copied, so that equal content is stored once, and what that has cost.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use edward_core::backup::BackupClass;
use edward_core::{FileFacts, FileId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::store::Hash;

/// Past this, memory stays flat and equal content may be stored twice.
const MAX_COPIES: usize = 50_000;
/// What the smallest saved file takes on disk.
const BLOCK_BYTES: u64 = 4096;
/// The upper ends of the small and the middle class of sizes.
const SIZE_CLASSES: [u64; 2] = [1 << 20, 32 << 20];

/// Found files, build outputs and the run's own files each have a budget. In each, a file counts
/// only against those of its class of size and of larger ones, so large files never crowd out small.
pub struct Budget {
    run_bytes: u64,
    spent: [[u64; SIZE_CLASSES.len() + 1]; 3],
}

impl Budget {
    pub fn new(run_bytes: u64) -> Self {
        Self { run_bytes, spent: Default::default() }
    }

    /// Spends `size` if there is room for it.
    pub fn take(&mut self, class: BackupClass, size: u64) -> bool {
        let room = if class.is_found() { self.run_bytes } else { self.run_bytes / 2 };
        let (spent, cost) = (self.up_to(class, size), size.max(BLOCK_BYTES));
        let fits = spent.iter().fold(cost, |sum, bytes| sum.saturating_add(*bytes)) <= room;
        if let (true, [.., class]) = (fits, spent) {
            *class += cost;
        }
        fits
    }

    pub fn give_back(&mut self, class: BackupClass, size: u64) {
        if let [.., class] = self.up_to(class, size) {
            *class = class.saturating_sub(size.max(BLOCK_BYTES));
        }
    }

    fn up_to(&mut self, class: BackupClass, size: u64) -> &mut [u64] {
        let pool = match class {
            BackupClass::Found => 0,
            BackupClass::Output => 1,
            BackupClass::Own | BackupClass::Unsaved => 2,
        };
        &mut self.spent[pool][..=SIZE_CLASSES.partition_point(|end| *end < size)]
    }
}

/// While a file's stamp stays the same, so does its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    size: u64,
    modified_ns: i64,
    changed_ns: i64,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        let changed_ns = file.ctime().saturating_mul(1_000_000_000) + file.ctime_nsec();
        Self { size: file.len(), modified_ns: FileFacts::from(file).modified_ns, changed_ns }
    }

    /// A second write within one tick of the file system's clock would leave the stamp as it is.
    pub fn is_settled(&self, now_ns: i64) -> bool {
        let tick_ns = if self.changed_ns % 1_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        self.changed_ns.saturating_add(tick_ns) < now_ns
    }
}

/// A copy that may expire never stands in for one that may not.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Content {
    pub hash: Hash,
    pub expires: bool,
}

/// A copy that was made only because one file was opened for writing. If the file is then not
/// written, nothing needs the copy.
#[derive(Clone)]
pub struct Precaution {
    pub path: PathBuf,
    pub facts: FileFacts,
    /// The budget that paid for it.
    pub class: BackupClass,
}

#[derive(Default)]
pub struct Copies {
    numbers: FxHashMap<Content, u64>,
    sizes: FxHashSet<u64>,
    /// What each file held when it was last saved.
    files: FxHashMap<FileId, (Option<Stamp>, Content)>,
    precautions: FxHashMap<Content, Precaution>,
}

impl Copies {
    pub fn has_file(&self, file: FileId) -> bool {
        self.files.contains_key(&file)
    }

    pub fn has_size(&self, size: u64) -> bool {
        self.sizes.contains(&size)
    }

    /// The hash of a file that provably holds what it held when it was last saved.
    pub fn unchanged(&self, file: FileId, stamp: Stamp) -> Option<Hash> {
        let (then, content) = self.files.get(&file)?;
        (*then == Some(stamp)).then_some(content.hash)
    }

    /// The copy that has this content, for one more record to name.
    pub fn reuse(&mut self, content: Content, facts: &FileFacts, is_write: bool) -> Option<u64> {
        let is_same_use = |it: &Precaution| {
            is_write && (it.facts.id, it.facts.modified_ns) == (facts.id, facts.modified_ns)
        };
        if !self.precautions.get(&content).is_none_or(is_same_use) {
            self.precautions.remove(&content);
        }
        self.numbers.get(&content).copied()
    }

    pub fn add(&mut self, content: Content, number: u64, size: u64) {
        if self.numbers.len() < MAX_COPIES {
            self.numbers.insert(content, number);
            self.sizes.insert(size);
        }
    }

    pub fn add_precaution(
        &mut self,
        content: Content,
        path: &Path,
        facts: FileFacts,
        class: BackupClass,
    ) {
        if self.numbers.contains_key(&content) {
            self.precautions.insert(content, Precaution { path: path.to_owned(), facts, class });
        }
    }

    pub fn note_file(&mut self, file: FileId, stamp: Option<Stamp>, content: Content) {
        if self.files.len() < MAX_COPIES || self.has_file(file) {
            self.files.insert(file, (stamp, content));
        }
    }

    pub fn precautions(&self) -> Vec<(Content, Precaution)> {
        self.precautions.iter().map(|(content, it)| (*content, it.clone())).collect()
    }

    /// Notes that the file was written, so that its copy is needed.
    pub fn confirm(&mut self, content: Content) {
        self.precautions.remove(&content);
    }

    /// Forgets a copy that is still only a precaution, and gives its number.
    pub fn release(&mut self, content: Content) -> Option<u64> {
        let precaution = self.precautions.remove(&content)?;
        self.files.remove(&precaution.facts.id);
        self.numbers.remove(&content)
    }
}
