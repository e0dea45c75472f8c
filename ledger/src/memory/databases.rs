//! The tables and databases that a job has made: a file of hashes beside that of its files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{Memory, forget_oldest_jobs};
use crate::error::{Doing, if_present};
use crate::{Error, Result, private};

const VERSION: u64 = 1;
const MAX_MARKS: usize = 50_000;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u64,
    /// In hexadecimal, from the oldest to the newest.
    #[serde(default)]
    marks: Vec<String>,
}

impl Memory {
    /// A memory that cannot be read is an empty one, which leaves every table found.
    pub fn database_marks(&self) -> Vec<u128> {
        read(&self.databases_file())
            .inspect_err(|error| tracing::debug!("{error}"))
            .unwrap_or_default()
    }

    /// Adds the marks that hold, and takes away the others.
    pub fn store_database_marks(&self, news: &[(u128, bool)]) -> Result<()> {
        if news.is_empty() {
            return Ok(());
        }
        let file = self.databases_file();
        let folder = file.parent().unwrap_or(&file);
        private::folder().recursive(true).create(folder).doing("make", folder)?;
        let lock = File::open(folder).doing("open", folder)?;
        lock.lock().doing("lock", folder)?;
        let stored = merge(&file, news, folder);
        lock.unlock().doing("unlock", folder).and(stored)
    }

    fn databases_file(&self) -> PathBuf {
        self.file.with_extension("databases.json")
    }
}

fn merge(file: &Path, news: &[(u128, bool)], folder: &Path) -> Result<()> {
    let mut marks = read(file)?;
    let is_new_job = marks.is_empty();
    let changed: FxHashSet<_> = news.iter().map(|(mark, _)| mark).collect();
    marks.retain(|mark| !changed.contains(mark));
    marks.extend(news.iter().filter(|(_, holds)| *holds).map(|(mark, _)| mark));
    let newest = &marks[marks.len().saturating_sub(MAX_MARKS)..];
    let marks = newest.iter().map(|mark| format!("{mark:032x}")).collect();
    let bytes = serde_json::to_vec(&Stored { version: VERSION, marks }).doing("write", file)?;
    private::replace(file, &bytes, 0o600).doing("write", file)?;
    if is_new_job {
        forget_oldest_jobs(folder);
    }
    Ok(())
}

fn read(file: &Path) -> Result<Vec<u128>> {
    let bytes = if_present(fs::read(file)).doing("read", file)?.unwrap_or_default();
    let Stored { version, marks } = serde_json::from_slice(&bytes).unwrap_or_default();
    if version > VERSION {
        return Err(Error::Newer { path: file.to_owned(), version });
    }
    Ok(marks.iter().filter_map(|mark| u128::from_str_radix(mark, 16).ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_read_and_added_to() {
        let folder = tempfile::tempdir().unwrap();
        let memory = Memory::at(folder.path().join("job.jsonl"), 2);
        let fixture = include_str!("../../tests/fixtures/databases-v1.json");
        fs::write(memory.databases_file(), fixture).unwrap();
        assert_eq!(memory.database_marks(), [1, u128::MAX]);
        memory.store_database_marks(&[(1, false), (7, true)]).unwrap();
        assert_eq!(memory.database_marks(), [u128::MAX, 7]);
    }

    #[test]
    fn a_later_version_is_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let memory = Memory::at(folder.path().join("job.jsonl"), 2);
        fs::write(memory.databases_file(), r#"{"version":2}"#).unwrap();
        assert!(memory.store_database_marks(&[(7, true)]).is_err());
        assert!(memory.database_marks().is_empty());
    }
}
