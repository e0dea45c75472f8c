//! Finds the transcripts among the files that a run writes, and follows them.

mod account;
mod claude;
mod codex;
mod gemini;
mod gemini_telemetry;
mod lines;
mod mini;
mod opencode;
mod pi;
mod sink;

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use account::Accounts;
use edward_core::text;
pub use gemini_telemetry::GeminiTelemetry;
use lines::Lines;
use sink::Sink;

use crate::Feed;

const TRANSCRIPT_LIMIT: usize = 4096;
/// How many of the latest other JSON files are looked into at a poll.
const CANDIDATE_LIMIT: usize = 16;

/// A test on the name alone, cheap enough for every write.
pub fn may_be_transcript(path: &Path) -> bool {
    let name = path.as_os_str().as_bytes();
    [".jsonl", ".json", ".db"].iter().any(|suffix| name.ends_with(suffix.as_bytes()))
}

/// Follows one transcript.
trait Reader: Send {
    /// Hands on what is new since the last call.
    fn read(&mut self, path: &Path, sink: &mut Sink) -> io::Result<()>;
}

pub struct Transcripts {
    workspace: PathBuf,
    started_ms: i64,
    followed: BTreeMap<PathBuf, (usize, Box<dyn Reader>)>,
    /// Files under names of the user's choosing, such as `mini -o out.json`.
    candidates: VecDeque<PathBuf>,
    accounts: Accounts,
    pub gemini_telemetry: Option<GeminiTelemetry>,
}

impl Transcripts {
    pub fn new(workspace: &Path) -> Self {
        Self {
            workspace: workspace.to_owned(),
            started_ms: epoch_ms(SystemTime::now()),
            followed: BTreeMap::new(),
            candidates: VecDeque::new(),
            accounts: Accounts::default(),
            gemini_telemetry: None,
        }
    }

    pub fn follows(&self, path: &Path) -> bool {
        self.followed.contains_key(path)
    }

    pub fn notice(&mut self, path: &Path, feed: &Feed) {
        if !may_be_transcript(path) || self.follows(path) {
            return;
        }
        if let Some(reader) = self.reader_by_name(path) {
            self.follow(path.to_owned(), reader, feed);
        } else if !self.candidates.iter().any(|candidate| candidate == path) {
            self.candidates.push_front(path.to_owned());
            self.candidates.truncate(CANDIDATE_LIMIT);
        }
    }

    pub fn read(&mut self, feed: &Feed) {
        self.look_into_candidates(feed);
        for (path, (index, reader)) in &mut self.followed {
            let mut sink = Sink::new(path, feed, &mut self.accounts, *index, self.started_ms);
            match reader.read(path, &mut sink) {
                // An open is seen before it takes effect, so the file may be yet to come.
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    let path = text::path(path);
                    let reason = format!("cannot read usage from {path}: {error}");
                    feed.book().warn("METER-UNREAD", reason);
                }
                _ => {}
            }
        }
        if let Some(telemetry) = &mut self.gemini_telemetry
            && let Err(error) = telemetry.read(feed, &mut self.accounts.compactions)
        {
            let reason = format!("cannot read Gemini CLI's telemetry: {error}");
            feed.book().warn("METER-UNREAD", reason);
        }
    }

    fn follow(&mut self, path: PathBuf, reader: Box<dyn Reader>, feed: &Feed) {
        let index = self.followed.len();
        if index < TRANSCRIPT_LIMIT {
            tracing::debug!(?path, "reading usage from a transcript");
            self.followed.insert(path, (index, reader));
            feed.book().has_transcript = true;
        } else {
            let reason =
                format!("usage is read from the first {TRANSCRIPT_LIMIT} transcripts only");
            feed.book().warn("METER-UNREAD", reason);
        }
    }

    fn reader_by_name(&self, path: &Path) -> Option<Box<dyn Reader>> {
        let name = path.file_name()?.to_str()?;
        Some(if codex::is_named(name) {
            Box::new(Lines::<codex::Rollout>::new(path, self.started_ms))
        } else if gemini::is_named(path, name) {
            Box::new(Lines::<gemini::Chat>::new(path, self.started_ms))
        } else if claude::is_named(path, name) {
            Box::new(Lines::<claude::Session>::new(path, self.started_ms))
        } else if pi::is_named(path, name) {
            Box::new(Lines::<pi::Session>::new(path, self.started_ms))
        } else if mini::is_named(name) {
            Box::new(mini::Trajectory::default())
        } else if opencode::is_named(path, name) {
            Box::new(opencode::Database::new(&self.workspace, self.started_ms))
        } else {
            return None;
        })
    }

    fn look_into_candidates(&mut self, feed: &Feed) {
        for path in std::mem::take(&mut self.candidates) {
            let head = head(&path).unwrap_or_default();
            if head.is_empty() {
                self.candidates.push_back(path);
            } else if mini::opens_with(&head) {
                self.follow(path, Box::new(mini::Trajectory::default()), feed);
            } else if pi::opens_with(&head) {
                let reader = Lines::<pi::Session>::new(&path, self.started_ms);
                self.follow(path, Box::new(reader), feed);
            }
        }
    }
}

/// The first bytes of a file, without white space.
fn head(path: &Path) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    open(path)?.take(128).read_to_end(&mut head)?;
    head.retain(|byte| !byte.is_ascii_whitespace());
    Ok(head)
}

/// Opens a regular file. Anything else, such as a FIFO, is not the meter's to read.
fn open(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::NotFound.into());
    }
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

fn epoch_ms(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// Differs once a file has been written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Version {
    inode: u64,
    length: u64,
    modified: (i64, i64),
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        Self { inode: metadata.ino(), length: metadata.len(), modified }
    }
}
