//! What a file held before the step that changed it last, for diffs.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use edward_core::StepId;
use rustc_hash::FxHashMap;

use super::record::{Saved, Was};
use super::{Recorder, store};

const MAX_RECENT: usize = 4096;

/// The first `length` bytes of a saved file or, after nothing but appends, of the file itself.
#[derive(Clone, Copy)]
struct Version {
    saved: Option<u64>,
    length: u64,
}

impl Version {
    fn of(was: &Was) -> Self {
        Self { saved: was.saved.as_ref().and_then(Saved::number), length: was.facts().size }
    }
}

/// For each path that was saved lately, how the step that changed it last found it.
#[derive(Default)]
pub struct Recent(FxHashMap<PathBuf, (StepId, Version)>);

impl Recent {
    pub fn note(&mut self, step: StepId, path: &Path, was: &Was) {
        let version = Version::of(was);
        match self.0.get_mut(path) {
            Some((by, first)) if *by == step => first.saved = first.saved.or(version.saved),
            _ => {
                if self.0.len() == MAX_RECENT {
                    self.0.clear();
                }
                self.0.insert(path.to_owned(), (step, version));
            }
        }
    }
}

impl Recorder {
    /// What the file held before `step` changed it. `None` where the step made it, where that
    /// was not saved or was longer than `max_bytes`, and once a later step has changed it again.
    pub fn before(&self, step: StepId, path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
        let (by, version) = *self.state.lock().recent.0.get(path)?;
        (by == step && version.length <= max_bytes).then(|| self.read(version, path).ok())?
    }

    fn read(&self, version: Version, path: &Path) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        if version.length > 0 {
            let saved = version.saved.map(|number| self.store.path(number));
            let file = store::open_to_read(saved.as_deref().unwrap_or(path))?;
            file.take(version.length).read_to_end(&mut content)?;
        }
        Ok(content)
    }
}
