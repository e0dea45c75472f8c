//! How far the run has got, as the signal forwarder tells the thread that receives calls.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use edward_core::ExitStatus;
use rustix::io::Result;

use crate::event_fd::EventFd;

pub struct Progress {
    pub wake_up: EventFd,
    pub root_status: OnceLock<ExitStatus>,
    over: AtomicBool,
}

impl Progress {
    pub fn new() -> Result<Self> {
        Ok(Self {
            wake_up: EventFd::new()?,
            root_status: OnceLock::new(),
            over: AtomicBool::new(false),
        })
    }

    pub fn finish(&self) {
        self.over.store(true, Ordering::Release);
        self.wake_up.notify();
    }

    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::Acquire)
    }
}
