//! A thread that wakes a few times a second while the run goes on.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

const PERIOD: Duration = Duration::from_millis(250);

/// Beats until it is dropped.
pub struct Heartbeat {
    _stop: Sender<()>,
}

impl Heartbeat {
    /// Without a thread to spare there is no beat, and undo is only more careful.
    pub fn start(mut beat: impl FnMut() + Send + 'static) -> Self {
        let (stop, stopped) = mpsc::channel();
        let _ = thread::Builder::new().name("heartbeat".into()).spawn(move || {
            while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                beat();
            }
        });
        Self { _stop: stop }
    }
}
