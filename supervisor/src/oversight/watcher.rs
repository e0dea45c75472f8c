//! The thread that turns entries into observations, and decisions into deeds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use edward_core::observation::{Observation, StepKind, Timed, Work};
use edward_core::{Action, Decision, StepId};
use edward_engine::pipeline::{self, Pipeline};
use edward_interceptor::Tree;
use edward_ledger::{Journal, Recorder};
use parking_lot::Mutex;

use super::changes::{Changes, MAX_TEXT_FILE_BYTES, Touch};
use super::exposure::Exposure;
use super::inbox::{Admission, Batch, CallId, Entry, Inbox};
use super::judging::Judging;
use super::metering::Metering;
use super::run_state::RunState;
use super::sharing::Sharing;
use super::storable::storable;
use super::test_reader::TestReader;
use super::test_record::TestRecord;
use super::ticker::Ticker;
use super::{Outcome, Parts, Settings, sleep_detection};
use crate::control::{Server, Status};
use crate::notify::Notifier;
use crate::reporter::Reporter;

const ROUND: Duration = Duration::from_millis(50);
/// The interval between checks on whether a program sleeps after a command.
const SLEEP_CHECK_ROUND: Duration = Duration::from_millis(10);
const SLEEP_CHECKS: u8 = 4;
/// A gap this long between rounds means that edward itself was stopped, as by Ctrl-Z.
const SUSPENSION_MS: u64 = 2_000;
const SUSPENDED: &str = "SUSPENDED";
const DIFFS_AN_AGENT_STEP: usize = 32;
const DIFFS_A_BATCH_STEP: usize = 4;
const JOURNAL_FAILED: &str = "JOURNAL-FAILED";

pub(super) struct Watcher {
    settings: Arc<Settings>,
    inbox: Arc<Inbox>,
    server: Server,
    tree: Tree,
    reporter: Arc<Reporter>,
    journal: Arc<Journal>,
    notifier: Arc<Notifier>,
    sharing: Arc<Mutex<Sharing>>,
    pipeline: Pipeline,
    run_state: RunState,
    judging: Judging,
    metering: Metering,
    changes: Changes,
    exposure: Exposure,
    recorder: Arc<Recorder>,
    test_record: TestRecord,
    ticker: Ticker,
    /// The time of the entry in hand, and of the last observation.
    now_ms: u64,
    observed_ms: u64,
    latest_step: StepId,
    open_steps: BTreeMap<StepId, StepKind>,
    /// Calls that wait for the judge.
    awaiting: Vec<(CallId, Admission)>,
    /// The last `Task` or `WriteRequested`, each of which can come twice in a row.
    last_request: Option<Observation>,
    /// How many more times to check whether the program sleeps before its next command.
    sleep_checks: u8,
    last_step_was_killed: bool,
    has_known_agent: bool,
    journal_is_failing: bool,
    progress: u64,
}

impl Watcher {
    pub fn new(
        settings: &Arc<Settings>,
        parts: Parts<'_>,
        inbox: Arc<Inbox>,
        sharing: Arc<Mutex<Sharing>>,
    ) -> Self {
        let Parts { server, tree, calls, journal, meter, notifier, .. } = parts;
        let (reporter, recorder) = (calls.reporter.clone(), calls.recorder.clone());
        let judging = Judging::new(settings.judge.clone(), inbox.clone());
        let saved = recorder.clone();
        let earlier = Box::new(move |step, path: &_| saved.before(step, path, MAX_TEXT_FILE_BYTES));
        Self {
            pipeline: Pipeline::new(pipeline::Settings {
                thresholds: settings.thresholds,
                budgets: settings.policy_budgets,
                nine: settings.nine,
                workspace: settings.workspace.clone(),
                is_judged: settings.judge.is_on(),
                fail_closed: settings.judge.fail_closed,
            }),
            exposure: Exposure::new(calls.clone()),
            run_state: RunState::new(settings, tree.clone(), calls),
            metering: Metering::new(meter),
            changes: Changes::new(earlier, DIFFS_A_BATCH_STEP),
            recorder,
            test_record: TestRecord::default(),
            ticker: Ticker::new(&settings.thresholds),
            settings: settings.clone(),
            judging,
            inbox,
            server,
            tree,
            reporter,
            journal,
            notifier,
            sharing,
            now_ms: 0,
            observed_ms: 0,
            latest_step: StepId::default(),
            open_steps: BTreeMap::new(),
            awaiting: Vec::new(),
            last_request: None,
            sleep_checks: 0,
            last_step_was_killed: false,
            has_known_agent: false,
            journal_is_failing: false,
            progress: 0,
        }
    }

    pub fn run(mut self) -> Outcome {
        let _guard = EndsTreeOnPanic(self.tree.clone());
        self.feed(Observation::Tick(Work::default()));
        self.judging.start_if_slow_to_load();
        let (mut batch, mut is_over) = (Batch::default(), false);
        while !is_over || self.judging.is_worth_waiting_for() {
            let request = crossbeam_channel::select! {
                recv(self.server.requests()) -> request => request.ok(),
                recv(self.inbox.woken) -> _ => None,
                default(if self.sleep_checks > 0 { SLEEP_CHECK_ROUND } else { ROUND }) => None,
            };
            let now_ms = self.inbox.take(&mut batch);
            self.leave_out_suspension(now_ms);
            let mut touches = batch.touches.iter();
            for (at_ms, entry) in batch.entries.drain(..) {
                self.now_ms = self.now_ms.max(at_ms);
                is_over |= matches!(entry, Entry::Finish);
                self.take(entry, &mut touches);
            }
            self.now_ms = now_ms;
            if let Some(request) = request {
                let counters = self.pipeline.counters();
                let answer = self.run_state.obey(&request, self.latest_step, &counters);
                self.feed_run_state();
                self.publish();
                request.answer(answer);
            }
            self.end_round(is_over);
        }
        self.sharing.lock().close();
        let ended_by = self.run_state.finish();
        self.publish();
        let tests = self.test_record.finish(&self.recorder);
        Outcome { ended_by, counters: self.pipeline.counters(), tests }
    }

    fn take<'a>(&mut self, entry: Entry, touches: impl Iterator<Item = Touch<'a>>) {
        match entry {
            Entry::Observed(observation) => self.observed(observation),
            Entry::Touched(count) => touches.take(count).for_each(|touch| self.touched(touch)),
            Entry::Admit(call, admission) => {
                self.ask_judge();
                self.awaiting.push((call, admission));
            }
            Entry::Confirm(question) => self.run_state.ask(*question),
            Entry::Pause(decision) => self.run_state.pause_now(*decision),
            Entry::TellAgent(line) => self.run_state.tell_agent(line),
            Entry::DiskShort(shortage) => {
                self.feed(Observation::DiskShort(*shortage));
                self.run_state.take_over_stop();
            }
            Entry::Verdicts(decisions) => {
                self.judging.answered();
                self.act(decisions);
            }
            Entry::TestRuns(runs) => self.test_record.tests.runs = *runs,
            Entry::Finish => {
                self.run_state.tree_is_gone();
                self.feed_from(|this, out| this.changes.finish(this.latest_step, out));
                self.feed(Observation::Ended);
                self.poll_meter();
                let last_readings = self.pipeline.finish();
                self.ask_judge();
                let was_cut_short = !self.run_state.is_running() || !self.awaiting.is_empty();
                self.judging.run_ended(was_cut_short || self.last_step_was_killed);
                self.act(last_readings);
            }
        }
        self.feed_run_state();
        let verdicts_count = self.pipeline.has_task() || self.settings.judge.fail_closed;
        if !(verdicts_count && self.judging.is_busy()) {
            for (call, admission) in self.awaiting.drain(..) {
                self.run_state.admit(call, admission);
            }
            self.feed_run_state();
        }
    }

    fn leave_out_suspension(&mut self, now_ms: u64) {
        if now_ms - self.now_ms >= SUSPENSION_MS && self.run_state.is_running() {
            self.feed(Observation::Paused { rule_id: SUSPENDED.to_owned() });
            self.now_ms = now_ms;
            self.feed(Observation::Resumed);
        }
    }

    fn check_for_sleep(&mut self) {
        let Some(checks_left) = self.sleep_checks.checked_sub(1) else { return };
        self.sleep_checks = checks_left;
        let is_asleep = |starter| sleep_detection::is_asleep(starter, checks_left == 0);
        if self.inbox.starter().is_some_and(is_asleep) {
            self.sleep_checks = 0;
            self.feed(Observation::Slept);
        }
    }

    fn end_round(&mut self, is_over: bool) {
        self.poll_meter();
        self.check_for_sleep();
        let counters = self.pipeline.counters();
        let unseen_ms = self.now_ms - self.observed_ms;
        let is_running = !is_over && self.run_state.is_running();
        if is_running && self.ticker.is_due(self.now_ms, unseen_ms, &counters) {
            self.feed_from(|this, out| {
                this.settle_stray(out);
                // Beside an agent, a file that an older step keeps writing is a log, as with `tee`.
                let from = if this.has_known_agent { this.latest_step } else { StepId(0) };
                this.changes.glance(from, out);
                let work = this.ticker.tick(this.now_ms, &this.tree, !this.has_known_agent);
                out.push(Observation::Tick(work));
            });
        }
        for warning in self.metering.warnings(&counters, self.latest_step, is_over) {
            let _ = self.reporter.record_loudly(&warning);
        }
        let seen = self.exposure.decisions(self.latest_step, is_over);
        self.act(seen);
        let shared = self.sharing.lock().compare(self.latest_step);
        self.act(shared);
        let is_mid_command = self.open_steps.get(&self.latest_step) == Some(&StepKind::Command);
        // A job of one long command would otherwise wait at its end for the judge to load.
        if is_running && is_mid_command && self.now_ms >= ROUND.as_millis() as u64 {
            self.judging.warm_up();
        }
        self.run_state.keep_time(is_mid_command && self.awaiting.is_empty());
        self.feed_run_state();
        self.inbox.done(self.run_state.wants_next_step());
        self.publish();
    }

    fn observed(&mut self, observation: Observation) {
        match &observation {
            Observation::Task { .. } | Observation::WriteRequested { .. } => {
                if self.last_request.replace(observation.clone()).as_ref() == Some(&observation) {
                    return;
                }
                self.look_closely();
            }
            Observation::AgentStarted { .. } => {
                self.has_known_agent = true;
                self.look_closely();
            }
            Observation::AgentLaunched(_) => self.changes.agent_launched(),
            Observation::Refused { rule_id, .. } => self.metering.refused(rule_id),
            &Observation::StepStarted { step, kind, .. } => {
                self.poll_meter();
                self.latest_step = self.latest_step.max(step);
                if kind == StepKind::Command {
                    self.sleep_checks = 0;
                }
                self.open_steps.insert(step, kind);
            }
            &Observation::StepEnded { step, status } => {
                self.last_step_was_killed = status.is_some_and(|it| it.shell_code() > 128);
                if status.is_some() && !self.has_known_agent {
                    self.sleep_checks = SLEEP_CHECKS;
                }
                let is_own = self.open_steps.remove(&step) == Some(StepKind::Own);
                self.feed_from(|this, out| {
                    this.changes.step_ended(step, is_own && !this.has_known_agent, out);
                    this.settle_stray(out);
                });
                self.feed(observation);
                // The edits of an own step go in one batch with the command that ends it.
                if !is_own {
                    self.ask_judge();
                }
                return;
            }
            _ => {}
        }
        self.feed(observation);
    }

    /// A model drives the run, so its edits are worth more than a batch job's.
    fn look_closely(&mut self) {
        self.changes.diffs_a_step = DIFFS_AN_AGENT_STEP;
        let reader = || TestReader::new(&self.settings.workspace, self.recorder.clone());
        self.changes.test_reader.get_or_insert_with(reader);
        self.judging.warm_up();
    }

    fn touched(&mut self, touch: Touch<'_>) {
        if self.metering.file_written(touch.path) || !self.settings.is_work(touch.path) {
            return;
        }
        self.sharing.lock().wrote(touch.step, touch.path);
        if let Some(name) = self.settings.in_workspace(touch.path) {
            self.test_record.touched(touch, &name);
            self.changes.touched(touch, name);
        }
    }

    fn settle_stray(&mut self, out: &mut Vec<Observation>) {
        let (open, latest) = (&self.open_steps, self.latest_step);
        self.changes.settle_stray(|step| step <= latest && !open.contains_key(&step), out);
    }

    fn poll_meter(&mut self) {
        let (reported, mut written) = (self.metering.poll(), Vec::new());
        if reported.is_empty() {
            return;
        }
        self.inbox.always_hold();
        // A program that writes its results itself has one long step. Which reply led to which
        // file is unknown, so they take turns.
        if !self.has_known_agent {
            self.changes.glance(StepId(0), &mut written);
        }
        let mut written = written.into_iter();
        for observation in reported {
            written.next().into_iter().chain([observation]).for_each(|next| self.feed(next));
        }
        written.for_each(|change| self.feed(change));
    }

    fn ask_judge(&mut self) {
        let cases = self.pipeline.take_cases();
        if !cases.is_empty() {
            self.judging.ask(cases, self.pipeline.has_task());
            self.feed(Observation::JudgeAsked);
        }
    }

    fn feed_from(&mut self, gather: impl FnOnce(&mut Self, &mut Vec<Observation>)) {
        let mut observations = Vec::new();
        gather(self, &mut observations);
        observations.into_iter().for_each(|observation| self.feed(observation));
    }

    fn feed_run_state(&mut self) {
        while let Some(observation) = self.run_state.next_observation() {
            self.feed(observation);
        }
    }

    /// The journal and the pipeline get the same observations in the same order, which is why a
    /// replay gives the same decisions.
    fn feed(&mut self, observation: Observation) {
        let timed = Timed { at_ms: self.now_ms, observation: storable(observation) };
        self.observed_ms = self.now_ms;
        let stored = self.journal.observe(&timed);
        self.test_record.observe(&timed.observation);
        self.exposure.observe(&timed.observation);
        self.notifier.observation(&timed.observation);
        let mut decisions = self.pipeline.observe(&timed);
        if !std::mem::replace(&mut self.journal_is_failing, stored.is_err())
            && let Err(error) = stored
        {
            let reason = format!("the run cannot be recorded: {error}");
            decisions.push(Decision::new(Action::Pause, JOURNAL_FAILED, reason, self.latest_step));
        }
        self.act(decisions);
        if let Observation::FileChanged { step, .. } | Observation::StepEnded { step, .. } =
            timed.observation
        {
            self.note_progress(step);
        }
    }

    fn note_progress(&mut self, step: StepId) {
        let progress = self.pipeline.counters().progress;
        if std::mem::replace(&mut self.progress, progress) < progress {
            self.feed(Observation::Progress { step });
        }
    }

    fn act(&mut self, decisions: Vec<Decision>) {
        if !decisions.is_empty() {
            decisions.into_iter().for_each(|decision| self.run_state.carry_out(decision));
            self.feed_run_state();
        }
    }

    fn publish(&self) {
        let counters = self.pipeline.counters();
        self.server.publish(Status {
            steps: counters.steps,
            usage: counters.usage,
            refusals: counters.refused_steps,
            paused: self.run_state.status(),
        });
    }
}

/// Without the watcher, held calls would wait for ever and no budget would bind.
struct EndsTreeOnPanic(Tree);

impl Drop for EndsTreeOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.cancel(Duration::ZERO);
        }
    }
}
