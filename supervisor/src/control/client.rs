//! The commands' end of the socket.

use std::io::{self, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use edward_console::exit;
use edward_core::text;
use edward_host::workspace;
use edward_ledger::{Home, Liveness, Run};

use super::{Order, Question, Reply, Status, at_socket, receive, send};

const STATUS_TIMEOUT: Duration = Duration::from_secs(1);
const ORDER_TIMEOUT: Duration = Duration::from_secs(60);
/// A run is listed a moment before it listens, and a moment after.
const SOCKET_WAIT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

/// The run that a command's `RUN` argument names.
pub fn find(wanted: Option<&str>) -> Result<Run> {
    // A named run can be found from a folder that no longer exists.
    let workspace = if wanted.is_some() { Default::default() } else { workspace::current()? };
    Ok(Home::locate()?.find_run(wanted, &workspace)?)
}

/// Asks a live run, and falls back on what was last saved.
pub fn status(run: &Run) -> Status {
    if run.liveness == Liveness::Live
        && let Ok(stream) = at_socket(&run.folder, UnixStream::connect)
        && let Ok(Reply::Status(status)) = ask(&stream, &Question::Status, STATUS_TIMEOUT)
    {
        return status;
    }
    Status::load(&run.folder).unwrap_or_default()
}

/// Returns the supervisor's answer, once the order has taken effect.
pub fn give(run: &Run, order: Order) -> Result<String> {
    let id = &run.id;
    match ask(&connect(run)?, &Question::Order(order), ORDER_TIMEOUT) {
        Ok(Reply::Done(sentence)) => Ok(sentence),
        Ok(Reply::Declined(reason) | Reply::Forbidden(reason)) => {
            Err(exit::usage(format!("run {id}: {}", text::printable(&reason))))
        }
        Err(error) if error.kind() == ErrorKind::WouldBlock => Err(anyhow!(
            "run {id} did not answer within {} s; if its edward was suspended with Ctrl-Z, \
             continue it, and it will carry this out",
            ORDER_TIMEOUT.as_secs()
        )),
        Ok(Reply::Status(_)) | Err(_) => {
            wait_until_over(run, SOCKET_WAIT);
            ensure_live(run)?;
            Err(anyhow!("run {id} gave no answer; `edward ps` shows how it stands"))
        }
    }
}

pub fn print(run: &Run, sentence: &str) -> io::Result<()> {
    writeln!(anstream::stdout(), "run {}: {}", run.id, text::printable(sentence))
}

/// Returns whether the run ended in time.
pub fn wait_until_over(run: &Run, limit: Duration) -> bool {
    let deadline = Instant::now() + limit;
    while Run::open(&run.folder).is_ok_and(|now| now.liveness == Liveness::Live) {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(POLL);
    }
    true
}

fn connect(run: &Run) -> Result<UnixStream> {
    let deadline = Instant::now() + SOCKET_WAIT;
    loop {
        ensure_live(run)?;
        match at_socket(&run.folder, UnixStream::connect) {
            Ok(stream) => return Ok(stream),
            Err(error) if Instant::now() >= deadline => {
                let id = &run.id;
                return Err(anyhow!(
                    "cannot reach run {id} ({error}); send its edward SIGTERM to end it"
                ));
            }
            Err(_) => thread::sleep(POLL),
        }
    }
}

fn ensure_live(run: &Run) -> Result<()> {
    let id = &run.id;
    let problem = match Run::open(&run.folder)?.liveness {
        Liveness::Live => return Ok(()),
        Liveness::Finished => "has finished",
        Liveness::Lost => "is lost: its supervisor died, and its processes with it",
    };
    Err(exit::usage(format!("run {id} {problem}; `edward audit {id}` shows what it did")))
}

fn ask(stream: &UnixStream, question: &Question, timeout: Duration) -> io::Result<Reply> {
    stream.set_read_timeout(Some(timeout))?;
    // A supervisor that refuses the caller says so and hangs up without reading.
    let _ = send(stream, question);
    receive(stream)
}
