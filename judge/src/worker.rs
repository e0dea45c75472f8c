//! Runs a judge on a thread of its own, so that one that hangs or panics can be left behind.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Evidence, Identity, Judge, JudgeError, Opinion};

/// What a main thread has, which is what ONNX Runtime is built for.
const STACK_BYTES: usize = 8 << 20;
const UNLOAD_PATIENCE: Duration = Duration::from_secs(10);

pub(crate) type Opener = Arc<dyn Fn() -> Result<Box<dyn Judge>, JudgeError> + Send + Sync>;

pub(crate) struct Answer {
    pub opinions: Vec<Opinion>,
    pub identity: Identity,
    pub took: Duration,
    pub tokens_used: u64,
}

struct Link {
    batches: Sender<Vec<Evidence>>,
    answers: Receiver<Result<Answer, JudgeError>>,
    /// An answer that nobody waits for any more is still to come.
    is_late: bool,
    has_answered: bool,
}

pub(crate) struct Worker {
    opener: Opener,
    link: Option<Link>,
}

impl Worker {
    pub fn new(opener: Opener) -> Self {
        Self { opener, link: None }
    }

    pub fn start(&mut self) {
        self.link();
    }

    /// An empty batch only loads the judge.
    pub fn ask(&mut self, batch: Vec<Evidence>, limit: Duration) -> Result<Answer, JudgeError> {
        let link = self.link();
        if link.is_late && matches!(link.answers.try_recv(), Err(TryRecvError::Empty)) {
            return Err(JudgeError::TimedOut(limit));
        }
        // A send fails only when the thread is gone, which the receive reports.
        let _ = link.batches.send(batch);
        let answer = link.answers.recv_timeout(limit);
        link.is_late = answer.is_err();
        link.has_answered |= answer.is_ok();
        answer.unwrap_or_else(|error| match error {
            RecvTimeoutError::Timeout => Err(JudgeError::TimedOut(limit)),
            RecvTimeoutError::Disconnected => {
                self.link = None;
                Err(JudgeError::Inference("its thread crashed or could not start".into()))
            }
        })
    }

    fn link(&mut self) -> &mut Link {
        self.link.get_or_insert_with(|| {
            let (batches, inbox) = mpsc::channel();
            let (outbox, answers) = mpsc::channel();
            let opener = Arc::clone(&self.opener);
            let builder = thread::Builder::new().name("judge".into()).stack_size(STACK_BYTES);
            // A failed spawn drops the channels' far ends, which `ask` reports.
            let _ = builder.spawn(move || serve(&opener, &inbox, &outbox));
            Link { batches, answers, is_late: false, has_answered: false }
        })
    }
}

/// Waits for an idle judge to unload: ONNX Runtime crashes if the process exits meanwhile.
impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(link) = self.link.take().filter(|link| link.has_answered && !link.is_late) {
            drop(link.batches);
            let _ = link.answers.recv_timeout(UNLOAD_PATIENCE);
        }
    }
}

fn serve(
    opener: &Opener,
    batches: &Receiver<Vec<Evidence>>,
    answers: &Sender<Result<Answer, JudgeError>>,
) {
    let mut loaded = Some(opener());
    for batch in batches {
        let answer = loaded.take().unwrap_or_else(|| opener()).and_then(|mut judge| {
            let answer = consult(judge.as_mut(), &batch);
            loaded = Some(Ok(judge));
            answer
        });
        if answers.send(answer).is_err() {
            return;
        }
    }
}

fn consult(judge: &mut dyn Judge, batch: &[Evidence]) -> Result<Answer, JudgeError> {
    let started = Instant::now();
    let opinions = if batch.is_empty() { Vec::new() } else { judge.judge(batch)? };
    let took = started.elapsed();
    if opinions.len() != batch.len() {
        let problem = format!("it gave {} answers to {} questions", opinions.len(), batch.len());
        return Err(JudgeError::Inference(problem));
    }
    if opinions.iter().any(|opinion| !opinion.score.is_finite()) {
        return Err(JudgeError::Inference("its score is not a number".into()));
    }
    Ok(Answer { opinions, identity: judge.identity(), took, tokens_used: judge.tokens_used() })
}
