//! mini-swe-agent: one JSON document, written whole after each step.

use std::fs;
use std::io::{self, BufReader};
use std::path::Path;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Reader, Sink, Version, open};
use crate::reply::Reply;

const SIZE_LIMIT: u64 = 256 << 20;

pub fn is_named(name: &str) -> bool {
    name.ends_with(".traj.json")
}

pub fn opens_with(head: &[u8]) -> bool {
    head.starts_with(br#"{"info":{"model_stats":"#)
}

#[derive(Default)]
pub struct Trajectory {
    seen: Version,
    /// A second `mini` in the run starts the same file afresh, and so has another first turn.
    first: Option<Turn>,
    counted: usize,
}

#[derive(Deserialize)]
struct Document {
    messages: Vec<Message>,
}

/// Keeps only a message's usage and words, so that the document is never in memory whole.
struct Message(Option<Turn>);

#[derive(Clone, PartialEq)]
struct Turn {
    reply: Reply,
    at_ms: Option<i64>,
    words: Value,
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let message = Value::deserialize(deserializer)?;
        let extra = &message["extra"];
        // With the Responses API, the message is the response itself.
        let reply = Reply::from_api(&extra["response"]).or_else(|| Reply::from_api(&message));
        Ok(Self(reply.map(|reply| Turn {
            reply: Reply { stated_cost: extra["cost"].as_f64(), ..reply },
            at_ms: extra["timestamp"].as_f64().map(|seconds| (seconds * 1000.0) as i64),
            words: message.get("output").unwrap_or(&message["content"]).clone(),
        })))
    }
}

impl Reader for Trajectory {
    fn read(&mut self, path: &Path, sink: &mut Sink) -> io::Result<()> {
        let version = Version::of(&fs::metadata(path)?);
        if version == self.seen {
            return Ok(());
        }
        self.seen = version;
        if version.length > SIZE_LIMIT {
            return Err(io::Error::other(format!("it is over {} MiB", SIZE_LIMIT >> 20)));
        }
        let document: Document = match serde_json::from_reader(BufReader::new(open(path)?)) {
            Ok(document) => document,
            Err(error)
                if fs::metadata(path).is_ok_and(|now| Version::of(&now) == version)
                    && !error.is_eof() =>
            {
                return Err(io::Error::other("it is not a trajectory that edward knows"));
            }
            // Half written: it is read again once it has changed.
            Err(_) => return Ok(()),
        };
        let turns: Vec<Turn> = document.messages.into_iter().filter_map(|found| found.0).collect();
        if turns.first() != self.first.as_ref() {
            (self.first, self.counted) = (turns.first().cloned(), 0);
        }
        for turn in turns.into_iter().skip(self.counted) {
            self.counted += 1;
            sink.record(turn.at_ms, false);
            sink.reply(turn.reply);
            sink.said(&turn.words);
        }
        Ok(())
    }
}
