//! The hand-over from the thread that receives calls to the watcher.
//!
//! Waking a thread costs more than most calls do, so entries pile up until the watcher's next round
//! unless one of them is urgent, and a call is held only where something could come of it.

use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use edward_core::observation::{DiskShortage, Observation};
use edward_core::testing::TestRuns;
use edward_core::{Decision, Pid, StepId, detectors};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::changes::Touch;
use super::path_queue::PathQueue;

/// Past this many entries a new step waits for the watcher.
const BACKLOG: usize = 4_096;
/// Past this many, what is only counted or hashed is dropped.
const MAX_ENTRIES: usize = 65_536;
const REMEMBERED_PATHS: usize = 1_024;

/// Names a call in the table of held calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallId(pub(super) u64);

/// A call that needs a person's yes.
pub(super) struct Question {
    pub decision: Decision,
    pub call: CallId,
    pub approved: Box<dyn FnOnce() + Send>,
}

/// What the watcher needs to know of a call that the rules have passed.
#[derive(Clone, Copy)]
pub(super) struct Admission {
    pub step: StepId,
    /// It is the exec of the step's command, whose stderr the agent will read.
    pub is_command: bool,
    /// It comes from a known agent's own process, whose stderr the model does not see.
    pub is_agent: bool,
    /// It starts something that has not been weighed yet.
    pub is_fresh: bool,
    pub started_by: Option<Pid>,
}

/// The large and rare ones are boxed.
pub(super) enum Entry {
    Observed(Observation),
    /// This many of the batch's touches come next.
    Touched(usize),
    Admit(CallId, Admission),
    Confirm(Box<Question>),
    Pause(Box<Decision>),
    /// A line for the model, which gets it with the output of its next command.
    TellAgent(String),
    /// The sender may have stopped the tree already.
    DiskShort(Box<DiskShortage>),
    Verdicts(Vec<Decision>),
    TestRuns(Box<TestRuns>),
    Finish,
}

/// What has piled up for one round of the watcher.
#[derive(Default)]
pub(super) struct Batch {
    /// Each with its time.
    pub entries: Vec<(u64, Entry)>,
    pub touches: Touches,
}

#[derive(Default)]
pub(super) struct Touches(PathQueue<(StepId, bool)>);

impl Touches {
    pub fn iter(&self) -> impl Iterator<Item = Touch<'_>> {
        self.0.iter().map(|((step, existed), path)| Touch { step, path, existed })
    }
}

impl Batch {
    fn len(&self) -> usize {
        self.entries.len() + self.touches.0.len()
    }

    fn push_touch(&mut self, touch: Touch<'_>, now_ms: impl FnOnce() -> u64) {
        self.touches.0.push((touch.step, touch.existed), touch.path);
        match self.entries.last_mut() {
            Some((_, Entry::Touched(count))) => *count += 1,
            _ => self.entries.push((now_ms(), Entry::Touched(1))),
        }
    }
}

#[derive(Default)]
struct State {
    batch: Batch,
    /// A model drives the run, so each step is weighed before it starts.
    always_holds: bool,
    /// Something among the entries could stop the run.
    is_owed: bool,
    /// The watcher is at work on such an entry, or has something to do at the next step.
    is_wanted: bool,
    /// The tree is being ended, and its processes may need to start others to clean up.
    is_open: bool,
    /// The latest step that the judge stopped. Each of its calls has to be refused.
    blocked: Option<StepId>,
    /// Steps whose first call is held, and whether that is a command. Before Linux 5.19 a signal
    /// takes a held call away and the process makes it anew, which must not let it through.
    unadmitted: FxHashMap<StepId, bool>,
    /// Which step last touched a path, by the path's hash.
    touched: FxHashMap<u64, StepId>,
    last_held: StepId,
    /// The process that started the latest command.
    starter: Option<Pid>,
}

pub(super) struct Inbox {
    launched: Instant,
    state: Mutex<State>,
    wake_up: Sender<()>,
    pub woken: Receiver<()>,
}

impl Inbox {
    pub fn new() -> Self {
        let (wake_up, woken) = crossbeam_channel::bounded(1);
        Self { launched: Instant::now(), state: Mutex::default(), wake_up, woken }
    }

    pub fn now_ms(&self) -> u64 {
        self.launched.elapsed().as_millis() as u64
    }

    pub fn send(&self, entry: Entry) {
        let mut state = self.state.lock();
        state.batch.entries.push((self.now_ms(), entry));
        state.is_owed = true;
        self.wake(state);
    }

    pub fn tell_agent(&self, line: String) {
        if self.state.lock().batch.len() < MAX_ENTRIES {
            self.send(Entry::TellAgent(line));
        }
    }

    pub fn observe(&self, observation: Observation) {
        let mut state = self.state.lock();
        let is_urgent = match &observation {
            Observation::AgentStarted { .. } | Observation::Task { .. } => {
                state.always_holds = true;
                false
            }
            Observation::StepEnded { step, status } => {
                state.unadmitted.remove(step);
                state.always_holds || status.is_some_and(|status| !status.success())
            }
            Observation::Refused { .. } | Observation::Slept | Observation::Connected(_)
                if state.batch.len() >= MAX_ENTRIES =>
            {
                return;
            }
            Observation::Refused { .. } | Observation::AgentLaunched(_) => true,
            _ => false,
        };
        state.batch.entries.push((self.now_ms(), Entry::Observed(observation)));
        if is_urgent || state.batch.len() >= BACKLOG {
            state.is_owed = true;
            self.wake(state);
        }
    }

    /// Notes the files that a call changes, and says whether it has to wait for the watcher.
    pub fn pass(
        &self,
        mut admission: Admission,
        touches: [Option<Touch<'_>>; 2],
    ) -> Option<Wait<'_>> {
        let mut state = self.state.lock();
        state.starter = admission.started_by.or(state.starter);
        let is_due = state.always_holds || state.is_owed || state.is_wanted;
        let mut holds = admission.is_fresh && is_due;
        if let Some(&is_command) = state.unadmitted.get(&admission.step) {
            (holds, admission.is_fresh) = (true, true);
            admission.is_command |= is_command;
        }
        for touch in touches.into_iter().flatten() {
            holds |= state.overwrites_earlier_step(touch);
            if state.batch.len() < MAX_ENTRIES {
                state.batch.push_touch(touch, || self.now_ms());
            }
        }
        let waits = (holds || state.blocked == Some(admission.step)) && !state.is_open;
        waits.then_some(Wait { inbox: self, state, admission })
    }

    /// Swaps the next batch for the last, whose entries have been taken, and says what time it is.
    pub fn take(&self, batch: &mut Batch) -> u64 {
        batch.touches.0.clear();
        let mut state = self.state.lock();
        std::mem::swap(&mut state.batch, batch);
        state.is_wanted |= std::mem::take(&mut state.is_owed);
        self.now_ms()
    }

    /// Ends a round. `wants_next_step` asks that the next step be held.
    pub fn done(&self, wants_next_step: bool) {
        self.state.lock().is_wanted = wants_next_step;
    }

    pub fn starter(&self) -> Option<Pid> {
        self.state.lock().starter
    }

    pub fn always_hold(&self) {
        self.state.lock().always_holds = true;
    }

    pub fn admitted(&self, step: StepId) {
        self.state.lock().unadmitted.remove(&step);
    }

    pub fn block(&self, step: StepId) {
        self.state.lock().blocked = Some(step);
    }

    pub fn open(&self) {
        self.state.lock().is_open = true;
    }

    fn wake(&self, state: MutexGuard<'_, State>) {
        drop(state);
        let _ = self.wake_up.try_send(());
    }
}

/// Keeps the inbox locked until the call is in it, so that no entry comes between.
pub(super) struct Wait<'a> {
    inbox: &'a Inbox,
    state: MutexGuard<'a, State>,
    admission: Admission,
}

impl Wait<'_> {
    pub fn begin(self, call: CallId) {
        let Self { inbox, mut state, admission } = self;
        state.last_held = admission.step;
        if admission.is_fresh {
            state.unadmitted.insert(admission.step, admission.is_command);
        }
        state.batch.entries.push((inbox.now_ms(), Entry::Admit(call, admission)));
        inbox.wake(state);
    }
}

impl State {
    /// Whether this would destroy what an earlier step wrote, perhaps before it has been hashed.
    fn overwrites_earlier_step(&mut self, touch: Touch<'_>) -> bool {
        if self.touched.len() >= REMEMBERED_PATHS {
            self.touched.clear();
        }
        let earlier = self.touched.insert(xxh3_64(touch.path.as_os_str().as_bytes()), touch.step);
        earlier.is_some_and(|earlier| earlier < touch.step)
            && self.last_held < touch.step
            && touch
                .path
                .file_name()
                .is_some_and(|name| !detectors::is_noise(&name.to_string_lossy()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_held(inbox: &Inbox, step: u64, is_fresh: bool) -> bool {
        let step = StepId(step);
        let admission =
            Admission { step, is_command: false, is_agent: false, is_fresh, started_by: None };
        inbox.pass(admission, [None, None]).map(|wait| wait.begin(CallId(0))).is_some()
    }

    #[test]
    fn touches_keep_their_place_among_the_other_entries() {
        let (inbox, step, mut batch) = (Inbox::new(), StepId(1), Batch::default());
        let admission = Admission {
            step,
            is_command: false,
            is_agent: false,
            is_fresh: false,
            started_by: None,
        };
        let touch = |path: &'static str| Some(Touch { step, path: path.as_ref(), existed: false });
        inbox.pass(admission, [touch("/a"), touch("/b")]);
        inbox.observe(Observation::Slept);
        inbox.pass(admission, [None, touch("/c")]);
        inbox.take(&mut batch);
        assert!(matches!(
            batch.entries[..],
            [(_, Entry::Touched(2)), (_, Entry::Observed(_)), (_, Entry::Touched(1))]
        ));
        assert!(batch.touches.iter().map(|it| it.path.as_os_str()).eq(["/a", "/b", "/c"]));
    }

    #[test]
    fn a_call_waits_only_where_something_could_come_of_it() {
        let inbox = Inbox::new();
        assert!(!is_held(&inbox, 1, true));
        inbox.always_hold();
        assert!(!is_held(&inbox, 1, false) && is_held(&inbox, 2, true));
        assert!(is_held(&inbox, 2, false), "its first call is not admitted yet");
        inbox.admitted(StepId(2));
        assert!(!is_held(&inbox, 2, false));
        inbox.block(StepId(2));
        assert!(is_held(&inbox, 2, false));
        inbox.open();
        assert!(!is_held(&inbox, 3, true), "a tree that is being ended may clean up");
    }
}
