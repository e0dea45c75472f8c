//! opencode: one SQLite file for all of a user's sessions, live ones outside this run included.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use rusqlite::{Connection, OpenFlags, Row};
use serde_json::Value;

use super::{Reader, Sink, Version, epoch_ms};
use crate::reply::{self, Reply, Tokens, count};

/// A part is stored before it is complete, so the latest ones are looked at again.
const LOOK_BACK_MS: i64 = 60_000;
/// A commit shows a little after its write, so a log this fresh is read though unchanged.
const SETTLING_MS: i64 = 1000;
/// Failures in a row after which the file is unreadable, not merely busy or still empty.
const PATIENCE: u32 = 200;

const NEWEST_PARTS: &str = "SELECT rowid, time_created FROM part ORDER BY rowid DESC";
const PART: &str = "
    SELECT part.data, message.data, session.directory, session.time_created, session.id
    FROM part JOIN message ON message.id = part.message_id
    JOIN session ON session.id = part.session_id WHERE part.rowid = ?1";

/// `OPENCODE_DB` can give the file in opencode's own folder any name.
pub fn is_named(path: &Path, name: &str) -> bool {
    let is_in_own_folder = path.parent().is_some_and(|folder| folder.ends_with("share/opencode"));
    (name.starts_with("opencode") || is_in_own_folder) && name.ends_with(".db")
}

pub struct Database {
    workspace: PathBuf,
    started_ms: i64,
    seen: Version,
    failures: u32,
    /// The time and row of each part that has been dealt with, as far back as is looked.
    done: BTreeSet<(i64, i64)>,
    has_session_in_workspace: bool,
}

impl Reader for Database {
    fn read(&mut self, path: &Path, sink: &mut Sink) -> io::Result<()> {
        let log = fs::metadata(path.with_extension("db-wal"));
        let has_log = log.is_ok();
        let metadata = log.or_else(|_| fs::metadata(path))?;
        let (version, modified_ms) = (Version::of(&metadata), epoch_ms(metadata.modified()?));
        // Until opencode has written, a reader's lock could get in the way of its start.
        if version == self.seen || version.length == 0 || modified_ms < self.started_ms - 10 {
            return Ok(());
        }
        match connect(path, has_log).and_then(|database| self.read_parts(&database, sink)) {
            Ok(()) => self.failures = 0,
            Err(error) => {
                self.failures = self.failures.saturating_add(1);
                return if self.failures == PATIENCE {
                    Err(io::Error::other(error))
                } else {
                    Ok(())
                };
            }
        }
        if epoch_ms(SystemTime::now()) - modified_ms > SETTLING_MS {
            self.seen = version;
        }
        Ok(())
    }
}

impl Database {
    pub fn new(workspace: &Path, started_ms: i64) -> Self {
        Self {
            workspace: workspace.to_owned(),
            started_ms,
            seen: Version::default(),
            failures: 0,
            done: BTreeSet::new(),
            has_session_in_workspace: false,
        }
    }

    fn read_parts(&mut self, database: &Connection, sink: &mut Sink) -> rusqlite::Result<()> {
        let newest_ms = self.done.last().map_or(0, |&(at_ms, _)| at_ms);
        let since_ms = self.started_ms.max(newest_ms.saturating_sub(LOOK_BACK_MS));
        self.done = self.done.split_off(&(since_ms, i64::MIN));

        let mut fresh = Vec::new();
        let mut newest_first = database.prepare(NEWEST_PARTS)?;
        for part in newest_first.query_map([], |row| Ok((row.get(1)?, row.get(0)?)))? {
            let part: (i64, i64) = part?;
            if part.0 < since_ms {
                break;
            } else if !self.done.contains(&part) {
                fresh.push(part);
            }
        }
        let mut select = database.prepare(PART)?;
        for (at_ms, rowid) in fresh.into_iter().rev() {
            sink.record(Some(at_ms), false);
            if let Some(row) = select.query([rowid])?.next()?
                && self.take_part(row, sink)?
            {
                self.done.insert((at_ms, rowid));
            }
        }
        Ok(())
    }

    /// Returns whether the part was complete.
    fn take_part(&mut self, row: &Row, sink: &mut Sink) -> rusqlite::Result<bool> {
        if !self.is_this_runs(Path::new(row.get_ref(2)?.as_str()?), row.get(3)?) {
            return Ok(true);
        }
        let json = |column| -> rusqlite::Result<Value> {
            Ok(serde_json::from_slice(row.get_ref(column)?.as_bytes()?).unwrap_or_default())
        };
        let part = json(0)?;
        match part["type"].as_str() {
            Some("tool") if part["state"]["status"] == "pending" => return Ok(false),
            Some("tool") => sink.tool_call(&part["tool"], &part["state"]["input"]),
            Some("text") if json(1)?["role"] == "assistant" => {
                if part["time"]["end"].is_null() {
                    return Ok(false);
                }
                if part["time"]["end"].as_i64() >= Some(self.started_ms) {
                    sink.said(&part["text"]);
                }
            }
            Some("step-finish") => {
                let message = json(1)?;
                // A forked session copies old messages into new rows.
                if message["time"]["created"].as_i64().is_none_or(|at_ms| at_ms >= self.started_ms)
                {
                    sink.conversation(row.get_ref(4)?.as_bytes()?);
                    sink.reply(step_reply(&part, &message));
                }
            }
            _ => {}
        }
        Ok(true)
    }

    /// No row names its process. A session in the workspace is the run's; failing any, so is a
    /// new one elsewhere, which a wrapper script that changes directory would start.
    fn is_this_runs(&mut self, directory: &Path, created_ms: i64) -> bool {
        let is_in_workspace = directory.starts_with(&self.workspace);
        self.has_session_in_workspace |= is_in_workspace;
        is_in_workspace || (!self.has_session_in_workspace && created_ms >= self.started_ms)
    }
}

fn step_reply(part: &Value, message: &Value) -> Reply {
    let tokens = &part["tokens"];
    Reply {
        id: None,
        model: reply::name(&message["modelID"]).unwrap_or_default(),
        tokens: Tokens {
            input: count(&tokens["input"]),
            cached_input: count(&tokens["cache"]["read"]),
            cache_write: count(&tokens["cache"]["write"]),
            hour_cache_write: 0,
            output: count(&tokens["output"]).saturating_add(count(&tokens["reasoning"])),
        },
        stated_cost: part["cost"].as_f64(),
        ..Reply::default()
    }
}

/// With no write-ahead log nobody has the file open, and `immutable` reads it with no lock
/// taken and no side file made.
fn connect(path: &Path, has_log: bool) -> rusqlite::Result<Connection> {
    let mut uri = String::from("file:");
    for byte in path.as_os_str().as_bytes() {
        let _ = write!(uri, "%{byte:02x}");
    }
    uri.push_str(if has_log { "" } else { "?immutable=1" });
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(uri, flags)?;
    // The writer may be paused, and stay so.
    database.busy_timeout(Duration::ZERO)?;
    Ok(database)
}
