//! Puts back what a step removed, while the run goes on.

use std::collections::BTreeMap;
use std::io::{self, BufReader, ErrorKind, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use edward_core::{FileKind, StepId};

use super::Recorder;
use super::record::{Record, Saved, Was};
use crate::directory_entry::DirectoryEntry;
use crate::lines;

#[derive(Debug, Default)]
pub struct PutBack {
    pub restored: Vec<PathBuf>,
    /// Each with the cause.
    pub failed: Vec<(PathBuf, String)>,
}

impl Recorder {
    /// Restores each `wanted` path that `step` removed and that is still vacant, with the
    /// folders above it. A second call restores only what went since the first.
    pub fn put_back(&self, step: StepId, wanted: &dyn Fn(&Path) -> bool) -> PutBack {
        let mut outcome = PutBack::default();
        let removed = match self.removed_by(step) {
            Ok(removed) => removed,
            Err(error) => {
                outcome.failed.push((self.workspace.clone(), error.to_string()));
                return outcome;
            }
        };
        let mut needed = BTreeMap::new();
        for path in removed.keys().filter(|path| wanted(path)) {
            needed.extend(path.ancestors().filter_map(|path| removed.get_key_value(path)));
        }
        let mut folders = Vec::new();
        for (path, was) in needed {
            if path.symlink_metadata().is_ok() {
                continue;
            }
            match self.restore(path, was) {
                Ok(()) => {
                    folders.extend((was.kind == FileKind::Directory).then_some((path, was)));
                    outcome.restored.push(path.clone());
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => outcome.failed.push((path.clone(), error.to_string())),
            }
        }
        // Last, since a read-only folder takes no files.
        for (path, was) in folders.into_iter().rev() {
            let _ = DirectoryEntry::at(path).and_then(|entry| entry.set_mode(was.facts().mode));
        }
        outcome
    }

    /// Each path's latest removal.
    fn removed_by(&self, step: StepId) -> io::Result<BTreeMap<PathBuf, Was>> {
        let (log, start) = {
            let mut state = self.state.lock();
            // On a full disk, what is held restores nothing anyway.
            let _ = state.log.flush();
            let start = state.step_starts.iter().rev().find(|(began, _)| *began <= step);
            (state.log.file.path.clone(), start.map_or(0, |(_, offset)| *offset))
        };
        let mut reader = BufReader::new(std::fs::File::open(log)?);
        reader.seek(SeekFrom::Start(start))?;
        let (mut removed, mut line) = (BTreeMap::new(), Vec::new());
        while lines::read_line(&mut reader, &mut line)? {
            if let Ok(Record::Remove { step: by, path, was }) = serde_json::from_slice(&line)
                && by == step
            {
                removed.insert(path.path(&self.workspace), was);
            }
        }
        Ok(removed)
    }

    /// Nothing is logged: to undo, this looks like a removal that failed.
    fn restore(&self, path: &Path, was: &Was) -> io::Result<()> {
        let entry = DirectoryEntry::making_folders(path)?;
        let content = match was.saved {
            // The very same file, with its owner and all that refers to it.
            Some(Saved::Link(number)) if entry.take(&self.store.path(number)).is_ok() => {
                return Ok(());
            }
            Some(Saved::Link(number) | Saved::Copy(number)) => Some(self.store.path(number)),
            _ => None,
        };
        entry.make(was, content.as_deref())
    }
}
