//! The table of held calls, and the one function that answers a call.
//!
//! A plain allow is answered on the receiving thread. Every other call waits here under an id, and
//! the threads that decide on it pass only that id around.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use edward_console::terminal;
use edward_core::observation::Observation;
use edward_core::steps::Placement;
use edward_core::{Action, Decision, Event, Operation, Pid, StepId, text};
use edward_engine::{Assessment, Attempt, Engine, NESTED_SANDBOX};
use edward_host::LocalHost;
use edward_interceptor::{Call, Route, tell_process};
use edward_ledger::Recorder;
use edward_policy::files::Caller;
use edward_policy::rules::Process;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::contacts::Contacts;
use super::inbox::{CallId, Entry, Inbox};
use super::notices::{Notice, Seen};
use crate::databases::Taps;
use crate::reporter::{Reporter, refusal_line, warning_line};

const UNRECORDABLE: &str = "LEDGER-UNWRITABLE";
const PUT_BACK: &str = "FS-PUT-BACK";
const MAX_NAMED_PATHS: usize = 5;

/// What a held call waits for.
#[derive(Clone, Copy, Debug)]
pub enum HeldFor {
    /// A worker, to walk a tree, copy a file or write a receipt.
    Worker,
    /// The detectors and the judge, or the end of a pause.
    Watcher,
    Approval,
}

/// A call that has not been answered. Dropping it refuses the call.
pub struct Pending {
    call: Call,
    pub event: Event,
    pub placement: Placement,
    /// `None` until it has been assessed.
    pub assessment: Option<Assessment>,
}

pub enum Reply {
    /// With a line for the caller's stderr.
    Allow(Option<String>),
    /// Refuses with a receipt, and tells the caller why.
    Deny(Box<Notice>),
    /// Refuses where the receipt was written already, or none is due.
    Refuse(Option<String>),
}

pub struct Calls {
    pub engine: Engine,
    pub host: LocalHost,
    pub recorder: Arc<Recorder>,
    pub reporter: Arc<Reporter>,
    pub(crate) taps: Taps,
    pub(super) inbox: Arc<Inbox>,
    has_sandbox: bool,
    held: Mutex<FxHashMap<CallId, (HeldFor, Box<Pending>)>>,
    /// The statements to a database that wait for a person, each on its connection's thread.
    statements: Mutex<FxHashMap<CallId, mpsc::Sender<Reply>>>,
    next_id: AtomicU64,
    seen: Mutex<Seen>,
    pub(super) contacts: Mutex<Contacts>,
}

impl Pending {
    /// In a box, since it is large and is handed on many times.
    pub fn new(call: Call, event: Event, placement: Placement) -> Box<Self> {
        Box::new(Self { call, event, placement, assessment: None })
    }

    pub fn step(&self) -> StepId {
        self.placement.step
    }

    pub fn is_connect(&self) -> bool {
        self.call.is_connect()
    }

    pub fn set_route(&mut self, route: Route) {
        self.call.set_route(route);
    }

    pub fn attempt(&self) -> Attempt<'_> {
        let Placement { step, is_agent, housekeeping, .. } = self.placement;
        let Event { process, thread, .. } = self.event;
        let caller = Caller { step, process, thread, is_agent: is_agent || housekeeping };
        Attempt { caller, operation: &self.event.operation, process: self }
    }
}

impl Process for Pending {
    fn environment(&self) -> Vec<std::ffi::OsString> {
        self.call.environment()
    }

    fn output_file(&self) -> Option<PathBuf> {
        self.call.output_file()
    }
}

impl Calls {
    pub fn new(
        engine: Engine,
        host: LocalHost,
        recorder: Arc<Recorder>,
        reporter: Arc<Reporter>,
        has_sandbox: bool,
    ) -> Self {
        let (taps, held, statements, next_id, seen, contacts) = Default::default();
        let inbox = Arc::new(Inbox::new());
        Self {
            engine,
            host,
            recorder,
            reporter,
            taps,
            inbox,
            has_sandbox,
            held,
            statements,
            next_id,
            seen,
            contacts,
        }
    }

    pub fn hold(&self, pending: Box<Pending>, reason: HeldFor) -> CallId {
        let id = CallId(self.next_id.fetch_add(1, Ordering::Relaxed));
        self.held.lock().insert(id, (reason, pending));
        id
    }

    /// For a statement, which is no call, but gets its answer as a held call does.
    pub fn hold_statement(&self) -> (CallId, mpsc::Receiver<Reply>) {
        let (id, (sender, answer)) =
            (CallId(self.next_id.fetch_add(1, Ordering::Relaxed)), mpsc::channel());
        self.statements.lock().insert(id, sender);
        (id, answer)
    }

    /// Takes a call out of the table, to work on it.
    pub fn take(&self, id: CallId) -> Option<Box<Pending>> {
        let (reason, pending) = self.held.lock().remove(&id)?;
        tracing::trace!("{id:?} was held for {reason:?}");
        Some(pending)
    }

    /// False once the caller has died, or on kernels before 5.19 has been interrupted.
    pub fn is_waiting(&self, id: CallId) -> bool {
        let is_statement = self.statements.lock().contains_key(&id);
        is_statement
            || self.held.lock().get(&id).is_some_and(|(_, pending)| pending.call.is_waiting())
    }

    pub fn answer_held(&self, id: CallId, reply: Reply) {
        if let Some(pending) = self.take(id) {
            self.answer(pending, reply);
        } else if let Some(statement) = self.statements.lock().remove(&id) {
            let _ = statement.send(reply);
        }
    }

    /// Writes the call's receipts, commits what it changes, and answers it.
    pub fn answer(&self, pending: Box<Pending>, reply: Reply) {
        let Pending { call, event, placement, assessment } = *pending;
        if let Operation::Connect(connection) = &event.operation {
            self.record_connection(&placement, connection, !matches!(reply, Reply::Allow(_)));
        }
        let hint = match reply {
            Reply::Allow(hint) => hint,
            Reply::Refuse(line) => return call.refuse(line),
            Reply::Deny(mut notice) => {
                // Locked throughout, so that no refused process goes on before the files are back.
                let mut seen = self.seen.lock();
                let restored = self.put_back(placement.step);
                if seen.is_signed(&notice) {
                    self.sign_put_back(placement.step, &restored);
                } else if !restored.is_empty() {
                    notice.decision = self.naming(notice.decision, &restored);
                }
                let _ = self.sign(&mut seen, &placement, &notice);
                let is_news = seen.is_news_to(event.process, &notice);
                return call.refuse(is_news.then(|| refusal_line(&notice.decision)));
            }
        };
        let Some(Assessment { findings, is_beyond_sandbox, delta, .. }) = assessment else {
            return;
        };
        for notice in findings.iter().filter_map(|it| Notice::of(it, placement.step)) {
            let is_signed = self.sign(&mut self.seen.lock(), &placement, &notice);
            if !is_signed && !self.reporter.only_observes() {
                return call.refuse(None);
            }
        }
        let warned = findings.iter().find(|finding| finding.warns_caller);
        let warned = warned.filter(|_| !self.reporter.only_observes());
        let hint = warned.map(|finding| warning_line(&finding.decision(placement.step))).or(hint);
        self.engine.commit(delta, &self.host);
        match hint {
            _ if is_beyond_sandbox && self.has_sandbox => call.perform(&event.operation),
            Some(hint) => call.allow_telling(hint),
            None => call.allow(),
        }
    }

    /// Signs a refusal that is not enforced, and that no assessment holds.
    pub fn note(&self, placement: &Placement, notice: &Notice) {
        let _ = self.sign(&mut self.seen.lock(), placement, notice);
    }

    /// Signs the refusal of a request that no call holds, and tells its process why.
    pub fn deny_unheld(&self, placement: &Placement, process: Pid, notice: &Notice) {
        let mut seen = self.seen.lock();
        let _ = self.sign(&mut seen, placement, notice);
        if seen.is_news_to(process, notice) {
            tell_process(process, refusal_line(&notice.decision));
        }
    }

    /// Puts back the removals that were still under way when their step was halted.
    pub fn put_back_the_rest(&self, step: StepId) {
        let _seen = self.seen.lock();
        self.sign_put_back(step, &self.put_back(step));
    }

    /// Pauses the run, and returns the line for a call that is refused because of it.
    pub fn cannot_record(&self, step: StepId, error: &edward_ledger::Error) -> String {
        let decision = Decision::new(Action::Pause, UNRECORDABLE, error.to_string(), step);
        let line = refusal_line(&Decision { action: Action::Block, ..decision.clone() });
        self.inbox.send(Entry::Pause(Box::new(decision)));
        line
    }

    /// Returns whether the notice has its receipt, from now or from before.
    fn sign(&self, seen: &mut Seen, placement: &Placement, notice: &Notice) -> bool {
        let decision = &notice.decision;
        if seen.is_signed(notice) {
            return true;
        }
        let written = match decision.rule_id.as_str() {
            NESTED_SANDBOX => self.reporter.record_loudly(decision),
            _ => self.reporter.record(decision),
        };
        if let Err(error) = &written {
            self.cannot_record(decision.step, error);
        }
        if written.is_ok() || decision.action == Action::Block {
            seen.signed(notice);
        }
        // An agent looks for updates and the like of its own accord, which is not its model's doing.
        let is_agents_own = placement.is_agent || placement.housekeeping;
        if decision.action == Action::Block
            && !(is_agents_own && decision.state.contains_key("host"))
        {
            let (step, rule_id) = (decision.step, decision.rule_id.clone());
            self.inbox.observe(Observation::Refused { step, rule_id });
            if placement.is_agent && !self.reporter.only_observes() {
                self.inbox.tell_agent(about_an_edit(&refusal_line(decision)));
            }
        }
        written.is_ok()
    }

    /// Restores what the step's refused deletion had removed, if it has one.
    fn put_back(&self, step: StepId) -> Vec<PathBuf> {
        let wanted = self.engine.guard().to_put_back(step);
        if wanted.is_empty() {
            return Vec::new();
        }
        let outcome = self.recorder.put_back(step, &|path| wanted.contains(path));
        for (path, cause) in &outcome.failed {
            terminal::insist(&format!("could not put back {}: {cause}", text::path(path)));
        }
        self.engine.guard().were_put_back(step, &outcome.restored);
        outcome.restored
    }

    fn sign_put_back(&self, step: StepId, restored: &[PathBuf]) {
        if !restored.is_empty() {
            let reason = "the refused deletion had removed more";
            let decision = Decision::new(Action::Watch, PUT_BACK, reason, step);
            // The files are back whether or not that can be recorded.
            let _ = self.reporter.record(&self.naming(decision, restored));
        }
    }

    fn naming(&self, mut decision: Decision, restored: &[PathBuf]) -> Decision {
        let workspace = &self.engine.guard().places().workspace;
        let name = |path: &Path| {
            text::shell_word(path.strip_prefix(workspace).unwrap_or(path).as_os_str()).into_owned()
        };
        let mut names: Vec<_> = restored.iter().take(MAX_NAMED_PATHS).map(|it| name(it)).collect();
        names.extend((restored.len() > names.len()).then(|| "…".to_owned()));
        let count = text::count(restored.len(), "path");
        decision.reason.push_str(&format!("; put back {count}: {}", names.join(", ")));
        let paths: Vec<_> = restored.iter().map(|path| text::path(path).into_owned()).collect();
        decision.with("put_back", restored.len()).with("put_back_paths", paths)
    }
}

/// An agent shows its model only the errno of a native edit that fails, so the reason for refusing
/// one goes with the output of the next command.
pub(super) fn about_an_edit(line: &str) -> String {
    format!("{line} (This is about an earlier file edit that failed, not about this command.)")
}
