//! The supervisor's end of the socket.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender};
use edward_core::{Pid, mask, text};
use parking_lot::Mutex;

use super::{Order, Peer, Question, Reply, SOCKET, Status, at_socket, receive, send};

const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// How long a client that has connected may take to speak, or to listen.
const PATIENCE: Duration = Duration::from_secs(2);
const WAITING_ORDERS: usize = 16;
const REASON_BYTES: usize = 2000;

/// An order from the run's owner. The command that gave it waits for the answer.
#[derive(Debug)]
pub struct Request {
    pub order: Order,
    pub by: Peer,
    stream: UnixStream,
}

impl Request {
    /// Says what was done, or why the order does not apply.
    pub fn answer(self, outcome: Result<String, String>) {
        let _ = send(&self.stream, &outcome.map_or_else(Reply::Declined, Reply::Done));
    }
}

pub struct Server {
    folder: PathBuf,
    listener: UnixListener,
    requests: Receiver<Request>,
    shared: Arc<Shared>,
    saved: Mutex<(Status, Instant)>,
}

#[derive(Default)]
struct Shared {
    status: Mutex<Status>,
    is_closing: AtomicBool,
}

impl Server {
    pub fn start(
        run_folder: &Path,
        in_tree: impl Fn(Pid) -> bool + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = at_socket(run_folder, UnixListener::bind)?;
        fs::set_permissions(run_folder.join(SOCKET), Permissions::from_mode(0o600))?;
        let (sender, requests) = crossbeam_channel::bounded(WAITING_ORDERS);
        let shared = Arc::new(Shared::default());
        let doorman = Doorman { shared: Arc::clone(&shared), sender, in_tree: Box::new(in_tree) };
        let door = listener.try_clone()?;
        thread::Builder::new().name("control".to_owned()).spawn(move || doorman.serve(&door))?;
        let saved = Mutex::new((Status::default(), Instant::now()));
        Ok(Self { folder: run_folder.to_owned(), listener, requests, shared, saved })
    }

    pub fn requests(&self) -> &Receiver<Request> {
        &self.requests
    }

    /// Sets what `edward ps` shows. It reaches the disk once a second at most.
    pub fn publish(&self, mut status: Status) {
        if let Some(paused) = &mut status.paused {
            paused.reason = text::clip(&mask::secrets(&paused.reason), REASON_BYTES).into_owned();
        }
        *self.shared.status.lock() = status;
        self.save_if_older_than(SAVE_INTERVAL);
    }

    fn save_if_older_than(&self, age: Duration) {
        let status = self.shared.status.lock().clone();
        let mut saved = self.saved.lock();
        if saved.0 != status && saved.1.elapsed() >= age {
            if let Err(error) = status.save(&self.folder) {
                tracing::debug!(%error, "cannot save the run's status");
            }
            *saved = (status, Instant::now());
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.save_if_older_than(Duration::ZERO);
        let _ = fs::remove_file(self.folder.join(SOCKET));
        self.shared.is_closing.store(true, Ordering::SeqCst);
        // This wakes the thread from `accept`.
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
    }
}

struct Doorman {
    shared: Arc<Shared>,
    sender: Sender<Request>,
    in_tree: Box<dyn Fn(Pid) -> bool + Send>,
}

impl Doorman {
    fn serve(&self, listener: &UnixListener) {
        for stream in listener.incoming() {
            if self.shared.is_closing.load(Ordering::SeqCst) {
                return;
            }
            if let Err(error) = stream.and_then(|stream| self.greet(stream)) {
                tracing::debug!(%error, "a control connection failed");
                // Being out of descriptors must not become a busy loop.
                thread::sleep(Duration::from_millis(5));
            }
        }
    }

    fn greet(&self, stream: UnixStream) -> io::Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        // Checked before anything is read, so that an agent cannot hold the line against its owner.
        let by = match Peer::admit(&stream, &self.in_tree) {
            Ok(peer) => peer,
            Err(reason) => return send(&stream, &Reply::Forbidden(reason.to_owned())),
        };
        match receive(&stream) {
            Ok(Question::Status) => {
                let status = self.shared.status.lock().clone();
                send(&stream, &Reply::Status(status))
            }
            Ok(Question::Order(order)) => {
                if let Err(unsent) = self.sender.try_send(Request { order, by, stream }) {
                    unsent.into_inner().answer(Err("the run is busy; try again".to_owned()));
                }
                Ok(())
            }
            Err(_) => {
                let reason = "the request was not understood; use the edward that started the run";
                send(&stream, &Reply::Declined(reason.to_owned()))
            }
        }
    }
}
