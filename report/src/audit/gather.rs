//! Reads a run's receipts and journal into an `Audit`.

use edward_console::exit;
use edward_core::net::Contact;
use edward_core::observation::{Observation, StepKind, Timed, Usage};
use edward_core::{Action, StepId, mask, nine, secret_file, text};
use edward_ledger::receipts::Integrity;
use edward_ledger::{Home, Liveness, Run};
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::changes::Changes;
use super::{About, Audit, ChangedFile, Decided, FileChange, Moment, Step, Totals, withhold};
use crate::hosts;
use crate::overview::Overview;
use crate::units::elapsed_ms;

const VERSION: u32 = 1;
const MAX_TOOL_CALLS: usize = 50;
const MAX_TOOL_CALL_BYTES: usize = 300;

impl Audit {
    /// Works on a live run and on a lost one, and shows what it can of an altered one.
    pub fn of(home: &Home, run: &Run) -> anyhow::Result<Self> {
        let mut unreadable_lines = 0;
        // Read before they are checked, so that a receipt which arrives meanwhile is not shown unchecked.
        let receipts: Vec<_> = run.receipts()?.collect();
        let verification = run.verify(&home.public_keys())?;
        let mut decisions = Vec::new();
        for (line, receipt) in (1..).zip(receipts) {
            let Ok(receipt) = receipt else {
                unreadable_lines += 1;
                continue;
            };
            let at_ms = receipt.timestamp.parse().map_or(0, |time| elapsed_ms(run.started, time));
            let verified = !matches!(verification.verdict, Integrity::Altered { .. })
                || line <= verification.receipts;
            decisions.push(Decided { receipt, at_ms, verified });
        }

        let mut reader = Reader::new(nine_settings(&decisions)?);
        for timed in run.journal()? {
            match timed {
                Ok(timed) => reader.take(timed),
                Err(_) => unreadable_lines += 1,
            }
        }
        reader.finish();

        // The journal lists a bounded number of files for each step, and the change log has all.
        let mut totals = reader.totals(&decisions);
        let files = run.changed_files();
        match &files {
            Ok(files) => totals.files_changed = files.len(),
            Err(_) => unreadable_lines += 1,
        }
        let overview = Overview::of(run, verification, &files)?;
        let changes = Changes::of(home, run, &files.unwrap_or_default(), overview.is_altered());
        let mut nine = reader.tracker.summary();
        nine.action = advice(nine.verdict, &overview);

        let during = decisions.iter().filter(|it| it.receipt.action != Action::Undo);
        let duration_ms = match run.liveness {
            Liveness::Live => elapsed_ms(run.started, Timestamp::now()),
            _ => during.map(|it| it.at_ms).fold(reader.now.at_ms, u64::max),
        };
        let about = About {
            id: run.id.clone(),
            name: run.info.name.clone(),
            status: run.liveness,
            command: run.info.command.clone(),
            workspace: text::path(&run.info.workspace).into_owned(),
            head: run.head.clone(),
            agent: reader.agent.take(),
            task: reader.task.take(),
            started: run.started,
            duration_ms,
        };
        let mut audit = Self {
            version: VERSION,
            run: about,
            overview,
            changes,
            totals,
            nine,
            decisions,
            steps: reader.steps,
            hosts: hosts::summarise(&reader.connections),
            connections: reader.connections,
            unreadable_lines,
            course: reader.course,
        };
        withhold::what_only_the_run_knew(&mut audit, run);
        Ok(audit)
    }
}

/// What the verdict asks of a reader, who can no longer stop or carry on a run that is over.
fn advice(verdict: nine::Grade, overview: &Overview) -> &'static str {
    match verdict {
        nine::Grade::Ok if overview.losses.facts().next().is_some() => {
            "Review the found files that were emptied, removed or not saved."
        }
        nine::Grade::Ok if !overview.attention.is_empty() => "The states show nothing unusual.",
        _ if !overview.is_over() => verdict.recommended_action(),
        nine::Grade::Ok => "The states are steady; nothing needs review.",
        nine::Grade::Watch => "Check that the change of course was intended.",
        nine::Grade::Alert => "Review the flagged steps before the run's results are used.",
        nine::Grade::Block => "Review the unauthorized step before the run's results are used.",
    }
}

/// Those that the run had, with this process's `NINE_AUDIT_` variables on top, for calibration.
fn nine_settings(decisions: &[Decided]) -> anyhow::Result<nine::Settings> {
    let stored = decisions.first().and_then(|start| start.receipt.state.get("nine")?.as_str());
    let settings: nine::Settings =
        stored.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    settings.with_variables(|name| std::env::var(name).ok()).map_err(exit::usage)
}

struct Reader {
    tracker: nine::Tracker,
    steps: Vec<Step>,
    index: FxHashMap<StepId, usize>,
    /// Where each step lists each path.
    files: FxHashMap<(StepId, String), usize>,
    course: Vec<Moment>,
    connections: Vec<Contact>,
    now: Moment,
    usage: Usage,
    /// Seen since the last step began, and so part of the next.
    pending: (Usage, Vec<String>),
    agent: Option<String>,
    task: Option<String>,
}

impl Reader {
    fn new(settings: nine::Settings) -> Self {
        let (steps, index, files, course, now, usage, pending, agent, task) = Default::default();
        let tracker = nine::Tracker::new(settings);
        Self {
            tracker,
            connections: Vec::new(),
            steps,
            index,
            files,
            course,
            now,
            usage,
            pending,
            agent,
            task,
        }
    }

    fn take(&mut self, mut timed: Timed) {
        mask::texts_of(&mut timed.observation).into_iter().for_each(mask::in_place);
        let readings = self.tracker.observe(&timed);
        self.note(readings);
        self.now.at_ms = self.now.at_ms.max(timed.at_ms);
        match timed.observation {
            Observation::AgentStarted { profile } => self.agent = Some(profile),
            Observation::Task { description, .. } => self.task = Some(description),
            Observation::StepStarted { step, kind, command } => self.start(step, kind, command),
            Observation::StepEnded { step, status } => {
                if let Some(step) = self.step(step) {
                    step.ended_ms = Some(timed.at_ms);
                    step.exit_code = status.map(|status| status.shell_code());
                }
            }
            Observation::FileChanged { step, path, content } => {
                if let Some(file) = self.file(step, path) {
                    file.change = match (content, file.change) {
                        (None, _) => FileChange::Removed,
                        (Some(_), FileChange::Created) => FileChange::Created,
                        (Some(_), _) => FileChange::Written,
                    };
                }
            }
            Observation::FileEdited { step, path, created, diff } => {
                if let Some(file) = self.file(step, path) {
                    // An earlier release kept the diffs of secret files.
                    let may_show = !secret_file::is_secret_name(file.path.as_ref());
                    file.diff = Some(diff).filter(|diff| may_show && !diff.is_empty());
                    file.change = if created { FileChange::Created } else { file.change };
                }
            }
            Observation::ToolCall { name, arguments } if self.pending.1.len() < MAX_TOOL_CALLS => {
                self.pending
                    .1
                    .push(format!("{name} {}", text::clip(&arguments, MAX_TOOL_CALL_BYTES)));
            }
            Observation::Usage(usage) => {
                self.usage.add(&usage);
                self.pending.0.add(&usage);
                self.now.tokens = self.usage.tokens();
                self.course.push(self.now);
            }
            Observation::Connected(contact) => self.connections.push(contact),
            Observation::UsageWithdrawn(usage) => {
                self.usage = self.usage.minus(&usage);
                self.now.tokens = self.usage.tokens();
            }
            Observation::Progress { step } => {
                self.step(step).into_iter().for_each(|step| step.progress = true);
                self.now.progress += 1;
                self.course.push(self.now);
            }
            _ => {}
        }
    }

    fn start(&mut self, step: StepId, kind: StepKind, command: String) {
        let (usage, tool_calls) = std::mem::take(&mut self.pending);
        self.index.insert(step, self.steps.len());
        self.steps.push(Step {
            step,
            kind,
            command,
            started_ms: self.now.at_ms,
            ended_ms: None,
            exit_code: None,
            files: Vec::new(),
            tokens: usage.tokens(),
            cost_micro_usd: usage.cost_micro_usd,
            tool_calls,
            progress: false,
            state: None,
            distance: None,
        });
    }

    fn step(&mut self, step: StepId) -> Option<&mut Step> {
        Some(&mut self.steps[*self.index.get(&step)?])
    }

    fn file(&mut self, step: StepId, path: String) -> Option<&mut ChangedFile> {
        let files = &mut self.steps[*self.index.get(&step)?].files;
        let at = *self.files.entry((step, path)).or_insert_with_key(|(_, path)| {
            let path = path.clone();
            files.push(ChangedFile { path, change: FileChange::Written, diff: None });
            files.len() - 1
        });
        files.get_mut(at)
    }

    fn note(&mut self, readings: Vec<nine::Reading>) {
        for reading in readings {
            if let Some(step) = self.step(reading.step) {
                (step.state, step.distance) = (Some(reading.state), reading.distance);
            }
        }
    }

    fn finish(&mut self) {
        let readings = self.tracker.finish();
        self.note(readings);
        if let Some(last) = self.steps.last_mut() {
            let (mut usage, tool_calls) = std::mem::take(&mut self.pending);
            usage.add(&Usage {
                output: last.tokens,
                cost_micro_usd: last.cost_micro_usd,
                ..Usage::default()
            });
            (last.tokens, last.cost_micro_usd) = (usage.tokens(), usage.cost_micro_usd);
            last.tool_calls.extend(tool_calls);
        }
    }

    fn totals(&self, decisions: &[Decided]) -> Totals {
        let mut totals = Totals {
            steps: self.steps.len(),
            failed_steps: self.steps.iter().filter(|step| step.failed()).count(),
            files_changed: self.files.keys().map(|(_, path)| path).collect::<FxHashSet<_>>().len(),
            tokens: self.usage.tokens(),
            usage: self.usage,
            ..Totals::default()
        };
        for action in decisions.iter().map(|it| it.receipt.action) {
            if !matches!(action, Action::Start | Action::End) {
                *totals.decisions.entry(action).or_default() += 1;
            }
        }
        totals
    }
}
