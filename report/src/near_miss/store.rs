//! The store: a file for each verdict, and a log of the near misses that people record.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use edward_core::{mask, text};
use edward_ledger::Home;
use edward_policy::rules::{Category, Level, Report, Verdict};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;
const EVENTS: &str = "events";
const LOG: &str = "near-miss-log.jsonl";
const REPORT: &str = "redline-report.md";
const MAX_TEXT_BYTES: usize = 4096;
const MAX_RECORD_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Check,
    Scan,
    Hook,
    Record,
    Run,
}

/// One verdict.
#[derive(Serialize, Deserialize)]
pub struct Event {
    pub version: u32,
    pub timestamp: Timestamp,
    pub source: Source,
    pub verdict: Verdict,
    pub input: String,
    pub hits: Vec<EventHit>,
}

#[derive(Serialize, Deserialize)]
pub struct EventHit {
    pub rule_id: String,
    pub category: Category,
    pub level: Level,
}

/// A line of the log.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub version: u32,
    pub timestamp: Timestamp,
    pub level: Level,
    pub category: String,
    pub action: String,
    pub outcome: Option<String>,
    pub rule_id: Option<String>,
    pub note: Option<String>,
}

/// Text as it may be kept: short, and with no secret.
pub fn stored_text(text: &str) -> String {
    let masked = mask::secrets(&text[..text.floor_char_boundary(4 * MAX_TEXT_BYTES)]);
    text::clip(&masked, MAX_TEXT_BYTES).into_owned()
}

pub struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn locate(chosen: Option<&Path>) -> anyhow::Result<Self> {
        let folder = match chosen {
            Some(folder) => folder.to_owned(),
            None => Home::locate()?.path().join("near-misses"),
        };
        Ok(Self { folder })
    }

    pub fn add_event(&self, source: Source, input: &str, report: &Report) -> anyhow::Result<()> {
        let hits = report.distinct_hits().into_iter().map(|hit| EventHit {
            rule_id: hit.rule_id.clone(),
            category: hit.category,
            level: hit.level,
        });
        let event = Event {
            version: VERSION,
            timestamp: Timestamp::now(),
            source,
            verdict: report.verdict,
            input: stored_text(input),
            hits: hits.collect(),
        };
        self.write_in(&self.folder.join(EVENTS), |folder| {
            // A name is random, and never replaces another. It ends in .json once the file is whole.
            let prefix = event.timestamp.strftime("%Y%m%dT%H%M%SZ-").to_string();
            let mut file =
                tempfile::Builder::new().prefix(&prefix).rand_bytes(12).tempfile_in(folder)?;
            file.write_all(&json_line(&event)?)?;
            let path = file.path().with_extension("json");
            file.persist(path).map(drop).map_err(io::Error::from)
        })
    }

    pub fn append(&self, entry: &Entry) -> anyhow::Result<PathBuf> {
        self.write_in(&self.folder, |folder| {
            let path = folder.join(LOG);
            let mut log =
                File::options().read(true).append(true).create(true).mode(0o600).open(&path)?;
            log.lock()?;
            // After a crash or an edit the last line may lack its end, and must not swallow this one.
            let (mut last, length) = ([b'\n'], log.metadata()?.len());
            log.read_at(&mut last, length.saturating_sub(1))?;
            let separator: &[u8] = if last == *b"\n" { b"" } else { b"\n" };
            log.write_all(&[separator, &json_line(entry)?].concat())?;
            log.sync_data().map(|()| path)
        })
    }

    pub fn save_report(&self, page: &str) -> anyhow::Result<PathBuf> {
        self.write_in(&self.folder, |folder| {
            let (mut file, path) = (tempfile::NamedTempFile::new_in(folder)?, folder.join(REPORT));
            file.write_all(page.as_bytes())?;
            file.persist(&path)?;
            Ok(path)
        })
    }

    fn write_in<T>(
        &self,
        folder: &Path,
        write: impl FnOnce(&Path) -> io::Result<T>,
    ) -> anyhow::Result<T> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.and_then(|()| write(folder)).with_context(|| {
            format!("cannot write to {} (choose another folder with --store)", text::path(folder))
        })
    }

    /// Each event, or `None` for a file that is damaged.
    pub fn events(&self) -> anyhow::Result<impl Iterator<Item = Option<Event>>> {
        let folder = self.folder.join(EVENTS);
        let entries = if_present(fs::read_dir(&folder), &folder)?.into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        Ok(paths.filter(|path| path.extension() == Some("json".as_ref())).map(|path| {
            let mut bytes = Vec::new();
            File::open(path).ok()?.take(MAX_RECORD_BYTES).read_to_end(&mut bytes).ok()?;
            parse(&bytes)
        }))
    }

    /// Each entry of the log, or `None` for a line that is damaged.
    pub fn entries(&self) -> anyhow::Result<impl Iterator<Item = Option<Entry>>> {
        let path = self.folder.join(LOG);
        let log = if_present(File::open(&path), &path)?.into_iter();
        let lines = log.flat_map(|log| BufReader::new(log).split(b'\n').map_while(Result::ok));
        Ok(lines.filter(|line| !line.trim_ascii().is_empty()).map(|line| parse(&line)))
    }
}

fn json_line(record: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(record)?;
    line.push(b'\n');
    Ok(line)
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let value: serde_json::Value = serde_json::from_str(&text::decode(bytes)).ok()?;
    (value["version"] == VERSION).then(|| serde_json::from_value(value).ok())?
}

fn if_present<T>(opened: io::Result<T>, path: &Path) -> anyhow::Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).with_context(|| format!("cannot read {}", text::path(path))),
    }
}
