//! The records of the git log, which a run and its undos each write.

use std::path::{Path, PathBuf};

use edward_core::{StepId, text};
use serde::{Deserialize, Serialize};

use super::key::Key;
use super::made::Made;
use crate::Result;
use crate::lines::{self, Appender};

pub const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Absent,
    /// An object id, or `ref: NAME`.
    Reference(String),
    /// The content is saved under its digest.
    File {
        digest: String,
        mode: u32,
    },
    /// The file was opened for writing, and the writes are not seen.
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// The highest step that had changed any file by then.
    pub step: StepId,
    pub from: Value,
    /// The same as `from` where the key is only noted, to tell later whether someone moved it.
    pub to: Value,
    /// A remote-tracking reference that follows a push.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pushed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// Where a repository is, or is about to be moved.
    #[serde(rename = "place")]
    Directory {
        repository: usize,
        directory: String,
    },
    Change {
        repository: usize,
        key: Key,
        change: Change,
    },
    /// What an `Unknown` turned out to be when the run ended.
    Left {
        repository: usize,
        key: Key,
        is: Value,
    },
    /// What someone else had made of a key when an undo went ahead beside it.
    Seen {
        repository: usize,
        key: Key,
        is: Value,
    },
    /// The run is about to make this `.git`. `Made` follows as it ends, unless edward is killed.
    Making {
        directory: String,
        step: StepId,
    },
    Made(Made),
}

impl Record {
    pub fn place(repository: usize, directory: &Path) -> Self {
        Self::Directory { repository, directory: text::path(directory).into_owned() }
    }
}

/// Makes its file with the first record.
pub struct Log {
    path: PathBuf,
    file: Option<Appender>,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    pub fn write(&mut self, record: &Record) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(Appender::with_header(self.path.clone(), VERSION)?),
        };
        let mut line = Vec::new();
        lines::push(&mut line, record);
        file.append(&line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_record_of_version_1_is_read_and_written_unchanged() {
        for line in [
            r#"{"place":{"repository":0,"directory":"/src/app/.git"}}"#,
            r#"{"change":{"repository":0,"key":"refs/remotes/origin/main","change":{"step":2,"from":"absent","to":{"reference":"b1c1"},"pushed":true}}}"#,
            r#"{"change":{"repository":0,"key":"logs/HEAD","change":{"step":1,"from":{"file":{"digest":"748a","mode":420}},"to":"unknown"}}}"#,
            r#"{"left":{"repository":0,"key":"logs/HEAD","is":"absent"}}"#,
            r#"{"seen":{"repository":0,"key":"HEAD","is":{"reference":"ref: refs/heads/main"}}}"#,
            r#"{"making":{"directory":"/src/new/.git","step":1}}"#,
            r#"{"made":{"directory":"/src/new/.git","step":1,"digest":"9067","identity":[7,8]}}"#,
        ] {
            let record: Record = serde_json::from_str(line).unwrap();
            assert_eq!(serde_json::to_string(&record).unwrap(), line);
        }
    }
}
