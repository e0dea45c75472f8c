//! Reads usage from a reply's bytes, be they one JSON object or server-sent events.

use std::io::{self, Write};
use std::mem;

use flate2::write::GzDecoder;
use serde_json::Value;

use super::calls::{self, Calls};
use crate::Feed;
use crate::reply::Reply;
use crate::words::{self, Streamed};

/// The most that is held of a JSON reply, or of one event.
const BUFFER_LIMIT: usize = 16 << 20;

/// An event with none of these says nothing of usage.
const MARKS: [&str; 2] = ["\"usage\"", "\"message_stop\""];

const NO_USAGE: &str = "a model's reply through the proxy gave no usage, so its tokens are not \
    counted; a streamed Chat Completions request must set stream_options.include_usage";

pub enum Tap {
    Plain(Box<Scanner>),
    /// For a server that compresses though it was asked not to.
    Gzip(Box<GzDecoder<Scanner>>),
}

impl Tap {
    pub fn new(feed: Feed, owes_usage: bool, is_gzip: bool) -> Self {
        let scanner = Scanner {
            feed,
            owes_usage,
            is_json: None,
            buffer: Vec::new(),
            reply: None,
            calls: Calls::default(),
            words: Streamed::default(),
        };
        if is_gzip {
            Self::Gzip(Box::new(GzDecoder::new(scanner)))
        } else {
            Self::Plain(Box::new(scanner))
        }
    }

    pub fn take(&mut self, bytes: &[u8]) {
        // A reply that cannot be read ends as one with no usage.
        let _ = match self {
            Self::Plain(scanner) => scanner.write_all(bytes),
            Self::Gzip(decoder) => decoder.write_all(bytes).and_then(|()| decoder.flush()),
        };
    }

    /// The reply is whole.
    pub fn finish(mut self) {
        let scanner = match &mut self {
            Self::Plain(scanner) => &mut **scanner,
            Self::Gzip(decoder) => decoder.get_mut(),
        };
        scanner.take_buffer();
        scanner.end();
    }
}

pub struct Scanner {
    feed: Feed,
    owes_usage: bool,
    /// Told by the first byte, since servers mislabel their replies.
    is_json: Option<bool>,
    buffer: Vec<u8>,
    reply: Option<Reply>,
    calls: Calls,
    words: Streamed,
}

impl Write for Scanner {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_json = self.is_json.or(bytes.trim_ascii_start().first().map(|&byte| byte == b'{'));
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.buffer.len() + piece.len() <= BUFFER_LIMIT {
                self.buffer.extend_from_slice(piece);
            }
            if self.is_json != Some(true) && piece.ends_with(b"\n") {
                self.take_buffer();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Scanner {
    fn take_buffer(&mut self) {
        let buffer = mem::take(&mut self.buffer);
        let text = String::from_utf8_lossy(&buffer);
        let data =
            if self.is_json == Some(true) { Some(&*text) } else { text.strip_prefix("data:") };
        match data.map(str::trim) {
            Some("[DONE]") => self.end(),
            Some(data)
                if MARKS
                    .iter()
                    .chain(&calls::MARKS)
                    .chain(&words::MARKS)
                    .any(|mark| data.contains(mark)) =>
            {
                self.take_event(&serde_json::from_str(data).unwrap_or_default());
            }
            _ => {}
        }
    }

    fn take_event(&mut self, event: &Value) {
        self.calls.take_event(event);
        self.words.take_event(event);
        let found = [event, &event["message"], &event["response"]].into_iter();
        if let Some(later) = found.filter_map(Reply::from_api).next() {
            match &mut self.reply {
                Some(reply) => reply.update(later),
                None => self.reply = Some(later),
            }
        }
        let last_events = ["message_stop", "response.completed", "response.incomplete"];
        if last_events.iter().any(|&name| event["type"] == name) {
            self.end();
        }
    }

    fn end(&mut self) {
        let owed = mem::take(&mut self.owes_usage);
        let mut book = self.feed.book();
        match self.reply.take() {
            Some(reply) => book.add(reply, None),
            None if owed => book.warn("METER-NO-USAGE", NO_USAGE.to_owned()),
            None => {}
        }
        let calls = mem::take(&mut self.calls);
        let said = mem::take(&mut self.words).into_observation();
        if !book.has_transcript {
            said.into_iter()
                .chain(calls.into_observations())
                .for_each(|call| book.add_tool_call(call));
        }
    }
}

impl Drop for Scanner {
    /// A reply that was cut short is still billed for what it has shown.
    fn drop(&mut self) {
        self.owes_usage = false;
        self.end();
    }
}
