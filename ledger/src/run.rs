//! One run's folder.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::ops::Deref;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use edward_core::{mask, text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::Doing;
use crate::{Error, Home, Result, git, private};

const VERSION: u64 = 1;
pub(crate) const DESCRIPTION: &str = "run.json";
/// An empty file, made with the closing receipt, that spares `ps` reading every chain.
pub(crate) const CLOSED: &str = "closed";
const MAX_COMMAND_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunInfo {
    pub name: Option<String>,
    /// Absolute and free of symlinks.
    pub workspace: PathBuf,
    /// As shell text. It is stored with its secrets masked.
    pub command: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Liveness {
    /// Its supervisor is alive, whether the agent is running or paused.
    Live,
    Finished,
    /// Its supervisor died before the closing receipt.
    Lost,
}

#[derive(Clone, Debug)]
pub struct Run {
    /// The start time, by a clock that may have been set since.
    pub id: String,
    /// Counts the runs of a state folder in the order in which they started. 0 for a run that is
    /// older than the count.
    pub sequence: u64,
    pub folder: PathBuf,
    pub info: RunInfo,
    pub started: Timestamp,
    /// The commit that HEAD was on at launch.
    pub head: Option<String>,
    /// As it was when this value was made.
    pub liveness: Liveness,
}

/// A run that this process supervises. It counts as live until this is dropped.
#[derive(Debug)]
pub struct LiveRun {
    run: Run,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Description {
    version: u64,
    id: String,
    #[serde(default)]
    sequence: u64,
    name: Option<String>,
    workspace: String,
    command: String,
    started: Timestamp,
    head: Option<String>,
}

impl Description {
    fn into_run(self, folder: PathBuf, liveness: Liveness) -> Run {
        let Self { id, sequence, name, workspace, command, started, head, .. } = self;
        let info = RunInfo { name, workspace: unescape_path(&workspace), command };
        Run { id, sequence, folder, info, started, head, liveness }
    }
}

pub(crate) fn unescape_path(escaped: &str) -> PathBuf {
    OsString::from_vec(text::unescape(escaped)).into()
}

impl Run {
    /// Whether a folder is a run's, whole or not.
    pub fn is_in(folder: &Path) -> bool {
        [DESCRIPTION, crate::changes::FILE].iter().any(|file| folder.join(file).exists())
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(DESCRIPTION);
        let description: Description =
            serde_json::from_slice(&fs::read(&path).doing("read", &path)?)
                .map_err(|_| Error::Damaged { path: path.clone(), line: 1 })?;
        if description.version > VERSION {
            return Err(Error::Newer { path, version: description.version });
        }
        let liveness = match File::open(folder).doing("open", folder)?.try_lock_shared() {
            _ if folder.join(CLOSED).exists() => Liveness::Finished,
            Err(TryLockError::WouldBlock) => Liveness::Live,
            _ => Liveness::Lost,
        };
        Ok(description.into_run(folder.to_owned(), liveness))
    }
}

impl LiveRun {
    pub(crate) fn create(home: &Home, info: RunInfo) -> Result<Self> {
        home.make_folder(&home.runs_folder())?;
        let sequence = home.next_sequence()?;
        let (id, started, folder) = loop {
            let now = Timestamp::now();
            let id = format!("{}-{:06}", now.strftime("%Y%m%d-%H%M%S"), now.subsec_microsecond());
            let folder = home.runs_folder().join(&id);
            match private::folder().create(&folder) {
                Ok(()) => break (id, now, folder),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(home.unwritable(error)),
            }
        };
        let description = Description {
            version: VERSION,
            id,
            sequence,
            name: info.name,
            workspace: text::path(&info.workspace).to_string(),
            command: text::clip(&mask::secrets(&info.command), MAX_COMMAND_BYTES).to_string(),
            started,
            head: git::head_commit(&info.workspace),
        };
        let mut line = Vec::new();
        crate::lines::push(&mut line, &description);
        let run = description.into_run(folder, Liveness::Live);
        let lock =
            Self::fill(&run, &line).inspect_err(|_| drop(fs::remove_dir_all(&run.folder)))?;
        Ok(Self { run, _lock: lock })
    }

    /// The description comes last, so that no reader takes a new run for a lost or an altered one.
    fn fill(run: &Run, description: &[u8]) -> Result<File> {
        let lock = File::open(&run.folder).doing("open", &run.folder)?;
        lock.lock().doing("lock", &run.folder)?;
        let files = [(run.receipts_path(), &[][..]), (run.folder.join(DESCRIPTION), description)];
        for (path, content) in files {
            let file = private::file().write(true).create_new(true).open(&path);
            file.and_then(|mut file| file.write_all(content)).doing("write", &path)?;
        }
        Ok(lock)
    }

    /// Removes the folder of a run that never launched.
    pub fn discard(self) {
        let _ = fs::remove_dir_all(&self.run.folder);
    }
}

impl Deref for LiveRun {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}
