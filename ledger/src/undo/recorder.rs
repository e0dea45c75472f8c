//! Logs what undo is about to change, and saves what it is about to overwrite.

use std::io;
use std::path::Path;

use edward_core::backup::{BackupClass, SavePlan};
use edward_core::{FileFacts, Operation, StepId, Target};

use crate::{Limits, Recorded, Recorder, Result, Run};

pub struct UndoRecorder(Recorder);

impl UndoRecorder {
    pub fn open(run: &Run, last_saved: u64) -> Result<Self> {
        let unlimited = Limits { file_bytes: u64::MAX, run_bytes: u64::MAX, ..Limits::default() };
        let recorder = Recorder::with_log(run, super::FILE, unlimited)?;
        recorder.reserve(last_saved);
        Ok(Self(recorder))
    }

    pub fn before(&self, operation: Operation) -> io::Result<()> {
        match self.0.record(StepId(0), &operation, SavePlan::of(BackupClass::Found)) {
            Ok(Recorded::Done) => Ok(()),
            Ok(_) => Err(io::Error::other("it cannot be read, so it cannot be saved first")),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    /// Notes how undo left the file, so that the next undo does not take it for a user's change.
    pub fn after(&self, path: &Path) -> io::Result<()> {
        self.0.note_left(path).map_err(io::Error::other)
    }

    pub fn finish(&self) -> Result<()> {
        self.0.end_log()
    }
}

pub fn target(path: &Path) -> Target {
    Target::new(path.to_owned(), path.symlink_metadata().ok().map(|is| FileFacts::from(&is)))
}
