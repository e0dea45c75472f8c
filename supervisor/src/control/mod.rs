//! Controls a live run from outside: one request and one reply, each a line of JSON, over a
//! socket in the run's folder.

pub mod amount;
pub mod client;
mod peer;
mod row;
mod server;
mod status;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

pub use peer::Peer;
pub use row::Row;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use server::{Request, Server};
pub use status::{Paused, Status};

pub const SOCKET: &str = "control.sock";
const MESSAGE_LIMIT: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Pause,
    /// `deny` refuses a held call where a plain resume would approve it.
    Resume {
        deny: bool,
        raise: Raise,
    },
    Cancel,
}

/// New limits for the whole run. A budget that is left out stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Raise {
    pub max_tokens: Option<u64>,
    pub max_cost_micro_usd: Option<u64>,
    pub max_time_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Question {
    Status,
    Order(Order),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Status(Status),
    Done(String),
    /// The order does not apply, as with a resume of a run that is not paused.
    Declined(String),
    Forbidden(String),
}

/// Calls `act` with a short name for the socket. A socket's address holds 108 bytes, and the
/// state folder's path may be longer.
fn at_socket<T>(folder: &Path, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    act(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into())
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)
}

fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(MESSAGE_LIMIT)).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
