//! Gemini CLI's telemetry file, the only place where it records the usage of its side calls: picking
//! a model, compacting, checking for loops, and web search and fetch.
//!
//! The file is edward's own. It holds indented JSON objects, which are erased once they are read.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use edward_core::observation::Usage;
use rustix::fs::{FallocateFlags, fallocate};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{gemini, lines};
use crate::Feed;
use crate::book::Book;
use crate::reply::{self, Reply};

/// A longer record holds metrics, never a reply's usage.
const RECORD_LIMIT: usize = 8 << 20;
const ESTIMATE_LIMIT: usize = 64;
const RESPONSE: &str = "gemini_cli.api_response";
/// Replies in any other role are in a chat's transcript, which is written sooner.
const SIDE_ROLE: &str = "utility_";
const COMPACTION_ROLE: &str = "utility_compressor";

pub struct GeminiTelemetry {
    file: NamedTempFile,
    offset: u64,
    /// As much of a record as has been written.
    record: Vec<u8>,
}

/// Pairs each estimated request of a compaction with its real usage, whichever is read first.
#[derive(Default)]
pub struct Compactions {
    estimates: VecDeque<Usage>,
    reported: usize,
}

impl GeminiTelemetry {
    /// Makes the file, which goes when this is dropped. Fails where it could not be kept small.
    pub fn create(temporary_folder: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let file = builder.prefix("gemini-usage-").suffix(".log").tempfile_in(temporary_folder)?;
        let telemetry = Self { file, offset: 0, record: Vec::new() };
        telemetry.erase(1)?;
        Ok(telemetry)
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// These outrank Gemini CLI's settings. With a file named, it sends telemetry nowhere.
    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        let settings = [
            ("ENABLED", "true".as_ref()),
            ("TARGET", "local".as_ref()),
            ("LOG_PROMPTS", "false".as_ref()),
            ("OUTFILE", self.path().as_os_str()),
        ];
        settings
            .map(|(name, value)| (format!("GEMINI_TELEMETRY_{name}").into(), value.into()))
            .into()
    }

    pub(super) fn read(&mut self, feed: &Feed, compactions: &mut Compactions) -> io::Result<()> {
        let mut file = self.file.as_file();
        let unread = file.metadata()?.len().saturating_sub(self.offset);
        if unread == 0 {
            return Ok(());
        }
        file.seek(SeekFrom::Start(self.offset))?;
        let mut rest = BufReader::new(file.take(unread));
        while let length @ 1.. =
            rest.by_ref().take(RECORD_LIMIT as u64).read_until(b'\n', &mut self.record)?
        {
            self.offset += length as u64;
            if self.record.ends_with(b"\n}\n") {
                if let Some((reply, is_compaction)) = side_reply(&self.record) {
                    let replaced = is_compaction.then(|| compactions.report()).flatten();
                    feed.book().restate(replaced.unwrap_or_default(), &[reply]);
                }
                self.record.clear();
            } else if self.record.len() >= RECORD_LIMIT {
                // Only the last line break is needed, to find where the record ends.
                self.record.drain(..self.record.len() - 1);
            }
        }
        self.erase(self.offset)
    }

    /// A hole frees the disk and, unlike truncation, loses nothing that is being appended.
    fn erase(&self, length: u64) -> io::Result<()> {
        Ok(fallocate(
            &self.file,
            FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
            0,
            length,
        )?)
    }
}

impl Compactions {
    /// Telemetry comes up to a second late, or not at all, so an estimate counts until then.
    pub fn estimate(&mut self, book: &mut Book, reply: Reply) {
        if let Some(left) = self.reported.checked_sub(1) {
            self.reported = left;
            return;
        }
        self.estimates.truncate(ESTIMATE_LIMIT - 1);
        self.estimates.push_back(book.restate(Usage::default(), &[reply]));
    }

    /// Notes a real request, and gives the estimate that it replaces.
    fn report(&mut self) -> Option<Usage> {
        let estimate = self.estimates.pop_front();
        self.reported += usize::from(estimate.is_none());
        estimate
    }
}

/// The reply that a record reports, and whether it is part of a compaction.
fn side_reply(record: &[u8]) -> Option<(Reply, bool)> {
    let text = Some(String::from_utf8_lossy(record)).filter(|text| text.contains(RESPONSE))?;
    let record: Value = lines::parse(&text)?;
    let event = Some(&record["attributes"]).filter(|event| event["event.name"] == RESPONSE)?;
    let role = event["role"].as_str().filter(|role| role.starts_with(SIDE_ROLE))?;
    let counts = ["input", "cached_content", "tool", "output", "thoughts"]
        .map(|kind| &event[format!("{kind}_token_count")]);
    let model = reply::name(&event["model"]).unwrap_or_default();
    Some((
        Reply { model, tokens: gemini::tokens(counts), ..Reply::default() },
        role == COMPACTION_ROLE,
    ))
}
