//! Carries a connection's bytes both ways, past a [`Tap`] that may hold, replace or answer them.

use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown, sockopt};

const READ_BYTES: usize = 256 << 10;
/// Past this much unsent, the side that it came from is not read.
const BACKLOG_BYTES: usize = 256 << 10;
/// The same for a client that does not read what the tap answers it.
const ANSWERS_BYTES: usize = 16 << 20;
/// A client that has closed looks like one that has only finished sending, until it is probed.
const PROBE_AFTER: Duration = Duration::from_secs(30);

/// Nothing is passed on unless a tap appends it here.
#[derive(Debug, Default)]
pub struct Output {
    pub to_server: Vec<u8>,
    pub to_client: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Read,
    /// The tap is dropped, and later bytes flow untouched.
    PassRest,
    /// The connection ends once the output is sent.
    Close,
}

/// Each connection has its own thread, so a method may block.
pub trait Tap: Send {
    fn client_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow;

    fn server_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow;

    /// The client has finished sending.
    fn client_ended(&mut self, _out: &mut Output) {}

    /// False while the tap holds bytes of the client's until the server has spoken.
    fn wants_client(&self) -> bool {
        true
    }
}

struct Side {
    socket: OwnedFd,
    /// It has sent all that it will.
    has_ended: bool,
    /// It takes no more.
    is_shut: bool,
    was_reset: bool,
}

impl Side {
    fn new(socket: OwnedFd) -> Self {
        Self { socket, has_ended: false, is_shut: false, was_reset: false }
    }

    fn read<'b>(&mut self, buffer: &'b mut [u8]) -> &'b [u8] {
        match net::recv(&self.socket, &mut *buffer, RecvFlags::DONTWAIT) {
            Ok((0, _)) => self.has_ended = true,
            Ok((length, _)) => return &buffer[..length],
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => (self.has_ended, self.is_shut, self.was_reset) = (true, true, true),
        }
        &[]
    }

    /// Returns how many bytes are done with.
    fn write(&mut self, bytes: &[u8]) -> usize {
        if bytes.is_empty() || self.is_shut {
            return bytes.len();
        }
        match net::send(&self.socket, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(length) => length,
            Err(Errno::AGAIN | Errno::INTR) => 0,
            Err(error) => {
                self.is_shut = true;
                self.was_reset |= error != Errno::PIPE;
                bytes.len()
            }
        }
    }

    /// As `write`, from a queue. `is_last` passes the other side's end on, once the queue is empty.
    fn flush(&mut self, queue: &mut Vec<u8>, is_last: bool) {
        queue.drain(..self.write(queue));
        if is_last && queue.is_empty() && !std::mem::replace(&mut self.is_shut, true) {
            let _ = net::shutdown(&self.socket, Shutdown::Write);
        }
    }

    fn forward(&mut self, bytes: &[u8], queue: &mut Vec<u8>) {
        let sent = if queue.is_empty() { self.write(bytes) } else { 0 };
        queue.extend_from_slice(&bytes[sent..]);
    }
}

/// Returns when the connection is over. `sending` is dropped once the server has all that the
/// client sent.
pub fn pump<T>(client: OwnedFd, server: OwnedFd, mut tap: Option<Box<dyn Tap>>, sending: T) {
    let _ = sockopt::set_socket_keepalive(&client, true);
    let _ = sockopt::set_tcp_keepidle(&client, PROBE_AFTER);
    let (mut client, mut server) = (Side::new(client), Side::new(server));
    let (mut out, mut buffer) = (Output::default(), vec![0; READ_BYTES]);
    let (mut sending, mut is_closing) = (Some(sending), false);
    loop {
        let is_holding = tap.as_ref().is_some_and(|tap| !tap.wants_client());
        server.flush(&mut out.to_server, client.has_ended && !client.was_reset && !is_holding);
        client.flush(&mut out.to_client, server.has_ended && !server.was_reset);
        sending.take_if(|_| server.is_shut);
        let is_done = |side: &Side| side.has_ended && side.is_shut;
        let is_over = is_closing || is_done(&client) || is_done(&server);
        if is_over && out.to_server.is_empty() && out.to_client.is_empty() {
            break;
        }

        let reads_client = !(is_over || client.has_ended || is_holding)
            && out.to_server.len() < BACKLOG_BYTES
            && out.to_client.len() < ANSWERS_BYTES;
        let reads_server = !(is_over || server.has_ended) && out.to_client.len() < BACKLOG_BYTES;
        let sides =
            [(&client, reads_client, &out.to_client), (&server, reads_server, &out.to_server)];
        let Some([client_is_ready, server_is_ready]) = wait(sides) else { break };

        let mut flow = Flow::Read;
        if client_is_ready && reads_client {
            match (client.read(&mut buffer), &mut tap) {
                ([], Some(tap)) if client.has_ended => tap.client_ended(&mut out),
                ([], _) => {}
                (bytes, Some(tap)) => flow = tap.client_sent(bytes, &mut out),
                (bytes, None) => server.forward(bytes, &mut out.to_server),
            }
        } else if client_is_ready && client.has_ended && out.to_client.is_empty() {
            // It was not asked about, so this is a hang-up.
            client.is_shut = true;
        }
        if server_is_ready && reads_server && flow == Flow::Read {
            match (server.read(&mut buffer), &mut tap) {
                ([], _) => {}
                (bytes, Some(tap)) => flow = tap.server_sent(bytes, &mut out),
                (bytes, None) => client.forward(bytes, &mut out.to_client),
            }
        } else if server_is_ready && server.has_ended && out.to_server.is_empty() {
            server.is_shut = true;
        }
        is_closing |= flow == Flow::Close;
        tap.take_if(|_| flow != Flow::Read);
    }
    // A clean end would pass a cut-off stream for a whole one.
    for (from, to) in [(&client, &server), (&server, &client)] {
        if from.was_reset {
            let _ = sockopt::set_socket_linger(&to.socket, Some(Duration::ZERO));
        }
    }
}

/// Each side comes with whether to read it, and what waits to be sent to it.
fn wait(sides: [(&Side, bool, &Vec<u8>); 2]) -> Option<[bool; 2]> {
    let mut polled = Vec::with_capacity(2);
    let places = sides.map(|(side, reads, queue)| {
        let mut events = PollFlags::empty();
        events.set(PollFlags::IN, reads);
        events.set(PollFlags::OUT, !queue.is_empty());
        // A hang-up is always reported, which would spin on a side that still has bytes to read.
        let awaits_hang_up = side.has_ended && !side.is_shut;
        (!events.is_empty() || awaits_hang_up).then(|| {
            polled.push(PollFd::new(&side.socket, events));
            polled.len() - 1
        })
    });
    if polled.is_empty() {
        return None;
    }
    rustix::io::retry_on_intr(|| poll(&mut polled, None)).ok()?;
    let is_ready = |at: usize| !(polled[at].revents() - PollFlags::OUT).is_empty();
    Some(places.map(|place| place.is_some_and(is_ready)))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;
    use std::thread;

    use super::*;

    /// Answers `?` itself, and stops reading at `!`.
    struct Answering;

    impl Tap for Answering {
        fn client_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow {
            match bytes {
                b"?" => out.to_client.extend(b"no"),
                _ => out.to_server.extend(bytes),
            }
            if bytes.contains(&b'!') { Flow::PassRest } else { Flow::Read }
        }

        fn server_sent(&mut self, bytes: &[u8], out: &mut Output) -> Flow {
            out.to_client.extend(bytes);
            Flow::Read
        }
    }

    #[test]
    fn a_tap_answers_and_the_rest_is_echoed_whole_after_a_half_close() {
        let (mut client, near) = UnixStream::pair().unwrap();
        let (far, server) = UnixStream::pair().unwrap();
        let sent: Vec<u8> = (0..8_000_000_u32).map(|index| (index % 251) as u8).collect();
        thread::scope(|scope| {
            scope.spawn(|| pump(near.into(), far.into(), Some(Box::new(Answering)), ()));
            scope.spawn(move || std::io::copy(&mut &server, &mut &server).unwrap());
            let mut answer = [0; 2];
            client.write_all(b"?").and_then(|()| client.read_exact(&mut answer)).unwrap();
            assert_eq!(&answer, b"no");
            let (mut writer, sent) = (client.try_clone().unwrap(), &sent);
            scope.spawn(move || {
                writer.write_all(sent).unwrap();
                writer.shutdown(std::net::Shutdown::Write).unwrap();
            });
            let mut echoed = Vec::new();
            client.read_to_end(&mut echoed).unwrap();
            assert!(echoed == *sent);
        });
    }
}
