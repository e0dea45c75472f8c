//! A thread that wakes a few times a second while the run goes on, and sooner when asked to.

use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(250);
/// Lets the call that asked go ahead, and a few more ask.
const MOMENT: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Beat {
    Regular,
    Early,
}

/// Beats until it is dropped.
pub struct Heartbeat(SyncSender<()>);

impl Heartbeat {
    /// Without a thread to spare there is no beat, and undo is only more careful.
    pub fn start(mut beat: impl FnMut(Beat) + Send + 'static) -> Self {
        let (sender, requests) = mpsc::sync_channel(1);
        let _ = thread::Builder::new().name("heartbeat".into()).spawn(move || {
            let mut last = Instant::now();
            loop {
                match requests.recv_timeout(PERIOD.saturating_sub(last.elapsed())) {
                    Ok(()) => thread::sleep(MOMENT),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                if last.elapsed() < PERIOD {
                    beat(Beat::Early);
                } else {
                    beat(Beat::Regular);
                    last = Instant::now();
                }
            }
        });
        Self(sender)
    }

    pub fn hurry(&self) {
        let _ = self.0.try_send(());
    }
}
