//! Threads for what the receiving thread must not wait for.

use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender, unbounded};
use parking_lot::Mutex;

const THREADS: usize = 4;
/// Nearly every job holds one of the agent's threads, so few trees can fill this.
const QUEUED_JOBS: usize = 2048;

enum Job {
    Run(Box<dyn FnOnce() + Send>),
    Stop,
}

pub struct Workers {
    queue: Sender<Job>,
    jobs: Receiver<Job>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Workers {
    /// Many runs never need a thread, so each of the first few jobs starts one.
    pub fn new() -> Self {
        // `run` keeps the bound. A bounded channel would touch all of its memory at start-up.
        let (queue, jobs) = unbounded();
        Self { queue, jobs, threads: Mutex::default() }
    }

    /// With no thread to be had, or a full queue, the caller does the job, which slows the tree.
    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        if !self.has_thread() || self.queue.len() >= QUEUED_JOBS {
            return job();
        }
        let _ = self.queue.send(Job::Run(Box::new(job)));
    }

    fn has_thread(&self) -> bool {
        let mut threads = self.threads.lock();
        if threads.len() < THREADS {
            let jobs = self.jobs.clone();
            threads.extend(thread::Builder::new().name("worker".into()).spawn(move || {
                while let Ok(Job::Run(job)) = jobs.recv() {
                    job();
                }
            }));
        }
        !threads.is_empty()
    }

    /// Returns once every job queued so far is done.
    pub fn finish(&self) {
        let threads = std::mem::take(&mut *self.threads.lock());
        for _ in &threads {
            let _ = self.queue.send(Job::Stop);
        }
        for thread in threads {
            // A job that panicked has dropped its call, which refuses it.
            let _ = thread.join();
        }
    }
}
