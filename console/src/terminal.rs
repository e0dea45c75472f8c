//! edward's own words, on stderr.
//!
//! During a run they go through a thread of their own, so that a stderr which nobody reads holds
//! nothing up.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::thread;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use crossbeam_channel::{Sender, bounded};
use edward_core::{mask, text};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const QUEUED_LINES: usize = 1024;
const SHORT_LINE_BYTES: usize = 256;
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const HEADING: Style = Style::new().bold();

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verbosity {
    Silent,
    Info,
    Debug,
}

enum Message {
    Text(Vec<u8>),
    Flush(Sender<()>),
}

static VERBOSITY: OnceLock<Verbosity> = OnceLock::new();
static DETACHED: AtomicBool = AtomicBool::new(false);
static HAS_STDERR_ALONE: AtomicBool = AtomicBool::new(false);
static QUEUE: OnceLock<Sender<Message>> = OnceLock::new();
static COLOURED: LazyLock<bool> =
    LazyLock::new(|| anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never);

/// Reads `EDWARD_VERBOSITY`, and sends tracing's events to stderr.
pub fn start_logging() {
    let wanted = std::env::var("EDWARD_VERBOSITY").unwrap_or_default();
    let verbosity = match wanted.trim().to_ascii_lowercase().as_str() {
        "silent" => Verbosity::Silent,
        "debug" => Verbosity::Debug,
        "info" | "" => Verbosity::Info,
        _ => {
            warn(&format!("EDWARD_VERBOSITY is silent, info or debug, not `{wanted}`; using info"));
            Verbosity::Info
        }
    };
    VERBOSITY.get_or_init(|| verbosity);
    let shown = match verbosity {
        Verbosity::Silent => Targets::new(),
        Verbosity::Info => Targets::new().with_target("edward", Level::INFO),
        Verbosity::Debug => {
            Targets::new().with_target("edward", Level::DEBUG).with_default(Level::WARN)
        }
    };
    let is_debug = verbosity == Verbosity::Debug;
    let lines = tracing_subscriber::fmt::layer().without_time().with_writer(|| LogWriter);
    let lines = lines.with_level(is_debug).with_target(is_debug);
    // Only a second subscriber could make this fail.
    let _ = tracing_subscriber::registry().with(shown).with(lines).try_init();
}

/// From here on no write to stderr blocks. Call it once threads may be started.
pub fn detach() {
    DETACHED.store(true, Ordering::Relaxed);
}

/// The tree is gone, so room seen in stderr stays there, and a line that fits needs no thread.
pub fn tree_ended() {
    HAS_STDERR_ALONE.store(true, Ordering::Relaxed);
}

/// Waits for what is queued, but not for ever.
pub fn flush() {
    let Some(queue) = QUEUE.get() else { return };
    let (done, wait) = bounded(1);
    if queue.send_timeout(Message::Flush(done), FLUSH_PATIENCE).is_ok() {
        let _ = wait.recv_timeout(FLUSH_PATIENCE);
    }
}

pub fn say(message: &str) {
    unless_silent(HEADING, message);
}

pub fn warn(message: &str) {
    unless_silent(CAUTION, message);
}

/// Said at every verbosity.
pub fn insist(message: &str) {
    print_line(BAD, message);
}

/// An error may run over several lines, such as a quotation from a policy file.
pub fn print_error(message: &str) {
    let mut lines = message.lines();
    insist(lines.next().unwrap_or_default());
    for line in lines {
        write(format!("{}\n", text::printable(&mask::secrets(line))).into_bytes());
    }
}

fn unless_silent(style: Style, message: &str) {
    if VERBOSITY.get() != Some(&Verbosity::Silent) {
        print_line(style, message);
    }
}

fn print_line(style: Style, message: &str) {
    let style = if *COLOURED { style } else { Style::new() };
    let message = mask::secrets(message);
    write(format!("{style}edward:{style:#} {}\n", text::printable(&message)).into_bytes());
}

fn write(bytes: Vec<u8>) {
    // There is nowhere left to report that stderr is closed or full.
    if DETACHED.load(Ordering::Relaxed) && !fits_at_once(&bytes) {
        let _ = QUEUE.get_or_init(start_writer).try_send(Message::Text(bytes));
    } else {
        let _ = io::stderr().write_all(&bytes);
    }
}

fn fits_at_once(bytes: &[u8]) -> bool {
    let has_room = || {
        let stderr = io::stderr();
        poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1)
    };
    HAS_STDERR_ALONE.load(Ordering::Relaxed)
        && QUEUE.get().is_none()
        && bytes.len() <= SHORT_LINE_BYTES
        && has_room()
}

fn start_writer() -> Sender<Message> {
    let (queue, messages) = bounded(QUEUED_LINES);
    let _ = thread::Builder::new().name("stderr".into()).spawn(move || {
        for message in messages {
            match message {
                Message::Text(bytes) => drop(io::stderr().write_all(&bytes)),
                Message::Flush(done) => drop(done.send(())),
            }
        }
    });
    queue
}

struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        print_line(Style::new(), String::from_utf8_lossy(event).trim());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
