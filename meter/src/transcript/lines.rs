//! Follows a JSON Lines file as it grows.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::Value;

use super::{Reader, Sink, Version, epoch_ms, open};

/// A longer line holds an image or a tool's output, never a model's reply.
const LINE_LIMIT: u64 = 8 << 20;
/// How much of a resumed transcript's past is read: it can name the model in use, and the run's
/// first records may be there by the time that the file is noticed.
const LOOK_BACK: u64 = 8 << 20;
/// File times come from a clock that moves once a tick.
const CLOCK_TICK_MS: i64 = 10;

pub trait Format: Default + Send {
    /// A line with none of these is not parsed.
    const MARKS: &[&str];

    fn line(&mut self, line: &Value, sink: &mut Sink);
}

#[derive(Default)]
pub struct Lines<F> {
    format: F,
    seen: Version,
    offset: u64,
    /// The length of the file when it was noticed, if it is older than the run.
    found_length: u64,
    in_long_line: bool,
    latest_ms: Option<i64>,
    /// Records up to this time were counted before the file was rewritten.
    counted_until_ms: Option<i64>,
}

impl<F: Format> Lines<F> {
    pub fn new(path: &Path, started_ms: i64) -> Self {
        let is_older = |metadata: &fs::Metadata| {
            metadata.created().ok().is_none_or(|born| epoch_ms(born) < started_ms - CLOCK_TICK_MS)
        };
        let found_length = fs::metadata(path).ok().filter(is_older).map_or(0, |found| found.len());
        Self { found_length, offset: found_length.saturating_sub(LOOK_BACK), ..Self::default() }
    }

    fn take_line(&mut self, line: &[u8], sink: &mut Sink) {
        let line = edward_core::text::decode(line);
        if !F::MARKS.iter().any(|mark| line.contains(mark)) {
            return;
        }
        let Some(line) = parse(&line) else { return };
        let time = line["timestamp"].as_str().and_then(|text| text.parse::<jiff::Timestamp>().ok());
        let at_ms = time.map(|time| time.as_millisecond());
        if at_ms.is_some() && at_ms <= self.counted_until_ms {
            return;
        }
        self.latest_ms = self.latest_ms.max(at_ms);
        sink.record(at_ms, self.offset < self.found_length);
        self.format.line(&line, sink);
    }
}

impl<F: Format> Reader for Lines<F> {
    fn read(&mut self, path: &Path, sink: &mut Sink) -> io::Result<()> {
        let version = Version::of(&fs::metadata(path)?);
        if version == self.seen {
            return Ok(());
        }
        let is_replaced = self.seen.inode != 0 && self.seen.inode != version.inode;
        if is_replaced || version.length < self.offset {
            let latest_ms = self.latest_ms;
            *self = Self { latest_ms, counted_until_ms: latest_ms, ..Self::default() };
        }
        let mut file = open(path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        let mut rest = BufReader::new(file.take(version.length - self.offset));
        let mut line = Vec::new();
        loop {
            line.clear();
            let length = rest.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut line)? as u64;
            let is_ended = line.ends_with(b"\n");
            if length == 0 {
                break;
            } else if self.in_long_line || (length == LINE_LIMIT && !is_ended) {
                self.in_long_line = !is_ended;
            } else if is_ended || serde_json::from_slice::<serde::de::IgnoredAny>(&line).is_ok() {
                self.take_line(&line, sink);
            } else {
                break; // Half written: it is read again once it has grown.
            }
            self.offset += length;
        }
        self.seen = version;
        Ok(())
    }
}

/// JavaScript writes half a surrogate pair where it cuts a string, which serde refuses.
pub fn parse(line: &str) -> Option<Value> {
    let without_surrogates = || line.replace("\\ud", "\\u0").replace("\\uD", "\\u0");
    serde_json::from_str(line).or_else(|_| serde_json::from_str(&without_surrogates())).ok()
}
